//! Many requests, some gates and triggers, and two replicas, under every fault at once and with default settings. The
//! seed fixes the requests and the order of the faults; their timing is the machine's.

mod decoys;
mod dialect;
mod faults;
mod followers;
mod gate_verdict;
mod gates;
mod history;
mod record;
mod request;
mod retries;
mod timeline;
mod triggers;
mod truth;
mod verdict;
mod workload;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use kiteline_sim::{Build, Op, Provider};
use parking_lot::Mutex;

use self::faults::Disruption;
use self::gate_verdict::{GateVerdict, Observations};
use self::gates::GATES;
use self::history::History;
use self::record::Record;
use self::triggers::Triggers;
use self::verdict::Green;
pub use self::verdict::Verdict;
use crate::cluster::is_true;
use crate::log_file;
use crate::operator::Operator;
use crate::test_env::TestEnv;
use crate::wait::{self, Pace};
use crate::watcher::Watcher;

const LEASE: Duration = Duration::from_secs(3);
const SETTLE_TIME: Duration = Duration::from_secs(12);
/// How long the requests have to end once the faults have stopped.
const TIME_TO_END: Duration = Duration::from_secs(300);
/// The fewest gate openings, and the fewest dependent builds, that prove anything.
const ENOUGH: usize = GATES.len();
/// For how long the repositories go on changing after the last disruption, if too little has happened.
const EXTRA_TIME: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Chaos {
    pub seed: u64,
    pub requests: usize,
    pub provider: Provider,
    /// How many times a process is killed, frozen or restarted.
    pub disruptions: usize,
    /// The `kiteline` to run, if not the one that cargo built for the test.
    pub binary: Option<PathBuf>,
}

pub struct Report {
    pub verdict: Verdict,
    /// How often each fault happened, and each kind of change was made to a gate's repository.
    pub faults: BTreeMap<&'static str, usize>,
}

impl Chaos {
    pub async fn run(&self) -> Result<Report> {
        let run = Run::start(self).await?;
        let (greens, seen) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Observations::default())));
        let _watchers = run.watch(&greens, &seen);
        let history = History::default();
        gates::turn_green(&run.env)?;
        gates::apply(&run.env).await?;
        let mut triggers = Triggers::apply(&run.env).await?;
        let are_armed = run.until(wait::deadline(), async || triggers.are_armed(&run.env).await).await?;
        ensure!(are_armed, "the schedules got no nextScheduleTime");

        let mut random = Rng::with_seed(self.seed);
        let is_enough = async || {
            let builds = dialect::builds(&run.env.sim);
            let deploys = builds.iter().filter(|it| gates::gate_before(&it.pipeline).is_some()).count();
            Ok(deploys >= ENOUGH && seen.lock().openings.len() >= ENOUGH)
        };
        let (changing, busy) =
            (gates::keep_changing(&run.env, &history, random.fork()), gates::keep_busy(&run.env, random.fork()));
        let rolling = triggers.keep_rolling(&run.env, random.fork());
        let disrupt = async {
            let disruptions = async {
                let done = run.disrupt(self, &mut random).await?;
                anyhow::Ok((done, run.until(EXTRA_TIME, is_enough).await?))
            };
            let (done, was_enough) = tokio::select! {
                done = disruptions => done?,
                Err(error) = changing => return Err(error),
            };
            if was_enough {
                return Ok((done, true));
            }
            // On a slow machine a branch can move on each time before a dependent has started, so the branches now stay green.
            gates::turn_green(&run.env)?;
            Ok((done, run.until(TIME_TO_END, is_enough).await?))
        };
        let ((mut faults, freezes), was_enough) = tokio::select! {
            done = disrupt => done?,
            Err(error) = busy => return Err(error),
            Err(error) = rolling => return Err(error),
        };
        faults.extend(history.counts.lock().iter());

        triggers.conclude(&run.env).await?;
        let wrong_gates = run.settle_gates(&history).await?;
        gates::turn_green(&run.env)?;
        let judge = async || {
            let (now, requests) = (Instant::now(), run.env.cluster.list(&run.env.name, "br").await?);
            // While these are locked, nothing is seen that is newer than the record.
            let (greens, mut seen) = (greens.lock(), seen.lock());
            requests.iter().for_each(|request| seen.see_request(request));
            let lists =
                run.env.sim.calls_to(Op::ListBuilds).into_iter().filter(|call| matches!(call.status, Some(200 | 304)));
            let record = Record {
                builds: dialect::builds(&run.env.sim),
                creates: run.env.sim.calls_to(Op::CreateBuild),
                revealed: history.revealed.lock().clone(),
                freezes: freezes.clone(),
                lists: lists.map(|call| call.at).collect(),
            };
            Ok(Verdict {
                gates: GateVerdict::of(&record, &seen, wrong_gates.clone()),
                triggers: triggers.verdict(&record, &requests, now),
                too_quiet: !was_enough,
                ..Verdict::of(&record.builds, &greens, &requests)
            })
        };
        let verdict = run.settle_requests(judge).await?;
        if !verdict.holds() {
            run.replicas.iter().for_each(|replica| verdict.print_lines_about_faults(&replica.log()));
        }
        if verdict.gates.at_fault().chain(verdict.triggers.at_fault()).next().is_some() {
            timeline::print(&dialect::builds(&run.env.sim));
        }
        Ok(Report { verdict, faults })
    }

    /// Odd seeds freeze the leader past the settle time, so that a create can arrive after its run was given up.
    fn freeze(&self) -> Duration {
        if self.seed % 2 == 1 { LEASE + SETTLE_TIME + Duration::from_secs(2) } else { LEASE * 2 }
    }
}

struct Run {
    env: TestEnv,
    replicas: [Arc<Operator>; 2],
}

impl Run {
    async fn start(chaos: &Chaos) -> Result<Self> {
        let builder = TestEnv::builder(&dialect::scenario(chaos.provider, &workload::scenario(chaos.seed)))
            .provider(chaos.provider)
            .leader_election()
            .stopped()
            .arg(format!("--lease-duration={}s", LEASE.as_secs()))
            .env("RUST_LOG", "info")
            .connection(format!("{{settleTime: {}s, requestsPerMinute: 100000}}", SETTLE_TIME.as_secs()));
        let env = chaos.binary.iter().fold(builder, |builder, binary| builder.binary(binary)).try_start().await?;
        let replicas = [env.operator.clone(), env.add_stopped_replica()];
        // The Lease is so short that a busy machine can lose it, and so end the leader, before the first disruption.
        let pace = Pace::new(wait::STARTUP);
        while !is_true(&env.get("cbc/default").await, "Ready") {
            faults::revive(&replicas)?;
            pace.pause("the connection").await.with_context(|| log_file::tail(env.operator.log_path(), 30))?;
        }
        Ok(Self { env, replicas })
    }

    fn watch(&self, greens: &Arc<Mutex<Vec<Green>>>, seen: &Arc<Mutex<Observations>>) -> [Watcher; 2] {
        let (greens, of_requests, of_gates, store) = (greens.clone(), seen.clone(), seen.clone(), self.env.store_dir());
        [
            Watcher::start(&self.env.cluster, move |at, request| {
                greens.lock().extend(Green::of(&request, at, &store));
                of_requests.lock().see_request(&request);
            }),
            Watcher::of_kind(&self.env.cluster, "BuildWatch", move |at, gate| of_gates.lock().see_gate(&gate, at)),
        ]
    }

    /// Applies the requests under every fault. Gives how often each happened, and when the leader was frozen.
    async fn disrupt(
        &self,
        chaos: &Chaos,
        random: &mut Rng,
    ) -> Result<(BTreeMap<&'static str, usize>, Vec<Range<Instant>>)> {
        let injected = faults::at_the_provider(&self.env.sim);
        let changes = workload::changes(random, chaos.requests);
        let disruptions = faults::schedule(random, chaos.disruptions);
        // The changes are split into one batch for each disruption, which comes while its batch is being applied.
        let mut batches = changes.chunks(changes.len().div_ceil(disruptions.len().max(1)).max(1));
        let (mut counts, mut freezes) = (BTreeMap::new(), Vec::new());
        for (disruption, after) in disruptions {
            let apply = workload::apply(&self.env, batches.next().unwrap_or_default());
            let disrupt = async {
                tokio::time::sleep(after).await;
                let began = Instant::now();
                disruption.disrupt(&self.env, &self.replicas, chaos.freeze()).await.map(|()| began..Instant::now())
            };
            let retry = retries::retry_some(&self.env.sim, chaos.requests.div_ceil(100), random.fork());
            let ((), lasted, retried) = tokio::try_join!(apply, disrupt, retry)?;
            freezes.extend(matches!(disruption, Disruption::Freeze).then_some(lasted));
            *counts.entry("an ended build: retried").or_default() += retried;
            *counts.entry(disruption.name()).or_default() += 1;
        }
        counts.extend(injected.iter().map(|(name, fault)| (*name, fault.hits())));
        self.env.sim.clear_faults();
        Ok((counts, freezes))
    }

    /// Ends the gates' builds, and gives the gates that do not come to agree with them.
    async fn settle_gates(&self, history: &History) -> Result<Vec<String>> {
        GATES.into_iter().try_for_each(|gate| history.conclude(&self.env.sim, gate))?;
        let mut wrong = Vec::new();
        let agree = async || {
            let gates = self.env.cluster.list(&self.env.name, "bw").await?;
            wrong = gate_verdict::wrong_gates(&gates, &dialect::builds(&self.env.sim));
            Ok(wrong.is_empty())
        };
        self.until(wait::deadline(), agree).await?;
        Ok(wrong)
    }

    /// Waits until every build has ended and the requests have caught up, at most for [`TIME_TO_END`].
    async fn settle_requests(&self, judge: impl AsyncFn() -> Result<Verdict>) -> Result<Verdict> {
        let mut settled = None;
        let is_over = async || {
            let builds = self.env.sim.builds();
            if !builds.iter().any(Build::is_live) {
                let verdict = judge().await?;
                settled = (verdict.is_settled() && self.env.sim.build_count() == builds.len()).then_some(verdict);
            }
            Ok(settled.is_some())
        };
        self.until(TIME_TO_END, is_over).await?;
        match settled {
            Some(verdict) => Ok(verdict),
            None => judge().await,
        }
    }

    /// Keeps the replicas running until `holds`. False if that has not come within `limit`.
    async fn until(&self, limit: Duration, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<bool> {
        let began = Instant::now();
        while !holds().await? {
            if began.elapsed() > limit {
                return Ok(false);
            }
            faults::revive(&self.replicas)?;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(true)
    }
}
