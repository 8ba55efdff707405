//! Runs that GitHub lists as a success on `main`, and that must never open a gate.

use anyhow::Result;
use fastrand::Rng;
use kiteline_sim::{Sim, Source, State};

use super::dialect;

/// The tag stays on this commit, which is never on the branch. If it moved, its earlier runs could shut a gate, which the
/// checker would take for a fault.
const TAGGED: &str = "7a97a97a97a97a97a97a97a97a97a97a97a97a97";

/// Adds one such run, which has ended, and gives its kind.
pub fn add(sim: &Sim, pipeline: &str, random: &mut Rng) -> Result<&'static str> {
    let passed = dialect::push_to(sim, pipeline).state(State::Passed);
    let (name, run) = match random.u8(..4) {
        0 => ("a tag called main: push", passed.git_tag("main").commit(TAGGED)),
        1 => ("main: a push whose jobs are all skipped", passed.state(State::NotRun)),
        2 => ("main: a person's dispatch", passed.source(Source::Ui)),
        _ => ("main: a run that another workflow started", passed.source(Source::Trigger)),
    };
    sim.push(run)?;
    Ok(name)
}
