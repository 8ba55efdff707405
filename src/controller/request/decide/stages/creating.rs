//! Creating: from an intent to its build. Only proof that nothing was made clears an intent; no edit, cancel or deletion
//! does.

use std::time::Duration;

use crate::api::{End, Intent, OnDoubt, Problem, Reason, Span, Stage};
use crate::controller::request::decide::apply::LOOKS_FOR;
use crate::controller::request::decide::request::Request;
use crate::controller::request::decide::step::{Found, Step};
use crate::controller::request::facts::Create;
use crate::controller::request::tasks::FindMarker;
use crate::controller::runtime::{Event, Progress};
use crate::controller::tasks::Tasks;
use crate::controller::time::later;
use crate::provider::{ErrorKind, Search};

pub fn step(request: Request, intent: &Intent, tasks: &mut Tasks) -> Step {
    match &request.facts.create {
        None | Some(Create::Sending) => Step::wait(None),
        Some(Create::Made(build)) => Step::Follow(build.clone(), Found::Created),
        Some(Create::Refused(error)) if error.kind == ErrorKind::Rejected => {
            let message =
                format!("The provider refused the build: {error}. Change the spec, or fix the pipeline and rerun");
            Step::finish(request.ending((End::Failed, Problem::new(Reason::Rejected, message))))
        }
        Some(Create::Refused(_) | Create::Unsent) => Step::Enter(Stage::Waiting {}),
        Some(Create::InDoubt(so_far)) => search(request, intent, *so_far, tasks),
    }
}

/// Looks for the build of a create that may or may not have reached the provider. That needs no access to it.
fn search(request: Request, intent: &Intent, in_doubt_for: Duration, tasks: &mut Tasks) -> Step {
    let account = match request.account() {
        Ok(account) => account,
        Err(problem) => return Step::wait(Some(problem)),
    };
    // Lists lag behind creates, so only a search that begins after the settle time may come back empty.
    let settle = account.state.settle_time;
    let is_late = tasks.has_lasted(in_doubt_for, settle);
    let every = (settle / 4).clamp(Duration::from_secs(1), Duration::from_secs(15));
    let find = account.call(FindMarker { intent: intent.clone(), is_late });
    let is_open = matches!(tasks.peek(&find), Progress::Done(Search::NotYet(_), _));
    let repeats = !is_late || is_open || request.facts.outdated_crd.is_some();
    match tasks.ask_every(find, repeats.then_some(every)) {
        Progress::Done(Search::Found(build), _)
            if build.stamp.as_ref().is_some_and(|stamp| stamp.identity == request.facts.identity) =>
        {
            Step::Follow(build.into(), Found::InDoubt)
        }
        // The cluster's name has changed. The build is no proof that none was made, and not ours to adopt.
        Progress::Done(Search::Found(build), _) => {
            let why = format!("{} has its marker, but another cluster's name", build.url);
            abandon(request, intent, &why, OnDoubt::Stall)
        }
        Progress::Done(Search::Nothing, _) if is_late => {
            abandon(request, intent, &format!("no build showed up within {}", Span(settle)), request.spec.on_doubt)
        }
        Progress::Done(Search::CannotTell(why), _) if is_late => abandon(request, intent, &why, OnDoubt::Stall),
        Progress::Done(Search::NotYet(why), _) if is_late && request.is_called_off() => {
            abandon(request, intent, &why, OnDoubt::Stall)
        }
        Progress::Done(Search::NotYet(why), _) => {
            Step::wait(Some(Problem::new(Reason::Creating, format!("A create may have reached the provider: {why}"))))
        }
        Progress::Failed(Problem { reason, message }) => {
            let message = format!("A create may have reached the provider, and the search for it failed: {message}");
            Step::wait(Some(Problem::new(reason, message)))
        }
        Progress::Done(..) | Progress::Pending(_) => {
            let message = format!("A create may have reached the provider. Looking for its build for {}", Span(settle));
            Step::wait(Some(Problem::new(Reason::Creating, message)))
        }
    }
}

fn abandon(request: Request, intent: &Intent, why: &str, policy: OnDoubt) -> Step {
    let what = format!("A create for {} may have reached the provider, but {why}", intent.pipeline);
    // A run that is called off ends without another create, so there is no second build to fear.
    if !request.is_called_off() {
        if policy == OnDoubt::Stall {
            let message = format!(
                "{what}. If it shows up before {:.0}, kiteline follows it. To build again, look at the pipeline, then \
                 set the annotation kiteline.dev/rerun",
                later(request.facts.now, LOOKS_FOR)
            );
            let ending = request.ending((End::Failed, Problem::new(Reason::InDoubt, message)));
            return Step::Abandon(intent.clone(), Stage::Finishing(ending), None);
        }
        // A CRD that cannot record all of this is also one that fills in Recreate for those who did not choose it.
        if let Some(problem) = &request.facts.outdated_crd {
            return Step::wait(Some(problem.clone()));
        }
    }
    let warning = Event::warning(Reason::CreateAbandoned, format!("{what}. If it shows up now, it is cancelled"));
    Step::Abandon(intent.clone(), Stage::Waiting {}, Some(warning))
}
