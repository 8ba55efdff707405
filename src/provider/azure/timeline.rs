//! What a build's records mean. No I/O.

use std::collections::{HashMap, HashSet};

use crate::azure::{Record, RecordResult, RecordState};
use crate::provider::{Job, JobState};
use crate::transport::printable;

const APPROVAL: &str = "Checkpoint.Approval";
/// Deeper than any real timeline, so that one with a loop ends too.
const MAX_DEPTH: usize = 8;

/// The logs of one job.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Logs {
    pub whole: Option<u64>,
    /// That of the first task that failed, which the job's clean-up does not push out of sight.
    pub failure: Option<u64>,
}

pub(super) struct Timeline<'a> {
    by_id: HashMap<&'a str, &'a Record>,
    /// In the pipeline's order, without replaced attempts.
    records: Vec<&'a Record>,
}

impl<'a> Timeline<'a> {
    pub fn new(all: &'a [Record]) -> Self {
        let replaced: HashSet<_> =
            all.iter().flat_map(|record| record.previous_attempts.iter().filter(|old| **old != record.id)).collect();
        let mut timeline =
            Self { by_id: all.iter().map(|record| (&*record.id, record)).collect(), records: Vec::new() };
        let mut records: Vec<_> =
            all.iter().filter(|record| !timeline.lineage(record).any(|it| replaced.contains(&it.id))).collect();
        records.sort_by_cached_key(|record| {
            let mut path: Vec<_> = timeline.lineage(record).map(|it| (it.order, &it.id)).collect();
            path.reverse();
            path
        });
        timeline.records = records;
        timeline
    }

    /// The record, its parent, and so on.
    fn lineage(&self, record: &'a Record) -> impl Iterator<Item = &'a Record> {
        let parent = |record: &&'a Record| self.by_id.get(record.parent_id.as_deref()?).copied();
        std::iter::successors(Some(record), parent).take(MAX_DEPTH)
    }

    fn above(&self, record: &'a Record, kind: &str) -> Option<&'a Record> {
        self.lineage(record).find(|it| it.kind == kind)
    }

    /// Whether a stage was skipped because an approval, or another check, did not pass in time.
    pub fn skipped_unapproved(&self) -> bool {
        self.records.iter().any(|record| {
            let objects = match record.result {
                RecordResult::Succeeded | RecordResult::SucceededWithIssues => false,
                RecordResult::Skipped => record.kind == APPROVAL,
                _ => record.kind.starts_with("Checkpoint."),
            };
            objects && self.above(record, "Stage").is_some_and(|stage| stage.result == RecordResult::Skipped)
        })
    }

    /// Whether a stage that has not ended waits for an approval.
    pub fn awaits_approval(&self) -> bool {
        self.records.iter().any(|record| {
            record.kind == APPROVAL
                && record.state == RecordState::InProgress
                && self.above(record, "Stage").is_some_and(|stage| stage.state != RecordState::Completed)
        })
    }

    /// Whether it has work left or a stage that went wrong, and so may be of a later attempt than a success.
    pub fn belies_success(&self) -> bool {
        self.records.iter().any(|record| match state(record) {
            JobState::Waiting | JobState::Active => true,
            JobState::Failed | JobState::Canceled => record.kind == "Stage",
            _ => false,
        })
    }

    /// The jobs and approvals, and each stage whose state they do not show. `page` is the build's.
    pub fn jobs(&self, page: &str) -> Vec<(Job, Logs)> {
        let mut failures = HashMap::new();
        let (mut gated, mut checking, mut shown) = (HashSet::new(), HashSet::new(), HashSet::new());
        for record in &self.records {
            let stage = self.above(record, "Stage").map(|stage| &stage.id);
            match (record.kind.as_str(), state(record)) {
                ("Task", JobState::Failed) => {
                    failures.entry(record.parent_id.as_ref()).or_insert(*record);
                }
                (APPROVAL, JobState::Active) => gated.extend(stage),
                ("Checkpoint", JobState::Active) => checking.extend(stage),
                _ => {}
            }
            if matches!(&*record.kind, "Job" | APPROVAL) {
                shown.insert((stage, state(record)));
            }
        }
        let job = |record: &&'a Record| {
            let stage = self.above(record, "Stage");
            let is_in = |stages: &HashSet<&String>| stage.is_some_and(|stage| stages.contains(&stage.id));
            let state = match (record.kind.as_str(), state(record)) {
                (APPROVAL, JobState::Active) => JobState::OpenGate,
                (APPROVAL, _) if stage.is_some_and(|stage| stage.result == RecordResult::Skipped) => JobState::Skipped,
                // It waits for an agent, not for a person.
                ("Job", JobState::Waiting) if !is_in(&gated) => JobState::Active,
                ("Job" | APPROVAL, state) => state,
                ("Stage", _) if is_in(&gated) => return None,
                ("Stage", JobState::Waiting) if is_in(&checking) => JobState::Active,
                ("Stage", state) if !shown.contains(&(Some(&record.id), state)) => state,
                _ => return None,
            };
            let (is_job, failure) = (record.kind == "Job", failures.get(&Some(&record.id)));
            let named = if is_job { self.above(record, "Phase") } else { stage }.unwrap_or(record);
            let failed_log = failure.and_then(|task| task.log);
            let logs = Logs { whole: record.log.or(failed_log).filter(|_| is_job), failure: failed_log };
            let job = Job {
                id: record.id.clone(),
                step: named.identifier.as_deref().and_then(|path| path.rsplit('.').next()).map(String::from),
                label: printable(if is_job { &record.name } else { &named.name }),
                state,
                exit_status: failure.and_then(|task| task.issues.iter().find_map(|issue| exit_status(issue))),
                url: is_job.then(|| format!("{page}&view=logs&j={}", encode(&record.id))),
                has_log: logs.whole.is_some(),
                started_at: record.start_time,
                finished_at: record.finish_time,
            };
            Some((job, logs))
        };
        self.records.iter().filter_map(job).collect()
    }
}

fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn state(record: &Record) -> JobState {
    match (&record.state, &record.result) {
        (RecordState::Pending, _) => JobState::Waiting,
        (RecordState::Completed, RecordResult::Succeeded) => JobState::Passed,
        (RecordState::Completed, RecordResult::SucceededWithIssues) => JobState::SoftFailed,
        (RecordState::Completed, RecordResult::Failed | RecordResult::Abandoned) => JobState::Failed,
        (RecordState::Completed, RecordResult::Canceled) => JobState::Canceled,
        (RecordState::Completed, RecordResult::Skipped) => JobState::Skipped,
        _ => JobState::Active,
    }
}

/// The script tasks say it in words: `Bash exited with code '2'.`
fn exit_status(issue: &str) -> Option<i64> {
    issue.split_once("exited with code '")?.1.split_once('\'')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use JobState::*;

    /// Each is `id parent kind state-or-result`.
    fn records(lines: &[&str]) -> Vec<Record> {
        let record = |(order, line): (u64, &&str)| {
            let [id, parent, kind, word] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (state, result) = if RecordState::KNOWN.contains(&word) { (word, "") } else { ("completed", word) };
            let (id, parent_id, kind, order) = (id.into(), Some(parent.into()), kind.into(), Some(order));
            Record { id, parent_id, kind, order, state: state.into(), result: result.into(), ..Record::default() }
        };
        (0..).zip(lines).map(record).collect::<Vec<_>>().into_iter().rev().collect()
    }

    #[test]
    fn objects_to_a_skipped_stage_only_if_a_check_held_it() {
        for (stage, check, want) in [
            ("skipped", "Checkpoint.Approval failed", true),
            ("skipped", "Checkpoint.Approval skipped", true),
            ("skipped", "Checkpoint.Approval timedOut", true),
            ("skipped", "Checkpoint.Approval inProgress", true),
            ("skipped", "Checkpoint.TaskCheck failed", true),
            ("skipped", "Checkpoint.Authorization skipped", false),
            ("skipped", "Checkpoint.Approval succeeded", false),
            ("skipped", "Job skipped", false),
            ("succeeded", "Checkpoint.Approval failed", false),
        ] {
            let all = records(&[&format!("s - Stage {stage}"), "c s Checkpoint failed", &format!("a c {check}")]);
            assert_eq!(Timeline::new(&all).skipped_unapproved(), want, "{stage}, {check}");
        }
        assert!(!Timeline::new(&[]).skipped_unapproved());
    }

    #[test]
    fn a_stage_that_has_run_again_does_not_pass_for_the_success_before() {
        for (stage, inside, want) in [
            ("succeeded", "Task failed", (false, false)),
            ("skipped", "Checkpoint.Approval failed", (false, false)),
            ("skipped", "Checkpoint.Approval inProgress", (true, false)),
            ("pending", "Checkpoint pending", (true, false)),
            ("pending", "Checkpoint.Approval inProgress", (true, true)),
            ("inProgress", "Checkpoint.Approval succeeded", (true, false)),
            ("failed", "Checkpoint.Approval succeeded", (true, false)),
            ("canceled", "Checkpoint.Approval succeeded", (true, false)),
        ] {
            let all = records(&[&format!("s - Stage {stage}"), &format!("a s {inside}")]);
            let timeline = Timeline::new(&all);
            assert_eq!((timeline.belies_success(), timeline.awaits_approval()), want, "{stage}, {inside}");
        }
    }

    #[test]
    fn no_work_and_no_failure_goes_unlisted() {
        let gate = ["g - Stage pending", "c g Checkpoint inProgress", "a c Checkpoint.Approval inProgress"];
        for (beside, want) in [
            (&["s - Stage succeeded", "p s Phase succeeded", "j p Job succeeded"][..], &[Passed][..]),
            (&["s - Stage pending"], &[Waiting]),
            (&["j g Job pending"], &[Waiting]),
            (&["s - Stage inProgress", "j s Job pending"], &[Active, Active]),
            (&["s - Stage inProgress", "j s Job succeeded"], &[Active, Passed]),
            (&["s - Stage pending", "k s Checkpoint inProgress"], &[Active]),
            (&["s - Stage failed"], &[Failed]),
            (&["j j Job triumphant"], &[Active]),
        ] {
            let all = records(&[&gate, beside].concat());
            let states: Vec<_> = Timeline::new(&all).jobs("").into_iter().map(|(job, _)| job.state).collect();
            assert_eq!(states, [&[OpenGate], want].concat(), "{beside:?}");
        }
    }

    #[test]
    fn leaves_out_an_attempt_that_was_replaced() {
        let mut all = records(&["old - Job failed", "t old Task failed", "new - Job succeeded"]);
        all[0].previous_attempts = vec!["old".into(), "new".into()];
        let jobs = Timeline::new(&all).jobs("");
        assert_eq!(jobs.iter().map(|(job, _)| &*job.id).collect::<Vec<_>>(), ["new"]);
    }
}
