//! A request as a decision sees it. Read-only.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::demand::{self, Demand};
use crate::api::{
    BuildRequestSpec, BuildRequestStatus, BuildStatus, End, Ending, FollowUps, NextRun, Owner, Problem, Reason, Run,
    Stage, Stop, StopCause,
};
use crate::controller::account::{self, Account};
use crate::controller::request::facts::Facts;
use crate::controller::request::fingerprint;
use crate::controller::tasks::{Calls, Tasks};
use crate::controller::time::elapsed;
use crate::followup::{IfChanged, Recipient, Results};
use crate::provider::Build;
use crate::tracker::Seen;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub facts: &'a Facts<'a>,
    pub spec: &'a BuildRequestSpec,
    /// With the steps that this decision has taken so far. The stored one is in `facts`.
    pub status: &'a BuildRequestStatus,
    /// The latest look at the build in `status`.
    pub seen: Option<&'a Seen>,
    /// The run that the cancel annotation has just named.
    pub cancel: Option<u32>,
}

impl<'a> Request<'a> {
    pub fn meta(self) -> &'a ObjectMeta {
        &self.facts.object.metadata
    }

    pub fn run(self) -> Option<&'a Run> {
        self.status.current.as_ref()
    }

    pub fn number(self) -> u32 {
        self.status.run.unwrap_or(0)
    }

    pub fn stage(self) -> Option<&'a Stage> {
        self.run().map(|run| &run.stage)
    }

    pub fn stop(self) -> Option<&'a Stop> {
        self.run()?.stop.as_ref()
    }

    /// Whether the run is stopped for good. One that only makes way for an edit can go on with a new create.
    pub fn is_called_off(self) -> bool {
        self.stop().is_some_and(|stop| stop.cause != StopCause::Update)
    }

    pub fn retries(self) -> u32 {
        self.run().and_then(|run| run.retries).unwrap_or(0)
    }

    pub fn build(self) -> Option<&'a BuildStatus> {
        self.status.build.as_ref()
    }

    /// `build` as the status shows it. A run that was given its commit stands for that one, and not for the branch's tip.
    pub fn shown(self, build: &Build) -> BuildStatus {
        let mut shown = BuildStatus::from(build);
        shown.commit = self.run().and_then(|run| run.given_commit.clone()).unwrap_or(shown.commit);
        shown
    }

    pub fn is_deleted(self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// Whether the operator has never written this object's status.
    pub fn is_new(self) -> bool {
        self.status.observed_generation.is_none_or(|generation| generation < 0)
    }

    /// Whether a new run is wanted.
    pub fn is_superseded(self) -> bool {
        matches!(demand::of(self.facts, self.status), Demand::NewRun)
    }

    /// Whether the current run has a number, but its create came to nothing.
    pub fn awaits_first_build(self) -> bool {
        self.stage() == Some(&Stage::Waiting {}) && self.retries() == 0
    }

    /// Whether the current run needs a new build in place of one that failed.
    pub fn is_retry(self) -> bool {
        self.stage() == Some(&Stage::Waiting {}) && self.retries() > 0
    }

    /// The run that begins next, if one is wanted.
    pub fn next_run(self) -> NextRun {
        let run = self.number().saturating_add(u32::from(!self.awaits_first_build()));
        self.status.next.clone().unwrap_or(NextRun { run, ..NextRun::default() })
    }

    /// Whether the next run has to make a build, even if an earlier one is of the same spec and values.
    pub fn must_build(self) -> bool {
        let next = self.next_run();
        demand::asked_by(self.facts, self.status).is_some() && (next.rerun || !next.may_reuse)
    }

    /// The record of a run of the current spec that has done nothing yet.
    pub fn new_run(self, account: Option<&Account>, fingerprint: Option<String>) -> Run {
        Run {
            spec_hash: fingerprint::of_spec(self.spec),
            fingerprint,
            connection: self.spec.connection_ref.clone(),
            account: account.map(|account| account.id.name.clone()),
            group: self.spec.concurrency.as_ref().map(|concurrency| concurrency.group.clone()),
            gates: Vec::new(),
            taken: None,
            reopened_at: None,
            given_commit: None,
            stage: Stage::Waiting {},
            stop: None,
            retries: None,
            retried_failure: None,
            left_steps: Vec::new(),
            follow_ups: FollowUps::default(),
        }
    }

    pub fn ending(self, (end, Problem { reason, message }): (End, Problem)) -> Ending {
        Ending { end, reason, message, shortfall: None, at: self.facts.now }
    }

    pub fn since(self, start: Timestamp) -> Duration {
        elapsed(start, self.facts.now)
    }

    /// The connection of the current run. One that began in this very decision has the spec's.
    pub fn account(self) -> Result<&'a Account, Problem> {
        let stored = self.facts.object.status.as_ref().and_then(|status| status.run);
        if stored == self.status.run { &self.facts.held } else { &self.facts.wanted }.as_ref().map_err(Clone::clone)
    }

    /// What keeps the current run's connection from working.
    pub fn outage(self) -> Option<Problem> {
        self.account().map_or_else(Some, Account::outage)
    }

    /// What keeps a connection that works from showing the run's build.
    pub fn unseen(self) -> Option<Problem> {
        let (BuildStatus { number, pipeline, .. }, why) = (self.build()?, self.facts.unseen_because.as_ref()?);
        let message = format!("Build {number} of {pipeline} cannot be read: {why}. kiteline keeps trying");
        Some(Problem::new(Reason::ConnectionNotReady, message))
    }

    /// Set if the namespace has lost its access to the run's build.
    pub fn revoked(self) -> Option<Problem> {
        account::revoked(&self.account().ok()?.grants, self.build()?)
    }

    /// For calls about the run's build. They all fail once access to it is revoked.
    pub fn calls<'t>(self, tasks: &'t mut Tasks) -> Calls<'t>
    where
        'a: 't,
    {
        Calls::new(tasks, self.revoked().map_or_else(|| self.account(), Err))
    }

    pub fn results(self) -> Results {
        let BuildRequestStatus { outputs, artifacts, failure, .. } = self.status;
        let done = self.run().map(|run| run.follow_ups.clone()).unwrap_or_default();
        Results { outputs: outputs.clone(), artifacts: artifacts.clone(), failure: failure.clone(), done }
    }

    pub fn recipient(self, if_changed: IfChanged) -> Recipient<'a> {
        let BuildRequestSpec { outputs, artifacts, annotate, test_reports, .. } = self.spec;
        let (outputs, artifacts, annotate) = (outputs.as_ref(), artifacts.as_ref(), annotate.as_ref());
        let owner = Owner::Request(self.facts.key.clone());
        let (trigger, built_from) = (self.status.trigger.as_ref(), &self.status.built_from);
        let require_jobs = &self.spec.require_jobs;
        Recipient {
            owner,
            run: self.status.run,
            trigger,
            built_from,
            require_jobs,
            outputs,
            artifacts,
            annotate,
            test_reports,
            if_changed,
        }
    }
}
