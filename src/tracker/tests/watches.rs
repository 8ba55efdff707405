use std::collections::HashSet;

use super::*;
use crate::provider::State::*;
use crate::provider::{ErrorKind, Query};
use crate::tracker::feed::MAX_QUEUED;

/// Every build of one pipeline.
impl Filter for WatchedPipeline {
    fn counts_pushes(&self) -> bool {
        true
    }

    fn matches(&self, build: &Build) -> bool {
        self.has(build)
    }

    fn left_out(&self, _: &Build) -> Option<&'static str> {
        None
    }

    fn counts(&self, _: &Build) -> bool {
        true
    }

    fn passes(&self, build: &Build) -> bool {
        build.state == Passed
    }
}

impl Rig {
    pub(super) fn gate(&self, pipeline: &str) -> Key {
        self.gate_from(pipeline, pipeline, Resume { cursor: self.fake.time(), handled: HashSet::new() })
    }

    fn gate_from(&self, name: &str, pipeline: &str, resume: Resume) -> Key {
        let (key, pipeline) = (Key::new("team", name), pipeline.to_owned());
        let scope = Query { pipeline: Some(pipeline.clone()), ..Query::default() };
        let (id, default_branch) = (Some(format!("{pipeline}-id")), Some("main".into()));
        let watched = WatchedPipeline { asked: pipeline.clone(), name: pipeline, id, repository: None, default_branch };
        let (pipeline, filter) = (Some(watched.clone()), Arc::new(watched));
        self.tracker.subscribe(&key, Selector { scope, number: None, pipeline, filter, is_gate: true }, resume);
        key
    }

    /// The number and state of the deciding build, if the view is current.
    pub(super) fn newest(&self, key: &Key) -> Option<(u64, State)> {
        let view = self.tracker.view(key).filter(|view| view.is_current)?;
        view.build.map(|build| (build.reference.number, build.state))
    }

    fn take(&self, key: &Key) -> Vec<u64> {
        let mut numbers: Vec<_> =
            self.tracker.take_finished(key, usize::MAX).iter().map(|b| b.reference.number).collect();
        numbers.sort_unstable();
        numbers
    }
}

#[tokio::test(start_paused = true)]
async fn two_hundred_watches_cost_what_one_costs() {
    let mut costs = Vec::new();
    for watches in [1, 200] {
        let (rig, start) = (Rig::new(), Instant::now());
        for n in 0..200 {
            rig.fake.add(Passed, |build| build.reference.pipeline = format!("p{n}"));
        }
        pass(3_600).await;
        let keys: Vec<_> = (0..watches).map(|n| rig.gate(&format!("p{n}"))).collect();
        pass(2).await;
        assert!(keys.iter().all(|key| rig.newest(key).is_some_and(|(_, state)| state == Passed)));
        assert!(rig.fake.calls("list all", start) <= 2);

        pass(120).await;
        let started = Instant::now();
        pass(600).await;
        let readings = rig.fake.calls("list again", started);
        assert!((9..=15).contains(&readings), "gates are read again on a tenth of the budget, not {readings} times");
        costs.push(rig.fake.calls("", started) - 3 * readings);
        assert!(rig.wakes.lock().values().flatten().all(|at| *at < started), "nothing changed");
    }
    assert!(costs[1] <= costs[0] + 10 && costs.iter().all(|cost| *cost <= 230), "{costs:?}");
}

#[tokio::test(start_paused = true)]
async fn a_gate_follows_the_newest_build_among_ten_thousand_others() {
    let rig = Rig::new();
    for _ in 0..10_000 {
        rig.fake.add(Running, |build| build.reference.pipeline = "other".into());
    }
    let (older, newer) =
        (rig.fake.add(Running, |_| {}).reference.number, rig.fake.add(Passed, |_| {}).reference.number);
    pass(600).await;
    let gate = rig.gate("web");
    assert_eq!(rig.newest(&gate), None);
    pass(60).await;
    assert_eq!(rig.tracker.view(&gate).unwrap().active, 1);

    rig.fake.set(older, Failed);
    pass(33).await;
    assert_eq!((rig.newest(&gate), rig.take(&gate)), (Some((newer, Passed)), vec![older]));

    let newest = rig.fake.add(Scheduled, |_| {}).reference.number;
    pass(11).await;
    assert_eq!(rig.newest(&gate), Some((newest, Scheduled)));
    rig.fake.set(newest, Blocked);
    pass(6).await;
    assert_eq!((rig.newest(&gate), rig.take(&gate)), (Some((newest, Blocked)), vec![]));

    rig.fake.world.lock().deleted.push(newest);
    pass(180).await;
    assert_eq!(rig.newest(&gate), Some((newer, Passed)));
}

#[tokio::test(start_paused = true)]
async fn a_feed_resumes_with_what_it_has_not_had_and_counts_each_finish_once() {
    for is_terse in [false, true] {
        let fake = Arc::new(Fake::new(if is_terse { 600 } else { 45 }));
        fake.world.lock().is_terse = is_terse;
        let builds: Vec<_> = (0..302).map(|_| fake.add(Running, |_| {})).collect();
        fake.set(301, Passed);
        pass(5).await;
        let resume = Resume { cursor: fake.time(), handled: HashSet::from([Finish::of(&fake.set(302, Passed))]) };
        for step in 0..300 {
            fake.set(1 + step * 7 % 300, Passed);
            pass(u64::from(step % 50 == 49) * 100).await;
        }

        let rig = Rig::on(fake);
        let keys = ["one", "two"].map(|name| rig.gate_from(name, "web", resume.clone()));
        rig.resume(&builds[0]);
        pass(200).await;
        assert!(rig.tracker.view(&keys[0]).unwrap().cursor <= resume.cursor, "it waits for what is not taken");
        for key in &keys {
            assert_eq!(rig.take(key), Vec::from_iter(1..=300));
        }
        assert_eq!(rig.counted.lock().len(), 300);

        rig.fake.set(5, Running);
        pass(20).await;
        rig.fake.set(5, Failed);
        pass(200).await;
        assert_eq!(rig.take(&keys[0]), [5]);
        assert!(rig.tracker.view(&keys[0]).unwrap().cursor > rig.fake.time() - Duration::from_secs(130));
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_overflows_is_listed_again() {
    let rig = Rig::new();
    let gate = rig.gate("web");
    pass(30).await;
    let total = MAX_QUEUED as u64 + 500;
    (0..total).for_each(|_| drop(rig.fake.add(Failed, |_| {})));
    pass(900).await;
    let mut taken = rig.take(&gate);
    assert_eq!(taken.len(), MAX_QUEUED);
    pass(900).await;
    taken.extend(rig.take(&gate));
    assert_eq!((taken.len(), HashSet::<_>::from_iter(&taken).len()), (total as usize, total as usize));
}

#[tokio::test(start_paused = true)]
async fn a_gate_is_not_current_during_an_outage_nor_before_it_has_caught_up() {
    for hangs in [false, true] {
        let rig = Rig::new();
        rig.fake.add(Passed, |_| {});
        let gate = rig.gate("web");
        pass(30).await;
        assert_eq!(rig.newest(&gate), Some((1, Passed)));

        let outage = Instant::now();
        rig.fake.world.lock().failing = (!hangs).then_some(ErrorKind::Unavailable);
        rig.fake.world.lock().hangs = hangs;
        pass(40).await;
        assert!(rig.tracker.view(&gate).is_some_and(|view| !view.is_current && view.trouble.is_some()));
        assert!(rig.wakes(&Owner::Watch(gate.clone())).last() > Some(&outage));

        rig.fake.add(Failed, |_| {});
        pass(600).await;
        rig.fake.world.lock().failing = None;
        rig.fake.world.lock().hangs = false;
        for _ in 0..400 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            assert_ne!(rig.newest(&gate), Some((1, Passed)));
        }
        assert_eq!((rig.newest(&gate), rig.take(&gate)), (Some((2, Failed)), vec![1, 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn the_history_reaches_back_to_the_last_pass() {
    let rig = Rig::new();
    rig.fake.world.lock().is_terse = true;
    for state in [Passed, Failed, Passed, Failed, Failed, Running] {
        rig.fake.add(state, |_| {});
        pass(100).await;
    }
    let (gate, start) = (rig.gate("web"), Instant::now());
    pass(30).await;
    let history = rig.tracker.take_history(&gate);
    assert_eq!(
        Vec::from_iter(history.iter().map(|build| (build.reference.number, build.state))),
        [(5, Failed), (4, Failed), (3, Passed)]
    );
    assert_eq!((rig.fake.calls("confirm", start), rig.counted.lock().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_end_that_cannot_be_confirmed_holds_the_cursor_until_the_build_is_reopened() {
    let rig = Rig::new();
    rig.fake.world.lock().is_terse = true;
    rig.fake.world.lock().cannot_confirm = true;
    let gate = rig.gate("web");
    pass(30).await;
    let finished_at = rig.fake.add(Passed, |_| {}).finished_at;
    let is_held = || Some(rig.tracker.view(&gate).unwrap().cursor) <= finished_at;
    pass(600).await;
    assert_eq!((rig.newest(&gate), is_held()), (Some((1, Unconfirmed)), true));

    rig.fake.set(1, Running);
    pass(600).await;
    assert_eq!((rig.newest(&gate), is_held(), rig.take(&gate)), (Some((1, Running)), false, vec![]));
}
