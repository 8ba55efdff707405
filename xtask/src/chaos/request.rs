//! Reads the requests of a chaos run.

use std::time::Instant;

use jiff::Timestamp;
use kiteline_sim::Sim;
use serde_json::{Value, json};

use super::dialect;
use crate::cluster::{condition, is_true, text};
use crate::namespace::{is_current, kiteline_object};

/// The build variable that names a request and one version of its spec. No version is used twice, so all builds with
/// the same value belong to one run, or to its reruns.
pub const RUN: &str = "RUN";
pub const RERUN: &str = "kiteline.dev/rerun";
/// Begins the name of each request that triggers start. Its [`RUN`] is that name, in all of its runs.
pub const TRIGGERED: &str = "triggered-";

pub fn triggered(sim: &Sim, name: &str, mut spec: Value) -> Value {
    spec["env"] = json!({RUN: name});
    dialect::object(sim, kiteline_object("BuildRequest", name, spec))
}

/// The request of this name; null if there is none.
pub fn named<'a>(requests: &'a [Value], name: &str) -> &'a Value {
    requests.iter().find(|request| request["metadata"]["name"] == name).unwrap_or(&Value::Null)
}

pub fn reason(request: &Value) -> &str {
    text(condition(request, "Ready"), "/reason")
}

/// How often the request was rerun, which is the value that the chaos run gives the annotation.
pub fn reruns(request: &Value) -> usize {
    request["metadata"]["annotations"][RERUN].as_str().and_then(|count| count.parse().ok()).unwrap_or(0)
}

pub fn has_ended(request: &Value) -> bool {
    let has_seen_rerun = request["status"]["lastHandledRerun"] == request["metadata"]["annotations"][RERUN];
    is_current(request) && has_seen_rerun && is_true(request, "Finished") && request["metadata"]["finalizers"].is_null()
}

/// When each run was asked for that ended in doubt. The simulator knows nothing of one whose create was never sent.
pub fn runs_in_doubt(request: &Value) -> impl Iterator<Item = Instant> {
    let status = &request["status"];
    let earlier = status["history"].as_array().into_iter().flatten().filter(|run| run["reason"] == "InDoubt");
    earlier.chain((reason(request) == "InDoubt").then_some(status)).filter_map(|run| {
        let ago = Timestamp::now().duration_since(text(run, "/trigger/at").parse().ok()?);
        let (now, distance) = (Instant::now(), ago.unsigned_abs());
        if ago.is_negative() { now.checked_add(distance) } else { now.checked_sub(distance) }
    })
}
