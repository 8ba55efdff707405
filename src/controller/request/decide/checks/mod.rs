//! Why a request waits before it has a build.
//!
//! [`prepare`], [`slot`], [`forgotten_intent`] and [`launch`] run in that order. The first check to object gives the
//! request its reason and message.

mod basis;
mod build;
mod forgotten;
mod gate;
mod given_commit;
mod hold;
mod last_look;
mod permission;
mod reuse;
mod target;

use std::sync::Arc;
use std::time::Duration;

pub(super) use self::build::Wanted;
pub(super) use self::forgotten::intent as forgotten_intent;
pub(super) use self::hold::{Hold, call};
use self::target::Target;
use super::request::Request;
use super::sources::{self, Taking};
use super::step::Launch;
use super::{dependencies, origin, triggers};
use crate::admission::FullPool;
use crate::api::{Problem, Reason, Verb, is_true};
use crate::controller::account::{Account, denied};
use crate::controller::connection::Readiness;
use crate::controller::request::fingerprint;
use crate::controller::request::tasks::AcquirePermit;
use crate::controller::runtime::Summary;
use crate::controller::tasks::Tasks;
use crate::controller::time::elapsed;
use crate::followup::refusal_of_notes;
use crate::provider::{Build, ErrorKind, Fields};

/// How long the other objects of one `kubectl apply` are given to reach the API server.
const REST_OF_THE_APPLY: Duration = Duration::from_secs(2);
/// How often a queued request renews its message. Only the head of a queue is told of each change of holders.
const REFRESH_QUEUED: Duration = Duration::from_secs(60);

pub(super) struct Prepared<'a> {
    pub wanted: Wanted<'a>,
    /// A build that makes a new one needless, and the values from ConfigMaps that went into it.
    pub reusable: Option<(Arc<Build>, Vec<Option<String>>)>,
}

/// Works out what is to be built, and whether it may be.
pub(super) fn prepare<'a>(
    request: Request<'a>,
    account: Result<&'a Account, Problem>,
    tasks: &mut Tasks,
) -> Result<Prepared<'a>, Hold> {
    not_suspended(request)?;
    crd_is_current(request)?;
    triggers_allow_it(request)?;
    let from_dependencies = dependencies_are_ready(request, tasks)?;
    let taking = sources_have_an_offer(request)?;
    let account = account.map_err(|problem| Hold::barred(Summary::waiting(problem)))?;
    connection_can_build(request, account)?;
    let target = target::look_up(request, account, tasks)?;
    has_a_commit_to_compare(request, &target)?;
    rest_of_the_apply(request, tasks)?;
    let basis = basis::choose(request, &target, taking.as_ref(), tasks)?;
    let fingerprint =
        fingerprint::of_values(request.spec, from_dependencies.clone(), taking.as_ref().map(Taking::hash));
    let wanted = Wanted { request, target, basis, from_dependencies, taking, fingerprint };

    reuse::check_not_going_back(&wanted, tasks)?;
    let reusable = match reuse::find(&wanted, tasks)? {
        Some(build) => Some((build, wanted.read_config_maps(tasks)?)),
        None => None,
    };
    if reusable.is_none() {
        not_backing_off(&wanted, tasks)?;
        permission::check(&wanted, tasks)?;
        wanted.check_can_be_sent(tasks)?;
        no_recent_refusal(request, tasks)?;
        last_look::has_not_failed(&wanted, tasks)?;
    }
    Ok(Prepared { wanted, reusable })
}

/// Whether all jobs of the failed build may run again, in place of a new build of its commit.
pub(super) fn may_run_again(request: Request, tasks: &mut Tasks) -> Result<(), Hold> {
    last_look::take(&prepare(request, request.account(), tasks)?.wanted, tasks).map(drop)
}

/// Whether the request is at the head of the queues of its concurrency group and its connection.
pub(super) fn slot(request: Request, tasks: &mut Tasks) -> Result<(), Hold> {
    let Some(standing) = &request.facts.standing else { return Err(Hold::waiting(Summary::preparing())) };
    let Some(FullPool { group, limit, names }) = &standing.behind else { return Ok(()) };
    tasks.wake_in(REFRESH_QUEUED);
    let pool = match group {
        Some(group) => format!("the concurrency group {group} (limit {limit})"),
        None => format!("{} (maxActiveBuilds {limit})", request.spec.connection_ref),
    };
    let holders = if names.is_empty() { "requests of other namespaces".into() } else { names.join(", ") };
    Err(Hold::waiting(Summary::pending(Reason::Queued, format!("Waiting for a slot of {pool}, behind {holders}"))))
}

/// Takes a permit from the API budget and a last look at the dependencies. Returns the create's marker, the values from
/// ConfigMaps that it has, and the create.
pub(super) fn launch(
    request: Request,
    wanted: &Wanted,
    tasks: &mut Tasks,
) -> Result<(String, Vec<Option<String>>, Launch), Hold> {
    let account = wanted.target.account;
    let (permit, marker) = hold::task(account.call(AcquirePermit), || hold::rate_limited(account), tasks)?;
    let look = last_look::take(wanted, tasks)?;
    let mut build = wanted.build(&look.from_config_maps).inspect_err(|_| last_look::start_over(tasks))?;
    if wanted.chosen_commit(&look.from_config_maps) != wanted.chosen_commit(&wanted.read_config_maps(tasks)?) {
        // The access rules were asked about another commit.
        last_look::start_over(tasks);
        return Err(Hold::brief(Summary::preparing()));
    }
    if request.facts.stopping {
        return Err(Hold::brief(Summary::preparing()));
    }
    build.stamp = Some(wanted.stamp(&marker, &look.from_config_maps));
    Ok((marker, look.from_config_maps, Launch { build, permit, send_by: look.expires }))
}

fn not_suspended(request: Request) -> Result<(), Hold> {
    match request.spec.suspend {
        true => Err(Hold::pending(Reason::Suspended, "Nothing new starts until spec.suspend is set to false")),
        false => Ok(()),
    }
}

/// A retry is given up if it stalls, so it only waits.
fn crd_is_current(request: Request) -> Result<(), Hold> {
    let Some(problem) = request.facts.outdated_crd.clone() else { return Ok(()) };
    Err(Hold::barred(Summary { stalled: !request.is_retry(), ..Summary::stalled(problem) }))
}

/// Whether each schedule is valid, and each workload has rolled out. A retry is of a run that they have let through.
fn triggers_allow_it(request: Request) -> Result<(), Hold> {
    match triggers::objection(request.facts, request.status).filter(|_| !request.is_retry()) {
        Some(why) if why.reason == Reason::Preparing => Err(Hold::brief(why)),
        why => why.map(Hold::barred).map_or(Ok(()), Err),
    }
}

/// Returns the values that inputs take from their outputs.
fn dependencies_are_ready(request: Request, tasks: &mut Tasks) -> Result<Fields, Hold> {
    dependencies::all_ready(request.facts).and_then(|()| dependencies::values(request.facts)).map_err(|why| {
        // Helm and Flux give up at the first sight of Stalled, and the same apply may yet mend the dependency.
        let is_old_news = is_true(&request.status.conditions, "Stalled")
            .is_some_and(|stalled| stalled.observed_generation == request.meta().generation);
        let may_be_mended = why.stalled && !is_old_news && request.retries() == 0;
        Hold::barred(if may_be_mended && rest_of_the_apply(request, tasks).is_err() {
            Summary::preparing()
        } else {
            why
        })
    })
}

/// Behind a live source of its own concurrency group, the request queues already. Otherwise that source's next run would
/// take the slot each time, and a test would never get its turn between two deploys.
fn sources_have_an_offer(request: Request<'_>) -> Result<Option<Taking<'_>>, Hold> {
    let group = request.spec.concurrency.as_ref().map(|concurrency| &concurrency.group);
    let is_next = group.is_some() && request.facts.sources.iter().any(|source| source.busy_in.as_ref() == group);
    let hold = |why: Summary| if is_next && !why.stalled { Hold::waiting(why) } else { Hold::barred(why) };
    let taking = sources::resolve(request.facts, request.status).map_err(hold)?;
    all_are_of_the_commit(request, taking.as_ref()).map_err(hold)?;
    Ok(taking)
}

/// Whether the dependencies and workloads that go with the commit of `commitFrom` have got to it.
fn all_are_of_the_commit(request: Request, taking: Option<&Taking>) -> Result<(), Summary> {
    let Some(taking) = taking.filter(|_| !request.is_retry()) else { return Ok(()) };
    taking.commit.iter().try_for_each(|commit| dependencies::have_passed(request.facts, commit))?;
    triggers::check_runs_the_commit(request.facts, taking)
}

fn connection_can_build(request: Request, account: &Account) -> Result<(), Hold> {
    let name = &account.id.connection;
    account.grants.any(Verb::Create).map_err(|why| Hold::stalled(denied(why)))?;
    if let Some(problem) = request.spec.artifacts.as_ref().and_then(|spec| account.state.forbids(spec)) {
        return Err(Hold::stalled(problem));
    }
    if let Some(what) = (account.unsupported)(request.spec) {
        return Err(Hold::stalled(Problem::new(
            Reason::Unsupported,
            format!("{name} cannot run this request: {what}"),
        )));
    }
    if let Some(problem) =
        refusal_of_notes(request.spec.annotate.as_ref()).filter(|_| !account.capabilities.takes_notes)
    {
        return Err(Hold::stalled(problem));
    }
    if account.state.readiness == Readiness::Starting {
        return Err(Hold::brief(Summary::pending(Reason::ConnectionNotReady, format!("{name} is checking its token"))));
    }
    let lacking = || account.state.create_needs.as_ref().map(|why| Problem::new(Reason::ConnectionNotReady, why));
    account.outage().or_else(lacking).map_or(Ok(()), |problem| Err(Hold::of_failure(problem)))
}

/// The CRD lets `sameCommit` through with a parameter `commit`, which only some providers build.
fn has_a_commit_to_compare(request: Request, target: &Target) -> Result<(), Hold> {
    let spec = request.spec;
    if !spec.depends_on.iter().any(|it| it.same_commit)
        || spec.commit_from.is_some()
        || target.own_commit(spec).is_some()
    {
        return Ok(());
    }
    let field = if target.account.capabilities.chooses_commit { "spec.commit" } else { "spec.parameters.commit" };
    let message = format!(
        "sameCommit needs the commit that {} is to build. Set {field} to its whole SHA, or use commitFrom",
        target.account.id.connection
    );
    Err(Hold::stalled(Problem::new(Reason::Unsupported, message)))
}

/// The apply that edited this request may also edit a dependency, a ConfigMap or a workload, and they arrive in any order.
fn rest_of_the_apply(request: Request, tasks: &mut Tasks) -> Result<(), Hold> {
    let spec = request.spec;
    let reads_others = !spec.depends_on.is_empty()
        || !spec.inputs.is_empty()
        || spec.commit_from.is_some()
        || spec.triggers.iter().any(|trigger| trigger.rollout.is_some());
    if reads_others && !tasks.has_lasted(request.facts.edited_ago, REST_OF_THE_APPLY) {
        return Err(Hold::brief(Summary::preparing()));
    }
    Ok(())
}

/// Argo CD makes a failed hook anew at once, and would build it dozens of times a minute.
fn not_backing_off(Wanted { request, fingerprint, .. }: &Wanted, tasks: &mut Tasks) -> Result<(), Hold> {
    let applies = request.run().is_none() && !request.must_build() && origin::is_made_by_gitops(request.meta());
    let failed = request.facts.failed.as_ref().filter(|it| applies && it.fingerprint.as_ref() == Some(fingerprint));
    let Some(failed) = failed.filter(|it| it.next_try() > request.facts.now) else { return Ok(()) };
    tasks.wake_in(elapsed(request.facts.now, failed.next_try()));
    let message = format!(
        "The last build of this spec in this namespace failed ({} in a row), so this one waits until {:.0}. Set the \
         annotation kiteline.dev/rerun to build now",
        failed.in_a_row,
        failed.next_try()
    );
    Err(Hold::pending(Reason::BackOff, message))
}

/// After the provider has refused a create, the next one waits.
fn no_recent_refusal(request: Request, tasks: &mut Tasks) -> Result<(), Hold> {
    let Some((error, wait)) = &request.facts.hold_off else { return Ok(()) };
    tasks.wake_in(*wait);
    let reason = match error.kind {
        ErrorKind::NotFound => Reason::PipelineNotFound,
        ErrorKind::RateLimited => Reason::RateLimited,
        _ => Reason::ConnectionNotReady,
    };
    let message = format!("No build was made: {error}. kiteline tries again within a minute");
    Err(Hold::of_failure(Problem::new(reason, message)))
}
