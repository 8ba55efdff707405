//! From the end of a build to the outcome of its run.
//!
//! How the build ended is final. Whether its results are delivered is judged against the current spec: a request that
//! asks for one more output is not green until it has it, and a mistyped key is mended without a second build.

use super::draft::Draft;
use super::{deliver, desired, retry, stop};
use crate::api::{BuildStatus, End, Ending, Problem, Stage, Stop, StopCause, reason};

pub(super) fn finishing(draft: &mut Draft, ending: Ending) {
    let Some(build) = deliverable(draft, &ending) else { return without_delivery(draft) };
    let Err(delay) = deliver::before_outcome(draft, &build, ending.end) else {
        let shortfall = deliver::shortfall(draft, ending.end);
        return draft.enter(Stage::Ended(Ending { shortfall, at: draft.facts.now, ..ending }));
    };
    draft.enter(Stage::Finishing(Ending { shortfall: None, ..ending }));
    draft.delay = Some(delay.of_outcome());

    // The ways out, for a store that will never take the files.
    let is_cancelled = draft.cancel.is_some() && draft.cancel == draft.status.run;
    if is_cancelled || stop::makes_way(draft) {
        let cause = if is_cancelled { StopCause::Annotation } else { StopCause::Update };
        let stop = Stop { gave_up: true, ..stop::now(draft, cause) };
        let (end, Problem { reason, message }) = stop::ending(draft, &stop);
        draft.edit_run(|run| run.stop = Some(stop));
        draft.end((
            end,
            Problem::new(&reason, format!("{message}. Its build had ended; its results were not delivered")),
        ));
        draft.board.withdraw(|_| true);
        draft.mirroring = None;
        without_delivery(draft);
    }
}

pub(super) fn without_delivery(draft: &mut Draft) {
    if let Some(Stage::Finishing(ending)) = draft.stage().cloned() {
        draft.enter(Stage::Ended(ending));
    }
}

pub(super) fn ended(draft: &mut Draft, mut ending: Ending) {
    // New settings that come with a new run are meant for that run.
    let is_current = !desired::is_superseded(draft) && draft.deleted_at().is_none();
    if let Some(build) = deliverable(draft, &ending) {
        if is_current {
            if deliver::before_outcome(draft, &build, ending.end).is_err() {
                return finishing(draft, ending);
            }
            ending.shortfall = deliver::shortfall(draft, ending.end);
            draft.enter(Stage::Ended(ending.clone()));
        }
        deliver::mirror_after_outcome(draft, &build, ending.end, is_current);
    }
    if let Some(build) = existing(draft, &ending) {
        deliver::annotate_end(draft, &build, &ending, is_current);
        if ending.end == End::Failed || retry::timed_out_before(draft).is_some() {
            deliver::diagnose(draft, &build);
        }
    }
}

fn existing(draft: &Draft, ending: &Ending) -> Option<BuildStatus> {
    draft.status.build.clone().filter(|_| ending.reason != reason::BUILD_GONE)
}

fn deliverable(draft: &Draft, ending: &Ending) -> Option<BuildStatus> {
    existing(draft, ending).filter(|_| !draft.stop().is_some_and(|stop| stop.gave_up))
}
