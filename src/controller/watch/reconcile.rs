//! One reconcile of a watch: the thin shell around [`decide`].

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use kube::Resource;
use parking_lot::RwLock;
use tokio::time::Instant;
use tracing::Instrument;

use super::backlog::MAX_JOBS;
use super::book::Book;
use super::decide::{self, Facts, Feed, Plan, Verdict};
use super::errand::{Answer, Board, Errand};
use super::pace::{self, Urgency};
use super::perform::Runner;
use super::{Controller, health, selection};
use crate::admission::Grants;
use crate::api::{BuildWatch, BuildWatchStatus, Key, Verb, reason};
use crate::controller::connection::Connection;
use crate::controller::runtime::{Attempt, Errands, Next, Notice, Reconciled, Summary, WriteError};
use crate::metrics::WatchMetrics;
use crate::tracker::Selector;

/// What this process remembers of one watch.
pub(super) struct Memory {
    uid: Option<String>,
    book: Book,
    errands: Errands<Errand, Answer>,
    connection: Option<Arc<Connection>>,
    subscription: Option<Subscription>,
    metrics: WatchMetrics,
    /// The generation and the connection's revision: when they move, what failed is tried again at once.
    circumstances: (Option<i64>, Option<u64>),
    /// Events that wait for the status that they tell of.
    notices: Vec<Notice>,
    written: Option<(Instant, BuildWatchStatus)>,
    failed_writes: u32,
}

/// A feed from a tracker, for as long as this is held.
struct Subscription {
    key: Key,
    connection: Arc<Connection>,
    /// The watch's filters, and the revision of the connection, which holds the access rules.
    made_for: (String, u64),
    grants: Arc<RwLock<Grants>>,
    selector: Selector,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.connection.tracker.unsubscribe(&self.key);
    }
}

impl Controller {
    pub(super) async fn reconcile(&self, key: Key, memory: Option<Memory>) -> Next<Memory> {
        if !self.context.serves(&key) {
            return Next { memory: None, after: None };
        }
        let (attempt, metrics) = (Attempt::begin("BuildWatch", &key), &self.context.metrics);
        match self.context.watches.get(&key) {
            None => {
                self.context.gates.set_current(&key, false);
                Next { memory: None, after: None }
            }
            Some(Err(unreadable)) => {
                self.context.gates.set_current(&key, false);
                let outcome = self.writer.report_unreadable(*unreadable, &self.context.events).await.map(|()| None);
                // With no memory to count failures in, each gets the longest wait.
                let mut failed_writes = u32::MAX;
                Next { memory: None, after: attempt.end(outcome, &mut failed_writes, metrics) }
            }
            Some(Ok(watch)) => {
                let memory = memory.filter(|memory| memory.uid == watch.metadata.uid);
                let mut memory = memory.unwrap_or_else(|| self.remember(&key, &watch));
                let outcome = self.step(&key, &watch, &mut memory).instrument(attempt.span()).boxed().await;
                let after = attempt.end(outcome, &mut memory.failed_writes, metrics);
                Next { memory: Some(memory), after }
            }
        }
    }

    fn remember(&self, key: &Key, watch: &BuildWatch) -> Memory {
        Memory {
            uid: watch.metadata.uid.clone(),
            book: Book::restore(watch.status.clone().unwrap_or_default()),
            errands: Errands::default(),
            connection: None,
            subscription: None,
            metrics: self.context.metrics.watch(key),
            circumstances: (None, None),
            notices: Vec::new(),
            written: None,
            failed_writes: 0,
        }
    }

    async fn step(&self, key: &Key, watch: &BuildWatch, memory: &mut Memory) -> Reconciled {
        if !self.context.mandate.holds() {
            return Err(WriteError::NoMandate);
        }
        let (mut plan, board) = self.plan(Facts { key, watch, now: Timestamp::now(), instant: Instant::now() }, memory);
        // Follow-ups are safe to repeat, so they need not wait for the status.
        let next_errand = self.run_errands(key, watch, board, memory);
        memory.notices.append(&mut plan.notices);
        let status = memory.book.render();
        let pipelines = memory.book.pipelines.iter().filter(|_| memory.subscription.is_some());
        memory.metrics.pipelines(pipelines.map(|(name, pipeline)| (name.as_str(), health::gauges(pipeline))));
        memory.metrics.follows(&watch.spec);
        memory.metrics.owed(memory.book.jobs.iter().filter(|job| job.owed.is_some()).count());

        let (mode, stored) = (watch.spec.mode, watch.status.clone().unwrap_or_default());
        let urgency = pace::urgency(mode, &stored, &status, memory.book.has_news);
        if !plan.is_sure || urgency == Urgency::Now {
            self.context.gates.set_current(key, false);
        }
        let last = memory.written.as_ref().map(|(at, last)| (last, at.elapsed()));
        let wait = last.and_then(|last| pace::put_off(mode, urgency, &status, last));
        if urgency != Urgency::Never && wait.is_none() {
            self.writer.status(&mut watch.metadata.clone(), &status).await?;
            (memory.written, memory.book.has_news) = (Some((Instant::now(), status)), false);
        }
        if urgency != Urgency::Now || wait.is_none() {
            self.context.gates.set_current(key, plan.is_sure);
            memory
                .notices
                .drain(..)
                .for_each(|notice| self.context.events.publish::<BuildWatch>(&watch.metadata, notice));
        }
        Ok([plan.wake_after, next_errand, wait].into_iter().flatten().min())
    }

    fn plan(&self, facts: Facts, memory: &mut Memory) -> (Plan, Board) {
        let Facts { key, watch, .. } = facts;
        let connection = self.context.connections.get(&watch.spec.connection_ref, &key.namespace);
        if connection.as_ref().ok().map(Arc::as_ptr) != memory.connection.as_ref().map(Arc::as_ptr) {
            (memory.connection, memory.subscription, memory.errands) =
                (connection.clone().ok(), None, Errands::default());
        }
        let circumstances = (watch.metadata.generation, connection.as_ref().ok().map(|found| found.state().revision));
        let before = std::mem::replace(&mut memory.circumstances, circumstances);
        if before != circumstances {
            memory.errands.retry_now();
            memory.book.jobs.iter_mut().for_each(|job| job.rouse(before.0 != circumstances.0));
        }

        let mut board = memory.errands.board();
        let feed = match connection {
            _ if watch.spec.suspend => Err(Verdict::Shut(Summary::pending(
                reason::SUSPENDED,
                "Nothing is followed until spec.suspend is set to false",
            ))),
            Err(why) => Err(Verdict::Shut(Summary::pending(reason::CONNECTION_NOT_READY, why))),
            Ok(connection) => gather(facts, connection, memory, &mut board),
        };
        let plan = match feed {
            Ok(feed) => {
                let mut plan = decide::decide(facts, &feed, &mut memory.book, &mut board);
                if feed.view.waiting > feed.finished.len() && memory.book.jobs.len() < MAX_JOBS {
                    plan.wake_after = Some(Duration::ZERO);
                }
                plan
            }
            Err(verdict) => {
                memory.subscription = None;
                decide::stand_by(facts, &mut memory.book, verdict)
            }
        };
        (plan, board)
    }

    fn run_errands(&self, key: &Key, watch: &BuildWatch, board: Board, memory: &mut Memory) -> Option<Duration> {
        let (client, owner) = (self.context.client.clone(), watch.controller_owner_ref(&()).unwrap_or_default());
        let runner = Runner { client, connection: memory.connection.clone()?, key: key.clone(), owner };
        let (wakers, key) = (self.context.wakers.clone(), key.clone());
        memory.errands.sync(
            board,
            |errand| runner.clone().perform(errand.clone()).boxed(),
            move || wakers.watches.wake(&key),
        )
    }
}

/// Subscribes if need be, and takes what the tracker has.
fn gather(facts: Facts, connection: Arc<Connection>, memory: &mut Memory, board: &mut Board) -> Result<Feed, Verdict> {
    let (key, spec, book) = (facts.key, &facts.watch.spec, &mut memory.book);
    let (state, grants, tracker) = (connection.state(), connection.grants(&key.namespace), &connection.tracker);
    book.aim(&connection.account, selection::filters(spec));
    decide::admit(spec, &state.readiness, &grants, book, board)?;

    let shows_too_much =
        || tracker.view(key).and_then(|view| view.newest).is_some_and(|it| !selection::is_granted(&grants, &it));
    let made_for = (book.record.filters.clone(), state.revision);
    let subscription = match memory.subscription.take().filter(|held| held.made_for == made_for && !shows_too_much()) {
        Some(held) => {
            *held.grants.write() = grants.clone();
            held
        }
        None => {
            let shared = Arc::new(RwLock::new(grants.clone()));
            let selector = selection::selector(spec, book.record.pipeline.as_deref(), shared.clone());
            let selector = selector.map_err(|problem| Verdict::Shut(Summary::stalled(problem)))?;
            book.denial = None;
            book.pipelines.retain(|name, _| grants.check(Verb::Watch, &selection::ask(name, None)).is_ok());
            book.record.pipeline.iter().for_each(|pipeline| connection.metrics.expect_pipeline(pipeline));
            tracker.subscribe(key, selector.clone(), book.resume(start(facts, connection.provider.now())));
            Subscription { key: key.clone(), connection: connection.clone(), made_for, grants: shared, selector }
        }
    };
    let selector = memory.subscription.insert(subscription).selector.clone();
    // The view first: its cursor must not have passed a finish that is still to be taken.
    let view = tracker.view(key).ok_or(Verdict::Unknown)?;
    let (history, finished) =
        (tracker.take_history(key), tracker.take_finished(key, MAX_JOBS.saturating_sub(book.jobs.len())));
    Ok(Feed { selector, grants, failure_excerpts: state.failure_excerpts, view, history, finished })
}

/// `since` before the watch was created, by the provider's clock.
fn start(facts: Facts, provider_now: Timestamp) -> Timestamp {
    let created = facts.watch.metadata.creation_timestamp.as_ref().map_or(facts.now, |time| time.0);
    let age = Duration::try_from(facts.now.duration_since(created)).unwrap_or_default();
    let back = age.saturating_add(facts.watch.spec.since.unwrap_or_default().0);
    provider_now.checked_sub(back).unwrap_or_default().max(Timestamp::UNIX_EPOCH)
}
