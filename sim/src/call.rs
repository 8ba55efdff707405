//! The log of requests.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use crate::{Build, BuildId};

/// What a request asks for. One name covers the same act on every provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Op {
    /// In faults and counts: any request to the API's port.
    Any,
    /// `access-token`; `connectionData`; on GitHub the user, the app, or its installation's repositories.
    WhoAmI,
    /// Pipelines; definitions; workflows.
    ListPipelines,
    /// One pipeline, definition or workflow.
    GetPipeline,
    /// Create, queue or dispatch a build.
    CreateBuild,
    /// Builds, of the organization, a repository or a pipeline.
    ListBuilds,
    /// One build.
    GetBuild,
    /// Cancel a build.
    CancelBuild,
    /// Buildkite: rebuild. GitHub: re-run all jobs.
    Rebuild,
    /// Retry a build's failed jobs.
    RetryFailedJobs,
    /// Jobs; the timeline.
    ListJobs,
    /// Buildkite, GitHub: one job.
    GetJob,
    /// Retry a job; retry or cancel a stage.
    RetryJob,
    /// Unblock a job; answer an approval.
    Unblock,
    /// Azure DevOps: approvals. GitHub: pending deployments, and past reviews.
    ListApprovals,
    /// Azure DevOps, GitHub: a build's logs.
    ListLogs,
    /// One log. On GitHub it redirects, and the text is a [`Op::Download`].
    GetLog,
    /// Artifacts, and on Azure DevOps also container folders and manifests.
    ListArtifacts,
    /// One artifact's description.
    GetArtifact,
    /// The API request that redirects to a file.
    RequestDownload,
    /// The request that is answered with a file's bytes, on whichever port.
    Download,
    /// Annotations; properties.
    ListAnnotations,
    /// Create an annotation; set properties.
    Annotate,
    /// Buildkite: delete an annotation.
    DeleteAnnotation,
    /// Azure DevOps: read tags.
    ListTags,
    /// Azure DevOps: add or remove tags.
    Tag,
    /// Buildkite: clusters, or one.
    ListClusters,
    /// Buildkite: queues, or one.
    ListQueues,
    /// Buildkite: agents.
    ListAgents,
    /// Buildkite: one agent.
    GetAgent,
    /// Buildkite: any GraphQL query or mutation.
    Graphql,
    /// Azure DevOps: one project.
    GetProject,
    /// Azure DevOps: Entra's token endpoint.
    EntraToken,
    /// Azure DevOps: the sign-in page.
    SignIn,
    /// Azure DevOps: `OPTIONS` and `ResourceAreas`. GitHub: `meta` and `rate_limit`.
    Discovery,
    /// GitHub: an installation token for an app.
    AppToken,
    /// GitHub: the repositories of the organization or of the user.
    ListRepositories,
    /// GitHub: one repository.
    GetRepository,
    /// GitHub: a branch or tag.
    GetRef,
    /// GitHub: how two commits are related.
    CompareCommits,
    /// GitHub: a workflow's file.
    GetContents,
    /// No route matched.
    Unknown,
}

/// A request that arrived. It is logged on arrival, and completed when it is answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// What it asked for.
    pub op: Op,
    /// Such as `GET`.
    pub method: String,
    /// As it was sent, still percent-encoded.
    pub path: String,
    /// Decoded, in the order sent.
    pub query: Vec<(String, String)>,
    /// By lower-case name, without `authorization`.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
    /// The token in its `Authorization` header, if it had one.
    pub token: Option<String>,
    /// Whether it went to the download host.
    pub download_host: bool,
    /// When it arrived.
    pub at: Instant,
    /// What the client was told. `None` while it waits, and if the connection was dropped.
    pub status: Option<u16>,
    /// Whether an injected fault hit it.
    pub faulted: bool,
    /// The build that it made, whether or not the client heard of it.
    pub created: Option<BuildId>,
    /// Every build just after the call took effect, if [`crate::Settings::snapshots`] is on.
    pub builds: Option<Arc<[Build]>>,
}

impl Call {
    /// The first value of a query parameter.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Whether it is of this kind. [`Op::Any`] covers all but the download host.
    pub fn is(&self, op: Op) -> bool {
        self.op == op || op == Op::Any && !self.download_host
    }
}
