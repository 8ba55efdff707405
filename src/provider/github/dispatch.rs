//! Starting a run.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::adapter::{Actor, GitHub};
use super::convert;
use super::stamp::{self, Stamped};
use crate::api::BuildSource;
use crate::git::{is_whole_sha, short_branch};
use crate::github::{self as gh, Dispatch, Dispatched};
use crate::provider::{Build, BuildRef, CreateBuild, Error, ErrorKind, Result, State};
use crate::transport::{Claim, Class, Permit};

/// A budget of more requests a minute is that of a server with limits of its own, where dispatches need no pace.
const MOST_AT_GITHUB_COM: u32 = 1_000;
/// How long a new run is waited for. Until the create returns, a crash would lose its id.
const FIRST_READ: Duration = Duration::from_secs(5);

impl GitHub {
    /// Keeps dispatches within the secondary limit. Namespaces take turns, as they do at the budget.
    pub(super) async fn wait_for_turn(&self, claim: &Claim) {
        if self.client.budget().per_minute() <= MOST_AT_GITHUB_COM {
            self.writes.acquire(claim.clone()).await.spend();
        }
    }

    pub(super) async fn dispatch(&self, permit: Permit, new: &CreateBuild) -> Result<Build> {
        let rejected = |why: String| Err(Error::new(ErrorKind::Rejected, why));
        // A title that shows this parameter would pass for that of another request's run.
        if let Some((name, _)) = new.parameters.iter().find(|(_, value)| value.contains(stamp::OPENING)) {
            return rejected(format!("the parameter {name} holds the text {}, which is reserved", stamp::OPENING));
        }
        let is_tag = new.branch.starts_with("refs/tags/");
        let stamped = new.stamp.clone().map(|stamp| Stamped { stamp, commit: new.commit.clone(), is_tag });
        // The full name, since a tag can be called as a branch is.
        let git_ref =
            if new.branch.starts_with("refs/") { new.branch.clone() } else { format!("refs/heads/{}", new.branch) };
        let mut dispatch = Dispatch { git_ref, inputs: new.parameters.clone() };
        // A refusal counts for one dispatch, however long that waits its turn: the workflow can gain the input at any time.
        let asker = new.stamp.as_ref().map(|stamp| (new.pipeline.clone(), stamp.identity.clone())).unwrap_or_default();
        if !self.unmarked.lock().remove(&asker) {
            dispatch.inputs.extend(stamped.as_ref().map(|stamped| (stamp::INPUT.into(), stamp::write(stamped))));
        } else if !self.client.tells_run_details() {
            return rejected(
                "this GitHub server does not tell which run a dispatch has made, so the workflow has to declare the input \
                 kiteline and show it in its run-name"
                    .into(),
            );
        }

        let ((repository, file), claim) = (convert::split(&new.pipeline), permit.claim().clone());
        match self.client.dispatch_once(repository, file, &dispatch, permit.into()).await {
            Ok(Some(run)) => {
                stamped.into_iter().for_each(|stamped| self.dispatched.insert(run.workflow_run_id, stamped));
                Ok(self.first_read(&claim, new, run).await)
            }
            Ok(None) => Err(Error::new(ErrorKind::Unavailable, "GitHub took the dispatch, and did not name its run")),
            // No run was made. The caller starts over, so that the next request is sent in the time that its intent has.
            Err(gh::Error::UnexpectedInputs(names)) if names.iter().any(|name| name == stamp::INPUT) => {
                self.unmarked.lock().insert(asker);
                let why = "the workflow does not declare the input kiteline, so it is dispatched again without it";
                Err(Error::new(ErrorKind::Unreachable, why))
            }
            Err(gh::Error::InvalidRequest(why)) if why.contains("No ref found") && !is_tag => {
                rejected(match is_whole_sha(&new.branch) {
                    true => format!("{why}; a commit goes into spec.parameters.commit, for the workflow to check out"),
                    false => format!("{why}; for a tag, set spec.branch to refs/tags/<name>"),
                })
            }
            Err(error) => {
                if matches!(error, gh::Error::NotFound(_) | gh::Error::Moved(_)) {
                    self.pipelines.forget(&new.pipeline);
                }
                Err(error.into())
            }
        }
    }

    /// The run that a dispatch has named. This cannot fail: without a stamp in its title, the id is all that finds it.
    async fn first_read(&self, claim: &Claim, new: &CreateBuild, made: Dispatched) -> Build {
        // Ahead of the creates that wait, which may be many.
        let client = self.client.with_claim(&Claim::new(Class::Cancel, claim.tenant()));
        let (asked, created_at) = (Instant::now(), client.transport.now());
        let read = async {
            let mut pause = Duration::from_millis(250);
            loop {
                let seen_at = Instant::now();
                if let Ok(run) = client.run(convert::split(&new.pipeline).0, made.workflow_run_id).await
                    && let Ok(build) = self.readable(&run, seen_at)
                {
                    return (build, run.actor);
                }
                sleep(pause).await;
                pause *= 2;
            }
        };
        if let Ok((build, by)) = timeout(FIRST_READ, read).await {
            if let (actor @ Actor::SomeApp, Some(by)) = (&mut *self.actor.lock(), by) {
                *actor = Actor::Login(by.login);
            }
            return build;
        }
        let (id, created_second) = (made.workflow_run_id.to_string(), Some(created_at.as_second()));
        Build {
            reference: BuildRef { id, pipeline: new.pipeline.clone(), number: 0, created_second },
            pipeline_id: None,
            url: made.html_url,
            state: State::Scheduled,
            state_text: "requested".into(),
            branch: short_branch(&new.branch).into(),
            commit: new.commit.clone().unwrap_or_else(|| "HEAD".into()),
            message: String::new(),
            source: "workflow_dispatch".into(),
            origin: BuildSource::Manual,
            is_push: false,
            is_rebuild: false,
            commit_is_assumed: true,
            created_at,
            started_at: None,
            finished_at: None,
            meta_data: Default::default(),
            stamp: new.stamp.clone(),
            copied_stamp: None,
            approvals_mark: None,
            skipped_jobs: Vec::new(),
            is_off_branch: false,
            stamp_is_due: false,
            seen_at: asked,
        }
    }
}
