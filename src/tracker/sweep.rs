//! Sweeps: lists of the builds that have just finished or been created, and the time from which each is read. All times
//! here are the provider's.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::clock::{Clock, before};
use super::trouble::Trouble;
use crate::provider::Error;

/// How far each sweep reaches back into the one before, because lists lag.
pub(super) const OVERLAP: Duration = Duration::from_secs(20);
/// The overlap after a sweep of several pages. It is shorter, or a busy account would read the same pages again and
/// again.
const BUSY_OVERLAP: Duration = Duration::from_secs(3);
/// The longest that a list may lag without a build being missed: reviews go over this much again.
pub(super) const MAX_LAG: Duration = Duration::from_secs(60);

/// One pass through a list of the builds that finished, or were created, at or after `since`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub since: Timestamp,
    pub began: Instant,
}

/// A list that is read again and again, each time from where the last whole pass began.
#[derive(Default)]
pub(super) struct Sweep {
    /// The last whole pass.
    pub done: Option<Pass>,
    next_since: Option<Timestamp>,
    /// Why the latest pass failed.
    pub error: Option<String>,
    pub trouble: Trouble,
}

impl Sweep {
    /// The next pass, and the start of the gap before it if there is one. After a long break the sweep goes on from
    /// the present, so that catching up never delays it.
    pub fn begin(&self, clock: &Clock, interval: Duration, now: Instant) -> (Pass, Option<Timestamp>) {
        let unbroken = self.done.is_some_and(|done| now - done.began <= MAX_LAG + 2 * interval);
        match self.next_since {
            Some(since) if unbroken => (Pass { since, began: now }, None),
            gap => (Pass { since: before(clock.at(now), OVERLAP), began: now }, gap),
        }
    }

    /// True if that ends a lasting [`Trouble`].
    pub fn end(&mut self, pass: Pass, pages: u32, clock: &Clock) -> bool {
        let began = clock.at(pass.began);
        let since = before(began, if pages > 1 { BUSY_OVERLAP } else { OVERLAP });
        // The start never moves back, unless the provider's clock has: the first pass went by ours.
        let keeps = pass.since > since && pass.since <= before(began, BUSY_OVERLAP);
        (self.done, self.next_since, self.error) = (Some(pass), Some(if keeps { pass.since } else { since }), None);
        std::mem::take(&mut self.trouble).lasting().is_some()
    }

    /// True if that begins or ends a lasting [`Trouble`].
    pub fn fail(&mut self, error: &Error) -> bool {
        self.error = Some(error.to_string());
        self.trouble.note(error)
    }

    pub fn is_sound(&self, within: Duration, now: Instant) -> bool {
        self.error.is_none() && self.done.is_some_and(|done| now - done.began <= within)
    }
}

/// How far back the next lookback goes, given the last one's reach and the pages that it took.
///
/// Nothing records how long the operator was down. That is mostly brief, and a list of finishes always runs up to the
/// present. So each lookback goes several times further than the last, and together they cost little more than the
/// longest.
pub(super) fn widen(last: Option<(Duration, u32)>) -> Duration {
    match last {
        None => 2 * MAX_LAG,
        Some((reach, 0..=1)) => reach.saturating_mul(30),
        Some((reach, _)) => reach.saturating_mul(5),
    }
}
