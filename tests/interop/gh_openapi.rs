//! The simulator's replies and the client's requests, against GitHub's OpenAPI description of github.com and of Enterprise Server.

use std::collections::BTreeSet;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use kiteline::github::{App, Auth, Client, Config, Dispatch, ReviewState, RunFilter};
use kiteline::transport::Credentials;
use kiteline_sim::{Provider, Recorder, Sim};
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde_json::{Value, json};
use xtask::process::Job;
use xtask::{repo_path, tools};

pub const GITHUB_COM: &str = "api.github.com.json";
pub const ENTERPRISE_SERVER: &str = "ghes-3.19.json";

const SCENARIO: &str = r#"
    limits: {}
    apps: [{id: 1, installation_id: 2}]
    pipelines:
    - slug: web
      steps:
      - key: build
        log: "::notice title=a::b"
        meta_data: {a: b}
        artifacts: [{path: dist/a}, {path: old/a, type: v3}]
      - {key: test, exit_status: 1}
      - {key: deploy}
    - slug: deploy
      steps:
      - {key: staging, block: {}}
      - {key: production, parallel: true, block: {reviewers: [Ann]}}
      - {key: timed, parallel: true, block: {wait_timer: 1h}}
      - {parallel: true, hold: true}
    - {slug: queued, paused: true}
    - {slug: disabled, archived: true}
    builds:
    - {pipeline: web}
    - {pipeline: deploy}
    - {pipeline: queued}
    - {pipeline: web, git_tag: v1}
    - {pipeline: web, pull_request: 7}
    - {pipeline: web, from_fork: true, state: action_required}
    - {pipeline: deploy, state: canceled}"#;

#[derive(Deserialize)]
pub struct Comparison {
    pub called: BTreeSet<String>,
    pub differences: BTreeSet<String>,
}

/// Compares the requests and replies of a recording with one of the descriptions.
pub async fn compare(description: &str, recording: &str) -> Comparison {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, recording).unwrap();
    let (mut python, github_com) = (tools::PYTHON.command().unwrap(), tools::GITHUB_OPENAPI.path().unwrap());
    python.arg(repo_path("tests/interop/gh_openapi.py")).arg(github_com.with_file_name(description)).arg(file.path());
    serde_json::from_str(&Job::spawn(&mut python).unwrap().await.ok()).unwrap()
}

struct Caller {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Caller {
    /// A path without a leading slash lies below the repository's `actions`. A body makes the call a POST.
    async fn call(&self, path: &str, body: Option<Value>) -> Value {
        let url = format!("{}{}{path}", self.url, if path.starts_with('/') { "" } else { "/repos/acme/shop/actions/" });
        let request = body.map_or_else(|| self.http.get(&url), |body| self.http.post(&url).json(&body));
        let reply = request.bearer_auth(&self.token).send().await.unwrap();
        assert!(reply.status().as_u16() < 400, "{path}: {}", reply.text().await.unwrap());
        reply.json().await.unwrap_or_default()
    }

    async fn get(&self, path: &str) -> Value {
        self.call(path, None).await
    }
}

fn jwt(sim: &Sim) -> String {
    let encoded: String = sim.app_key().lines().filter(|line| !line.starts_with('-')).collect();
    let (key, now) = (KeyPair::from_der(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap(), sim.now().as_second());
    let parts = [json!({"alg": "RS256"}), json!({"iss": 1, "iat": now, "exp": now + 600})];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).unwrap();
    format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

async fn read_everything(api: &Caller, sim: &Sim) {
    for path in ["/meta", "/rate_limit", "/user", "/user/repos", "/orgs/acme/repos", "workflows", "workflows/web.yml"] {
        api.get(path).await;
    }
    for path in ["", "/git/ref/tags/v1", "/contents/.github/workflows/web.yml?ref=main", "/actions/runs"] {
        api.get(&format!("/repos/acme/shop{path}")).await;
    }
    api.get("workflows/web.yml/runs?status=completed&per_page=2&page=2").await;
    for build in sim.builds() {
        for path in ["", "/attempts/1", "/jobs", "/attempts/1/jobs", "/artifacts", "/pending_deployments"] {
            api.get(&format!("runs/{}{path}", build.uuid)).await;
        }
    }
    let web = sim.builds().remove(0);
    let (run, job) = (format!("runs/{}", web.uuid), &web.jobs[0].id);
    let artifact = api.get(&format!("{run}/artifacts")).await["artifacts"][0]["id"].clone();
    for path in [
        format!("jobs/{job}"),
        format!("jobs/{job}/logs"),
        format!("{run}/logs"),
        format!("{run}/attempts/1/logs"),
        format!("/repos/acme/shop/check-runs/{job}/annotations"),
        format!("artifacts/{artifact}"),
        format!("artifacts/{artifact}/zip"),
    ] {
        api.get(&path).await;
    }
}

async fn write_everything(api: &Caller, sim: &Sim, dispatch: Value) {
    let builds = sim.builds();
    let run = |index: usize, path: &str| format!("runs/{}/{path}", builds[index].uuid);
    api.call("workflows/web.yml/dispatches", Some(dispatch)).await;
    let environment = api.get(&run(1, "pending_deployments")).await[0]["environment"]["id"].clone();
    let review = json!({"environment_ids": [environment], "state": "approved", "comment": "Go"});
    api.call(&run(1, "pending_deployments"), Some(review)).await;
    api.get(&run(1, "approvals")).await;
    let job = format!("jobs/{}/rerun", builds[4].jobs[0].id);
    for path in [run(0, "rerun-failed-jobs"), run(1, "cancel"), run(2, "force-cancel"), run(3, "rerun"), job] {
        api.call(&path, Some(json!({}))).await;
    }
    api.get("runs").await;
}

/// A recording of a call to each of the simulator's routes.
async fn call_every_route(settings: &str, dispatch: Value) -> String {
    let scenario = format!("{SCENARIO}\n    settings: {{retry_delay: 0s, {settings}}}");
    let sim = Sim::from_yaml(Provider::GitHub, &scenario).unwrap();
    let recorder = Recorder::start(sim.url()).unwrap();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).user_agent("test");
    let mut api = Caller { http: http.build().unwrap(), url: recorder.url().into(), token: sim.token().into() };
    read_everything(&api, &sim).await;
    write_everything(&api, &sim, dispatch).await;

    api.token = jwt(&sim);
    api.get("/app").await;
    api.token = api.call("/app/installations/2/access_tokens", Some(json!({}))).await["token"].as_str().unwrap().into();
    api.get("/installation/repositories").await;
    recorder.finish().unwrap().to_string()
}

#[tokio::test]
async fn the_simulator_fits_githubs_descriptions() {
    let dispatch = json!({"ref": "main", "inputs": {"kiteline": "abc"}});
    let with_details = json!({"ref": "main", "return_run_details": true});
    for (description, settings, dispatch) in [
        (GITHUB_COM, "", with_details),
        (ENTERPRISE_SERVER, "enterprise_version: 3.19.0, enterprise_rate_limits: true", dispatch),
    ] {
        let Comparison { called, differences } =
            compare(description, &call_every_route(settings, dispatch).await).await;
        assert!(differences.is_empty(), "{description}: {differences:#?}");
        assert_eq!(called.len(), 36, "{called:#?}");
    }
}

#[tokio::test]
async fn the_clients_requests_fit_githubs_description() {
    let sim = Sim::from_yaml(Provider::GitHub, SCENARIO).unwrap();
    let recorder = Recorder::start(sim.url()).unwrap();
    let connect = |auth| {
        let mut config = Config::default();
        config.url = recorder.url().into();
        Client::with_config("acme", auth, config).unwrap()
    };
    connect(Auth::App(App::new("1", 2, Credentials::fixed(sim.app_key())))).whoami().await.unwrap();
    let client = connect(Auth::Token(Credentials::fixed(sim.token())));
    let runs: Vec<u64> = sim.builds().iter().map(|build| build.uuid.parse().unwrap()).collect();
    client.whoami().await.unwrap();
    client.repository("shop").await.unwrap();
    client.commit_of("shop", "tags/v1").await.unwrap();
    let [older, newer] = ["a", "b"].map(|digit| digit.repeat(40));
    [&older, &newer].into_iter().for_each(|commit| sim.move_tip("web", "topic", commit).unwrap());
    assert!(client.is_ancestor("shop", &older, &newer).await.unwrap());
    assert!(!client.is_ancestor("shop", &newer, &older).await.unwrap());
    client.workflow("shop", "web.yml").await.unwrap();
    client.dispatch("shop", "web.yml", &Dispatch::on("refs/heads/main").input("kiteline", "a")).await.unwrap();
    let mut filter = RunFilter::default();
    client.runs("shop", &filter).collect_all().await.unwrap();
    filter.created_since = Some(jiff::Timestamp::UNIX_EPOCH);
    (filter.workflow, filter.event, filter.head_sha) =
        (Some("web.yml".into()), Some("push".into()), Some("a".repeat(40)));
    client.runs("shop", &filter).collect_all().await.unwrap();
    client.run("shop", runs[0]).await.unwrap();
    let job = client.jobs("shop", runs[0]).collect_all().await.unwrap()[0].id;
    client.log("shop", job).await.unwrap();
    client.annotations("shop", job).collect_all().await.unwrap();
    let artifact = client.artifacts("shop", runs[0]).collect_all().await.unwrap()[0].id;
    client.download_artifact("shop", artifact).await.unwrap();
    let environment = client.pending_deployments("shop", runs[1]).await.unwrap()[0].environment.id;
    client.review("shop", runs[1], &[environment], ReviewState::Approved, "Go").await.unwrap();
    client.reviews("shop", runs[1]).await.unwrap();
    client.cancel("shop", runs[1]).await.unwrap();
    client.force_cancel("shop", runs[2]).await.unwrap();
    client.rerun_failed_jobs("shop", runs[0]).await.unwrap();
    client.rerun("shop", runs[3]).await.unwrap();

    let Comparison { called, differences } = compare(GITHUB_COM, &recorder.finish().unwrap().to_string()).await;
    assert!(differences.is_empty() && called.len() >= 22, "{differences:#?} in {called:#?}");
}

#[tokio::test]
async fn the_comparison_with_github_notices_each_kind_of_difference() {
    let call = |method: &str, path: &str, query: Value, body: &str, status: u16, reply: Value| {
        let request = json!({"method": method, "path": format!("/repos/a/b/{path}"), "query": query, "body": body});
        json!({"request": request, "reply": {"status": status, "json": reply.to_string()}}).to_string()
    };
    let query = json!([["top", "5"], ["page", "last"], ["status", "running"]]);
    let git_ref = json!({"ref": null, "node_id": "n", "url": "u", "sha": "s"});
    let lines = [
        json!({"base_path": ""}).to_string(),
        call("PUT", "actions/runs/1", json!([]), "", 200, json!({})),
        call("GET", "actions/runs", query, "", 200, json!({"total_count": "1", "workflow_runs": []})),
        call("GET", "git/ref/tags/v1", json!([]), "", 200, git_ref),
        call("POST", "actions/workflows/a.yml/dispatches", json!([]), r#"{"ref": "a", "sha": "b"}"#, 201, json!({})),
    ];
    let differences = compare(GITHUB_COM, &lines.join("\n")).await.differences;
    let want = [
        "no PUT /repos/a/b/actions/runs/{id}",
        "takes no top",
        "page cannot be last",
        "status cannot be running",
        "total_count: '1' is not of type 'integer'",
        "ref: None is not of type 'string'",
        "'object' is a required property",
        "git/get-ref : Additional properties are not allowed ('sha'",
        "dispatch : Additional properties are not allowed ('sha'",
        "answered 201",
    ];
    assert_eq!(differences.len(), want.len(), "{differences:#?}");
    for words in want {
        assert!(differences.iter().any(|difference| difference.contains(words)), "{words}: {differences:#?}");
    }
}
