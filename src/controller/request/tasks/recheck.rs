//! Reads what a run is built from past the caches: dependencies from the API server, and gates from the provider.

use std::collections::HashSet;

use futures::future::try_join_all;
use kube::Api;
use tokio::time::Instant;

use super::input;
use crate::api::{Accept, BuildRequest, BuildWatch, ConfigMapKey, GateBuild, Owner, Problem, Reason, Verb};
use crate::controller::connection::Connection;
use crate::controller::request::dependency::{Dependency, OfferedBuild, Reliance, is_same_commit};
use crate::controller::runtime::Task;
use crate::controller::tasks::Runner;
use crate::controller::{account, outcome, selection};
use crate::followup::{check_required_jobs, is_same_attempt};
use crate::provider::{Build, Query, Stamp, State};
use crate::transport::{Claim, Class};

/// How many pages of a branch's builds are searched for a commit, where the provider cannot filter by it.
const MOST_PAGES: usize = 5;

/// Fails unless all that a create relies on still holds. It also reads these ConfigMap keys once more.
#[derive(Clone, Debug, PartialEq)]
pub struct Recheck(pub Reliance, pub Vec<ConfigMapKey>);

#[derive(Clone)]
pub struct Rechecked {
    /// As from [`ReadInputs`](super::ReadInputs).
    pub values: Vec<Option<String>>,
    /// When the oldest of its readings came.
    pub at: Instant,
}

impl Task<Runner> for Recheck {
    type Output = Rechecked;

    async fn run(self, runner: Runner) -> Result<Rechecked, Problem> {
        let (Self(Reliance { dependencies, earlier_builds, last_passes, offered }, keys), runner) = (&self, &runner);
        let gates = || dependencies.iter().filter(|dependency| matches!(dependency.object, Owner::Watch(_)));
        futures::try_join!(
            try_join_all(gates().map(|gate| confirm_gate(runner, gate))),
            try_join_all(earlier_builds.iter().map(|build| confirm_earlier_build(runner, build))),
            try_join_all(last_passes.iter().map(|(build, offered)| confirm_last_pass(runner, build, offered))),
            try_join_all(offered.iter().map(|build| confirm_offered(runner, build))),
        )?;
        // Readings can end far apart. To take them all again would never end, and the sweeps have gone on meanwhile.
        for gate in gates() {
            runner.context.gates.still_holds(gate.object.key()).map_err(|why| not_ready(format!("{gate} {why}")))?;
        }
        let at = Instant::now();
        // Before the dependencies: if a gate has not moved afterwards, its ConfigMap was of the same build.
        let values = input::read(runner, keys).await?;
        try_join_all(dependencies.iter().map(|cached| confirm_dependency(runner, cached))).await?;
        Ok(Rechecked { values, at })
    }
}

async fn confirm_gate(runner: &Runner, gate: &Dependency) -> Result<(), Problem> {
    runner.context.gates.confirm(gate.object.key()).await.map_err(|why| not_ready(format!("{gate} {why}")))
}

async fn confirm_earlier_build(runner: &Runner, build: &GateBuild) -> Result<(), Problem> {
    // The request holds a permit by now. Waiting for another of that class could use up the budget for good.
    match verdict(runner, build, Class::Track).await? {
        Some(Verdict { has_passed: true, .. }) => Ok(()),
        _ => Err(Problem::new(Reason::DependencyFailed, format!("BuildWatch {} has just changed", build.name))),
    }
}

async fn confirm_last_pass(runner: &Runner, build: &GateBuild, offered: &OfferedBuild) -> Result<(), Problem> {
    let why = match newest_of_commit(runner, build, Class::Track).await? {
        Some((now, true)) if Some(now.reference.number) == build.number => {
            match is_same_attempt(&offered.build, &now) {
                true => return Ok(()),
                false => "it has been retried since it passed".into(),
            }
        }
        Some((now, true)) if selection::took_from_a_source(&now) => return confirm_offered(runner, offered).await,
        Some((now, true)) => format!("build {} has just replaced it", now.reference.number),
        Some((now, false)) if now.is_off_branch => format!("that commit is no longer on {}", now.branch),
        Some((now, false)) => format!("the newest build of that commit, {}, has not passed", now.reference.number),
        None => "the provider's list does not show it".into(),
    };
    Err(not_ready(format!("BuildWatch {} offers a build of {:.12}, but {why}", build.name, build.commit)))
}

async fn confirm_offered(
    runner: &Runner,
    OfferedBuild { connection, account, build }: &OfferedBuild,
) -> Result<(), Problem> {
    let key = runner.key();
    let unusable = |why| not_ready(format!("Build {} of {} is on offer, but {why}", build.number, build.pipeline));
    let connection = runner.context.connection(key, connection, account.as_deref()).map_err(unusable)?;
    let permit = |verb| account::permit(&connection.grants(&key.namespace), verb, &build.pipeline, Some(&build.branch));
    permit(Verb::Watch).or_else(|_| permit(Verb::Create)).map_err(|denial| unusable(denial.message))?;
    let now = connection.fetch(&Claim::new(Class::Track, &key.namespace), &build.into()).await?;
    let is_unchanged = now.is_some_and(|now| is_same_attempt(build, &now));
    is_unchanged.then_some(()).ok_or_else(|| unusable("it has been retried since it passed, or is gone".into()))
}

/// Fails if the API server's copy differs from the cache's.
async fn confirm_dependency(runner: &Runner, cached: &Dependency) -> Result<(), Problem> {
    let (client, key) = (runner.context.runtime.client.clone(), cached.object.key());
    let live = match cached.object {
        Owner::Request(_) => {
            let found = Api::<BuildRequest>::namespaced(client, &key.namespace).get(&key.name).await;
            found.map(|found| Dependency::of_request(&found))
        }
        Owner::Watch(_) => {
            let found = Api::<BuildWatch>::namespaced(client, &key.namespace).get(&key.name).await;
            found.map(|found| Dependency::of_watch(&found, runner.context.gates.is_current(key)))
        }
    };
    match live {
        Ok(live) if live == *cached => Ok(()),
        Ok(_) => Err(not_ready(format!("{cached} has just changed"))),
        Err(error) => Err(not_ready(format!("{cached} cannot be read: {error}"))),
    }
}

/// Asks how the newest build of this commit stands at its gate, which may have moved on since. The output is none if the
/// provider shows no such build, or if the gate is gone or follows another pipeline by now.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadVerdict(pub GateBuild);

#[derive(Clone, Debug)]
pub struct Verdict {
    pub number: u64,
    pub commit: String,
    pub has_passed: bool,
}

impl Task<Runner> for ReadVerdict {
    type Output = Option<Verdict>;

    async fn run(self, runner: Runner) -> Result<Self::Output, Problem> {
        verdict(&runner, &self.0, Class::Create).await
    }
}

async fn verdict(runner: &Runner, wanted: &GateBuild, class: Class) -> Result<Option<Verdict>, Problem> {
    let found = newest_of_commit(runner, wanted, class).await?;
    Ok(found.map(|(build, has_passed)| Verdict { number: build.reference.number, commit: build.commit, has_passed }))
}

/// The newest build of the commit that counts for its watch, and whether it has passed.
async fn newest_of_commit(runner: &Runner, wanted: &GateBuild, class: Class) -> Result<Option<(Build, bool)>, Problem> {
    let (context, key) = (&runner.context, runner.key().sibling(&wanted.name));
    let Some(Ok(watch)) = context.watches.get(&key) else { return Ok(None) };
    let shown = Dependency::of_watch(&watch, true).gates.pop();
    // The gate knows the pipeline's name after a rename.
    let pipeline = match &shown {
        None => &wanted.pipeline,
        Some(shown) if wanted.is_of(&shown.account, &shown.pipeline, shown.pipeline_id.as_ref()) => &shown.pipeline,
        Some(_) => return Ok(None),
    };
    let unreadable = |why| not_ready(format!("The builds of BuildWatch {} cannot be read: {why}", wanted.name));
    let connection = context.connection(&key, &watch.spec.connection_ref, Some(&wanted.account)).map_err(unreadable)?;
    account::permit(&connection.grants(&key.namespace), Verb::Watch, pipeline, Some(&wanted.branch))
        .map_err(|denial| unreadable(denial.message))?;

    let (claim, tag) = (Claim::new(class, &key.namespace), Stamp::watch_tag(&context.identity(&key)));
    let query = Query {
        pipeline: Some(pipeline.clone()),
        branch: Some(wanted.branch.clone()),
        commit: Some(wanted.commit.to_ascii_lowercase()),
        ..Query::default()
    };
    let dependents = context.wakers.graph.lock().all_dependents(&key);
    let dependents: HashSet<_> = dependents.iter().map(|request| context.identity(request)).collect();
    let is_wanted = |build: &Build| {
        wanted.is_of(&wanted.account, &wanted.pipeline, build.pipeline_id.as_ref())
            && build.branch == wanted.branch
            && is_same_commit(&build.commit, &wanted.commit)
            && selection::has_number_and_meta_data(&watch.spec, build)
            && selection::may_decide_gate(&watch.spec, &tag, build)
            && !build.stamp_or_copy().is_some_and(|stamp| dependents.contains(&stamp.identity))
    };
    let Some(listed) = newest(&connection, &claim, &query, &is_wanted).await? else { return Ok(None) };
    // A list can lag behind a retry.
    let Some(mut build) = connection.fetch(&claim, &listed.reference).await? else { return Ok(None) };
    if !is_wanted(&Build { meta_data: listed.meta_data, ..build.clone() }) {
        // Only the build's own page has shown whose code it ran. The next list knows.
        return Err(unreadable("they have just changed".into()));
    }
    // A push's own build has just been asked that. A later one of its commit must not hide the answer.
    if !build.is_push && connection.provider.is_off_branch(&claim, &build).await.map_err(|it| connection.problem(it))? {
        build.is_off_branch = newest(&connection, &claim, &query, |it| it.is_push && is_wanted(it)).await?.is_some();
    }
    let is_accepted_wait = build.state == State::Blocked && watch.spec.accept.contains(&Accept::Blocked);
    let mut has_passed = is_accepted_wait
        || (outcome::has_passed(&build, &watch.spec.accept) && !selection::is_off_branch(&watch.spec, &build));
    if is_accepted_wait || (has_passed && !watch.spec.require_jobs.is_empty()) {
        let jobs =
            connection.provider.jobs(&claim, &build.reference).await.map_err(|error| connection.problem(error))?;
        has_passed = (!is_accepted_wait || outcome::only_awaits_approvals(&jobs))
            && check_required_jobs(&watch.spec.require_jobs, &(&build).into(), &jobs).is_ok();
    }
    Ok(Some((build, has_passed)))
}

async fn newest(
    connection: &Connection,
    claim: &Claim,
    query: &Query,
    is_wanted: impl Fn(&Build) -> bool,
) -> Result<Option<Build>, Problem> {
    let mut after = None;
    for _ in 0..MOST_PAGES {
        let page = connection.provider.list(claim, query, after.as_ref()).await;
        let page = page.map_err(|error| connection.problem(error))?;
        let found = page.builds.into_iter().find(&is_wanted);
        if found.is_some() || page.next.is_none() {
            return Ok(found);
        }
        after = page.next;
    }
    Ok(None)
}

fn not_ready(message: String) -> Problem {
    Problem::new(Reason::DependencyNotReady, message)
}
