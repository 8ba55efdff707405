//! What a watch tells the tracker about the builds that it wants.

use std::sync::Arc;

use crate::provider::{Build, Pipeline, Query};

#[derive(Clone)]
pub(crate) struct Selector {
    /// The narrowest list that has them all. Its `which` is not used.
    pub scope: Query,
    /// Set if only the build with this number, in the scope's pipeline, can match.
    pub number: Option<u64>,
    /// None for a glob of pipelines.
    pub pipeline: Option<WatchedPipeline>,
    pub filter: Arc<dyn Filter>,
    /// Whether a new build must be noticed promptly.
    pub is_gate: bool,
}

/// Its methods are called with the tracker's lock held.
pub(crate) trait Filter: Send + Sync {
    /// Whether the watch follows this build.
    fn matches(&self, build: &Build) -> bool;

    /// If the build matches in all but its source: that source, in words.
    fn left_out(&self, build: &Build) -> Option<&'static str>;

    /// Whether a matching build counts in deciding which commit is green. It must not use meta-data, which jobs can
    /// rewrite.
    fn counts(&self, build: &Build) -> bool;

    /// Whether that can be so for a push.
    fn counts_pushes(&self) -> bool;

    /// Whether a build is good enough for a gate.
    fn passes(&self, build: &Build) -> bool;
}

/// What a watch's `spec.pipeline` led to when it was looked up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct WatchedPipeline {
    /// As the spec has it.
    pub asked: String,
    /// These are as in [`Pipeline`].
    pub name: String,
    pub id: Option<String>,
    pub repository: Option<String>,
    pub default_branch: Option<String>,
}

impl WatchedPipeline {
    /// Whether `build` is of this pipeline. Ids are compared if both are known, because a name can pass to another
    /// pipeline.
    pub fn has(&self, build: &Build) -> bool {
        match (&self.id, &build.pipeline_id) {
            (Some(ours), Some(its)) => ours == its,
            _ => self.name == build.reference.pipeline,
        }
    }

    /// Whether `build` shows this pipeline under another name, or another pipeline under this name.
    pub(super) fn is_contradicted_by(&self, build: &Build) -> bool {
        let its = &build.reference.pipeline;
        // Where the name that was asked for is an old one that redirects, another pipeline can take that too.
        if self.has(build) { *its != self.name } else { *its == self.name || *its == self.asked }
    }

    /// Whether a new lookup agrees with this one.
    pub(super) fn is_still(&self, found: &Pipeline) -> bool {
        let agrees = |known: &Option<String>, now: Option<&String>| now.is_none() || now == known.as_ref();
        self.name == found.name
            && agrees(&self.id, found.id.as_ref())
            && agrees(&self.repository, found.repository.as_ref())
            && agrees(&self.default_branch, found.default_branch.as_ref().ok())
    }
}
