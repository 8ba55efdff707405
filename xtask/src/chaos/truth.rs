//! What a gate on main should have said at any moment, from the simulator's record alone.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use kiteline_sim::{Build, BuildId, JobState, Source, State};

use super::dialect::HEAD;

/// How long a new build stays out of lists.
pub const LIST_LAG: Duration = Duration::from_secs(2);

/// Whether this build counts for a gate on main.
pub fn counts(build: &Build) -> bool {
    build.branch == "main" && build.pull_request.is_none() && build.git_tag.is_none() && build.commit != HEAD
}

pub fn had_passed(build: &Build, at: Instant) -> bool {
    build.history.iter().rfind(|change| change.at <= at).is_some_and(|change| change.state == State::Passed)
}

/// Whether it stood passed at some moment of `span`.
pub fn had_passed_during(build: &Build, span: &RangeInclusive<Instant>) -> bool {
    let changes = build.history.iter().map(|change| change.at).filter(|at| span.contains(at));
    changes.chain([*span.start()]).any(|at| had_passed(build, at))
}

/// Which attempts at its only job it stood passed with, at some moment of `span`. A build that is reopened without a new
/// attempt passes with the same one again.
pub fn attempts_passed_during(build: &Build, span: &RangeInclusive<Instant>) -> Vec<usize> {
    let mut attempts = build.jobs.iter().filter(|job| job.state == JobState::Passed).map(|job| job.attempt);
    let (mut attempt, mut found) = (None, Vec::new());
    for (index, pass) in build.history.iter().enumerate().filter(|(_, change)| change.state == State::Passed) {
        attempt = attempts.next().or(attempt);
        let has_lasted = build.history.get(index + 1).is_none_or(|next| next.at > *span.start());
        found.extend(attempt.filter(|_| pass.at <= *span.end() && has_lasted));
    }
    found
}

/// Whether it had passed by then, even if it was retried afterwards.
pub fn had_ever_passed(build: &Build, at: Instant) -> bool {
    build.history.iter().any(|change| change.at <= at && change.state == State::Passed)
}

fn is_push(build: &Build) -> bool {
    build.source == Source::Push && build.rebuilt_from.is_none()
}

/// The builds of one pipeline that count, oldest first, each with the moment from which lists showed it.
pub struct Main<'a>(Vec<(&'a Build, Instant)>);

impl<'a> Main<'a> {
    pub fn of(pipeline: &str, builds: &'a [Build], revealed: &BTreeMap<BuildId, Instant>) -> Self {
        let listed = |build: &'a Build| (build, revealed.get(&build.id).copied().unwrap_or(build.created + LIST_LAG));
        Self(builds.iter().filter(|build| build.pipeline == pipeline && counts(build)).map(listed).collect())
    }

    pub fn builds(&self) -> impl Iterator<Item = &'a Build> {
        self.0.iter().map(|(build, _)| *build)
    }

    pub fn build(&self, number: Option<u64>) -> Option<&'a Build> {
        self.builds().find(|build| Some(build.number) == number)
    }

    /// The numbers of the builds that the pushes of this commit had started by then.
    pub fn pushes_of(&self, commit: &str, at: Instant) -> Vec<u64> {
        let pushes = self.builds().filter(|build| is_push(build) && build.commit == commit && build.created <= at);
        pushes.map(|build| build.number).collect()
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.0.iter().any(|(build, _)| build.commit == commit)
    }

    /// The build that decides in the end: the newest of the commit that was pushed last.
    pub fn deciding(&self) -> Option<&'a Build> {
        deciding(self.builds().collect())
    }

    /// Whether at some moment of `span` this commit was the one pushed last, and its newest build had passed.
    ///
    /// Nobody has to know of a build that lists do not show yet, but a webhook or a read by number may tell of it.
    pub fn was_green(&self, commit: &str, span: &RangeInclusive<Instant>) -> bool {
        let changes = self.0.iter().flat_map(|(build, listed)| build.history.iter().map(|it| it.at).chain([*listed]));
        changes.chain([*span.start()]).filter(|at| span.contains(at)).any(|at| {
            [false, true].into_iter().any(|knows_unlisted| {
                let is_known = |build: &Build, listed: Instant| {
                    listed <= at || (knows_unlisted && build.commit == commit && build.created <= at)
                };
                let known = self.0.iter().filter(|(build, listed)| is_known(build, *listed));
                let newest = deciding(known.map(|(build, _)| *build).collect());
                newest.is_some_and(|build| build.commit == commit && had_passed(build, at))
            })
        })
    }
}

fn deciding(builds: Vec<&Build>) -> Option<&Build> {
    let pushed = builds.iter().rfind(|build| is_push(build))?;
    builds.iter().rfind(|build| build.commit == pushed.commit).copied()
}
