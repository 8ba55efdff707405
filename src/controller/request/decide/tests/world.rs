use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::admission::{Grants, Standing};
use crate::api::{
    BuildApproval, BuildRequest, BuildRequestStatus, BuildStatus, ConfigMapKey, FINALIZER, FailedTest, Failure,
    GateBuild, Key, Mirrored, Problem, Reason, Stage, Workload, to_json,
};
use crate::controller::account::Account;
use crate::controller::connection::EarlierBuild;
use crate::controller::connection::{ConnectionState, Readiness};
use crate::controller::request::back_off::Failed;
use crate::controller::request::decide::{Decision, Slot, decide, followed};
use crate::controller::request::dependency::{Dependency, GateBehind};
use crate::controller::request::facts::{Create, Facts};
use crate::controller::request::source::Source;
use crate::controller::request::tasks::*;
use crate::controller::request::workload::Rollout;
use crate::controller::runtime::{AnyOutput, Progress};
use crate::controller::tasks::testing::{call, is_call, other};
use crate::controller::tasks::*;
use crate::controller::time::{elapsed, later};
use crate::followup::{MirrorOutcome, Tests, is_same_attempt};
use crate::provider::{
    Approver, Build, BuildRef, CreateBuild, Error, ErrorKind, Inputs, Job, JobState, Pipeline, Search, State,
};
use crate::tracker::Seen;

pub const SETTLE: u64 = 60;
pub const GIVE_UP: u64 = 300;

/// What becomes of a create.
#[derive(Clone, Copy, Debug, Default)]
pub enum Fate {
    #[default]
    Answered,
    /// It takes effect, lists show it only after this many seconds, and the reply is lost.
    ReplyLost(u64),
    NeverArrives,
    Refused(ErrorKind),
}

pub struct Made {
    pub build: Build,
    pub sent: CreateBuild,
    /// The run, and how many retries it had used.
    pub attempt: (Option<u32>, Option<u32>),
    pub listed_from: Timestamp,
    pub retry_asked: bool,
    /// Lists still show it.
    pub is_deleted: bool,
}

struct Running {
    task: Arc<AnyTask>,
    since: Timestamp,
    result: Option<Result<AnyOutput, Problem>>,
    repeats: bool,
}

/// All that a restart loses.
#[derive(Default)]
struct Process {
    tasks: Vec<Running>,
    create: Option<(String, Create, Timestamp)>,
    refusal: Option<(Error, Timestamp)>,
    seen: Option<Seen>,
    /// The ended build for whose retry the tracker looks out, and when it last seemed to have had one.
    ended: Option<(BuildStatus, Option<Instant>)>,
}

pub struct World {
    pub request: BuildRequest,
    pub now: Timestamp,
    pub made: Vec<Made>,
    pub fate: Fate,
    pub readiness: Readiness,
    /// Whether the connection that the run began with still exists.
    pub is_connected: bool,
    pub grants: Grants,
    pub default_branch: Result<String, String>,
    pub repository: Option<String>,
    pub dependencies: Vec<Dependency>,
    pub gates_behind: Vec<GateBehind>,
    pub sources: Vec<Source>,
    pub workloads: Vec<(Workload, Rollout)>,
    pub failed: Option<Failed>,
    pub has_dependents: bool,
    pub answers: Vec<Arc<BuildApproval>>,
    /// Who opened a step, by the provider, and whether it wants more approvers than kiteline.
    pub opened_by: Vec<Approver>,
    pub needs_more_approvers: bool,
    /// The newest build of each commit in the pipeline of the gates.
    pub verdicts: Vec<Verdict>,
    /// The commits that a push has built.
    pub pushed: Vec<String>,
    /// The value of every key of a ConfigMap. None for `text of <key>`.
    pub config_map: Option<String>,
    /// None for long ago.
    pub edited_at: Option<Timestamp>,
    pub standing: Option<Standing>,
    /// Tasks that fail.
    pub broken: fn(&AnyTask) -> bool,
    pub failure_excerpts: bool,
    pub outdated_crd: Option<Problem>,
    /// The tasks that have been carried out.
    pub performed: Vec<Arc<AnyTask>>,
    pub slot: Slot,
    pub events: Vec<String>,
    pub writes: u32,
    pub is_gone: bool,
    markers: u32,
    epoch: Instant,
    process: Process,
}

impl World {
    /// `spec` holds the fields other than the pipeline, as YAML.
    pub fn new(spec: &str) -> Self {
        let request = json!({"metadata": {"name": "release", "generation": 0}, "spec": {"pipeline": "web"}});
        let mut world = Self {
            request: serde_json::from_value(request).unwrap(),
            now: Timestamp::UNIX_EPOCH,
            made: Vec::new(),
            fate: Fate::default(),
            readiness: Readiness::Ready,
            is_connected: true,
            grants: Grants::all(),
            default_branch: Ok("main".into()),
            repository: None,
            dependencies: Vec::new(),
            gates_behind: Vec::new(),
            sources: Vec::new(),
            workloads: Vec::new(),
            failed: None,
            has_dependents: false,
            answers: Vec::new(),
            opened_by: Vec::new(),
            needs_more_approvers: false,
            verdicts: Vec::new(),
            pushed: Vec::new(),
            config_map: None,
            edited_at: None,
            standing: Some(Standing { since: Timestamp::UNIX_EPOCH, behind: None, evicted_by: None }),
            broken: |_| false,
            failure_excerpts: true,
            outdated_crd: None,
            performed: Vec::new(),
            slot: Slot::None,
            events: Vec::new(),
            writes: 0,
            is_gone: false,
            markers: 0,
            epoch: Instant::now(),
            process: Process::default(),
        };
        world.edit(spec);
        world
    }

    pub fn edit(&mut self, fields: &str) -> &mut Self {
        let mut spec = to_json(&self.request.spec);
        for (name, value) in serde_saphyr::from_str::<serde_json::Map<_, Value>>(&format!("{{{fields}}}")).unwrap() {
            spec[name] = value;
        }
        self.request.spec = serde_json::from_value(spec).unwrap();
        self.request.metadata.generation = self.request.metadata.generation.map(|generation| generation + 1);
        self
    }

    pub fn annotate(&mut self, name: &str, value: &str) -> &mut Self {
        self.request.metadata.annotations.get_or_insert_default().insert(name.into(), value.into());
        self
    }

    pub fn delete(&mut self) -> &mut Self {
        self.request.metadata.deletion_timestamp.get_or_insert(Time(self.now));
        self.is_gone = !self.has_finalizer();
        self
    }

    pub fn restart(&mut self) -> &mut Self {
        self.process = Process::default();
        self
    }

    pub fn pass(&mut self, seconds: u64) -> &mut Self {
        self.now = later(self.now, Duration::from_secs(seconds));
        self
    }

    /// Moves the newest build to `state`.
    pub fn build_is(&mut self, state: State) -> &mut Self {
        let now = self.pass(1).now;
        let made = self.made.last_mut().unwrap();
        made.retry_asked = false;
        made.build.state = state;
        made.build.state_text = format!("{state:?}");
        made.build.commit = "c0ffee0".into();
        made.build.finished_at = (state.has_ended() || state == State::Blocked).then_some(now);
        made.build.approvals_mark = made.build.finished_at.map(|at| at.to_string());
        self
    }

    /// Runs until nothing more happens by itself.
    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..12 {
            self.reconcile();
            self.answer(|_| true);
            self.sweep();
        }
        let writes = self.writes;
        self.reconcile();
        assert_eq!(self.writes, writes, "the status does not come to rest: {:#?}", self.status());
        self
    }

    pub fn status(&self) -> BuildRequestStatus {
        self.request.status.clone().unwrap_or_default()
    }

    /// `Phase/Reason`, and a `!` if it is stalled.
    pub fn says(&self) -> String {
        let status = self.status();
        let (Some(phase), Some(ready)) = (status.phase, status.conditions.first()) else { return String::new() };
        let stalled = status.conditions.iter().any(|condition| condition.type_ == "Stalled");
        format!("{phase}/{}{}", ready.reason, if stalled { "!" } else { "" })
    }

    /// Settles, and checks what the status says and how many builds there have been.
    #[track_caller]
    pub fn expect(&mut self, says: &str, builds: usize) -> &mut Self {
        self.settle();
        assert_eq!((self.says().as_str(), self.made.len()), (says, builds), "{:#?}", self.status());
        self
    }

    pub fn has_finalizer(&self) -> bool {
        self.request.metadata.finalizers.is_some()
    }

    pub fn reconcile(&mut self) {
        if let Some((plan, tasks)) = self.plan() {
            self.persist(&plan);
            self.act(plan, tasks);
        }
    }

    pub fn plan(&mut self) -> Option<(Decision, Tasks)> {
        let account = Account {
            state: ConnectionState {
                readiness: self.readiness.clone(),
                settle_time: Duration::from_secs(SETTLE),
                failure_excerpts: self.failure_excerpts,
                ..ConnectionState::default()
            },
            grants: self.grants.clone(),
            ..Account::example(self.now)
        };
        let facts = Facts {
            create: self.create(),
            answers: self.answers.clone(),
            key: &Key::new("team", "release"),
            object: &self.request,
            now: self.now,
            identity: "cluster/team/release".into(),
            give_up_after: Duration::from_secs(GIVE_UP),
            leads_since: self.now,
            stopping: false,
            wanted: Ok(account.clone()),
            held: if self.is_connected { Ok(account) } else { Err(Problem::new(Reason::ConnectionNotReady, "gone")) },
            clock: self.clock(),
            edited_ago: self.edited_at.map_or(Duration::MAX, |at| elapsed(at, self.now)),
            dependencies: self.dependencies.clone(),
            gates_behind: self.gates_behind.clone(),
            sources: self.sources.clone(),
            workloads: self.workloads.clone(),
            failed: self.failed.clone(),
            cycle: None,
            has_dependents: self.has_dependents,
            standing: self.standing.clone(),
            seen: self.process.seen.clone(),
            unseen_because: None,
            sent: Default::default(),
            retry_suspected_at: self.process.ended.as_ref().and_then(|(_, suspected_at)| *suspected_at),
            outdated_crd: self.outdated_crd.clone(),
            hold_off: self
                .process
                .refusal
                .clone()
                .filter(|(_, until)| *until > self.now)
                .map(|(error, until)| (error, elapsed(self.now, until))),
        };
        let progress = |running: &Running| match &running.result {
            None => Progress::Pending(elapsed(running.since, self.now)),
            Some(Ok(answer)) => Progress::Done(answer.clone(), elapsed(running.since, self.now)),
            Some(Err(problem)) => Progress::Failed(problem.clone()),
        };
        let mut tasks = Tasks::new(self.process.tasks.iter().map(|e| (e.task.clone(), progress(e))).collect());
        (!self.is_gone).then(|| (decide(&facts, &mut tasks), tasks))
    }

    fn create(&mut self) -> Option<Create> {
        let Stage::Creating(intent) = self.status().current?.stage else { return None };
        self.process.create.take_if(|(marker, ..)| *marker != intent.marker);
        Some(match self.process.create.get_or_insert((intent.marker, Create::InDoubt(Duration::ZERO), self.now)) {
            (_, Create::InDoubt(_), since) => Create::InDoubt(elapsed(*since, self.now)),
            (_, create, _) => create.clone(),
        })
    }

    pub fn persist(&mut self, plan: &Decision) {
        self.writes += u32::from(self.status() != plan.status) + u32::from(self.has_finalizer() != plan.finalizer);
        // Through JSON, as the API server keeps it.
        self.request.status = Some(serde_json::from_value(to_json(&plan.status)).unwrap());
        self.request.metadata.finalizers = plan.finalizer.then(|| vec![FINALIZER.into()]);
        if plan.delete || self.request.metadata.deletion_timestamp.is_some() {
            self.delete();
        }
    }

    pub fn act(&mut self, plan: Decision, tasks: Tasks) {
        self.slot = plan.action.slot;
        self.events.extend(plan.events.into_iter().map(|event| event.what.reason.to_string()));
        let seen = plan.action.fresh.map(Seen::Build).or(self.process.seen.take());
        self.process.seen = seen.filter(|_| followed(&plan.status).is_some());
        let ended = plan.action.retries_since.and(plan.status.build);
        let known = self.process.ended.take().filter(|(known, _)| Some(known) == ended.as_ref());
        self.process.ended = known.or(ended.map(|build| (build, None)));
        let mut before = std::mem::take(&mut self.process.tasks);
        for (task, period) in tasks.asked {
            let known = before.iter().position(|running| running.task.equals(&*task)).map(|at| before.swap_remove(at));
            let repeats = period.is_some() || is_call::<AwaitOrphan>(&*task);
            let new = Running { task, since: self.now, result: None, repeats: false };
            self.process.tasks.push(Running { repeats, ..known.unwrap_or(new) });
        }
        plan.action.launch.into_iter().for_each(|launch| self.send(launch.build));
    }

    pub fn send(&mut self, sent: CreateBuild) {
        let marker = sent.stamp.clone().unwrap().marker;
        let mut make = |lag| {
            let status = self.request.status.clone().unwrap();
            let example = Build::example(self.made.len() as u64 + 1, State::Scheduled);
            let meta_data = [("digest".into(), format!("sha256:{}", example.reference.number))].into();
            let build =
                Build { stamp: sent.stamp.clone(), created_at: self.now, commit: "HEAD".into(), meta_data, ..example };
            let (attempt, listed_from) =
                ((status.run, status.current.unwrap().retries), later(self.now, Duration::from_secs(lag)));
            self.made.push(Made {
                build: build.clone(),
                sent: sent.clone(),
                attempt,
                listed_from,
                retry_asked: false,
                is_deleted: false,
            });
            Arc::new(build)
        };
        let create = match self.fate {
            Fate::Answered => Create::Made(make(0)),
            Fate::ReplyLost(lag) => {
                make(lag);
                Create::InDoubt(Duration::ZERO)
            }
            Fate::NeverArrives => Create::InDoubt(Duration::ZERO),
            Fate::Refused(kind) => {
                self.process.refusal = Some((Error::new(kind, "no"), later(self.now, Duration::from_secs(1))));
                Create::Refused(Error::new(kind, "no"))
            }
        };
        self.fate = Fate::Answered;
        self.process.create = Some((marker, create, self.now));
    }

    /// The tracker looks at the build that the status names.
    pub fn sweep(&mut self) {
        if let Some((judged, _)) = &self.process.ended
            && self
                .made
                .iter()
                .any(|made| made.build.reference.id == judged.id && !is_same_attempt(judged, &made.build))
        {
            self.suspect_a_retry();
        }
        if let Some(known) = followed(&self.status()) {
            let found = self.made.iter().find(|made| made.build.reference.id == known.reference.id);
            self.process.seen = Some(found.map_or(Seen::Gone, |made| Seen::Build(Arc::new(made.build.clone()))));
        }
    }

    /// The tracker shows this of the build, whatever is true.
    pub fn show(&mut self, seen: Seen) -> &mut Self {
        self.process.seen = Some(seen);
        self
    }

    /// The tracker takes the ended build for retried, whatever is true.
    pub fn suspect_a_retry(&mut self) -> &mut Self {
        self.process.ended.as_mut().unwrap().1 = Some(self.clock());
        self
    }

    /// Carries out the tasks that are due and that `pick` picks.
    pub fn answer(&mut self, mut pick: impl FnMut(&AnyTask) -> bool) {
        let mut tasks = std::mem::take(&mut self.process.tasks);
        for running in tasks.iter_mut().filter(|running| running.repeats || !matches!(running.result, Some(Ok(_)))) {
            if !pick(&*running.task) {
                continue;
            }
            if !matches!(running.result, Some(Ok(_))) {
                running.since = self.now;
            }
            running.result = Some(self.failure(&*running.task).map_or_else(|| Ok(self.perform(&running.task)), Err));
        }
        self.process.tasks = tasks;
    }

    fn perform(&mut self, task: &Arc<AnyTask>) -> AnyOutput {
        self.performed.push(task.clone());
        self.read(&**task).or_else(|| self.change(&**task)).unwrap_or_else(|| panic!("no answer to {task:?}"))
    }

    fn read(&self, task: &AnyTask) -> Option<AnyOutput> {
        let made = |id: &str| self.made.iter().find(|made| made.build.reference.id == id).unwrap();
        let build = |id: &str| Arc::new(made(id).build.clone());
        let search = |marker| self.listed(marker).map_or(Search::Nothing, |build| Search::Found(build.into()));
        let (repository, default_branch) = (self.repository.clone(), self.default_branch.clone());
        let approval = Job { step: Some("deploy".into()), ..Job::example("Deploy?", JobState::AwaitingApproval) };
        [
            other(task, |ReadInputs(keys)| self.values(keys)),
            other(task, |Recheck(_, keys)| Rechecked { values: self.values(keys), at: self.clock() }),
            other(task, |ReadVerdict(build)| self.verdict(build)),
            other(task, |_: &WriteConfigMap| Ok(())),
            other(task, |_: &Link| ()),
            call(task, |LookUpPipeline(name)| Pipeline { name: name.clone(), id: None, repository, default_branch }),
            call(task, |FindLatest(_)| {
                self.made.last().map_or(Search::Nothing, |made| Search::Found(made.build.clone().into()))
            }),
            call(task, |_: &ListEarlier| {
                self.made.iter().rev().filter_map(|made| EarlierBuild::of(made.build.clone())).collect()
            }),
            call(task, |FindSame(wanted)| {
                let builds = self.made.iter().rev().map(|made| Arc::new(made.build.clone()));
                builds.filter(|build| wanted.is_met_by(build)).collect()
            }),
            call(task, |Verify { build: it, .. }| (!made(&it.id).is_deleted).then(|| build(&it.id))),
            call(task, |FindMarker { intent, .. }| search(intent.marker.clone())),
            call(task, |SearchAgain(intent)| search(intent.marker.clone())),
            call(task, |AwaitOrphan(it)| {
                self.listed(it.marker.clone()).filter(|it| !it.state.has_ended()).map(Arc::new)
            }),
            call(task, |ReadBuildInputs(build)| {
                let CreateBuild { env, meta_data, parameters, .. } = made(&build.id).sent.clone();
                Some(Inputs { env, meta_data, parameters })
            }),
            call(task, |WasPushed { commit, .. }| self.pushed.contains(commit)),
            call(task, |Fetch(it)| Some(build(&it.id))),
            call(task, |Reread(it)| Some(build(&it.id))),
            call(task, |_: &ReadApprovals| Approvals { waiting: vec![approval], nothing_else: true }),
            call(task, |_: &ReadApprovers| self.opened_by.clone()),
            call(task, |Mirror { build: it, spec, .. }| match build(&it.id) {
                now if !is_same_attempt(it, &now) => Ok(MirrorOutcome::Reopened(now)),
                _ if spec.require.contains(&"absent".into()) => Err(Problem::new(Reason::ArtifactMissing, "")),
                _ => Ok(MirrorOutcome::Mirrored(Mirrored { count: 1, bytes: 1, url: it.id.clone() })),
            }),
            call(task, |_: &Annotate| Ok(())),
            call(task, |Diagnose { with_excerpt, .. }| {
                let (excerpt, jobs) = (with_excerpt.then(|| "error".into()), vec![Default::default()]);
                Ok(Some(Failure { excerpt, jobs, ..Failure::default() }))
            }),
            call(task, |ReadReports(_, globs)| {
                let test = |glob: &String| FailedTest { name: glob.clone(), suite: None, message: Some("why".into()) };
                Ok(Tests { failed: globs.iter().map(test).collect(), ..Tests::default() })
            }),
        ]
        .into_iter()
        .find_map(|output| output)
    }

    fn change(&mut self, task: &AnyTask) -> Option<AnyOutput> {
        [
            call(task, |AcquirePermit| {
                self.markers += 1;
                (Arc::default(), format!("marker-{}", self.markers))
            }),
            call(task, |Approve { build, .. }| {
                _ = !self.needs_more_approvers && self.shift(build, &[State::Blocked], State::Running)
            }),
            call(task, |Cancel(build)| self.shift(build, &[State::Scheduled, State::Running], State::Canceling)),
            call(task, |RetryJobs { build, failed_at, .. }| {
                let made = self.find(build);
                made.retry_asked |= made.build.state == State::Failed && made.build.finished_at == *failed_at;
                true
            }),
        ]
        .into_iter()
        .find_map(|output| output)
    }

    fn listed(&self, marker: String) -> Option<Build> {
        let has_marker = |made: &&Made| made.build.stamp.as_ref().is_some_and(|stamp| stamp.marker == marker);
        self.made.iter().filter(|made| made.listed_from <= self.now).find(has_marker).map(|made| made.build.clone())
    }

    fn failure(&self, task: &AnyTask) -> Option<Problem> {
        let is_red = |build| self.verdict(build).is_some_and(|verdict| !verdict.has_passed);
        if task.downcast().is_some_and(|Recheck(reliance, _)| reliance.earlier_builds.iter().any(is_red)) {
            return Some(Problem::new(Reason::DependencyFailed, ""));
        }
        (self.broken)(task).then(|| Problem::new("Broken".into(), ""))
    }

    fn verdict(&self, build: &GateBuild) -> Option<Verdict> {
        self.verdicts.iter().find(|verdict| verdict.commit.starts_with(&build.commit)).cloned()
    }

    fn values(&self, keys: &[ConfigMapKey]) -> Vec<Option<String>> {
        keys.iter().map(|key| self.config_map.clone().or(Some(format!("text of {}", key.key)))).collect()
    }

    fn clock(&self) -> Instant {
        self.epoch + elapsed(Timestamp::UNIX_EPOCH, self.now)
    }

    fn find(&mut self, build: &BuildRef) -> &mut Made {
        self.made.iter_mut().find(|made| made.build.reference.id == build.id).unwrap()
    }

    fn shift(&mut self, build: &BuildRef, from: &[State], to: State) -> bool {
        let build = &mut self.find(build).build;
        let is_possible = from.contains(&build.state);
        if is_possible {
            (build.state, build.finished_at) = (to, None);
        }
        self.sweep();
        is_possible
    }
}
