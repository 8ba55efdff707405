//! The pipeline and the branch to build.

use super::hold::{self, Hold, LOOK_AGAIN};
use crate::api::{BuildRequestSpec, GateBuild, Problem, Reason, Verb, commit_parameter};
use crate::controller::account::{Account, permit};
use crate::controller::request::decide::request::Request;
use crate::controller::tasks::{LookUpPipeline, Tasks};
use crate::git::{is_whole_sha, short_branch};
use crate::provider::Pipeline;

/// Where a build is to be made.
pub struct Target<'a> {
    pub account: &'a Account,
    pub pipeline: Pipeline,
    pub branch: String,
}

impl Target<'_> {
    /// The commit that `spec` names, in the way that this provider takes one. A parameter has to be a whole SHA for that.
    pub fn own_commit<'s>(&self, spec: &'s BuildRequestSpec) -> Option<&'s str> {
        match self.account.capabilities.chooses_commit {
            true => spec.named_commit(),
            false => commit_parameter(&spec.parameters).filter(|commit| is_whole_sha(commit)),
        }
    }

    /// Whether a gate's build is of the repository and branch that are to be built. None if that cannot be told.
    pub fn is_same_code(&self, build: &GateBuild) -> Option<bool> {
        let Self { account, pipeline, branch } = self;
        if short_branch(&build.branch) != short_branch(branch) {
            return Some(false);
        }
        if build.is_of(&account.id.name, &pipeline.name, pipeline.id.as_ref()) {
            return Some(true);
        }
        Some(build.repository.as_ref()? == pipeline.repository.as_ref()?)
    }
}

/// Fails unless the namespace may build there at all. What a new build needs besides is in `permission.rs`.
pub fn look_up<'a>(request: Request, account: &'a Account, tasks: &mut Tasks) -> Result<Target<'a>, Hold> {
    let (spec, lookup) = (request.spec, LookUpPipeline(request.spec.pipeline.clone()));
    let permit = |pipeline, branch| permit(&account.grants, Verb::Create, pipeline, branch).map_err(Hold::stalled);
    let pipeline = match hold::call(account, lookup.clone(), tasks) {
        // Whether a pipeline exists is none of the business of a namespace that may not use it.
        Err(hold) if hold.is_barred() => return permit(&spec.pipeline, None).and(Err(hold)),
        result => result?,
    };
    // A request can wait for hours, and a create goes only by a recent lookup. Most are answered from a cache.
    tasks.ask_every(account.call(lookup), Some(LOOK_AGAIN));
    let branch = spec.branch.clone().map_or_else(|| pipeline.default_branch.clone(), Ok);
    permit(&pipeline.name, branch.as_deref().ok())?;
    let branch = branch.map_err(|why| Hold::stalled(Problem::new(Reason::NoDefaultBranch, why)))?;
    Ok(Target { account, pipeline, branch })
}
