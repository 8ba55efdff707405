//! One run, one build, where all that a dispatch can leave on its run is a title.

use serde_json::Value;

use super::*;

fn lose_the_reply(env: &TestEnv, workflow: &str, effect: Effect) {
    env.sim.inject(Fault::once(Op::CreateBuild, effect).matching(format!("/{workflow}.yml/")));
}

#[track_caller]
fn assert_runs(env: &TestEnv, workflow: &str, count: usize) {
    assert_eq!(env.sim.builds_of(workflow).len(), count, "the runs of {workflow}");
}

/// The filters of this GitHub show nothing, so no search may rely on one.
#[tokio::test]
async fn a_lost_reply_is_adopted_where_the_title_shows_the_stamp_and_is_in_doubt_where_it_does_not() {
    let scenario = "
        settings: {filter_loss: 1}
        pipelines:
        - {slug: shown}
        - {slug: queued, queue_time: 7s}
        - {slug: hidden, stamp: hidden}
        - {slug: undeclared, stamp: undeclared}
        - {slug: dropped}
        - {slug: forged}";
    let env = &github(scenario).start().await;
    let request = async |workflow: &str| {
        env.request(workflow, format!("{{pipeline: shop/{workflow}.yml, onDoubt: Recreate}}")).await;
    };
    let shown = async {
        lose_the_reply(env, "shown", Effect::StatusAfter(502));
        request("shown").await;
        env.phase("shown", "Passed").await;
    };
    let title_comes_late = async {
        lose_the_reply(env, "queued", Effect::DropReply);
        request("queued").await;
        let mut said = Vec::new();
        let has_passed = async || {
            let status = env.get("queued").await["status"].take();
            said.push(text(&status, "/conditions/0/reason").to_owned());
            status["phase"] == "Passed"
        };
        xtask::wait::until("the queued run to pass", has_passed).await;
        assert!(!said.contains(&"InDoubt".into()), "{said:?}");
        env.event("queued", "BuildAdopted").await;
    };
    let hidden = async {
        lose_the_reply(env, "hidden", Effect::DropReply);
        request("hidden").await;
        assert!(env.reason("hidden", "InDoubt").await.contains("run-name"));
        env.stays("hidden", "Failed").await;
    };
    let undeclared = async {
        request("undeclared").await;
        env.phase("undeclared", "Passed").await;
        assert_runs(env, "undeclared", 1);
        // The first dispatch of each run is refused.
        env.sim.inject(Fault::once(Op::CreateBuild, Effect::DropReply).matching("/undeclared.yml/").after(1));
        env.annotate("undeclared", "kiteline.dev/rerun", "again").await;
        env.reason("undeclared", "InDoubt").await;
        env.sim.add_pipeline("{slug: undeclared}").unwrap();
        env.request("declared", "{pipeline: shop/undeclared.yml}").await;
        env.phase("declared", "Passed").await;
        assert!(env.sim.builds_of("undeclared").iter().any(|run| run.parameters.contains_key("kiteline")));
    };
    let never_arrived = async {
        lose_the_reply(env, "dropped", Effect::DropRequest);
        request("dropped").await;
        env.phase("dropped", "Passed").await;
    };
    let forged = async {
        lose_the_reply(env, "forged", Effect::DropRequest);
        env.request("forged", "{pipeline: shop/forged.yml}").await;
        let sent =
            |sim: &kiteline_sim::Sim| sim.calls_to(Op::CreateBuild).into_iter().find(|it| it.path.contains("forged"));
        let stamp = env.sim.wait_for("the dispatch", sent).await.unwrap().json()["inputs"]["kiteline"].take();
        let copy = Push::to("forged").message(stamp.as_str().unwrap()).state(State::Passed);
        env.sim.push(copy.clone().creator("Release Bot")).unwrap();
        env.sim.push(copy.source(kiteline_sim::Source::Api).creator("Someone Else")).unwrap();
        env.reason("forged", "InDoubt").await;
        assert!(env.stays("forged", "Failed").await["status"]["build"].is_null());
    };
    Box::pin(async { join!(shown, title_comes_late, hidden, undeclared, never_arrived, forged) }).await;
    for (workflow, runs) in
        [("shown", 1), ("queued", 1), ("hidden", 1), ("undeclared", 3), ("dropped", 1), ("forged", 2)]
    {
        assert_runs(env, workflow, runs);
    }
}

#[tokio::test]
async fn an_old_enterprise_server_needs_the_stamp_and_a_restart_builds_nothing_again() {
    let scenario = "
        settings: {enterprise_version: 3.19.2, paths_name_a_ref: true}
        pipelines: [{slug: web, steps: [{meta_data: {digest: abc}}]}, {slug: plain, stamp: undeclared}]";
    let env = github(scenario).start().await;
    let spec = "{pipeline: shop/web.yml, reuse: Latest, outputs: {keys: [digest]}}";
    env.request("release", spec).await;
    env.request("plain", "{pipeline: shop/plain.yml}").await;
    assert_eq!(env.phase("release", "Passed").await["status"]["outputs"]["digest"], "abc");
    assert!(env.reason("plain", "Rejected").await.contains("declare the input kiteline"));

    env.delete("release").await;
    env.gone("release").await;
    env.operator.restart().await.unwrap();
    env.request("release", spec).await;
    env.phase("release", "Passed").await;
    assert_eq!(env.sim.build_count(), 1);
}

#[tokio::test]
async fn a_run_that_cannot_be_read_at_first_is_followed_by_its_id() {
    let env = github("{settings: {run_lag: 10s}, pipelines: [{slug: web, stamp: hidden}]}").start().await;
    env.request("release", "{pipeline: shop/web.yml}").await;
    assert_eq!(env.phase("release", "Passed").await["status"]["build"]["number"], 1);
    assert_eq!(env.sim.count(Op::CreateBuild), 1);
}

#[tokio::test]
async fn after_a_restart_a_queued_run_holds_up_only_a_request_that_may_be_its_own() {
    let env = github("pipelines: [{slug: followed, queue_time: 1h}, {slug: left, queue_time: 1h}]").start().await;
    let spec = |workflow| format!("{{pipeline: shop/{workflow}.yml, reuse: Latest, deletionPolicy: Orphan}}");
    for workflow in ["followed", "left"] {
        env.request(workflow, spec(workflow)).await;
        env.phase(workflow, "Scheduled").await;
    }
    env.delete("left").await;
    env.gone("left").await;
    env.operator.restart().await.unwrap();

    env.request("other", spec("followed")).await;
    env.request("left", spec("left")).await;
    env.phase("other", "Scheduled").await;
    let is_waiting = |it: &Value| text(it, "/status/conditions/0/message").contains("only once it starts");
    assert_eq!(env.until("left", is_waiting).await["status"]["conditions"][0]["reason"], "Preparing");
    env.sim.force(env.sim.builds_of("left")[0].id, State::Running).unwrap();
    env.phase("left", "Running").await;
    assert_runs(&env, "left", 1);
}
