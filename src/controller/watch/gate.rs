//! What makes a gate green. All of these must hold:
//!
//! 1. The watch may use its connection, and its pipeline is still the same one (`admit.rs`).
//! 2. The tracker's view is current and its lists work (`decide.rs`), so no newer build can be missing.
//! 3. The deciding build has passed, or has ended in a way that `spec.accept` lists (`controller/outcome.rs`). That build is
//!    the newest of the commit that was pushed last (`tracker/commits.rs`), among those that count
//!    (`controller/selection.rs`).
//! 4. Its commit is on the branch, and it has run the jobs that `spec.requireJobs` names (`followup/required_jobs.rs`).
//! 5. Its outputs, a blocking mirror and the ConfigMap are delivered.

use std::time::Duration;

use super::facts::{Facts, Feed, Verdict};
use super::pipelines::is_older;
use super::working::WorkingStatus;
use crate::api::{Accept, Activity, BuildStatus, End, Phase, Problem, Reason, short_hash, to_json};
use crate::controller::runtime::Summary;
use crate::controller::tasks::{Calls, ReadApprovals, Tasks};
use crate::controller::{outcome, selection};
use crate::followup::{ConfigMapWrite, Delay, Delivery, Halt, IfChanged, Results};
use crate::provider::{Build, State};

/// How often a blocked build's jobs are read again while some of them still run.
const JOBS_PERIOD: Duration = Duration::from_secs(60);

/// Also tells what keeps the gate's build from being mirrored.
pub(super) fn decide(
    facts: Facts,
    feed: &Feed,
    working: &mut WorkingStatus,
    tasks: &mut Tasks,
) -> (Verdict, Option<Problem>) {
    let (view, shown) = (&feed.view, working.status.build.as_ref());
    let Some(build) = view.build.as_deref() else {
        return (if view.is_current { Verdict::Known(no_build(facts, feed, working)) } else { Verdict::Unknown }, None);
    };
    let is_shown = shown.is_some_and(|shown| shown.id == build.reference.id && shown.finished_at == build.finished_at);
    // Unless the view is current a gate may shut, but it neither opens, nor stalls, nor goes back to an older build.
    if (is_shown && build.state == State::Unconfirmed) || (!view.is_current && is_older(build, shown)) {
        return (Verdict::Unknown, None);
    }
    show(working, Some(build), is_shown);
    let (summary, unmirrored) = match ending(facts, feed, build, working, tasks) {
        Some(_) if selection::is_off_branch(facts.spec(), build) => (off_branch(build), None),
        Some(ending) => deliver(facts, feed, build, ending, &mut working.results, tasks),
        None => (live(build), None),
    };
    let verdict = match (view.is_current || !summary.phase.has_ended(), is_shown) {
        (true, _) => Verdict::Known(summary),
        (false, true) => Verdict::Unknown,
        (false, false) => {
            Verdict::Known(Summary::pending(Reason::Checking, "Making sure that there is no newer build"))
        }
    };
    (verdict, unmirrored)
}

/// Puts `build` in the status. Unless it is the one that was there, what was delivered no longer counts.
fn show(working: &mut WorkingStatus, build: Option<&Build>, is_same: bool) {
    let Results { outputs, artifacts, failure, done } = &mut working.results;
    working.status.build = build.map(BuildStatus::from);
    if !is_same {
        (*artifacts, *failure, done.mirror, done.diagnosis, done.tests, working.record.accepted) = Default::default();
    }
    // A blocked build can run more jobs, and stop again with the same times.
    done.required_jobs.take_if(|_| !is_same || build.is_none_or(|build| !build.state.has_ended()));
    (*outputs, done.outputs) = Default::default();
}

/// How the build has ended, if it has. `spec.accept` can count a stop at an approval as a pass.
fn ending(
    facts: Facts,
    feed: &Feed,
    build: &Build,
    working: &mut WorkingStatus,
    tasks: &mut Tasks,
) -> Option<(End, Problem)> {
    let (accept, accepted) = (&facts.spec().accept, &mut working.record.accepted);
    if build.state != State::Blocked || !accept.contains(&Accept::Blocked) {
        *accepted = None;
        return outcome::ending(build, accept);
    }
    let stop = Some(short_hash(&to_json(&(&build.reference.id, &build.approvals_mark))));
    if *accepted != stop {
        let jobs = tasks.ask_every(feed.account.call(ReadApprovals::of(build)), Some(JOBS_PERIOD));
        jobs.done().filter(|jobs| jobs.nothing_else)?;
        *accepted = stop;
    }
    Some(outcome::accepted_at_approval(build))
}

fn deliver(
    facts: Facts,
    feed: &Feed,
    build: &Build,
    (end, why): (End, Problem),
    results: &mut Results,
    tasks: &mut Tasks,
) -> (Summary, Option<Problem>) {
    let (status, calls) = (build.into(), Calls::new(tasks, Ok(&feed.account)));
    let mut delivery = Delivery::new(facts.recipient(IfChanged::Wait), &status, end.phase(), results, calls);
    // A job that times out can leave its build canceled.
    if matches!(end, End::Failed | End::Canceled) {
        delivery.diagnose(feed.account.state.failure_excerpts);
    }
    let delivered = delivery.before_outcome(Some(build), config_map_write(facts));
    if end != End::Passed || facts.spec().require_jobs.is_empty() || delivery.results.done.required_jobs.is_some() {
        drop(delivery.mirror_in_background());
    }
    let summary = match (delivery.shortfall(), delivered) {
        (Some(shortfall), _) => Summary::because(shortfall.shortfall_phase(), shortfall),
        // A gate that is shut anyway has nothing to wait for.
        (None, _) if end != End::Passed => Summary::because(end.phase(), why),
        (None, Ok(())) => Summary::because(Phase::Passed, why),
        (None, Err(halt)) => Summary::because(Phase::Finishing, delay(halt).problem(Reason::Finishing)),
    };
    let unmirrored = delivery.outstanding.mirror.map(|delay| delay.problem(Reason::InProgress));
    (summary, unmirrored.or_else(|| results.done.mirror.clone()?.problem))
}

/// A watch's tasks do not wait for its status. But the ConfigMap may only change once the stored status has stopped
/// saying what it holds: after a crash, the old values would be taken for written if they came back.
pub(super) fn config_map_write(facts: Facts) -> ConfigMapWrite {
    let stored = facts.watch.status.as_ref().and_then(|status| status.record.as_ref()?.config_map.as_ref());
    if stored.is_some() { ConfigMapWrite::Later } else { ConfigMapWrite::Now }
}

pub(super) fn delay(halt: Halt) -> Delay {
    match halt {
        Halt::Waiting(delay) => delay,
        Halt::Reopened(_) => Delay::UnderWay("The build has been reopened".into()),
    }
}

fn live(build: &Build) -> Summary {
    let status = build.into();
    let (phase, what) = match outcome::activity(build.state) {
        _ if build.state == State::Unconfirmed => (Phase::Finishing, "has ended, and its result is being read".into()),
        Activity::Blocked => {
            (Phase::Blocked, "waits for a person. If its approval is optional, put Blocked in spec.accept".into())
        }
        activity => outcome::live(activity, &status),
    };
    Summary::of(phase, outcome::describe(&status, &what))
}

fn off_branch(build: &Build) -> Summary {
    let what =
        format!("is of commit {:.12}, which is not on {}, so the gate waits for a push", build.commit, build.branch);
    Summary::pending(Reason::NotOnBranch, outcome::describe(&build.into(), &what))
}

fn no_build(facts: Facts, feed: &Feed, working: &mut WorkingStatus) -> Summary {
    show(working, None, false);
    let (wanted, view) = (selection::describe(facts.spec(), &working.record), &feed.view);
    let mut message = match view.horizon {
        _ if view.may_lack_a_push => format!(
            "No push's build {wanted} is among the builds that are searched, so the newest commit is not known. The gate \
             opens when a new one passes. If no push starts this pipeline, leave Push out of spec.sources"
        ),
        None => format!("There is no build {wanted} yet. The gate opens when one passes"),
        Some(horizon) => format!(
            "There is no build {wanted} since {horizon:.0}, and older ones are not searched. The gate opens when a new \
             one passes; an old one is found by its whole commit or its number"
        ),
    };
    if !view.left_out.is_empty() {
        let sources = Vec::from_iter(view.left_out.iter().copied()).join(", ");
        message += &format!(". Builds from these are left out: {sources}. spec.sources says which count");
    }
    Summary::pending(Reason::NoBuild, message)
}
