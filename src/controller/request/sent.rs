//! The creates that this process knows to have been sent for one request, in case its status forgets them.
//!
//! A restore of etcd can take a status back to before a create, so that the same run wants a build again.
//! `decide/checks/forgotten.rs` then gives it its old intent back.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::api::{BuildRequestStatus, BuiltFrom, CauseKind, Intent, Reason, Run, RunCause, Stage, to_json};

/// A restore that takes a request further back than this many creates builds again.
const REMEMBERED: usize = 8;

/// In the order in which they were sent.
#[derive(Clone, Default)]
pub(super) struct Sent(Vec<(Attempt, Intent)>);

/// What a create is for.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    run: Option<u32>,
    retries: u32,
    /// A hash of what the run builds from. After a restore, its number may stand for another edit, rerun or trigger.
    basis: u64,
}

/// What has been sent since the point that a status has gone back to.
#[derive(Debug, PartialEq)]
pub(super) enum Lost<'a> {
    Nothing,
    /// The wanted create, and after it at most its retries.
    Wanted(&'a Intent),
    /// The wanted create, and another run's after it.
    Replaced,
    /// Only other creates.
    Others,
}

impl Attempt {
    /// The latest of the status's current run.
    pub fn of(status: &BuildRequestStatus) -> Self {
        Self::new(status.run, status.current.as_ref(), status.trigger.as_ref(), &status.built_from, status)
    }

    /// That of a run which `status` may not have begun yet.
    pub fn new(
        number: Option<u32>,
        run: Option<&Run>,
        cause: Option<&RunCause>,
        built_from: &[BuiltFrom],
        status: &BuildRequestStatus,
    ) -> Self {
        let mut hasher = DefaultHasher::new();
        let is_trigger = |cause: &&RunCause| matches!(cause.reason, CauseKind::Schedule | CauseKind::Rollout);
        let trigger = cause.filter(is_trigger).map(|cause| &cause.detail);
        let spec = run.map(|run| (&run.fingerprint, &run.account));
        (spec, trigger, &status.last_handled_rerun, to_json(&built_from)).hash(&mut hasher);
        Self { run: number, retries: run.and_then(|run| run.retries).unwrap_or(0), basis: hasher.finish() }
    }
}

impl Sent {
    /// Takes note of the step from the `stored` status to the `planned` one.
    pub fn note(&mut self, stored: Option<&BuildRequestStatus>, planned: &BuildRequestStatus) {
        let Some((stored, intent)) = stored.and_then(|stored| Some((stored, intent_of(stored)?))) else { return };
        let build = |status: &BuildRequestStatus| status.build.as_ref().map(|build| build.id.clone());
        let may_have_a_build = match planned.current.as_ref().map(|run| &run.stage) {
            Some(Stage::Creating(still)) => still.marker == intent.marker,
            Some(Stage::Finishing(ending) | Stage::Ended(ending)) if ending.reason == Reason::InDoubt => true,
            _ => planned.build.is_some() && build(planned) != build(stored),
        };
        match (self.0.iter().position(|(_, known)| known.marker == intent.marker), may_have_a_build) {
            // It keeps its place in the order, though a restore may have given it another run's number.
            (Some(index), true) => self.0[index].0 = Attempt::of(stored),
            (Some(index), false) => drop(self.0.remove(index)),
            (None, true) => {
                self.0.drain(..self.0.len().saturating_sub(REMEMBERED - 1));
                self.0.reserve_exact(1);
                self.0.push((Attempt::of(stored), intent.clone()));
            }
            (None, false) => {}
        }
    }

    /// For a request with the `stored` status that is about to send the `wanted` create.
    pub fn lost(&self, stored: Option<&BuildRequestStatus>, wanted: Attempt) -> Lost<'_> {
        // The stored intent is being given up in this very decision.
        let given_up = stored.and_then(intent_of).map(|intent| &intent.marker);
        let sent = self.0.iter().rev().filter(|(_, intent)| Some(&intent.marker) != given_up);
        let lost: Vec<_> = sent.take_while(|(it, _)| (it.run, it.retries) >= (wanted.run, wanted.retries)).collect();
        let Some(index) = lost.iter().position(|(it, _)| (it.basis, it.retries) == (wanted.basis, wanted.retries))
        else {
            return if lost.is_empty() { Lost::Nothing } else { Lost::Others };
        };
        let (same, intent) = lost[index];
        match lost[..index].iter().all(|(later, _)| later.run == same.run && later.retries > same.retries) {
            true => Lost::Wanted(intent),
            false => Lost::Replaced,
        }
    }
}

pub(super) fn intent_of(status: &BuildRequestStatus) -> Option<&Intent> {
    if let Stage::Creating(intent) = &status.current.as_ref()?.stage { Some(intent) } else { None }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `attempt` is a run's number, a letter for its spec, and a `+` for each retry.
    fn status(attempt: &str, stage: Value) -> BuildRequestStatus {
        let connection = json!({"kind": "ClusterBuildConnection", "name": "default"});
        let (number, spec, retries) = (attempt[..1].parse::<u32>().unwrap(), &attempt[1..2], attempt.len() - 2);
        let run = json!({"specHash": spec, "fingerprint": spec, "connection": connection, "stage": stage, "retries": retries});
        serde_json::from_value(json!({"run": number, "current": run})).unwrap()
    }

    fn creating(attempt: &str, marker: &str) -> BuildRequestStatus {
        status(attempt, json!({"creating": {"marker": marker, "pipeline": "web", "at": "2026-01-01T00:00:00Z"}}))
    }

    fn lost(sent: &Sent, wanted: &BuildRequestStatus) -> String {
        match sent.lost(None, Attempt::of(wanted)) {
            Lost::Wanted(intent) => intent.marker.clone(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_create_is_remembered_if_it_may_have_a_build() {
        let build = json!({
            "id": "1", "pipeline": "web", "number": 1, "url": "", "state": "running", "branch": "main", "commit": "HEAD",
            "createdAt": "2026-01-01T00:00:00Z",
        });
        let following = BuildRequestStatus {
            build: serde_json::from_value(build).unwrap(),
            ..status("1a", json!({"following": {"activity": "Running"}}))
        };
        let ended = |reason: &str| {
            status(
                "1a",
                json!({"ended": {"end": "Failed", "reason": reason, "message": "", "at": "2026-01-01T00:00:00Z"}}),
            )
        };
        for (case, outcome, want) in [
            ("it made a build", following, "first"),
            ("it is under way", creating("1a", "first"), "first"),
            ("it stayed in doubt", ended("InDoubt"), "first"),
            ("it came to nothing", status("1a", json!({"waiting": {}})), "Nothing"),
            ("it was rejected", ended("Rejected"), "Nothing"),
        ] {
            let (mut sent, first) = (Sent::default(), creating("1a", "first"));
            sent.note(Some(&first), &first);
            assert_eq!(sent.lost(Some(&first), Attempt::of(&first)), Lost::Nothing, "{case}: while it is stored");
            sent.note(Some(&first), &outcome);
            assert_eq!(lost(&sent, &first), want, "{case}");
            let rerun = BuildRequestStatus { last_handled_rerun: Some("now".into()), ..first };
            assert_ne!(lost(&sent, &rerun), "first", "{case}: for a rerun");
        }
    }

    /// Each create of a history has its own name for a marker, unless `=` gives that of an earlier one which it took up.
    #[test]
    fn a_lost_create_is_taken_up_only_if_no_other_run_has_built_since() {
        for (case, history, wanted, want) in [
            ("the next run", "1a", "2a", "Nothing"),
            ("a retry", "1a", "1a+", "Nothing"),
            ("the same run", "1a", "1a", "1a"),
            ("another spec", "1a", "1b", "Others"),
            ("the newest spec, under an earlier number", "1a 2b", "1b", "2b"),
            ("a spec that has been replaced", "1a 2b", "1a", "Replaced"),
            ("the same after a second restore", "1a 1b", "1a", "Replaced"),
            ("a spec that has come back", "1a 2b 3a", "1a", "3a"),
            ("a run with retries, from its start", "1a 2b 2b+", "1b", "2b"),
            ("and then its retry", "1a 2b 2b+ 1b=2b", "1b+", "2b+"),
            ("a rollback after the restore", "1a 2b 3c 1c=3c", "2b", "Nothing"),
            ("a backup from the middle of a create", "1a 2b 1a=1a", "2b", "2b"),
        ] {
            let mut sent = Sent::default();
            for create in history.split(' ') {
                let (attempt, marker) = create.split_once('=').unwrap_or((create, create));
                sent.note(Some(&creating(attempt, marker)), &creating(attempt, marker));
            }
            assert_eq!(lost(&sent, &creating(wanted, "new")), want, "{case}");
        }
    }
}
