//! GitHub Actions as a [`Provider`]. A pipeline is `<repository>/<workflow file>`, and a build is a run.

mod adapter;
mod approvals;
mod convert;
mod dispatch;
mod files;
mod lists;
mod refs;
mod search;
mod stamp;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use reqwest::header::HeaderMap;
use tokio::time::Instant;

pub(crate) use self::adapter::GitHub;
use self::adapter::address;
pub(super) use self::convert::{glob_without_owner, short_glob};
use super::{
    Account, Annotation, Approver, Artifact, BadDelivery, Body, Build, BuildRef, Capabilities, CreateBuild, Delivery,
    Error, ErrorKind, Fields, Inputs, Job, JobState, News, Page, PageToken, Pipeline, Polled, Provider, Query, Result,
    SameBuild, Search, State, Tracking, Unblock, repository_name, repository_of, skipped_jobs,
};
use crate::api::BuildRequestSpec;
use crate::github::{self as gh, Client, Conclusion, RunFilter, webhook};
use crate::transport::{Budget, Claim, Permit};

/// For how long a new run is waited for, and the jobs of one that has ended.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const EVENTS: [&str; 4] = ["workflow_run", "workflow_job", "deployment_review", "ping"];

impl GitHub {
    async fn look_up(&self, claim: Claim, name: &str) -> Result<Pipeline> {
        let (client, (repository, file)) =
            (self.client.with_claim(&claim), convert::parse_name(self.client.owner(), name)?);
        let repository = match client.repository(repository).await {
            Err(gh::Error::NotFound(what)) if repository.eq_ignore_ascii_case(client.owner()) => {
                Err(gh::Error::NotFound(format!("{what} (a pipeline is <repository>/<file>, such as web/deploy.yml)")))
            }
            found => found,
        }?;
        let workflow = client.workflow(repository.name(), file).await?;
        let name = format!("{}/{}", repository.name(), convert::file(&workflow.path));
        if workflow.state == "deleted" {
            return Err(Error::new(ErrorKind::NotFound, format!("the workflow {name} has been deleted or renamed")));
        }
        Ok(Pipeline {
            name,
            id: Some(workflow.id.to_string()),
            repository: repository_name(&repository.html_url),
            default_branch: repository
                .default_branch
                .ok_or("the repository has no default branch; set spec.branch".into()),
        })
    }
}

async fn own_jobs(client: &Client, build: &BuildRef) -> Result<Vec<Job>> {
    let (repository, run) = address(build)?;
    Ok(client.jobs(repository, run).collect_all().await?.into_iter().map(convert::job).collect())
}

/// GitHub refuses a re-run of a run that is live, too old, or has nothing to run again.
fn was_started(outcome: gh::Result<()>) -> Result<bool> {
    match outcome {
        Err(gh::Error::InvalidRequest(why)) => {
            tracing::info!(why, "the run cannot be run again");
            Ok(false)
        }
        sent => Ok(sent.map(|()| true)?),
    }
}

#[async_trait]
impl Provider for GitHub {
    fn budget(&self) -> &Budget {
        self.client.budget()
    }

    fn now(&self) -> Timestamp {
        self.client.transport.now()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            chooses_commit: false,
            has_meta_data: false,
            takes_notes: false,
            needs_force: true,
            tracking: Tracking::Polls,
        }
    }

    fn unsupported(&self, spec: &BuildRequestSpec) -> Option<String> {
        convert::unsupported(spec).map(String::from)
    }

    async fn check(&self, claim: &Claim) -> Result<Account> {
        self.identify(claim).await
    }

    async fn pipeline(&self, claim: &Claim, name: &str) -> Result<Pipeline> {
        self.pipelines.get(claim, name, |claim| self.look_up(claim, name)).await
    }

    fn forget_pipeline(&self, name: &str) {
        self.pipelines.forget(name);
    }

    async fn permit_to_create(&self, claim: &Claim) -> Permit {
        self.wait_for_turn(claim).await;
        self.budget().acquire(claim.clone()).await
    }

    async fn create(&self, permit: Permit, new: &CreateBuild) -> Result<Build> {
        self.dispatch(permit, new).await
    }

    async fn find_marker(&self, claim: &Claim, pipeline: &str, marker: &str, since: Timestamp) -> Result<Search> {
        self.by_marker(claim, pipeline, marker, since).await
    }

    async fn find_latest(&self, _: &Claim, _: &str) -> Result<Option<Build>> {
        Err(Error::new(ErrorKind::Rejected, "GitHub has no list of runs across repositories"))
    }

    async fn find_latest_near(
        &self,
        claim: &Claim,
        identity: &str,
        pipeline: &str,
        is_taken: &(dyn for<'id> Fn(&'id str) -> bool + Sync),
    ) -> Result<Search> {
        self.latest(claim, identity, pipeline, is_taken).await
    }

    async fn find_same(&self, claim: &Claim, wanted: &SameBuild) -> Result<Vec<Build>> {
        self.same(claim, wanted).await
    }

    async fn was_pushed(&self, claim: &Claim, pipeline: &Pipeline, branch: &str, commit: &str) -> Result<bool> {
        self.has_push(claim, pipeline, branch, commit).await
    }

    async fn inputs(&self, _: &Claim, _: &BuildRef) -> Result<Inputs> {
        Err(Error::new(ErrorKind::Rejected, "a run on GitHub does not show its inputs"))
    }

    async fn list(&self, claim: &Claim, query: &Query, after: Option<&PageToken>) -> Result<Page> {
        self.page(claim, query, after).await
    }

    async fn poll(&self, claim: &Claim, repository: &str, number: u32, watched: &[Query]) -> Result<Polled> {
        self.polled(claim, repository, number, watched).await
    }

    async fn reruns(&self, claim: &Claim, repository: &str) -> Result<Vec<String>> {
        let filter = RunFilter { status: Some("in_progress".into()), ..RunFilter::default() };
        let page = self.client.with_claim(claim).run_page(repository, &filter, 1).await?;
        Ok(page.items.iter().filter(|run| run.run_attempt > 1).map(|run| run.id.to_string()).collect())
    }

    async fn get(&self, claim: &Claim, build: &BuildRef) -> Result<Build> {
        let (repository, run) = address(build)?;
        // A dispatch has named this run, and nobody has seen it yet. To call it gone would invite a second one.
        let is_due = |created: i64| self.now().as_second() - created < PATIENCE.as_secs();
        match self.fetch(claim, repository, run).await {
            Err(error)
                if error.kind == ErrorKind::NotFound
                    && build.number == 0
                    && build.created_second.is_some_and(is_due) =>
            {
                Err(Error::new(ErrorKind::Unavailable, format!("GitHub has made run {run}, and does not show it yet")))
            }
            read => read,
        }
    }

    async fn get_by_number(&self, claim: &Claim, pipeline: &str, number: u64) -> Result<Build> {
        self.numbered(claim, pipeline, number).await
    }

    async fn confirm(&self, claim: &Claim, mut build: Build) -> Result<Build> {
        if build.state != State::Unconfirmed {
            return Ok(build);
        }
        let client = self.client.with_claim(claim);
        build.is_off_branch = build.is_push && refs::is_off_branch(&client, &build).await?;
        if build.state_text != Conclusion::Success.to_string() {
            return Ok(Build { state: State::Skipped, ..build });
        }
        let jobs = own_jobs(&client, &build.reference).await?;
        // The jobs are those of the latest attempt, which may be a later one than the one that ended then.
        let verdict = convert::verdict(&jobs);
        if (verdict.is_none() || jobs.iter().any(|job| job.finished_at > build.finished_at))
            && self.get(claim, &build.reference).await?.finished_at != build.finished_at
        {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("run {} has been started again", build.reference.number),
            ));
        }
        let is_overdue = build.finished_at.is_none_or(|end| self.now().duration_since(end) >= PATIENCE);
        build.state = verdict.unwrap_or(if is_overdue { State::Unconfirmable } else { State::Unconfirmed });
        build.skipped_jobs = skipped_jobs(&jobs);
        Ok(build)
    }

    async fn is_off_branch(&self, claim: &Claim, build: &Build) -> Result<bool> {
        let is_off_branch = refs::is_off_branch(&self.client.with_claim(claim), build).await?;
        if build.is_push {
            self.off_branch.insert(address(&build.reference)?.1, is_off_branch);
        }
        Ok(is_off_branch)
    }

    async fn jobs(&self, claim: &Claim, build: &BuildRef) -> Result<Vec<Job>> {
        let client = self.client.with_claim(claim);
        let mut jobs = own_jobs(&client, build).await?;
        if jobs.is_empty() || jobs.iter().any(|job| matches!(job.state, JobState::Waiting | JobState::Active)) {
            jobs.extend(self.approvals(&client, build).await?);
        }
        Ok(jobs)
    }

    async fn cancel(&self, claim: &Claim, build: &BuildRef) -> Result<Build> {
        let (client, (repository, id)) = (self.reader(claim).await?, address(build)?);
        client.cancel(repository, id).await?;
        let seen_at = Instant::now();
        let run = client.run(repository, id).await?;
        self.canceled.insert((id, run.run_attempt), ());
        self.readable(&run, seen_at)
    }

    async fn force_cancel(&self, claim: &Claim, build: &BuildRef) -> Result<()> {
        let (repository, run) = address(build)?;
        Ok(self.client.with_claim(claim).force_cancel(repository, run).await?)
    }

    async fn retry_failed_jobs(&self, claim: &Claim, build: &BuildRef) -> Result<bool> {
        let (repository, run) = address(build)?;
        was_started(self.client.with_claim(claim).rerun_failed_jobs(repository, run).await)
    }

    async fn retry_all_jobs(&self, claim: &Claim, build: &BuildRef) -> Result<bool> {
        let (repository, run) = address(build)?;
        was_started(self.client.with_claim(claim).rerun(repository, run).await)
    }

    async fn outputs(&self, claim: &Claim, build: &BuildRef) -> Result<Fields> {
        self.read_outputs(claim, build).await
    }

    async fn approve(&self, claim: &Claim, build: &BuildRef, approval: &str, unblock: &Unblock) -> Result<()> {
        self.review(claim, build, approval, unblock).await
    }

    async fn approvers(&self, claim: &Claim, build: &BuildRef, approval: &str) -> Result<Vec<Approver>> {
        self.reviewers(claim, build, approval).await
    }

    async fn annotate(&self, _: &Claim, _: &BuildRef, _: &Annotation) -> Result<()> {
        Err(Error::new(ErrorKind::Rejected, "nothing can be written on a run at GitHub"))
    }

    async fn artifacts(&self, claim: &Claim, build: &BuildRef) -> Result<Vec<Artifact>> {
        self.files(claim, build).await
    }

    async fn download(&self, claim: &Claim, build: &BuildRef, artifact: &Artifact) -> Result<Body> {
        self.file(claim, build, artifact).await
    }

    /// Always the whole log: its length is not known beforehand, and its host takes no range from the end.
    async fn log(&self, claim: &Claim, build: &BuildRef, job: &Job, _: Option<u64>) -> Result<Body> {
        let Some(id) = job.id.parse().ok().filter(|_| job.has_log) else { return Ok(stream::empty().boxed()) };
        Ok(self.client.with_claim(claim).log(address(build)?.0, id).await?.err_into().boxed())
    }

    /// A delivery is only a cause to look, since it can be a replay.
    fn webhook(&self, secret: &[u8], headers: &HeaderMap, body: &[u8]) -> std::result::Result<Delivery, BadDelivery> {
        webhook::verify(secret, headers, body).map_err(|error| BadDelivery::Unauthenticated(error.to_string()))?;
        let delivered = webhook::parse(body).map_err(|error| BadDelivery::Malformed(error.to_string()))?;
        let event = EVENTS.into_iter().find(|name| headers.get("x-github-event").is_some_and(|its| its == name));
        // A job's other events come by the dozen, and change nothing that a run shows.
        let run = delivered.run_id().filter(|_| delivered.workflow_run.is_some() || delivered.action == "waiting");
        let news = match (run, &delivered.repository) {
            (Some(id), Some(repository)) if repository.owner().eq_ignore_ascii_case(self.client.owner()) => {
                News::InRepository { repository: repository_of(repository.name()), id: id.to_string() }
            }
            _ => News::Nothing,
        };
        Ok(Delivery { event: event.unwrap_or("other"), news })
    }
}
