//! `cargo xtask`: the development commands.

mod bench;
mod cargo;
mod chaos_command;
mod generate;
mod package;
mod upgrade_command;

use std::collections::BTreeSet;
use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use xtask::demo::{self, Screen};
use xtask::imports;
use xtask::tools::{self, Tool};

/// The module of the tests that need the cargo feature `embeddings`.
const MODEL_TESTS: &str = "with_the_model";

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "kiteline's development commands")]
enum Task {
    /// Show kiteline at work, on a local control plane and a simulated Buildkite
    Demo(demo::Options),
    /// Run every test but those of `interop`, doc tests included
    Test {
        /// A filter and other arguments for the test binaries
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<String>,
    },
    /// Run the tests against other people's programs, such as Argo CD, Prometheus and the providers' own clients
    Interop {
        /// A filter and other arguments for the test binary
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<String>,
    },
    /// Run many requests under kills, freezes, restarts and provider faults, and check the promises
    Chaos(chaos_command::Args),
    /// Run an earlier release with objects in every stage, upgrade, and check that nothing reruns or is lost
    Upgrade(upgrade_command::Args),
    /// Measure speed and memory, each beside its target and a baseline
    Bench(bench::Args),
    /// Install the committed kiteline from Git and from its package, and run a request with each
    Package,
    /// Install the chart into the cluster of KUBECONFIG, run one request there, and remove it all
    Smoke(xtask::smoke::Options),
    /// Write the generated files: CRDs, the plain manifest and the reference pages
    Generate,
    /// Check that no files import each other in a circle, and that no import runs upward in the architecture's map
    Imports,
    /// Print the path of each tool, installing those that are missing
    Tools {
        /// Such as kubectl or helm; by default, all that `test` needs
        names: Vec<String>,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo(options) => show_demo(&options).await,
        Task::Test { args } => test(tools::FOR_TESTS, &["--workspace", "--no-fail-fast"], &args),
        Task::Interop { args } => interop(&args),
        Task::Chaos(args) => chaos_command::run(args).await,
        Task::Upgrade(args) => upgrade_command::run(args).await,
        Task::Bench(args) => bench::run(args).await,
        Task::Package => package::run().await,
        Task::Smoke(options) => xtask::smoke::run(&options, |step| println!("{step}"), tokio::signal::ctrl_c()).await,
        Task::Generate => generate::run().await,
        Task::Imports => check_imports(),
        Task::Tools { names } => print_tools(&names),
    }
}

async fn show_demo(options: &demo::Options) -> Result<()> {
    let plan = options.plan(std::env::var(demo::TOKEN).ok().as_deref())?;
    let kiteline = cargo::build_kiteline(&[])?;
    let mut stdout = std::io::stdout();
    let coloured = stdout.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut screen = Screen::new(&mut stdout, coloured);
    let demo = plan.show(&kiteline, &mut screen).await?;
    if options.keep {
        demo.invite(&mut screen)?;
        tokio::signal::ctrl_c().await?;
    } else {
        screen
            .heading("Next: `cargo xtask demo --keep` to play with this cluster, or docs/getting-started.md for yours");
    }
    Ok(())
}

fn interop(args: &[String]) -> Result<()> {
    let programs = test(tools::FOR_INTEROP, &["--test", "interop"], args);
    // A filter of the caller's own leaves the model out, since its feature takes minutes to compile.
    let model = match args.first().filter(|first| !first.starts_with('-')) {
        Some(filter) if !filter.contains(MODEL_TESTS) => Ok(()),
        filter => {
            let ours = filter.is_none().then(|| MODEL_TESTS.to_owned());
            let args: Vec<_> = ours.into_iter().chain(args.iter().cloned()).collect();
            test(&[], &["--features", "embeddings", "--test", "interop"], &args)
        }
    };
    programs.and(model)
}

fn test(needed: &[Tool], targets: &[&str], args: &[String]) -> Result<()> {
    // Installing first keeps downloads out of the tests' deadlines. Of the tests that lack a tool, each fails by itself.
    for error in needed.iter().filter_map(|tool| tool.path().err()) {
        eprintln!("warning: {error:#}");
    }
    let mut command = cargo::command();
    command.args(["test", "--locked"]).args(targets).arg("--").args(args);
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        // The tests mostly wait, so they take more threads than there are cores.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        command.env("RUST_TEST_THREADS", cores.max(xtask::pool::size() + 2).to_string());
    }
    // Most of the processor's time goes to the many control planes. With these, each takes a fifth less of it.
    command.envs([("GOMAXPROCS", "1"), ("GOGC", "400")]);
    cargo::run(&mut command)
}

/// Checks the repository that the working directory is in.
fn check_imports() -> Result<()> {
    let here = std::env::current_dir()?;
    let root = here.ancestors().find(|directory| directory.join(imports::MAP).exists());
    let problems = imports::check(root.context("run this inside kiteline's repository")?)?;
    problems.iter().for_each(|problem| println!("{problem}"));
    ensure!(problems.is_empty(), "problems with imports: {}", problems.len());
    println!("No circle, and no import runs upward.");
    Ok(())
}

fn print_tools(names: &[String]) -> Result<()> {
    let known = || tools::all().map(|tool| tool.name).collect::<BTreeSet<_>>();
    let named =
        |name| tools::all().find(|tool| tool.name == name).with_context(|| format!("choose from {:?}", known()));
    let chosen = match names {
        [] => tools::FOR_TESTS.iter().collect(),
        names => names.iter().map(named).collect::<Result<Vec<_>>>()?,
    };
    for tool in chosen {
        println!("{}", tool.path()?.display());
    }
    Ok(())
}
