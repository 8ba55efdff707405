//! The access rules of a ClusterBuildConnection.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::ApprovalRule;
use super::schema::{Text, defaults_in_words};

/// What some namespaces may do with a shared connection.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = defaults_in_words, extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.namespaces) || has(self.namespaceSelector)",
        "message": "say whom the rule is for: set namespaces, namespaceSelector or both",
    },
    {
        "rule": "!has(self.approvals) || (has(self.allow) && 'Approve' in self.allow)",
        "message": "approvals needs Approve in allow",
    },
]))]
#[non_exhaustive]
pub struct AccessRule {
    /// The namespaces that the rule is for, as globs. With namespaceSelector, a namespace must match both.
    #[schemars(with = "Option<Vec<Text<1, 253>>>", length(max = 100))]
    pub namespaces: Option<Vec<String>>,
    /// The namespaces that the rule is for, by their labels.
    pub namespace_selector: Option<LabelSelector>,
    /// The pipelines that it grants, as globs.
    #[serde(default = "everything")]
    #[schemars(with = "Vec<Text<1, 255>>", length(max = 100))]
    pub pipelines: Vec<String>,
    /// The branches that it grants, as globs. If it limits them, a request can build only what was pushed to them.
    #[serde(default = "everything")]
    #[schemars(with = "Vec<Text<1, 255>>", length(max = 100))]
    pub branches: Vec<String>,
    /// The environment variables that a request may set, as globs. A variable can run code on an agent. If the rule
    /// limits branches or sets headOnly, only a glob that begins with a literal grants anything, such as APP_*.
    #[serde(default = "everything")]
    #[schemars(with = "Vec<Text<1, 255>>", length(max = 100))]
    pub env: Vec<String>,
    /// If true, a request may not choose a commit or a pull request. It can still get a pushed commit from a gate.
    #[serde(default)]
    pub head_only: bool,
    /// What it allows: Create builds, Watch builds, Annotate builds that others made, Approve blocked steps. If the
    /// rule limits branches or sets headOnly, also AnyCommit (pull requests, and commits that were not pushed to the
    /// branch) and IgnoreBranchFilters.
    #[serde(default = "default_verbs")]
    #[schemars(length(max = 6))]
    pub allow: Vec<Verb>,
    /// Who may approve the builds that the rule covers, and how many must. Only BuildApprovals then count, also if
    /// another rule allows Approve to anyone. Default: anyone who may make one or edit the request.
    pub approvals: Option<ApprovalRule>,
}

#[cfg(feature = "operator")]
impl ApprovalRule {
    pub(crate) fn nobody() -> Self {
        Self { users: Some(Vec::new()), ..Self::default() }
    }
}

impl AccessRule {
    /// Lets the namespaces that match these globs create and watch builds of every pipeline and branch.
    pub fn for_namespaces(globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            namespaces: Some(globs.into_iter().map(Into::into).collect()),
            namespace_selector: None,
            pipelines: everything(),
            branches: everything(),
            env: everything(),
            head_only: false,
            allow: default_verbs(),
            approvals: None,
        }
    }
}

fn everything() -> Vec<String> {
    vec!["*".into()]
}

fn default_verbs() -> Vec<Verb> {
    vec![Verb::Create, Verb::Watch]
}

/// Something that an access rule allows.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Create builds.
    Create,
    /// Watch builds.
    Watch,
    /// Annotate builds that others made.
    Annotate,
    /// Approve the steps at which a build waits.
    Approve,
    /// Build pull requests, and commits that were not pushed to the branch.
    AnyCommit,
    /// Build a branch that the pipeline's filters would refuse.
    IgnoreBranchFilters,
}
