//! What differs on GitHub Actions. What is the same on every provider is in `conformance.rs`.

mod commits;
mod control;
mod green;
mod once;
mod results;
mod tracking;

use futures::join;
use kiteline_sim::{Effect, Fault, Op, Provider, Push, State};
use serde_json::json;
use xtask::cluster::text;
use xtask::namespace::kiteline_object;
use xtask::test_env::{Builder, TestEnv};

/// On a loaded machine, a create can take longer than the test environment's own settle time.
fn github(scenario: &str) -> Builder {
    TestEnv::builder(scenario).provider(Provider::GitHub).connection("{settleTime: 4s}")
}

#[tokio::test]
async fn the_manuals_example_passes_as_an_app_and_what_cannot_be_done_is_refused_by_name() {
    let scenario = "
        apps: [{id: 123456, installation_id: 7654321, scopes: ['actions:write', 'contents:read']}]
        pipelines:
        - {slug: web/deploy.yml, parameters: [target, commit], steps: [{key: deploy, meta_data: {digest: abc}}]}
        - {slug: web/guarded.yml, steps: [{key: production, block: {}}]}";
    let env = &github(scenario).no_connection().start().await;
    env.keep_secret(env.sim.app_key().lines().nth(1).unwrap());
    env.system().secret("github", json!({"privateKey": env.sim.app_key().replace('\n', "\r\n")})).await;
    let manual = include_str!("../../../docs/github-actions.md");
    let example = manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    env.apply(example.replacen("  github:\n", &format!("  github:\n    url: {}\n", env.sim.url()), 1)).await;
    assert_eq!(env.phase("release", "Passed").await["status"]["outputs"]["digest"], "abc");
    let run = env.sim.builds().remove(0);
    assert_eq!((run.creator.as_deref(), &*run.parameters["target"]), (Some("release-app[bot]"), "production"));
    assert_eq!(env.sim.count(Op::AppToken), 1);

    let from = "from: {configMapKey: {name: a, key: b}}";
    let refused = [
        ("br", "metaData: {a: b}".into(), "Unsupported", "spec.metaData"),
        ("br", "message: Release".into(), "Unsupported", "spec.message"),
        ("br", "author: {name: Release Bot}".into(), "Unsupported", "spec.author"),
        ("br", "buildkite: {cleanCheckout: true}".into(), "Unsupported", "spec.buildkite"),
        ("br", format!("inputs: [{{name: A, {from}}}]"), "Unsupported", "as: Parameter"),
        ("br", "approvals: [{step: a, always: true, fields: {a: b}}]".into(), "Unsupported", "fields"),
        ("br", "parameters: {other: a}".into(), "Rejected", "does not declare the inputs other"),
        ("br", "parameters: {target: 'kiteline[a b c]'}".into(), "Rejected", "reserved"),
        ("bw", "metaData: {a: b}".into(), "Unsupported", "spec.metaData"),
        ("bw", "annotate: {summary: true}".into(), "Unsupported", "spec.annotate"),
    ];
    for (index, (kind, field, ..)) in refused.iter().enumerate() {
        let kind = if *kind == "br" { "BuildRequest" } else { "BuildWatch" };
        env.apply(kiteline_object(kind, &format!("refused-{index}"), format!("{{pipeline: web/deploy.yml, {field}}}")))
            .await;
    }
    env.watch("everything", "{pipeline: '*', mode: Observe}").await;
    env.request("misspelt", "{pipeline: web/deplyo.yml}").await;
    for (index, (kind, _, reason, words)) in refused.iter().enumerate() {
        let message = env.reason(&format!("{kind}/refused-{index}"), reason).await;
        assert!(message.contains(words), "{message}");
    }
    assert!(env.reason("bw/everything", "Unsupported").await.contains("web/*"));
    assert!(env.reason("misspelt", "PipelineNotFound").await.contains("workflow deplyo.yml in acme/web"));
    assert_eq!(env.sim.build_count(), 1);

    let pipelines = ["acme/web/.github/workflows/guarded.*"];
    let rule = json!({"namespaces": ["*"], "pipelines": pipelines, "allow": ["Create", "Approve"]});
    env.patch("cbc/default", json!({"spec": {"access": [rule]}})).await;
    env.request("guarded", "{pipeline: web/guarded.yml, approvals: [{step: production, always: true}]}").await;
    assert!(env.reason("guarded", "ApprovalRefused").await.contains("which an app cannot be"));

    env.sim.inject(Fault::always(Op::AppToken, Effect::Status(503)));
    env.sim.remove_token(env.sim.calls_to(Op::CreateBuild)[0].token.as_ref().unwrap()).unwrap();
    assert!(env.reason("cbc/default", "ProviderUnavailable").await.contains("503"));
}
