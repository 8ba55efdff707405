//! The gates of a chaos run, and the requests that depend on them. Each gate has a repository to itself, which one
//! pipeline tests and another deploys.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::future::try_join_all;
use kiteline_sim::State;
use serde_json::{Value, json};

use super::dialect;
use super::history::{History, STAGING_EXIT};
use super::request::{RERUN, RUN, has_ended, reason, reruns};
use crate::namespace::kiteline_object;
use crate::test_env::TestEnv;

/// The name of each gate, which is also that of the pipeline that it watches.
pub const GATES: [&str; 4] = ["api", "billing", "search", "shop"];
/// The gates that hand on outputs, and from which requests take their commits.
pub const DELIVERED: [&str; 2] = ["api", "billing"];
/// An output that differs from build to build, and from one attempt at its job to the next.
pub const DIGEST: &str = "DIGEST";
/// How many requests wait for each gate at a time.
const DEPENDENTS: usize = 2;

/// The gate whose commits a pipeline deploys, if it is such a pipeline.
pub fn gate_before(pipeline: &str) -> Option<&str> {
    pipeline.strip_prefix("deploy-")
}

/// The value of [`DIGEST`] that this attempt at the job of this build publishes.
pub fn digest(number: impl Display, attempt: impl Display) -> String {
    format!("sha256:{number}-{attempt}")
}

/// The field of a scenario's pipeline that puts it in this gate's repository.
pub fn repository(gate: &str) -> String {
    format!("repository: 'git@git.example.com:acme/{gate}.git'")
}

/// Entries for a scenario's `pipelines`.
pub fn pipelines() -> String {
    let digest = digest("$(number)", "$(attempt)");
    let outputs = format!("{{{DIGEST}: '{digest}', {STAGING_EXIT}: '$(env.{STAGING_EXIT}:-0)'}}");
    let pair = |gate| {
        let repository = repository(gate);
        format!(
            "- {{slug: {gate}, {repository}, steps: [{{key: test, hold: true, meta_data: {outputs}}}]}}\n\
             - {{slug: deploy-{gate}, {repository}, steps: [{{key: deploy, duration: 500ms}}]}}\n"
        )
    };
    GATES.map(pair).concat()
}

/// Applies the gates. Half of them name no branch, and so follow the default one, main.
pub async fn apply(env: &TestEnv) -> Result<()> {
    for (index, gate) in GATES.into_iter().enumerate() {
        let mut spec = json!({"pipeline": gate});
        if index % 2 == 0 {
            spec["branch"] = "main".into();
        }
        if DELIVERED.contains(&gate) {
            spec["outputs"] = json!({"keys": [DIGEST, STAGING_EXIT]});
        }
        env.try_apply(dialect::object(&env.sim, kiteline_object("BuildWatch", gate, spec))).await?;
    }
    Ok(())
}

pub fn turn_green(env: &TestEnv) -> Result<()> {
    GATES
        .into_iter()
        .try_for_each(|gate| Ok(env.sim.push(dialect::push_to(&env.sim, gate).state(State::Passed)).map(drop)?))
}

/// Changes the repositories, until it is dropped.
pub async fn keep_changing(env: &TestEnv, history: &History, mut random: Rng) -> Result<()> {
    try_join_all(GATES.map(|gate| history.play(&env.sim, gate, random.fork()))).await.map(drop)
}

/// Starts dependents, until it is dropped.
pub async fn keep_busy(env: &TestEnv, mut random: Rng) -> Result<()> {
    let places = GATES.into_iter().flat_map(|gate| (0..DEPENDENTS).map(move |place| (gate, place)));
    try_join_all(places.map(|(gate, place)| keep_deploying(env, gate, place, random.fork()))).await.map(drop)
}

/// Whenever its request has ended, reruns it or makes the next. So a request's builds are one more than its reruns,
/// unless it is one of the [`super::followers`].
async fn keep_deploying(env: &TestEnv, gate: &str, place: usize, mut random: Rng) -> Result<()> {
    let mut serial = 0;
    loop {
        let name = format!("{gate}-{place}-{serial}");
        // What fails, because the apiserver is restarting, is tried again in the next round.
        match env.cluster.get(&env.name, "br", &name).await {
            Ok(None) => drop(env.cluster.apply(&env.name, &dialect::object(&env.sim, dependent(gate, &name))).await),
            Ok(Some(request)) if has_ended(&request) && reason(&request) == "Passed" && random.bool() => {
                let rerun = json!({"metadata": {"annotations": {RERUN: (reruns(&request) + 1).to_string()}}});
                drop(env.cluster.patch(&env.name, "br", &name, &rerun).await);
            }
            Ok(Some(request)) if has_ended(&request) => serial += 1,
            Ok(Some(_)) | Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(random.u64(500..2500))).await;
    }
}

fn dependent(gate: &str, name: &str) -> Value {
    let spec = json!({
        "pipeline": format!("deploy-{gate}"),
        "env": {RUN: format!("{name}.1")},
        "dependsOn": [{"kind": "BuildWatch", "name": gate}],
    });
    kiteline_object("BuildRequest", name, spec)
}
