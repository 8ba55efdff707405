//! Leader election. Each test sets the Lease's duration so that it need not wait long, or cannot pass by waiting.

use kiteline_sim::Op;
use xtask::bed::Bed;
use xtask::cluster::text;
use xtask::operator::Operator;
use xtask::wait;

const HELD: &str = "pipelines: [{slug: web, steps: [{key: test, hold: true}]}]";
const LEASE: &str = "lease/kiteline";
/// For a successor, which would lose a short Lease of its own on a busy machine.
const NEVER_RUNS_OUT: &str = "--lease-duration=1h";

async fn bed(lease_duration: &str) -> Bed {
    Bed::builder(HELD).leader_election().arg(format!("--lease-duration={lease_duration}")).start().await
}

async fn leads(operator: &Operator) -> bool {
    operator.metrics().await.unwrap().get("kiteline_leader", &[]) == Some(1.0)
}

async fn holder(bed: &Bed) -> String {
    text(&bed.system().get(LEASE).await, "/spec/holderIdentity").to_owned()
}

#[tokio::test]
async fn a_standby_is_ready_and_idle_and_takes_over_on_sigterm() {
    // No wait of this test could outlast such a Lease: it has to be handed over.
    let bed = bed("1h").await;
    let standby = bed.add_replica().await;
    bed.request("release", "{pipeline: web}").await;
    bed.phase("release", "Running").await;
    assert!(leads(&bed.operator).await && !leads(&standby).await);
    assert_eq!(standby.metrics().await.unwrap().get("kiteline_api_requests_total", &[]), None);

    let first = holder(&bed).await;
    assert!(bed.add_replica().await.terminate().await.unwrap().success());
    assert_eq!(holder(&bed).await, first, "a standby that stops leaves the Lease alone");

    assert!(bed.operator.terminate().await.unwrap().success());
    bed.sim.release(bed.sim.builds()[0].id).unwrap();
    bed.phase("release", "Passed").await;
    assert!(leads(&standby).await);
    assert_eq!(
        (bed.system().get(LEASE).await["spec"]["leaseTransitions"].as_i64(), bed.sim.build_count()),
        (Some(1), 1)
    );
}

#[tokio::test]
async fn a_killed_leaders_successor_waits_for_its_lease_to_run_out() {
    let bed = bed("9s").await;
    bed.operator.kill();
    let before = bed.system().get(LEASE).await;
    bed.operator.set_arg(NEVER_RUNS_OUT);
    bed.operator.restart().await.unwrap();
    bed.request("release", "{pipeline: web}").await;
    bed.phase("release", "Running").await;

    let after = bed.system().get(LEASE).await;
    let time = |lease, pointer| text(lease, pointer).parse::<jiff::Timestamp>().unwrap();
    let waited = time(&after, "/spec/acquireTime").duration_since(time(&before, "/spec/renewTime"));
    assert!(waited.as_secs() >= 9, "{waited:?}");
    assert_ne!(after["spec"]["holderIdentity"], before["spec"]["holderIdentity"]);
}

#[tokio::test]
async fn a_frozen_leader_wakes_up_to_do_nothing_and_end() {
    let bed = bed("9s").await;
    bed.operator.freeze().unwrap();
    bed.operator.set_arg(NEVER_RUNS_OUT);
    let standby = bed.add_replica().await;
    bed.request("first", "{pipeline: web}").await;
    bed.phase("first", "Running").await;

    // With its successor out of the way, only its own clock keeps it from this request.
    standby.kill();
    bed.request("second", "{pipeline: web}").await;
    let successor = holder(&bed).await;
    bed.operator.thaw().unwrap();

    assert!(!bed.operator.ended().await.unwrap().success());
    assert!(bed.operator.log().contains("lost the Lease"));
    assert_eq!(bed.get("second").await["status"]["observedGeneration"], -1);
    assert_eq!((holder(&bed).await, bed.sim.count(Op::CreateBuild)), (successor, 1));
}

#[tokio::test]
async fn a_leader_restores_a_deleted_lease_but_yields_to_another_holder() {
    let bed = bed("12s").await;
    let (system, leader) = (bed.system(), holder(&bed).await);
    system.delete(LEASE).await;
    system.until(LEASE, |lease| lease["spec"]["holderIdentity"] == leader).await;

    system.patch(LEASE, "spec: {holderIdentity: another}").await;
    assert!(!bed.operator.ended().await.unwrap().success());
    assert!(bed.operator.log().contains("now held by another"));
}

#[tokio::test]
async fn a_leader_that_cannot_reach_the_api_server_ends() {
    let bed = bed("9s").await;
    bed.plane.stop_apiserver();
    assert!(!bed.operator.ended().await.unwrap().success());
    wait::until("its last words", async || bed.operator.log().contains("not renewed within 6s")).await;
}
