//! How many new builds one token sustains, where its requests go, and what a flood of builds means for a neighbour.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use kiteline_sim::{Call, Op, Webhook};
use serde_json::{Value, json};
use tokio::time::sleep;
use xtask::pool;
use xtask::test_env::WEBHOOK_SECRET;

use super::env::{BenchEnv, names, plain};
use super::report::{NO_TARGET, Report, Samples, time};

/// Ends in the middle of a window of the budget. A third of a window's requests go at its start, and a measurement that
/// began or ended there would gain or lose them by chance.
const WARM_UP: Duration = Duration::from_secs(90);
/// Ten windows of requests, and two of points.
const MEASURED: Duration = Duration::from_secs(600);
/// How long a run with webhooks goes on after they have stopped.
const SILENCE: Duration = Duration::from_secs(45);
const MAX_LAG: Duration = Duration::from_secs(6);
/// Enough to keep the budget busy. A long backlog would put off follow-ups, which come after creates.
const UNDER_WAY: usize = 16;
const FLOOD: usize = 1000;

/// What a connection has besides REST and polling.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Polling,
    Graphql,
    Webhooks,
}

struct Outcome {
    per_hour: u64,
    refusals: usize,
    /// From the finish of a build to the status that shows it.
    lags: Samples,
    /// The same for the builds that finished after the webhooks had stopped.
    lags_in_silence: Samples,
    /// Requests a minute, by what they were for.
    requests: BTreeMap<&'static str, f64>,
}

impl Outcome {
    fn describe(&self) -> String {
        let Self { per_hour, refusals, lags, .. } = self;
        format!("{per_hour}; {refusals} 429s; a finish shows in {}", lags.describe())
    }

    fn describe_requests(&self) -> String {
        self.requests.iter().map(|(what, count)| format!("{what} {count:.1}")).collect::<Vec<_>>().join(", ")
    }
}

pub async fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (bare, annotated) = (plain("release"), json!({"pipeline": "release"}));
    let mirrored = json!({"pipeline": "release", "artifacts": {}});
    let runs = [
        (&bare, Way::Polling),
        (&bare, Way::Webhooks),
        (&annotated, Way::Polling),
        (&annotated, Way::Webhooks),
        (&annotated, Way::Graphql),
        (&mirrored, Way::Polling),
        (&mirrored, Way::Graphql),
    ];
    // The budget is what limits each, so they can run side by side. Starting a control plane takes both cores, so none
    // is measured until all are up.
    let mut outcomes = Vec::new();
    for runs in runs.chunks(pool::size()) {
        let envs = try_join_all(runs.iter().map(|(_, way)| limited(binary, *way))).await?;
        outcomes.extend(try_join_all(envs.iter().zip(runs).map(|(env, (spec, _))| sustain(env, spec))).await?);
    }
    let [bare, bare_hooked, annotated, annotated_hooked, annotated_graphql, mirrored, mirrored_graphql] = &outcomes[..]
    else {
        bail!("a run has no outcome");
    };
    for (kind, target, outcome, baseline) in [
        ("annotated, with GraphQL", 1350, annotated_graphql, annotated),
        ("annotated and 20 files, with GraphQL", 1300, mirrored_graphql, mirrored),
        ("annotated, REST only, with webhooks", 1200, annotated_hooked, annotated),
        ("bare, with webhooks", 2400, bare_hooked, bare),
    ] {
        let is_met = outcome.per_hour >= target && outcome.refusals == 0 && outcome.lags.percentile(99) <= MAX_LAG;
        let (measure, target) = (format!("builds an hour, {kind}"), format!("{target}, no 429, 6 s"));
        report.row(
            &measure,
            (&target, is_met),
            outcome.describe(),
            format!("REST and polling: {}", baseline.describe()),
        );
        report.row("its requests a minute", NO_TARGET, outcome.describe_requests(), baseline.describe_requests());
    }
    for (kind, outcome) in [("annotated", annotated_hooked), ("bare", bare_hooked)] {
        let (measure, lags) = (format!("finish to status once those webhooks stop, {kind}"), &outcome.lags_in_silence);
        report.row(&measure, ("6 s", lags.percentile(99) <= MAX_LAG), lags.describe(), String::new());
    }
    Ok(())
}

pub async fn run_beside_a_flood(binary: &Path, report: &mut Report) -> Result<()> {
    let (waits, queue) = neighbour(binary).await?;
    let measure = format!("apply to create, while another namespace has {FLOOD} waiting");
    // The first of them waits for the budget twice: to look up its pipeline, and to create its build.
    let target = ("15 s", waits.percentile(100) <= Duration::from_secs(15));
    report.row(&measure, target, waits.describe(), format!("behind that queue: {}", time(queue)));
    Ok(())
}

/// Keeps some requests under way, and counts those that get all their work done.
async fn sustain(env: &BenchEnv, spec: &Value) -> Result<Outcome> {
    let names = names("steady", FLOOD);
    let is_done =
        |name: &&String| env.observation(name).is_some_and(|seen| seen.phase == "Passed" && !seen.has_finalizer);
    let (mut applied, mut done) = (0, 0);
    let mut keep_busy_until = async |end: Instant| {
        while Instant::now() < end {
            env.apply_all(&env.name, &names[applied..done + UNDER_WAY], spec).await?;
            applied = done + UNDER_WAY;
            sleep(Duration::from_millis(250)).await;
            done = names[..applied].iter().filter(is_done).count();
        }
        anyhow::Ok(done)
    };
    let began = Instant::now() + WARM_UP;
    let measured = began..began + MEASURED;
    let before = keep_busy_until(measured.start).await?;
    let count = keep_busy_until(measured.end).await? - before;
    env.sim.clear_webhooks();
    let silence = measured.end..measured.end + SILENCE;
    keep_busy_until(silence.end + MAX_LAG).await?;

    let mut requests = BTreeMap::new();
    for call in env.sim.calls().iter().filter(|call| call.is(Op::Any) && measured.contains(&call.at)) {
        *requests.entry(purpose(call)).or_default() += 60.0 / MEASURED.as_secs_f64();
    }
    Ok(Outcome {
        per_hour: count as u64 * 3600 / MEASURED.as_secs(),
        refusals: env.refusals(),
        lags: lags(env, &names, measured),
        lags_in_silence: lags(env, &names, silence),
        requests,
    })
}

/// Of the builds that finished `within` this time. One whose finish has yet to show counts with its wait so far.
fn lags(env: &BenchEnv, names: &[String], within: Range<Instant>) -> Samples {
    Samples::of(names.iter().filter_map(|name| {
        let seen = env.observation(name)?;
        let finished = env.sim.find("release", seen.number?).ok()?.finished.filter(|at| within.contains(at))?;
        Some(seen.saw_finish.unwrap_or_else(Instant::now) - finished)
    }))
}

fn purpose(call: &Call) -> &'static str {
    match call.op {
        Op::CreateBuild => "creates",
        Op::ListBuilds if call.param("finished_from").is_some() => "lists of finishes",
        Op::ListBuilds => "other lists of builds",
        Op::GetBuild => "reads of a build",
        Op::Annotate => "annotations",
        Op::ListArtifacts => "lists of artifacts",
        Op::RequestDownload => "download addresses",
        Op::Graphql => "(GraphQL queries)",
        _ => "other",
    }
}

/// The waits of single requests, and how long the flood would take at the rate at which it is served.
async fn neighbour(binary: &Path) -> Result<(Samples, Duration)> {
    let env = limited(binary, Way::Polling).await?;
    let other = env.namespace("other").await;
    let flooded = Instant::now();
    env.apply_all(&env.name, &names("flood", FLOOD), &plain("quick")).await?;
    let mut waits = Vec::new();
    for (index, name) in names("single", 10).into_iter().enumerate() {
        let began = Instant::now();
        env.apply_all(&other.name, &[name], &plain("held")).await?;
        let created =
            env.sim.wait_for("a build", |sim| sim.builds_of("held").get(index).map(|build| build.created)).await?;
        waits.push(created - began);
        sleep(Duration::from_secs(13)).await;
    }
    Ok((Samples::of(waits), flooded.elapsed().mul_f64(FLOOD as f64 / env.sim.build_count() as f64)))
}

async fn limited(binary: &Path, way: Way) -> Result<BenchEnv> {
    let env = BenchEnv::start(binary, |env| match way {
        Way::Polling => env.stopped(),
        Way::Graphql => env.stopped().graphql(),
        Way::Webhooks => env.stopped().webhooks(),
    });
    let env = env.await?;
    env.limit_as_buildkite_does();
    env.operator.restart().await?;
    if way == Way::Webhooks {
        let hook = Webhook::new(env.operator.webhook_url("/webhooks/default"), WEBHOOK_SECRET);
        env.sim.add_webhook(hook.signed().events(&["build.*", "job.activated"]))?;
    }
    Ok(env)
}
