//! A watch's status as this process has it. The stored one may lag: all that a restart loses is work that is safe to
//! repeat.

use std::collections::BTreeMap;

use super::backlog::Backlog;
use super::handled::Handled;
use super::pipelines;
use super::unjudged::Unjudged;
use crate::api::{
    Accept, BuildWatchStatus, Done, End, FollowUps, Phase, PipelineStatus, WatchRecord, one_line, to_json,
};
use crate::controller::outcome;
use crate::followup::Results;
use crate::provider::Build;

/// What a status may take, with room for the API server's longer spelling of a few characters, and for notices.
const STATUS_BYTES: usize = 24 << 10;
const MAX_HANDLED_STORED: usize = 400;
const MAX_PIPELINES: usize = 2_000;
const MAX_PIPELINES_STORED: usize = 100;

#[derive(Default)]
pub(super) struct WorkingStatus {
    /// Without the parts that [`Self::render`] fills in from the fields below.
    pub status: BuildWatchStatus,
    pub record: WatchRecord,
    /// Of a gate's build, or of an observer's last pass.
    pub results: Results,
    pub backlog: Backlog,
    pub pipelines: BTreeMap<String, PipelineStatus>,
    pub unjudged: Unjudged,
    /// Whether the record says what `spec.pipeline` stands for, with no need to look it up.
    pub is_pipeline_known: bool,
}

impl WorkingStatus {
    pub fn restore(mut status: BuildWatchStatus) -> Self {
        status.notifications = None;
        let mut record = status.record.take().unwrap_or_default();
        let handled = record.handled.take().zip(status.cursor).map(|(text, cursor)| Handled::decode(&text, cursor));
        let done = |settings: Option<String>| settings.map(|settings| Done { settings, problem: None });
        let (config_map, diagnosis) = (done(record.config_map.take()), done(record.diagnosis.take()));
        let tests = done(record.tests.take());
        Self {
            results: Results {
                outputs: std::mem::take(&mut status.outputs),
                artifacts: status.artifacts.take(),
                failure: status.failure.take(),
                done: FollowUps { mirror: record.mirror.take(), config_map, diagnosis, tests, ..FollowUps::default() },
            },
            backlog: Backlog::restore(std::mem::take(&mut status.owed), handled.unwrap_or_default()),
            pipelines: status.pipelines.drain(..).map(|pipeline| (pipeline.name.clone(), pipeline)).collect(),
            unjudged: Unjudged::default(),
            // A watch that is Pending may be so because of what has become of its pipeline.
            is_pipeline_known: record.pipeline_id.is_some() && status.phase != Some(Phase::Pending),
            record,
            status,
        }
    }

    pub fn render(&self) -> BuildWatchStatus {
        let Results { outputs, artifacts, failure, done: FollowUps { mirror, config_map, diagnosis, tests, .. } } =
            self.results.clone();
        let [config_map, diagnosis, tests] = [config_map, diagnosis, tests].map(|done| done.map(|done| done.settings));
        let record = WatchRecord { mirror, config_map, diagnosis, tests, ..self.record.clone() };
        let mut status =
            BuildWatchStatus { outputs, artifacts, failure, owed: self.backlog.owed(), ..self.status.clone() };
        // What does not fit costs a repeat or a gap in a graph after a restart, and nothing else.
        let (mut most_handled, mut most_pipelines) = (MAX_HANDLED_STORED, MAX_PIPELINES_STORED);
        loop {
            let handled = status.cursor.and_then(|cursor| self.backlog.handled.encode(cursor, most_handled));
            status.record = Some(WatchRecord { handled, ..record.clone() }).filter(|record| !record.account.is_empty());
            status.pipelines = self.pipelines.values().take(most_pipelines).cloned().collect();
            if most_handled == 0 || to_json(&status).to_string().len() <= STATUS_BYTES {
                return status;
            }
            (most_handled, most_pipelines) = (most_handled / 2, most_pipelines / 2);
        }
    }

    /// Forgets what was about another account, or other filters. The cursor and the backlog outlast a change of filters.
    pub fn point_at(&mut self, account: &str, filters: String) {
        if self.record.account != account {
            *self = Self::default();
        }
        if self.record.filters != filters {
            *self = Self {
                status: BuildWatchStatus { cursor: self.status.cursor, ..BuildWatchStatus::default() },
                record: WatchRecord { account: account.into(), filters, ..WatchRecord::default() },
                backlog: std::mem::take(&mut self.backlog),
                ..Self::default()
            };
        }
    }

    /// Takes in what a build says of its pipeline.
    pub fn note(&mut self, build: &Build, accept: &[Accept]) {
        let Some((end @ (End::Passed | End::Failed), _)) = outcome::ending(build, accept) else { return };
        let name = one_line(&build.reference.pipeline, 255);
        if self.pipelines.len() < MAX_PIPELINES || self.pipelines.contains_key(&name) {
            let pipeline =
                self.pipelines.entry(name.clone()).or_insert(PipelineStatus { name, ..PipelineStatus::default() });
            pipelines::note(pipeline, build, end == End::Passed);
        }
    }
}

#[test]
fn a_status_is_bounded_whatever_the_watch_has_seen() {
    let mut working = WorkingStatus::default();
    working.point_at("account", "filters".into());
    working.status.cursor = Some(jiff::Timestamp::UNIX_EPOCH);
    working.results.outputs.insert("key".into(), "x".repeat(16 << 10));
    for number in 0..3_000 {
        let mut build = Build::example(number, crate::provider::State::Passed);
        build.reference.pipeline = format!("{number:0>255}");
        working.backlog.handled.add(Some(crate::tracker::Finish::of(&build)));
        working.note(&build, &[]);
    }
    let status = working.render();
    assert!(to_json(&status).to_string().len() <= STATUS_BYTES);
    assert!(!status.pipelines.is_empty() && working.pipelines.len() == MAX_PIPELINES);
}
