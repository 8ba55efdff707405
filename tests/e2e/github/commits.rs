//! Which commit a gate or a request stands for, where a run shows neither its inputs nor what kind of ref it is of.

use kiteline_sim::{Build, Source, Token};

use super::*;

fn push(env: &TestEnv, pipeline: &str, state: State) -> Build {
    env.sim.push(Push::to(pipeline).state(state)).unwrap()
}

async fn run_commit(env: &TestEnv, name: &str, pipeline: &str, commit: &str) {
    env.request(name, json!({"pipeline": pipeline, "parameters": {"commit": commit}})).await;
    env.phase(name, "Passed").await;
}

/// A watch's first look reads 20 pages, which here have 2 runs each.
#[tokio::test]
async fn in_a_busy_repository_a_run_of_an_old_commit_does_not_pass_for_the_last_push() {
    let scenario = "
        settings: {max_page_size: 2}
        pipelines: [{slug: near/ci.yml}, {slug: near/noise.yml}, {slug: far/ci.yml}]";
    let env = &github(scenario).start().await;
    let behind = async |name: &str, noise: Push, count: usize| {
        let pipeline = format!("{name}/ci.yml");
        let [old, tip] = [State::Passed, State::Failed].map(|state| push(env, &pipeline, state));
        (0..count).for_each(|_| drop(env.sim.push(noise.clone().state(State::Passed)).unwrap()));
        // No poll reads on to runs that are minutes old.
        env.sim.configure(|settings| settings.clock_skew += jiff::SignedDuration::from_mins(5));
        (0..2).for_each(|_| drop(env.sim.push(noise.clone().state(State::Passed)).unwrap()));
        run_commit(env, name, &pipeline, &old.commit).await;
        env.watch(name, json!({"pipeline": pipeline})).await;
        tip
    };
    let tip = behind("near", Push::to("near/noise.yml"), 30).await;
    assert_eq!(env.phase("bw/near", "Failed").await["status"]["build"]["number"], tip.number);

    behind("far", Push::to("far/ci.yml").branch("feature"), 50).await;
    assert!(env.reason("bw/far", "NoBuild").await.contains("No push's build"));
    assert!(env.get("bw/far").await["status"]["lastPassed"].is_null());
    let next = push(env, "far/ci.yml", State::Passed);
    assert_eq!(env.phase("bw/far", "Passed").await["status"]["build"]["number"], next.number);
}

#[tokio::test]
async fn nothing_is_green_for_a_commit_that_it_may_not_be_of() {
    let scenario = "
        pipelines:
        - {slug: named/ci.yml}
        - {slug: other/ci.yml}
        - {slug: manual/ci.yml}
        - {slug: forced/ci.yml}
        - {slug: chatty/ci.yml}
        - {slug: tagged/ci.yml, steps: [{key: test, hold: true}]}
        - {slug: retried/ci.yml}
        - {slug: retried/deploy.yml, steps: [{key: deploy, hold: true}]}";
    let env = &github(scenario).start().await;
    let (sim, older) = (&env.sim, &"a".repeat(40));
    let under_another_name = async {
        let tip = push(env, "other/ci.yml", State::Passed).commit;
        run_commit(env, "image", "named/ci.yml", older).await;
        let taken =
            json!([{"name": "sha", "as": "Parameter", "from": {"build": {"request": "image", "field": "commit"}}}]);
        for (name, spec, want) in [
            ("taken", json!({"pipeline": "named/ci.yml", "inputs": taken}), &**older),
            ("elsewhere", json!({"pipeline": "other/ci.yml", "inputs": taken}), &tip),
            ("typed", json!({"pipeline": "named/ci.yml", "parameters": {"sha": older}}), "HEAD"),
            ("checksum", json!({"pipeline": "other/ci.yml", "parameters": {"sha": "c".repeat(64)}}), &tip),
        ] {
            env.request(name, spec).await;
            assert_eq!(env.phase(name, "Passed").await["status"]["build"]["commit"], want, "{name}");
        }
    };
    let of_an_unknown_commit = async {
        let tip = push(env, "manual/ci.yml", State::Failed);
        run_commit(env, "short", "manual/ci.yml", "aaaaaaa").await;
        env.watch("manual", "{pipeline: manual/ci.yml, sources: [Push, Manual]}").await;
        assert_eq!(env.phase("bw/manual", "Failed").await["status"]["build"]["number"], tip.number);
    };
    let force_push_without_a_run = async {
        let [old, _] = [State::Passed, State::Passed].map(|state| push(env, "forced/ci.yml", state));
        sim.push(Push::to("forced/ci.yml").source(Source::Schedule).state(State::Passed)).unwrap();
        env.watch("forced", "{pipeline: forced/ci.yml}").await;
        env.phase("bw/forced", "Passed").await;
        sim.move_tip("forced/ci.yml", "main", &old.commit).unwrap();
        env.reason("bw/forced", "NotOnBranch").await;
        env.until("bw/forced", |it| it["status"]["lastPassed"]["commit"] == old.commit).await;
    };
    let behind_runs_that_do_not_count = async {
        let [old, tip] = [State::Passed, State::Failed].map(|state| push(env, "chatty/ci.yml", state));
        let comment = Push::to("chatty/ci.yml").source(Source::Trigger).state(State::Failed);
        (0..620).for_each(|_| drop(sim.push(comment.clone()).unwrap()));
        run_commit(env, "rollback", "chatty/ci.yml", &old.commit).await;
        env.watch("chatty", "{pipeline: chatty/ci.yml}").await;
        assert_eq!(env.phase("bw/chatty", "Failed").await["status"]["build"]["number"], tip.number);
    };
    let tag_on_a_red_push = async {
        push(env, "tagged/ci.yml", State::Passed);
        let red = sim.push(Push::to("tagged/ci.yml")).unwrap();
        for tag in ["main", "v1"] {
            sim.push(Push::to("tagged/ci.yml").git_tag(tag).commit(&red.commit).state(State::Passed)).unwrap();
        }
        sim.move_tip("tagged/ci.yml", "main", &"f".repeat(40)).unwrap();
        env.watch("tagged", "{pipeline: tagged/ci.yml}").await;
        env.phase("bw/tagged", "Passed").await;
        sim.end_step(red.id, "test", 1).unwrap();
        assert_eq!(env.phase("bw/tagged", "Failed").await["status"]["build"]["number"], red.number);
        env.watch("bare-tag", "{pipeline: tagged/ci.yml, branch: v1}").await;
        assert!(env.reason("bw/bare-tag", "NoBuild").await.contains("refs/tags/"));
    };
    let retry_behind_a_red_gate = async {
        let commit = push(env, "retried/ci.yml", State::Passed).commit;
        env.watch("retried", "{pipeline: retried/ci.yml}").await;
        let spec = json!({
            "pipeline": "retried/deploy.yml", "parameters": {"commit": commit},
            "dependsOn": [{"kind": "BuildWatch", "name": "retried"}], "retry": {"limit": 1, "scope": "Build", "backoff": "1s"},
        });
        env.request("deploy", spec).await;
        env.phase("deploy", "Running").await;
        // The first call fails, and the gate turns red before one gets through.
        let (run, outage) = (sim.builds_of("retried/deploy.yml").remove(0), Effect::Status(502));
        let fault = sim.inject(Fault::always(Op::Rebuild, outage));
        sim.end_step(run.id, "deploy", 1).unwrap();
        fault.hit(1).await.unwrap();
        sim.push(Push::to("retried/ci.yml").commit(&commit).state(State::Failed)).unwrap();
        env.until("deploy", |it| text(it, "/status/conditions/0/message").contains("was not retried")).await;
        assert_eq!(sim.build(run.id).unwrap().attempt, 1);
    };
    let gates = async { join!(of_an_unknown_commit, force_push_without_a_run, tag_on_a_red_push) };
    Box::pin(async { join!(under_another_name, gates, behind_runs_that_do_not_count, retry_behind_a_red_gate) }).await;

    // A push whose ref cannot be looked up shuts its gate, also if that is not due to be read again.
    env.patch("cbc/default", json!({"spec": {"pollInterval": "3s"}})).await;
    env.watch("blind", "{pipeline: other/ci.yml}").await;
    env.phase("bw/blind", "Passed").await;
    sim.add_token(Token::new(sim.token()).scopes(&["actions:write"]));
    push(env, "other/ci.yml", State::Failed);
    sim.clear_calls();
    env.phase("bw/blind", "Pending").await;
    let polls = sim.calls_to(Op::ListBuilds).iter().filter(|call| call.path.contains("/other/")).count();
    assert!(polls < 8, "{polls}");
}
