//! The calls that change a request's build: cancel and retry.

use jiff::Timestamp;

use crate::api::{Problem, RetryScope};
use crate::controller::tasks::{Call, Caller};
use crate::provider::{Build, BuildRef, State};
use crate::transport::Class;

/// The output is false if the provider refuses, as it does for a build in some states.
#[derive(Clone, Debug, PartialEq)]
pub struct Cancel(pub BuildRef);

impl Call for Cancel {
    type Output = bool;
    const CLASS: Class = Class::Cancel;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<bool, Problem> {
        let Self(build) = &self;
        if let Ok(reply) = connection.settle(connection.provider.cancel(claim, build).await)? {
            connection.metrics.build_canceled(&build.pipeline);
            connection.tracker.observe(reply);
            return Ok(true);
        }
        // What the refusal means depends on the state that the build is in by now.
        match connection.fetch(claim, build).await? {
            Some(now) => connection.tracker.observe(now),
            None => connection.tracker.look(build),
        }
        Ok(false)
    }
}

/// For a build that has outlasted its cancel. A refusal leaves nothing more to try.
#[derive(Clone, Debug, PartialEq)]
pub struct ForceCancel(pub BuildRef);

impl Call for ForceCancel {
    type Output = ();
    const CLASS: Class = Class::Cancel;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<(), Problem> {
        drop(connection.settle(connection.provider.force_cancel(claim, &self.0).await)?);
        connection.tracker.look(&self.0);
        Ok(())
    }
}

/// Safe to repeat, because it first looks whether the build is still at the failure that is to be retried. The output is
/// false if no job can be retried.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryJobs {
    pub build: BuildRef,
    pub failed_at: Option<Timestamp>,
    pub scope: RetryScope,
}

impl Call for RetryJobs {
    type Output = bool;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<bool, Problem> {
        let Self { build, failed_at, scope } = &self;
        let is_unchanged = |now: Build| {
            matches!(now.state, State::Failed | State::PartiallySucceeded) && now.finished_at == *failed_at
        };
        let mut will_reopen = true;
        if connection.fetch(claim, build).await?.is_some_and(is_unchanged) {
            let sent = match scope {
                RetryScope::FailedJobs => connection.provider.retry_failed_jobs(claim, build).await,
                RetryScope::Build => connection.provider.retry_all_jobs(claim, build).await,
            };
            will_reopen = connection.settle(sent)?.unwrap_or(false);
            if will_reopen {
                connection.metrics.jobs_retried(&build.pipeline);
            }
        }
        connection.tracker.look(build);
        Ok(will_reopen)
    }
}
