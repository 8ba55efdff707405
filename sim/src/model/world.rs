//! The whole state of a simulated provider: its account, pipelines, builds and timers.

use std::{
    collections::{BTreeMap, HashMap},
    ops::{Index, IndexMut},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    Agent, App, Build, BuildId, Cluster, Definition, Event, Grant, Identity, Meter, Millis, Pipeline, Repository,
    Rerun, Token, Transition, millis, repository::split_name,
};
use crate::{Error, Limits, Provider, Settings, text};

/// Something that is to happen to a build later. The numbers are indexes of its jobs.
#[derive(Debug)]
pub(super) enum Timer {
    Start,
    EndJob(usize),
    ApprovalTimeout(usize),
    Canceled,
    Retry(Vec<usize>),
    WaitOver(usize),
    /// With the name of the user who asked for it.
    Rerun(Rerun, String),
}

pub(crate) struct World {
    pub provider: Provider,
    pub organization: String,
    pub project: String,
    /// Scheme, host and port of the API and of the download host.
    pub origin: String,
    pub download_origin: String,
    /// The origin with the API's base path.
    pub url: String,
    pub settings: Settings,
    pub limits: Limits,
    pub meter: Meter,
    /// Counts the points of GraphQL queries.
    pub points_meter: Meter,
    /// Each request to the API holds a clone until it is answered.
    pub open_requests: Arc<()>,
    pub grants: HashMap<String, Grant>,
    pub identities: Vec<Identity>,
    pub apps: Vec<App>,
    pub repositories: Vec<Repository>,
    /// GitHub keeps a workflow's id and runs when its file goes.
    pub deleted_workflows: Vec<Arc<Definition>>,
    pub clusters: Vec<Cluster>,
    pub agents: Vec<Agent>,
    pub pipelines: BTreeMap<String, Arc<Definition>>,
    pub builds: Vec<Build>,
    /// Oldest first. The clock can be set back, so this is not always the order of `builds`.
    pub by_creation: Vec<BuildId>,
    pub events: Vec<Event>,
    /// The builds of each pipeline id that has ever been used, oldest first.
    pub(super) by_pipeline: HashMap<u64, Vec<BuildId>>,
    /// By repository and branch.
    branch_tips: HashMap<(String, String), String>,
    /// By commit, the tip onto which it was first pushed.
    parents: HashMap<String, Option<String>>,
    /// The slugs that pipelines have had, each with the id of the last to give it up.
    old_slugs: HashMap<String, u64>,
    /// One queue for all builds, so that a running build costs nothing.
    timers: BTreeMap<(Instant, u64), (BuildId, Timer)>,
    serial: u64,
    /// Keeps the ids of two simulators apart.
    salt: u64,
}

impl World {
    /// A provider without a name, a token or a pipeline. A scenario fills it.
    pub fn new(provider: Provider, origin: String, download_origin: String) -> Self {
        Self {
            provider,
            organization: String::new(),
            project: String::new(),
            url: origin.clone(),
            origin,
            download_origin,
            settings: Settings::default(),
            limits: Limits::real(provider),
            meter: Meter::default(),
            points_meter: Meter::default(),
            open_requests: Arc::default(),
            grants: HashMap::new(),
            identities: Vec::new(),
            apps: Vec::new(),
            repositories: Vec::new(),
            deleted_workflows: Vec::new(),
            clusters: Vec::new(),
            agents: Vec::new(),
            pipelines: BTreeMap::new(),
            builds: Vec::new(),
            by_creation: Vec::new(),
            events: Vec::new(),
            by_pipeline: HashMap::new(),
            branch_tips: HashMap::new(),
            parents: HashMap::new(),
            old_slugs: HashMap::new(),
            timers: BTreeMap::new(),
            serial: 0,
            salt: fastrand::u64(..),
        }
    }

    pub fn now(&self) -> Millis {
        Timestamp::now().as_millisecond().saturating_add(self.settings.clock_skew.as_millis() as Millis)
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn new_uuid(&mut self) -> String {
        let serial = self.next_serial();
        text::uuid(format!("{}/{serial}", self.salt))
    }

    /// A signature that only this simulator can make.
    pub fn sign(&self, text: &str) -> String {
        text::sha1(format!("{}/{text}", self.salt))
    }

    pub fn grant(&mut self, token: Token, entra: bool) {
        let created_at = self.now();
        let expires_at = token.expires_in.map(|lifetime| created_at + millis(lifetime));
        self.grants.insert(token.token.clone(), Grant { token, created_at, expires_at, entra });
    }

    /// The grant behind a token that is known and has not expired.
    pub fn authenticate(&self, token: &str) -> Option<&Grant> {
        self.grants.get(token).filter(|grant| grant.expires_at.is_none_or(|expiry| self.now() < expiry))
    }

    /// Adds a pipeline, or changes the one with that slug.
    pub fn install(&mut self, spec: Pipeline) {
        let repository = self.add_repository(spec.slug.rsplit_once('/').map(|(repository, _)| repository));
        let is_back = |old: &mut Arc<Definition>| old.repository == repository && old.spec.file() == spec.file();
        let deleted = self.deleted_workflows.extract_if(.., is_back).last();
        let (id, uuid, created_at) = match self.pipelines.get(&spec.slug).or(deleted.as_ref()) {
            Some(old) => (old.id, old.uuid.clone(), old.created_at),
            None => {
                let unused = || (1..).find(|id| !self.by_pipeline.contains_key(id)).unwrap_or_default();
                (spec.id.unwrap_or_else(unused), self.new_uuid(), self.now())
            }
        };
        self.by_pipeline.entry(id).or_default();
        self.pipelines.insert(spec.slug.clone(), Arc::new(Definition { id, uuid, created_at, repository, spec }));
    }

    /// The index of the GitHub repository `name` or `owner/name`, by default the project.
    fn find_repository(&self, name: Option<&str>) -> Result<usize, Repository> {
        let (owner, name) = split_name(name.unwrap_or(&self.project), &self.organization);
        self.repositories.iter().position(|one| one.is_named(owner, name)).ok_or_else(|| Repository::new(owner, name))
    }

    /// The same, after making the repository if there is none.
    pub fn add_repository(&mut self, name: Option<&str>) -> usize {
        self.find_repository(name).unwrap_or_else(|new| {
            self.repositories.push(new);
            self.repositories.len() - 1
        })
    }

    /// Renames or transfers a GitHub repository. The slugs of its pipelines become `{new_name}/{file}`.
    pub fn move_repository(&mut self, name: &str, new_name: &str) -> Result<(), Error> {
        let index = self.find_repository(Some(name)).map_err(|_| Error::NotFound(format!("repository {name}")))?;
        let Err(new) = self.find_repository(Some(new_name)) else {
            return Err(Error::Refused(format!("there is a repository {new_name} already")));
        };
        let moved = &mut self.repositories[index];
        let old_url = moved.clone_url();
        moved.old_names.push(moved.full_name());
        let tips: Vec<_> = self.branch_tips.extract_if(|(url, _), _| *url == old_url).collect();
        self.branch_tips.extend(tips.into_iter().map(|((_, branch), commit)| ((new.clone_url(), branch), commit)));
        (moved.owner, moved.name) = (new.owner, new.name);
        let workflows: Vec<_> = self.pipelines.values().filter(|one| one.repository == index).cloned().collect();
        for workflow in workflows {
            self.rename(&workflow.spec.slug, &format!("{new_name}/{}", workflow.spec.file()));
        }
        Ok(())
    }

    /// Removes a pipeline and, except on GitHub, its builds.
    pub fn uninstall(&mut self, slug: &str) -> Option<()> {
        let pipeline = self.pipelines.remove(slug)?;
        if self.provider == Provider::GitHub {
            self.deleted_workflows.push(pipeline);
            return Some(());
        }
        self.by_pipeline.insert(pipeline.id, Vec::new()).unwrap_or_default().into_iter().for_each(|id| self.delete(id));
        Some(())
    }

    /// Makes the API forget a build. It stays here, for tests to see.
    pub fn delete(&mut self, id: BuildId) {
        let serial = self.next_serial();
        let build = &mut self[id];
        build.deleted = true;
        build.history.push(Transition { state: build.state.clone(), at: Instant::now(), ended: true, serial });
    }

    /// Gives a pipeline, and so its builds, a new slug.
    pub fn rename(&mut self, slug: &str, new_slug: &str) -> Option<()> {
        let keeps_name = self.provider == Provider::GitHub;
        let renamed = |old: &Definition| {
            let name = old.spec.name.clone().filter(|_| keeps_name);
            let spec = Pipeline { slug: new_slug.into(), name, ..old.spec.clone() };
            Arc::new(Definition { uuid: old.uuid.clone(), spec, ..*old })
        };
        let old = self.pipelines.remove(slug)?;
        for id in self.builds_of(&old).to_vec() {
            self[id].pipeline = renamed(&self[id].pipeline);
        }
        self.pipelines.insert(new_slug.into(), renamed(&old));
        self.old_slugs.insert(slug.into(), old.id);
        Some(())
    }

    /// Renames a workflow's file on GitHub, which makes it a new workflow.
    pub fn rename_file(&mut self, slug: &str, new_slug: &str) -> Option<()> {
        let spec = Pipeline { slug: new_slug.into(), id: None, ..self.pipelines.get(slug)?.spec.clone() };
        self.install(spec);
        self.uninstall(slug)
    }

    /// The pipeline that once had this slug, unless another has taken it.
    pub fn renamed_from(&self, slug: &str) -> Option<&Definition> {
        let id = self.old_slugs.get(slug).filter(|_| !self.pipelines.contains_key(slug))?;
        self.pipelines.values().map(Arc::as_ref).find(|pipeline| pipeline.id == *id)
    }

    /// The address of the repository that a pipeline builds.
    pub fn repository(&self, pipeline: &Definition) -> String {
        if self.provider == Provider::GitHub {
            return self.repositories[pipeline.repository].clone_url();
        }
        let shared = || format!("git@git.example.com:{}/{}.git", self.organization, self.project);
        pipeline.spec.repository.clone().unwrap_or_else(shared)
    }

    pub fn pipeline(&self, slug: &str) -> Result<Arc<Definition>, Error> {
        self.pipelines.get(slug).cloned().ok_or_else(|| Error::NotFound(format!("pipeline {slug}")))
    }

    pub fn builds_of(&self, pipeline: &Definition) -> &[BuildId] {
        self.by_pipeline.get(&pipeline.id).map_or(&[], Vec::as_slice)
    }

    /// The build with this Azure DevOps id.
    pub fn find_by_id(&self, id: &str) -> Option<&Build> {
        self.builds.get(id.parse::<usize>().ok()?.checked_sub(1)?)
    }

    pub fn find(&self, slug: &str, number: u64) -> Option<&Build> {
        let ids = self.builds_of(self.pipelines.get(slug)?);
        let at = ids.binary_search_by_key(&number, |id| self[*id].number).ok()?;
        Some(&self[ids[at]]).filter(|build| !build.deleted)
    }

    /// The commit that `HEAD` of a branch stands for.
    pub fn tip(&self, pipeline: &Definition, branch: &str) -> String {
        self.tip_in(self.repository(pipeline), branch)
    }

    /// The same, in the repository with this address.
    pub fn tip_in(&self, repository: String, branch: &str) -> String {
        let pushed = self.branch_tips.get(&(repository, branch.into())).cloned();
        pushed.unwrap_or_else(|| text::sha1(format!("tip of {branch}")))
    }

    /// Whether anything has been pushed to a branch of the repository with this address.
    pub fn has_tip(&self, repository: String, branch: &str) -> bool {
        self.branch_tips.contains_key(&(repository, branch.into()))
    }

    /// A new commit goes on top of the branch. To a known one, it is a force push or a fast-forward.
    pub fn move_tip(&mut self, pipeline: &Definition, branch: &str, commit: &str) {
        let before = self.branch_tips.insert((self.repository(pipeline), branch.into()), commit.into());
        self.parents.entry(commit.into()).or_insert(before);
    }

    /// A commit and its ancestors, newest first.
    pub fn history<'a>(&'a self, commit: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(commit), |commit| self.parents.get(*commit)?.as_deref())
    }

    /// Whether the pipeline's builds wait on a queue that dispatches nothing.
    pub fn is_paused(&self, pipeline: &Pipeline) -> bool {
        let mut queues = self.clusters.iter().flat_map(|cluster| &cluster.queues);
        pipeline.paused || queues.any(|queue| queue.paused.is_some() && pipeline.queue.as_ref() == Some(&queue.key))
    }

    pub(super) fn schedule(&mut self, after: Duration, build: BuildId, timer: Timer) {
        // What is too far off to represent never comes.
        if let Some(due) = Instant::now().checked_add(after) {
            let serial = self.next_serial();
            self.timers.insert((due, serial), (build, timer));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    /// Removes and returns the earliest timer, if it is due.
    pub(super) fn take_due(&mut self) -> Option<(BuildId, Timer)> {
        self.timers.first_entry().filter(|entry| entry.key().0 <= Instant::now()).map(|entry| entry.remove())
    }
}

impl Index<BuildId> for World {
    type Output = Build;

    fn index(&self, id: BuildId) -> &Build {
        &self.builds[id.0]
    }
}

impl IndexMut<BuildId> for World {
    fn index_mut(&mut self, id: BuildId) -> &mut Build {
        &mut self.builds[id.0]
    }
}
