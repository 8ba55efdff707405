//! What a request needs of other objects, and how those stand.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};

use crate::api::{
    BuildRequest, BuildRequestSpec, BuildStatus, BuildWatch, BuiltFrom, ConfigMapKey, ConnectionRef, DependencyKind,
    GateBuild, InputSource, Key, Owner, RERUN_ANNOTATION, WatchMode, WatchRecord, annotation, is_glob, is_true,
    one_line,
};

/// A SHA-256 fits.
pub(super) const LONGEST_COMMIT: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dependency {
    pub object: Owner,
    pub state: DependencyState,
    /// The commit that its spec asks for, and the one that its build is of.
    pub commits: Vec<String>,
    /// The number of a request's latest run.
    pub run: Option<u32>,
    pub build: Option<BuildStatus>,
    /// For a request, the builds of gates that its run went by. For a gate, its own build.
    pub gates: Vec<GateBuild>,
    /// The ConfigMap to which a gate writes the outputs of its build.
    pub config_map: Option<String>,
    /// A gate's `spec.branch`, if that is a glob.
    pub branches: Option<String>,
    /// What a request's `commitFrom` names.
    pub commit_from: Option<Owner>,
    /// Whether it is a request that has triggers or `commitFrom`.
    pub runs_by_itself: bool,
}

/// A gate that a dependency depends on, directly or through others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct GateBehind {
    /// The gate as it is now, which may be long after that dependency's run.
    pub gate: Dependency,
    pub request: Key,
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

/// What a create relies on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Reliance {
    pub dependencies: Vec<Dependency>,
    /// Builds of gates whose commits it takes, and that no gate in `dependencies` shows.
    pub earlier_builds: Vec<GateBuild>,
    /// The last passes of watches that it takes from. Each must still be the newest build of its commit, green, and the
    /// attempt whose outputs are on offer.
    pub last_passes: Vec<(GateBuild, OfferedBuild)>,
    /// Other builds that it takes from. Nobody may have retried them.
    pub offered: Vec<OfferedBuild>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OfferedBuild {
    pub connection: ConnectionRef,
    pub account: Option<String>,
    pub build: BuildStatus,
}

pub(super) fn config_map_keys(spec: &BuildRequestSpec) -> Vec<ConfigMapKey> {
    spec.inputs.iter().filter_map(|input| input.from.config_map_key.clone()).collect()
}

/// Every object that `spec` names: its dependencies and its sources.
pub(super) fn needs(request: &Key, spec: &BuildRequestSpec) -> Vec<Owner> {
    let listed = spec.depends_on.iter().map(|listed| (listed.kind, listed.name.as_str()));
    let commit = spec.commit_from.as_ref().map(|from| (from.kind, from.name.as_str()));
    objects(request, listed.chain(commit).chain(spec.inputs.iter().filter_map(|input| input.from.object())))
}

/// In order, requests first, and each once.
pub(super) fn objects<'a>(request: &Key, names: impl Iterator<Item = (DependencyKind, &'a str)>) -> Vec<Owner> {
    Vec::from_iter(BTreeSet::from_iter(names.map(|(kind, name)| object(request, kind, name))))
}

pub(super) fn commit_source(request: &Key, spec: &BuildRequestSpec) -> Option<Owner> {
    spec.commit_from.as_ref().map(|from| object(request, from.kind, &from.name))
}

pub(super) fn named_by(request: &Key, input: &InputSource) -> Option<Owner> {
    input.object().map(|(kind, name)| object(request, kind, name))
}

/// Such as `BuildWatch main`.
pub(super) fn name_of(object: &Owner) -> String {
    format!("{:?} {}", kind_of(object), object.key().name)
}

fn kind_of(object: &Owner) -> DependencyKind {
    match object {
        Owner::Request(_) => DependencyKind::BuildRequest,
        Owner::Watch(_) => DependencyKind::BuildWatch,
    }
}

pub(super) fn built_from(object: &Owner, run: Option<u32>, number: Option<u64>, commit: Option<String>) -> BuiltFrom {
    let commit = commit.map(|commit| one_line(&commit, LONGEST_COMMIT));
    BuiltFrom { kind: kind_of(object), name: object.key().name.to_string(), run, number, commit }
}

/// `build` of the watch `name`, as a run's record holds it.
pub(super) fn gate_build(name: &str, record: &WatchRecord, build: &BuildStatus) -> GateBuild {
    GateBuild {
        name: name.into(),
        number: Some(build.number),
        commit: one_line(&build.commit, LONGEST_COMMIT),
        branch: build.branch.clone(),
        account: record.account.clone(),
        pipeline: record.pipeline.clone().unwrap_or_else(|| build.pipeline.clone()),
        pipeline_id: record.pipeline_id.clone(),
        repository: record.repository.clone(),
        taken: false,
        offer: None,
    }
}

/// Whether a run took its commit, or values, from this very build.
pub(super) fn is_binding(build: &GateBuild) -> bool {
    build.taken && build.number.is_some()
}

pub(super) fn object(request: &Key, kind: DependencyKind, name: &str) -> Owner {
    match kind {
        DependencyKind::BuildRequest => Owner::Request(request.sibling(name)),
        DependencyKind::BuildWatch => Owner::Watch(request.sibling(name)),
    }
}

impl Dependency {
    pub fn in_state(object: Owner, state: DependencyState) -> Self {
        Self {
            object,
            state,
            commits: Vec::new(),
            run: None,
            build: None,
            gates: Vec::new(),
            config_map: None,
            branches: None,
            commit_from: None,
            runs_by_itself: false,
        }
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
        Self {
            commits: commits(request.spec.commit.as_ref(), built),
            run: status.run,
            commit_from: commit_source(object.key(), &request.spec),
            runs_by_itself: request.spec.commit_from.is_some() || !request.spec.triggers.is_empty(),
            build: built.cloned(),
            gates: status.current.as_ref().map(|run| run.gates.clone()).unwrap_or_default(),
            ..Self::in_state(object, state)
        }
    }

    /// A gate counts only while its status `is_current`: one from before an outage may have missed a new build.
    pub fn of_watch(watch: &BuildWatch, is_current: bool) -> Self {
        let object = Owner::Watch(Key::of(&watch.metadata));
        if watch.spec.mode != WatchMode::Gate {
            return Self::in_state(object, DependencyState::Failed("it observes; only mode: Gate gates".into()));
        }
        let Some(status) = &watch.status else { return Self::in_state(object, DependencyState::Working) };
        let state = match is_current {
            true => state(&watch.metadata, &status.conditions, &status.outputs),
            false => DependencyState::Working,
        };
        let own_build = status
            .build
            .as_ref()
            .zip(status.record.as_ref())
            .map(|(build, record)| gate_build(&object.key().name, record, build));
        Self {
            commits: commits(None, status.build.as_ref().filter(|_| is_current)),
            build: status.build.clone(),
            gates: own_build.into_iter().collect(),
            branches: watch.spec.branch.clone().filter(|branch| is_glob(branch)),
            config_map: watch.spec.outputs.as_ref().and_then(|outputs| Some(outputs.config_map.as_ref()?.name.clone())),
            ..Self::in_state(object, state)
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, DependencyState::Ready(_))
    }

    pub fn is_gate(&self, name: &str) -> bool {
        matches!(&self.object, Owner::Watch(key) if *key.name == *name)
    }

    pub fn built_from(&self) -> BuiltFrom {
        let build = self.build.as_ref();
        built_from(&self.object, self.run, build.map(|build| build.number), build.map(|build| build.commit.clone()))
    }

    /// Whether it is of `commit`, which may be a ref, or a SHA cut to seven digits or more.
    pub fn is_of(&self, commit: &str) -> bool {
        self.commits.iter().any(|its| is_same_commit(its, commit))
    }
}

/// Whether `commit` is a SHA, whole or cut to seven digits or more, and so neither HEAD nor a ref.
pub(super) fn is_sha(commit: &str) -> bool {
    commit.len() >= 7 && commit.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether `commit` is `whole`, or is that SHA cut short.
pub(super) fn is_same_commit(whole: &str, commit: &str) -> bool {
    whole == commit || (is_sha(commit) && whole.to_ascii_lowercase().starts_with(&commit.to_ascii_lowercase()))
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name_of(&self.object))
    }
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
            Dependency { commits, ..Dependency::in_state(Owner::Request(Key::new("", "a")), DependencyState::Working) };
        for (commit, want) in [("v1.4", true), ("C0FFEE0", true), ("c0ffee", false), ("v1", false), ("c0ffee1", false)]
        {
            assert_eq!(dependency.is_of(commit), want, "{commit}");
        }
    }
}
