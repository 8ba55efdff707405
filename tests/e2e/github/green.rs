//! GitHub calls much a success. None of it is green here.

use super::*;

#[tokio::test]
async fn a_success_is_green_only_by_its_jobs_and_a_gate_only_by_a_push() {
    let scenario = "
        settings: {all_skipped_reads_success: true, filter_lag: 1h}
        pipelines:
        - {slug: nothing, steps: [{key: deploy, skip: true}]}
        - {slug: partly, steps: [{key: test}, {key: deploy, skip: true}]}
        - {slug: unread, steps: [{key: test, hold: true}]}
        - {slug: twice, steps: [{key: production, block: {}}, {key: smoke, exit_status: [1, 0]}]}
        - {slug: web/ci.yml, steps: [{key: test}]}
        - {slug: api/ci.yml, steps: [{key: test}]}
        - {slug: pinned, parameters: [commit]}
        - {slug: web/deploy.yml, stamp: hidden, steps: [{key: deploy, hold: true}]}";
    let env = &github(scenario).start().await;
    let sim = &env.sim;
    let nothing_ran = async {
        env.request("nothing", "{pipeline: shop/nothing.yml}").await;
        env.reason("nothing", "Skipped").await;
    };
    let skipped_jobs_are_named = async {
        env.request("partly", "{pipeline: shop/partly.yml}").await;
        assert!(env.reason("partly", "Passed").await.contains("skipped the jobs deploy"));
    };
    let jobs_cannot_be_read = async {
        env.request("unread", "{pipeline: shop/unread.yml}").await;
        env.phase("unread", "Running").await;
        let run = sim.builds_of("unread").remove(0);
        let no_jobs = Effect::reply(200, r#"{"total_count": 0, "jobs": []}"#);
        let fault = sim.inject(Fault::always(Op::ListJobs, no_jobs).matching(format!("/{}/", run.uuid)));
        sim.release(run.id).unwrap();
        fault.hit(1).await.unwrap();
        env.stays("unread", "Running").await;
        fault.clear();
        env.phase("unread", "Passed").await;
    };
    let each_wait_has_its_own_id = async {
        env.request("twice", "{pipeline: shop/twice.yml, retry: {limit: 1, backoff: 1s, scope: Build}}").await;
        let first = env.until("twice", |it| it["status"]["blockedOn"][0].is_object()).await;
        let (first, run) = (text(&first, "/status/blockedOn/0/id"), sim.builds_of("twice").remove(0));
        sim.unblock(run.id, "production", &[]).unwrap();
        let again = env.until("twice", |it| ![first, ""].contains(&text(it, "/status/blockedOn/0/id"))).await;
        assert_eq!(again["status"]["blockedOn"][0]["step"], "production");
        sim.reject(run.id, "production").unwrap();
        env.reason("twice", "BuildFailed").await;
    };
    let tag_was_deleted = async {
        let pushed = sim.push(Push::to("api/ci.yml").state(State::Passed)).unwrap();
        // A later commit that started no run leaves that one on the branch.
        sim.move_tip("api/ci.yml", "main", &"f".repeat(40)).unwrap();
        let tagged = sim.push(Push::to("api/ci.yml").git_tag("main").state(State::Passed)).unwrap();
        sim.delete_tag("api/ci.yml", "main").unwrap();
        env.watch("api", "{pipeline: api/ci.yml}").await;
        assert!(env.reason("bw/api", "NotOnBranch").await.contains(&tagged.commit[..12]));
        let status = env.until("bw/api", |it| it["status"]["lastPassed"].is_object()).await["status"].take();
        assert_eq!((text(&status, "/phase"), text(&status, "/lastPassed/commit")), ("Pending", &*pushed.commit));
        sim.delete_build(tagged.id).unwrap();
        assert_eq!(env.phase("bw/api", "Passed").await["status"]["build"]["commit"], pushed.commit);
    };
    let commit_from_a_config_map = async {
        let (commit, from) = ("b".repeat(40), "{configMapKey: {name: pin, key: commit}}");
        let data = json!({"commit": format!("{}\n", commit.to_uppercase())});
        env.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "pin"}, "data": data})).await;
        let spec = format!("{{pipeline: shop/pinned.yml, inputs: [{{name: commit, as: Parameter, from: {from}}}]}}");
        env.request("pinned", spec).await;
        assert_eq!(env.phase("pinned", "Passed").await["status"]["build"]["commit"], commit);
        assert!(sim.builds_of("pinned").iter().any(|run| run.parameters["commit"] == commit.to_uppercase()));
    };
    let gate = async {
        let pushed = sim.push(Push::to("web/ci.yml").state(State::Failed)).unwrap();
        let waiting =
            sim.push(Push::to("web/ci.yml").from_fork().state(State::Other("action_required".into()))).unwrap();
        sim.rerun(waiting.id).unwrap();
        sim.push(Push::to("web/ci.yml").git_tag("main")).unwrap();
        sim.push(Push::to("web/ci.yml").git_tag("v1")).unwrap();
        env.watch("main", "{pipeline: Web/ci.yml}").await;
        env.watch("tags", "{pipeline: web/ci.yml, branch: 'refs/tags/v*'}").await;
        assert_eq!(env.phase("bw/tags", "Passed").await["status"]["build"]["branch"], "refs/tags/v1");
        env.phase("bw/main", "Failed").await;
        assert_eq!(env.stays("bw/main", "Failed").await["status"]["build"]["number"], pushed.number);

        // A run of an older commit names the tip, as every dispatch does.
        let older = "a".repeat(40);
        env.request("rollback", format!("{{pipeline: web/ci.yml, parameters: {{commit: {older}}}}}")).await;
        env.request("blind", "{pipeline: web/ci.yml, parameters: {ref: v0}}").await;
        assert_eq!(env.phase("rollback", "Passed").await["status"]["build"]["commit"], older);
        env.phase("blind", "Passed").await;
        sim.push(Push::to("web/ci.yml").source(kiteline_sim::Source::Trigger)).unwrap();
        sim.push(Push::to("web/ci.yml").branch("main").commit(&pushed.commit).pull_request(7, "release")).unwrap();
        env.request("short", "{pipeline: shop/pinned.yml, parameters: {commit: aaaaaaa}}").await;
        let inputs = "[{name: commit, as: Parameter, from: {build: {request: short, field: commit}}}]";
        env.request("after-short", format!("{{pipeline: shop/pinned.yml, inputs: {inputs}}}")).await;
        env.reason("after-short", "CommitUnknown").await;
        assert_eq!(env.stays("bw/main", "Failed").await["status"]["build"]["number"], pushed.number);

        let good = sim.push(Push::to("web/ci.yml")).unwrap();
        env.phase("bw/main", "Passed").await;
        sim.move_tip("web/ci.yml", "main", &"e".repeat(40)).unwrap();
        // A request that names its commit builds that one, once, as it does elsewhere by spec.commit.
        let behind = |commit: &str| {
            json!({"pipeline": "shop/pinned.yml", "parameters": {"commit": commit},
                   "dependsOn": [{"kind": "BuildWatch", "name": "main", "sameCommit": true}]})
        };
        let at_head = "parameters: {commit: HEAD}, dependsOn: [{kind: BuildWatch, name: main}]";
        env.request("at-head", format!("{{pipeline: web/deploy.yml, {at_head}}}")).await;
        env.reason("at-head", "Unsupported").await;
        env.request("named", behind(&older)).await;
        assert!(env.reason("named", "DependencyNotReady").await.contains(&older));
        env.request("named", behind(&good.commit)).await;
        assert_eq!(env.phase("named", "Passed").await["status"]["build"]["commit"], good.commit);
        let inputs = "[{name: commit, as: Parameter, from: {build: {watch: main, field: commit}}}]";
        env.request("deploy", format!("{{pipeline: web/deploy.yml, inputs: {inputs}}}")).await;
        env.phase("deploy", "Running").await;
        good.commit
    };
    let (.., given) = Box::pin(async {
        let commits = async { join!(tag_was_deleted, commit_from_a_config_map) };
        join!(nothing_ran, skipped_jobs_are_named, jobs_cannot_be_read, each_wait_has_its_own_id, commits, gate)
    })
    .await;

    // The run shows only the branch's tip, and a new process has not dispatched it.
    env.operator.restart().await.unwrap();
    let run = sim.builds_of("web/deploy.yml").remove(0);
    sim.release(run.id).unwrap();
    assert_eq!(env.phase("deploy", "Passed").await["status"]["build"]["commit"], given);
    assert_eq!((&run.parameters["commit"], run.commit), (&given, "e".repeat(40)));
}

#[tokio::test]
async fn a_commit_parameter_has_to_be_allowed_and_an_offer_has_to_be_of_the_latest_attempt() {
    let scenario = r#"
        pipelines:
        - {slug: web/ci.yml, steps: [{key: test, meta_data: {digest: "try $(attempt)"}}]}
        - {slug: web/waits.yml, steps: [{key: test}, {key: production, block: {}}]}
        - {slug: web/skips.yml, steps: [{key: test, skip: true}]}
        - {slug: web/deploy.yml}"#;
    let access = "{access: [{namespaces: ['*'], branches: [main]}]}";
    let env = &github(scenario).connection(access).start().await;
    let (sim, stranger) = (&env.sim, "b".repeat(40));
    let pushed = sim.push(Push::to("web/ci.yml")).unwrap();
    let data = json!({"commit": stranger});
    env.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "pin"}, "data": data})).await;
    let from_config_map = "inputs: [{name: commit, as: Parameter, from: {configMapKey: {name: pin, key: commit}}}]";
    for (name, field, reason) in [
        ("pushed", format!("parameters: {{commit: {}}}", pushed.commit), "Passed"),
        ("stranger", format!("parameters: {{Commit: {stranger}}}"), "AccessDenied"),
        ("pull", "parameters: {commit: refs/pull/7/head}".into(), "AccessDenied"),
        ("read", from_config_map.into(), "AccessDenied"),
        ("twice", format!("parameters: {{COMMIT: {}, commit: {stranger}}}", pushed.commit), "Unsupported"),
    ] {
        env.request(name, format!("{{pipeline: web/deploy.yml, {field}}}")).await;
        env.reason(name, reason).await;
    }
    assert_eq!(sim.builds_of("web/deploy.yml").len(), 1);

    // The run of a tag that is gone is no proof of a push, and opens no gate, whatever that accepts.
    for workflow in ["waits", "skips"] {
        let pipeline = format!("web/{workflow}.yml");
        sim.push(Push::to(&pipeline).git_tag("main").commit(&stranger)).unwrap();
        sim.delete_tag(&pipeline, "main").unwrap();
        env.watch(workflow, format!("{{pipeline: {pipeline}, accept: [Blocked, Skipped]}}")).await;
        env.reason(&format!("bw/{workflow}"), "NotOnBranch").await;
    }
    env.request("tagged", format!("{{pipeline: web/deploy.yml, parameters: {{commit: {stranger}}}}}")).await;
    env.reason("tagged", "AccessDenied").await;

    env.watch("main", "{pipeline: web/ci.yml, outputs: {keys: [digest]}}").await;
    let inputs = "[{name: commit, as: Parameter, from: {build: {watch: main, field: commit}}}, \
                  {name: digest, as: Parameter, from: {output: {watch: main, key: digest}}}]";
    env.request("taker", format!("{{pipeline: web/deploy.yml, suspend: true, inputs: {inputs}}}")).await;
    env.until("bw/main", |it| it["status"]["record"]["offer"]["outputs"]["digest"] == "try 1").await;
    // Without a poll, the watch keeps its offer.
    env.patch("cbc/default", json!({"spec": {"pollInterval": "1h"}})).await;
    env.condition("cbc/default", "Ready").await;
    sim.rerun(pushed.id).unwrap();
    let has_passed_again =
        |sim: &kiteline_sim::Sim| sim.build(pushed.id).ok().filter(|it| it.attempt == 2 && !it.is_live());
    sim.wait_for("the second attempt", has_passed_again).await.unwrap();
    env.patch("taker", json!({"spec": {"suspend": false}})).await;
    env.until("taker", |it| text(it, "/status/conditions/0/message").contains("retried since")).await;
    env.patch("cbc/default", json!({"spec": {"pollInterval": "1s"}})).await;
    env.phase("taker", "Passed").await;
    let digests: Vec<_> =
        sim.builds_of("web/deploy.yml").iter().filter_map(|it| it.parameters.get("digest").cloned()).collect();
    assert_eq!(digests, ["try 2"]);
}
