//! Listing, reading, cancelling and re-running runs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::client::{Call, Counted, Page, WRITE};
use super::{Client, Pages, Result, Run};

/// A run that has ended may be read again only rarely, and that should cost nothing either.
const KEEP_A_RUN: Duration = Duration::from_secs(6 * 3600);

/// Which runs of a repository to list. Start from the default and change fields.
///
/// Any field but `workflow` makes GitHub answer from a search index, which has at most 1,000 results and can lag by days.
/// So the absence of a run from such a list proves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunFilter {
    /// A workflow's id or file name.
    pub workflow: Option<String>,
    /// A branch's short name. Forks' branches and tags of that name match too.
    pub branch: Option<String>,
    /// What started them, such as `push`.
    pub event: Option<String>,
    /// A whole SHA.
    pub head_sha: Option<String>,
    /// One status or conclusion.
    pub status: Option<String>,
    /// Only those that were created in this second or later.
    pub created_since: Option<Timestamp>,
}

impl Client {
    /// The runs of a repository, newest created first.
    pub fn runs(&self, repository: &str, filter: &RunFilter) -> Pages<Run> {
        self.list::<Counted<Run>, _>(self.list_call(repository, filter), |run| run.id.to_string())
    }

    /// One page of them, counted from 1.
    pub(crate) async fn run_page(&self, repository: &str, filter: &RunFilter, number: u32) -> Result<Arc<Page<Run>>> {
        self.page::<Counted<Run>, _>(&self.list_call(repository, filter), number).await
    }

    fn list_call(&self, repository: &str, filter: &RunFilter) -> Call {
        let call = match &filter.workflow {
            Some(id) => {
                self.call("list_builds", repository, &["actions", "workflows", id, "runs"], &format!("workflow {id}"))
            }
            None => self.call("list_builds", repository, &["actions", "runs"], "runs"),
        };
        call.query("branch", filter.branch.as_ref())
            .query("event", filter.event.as_ref())
            .query("head_sha", filter.head_sha.as_ref())
            .query("status", filter.status.as_ref())
            .query("created", filter.created_since.map(|since| format!(">={since:.0}")))
    }

    /// One run.
    pub async fn run(&self, repository: &str, run: u64) -> Result<Run> {
        self.get(&self.run_call("get_build", repository, run, &[]).kept_for(KEEP_A_RUN)).await
    }

    /// Asks for a run to be cancelled, which can take five minutes. It is refused if the run has ended or is not queued yet.
    pub async fn cancel(&self, repository: &str, run: u64) -> Result<()> {
        self.control("cancel_build", repository, run, "cancel").await
    }

    /// Also stops the jobs that have `if: always()`. For a run that [`Self::cancel`] has not ended.
    pub async fn force_cancel(&self, repository: &str, run: u64) -> Result<()> {
        self.control("cancel_build", repository, run, "force-cancel").await
    }

    /// Starts a new attempt of all jobs of a run that has ended, with the same commit and inputs.
    pub async fn rerun(&self, repository: &str, run: u64) -> Result<()> {
        self.control("retry_build", repository, run, "rerun").await
    }

    /// The same for its failed jobs, and those that depend on them.
    pub async fn rerun_failed_jobs(&self, repository: &str, run: u64) -> Result<()> {
        self.control("retry_failed_jobs", repository, run, "rerun-failed-jobs").await
    }

    async fn control(&self, operation: &'static str, repository: &str, run: u64, verb: &str) -> Result<()> {
        self.post(&self.run_call(operation, repository, run, &[verb]).needs(WRITE), None).await.map(drop)
    }
}
