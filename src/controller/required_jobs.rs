//! Which of a watch's passed builds have run the jobs that it requires.
//!
//! The tracker picks a gate's build and the last pass from lists, which show no jobs. It takes a passed build to be good
//! until its jobs have been read. The watch reads those of each build that the tracker has asked about, has it pick again,
//! and believes nothing while a question is open.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;

use crate::api::BuildStatus;
use crate::provider::Build;
use crate::tracker::Finish;

/// Far more than the builds that the tracker keeps for one watch.
const MOST_KEPT: usize = 5_000;

#[derive(Default)]
pub(super) struct Verdicts(Mutex<Held>);

#[derive(Default)]
struct Held {
    known: HashMap<Finish, bool>,
    open: BTreeMap<Finish, BuildStatus>,
}

impl Verdicts {
    /// False only if the build is known to lack a job. If that is not known, the question is left open.
    pub fn may_pass(&self, build: &Build) -> bool {
        let (mut held, finish) = (self.0.lock(), Finish::of(build));
        held.known.get(&finish).copied().unwrap_or_else(|| {
            held.open.entry(finish).or_insert_with(|| build.into());
            true
        })
    }

    pub fn open(&self) -> BTreeMap<Finish, BuildStatus> {
        self.0.lock().open.clone()
    }

    pub fn known(&self, finish: Finish) -> Option<bool> {
        self.0.lock().known.get(&finish).copied()
    }

    /// Leaves a question of the tracker's about this build open, so that the tracker still gets to pick again.
    pub fn learn(&self, finish: Finish, has_its_jobs: bool) {
        let mut held = self.0.lock();
        if held.known.len() >= MOST_KEPT {
            held.known.clear();
        }
        held.known.insert(finish, has_its_jobs);
    }

    pub fn settle(&self, finish: Finish, has_its_jobs: bool) {
        self.learn(finish, has_its_jobs);
        self.0.lock().open.remove(&finish);
    }
}
