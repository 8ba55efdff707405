//! Between Buildkite's types and the neutral ones. No I/O.

use std::collections::{HashMap, HashSet};

use tokio::time::Instant;

use super::origin::{is_push, origin};
use super::stamp;
use crate::api::Style;
use crate::buildkite as bk;
use crate::git::{is_whole_sha, short_branch};
use crate::provider::{
    Annotation, Approver, Artifact, Availability, Build, BuildRef, CreateBuild, Error, ErrorKind, Job, JobState,
    Pipeline, Query, State, Which, repository_name,
};
use crate::transport::printable;

/// None if the build lacks what it takes to follow it.
pub(super) fn build(mut build: bk::Build, seen_at: Instant) -> Option<Build> {
    let pipeline = Some(build.key().pipeline).filter(|slug| !slug.is_empty() && !build.id.is_empty())?;
    let state = state(&build);
    stamp::remove_from_meta_data(&mut build.meta_data);
    let millisecond = |time: Option<jiff::Timestamp>| time.map_or(0, |time| time.as_millisecond());
    Some(Build {
        state,
        state_text: if state == State::Blocked { "blocked".into() } else { printable(build.state.as_str()) },
        stamp: stamp::read(&build),
        // Buildkite sets the finish time anew each time that the build stops at a block step.
        approvals_mark: (state == State::Blocked)
            .then(|| format!("{}/{}", build.state, millisecond(build.finished_at))),
        copied_stamp: stamp::copied(&build).map(Box::new),
        origin: origin(&build),
        is_push: is_push(&build),
        is_rebuild: build.rebuilt_from.is_some(),
        commit_is_assumed: false,
        pipeline_id: build.pipeline.as_ref().map(|pipeline| pipeline.id.clone()).filter(|id| !id.is_empty()),
        reference: BuildRef {
            id: build.id,
            pipeline,
            number: build.number,
            created_second: Some(build.created_at?.as_second()),
        },
        url: build.web_url,
        branch: build.branch,
        commit: build.commit,
        message: build.message,
        source: build.source,
        created_at: build.created_at?,
        started_at: build.started_at,
        // A retry may leave the finish time of the attempt before.
        finished_at: build
            .finished_at
            .filter(|_| !matches!(state, State::Scheduled | State::Running | State::Canceling)),
        meta_data: build.meta_data,
        skipped_jobs: Vec::new(),
        is_off_branch: false,
        stamp_is_due: false,
        seen_at,
    })
}

/// Converts a row of a list. An ended build that was `shortened` may lack its outputs, so it has to be confirmed.
pub(super) fn row(row: bk::Build, shortened: &HashSet<String>, seen_at: Instant) -> Option<Build> {
    let mut build = build(row, seen_at)?;
    if build.state.has_ended() && shortened.contains(&build.reference.id) {
        build.state = State::Unconfirmed;
    }
    Some(build)
}

/// What the token could learn of a pipeline.
pub(super) fn pipeline(found: bk::Found) -> Pipeline {
    match found {
        bk::Found::Pipeline(pipeline) => {
            let none = "the pipeline has no default branch; set spec.branch, or give it one at Buildkite";
            let default_branch = pipeline.default_branch.filter(|branch| !branch.trim().is_empty());
            Pipeline {
                name: pipeline.slug,
                id: Some(pipeline.id).filter(|id| !id.is_empty()),
                repository: repository_name(&pipeline.repository),
                default_branch: default_branch.map(|branch| short_branch(&branch).into()).ok_or(none.into()),
            }
        }
        // With a branch in the spec, builds can be made all the same.
        bk::Found::OnlySlug(name) => {
            let denied = "the token may not read the pipeline's default branch; set spec.branch, or give the token \
                          the read_pipelines scope";
            Pipeline { name, id: None, repository: None, default_branch: Err(denied.into()) }
        }
    }
}

fn state(build: &bk::Build) -> State {
    use bk::BuildState::*;
    match build.state {
        // A job has failed, since no block step sets this state. If the build counted as Blocked, `spec.accept` could
        // turn it green.
        Failed if build.blocked_state != "failed" => State::Failed,
        Failing | WaitingFailed => State::Running,
        Other(_) => State::Unknown,
        Blocked => State::Blocked,
        _ if build.is_blocked() => State::Blocked,
        Creating | Scheduled => State::Scheduled,
        Running | Waiting => State::Running,
        Canceling => State::Canceling,
        Passed => State::Passed,
        Failed => State::Failed,
        Canceled => State::Canceled,
        Skipped | NotRun => State::Skipped,
    }
}

/// None for a wait step or a replaced attempt.
pub(super) fn job(job: bk::Job) -> Option<Job> {
    use bk::JobState::*;
    let state = match job.state {
        _ if job.kind == bk::JobKind::Waiter || job.retried => return None,
        Blocked if job.unblockable => JobState::AwaitingApproval,
        Pending | Waiting | Blocked => JobState::Waiting,
        Passed | Unblocked => JobState::Passed,
        Failed | TimedOut if job.soft_failed => JobState::SoftFailed,
        Failed | TimedOut | Expired => JobState::Failed,
        Canceled => JobState::Canceled,
        Skipped | Broken | WaitingFailed | BlockedFailed | UnblockedFailed => JobState::Skipped,
        _ => JobState::Active,
    };
    let cause = match job.state {
        TimedOut => Some("It ran longer than its timeout."),
        Expired => Some("It expired before an agent took it."),
        Failed if job.exit_status == Some(-1) => Some("Its agent was lost."),
        _ => None,
    };
    Some(Job {
        cause: cause.map(String::from),
        label: printable(job.title()),
        has_log: job.has_log(),
        id: job.id,
        step: job.step_key,
        state,
        exit_status: job.exit_status,
        url: job.triggered_build.and_then(|child| child.web_url).filter(|url| !url.is_empty()).or(job.web_url),
        started_at: job.started_at,
        finished_at: job.finished_at,
    })
}

/// A block step has one approver. `own` is the email address of the token's user, if it is known.
pub(super) fn approver(job: bk::Job, own: Option<&str>) -> Option<Approver> {
    let bk::Person { name, email, id } = job.unblocked_by?;
    let may_be_kiteline = email.as_ref().zip(own).is_none_or(|(email, own)| email.eq_ignore_ascii_case(own));
    let name = [email, name, id].into_iter().flatten().find(|name| !name.is_empty())?;
    Some(Approver { name: printable(&name), at: job.unblocked_at, comment: None, may_be_kiteline })
}

/// Oldest first, without those of the attempts that a retry replaced.
pub(super) fn artifacts(mut artifacts: Vec<bk::Artifact>, every_attempt: &[bk::Job]) -> Vec<Artifact> {
    let jobs: HashMap<_, _> = every_attempt.iter().map(|job| (&job.id, job)).collect();
    artifacts.retain(|artifact| jobs.get(&artifact.job_id).is_none_or(|job| !job.retried));
    artifacts.sort_by_key(|artifact| {
        jobs.get(&artifact.job_id).and_then(|job| job.finished_at).unwrap_or(jiff::Timestamp::MAX)
    });
    artifacts.into_iter().map(artifact).collect()
}

fn artifact(artifact: bk::Artifact) -> Artifact {
    use bk::ArtifactState::*;
    let availability = match artifact.state {
        Finished => Availability::Ready,
        New | Other(_) => Availability::Uploading,
        Error => Availability::Never("its upload failed".into()),
        Deleted => Availability::Never("it was deleted".into()),
        Expired => Availability::Never("it has expired".into()),
    };
    Artifact {
        id: artifact.id,
        job: artifact.job_id,
        path: artifact.path,
        size: artifact.file_size,
        sha1: artifact.sha1sum.filter(|sum| !sum.is_empty()).map(|sum| sum.to_lowercase()),
        availability,
        locator: String::new(),
    }
}

pub(super) fn new_build(new: &CreateBuild) -> bk::NewBuild {
    let options = new.buildkite.clone().unwrap_or_default();
    let pull_request = options.pull_request.as_ref();
    let mut build = bk::NewBuild {
        // Buildkite compares branches as text: under its long name, a build would skip the steps for `main` and pass.
        branch: Some(short_branch(&new.branch).into()),
        commit: new.commit.clone(),
        message: new.message.clone(),
        author: new.author.clone().map(|author| bk::Person { id: None, name: author.name, email: author.email }),
        env: new.env.clone(),
        meta_data: new.meta_data.clone(),
        clean_checkout: options.clean_checkout.unwrap_or_default(),
        ignore_pipeline_branch_filters: options.ignore_pipeline_branch_filters.unwrap_or_default(),
        pull_request_id: pull_request.map(|request| request.id.into()),
        pull_request_base_branch: pull_request.and_then(|request| request.base_branch.clone()),
        pull_request_repository: pull_request.and_then(|request| request.repository.clone()),
        pull_request_labels: Vec::new(),
    };
    if let Some(stamp) = &new.stamp {
        stamp::write(stamp, &mut build);
    }
    build
}

pub(super) fn new_annotation(annotation: &Annotation) -> bk::NewAnnotation {
    let style = match annotation.style {
        Style::Success => bk::AnnotationStyle::Success,
        Style::Info => bk::AnnotationStyle::Info,
        Style::Warning => bk::AnnotationStyle::Warning,
        Style::Error => bk::AnnotationStyle::Error,
    };
    let context = Some(annotation.context.clone());
    bk::NewAnnotation { context, style: Some(style), ..bk::NewAnnotation::new(&annotation.body) }
}

/// Each row embeds its pipeline, whose id and repository tell a renamed pipeline and a fork at no further request.
pub(super) fn all_builds() -> bk::BuildFilter {
    bk::BuildFilter { with_pipeline: true, ..Default::default() }
}

pub(super) fn filter(query: &Query) -> bk::BuildFilter {
    use bk::BuildState::*;
    // Buildkite knows no wildcard but `*`, and no commit but a full SHA. It would answer anything else with nothing.
    let understood = |branch: &String| !branch.contains(['?', '[', '{', '\\']) && !branch.contains("**");
    let mut filter = bk::BuildFilter {
        pipeline: query.pipeline.clone(),
        branches: query.branch.clone().into_iter().filter(understood).collect(),
        commit: query.commit.clone().filter(|commit| is_whole_sha(commit)),
        meta_data: query.meta_data.clone(),
        ..all_builds()
    };
    match query.which {
        Which::All => {}
        Which::CreatedSince(time) => filter.created_from = Some(time),
        Which::FinishedSince(time) => filter.finished_from = Some(time),
        // There is no filter for the waiting states. The tracker asks for a followed build that this list leaves out.
        Which::Active => filter.states = vec![Creating, Scheduled, Running, Failing, Canceling],
    }
    filter
}

impl From<bk::Error> for Error {
    fn from(error: bk::Error) -> Self {
        use bk::Error::*;
        let kind = match error {
            Unavailable(cause) => return cause.into(),
            Timeout(_) => ErrorKind::Unavailable,
            Unauthorized(_) => ErrorKind::Unauthorized,
            AccessDenied { .. } => ErrorKind::Forbidden,
            RateLimited { .. } => ErrorKind::RateLimited,
            OrganizationNotFound(_) | PipelineNotFound(_) | BuildNotFound(_) | JobNotFound(_) => ErrorKind::NotFound,
            PipelineMoved(_) | ArtifactNotFound(_) | ClusterNotFound(_) | AgentNotFound(_) => ErrorKind::NotFound,
            AlreadyFinished(_) | NotBlockable { .. } | ArtifactNotFinished { .. } | InvalidRequest(_) => {
                ErrorKind::Rejected
            }
        };
        Self::new(kind, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unblocked_pass_is_green() {
        for (word, blocked, blocked_state, want) in [
            ("passed", false, "", State::Passed),
            ("passed", true, "passed", State::Blocked),
            ("passed", true, "", State::Blocked),
            ("blocked", false, "", State::Blocked),
            ("running", true, "running", State::Blocked),
            ("failed", true, "failed", State::Blocked),
            ("failed", false, "failed", State::Failed),
            ("failed", true, "passed", State::Failed),
            ("failing", true, "running", State::Running),
            ("canceling", true, "passed", State::Canceling),
            ("canceled", true, "passed", State::Canceled),
            ("creating", false, "", State::Scheduled),
            ("not_run", false, "", State::Skipped),
            ("triumphant", true, "", State::Unknown),
            ("", false, "", State::Unknown),
        ] {
            let build =
                bk::Build { state: word.into(), blocked, blocked_state: blocked_state.into(), ..Default::default() };
            assert_eq!(state(&build), want, "{word}, blocked: {blocked}, {blocked_state}");
        }
    }

    #[test]
    fn a_trigger_step_leads_to_its_build_if_it_names_one() {
        use serde_json::json;
        for (child, want) in [
            (json!({"number": 7, "url": "api", "web_url": "child"}), "child"),
            (json!({"number": 7, "url": "api"}), "step"),
            (json!({"web_url": ""}), "step"),
            (json!({"web_url": 7}), "step"),
            (json!(null), "step"),
        ] {
            let step = json!({"id": "j1", "type": "trigger", "web_url": "step", "triggered_build": child});
            let url = job(serde_json::from_value(step).unwrap()).unwrap().url;
            assert_eq!(url.as_deref(), Some(want), "{child}");
        }
    }
}
