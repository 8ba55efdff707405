//! BuildRequest.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::is_true;
use super::connection::ConnectionRef;
use super::duration::Span;
use super::followup::{Accept, AnnotateSpec, ArtifactsSpec, OutputsSpec};
use super::metadata::{RERUN_ANNOTATION, annotation};
use super::options::{
    Approval, Author, BuildkiteOptions, Concurrency, DeletionPolicy, DependsOn, Input, OnDoubt, QueuePolicy, Retry,
    Reuse,
};
use super::schema::{Text, at_least_a_second, branch_name, commit_or_ref, pipeline_name, user_keys};
use super::source::CommitFrom;
use super::status::BuildRequestStatus;
use super::trigger::Trigger;

/// What to build, how to run it, and what to do with the result. A change to what to build starts a new run: pipeline,
/// branch, commit, commitFrom, message, author, env, metaData, parameters, buildkite, inputs and runKey. A change to
/// any other field never does.
#[derive(CustomResource, JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[kube(group = "kiteline.dev", version = "v1alpha1", kind = "BuildRequest", namespaced, category = "kiteline")]
#[kube(attr = "non_exhaustive")]
#[kube(status = "BuildRequestStatus", shortname = "br", selectable = ".spec.pipeline", selectable = ".status.phase")]
#[kube(doc = "A build on hosted CI: created once, followed to its end, annotated and mirrored.")]
#[kube(printcolumn(name = "Pipeline", type_ = "string", json_path = ".spec.pipeline"))]
#[kube(printcolumn(name = "Number", type_ = "integer", json_path = ".status.build.number"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[0].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "URL", type_ = "string", json_path = ".status.build.url", priority = 1))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.deletionPolicy != 'Wait' || has(self.timeout)",
        "fieldPath": ".deletionPolicy",
        "message": "Wait needs spec.timeout, so that a deletion cannot block for ever",
    },
    {
        "rule": "!has(self.commitFrom) || !has(self.commit) || self.commit == 'HEAD'",
        "fieldPath": ".commitFrom",
        "message": "set either commit or commitFrom",
    },
    {
        "rule": "!has(self.runOnApply) || self.runOnApply || has(self.commitFrom) || (has(self.triggers) && size(self.triggers) > 0) || (has(self.inputs) && self.inputs.exists(i, !has(i.from.configMapKey)))",
        "fieldPath": ".runOnApply",
        "message": "false needs something else to start a run: triggers, commitFrom, or an input from a request or a watch",
    },
    {
        "rule": "!has(self.dependsOn) || self.dependsOn.all(d, !has(d.sameCommit) || !d.sameCommit) || has(self.commitFrom) || (has(self.commit) && self.commit != 'HEAD') || (has(self.parameters) && 'commit' in self.parameters && size(self.parameters['commit']) >= 40)",
        "fieldPath": ".dependsOn",
        "message": "sameCommit needs commitFrom, or spec.commit to name a commit, not HEAD; on GitHub, a whole SHA in spec.parameters.commit",
    },
    {
        "rule": "!has(self.inputs) || !has(self.env) || self.inputs.all(i, (has(i.__as__) && i.__as__ != 'Env') || !(i.name in self.env))",
        "fieldPath": ".inputs",
        "message": "an input has the name of a variable in spec.env: remove one of them",
    },
    {
        "rule": "!has(self.inputs) || !has(self.metaData) || self.inputs.all(i, !has(i.__as__) || i.__as__ != 'MetaData' || !(i.name in self.metaData))",
        "fieldPath": ".inputs",
        "message": "an input has the name of a key in spec.metaData: remove one of them",
    },
    {
        "rule": "!has(self.inputs) || !has(self.parameters) || self.inputs.all(i, !has(i.__as__) || i.__as__ != 'Parameter' || !(i.name in self.parameters))",
        "fieldPath": ".inputs",
        "message": "an input has the name of a key in spec.parameters: remove one of them",
    },
]))]
#[non_exhaustive]
pub struct BuildRequestSpec {
    /// The pipeline. Buildkite: its slug. Azure DevOps: its id, name or folder/name. GitHub: repository/file, such
    /// as web/deploy.yml.
    #[schemars(transform = pipeline_name)]
    pub pipeline: String,
    /// The branch. Default: the pipeline's default branch.
    #[schemars(transform = branch_name)]
    pub branch: Option<String>,
    /// The commit. Default: HEAD, the tip of the branch; behind a gate of the same repository and branch, the commit
    /// that passed it.
    #[schemars(transform = commit_or_ref)]
    pub commit: Option<String>,
    /// In place of commit: the commit of the last passed build of a watch or of another request. Each new one starts a
    /// run, and an older one than the last is never taken.
    pub commit_from: Option<CommitFrom>,
    /// The build's title. Buildkite only.
    #[schemars(length(max = 4096))]
    pub message: Option<String>,
    /// Whom the build is shown to be by. Buildkite only.
    pub author: Option<Author>,
    /// Environment variables (Azure DevOps: variables). Anyone who can see the build can read them: no secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Text<0, 32768>>", transform = user_keys)]
    pub env: BTreeMap<String, String>,
    /// Meta-data that the build starts with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Text<1, 102400>>", transform = user_keys)]
    pub meta_data: BTreeMap<String, String>,
    /// Azure DevOps: template parameters. GitHub: the workflow's inputs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Text<0, 32768>>", transform = user_keys)]
    pub parameters: BTreeMap<String, String>,
    /// Settings that only Buildkite has.
    pub buildkite: Option<BuildkiteOptions>,
    /// Values taken from other objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub inputs: Vec<Input>,
    /// Free text: change it to build the same thing again.
    #[schemars(length(max = 255))]
    pub run_key: Option<String>,

    /// Schedules and rollouts that start a run. Adding, removing or editing one starts nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub triggers: Vec<Trigger>,
    /// If false, the first run waits for a trigger, a new commit or input, or a rerun. Default: true.
    pub run_on_apply: Option<bool>,
    /// For how long after its end the latest run follows its build again if a person retries it. 0s: an end is final.
    /// Default: 24h.
    pub follow_reopened: Option<Span>,

    /// The account to build on. A run keeps the one that it began with.
    #[serde(default)]
    pub connection_ref: ConnectionRef,
    /// Requests and gate watches in this namespace that must be Ready before a run starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    // Not a list with the keys kind and name, because a key needs a default in the schema.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.name == b.name && (has(a.kind) && a.kind == 'BuildWatch') == (has(b.kind) && b.kind == 'BuildWatch')))",
        "message": "an object is listed twice: remove one entry",
    }]))]
    pub depends_on: Vec<DependsOn>,
    /// Limits how many requests of a group in this namespace have a live build at once.
    pub concurrency: Option<Concurrency>,
    /// What happens to a live run when a new one is wanted. Queue: it ends, then the newest spec runs. Cancel: it is
    /// cancelled first.
    #[serde(default)]
    pub update_policy: QueuePolicy,
    /// Whether an object that has had no run adopts the newest build made under its name, if that is of the same spec
    /// and inputs, is live or passed, and is not older than the build of a request that it depends on.
    /// Latest: yes. Never: no. Auto: yes if Flux, Argo CD or Velero made it and it is no hook. Any: as Latest, and
    /// any run of a known commit adopts any passed build of the same spec and inputs in this namespace.
    #[serde(default)]
    pub reuse: Reuse,
    /// What to do if a create may have been lost and no build shows up within the connection's settleTime. Stall: fail
    /// with InDoubt, and follow the build if it shows up within a day. Recreate: send it again, at the risk of two builds.
    #[serde(default)]
    pub on_doubt: OnDoubt,
    /// Ends that also count as passed: Blocked (at an optional approval), PartiallySucceeded, Skipped, Unconfirmed (a
    /// success that the provider gave no means to check).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4))]
    pub accept: Vec<Accept>,
    /// Jobs that must have run and passed, by name or key; * is any text. Each entry must match a job, and every job that
    /// it matches must have passed. Otherwise a build that the provider calls green is Skipped, with JobNotRun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Text<1, 255>>", length(max = 32))]
    pub require_jobs: Vec<String>,
    /// How long after its creation a build is cancelled and the run ends as TimedOut. The wait for a retry counts; a
    /// retry's new build has the whole time again. Default: no limit.
    #[schemars(transform = at_least_a_second)]
    pub timeout: Option<Span>,
    /// Tries a failed build again. Default: no retry.
    pub retry: Option<Retry>,
    /// Steps to approve without naming a person, as a BuildApproval does. The connection must allow Approve, by a rule
    /// without approvals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["step"]))]
    pub approvals: Vec<Approval>,
    /// If true, nothing new starts: no run, retry or approval. A live build is still followed.
    #[serde(default)]
    pub suspend: bool,
    /// What deleting this object does to a live build. Cancel it; Orphan it; or Wait for it, which needs timeout.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// How long after its run has ended this object is deleted. It stays while others depend on it, and if Flux or
    /// Argo CD would only put it back. Default: for ever.
    pub ttl_after_finished: Option<Span>,

    /// Values to take from a passed build.
    pub outputs: Option<OutputsSpec>,
    /// Copies the build's artifacts to one of the connection's stores. Default: no mirror.
    pub artifacts: Option<ArtifactsSpec>,
    /// Notes to put on the build.
    pub annotate: Option<AnnotateSpec>,
    /// Globs of the artifacts that are JUnit XML, such as reports/*.xml. If the build fails, status.failure.tests lists
    /// their failed tests. Up to 20 files are read, for one API request each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Text<1, 1024>>", length(max = 16))]
    pub test_reports: Vec<String>,
}

impl BuildRequestSpec {
    /// For this pipeline, with every other field at its default.
    pub fn new(pipeline: impl Into<String>) -> Self {
        Self { pipeline: pipeline.into(), ..Self::default() }
    }

    /// None if it is left at HEAD.
    pub(crate) fn named_commit(&self) -> Option<&str> {
        self.commit.as_deref().filter(|commit| *commit != "HEAD")
    }
}

/// The value of the parameter `commit`, by which a build is given its commit where a create cannot name one.
pub(crate) fn commit_parameter(parameters: &BTreeMap<String, String>) -> Option<&str> {
    let values = parameters.iter().filter(|(name, _)| name.eq_ignore_ascii_case("commit"));
    values.map(|(_, value)| value.trim()).find(|value| !value.is_empty())
}

impl BuildRequest {
    /// The status, if it answers the spec and the rerun annotation as they are now. Any other is of an earlier run.
    pub fn current_status(&self) -> Option<&BuildRequestStatus> {
        let rerun = annotation(&self.metadata, RERUN_ANNOTATION);
        self.status.as_ref().filter(|status| {
            status.observed_generation == self.metadata.generation
                && (rerun.is_none() || status.last_handled_rerun == rerun)
        })
    }

    /// Whether the build of the present spec has passed, and its results are delivered.
    pub fn is_ready(&self) -> bool {
        self.current_status().is_some_and(|status| is_true(&status.conditions, "Ready").is_some())
    }

    /// Whether the present spec will not get to Ready without help: its run did not pass, or cannot start.
    pub fn is_stalled(&self) -> bool {
        self.current_status().is_some_and(|status| is_true(&status.conditions, "Stalled").is_some())
    }
}
