//! What a request needs of other objects, and how those stand.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};

use crate::api::{
    BuildRequest, BuildRequestSpec, BuildStatus, BuildWatch, DependencyKind, Key, Owner, RERUN_ANNOTATION, WatchMode,
    is_true, one_line,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dependency {
    pub object: Owner,
    pub state: DependencyState,
    /// The commit that its spec asks for, and the one that its build is of.
    pub commits: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum DependencyState {
    Missing,
    /// On its way. No detail is kept, so that its progress rewrites no dependent's status.
    Working,
    /// With the reason.
    Failed(String),
    Ready(BTreeMap<String, String>),
}

/// Everything that `spec` depends on, by `dependsOn` or by an input.
pub(super) fn needs(request: &Key, spec: &BuildRequestSpec) -> Vec<Owner> {
    let listed = spec.depends_on.iter().map(|listed| object(request, listed.kind, &listed.name));
    let sources = spec.inputs.iter().filter_map(|input| input.from.output.as_ref());
    let mut needs: Vec<_> = listed.chain(sources.map(|from| Owner::Request(request.sibling(&from.request)))).collect();
    needs.sort();
    needs.dedup();
    needs
}

pub(super) fn object(request: &Key, kind: DependencyKind, name: &str) -> Owner {
    match kind {
        DependencyKind::BuildRequest => Owner::Request(request.sibling(name)),
        DependencyKind::BuildWatch => Owner::Watch(request.sibling(name)),
    }
}

impl Dependency {
    pub fn in_state(object: Owner, state: DependencyState) -> Self {
        Self { object, state, commits: Vec::new() }
    }

    /// It counts only at its current generation and rerun.
    pub fn of_request(request: &BuildRequest) -> Self {
        let object = Owner::Request(Key::of(&request.metadata));
        let rerun = annotation(&request.metadata, RERUN_ANNOTATION);
        let Some(status) =
            request.status.as_ref().filter(|status| rerun.is_none() || rerun == status.last_handled_rerun)
        else {
            return Self::in_state(object, DependencyState::Working);
        };
        let built = status.build.as_ref().filter(|_| status.next.is_none());
        let state = state(&request.metadata, &status.conditions, &status.outputs);
        Self { object, state, commits: commits(request.spec.commit.as_ref(), built) }
    }

    /// A gate counts only while its status `is_current`: one from before an outage may have missed a new build.
    pub fn of_watch(watch: &BuildWatch, is_current: bool) -> Self {
        let object = Owner::Watch(Key::of(&watch.metadata));
        if watch.spec.mode != WatchMode::Gate {
            return Self::in_state(object, DependencyState::Failed("it observes; only mode: Gate gates".into()));
        }
        let Some(status) = watch.status.as_ref().filter(|_| is_current) else {
            return Self::in_state(object, DependencyState::Working);
        };
        let state = state(&watch.metadata, &status.conditions, &status.outputs);
        Self { object, state, commits: commits(None, status.build.as_ref()) }
    }

    /// Whether it is of `commit`, which may be a ref, or a SHA cut to seven digits or more.
    pub fn is_of(&self, commit: &str) -> bool {
        let is_sha = commit.len() >= 7 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        let abbreviates = |full: &str| is_sha && full.to_ascii_lowercase().starts_with(&commit.to_ascii_lowercase());
        self.commits.iter().any(|its| its == commit || abbreviates(its))
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Owner::Request(key) => write!(f, "BuildRequest {}", key.name),
            Owner::Watch(key) => write!(f, "BuildWatch {}", key.name),
        }
    }
}

/// An annotation's value in the form in which a status echoes it; none if it is blank.
pub(super) fn annotation(meta: &ObjectMeta, name: &str) -> Option<String> {
    const LONGEST: usize = 200;
    let value = meta.annotations.as_ref()?.get(name).filter(|value| !value.trim().is_empty())?;
    // The hash keeps two long values apart that begin alike.
    let shortened = || format!("{} {}", one_line(value, LONGEST), crate::api::short_hash(&value.as_str().into()));
    Some(if value.len() <= LONGEST { value.clone() } else { shortened() })
}

fn state(meta: &ObjectMeta, conditions: &[Condition], outputs: &BTreeMap<String, String>) -> DependencyState {
    let current =
        |type_| is_true(conditions, type_).filter(|condition| condition.observed_generation == meta.generation);
    match (current("Ready"), current("Stalled")) {
        _ if meta.deletion_timestamp.is_some() => DependencyState::Missing,
        (_, Some(stalled)) => DependencyState::Failed(stalled.reason.clone()),
        (Some(_), None) => DependencyState::Ready(outputs.clone()),
        (None, None) => DependencyState::Working,
    }
}

fn commits(asked: Option<&String>, build: Option<&BuildStatus>) -> Vec<String> {
    asked.into_iter().chain(build.map(|build| &build.commit)).filter(|commit| *commit != "HEAD").cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pass_counts_only_at_the_current_generation_and_rerun() {
        let ready = DependencyState::Ready(BTreeMap::new());
        for (case, generation, rerun, want) in [
            ("current", 2, json!({}), &ready),
            ("edited since", 3, json!({}), &DependencyState::Working),
            ("rerun not yet seen", 2, json!({RERUN_ANNOTATION: "b"}), &DependencyState::Working),
            ("rerun handled", 2, json!({RERUN_ANNOTATION: "a"}), &ready),
        ] {
            let request = json!({
                "metadata": {"name": "image", "generation": generation, "annotations": rerun},
                "spec": {"pipeline": "web"},
                "status": {"lastHandledRerun": "a", "conditions": [{
                    "type": "Ready", "status": "True", "reason": "Passed", "message": "", "observedGeneration": 2,
                    "lastTransitionTime": "2026-01-01T00:00:00Z",
                }]},
            });
            assert_eq!(&Dependency::of_request(&serde_json::from_value(request).unwrap()).state, want, "{case}");
        }
    }

    #[test]
    fn a_commit_matches_by_ref_or_by_a_long_enough_prefix() {
        let commits = vec!["v1.4".into(), "c0ffee0123456789".into()];
        let dependency =
            Dependency { object: Owner::Request(Key::new("", "a")), state: DependencyState::Working, commits };
        for (commit, want) in [("v1.4", true), ("C0FFEE0", true), ("c0ffee", false), ("v1", false), ("c0ffee1", false)]
        {
            assert_eq!(dependency.is_of(commit), want, "{commit}");
        }
    }
}
