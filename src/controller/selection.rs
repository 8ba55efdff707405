//! Which builds a watch sees: those that its filters match and its namespace may watch.

use std::collections::HashSet;
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};
use parking_lot::RwLock;
use serde_json::json;

use crate::admission::{Grants, Reach};
use crate::api::{
    Accept, BuildSource, BuildWatchSpec, Problem, Reason, Verb, WatchMode, WatchRecord, branch_glob, is_glob,
    short_hash, to_json,
};
use crate::controller::required_jobs::Verdicts;
use crate::controller::{account, outcome};
use crate::git::short_branch;
use crate::provider::{Build, Query, Stamp, State};
use crate::tracker::{Filter, Selector, WatchedPipeline};

/// Changes when other builds match, or other ones count as passed. Statuses store it.
pub(super) fn filters(spec: &BuildWatchSpec) -> String {
    let BuildWatchSpec { pipeline, branch, commit, meta_data, number, mode, accept, sources, .. } = spec;
    let mut fields = to_json(&(pipeline, branch, commit, meta_data, number, mode, accept));
    fields.as_array_mut().into_iter().for_each(|fields| fields.extend(sources.as_ref().map(to_json)));
    let required = Some(&spec.require_jobs).filter(|jobs| !jobs.is_empty()).map(|jobs| json!({"requireJobs": jobs}));
    fields.as_array_mut().into_iter().for_each(|fields| fields.extend(required.clone()));
    short_hash(&fields)
}

/// Whether a gate with this spec stands for the pipeline's default branch.
pub(super) fn takes_default_branch(spec: &BuildWatchSpec) -> bool {
    spec.branch.is_none() && spec.follows_a_branch() && !is_glob(&spec.pipeline)
}

/// The branch, or the glob, whose builds the watch follows.
pub(super) fn branch<'a>(spec: &'a BuildWatchSpec, record: &'a WatchRecord) -> Option<&'a str> {
    let default =
        record.default_branch.as_deref().filter(|_| spec.mode == WatchMode::Gate && takes_default_branch(spec));
    spec.branch.as_deref().or(default)
}

/// Whether the namespace may do `verb` to the builds that the spec names. A glob names none: it sees what is granted.
pub(super) fn permit(grants: &Grants, verb: Verb, spec: &BuildWatchSpec, record: &WatchRecord) -> Result<(), Problem> {
    let pipeline = record.pipeline.as_deref().unwrap_or(&spec.pipeline);
    let branch = branch(spec, record).filter(|branch| !is_glob(branch));
    match is_glob(&spec.pipeline) {
        true => grants.any(verb).map_err(account::denied),
        false => account::permit(grants, verb, pipeline, branch),
    }
}

/// Whether `build` matches `spec.number` and `spec.metaData`.
pub(super) fn has_number_and_meta_data(spec: &BuildWatchSpec, build: &Build) -> bool {
    spec.number.is_none_or(|number| number == build.reference.number)
        && spec.meta_data.iter().all(|(key, value)| build.meta_data.get(key) == Some(value))
}

/// Whether what started `build` lets it decide the gate with this `spec` and [`Stamp::watch_tag`].
pub(super) fn may_decide_gate(spec: &BuildWatchSpec, tag: &str, build: &Build) -> bool {
    // Otherwise a rollback by hand, or a run that a comment has started, would turn a red tip green.
    let is_evidence = !build.commit_is_assumed || spec.sources.is_some() || spec.number.is_some();
    is_evidence && spec.takes(build.origin, WatchMode::Gate) && !names_watch(build, tag)
}

/// Whether the watch is about a branch, and `build` of a commit that is not on it.
pub(super) fn is_off_branch(spec: &BuildWatchSpec, build: &Build) -> bool {
    build.is_off_branch && (spec.follows_a_branch() || spec.branch.is_some())
}

fn names_watch(build: &Build, tag: &str) -> bool {
    build.stamp_or_copy().is_some_and(|stamp| stamp.watches.iter().any(|its| its == tag))
}

pub(super) fn watched_pipeline(spec: &BuildWatchSpec, record: &WatchRecord) -> Option<WatchedPipeline> {
    Some(WatchedPipeline {
        asked: spec.pipeline.clone(),
        name: record.pipeline.clone()?,
        id: record.pipeline_id.clone(),
        repository: record.repository.clone(),
        default_branch: record.default_branch.clone(),
    })
}

/// The access rules that affect which builds the watch sees. A watch of one branch of one pipeline has none: [`permit`]
/// allows all of its builds, or refuses the watch.
pub(super) fn reach(spec: &BuildWatchSpec, record: &WatchRecord, grants: &Grants) -> Reach {
    let is_exact = record.pipeline.is_some() && branch(spec, record).is_some_and(|branch| !is_glob(branch));
    if is_exact { Reach::default() } else { grants.reach(Verb::Watch, record.pipeline.as_deref()) }
}

/// The filters of one watch.
pub(super) struct Selection {
    spec: BuildWatchSpec,
    scope: Query,
    /// None for a glob.
    pipeline: Option<WatchedPipeline>,
    /// `spec.pipeline` and `spec.branch`, where they are globs.
    pipelines: Option<GlobMatcher>,
    branches: Option<GlobMatcher>,
    grants: Grants,
    /// What the builds of dependent requests call this watch in their stamps.
    tag: String,
    /// The identities of those requests. Their builds from before they depended on this watch lack the tag.
    pub dependents: RwLock<HashSet<String>>,
    /// Which passed builds have run `spec.requireJobs`.
    pub verdicts: Verdicts,
}

impl Selection {
    /// `identity` is the watch's `<cluster>/<namespace>/<name>`.
    pub fn new(spec: &BuildWatchSpec, record: &WatchRecord, grants: Grants, identity: &str) -> Result<Self, Problem> {
        let glob = || GlobBuilder::new(&spec.pipeline).case_insensitive(true).backslash_escape(true).build();
        let pipelines = record.pipeline.is_none().then(glob).transpose().map_err(|why| no_glob("pipeline", &why))?;
        let branches = spec.branch.as_deref().map(short_branch).filter(|branch| is_glob(branch)).map(branch_glob);
        let scope = Query {
            pipeline: record.pipeline.clone(),
            branch: branch(spec, record).filter(|branch| *branch != "*").map(|branch| short_branch(branch).into()),
            commit: spec.commit.as_deref().map(str::to_ascii_lowercase),
            meta_data: spec.meta_data.clone(),
            ..Query::default()
        };
        Ok(Self {
            spec: spec.clone(),
            scope,
            pipeline: watched_pipeline(spec, record),
            pipelines: pipelines.map(|glob| glob.compile_matcher()),
            branches: branches.transpose().map_err(|why| no_glob("branch", &why))?,
            grants,
            tag: Stamp::watch_tag(identity),
            dependents: RwLock::default(),
            verdicts: Verdicts::default(),
        })
    }

    pub fn selector(self: &Arc<Self>) -> Selector {
        Selector {
            scope: self.scope.clone(),
            number: self.spec.number,
            pipeline: self.pipeline.clone(),
            filter: self.clone(),
            is_gate: self.spec.mode == WatchMode::Gate,
        }
    }

    /// Whether the namespace may watch the build, and every filter that the spec sets but `sources` matches it.
    pub fn covers(&self, build: &Build) -> bool {
        let is_of =
            |commit: &String| build.commit.get(..commit.len()).is_some_and(|its| its.eq_ignore_ascii_case(commit));
        let name = self.pipeline.as_ref().map_or(&build.reference.pipeline, |watched| &watched.name);
        let is_on_branch = match &self.branches {
            Some(glob) => glob.is_match(&build.branch),
            None => self.spec.branch.as_deref().is_none_or(|branch| short_branch(branch) == build.branch),
        };
        self.pipeline.as_ref().is_none_or(|watched| watched.has(build))
            && self.pipelines.as_ref().is_none_or(|glob| glob.is_match(name))
            && is_on_branch
            && self.spec.commit.as_ref().is_none_or(is_of)
            && has_number_and_meta_data(&self.spec, build)
            && account::permit(&self.grants, Verb::Watch, name, Some(&build.branch)).is_ok()
    }

    /// Whether a gate with this spec would look at that branch.
    pub fn is_gated_branch(&self, branch: &str) -> bool {
        let default = || self.pipeline.as_ref().and_then(|watched| watched.default_branch.as_deref());
        !takes_default_branch(&self.spec) || default() == Some(branch)
    }

    fn is_of_a_dependent(&self, build: &Build) -> bool {
        let depends_now = |stamp: &Stamp| self.dependents.read().contains(&stamp.identity);
        names_watch(build, &self.tag) || build.stamp_or_copy().is_some_and(depends_now)
    }
}

impl Filter for Selection {
    fn matches(&self, build: &Build) -> bool {
        let is_gate = self.spec.mode == WatchMode::Gate;
        self.covers(build) && self.spec.takes(build.origin, self.spec.mode) && (!is_gate || self.counts(build))
    }

    fn left_out(&self, build: &Build) -> Option<&'static str> {
        let as_if_of_a_branch = |tag: &str| self.covers(&Build { branch: tag.into(), ..build.clone() });
        let source = match build.origin {
            BuildSource::Tag
                if self.spec.branch.is_some()
                    && !self.covers(build)
                    && build.branch.strip_prefix("refs/tags/").is_some_and(as_if_of_a_branch) =>
            {
                "tags, unless spec.branch begins with refs/tags/"
            }
            _ if !self.covers(build) || !self.is_gated_branch(&build.branch) => return None,
            _ if self.is_of_a_dependent(build) => "requests that depend on this watch",
            BuildSource::Push => "Push",
            BuildSource::PullRequest => "PullRequest",
            BuildSource::Schedule => "Schedule",
            BuildSource::Manual => "Manual",
            BuildSource::Trigger => "Trigger",
            BuildSource::Tag => "Tag",
            BuildSource::Fork => "Fork",
        };
        Some(source)
    }

    fn counts(&self, build: &Build) -> bool {
        may_decide_gate(&self.spec, &self.tag, build)
            && (build.origin != BuildSource::Fork || self.spec.mode == WatchMode::Gate)
            && self.is_gated_branch(&build.branch)
            && !self.is_of_a_dependent(build)
    }

    fn counts_pushes(&self) -> bool {
        self.spec.takes(BuildSource::Push, WatchMode::Gate)
    }

    fn passes(&self, build: &Build) -> bool {
        let accept = &self.spec.accept;
        (build.state == State::Blocked && accept.contains(&Accept::Blocked))
            || (outcome::has_passed(build, accept)
                && !is_off_branch(&self.spec, build)
                && (self.spec.require_jobs.is_empty() || self.verdicts.may_pass(build)))
    }
}

/// Whether a request made the build because of another build. As a second build of a commit, it is no new value: two
/// requests whose watches each see the other's builds would start each other for ever.
pub(super) fn took_from_a_source(build: &Build) -> bool {
    build.stamp_or_copy().is_some_and(|stamp| !stamp.positions.is_empty())
}

/// The builds that the watch follows, in words.
pub(super) fn describe(spec: &BuildWatchSpec, record: &WatchRecord) -> String {
    let pairs: Vec<_> = spec.meta_data.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let parts = [
        Some(format!("of {}", spec.pipeline)),
        spec.number.map(|number| format!("with number {number}")),
        branch(spec, record).map(|branch| format!("on branch {branch}")),
        spec.commit.as_ref().map(|commit| format!("for commit {commit}")),
        (!pairs.is_empty()).then(|| format!("with meta-data {}", pairs.join(", "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn no_glob(field: &str, error: &globset::Error) -> Problem {
    Problem::new(Reason::InvalidSpec, format!("spec.{field} is not a glob: {}. Correct it", error.kind()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn selection(spec: &Value) -> Selection {
        let spec: BuildWatchSpec = serde_json::from_value(spec.clone()).unwrap();
        let record = WatchRecord {
            pipeline: Some(spec.pipeline.clone()).filter(|name| !is_glob(name)),
            pipeline_id: Some("web-id".into()),
            default_branch: Some("main".into()),
            ..WatchRecord::default()
        };
        Selection::new(&spec, &record, Grants::all(), "cluster/team/main").unwrap()
    }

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
            assert_eq!(selection(&spec).covers(&build), want, "{spec}");
        }
    }

    #[test]
    fn a_gate_leaves_out_forks_tags_and_other_branches_unless_it_asks_for_them() {
        use BuildSource::*;
        for (mut spec, origin, branch, matches, counts) in [
            (json!({}), Push, "main", true, true),
            (json!({}), PullRequest, "main", true, true),
            (json!({}), Push, "feature", false, false),
            (json!({"branch": "*"}), Push, "feature", true, true),
            (json!({"branch": "main"}), Fork, "main", false, false),
            (json!({"branch": "main"}), Tag, "main", false, false),
            (json!({"branch": "refs/tags/*"}), Tag, "refs/tags/v1", true, true),
            (json!({"sources": ["Fork"]}), Fork, "main", true, true),
            (json!({"sources": ["Push"]}), Manual, "main", false, false),
            (json!({"commit": "c0ffee0"}), Fork, "feature", true, true),
            (json!({"number": 7}), Tag, "v1", true, true),
            (json!({"mode": "Observe"}), Fork, "main", true, false),
            (json!({"mode": "Observe"}), Push, "feature", true, false),
            (json!({"mode": "Observe", "sources": ["Fork"]}), Fork, "main", true, false),
            (json!({"mode": "Observe", "sources": ["Push"]}), Manual, "main", false, false),
        ] {
            spec["pipeline"] = "web".into();
            let build = Build { origin, branch: branch.into(), ..Build::example(7, State::Passed) };
            let selection = selection(&spec);
            assert_eq!((selection.matches(&build), selection.counts(&build)), (matches, counts), "{spec} {origin:?}");
        }
    }

    #[test]
    fn a_pipeline_is_known_by_its_id() {
        for (name, id, want) in [("shop", Some("web-id"), true), ("web", Some("other"), false), ("web", None, true)] {
            let mut build = Build { pipeline_id: id.map(String::from), ..Build::example(7, State::Passed) };
            build.reference.pipeline = name.into();
            assert_eq!(selection(&json!({"pipeline": "web"})).matches(&build), want, "{name} {id:?}");
        }
    }

    #[test]
    fn a_dependents_build_never_counts() {
        let gate = selection(&json!({"pipeline": "web"}));
        gate.dependents.write().insert("cluster/team/deploy".into());
        for (identity, watch, want) in [
            ("cluster/team/deploy", "other", false),
            ("cluster/team/deleted", "main", false),
            ("cluster/team/test", "other", true),
        ] {
            let watches = vec![Stamp::watch_tag(&format!("cluster/team/{watch}"))];
            let stamp = Some(Stamp { identity: identity.into(), watches, ..Stamp::default() });
            assert_eq!(gate.matches(&Build { stamp, ..Build::example(7, State::Passed) }), want, "{identity}");
        }
    }

    /// Never change the first value: every watch would forget what it has delivered.
    #[test]
    fn the_hash_of_the_filters_is_pinned() {
        let hash = |spec| filters(&serde_json::from_value(spec).unwrap());
        assert_eq!(hash(json!({"pipeline": "web"})), "80c2aa92310d4bb382965dd866027ae9");
        assert_ne!(hash(json!({"pipeline": "web"})), hash(json!({"pipeline": "web", "sources": ["Push"]})));
    }
}
