use serde_json::json;
use xtask::cluster::condition;
use xtask::namespace::kiteline_object;

use super::*;

#[tokio::test]
async fn a_watch_gets_only_what_the_connection_grants() {
    let rule = |allow: &[&str], pipelines: &[&str]| json!({"access": [{"namespaces": ["test"], "pipelines": pipelines, "branches": ["main"], "allow": allow}]});
    let bed = Bed::builder(SCENARIO).connection(rule(&["Watch"], &["web"])).start().await;
    bed.watch("all", "{pipeline: '*', mode: Observe, annotate: {summary: true}}").await;
    bed.watch("api", "{pipeline: api}").await;
    bed.watch("secret", "{pipeline: missing}").await;
    bed.watch("branch", "{pipeline: web, branch: feature}").await;
    for watch in ["bw/api", "bw/secret", "bw/branch"] {
        assert!(bed.reason(watch, "AccessDenied").await.contains("spec.access"));
    }
    let other = bed.namespace("other").await;
    other.watch("all", "{pipeline: '*', mode: Observe}").await;
    other.reason("bw/all", "AccessDenied").await;

    let granted = passed(&bed, Push::to("web"));
    passed(&bed, Push::to("web").branch("feature"));
    let of_api = passed(&bed, Push::to("api"));
    let watch = shows(&bed, "bw/all", &granted, "Watching").await;
    assert_eq!(condition(&watch, "Annotated")["reason"], "AccessDenied");
    bed.holds("bw/all", |found| found["status"]["build"]["id"] == granted.uuid).await;
    assert_eq!(bed.operator.metrics().await.unwrap().sum("kiteline_builds_finished_total", &[]), 1.0);
    assert!(bed.sim.builds().iter().all(|build| build.annotations.is_empty()));

    bed.patch("cbc/default", json!({"spec": rule(&["Watch", "Annotate"], &["*"])})).await;
    shows(&bed, "bw/api", &of_api, "Passed").await;
    bed.reason("bw/secret", "PipelineNotFound").await;
    let later = passed(&bed, Push::to("api"));
    xtask::wait::until("the note", async || bed.sim.build(later.id).unwrap().annotations.len() == 1).await;
    // An observer's status follows late, and would otherwise still show the build that it is to go back to.
    bed.until("bw/all", |found| found["status"]["build"]["id"] == later.uuid).await;

    bed.patch("cbc/default", json!({"spec": rule(&["Watch"], &["web"])})).await;
    bed.reason("bw/api", "AccessDenied").await;
    bed.until("bw/all", |found| found["status"]["build"]["id"] == granted.uuid).await;
    assert_eq!(metric(&bed, "watch_passing", &[("pipeline", "api")]).await, None);
}

#[tokio::test]
async fn a_spec_that_cannot_work_says_why() {
    let bed = Bed::start(SCENARIO).await;
    for (spec, complaint) in [
        ("{pipeline: 'web-*'}", "mode: Observe"),
        ("{pipeline: '*', mode: Observe, number: 3}", "spec.number"),
        ("{pipeline: web, commit: HEAD}", "spec.commit"),
        ("{pipeline: web, since: yesterday}", "spec.since"),
    ] {
        let refusal = bed.try_apply(kiteline_object("BuildWatch", "bad", spec)).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(complaint), "{spec}: {refusal:#}");
    }
    bed.watch("glob", "{pipeline: web, branch: 'release/[1'}").await;
    assert!(bed.reason("bw/glob", "InvalidSpec").await.contains("spec.branch"));
    bed.watch("unplugged", "{pipeline: web, connectionRef: {name: missing}}").await;
    assert!(bed.reason("bw/unplugged", "ConnectionNotReady").await.contains("missing"));
}
