//! The environments at which a run waits, as approvals.
//!
//! GitHub gives a wait no id, and a run can wait at one environment again: for a later job, or in a later attempt. An
//! approval of one wait must never open the next. So the id of a wait is `environment-<id>-<attempt>-<earlier reviews>`.

use super::adapter::{GitHub, address};
use crate::github::{self as gh, Client, PendingDeployment, Review, ReviewState};
use crate::provider::approval::{THROUGH_KITELINE, comment};
use crate::provider::{Approver, BuildRef, Error, ErrorKind, Job, JobState, Result, Unblock};
use crate::transport::{Claim, printable};

fn is_of(review: &Review, environment: u64) -> bool {
    review.state != ReviewState::Pending && review.environments.iter().any(|its| its.id == environment)
}

/// The run's present waits, with their ids.
async fn waits(client: &Client, build: &BuildRef) -> Result<Vec<(String, PendingDeployment)>> {
    let (repository, run) = address(build)?;
    let pending = client.pending_deployments(repository, run).await?;
    if pending.is_empty() {
        return Ok(Vec::new());
    }
    // After the waits: if the run moves on in between, the ids are new ones, which nobody has approved.
    let (reviews, attempt) = (client.reviews(repository, run).await?, client.run(repository, run).await?.run_attempt);
    let with_id = |wait: PendingDeployment| {
        let earlier = reviews.iter().filter(|review| is_of(review, wait.environment.id)).count();
        (format!("environment-{}-{attempt}-{earlier}", wait.environment.id), wait)
    };
    Ok(pending.into_iter().map(with_id).collect())
}

impl GitHub {
    pub(super) async fn approvals(&self, client: &Client, build: &BuildRef) -> Result<Vec<Job>> {
        let as_job = |(id, wait): (String, PendingDeployment)| Job {
            id,
            step: Some(printable(&wait.environment.name)),
            label: printable(&wait.environment.name),
            // Without reviewers it waits for a timer or for an app's rule.
            state: if wait.reviewers.is_empty() { JobState::Waiting } else { JobState::AwaitingApproval },
            exit_status: None,
            cause: None,
            url: None,
            has_log: false,
            started_at: None,
            finished_at: None,
        };
        Ok(waits(client, build).await?.into_iter().map(as_job).collect())
    }

    pub(super) async fn review(
        &self,
        claim: &Claim,
        build: &BuildRef,
        approval: &str,
        unblock: &Unblock,
    ) -> Result<()> {
        let refuse = |why: String| Err(Error::new(ErrorKind::Rejected, why));
        if !unblock.fields.is_empty() {
            return refuse("an environment on GitHub has no fields; approve without them".into());
        }
        let (client, (repository, run)) = (self.client.with_claim(claim), address(build)?);
        let find = |waits: Vec<(String, PendingDeployment)>| waits.into_iter().find(|(id, _)| id == approval);
        let Some((_, wait)) = find(waits(&client, build).await?) else { return Ok(()) };
        if !wait.current_user_can_approve {
            return refuse(format!(
                "the token may not review the environment {}. Its user has to be one of the required reviewers, which an \
                 app cannot be, and \"Prevent self-review\" has to be off; or approve it at GitHub",
                printable(&wait.environment.name)
            ));
        }
        match client.review(repository, run, &[wait.environment.id], ReviewState::Approved, &comment(unblock)).await {
            // GitHub refuses in the same words if somebody else was first. A timer or a rule may then keep the wait listed,
            // and to try on would open the next wait at this environment.
            Err(gh::Error::InvalidRequest(why)) => {
                let is_gone = find(waits(&client, build).await?).is_none();
                if is_gone || !self.reviewers(claim, build, approval).await?.is_empty() { Ok(()) } else { refuse(why) }
            }
            sent => Ok(sent?),
        }
    }

    /// Reviews have no time and no order to rely on, so this names all who have approved the environment in this run.
    pub(super) async fn reviewers(&self, claim: &Claim, build: &BuildRef, approval: &str) -> Result<Vec<Approver>> {
        let ((repository, run), environment) =
            (address(build)?, approval.split('-').nth(1).and_then(|id| id.parse().ok()));
        let mut reviews = self.client.with_claim(claim).reviews(repository, run).await?;
        reviews
            .retain(|review| review.state == ReviewState::Approved && environment.is_some_and(|id| is_of(review, id)));
        let approver = |Review { user, comment, .. }| Approver {
            may_be_kiteline: comment.starts_with(THROUGH_KITELINE),
            name: printable(&user.login),
            at: None,
            comment: Some(comment),
        };
        Ok(reviews.into_iter().map(approver).collect())
    }
}
