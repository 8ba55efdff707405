//! Many requests and two replicas, under every fault at once. The seed fixes the requests and the order of the
//! faults; their timing is the machine's.

mod faults;
mod verdict;
mod workload;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use kiteline_sim::Provider;
use parking_lot::Mutex;

pub use self::verdict::Verdict;
use self::verdict::{Green, has_ended};
use crate::bed::Bed;
use crate::cluster::is_true;
use crate::log_file;
use crate::wait::{self, Pace};
use crate::witness::Witness;

const LEASE: Duration = Duration::from_secs(3);
const SETTLE_TIME: Duration = Duration::from_secs(12);
/// How long the requests have to end once the faults have stopped.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Chaos {
    pub seed: u64,
    pub requests: usize,
    pub provider: Provider,
    /// How many times a process is killed, frozen or restarted.
    pub blows: usize,
    /// The `kiteline` to run, if not the one that cargo built for the test.
    pub binary: Option<PathBuf>,
}

pub struct Report {
    pub verdict: Verdict,
    /// How often each fault struck.
    pub faults: BTreeMap<&'static str, usize>,
}

impl Chaos {
    /// Odd seeds freeze the leader past the settle time, which only `onDoubt: Stall` promises to survive.
    fn stalls(&self) -> bool {
        self.seed % 2 == 1
    }

    pub async fn run(&self) -> Result<Report> {
        let mut random = Rng::with_seed(self.seed);
        let builder = Bed::builder(&workload::scenario(self.seed))
            .provider(self.provider)
            .leader_election()
            .stopped()
            .arg(format!("--lease-duration={}s", LEASE.as_secs()))
            .env("RUST_LOG", "info")
            .connection(format!("{{settleTime: {}s, requestsPerMinute: 100000}}", SETTLE_TIME.as_secs()));
        let bed = self.binary.iter().fold(builder, |builder, binary| builder.binary(binary)).try_start().await?;
        let replicas = [bed.operator.clone(), bed.add_stopped_replica()];
        // So short a Lease can be lost before the first blow.
        let pace = Pace::new(wait::STARTUP);
        while !is_true(&bed.get("cbc/default").await, "Ready") {
            faults::revive(&replicas)?;
            pace.pause("the connection").await.with_context(|| log_file::tail(bed.operator.log_path(), 30))?;
        }

        let greens = Arc::new(Mutex::new(Vec::new()));
        let (seen, store) = (greens.clone(), bed.store_dir());
        let _witness =
            Witness::start(&bed.cluster, move |at, request| seen.lock().extend(Green::of(&request, at, &store)));

        let injected = faults::at_the_provider(&bed.sim);
        let changes = workload::changes(&mut random, self.requests, self.stalls());
        let blows = faults::schedule(&mut random, self.blows);
        let freeze = if self.stalls() { LEASE + SETTLE_TIME + Duration::from_secs(2) } else { LEASE * 2 };
        // Each blow falls into the midst of its own share of the changes.
        let mut batches = changes.chunks(changes.len().div_ceil(blows.len().max(1)).max(1));
        let mut faults = BTreeMap::new();
        for (blow, after) in blows {
            let apply = workload::apply(&bed, batches.next().unwrap_or_default());
            let strike = async {
                tokio::time::sleep(after).await;
                blow.strike(&bed, &replicas, freeze).await
            };
            tokio::try_join!(apply, strike)?;
            *faults.entry(blow.name()).or_default() += 1;
        }
        faults.extend(injected.iter().map(|(name, fault)| (*name, fault.hits())));
        bed.sim.clear_faults();

        let pace = Pace::new(PATIENCE);
        let requests = loop {
            faults::revive(&replicas)?;
            let requests = bed.cluster.list(&bed.name, "br").await?;
            let is_over = requests.iter().all(has_ended) && !bed.sim.builds().iter().any(kiteline_sim::Build::is_live);
            if is_over || pace.pause("the end").await.is_err() {
                break requests;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let verdict = Verdict::of(&bed.sim.builds(), &greens.lock(), &requests);
        if !verdict.holds() {
            replicas.iter().for_each(|replica| verdict.print_lines_about_faults(&replica.log()));
        }
        Ok(Report { verdict, faults })
    }
}
