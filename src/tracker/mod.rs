//! Notices what happens to the builds of one connection, at a cost that does not grow with their number.
//!
//! | list | when | for |
//! |---|---|---|
//! | finished since the last sweep | every poll interval | ends, also those of retries |
//! | created since the last sweep | every second one, while there is a gate | shutting gates |
//! | active | a page every second one, or faster on a large budget | Running, Blocked, reopened builds |
//! | finished in the last minutes | every twelfth | rows that came late |
//! | finished, further back | after a start or an outage | what was missed |
//! | a gate's own builds | every twelfth, gate by gate; before a dependent starts | what the sweeps missed |
//! | one build | when no list explains it | contradictions, deleted builds |
//!
//! While the budget is short and webhooks have proved to cover them, the first and the third list `rest`.
//!
//! Where a provider has no lists of the whole account, `polls` reads each repository in place of the first five.
//!
//! A *finish* is one end of a build; a build that is retried has several. The *owner* of a followed build is the
//! request or watch to wake when it changes. A *feed* is what one watch is told.
//!
//! `state` holds what is known and `schedule` decides what to read next, both without I/O. `tasks`, `walk` and
//! `recheck` send the requests. Nothing here knows Kubernetes.

mod clock;
mod commits;
mod coverage;
mod dedup;
mod ended;
mod feed;
mod followed;
mod orphans;
mod pace;
mod polls;
mod readings;
mod recent;
mod recheck;
mod repositories;
mod reruns;
mod rest;
mod schedule;
mod selector;
mod shared;
mod staleness;
mod state;
mod sweep;
mod tasks;
#[cfg(test)]
pub(crate) mod tests;
mod trouble;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::clock::Clock;
pub(crate) use self::dedup::Finish;
pub(crate) use self::feed::{LastPassed, Resume, View};
pub(crate) use self::followed::{Known, Seen};
use self::pace::Plan;
pub(crate) use self::pace::affordable_interval;
pub(crate) use self::selector::{Filter, Selector, WatchedPipeline};
use self::shared::Shared;
pub(crate) use self::shared::{OnFinished, Wake};
use self::staleness::Source;
use self::state::TrackerState;
use crate::api::{BuildStatus, Key, Owner};
use crate::metrics::ConnectionMetrics;
use crate::provider::{Build, BuildRef, News, Provider, Tracking};

/// The handle of one connection's tracker. Clones share it, and its tasks end when the last one is dropped.
#[derive(Clone)]
pub(crate) struct Tracker {
    shared: Arc<Shared>,
    _tasks: Arc<AbortOnDropHandle<()>>,
}

impl Tracker {
    pub fn spawn(provider: Arc<dyn Provider>, poll_interval: Duration, wake: Wake, metrics: ConnectionMetrics) -> Self {
        let clock = Clock { read: provider.now(), when: Instant::now() };
        let mut state = Mutex::new(TrackerState::new(poll_interval, provider.budget().per_minute(), clock));
        state.get_mut().repositories = (provider.capabilities().tracking == Tracking::Polls).then(Default::default);
        let shared = Arc::new(Shared {
            provider,
            state,
            work_changed: Notify::new(),
            wake,
            on_finished: Mutex::default(),
            metrics,
        });
        let tasks = tokio::spawn(tasks::run(shared.clone()).in_current_span());
        Self { shared, _tasks: Arc::new(AbortOnDropHandle::new(tasks)) }
    }

    pub fn set_poll_interval(&self, poll_interval: Duration) {
        let per_minute = self.shared.provider.budget().per_minute();
        self.shared.update(|state, _| {
            (state.poll_interval, state.plan) =
                (poll_interval, Plan::new(poll_interval, per_minute, state.has_gates()));
            state.effects.notify_tasks = true;
        });
    }

    /// Sets the one hook that is given every finish that is counted.
    pub fn on_finished(&self, hook: OnFinished) {
        *self.shared.on_finished.lock() = Some(hook);
    }

    /// Wakes `owner` whenever this build changes, in place of the one that it followed before. Cheap to repeat.
    pub fn follow(&self, owner: &Owner, known: Known) {
        self.shared.edit(|state, now| state.followed.follow(owner, known, now));
    }

    pub fn unfollow(&self, owner: &Owner) {
        self.shared.edit(|state, _| state.followed.unfollow(owner));
    }

    /// Wakes `request` if the build by which its run has ended seems to have been retried. Cheap to repeat.
    ///
    /// No retry that matters can have finished before `since`. `fresh` is the build if it has just been read. Call this
    /// before [`Self::unfollow`], so that nothing falls between the two.
    pub fn follow_ended(&self, request: &Key, build: &BuildStatus, since: Timestamp, fresh: Option<&Build>) {
        let follow = |state: &mut TrackerState, now| state.follow_ended(request, build, since, fresh, now);
        // Only the time of a fresh read needs the provider's clock.
        if fresh.is_some() { self.shared.update(follow) } else { self.shared.edit(follow) }
    }

    pub fn forget_ended(&self, request: &Key) {
        self.shared.edit(|state, _| state.ended.remove(request));
    }

    /// When that build last seemed to have been retried. Only reading it tells whether it was.
    pub fn suspected_at(&self, request: &Key) -> Option<Instant> {
        self.shared.state.lock().ended.suspected_at(request)
    }

    /// The latest observation of a followed build, if there has been one.
    pub fn seen(&self, id: &str) -> Option<Seen> {
        let state = self.shared.state.lock();
        let entry = state.followed.get(id)?;
        let is_live = !entry.is_gone() && !entry.last_known().state.has_ended();
        let waiting = state.unconfirmed.get(id).filter(|waiting| {
            is_live && waiting.failures > 0 && entry.last_known().seen_at <= Some(waiting.build.seen_at)
        });
        waiting.map(|waiting| Seen::Build(waiting.build.clone())).or_else(|| entry.seen())
    }

    pub fn has_request_for(&self, id: &str) -> bool {
        self.shared.state.lock().followed.get(id).is_some_and(|entry| entry.has_request())
    }

    /// Why changes to a followed build go unnoticed, if they have for a while.
    pub fn trouble(&self, id: &str) -> Option<String> {
        self.shared.state.lock().trouble(id).map(String::from)
    }

    /// Takes the reply to a call about this build, unless something newer is known.
    pub fn observe(&self, build: Build) {
        self.shared.update(|state, now| state.observe(build, Source::Direct, now));
    }

    /// Has a followed build read again soon, because it is known to have changed.
    pub fn look(&self, build: &BuildRef) {
        self.shared.update(|state, now| state.hint(&build.id, now));
    }

    /// Takes an authenticated webhook.
    pub fn deliver(&self, news: News) {
        self.shared.state.lock().coverage.delivered(Instant::now());
        match news {
            News::Build(build) => self.shared.update(|state, now| state.observe(*build, Source::Webhook, now)),
            News::Hint(id) => self.shared.update(|state, now| state.hear_of(&id, now)),
            News::InRepository { repository, id } => self.shared.update(|state, now| {
                state.hear_of(&id, now);
                if let Some(polled) = state.repositories.as_mut().and_then(|all| all.by_name.get_mut(&repository)) {
                    polled.hint(id);
                    (polled.has_news, state.effects.notify_tasks) = (true, true);
                }
            }),
            News::Nothing => {}
        }
    }

    /// If the build of a create that was given up shows up before `until`, cancels it and counts it as a duplicate.
    pub fn cancel_orphan(&self, marker: &str, identity: &str, sent_at: Timestamp, until: Instant) {
        self.shared.edit(|state, now| {
            if until > now {
                state.orphans.expect(marker, identity, sent_at, until);
            }
        });
    }

    /// Waits until a list shows the build of a create that was given up. Waiting does not cancel it.
    pub async fn await_orphan(&self, marker: &str, identity: &str, sent_at: Timestamp) -> Option<Arc<Build>> {
        let mut sighting = self.shared.edit(|state, _| state.orphans.subscribe(marker, identity, sent_at));
        sighting.wait_for(Option::is_some).await.ok()?.clone()
    }

    /// Has the new builds of this pipeline listed for as long as the result is held. Sweeps list them anyway.
    pub fn keep_listing(&self, pipeline: &str) -> Option<Arc<()>> {
        self.shared.state.lock().repositories.as_mut().map(|all| all.hold(pipeline))
    }

    /// Undoes [`Self::cancel_orphan`].
    pub fn spare_orphan(&self, marker: &str) {
        self.shared.edit(|state, _| state.orphans.spare(marker));
    }

    /// Takes an orphan that a search has found, and that the lists may no longer show.
    pub fn found_orphan(&self, build: &Build) {
        self.shared.edit(|state, _| {
            if state.orphans.notice(build) {
                state.effects.orphans.push(build.clone());
            }
        });
    }

    /// Starts a feed for `watch`, in place of any that it has. The watch is woken when its view changes or there is
    /// something to take, but not for the cursor alone.
    pub fn subscribe(&self, watch: &Key, selector: Selector, resume: Resume) {
        self.shared.update(|state, now| state.subscribe(watch, selector, resume, now));
    }

    /// True only for the first watch that asks, so that the steps of a finish are counted in the metrics once.
    pub fn claim_steps(&self, finish: Finish) -> bool {
        self.shared.state.lock().steps.count(finish)
    }

    pub fn unsubscribe(&self, watch: &Key) {
        self.shared.edit(|state, _| state.unsubscribe(watch));
    }

    pub fn view(&self, watch: &Key) -> Option<View> {
        self.shared.state.lock().view(watch, Instant::now())
    }

    /// Has the watch's view worked out anew, because its filter may count fewer builds than it did.
    pub fn reconsider(&self, watch: &Key) {
        self.shared.edit(|state, now| {
            state.feeds.get_mut(watch).into_iter().for_each(|feed| feed.recent.has_changed = true);
            state.choose(now);
        });
    }

    /// Brings a gate's view up to date with what the provider shows from this moment on.
    pub async fn read_gate_now(&self, watch: &Key) -> crate::provider::Result<()> {
        self.shared.read_gate_now(watch).await
    }

    /// Up to `most` matching builds that have ended, each finish once, in no order.
    pub fn take_finished(&self, watch: &Key, most: usize) -> Vec<Arc<Build>> {
        self.shared.state.lock().feeds.get_mut(watch).map(|feed| feed.take(most)).unwrap_or_default()
    }

    /// The ended builds that the watch's survey came across, back to the last that passed. They tell since when a
    /// pipeline has been failing, and get no follow-up.
    pub fn take_history(&self, watch: &Key) -> Vec<Arc<Build>> {
        self.shared.state.lock().feeds.get_mut(watch).map(|feed| feed.take_history()).unwrap_or_default()
    }
}
