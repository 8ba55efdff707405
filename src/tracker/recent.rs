//! A watch's recent builds, from the newest back with none missing. [`commits`] picks the deciding one from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::clock::Clock;
use super::commits;
use super::dedup::Finish;
use super::staleness::{LastKnown, Source, Staleness, as_known, staleness};
use crate::provider::{Build, State};

/// How many builds are kept. Without a push to go by, it takes more of them to tell an old commit from a new one.
const KEPT: usize = 100;
const KEPT_WITHOUT_A_PUSH: usize = 500;
/// How many of the newest keep their meta-data, which can be large. So do those in [`Chosen`].
const KEPT_WHOLE: usize = 5;

/// The order of creation. Whole seconds, then the number, because times can lose their fraction on the way.
type Position = (i64, u64, u32);

fn position(build: &Build) -> Position {
    (build.created_at.as_second(), build.reference.number, Finish::of(build).build)
}

fn start_of(time: Timestamp) -> Position {
    (time.as_second(), 0, 0)
}

#[derive(Default)]
pub(super) struct Recent {
    builds: BTreeMap<Position, Entry>,
    /// Set if builds before this position may be missing. No build from before it is added, since a newer build of its
    /// commit could be among the missing.
    floor: Option<Position>,
    /// The list was cut off before it showed a push, or enough builds to take it that there is none.
    may_lack_a_push: bool,
    pub chosen: Chosen,
    /// Whether `chosen` has to be worked out anew.
    pub has_changed: bool,
}

struct Entry {
    build: Arc<Build>,
    last_finish: Option<Timestamp>,
    changed_at: Instant,
}

/// The builds of a [`commits::Standing`].
#[derive(Clone, Default)]
pub(super) struct Chosen {
    pub anchor: Option<Arc<Build>>,
    pub deciding: Option<Arc<Build>>,
    pub last_passed: Option<Arc<Build>>,
    /// When the commit of the last pass came to the branch.
    pub last_passed_position: Option<crate::api::Position>,
}

impl Recent {
    pub fn has(&self, build: &Build) -> bool {
        self.builds.contains_key(&position(build))
    }

    pub fn floor(&self) -> Option<Timestamp> {
        self.floor.and_then(|(second, ..)| Timestamp::from_second(second).ok())
    }

    pub fn may_lack_a_push(&self) -> bool {
        self.may_lack_a_push
    }

    pub fn set_may_lack_a_push(&mut self, may: bool) {
        self.has_changed |= std::mem::replace(&mut self.may_lack_a_push, may) != may;
    }

    /// The deciding build and the last pass, if they may be green and a push has built their commit. Any other commit need
    /// never have been on the branch.
    pub fn passes_of_pushed_commits(&self) -> Vec<Arc<Build>> {
        let was_pushed = |commit: &str| self.builds.values().any(|it| it.build.is_push && it.build.commit == commit);
        let may_be_green = |state| matches!(state, State::Passed | State::Skipped | State::Blocked);
        let chosen = [&self.chosen.deciding, &self.chosen.last_passed].into_iter().flatten();
        let mut passes: Vec<_> =
            chosen.filter(|it| may_be_green(it.state) && was_pushed(&it.commit)).cloned().collect();
        passes.dedup_by(|one, other| Arc::ptr_eq(one, other));
        passes
    }

    /// Adds `build`, or replaces what is known of it.
    pub fn put(&mut self, build: &Build) {
        let at = position(build);
        let before = self.builds.get(&at);
        if before.is_none() && Some(at) <= self.floor {
            return;
        }
        let mut build = build.clone();
        let last_finish = before.and_then(|before| before.last_finish);
        build.finished_at = as_known(build.finished_at, last_finish);
        let same = before.filter(|it| (it.build.state, it.build.finished_at) == (build.state, build.finished_at));
        let (last_finish, changed_at) =
            (last_finish.max(build.finished_at), same.map_or(build.seen_at, |same| same.changed_at));
        self.builds.insert(at, Entry { build: Arc::new(build), last_finish, changed_at });
        self.has_changed = true;
    }

    /// Takes an observation of a build that nobody follows, unless it is stale or contradicts what is known.
    pub fn consider(&mut self, observed: &Build, source: Source, clock: &Clock) {
        let is_current = self.builds.get(&position(observed)).is_none_or(|known| {
            let Build { state, started_at, finished_at, seen_at, .. } = *known.build;
            let (last_finish, changed_at) = (known.last_finish, known.changed_at);
            let last_known =
                LastKnown { state, started_at, finished_at, last_finish, seen_at: Some(seen_at), changed_at };
            let observed = Build { finished_at: as_known(observed.finished_at, last_finish), ..observed.clone() };
            staleness(&last_known, &observed, source, clock) == Staleness::Current
        });
        if is_current {
            self.put(observed);
        }
    }

    pub fn remove(&mut self, id: &str) {
        self.builds.retain(|_, entry| entry.build.reference.id != id);
        self.has_changed = true;
    }

    /// Records that a list has shown every build back to `time`; with None, every build that there is.
    pub fn listed_back_to(&mut self, time: Option<Timestamp>) {
        self.floor = self.floor.min(time.map(start_of));
    }

    /// The same for a new survey, which also drops the builds before `time`, because some between them may be missing.
    pub fn relisted_back_to(&mut self, time: Timestamp) {
        self.floor = Some(start_of(time));
        self.builds.retain(|at, _| *at > start_of(time));
        self.has_changed = true;
    }

    /// Works out `chosen` from the builds that `counts`, and lets go of what is no longer needed.
    pub fn choose(&mut self, by_pipeline: bool, counts: impl Fn(&Build) -> bool, passes: impl Fn(&Build) -> bool) {
        self.builds.retain(|_, entry| counts(&entry.build));
        let all: Vec<_> = self.builds.values().map(|entry| &entry.build).collect();
        let builds = Vec::from_iter(all.iter().map(|build| &***build));
        let mut standing = commits::standing(&builds, by_pipeline, passes);
        if self.may_lack_a_push {
            standing = standing.without_chosen_commits(&builds);
        }
        let build = |at: Option<usize>| all.get(at?).map(|build| Arc::clone(build));
        self.chosen = Chosen {
            anchor: build(standing.anchor),
            deciding: build(standing.deciding()),
            last_passed: build(standing.last_passed),
            last_passed_position: build(standing.last_passed_anchor).map(|anchor| crate::api::Position {
                second: anchor.created_at.as_second(),
                number: anchor.reference.number,
            }),
        };
        let head = build(standing.head);
        self.trim(head);
        self.has_changed = false;
    }

    fn trim(&mut self, head: Option<Arc<Build>>) {
        let Chosen { anchor, deciding, last_passed, .. } = &self.chosen;
        let needed: Vec<_> = [anchor, deciding, last_passed, &head].into_iter().flatten().collect();
        let is_pushed = anchor.as_ref().is_some_and(|anchor| anchor.is_push);
        let kept = if is_pushed { KEPT } else { KEPT_WITHOUT_A_PUSH };
        // Any build since the last push can come to matter, and so can the push of a commit that is needed.
        let since_push = anchor.as_deref().filter(|_| is_pushed).map(position);
        let mut newer = self.builds.len();
        self.builds.retain(|at, Entry { build, .. }| {
            newer -= 1;
            if newer < KEPT_WHOLE || needed.iter().any(|needed| Arc::ptr_eq(needed, build)) {
                return true;
            }
            // An unconfirmed build keeps its meta-data, because its confirmation starts from this copy.
            if build.state != State::Unconfirmed && !(build.meta_data.is_empty() && build.message.is_empty()) {
                let slim = Arc::make_mut(build);
                (slim.meta_data, slim.message) = Default::default();
            }
            let stays = newer < kept
                || (newer < KEPT_WITHOUT_A_PUSH && since_push.is_some_and(|push| *at > push))
                || (build.is_push && last_passed.as_ref().is_some_and(|it| it.commit == build.commit));
            if !stays {
                self.floor = self.floor.max(Some(*at));
            }
            stays
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::BuildSource;

    fn build(number: u64, origin: BuildSource, commit: u64, state: State) -> Build {
        let mut build =
            Build { is_push: origin == BuildSource::Push, commit: commit.to_string(), ..Build::example(number, state) };
        build.created_at = Timestamp::from_second(number as i64).unwrap();
        build.meta_data.insert("digest".into(), number.to_string());
        build
    }

    fn take(recent: &mut Recent, build: Build) -> [Option<u64>; 2] {
        recent.put(&build);
        recent.choose(false, |_| true, |build| build.state == State::Passed);
        [&recent.chosen.deciding, &recent.chosen.last_passed].map(|it| it.as_ref().map(|it| it.reference.number))
    }

    #[test]
    fn only_a_pushed_commit_that_may_be_green_is_looked_for_on_its_branch() {
        let mut recent = Recent::default();
        for (next, want) in [
            (build(1, BuildSource::Manual, 1, State::Passed), vec![]),
            (build(2, BuildSource::Push, 2, State::Passed), vec![2]),
            (build(3, BuildSource::Schedule, 2, State::Passed), vec![3]),
            (build(4, BuildSource::Push, 4, State::Failed), vec![3]),
        ] {
            take(&mut recent, next);
            assert_eq!(Vec::from_iter(recent.passes_of_pushed_commits().iter().map(|it| it.reference.number)), want);
        }
    }

    #[test]
    fn what_decides_outlasts_any_number_of_other_builds() {
        let mut recent = Recent::default();
        take(&mut recent, build(1, BuildSource::Push, 1, State::Passed));
        for number in 2..=300 {
            take(&mut recent, build(number, BuildSource::Push, number, State::Failed));
        }
        assert!(recent.builds.len() <= KEPT + 1);
        assert_eq!(recent.chosen.last_passed.as_ref().unwrap().meta_data["digest"], "1");
        for number in 301..=1_000 {
            let chosen = take(&mut recent, build(number, BuildSource::Manual, 1, State::Passed));
            assert_eq!(chosen, [Some(300), Some(number)]);
        }
        assert!(recent.builds.len() <= KEPT_WITHOUT_A_PUSH + 2);
        assert!(recent.builds.values().filter(|it| !it.build.meta_data.is_empty()).count() <= KEPT_WHOLE + 1);
    }

    #[test]
    fn a_build_from_beyond_what_was_listed_is_not_taken_for_the_newest() {
        let mut recent = Recent::default();
        take(&mut recent, build(1, BuildSource::Push, 1, State::Passed));
        recent.relisted_back_to(Timestamp::from_second(50).unwrap());
        assert_eq!(take(&mut recent, build(2, BuildSource::Push, 2, State::Passed)), [None, None]);
        recent.listed_back_to(None);
        assert_eq!(take(&mut recent, build(2, BuildSource::Push, 2, State::Passed)), [Some(2), Some(2)]);
    }
}
