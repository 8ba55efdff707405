//! What each step changes. Nothing else edits a request's record.

use std::sync::Arc;
use std::time::Duration;

use super::request::Request;
use super::step::{Found, Launch, NewRun, Step, Wait};
use super::triggers::Advance;
use crate::api::{
    AbandonedCreate, Activity, BlockedStep, BuildRequestStatus, Following, Intent, LeftStep, NextRun, PastRun, Reason,
    Run, Stage, one_line,
};
use crate::controller::outcome;
use crate::controller::request::facts::Facts;
use crate::controller::request::source;
use crate::controller::runtime::{Event, Write};
use crate::controller::tasks::Tasks;
use crate::controller::time::later;
use crate::followup::Results;
use crate::provider::Build;
use crate::tracker::Seen;

/// How many past runs, abandoned creates and steps with unknown approvers a status holds.
const HISTORY: usize = 10;
const ABANDONED: usize = 3;
const LEFT_STEPS: usize = 10;
/// How long the build of an abandoned create is looked for.
pub(super) const LOOKS_FOR: Duration = Duration::from_secs(24 * 3600);

/// What the steps of one decision add up to.
pub(super) struct Changes<'a> {
    pub facts: &'a Facts<'a>,
    pub status: BuildRequestStatus,
    pub write: Write,
    pub events: Vec<Event>,
    pub launch: Option<Launch>,
    pub fresh: Option<Arc<Build>>,
    seen: Option<Seen>,
    cancel: Option<u32>,
}

impl<'a> Changes<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let (status, seen) = (facts.object.status.clone().unwrap_or_default(), facts.seen.clone());
        Self {
            facts,
            status,
            write: Write::WhatFits,
            events: Vec::new(),
            launch: None,
            fresh: None,
            seen,
            cancel: None,
        }
    }

    pub fn request(&self) -> Request<'_> {
        let Self { facts, status, seen, cancel, .. } = self;
        Request { facts, spec: &facts.object.spec, status, seen: seen.as_ref(), cancel: *cancel }
    }

    /// Returns what the request waits for, if `step` ends the decision.
    pub fn apply(&mut self, step: Step, tasks: &mut Tasks) -> Option<Wait> {
        match step {
            Step::Wait(wait) => return Some(wait),
            Step::Create { run, intent, launch } => {
                run.into_iter().for_each(|run| self.begin(run));
                self.enter(Stage::Creating(intent));
                (self.launch, self.write) = (launch, Write::Whole);
                tasks.asked.clear();
                return Some(Wait::default());
            }
            Step::BeginCancelled(run) => self.begin(run),
            Step::Restore(run, build) => {
                (self.status.current, self.write) = (Some(run), Write::Whole);
                build.into_iter().for_each(|build| self.follow(build));
            }
            Step::Follow(build, found) => {
                self.note_found(&build, found, tasks);
                self.follow(build);
            }
            Step::Look { build, is_fresh } => self.look(build, is_fresh),
            Step::Enter(stage) => self.enter(stage),
            Step::Retry(retrying, failed_at) => {
                let retries = self.request().retries() + 1;
                self.edit_run(|run| (run.retries, run.retried_failure) = (Some(retries), Some(failed_at)));
                self.enter(Stage::Retrying(retrying));
            }
            Step::Stop(stop) => self.edit_run(|run| run.stop = Some(stop)),
            Step::Abort(stop, ending, warning) => {
                self.edit_run(|run| run.stop = Some(stop));
                self.enter(Stage::Finishing(ending));
                self.events.extend(warning);
                tasks.asked.clear();
            }
            Step::Abandon(intent, stage, warning) => {
                self.remember(&intent);
                if matches!(stage, Stage::Finishing(_)) {
                    self.edit_run(|run| run.stop = None);
                } else if !self.request().is_called_off() {
                    // Another create will follow, so the marker of this one must not be lost.
                    self.write = Write::Whole;
                }
                self.enter(stage);
                self.events.extend(warning);
            }
            Step::NoteRerun { value, asks_for_a_run } => {
                self.status.last_handled_rerun = Some(value);
                if asks_for_a_run {
                    self.status.next = Some(NextRun { rerun: true, canceled_spec: None, ..self.request().next_run() });
                }
            }
            Step::NoteCancel { value, run, warning } => {
                (self.status.last_handled_cancel, self.cancel) = (value, run);
                self.events.extend(warning);
            }
            Step::NoteTriggers(Advance { records, next_time, cause, is_first_revision }) => {
                (self.status.triggers, self.status.next_schedule_time) = (records, next_time);
                // A run that has sent nothing yet serves for it. So does one that another trigger has asked for.
                if cause.is_some() && !self.request().awaits_first_build() {
                    let next = self.request().next_run();
                    let may_reuse = is_first_revision && (next.trigger.is_none() || next.may_reuse);
                    self.status.next = Some(NextRun { trigger: cause, may_reuse, canceled_spec: None, ..next });
                }
            }
            Step::NoteApprovals(following, blocked_on) => {
                self.enter(Stage::Following(following));
                self.block_on(blocked_on);
            }
            Step::NoteApproved { record, read } => {
                self.status.approved = record;
                self.edit_run(|run| run.left_steps.retain(|step| Some(&step.id) != read.as_ref()));
            }
            Step::NoteResults(results) => self.note_results(results),
            Step::NoteDuplicate { marker, build, warning } => {
                let create = self.status.abandoned.iter_mut().filter(|create| create.marker == marker);
                create.for_each(|create| create.duplicate = Some(build.clone()));
                self.events.push(warning);
            }
        }
        None
    }

    /// Keeps the marker of `intent`, in case its build shows up after all.
    pub fn remember(&mut self, intent: &Intent) {
        let Some(connection) = self.request().run().map(|run| run.connection.clone()) else { return };
        let (Intent { marker, pipeline, at }, now) = (intent.clone(), self.facts.now);
        let (abandoned, pipeline, until) = (&mut self.status.abandoned, Some(pipeline), later(now, LOOKS_FOR));
        abandoned.retain(|old| old.until > now && old.marker != marker);
        abandoned.insert(0, AbandonedCreate { marker, pipeline, connection, at, until, duplicate: None });
        abandoned.truncate(ABANDONED);
    }

    fn edit_run(&mut self, edit: impl FnOnce(&mut Run)) {
        self.status.current.as_mut().map(edit);
    }

    fn enter(&mut self, stage: Stage) {
        if !matches!(stage, Stage::Following(Following { activity: Activity::Blocked, .. })) {
            // If the run ends while its build still waits, nobody has opened anything.
            if self.status.build.as_ref().is_some_and(|build| build.state == "blocked") {
                self.status.blocked_on.clear();
            }
            self.block_on(Vec::new());
        }
        if matches!(stage, Stage::Finishing(_)) {
            // A run that still awaited its first build is no longer the next.
            self.status.next.take_if(|next| Some(next.run) == self.status.run);
        }
        self.edit_run(|run| run.stage = stage);
    }

    /// Sets `status.blockedOn`, and keeps the steps that drop out of it, to find out who opened them.
    fn block_on(&mut self, steps: Vec<BlockedStep>) {
        let mut left = std::mem::replace(&mut self.status.blocked_on, steps);
        left.retain(|old| self.status.blocked_on.iter().all(|step| step.id != old.id));
        let left = left.into_iter().filter_map(|old| Some(LeftStep { id: old.id?, step: old.step }));
        self.edit_run(|run| {
            run.left_steps.extend(left);
            run.left_steps.truncate(LEFT_STEPS);
        });
    }

    /// Makes `new` the current run, and the one before it history.
    fn begin(&mut self, NewRun { number, run, cause, built_from, gives_up }: NewRun) {
        self.events.extend(gives_up.map(|failing| {
            let what = format!("Run {number} begins, so a follow-up of the run before it is given up");
            Event::warning(Reason::GaveUp, format!("{what}: {}", failing.message))
        }));
        let before = std::mem::take(&mut self.status);
        self.status = BuildRequestStatus {
            last_pass: source::last_pass(&before).filter(|_| self.facts.has_dependents),
            history: past_run(&before).into_iter().chain(before.history).take(HISTORY).collect(),
            observed_generation: before.observed_generation,
            conditions: before.conditions,
            last_handled_rerun: before.last_handled_rerun,
            last_handled_cancel: before.last_handled_cancel,
            abandoned: before.abandoned,
            triggers: before.triggers,
            notifications: before.notifications,
            next_schedule_time: before.next_schedule_time,
            trigger: Some(cause),
            run: Some(number),
            current: Some(run),
            built_from,
            ..BuildRequestStatus::default()
        };
        self.seen = None;
    }

    fn note_found(&mut self, build: &Build, found: Found, tasks: &mut Tasks) {
        let number = build.reference.number;
        let (reason, what) = match &found {
            Found::Created => (Reason::BuildCreated, format!("Created build {number} of {}", build.reference.pipeline)),
            Found::InDoubt => (Reason::BuildAdopted, format!("Found build {number}, whose create was in doubt")),
            Found::Late(_) => (Reason::BuildAdopted, format!("Found build {number}, which showed up late")),
            Found::Reused(_) => {
                (Reason::BuildAdopted, format!("Adopted build {number}, made earlier for this same spec"))
            }
            Found::Retried(_) => {
                (Reason::BuildReopened, format!("Build {number} was retried after its end, and is followed again"))
            }
            Found::Reopened => (
                Reason::BuildReopened,
                format!("Build {number} was reopened before its results were delivered, and is followed again"),
            ),
        };
        // What was delivered, or is on its way, is of an end that no longer counts.
        if matches!(found, Found::Late(_) | Found::Reopened | Found::Retried(_)) {
            self.note_results(Results::default());
            tasks.asked.clear();
        }
        match found {
            Found::Late(marker) => self.status.abandoned.retain(|create| create.marker != marker),
            Found::Reused(run) => self.begin(*run),
            Found::Retried(at) => self.edit_run(|run| (run.reopened_at, run.stop) = (Some(at), None)),
            Found::Created | Found::InDoubt | Found::Reopened => {}
        }
        self.events.push(Event::normal(reason, format!("{what}: {}", build.url)));
    }

    fn follow(&mut self, build: Arc<Build>) {
        self.edit_run(|run| run.retried_failure = None);
        if self.status.build.as_ref().is_some_and(|old| old.id != build.reference.id) {
            self.status.approved.clear();
            self.edit_run(|run| run.left_steps.clear());
        }
        self.enter(Stage::Following(Following { activity: Activity::Scheduled, gates_mark: None }));
        self.look(build, true);
    }

    fn look(&mut self, build: Arc<Build>, is_fresh: bool) {
        self.status.build = Some(self.request().shown(&build));
        self.fresh = is_fresh.then(|| build.clone()).or(self.fresh.take());
        self.seen = Some(Seen::Build(build));
    }

    fn note_results(&mut self, Results { outputs, artifacts, failure, done }: Results) {
        (self.status.outputs, self.status.artifacts, self.status.failure) = (outputs, artifacts, failure);
        self.edit_run(|run| run.follow_ups = done);
    }
}

fn past_run(status: &BuildRequestStatus) -> Option<PastRun> {
    let Stage::Ended(ending) = &status.current.as_ref()?.stage else { return None };
    let (outcome, build) = (outcome::of_run(ending), status.build.as_ref());
    Some(PastRun {
        run: status.run?,
        phase: outcome.phase,
        reason: outcome.reason,
        number: build.map(|build| build.number),
        commit: build.map(|build| one_line(&build.commit, 64)),
        url: build.map(|build| build.url.clone()),
        finished_at: ending.at,
        trigger: status.trigger.clone(),
        built_from: status.built_from.iter().take(3).cloned().collect(),
    })
}
