//! The checks of what is not as it reads: a refusal that may have made a build, and successes that are none.

use super::shipped::{SKIP, WORK};
use super::trial::{REPORT_IT, Sent, Stop, Trial};
use crate::cli::check::report::{Check, Finding};
use crate::provider::{Build, CreateBuild, Result, Search, State};

const REFUSAL: Check = Check::named("refusal");
const SKIPPED: Check = Check::named("skipped-build");
const UNANSWERED: Check = Check::named("unanswered-approval");

/// Sends a create that the provider should refuse. A pipeline that takes any parameter may not be ours, which ends the check.
pub(super) async fn send_refused(trial: &Trial<'_>) -> std::result::Result<Sent, Stop> {
    let spoil = |new: &mut CreateBuild| match trial.shipped.has_parameter {
        true => drop(new.parameters.insert("undeclared".into(), "true".into())),
        false => new.branch.clear(),
    };
    let sent = trial.create("refused", spoil).await;
    if let Some(build) = sent.reply.as_ref().ok().filter(|_| trial.shipped.has_parameter) {
        trial.cancel(&build.reference).await;
        let message = format!("the pipeline took a parameter that it should not have, so {} was cancelled", build.url);
        return Err(REFUSAL.failed(message, "Make the pipeline from --print-pipeline").into());
    }
    Ok(sent)
}

pub(super) async fn try_all(trial: &Trial<'_>, refused: Sent, has_approval: bool) -> std::result::Result<(), Stop> {
    let shipped = trial.shipped;
    trial.note(&REFUSAL, refusal(trial, refused).await)?;
    if shipped.has_parameter {
        trial.note(&SKIPPED, skipped(trial).await)?;
    }
    if shipped.approval_times_out && has_approval {
        trial.note(&UNANSWERED, unanswered(trial).await)?;
    } else if shipped.approval_times_out {
        trial.report.add(UNANSWERED.unchecked("the pipeline has no approval", "Add one, as --print-pipeline says"))?;
    }
    Ok(())
}

/// kiteline takes a refusal as proof that nothing runs, and may send the create again.
async fn refusal(trial: &Trial<'_>, sent: Sent) -> Result<Finding> {
    match sent.reply {
        Ok(build) => {
            trial.cancel(&build.reference).await;
            return Ok(REFUSAL.unchecked("the provider took a create that it was expected to refuse", REPORT_IT));
        }
        Err(error) if !error.is_final() => return Err(error),
        Err(_) => {}
    }
    Ok(match trial.provider.find_marker(&trial.claim, &trial.pipeline, &sent.marker, sent.at).await? {
        Search::Nothing => REFUSAL.ok("a create that is refused leaves no build"),
        Search::CannotTell(why) | Search::NotYet(why) => REFUSAL.unchecked(why, "Mend the checks above"),
        Search::Found(build) if has_never_run(trial, &build).await? => {
            REFUSAL.ok("a create that is refused leaves only a failed build, in which nothing ran")
        }
        Search::Found(build) => {
            trial.cancel(&build.reference).await;
            let message = format!("a create was refused, yet {} runs. A request could build a second time", build.url);
            REFUSAL.failed(message, REPORT_IT)
        }
    })
}

async fn has_never_run(trial: &Trial<'_>, build: &Build) -> Result<bool> {
    Ok(build.state == State::Failed && trial.step(&build.reference, WORK).await?.iter().all(|job| !job.has_log))
}

async fn skipped(trial: &Trial<'_>) -> Result<Finding> {
    let skipping = |new: &mut CreateBuild| drop(new.parameters.insert(SKIP.into(), "true".into()));
    let ended = end_of(trial, trial.create("skipped", skipping).await, "end").await?;
    Ok(match ended.state {
        State::Skipped => SKIPPED.ok("a build that skips every job is told from a pass"),
        state => misread(&SKIPPED, &format!("{} skips every job", ended.url), state),
    })
}

async fn unanswered(trial: &Trial<'_>) -> Result<Finding> {
    let ended = end_of(trial, trial.create("unanswered", |_| {}).await, "end by its approval's timeout").await?;
    Ok(match ended.state {
        State::ApprovalTimedOut | State::Failed => {
            UNANSWERED.ok("a build whose approval times out is told from a pass")
        }
        state => misread(&UNANSWERED, &format!("nobody approved {}", ended.url), state),
    })
}

async fn end_of(trial: &Trial<'_>, sent: Sent, what: &str) -> Result<Build> {
    trial.until(&sent.reply?, what, async |found| Ok(found.state.has_ended())).await
}

fn misread(check: &Check, what_happened: &str, state: State) -> Finding {
    let consequence = if state == State::Passed { ". A request would be falsely green" } else { "" };
    check.failed(format!("{what_happened}, but it reads as {state:?}{consequence}"), REPORT_IT)
}
