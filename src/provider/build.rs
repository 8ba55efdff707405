//! A build and its parts, as every provider has them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Stamp;
use crate::api::{BuildSource, BuildStatus, Style, one_line};

/// Where a build is found. Only `id` identifies it: a pipeline can be renamed, or deleted and made again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BuildRef {
    pub id: String,
    /// The pipeline's canonical name, as in [`Pipeline::name`](super::Pipeline::name).
    pub pipeline: String,
    pub number: u64,
    /// The second in which it was created, if that is known. It finds the build once its pipeline has another name.
    pub created_second: Option<i64>,
}

/// One observation of a build: a row of a list, the reply to a call, or a webhook's body.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Build {
    pub reference: BuildRef,
    /// As in [`Pipeline::id`](super::Pipeline::id), if the provider's answer has it.
    pub pipeline_id: Option<String>,
    /// The page that a person opens.
    pub url: String,
    pub state: State,
    /// The provider's own word for the state, for display. Always `blocked` for a blocked build.
    pub state_text: String,
    /// The short name, such as `main`.
    pub branch: String,
    /// `HEAD` or empty until the provider has resolved it.
    pub commit: String,
    pub message: String,
    /// What started it, in the provider's words.
    pub source: String,
    /// The same in kiteline's words. A rebuild is never a push, but that of a fork, a tag or a pull request stays one.
    pub origin: BuildSource,
    /// Whether a push to its branch started it, so that its commit was the branch's tip. That can also hold for the build
    /// of a pull request from the same repository.
    pub is_push: bool,
    /// Whether it repeats an earlier build, so that its commit may be of any age.
    pub is_rebuild: bool,
    /// Whether `commit` is only the tip of its branch, and whoever started it could have it work on anything else.
    pub commit_is_assumed: bool,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// Where outputs come from. Any job can rewrite it.
    pub meta_data: BTreeMap<String, String>,
    /// Set only if the parts that no job can rewrite say that kiteline made this very build: never for a rebuild or
    /// a triggered build that inherited the values.
    pub stamp: Option<Stamp>,
    /// Whether kiteline may have made it, and its stamp will show only once it has started.
    pub stamp_is_due: bool,
    /// The stamp that a rebuild or a triggered build has inherited. It tells whose work the build repeats, and proves
    /// nothing.
    pub copied_stamp: Option<Box<Stamp>>,
    /// For a blocked build: a value that changes whenever the approvals that it waits for may have changed.
    pub approvals_mark: Option<String>,
    /// The jobs that a passed build has skipped, where confirming its result has shown them.
    pub skipped_jobs: Vec<String>,
    /// Whether its commit has been found not to be in the history of `branch`. Not looked at while it runs or if it failed.
    pub is_off_branch: bool,
    /// When the request for this observation was sent. The provider's answer is no older than that.
    pub seen_at: Instant,
}

impl Build {
    pub fn stamp_or_copy(&self) -> Option<&Stamp> {
        self.stamp.as_ref().or(self.copied_stamp.as_deref())
    }
}

impl From<&Build> for BuildStatus {
    fn from(build: &Build) -> Self {
        Self {
            id: build.reference.id.clone(),
            pipeline: build.reference.pipeline.clone(),
            number: build.reference.number,
            url: one_line(&build.url, 400),
            state: one_line(&build.state_text, 40),
            branch: one_line(&build.branch, 255),
            commit: one_line(&build.commit, 255),
            created_at: build.created_at,
            started_at: build.started_at,
            finished_at: build.finished_at,
        }
    }
}

impl From<&BuildStatus> for BuildRef {
    fn from(build: &BuildStatus) -> Self {
        let created_second = Some(build.created_at.as_second());
        Self { id: build.id.clone(), pipeline: build.pipeline.clone(), number: build.number, created_second }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    Scheduled,
    /// Includes a build that is failing: a retry can still turn it.
    Running,
    /// Waits for a person. It may have a finish time and read as passed at the provider.
    Blocked,
    Canceling,
    /// It has stopped running, but this observation lacks its outputs or does not prove a pass. Call
    /// [`Provider::confirm`](super::Provider::confirm).
    Unconfirmed,
    Passed,
    PartiallySucceeded,
    Failed,
    Canceled,
    /// Skipped, or not run.
    Skipped,
    /// Reads as a success, but a stage was skipped because nobody approved it in time.
    ApprovalTimedOut,
    /// Reads as a success, but what would confirm that has not come in time.
    Unconfirmable,
    /// A state that this version does not know. Never green, and never taken for an end.
    Unknown,
}

impl State {
    /// Whether the build has come to an end. A retry at the provider can still reopen it.
    pub fn has_ended(self) -> bool {
        use State::*;
        matches!(self, Passed | PartiallySucceeded | Failed | Canceled | Skipped | ApprovalTimedOut | Unconfirmable)
    }
}

/// The latest attempt of one job, or one approval (on Buildkite, a block step).
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub id: String,
    /// The key that the pipeline gives the step, if any.
    pub step: Option<String>,
    pub label: String,
    pub state: JobState,
    pub exit_status: Option<i64>,
    /// Why it failed, if the provider itself says so: a timeout, a lost agent. Never a line of its log.
    pub cause: Option<String>,
    /// The page that shows its work: for a step that started another build, that build's.
    pub url: Option<String>,
    pub has_log: bool,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum JobState {
    /// Waits for an approval or for another job.
    Waiting,
    /// Queued for an agent, or running. Also any state that this version does not know.
    Active,
    /// An approval that can be given now.
    AwaitingApproval,
    Passed,
    /// Failed, but the pipeline allows that.
    SoftFailed,
    /// Failed, timed out or expired.
    Failed,
    Canceled,
    /// Ruled out, or cut off by another job's failure.
    Skipped,
}

/// The value of [`Build::skipped_jobs`]. One more than a message shows, so that it can say that there are more.
pub(crate) fn skipped_jobs<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Vec<String> {
    let skipped = jobs.into_iter().filter(|job| job.state == JobState::Skipped);
    skipped.take(JOBS_NAMED + 1).map(Job::name).collect()
}

/// How many jobs a message names.
pub(crate) const JOBS_NAMED: usize = 8;

impl Job {
    /// Its label, or else its key or id. Mask it before it is shown: a label is often the command itself.
    pub fn name(&self) -> String {
        Some(&self.label).filter(|label| !label.is_empty()).or(self.step.as_ref()).unwrap_or(&self.id).clone()
    }
}

/// One file that a job uploaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Artifact {
    pub id: String,
    pub job: String,
    /// As the job gave it: untrusted, and not unique.
    pub path: String,
    pub size: Option<u64>,
    /// Lower-case hex, where the provider publishes it.
    pub sha1: Option<String>,
    pub availability: Availability,
    /// What the adapter needs to download it. Opaque to everything else, and never to be shown: it may be signed.
    pub locator: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    Ready,
    Uploading,
    /// It can never be had, and why: expired, deleted, a failed upload.
    Never(String),
}

/// A note on a build. Another with the same context replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Annotation {
    pub context: String,
    pub style: Style,
    /// Markdown.
    pub body: String,
}

#[cfg(test)]
impl Job {
    /// `name` is its id and its label.
    pub fn example(name: &str, state: JobState) -> Self {
        let (step, exit_status, cause, url, has_log, started_at, finished_at) = Default::default();
        let (id, label) = (name.into(), name.into());
        Self { id, step, label, state, exit_status, cause, url, has_log, started_at, finished_at }
    }
}

#[cfg(test)]
impl Build {
    /// Build `number` of the pipeline `web`, for tests to vary.
    pub fn example(number: u64, state: State) -> Self {
        let created_at = Timestamp::UNIX_EPOCH;
        Self {
            reference: BuildRef { id: format!("id-{number}"), pipeline: "web".into(), number, created_second: Some(0) },
            pipeline_id: None,
            url: format!("https://ci.example/web/{number}"),
            state,
            state_text: format!("{state:?}").to_lowercase(),
            branch: "main".into(),
            commit: "c0ffee0".into(),
            message: String::new(),
            source: "api".into(),
            origin: BuildSource::Manual,
            is_push: false,
            is_rebuild: false,
            commit_is_assumed: false,
            created_at,
            started_at: None,
            finished_at: state.has_ended().then_some(created_at),
            meta_data: BTreeMap::new(),
            stamp: None,
            copied_stamp: None,
            approvals_mark: None,
            skipped_jobs: Vec::new(),
            is_off_branch: false,
            stamp_is_due: false,
            seen_at: Instant::now(),
        }
    }
}
