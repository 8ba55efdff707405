//! The second way to notice changes, in place of the sweeps: for a provider that lists builds only by repository and in
//! the order of their creation, but charges nothing for an answer that has not changed.
//!
//! | read | when | for |
//! |---|---|---|
//! | a repository's first page | every poll interval, and after a webhook | new builds, and every change to a recent one |
//! | further pages | back to the last poll, and while they have several live builds | the same |
//! | a *straggler*: a live build, or a gate's, that those pages lack | in the same poll | long builds, deleted ones |
//! | a build that a webhook or `reruns` has named, and those pages lack | in the same poll, for watches | re-runs of old builds |
//! | an ended run's build that no page has | one every poll interval, in turn | retries |
//!
//! Each repository is polled by itself, so one that fails or hangs holds up no other.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::feed::{Feed, SurveyState};
use super::repositories::{Repositories, of_scope};
use super::shared::Shared;
use super::staleness::Source;
use super::state::TrackerState;
use super::sweep::Pass;
use super::walk::unreserved;
use crate::api::Owner;
use crate::provider::{Build, BuildRef, ErrorKind, Polled, Query, Result, repository_of};
use crate::transport::{Claim, Class};

const MAX_PAGES: u32 = 20;
/// Each new build changes every page, so a page is read only if it is likely to spare this many reads of stragglers.
const WORTH_A_PAGE: usize = 4;
/// The most stragglers that one poll reads, and the most hinted builds. More take turns.
const MAX_STRAGGLERS: usize = 10;
/// Poll intervals between two reads of an ended run's build, if there are few.
const ENDED_EVERY: u32 = 12;

/// One poll of one repository.
struct Poll {
    repository: String,
    pass: Pass,
    /// Whether some time before `pass.since` has gone unpolled.
    follows_a_gap: bool,
    watched: Vec<Query>,
    /// The builds that are waited on and that it has not seen yet.
    unseen: Vec<BuildRef>,
    /// The ids of other builds that may have changed, and that it has not seen yet.
    hinted: BTreeSet<String>,
    /// Whether the list goes on after the last page that it has read.
    has_unread_pages: bool,
}

/// Whether to read the page after one whose builds were created from `oldest` to `newest`, for the sake of `unseen`.
fn is_next_page_worth_it(unseen: &[BuildRef], oldest: Timestamp, newest: Timestamp) -> bool {
    let (oldest, span) = (oldest.as_second(), newest.as_second() - oldest.as_second() + 1);
    let is_near = |build: &&BuildRef| build.created_second.is_some_and(|at| (oldest - 2 * span..=oldest).contains(&at));
    unseen.iter().filter(is_near).count() >= WORTH_A_PAGE
}

impl TrackerState {
    fn repositories(&mut self) -> &mut Repositories {
        self.repositories.get_or_insert_default()
    }

    /// When [`Self::begin_polls`] may next have something to do. None while nothing is followed.
    fn next_poll(&self, now: Instant) -> Option<Instant> {
        let (all, interval) = (self.repositories.as_ref()?, self.plan.interval);
        if self.feeds.values().any(|feed| all.sweep_of(&feed.selector.scope).is_none()) {
            return Some(now);
        }
        let relist =
            (!self.is_idle() || !all.by_name.is_empty()).then(|| all.listed_at.map_or(now, |at| at + interval));
        all.by_name.values().filter_map(|repository| repository.due_at(interval, now)).chain(relist).min()
    }

    /// Each repository in use, with its builds that are waited on: the followed ones, and the live ones of watches.
    fn in_use(&mut self) -> BTreeMap<String, Vec<BuildRef>> {
        let followed = self.followed.entries().filter(|entry| !entry.is_gone()).map(|entry| entry.reference().clone());
        let live =
            self.live_builds.iter().filter(|(id, _)| self.followed.get(id).is_none()).map(|(id, live)| BuildRef {
                id: id.to_string(),
                pipeline: live.pipeline.to_string(),
                number: live.number,
                created_second: live.created_second,
            });
        let mut in_use = BTreeMap::<_, Vec<_>>::new();
        followed.chain(live).for_each(|build| in_use.entry(repository_of(&build.pipeline)).or_default().push(build));

        let all = self.repositories.get_or_insert_default();
        all.ended.retain(|id, _| self.ended.has_id(id));
        all.awaited.retain(|_, held| held.strong_count() > 0);
        let pipelines: HashSet<_> = all.ended.values().map(|(build, _)| &build.pipeline).collect();
        let others = pipelines.into_iter().map(|pipeline| repository_of(pipeline)).chain(all.awaited.keys().cloned());
        for name in others.chain(self.feeds.values().map(|feed| of_scope(&feed.selector.scope))) {
            in_use.entry(name).or_default();
        }
        in_use
    }

    fn begin_polls(&mut self, now: Instant) -> Vec<Poll> {
        let (in_use, interval, mut polls) = (self.in_use(), self.plan.interval, Vec::new());
        let all = self.repositories.get_or_insert_default();
        all.by_name.retain(|name, repository| in_use.contains_key(name) || repository.is_under_way);
        all.listed_at = Some(now);
        for (name, unseen) in in_use {
            let repository = all.by_name.entry(name.clone()).or_default();
            if repository.due_at(interval, now).is_none_or(|due| due > now) {
                continue;
            }
            (repository.began, repository.is_under_way, repository.has_news) = (Some(now), true, false);
            let ids: HashSet<_> = unseen.iter().map(|build| &build.id).collect();
            repository.seen_at.retain(|id, _| ids.contains(id));
            let (pass, gap) = repository.sweep.begin(&self.clock, interval, now);
            let scopes = self.feeds.values().map(|feed| &feed.selector.scope).filter(|scope| of_scope(scope) == name);
            let watched: Vec<_> = scopes.cloned().collect::<HashSet<_>>().into_iter().collect();
            let mut hinted = std::mem::take(&mut repository.hinted);
            hinted.retain(|id| !watched.is_empty() && !ids.contains(id));
            let follows_a_gap = gap.is_some();
            polls.push(Poll {
                repository: name,
                pass,
                follows_a_gap,
                watched,
                unseen,
                hinted,
                has_unread_pages: false,
            });
        }
        polls
    }

    fn take_polled(&mut self, poll: &mut Poll, builds: Vec<Build>, source: Source, now: Instant) {
        let ids: HashSet<_> = builds.iter().map(|build| &build.reference.id).collect();
        let all = self.repositories();
        for id in &ids {
            all.ended.get_mut(*id).into_iter().for_each(|(_, seen_at)| *seen_at = now);
        }
        poll.hinted.retain(|id| !ids.contains(id));
        let seen = poll.unseen.extract_if(.., |build| ids.contains(&build.id)).map(|build| (build.id, poll.pass.began));
        all.by_name.entry(poll.repository.clone()).or_default().seen_at.extend(seen);
        builds.into_iter().for_each(|build| self.observe(build, source, now));
    }

    /// For watches that a poll could not show all of their builds. A survey fails in the same way, and tells them why.
    fn survey_again(&mut self, scopes: &HashSet<Query>, now: Instant) {
        let surveyed = self.feeds.values_mut().filter(|feed| feed.survey == SurveyState::Done);
        surveyed.filter(|feed| scopes.contains(&feed.selector.scope)).for_each(|feed| feed.resurvey(now));
    }

    /// Those of the poll's unseen and hinted builds whose turn it is.
    fn stragglers(&mut self, poll: &mut Poll, now: Instant) -> Vec<BuildRef> {
        // One that has stopped to wait for a maintainer may do so for weeks, and there may be hundreds.
        let has_stopped = |build: &mut BuildRef| {
            self.followed.get(&build.id).is_none()
                && self.live_builds.get(&*build.id).is_none_or(|live| live.has_finish)
        };
        for build in poll.unseen.extract_if(.., has_stopped).collect::<Vec<_>>() {
            self.forget_live(&build.id);
        }
        // A new build may be in no list yet, and not be found by itself either.
        let listed_by = self.lagging_since(now).as_second();
        poll.unseen.retain(|build| build.created_second.is_none_or(|created| created < listed_by));
        let seen_at = &self.repositories().by_name.entry(poll.repository.clone()).or_default().seen_at;
        poll.unseen.sort_by_key(|build| seen_at.get(&build.id).copied());
        let hinted = std::iter::from_fn(|| poll.hinted.pop_first()).take(MAX_STRAGGLERS).map(|id| BuildRef {
            id,
            pipeline: poll.repository.clone(),
            number: 0,
            created_second: None,
        });
        poll.unseen.iter().take(MAX_STRAGGLERS).cloned().chain(hinted).collect()
    }

    fn forget_live(&mut self, id: &str) {
        self.live_builds.remove(id);
        for (key, feed) in &mut self.feeds {
            self.effects.wakes.extend(feed.active.remove(id).then(|| Owner::Watch(key.clone())));
        }
    }

    /// Takes a 404 for a straggler, from a read that went out at `sent`.
    fn straggler_is_missing(&mut self, poll: &mut Poll, id: &str, sent: Instant, now: Instant) {
        poll.unseen.retain(|build| build.id != id);
        if self.followed.get(id).is_none() {
            self.feeds.values_mut().for_each(|feed| feed.recent.remove(id));
        }
        self.forget_live(id);
        self.missed(id, sent, now);
    }

    /// Takes the end of a poll's pages: how many there were, and whether they reached back to the poll before.
    fn end_pages(&mut self, poll: &Poll, outcome: &Result<(u32, bool)>, now: Instant) {
        let (clock, pass) = (self.clock, poll.pass);
        let repository = self.repositories().by_name.entry(poll.repository.clone()).or_default();
        let is_first = repository.sweep.done.is_none();
        let (has_trouble_changed, has_missed_builds) = match outcome {
            Ok((pages, is_whole)) => {
                (repository.failures, repository.has_unread_pages) = (0, poll.has_unread_pages);
                (repository.sweep.end(pass, *pages, &clock), poll.follows_a_gap || !is_whole)
            }
            Err(error) => {
                repository.failures = repository.failures.saturating_add(1);
                // A new survey fails in the same way, and has the watch look its pipeline up again.
                (repository.sweep.fail(error), error.is_final() && repository.failures == 1)
            }
        };
        if has_trouble_changed {
            self.wake_followers(|build| repository_of(&build.pipeline) == poll.repository);
        }
        for feed in self.feeds.values_mut().filter(|feed| of_scope(&feed.selector.scope) == poll.repository) {
            if has_missed_builds || (is_first && outcome.is_ok() && clock.at(feed.survey_asked) < pass.since) {
                feed.resurvey(now);
                feed.behind = Some(now);
            }
        }
        // The provider has answered, which is what surveys and replays wait for.
        if !outcome.as_ref().is_err_and(|error| !error.is_final()) {
            self.finished.done = self.finished.done.filter(|done| done.began > pass.began).or(Some(pass));
        }
        self.effects.notify_tasks = true;
    }

    /// Moves the cursors of the repository's watches on, as far as all of its live builds have been seen.
    fn end_poll(&mut self, poll: &Poll) {
        let repository = self.repositories().by_name.entry(poll.repository.clone()).or_default();
        repository.is_under_way = false;
        poll.hinted.iter().for_each(|id| repository.hint(id.clone()));
        let seen_at = poll.unseen.iter().map(|build| repository.seen_at.get(&build.id).copied());
        let began = seen_at.chain([Some(poll.pass.began)]).min().flatten();
        let Some(began) = began.filter(|_| repository.failures == 0) else { return };
        let is_in_step = |feed: &&mut Feed| feed.behind.is_none() && poll.watched.contains(&feed.selector.scope);
        for feed in self.feeds.values_mut().filter(is_in_step) {
            feed.covered(
                Pass { since: feed.from, began },
                &self.clock,
                Self::oldest_unconfirmed(&self.unconfirmed, feed),
            );
        }
    }

    /// The ended run's build that has gone unseen for longest, if that is long enough.
    fn take_quietest_ended(&mut self, now: Instant) -> Option<BuildRef> {
        let quiet_for = self.plan.interval * ENDED_EVERY;
        let quietest = self.repositories().ended.values_mut().min_by_key(|(_, seen_at)| *seen_at);
        let (build, seen_at) = quietest.filter(|(_, seen_at)| now - *seen_at >= quiet_for)?;
        *seen_at = now;
        Some(build.clone())
    }
}

impl Shared {
    pub(super) async fn poll_repositories(&self) {
        let mut under_way = FuturesUnordered::new();
        loop {
            let (work_changed, now) = (self.work_changed.notified(), Instant::now());
            let next = self.state.lock().next_poll(now);
            if next.is_some_and(|next| next <= now) {
                under_way.extend(self.update(TrackerState::begin_polls).into_iter().map(|poll| self.poll(poll)));
                continue;
            }
            tokio::select! {
                Some(()) = under_way.next() => {}
                () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
                () = work_changed => {}
            }
        }
    }

    async fn poll(&self, mut poll: Poll) {
        let claim = Claim::new(Class::Track, "");
        let outcome = self.read_pages(&claim, &mut poll).await;
        if let Err(error) = &outcome {
            tracing::warn!(repository = poll.repository, %error, "cannot list builds; trying again");
        }
        self.update(|state, now| state.end_pages(&poll, &outcome, now));
        // If the repository is gone, this is how its builds are found to be.
        if !outcome.is_err_and(|error| !error.is_final()) {
            for build in self.update(|state, now| state.stragglers(&mut poll, now)) {
                self.take_poll_turn().await;
                let sent = Instant::now();
                match self.provider.get(&claim, &build).await {
                    Ok(found) => {
                        self.update(|state, now| state.take_polled(&mut poll, vec![found], Source::Direct, now))
                    }
                    Err(error) if error.kind == ErrorKind::NotFound => {
                        self.update(|state, now| state.straggler_is_missing(&mut poll, &build.id, sent, now));
                    }
                    Err(error) => self.read_failed(&build, &error),
                }
            }
        }
        self.update(|state, _| state.end_poll(&poll));
    }

    async fn read_pages(&self, claim: &Claim, poll: &mut Poll) -> Result<(u32, bool)> {
        let mut is_whole = false;
        for number in 1..=MAX_PAGES {
            self.take_poll_turn().await;
            let Polled { builds, incomplete, more_before } =
                self.provider.poll(claim, &poll.repository, number, &poll.watched).await?;
            poll.has_unread_pages = more_before.is_some();
            self.update(|state, now| {
                state.survey_again(&incomplete, now);
                state.take_polled(poll, builds, Source::List, now);
            });
            let Some((oldest, newest)) = more_before else { return Ok((number, true)) };
            is_whole = oldest < poll.pass.since;
            if is_whole && !is_next_page_worth_it(&poll.unseen, oldest, newest) {
                return Ok((number, true));
            }
        }
        Ok((MAX_PAGES, is_whole))
    }

    pub(super) async fn take_poll_turn(&self) {
        let wait: Duration = self.state.lock().repositories().reserve(Instant::now());
        sleep(wait).await;
    }

    /// A retry does not move a build up its list, so those of ended runs that no page has are read in turn.
    pub(super) async fn reread_ended(&self) {
        loop {
            let build = self.until(TrackerState::take_quietest_ended).await;
            match self.provider.get(&unreserved(), &build).await {
                Ok(found) => self.update(|state, now| state.observe(found, Source::Direct, now)),
                Err(error) if error.is_final() => drop(self.state.lock().repositories().ended.remove(&build.id)),
                Err(error) => self.read_failed(&build, &error),
            }
            self.sleep_intervals(Instant::now(), 1).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The page that was read has the builds from 1,000 to 1,100.
    #[test]
    fn a_page_is_read_only_for_several_builds_that_it_is_likely_to_have() {
        let time = |second| Timestamp::from_second(second).unwrap();
        for (case, created, want) in [
            ("nothing is missing", &[][..], false),
            ("a few stragglers", &[990, 980, 970], false),
            ("many on the next page", &[1_000, 980, 950, 900], true),
            ("many, far down the list", &[10, 20, 30, 40, 50], false),
            ("many that the list does not show yet", &[1_101, 1_102, 1_103, 1_104], false),
        ] {
            let build = |at: &i64| BuildRef {
                created_second: Some(*at),
                ..Build::example(1, crate::provider::State::Running).reference
            };
            let unseen: Vec<_> = created.iter().map(build).collect();
            assert_eq!(is_next_page_worth_it(&unseen, time(1_000), time(1_100)), want, "{case}");
        }
    }
}
