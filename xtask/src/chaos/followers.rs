//! Counts the builds of a dependent that takes its gate's commit as an input. A new value of an input starts a run, so such
//! a request builds each commit that the gate opens for, besides its reruns.

use std::collections::BTreeMap;

use kiteline_sim::Build;
use serde_json::Value;

use super::gates::gate_before;
use super::request::{reason, reruns, runs_in_doubt};
use super::truth::Main;

/// Whether more of its `own` builds need a rerun to explain them than it has had. `all` are the builds of every pipeline.
pub fn has_second_build(request: &Value, own: &[&Build], all: &[Build]) -> bool {
    let is_repeat = |before: &Build, build: &Build| {
        let main = Main::of(gate_before(&build.pipeline).unwrap_or_default(), all, &BTreeMap::new());
        // A force push makes a commit new again.
        let pushes = |until: &Build| main.pushes_of(&build.commit, until.created);
        before.commit == build.commit && pushes(before) == pushes(build)
    };
    // A rerun that went into the build of a new commit explains no other.
    let is_rerun = |build: &Build| {
        let status = &request["status"];
        let runs = history(request).map(|run| (run, &run["number"])).chain([(status, &status["build"]["number"])]);
        runs.filter(|(run, _)| run["trigger"]["reason"] == "Rerun").any(|(_, number)| *number == build.number)
    };
    own.windows(2).filter(|pair| is_repeat(pair[0], pair[1]) || is_rerun(pair[1])).count() > reruns(request)
}

/// Whether its last run is in doubt, although a build that is no earlier run's was created for it.
pub fn has_overlooked_a_build(request: &Value, own: &[&Build]) -> bool {
    let Some(asked) = runs_in_doubt(request).last().filter(|_| reason(request) == "InDoubt") else { return false };
    own.iter().any(|build| build.created >= asked && history(request).all(|run| run["number"] != build.number))
}

fn history(request: &Value) -> impl Iterator<Item = &Value> {
    request["status"]["history"].as_array().into_iter().flatten()
}
