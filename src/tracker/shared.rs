//! What the tracker's handle and its tasks share: the state behind its lock, and the ways to change it and wait for it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::clock::Clock;
use super::pace::Pace;
use super::state::TrackerState;
use crate::api::Owner;
use crate::metrics::ConnectionMetrics;
use crate::provider::{Build, BuildRef, Error, Provider, State};

/// Asks for an owner to be reconciled. It must be cheap and never block.
pub(crate) type Wake = Arc<dyn Fn(&Owner) + Send + Sync>;

/// Is given each finish of a build once. It must be cheap and never block.
pub(crate) type OnFinished = Arc<dyn Fn(&Arc<Build>) + Send + Sync>;

pub(super) struct Shared {
    pub provider: Arc<dyn Provider>,
    pub state: Mutex<TrackerState>,
    /// Tells the tasks that there may be new work.
    pub work_changed: Notify,
    pub wake: Wake,
    pub on_finished: Mutex<Option<OnFinished>>,
    pub metrics: ConnectionMetrics,
}

impl Shared {
    /// Changes the state under the lock, then carries out the change's effects outside it.
    pub fn edit<T>(&self, change: impl FnOnce(&mut TrackerState, Instant) -> T) -> T {
        let (result, mut effects) = {
            let mut state = self.state.lock();
            let was_idle = state.is_idle();
            let result = change(&mut state, Instant::now());
            state.effects.notify_tasks |= was_idle && !state.is_idle();
            (result, std::mem::take(&mut state.effects))
        };
        for build in &effects.finishes {
            self.count_finish(build);
        }
        for build in &effects.orphans {
            tracing::warn!(
                url = build.url,
                "a create that was given up has made a build after all; it is cancelled if live"
            );
            self.metrics.build_duplicate(&build.reference.pipeline);
        }
        effects.wakes.sort_unstable();
        effects.wakes.dedup();
        effects.wakes.iter().for_each(|owner| (self.wake)(owner));
        if effects.notify_tasks || !effects.orphans.is_empty() {
            self.work_changed.notify_waiters();
        }
        result
    }

    /// As [`Self::edit`], but first reads the provider's clock, and afterwards brings the watches' views up to date.
    pub fn update<T>(&self, change: impl FnOnce(&mut TrackerState, Instant) -> T) -> T {
        let read = self.provider.now();
        self.edit(|state, now| {
            state.clock = Clock { read, when: now };
            let result = change(state, now);
            state.choose(now);
            state.wake_changed_watches(now);
            result
        })
    }

    /// Takes the failure of a read of one build.
    pub fn read_failed(&self, build: &BuildRef, error: &Error) {
        tracing::debug!(build.pipeline, build.number, %error, "cannot read a build");
        self.edit(|state, _| state.effects.wakes.extend_from_slice(state.followed.read_failed(&build.id, error)));
    }

    fn count_finish(&self, build: &Arc<Build>) {
        let between =
            |from: Option<Timestamp>, to: Option<Timestamp>| Duration::try_from(to?.duration_since(from?)).ok();
        let (queued, ran) =
            (between(Some(build.created_at), build.started_at), between(build.started_at, build.finished_at));
        self.metrics.build_finished(&build.reference.pipeline, label(build.state), queued, ran);
        let hook = self.on_finished.lock().clone();
        if let Some(hook) = hook {
            hook(build);
        }
    }

    pub fn publish_active_builds(&self) {
        self.metrics.builds_active(self.state.lock().active_builds().map(|(pipeline, state)| (pipeline, label(state))));
    }

    /// Waits until `ready` has something. It is asked whenever there may be new work, and every poll interval.
    pub async fn until<T>(&self, mut ready: impl FnMut(&mut TrackerState, Instant) -> Option<T>) -> T {
        loop {
            let work_changed = self.work_changed.notified();
            if let Some(found) = ready(&mut self.state.lock(), Instant::now()) {
                return found;
            }
            work_changed.await;
        }
    }

    pub async fn until_busy(&self) {
        self.until(|state, _| (!state.is_idle()).then_some(())).await;
    }

    /// Sleeps until `intervals` poll intervals after `from`, even if the interval changes meanwhile.
    pub async fn sleep_intervals(&self, from: Instant, intervals: u32) {
        loop {
            let work_changed = self.work_changed.notified();
            tokio::select! {
                () = sleep_until(from + self.interval() * intervals) => return,
                () = work_changed => {}
            }
        }
    }

    /// Waits until the tracker's own pacing allows another request of this kind.
    pub async fn take_turn(&self, pace: Pace) {
        let wait = {
            let state = &mut *self.state.lock();
            state.pacer.reserve(&state.plan, pace, Instant::now())
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }

    pub fn interval(&self) -> Duration {
        self.state.lock().plan.interval
    }
}

fn label(state: State) -> &'static str {
    match state {
        State::Scheduled => "scheduled",
        // It may well be running, and the number of series is bounded.
        State::Running | State::Unconfirmed | State::Unknown => "running",
        State::Blocked => "blocked",
        State::Canceling => "canceling",
        State::Passed => "passed",
        State::PartiallySucceeded => "partially_succeeded",
        State::Failed => "failed",
        State::Canceled => "canceled",
        State::Skipped => "skipped",
        State::ApprovalTimedOut => "approval_timed_out",
        State::Unconfirmable => "unconfirmed",
    }
}
