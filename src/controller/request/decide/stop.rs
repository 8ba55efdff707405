//! Stopping a run: why, how, and when to give up.

use std::time::Duration;

use super::request::Request;
use super::sources;
use super::step::Step;
use crate::api::{
    Activity, BuildStatus, DeletionPolicy, End, Ending, Problem, QueuePolicy, Reason, Span, Stage, Stop, StopCause,
};
use crate::controller::connection::Readiness;
use crate::controller::request::fingerprint;
use crate::controller::request::tasks::{Cancel, ForceCancel};
use crate::controller::runtime::{Event, Progress};
use crate::controller::tasks::{Calls, Tasks};
use crate::controller::time::elapsed;

/// A build cannot be cancelled while the provider is still creating it.
const ASK_AGAIN: Duration = Duration::from_secs(5);

/// The first cause to stop a run that may have a live build.
pub(super) fn cause(request: Request, tasks: &mut Tasks) -> Option<Stop> {
    let is_over = matches!(request.stage(), None | Some(Stage::Finishing(_) | Stage::Ended(_)));
    if is_over || request.stop().is_some() || request.awaits_first_build() {
        return None;
    }
    let cause = if request.is_deleted() && request.spec.deletion_policy == DeletionPolicy::Cancel {
        Some(StopCause::Deletion)
    } else if makes_way(request) {
        Some(StopCause::Update)
    } else {
        has_timed_out(request, tasks).then_some(StopCause::Timeout)
    };
    asked_for(request, request.number()).or(cause.map(|cause| now(request, cause)))
}

/// A stop of run `number` that a person or a newer request has asked for.
pub(super) fn asked_for(request: Request, number: u32) -> Option<Stop> {
    let next = request.status.next.as_ref().filter(|next| next.run == number);
    let early = next.and_then(|next| next.canceled_spec.as_ref());
    if request.cancel == Some(number) || early.is_some_and(|canceled| canceled.starts_with(&what_is_next(request))) {
        return Some(now(request, StopCause::Annotation));
    }
    let by = request.facts.standing.as_ref()?.evicted_by.as_ref()?;
    Some(Stop { by: Some(by.to_string()), ..now(request, StopCause::Concurrency) })
}

/// A hash of the spec, and then one of what its sources offer, if they do. A cancel of the next run holds only for these.
pub(super) fn what_is_next(request: Request) -> String {
    let offered = sources::resolve(request.facts, request.status).ok().flatten().map(|taking| taking.hash());
    fingerprint::of_spec(request.spec) + &offered.unwrap_or_default()
}

/// Whether the run is to be cancelled for a newer one.
pub(super) fn makes_way(request: Request) -> bool {
    request.spec.update_policy == QueuePolicy::Cancel && !request.is_deleted() && request.is_superseded()
}

pub(super) fn now(request: Request, cause: StopCause) -> Stop {
    Stop { cause, by: None, comment: None, at: request.facts.now, answered_at: None, gave_up: false }
}

/// A failed build's time runs on until the create of its retry is sent, which may make a build with a time of its own.
fn has_timed_out(request: Request, tasks: &mut Tasks) -> bool {
    let build = request.build().filter(|_| !matches!(request.stage(), Some(Stage::Creating(_))));
    let (Some(timeout), Some(build)) = (request.spec.timeout, build) else { return false };
    // The build's times are the provider's, whose clock is not known until it has answered.
    let now = match request.account() {
        Ok(account) if account.state.readiness == Readiness::Starting => return false,
        Ok(account) => account.now,
        Err(_) => request.facts.now,
    };
    let start = request.run().and_then(|run| run.reopened_at).map_or(build.created_at, |at| at.max(build.created_at));
    tasks.has_lasted(elapsed(start, now), timeout.0)
}

/// The failed build, if `spec.timeout` passed before its retry began.
pub(super) fn timed_out_before_retry(request: Request<'_>) -> Option<&BuildStatus> {
    let run = request.run().filter(|run| run.stop.as_ref().is_some_and(|stop| stop.cause == StopCause::Timeout))?;
    request.build().filter(|build| build.finished_at.is_some() && build.finished_at == run.retried_failure)
}

/// Cancels the live build, which needs no access to it. The run goes on until the build has ended, or is given up.
pub(super) fn cancel(request: Request, stop: &Stop, activity: Activity, tasks: &mut Tasks) -> Step {
    let (mut delay, limit) = (request.outage(), request.facts.give_up_after);
    let Some(build) = request.build() else { return Step::wait(delay) };
    let give_up = |why: &str| {
        let more = format!(". kiteline no longer follows its build, because {why}: {}", build.url);
        let ending = ending(request, stop, &more);
        let warning = Event::warning(Reason::GaveUp, &ending.message);
        Step::Abort(Stop { gave_up: true, ..stop.clone() }, ending, Some(warning))
    };
    let is_answered = activity == Activity::Canceling
        || match Calls::new(tasks, request.account()).ask_every(Cancel(build.into()), Some(ASK_AGAIN)) {
            Progress::Done(false, _) if activity == Activity::Blocked => {
                return give_up("it waits at an approval, where the provider cannot cancel it");
            }
            Progress::Done(..) => true,
            Progress::Failed(Problem { reason, message }) => {
                delay = Some(Problem::new(reason, format!("The build is to be cancelled, but {message}")));
                false
            }
            Progress::Pending(_) => false,
        };
    match stop.answered_at {
        None if is_answered => Step::Stop(Stop { answered_at: Some(request.facts.now), ..stop.clone() }),
        // The clock starts with the provider's answer: an outage must not free the slot of a build that runs on.
        Some(at) if tasks.has_lasted(request.since(at), limit) => {
            let can_force = request.account().is_ok_and(|account| account.capabilities.needs_force);
            let limit = if can_force { limit.saturating_mul(2) } else { limit };
            if tasks.has_lasted(request.since(at), limit) {
                return give_up(&format!("it has not ended {} after the cancel", Span(limit)));
            }
            drop(Calls::new(tasks, request.account()).ask(ForceCancel(build.into())));
            Step::wait(delay)
        }
        // Unlike an outage, this does not end by itself, and no edit of the request gets round it.
        _ if request.account().is_err() && tasks.has_lasted(request.since(stop.at), limit) => {
            give_up("the connection that it began with is gone")
        }
        _ => Step::wait(delay),
    }
}

/// How a stopped run ends. `more` is added to the message.
pub(super) fn ending(request: Request, stop: &Stop, more: &str) -> Ending {
    let end = if stop.cause == StopCause::Timeout { End::TimedOut } else { End::Canceled };
    let message = match timed_out_before_retry(request) {
        Some(BuildStatus { number, url, .. }) => {
            format!("Build {number} failed, and spec.timeout passed before its retry: {url}")
        }
        None => format!("Run {} was cancelled, because {}", request.number(), because(stop)),
    };
    let reason = if stop.cause == StopCause::Rejection { Reason::ApprovalRejected } else { end.phase().reason() };
    request.ending((end, Problem::new(reason, message + more)))
}

pub(super) fn because(stop: &Stop) -> String {
    match stop.cause {
        StopCause::Annotation => "the annotation kiteline.dev/cancel asked for it".into(),
        StopCause::Deletion => "the request was deleted".into(),
        StopCause::Timeout => "it took longer than spec.timeout".into(),
        StopCause::Update => "a newer run is wanted and updatePolicy is Cancel".into(),
        StopCause::Rejection => {
            let comment = stop.comment.as_ref().map(|comment| format!(" ({comment})")).unwrap_or_default();
            format!("{} rejected it{comment}", stop.by.as_deref().unwrap_or("someone"))
        }
        StopCause::Concurrency => {
            format!("{} needs its concurrency slot", stop.by.as_deref().unwrap_or("a newer request"))
        }
    }
}
