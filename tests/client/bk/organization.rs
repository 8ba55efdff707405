use std::fs;

use aws_lc_rs::hmac;
use kiteline_sim::Token;
use serde_json::json;

use super::{Shell, assert_has};

const ORGANIZATION: &str = "
pipelines: [{slug: web, name: Web shop}, {slug: api, default_branch: trunk}]
clusters: [{name: Linux, queues: [{key: default}, {key: gpu, paused: maintenance}]}]
agents: [{name: one, hostname: a.test, version: 3.90.0}, {name: two, hostname: b.test, version: 3.91.0}]
";

#[tokio::test]
async fn pipelines_clusters_queues_and_agents_are_read() {
    let shell = Shell::new(ORGANIZATION);
    assert_has(&shell.bk("pipeline list").await.ok(), &["SLUG", "Web shop", "trunk"]);
    assert_eq!(shell.json("pipeline list --name shop --json slug").await, json!([{"slug": "web"}]));
    assert_has(&shell.bk("pipeline get API").await.ok(), &["Default branch:  trunk"]);
    assert_has(&shell.bk("cluster list").await.ok(), &["Linux"]);
    assert_has(&shell.bk("queue list linux").await.ok(), &["default  active", "gpu      paused"]);
    shell.fails("queue list Windows", 5, "no cluster").await;

    for filter in ["--name two", "--hostname b.test", "--version 3.91.0"] {
        assert_eq!(shell.json(&format!("agent list {filter} --json name")).await, json!([{"name": "two"}]));
    }
    for (key, agents) in [("default", 2), ("gpu", 0)] {
        let id = shell.bk(&format!(r#"queue list linux --json id,key --jq '.[] | select(.key == "{key}").id'"#)).await;
        assert_eq!(shell.json(&format!("agent list --json id --jq length --queue {}", id.ok())).await, agents);
    }
    let id = shell.bk("agent list --name one --json id --template '{{range .}}{{.id}}{{end}}'").await.ok();
    assert_has(&shell.bk(&format!("agent get {id}")).await.ok(), &["a.test"]);
}

#[tokio::test]
async fn a_token_comes_from_a_file_and_is_never_shown() {
    let shell = Shell::new(ORGANIZATION);
    shell.sim.add_token(Token::new("narrow-token").scopes(&["read_builds"]));
    fs::write(shell.dir().join("narrow"), "\u{feff}narrow-token\r\n").unwrap();
    fs::write(shell.dir().join("wrong"), "wrong-token").unwrap();

    assert_eq!(shell.json("token get --token-file narrow --json scopes").await, json!({"scopes": ["read_builds"]}));
    shell.fails("--token-file narrow agent list", 5, "read_agents").await;
    shell.fails("build list --token-file wrong", 5, "refused the token").await;
    for args in ["token get", "--help"] {
        assert!(!shell.bk(args).await.ok().contains(shell.sim.token()));
    }
}

#[tokio::test]
async fn a_saved_webhook_is_verified_and_read() {
    let shell = Shell::new(ORGANIZATION);
    let body = r#"{"event": "build.finished", "build": {"id": "b", "number": 7, "state": "failed"}}"#;
    fs::write(shell.dir().join("body.json"), body).unwrap();
    fs::write(shell.dir().join("secret"), "hush\n").unwrap();
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"hush"), format!("1700000000.{body}").as_bytes());
    let verify = "webhook verify body.json --secret-file secret";
    let signed =
        format!("{verify} -H 'X-Buildkite-Signature: timestamp=1700000000,signature={}'", hex::encode(signature));

    shell.bk(&format!("{signed} --received 2023-11-14T22:13:30Z")).await.ok();
    shell.fails(&signed, 1, "replay").await;
    shell.fails(&format!("{verify} -H 'X-Buildkite-Token: other'"), 1, "does not match").await;
    assert_has(&shell.bk("webhook parse body.json").await.ok(), &["build.finished", "#7 failed"]);
    shell.fails("webhook parse secret", 2, "not a Buildkite event").await;
}

#[tokio::test]
async fn the_blocked_build_of_a_webhook_does_not_read_as_passed() {
    let shell = Shell::new(ORGANIZATION);
    let build = json!({"id": "b", "number": 7, "state": "passed", "blocked": true});
    let event = json!({"event": "build.finished", "build": build, "pipeline": {"slug": "web"}});
    fs::write(shell.dir().join("body.json"), event.to_string()).unwrap();
    fs::write(shell.dir().join("ping.json"), r#"{"event": "ping"}"#).unwrap();

    assert_has(&shell.bk("webhook parse body.json").await.ok(), &["web #7 blocked"]);
    let shown = shell.json("webhook parse body.json --json build --jq '.build | [.pipeline, .state]'").await;
    assert_eq!(shown, json!(["web", "blocked"]));
    assert_eq!(shell.json("webhook parse ping.json --json build").await, json!({"build": null}));
}
