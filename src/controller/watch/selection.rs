//! Which builds a watch sees: those that its filters match and its namespace may watch.

use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use parking_lot::RwLock;

use crate::admission::{Ask, Grants};
use crate::api::{BuildWatchSpec, Problem, Verb, WatchMode, short_branch, short_hash, to_json};
use crate::provider::{Build, Query};
use crate::tracker::Selector;

pub(super) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// Changes when other builds match, or other ones count as passed. Statuses store it.
pub(super) fn filters(spec: &BuildWatchSpec) -> String {
    let BuildWatchSpec { pipeline, branch, commit, meta_data, number, mode, accept, .. } = spec;
    short_hash(&to_json(&(pipeline, branch, commit, meta_data, number, mode, accept)))
}

/// Whether the namespace may do `verb` to the builds that the spec names. A glob names none: it sees what is granted.
pub(super) fn permit(grants: &Grants, verb: Verb, spec: &BuildWatchSpec, pipeline: &str) -> Result<(), Problem> {
    let branch = spec.branch.as_deref().filter(|branch| !is_glob(branch));
    let verdict = if is_glob(&spec.pipeline) { grants.any(verb) } else { grants.check(verb, &ask(pipeline, branch)) };
    verdict.map_err(|why| Problem::new("AccessDenied", why))
}

pub(super) fn ask<'a>(pipeline: &'a str, branch: Option<&'a str>) -> Ask<'a> {
    Ask { pipeline, branch, ..Ask::default() }
}

pub(super) fn is_granted(grants: &Grants, build: &Build) -> bool {
    grants.check(Verb::Watch, &ask(&build.reference.pipeline, Some(&build.branch))).is_ok()
}

/// `pipeline` is the provider's spelling of the spec's, unless that is a glob. `grants` can change under the selector,
/// as they do with a namespace's labels.
pub(super) fn selector(
    spec: &BuildWatchSpec,
    pipeline: Option<&str>,
    grants: Arc<RwLock<Grants>>,
) -> Result<Selector, Problem> {
    let scope = Query {
        pipeline: pipeline.map(String::from),
        branch: spec.branch.as_deref().map(|branch| short_branch(branch).into()),
        commit: spec.commit.as_deref().map(str::to_ascii_lowercase),
        meta_data: spec.meta_data.clone(),
        ..Query::default()
    };
    let pipelines = match pipeline {
        Some(name) => Pattern::Exact(name.into()),
        None => Pattern::glob("pipeline", &spec.pipeline, true)?,
    };
    let branches = match scope.branch.as_deref() {
        Some(branch) if is_glob(branch) => Some(Pattern::glob("branch", branch, false)?),
        branch => branch.map(|branch| Pattern::Exact(branch.into())),
    };
    let (wanted, number) = (scope.clone(), spec.number);
    let matches = move |build: &Build| {
        let is_of =
            |commit: &String| build.commit.get(..commit.len()).is_some_and(|its| its.eq_ignore_ascii_case(commit));
        pipelines.matches(&build.reference.pipeline)
            && branches.as_ref().is_none_or(|branches| branches.matches(&build.branch))
            && wanted.commit.as_ref().is_none_or(is_of)
            && number.is_none_or(|number| number == build.reference.number)
            && wanted.meta_data.iter().all(|(key, value)| build.meta_data.get(key) == Some(value))
            && is_granted(&grants.read(), build)
    };
    Ok(Selector { scope, number, matches: Arc::new(matches), is_gate: spec.mode == WatchMode::Gate })
}

/// The builds that the spec asks for, in words.
pub(super) fn describe(spec: &BuildWatchSpec) -> String {
    let pairs: Vec<_> = spec.meta_data.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let parts = [
        Some(format!("of {}", spec.pipeline)),
        spec.number.map(|number| format!("with number {number}")),
        spec.branch.as_ref().map(|branch| format!("on branch {branch}")),
        spec.commit.as_ref().map(|commit| format!("for commit {commit}")),
        (!pairs.is_empty()).then(|| format!("with meta-data {}", pairs.join(", "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

enum Pattern {
    Exact(String),
    Glob(GlobMatcher),
}

impl Pattern {
    /// As in access rules, `*` crosses `/`.
    fn glob(field: &str, text: &str, ignore_case: bool) -> Result<Self, Problem> {
        match GlobBuilder::new(text).case_insensitive(ignore_case).backslash_escape(true).build() {
            Ok(glob) => Ok(Self::Glob(glob.compile_matcher())),
            Err(error) => {
                Err(Problem::new("InvalidSpec", format!("spec.{field} is not a glob: {}. Correct it", error.kind())))
            }
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(wanted) => wanted == text,
            Self::Glob(glob) => glob.is_match(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::State;

    #[test]
    fn a_build_must_match_every_filter() {
        let mut build =
            Build { branch: "release/1/x".into(), commit: "c0ffee0123".into(), ..Build::example(7, State::Passed) };
        build.meta_data.insert("target".into(), "prod".into());
        for (spec, want) in [
            (json!({"pipeline": "web"}), true),
            (json!({"pipeline": "we"}), false),
            (json!({"pipeline": "W*"}), true),
            (json!({"pipeline": "{api,web}"}), true),
            (json!({"pipeline": "api-*"}), false),
            (json!({"pipeline": "web", "branch": "refs/heads/release/1/x"}), true),
            (json!({"pipeline": "web", "branch": "release/*"}), true),
            (json!({"pipeline": "web", "branch": "Release/*"}), false),
            (json!({"pipeline": "web", "branch": "release"}), false),
            (json!({"pipeline": "web", "commit": "C0FFEE0"}), true),
            (json!({"pipeline": "web", "commit": "c0ffee01234"}), false),
            (json!({"pipeline": "web", "number": 7, "metaData": {"target": "prod"}}), true),
            (json!({"pipeline": "web", "number": 8, "metaData": {"target": "prod"}}), false),
            (json!({"pipeline": "web", "metaData": {"target": "prod", "other": "x"}}), false),
        ] {
            let parsed: BuildWatchSpec = serde_json::from_value(spec.clone()).unwrap();
            let pipeline = Some(&*parsed.pipeline).filter(|name| !is_glob(name));
            assert_eq!(
                (selector(&parsed, pipeline, Arc::new(RwLock::new(Grants::all()))).unwrap().matches)(&build),
                want,
                "{spec}"
            );
        }
    }
}
