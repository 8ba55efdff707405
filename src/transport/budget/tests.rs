use futures::FutureExt;
use proptest::prelude::*;
use proptest::{collection, option, sample};

use super::*;

const MINUTE: Duration = window::MINUTE;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn quota(scope: &'static str, limit: u32, remaining: u32, reset: u64) -> Quota {
    Quota { scope, limit, remaining, reset: secs(reset) }
}

/// The first member of a ledger.
const ME: MemberId = 1;

fn solo(default_rate: u32) -> Ledger {
    let mut ledger = Ledger::default();
    assert_eq!(ledger.add(default_rate), ME);
    ledger
}

fn claim(class: Class) -> Claim {
    Claim::new(class, "team")
}

#[test]
fn follows_the_lowest_limit_and_the_cap() {
    let both = |user, organization| vec![quota("user", 50, user, 60), quota("organization", 200, organization, 60)];
    for (case, cap, quotas, per_minute, remaining) in [
        ("no headers", None, vec![], 30, 29),
        ("no headers, a cap above the default", Some(100), vec![], 100, 99),
        ("nine tenths", None, both(49, 199), 45, 44),
        ("a cap", Some(10), both(49, 199), 10, 9),
        ("a cap above the grant", Some(80), both(49, 199), 50, 49),
        ("others use the token", None, both(20, 170), 45, 15),
        ("others use the organization", None, both(49, 8), 45, 3),
        (
            "the organization grants less",
            None,
            vec![quota("user", 50, 49, 60), quota("organization", 20, 19, 9)],
            18,
            17,
        ),
        ("a limit of one", None, vec![quota("user", 1, 0, 60)], 1, 0),
        ("a limit of nothing", None, vec![quota("user", 0, 0, 60)], 30, 29),
    ] {
        let mut ledger = solo(30);
        ledger.set_cap(ME, cap);
        ledger.advance(secs(1));
        ledger.settle(ME, secs(1), secs(1), &quotas, None);
        assert_eq!((ledger.per_minute(ME), ledger.remaining(ME)), (per_minute, remaining), "{case}");
    }
}

#[test]
fn believes_the_newest_reply() {
    let first = (10, 11, quota("user", 50, 20, 30));
    for (case, second, remaining) in [
        ("the next request", (12, 12, quota("user", 50, 19, 29)), 14),
        ("overtaken", (10, 12, quota("user", 50, 21, 30)), 15),
        ("a new window", (41, 41, quota("user", 50, 49, 59)), 44),
        ("late, from the window before", (5, 12, quota("user", 50, 1, 1)), 15),
        ("the limit was raised", (12, 12, quota("user", 100, 69, 29)), 59),
        ("the limit was lowered", (12, 12, quota("user", 10, 0, 29)), 0),
    ] {
        let mut ledger = solo(45);
        for (sent, now, quota) in [first, second] {
            ledger.advance(secs(now));
            ledger.settle(ME, secs(sent), secs(now), &[quota], None);
        }
        assert_eq!(ledger.remaining(ME), remaining, "{case}");
    }
}

#[test]
fn a_short_window_is_not_renewed_while_the_next_may_be_running() {
    let mut ledger = solo(45);
    for (now, remaining) in [(1_000, 9), (2_900, 0), (3_500, 0)] {
        let now = Duration::from_millis(now);
        ledger.advance(now);
        assert_eq!(ledger.closed_for(ME, now).is_some(), now > secs(3));
        ledger.settle(ME, now, now, &[quota("user", 10, remaining, 1)], None);
    }
}

#[test]
fn classes_and_tenants_take_turns() {
    let mut queue = queue::Queue::default();
    let mut names = HashMap::new();
    for (name, class, tenant, count) in [
        ('f', Class::FollowUp, "a", 3),
        ('a', Class::Create, "a", 4),
        ('b', Class::Create, "b", 2),
        ('x', Class::Cancel, "a", 5),
    ] {
        names.extend((0..count).map(|_| (queue.push(&Claim::new(class, tenant)), name)));
    }
    let order: String = std::iter::from_fn(|| queue.pop()).map(|ticket| names[&ticket]).collect();
    assert_eq!(order, "xxxxabfxabfaaf");
}

#[test]
fn a_newcomer_with_one_claim_keeps_its_turn_for_a_second_only() {
    let (mut queue, newcomer) = (queue::Queue::default(), Claim::new(Class::Create, "newcomer"));
    (0..9).for_each(|_| _ = queue.push(&Claim::new(Class::Create, "flood")));
    queue.pop();
    let (mut own, mut order) = (queue.push(&newcomer), String::new());
    for _ in 0..6 {
        let is_own = queue.pop() == Some(own);
        own = if is_own { queue.push(&newcomer) } else { own };
        order.push(if is_own { 'n' } else { 'f' });
    }
    assert_eq!(order, "nnfnfn");
}

/// A provider with two fixed windows, and a client that sends as soon as it may.
struct World {
    ledger: Ledger,
    now: Duration,
    /// Scope, limit, offset of the windows, and use by window.
    limits: [(&'static str, u32, Duration, HashMap<u64, u32>); 2],
    waiting: HashMap<Ticket, (Claim, Duration)>,
    /// Each served claim, with how long it waited.
    served: Vec<(Claim, Duration)>,
    refused: u32,
}

impl World {
    fn new(user: u32, offsets: [u64; 2]) -> Self {
        let [first, second] = offsets.map(Duration::from_millis);
        let limits = [("user", user, first, HashMap::new()), ("organization", 200, second, HashMap::new())];
        let (waiting, served) = Default::default();
        let mut world = Self { ledger: solo(45), now: secs(1), limits, waiting, served, refused: 0 };
        world.ledger.advance(world.now);
        world.send();
        world
    }

    fn ask(&mut self, class: Class, tenant: &str, count: usize) {
        for claim in std::iter::repeat_n(Claim::new(class, tenant), count) {
            self.waiting.insert(self.ledger.queue(ME).push(&claim), (claim, self.now));
        }
    }

    fn tick(&mut self) -> Vec<Grant> {
        self.now += Duration::from_millis(250);
        self.ledger.advance(self.now);
        let granted: Vec<_> = std::iter::from_fn(|| self.ledger.grant(self.now)).collect();
        for (_, ticket, _) in &granted {
            let (claim, since) = self.waiting.remove(ticket).unwrap();
            self.served.push((claim, self.now - since));
        }
        granted.into_iter().map(|(_, _, grant)| grant).collect()
    }

    fn send(&mut self) {
        let quotas = self.limits.each_mut().map(|(scope, limit, offset, used)| {
            let time = (self.now + *offset).as_secs();
            let used = used.entry(time / 60).or_default();
            *used += 1;
            self.refused += u32::from(*used > *limit);
            quota(scope, *limit, limit.saturating_sub(*used), 60 - time % 60)
        });
        self.ledger.settle(ME, self.now, self.now, &quotas, None);
    }

    /// Runs with a sweep every five seconds.
    fn run(&mut self, time: Duration) {
        for _ in 0..time.as_secs() * 4 {
            self.ask(Class::Track, "", usize::from(self.now.as_millis().is_multiple_of(5000)));
            self.tick().iter().for_each(|_| self.send());
        }
    }

    fn waits(&self, class: Class, tenant: &str) -> Vec<Duration> {
        let claim = Claim::new(class, tenant);
        self.served.iter().filter(|(served, _)| *served == claim).map(|(_, wait)| *wait).collect()
    }
}

#[test]
fn a_flood_of_creates_delays_neither_sweeps_nor_a_newcomer() {
    for arrival in (1..130).step_by(7) {
        let mut world = World::new(50, [arrival * 331, arrival * 977]);
        world.ledger.set_reserve(ME, 22);
        world.ask(Class::Create, "flood", 1000);
        world.run(secs(arrival));
        world.ask(Class::Create, "newcomer", 1);
        world.run(secs(300 - arrival));

        assert_eq!(world.refused, 0);
        assert!(world.waits(Class::Track, "").iter().all(|wait| *wait < secs(1)), "{arrival}");
        assert!(world.waits(Class::Create, "newcomer")[0] < secs(10), "{arrival}");
        // What tracking reserved and did not use has gone to the creates.
        assert!(world.served.len() >= 5 * 40, "{arrival}: {}", world.served.len());
    }
}

#[test]
fn everyone_gets_some_of_the_little_that_others_leave() {
    let mut world = World::new(50, [0, 0]);
    world.limits[1].3 = (0..10).map(|window| (window, 180)).collect();
    world.ledger.set_reserve(ME, 22);
    world.ask(Class::Create, "team", 1000);
    world.ask(Class::FollowUp, "team", 1000);
    world.run(5 * MINUTE);
    assert_eq!(world.refused, 0);
    assert!(world.waits(Class::Track, "").len() >= 5 * 9);
    assert!(world.waits(Class::Create, "team").len() >= 5 && world.waits(Class::FollowUp, "team").len() >= 2);
}

#[derive(Clone, Debug)]
enum Change {
    Ask(Class, &'static str, usize),
    SetReserve(u32),
    SetCap(Option<u32>),
    /// The newest waiter gives up.
    Withdraw,
}

fn any_change() -> impl Strategy<Value = Change> {
    let class = sample::select(vec![Class::Track, Class::Cancel, Class::Create, Class::FollowUp]);
    let ask = (class, sample::select(vec!["a", "b", "c"]), 1..12_usize);
    prop_oneof![
        8 => ask.prop_map(|(class, tenant, count)| Change::Ask(class, tenant, count)),
        1 => (0..60_u32).prop_map(Change::SetReserve),
        1 => option::of(5..150_u32).prop_map(Change::SetCap),
        2 => Just(Change::Withdraw),
    ]
}

proptest! {
    #![proptest_config(crate::testing::properties(100))]

    /// Each change comes at one of the ticks of the first four minutes. `uses` says, for one permit after another, how
    /// many seconds it is held, which can be across a window's end, and whether it then goes back unused.
    #[test]
    fn random_use_is_never_refused_and_everyone_is_served_in_the_end(
        user_limit in 2..120_u32,
        offsets in [0..60_000_u64, 0..60_000_u64],
        changes in collection::vec((0..960_u32, any_change()), 0..100),
        uses in collection::vec((0..9_u64, proptest::bool::weighted(0.1)), 1..50),
    ) {
        let (mut world, mut uses) = (World::new(user_limit, offsets), uses.into_iter().cycle());
        let mut changes = changes;
        let mut held: Vec<(Duration, Grant, bool)> = Vec::new();
        for tick in 0.. {
            if changes.is_empty() && world.waiting.is_empty() && held.is_empty() {
                break;
            }
            prop_assert!(world.now < 1000 * MINUTE, "somebody starves");
            for (_, change) in changes.extract_if(.., |(at, _)| *at == tick) {
                match change {
                    Change::Ask(class, tenant, count) => world.ask(class, tenant, count),
                    Change::SetReserve(per_minute) => world.ledger.set_reserve(ME, per_minute),
                    Change::SetCap(cap) => world.ledger.set_cap(ME, cap),
                    Change::Withdraw => {
                        if let Some(ticket) = world.waiting.keys().max().copied() {
                            world.ledger.queue(ME).remove(&world.waiting.remove(&ticket).unwrap().0, ticket);
                        }
                    }
                }
            }
            let due = world.ledger.next_due(world.now);
            let granted = world.tick();
            let overslept = due.is_none_or(|due| due > world.now + Duration::from_millis(1));
            prop_assert!(granted.is_empty() || !overslept, "the timer would have been late");
            let now = world.now;
            for (grant, (seconds, is_unused)) in granted.into_iter().zip(&mut uses) {
                held.push((now + secs(seconds), grant, is_unused));
            }
            for (_, grant, is_unused) in held.extract_if(.., |(until, ..)| *until <= now) {
                if is_unused { world.ledger.give_back(ME, grant) } else { world.send() }
            }
        }
        prop_assert_eq!(world.refused, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_budget_bursts_and_then_paces() {
    let budget = Budget::new(45);
    let start = Instant::now();
    let mut times = Vec::new();
    for _ in 0..46 {
        budget.acquire(claim(Class::Create)).await.spend();
        times.push(start.elapsed());
    }
    assert_eq!(times[14], Duration::ZERO);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] < secs(3)), "{times:?}");
    assert!(times[44] < MINUTE && times[45] >= MINUTE, "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_permit_that_is_dropped_or_never_collected_goes_to_the_next() {
    let budget = Budget::new(1);
    let first = budget.acquire(claim(Class::Create)).await;
    let mut waiters: Vec<_> = (0..10_000).map(|_| Box::pin(budget.acquire(claim(Class::Create)))).collect();
    assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
    let last = waiters.pop().unwrap();
    drop(first);
    drop(waiters);
    drop(last.now_or_never().unwrap());
    assert_eq!(budget.remaining(), 1);
}

#[tokio::test(start_paused = true)]
async fn raising_the_cap_wakes_a_waiter_and_a_pause_holds_everyone() {
    let budget = Budget::new(1);
    budget.acquire(claim(Class::Create)).await.spend();
    let mut waiter = Box::pin(budget.acquire(claim(Class::Create)));
    assert!((&mut waiter).now_or_never().is_none());
    budget.set_cap(Some(100));
    let mut permit = waiter.now_or_never().unwrap();

    permit.spend();
    permit.settle(Vec::new(), Some(secs(7)));
    let start = Instant::now();
    drop(budget.acquire(claim(Class::Track)).await);
    assert_eq!(start.elapsed().as_secs(), 7);
}

#[tokio::test(start_paused = true)]
async fn only_a_tenant_whose_claim_waits_or_just_did_is_held_up() {
    let budget = Budget::new(1);
    let mut in_flight = budget.acquire(claim(Class::Create)).await;
    assert!(!budget.holds_up(&claim(Class::Create)), "a call that has its permit waits for the provider");
    in_flight.spend();
    drop(in_flight);

    let mut waiter = Box::pin(budget.acquire(claim(Class::Create)));
    assert!((&mut waiter).now_or_never().is_none());
    assert!(budget.holds_up(&claim(Class::Create)));
    assert!(!budget.holds_up(&claim(Class::Track)) && !budget.holds_up(&Claim::new(Class::Create, "other")));
    let mut for_all = Box::pin(budget.acquire(Claim::new(Class::Create, "team/pipelines")));
    assert!((&mut for_all).now_or_never().is_none() && budget.holds_up(&Claim::new(Class::Create, "other")));
    drop(for_all);
    let _permit = waiter.await;
    assert!(budget.holds_up(&claim(Class::Create)));
    tokio::time::advance(secs(1)).await;
    assert!(!budget.holds_up(&claim(Class::Create)));
}
