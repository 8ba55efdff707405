//! The operator's memory of builds: `status.failure.similar`, `kiteline search` and `kiteline index`.

use std::path::Path;

use kiteline_sim::{Op, Provider};
use serde_json::{Value, json};
use xtask::bed::Bed;
use xtask::{scratch, wait};

const SCENARIO: &str = r#"
pipelines:
- {slug: web, steps: [{key: test, exit_status: [1, 0], log: "error: write /tmp/layer: no space left on device\n"}]}
- {slug: payroll, steps: [{key: test, exit_status: 1, log: "error: write /tmp/layer: no space left on device\n"}]}
"#;

async fn bed(provider: Provider, dir: &Path) -> Bed {
    let access = "{access: [{namespaces: [test], pipelines: [web]}, {namespaces: [finance]}]}";
    let builder = Bed::builder(SCENARIO).provider(provider).connection(access);
    builder.arg(format!("--memory-dir={}", dir.display())).arg("--memory-model=none").start().await
}

async fn failure(bed: &xtask::namespace::Namespace, name: &str, spec: &str) -> Value {
    bed.request(name, spec).await;
    bed.until(name, |request| request["status"]["failure"].is_object()).await["status"]["failure"].take()
}

async fn search(bed: &Bed, dir: &Path) -> Value {
    let arguments = ["search", "no space left", "--json=pipeline,retryPassed", "--jq=sort_by(.pipeline, .retryPassed)"];
    let found = bed.kiteline(arguments.into_iter().chain(["--memory-dir", dir.to_str().unwrap()])).await;
    serde_json::from_str(&found.ok()).unwrap()
}

async fn names_earlier_failures_that_the_namespace_may_see(provider: Provider) {
    let dir = scratch::dir("memory").unwrap();
    let bed = bed(provider, dir.path()).await;
    failure(&bed.namespace("finance").await, "wages", "{pipeline: payroll}").await;
    assert_eq!(bed.sim.count(Op::GetLog), 1, "the status and the memory share one reading of the log");
    bed.request("flaky", "{pipeline: web, retry: {limit: 1, backoff: 3s}}").await;
    let flaky = bed.phase("flaky", "Passed").await["status"]["build"].take();
    let stored = json!([{"pipeline": "payroll", "retryPassed": false}, {"pipeline": "web", "retryPassed": true}]);
    wait::until("both builds in the memory", async || search(&bed, dir.path()).await == stored).await;

    let similar = failure(&bed, "again", "{pipeline: web}").await["similar"].take();
    assert_eq!(
        similar,
        json!([{"pipeline": "web", "number": flaky["number"], "url": flaky["url"], "passedOnRetry": true}])
    );
}

#[tokio::test]
async fn names_earlier_failures_that_the_namespace_may_see_on_buildkite() {
    names_earlier_failures_that_the_namespace_may_see(Provider::Buildkite).await;
}

#[tokio::test]
async fn names_earlier_failures_that_the_namespace_may_see_on_azure_devops() {
    names_earlier_failures_that_the_namespace_may_see(Provider::AzureDevOps).await;
}

#[tokio::test]
async fn a_damaged_or_unusable_memory_harms_no_request_and_index_refills_it() {
    let scratch = scratch::dir("memory").unwrap();
    let dir = scratch.path().join("memory");
    let bed = bed(Provider::Buildkite, &dir).await;
    failure(&bed, "first", "{pipeline: web}").await;

    // Replaced, not cut short: the operator may still have SQLite's index of its log mapped.
    let junk = scratch.path().join("junk");
    for file in std::fs::read_dir(&dir).unwrap().collect::<Vec<_>>() {
        std::fs::write(&junk, "not a database".repeat(1000)).unwrap();
        std::fs::rename(&junk, file.unwrap().path()).unwrap();
    }
    let second = failure(&bed, "second", "{pipeline: web}").await;
    assert!(second["excerpt"].as_str().unwrap().contains("no space left") && second["similar"].is_null(), "{second}");

    bed.operator.kill();
    std::fs::remove_dir_all(&dir).unwrap();
    std::fs::write(&dir, "a file in the directory's place").unwrap();
    bed.operator.restart().await.unwrap();
    assert!(failure(&bed, "third", "{pipeline: web}").await["excerpt"].is_string());
    assert!(bed.operator.log().contains("running without a memory"));

    std::fs::remove_file(&dir).unwrap();
    for _ in 0..2 {
        let mut index = bed.plane.command(bed.operator.spec().binary);
        index.args(["index", "--memory-model=none", "--memory-dir"]).arg(&dir).envs([
            ("BUILDKITE_API_TOKEN", bed.sim.token()),
            ("BUILDKITE_ORGANIZATION_SLUG", bed.sim.organization()),
            ("BUILDKITE_REST_API_ENDPOINT", bed.sim.origin()),
        ]);
        assert!(xtask::namespace::Namespace::start(&bed, &mut index).await.ok().contains("holds 3"));
    }
    bed.operator.restart().await.unwrap();
    let similar = failure(&bed, "fourth", "{pipeline: web}").await["similar"].take();
    assert_eq!(similar.as_array().map(Vec::len), Some(3), "the operator finds what index stored");
}
