//! The tracker's schedule: which list or build to read next, and what each result means for the state.
//!
//! Each kind of work has a `begin_` method that says what to read, and an `end_` method that takes the outcome.
//! `tasks.rs` sends the requests in between. No I/O: the time is an argument.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::clock::before;
use super::feed::{Feed, SurveyState};
use super::followed::Gaps;
use super::staleness::Source;
use super::state::TrackerState;
use super::sweep::{MAX_LAG, Pass, widen};
use crate::api::Owner;
use crate::provider::{Build, BuildRef, Error, ErrorKind, Query, Result, State};

/// When watches need this many different lists, one list of the whole account is tried in their place.
const MANY_SCOPES: usize = 3;
/// The most pages that a survey reads to find a watch's newest build.
const SURVEY_PAGES: u32 = 20;
/// The most pages that it reads to find the last build that passed.
const HISTORY_PAGES: u32 = 3;
/// The most pages that it reads to find a push. If there is none, the branch is taken for one that no push builds.
const PUSH_PAGES: u32 = 5;
/// The same in builds that count for the watch, where repositories are polled: a page there can be full of others.
const PUSH_BUILDS: usize = 500;
/// The pages that a lookback for ended builds may read, however few those are.
const FEW_PAGES: u32 = 5;
/// How long a blocked build that only watches select still counts as active after it was last seen.
const KEEP_BLOCKED_FOR: Duration = Duration::from_secs(24 * 3600);

/// One list, read from the newest build back, that tells the watches within `scope` where they stand.
pub(super) struct Survey {
    pub scope: Query,
    /// Set if one build is to be asked for by number.
    pub number: Option<u64>,
    /// Whether it is a list of the whole account, read in place of several narrower ones.
    is_shared: bool,
    began: Instant,
    /// When the oldest build that it has read so far was created.
    reached: Option<Timestamp>,
}

impl Survey {
    /// Whether this is the feed's own narrowest list, so that its errors and its limits are the feed's.
    fn is_own(&self, feed: &Feed) -> bool {
        !self.is_shared && feed.selector.scope == self.scope && feed.selector.number == self.number
    }

    /// Whether it has all of the feed's builds, and began late enough to count for the feed.
    fn serves(&self, feed: &Feed) -> bool {
        feed.survey_asked <= self.began
            && feed.is_within(&self.scope)
            && self.number.is_none_or(|n| feed.selector.number == Some(n))
    }
}

/// One list of the builds that finished while no sweep ran, read to close the gaps of followed builds.
#[derive(Clone, Copy)]
pub(super) struct Lookback {
    pub pass: Pass,
    /// How far into the past it goes.
    reach: Duration,
    /// How many pages it took, once it has been read.
    pub pages: u32,
}

impl TrackerState {
    /// While nothing is followed, nothing can be missed: a build that is followed later begins with a gap of its own.
    pub fn forget_sweeps_if_idle(&mut self) {
        if self.is_idle() {
            (self.finished, self.created) = Default::default();
        }
    }

    pub fn begin_finished(&mut self, now: Instant) -> Pass {
        let (pass, skipped) = self.finished.begin(&self.clock, self.plan.interval, now);
        if let Some(since) = skipped {
            self.skipped_finishes(since, now);
            self.feeds.values_mut().for_each(|feed| feed.resurvey(now));
        }
        pass
    }

    /// Ends a sweep. If it hit its page limit, the next one still starts from the present, and what was left unread
    /// becomes a gap.
    pub fn end_finished(&mut self, pass: Pass, pages: u32, is_whole: bool, now: Instant) {
        if self.finished.end(pass, pages, &self.clock) {
            self.wake_followers(|_| true);
        }
        if is_whole {
            self.covered(&Query::default(), pass)
        } else {
            self.skipped_finishes(pass.since, now)
        }
        self.effects.notify_tasks = true;
    }

    pub fn fail_finished(&mut self, error: &Error) {
        if self.finished.fail(error) {
            self.wake_followers(|_| true);
        }
    }

    fn skipped_finishes(&mut self, since: Timestamp, now: Instant) {
        self.followed.add_gap_to_all(since, now);
        self.ended.add_gap_to_all(since, now);
        self.feeds.values_mut().for_each(|feed| feed.behind = Some(now));
    }

    pub fn begin_created(&mut self, now: Instant) -> Pass {
        let (pass, skipped) = self.created.begin(&self.clock, 2 * self.plan.interval, now);
        if skipped.is_some() || self.created.done.is_none() {
            // A survey from before the start of this pass may have missed a build.
            let reach = pass.since;
            let clock = self.clock;
            let stale =
                self.feeds.values_mut().filter(|feed| feed.selector.is_gate && clock.at(feed.survey_asked) < reach);
            stale.for_each(|feed| feed.resurvey(now));
        }
        pass
    }

    pub fn end_created(&mut self, pass: Pass, pages: u32, is_whole: bool, now: Instant) {
        self.created.end(pass, pages, &self.clock);
        if !is_whole {
            self.feeds.values_mut().filter(|feed| feed.selector.is_gate).for_each(|feed| feed.resurvey(now));
        }
    }

    /// Records that a complete list has shown every build of `scope` that finished between `pass.since` and
    /// `pass.began`.
    pub fn covered(&mut self, scope: &Query, pass: Pass) {
        if *scope == Query::default() {
            self.followed.covered(pass);
            self.ended.covered(pass);
        }
        for (key, feed) in self.feeds.iter_mut().filter(|(_, feed)| feed.is_within(scope)) {
            let had_trouble = feed.backlog_trouble.is_some();
            feed.covered(pass, &self.clock, Self::oldest_unconfirmed(&self.unconfirmed, feed));
            if had_trouble && feed.backlog_trouble.is_none() {
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
        }
    }

    /// Plans a review: a second pass over the time since `last`, for builds that the list showed too late for the
    /// sweeps.
    pub fn begin_review(&self, last: Instant, now: Instant) -> Pass {
        let in_step = self
            .feeds
            .values()
            .filter(|feed| feed.behind.is_none() && Self::oldest_unconfirmed(&self.unconfirmed, feed).is_none());
        Pass { since: in_step.map(|feed| feed.from).fold(before(self.clock.at(last), MAX_LAG), Ord::min), began: now }
    }

    /// Takes the end of a complete list of active builds. What it left out has probably finished or been deleted.
    pub fn end_active(&mut self, began: Instant, now: Instant) {
        // A build that was heard of just before may not have reached the list yet.
        let Some(heard_by) = began.checked_sub(self.usual_lag()) else { return };
        self.followed.queue_gets_for_unlisted(heard_by, now, now + 2 * self.plan.interval, |id| {
            self.unconfirmed.contains_key(id)
        });
        self.live_builds.retain(|_, seen| {
            if seen.has_finish { now - seen.seen_at < KEEP_BLOCKED_FOR } else { seen.seen_at >= heard_by }
        });
        for (key, feed) in &mut self.feeds {
            if feed.active.extract_if(|id| !self.live_builds.contains_key(id)).count() > 0 {
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
        }
    }

    /// The gaps that the latest sweep did not close, if there are any.
    pub fn gaps(&self) -> Option<Gaps> {
        self.followed.gaps_beyond(self.finished.done?)
    }

    /// Whether a GET for each build that has a gap would take more than `requests`.
    pub fn has_more_gaps_than(&self, requests: u32) -> bool {
        self.gaps().is_some_and(|gaps| gaps.count > requests as usize)
    }

    /// Plans a lookback that goes further back than `last`. If a gap has opened since, it starts short again, since a
    /// short list is likely to close that gap.
    pub fn begin_lookback(&self, gaps: Gaps, last: Option<Lookback>, now: Instant) -> Lookback {
        let last = last.filter(|last| gaps.last_raised <= last.pass.began);
        let reach = widen(last.map(|last| (last.reach, last.pages)));
        let since = before(self.clock.at(now), reach).max(gaps.since);
        Lookback { pass: Pass { since, began: now }, reach, pages: 0 }
    }

    /// Ends a lookback. The builds that still have a gap get a GET each, if that is cheaper than a longer list.
    pub fn end_lookback(&mut self, lookback: Lookback, is_whole: bool, now: Instant) {
        if is_whole {
            self.covered(&Query::default(), lookback.pass);
        }
        let is_cheaper = !is_whole || !self.has_more_gaps_than(2 * lookback.pages);
        if let Some(sweep) = self.finished.done.filter(|_| is_cheaper) {
            self.followed.queue_gets_for_gaps(sweep, now);
            self.effects.notify_tasks = true;
        }
    }

    /// The start of the longest gap of an ended build that the latest sweep did not close.
    pub fn ended_gap(&self) -> Option<Timestamp> {
        self.ended.gap_beyond(self.finished.done?)
    }

    /// Plans a lookback for ended builds that goes further back than `last`. None once they have no gap.
    pub fn begin_ended_lookback(&self, last: Option<Lookback>, now: Instant) -> Option<Lookback> {
        let reach = widen(last.map(|last| (last.reach, last.pages)));
        let since = before(self.clock.at(now), reach).max(self.ended_gap()?);
        Some(Lookback { pass: Pass { since, began: now }, reach, pages: 0 })
    }

    /// Whether such a lookback is still cheaper than having each of those builds read, after this many `pages`.
    pub fn is_ended_lookback_cheaper(&self, pages: u32) -> bool {
        self.ended_gap().is_some() && (pages < FEW_PAGES || self.ended.gap_count() > pages as usize)
    }

    /// Has the request with the longest gap read its build.
    pub fn give_up_ended_gap(&mut self, now: Instant) {
        let request = self.ended_gap().and_then(|_| self.ended.suspect_longest_gap(now));
        self.effects.wakes.extend(request.map(Owner::Request));
    }

    /// Plans a replay: the list of past finishes that catches up the most watches for the fewest requests.
    pub fn begin_replay(&self, now: Instant) -> Option<(Query, Pass)> {
        // The next sweep serves those that are only just behind, and those that came after the last one began.
        let sweep = self.finished.done?;
        let is_due = |feed: &&Feed| feed.has_room() && feed.behind.is_some_and(|since| since <= sweep.began);
        let mut due: Vec<_> = self.feeds.values().filter(is_due).collect();
        // Feeds whose last replay failed go last, so that they hold up no other.
        due.sort_by_key(|feed| (feed.backlog_trouble.is_some(), std::cmp::Reverse(feed.from)));
        let sound = due.iter().filter(|feed| feed.backlog_trouble.is_none());
        if self.are_many(sound.clone().copied()) {
            // Back to the median, so that one watch far behind does not make the whole account's list long.
            return Some((Query::default(), Pass { since: due.get(sound.count() / 2)?.from, began: now }));
        }
        let first = due.first()?;
        let alike = due.iter().filter(|feed| {
            feed.selector.scope == first.selector.scope
                && feed.backlog_trouble.is_some() == first.backlog_trouble.is_some()
        });
        Some((first.selector.scope.clone(), Pass { since: alike.map(|feed| feed.from).min()?, began: now }))
    }

    /// Whether these feeds need so many lists that one of the whole account, if there is one, is tried in their place.
    fn are_many<'a>(&self, feeds: impl Iterator<Item = &'a Feed>) -> bool {
        self.repositories.is_none()
            && feeds.map(|feed| &feed.selector.scope).collect::<HashSet<_>>().len() >= MANY_SCOPES
    }

    pub fn fail_replay(&mut self, scope: &Query, pass: Pass, why: &str) {
        for (key, feed) in &mut self.feeds {
            if feed.behind.is_some() && feed.is_within(scope) && feed.from >= pass.since {
                feed.backlog_trouble = Some(why.into());
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
        }
    }

    pub fn begin_survey(&self, now: Instant) -> Option<Survey> {
        // Wait for a good sweep. It gives the provider's clock, and no build can then fall between the survey and the
        // sweeps.
        self.finished.done.filter(|_| self.finished.error.is_none())?;
        let survey = |scope, number, is_shared| Survey { scope, number, is_shared, began: now, reached: None };
        let untried = self.feeds.values().filter(|feed| feed.survey == SurveyState::Needed { tried_wide: false });
        if self.are_many(untried) {
            return Some(survey(Query::default(), None, true));
        }
        let waiting = self.feeds.values().filter(|feed| feed.survey != SurveyState::Done);
        let feed =
            waiting.min_by_key(|feed| (feed.survey_trouble.is_some(), !feed.selector.is_gate, feed.survey_asked))?;
        Some(survey(feed.selector.scope.clone(), feed.selector.number, false))
    }

    /// Takes one page of a survey, and says whether to read the next.
    pub fn surveyed(&mut self, survey: &mut Survey, builds: Vec<Build>, pages: u32, now: Instant) -> bool {
        survey.reached = builds.iter().map(|build| build.created_at).chain(survey.reached).min();
        if pages == 1 {
            self.feeds.values_mut().filter(|feed| survey.serves(feed)).for_each(|feed| feed.surveyed_that_count = 0);
        }
        if let Some(reached) = survey.reached.filter(|_| survey.number.is_none()) {
            for feed in self.feeds.values_mut().filter(|feed| survey.serves(feed)) {
                feed.was_surveyed_wide = survey.is_shared;
                match feed.survey {
                    SurveyState::Done => feed.recent.listed_back_to(Some(reached)),
                    SurveyState::Needed { .. } => feed.recent.relisted_back_to(reached),
                }
            }
        }
        for build in builds {
            let mut to_confirm = false;
            for (key, feed) in self.feeds.iter_mut().filter(|(_, feed)| survey.serves(feed) && feed.matches(&build)) {
                feed.horizon = None;
                to_confirm |= feed.surveyed(&build);
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
            if to_confirm {
                self.confirm_later(&build, Source::List, now);
            }
            self.observe(build, if survey.number.is_some() { Source::Direct } else { Source::List }, now);
        }
        let is_polled = self.repositories.is_some();
        for feed in self.feeds.values_mut().filter(|feed| survey.is_own(feed) && survey.serves(feed)) {
            let rules_out_a_push =
                if is_polled { feed.surveyed_that_count >= PUSH_BUILDS } else { pages >= PUSH_PAGES };
            if feed.has_survey_matched && rules_out_a_push {
                (feed.survey, feed.survey_trouble) = (SurveyState::Done, None);
                feed.recent.set_may_lack_a_push(false);
            }
        }
        self.choose(now);
        let served = || self.feeds.values().filter(|feed| survey.serves(feed));
        let unsettled: HashSet<_> =
            served().filter(|feed| feed.survey != SurveyState::Done).map(|feed| &feed.selector.scope).collect();
        if survey.is_shared {
            return pages < SURVEY_PAGES && unsettled.len() > 2 * pages as usize;
        }
        let own = || served().filter(|feed| feed.selector.scope == survey.scope);
        (pages < SURVEY_PAGES && unsettled.contains(&survey.scope))
            || (pages < HISTORY_PAGES && own().any(Feed::wants_more_history))
    }

    /// Ends a survey. `outcome` says whether the list was read to its end.
    pub fn end_survey(&mut self, survey: &Survey, outcome: Result<bool>, now: Instant) {
        for (key, feed) in self.feeds.iter_mut().filter(|(_, feed)| survey.serves(feed)) {
            if outcome == Ok(true) {
                feed.recent.listed_back_to(None);
            }
            let is_own = survey.is_own(feed);
            match &outcome {
                _ if feed.survey == SurveyState::Done => {}
                Ok(true) => {
                    (feed.survey, feed.survey_trouble, feed.horizon) = (SurveyState::Done, None, None);
                    feed.recent.set_may_lack_a_push(false);
                }
                Ok(false) if is_own => {
                    feed.recent.set_may_lack_a_push(self.repositories.is_some() && feed.needs_a_push());
                    // A match from before the part that was read may not be the newest, so it is dropped.
                    (feed.survey, feed.survey_trouble, feed.horizon) = (SurveyState::Done, None, survey.reached);
                    if feed.newest.take_if(|(created_at, _)| Some(*created_at) < survey.reached).is_some() {
                        self.followed.unfollow(&Owner::Watch(key.clone()));
                    }
                }
                Err(error) if is_own => {
                    (feed.survey_trouble, feed.survey_asked) = (Some(error.to_string()), now);
                    if error.kind == ErrorKind::NotFound && feed.selector.pipeline.is_some() {
                        feed.name_suspect_since.get_or_insert(now);
                        self.effects.notify_tasks = true;
                    }
                }
                _ => feed.survey = SurveyState::Needed { tried_wide: true },
            }
        }
        self.choose(now);
    }

    /// The next build to confirm. Followed builds go first.
    pub fn take_unconfirmed(&mut self, now: Instant) -> Option<Arc<Build>> {
        let due = self.unconfirmed.iter_mut().filter(|(_, waiting)| waiting.due.is_some_and(|due| due <= now));
        let (_, waiting) = due.min_by_key(|(id, waiting)| (self.followed.get(id).is_none(), waiting.due))?;
        waiting.due = None;
        Some(waiting.build.clone())
    }

    pub fn end_confirm(&mut self, asked: &Arc<Build>, outcome: Result<Build>, now: Instant) {
        let BuildRef { id, .. } = &asked.reference;
        // A reopened build may no longer show how it ended. It is queued again when it next ends.
        let followed = self.followed.get(id).map(|entry| entry.last_known());
        let is_reopened = self.live_builds.get(id.as_str()).is_some_and(|live| live.seen_at > asked.seen_at)
            || followed.is_some_and(|known| known.seen_at > Some(asked.seen_at));
        let is_needed = !is_reopened && (followed.is_some() || self.feeds.values().any(|feed| feed.matches(asked)));
        let Some(waiting) = self.unconfirmed.get_mut(id).filter(|waiting| Arc::ptr_eq(&waiting.build, asked)) else {
            return;
        };
        match outcome {
            Ok(build) if build.state != State::Unconfirmed => {
                // The result keeps the time and the source of the observation that it confirms, so it cannot override a
                // later one.
                let source = waiting.source;
                self.unconfirmed.remove(id);
                self.observe(Build { seen_at: asked.seen_at, ..build }, source, now);
            }
            Err(error) if error.is_final() || !is_needed => {
                self.unconfirmed.remove(id);
                self.followed.suspect(id, now, now + 2 * self.plan.interval);
            }
            _ => {
                waiting.due = Some(now + self.plan.interval * (1 << waiting.failures.min(3)));
                waiting.failures = waiting.failures.saturating_add(1);
                // Wake the owners, so that their status can say that they wait for the confirmation.
                self.effects.wakes.extend(self.followed.get(id).into_iter().flat_map(|entry| &entry.owners).cloned());
            }
        }
    }
}
