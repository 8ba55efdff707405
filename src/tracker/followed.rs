//! The builds that requests and watches follow: the last known status of each, and what has yet to be read of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::clock::Clock;
use super::staleness::{LastKnown, Source, as_known, is_over};
use super::sweep::Pass;
use super::trouble::Trouble;
use crate::api::Owner;
use crate::provider::{Build, BuildRef, Error, State};

/// What is known of a build when following it begins, usually from its owner's status.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Known {
    pub reference: BuildRef,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub state: State,
}

impl Known {
    pub fn of(build: &Build) -> Self {
        let Build { reference, created_at, finished_at, state, .. } = build;
        Self { reference: reference.clone(), created_at: *created_at, finished_at: *finished_at, state: *state }
    }
}

/// What the tracker has last seen of a followed build.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Seen {
    /// [`State::Unconfirmed`] only once an attempt to confirm it has left it so. While it is scheduled or running, it
    /// has no meta-data and no message.
    Build(Arc<Build>),
    Gone,
}

#[derive(Default)]
pub(super) struct Followed {
    entries: HashMap<Arc<str>, Entry>,
    by_owner: HashMap<Owner, Arc<str>>,
    /// The builds that may have finished while no sweep ran. Empty except after a start or an outage.
    gaps: HashMap<Arc<str>, Gap>,
    /// The builds that no list accounts for, so that each needs a GET.
    gets: HashMap<Arc<str>, QueuedGet>,
}

pub(super) struct Entry {
    pub owners: Vec<Owner>,
    record: Record,
    last_finish: Option<Timestamp>,
    changed_at: Instant,
    /// How many times in a row the provider has said that there is no such build.
    misses: u8,
    /// Set while reads of it fail. Boxed, since few of thousands have one.
    pub trouble: Option<Box<Trouble>>,
}

enum Record {
    Stored(Box<Known>),
    Seen(Arc<Build>),
}

/// A time in which a followed build may have finished without the tracker seeing it.
struct Gap {
    /// The earliest that such a finish can be.
    since: Timestamp,
    raised: Instant,
}

struct QueuedGet {
    /// When it was queued. Any reply that shows the build, to a request sent since, makes the GET needless.
    asked: Instant,
    due: Instant,
    /// Set if the build is known to have changed. Such a GET goes first.
    urgent: bool,
}

/// A summary of all the gaps that reach back before the sweeps.
#[derive(Clone, Copy)]
pub(super) struct Gaps {
    pub count: usize,
    /// The earliest that any such finish can be.
    pub since: Timestamp,
    pub last_raised: Instant,
}

/// One answer of 404 may be a pipeline that was renamed a moment ago, or a replica that lags.
const MISSES_UNTIL_GONE: u8 = 2;

impl Entry {
    pub fn reference(&self) -> &BuildRef {
        match &self.record {
            Record::Stored(known) => &known.reference,
            Record::Seen(build) => &build.reference,
        }
    }

    pub fn last_known(&self) -> LastKnown {
        let (state, started_at, finished_at, seen_at) = match &self.record {
            Record::Stored(known) => (known.state, None, known.finished_at, None),
            Record::Seen(build) => (build.state, build.started_at, build.finished_at, Some(build.seen_at)),
        };
        LastKnown {
            state,
            started_at,
            finished_at,
            last_finish: self.last_finish,
            seen_at,
            changed_at: self.changed_at,
        }
    }

    pub fn seen(&self) -> Option<Seen> {
        match &self.record {
            _ if self.is_gone() => Some(Seen::Gone),
            Record::Stored(_) => None,
            Record::Seen(build) => Some(Seen::Build(build.clone())),
        }
    }

    pub fn is_gone(&self) -> bool {
        self.misses >= MISSES_UNTIL_GONE
    }

    pub fn has_request(&self) -> bool {
        self.owners.iter().any(|owner| matches!(owner, Owner::Request(_)))
    }

    /// Where `observed` has a known time with more or less precision, gives it the known one. See [`as_known`].
    pub fn align(&self, observed: &mut Build) {
        observed.finished_at = as_known(observed.finished_at, self.last_finish);
        if let Record::Seen(known) = &self.record {
            observed.started_at = as_known(observed.started_at, known.started_at);
            observed.created_at =
                as_known(Some(observed.created_at), Some(known.created_at)).unwrap_or(observed.created_at);
        }
    }

    fn last_heard(&self) -> Instant {
        self.last_known().seen_at.unwrap_or(self.changed_at)
    }

    fn belongs_in_active_list(&self) -> bool {
        let last_known = self.last_known();
        last_known.finished_at.is_none() && !is_over(last_known.state)
    }
}

impl Followed {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(id)
    }

    pub fn of(&self, owner: &Owner) -> Option<&Entry> {
        self.entries.get(self.by_owner.get(owner)?)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn follow(&mut self, owner: &Owner, known: Known, now: Instant) {
        if self.by_owner.get(owner).is_some_and(|id| **id == *known.reference.id) {
            return;
        }
        self.unfollow(owner);
        let id = self.id(&known.reference.id).unwrap_or_else(|| known.reference.id.as_str().into());
        self.by_owner.insert(owner.clone(), id.clone());
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.owners.push(owner.clone());
            return;
        }
        let last_finish = known.finished_at;
        self.gaps.insert(id.clone(), Gap { since: last_finish.unwrap_or(known.created_at), raised: now });
        let record = Record::Stored(Box::new(known));
        let owners = vec![owner.clone()];
        self.entries.insert(id, Entry { owners, record, last_finish, changed_at: now, misses: 0, trouble: None });
    }

    pub fn unfollow(&mut self, owner: &Owner) {
        let Some(id) = self.by_owner.remove(owner) else { return };
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.owners.retain(|other| other != owner);
        if entry.owners.is_empty() {
            self.entries.remove(&id);
            self.gaps.remove(&id);
            self.gets.remove(&id);
        }
    }

    /// Makes `observed` the last known status, and returns the owners to wake if it has changed.
    pub fn accept(&mut self, observed: &Build) -> &[Owner] {
        let Some(entry) = self.entries.get_mut(observed.reference.id.as_str()) else { return &[] };
        let mut observed = observed.clone();
        if matches!(observed.state, State::Scheduled | State::Running) {
            (observed.meta_data, observed.message) = Default::default();
        }
        let before = entry.last_known();
        if (before.state, before.finished_at) != (observed.state, observed.finished_at) {
            entry.changed_at = observed.seen_at;
        }
        let is_news =
            entry.is_gone() || !matches!(&entry.record, Record::Seen(known) if shown(known) == shown(&observed));
        entry.last_finish = entry.last_finish.max(observed.finished_at);
        (entry.record, entry.misses) = (Record::Seen(Arc::new(observed)), 0);
        if is_news { &entry.owners } else { &[] }
    }

    /// Drops a GET that was queued before this observation was made, and shortens the build's gap to the time since.
    /// Returns the owners to wake if that ends a lasting [`Trouble`].
    pub fn answered(&mut self, observed: &Build, source: Source, clock: &Clock) -> &[Owner] {
        let id = observed.reference.id.as_str();
        if source == Source::Webhook {
            return &[];
        }
        if self.gets.get(id).is_some_and(|queued| queued.asked <= observed.seen_at) {
            self.gets.remove(id);
        }
        if let Some(gap) = self.gaps.get_mut(id) {
            gap.since = gap.since.max(clock.at(observed.seen_at));
        }
        let Some(entry) = self.entries.get_mut(id) else { return &[] };
        if entry.trouble.take().is_some_and(|trouble| trouble.lasting().is_some()) { &entry.owners } else { &[] }
    }

    /// Returns the owners to wake if this failure begins or ends a lasting [`Trouble`].
    pub fn read_failed(&mut self, id: &str, error: &Error) -> &[Owner] {
        let Some(entry) = self.entries.get_mut(id) else { return &[] };
        if entry.trouble.get_or_insert_default().note(error) { &entry.owners } else { &[] }
    }

    /// The provider has no such build. Returns the owners, once that is certain.
    pub fn missed(&mut self, id: &str, sent: Instant) -> &[Owner] {
        let Some(entry) = self.entries.get_mut(id).filter(|entry| entry.last_heard() <= sent) else { return &[] };
        entry.misses = entry.misses.saturating_add(1);
        if !entry.is_gone() {
            return &[];
        }
        self.gets.remove(id);
        self.gaps.remove(id);
        &entry.owners
    }

    /// Queues an urgent GET, because the build has changed.
    pub fn hint(&mut self, id: &str, now: Instant) {
        if let Some(id) = self.id(id) {
            let queued = self.gets.entry(id).or_insert(QueuedGet { asked: now, due: now, urgent: true });
            *queued = QueuedGet { asked: now, due: queued.due.min(now), urgent: true };
        }
    }

    /// Queues a GET for `due`, because the build may have changed. A list that shows it before then cancels the GET.
    pub fn suspect(&mut self, id: &str, now: Instant, due: Instant) {
        if let Some(id) = self.id(id) {
            self.gets.entry(id).or_insert(QueuedGet { asked: now, due, urgent: false });
        }
    }

    pub fn has_hint(&self, id: &str) -> bool {
        self.gets.get(id).is_some_and(|queued| queued.urgent)
    }

    /// Queues a GET for each build that a complete list of active builds left out, unless it was seen since `heard_by`.
    /// Most have just finished, so the GETs wait until `due` for the next sweep to show that.
    pub fn queue_gets_for_unlisted(
        &mut self,
        heard_by: Instant,
        now: Instant,
        due: Instant,
        is_explained: impl Fn(&str) -> bool,
    ) {
        for (id, entry) in self.entries.iter().filter(|(id, _)| !is_explained(id)) {
            if entry.belongs_in_active_list() && !entry.is_gone() && entry.last_heard() < heard_by {
                self.gets.entry(id.clone()).or_insert(QueuedGet { asked: now, due, urgent: false });
            }
        }
    }

    /// Queues a GET for the one build that has been in no list for longest. A blocked or ended build can be cancelled
    /// or deleted without showing up in any.
    pub fn queue_get_for_quietest(&mut self, quiet_for: Duration, now: Instant) {
        let quiet = self.entries.iter().filter(|(_, entry)| {
            !entry.belongs_in_active_list() && !entry.is_gone() && now - entry.last_heard() >= quiet_for
        });
        if let Some((id, _)) = quiet.min_by_key(|(_, entry)| entry.last_heard()) {
            self.gets.entry(id.clone()).or_insert(QueuedGet { asked: now, due: now, urgent: false });
        }
    }

    pub fn has_get_due(&self, now: Instant) -> bool {
        self.gets.values().any(|queued| queued.due <= now)
    }

    /// The build to GET now. It stays queued, and is due again at `retry` if the GET fails.
    pub fn take_due_get(&mut self, now: Instant, retry: Instant) -> Option<BuildRef> {
        let due = self.gets.iter_mut().filter(|(_, queued)| queued.due <= now);
        let (id, queued) = due.min_by_key(|(_, queued)| (!queued.urgent, queued.due))?;
        queued.due = retry;
        Some(self.entries.get(id)?.reference().clone())
    }

    /// Gives every build a gap, because the sweeps have left out the time from `since` on.
    pub fn add_gap_to_all(&mut self, since: Timestamp, now: Instant) {
        for (id, _) in self.entries.iter().filter(|(_, entry)| !entry.is_gone()) {
            let gap = self.gaps.entry(id.clone()).or_insert(Gap { since, raised: now });
            *gap = Gap { since: gap.since.min(since), raised: now };
        }
    }

    /// The time from which this build may have finished unseen.
    pub fn gap_since(&self, id: &str) -> Option<Timestamp> {
        Some(self.gaps.get(id)?.since)
    }

    /// Closes the gaps that a complete pass through the account's finished builds covers.
    pub fn covered(&mut self, pass: Pass) {
        self.gaps.retain(|_, gap| gap.since < pass.since || gap.raised > pass.began);
        self.gaps.shrink_to_fit();
    }

    /// The gaps that reach further back than `sweep` did.
    pub fn gaps_beyond(&self, sweep: Pass) -> Option<Gaps> {
        let beyond = self.gaps.values().filter(|gap| gap.is_beyond(sweep));
        beyond.map(|gap| Gaps { count: 1, since: gap.since, last_raised: gap.raised }).reduce(|a, b| Gaps {
            count: a.count + b.count,
            since: a.since.min(b.since),
            last_raised: a.last_raised.max(b.last_raised),
        })
    }

    /// Replaces each gap that reaches further back than `sweep` with a GET of its build.
    pub fn queue_gets_for_gaps(&mut self, sweep: Pass, now: Instant) {
        for (id, _) in self.gaps.extract_if(|_, gap| gap.is_beyond(sweep)) {
            self.gets.entry(id).or_insert(QueuedGet { asked: now, due: now, urgent: false });
        }
    }

    /// The one copy of an id that all the maps share.
    fn id(&self, id: &str) -> Option<Arc<str>> {
        self.entries.get_key_value(id).map(|(id, _)| id.clone())
    }
}

impl Gap {
    fn is_beyond(&self, sweep: Pass) -> bool {
        self.since < sweep.since && self.raised <= sweep.began
    }
}

/// The fields that an owner shows or acts on. A change to any other wakes nobody.
fn shown(build: &Build) -> impl PartialEq {
    let Build { reference, url, state, state_text, branch, commit, started_at, finished_at, .. } = build;
    (
        reference,
        url,
        state,
        state_text,
        branch,
        commit,
        started_at,
        finished_at,
        &build.approvals_mark,
        &build.meta_data,
        build.is_off_branch,
    )
}
