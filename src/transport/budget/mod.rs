//! Shares a provider's rate limit among all who use one connection.
//!
//! `ledger` decides, from `window` (how much) and `queue` (for whom). This file adds the lock, the clock and the waking.

mod ledger;
mod queue;
#[cfg(test)]
mod tests;
mod window;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use ledger::{Grant, Ledger};
use queue::Ticket;
pub(crate) use window::Quota;

/// The longest wait that a provider is believed, so that one wild header cannot stop a connection for good.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(300);

/// What a request is for, most urgent first. No class starves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    /// Noticing that builds have changed. Only this class can use the reserve.
    Track,
    /// Stopping a build.
    Cancel,
    /// Starting a build.
    Create,
    /// Annotations, artifacts and logs.
    FollowUp,
}

/// Who asks for a permit, and what for. Within a class, tenants take turns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    class: Class,
    tenant: Arc<str>,
}

impl Claim {
    /// A claim for `tenant`, which in the operator is a namespace.
    pub fn new(class: Class, tenant: &str) -> Self {
        Self { class, tenant: tenant.into() }
    }

    /// What the request is for.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Who asks.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }
}

/// The requests that one connection may send. Clones share it.
///
/// A third of a minute's requests can go at once. The rest are spread over the minute, so that whoever comes
/// late waits seconds for a turn and not for the next minute.
#[derive(Clone)]
pub(crate) struct Budget(Arc<Shared>);

struct Shared {
    epoch: Instant,
    state: Mutex<State>,
    /// Tells the timer that its deadline may have moved.
    changed: Notify,
}

struct State {
    ledger: Ledger,
    wakers: HashMap<Ticket, oneshot::Sender<Grant>>,
    /// One task sleeps for all waiters, and only while there are any.
    timer: Option<tokio::task::JoinHandle<()>>,
}

impl Budget {
    /// A budget of `per_minute` requests, until a cap or the provider says otherwise.
    pub fn new(per_minute: u32) -> Self {
        let state = State { ledger: Ledger::new(per_minute), wakers: HashMap::new(), timer: None };
        Self(Arc::new(Shared { epoch: Instant::now(), state: Mutex::new(state), changed: Notify::new() }))
    }

    /// Waits for this claim's turn. Dropping the future gives up its place, and loses nothing.
    pub async fn acquire(&self, claim: Claim) -> Permit {
        loop {
            let (waker, granted) = oneshot::channel();
            let ticket = self.update(|state, _| {
                let ticket = state.ledger.queue.push(&claim);
                state.wakers.insert(ticket, waker);
                ticket
            });
            let mut place = Place { budget: self, claim: &claim, ticket, granted };
            self.start_timer();
            if let Ok(grant) = (&mut place.granted).await {
                return Permit { budget: self.clone(), claim: claim.clone(), grant, usage: Usage::Unused };
            }
        }
    }

    /// The requests a minute that the budget allows at present.
    pub fn per_minute(&self) -> u32 {
        self.0.state.lock().ledger.per_minute()
    }

    /// The requests left in the current window.
    pub fn remaining(&self) -> u32 {
        self.update(|state, _| state.ledger.remaining())
    }

    /// How many claims wait for their turn.
    pub fn waiting(&self) -> usize {
        self.0.state.lock().wakers.len()
    }

    /// Caps the rate, though never above what the provider grants. `None` means 90% of that grant.
    pub fn set_cap(&self, per_minute: Option<u32>) {
        self.update(|state, _| state.ledger.set_cap(per_minute));
    }

    /// Keeps `per_minute` permits for [`Class::Track`], spread through each window; at most two thirds of the
    /// budget. What tracking leaves unused goes to the others.
    pub fn reserve_for_tracking(&self, per_minute: u32) {
        self.update(|state, _| state.ledger.reserve = per_minute);
    }

    /// For how long the provider would refuse even a request that has a permit.
    pub(super) fn closed_for(&self) -> Option<Duration> {
        self.update(|state, now| state.ledger.closed_for(now))
    }

    /// Makes a change, then hands out every permit that is due.
    fn update<T>(&self, change: impl FnOnce(&mut State, Duration) -> T) -> T {
        let mut state = self.0.state.lock();
        let now = self.0.epoch.elapsed();
        state.ledger.advance(now);
        let result = change(&mut state, now);
        state.dispatch(now);
        if state.timer.is_some() {
            self.0.changed.notify_one();
        }
        result
    }

    fn start_timer(&self) {
        let mut state = self.0.state.lock();
        if !state.wakers.is_empty() && state.timer.as_ref().is_none_or(|timer| timer.is_finished()) {
            state.timer = Some(tokio::spawn(self.clone().keep_time()));
        }
    }

    async fn keep_time(self) {
        while let Some(due) = self.tick() {
            // Either way it is time to look again.
            let _ = tokio::time::timeout_at(self.0.epoch + due, self.0.changed.notified()).await;
        }
    }

    fn tick(&self) -> Option<Duration> {
        let mut state = self.0.state.lock();
        let now = self.0.epoch.elapsed();
        state.ledger.advance(now);
        state.dispatch(now);
        let due = state.ledger.next_due(now);
        if due.is_none() {
            state.timer = None;
        }
        due
    }
}

impl State {
    fn dispatch(&mut self, now: Duration) {
        while let Some((ticket, grant)) = self.ledger.grant(now) {
            if self.wakers.remove(&ticket).is_none_or(|waker| waker.send(grant).is_err()) {
                self.ledger.give_back(grant);
            }
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("per_minute", &self.per_minute()).finish_non_exhaustive()
    }
}

/// A waiter's place in the queue.
struct Place<'a> {
    budget: &'a Budget,
    claim: &'a Claim,
    ticket: Ticket,
    granted: oneshot::Receiver<Grant>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.budget.update(|state, _| {
            if state.wakers.remove(&self.ticket).is_some() {
                state.ledger.queue.remove(self.claim, self.ticket);
            } else if let Ok(grant) = self.granted.try_recv() {
                state.ledger.give_back(grant);
            }
        });
    }
}

/// The right to send one request. It counts against every window for as long as it is held, and dropping it
/// unused gives it back.
#[derive(Debug)]
#[must_use]
pub(crate) struct Permit {
    budget: Budget,
    claim: Claim,
    grant: Grant,
    usage: Usage,
}

#[derive(Debug)]
enum Usage {
    Unused,
    Sent { at: Duration, quotas: Vec<Quota>, pause: Option<Duration> },
}

impl Permit {
    /// The claim that this permit answers.
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    /// The request is about to leave: from here on the permit is used, even if no reply comes.
    pub fn spend(&mut self) {
        self.usage = Usage::Sent { at: self.budget.0.epoch.elapsed(), quotas: Vec::new(), pause: None };
    }

    /// Hands the budget what the reply said about limits.
    pub(super) fn settle(mut self, quotas: Vec<Quota>, pause: Option<Duration>) {
        if let Usage::Sent { at, .. } = self.usage {
            self.usage = Usage::Sent { at, quotas, pause };
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.budget.update(|state, now| match &self.usage {
            Usage::Unused => state.ledger.give_back(self.grant),
            Usage::Sent { at, quotas, pause } => state.ledger.settle(*at, now, quotas, *pause),
        });
    }
}
