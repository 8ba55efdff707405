//! A gate is green for a commit, in one pipeline.

use kiteline_sim::{Effect, Fault, Op, Provider, Source};
use serde_json::json;
use xtask::cluster::is_true;

use super::*;

const PROVIDERS: [Provider; 2] = [Provider::Buildkite, Provider::AzureDevOps];
const DEPLOY: &str = "{pipeline: deploy, dependsOn: [{kind: BuildWatch, name: main}]}";

#[tokio::test]
async fn no_pass_of_other_code_opens_a_red_gate() {
    for provider in PROVIDERS {
        let env = TestEnv::on(provider, SCENARIO).await;
        let green = passed(&env, Push::to("web"));
        let red = push(&env, Push::to("web").state(State::Failed));
        env.watch("main", "{pipeline: web, branch: main}").await;
        env.watch("default", "{pipeline: web}").await;
        env.watch("observer", "{pipeline: web, mode: Observe, outputs: {keys: [digest]}}").await;
        env.request("deploy", DEPLOY).await;
        shows(&env, "bw/main", &red, "Failed").await;

        let rebuilt = env.sim.rebuild(green.id).unwrap();
        env.sim.finish(rebuilt.id, State::Passed).unwrap();
        passed(&env, Push::to("web").from_fork());
        passed(&env, Push::to("web").git_tag("main"));
        let feature = passed(&env, Push::to("web").branch("feature"));
        let is_red = |gate: &Value| gate["status"]["build"]["number"] == red.number && is_true(gate, "Stalled");
        let has_rebuild = |watch: &Value| watch["status"]["lastPassed"]["number"] == rebuilt.number;
        env.until("bw/main", has_rebuild).await;
        env.holds("bw/main", is_red).await;
        // A gate can know its last pass while it still makes sure that there is no newer build.
        let stays_shut = |gate: &Value| {
            assert!(!is_true(gate, "Ready"), "{gate}");
            has_rebuild(gate) && is_red(gate)
        };
        env.until("bw/default", stays_shut).await;
        assert_eq!(metric(&env, "watch_passing", &[("watch", "main")]).await, Some(0.0));

        env.operator.kill();
        env.operator.restart().await.unwrap();
        env.watch("new", "{pipeline: web}").await;
        env.until("bw/new", stays_shut).await;
        env.until("bw/observer", |it| it["status"]["build"]["number"] == feature.number && has_rebuild(it)).await;
        assert!(is_red(&env.get("bw/main").await) && env.sim.builds_of("deploy").is_empty());

        let forced_back = passed(&env, Push::to("web").commit(&green.commit));
        shows(&env, "bw/main", &forced_back, "Passed").await;
        assert_eq!(env.phase("deploy", "Passed").await["status"]["build"]["commit"], green.commit);
    }
}

#[tokio::test]
async fn a_gate_says_what_it_leaves_out_and_never_counts_its_dependents() {
    let env = TestEnv::start(SCENARIO).await;
    let fork = passed(&env, Push::to("web").from_fork());
    env.watch("main", "{pipeline: web}").await;
    assert!(env.reason("bw/main", "NoBuild").await.contains("left out: Fork"));
    env.watch("forks", "{pipeline: web, sources: [Fork]}").await;
    shows(&env, "bw/forks", &fork, "Passed").await;

    let green = passed(&env, Push::to("web"));
    env.request("again", "{pipeline: web, dependsOn: [{kind: BuildWatch, name: main}]}").await;
    let own = env.sim.wait_for_builds(3).await.unwrap().remove(2);
    env.sim.finish(own.id, State::Failed).unwrap();
    env.phase("again", "Failed").await;
    env.delete("again").await;
    env.gone("again").await;
    let repeated = env.sim.rebuild(own.id).unwrap();
    env.sim.finish(repeated.id, State::Failed).unwrap();
    env.patch("bw/main", "spec: {branch: main}").await;
    assert_eq!(env.phase("bw/main", "Passed").await["status"]["build"]["number"], green.number);
    env.stays("bw/main", "Passed").await;
}

#[tokio::test]
async fn a_forks_commit_is_not_handed_on_through_a_trigger_step() {
    let env = TestEnv::start(SCENARIO).await;
    let long_ago = |minutes| env.sim.now() - std::time::Duration::from_mins(minutes);
    let ended = |push: Push, minutes| {
        let build = env.sim.push(push.created_at(long_ago(minutes))).unwrap();
        env.sim.finish_at(build.id, State::Passed, long_ago(minutes)).unwrap();
        env.sim.build(build.id).unwrap()
    };
    let own = ended(Push::to("api").source(Source::Trigger), 30);
    let fork = ended(Push::to("web").from_fork(), 20);
    let triggered = ended(Push::to("api").source(Source::Trigger).commit(&fork.commit), 10);
    let parent = json!({"build_id": fork.uuid, "build_number": fork.number, "build_pipeline_slug": "web"});
    env.sim.override_field(triggered.id, "triggered_from", parent).unwrap();
    env.watch("main", "{pipeline: api}").await;
    env.request("deploy", DEPLOY).await;
    assert_eq!(env.phase("deploy", "Passed").await["status"]["build"]["commit"], own.commit);
    shows(&env, "bw/main", &own, "Passed").await;
}

#[tokio::test]
async fn one_slow_gate_of_two_does_not_keep_a_dependent_waiting() {
    let env = TestEnv::start(SCENARIO).await;
    let commit = passed(&env, Push::to("web")).commit;
    passed(&env, Push::to("api").commit(commit));
    for name in ["web", "api"] {
        env.watch(name, json!({"pipeline": name})).await;
        env.phase(&format!("bw/{name}"), "Passed").await;
    }
    let slow = Effect::DelayAfter(std::time::Duration::from_secs(2));
    env.sim.inject(Fault::always(Op::Any, slow).matching("pipelines/api/builds"));
    let gates = ["web", "api"].map(|name| json!({"kind": "BuildWatch", "name": name}));
    env.request("deploy", json!({"pipeline": "deploy", "dependsOn": gates})).await;
    env.phase("deploy", "Passed").await;
}

#[tokio::test]
async fn one_missing_timeline_does_not_fail_an_old_success() {
    let env = TestEnv::on(Provider::AzureDevOps, SCENARIO).await;
    let long_ago = env.sim.now() - std::time::Duration::from_mins(20);
    let green = push(&env, Push::to("web").created_at(long_ago));
    env.sim.finish_at(green.id, State::Passed, long_ago).unwrap();
    let missing = env.sim.inject(Fault::once(Op::ListJobs, Effect::reply(200, "null")));
    env.watch("main", "{pipeline: web}").await;
    let gate = env.until("bw/main", |gate| is_true(gate, "Ready") || is_true(gate, "Stalled")).await;
    assert!(is_true(&gate, "Ready") && missing.hits() == 1);
}

#[tokio::test]
async fn a_renamed_pipeline_does_not_leave_its_gate_green() {
    for (provider, redirects) in [(Provider::Buildkite, false), (Provider::Buildkite, true), (PROVIDERS[1], false)] {
        let env = TestEnv::on(provider, SCENARIO).await;
        env.sim.configure(|settings| settings.old_slug_redirects = redirects);
        let green = passed(&env, Push::to("web"));
        env.watch("main", "{pipeline: web}").await;
        shows(&env, "bw/main", &green, "Passed").await;

        env.sim.rename_pipeline("web", "shop").unwrap();
        let red = push(&env, Push::to("shop").state(State::Failed));
        if redirects {
            assert_eq!(shows(&env, "bw/main", &red, "Failed").await["status"]["build"]["pipeline"], "shop");
        } else {
            assert!(env.reason("bw/main", "PipelineNotFound").await.contains("renamed"));
        }

        env.operator.kill();
        env.sim.add_pipeline("{slug: web}").unwrap();
        passed(&env, Push::to("web"));
        env.operator.restart().await.unwrap();
        assert!(env.reason("bw/main", "PipelineChanged").await.contains("another pipeline"));
        env.patch("bw/main", "spec: {pipeline: shop}").await;
        shows(&env, "bw/main", &red, "Failed").await;
    }
}

#[tokio::test]
async fn no_dependent_starts_once_a_list_could_show_a_red_build() {
    for provider in PROVIDERS {
        // Sweeps and the gate's periodic checks are so far apart that only the check for the dependent can find the build.
        let env = TestEnv::builder(SCENARIO).provider(provider).connection("{pollInterval: 10m}").start().await;
        let long_ago = |minutes| env.sim.now() - std::time::Duration::from_mins(minutes);
        let green = passed(&env, Push::to("web").created_at(long_ago(20)));
        env.watch("main", "{pipeline: web}").await;
        shows(&env, "bw/main", &green, "Passed").await;

        let red = push(&env, Push::to("web").created_at(long_ago(10)));
        env.sim.finish_at(red.id, State::Failed, long_ago(5)).unwrap();
        env.request("deploy", DEPLOY).await;
        env.reason("deploy", "DependencyFailed").await;
        shows(&env, "bw/main", &red, "Failed").await;
        assert!(env.sim.builds_of("deploy").is_empty());
    }
}

#[tokio::test]
async fn an_edit_of_the_connection_makes_no_gate_start_over() {
    let env = TestEnv::start(SCENARIO).await;
    let green = passed(&env, Push::to("web"));
    for (name, branch) in [("main", "main"), ("glob", "m*")] {
        env.watch(name, json!({"pipeline": "web", "branch": branch})).await;
        shows(&env, &format!("bw/{name}"), &green, "Passed").await;
    }
    env.sweeps().await;
    env.sim.clear_calls();

    let mut access = env.get("cbc/default").await["spec"]["access"].as_array().unwrap().clone();
    access.push(json!({"namespaces": ["another-team"], "pipelines": ["api"]}));
    env.patch("cbc/default", json!({"spec": {"maxActiveBuilds": 50, "access": access}})).await;
    env.request("deploy", DEPLOY).await;
    env.phase("deploy", "Passed").await;
    let lists = env.sim.calls_to(Op::ListBuilds);
    let surveys =
        lists.iter().filter(|call| ["created_from", "finished_from", "state[]"].map(|it| call.param(it)) == [None; 3]);
    assert_eq!(surveys.count(), 0);
}

#[tokio::test]
async fn without_failure_excerpts_no_log_is_shown_or_read() {
    let env = TestEnv::start(SCENARIO).await;
    let red = push(&env, Push::to("web"));
    env.sim.end_step(red.id, "test", 1).unwrap();
    env.watch("main", "{pipeline: web}").await;
    env.until("bw/main", |gate| gate["status"]["failure"]["excerpt"].is_string()).await;
    let logs = env.sim.inject(Fault::always(Op::GetLog, Effect::Status(500)));

    env.patch("cbc/default", "spec: {failureExcerpts: false}").await;
    env.until("bw/main", |gate| gate["status"]["failure"]["excerpt"].is_null()).await;
    env.watch("logs", "{pipeline: web, since: 1h, artifacts: {logs: true, when: [Failed]}}").await;
    assert!(env.reason("bw/logs", "AccessDenied").await.contains("failureExcerpts"));
    env.delete("bw/logs").await;
    env.patch("cbc/default", "spec: {failureExcerpts: true}").await;
    env.holds("bw/main", |gate| gate["status"]["failure"]["exitStatus"] == 1).await;
    assert_eq!(logs.hits(), 0);
}
