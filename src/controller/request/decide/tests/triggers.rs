//! Schedules, rollouts, and the pause after a failure.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::world::{Fate, World};
use crate::api::{CauseKind, Key, Phase, RERUN_ANNOTATION};
use crate::controller::request::back_off::Failures;
use crate::controller::request::fingerprint;
use crate::controller::request::workload::Rollout;
use crate::provider::{ErrorKind, State};

const BUILDS: &str = "Scheduled/Scheduled";
const PASSED: &str = "Passed/Passed";
const NOT_DUE: &str = "Pending/NotDue";
const ROLLING: &str = "Pending/RollingOut";
const HOUR: u64 = 3600;
const NIGHTLY: &str = "triggers: [{schedule: '30 2 * * *', timeZone: Europe/Berlin}]";
const ON_ROLLOUT: &str = "triggers: [{rollout: {kind: Deployment, name: web}}]";

/// A request that is applied at this time of 2026, in UTC.
fn applied(at: &str, spec: &str) -> World {
    let mut world = World::new(spec);
    world.now = format!("2026-{at}:00Z").parse().unwrap();
    world.recreate();
    world
}

impl World {
    fn recreate(&mut self) -> &mut Self {
        (self.request.status, self.request.metadata.creation_timestamp) = (None, Some(Time(self.now)));
        self.restart()
    }

    fn workload(&mut self, rollout: Rollout) -> &mut Self {
        self.workloads = vec![(self.request.spec.triggers[0].rollout.clone().unwrap(), rollout)];
        self
    }

    pub fn image(&mut self, name: &str, is_available: bool) -> &mut Self {
        self.workload(Rollout::Found { revision: name.into(), template: format!("{name:?}").into(), is_available })
    }

    fn cause(&self) -> CauseKind {
        self.status().trigger.unwrap().reason
    }
}

#[test]
fn a_schedule_runs_once_per_time_through_restarts_lost_writes_and_both_changes_of_the_clocks() {
    for (from, want) in [
        ("03-27T12:00", ["03-28T01:30", "03-29T01:30", "03-30T00:30"]),
        ("10-23T12:00", ["10-24T00:30", "10-25T00:30", "10-26T01:30"]),
    ] {
        let (mut world, mut times) = (applied(from, &format!("{NIGHTLY}, runOnApply: false")), Vec::<Timestamp>::new());
        for step in 0..3 * 24 * 3 {
            // A leader decides and loses its Lease before or after its write, and another takes over.
            let decided = world.pass(HOUR / 3).plan().unwrap().0;
            if step % 2 == 0 && decided.action.launch.is_none() {
                world.persist(&decided);
            }
            if world.restart().settle().says() == BUILDS {
                times.push(world.status().trigger.unwrap().at);
                world.build_is(State::Passed).settle();
            }
        }
        assert_eq!(times, want.map(|time| format!("2026-{time}:00Z").parse().unwrap()));
        assert_eq!((world.made.len(), world.cause()), (3, CauseKind::Schedule));
    }
}

#[test]
fn after_downtime_there_is_one_run_at_most_and_only_within_the_deadline() {
    for (trigger, down_for, builds) in [
        ("schedule: '*/5 * * * *'", 5 * HOUR, 1),
        ("schedule: '0 13 * * *'", 2 * HOUR - 1, 1),
        ("schedule: '0 13 * * *'", 2 * HOUR + 1, 0),
        ("schedule: '0 13 * * *', startingDeadline: 3d", 60 * HOUR, 1),
    ] {
        for is_suspended in [false, true] {
            let mut world = applied("01-10T12:00", &format!("triggers: [{{{trigger}}}], runOnApply: false"));
            world.expect(NOT_DUE, 0).pass(down_for);
            if is_suspended {
                world.edit("suspend: true").expect(NOT_DUE, 0).edit("suspend: false");
            }
            assert_eq!(world.restart().settle().made.len(), builds, "{trigger} after {down_for} s");
            assert!(world.status().next.is_none() && world.status().next_schedule_time > Some(world.now));
        }
    }
}

#[test]
fn neither_an_edit_of_the_triggers_nor_a_rebuilt_cluster_fires_anything() {
    let mut world = applied("01-10T01:29", &format!("{NIGHTLY}, reuse: Latest"));
    world.settle().build_is(State::Passed).expect(PASSED, 1).pass(60).expect(BUILDS, 2).build_is(State::Passed);
    world.expect(PASSED, 2).pass(60).recreate().expect(PASSED, 2);
    for triggers in ["[]", "[{schedule: '31 1 * * *'}]", "[{schedule: '30 2 * * *', timeZone: Europe/Paris}]"] {
        world.edit(&format!("triggers: {triggers}")).expect(PASSED, 2);
    }
    world.pass(24 * HOUR).expect(BUILDS, 3);
}

#[test]
fn a_scheduled_run_always_builds_and_keeps_its_cause_through_a_refusal() {
    let mut world = applied("01-10T01:00", &format!("{NIGHTLY}, reuse: Latest"));
    world.settle().build_is(State::Passed).settle().edit("runOnApply: false").recreate().expect(NOT_DUE, 1);
    world.fate = Fate::Refused(ErrorKind::RateLimited);
    world.pass(HOUR).expect("Pending/RateLimited", 1).pass(1).expect(BUILDS, 2);
    assert_eq!(world.cause(), CauseKind::Schedule);
}

#[test]
fn a_request_that_is_not_due_has_neither_ready_nor_reconciling_until_a_rerun() {
    let mut world = applied("01-10T12:00", &format!("{NIGHTLY}, runOnApply: false"));
    let conditions = world.expect(NOT_DUE, 0).edit("branch: other").expect(NOT_DUE, 0).status().conditions;
    assert_eq!(conditions.iter().map(|it| it.type_.as_str()).collect::<Vec<_>>(), ["Triggered"]);
    assert_eq!(world.annotate(RERUN_ANNOTATION, "now").expect(BUILDS, 1).cause(), CauseKind::Rerun);
}

#[test]
fn a_bad_schedule_is_named() {
    for (trigger, field) in [
        ("schedule: nightly", "spec.triggers[1].schedule"),
        ("schedule: '0 0 30 2 *'", "spec.triggers[1].schedule"),
        ("schedule: '@daily', timeZone: CEST", "spec.triggers[1].timeZone"),
        ("schedule: '@daily', timeZone: Etc/Unknown", "spec.triggers[1].timeZone"),
    ] {
        let mut world = applied("01-10T12:00", &format!("triggers: [{{schedule: '@daily'}}, {{{trigger}}}]"));
        assert!(world.expect("Pending/InvalidSpec!", 0).status().conditions[0].message.starts_with(field), "{trigger}");
    }
}

#[test]
fn a_new_revision_gives_one_run_once_it_is_available() {
    let mut world = World::new(ON_ROLLOUT);
    world.workload(Rollout::Missing).expect("Pending/WorkloadNotFound", 0);
    world.workload(Rollout::Forbidden).expect("Pending/WorkloadForbidden!", 0);
    world.image("1", false).expect(ROLLING, 0).image("1", true).expect(BUILDS, 1).build_is(State::Passed);
    // Scaling, and a restart of the operator.
    world.image("1", false).expect(PASSED, 1).image("1", true).expect(PASSED, 1);
    world.restart().workload(Rollout::Unknown).expect(PASSED, 1);
    world.workload(Rollout::Unreadable).expect("Pending/WorkloadNotFound", 1).image("1", true).expect(PASSED, 1);
    // A rollout that never completes, and its rollback.
    world.image("2", false).expect(ROLLING, 1).pass(99 * HOUR).restart().expect(ROLLING, 1);
    assert_eq!(world.image("1", true).expect(BUILDS, 2).cause(), CauseKind::Rollout);
    // One that comes during a run: that run's pass does not speak for it.
    world.image("3", false).settle().build_is(State::Passed).expect(ROLLING, 2).image("3", true).expect(BUILDS, 3);
}

#[test]
fn adding_a_rollout_trigger_starts_nothing() {
    let mut world = World::new("");
    world.settle().build_is(State::Passed).settle().edit(ON_ROLLOUT).image("1", true).expect(PASSED, 1);
    // The same apply has changed the image, which no run has tested.
    world.edit("triggers: []").settle().edit(ON_ROLLOUT).image("2", false).expect(ROLLING, 1);
    world.image("2", true).expect(BUILDS, 2);

    let mut world = World::new(&format!("{ON_ROLLOUT}, runOnApply: false"));
    world.image("1", true).expect(NOT_DUE, 0).image("2", false).expect(ROLLING, 0).image("2", true).expect(BUILDS, 1);
    World::new(&format!("{ON_ROLLOUT}, runOnApply: false")).workload(Rollout::Missing).expect(NOT_DUE, 0);
}

#[test]
fn a_recreated_request_adopts_only_a_build_for_the_running_revision() {
    for (spec, then, want, builds) in
        [("", "1", PASSED, 1), ("", "2", BUILDS, 2), ("runOnApply: false", "1", PASSED, 1)]
    {
        let mut world = World::new(&format!("{ON_ROLLOUT}, reuse: Latest"));
        world.image("1", true).settle().build_is(State::Passed).settle().edit(spec).recreate();
        world.image(then, false).expect(ROLLING, 1).image(then, true).expect(want, builds);
    }
}

#[test]
fn a_hook_that_is_made_again_and_again_waits_ever_longer() {
    let (key, mut failures, mut world) = (Key::new("team", "release"), Failures::default(), World::new(""));
    let mut fail_and_remake = |world: &mut World| {
        let run = world.build_is(State::Failed).settle().status().current.unwrap();
        failures.note(&key, &run, Phase::Failed, world.now);
        world.recreate().failed = failures.of(&key, fingerprint::of_spec(&world.request.spec));
    };
    world.annotate("argocd.argoproj.io/hook", "PostDelete").settle();
    for (builds, pause) in (1..).zip([30, 60, 120, 240, 480, 600, 600]) {
        fail_and_remake(&mut world);
        world.pass(pause - 1).expect("Pending/BackOff", builds).pass(1).expect(BUILDS, builds + 1);
    }
    fail_and_remake(&mut world);
    world.expect("Pending/BackOff", 8).annotate(RERUN_ANNOTATION, "now").expect(BUILDS, 9);
    fail_and_remake(&mut world);
    world.request.metadata.annotations = None;
    world.expect(BUILDS, 10);
}
