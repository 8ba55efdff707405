//! The phase and the conditions, derived from the run's record and from what it waits for.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::request::Request;
use super::step::{Wait, WaitsFor};
use super::{consent, sources, stop};
use crate::api::{Activity, BlockedStep, BuildStatus, Phase, Problem, Reason, RetryScope, Stage};
use crate::controller::runtime::{Conditions, Event, Summary};
use crate::controller::{account, outcome};
use crate::provider::State;
use crate::tracker::Seen;

pub(super) struct Report {
    pub phase: Phase,
    pub conditions: Vec<Condition>,
    /// For the changes that are worth one.
    pub events: Vec<Event>,
}

pub(super) fn report(request: Request, wait: &Wait) -> Report {
    let summary = match &wait.what {
        WaitsFor::Facts(summary) | WaitsFor::Start(summary, _) => summary.clone(),
        WaitsFor::Run(delay) => of_run(request, delay.clone()),
    };
    let (status, phase) = (request.status, summary.phase);
    let mut conditions = Conditions::new(&status.conditions, request.meta().generation, request.facts.now);
    if summary.reason == Reason::NotDue {
        // Helm and Flux wait for an object whose Ready is anything but True, so this one has none.
        conditions.set("Triggered", false, &summary.reason, &summary.message);
    } else {
        conditions.summarize(&summary);
    }
    let mut warning = None;
    if phase.has_ended() {
        conditions.set("Finished", true, &summary.reason, &format!("Run {} has ended", request.number()));
        if let Some(why) = sources::obstacle(request.facts, status) {
            conditions.set("UpToDate", false, &why.reason, &why.message);
            let is_news = status.falls_behind().is_none_or(|was| was.reason != why.reason);
            warning = is_news.then(|| Event::warning(why.reason, format!("No newer run can start. {}", why.message)));
        }
    }
    if let Some(done) = request.run().map(|run| &run.follow_ups) {
        let mirrored = status.artifacts.as_ref().map(|m| format!("{} files, {} bytes, at {}", m.count, m.bytes, m.url));
        // Each of these conditions is named as its reason for success.
        for (name, delay, done, success) in [
            (Reason::Mirrored, &wait.follow_ups.mirror, &done.mirror, mirrored.as_deref().unwrap_or_default()),
            (Reason::Annotated, &wait.follow_ups.annotations, &done.annotations, "Posted on the build"),
        ] {
            match delay.clone().map(|it| it.problem(Reason::InProgress)).or_else(|| done.as_ref()?.problem.clone()) {
                Some(Problem { reason, message }) => conditions.set(name.as_str(), false, &reason, &message),
                None if done.is_some() => conditions.set(name.as_str(), true, &name, success),
                None => {}
            }
        }
    }

    use Reason::{Creating, Finishing, Preparing, ProviderSlow, RateLimited, Running, Scheduled};
    let is_routine =
        matches!(summary.reason, Preparing | RateLimited | ProviderSlow | Creating | Scheduled | Running | Finishing);
    let is_repeat =
        request.facts.object.status.as_ref().is_some_and(|it| (it.phase, it.run) == (Some(phase), status.run))
            && status.conditions.first().is_some_and(|was| was.reason == summary.reason);
    let event = (!is_repeat && !is_routine).then(|| summary.into_event());
    Report { phase, conditions: conditions.finish(), events: event.into_iter().chain(warning).collect() }
}

fn of_run(request: Request, delay: Option<Problem>) -> Summary {
    let (phase, message) = match request.stage() {
        None => return Summary::preparing(),
        // Only a deleted request gets here with a run that is not of its spec.
        Some(Stage::Ended(_)) if request.is_superseded() => {
            return Summary::pending(Reason::Deleting, "The request is being deleted, so its newest spec will not run");
        }
        Some(Stage::Ended(ending)) => return outcome::of_run(ending),
        Some(Stage::Finishing(_)) => (Phase::Finishing, String::new()),
        Some(_) if let Some(stop) = request.stop() => {
            (Phase::Canceling, format!("The run is being cancelled, because {}", stop::because(stop)))
        }
        Some(Stage::Creating(intent)) => (Phase::Creating, format!("Creating a build of {}", intent.pipeline)),
        Some(Stage::Following(following)) => live(request, following.activity),
        Some(Stage::Waiting {}) => retrying(request, RetryScope::Build),
        Some(Stage::Retrying(retry)) => retrying(request, retry.scope),
    };
    let mut summary = delay.map_or_else(|| Summary::of(phase, message), |delay| Summary::because(phase, delay));
    // Only a change of the connection's rules ends these waits.
    let is_denied = phase == Phase::Finishing || request.revoked().is_some();
    summary.stalled |= summary.reason == Reason::AccessDenied && is_denied && request.stop().is_none();
    if let Some(next) = &request.status.next {
        summary.message = format!("Run {} starts when this one has ended. {}", next.run, summary.message);
    }
    summary
}

fn live(request: Request, activity: Activity) -> (Phase, String) {
    let Some(build) = request.build() else { return (Phase::Running, String::new()) };
    let is_unconfirmed = match request.seen {
        Some(Seen::Build(seen)) => seen.state == State::Unconfirmed,
        _ => build.finished_at.is_some(),
    };
    let (phase, what) = match activity {
        Activity::Running if is_unconfirmed => {
            let wait = "kiteline waits up to 10 minutes for the provider to show which of its stages ran";
            (Phase::Running, format!("has ended as {}. {wait}", build.state))
        }
        Activity::Blocked => (Phase::Blocked, blocked(request, build)),
        _ => outcome::live(activity, build),
    };
    (phase, outcome::describe(build, &what))
}

fn blocked(request: Request, build: &BuildStatus) -> String {
    let describe = |BlockedStep { step, approved_by, missing, .. }: &BlockedStep| match (approved_by.len(), missing) {
        (_, Some(0)) => format!("{step} (approved)"),
        (0, None | Some(1)) => step.clone(),
        (given, missing) => format!("{step} ({given} of {} approvals)", given + missing.unwrap_or(1) as usize),
    };
    let steps: Vec<_> = request.status.blocked_on.iter().map(describe).take(3).collect();
    if steps.is_empty() {
        return "waits for an approval, a timer or a rule, and shows no step to approve so far".into();
    }
    let advice = match request.account().map(|account| account::approvers(&account.grants, build)) {
        Ok(Err(_)) => "The connection does not allow Approve, so unblock it there",
        Ok(Ok(approvers)) if !approvers.is_anyone() && consent::all_written(request).next().is_some() => {
            "The connection says who may approve, so spec.approvals opens nothing. Use kiteline approve"
        }
        Ok(Ok(approvers)) if !approvers.is_anyone() => "Use kiteline approve",
        _ => "Use kiteline approve, or unblock it there",
    };
    format!("waits for a person at {}. {advice}", steps.join(", "))
}

fn retrying(request: Request, scope: RetryScope) -> (Phase, String) {
    let number = request.build().map_or(0, |build| build.number);
    let how = match scope {
        RetryScope::FailedJobs => "runs its failed jobs again",
        RetryScope::Build if request.account().is_ok_and(|it| !it.capabilities.chooses_commit) => {
            "runs all its jobs again"
        }
        RetryScope::Build => "makes a new build",
    };
    (Phase::Retrying, format!("Build {number} failed. Retry {} {how}", request.retries()))
}
