//! The cluster's etcd is restored from a backup.

use kiteline_sim::{Op, Provider, Push, Source, State};
use serde_json::json;
use xtask::cluster::text;
use xtask::test_env::TestEnv;

const PIPELINES: &str = "pipelines: [{slug: held, steps: [{key: test, hold: true}]}, {slug: quick}]";

#[tokio::test]
async fn a_status_that_goes_back_to_before_its_create_finds_the_build_and_makes_no_second() {
    let mut env = TestEnv::start(PIPELINES).await;
    env.discard_plane();
    env.request("first", "{pipeline: held, concurrency: {group: deploy}}").await;
    env.phase("first", "Running").await;
    env.request("second", "{pipeline: held, concurrency: {group: deploy}}").await;
    env.reason("second", "Queued").await;
    env.request("edited", "{pipeline: quick, suspend: true}").await;
    // A build that is hardly newer than its object could be that of an earlier one.
    env.stays("second", "Pending").await;
    env.plane.back_up_etcd().unwrap();

    env.sim.release(env.sim.builds_of("held")[0].id).unwrap();
    env.phase("first", "Passed").await;
    env.phase("second", "Running").await;
    let edit = async |version: &str| {
        env.patch("edited", json!({"spec": {"suspend": false, "runKey": version}})).await;
    };
    let passes_with = async |number: u64| {
        env.until("edited", |it| it["status"]["phase"] == "Passed" && it["status"]["build"]["number"] == number).await;
    };
    for (version, number) in [("a", 1), ("b", 2), ("c", 3)] {
        edit(version).await;
        passes_with(number).await;
    }
    // As in a real cluster, the restored versions are far behind.
    for count in 0..50 {
        env.annotate("first", "example.com/count", &count.to_string()).await;
    }

    env.plane.restore_etcd().await.unwrap();
    env.phase("first", "Passed").await;
    assert_eq!(env.phase("second", "Running").await["status"]["build"]["number"], 2);
    // What has been replaced since is not green, the newest spec is, and a rollback is a new build.
    edit("a").await;
    assert!(env.reason("edited", "InDoubt").await.contains("has gone back"));
    for (version, number) in [("c", 3), ("b", 4)] {
        edit(version).await;
        passes_with(number).await;
    }
    env.sim.end_step(env.sim.builds_of("held")[1].id, "test", 1).unwrap();
    env.phase("second", "Failed").await;
    env.annotate("first", "kiteline.dev/rerun", "again").await;
    env.until("first", |it| it["status"]["build"]["number"] == 3).await;

    // The same backup again, with an operator that remembers nothing.
    env.operator.kill();
    env.plane.restore_etcd().await.unwrap();
    env.operator.restart().await.unwrap();
    assert_eq!(env.phase("second", "Failed").await["status"]["build"]["number"], 2);
    env.annotate("first", "kiteline.dev/rerun", "again").await;
    env.until("first", |it| it["status"]["build"]["number"] == 3).await;
    assert_eq!(env.sim.count(Op::CreateBuild), 3 + 4);
    env.annotate("second", "kiteline.dev/rerun", "now").await;
    env.sim.release(env.sim.builds_of("held")[2].id).unwrap();
    env.until("second", |it| it["status"]["build"]["number"] == 4).await;
}

/// The token may not read refs, and somebody else has dispatched the workflow too.
#[tokio::test]
async fn on_github_a_forgotten_run_is_waited_for_until_it_shows_its_stamp() {
    let scenario = "
        tokens: [{token: only-for-actions, scopes: ['actions:write']}]
        pipelines: [{slug: web, queue_time: 1h}]";
    let env = TestEnv::builder(scenario).provider(Provider::GitHub).start().await;
    env.request("release", "{pipeline: shop/web.yml, suspend: true}").await;
    // A build that is hardly newer than its object could be that of an earlier one.
    env.reason("release", "Suspended").await;
    tokio::time::sleep(std::time::Duration::from_secs(4)).await;
    env.patch("release", json!({"spec": {"suspend": false}})).await;
    env.phase("release", "Scheduled").await;
    env.sim.push(Push::to("web").source(Source::Api).creator("Someone Else")).unwrap();

    env.operator.kill();
    env.patch("br/release/status", json!({"status": null})).await;
    env.operator.restart().await.unwrap();
    env.until("release", |it| text(it, "/status/conditions/0/message").contains("Waiting for build 1 to start")).await;
    env.sim.force(env.sim.builds()[0].id, State::Running).unwrap();
    assert_eq!(env.phase("release", "Running").await["status"]["build"]["number"], 1);
    assert_eq!(env.sim.count(Op::CreateBuild), 1);
}
