//! Polls of each repository, what they cost, and webhooks.

use kiteline_sim::{Sim, Webhook};
use xtask::test_env::WEBHOOK_SECRET;

use super::*;

fn charged(sim: &Sim) -> Vec<String> {
    let calls = sim.calls().into_iter().filter(|call| call.status.is_some_and(|status| status != 304));
    calls.map(|call| call.path).collect()
}

#[tokio::test]
async fn a_quiet_repository_costs_nothing_and_a_broken_or_renamed_one_holds_up_no_other() {
    let scenario = "
        settings: {max_page_size: 5}
        pipelines:
        - {slug: web/deploy.yml, steps: [{hold: true}]}
        - {slug: web/noise.yml}
        - {slug: api/ci.yml, steps: [{hold: true}]}
        - {slug: docs/ci.yml}";
    let env = github(scenario).start().await;
    let sim = &env.sim;
    for name in ["buried", "deleted"] {
        env.request(name, "{pipeline: web/deploy.yml}").await;
        env.phase(name, "Running").await;
    }
    // They push the two runs off the first page.
    (0..12).for_each(|_| drop(sim.push(Push::to("web/noise.yml")).unwrap()));
    sim.push(Push::to("docs/ci.yml")).unwrap();
    env.request("moved", "{pipeline: api/ci.yml}").await;
    env.watch("docs", "{pipeline: docs/ci.yml}").await;
    env.watch("noise", "{pipeline: 'web/n*', mode: Observe}").await;
    env.phase("moved", "Running").await;
    env.phase("bw/docs", "Passed").await;
    assert_eq!(env.phase("bw/noise", "Watching").await["status"]["build"]["number"], 12);

    // The first read of each straggler and of the gate's build is charged, and then nothing is.
    let is_quiet = async || {
        sim.clear_calls();
        env.sweeps().await;
        charged(sim).is_empty() && sim.count(Op::ListBuilds) >= 3
    };
    xtask::wait::until("a time in which nothing is charged", is_quiet).await;

    // Each request says that it is not being followed: one by its repository's list, one by itself.
    let buried = format!("/{}", sim.builds_of("web/deploy.yml")[0].uuid);
    let faults = [(Op::ListBuilds, "/api/"), (Op::GetBuild, &buried)]
        .map(|(op, path)| sim.inject(Fault::always(op, Effect::reply(200, "{")).matching(path)));
    for name in ["moved", "buried"] {
        assert!(env.reason(name, "ConnectionNotReady").await.contains("cannot be read"));
    }
    env.reason("deleted", "Running").await;
    faults.iter().for_each(|fault| fault.clear());
    for name in ["moved", "buried"] {
        env.reason(name, "Running").await;
    }

    sim.inject(Fault::always(Op::ListBuilds, Effect::Hang).matching("/docs/"));
    let runs = sim.builds_of("web/deploy.yml");
    sim.release(runs[0].id).unwrap();
    sim.delete_build(runs[1].id).unwrap();
    sim.move_repository("api", "backend").unwrap();
    sim.release(sim.builds_of("backend/ci.yml")[0].id).unwrap();
    env.phase("buried", "Passed").await;
    env.reason("deleted", "BuildGone").await;
    assert_eq!(env.phase("moved", "Passed").await["status"]["build"]["pipeline"], "backend/ci.yml");
    env.reason("bw/docs", "ConnectionNotReady").await;
    env.phase("bw/noise", "Watching").await;
}

/// The index of this GitHub is an hour behind at first, so it has none of the runs.
#[tokio::test]
async fn a_watch_finds_a_run_far_down_the_list_and_hears_when_it_runs_again() {
    let scenario = "
        settings: {max_page_size: 2, filter_lag: 1h, workflow_lists_are_searched: true}
        pipelines: [{slug: web/rare.yml, steps: [{key: test, hold: true}]}, {slug: web/noise.yml}]";
    let env = github(scenario).start().await;
    let sim = &env.sim;
    let [old, new] =
        [State::Passed, State::Failed].map(|state| sim.push(Push::to("web/rare.yml").state(state)).unwrap());
    (0..24).for_each(|_| drop(sim.push(Push::to("web/noise.yml")).unwrap()));
    // No poll reads on to runs that are a minute old.
    sim.configure(|settings| settings.clock_skew = jiff::SignedDuration::from_mins(1));
    (0..4).for_each(|_| drop(sim.push(Push::to("web/noise.yml")).unwrap()));
    env.watch("gate", "{pipeline: web/rare.yml}").await;
    env.watch("all", "{pipeline: web/rare.yml, mode: Observe}").await;
    assert_eq!(env.phase("bw/gate", "Failed").await["status"]["build"]["number"], new.number);
    env.until("bw/all", |it| it["status"]["active"] == 0).await;

    sim.configure(|settings| settings.filter_lag = Default::default());
    sim.rerun(old.id).unwrap();
    env.until("bw/all", |it| it["status"]["active"] == 1).await;
    sim.end_step(old.id, "test", 1).unwrap();
    env.until("bw/all", |it| it["status"]["active"] == 0 && it["status"]["lastPassed"].is_null()).await;
}

#[tokio::test]
async fn an_observer_hears_of_more_reruns_than_one_poll_reads() {
    let scenario = "
        settings: {max_page_size: 30}
        pipelines: [{slug: web/rare.yml, steps: [{hold: true}]}, {slug: web/noise.yml}]";
    let env = github(scenario).start().await;
    let sim = &env.sim;
    let old: Vec<_> = (0..25).map(|_| sim.push(Push::to("web/rare.yml").state(State::Failed)).unwrap()).collect();
    (0..30).for_each(|_| drop(sim.push(Push::to("web/noise.yml")).unwrap()));
    sim.configure(|settings| settings.clock_skew = jiff::SignedDuration::from_mins(5));
    (0..30).for_each(|_| drop(sim.push(Push::to("web/noise.yml")).unwrap()));
    env.watch("all", "{pipeline: web/rare.yml, mode: Observe}").await;
    env.until("bw/all", |it| it["status"]["active"] == 0).await;
    old.iter().for_each(|run| sim.rerun(run.id).unwrap());
    env.until("bw/all", |it| it["status"]["active"] == old.len()).await;
}

#[tokio::test]
async fn a_signed_delivery_brings_a_run_without_waiting_for_a_poll() {
    let scenario =
        "{pipelines: [{slug: web, steps: [{key: test, hold: true}]}], builds: [{pipeline: web, state: passed}]}";
    let env = github(scenario).webhooks().connection("{pollInterval: 1h}").start().await;
    let url = env.operator.webhook_url("/webhooks/default");
    env.sim.add_webhook(Webhook::new(&url, WEBHOOK_SECRET)).unwrap();
    env.sim.add_webhook(Webhook::new(&url, "another secret")).unwrap();
    env.watch("main", "{pipeline: shop/web.yml}").await;
    env.phase("bw/main", "Passed").await;
    let run = env.sim.push(Push::to("web")).unwrap();
    env.phase("bw/main", "Running").await;
    env.sim.end_step(run.id, "test", 1).unwrap();
    env.phase("bw/main", "Failed").await;

    let metrics = env.operator.metrics().await.unwrap();
    for labels in
        [[("event", "workflow_run"), ("outcome", "accepted")], [("event", "other"), ("outcome", "unauthenticated")]]
    {
        assert!(metrics.get("kiteline_webhooks_received_total", &labels) >= Some(1.0), "{labels:?}");
    }
}
