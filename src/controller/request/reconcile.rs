//! One reconcile of a request: the thin shell around [`decide`].

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::Instrument;

use super::create::Outgoing;
use super::decide::{Plan, Slot, decide, followed};
use super::facts::{Answer, Errand};
use super::memory::Memory;
use super::perform::Runner;
use super::{Controller, gather};
use crate::api::{BuildRequest, BuildRequestStatus, Key, Owner, Phase, Stage, has_finalizer, reason};
use crate::controller::connection::Connection;
use crate::controller::runtime::{Attempt, Board, Next, Reconciled, WriteError};

impl Controller {
    pub(super) async fn reconcile(&self, key: Key, memory: Option<Memory>) -> Next<Memory> {
        if !self.context.serves(&key) {
            return Next { memory: None, after: None };
        }
        let (attempt, mut memory) = (Attempt::begin("BuildRequest", &key), memory.unwrap_or_default());
        let outcome = match self.context.requests.get(&key).filter(|found| !found.as_ref().is_ok_and(is_let_go)) {
            None => {
                self.forget(&key, memory);
                self.depend_on(&key, Vec::new());
                return Next { memory: None, after: None };
            }
            Some(Err(unreadable)) => {
                self.writer.report_unreadable(*unreadable, &self.context.events).await.map(|()| None)
            }
            Some(Ok(request)) => {
                if memory.uid.is_some() && memory.uid != request.metadata.uid {
                    self.forget(&key, std::mem::take(&mut memory));
                }
                memory.uid.clone_from(&request.metadata.uid);
                // Boxed, so that the queue's slot for this future stays small.
                self.step(&key, &request, &mut memory).instrument(attempt.span()).boxed().await
            }
        };
        let after = attempt.end(outcome, &mut memory.failed_writes, &self.context.metrics);
        Next { memory: Some(memory), after }
    }

    async fn step(&self, key: &Key, request: &BuildRequest, memory: &mut Memory) -> Reconciled {
        let (mut plan, board) = self.plan(key, request, memory);
        let stored = request.status.as_ref();
        let is_changed = stored != Some(&plan.status);
        if is_changed && let Some(wait) = memory.truce(&plan.status) {
            return Ok(Some(wait));
        }

        let mut meta = request.metadata.clone();
        if plan.launch.is_some() {
            // What was read for this create is stale by the time that it is tried again.
            memory.errands.detach(Errand::outlives_its_run);
            memory.errands = Default::default();
        }
        if plan.finalizer {
            self.writer.finalizer(&mut meta, true).await?;
        }
        let intended = Instant::now();
        if let Some(stamp) = plan.launch.as_ref().and_then(|launch| launch.order.stamp.as_ref()) {
            memory.creates.intend(&stamp.marker, &self.context);
        }
        if is_changed {
            match self.writer.status(&mut meta, &plan.status).await {
                Ok(()) => memory.wrote(&plan.status),
                // A status that the API server will not take, as on a very large object, must not block a deletion.
                Err(WriteError::Failed(error)) if !plan.finalizer && meta.deletion_timestamp.is_some() => {
                    tracing::warn!(error, "cannot write the last status of a deleted request");
                }
                Err(error) => return Err(error),
            }
        }

        let connection = plan
            .status
            .current
            .as_ref()
            .and_then(|run| gather::connection(&self.context, key, &run.connection, run.account.as_deref()).ok());
        if let (Some(launch), Some(connection)) = (plan.launch.take(), connection.clone()) {
            let is_retry = plan.status.build.is_some();
            memory.creates.send(Outgoing { launch, connection, is_retry }, intended, self.context.clone(), key.clone());
        }
        self.occupy(key, &plan.slot);
        self.count(key, stored, &plan.status, connection.as_deref(), memory);
        self.track(key, &plan, connection, memory);
        let next_errand = self.run_errands(key, request, board, memory);
        plan.notices.into_iter().for_each(|notice| self.context.events.publish::<BuildRequest>(&meta, notice));

        if !plan.finalizer {
            self.writer.finalizer(&mut meta, false).await?;
        }
        if plan.delete {
            self.writer.delete(&meta).await?;
        }
        Ok(plan.wake_after.into_iter().chain(next_errand).min())
    }

    /// Decides, and decides again if joining a queue has told something new.
    fn plan(&self, key: &Key, request: &BuildRequest, memory: &mut Memory) -> (Plan, Board<Errand, Answer>) {
        let mut facts = self.gather(key, request, memory);
        loop {
            let mut board = memory.errands.board();
            let plan = decide(&facts, &mut board);
            if matches!(plan.slot, Slot::Wait(_)) {
                self.occupy(key, &plan.slot);
            }
            let standing = self.ledger.lock().standing(key);
            if standing == facts.standing {
                return (plan, board);
            }
            facts.standing = standing;
        }
    }

    /// A slot is given up only after the status that says so is persisted.
    fn occupy(&self, key: &Key, slot: &Slot) {
        let mut ledger = self.ledger.lock();
        let woken = match slot {
            Slot::None => ledger.leave(key),
            Slot::Wait(wish) => ledger.wait(key, wish),
            Slot::Hold(seat) => ledger.hold(key, seat),
        };
        woken.iter().filter(|other| *other != key).for_each(|other| self.context.wakers.requests.wake(other));
    }

    fn track(&self, key: &Key, plan: &Plan, connection: Option<Arc<Connection>>, memory: &mut Memory) {
        let owner = Owner::Request(key.clone());
        let known = followed(&plan.status);
        let following = connection.filter(|_| known.is_some());
        if let Some(before) = memory.following.take()
            && following.as_ref().is_none_or(|now| !Arc::ptr_eq(now, &before))
        {
            before.tracker.unfollow(&owner);
        }
        if let (Some(connection), Some(known)) = (&following, known) {
            connection.tracker.follow(&owner, known);
            plan.fresh.iter().for_each(|build| connection.tracker.observe(build.as_ref().clone()));
        }
        memory.following = following;

        for abandoned in &plan.status.abandoned {
            if let Ok(left) = Duration::try_from(abandoned.until.duration_since(Timestamp::now()))
                && let Some(until) = Instant::now().checked_add(left)
                && let Ok(connection) = self.context.connections.get(&abandoned.connection, &key.namespace)
            {
                connection.tracker.cancel_stray(
                    &abandoned.marker,
                    &gather::identity(&self.context, key),
                    abandoned.at,
                    until,
                );
            }
        }
    }

    fn run_errands(
        &self,
        key: &Key,
        request: &BuildRequest,
        board: Board<Errand, Answer>,
        memory: &mut Memory,
    ) -> Option<Duration> {
        let run = |errand: &Errand| Runner::new(self.context.clone(), key, request).perform(errand.clone()).boxed();
        let (wakers, key) = (self.context.wakers.clone(), key.clone());
        memory.errands.sync(board, run, move || wakers.requests.wake(&key))
    }

    fn count(
        &self,
        key: &Key,
        before: Option<&BuildRequestStatus>,
        after: &BuildRequestStatus,
        connection: Option<&Connection>,
        memory: &mut Memory,
    ) {
        let metrics = &self.context.metrics;
        if memory.counted != after.phase {
            metrics.request_moved(std::mem::replace(&mut memory.counted, after.phase), after.phase);
        }
        let is_meant = after.conditions.iter().any(|condition| condition.reason == reason::SUSPENDED);
        let is_held = |phase: &Phase| {
            matches!(phase, Phase::Pending | Phase::Creating | Phase::Retrying | Phase::Canceling | Phase::Finishing)
        };
        metrics.request_held(key, after.phase.filter(|phase| is_held(phase) && !is_meant));

        let (Some(connection), Some(build), Some(before)) = (connection, &after.build, before) else { return };
        let is_same_build = before.build.as_ref().is_some_and(|old| old.id == build.id);
        match before.current.as_ref().map(|run| &run.stage) {
            Some(Stage::Creating(_)) if !is_same_build => connection.metrics.build_created(&build.pipeline),
            Some(Stage::Following(_)) if is_same_build && followed(after).is_none() => {
                let lag = build.finished_at.and_then(|at| connection.provider.now().duration_since(at).try_into().ok());
                lag.into_iter().for_each(|lag| connection.metrics.status_lag(lag));
            }
            _ => {}
        }
    }

    fn forget(&self, key: &Key, memory: Memory) {
        self.occupy(key, &Slot::None);
        memory.following.iter().for_each(|connection| connection.tracker.unfollow(&Owner::Request(key.clone())));
        self.context.metrics.request_moved(memory.counted, None);
        self.context.metrics.request_held(key, None);
    }
}

/// Whether the object is deleted and only someone else's finalizer keeps it.
fn is_let_go(request: &BuildRequest) -> bool {
    request.metadata.deletion_timestamp.is_some() && !has_finalizer(&request.metadata)
}
