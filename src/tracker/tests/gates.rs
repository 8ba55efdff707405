//! What the sweeps alone would not tell a gate.

use futures::future::join_all;

use super::*;
use crate::api::BuildSource;
use crate::provider::State::*;
use crate::transport::{Claim, Class};

impl Rig {
    fn push(&self, commit: &str, state: State) -> u64 {
        self.fake.add(state, |build| (build.origin, build.commit) = (BuildSource::Push, commit.into())).reference.number
    }

    async fn green_gate(&self) -> Key {
        let number = self.push("a", Passed);
        let gate = self.gate("web");
        pass(30).await;
        assert_eq!(self.newest(&gate), Some((number, Passed)));
        gate
    }
}

#[tokio::test(start_paused = true)]
async fn a_red_build_that_is_listed_late_shuts_the_gate_within_a_minute() {
    let rig = Rig::new();
    let gate = rig.green_gate().await;
    let red = rig.push("b", Failed);
    rig.fake.world.lock().listed_from.insert(red, Instant::now() + Duration::from_secs(150));
    pass(150 + 66).await;
    assert_eq!(rig.newest(&gate), Some((red, Failed)));
}

#[tokio::test(start_paused = true)]
async fn a_failed_build_of_an_old_push_does_not_shut_a_gate_that_shared_its_first_look() {
    let rig = Rig::new();
    rig.push("old", Passed);
    (0..300).for_each(|_| drop(rig.fake.add(Passed, |build| build.reference.pipeline = "other".into())));
    pass(3_600).await;
    let green = rig.push("new", Passed);
    for name in ["api", "docs"] {
        rig.fake.add(Passed, |build| (build.reference.pipeline, build.origin) = (name.into(), BuildSource::Push));
    }
    let [gate, ..] = ["web", "api", "docs"].map(|name| rig.gate(name));
    pass(30).await;
    rig.fake.add(Failed, |build| (build.origin, build.commit) = (BuildSource::Manual, "old".into()));
    pass(30).await;
    assert_eq!(rig.newest(&gate), Some((green, Passed)));
}

#[tokio::test(start_paused = true)]
async fn a_retry_among_thousands_of_live_builds_shuts_the_gate_within_a_minute() {
    let rig = Rig::new();
    let gate = rig.green_gate().await;
    let other = |state| rig.fake.add(state, |build| build.reference.pipeline = "other".into());
    (0..100).for_each(|_| rig.resume(&other(Blocked)));
    pass(60).await;
    let green = rig.push("a", Passed);
    (0..3_000).for_each(|_| drop(other(Running)));
    pass(120).await;
    assert_eq!(rig.newest(&gate), Some((green, Passed)));
    rig.fake.set(green, Running);
    pass(66).await;
    assert_eq!(rig.newest(&gate), Some((green, Running)));
}

#[tokio::test(start_paused = true)]
async fn dependents_share_a_reading_that_begins_after_they_ask() {
    let rig = Rig::new();
    let gate = rig.green_gate().await;
    rig.fake.world.lock().lag = Duration::from_secs(3_600);
    rig.fake.set(1, Running);
    // They hold every permit that is not reserved.
    let mut permits = Vec::new();
    let acquire =
        || tokio::time::timeout(Duration::from_millis(1), rig.fake.budget.acquire(Claim::new(Class::Create, "a")));
    while let Ok(permit) = acquire().await {
        permits.push(permit);
    }
    let asked = Instant::now();
    assert!(join_all((0..100).map(|_| rig.tracker.read_gate_now(&gate))).await.iter().all(Result::is_ok));
    assert_eq!(rig.newest(&gate), Some((1, Running)));
    assert!(rig.fake.calls("list again", asked) <= 2 && asked.elapsed() < Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_rename_is_noticed_with_or_without_a_new_build() {
    for (builds_again, within) in [(true, 11), (false, 66)] {
        let rig = Rig::new();
        let gate = rig.green_gate().await;
        rig.fake.world.lock().renamed = Some("shop".into());
        builds_again.then(|| rig.push("b", Failed));
        pass(within).await;
        assert!(rig.tracker.view(&gate).is_some_and(|view| view.has_pipeline_changed && !view.is_current));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_gate_lists_back_to_the_last_push() {
    let rig = Rig::new();
    rig.push("a", Passed);
    let red = rig.push("b", Failed);
    (0..250).for_each(|_| drop(rig.fake.add(Passed, |build| build.commit = "a".into())));
    pass(600).await;
    let gate = rig.gate("web");
    for _ in 0..100 {
        tokio::time::sleep(Duration::from_millis(50)).await;
        assert!(rig.newest(&gate).is_none_or(|shown| shown == (red, Failed)));
    }
    assert_eq!(rig.newest(&gate), Some((red, Failed)));
}
