//! What kiteline needs of a CI provider: the [`Provider`] trait, the types that it speaks in, and an adapter for each
//! provider. Nothing above this module knows which provider it talks to. A new one is added in `kind.rs`.

mod account;
mod approval;
mod azure;
mod build;
mod buildkite;
mod capabilities;
mod create;
mod error;
mod github;
mod graphql;
mod kind;
mod pipelines;
mod query;
mod repository;
mod stamp;
mod webhook;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use jiff::Timestamp;
use reqwest::header::HeaderMap;

pub(crate) use self::account::{Account, Pipeline};
pub(crate) use self::approval::{Approver, Unblock};
#[cfg(test)]
pub(crate) use self::azure::AzureDevOps;
pub(crate) use self::build::*;
pub(crate) use self::capabilities::{Capabilities, Tracking, repository_of};
pub(crate) use self::create::{CreateBuild, Fields, Inputs};
pub(crate) use self::error::*;
pub(crate) use self::graphql::{Glance, GraphqlState};
pub(crate) use self::kind::{Destination, Profile, ProviderKind};
pub(crate) use self::query::{Page, PageToken, Polled, Query, SameBuild, Search, Which};
pub(crate) use self::repository::repository_name;
pub(crate) use self::stamp::Stamp;
pub(crate) use self::webhook::{BadDelivery, Delivery, News};
use crate::api::BuildRequestSpec;
use crate::transport::{Budget, Claim, Permit};

/// One account at a provider. Every method that takes a [`Claim`] waits for the budget, so none is called from a
/// reconcile.
#[async_trait]
pub(crate) trait Provider: Send + Sync {
    fn budget(&self) -> &Budget;

    /// The provider's clock as of its latest reply; ours before the first.
    fn now(&self) -> Timestamp;

    fn capabilities(&self) -> Capabilities {
        Capabilities::ALL
    }

    /// What `spec` asks for that this provider cannot do: the field's name, and what to do instead.
    fn unsupported(&self, spec: &BuildRequestSpec) -> Option<String>;

    /// Checks that the token works for this account.
    async fn check(&self, claim: &Claim) -> Result<Account>;

    /// Finds a pipeline by the name that a person typed. Hits are remembered for minutes and misses for seconds, and
    /// concurrent calls share one request, so a thousand requests for one pipeline cost one call. A create that
    /// answers 404 forgets the entry.
    async fn pipeline(&self, claim: &Claim, name: &str) -> Result<Pipeline>;

    /// The steps that the provider keeps for a pipeline. Empty if they are in its repository.
    async fn steps_as_written(&self, _claim: &Claim, _pipeline: &str) -> Result<String> {
        Ok(String::new())
    }

    /// Makes the next [`Self::pipeline`] ask the provider, for every spelling of this canonical name.
    fn forget_pipeline(&self, name: &str);

    /// Waits until a create may be sent.
    async fn permit_to_create(&self, claim: &Claim) -> Permit {
        self.budget().acquire(claim.clone()).await
    }

    /// Sends exactly one request, at once, and never repeats it. A reply that cannot be read is
    /// [`ErrorKind::Unavailable`], because the build may exist.
    async fn create(&self, permit: Permit, new: &CreateBuild) -> Result<Build>;

    /// Looks for the build that carries `marker` in its stamp: by whatever filter there is, then in the pipeline's
    /// unfiltered list back to `since` (the provider's clock) less some minutes.
    async fn find_marker(&self, claim: &Claim, pipeline: &str, marker: &str, since: Timestamp) -> Result<Search>;

    /// The newest build, in any pipeline of the account, whose stamp has this identity. A job that rewrites its
    /// meta-data must neither get its build returned nor make an older one pass for the newest. None also if a newer
    /// build may be ours and that cannot be told.
    ///
    /// [`ErrorKind::Rejected`] if a build that may be the newest cannot be read, or has only part of its stamp.
    async fn find_latest(&self, claim: &Claim, identity: &str) -> Result<Option<Build>>;

    /// The same for a request of this pipeline. A provider without a list of the whole account looks in its repository.
    /// `is_taken` tells by its id whether another request follows a build.
    async fn find_latest_near(
        &self,
        claim: &Claim,
        identity: &str,
        _pipeline: &str,
        _is_taken: &(dyn for<'id> Fn(&'id str) -> bool + Sync),
    ) -> Result<Search> {
        Ok(self.find_latest(claim, identity).await?.map_or(Search::Nothing, |build| Search::Found(build.into())))
    }

    /// The newest few builds that are [`SameBuild::is_met_by`], newest first, as a list shows them. The search is bounded,
    /// so it may miss old ones.
    async fn find_same(&self, claim: &Claim, wanted: &SameBuild) -> Result<Vec<Build>>;

    /// Whether a push to exactly this branch started a build of this commit, in any pipeline of `pipeline`'s
    /// repository, or in `pipeline` alone if its repository is not known. False for anything but a full SHA.
    async fn was_pushed(&self, claim: &Claim, pipeline: &Pipeline, branch: &str, commit: &str) -> Result<bool>;

    /// What the build was made with.
    async fn inputs(&self, claim: &Claim, build: &BuildRef) -> Result<Inputs>;

    /// One page of builds, without their jobs. `after` is the `next` of the page before. Builds that are there
    /// throughout a walk are never missed, though they may repeat. A row that cannot be read is left out.
    async fn list(&self, claim: &Claim, query: &Query, after: Option<&PageToken>) -> Result<Page>;

    /// Under [`Tracking::Polls`], page `number`, from 1, of a repository's builds, newest created first. It costs no budget
    /// while it has not changed. A build that no create made is left out if it takes a request to tell what started it,
    /// unless one of `watched` lists it.
    async fn poll(&self, _claim: &Claim, _repository: &str, _number: u32, _watched: &[Query]) -> Result<Polled> {
        Err(Error::new(ErrorKind::Rejected, "this provider has no list of a repository's builds"))
    }

    /// Under [`Tracking::Polls`], the ids of a repository's builds that seem to be running again. It can be out of date.
    async fn reruns(&self, _claim: &Claim, _repository: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Reads one build. [`ErrorKind::NotFound`] if it is gone, also if another has its number. This call and all others
    /// that take a [`BuildRef`] follow the build if its pipeline has been renamed.
    async fn get(&self, claim: &Claim, build: &BuildRef) -> Result<Build>;

    /// Whichever build of the pipeline has this number now.
    async fn get_by_number(&self, claim: &Claim, pipeline: &str, number: u64) -> Result<Build>;

    /// Finds out the result of a build that is [`State::Unconfirmed`]. Any other is returned as it is, without a
    /// request.
    async fn confirm(&self, claim: &Claim, build: Build) -> Result<Build>;

    /// Whether the build's commit is missing from its branch now. Without a request where [`Build::is_off_branch`] is
    /// never set.
    async fn is_off_branch(&self, _claim: &Claim, build: &Build) -> Result<bool> {
        Ok(build.is_off_branch)
    }

    /// The build's jobs and approvals in the pipeline's order, without the attempts that retries have replaced.
    async fn jobs(&self, claim: &Claim, build: &BuildRef) -> Result<Vec<Job>>;

    /// Cancels the build, and never another that has taken its number. [`ErrorKind::Rejected`] if it is in no state to
    /// be cancelled.
    async fn cancel(&self, claim: &Claim, build: &BuildRef) -> Result<Build>;

    /// Ends a build that [`Self::cancel`] has not, where [`Capabilities::needs_force`] says that there is a way.
    async fn force_cancel(&self, _claim: &Claim, _build: &BuildRef) -> Result<()> {
        Err(Error::new(ErrorKind::Rejected, "this provider has only one way to cancel"))
    }

    /// Asks for the failed jobs to run again, in one request that is not repeated. False if there was none to retry.
    /// The build can read as failed for a while afterwards.
    async fn retry_failed_jobs(&self, claim: &Claim, build: &BuildRef) -> Result<bool>;

    /// The same for all jobs, without [`Capabilities::chooses_commit`].
    async fn retry_all_jobs(&self, _claim: &Claim, _build: &BuildRef) -> Result<bool> {
        Ok(false)
    }

    /// The values that the build's jobs have published, without [`Capabilities::has_meta_data`].
    /// [`ErrorKind::Rejected`] if they cannot be read, and never will be.
    async fn outputs(&self, _claim: &Claim, _build: &BuildRef) -> Result<Fields> {
        Ok(Fields::new())
    }

    /// Gives the approval that has this [`Job::id`]. One that has been given already is no error.
    async fn approve(&self, claim: &Claim, build: &BuildRef, approval: &str, unblock: &Unblock) -> Result<()>;

    /// Who has given the approval that has this [`Job::id`].
    async fn approvers(&self, claim: &Claim, build: &BuildRef, approval: &str) -> Result<Vec<Approver>>;

    /// Writes a note on the build. Unless the build has just been seen, it may be read first, since another build
    /// may have taken its address.
    async fn annotate(&self, claim: &Claim, build: &BuildRef, annotation: &Annotation) -> Result<()>;

    /// Every file of the build, oldest first, without those of attempts that a retry replaced.
    async fn artifacts(&self, claim: &Claim, build: &BuildRef) -> Result<Vec<Artifact>>;

    /// [`Self::artifacts`], and the build as it was just after they were listed. A provider gives the build only if it
    /// reads it anyway, and if a retry never puts other content under an [`Artifact::id`].
    async fn artifacts_and_build(&self, claim: &Claim, build: &BuildRef) -> Result<(Vec<Artifact>, Option<Build>)> {
        Ok((self.artifacts(claim, build).await?, None))
    }

    /// [`Self::artifacts`] at no cost to [`Self::budget`], with the build as it was at about that time. A retry never puts
    /// other content under these ids. None if the provider has no such way, or it does not work at present.
    async fn quick_artifacts(&self, _claim: &Claim, _build: &BuildRef) -> Option<(Vec<Artifact>, Glance)> {
        None
    }

    /// Where the build stands, on the same terms. Believe a change only once [`Self::get`] shows it.
    async fn glance(&self, _claim: &Claim, _build: &BuildRef) -> Option<Glance> {
        None
    }

    /// The state of the GraphQL API and its remaining points. None if this account does not use one.
    fn graphql(&self) -> Option<(GraphqlState, u32)> {
        None
    }

    /// Streams an artifact. [`ErrorKind::Rejected`] or [`ErrorKind::NotFound`] if the file can never be had: it is
    /// gone, in a private bucket, or at an address that is not allowed.
    async fn download(&self, claim: &Claim, build: &BuildRef, artifact: &Artifact) -> Result<Body>;

    /// The same by the provider's surest way, after a download that failed or brought the wrong bytes.
    async fn download_again(&self, claim: &Claim, build: &BuildRef, artifact: &Artifact) -> Result<Body> {
        self.download(claim, build, artifact).await
    }

    /// A job's raw log, or about its last `tail` bytes. An empty log is an empty body.
    async fn log(&self, claim: &Claim, build: &BuildRef, job: &Job, tail: Option<u64>) -> Result<Body>;

    /// Authenticates and reads one webhook delivery.
    fn webhook(&self, secret: &[u8], headers: &HeaderMap, body: &[u8]) -> std::result::Result<Delivery, BadDelivery>;
}

/// A stream that ends with an error, not silently, if it is cut.
pub(crate) type Body = BoxStream<'static, Result<Bytes>>;
