//! Requests that run after each rollout of a Deployment. There is no kubelet, so this plays the Deployments' controller
//! too, by writing their status.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::findings::Findings;
use crate::chaos::record::Record;
use crate::chaos::request::{TRIGGERED, named, runs_in_doubt, triggered};
use crate::test_env::TestEnv;
use crate::wait::{self, Pace};

pub const PIPELINE: &str = "- {slug: smoke, steps: [{key: test, duration: 300ms}]}\n";

const NOT_TESTED: &str = "has no build for the last revision";

/// What is done to a Deployment. Rollouts that fold into one run could hide a build that has no cause, so scaling and
/// incomplete rollouts also get a Deployment each to themselves.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// New images, rollbacks and scaling. Some rollouts never complete.
    Busy,
    OnlyScaled,
    /// New images, of which only the last becomes available.
    Stuck,
}

struct Deployment {
    name: String,
    fate: Fate,
    /// When each revision became fully available.
    completed: Mutex<Vec<Instant>>,
}

pub struct Rollouts([Deployment; 3]);

impl Rollouts {
    /// Applies each Deployment, fully available, and a request of the same name.
    pub async fn apply(env: &TestEnv) -> Result<Self> {
        let fates = [("busy", Fate::Busy), ("scaled", Fate::OnlyScaled), ("stuck", Fate::Stuck)];
        let deployments = fates.map(|(name, fate)| Deployment::new(name, fate));
        for deployment in &deployments {
            deployment.roll_out(env, 0, true).await?;
            let trigger = json!({"rollout": {"kind": "Deployment", "name": deployment.name}});
            let spec = json!({"pipeline": "smoke", "triggers": [trigger]});
            env.try_apply(triggered(&env.sim, &deployment.name, spec)).await?;
        }
        Ok(Self(deployments))
    }

    pub async fn keep_rolling(&self, env: &TestEnv, mut random: Rng) -> Result<()> {
        try_join_all(self.0.iter().map(|deployment| deployment.play(env, random.fork()))).await.map(drop)
    }

    pub async fn conclude(&self, env: &TestEnv) -> Result<()> {
        for deployment in &self.0 {
            let is_new = deployment.fate != Fate::OnlyScaled;
            deployment.roll_out(env, if is_new { u32::MAX } else { 0 }, is_new).await?;
        }
        Ok(())
    }

    pub fn judge(&self, record: &Record, requests: &[Value]) -> Findings {
        let mut findings = Findings::default();
        self.0.iter().for_each(|deployment| deployment.judge(record, named(requests, &deployment.name), &mut findings));
        findings
    }
}

impl Deployment {
    fn new(name: &str, fate: Fate) -> Self {
        Self { name: format!("{TRIGGERED}rollout-{name}"), fate, completed: Mutex::default() }
    }

    async fn play(&self, env: &TestEnv, mut random: Rng) -> Result<()> {
        let (mut image, mut is_rolling) = (0_u32, false);
        loop {
            sleep(Duration::from_millis(random.u64(500..4000))).await;
            let before = image;
            image = match (self.fate, random.u8(..6)) {
                (Fate::OnlyScaled, _) | (Fate::Busy, 0 | 1) => image,
                (Fate::Busy, 2) => image.saturating_sub(1),
                _ => image + 1,
            };
            is_rolling |= image != before;
            let wanted = random.u32(2..6);
            let generation = self.set_spec(env, image, wanted).await?;

            // Until the first of these is written, the status still says that the last spec is fully available.
            let (one_new, one_old, one_unready) =
                ([wanted + 1, 1, wanted], [wanted + 1, wanted, wanted], [wanted, wanted, wanted - 1]);
            let stages = if is_rolling { &[one_new, one_old, one_unready][..] } else { &[one_unready] };
            for pods in stages {
                sleep(Duration::from_millis(random.u64(100..800))).await;
                self.set_status(env, &generation, *pods).await?;
            }
            if self.fate != Fate::Stuck && random.u8(..4) > 0 {
                sleep(Duration::from_millis(random.u64(100..800))).await;
                self.complete(env, &generation, wanted, std::mem::take(&mut is_rolling)).await?;
            }
        }
    }

    async fn roll_out(&self, env: &TestEnv, image: u32, is_new: bool) -> Result<()> {
        self.complete(env, &self.set_spec(env, image, 2).await?, 2, is_new).await
    }

    async fn complete(&self, env: &TestEnv, generation: &Value, replicas: u32, is_new: bool) -> Result<()> {
        self.completed.lock().extend(is_new.then(Instant::now));
        self.set_status(env, generation, [replicas; 3]).await
    }

    /// Gives the new generation.
    async fn set_spec(&self, env: &TestEnv, image: u32, replicas: u32) -> Result<Value> {
        let labels = json!({"app": self.name});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": self.name}, "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": format!("web:{image}")}]},
            },
        }});
        let mut stored = persist(async || env.cluster.apply(&env.name, &deployment).await).await?;
        Ok(stored["metadata"]["generation"].take())
    }

    async fn set_status(&self, env: &TestEnv, generation: &Value, [all, updated, available]: [u32; 3]) -> Result<()> {
        let status = json!({"status": {
            "observedGeneration": generation,
            "replicas": all,
            "updatedReplicas": updated,
            "readyReplicas": available,
            "availableReplicas": available,
            "unavailableReplicas": all - available,
        }});
        let subresource = format!("{}/status", self.name);
        persist(async || env.cluster.patch(&env.name, "deploy", &subresource, &status).await).await.map(drop)
    }

    fn judge(&self, record: &Record, request: &Value, findings: &mut Findings) {
        let (completed, builds) = (self.completed.lock(), record.builds_of(&self.name));
        findings.see_one_build_for_each(&self.name, &completed, &builds);
        // A status may cut its times to whole seconds.
        let in_doubt = runs_in_doubt(request).map(|at| at + Duration::from_secs(1));
        if builds.iter().map(|it| it.1).chain(in_doubt).max() < completed.last().copied() {
            findings.outstanding.push(format!("{} {NOT_TESTED}", self.name));
        }
    }
}

/// Repeats a write while the apiserver restarts.
async fn persist(write: impl AsyncFn() -> Result<Value>) -> Result<Value> {
    let pace = Pace::new(wait::STARTUP);
    loop {
        match write().await {
            Ok(stored) => return Ok(stored),
            Err(error) => pace.pause(&format!("the apiserver: {error:#}")).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use kiteline_sim::{Provider, Push, Sim};

    use super::super::causes::{NO_CAUSE, TWICE};
    use super::*;
    use crate::chaos::request::RUN;

    /// One letter for each ten seconds: a revision is `c`omplete, a `b`uild is created, or a run begins that ends in
    /// `d`oubt. Scaling and incomplete rollouts leave no trace, since they must cause nothing.
    fn findings(history: &str) -> Findings {
        let sim = Sim::from_yaml(Provider::Buildkite, &format!("pipelines:\n{PIPELINE}")).unwrap();
        let (deployment, mut record, mut request) = (Deployment::new("web", Fate::Busy), Record::default(), json!({}));
        for (step, letter) in (0..).zip(history.chars()) {
            let later = Duration::from_secs(10 * step);
            match letter {
                'c' => deployment.completed.lock().push(Instant::now() + later),
                'b' => {
                    let mut build = sim.push(Push::to("smoke").env(RUN, &deployment.name)).unwrap();
                    build.created += later;
                    record.builds.push(build);
                }
                _ => {
                    let (ready, at) = (json!({"type": "Ready", "reason": "InDoubt"}), Timestamp::now() + later);
                    request["status"] = json!({"conditions": [ready], "trigger": {"at": at.to_string()}});
                }
            }
        }
        let mut findings = Findings::default();
        deployment.judge(&record, &request, &mut findings);
        findings
    }

    #[test]
    fn finds_each_kind_of_fault() {
        for (case, history, want) in [
            ("one for each revision", "cbcb", &[][..]),
            ("revisions fold into one", "cbcccb", &[]),
            ("a run is held up past the next revision", "ccbb", &[]),
            ("the last create was lost", "cbcd", &[]),
            ("before anything is available", "bcb", &[NO_CAUSE]),
            ("for scaling or an incomplete rollout", "cbb", &[TWICE]),
            ("one for each of the folded revisions", "cccbbb", &[TWICE]),
            ("the last revision gets none", "cbc", &[NOT_TESTED]),
            ("an earlier create was lost", "cdc", &[NOT_TESTED]),
        ] {
            assert_eq!(findings(history).complaints(), want, "{case}");
        }
    }
}
