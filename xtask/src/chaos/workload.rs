//! The requests of a chaos run, and what their owners do to them.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

use super::dialect;
use super::request::RUN;
use super::truth::LIST_LAG;
use crate::namespace::kiteline_object;
use crate::test_env::TestEnv;
use crate::wait::{self, Pace};

pub const ARTIFACT: &str = "dist/run.txt";

pub enum Change {
    Apply(Value),
    Delete(String),
}

pub fn scenario(seed: u64) -> String {
    let skew = ["-90s", "0s", "90s"][(seed % 3) as usize];
    let (lag, gated, triggered) = (LIST_LAG.as_secs(), super::gates::pipelines(), super::triggers::pipelines());
    format!(
        r#"
seed: {seed}
settings: {{list_lag: {lag}s, clock_skew: {skew}}}
pipelines:
- slug: web
  steps:
  - key: test
    duration: $(env.TAKES)
    exit_status: ["$(env.FIRST_EXIT)", "$(env.LATER_EXIT)"]
    meta_data: {{run: "$(env.{RUN})"}}
    artifacts: [{{path: {ARTIFACT}, text: "$(env.{RUN})"}}]
{gated}{triggered}"#
    )
}

/// Each request is applied. Some are then applied again unchanged, edited or deleted, soon after or much later.
pub fn changes(random: &mut Rng, requests: usize) -> Vec<Change> {
    let mut changes = Vec::new();
    for number in 0..requests {
        let name = format!("r{number}");
        let first = request(random, &name, 1);
        let later = number + if random.bool() { random.usize(1..6) } else { random.usize(1..=requests) };
        changes.push((number, Change::Apply(first.clone())));
        match random.u8(..10) {
            0 => changes.push((later, Change::Apply(first))),
            1 | 2 => changes.push((later, Change::Apply(request(random, &name, 2)))),
            3 => changes.push((later, Change::Delete(name))),
            _ => {}
        }
    }
    changes.sort_by_key(|(when, _)| *when);
    changes.into_iter().map(|(_, change)| change).collect()
}

fn request(random: &mut Rng, name: &str, edition: u32) -> Value {
    let mut one_in = |n: u8| random.u8(..n) == 0;
    let exit = |fails| if fails { "1" } else { "0" };
    let mut spec = json!({
        "pipeline": "web",
        "env": {RUN: format!("{name}.{edition}"), "FIRST_EXIT": exit(one_in(4)), "LATER_EXIT": exit(one_in(2))},
        "updatePolicy": if one_in(2) { "Cancel" } else { "Queue" },
    });
    for (field, chance, value) in [
        ("retry", 3, json!({"limit": 1, "backoff": "1s"})),
        ("outputs", 3, json!({"keys": ["run"]})),
        ("artifacts", 4, json!({"require": [ARTIFACT]})),
        ("concurrency", 8, json!({"group": "deploys", "limit": 5})),
    ] {
        if one_in(chance) {
            spec[field] = value;
        }
    }
    spec["env"]["TAKES"] = format!("{}ms", random.u32(..4000)).into();
    kiteline_object("BuildRequest", name, spec)
}

/// Spreads the changes over a few seconds, and retries while the apiserver restarts.
pub async fn apply(env: &TestEnv, changes: &[Change]) -> Result<()> {
    for change in changes {
        let pace = Pace::new(wait::STARTUP);
        while let Err(error) = match change {
            Change::Apply(request) => {
                env.cluster.apply(&env.name, &dialect::object(&env.sim, request.clone())).await.map(drop)
            }
            Change::Delete(name) => env.cluster.delete(&env.name, "br", name).await.map(drop),
        } {
            pace.pause(&format!("the apiserver: {error:#}")).await?;
        }
        tokio::time::sleep(Duration::from_secs(3).div_f64(changes.len() as f64)).await;
    }
    Ok(())
}
