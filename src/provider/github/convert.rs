//! Between GitHub's terms and kiteline's. No I/O.

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::stamp::{self, Stamped};
use crate::api::{BuildRequestSpec, BuildSource, InputTarget};
use crate::git::is_whole_sha;
use crate::github::{self as gh, Conclusion, Run, Status};
use crate::provider::{Build, BuildRef, Error, ErrorKind, Job, JobState, Result, State};
use crate::transport::printable;

const WORKFLOWS: &str = ".github/workflows/";
/// How long after its start a run may still lack its title.
const TITLE_LAG: SignedDuration = SignedDuration::from_mins(1);

impl From<gh::Error> for Error {
    fn from(error: gh::Error) -> Self {
        let kind = match &error {
            gh::Error::Unavailable(cause) => return cause.clone().into(),
            gh::Error::Unauthorized(_) => ErrorKind::Unauthorized,
            gh::Error::AccessDenied { .. } => ErrorKind::Forbidden,
            gh::Error::NotFound(_) | gh::Error::Moved(_) => ErrorKind::NotFound,
            gh::Error::RateLimited { .. } => {
                // Without the time to wait, which would change a status every second.
                return Self::new(ErrorKind::RateLimited, "the rate limit of GitHub is used up");
            }
            gh::Error::NoRunDetails => ErrorKind::Unreachable,
            gh::Error::UnexpectedInputs(_) | gh::Error::InvalidRequest(_) | gh::Error::BadArchive(_) => {
                ErrorKind::Rejected
            }
        };
        Self::new(kind, error.to_string())
    }
}

pub(super) fn unsupported(spec: &BuildRequestSpec) -> Option<&'static str> {
    let names: Vec<_> = spec.parameters.keys().chain(spec.inputs.iter().map(|input| &input.name)).collect();
    let refusals = [
        (
            spec.named_commit().is_some(),
            "spec.commit cannot be chosen on GitHub, where a run is of its branch's tip; pass it as \
             spec.parameters.commit and check it out in the workflow, or set spec.branch to refs/tags/<name>",
        ),
        (
            !spec.env.is_empty(),
            "spec.env cannot be set on GitHub; declare inputs in the workflow, and use spec.parameters",
        ),
        (!spec.meta_data.is_empty(), "spec.metaData cannot be set on GitHub; use spec.parameters"),
        (
            spec.inputs.iter().any(|input| input.target != InputTarget::Parameter),
            "spec.inputs reach a GitHub workflow only as its inputs; give each of them `as: Parameter`",
        ),
        (
            names.iter().enumerate().any(|(at, name)| names[..at].iter().any(|other| other.eq_ignore_ascii_case(name))),
            "spec.parameters and spec.inputs name one input twice, and GitHub ignores letter case there; remove one",
        ),
        (
            spec.message.as_ref().is_some_and(|message| !message.is_empty()),
            "spec.message is for Buildkite; on GitHub the workflow's run-name names the run, so remove it",
        ),
        (
            spec.author.as_ref().is_some_and(|author| *author != Default::default()),
            "spec.author is for Buildkite; on GitHub a run is by the token's user, so remove it",
        ),
        (
            spec.buildkite.as_ref().is_some_and(|options| *options != Default::default()),
            "spec.buildkite does not apply to a GitHub connection; remove it",
        ),
        (
            spec.approvals.iter().any(|approval| !approval.fields.is_empty()),
            "spec.approvals[].fields is for Buildkite; an environment on GitHub has no fields, so remove them",
        ),
    ];
    refusals.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// The repository and the workflow in a name as a person types it. It may have the owner and the workflows' folder.
pub(super) fn parse_name<'a>(owner: &str, typed: &'a str) -> Result<(&'a str, &'a str)> {
    let parts: Vec<_> = typed.trim().trim_matches('/').split('/').collect();
    match parts[..] {
        [repository, file] | [repository, ".github", "workflows", file] => Ok((repository, file)),
        [its, repository, file] | [its, repository, ".github", "workflows", file]
            if its.eq_ignore_ascii_case(owner) =>
        {
            Ok((repository, file))
        }
        _ => {
            let why = format!(
                "{:?} names no workflow of {owner}; give the repository and the workflow's file, such as web/deploy.yml",
                printable(typed)
            );
            Err(Error::new(ErrorKind::NotFound, why))
        }
    }
}

/// A glob of pipelines without the owner and the folder, which a canonical name does not have.
pub(crate) fn short_glob(owner: &str, typed: &str) -> String {
    parse_name(owner, typed).map_or_else(|_| typed.into(), |(repository, file)| format!("{repository}/{file}"))
}

/// What a glob such as `acme/*` means if it begins with the owner, and not with a repository of the same name.
pub(crate) fn glob_without_owner(owner: &str, typed: &str) -> Option<String> {
    let (typed, prefix) = (typed.trim().to_lowercase(), format!("{}/", owner.to_lowercase()));
    let choices = typed.split_inclusive(['{', ',']);
    let rest: String = choices.map(|choice| choice.strip_prefix(&prefix).unwrap_or(choice)).collect();
    let is_clear = short_glob(owner, &typed) != typed || (!rest.contains('/') && rest.contains(".y"));
    let of_repositories = if rest.contains('/') { "" } else { "/*" };
    (rest != typed && !is_clear).then(|| rest.replace(WORKFLOWS, "") + of_repositories)
}

/// The repository and the file in a pipeline's canonical name.
pub(super) fn split(pipeline: &str) -> (&str, &str) {
    pipeline.split_once('/').unwrap_or((pipeline, ""))
}

/// A workflow's path without its folder, and without the ref that a run may add.
pub(super) fn file(path: &str) -> &str {
    let ref_after = |suffix: &str| path.find(suffix).map(|at| &path[..at + suffix.len() - 1]);
    let path = ref_after(".yml@").or_else(|| ref_after(".yaml@")).unwrap_or(path);
    path.strip_prefix(WORKFLOWS).unwrap_or(path)
}

pub(super) fn is_dispatch(run: &Run) -> bool {
    run.event == "workflow_dispatch"
}

/// Whether a run without a stamp may yet show one.
pub(super) fn awaits_its_title(run: &Run, now: Timestamp) -> bool {
    let is_queued = matches!(run.status, Status::Requested | Status::Queued | Status::Pending);
    let started_at = run.run_started_at.or(run.created_at).unwrap_or_default();
    let has_just_started = run.status != Status::Completed && now.duration_since(started_at) < TITLE_LAG;
    (is_queued || has_just_started) && !run.display_title.contains(stamp::OPENING)
}

/// Whether its `head_branch` can be a branch as well as a tag.
pub(super) fn may_be_of_a_tag(run: &Run) -> bool {
    !run.is_of_a_fork()
        && matches!(&*run.event, "push" | "workflow_dispatch" | "create" | "deployment" | "deployment_status")
}

/// What is known of a run besides what it shows.
#[derive(Default)]
pub(super) struct Extra {
    /// Set if this connection's user or app dispatched it with a stamp.
    pub own: Option<Stamped>,
    /// The stamp in the title of a run that somebody else dispatched.
    pub copied: Option<Stamped>,
    pub is_tag: bool,
    pub is_canceling: bool,
    pub is_off_branch: bool,
    pub stamp_is_due: bool,
}

/// None if the run lacks its workflow, its repository or its times.
pub(super) fn build(run: &Run, extra: Extra, seen_at: Instant) -> Option<Build> {
    let (repository, file, created_at) = (run.repository.name(), file(&run.path), run.created_at?);
    if repository.is_empty() || file.is_empty() {
        return None;
    }
    let is_completed = run.status == Status::Completed;
    let state = match state(run) {
        State::Scheduled | State::Running | State::Blocked if extra.is_canceling && !is_completed => State::Canceling,
        state => state,
    };
    let is_tag = run.event == "release" || extra.own.as_ref().map_or(extra.is_tag, |own| own.is_tag);
    let origin = match &*run.event {
        _ if run.is_of_a_fork() => BuildSource::Fork,
        _ if is_tag => BuildSource::Tag,
        "push" => BuildSource::Push,
        "schedule" => BuildSource::Schedule,
        "workflow_dispatch" | "repository_dispatch" => BuildSource::Manual,
        event if event.starts_with("pull_request") || event == "merge_group" => BuildSource::PullRequest,
        _ => BuildSource::Trigger,
    };
    let (stamp, given) = extra.own.map_or((None, None), |own| (Some(own.stamp), own.commit));
    // A dispatch does not show its inputs, a pull request's run is of its merge with another branch, and a comment or
    // another workflow's end is about no commit of this branch.
    let is_of_its_commit = matches!(&*run.event, "push" | "schedule" | "merge_group" | "release");
    // What only this process knows does not count, or a gate would change with a restart.
    let shows_its_commit = given.as_deref().is_some_and(is_whole_sha) && run.display_title.contains(stamp::OPENING);
    let commit_is_assumed = !shows_its_commit && !is_of_its_commit;
    Some(Build {
        reference: BuildRef {
            id: run.id.to_string(),
            pipeline: format!("{repository}/{file}"),
            number: run.run_number,
            created_second: Some(created_at.as_second()),
        },
        pipeline_id: Some(run.workflow_id.to_string()),
        url: run.html_url.clone(),
        state,
        state_text: match state {
            State::Blocked => "blocked".into(),
            _ if is_completed => run.conclusion.to_string(),
            _ => run.status.to_string(),
        },
        branch: match run.head_branch.as_str() {
            name if is_tag => format!("refs/tags/{name}"),
            // A branch that is named like another ref must not pass for it.
            name if name.starts_with("refs/") => format!("refs/heads/{name}"),
            name => name.into(),
        },
        commit: given.unwrap_or_else(|| run.head_sha.clone()),
        message: run.display_title.clone(),
        source: run.event.clone(),
        origin,
        // A re-run keeps its place in the order of creation, so it is no rebuild.
        is_push: origin == BuildSource::Push,
        is_rebuild: false,
        commit_is_assumed,
        created_at,
        started_at: run.run_started_at.filter(|_| state != State::Scheduled),
        finished_at: if is_completed { Some(run.updated_at?) } else { None },
        meta_data: Default::default(),
        stamp,
        stamp_is_due: extra.stamp_is_due,
        copied_stamp: extra.copied.map(|copied| Box::new(copied.stamp)),
        approvals_mark: run
            .updated_at
            .filter(|_| state == State::Blocked)
            .map(|at| format!("{} {at}", run.run_attempt)),
        skipped_jobs: Vec::new(),
        is_off_branch: extra.is_off_branch,
        seen_at,
    })
}

pub(super) fn state(run: &Run) -> State {
    match (&run.status, &run.conclusion) {
        (Status::Requested | Status::Queued | Status::Pending, _) => State::Scheduled,
        (Status::InProgress, _) => State::Running,
        (Status::Waiting, _) | (Status::Completed, Conclusion::ActionRequired) => State::Blocked,
        // Only its jobs tell whether anything ran.
        (Status::Completed, Conclusion::Success) => State::Unconfirmed,
        (Status::Completed, Conclusion::Failure | Conclusion::TimedOut | Conclusion::StartupFailure) => State::Failed,
        (Status::Completed, Conclusion::Cancelled | Conclusion::Stale) => State::Canceled,
        // A gate may accept it, so its commit has to be found on its branch first.
        (Status::Completed, Conclusion::Skipped | Conclusion::Neutral) if run.event == "push" => State::Unconfirmed,
        (Status::Completed, Conclusion::Skipped | Conclusion::Neutral) => State::Skipped,
        (Status::Completed | Status::Other(_), _) => State::Unknown,
    }
}

pub(super) fn job(job: gh::Job) -> Job {
    let state = match (&job.status, &job.conclusion) {
        (Status::Waiting, _) => JobState::Waiting,
        (Status::Completed, Conclusion::Success) => JobState::Passed,
        (Status::Completed, Conclusion::Skipped | Conclusion::Neutral) => JobState::Skipped,
        (Status::Completed, Conclusion::Cancelled | Conclusion::Stale) => JobState::Canceled,
        (Status::Completed, _) => JobState::Failed,
        _ => JobState::Active,
    };
    let has_run = !matches!(state, JobState::Waiting | JobState::Skipped) && job.status != Status::Queued;
    Job {
        id: job.id.to_string(),
        step: None,
        label: printable(&job.name),
        state,
        exit_status: None,
        cause: (job.conclusion == Conclusion::TimedOut).then(|| "It ran longer than its timeout.".into()),
        url: job.html_url,
        // A job that never got a runner, as after a rejection, has no steps and no log.
        has_log: has_run && job.status == Status::Completed && !job.steps.is_empty(),
        started_at: job.started_at.filter(|_| has_run),
        finished_at: job.completed_at,
    }
}

/// What the jobs of a run that reads as a success make of it. None while they are missing or have not all ended.
pub(super) fn verdict(jobs: &[Job]) -> Option<State> {
    let any = |states: &[JobState]| jobs.iter().any(|job| states.contains(&job.state));
    let is_whole = !jobs.is_empty() && !any(&[JobState::Waiting, JobState::Active]);
    is_whole.then(|| if any(&[JobState::Passed]) { State::Passed } else { State::Skipped })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn converted(changes: Value, is_tag: bool) -> Build {
        let mut run = json!({
            "id": 9, "path": ".github/workflows/ci.yml@refs/heads/main", "event": "push", "head_branch": "main",
            "status": "completed", "conclusion": "success", "created_at": "2026-01-01T00:00:00Z",
            "updated_at": "2026-01-01T00:01:00Z", "repository": {"id": 1, "full_name": "acme/Web"},
            "head_repository": {"id": 1},
        });
        run.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        build(&serde_json::from_value(run).unwrap(), Extra { is_tag, ..Extra::default() }, Instant::now()).unwrap()
    }

    #[test]
    fn no_run_is_green_by_its_own_word() {
        use State::*;
        let dispatched = json!({"event": "workflow_dispatch", "status": "completed", "conclusion": "neutral"});
        assert_eq!(converted(dispatched, false).state, Skipped);
        for (status, conclusion, want) in [
            (json!("pending"), json!(null), Scheduled),
            (json!("in_progress"), json!("success"), Running),
            (json!("waiting"), json!(null), Blocked),
            (json!("completed"), json!("action_required"), Blocked),
            (json!("completed"), json!("success"), Unconfirmed),
            (json!("completed"), json!("startup_failure"), Failed),
            (json!("completed"), json!("timed_out"), Failed),
            (json!("completed"), json!("cancelled"), Canceled),
            (json!("completed"), json!("neutral"), Unconfirmed),
            (json!("completed"), json!("great"), Unknown),
            (json!("completed"), json!(null), Unknown),
            (json!(null), json!("success"), Unknown),
        ] {
            let build = converted(json!({"status": status, "conclusion": conclusion}), false);
            assert_eq!(
                (build.state, build.finished_at.is_some()),
                (want, status == "completed"),
                "{status} {conclusion}"
            );
            assert_eq!(build.reference.pipeline, "Web/ci.yml");
        }
    }

    #[test]
    fn a_success_has_passed_only_if_a_job_has() {
        use JobState::*;
        for (states, want) in [
            (&[][..], None),
            (&[Passed, Active], None),
            (&[Passed, Skipped, Failed], Some(State::Passed)),
            (&[Skipped, Skipped], Some(State::Skipped)),
            (&[Failed, Skipped], Some(State::Skipped)),
        ] {
            let jobs: Vec<_> = states.iter().map(|state| Job::example("job", *state)).collect();
            assert_eq!(verdict(&jobs), want, "{states:?}");
        }
    }

    #[test]
    fn neither_a_fork_nor_a_tag_passes_for_a_push_to_main() {
        use BuildSource::*;
        for (changes, is_tag, origin, branch) in [
            (json!({}), false, Push, "main"),
            (json!({}), true, Tag, "refs/tags/main"),
            (json!({"event": "release"}), false, Tag, "refs/tags/main"),
            (json!({"head_branch": "refs/tags/v1"}), false, Push, "refs/heads/refs/tags/v1"),
            (json!({"event": "pull_request"}), false, PullRequest, "main"),
            (json!({"event": "pull_request_target", "head_repository": {"id": 2}}), false, Fork, "main"),
            (json!({"head_repository": null}), false, Fork, "main"),
            (json!({"event": "workflow_run"}), false, Trigger, "main"),
        ] {
            let build = converted(changes.clone(), is_tag);
            assert_eq!((build.origin, build.is_push, &*build.branch), (origin, origin == Push, branch), "{changes}");
        }
    }

    #[test]
    fn only_an_event_that_is_about_a_commit_proves_it() {
        for (event, want) in [
            ("push", false),
            ("schedule", false),
            ("workflow_dispatch", true),
            ("workflow_run", true),
            ("issue_comment", true),
        ] {
            assert_eq!(converted(json!({"event": event}), false).commit_is_assumed, want, "{event}");
        }
    }

    #[test]
    fn a_name_may_have_the_owner_and_the_folder() {
        for typed in ["web/ci.yml", " /web/ci.yml\n", "ACME/web/ci.yml", "acme/web/.github/workflows/ci.yml"] {
            assert_eq!(parse_name("acme", typed), Ok(("web", "ci.yml")), "{typed}");
        }
        for typed in ["web", "other/web/ci.yml", ""] {
            assert!(parse_name("acme", typed).unwrap_err().message.contains("web/deploy.yml"), "{typed}");
        }
    }
}
