//! Everything that a decision can do to a request.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::triggers::Advance;
use crate::admission::SlotRequest;
use crate::api::{
    Approved, BlockedStep, BuiltFrom, DuplicateBuild, Ending, Following, Intent, Problem, Retrying, Run, RunCause,
    Stage, Stop,
};
use crate::controller::request::tasks::SharedPermit;
use crate::controller::runtime::{Event, Summary};
use crate::followup::{Outstanding, Results};
use crate::provider::{Build, CreateBuild};

#[expect(clippy::large_enum_variant, reason = "one exists at a time, for a moment")]
pub(super) enum Step {
    /// Nothing more can happen until the facts change. This ends the decision.
    Wait(Wait),
    /// Store the intent, and then send the create. A retry begins no run. This ends the decision too.
    Create {
        run: Option<NewRun>,
        intent: Intent,
        /// None if it was sent long ago.
        launch: Option<Launch>,
    },
    /// Begin a run that has been cancelled before it had a build.
    BeginCancelled(NewRun),
    /// Put back the record of a run, with its build if that is known.
    Restore(Run, Option<Arc<Build>>),
    /// Make this the run's build.
    Follow(Arc<Build>, Found),
    /// Take in a newer look at the run's build. A fresh one did not come from the tracker.
    Look {
        build: Arc<Build>,
        is_fresh: bool,
    },
    Enter(Stage),
    /// Count one more retry, of the failure at this time.
    Retry(Retrying, Timestamp),
    /// Record that the run is to be stopped, or how far that has got.
    Stop(Stop),
    /// End a stopped run now, without waiting for its build or its results.
    Abort(Stop, Ending, Option<Event>),
    /// Stop waiting for the build of a create in doubt, and go on in this stage.
    Abandon(Intent, Stage, Option<Event>),
    NoteRerun {
        value: String,
        asks_for_a_run: bool,
    },
    NoteCancel {
        value: Option<String>,
        run: Option<u32>,
        warning: Option<Event>,
    },
    NoteTriggers(Advance),
    NoteApprovals(Following, Vec<BlockedStep>),
    /// Set `status.approved`. With `read`, the provider has said who opened the step of this id.
    NoteApproved {
        record: Vec<Approved>,
        read: Option<String>,
    },
    NoteResults(Results),
    NoteDuplicate {
        marker: String,
        build: DuplicateBuild,
        warning: Event,
    },
}

impl Step {
    /// Wait for the current run, with what holds it up if that is anything but its build.
    pub fn wait(delay: Option<Problem>) -> Self {
        Self::Wait(Wait { what: WaitsFor::Run(delay), ..Wait::default() })
    }

    /// End the run, once its results are delivered.
    pub fn finish(ending: Ending) -> Self {
        Self::Enter(Stage::Finishing(ending))
    }
}

#[derive(Default)]
pub(super) struct Wait {
    pub what: WaitsFor,
    /// It should be over in a moment, and is not worth a write.
    pub is_brief: bool,
    pub follow_ups: Outstanding,
}

pub(super) enum WaitsFor {
    /// The current run, which may have ended; with what holds it up, if that is anything but its build.
    Run(Option<Problem>),
    /// What it takes to tell whether the current run still stands. Until then it is not green.
    Facts(Summary),
    /// The start of the next run, with its place in the queue if it has one.
    Start(Summary, Option<SlotRequest>),
}

impl Default for WaitsFor {
    fn default() -> Self {
        Self::Run(None)
    }
}

/// How a run came by its build.
pub(super) enum Found {
    Created,
    /// By the search for a create in doubt.
    InDoubt,
    /// After the create with this marker had been given up.
    Late(String),
    /// It was made for an earlier run or another object, and this run adopts it.
    Reused(Box<NewRun>),
    /// It is the run's own, and a delivery has found that someone has retried it since it ended.
    Reopened,
    /// Someone has retried it at this time, within `followReopened`. The run's stop and its timeout are then over.
    Retried(Timestamp),
}

pub(super) struct NewRun {
    pub number: u32,
    pub run: Run,
    pub cause: RunCause,
    pub built_from: Vec<BuiltFrom>,
    /// A follow-up of the run before it that keeps failing, and is now given up.
    pub gives_up: Option<Problem>,
}

pub(in crate::controller::request) struct Launch {
    pub build: CreateBuild,
    pub permit: SharedPermit,
    /// After this, what was read for it is too old, and it must not be sent.
    pub send_by: Option<Instant>,
}
