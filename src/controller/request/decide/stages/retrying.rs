//! Retrying: from a failed build to its next try.

use std::time::Duration;

use crate::api::{Activity, End, Following, Problem, Reason, RetryScope, Retrying, Stage};
use crate::controller::request::decide::checks::{self, Hold};
use crate::controller::request::decide::request::Request;
use crate::controller::request::decide::step::{Step, Wait, WaitsFor};
use crate::controller::request::decide::stop;
use crate::controller::request::tasks::RetryJobs;
use crate::controller::runtime::{Progress, Summary};
use crate::controller::tasks::{ProviderCall, Tasks};
use crate::controller::time::{elapsed, later};
use crate::provider::{Build, State};
use crate::tracker::Seen;

/// The step that retries the failed `build`, if the spec asks for that and still wants this run.
pub fn begin(request: Request, build: &Build) -> Option<Step> {
    let retry = request.spec.retry.as_ref().filter(|retry| request.retries() < retry.limit)?;
    // A build that cannot be confirmed may well have deployed.
    let is_safe = build.state != State::Unconfirmable && !is_unwanted(request) && request.revoked().is_none();
    let retrying = Retrying { scope: retry.scope, not_before: later(request.facts.now, retry.backoff.0) };
    is_safe.then(|| Step::Retry(retrying, build.finished_at.unwrap_or(build.created_at)))
}

pub fn step(request: Request, retrying: &Retrying, tasks: &mut Tasks) -> Step {
    if let Some(step) = back_to_the_build(request) {
        return step;
    }
    let is_due = tasks.has_lasted(Duration::ZERO, elapsed(request.facts.now, retrying.not_before));
    // A new build would be of the branch's tip, so the same one runs again.
    let keeps_its_build = request.account().is_ok_and(|account| !account.capabilities.chooses_commit);
    match retrying.scope {
        scope if is_due && (scope == RetryScope::FailedJobs || keeps_its_build) => retry_jobs(request, retrying, tasks),
        _ if is_unwanted(request) || request.revoked().is_some() => give_up(request),
        _ if !is_due => Step::wait(None),
        _ => match suspension(request).or_else(|| request.outage()) {
            None => Step::Enter(Stage::Waiting {}),
            delay => Step::wait(delay),
        },
    }
}

/// A retry is asynchronous: the build goes on reading as failed, with its old finish time, for a while.
pub fn is_old_failure(request: Request, build: &Build) -> bool {
    let retried = request.run().and_then(|run| run.retried_failure);
    matches!(build.state, State::Failed | State::PartiallySucceeded)
        && retried.is_some_and(|retried| build.finished_at.is_none_or(|finished| finished <= retried))
}

/// Follows the failed build again if it has moved on. That is so also if a person has retried it, and then a retry of
/// ours would be a second build beside it.
pub fn back_to_the_build(request: Request) -> Option<Step> {
    let is_unchanged = matches!(request.seen?, Seen::Build(build) if is_old_failure(request, build));
    (!is_unchanged)
        .then_some(Step::Enter(Stage::Following(Following { activity: Activity::Unknown, gates_mark: None })))
}

pub fn is_unwanted(request: Request) -> bool {
    request.stop().is_some() || request.is_deleted() || request.is_superseded()
}

/// Ends the run without the retry that was intended.
pub fn give_up(request: Request) -> Step {
    let (number, url) = request.build().map_or((0, ""), |build| (build.number, &build.url));
    let failed = Problem::new(Reason::BuildFailed, format!("Build {number} failed, and was not retried: {url}"));
    Step::finish(request.stop().map_or(request.ending((End::Failed, failed)), |stop| stop::ending(request, stop, "")))
}

/// Waits for what keeps a retry of the whole build from starting, unless that takes a person or too long.
pub fn held_up(request: Request, hold: Hold, tasks: &mut Tasks) -> Step {
    let (is_brief, Summary { reason, message, stalled, .. }) = (hold.is_brief(), hold.summary);
    if stalled || reason == Reason::DependencyNotReady && is_overdue(request, tasks) {
        return give_up(request);
    }
    let what = WaitsFor::Run((!is_brief).then_some(Problem { reason, message }));
    Step::Wait(Wait { what, is_brief, ..Wait::default() })
}

/// Whether a retry has waited long enough for a dependency, which may itself be queued for the slot that this run holds.
fn is_overdue(request: Request, tasks: &mut Tasks) -> bool {
    let backoff = request.spec.retry.as_ref().map_or(Duration::ZERO, |retry| retry.backoff.0);
    let limit = backoff.saturating_add(request.facts.give_up_after);
    request.run().and_then(|run| run.retried_failure).is_some_and(|at| tasks.has_lasted(request.since(at), limit))
}

fn retry_jobs(request: Request, retrying: &Retrying, tasks: &mut Tasks) -> Step {
    let (account, build) = match (request.account(), request.build()) {
        (Ok(account), Some(build)) => (account, build),
        (account, _) => return Step::wait(account.err()),
    };
    let settle = account.state.settle_time;
    let retry = RetryJobs { build: build.into(), failed_at: build.finished_at, scope: retrying.scope };
    let called_off = request.stop().map(|stop| stop.at).or(request.revoked().map(|_| retrying.not_before));
    let (so_far, limit) = match (called_off, suspension(request)) {
        // If the retry was sent, the build will reopen and has to be followed or cancelled then.
        (Some(at), _) => (request.since(at), settle),
        (None, Some(problem)) => return Step::wait(Some(problem)),
        (None, None)
            if retrying.scope == RetryScope::Build
                && let Some(hold) = objection(request, account.call(retry.clone()), tasks) =>
        {
            return if is_unwanted(request) { give_up(request) } else { held_up(request, hold, tasks) };
        }
        (None, None) => match request.calls(tasks).ask(retry) {
            // "Nothing to retry" is also the answer when an earlier call, whose reply was lost, is about to take effect.
            Progress::Done(false, age) => (age, settle),
            Progress::Done(true, age) => (age, settle.max(request.facts.give_up_after)),
            Progress::Failed(problem) => return Step::wait(Some(problem)),
            Progress::Pending(_) => return Step::wait(None),
        },
    };
    if tasks.has_lasted(so_far, limit) { give_up(request) } else { Step::wait(None) }
}

/// A call can wait for the budget, or fail and be repeated, so its dependencies are looked at until it has been answered.
fn objection(request: Request, retry: ProviderCall<RetryJobs>, tasks: &mut Tasks) -> Option<Hold> {
    if tasks.peek(&retry).done().is_some() {
        return None;
    }
    checks::may_run_again(request, tasks).err().filter(|hold| !(hold.is_only_a_wait() && tasks.has_begun(&retry)))
}

fn suspension(request: Request) -> Option<Problem> {
    request.spec.suspend.then(|| Problem::new(Reason::Suspended, "The retry starts once spec.suspend is set to false"))
}
