//! What holds on every provider. The cases of one provider run side by side, each on a pipeline of its own.
//!
//! A case never asks which provider it has, only for a [`Can`]. Where a provider cannot, the case checks the refusal.

use std::fs;

use futures::FutureExt;
use futures::future::join_all;
use kiteline_sim::{Build, Effect, Fault, Op, Provider, Push, State};
use serde_json::{Value, json};
use xtask::cluster::text;
use xtask::namespace::Manifest;
use xtask::receiver::{Receiver, Service};
use xtask::test_env::TestEnv;

const PIPELINES: &str = r#"
pipelines:
- slug: results
  steps: [{key: work, log: compiling, meta_data: {digest: abc}, artifacts: [{path: dist/bin/app, text: binary}]}]
- slug: broken
  steps:
  - key: work
    exit_status: 2
    log: "error: no such module\n"
    artifacts: [{path: reports/unit.xml, text: '<testsuite><testcase name="adds"><failure/></testcase></testsuite>'}]
- {slug: lost, steps: [{key: work, duration: 300ms}]}
- {slug: held, steps: [{key: work, hold: true}]}
- {slug: flaky-job, steps: [{key: first}, {key: work, exit_status: [1, 0]}]}
- {slug: flaky-build, steps: [{key: first}, {key: work, hold: true}]}
- {slug: reopened, steps: [{key: work, exit_status: [1, 0]}]}
- {slug: reused, steps: [{key: work}]}
- {slug: approval, steps: [{key: work}, {key: production, block: {}}, {key: ship}]}
- {slug: partly, steps: [{key: test, meta_data: {digest: abc}}, {key: deploy, skip: true}]}
- {slug: gated, steps: [{key: test, hold: true}]}
- {slug: behind, steps: [{key: deploy}]}
- {slug: checked, steps: [{key: lint}, {key: test}]}
- {slug: taker, steps: [{key: deploy}]}
- {slug: told, steps: [{key: work, exit_status: [1, 0]}]}
- {slug: rolled, steps: [{key: smoke}]}
- {slug: noted, steps: [{key: work}]}
"#;

/// What differs between providers. `docs/providers.md` has the same in words.
struct Can {
    choose_a_commit: bool,
    set_env: bool,
    take_notes: bool,
    /// Whether a pipeline's name is a file in a repository.
    name_by_file: bool,
}

struct Suite {
    env: TestEnv,
    can: Can,
    /// Is told of every failure and recovery.
    events: Receiver,
}

impl Suite {
    fn name(&self, pipeline: &str) -> String {
        if self.can.name_by_file { format!("shop/{pipeline}.yml") } else { pipeline.into() }
    }

    fn spec(&self, pipeline: &str, more: impl Manifest) -> Value {
        let mut spec = more.object();
        spec["pipeline"] = self.name(pipeline).into();
        spec
    }

    /// Applies a request that has its pipeline's name.
    async fn request(&self, pipeline: &str, more: impl Manifest) {
        self.env.request(pipeline, self.spec(pipeline, more)).await;
    }

    #[track_caller]
    fn only_build(&self, pipeline: &str) -> Build {
        let mut builds = self.env.sim.builds_of(pipeline);
        assert_eq!(builds.len(), 1, "the builds of {pipeline}");
        builds.remove(0)
    }

    /// The inputs with which a request gets the commit of a watch.
    fn commit_of(&self, watch: &str) -> Value {
        let target = if self.can.set_env { "Env" } else { "Parameter" };
        json!([{"name": "COMMIT", "as": target, "from": {"build": {"watch": watch, "field": "commit"}}}])
    }

    async fn outputs_artifacts_and_logs_are_delivered(&self) {
        self.request("results", "{outputs: {keys: [digest]}, artifacts: {require: [dist/bin/app], logs: true}}").await;
        let status = self.env.phase("results", "Passed").await["status"].take();
        assert_eq!(status["outputs"], json!({"digest": "abc"}));
        assert_eq!(status["build"]["number"], self.only_build("results").number);
        let folder = url::Url::parse(text(&status, "/artifacts/url")).unwrap().to_file_path().unwrap();
        assert_eq!(fs::read_to_string(folder.join("artifacts/dist/bin/app")).unwrap(), "binary");
        let mut logs = fs::read_dir(folder.join("logs")).unwrap();
        assert!(logs.any(|log| fs::read_to_string(log.unwrap().path()).unwrap().contains("compiling")));

        self.env.patch("results", json!({"spec": {"outputs": {"keys": ["other"]}}})).await;
        assert!(self.env.reason("results", "OutputMissing").await.contains("other"));
    }

    async fn a_failure_is_explained(&self) {
        self.request("broken", "{testReports: ['reports/*.xml']}").await;
        let status = self.env.until("broken", |it| it["status"]["failure"]["tests"].is_array()).await["status"].take();
        assert_eq!(text(&status, "/failure/tests/0/name"), "adds");
        assert_eq!((text(&status, "/phase"), text(&status, "/failure/job")), ("Failed", "work"));
        assert!(text(&status, "/failure/excerpt").contains("no such module"), "{status}");
    }

    async fn a_lost_reply_gives_one_build(&self) {
        let fault = Fault::once(Op::CreateBuild, Effect::DropReply).matching(format!("/{}/lost", self.env.name));
        let fault = self.env.sim.inject(fault);
        self.request("lost", "{}").await;
        self.env.phase("lost", "Passed").await;
        self.env.event("lost", "BuildAdopted").await;
        assert_eq!((fault.hits(), self.only_build("lost").state), (1, State::Passed));
    }

    async fn a_timeout_cancels_the_build(&self) {
        self.request("held", "{timeout: 2s}").await;
        self.env.phase("held", "TimedOut").await;
        assert_eq!(self.only_build("held").state, State::Canceled);
    }

    async fn failed_jobs_run_again(&self) {
        self.request("flaky-job", "{retry: {limit: 1, backoff: 2s}}").await;
        self.env.phase("flaky-job", "Passed").await;
        let attempts = ["first", "work"].map(|key| self.only_build("flaky-job").job(key).unwrap().attempt);
        assert_eq!(attempts, [1, 2]);
    }

    async fn a_whole_build_runs_again_for_the_same_commit(&self) {
        let sim = &self.env.sim;
        self.request("flaky-build", "{branch: retried, retry: {limit: 1, backoff: 2s, scope: Build}}").await;
        self.env.phase("flaky-build", "Running").await;
        let first = self.only_build("flaky-build");
        sim.move_tip("flaky-build", "retried", &"d".repeat(40)).unwrap();
        sim.end_step(first.id, "work", 1).unwrap();
        let second =
            |sim: &kiteline_sim::Sim| sim.builds_of("flaky-build").pop().filter(|it| it.state == State::Running);
        sim.release(sim.wait_for("the retry", second).await.unwrap().id).unwrap();
        assert_eq!(self.env.phase("flaky-build", "Passed").await["status"]["build"]["commit"], first.commit);
        let builds = sim.builds_of("flaky-build");
        let runs_of_first_job = builds.iter().flat_map(|build| &build.jobs).filter(|job| job.key == "first").count();
        assert_eq!((builds.len(), runs_of_first_job), (if self.can.choose_a_commit { 2 } else { 1 }, 2));
    }

    async fn a_persons_retry_reopens_the_run(&self) {
        self.request("reopened", "{}").await;
        self.env.phase("reopened", "Failed").await;
        self.env.sweeps().await;
        self.env.sim.retry(self.only_build("reopened").id).unwrap();
        self.env.phase("reopened", "Passed").await;
        self.only_build("reopened");
    }

    async fn a_request_that_comes_back_adopts_its_build(&self) {
        for _ in 0..2 {
            self.request("reused", "{reuse: Latest}").await;
            self.env.phase("reused", "Passed").await;
            self.env.delete("reused").await;
            self.env.gone("reused").await;
        }
        self.only_build("reused");
    }

    async fn a_step_waits_for_its_approval(&self) {
        self.request("approval", "{}").await;
        let status = self.env.until("approval", |it| it["status"]["blockedOn"][0].is_object()).await["status"].take();
        assert_eq!((text(&status, "/phase"), text(&status, "/blockedOn/0/step")), ("Blocked", "production"));
        let approvals = json!([{"step": "production", "build": status["build"]["number"]}]);
        self.env.patch("approval", json!({"spec": {"approvals": approvals}})).await;
        self.env.phase("approval", "Passed").await;
        assert_eq!(self.only_build("approval").job("production").unwrap().approvers, ["Release Bot"]);
    }

    async fn a_skipped_job_that_is_required_is_not_green(&self) {
        let spec = "{requireJobs: [test, 'dep*'], accept: [Skipped], outputs: {keys: [digest]}}";
        self.request("partly", spec).await;
        assert!(self.env.reason("partly", "JobNotRun").await.contains("skipped deploy"));
        let status = self.env.get("partly").await["status"].take();
        assert_eq!((text(&status, "/phase"), &status["outputs"]), ("Skipped", &Value::Null));

        self.env.patch("partly", json!({"spec": {"requireJobs": ["test"]}})).await;
        assert_eq!(self.env.phase("partly", "Passed").await["status"]["outputs"]["digest"], "abc");
        self.env.patch("partly", json!({"spec": {"requireJobs": ["tset"]}})).await;
        assert!(self.env.reason("partly", "JobNotRun").await.contains("no job matches \"tset\""));
        self.only_build("partly");
    }

    async fn a_gate_goes_by_pushes_and_a_dependent_builds_what_passed(&self) {
        let (env, sim) = (&self.env, &self.env.sim);
        let passed = sim.push(Push::to("gated").branch("trunk").state(State::Passed)).unwrap();
        env.watch("gated", self.spec("gated", "{branch: trunk}")).await;
        env.phase("bw/gated", "Passed").await;

        sim.move_tip("gated", "trunk", &"e".repeat(40)).unwrap();
        self.request("behind", "{branch: trunk, dependsOn: [{kind: BuildWatch, name: gated}]}").await;
        if !self.can.choose_a_commit {
            assert!(env.reason("behind", "Unsupported").await.contains("{watch: gated, field: commit}"));
            env.patch("behind", json!({"spec": {"inputs": self.commit_of("gated")}})).await;
        }
        assert_eq!(env.phase("behind", "Passed").await["status"]["build"]["commit"], passed.commit);
        let built = self.only_build("behind");
        assert_eq!(if self.can.choose_a_commit { &built.commit } else { &built.env["COMMIT"] }, &passed.commit);
        env.delete("behind").await;
        if self.can.choose_a_commit {
            let gate = json!({"kind": "BuildWatch", "name": "gated", "sameCommit": true});
            let more = json!({"branch": "trunk", "parameters": {"commit": passed.commit}, "dependsOn": [gate]});
            env.request("by-parameter", self.spec("behind", more)).await;
            env.reason("by-parameter", "Unsupported").await;
        }

        let pushed = sim.push(Push::to("gated").branch("trunk")).unwrap();
        env.phase("bw/gated", "Running").await;
        sim.end_step(pushed.id, "test", 1).unwrap();
        env.phase("bw/gated", "Failed").await;
        sim.push(Push::to("gated").branch("trunk").from_fork().state(State::Passed)).unwrap();
        sim.push(Push::to("gated").git_tag("trunk").state(State::Passed)).unwrap();
        let status = env.stays("bw/gated", "Failed").await["status"].take();
        assert_eq!([&status["build"]["number"], &status["lastPassed"]["number"]], [pushed.number, passed.number]);
    }

    async fn a_watch_neither_opens_for_nor_offers_a_build_that_lacks_a_required_job(&self) {
        let (env, sim) = (&self.env, &self.env.sim);
        let whole = sim.push(Push::to("checked").branch("next")).unwrap();
        sim.wait_for_state(whole.id, State::Passed).await.unwrap();
        sim.add_pipeline("{slug: checked, steps: [{key: lint}, {key: test, skip: true}]}").unwrap();
        let lacking = sim.push(Push::to("checked").branch("next")).unwrap();
        env.watch("checked", self.spec("checked", "{branch: next, requireJobs: [test]}")).await;
        env.reason("bw/checked", "JobNotRun").await;
        let status = env.until("bw/checked", |it| it["status"]["lastPassed"].is_object()).await["status"].take();
        assert_eq!(status["phase"], "Skipped");
        assert_eq!([&status["build"]["number"], &status["lastPassed"]["number"]], [lacking.number, whole.number]);

        let from = json!({"kind": "BuildWatch", "name": "checked"});
        self.request("taker", json!({"branch": "next", "commitFrom": from, "inputs": self.commit_of("checked")})).await;
        assert_eq!(env.phase("taker", "Passed").await["status"]["build"]["commit"], whole.commit);
        assert_eq!(self.only_build("taker").env["COMMIT"], whole.commit);

        // Nor does such a build mend its pipeline.
        let broken = sim.push(Push::to("checked").branch("next").state(State::Failed)).unwrap();
        env.until("bw/checked", |it| it["status"]["pipelines"][0]["failingSince"].is_string()).await;
        sim.push(Push::to("checked").branch("next")).unwrap();
        env.reason("bw/checked", "JobNotRun").await;
        let pipeline = env.stays("bw/checked", "Skipped").await["status"]["pipelines"][0].take();
        assert!(pipeline["failingSince"].is_string() && pipeline["number"] == broken.number, "{pipeline}");
        sim.add_pipeline("{slug: checked, steps: [{key: lint}, {key: test}]}").unwrap();
        let mended = sim.push(Push::to("checked").branch("next")).unwrap();
        env.until("bw/checked", |it| it["status"]["pipelines"][0]["passedNumber"] == mended.number).await;
    }

    async fn a_failure_and_its_recovery_are_told_and_counted(&self) {
        self.env.watch("told", self.spec("told", "{mode: Observe, stepMetrics: true}")).await;
        self.env.phase("bw/told", "Watching").await;
        self.request("told", "{}").await;
        let url = self.env.phase("told", "Failed").await["status"]["build"]["url"].take();
        self.events.takes(&["dev.kiteline.build.failed", url.as_str().unwrap()]).await;
        self.env.sweeps().await;
        self.env.sim.retry(self.only_build("told").id).unwrap();
        self.events.takes(&["dev.kiteline.build.recovered", url.as_str().unwrap()]).await;

        let pipeline = self.name("told");
        for (metric, label) in [
            ("kiteline_builds_created_total", ("connection", "default")),
            ("kiteline_builds_finished_total", ("result", "failed")),
            ("kiteline_builds_finished_total", ("result", "passed")),
            ("kiteline_step_failures_total", ("step", "work")),
            ("kiteline_watch_passing", ("watch", "told")),
        ] {
            let is_one = async || {
                self.env.operator.metrics().await.unwrap().get(metric, &[("pipeline", &pipeline), label]) == Some(1.0)
            };
            xtask::wait::until(&format!("{metric} with {label:?} to be 1"), is_one).await;
        }
    }

    async fn each_rollout_starts_one_run(&self) {
        self.env.workload("Deployment", "shop", "shop:1").await;
        self.request("rolled", "{triggers: [{rollout: {kind: Deployment, name: shop}}]}").await;
        for run in [1, 2] {
            self.env.workload("Deployment", "shop", &format!("shop:{run}")).await;
            self.env.finish_rollout("deploy/shop").await;
            self.env.until("rolled", |it| it["status"]["run"] == run && it["status"]["phase"] == "Passed").await;
            assert_eq!(self.env.sim.builds_of("rolled").len(), run);
        }
    }

    async fn what_cannot_be_done_is_refused_by_name(&self) {
        let commit = "c".repeat(40);
        for (index, (field, value, can)) in [
            ("annotate", json!({"notes": [{"context": "note", "body": "text"}]}), self.can.take_notes),
            ("env", json!({"A": "b"}), self.can.set_env),
            ("commit", json!(commit), self.can.choose_a_commit),
        ]
        .into_iter()
        .enumerate()
        {
            let (name, before) = (format!("noted-{index}"), self.env.sim.builds_of("noted").len());
            self.env.request(&name, self.spec("noted", json!({field: value}))).await;
            match can {
                true => drop(self.env.condition(&name, "Annotated").await),
                false => assert!(self.env.reason(&name, "Unsupported").await.contains(&format!("spec.{field}"))),
            }
            assert_eq!(self.env.sim.builds_of("noted").len() - before, usize::from(can), "{field}");
        }
    }
}

async fn conforms(provider: Provider, can: Can) {
    // On a loaded machine, a create can take longer than the test environment's own settle time.
    let env = TestEnv::builder(PIPELINES).provider(provider).connection("{settleTime: 30s}").start().await;
    let events = Receiver::start(Service::CloudEvents).await;
    env.notify(&[("events", &events, "{when: [Failed, Recovered]}")]).await;
    let suite = Suite { env, can, events };
    join_all([
        suite.outputs_artifacts_and_logs_are_delivered().boxed_local(),
        suite.a_failure_is_explained().boxed_local(),
        suite.a_lost_reply_gives_one_build().boxed_local(),
        suite.a_timeout_cancels_the_build().boxed_local(),
        suite.failed_jobs_run_again().boxed_local(),
        suite.a_whole_build_runs_again_for_the_same_commit().boxed_local(),
        suite.a_persons_retry_reopens_the_run().boxed_local(),
        suite.a_request_that_comes_back_adopts_its_build().boxed_local(),
        suite.a_step_waits_for_its_approval().boxed_local(),
        suite.a_skipped_job_that_is_required_is_not_green().boxed_local(),
        suite.a_gate_goes_by_pushes_and_a_dependent_builds_what_passed().boxed_local(),
        suite.a_watch_neither_opens_for_nor_offers_a_build_that_lacks_a_required_job().boxed_local(),
        suite.a_failure_and_its_recovery_are_told_and_counted().boxed_local(),
        suite.each_rollout_starts_one_run().boxed_local(),
        suite.what_cannot_be_done_is_refused_by_name().boxed_local(),
    ])
    .await;
}

const ALL: Can = Can { choose_a_commit: true, set_env: true, take_notes: true, name_by_file: false };

#[tokio::test]
async fn buildkite() {
    conforms(Provider::Buildkite, ALL).await;
}

#[tokio::test]
async fn azure() {
    conforms(Provider::AzureDevOps, ALL).await;
}

#[tokio::test]
async fn github() {
    conforms(Provider::GitHub, Can { choose_a_commit: false, set_env: false, take_notes: false, name_by_file: true })
        .await;
}
