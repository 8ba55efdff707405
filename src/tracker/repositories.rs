//! The repositories that are polled, at a provider that has no list of the whole account. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::sweep::Sweep;
use crate::provider::{BuildRef, Query, repository_of};

/// How soon after one poll a webhook can bring the next.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
/// Polls cost no budget, but a provider limits them too. This makes 750 a minute.
const REQUEST_GAP: Duration = Duration::from_millis(80);
const BURST: u32 = 10;
/// The most builds of one repository that wait to be read because of a hint.
const MAX_HINTS: usize = 1_000;

#[derive(Default)]
pub(super) struct Repositories {
    /// Those in use, by their names in lower case.
    pub by_name: BTreeMap<String, Repository>,
    /// When it was last worked out which those are.
    pub listed_at: Option<Instant>,
    /// By id, the builds of ended runs that a retry would reopen, and when each was last seen.
    pub ended: HashMap<String, (BuildRef, Instant)>,
    /// Repositories in which a build is waited for, for as long as somebody holds the value.
    pub awaited: HashMap<String, Weak<()>>,
    paced_until: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Repository {
    pub sweep: Sweep,
    /// When its latest poll began.
    pub began: Option<Instant>,
    pub is_under_way: bool,
    /// A webhook has told of a change since then.
    pub has_news: bool,
    /// Polls in a row that have failed.
    pub failures: u32,
    /// By id, when each build that is waited on was last seen.
    pub seen_at: HashMap<String, Instant>,
    /// The ids of builds that are said to have changed, for the next polls.
    pub hinted: BTreeSet<String>,
    /// Whether its list goes on beyond what the latest poll read.
    pub has_unread_pages: bool,
    /// When the provider was last asked which of its builds run again.
    pub reruns_listed_at: Option<Instant>,
}

impl Repository {
    pub fn hint(&mut self, id: String) {
        if self.hinted.len() < MAX_HINTS {
            self.hinted.insert(id);
        }
    }

    /// None while a poll is under way.
    pub fn due_at(&self, interval: Duration, now: Instant) -> Option<Instant> {
        let gap = match self.failures {
            0 if self.has_news => interval.min(SHORTEST_GAP),
            failures => interval * failures.clamp(1, 4),
        };
        (!self.is_under_way).then(|| self.began.map_or(now, |began| began + gap))
    }
}

/// The repository that has all builds of a watch's scope.
pub(super) fn of_scope(scope: &Query) -> String {
    repository_of(scope.pipeline.as_ref().or(scope.repository.as_ref()).map_or("", String::as_str))
}

impl Repositories {
    pub fn sweep_of(&self, scope: &Query) -> Option<&Sweep> {
        self.by_name.get(&of_scope(scope)).map(|repository| &repository.sweep)
    }

    pub fn hold(&mut self, pipeline: &str) -> Arc<()> {
        let weak = self.awaited.entry(repository_of(pipeline)).or_default();
        let held = weak.upgrade().unwrap_or_default();
        *weak = Arc::downgrade(&held);
        held
    }

    /// Reserves the next request of a poll, and says how long it has to wait.
    pub fn reserve(&mut self, now: Instant) -> Duration {
        let until = *self.paced_until.insert(self.paced_until.map_or(now, |until| until.max(now)) + REQUEST_GAP);
        (until - now).saturating_sub(REQUEST_GAP * BURST)
    }
}
