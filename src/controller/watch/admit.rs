//! The checks before a watch is served: its access, its connection, and which pipeline its name stands for. No I/O.

use std::time::Duration;

use super::facts::Verdict;
use super::working::WorkingStatus;
use crate::api::{BuildWatchSpec, Problem, Reason, Verb, WatchMode, is_glob};
use crate::controller::account::{Account, denied};
use crate::controller::connection::Readiness;
use crate::controller::runtime::{Progress, Summary};
use crate::controller::selection;
use crate::controller::tasks::{LookUpPipeline, Tasks};
use crate::followup::refusal_of_notes;
use crate::provider::{Capabilities, Pipeline, Tracking, repository_of};

/// How often a pipeline is looked up while the answer keeps the watch from being served.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

fn stalled(problem: Problem) -> Verdict {
    Verdict::Known(Summary::stalled(problem))
}

/// Leaves what is known of the pipeline in `working`.
pub(super) fn admit(
    spec: &BuildWatchSpec,
    account: &Account,
    working: &mut WorkingStatus,
    tasks: &mut Tasks,
) -> Result<(), Verdict> {
    let Account { state, grants, .. } = account;
    grants.any(Verb::Watch).map_err(|why| stalled(denied(why)))?;
    spec.artifacts.as_ref().and_then(|artifacts| state.forbids(artifacts)).map(stalled).map_or(Ok(()), Err)?;
    unsupported(spec, account.capabilities).map(stalled).map_or(Ok(()), Err)?;
    match &state.readiness {
        Readiness::Starting => return Err(Verdict::Unknown),
        Readiness::NotReady(why) => return Err(Verdict::Outage(Summary::pending(Reason::ConnectionNotReady, why))),
        Readiness::Ready => {}
    }
    if !working.is_pipeline_known && !is_glob(&spec.pipeline) {
        match tasks.ask_every(account.call(LookUpPipeline(spec.pipeline.clone())), Some(LOOK_AGAIN)) {
            Progress::Done(found, _) => adopt(spec, found, working),
            Progress::Failed(problem) if problem.reason == Reason::PipelineNotFound => Err(not_found(problem, working)),
            Progress::Failed(problem) => return Err(Verdict::Known(Summary::waiting(problem))),
            Progress::Pending(_) => return Err(Verdict::Unknown),
        }
        // A namespace that may not watch the pipeline is told only that, not whether it exists or was renamed.
        .map_err(|problem| selection::permit(grants, Verb::Watch, spec, &working.record).err().unwrap_or(problem))
        .map_err(stalled)?;
    }
    selection::permit(grants, Verb::Watch, spec, &working.record).map_err(stalled)
}

/// What the spec asks for that the provider cannot do.
fn unsupported(spec: &BuildWatchSpec, capabilities: Capabilities) -> Option<Problem> {
    let message = if !capabilities.has_meta_data && !spec.meta_data.is_empty() {
        "spec.metaData matches nothing, because builds at this provider have none. Remove it"
    } else if capabilities.tracking == Tracking::Polls && is_glob(&repository_of(&spec.pipeline)) {
        "spec.pipeline has to name its repository, as in web/*, because this provider has no list across repositories. \
         Make one watch for each"
    } else if capabilities.tracking == Tracking::Polls
        && is_glob(&spec.pipeline)
        && spec.pipeline.matches('/').count() > 1
    {
        "A glob in spec.pipeline has the repository and the file alone, as in web/*: no owner and no folder"
    } else {
        return refusal_of_notes(spec.annotate.as_ref()).filter(|_| !capabilities.takes_notes);
    };
    Some(Problem::new(Reason::Unsupported, message))
}

fn not_found(problem: Problem, working: &WorkingStatus) -> Problem {
    let Some(name) = &working.record.pipeline else { return problem };
    let message = format!(
        "The pipeline {name} has been renamed, moved or deleted, or the token may no longer see it. \
         Set spec.pipeline to its present name. The provider says: {}",
        problem.message
    );
    Problem::new(problem.reason, message)
}

/// Takes `found` for the watch's pipeline, unless that would make a gate speak for another one.
fn adopt(spec: &BuildWatchSpec, found: Pipeline, working: &mut WorkingStatus) -> Result<(), Problem> {
    let (record, is_gate) = (&mut working.record, spec.mode == WatchMode::Gate);
    if is_gate && record.pipeline_id.as_ref().zip(found.id.as_ref()).is_some_and(|(ours, its)| ours != its) {
        let message = format!(
            "The name {} now belongs to another pipeline than the one that this gate has followed. Set spec.pipeline \
             to that one's present name, or delete this watch and apply it again to follow the new one",
            spec.pipeline
        );
        return Err(Problem::new(Reason::PipelineChanged, message));
    }
    working.pipelines.retain(|name, _| *name == found.name);
    record.pipeline = Some(found.name);
    record.pipeline_id = found.id.or(record.pipeline_id.take());
    record.repository = found.repository.or(record.repository.take());
    record.default_branch = found.default_branch.clone().ok();
    if let Err(why) = found.default_branch
        && is_gate
        && selection::takes_default_branch(spec)
    {
        return Err(Problem::new(
            Reason::NoDefaultBranch,
            format!("A gate without spec.branch takes the default, but {why}"),
        ));
    }
    working.is_pipeline_known = true;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gate_keeps_to_the_pipeline_that_it_began_with() {
        let found = |name: &str, id: &str, default_branch: Result<&str, &str>| Pipeline {
            name: name.into(),
            id: Some(id.into()),
            repository: None,
            default_branch: default_branch.map(String::from).map_err(String::from),
        };
        for (case, mut spec, then, want) in [
            ("its old name leads to it", json!({}), found("shop", "1", Ok("main")), Ok("shop")),
            ("another has its name", json!({}), found("web", "2", Ok("main")), Err(Reason::PipelineChanged)),
            ("an observer goes by the name", json!({"mode": "Observe"}), found("web", "2", Ok("main")), Ok("web")),
            ("no default branch", json!({}), found("web", "1", Err("it has none")), Err(Reason::NoDefaultBranch)),
            ("and none needed", json!({"branch": "main"}), found("web", "1", Err("it has none")), Ok("web")),
        ] {
            spec["pipeline"] = "web".into();
            let (spec, mut working) = (serde_json::from_value(spec).unwrap(), WorkingStatus::default());
            adopt(&spec, found("web", "1", Ok("main")), &mut working).unwrap();
            let got =
                adopt(&spec, then, &mut working).map(|()| working.record.pipeline.unwrap()).map_err(|it| it.reason);
            assert_eq!(got, want.map(String::from), "{case}");
        }
    }
}
