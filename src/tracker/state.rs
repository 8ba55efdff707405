//! The tracker's state: the last known status of each followed build and each watch's feed, updated from lists, GETs
//! and webhooks. No I/O: the time is an argument.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::clock::{Clock, before};
use super::coverage::Coverage;
use super::dedup::{Dedup, Finish};
use super::ended::{Ended, Judged};
use super::feed::{Feed, Reported, Resume, SurveyState, View};
use super::followed::{Entry, Followed, Known, Seen};
use super::orphans::Orphans;
use super::pace::{Pacer, Plan};
use super::readings::Readings;
use super::recent::Chosen;
use super::repositories::Repositories;
use super::selector::Selector;
use super::staleness::{Source, Staleness, is_over, is_timely, staleness};
use super::sweep::{OVERLAP, Sweep};
use crate::api::{BuildStatus, Key, Owner};
use crate::provider::{Build, BuildRef, State, repository_of};

/// Bounds on what watches can make the tracker hold.
const MAX_LIVE_BUILDS: usize = 50_000;
const MAX_UNCONFIRMED: usize = 5_000;

pub(super) struct TrackerState {
    pub poll_interval: Duration,
    pub plan: Plan,
    pub pacer: Pacer,
    pub clock: Clock,
    /// When the tracker started.
    opened: Instant,
    pub finished: Sweep,
    pub created: Sweep,
    /// When the last whole review began.
    pub reviewed: Option<Instant>,
    pub coverage: Coverage,
    /// The latest time to which a sweep has been put off for webhooks.
    pub rested_until: Option<Instant>,
    /// Set if repositories are polled in place of those two sweeps.
    pub repositories: Option<Repositories>,
    pub followed: Followed,
    pub ended: Ended,
    pub feeds: BTreeMap<Key, Feed>,
    /// The builds that some watch selects and that have not ended.
    pub live_builds: HashMap<Arc<str>, LiveBuild>,
    /// By id, the builds that have ended but whose result has yet to be confirmed.
    pub unconfirmed: HashMap<String, Unconfirmed>,
    pub orphans: Orphans,
    pub readings: Readings,
    /// The finishes that the metrics have counted.
    dedup: Dedup,
    /// The finishes whose steps a watch has counted.
    pub steps: Dedup,
    pub effects: Effects,
}

pub(super) struct LiveBuild {
    pub pipeline: Box<str>,
    pub number: u64,
    pub created_second: Option<i64>,
    pub state: State,
    pub has_finish: bool,
    pub seen_at: Instant,
}

pub(super) struct Unconfirmed {
    pub build: Arc<Build>,
    pub source: Source,
    /// None while it is being confirmed.
    pub due: Option<Instant>,
    pub failures: u32,
}

/// What is to be done once the lock is released.
#[derive(Default)]
pub(super) struct Effects {
    /// The objects to reconcile.
    pub wakes: Vec<Owner>,
    /// The finishes to count, and to hand to the hook.
    pub finishes: Vec<Arc<Build>>,
    /// The orphans that have just been found.
    pub orphans: Vec<Build>,
    /// There may be new work for the tracker's tasks.
    pub notify_tasks: bool,
}

impl TrackerState {
    pub fn new(poll_interval: Duration, per_minute: u32, clock: Clock) -> Self {
        Self {
            poll_interval,
            plan: Plan::new(poll_interval, per_minute, false),
            pacer: Pacer::default(),
            clock,
            opened: clock.when,
            finished: Sweep::default(),
            created: Sweep::default(),
            reviewed: None,
            coverage: Coverage::default(),
            rested_until: None,
            repositories: None,
            followed: Followed::default(),
            ended: Ended::default(),
            feeds: BTreeMap::new(),
            live_builds: HashMap::new(),
            unconfirmed: HashMap::new(),
            orphans: Orphans::default(),
            readings: Readings::default(),
            dedup: Dedup::default(),
            steps: Dedup::default(),
            effects: Effects::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.followed.is_empty() && self.ended.is_empty() && self.feeds.is_empty() && self.orphans.is_empty()
    }

    pub fn has_gates(&self) -> bool {
        self.feeds.values().any(|feed| feed.selector.is_gate)
    }

    /// Takes one observation of any build, and updates the followed builds, the feeds and the orphans from it.
    pub fn observe(&mut self, mut observed: Build, source: Source, now: Instant) {
        if source == Source::Webhook {
            self.coverage.told(&observed, is_timely(&observed, &self.clock), self.clock.at(now), now);
        }
        self.notice_retry(&observed, now);
        let entry = self.followed.get(&observed.reference.id);
        if !entry.is_some_and(|entry| entry.has_request())
            && source != Source::Webhook
            && self.orphans.notice(&observed)
        {
            self.effects.orphans.push(observed.clone());
        }
        let outcome = match entry {
            Some(entry) => {
                entry.align(&mut observed);
                staleness(&entry.last_known(), &observed, source, &self.clock)
            }
            None if source == Source::Webhook && !is_timely(&observed, &self.clock) => Staleness::Stale,
            None => Staleness::Current,
        };
        let known =
            entry.map(Entry::last_known).filter(|known| known.seen_at.is_some() && outcome == Staleness::Current);
        let is_change =
            known.is_some_and(|known| (known.state, known.finished_at) != (observed.state, observed.finished_at));
        let finishes = self.effects.finishes.len();
        if outcome == Staleness::Conflicting {
            self.hint(&observed.reference.id, now);
        }
        // Even a stale row of a list shows a finish that did happen, and watches must hear of every finish.
        if outcome == Staleness::Current || source != Source::Webhook {
            self.offer(&observed, source, outcome == Staleness::Current, now);
        }
        if outcome == Staleness::Current {
            self.accept(&observed, source, now);
        } else if source == Source::Direct {
            self.effects.wakes.extend_from_slice(self.followed.answered(&observed, source, &self.clock));
        }
        if source != Source::Webhook && (is_change || self.effects.finishes.len() > finishes) {
            self.coverage.polled(&observed, now);
        }
    }

    /// How far lists usually lag at most.
    pub fn usual_lag(&self) -> Duration {
        OVERLAP.min(3 * self.plan.interval)
    }

    /// The earliest time whose state a list that is read `at` this moment is likely to show.
    pub fn lagging_since(&self, at: Instant) -> Timestamp {
        before(self.clock.at(at), self.usual_lag())
    }

    fn notice_retry(&mut self, observed: &Build, now: Instant) {
        let suspects = self.ended.notice(observed, self.lagging_since(observed.seen_at), now);
        self.effects.wakes.extend(suspects.into_iter().map(Owner::Request));
    }

    pub fn follow_ended(
        &mut self,
        request: &Key,
        build: &BuildStatus,
        since: Timestamp,
        fresh: Option<&Build>,
        now: Instant,
    ) {
        let Some(judged) = Judged::of(build).filter(|new| self.ended.judged(request) != Some(*new)) else { return };
        // A retry that was over by the time it was noticed was never followed, so its end is counted here.
        if let Some(retried) = fresh.filter(|_| self.ended.has_build(request, &build.id))
            && self.dedup.count(Finish::of(retried))
        {
            self.effects.finishes.push(Arc::new(retried.clone()));
        }
        let seen = self.followed.get(&build.id).and_then(|entry| entry.seen());
        let gap = match (&seen, fresh) {
            (Some(_), _) => self.followed.gap_since(&build.id),
            (None, Some(fresh)) => Some(self.clock.at(fresh.seen_at)),
            (None, None) => build.finished_at.max(Some(since)),
        };
        self.ended.insert(request, judged, gap, now);
        self.repositories.iter_mut().for_each(|all| drop(all.ended.insert(build.id.clone(), (build.into(), now))));
        if let Some(Seen::Build(seen)) = seen {
            self.notice_retry(&seen, now);
        }
    }

    /// Takes a webhook that only names a build.
    pub fn hear_of(&mut self, id: &str, now: Instant) {
        self.hint(id, now);
        let suspects = self.ended.hint(id, self.lagging_since(now), now);
        self.effects.wakes.extend(suspects.into_iter().map(Owner::Request));
    }

    /// Queues an urgent GET of the build with this id, if it is followed.
    pub fn hint(&mut self, id: &str, now: Instant) {
        self.followed.hint(id, now);
        self.effects.notify_tasks |= self.followed.has_hint(id);
    }

    /// Makes a current observation the last known status of a followed build.
    fn accept(&mut self, observed: &Build, source: Source, now: Instant) {
        let id = &observed.reference.id;
        let Some(entry) = self.followed.get(id) else { return };
        let is_new = entry.last_known().finished_at != observed.finished_at || !entry.last_known().state.has_ended();
        // A finish that was already in a status has been counted by an earlier process, unless it came after this one
        // started.
        let counts = entry.has_request() && (is_new || observed.finished_at >= Some(self.clock.at(self.opened)));
        self.effects.wakes.extend_from_slice(self.followed.answered(observed, source, &self.clock));
        if observed.state == State::Unconfirmed {
            self.confirm_later(observed, source, now);
            return;
        }
        self.effects.wakes.extend_from_slice(self.followed.accept(observed));
        if counts && observed.state.has_ended() && self.dedup.count(Finish::of(observed)) {
            self.effects.finishes.push(Arc::new(observed.clone()));
        }
    }

    /// Shows an observation to every watch's feed. `is_current` is false if it is stale or conflicts with what is
    /// known.
    fn offer(&mut self, observed: &Build, source: Source, is_current: bool, now: Instant) {
        let id = observed.reference.id.as_str();
        let followed = self.followed.get(id).map(|entry| entry.seen());
        let is_latest = is_current && self.live_builds.get(id).is_none_or(|known| known.seen_at <= observed.seen_at);
        let is_live = !is_over(observed.state);
        let (mut shared, mut live, mut to_confirm) = (None, None, false);
        for (key, feed) in &mut self.feeds {
            let mut changed = is_latest && !is_live && feed.active.remove(id);
            let is_match = feed.matches(observed);
            changed |= feed.notice(observed, is_match, now);
            self.effects.notify_tasks |= feed.name_suspect_since.is_some();
            // A build that has matched once stays among the recent ones, even if a job rewrites the meta-data that it
            // matched by.
            if feed.recent.has(observed) || (is_match && feed.selector.filter.counts(observed)) {
                match &followed {
                    None => feed.recent.consider(observed, source, &self.clock),
                    Some(_) if is_current => feed.recent.put(observed),
                    Some(_) if feed.recent.has(observed) => {}
                    Some(Some(Seen::Build(known))) => feed.recent.put(known),
                    Some(_) => feed.recent.put(observed),
                }
            }
            if is_match {
                if !feed.selector.is_gate && feed.promote(observed) {
                    self.followed.follow(&Owner::Watch(key.clone()), Known::of(observed), now);
                    changed = true;
                }
                if is_latest
                    && is_live
                    && (self.live_builds.len() < MAX_LIVE_BUILDS || self.live_builds.contains_key(id))
                {
                    let known = || self.live_builds.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
                    changed |= feed.active.insert(Arc::clone(live.get_or_insert_with(known)));
                }
                changed |= feed.confirmed(observed);
                match (feed.wants_finish(observed), observed.state) {
                    (false, _) => {}
                    (true, State::Unconfirmed) if self.unconfirmed.len() >= MAX_UNCONFIRMED => feed.behind = Some(now),
                    (true, State::Unconfirmed) => to_confirm = true,
                    (true, _) => {
                        let build = shared.get_or_insert_with(|| Arc::new(observed.clone()));
                        changed |= feed.push(build.clone(), now);
                    }
                }
            }
            if changed {
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
        }
        if let Some(id) = live {
            let (pipeline, has_finish) = (observed.reference.pipeline.as_str().into(), observed.finished_at.is_some());
            let BuildRef { number, created_second, .. } = observed.reference;
            let (state, seen_at) = (observed.state, observed.seen_at);
            self.live_builds.insert(id, LiveBuild { pipeline, number, created_second, state, has_finish, seen_at });
        } else if is_latest && !is_live {
            self.live_builds.remove(id);
        }
        if to_confirm {
            self.confirm_later(observed, source, now);
        }
        self.effects.finishes.extend(shared.filter(|build| self.dedup.count(Finish::of(build))));
    }

    /// For each feed whose builds have changed, works out the deciding build. A gate then follows that build.
    pub fn choose(&mut self, now: Instant) {
        let mut chosen = Vec::new();
        for (key, feed) in self.feeds.iter_mut().filter(|(_, feed)| feed.recent.has_changed) {
            let owner = Owner::Watch(key.clone());
            self.effects.wakes.extend(feed.choose().then(|| owner.clone()));
            self.effects.notify_tasks |= feed.look_for_older_push(now);
            chosen.push((feed.selector.is_gate.then_some(owner), feed.recent.chosen.clone()));
        }
        for (gate, Chosen { deciding, last_passed, .. }) in chosen {
            match (gate, deciding) {
                (Some(gate), Some(build)) => {
                    let is_new = self.followed.get(&build.reference.id).is_none();
                    self.followed.follow(&gate, Known::of(&build), now);
                    if is_new {
                        self.accept(&build, Source::List, now);
                    }
                }
                (Some(gate), None) => self.followed.unfollow(&gate),
                (None, _) => {}
            }
            if let Some(build) = last_passed.filter(|build| build.state == State::Unconfirmed) {
                self.confirm_later(&build, Source::List, now);
            }
        }
    }

    /// Queues an [`State::Unconfirmed`] build for confirmation, unless a better observation of it is queued already.
    pub fn confirm_later(&mut self, observed: &Build, source: Source, now: Instant) {
        let id = &observed.reference.id;
        let weight = |build: &Build, source| (build.finished_at, source == Source::Direct);
        if self.unconfirmed.get(id).is_none_or(|old| weight(&old.build, old.source) < weight(observed, source)) {
            self.unconfirmed.insert(
                id.clone(),
                Unconfirmed { build: Arc::new(observed.clone()), source, due: Some(now), failures: 0 },
            );
            self.effects.notify_tasks = true;
            // Wake the watches: a gate must not stay green because of the build's previous finish.
            let owners = self.followed.get(id).into_iter().flat_map(|entry| &entry.owners);
            self.effects.wakes.extend(owners.filter(|owner| matches!(owner, Owner::Watch(_))).cloned());
        }
    }

    /// Takes a 404 for a followed build, from a GET that went out at `sent`.
    pub fn missed(&mut self, id: &str, sent: Instant, now: Instant) {
        // A token that has lost the whole account may get 404 for everything.
        if self.finished.error.is_some() || self.finished.done.is_none() {
            return;
        }
        let owners = self.followed.missed(id, sent).to_vec();
        if !owners.is_empty() {
            self.feeds.values_mut().for_each(|feed| feed.recent.remove(id));
        }
        for owner in owners {
            if let (Owner::Watch(key), Some(feed)) = (&owner, self.feeds.get_mut(owner.key())) {
                feed.newest = None;
                feed.resurvey(now);
                self.followed.unfollow(&Owner::Watch(key.clone()));
                self.effects.notify_tasks = true;
            }
            self.effects.wakes.push(owner);
        }
    }

    pub fn subscribe(&mut self, key: &Key, selector: Selector, resume: Resume, now: Instant) {
        self.unsubscribe(key);
        self.dedup.restore(&resume.handled);
        self.feeds.insert(key.clone(), Feed::new(selector, resume, now));
        self.effects.notify_tasks = true;
    }

    pub fn unsubscribe(&mut self, key: &Key) {
        if let Some(feed) = self.feeds.remove(key) {
            self.followed.unfollow(&Owner::Watch(key.clone()));
            for id in feed.active.iter().filter(|id| !self.feeds.values().any(|other| other.active.contains(*id))) {
                self.live_builds.remove(id);
            }
        }
    }

    pub fn view(&self, key: &Key, now: Instant) -> Option<View> {
        let feed = self.feeds.get(key)?;
        let (is_current, trouble) = self.freshness(key, feed, now);
        Some(View {
            build: self.followed.of(&Owner::Watch(key.clone())).and_then(|entry| self.shown(entry)),
            pushed: feed.pushed(),
            last_passed: feed.last_passed(),
            last_passed_position: feed.recent.chosen.last_passed_position,
            left_out: feed.left_out.clone(),
            has_pipeline_changed: feed.has_pipeline_changed,
            is_current,
            trouble,
            horizon: feed.horizon,
            may_lack_a_push: feed.recent.may_lack_a_push(),
            active: feed.active.len(),
            waiting: feed.waiting(),
            cursor: feed.cursor(),
            backlog_trouble: feed.backlog_trouble.clone(),
        })
    }

    /// The build that a watch shows: the one that it follows, or a later finish of it that waits for confirmation.
    fn shown(&self, entry: &Entry) -> Option<Arc<Build>> {
        let waiting = self.unconfirmed.get(&entry.reference().id).map(|waiting| waiting.build.clone());
        match entry.seen() {
            Some(Seen::Build(seen)) => {
                let is_later =
                    |build: &Arc<Build>| build.seen_at >= seen.seen_at && build.finished_at != seen.finished_at;
                waiting.filter(is_later).or(Some(seen))
            }
            _ => waiting,
        }
    }

    /// Whether the build that a watch shows can be relied on. If not, also why, unless the cause is only a short wait.
    fn freshness(&self, key: &Key, feed: &Feed, now: Instant) -> (bool, Option<String>) {
        // A sweep that was put off for webhooks is not late. A gate has no such rest, so it waits for the next sweep.
        let rest = self.rested_until.zip(self.finished.done).filter(|_| !feed.selector.is_gate);
        let rest = rest.map_or(Duration::ZERO, |(until, done)| until.saturating_duration_since(done.began));
        let patience = 4 * self.plan.interval + Duration::from_secs(10) + rest;
        let not_begun = Sweep::default();
        let sweeps = match &self.repositories {
            Some(all) => [Some(all.sweep_of(&feed.selector.scope).unwrap_or(&not_begun)), None],
            None => [Some(&self.finished), feed.selector.is_gate.then_some(&self.created)],
        };
        if let Some(sweep) = sweeps.into_iter().flatten().find(|sweep| !sweep.is_sound(patience, now)) {
            let last = sweep.done.map_or(feed.subscribed, |done| done.began.max(feed.subscribed));
            let why = || sweep.error.clone().unwrap_or_else(|| "the provider has not answered in time".into());
            return (false, (now - last > patience).then(why));
        }
        let entry = self.followed.of(&Owner::Watch(key.clone()));
        let in_question =
            entry.is_some_and(|entry| self.followed.has_hint(&entry.reference().id) || self.shown(entry).is_none());
        if feed.name_suspect_since.is_some() || feed.has_pipeline_changed {
            let has_lasted = feed.name_suspect_since.is_some_and(|since| now - since > patience);
            return (false, has_lasted.then(|| "their pipeline may have been renamed, and cannot be looked up".into()));
        }
        (feed.survey == SurveyState::Done && !in_question, feed.survey_trouble.clone())
    }

    /// Wakes the watches that have become current or ceased to be.
    pub fn wake_changed_watches(&mut self, now: Instant) {
        let reported = |(key, feed): (&Key, &Feed)| {
            let (is_current, trouble) = self.freshness(key, feed, now);
            Reported { is_current, has_trouble: trouble.is_some() }
        };
        let all: Vec<_> = self.feeds.iter().map(reported).collect();
        for ((key, feed), reported) in self.feeds.iter_mut().zip(all) {
            if std::mem::replace(&mut feed.reported, reported) != reported {
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
        }
    }

    /// Why a followed build cannot be seen: the list that would show it fails, or a read that it needs.
    pub fn trouble(&self, id: &str) -> Option<&str> {
        let entry = self.followed.get(id)?;
        let list = match &self.repositories {
            Some(all) => all.by_name.get(&repository_of(&entry.reference().pipeline)).map(|it| &it.sweep),
            None => Some(&self.finished),
        };
        list.and_then(|list| list.trouble.lasting()).or_else(|| entry.trouble.as_ref()?.lasting())
    }

    pub fn wake_followers(&mut self, of: impl Fn(&BuildRef) -> bool) {
        let entries = self.followed.entries().filter(|entry| of(entry.reference()));
        self.effects.wakes.extend(entries.flat_map(|entry| &entry.owners).cloned());
    }

    /// The pipeline and state of each build that has not ended.
    pub fn active_builds(&self) -> impl Iterator<Item = (&str, State)> {
        let followed = self.followed.entries().filter(|entry| !entry.is_gone());
        let followed = followed.map(|entry| (entry.reference().pipeline.as_str(), entry.last_known().state));
        let live = self.live_builds.iter().filter(|(id, _)| self.followed.get(id).is_none());
        followed.chain(live.map(|(_, seen)| (&*seen.pipeline, seen.state))).filter(|(_, state)| !is_over(*state))
    }

    /// The earliest finish that a feed wants and that waits to be confirmed.
    pub fn oldest_unconfirmed(unconfirmed: &HashMap<String, Unconfirmed>, feed: &Feed) -> Option<Timestamp> {
        let held = unconfirmed.values().map(|waiting| &waiting.build);
        held.filter(|build| feed.wants_finish(build) && feed.matches(build)).filter_map(|build| build.finished_at).min()
    }
}
