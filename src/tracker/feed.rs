//! A watch's feed: the queue of finished builds that it has yet to take, and the build that its status shows.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::clock::{Clock, before};
use super::dedup::Finish;
use super::readings::LastReading;
use super::recent::{Chosen, Recent};
use super::selector::Selector;
use super::staleness::is_over;
use super::sweep::{MAX_LAG, Pass};
use crate::provider::{Build, Query, State};

/// The most finishes that wait for one watch. Further ones are dropped, and listed again once it has taken half.
pub(super) const MAX_QUEUED: usize = 4_000;

/// Where a watch's feed begins.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resume {
    /// Finishes from this time on, by the provider's clock, are wanted.
    pub cursor: Timestamp,
    /// The finishes from the cursor on that the watch has handled already.
    pub handled: HashSet<Finish>,
}

/// What the tracker knows for one watch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    /// For a gate, the build that decides it; for an observer, the matching build that was created last. It can be
    /// [`State::Unconfirmed`], and can lack its meta-data.
    pub build: Option<Arc<Build>>,
    /// The commit that was pushed last, if a push builds the branch.
    pub pushed: Option<String>,
    pub last_passed: LastPassed,
    /// When the commit of that build came to the branch.
    pub last_passed_position: Option<crate::api::Position>,
    /// The sources, such as a pull request, of builds that match the watch in all but their source.
    pub left_out: BTreeSet<&'static str>,
    /// The pipeline's name has come to mean something else. Look it up and subscribe again.
    pub has_pipeline_changed: bool,
    /// Whether `build` can be relied on now.
    pub is_current: bool,
    /// Why it cannot, unless the cause is only a short wait.
    pub trouble: Option<String>,
    /// Set if there was no match among the builds back to this time, and older ones were not looked at.
    pub horizon: Option<Timestamp>,
    /// The last push may be before that time, so that a build of a chosen commit cannot be placed.
    pub may_lack_a_push: bool,
    /// How many matching builds have not ended.
    pub active: usize,
    /// How many finishes wait to be taken.
    pub waiting: usize,
    /// Every finish before this time has been taken.
    pub cursor: Timestamp,
    /// Why the builds that finished earlier cannot be listed.
    pub backlog_trouble: Option<String>,
}

/// A watch's last pass: going by commit from new to old, the first whose newest ended build passed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum LastPassed {
    #[default]
    NotKnownYet,
    /// It can lack its meta-data.
    Is(Arc<Build>),
    /// There is none among the builds from this time on; or none at all.
    NoneSince(Option<Timestamp>),
}

/// Orders builds by creation.
pub(super) type Rank = (Timestamp, u64);

fn rank(build: &Build) -> Rank {
    (build.created_at, build.reference.number)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SurveyState {
    /// The newest build is not known. A list of the whole account is tried once, since it may serve many watches.
    Needed {
        tried_wide: bool,
    },
    Done,
}

/// Whether a watch was current when it was last woken, so that it is woken again only if that changes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Reported {
    pub is_current: bool,
    pub has_trouble: bool,
}

pub(super) struct Feed {
    pub selector: Selector,
    /// Finishes from here on are wanted, unless they are in `handled`.
    pub from: Timestamp,
    handled: HashSet<Finish>,
    queue: VecDeque<Arc<Build>>,
    /// Since when the feed has lacked finishes that the sweeps will not bring. A replay lists them.
    pub behind: Option<Instant>,
    pub backlog_trouble: Option<String>,
    /// The ids of the matching builds that have not ended.
    pub active: HashSet<Arc<str>>,
    /// The rank of the newest build that an observer has matched.
    pub newest: Option<Rank>,
    pub recent: Recent,
    pub left_out: BTreeSet<&'static str>,
    /// Since when there has been a sign that the pipeline was renamed or replaced. A new lookup of its name clears it.
    pub name_suspect_since: Option<Instant>,
    /// The pipeline names and ids that have been such a sign, so that each causes one lookup only.
    odd_names: HashSet<(String, Option<String>)>,
    pub has_pipeline_changed: bool,
    /// When a gate was last read again.
    pub read_at: Instant,
    pub last_reading: LastReading,
    pub survey: SurveyState,
    /// Whether the survey has come across a matching build.
    pub has_survey_matched: bool,
    /// How many of those count in deciding which commit is green.
    pub surveyed_that_count: usize,
    /// Whether its last survey was of the whole account, which may have shown few of its builds.
    pub was_surveyed_wide: bool,
    /// Only a survey that began after this counts.
    pub survey_asked: Instant,
    pub subscribed: Instant,
    pub survey_trouble: Option<String>,
    pub horizon: Option<Timestamp>,
    /// Builds that ended before the feed began, back to each pipeline's last pass.
    history: Vec<Arc<Build>>,
    last_passes: HashMap<String, Rank>,
    /// Builds that join the history once they are confirmed.
    awaited: HashSet<String>,
    pub reported: Reported,
}

impl Feed {
    pub fn new(selector: Selector, resume: Resume, now: Instant) -> Self {
        Self {
            selector,
            from: resume.cursor,
            handled: resume.handled,
            queue: VecDeque::new(),
            behind: Some(now),
            backlog_trouble: None,
            active: HashSet::new(),
            newest: None,
            recent: Recent::default(),
            left_out: BTreeSet::new(),
            name_suspect_since: None,
            odd_names: HashSet::new(),
            has_pipeline_changed: false,
            read_at: now,
            last_reading: LastReading::default(),
            has_survey_matched: false,
            surveyed_that_count: 0,
            was_surveyed_wide: false,
            survey: SurveyState::Needed { tried_wide: false },
            survey_asked: now,
            subscribed: now,
            survey_trouble: None,
            horizon: None,
            history: Vec::new(),
            last_passes: HashMap::new(),
            awaited: HashSet::new(),
            reported: Reported::default(),
        }
    }

    pub fn matches(&self, build: &Build) -> bool {
        self.selector.filter.matches(build)
    }

    /// Checks any build, matching or not, for a sign of a rename and for a source that the watch leaves out. True if
    /// the watch's view has changed.
    pub fn notice(&mut self, build: &Build, is_match: bool, now: Instant) -> bool {
        if self.selector.pipeline.as_ref().is_some_and(|watched| watched.is_contradicted_by(build))
            && self.odd_names.insert((build.reference.pipeline.clone(), build.pipeline_id.clone()))
        {
            self.name_suspect_since = Some(now);
        }
        !is_match && self.selector.filter.left_out(build).is_some_and(|source| self.left_out.insert(source))
    }

    /// Works out the deciding build and the last pass again. True if either has changed.
    pub fn choose(&mut self) -> bool {
        let outline = |recent: &Recent| {
            let builds = [&recent.chosen.deciding, &recent.chosen.last_passed];
            builds.map(|build| build.as_deref().map(|build| (Finish::of(build), build.state, build.is_off_branch)))
        };
        let (before, filter) = (outline(&self.recent), &self.selector.filter);
        let by_pipeline = self.selector.scope.pipeline.is_none();
        self.recent.choose(by_pipeline, |build| filter.counts(build), |build| filter.passes(build));
        outline(&self.recent) != before
    }

    pub fn is_green(&self) -> bool {
        self.recent.chosen.deciding.as_ref().is_some_and(|build| self.selector.filter.passes(build))
    }

    pub fn pushed(&self) -> Option<String> {
        let anchor = self.recent.chosen.anchor.as_ref().filter(|anchor| anchor.is_push);
        anchor.map(|anchor| anchor.commit.clone())
    }

    pub fn last_passed(&self) -> LastPassed {
        match &self.recent.chosen.last_passed {
            _ if self.survey != SurveyState::Done => LastPassed::NotKnownYet,
            Some(build) if build.state == State::Unconfirmed => LastPassed::NotKnownYet,
            Some(build) => LastPassed::Is(build.clone()),
            None => LastPassed::NoneSince(self.recent.floor()),
        }
    }

    /// Whether a list of `scope` has all of this feed's builds.
    pub fn is_within(&self, scope: &Query) -> bool {
        *scope == Query::default() || *scope == self.selector.scope
    }

    /// Records `build` as the newest match if it is, and says whether it is.
    pub fn promote(&mut self, build: &Build) -> bool {
        // Whole seconds, then the number: times can lose their fraction on the way.
        let coarse = |(created_at, number): Rank| (created_at.as_second(), number);
        let is_newer = Some(coarse(rank(build))) > self.newest.map(coarse) && Some(build.created_at) >= self.horizon;
        if is_newer {
            self.newest = Some(rank(build));
        }
        is_newer
    }

    pub fn wants_finish(&self, build: &Build) -> bool {
        let finish = Finish::of(build);
        is_over(build.state) && !finish.is_before(self.from) && !self.handled.contains(&finish)
    }

    /// Queues a finish. If the queue is full, the feed falls behind and this returns false.
    pub fn push(&mut self, build: Arc<Build>, now: Instant) -> bool {
        if self.queue.len() >= MAX_QUEUED {
            self.behind = Some(now);
            return false;
        }
        self.handled.insert(Finish::of(&build));
        self.queue.push_back(build);
        true
    }

    pub fn take(&mut self, most: usize) -> Vec<Arc<Build>> {
        self.queue.drain(..most.min(self.queue.len())).collect()
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    pub fn has_room(&self) -> bool {
        self.queue.len() <= MAX_QUEUED / 2
    }

    pub fn cursor(&self) -> Timestamp {
        self.queue.iter().filter_map(|build| build.finished_at).fold(self.from, Ord::min)
    }

    /// Moves the cursor on after a complete pass through the finished builds, but not past `held`, the oldest finish
    /// that waits for confirmation.
    pub fn covered(&mut self, pass: Pass, clock: &Clock, held: Option<Timestamp>) {
        let settled = before(clock.at(pass.began), MAX_LAG);
        if before(self.from, MAX_LAG) > clock.read {
            // The provider's clock has been set back.
            self.from = before(clock.read, MAX_LAG);
        }
        if pass.since <= self.from && self.behind.is_none_or(|since| since <= pass.began) {
            (self.behind, self.backlog_trouble) = (None, None);
            self.from = self.from.max(held.map_or(settled, |held| held.min(settled)));
            self.handled.retain(|finish| !finish.is_before(self.from));
        }
    }

    pub fn resurvey(&mut self, now: Instant) {
        (self.survey, self.survey_asked) = (SurveyState::Needed { tried_wide: false }, now);
        self.has_survey_matched = false;
    }

    /// Asks for a survey of its own if a gate is shut by a commit that seems never to have been pushed, and the push may
    /// only be older than what a wide survey has shown. True if it has asked.
    pub fn look_for_older_push(&mut self, now: Instant) -> bool {
        let Chosen { anchor, deciding, .. } = &self.recent.chosen;
        let is_unpushed = anchor.as_ref().zip(deciding.as_ref()).is_some_and(|(anchor, it)| anchor.commit != it.commit);
        let may_lack_it = self.was_surveyed_wide && self.survey == SurveyState::Done && self.recent.floor().is_some();
        let looks = self.selector.is_gate && is_unpushed && may_lack_it;
        if looks {
            self.resurvey(now);
            (self.survey, self.was_surveyed_wide) = (SurveyState::Needed { tried_wide: true }, false);
        }
        looks
    }

    /// False for a watch of one commit, one build or many pipelines.
    fn orders_commits(&self) -> bool {
        let Selector { scope, number, .. } = &self.selector;
        scope.commit.is_none() && number.is_none() && scope.pipeline.is_some()
    }

    /// Whether the last push, if there is one, tells which commit the watch speaks for.
    pub fn needs_a_push(&self) -> bool {
        self.orders_commits() && self.selector.filter.counts_pushes()
    }

    /// Takes a matching build from a survey, which goes from new to old. True if it has to be confirmed first.
    pub fn surveyed(&mut self, build: &Build) -> bool {
        // The survey must reach the last push, since any later build may be of an older commit.
        let counts = self.selector.filter.counts(build);
        self.surveyed_that_count += usize::from(counts);
        if (build.is_push && counts) || !self.orders_commits() {
            (self.survey, self.survey_trouble) = (SurveyState::Done, None);
            self.recent.set_may_lack_a_push(false);
        }
        self.has_survey_matched = true;
        let pipeline = &build.reference.pipeline;
        if !is_over(build.state) || self.last_passes.get(pipeline).is_some_and(|pass| *pass >= rank(build)) {
            return false;
        }
        if matches!(build.state, State::Passed | State::Unconfirmed) {
            self.last_passes.insert(pipeline.clone(), rank(build));
        }
        if build.state == State::Unconfirmed {
            self.awaited.insert(build.reference.id.clone());
            return true;
        }
        self.history.push(Arc::new(build.clone()));
        false
    }

    /// Adds `build` to the history if it was waited for.
    pub fn confirmed(&mut self, build: &Build) -> bool {
        let was_awaited = build.state.has_ended() && self.awaited.remove(&build.reference.id);
        if was_awaited {
            self.history.push(Arc::new(build.clone()));
        }
        was_awaited
    }

    pub fn wants_more_history(&self) -> bool {
        self.selector.scope.pipeline.is_none()
            || self.last_passes.is_empty()
            || self.recent.chosen.last_passed.is_none()
    }

    pub fn take_history(&mut self) -> Vec<Arc<Build>> {
        std::mem::take(&mut self.history)
    }
}
