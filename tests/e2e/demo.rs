//! `cargo xtask demo`, and the commands that it suggests.

use anyhow::Result;
use clap::Parser;
use kiteline_sim::{Provider, Sim};
use xtask::demo::{Demo, Options, Screen};
use xtask::namespace::Manifest;
use xtask::test_env::TestEnv;
use xtask::tools;

use crate::manifests::{markdown, read};

const ACCOUNT: &str = "
organization: rocket
tokens: [{token: token-of-a-real-user}]
pipelines:
- {slug: good, steps: [{key: test, duration: 1s}]}
- {slug: bad, steps: [{key: test, exit_status: [2], log: \"error: no space left on device\\n\"}]}
";

/// The demo, and all that it printed.
async fn demo(args: &[&str], token: Option<&str>) -> (Result<Demo>, String) {
    let options = Options::try_parse_from([&["demo"], args].concat()).unwrap();
    let mut printed = Vec::new();
    let shown = async {
        let mut screen = Screen::new(&mut printed, false);
        let demo = options.plan(token)?.show(env!("CARGO_BIN_EXE_kiteline").as_ref(), &mut screen).await?;
        demo.invite(&mut screen)?;
        Ok(demo)
    };
    let shown: Result<Demo> = shown.await;
    let printed = String::from_utf8(printed).unwrap();
    println!("{printed}");
    (shown, printed)
}

/// A simulator stands in for Buildkite.
async fn real_build(sim: &Sim, pipeline: &str, token: &str) -> (Result<()>, String) {
    let args = ["--organization", "rocket", "--pipeline", pipeline, "--branch", "trunk", "--endpoint", sim.origin()];
    let (shown, printed) = demo(&args, Some(token)).await;
    (shown.map(drop), printed)
}

#[tokio::test]
async fn the_tour_of_github_deploys_once_and_its_suggestions_work() {
    let (shown, printed) = demo(&["--provider", "github"], None).await;
    let env = shown.unwrap().env;
    for part in ["digest = sha256:4f2a9c1d", "it skipped test", "export GH_TOKEN="] {
        assert!(printed.contains(part), "{part}");
    }
    assert!(env.kiteline(["status", "web-deploy"]).await.ok().contains("web/deploy.yml"));
    let logs = env.kiteline(["logs", "web-deploy"]).await;
    assert!(logs.stdout.contains("deployed"), "{}", logs.stderr);
    env.kiteline(["check"]).await.ok();
}

#[tokio::test]
async fn the_tour_shows_each_outcome_and_its_suggestions_work() {
    let (shown, printed) = demo(&["--keep"], Some("a token alone asks for no real build")).await;
    let env = shown.unwrap().env;
    for part in [
        "version = 1.4.1",
        "Version 1.4.1 was released by default/web-release.",
        "artifacts/dist/app.tgz (1048576 bytes)",
        "AssertionError: assert 100 == 90",
        "confirm (Apply 2 migrations?)",
        "passed in shop #1",
        "No agent or kubelet runs here",
        "Waiting for the new revision of Deployment shop",
        "kiteline approve -n default production release --build 1",
        "1 more must approve",
        "Each stage built once, with the same commit and image",
    ] {
        assert!(printed.contains(part), "the demo does not show {part:?}");
    }
    let (tour, invitation) = printed.split_once("Paste this into another shell:").unwrap();
    assert!(tour.lines().count() <= 60, "the tour has grown past a screen");

    let (setup, suggestions) = invitation.split_once("Then try:").unwrap();
    let mut answers = String::new();
    for suggestion in suggestions.trim().lines() {
        let script = format!("unset KUBECONFIG\n{setup}\n{suggestion}");
        let output = env.start(env.plane.command("sh").args(["-c", &script])).await;
        answers += &format!("{}{}", output.stdout, output.stderr);
        output.ok();
    }
    assert!(answers.contains("3 tests passed"), "`kiteline run` showed no log:\n{answers}");
    assert_eq!(env.get("db-migration").await["status"]["phase"], "Passed");
}

#[tokio::test]
async fn a_real_build_is_run_once_and_annotated() {
    let sim = Sim::from_yaml(Provider::Buildkite, ACCOUNT).unwrap();
    let (shown, printed) = real_build(&sim, "good", &format!("{}\n", sim.token())).await;
    shown.unwrap();
    assert!(printed.contains("The build passed") && !printed.contains(sim.token()));
    let builds: Vec<_> = sim.builds().into_iter().map(|build| (build.branch, build.annotations.len())).collect();
    assert_eq!(builds, [("trunk".to_owned(), 1)]);
}

#[tokio::test]
async fn a_real_build_that_does_not_pass_fails_the_demo_with_the_cause() {
    let sim = Sim::from_yaml(Provider::Buildkite, ACCOUNT).unwrap();
    for (pipeline, token, cause) in [
        ("good", " ", "needs BUILDKITE_API_TOKEN"),
        ("good", "a-revoked-token", "Unauthorized"),
        ("misspelt", sim.token(), "PipelineNotFound"),
        ("bad", sim.token(), "no space left on device"),
    ] {
        let (shown, printed) = real_build(&sim, pipeline, token).await;
        let said = format!("{printed}{:#}", shown.unwrap_err());
        assert!(said.contains(cause), "no {cause:?} in:\n{said}");
    }
    assert_eq!(sim.build_count(), 1);
}

#[tokio::test]
async fn the_steps_for_a_cluster_of_ones_own_lead_to_a_build() {
    let env = TestEnv::builder("pipelines: [{slug: web}]").no_connection().start().await;
    let mut connection = read("examples/connection.yaml").object();
    connection["spec"]["buildkite"]["url"] = env.sim.url().into();
    env.file("examples/connection.yaml", connection.to_string());

    let page = read("docs/getting-started.md");
    let steps = markdown::split(page.split_once("## Use your own cluster").unwrap().1).blocks;
    let script: String = steps.iter().map(|block| block.text.as_str()).collect();
    let mut shell = env.plane.command("sh");
    shell.args(["-ec", &format!("kubectl() {{ \"$KUBECTL\" \"$@\"; }}\n{script}")]);
    shell.env("KUBECTL", tools::KUBECTL.path().unwrap()).env("BUILDKITE_API_TOKEN", env.sim.token());
    let printed = env.start(&mut shell).await.ok();
    assert!(printed.contains("Passed") && env.sim.build_count() == 1, "{printed}");
}
