//! Following: what the latest look at a live build means for its run.

use std::sync::Arc;
use std::time::Duration;

use super::{approvals, retrying};
use crate::api::{Activity, BuildRequestStatus, End, Following, Phase, Problem, Reason, Stage};
use crate::controller::outcome;
use crate::controller::request::decide::request::Request;
use crate::controller::request::decide::step::{Step, Wait, WaitsFor};
use crate::controller::request::decide::{reopened, stop};
use crate::controller::tasks::{Fetch, Tasks};
use crate::followup::{Delivery, IfChanged, Outstanding};
use crate::provider::{Build, State};
use crate::tracker::{Known, Seen};

/// How often a build is read while the tracker shows an end from before it was reopened.
const READ_AGAIN: Duration = Duration::from_secs(15);

pub fn step(request: Request, following: &Following, tasks: &mut Tasks) -> Step {
    let build = match request.seen {
        Some(Seen::Gone) => return gone(request),
        // It has run since, so this is a list that lags, or a new end that kept the old time. A GET tells which.
        Some(Seen::Build(seen)) if retrying::is_old_failure(request, seen) || reopened::is_old_end(request, seen) => {
            let period = reopened::is_old_end(request, seen).then_some(READ_AGAIN);
            match request.calls(tasks).ask_every(Fetch(seen.reference.clone()), period).done().flatten() {
                Some(build) if !Arc::ptr_eq(&build, seen) => return Step::Look { build, is_fresh: true },
                fetched => fetched,
            }
        }
        Some(Seen::Build(seen)) => Some(seen.clone()),
        None => None,
    };
    if let Some(step) = build.and_then(|build| observe(request, following, build)) {
        return step;
    }
    if let Some(stop) = request.stop() {
        return stop::cancel(request, stop, following.activity, tasks);
    }

    let (mut results, mut follow_ups) = (request.results(), Outstanding::default());
    if let Some(phase) = annotated_phase(following.activity).filter(|_| request.spec.annotate.is_some())
        && let Some(build) = request.build()
    {
        let (to, calls) = (request.recipient(IfChanged::Fail), request.calls(tasks));
        let mut delivery = Delivery::new(to, build, phase, &mut results, calls);
        delivery.annotate(phase, &phase.reason(), None);
        follow_ups = delivery.outstanding;
    }
    if results != request.results() {
        return Step::NoteResults(results);
    }
    let delay = match approvals::step(request, following, tasks) {
        Ok(Some(step)) => return step,
        Ok(None) => request.revoked().or_else(|| request.outage()).or_else(|| request.unseen()),
        Err(problem) => Some(problem),
    };
    Step::Wait(Wait { what: WaitsFor::Run(delay), follow_ups, is_brief: false })
}

/// None if the record agrees with `build`.
fn observe(request: Request, following: &Following, build: Arc<Build>) -> Option<Step> {
    if request.build() != Some(&request.shown(&build)) {
        return Some(Step::Look { build, is_fresh: false });
    }
    let Some(ending) = outcome::ending(&build, &request.spec.accept) else {
        let activity = outcome::activity(build.state);
        let gates_mark = following.gates_mark.clone().filter(|_| activity == Activity::Blocked);
        let now = Following { activity, gates_mark };
        return (now != *following).then_some(Step::Enter(Stage::Following(now)));
    };
    Some(match (request.stop(), ending.0) {
        (Some(stop), End::Canceled) => Step::finish(stop::ending(request, stop, "")),
        (None, End::Failed) if let Some(retry) = retrying::begin(request, &build) => retry,
        // A build that got to its own end before the cancel did is reported as it is: its deploy has happened.
        _ => Step::finish(request.ending(ending)),
    })
}

fn gone(request: Request) -> Step {
    let (number, pipeline) = request.build().map_or((0, ""), |build| (build.number, &build.pipeline));
    let message = format!(
        "Build {number} of {pipeline} is gone: it or its pipeline was deleted, or the token may no longer see it. \
         Set the annotation kiteline.dev/rerun to build again"
    );
    Step::finish(request.ending((End::Failed, Problem::new(Reason::BuildGone, message))))
}

/// The phases in which a note can be posted on a live build.
fn annotated_phase(activity: Activity) -> Option<Phase> {
    match activity {
        Activity::Running => Some(Phase::Running),
        Activity::Blocked => Some(Phase::Blocked),
        _ => None,
    }
}

/// The build that the tracker is to follow, as the status has it.
pub(in crate::controller::request) fn followed(status: &BuildRequestStatus) -> Option<Known> {
    let run = status.current.as_ref()?;
    let state = match &run.stage {
        Stage::Following(following) => match following.activity {
            Activity::Scheduled => State::Scheduled,
            Activity::Running => State::Running,
            Activity::Blocked => State::Blocked,
            Activity::Canceling => State::Canceling,
            Activity::Unknown => State::Unknown,
        },
        // Until its successor is created, a person can reopen it.
        Stage::Retrying(_) => State::Failed,
        Stage::Waiting {} if run.retries.is_some() => State::Failed,
        _ => return None,
    };
    let build = status.build.as_ref()?;
    Some(Known { reference: build.into(), created_at: build.created_at, finished_at: build.finished_at, state })
}
