//! Prints what happened in the gates' repositories, to be read beside the operator's log.

use std::time::Instant;

use jiff::Timestamp;
use kiteline_sim::Build;

use super::gates::{DIGEST, GATES};
use super::truth;

/// One line for each build of a gate's pipeline, or of one that deploys its commits.
pub fn print(builds: &[Build]) {
    let (now, wall_clock) = (Instant::now(), Timestamp::now());
    let time = |at: Instant| (wall_clock - now.duration_since(at)).strftime("%T%.3f").to_string();
    for gate in GATES {
        for build in builds.iter().filter(|build| build.pipeline.ends_with(gate)) {
            let Build { pipeline, number, source, branch, commit, .. } = build;
            let digest = build.env.get(DIGEST).or(build.meta_data.get(DIGEST)).map_or("no digest", String::as_str);
            let counts = if truth::counts(build) { "" } else { " (does not count)" };
            let states: Vec<_> = build.history.iter().map(|it| format!("{:?} {}", it.state, time(it.at))).collect();
            eprintln!(
                "{pipeline} {number}: {source:?} on {branch}{counts}, {commit:.7}, {digest}: {}",
                states.join(", ")
            );
        }
    }
}
