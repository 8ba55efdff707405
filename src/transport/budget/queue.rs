//! Whose turn it is: classes by weight, tenants in rotation, each tenant's claims in order.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::{Claim, Class};

pub(super) type Ticket = u64;

/// How many permits each class gets in one round, in the order of [`Class`].
const TURNS: [u8; 4] = [2, 4, 2, 1];

#[derive(Default)]
pub(super) struct Queue {
    classes: [Rotation; 4],
    issued: Ticket,
}

#[derive(Default)]
struct Rotation {
    lanes: HashMap<Arc<str>, BTreeSet<Ticket>>,
    order: VecDeque<Place>,
    /// The tenant served last. It rejoins `order` only at the next turn, behind anyone who has come since.
    served: Option<Place>,
    waiting: usize,
    turns_taken: u8,
}

struct Place {
    tenant: Arc<str>,
    /// A tenant that comes with a single claim keeps its turn for one more, such as the create that follows a lookup.
    is_new: bool,
}

impl Queue {
    pub fn push(&mut self, claim: &Claim) -> Ticket {
        self.issued += 1;
        let rotation = &mut self.classes[claim.class as usize];
        let lane = rotation.lanes.entry(claim.tenant.clone()).or_insert_with(|| {
            rotation.order.push_back(Place { tenant: claim.tenant.clone(), is_new: true });
            BTreeSet::new()
        });
        lane.insert(self.issued);
        rotation.waiting += 1;
        self.issued
    }

    pub fn remove(&mut self, claim: &Claim, ticket: Ticket) {
        let rotation = &mut self.classes[claim.class as usize];
        if rotation.lanes.get_mut(&claim.tenant).is_some_and(|lane| lane.remove(&ticket)) {
            rotation.waiting -= 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.classes.iter().all(|rotation| rotation.waiting == 0)
    }

    pub fn len(&self) -> usize {
        self.classes.iter().map(|rotation| rotation.waiting).sum()
    }

    /// The tenants that have a claim waiting in this class.
    pub fn tenants(&self, class: Class) -> impl Iterator<Item = &str> {
        self.classes[class as usize].lanes.iter().filter(|(_, lane)| !lane.is_empty()).map(|(tenant, _)| &**tenant)
    }

    pub fn has(&self, class: Class) -> bool {
        self.classes[class as usize].waiting > 0
    }

    /// The next claim of one class, outside the rounds.
    pub fn pop_class(&mut self, class: Class) -> Option<Ticket> {
        self.classes[class as usize].pop()
    }

    /// The next claim of the most urgent class that has a turn left in this round.
    pub fn pop(&mut self) -> Option<Ticket> {
        let has_turn = |rotation: &Rotation, turns| rotation.waiting > 0 && rotation.turns_taken < turns;
        if !self.classes.iter().zip(TURNS).any(|(rotation, turns)| has_turn(rotation, turns)) {
            self.classes.iter_mut().for_each(|rotation| rotation.turns_taken = 0);
        }
        let (rotation, _) = self.classes.iter_mut().zip(TURNS).find(|(rotation, turns)| has_turn(rotation, *turns))?;
        rotation.turns_taken += 1;
        rotation.pop()
    }
}

impl Rotation {
    fn pop(&mut self) -> Option<Ticket> {
        match self.served.take() {
            Some(place) if place.is_new => self.order.push_front(Place { is_new: false, ..place }),
            place => self.order.extend(place),
        }
        while let Some(Place { tenant, is_new }) = self.order.pop_front() {
            if let Some(lane) = self.lanes.get_mut(&tenant)
                && let Some(ticket) = lane.pop_first()
            {
                self.served = Some(Place { tenant, is_new: is_new && lane.is_empty() });
                self.waiting -= 1;
                return Some(ticket);
            }
            self.lanes.remove(&tenant);
        }
        None
    }
}
