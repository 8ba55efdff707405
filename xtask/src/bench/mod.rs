//! `cargo xtask bench`: the release build on a real control plane, each figure beside its target and a baseline.

mod env;
mod failover;
mod failures;
mod latency;
mod mirror;
mod notifications;
mod poller;
mod report;
mod repositories;
mod scale;
mod throughput;
mod triggers;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::report::Report;
use crate::cargo;

const AS_SHIPPED: [&str; 3] = ["--release", "--features", "embeddings"];

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: all, in about 45 minutes]
    parts: Vec<Part>,
    /// How many live requests `scale` runs with. The targets are for 10,000
    #[arg(long, default_value_t = 10_000)]
    builds: usize,
    /// How many live runs on GitHub `repositories` runs with. The targets are for 2,000
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(50..))]
    runs: u16,
    /// How many requests `triggers` runs with. The targets are for 1,000
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(2..))]
    triggered: u16,
    /// The kiteline to measure, with this xtask as it is [default: release builds of both]
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Latency,
    Scale,
    Repositories,
    Triggers,
    Notifications,
    Failover,
    Throughput,
    Neighbour,
    Mirror,
    Failures,
}

pub async fn run(args: Args) -> Result<()> {
    let Some(binary) = &args.binary else {
        // The simulator runs in this process, so this has to be a release build as well.
        let binary = cargo::build_kiteline(&AS_SHIPPED)?;
        let mut again = cargo::command();
        again.arg("run").args(AS_SHIPPED).args(["--bin", "xtask", "--"]).args(std::env::args_os().skip(1));
        return cargo::run(again.arg("--binary").arg(binary));
    };
    let (binary, mut report) = (std::path::absolute(binary)?, Report::begin());
    for part in if args.parts.is_empty() { Part::value_variants() } else { &args.parts } {
        match part {
            Part::Latency => latency::run(&binary, &mut report).await?,
            Part::Scale => scale::run(&binary, args.builds, &mut report).await?,
            Part::Repositories => repositories::run(&binary, args.runs.into(), &mut report).await?,
            Part::Triggers => triggers::run(&binary, args.triggered.into(), &mut report).await?,
            Part::Notifications => notifications::run(&binary, &mut report).await?,
            Part::Failover => failover::run(&binary, &mut report).await?,
            Part::Throughput => throughput::run(&binary, &mut report).await?,
            Part::Neighbour => throughput::run_beside_a_flood(&binary, &mut report).await?,
            Part::Mirror => mirror::run(&binary, &mut report).await?,
            Part::Failures => failures::run(&binary, &mut report).await?,
        }
    }
    ensure!(report.missed.is_empty(), "targets missed: {}", report.missed.join("; "));
    Ok(())
}
