//! What the access rules say of a new build. It is asked before a create only: a run that has its build needs access to its
//! pipeline and branch alone.

use super::build::Wanted;
use super::hold::{self, Hold};
use crate::admission::{Ask, Commit, NewBuild};
use crate::api::{BuildRequestSpec, InputTarget, Verb};
use crate::controller::account::denied;
use crate::controller::request::tasks::WasPushed;
use crate::controller::tasks::Tasks;
use crate::git::short_branch;
use crate::provider::Fields;

pub fn check(wanted: &Wanted, tasks: &mut Tasks) -> Result<(), Hold> {
    let (spec, target) = (wanted.request.spec, &wanted.target);
    // Only there can a ConfigMap name the commit.
    let values =
        if target.account.capabilities.chooses_commit { Vec::new() } else { wanted.read_config_maps(tasks)? };
    let chosen = wanted.chosen_commit(&values);
    // A retry is checked for what its run asked for. If that was HEAD, the commit that it repeats is nobody's choice.
    let commit = match (chosen.as_deref(), &wanted.basis.commit_from_gate) {
        (Some(commit), _) => Commit::Chosen(commit),
        (None, Some(commit)) => Commit::FromGate(commit),
        (None, None) => Commit::Head,
    };
    let options = spec.buildkite.clone().unwrap_or_default();
    let verdict = |was_pushed| {
        let new_build = NewBuild {
            commit,
            was_pushed,
            is_pull_request: options.pull_request.is_some(),
            ignores_branch_filters: options.ignore_pipeline_branch_filters == Some(true),
            env: names(spec, &spec.env, InputTarget::Env),
            meta_data: names(spec, &spec.meta_data, InputTarget::MetaData),
        };
        let ask = Ask { pipeline: &target.pipeline.name, branch: Some(&target.branch), new_build: Some(new_build) };
        target.account.grants.check(Verb::Create, &ask)
    };

    // The provider is asked only if its answer decides.
    let Err(not_pushed) = verdict(false) else { return Ok(()) };
    verdict(true).map_err(|why| Hold::stalled(denied(why)))?;
    let was_pushed = WasPushed {
        pipeline: target.pipeline.clone(),
        branch: short_branch(&target.branch).into(),
        commit: commit.name().unwrap_or_default().to_ascii_lowercase(),
    };
    if hold::call(target.account, was_pushed.clone(), tasks)? {
        return Ok(());
    }
    hold::ask_again_later(target.account.call(was_pushed), tasks);
    Err(Hold::stalled(denied(format!("{not_pushed}, or wait: the request goes on by itself once that build shows up"))))
}

fn names<'a>(spec: &'a BuildRequestSpec, own: &'a Fields, target: InputTarget) -> Vec<&'a str> {
    let inputs = spec.inputs.iter().filter(|input| input.target == target).map(|input| &input.name);
    own.keys().chain(inputs).map(String::as_str).collect()
}
