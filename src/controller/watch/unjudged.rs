//! Passed builds that count for `status.pipelines` only once they are known to have run `spec.requireJobs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::facts::Feed;
use crate::api::BuildStatus;
use crate::controller::tasks::{ReadJobs, Tasks};
use crate::followup::check_required_jobs;
use crate::provider::Build;
use crate::tracker::Finish;

/// Beyond this the oldest are dropped, since they say least of how a pipeline stands.
const MOST: usize = 1_000;
const READ_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Unjudged(BTreeMap<Finish, Arc<Build>>);

impl Unjudged {
    pub fn add(&mut self, build: Arc<Build>) {
        self.0.insert(Finish::of(&build), build);
        if self.0.len() > MOST {
            self.0.pop_first();
        }
    }

    /// Has their jobs read, and gives up those that have been judged. Returns the ones that have run `required`.
    pub fn take_passed(&mut self, required: &[String], feed: &Feed, tasks: &mut Tasks) -> Vec<Arc<Build>> {
        let (verdicts, mut passed, mut reading) = (&feed.selection.verdicts, Vec::new(), 0);
        self.0.retain(|finish, build| {
            if verdicts.known(*finish).is_none() && reading < READ_AT_ONCE {
                let status = BuildStatus::from(build.as_ref());
                match tasks.ask(feed.account.call(ReadJobs(status.clone()))).done() {
                    Some(jobs) => verdicts.learn(*finish, check_required_jobs(required, &status, &jobs).is_ok()),
                    None => reading += 1,
                }
            }
            let verdict = verdicts.known(*finish);
            passed.extend((verdict == Some(true)).then(|| build.clone()));
            verdict.is_none()
        });
        passed
    }
}
