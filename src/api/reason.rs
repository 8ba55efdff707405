//! Every reason that a condition, a status or an Event can have.
//!
//! `cargo xtask generate` makes docs/reference/reasons.md from the variants. Each has two paragraphs, what it means and
//! what to do. `groups` names the sections of that page, the first of which holds its row; `see` names a page of docs/.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, Display, EnumIter, EnumMessage, EnumProperty, EnumString};

/// Why an object stands where it does, or what an Event reports, in one word.
///
/// A condition holds its reason as a string, which `Reason::from` reads:
///
/// ```
/// use kiteline::api::Reason;
///
/// assert_eq!(Reason::from("CRDOutdated"), Reason::CrdOutdated);
/// assert_eq!(Reason::from("OfALaterVersion").as_str(), "OfALaterVersion");
/// ```
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    AsRefStr,
    Display,
    EnumIter,
    EnumMessage,
    EnumProperty,
    EnumString,
)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Reason {
    /// The run is about to start.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "waiting"))]
    Preparing,
    /// The connection is absent or not Ready, its token may not create builds, or a call to the provider failed. A gate
    /// is not Ready meanwhile, because its builds cannot be listed.
    ///
    /// What to do: Read the message, and look at the connection's own reason.
    #[strum(props(groups = "waiting watch", see = "connections.md"))]
    ConnectionNotReady,
    /// A dependency is absent, is not Ready yet, or is at another commit than `sameCommit` needs; or two gates
    /// disagree; or the commit that a dependency is Ready for has not passed its gate.
    ///
    /// What to do: Apply the dependency in this namespace, or look at the object that the message names.
    #[strum(props(groups = "waiting", see = "requests.md"))]
    DependencyNotReady,
    /// kiteline cannot tell which commit to build: a pipeline's repository is hidden from the token, the gate's commit
    /// is not a SHA, or a gate whose `branch` is a glob stands on a build of another branch.
    ///
    /// What to do: Let the token read pipelines, use a gate on that branch alone, or set `commit`.
    #[strum(props(groups = "waiting", see = "requests.md"))]
    CommitUnknown,
    /// An input's ConfigMap key or output is absent, or cannot be used.
    ///
    /// What to do: Add the key, or list it in the source's `outputs.keys`.
    #[strum(props(groups = "waiting"))]
    InputMissing,
    /// The request's `concurrency` group or the connection's `maxActiveBuilds` is full. The message names who is ahead.
    /// A blocked build holds its slot.
    ///
    /// What to do: Wait, cancel the requests that are ahead, or raise the limit.
    #[strum(props(groups = "waiting"))]
    Queued,
    /// `runOnApply` is false, and nothing has started the first run yet. The request has neither Ready nor Reconciling:
    /// it holds up no sync, and frees no dependent.
    ///
    /// What to do: Nothing. To run it now, use `kiteline rerun`.
    #[strum(props(groups = "waiting", see = "triggers.md"))]
    NotDue,
    /// A workload that a rollout trigger names has a new revision that is not fully available yet, or does not
    /// run the commit of `commitFrom` yet.
    ///
    /// What to do: Wait. If the rollout is stuck, see `kubectl rollout status`.
    #[strum(props(groups = "waiting", see = "triggers.md"))]
    RollingOut,
    /// A workload that a rollout trigger names does not exist in the request's namespace, or cannot be listed.
    ///
    /// What to do: Apply it, or correct the trigger's kind or name.
    #[strum(props(groups = "waiting", see = "triggers.md"))]
    WorkloadNotFound,
    /// Argo CD or Flux has made this request anew, and the last build of the same spec failed. It waits 30 s, doubling
    /// to 10 minutes.
    ///
    /// What to do: Fix the build. To try at once, use `kiteline rerun`.
    #[strum(props(groups = "waiting", see = "triggers.md"))]
    BackOff,
    /// The object waits for its turn in the API budget, or the provider limits the token's calls. A gate is not Ready
    /// meanwhile, because its builds cannot be listed. A connection is Reconciling.
    ///
    /// What to do: Wait. If it lasts: find out who else uses the token, give kiteline a user of its own, raise
    /// `requestsPerMinute` or the provider's limit, set `annotate.summary: false`, or mirror fewer files. On Buildkite,
    /// add webhooks, and give the token the scope `graphql`.
    #[strum(props(groups = "waiting watch connection"))]
    RateLimited,
    /// A call that comes before the create has had its turn in the API budget, and the provider has not answered yet.
    ///
    /// What to do: Wait. If it lasts, see the provider's status page and the metric
    /// `kiteline_api_request_duration_seconds`.
    #[strum(props(groups = "waiting"))]
    ProviderSlow,
    /// `suspend` is true. On a request it holds back a run, a retry or an approval. A watch follows nothing, and a gate
    /// is not Ready.
    ///
    /// What to do: Set `suspend` to false.
    #[strum(props(groups = "waiting watch"))]
    Suspended,
    /// The request is being deleted, so its newest spec will not run.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "waiting"))]
    Deleting,
    /// The create is on its way, or its reply was lost and kiteline is looking for the build.
    ///
    /// What to do: Wait for the connection's `settleTime`. Do not start the build by hand.
    #[strum(props(groups = "waiting", see = "requests.md"))]
    Creating,
    /// The build waits at the provider.
    ///
    /// What to do: Check that an agent serves its queue.
    #[strum(props(groups = "waiting watch"))]
    Scheduled,
    /// The build runs, or is in a state that kiteline does not know.
    ///
    /// What to do: Open `status.build.url`. Set `timeout` to bound a request's wait.
    #[strum(props(groups = "waiting watch"))]
    Running,
    /// The build waits for an approval. A request lists the steps in `status.blockedOn`.
    ///
    /// What to do: Use `kiteline approve`, or approve at the provider. If the approval is optional, set `accept:
    /// [Blocked]`.
    #[strum(props(groups = "waiting watch", see = "approvals.md"))]
    Blocked,
    /// The provider refused an approval.
    ///
    /// What to do: Approve again with the fields that the step asks for, and let the token's user approve.
    #[strum(props(groups = "waiting"))]
    ApprovalRefused,
    /// The provider took kiteline's approval a minute ago, and the step still waits. On Azure DevOps, its check needs more
    /// approvers than the token's user.
    ///
    /// What to do: Approve it at the provider too.
    #[strum(props(groups = "waiting"))]
    ApprovalIncomplete,
    /// The build failed, and `retry` applies.
    ///
    /// What to do: Wait for `retry.backoff`.
    #[strum(props(groups = "waiting"))]
    Retrying,
    /// The provider has been asked to cancel the build.
    ///
    /// What to do: Wait. A request waits for at most the operator's `--give-up-after`.
    #[strum(props(groups = "waiting watch"))]
    Canceling,
    /// The build has ended, and its outputs or artifacts are being delivered.
    ///
    /// What to do: Wait. If the delivery fails, a follow-up's reason shows in place of this one.
    #[strum(props(groups = "waiting watch"))]
    Finishing,
    /// A task of the operator failed, and is tried again.
    ///
    /// What to do: Report it, with the operator's log.
    #[strum(props(groups = "waiting watch"))]
    InternalError,

    /// On a request: no access rule of the connection grants all that it asks for, or access was revoked; on a blocked
    /// build, `Approve` is not granted. On a watch: the namespace lacks `Watch` for this pipeline or branch. On either:
    /// `artifacts.logs` is set, and the connection has `failureExcerpts: false`. On the condition `Annotated`: a
    /// watch's namespace lacks `Annotate`, or a request's access was revoked. On an approval: `Approve` is not
    /// granted, or the rule's `approvals` does not name the approver; that approval never counts.
    ///
    /// What to do: Pass the message to the connection's owner. A request for a commit that was just pushed goes on by
    /// itself, once the push's build shows up.
    #[strum(props(groups = "stalled watch follow-up approval", see = "connections.md"))]
    AccessDenied,
    /// The CRDs are older than the operator, and cannot hold the object's status.
    ///
    /// What to do: Run `helm upgrade`, or `kiteline crds | kubectl apply --server-side --force-conflicts -f -`.
    #[strum(serialize = "CRDOutdated", props(groups = "stalled", see = "requests.md"))]
    CrdOutdated,
    /// The provider has no such pipeline, or hides it from the token. It may have been renamed, moved or deleted. On
    /// Azure DevOps, also a name that several folders have.
    ///
    /// What to do: Set `pipeline` to its present name: the slug on Buildkite, and the id or `folder/name` on Azure
    /// DevOps.
    #[strum(props(groups = "stalled watch"))]
    PipelineNotFound,
    /// A request or a gate has no `branch`, and the pipeline has no default branch that the token may read.
    ///
    /// What to do: Set `branch`.
    #[strum(props(groups = "stalled watch"))]
    NoDefaultBranch,
    /// The connection's provider has no use for a field of the object, or no room for it.
    ///
    /// What to do: Remove or change the field that the message names.
    #[strum(props(groups = "stalled watch"))]
    Unsupported,
    /// This version of the operator cannot read the object, or a field cannot be used: on a watch, for example,
    /// `pipeline` or `branch` is not a valid glob, or on a request a trigger's `schedule` or `timeZone` is not valid.
    /// The object is Stalled.
    ///
    /// What to do: Correct the field that the message names, or run the version of the operator that the CRDs came
    /// from.
    #[strum(props(groups = "stalled watch connection"))]
    InvalidSpec,
    /// A dependency is stalled.
    ///
    /// What to do: Repair or rerun that dependency.
    #[strum(props(groups = "stalled"))]
    DependencyFailed,
    /// Requests wait for each other. The message lists the cycle.
    ///
    /// What to do: Remove one link.
    #[strum(props(groups = "stalled"))]
    DependencyCycle,
    /// The request's dependencies were built from different builds of one gate.
    ///
    /// What to do: Rerun the one that is behind. On a busy branch, let one depend on the other.
    #[strum(props(groups = "stalled"))]
    DependencyConflict,
    /// The operator may not read a workload that a rollout trigger names.
    ///
    /// What to do: Grant its account list and watch on that kind, as the chart does.
    #[strum(props(groups = "stalled", see = "triggers.md"))]
    WorkloadForbidden,
    /// The request would send more than 256 KiB, or depends on more than 32 gates.
    ///
    /// What to do: Shorten what the message names, or pass it as an artifact.
    #[strum(props(groups = "stalled"))]
    RequestTooLarge,

    /// The build passed, and its results are delivered.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "ended watch"))]
    Passed,
    /// The build failed, or only partially succeeded.
    ///
    /// What to do: Read `status.failure`, which has the job and an excerpt of its log.
    #[strum(props(groups = "ended watch", see = "failures.md"))]
    BuildFailed,
    /// The provider refused to create the build, as it does for a branch that the pipeline filters out.
    ///
    /// What to do: Correct what the message quotes.
    #[strum(props(groups = "ended"))]
    Rejected,
    /// The reply to a create was lost, and no build was found. If the build shows up within a day, the run follows it.
    /// In the phase Pending: kiteline cannot tell whether there is a build to reuse.
    ///
    /// What to do: Look for the build at the provider before you rerun, or set `reuse: Never`.
    #[strum(props(groups = "ended stalled", see = "requests.md"))]
    InDoubt,
    /// An outdated CRD dropped `status.current`, so kiteline cannot tell which build is the run's.
    ///
    /// What to do: Look for the build at the provider before you rerun.
    #[strum(props(groups = "ended"))]
    RecordLost,
    /// The provider no longer has the build.
    ///
    /// What to do: Find out who deleted it or its pipeline.
    #[strum(props(groups = "ended"))]
    BuildGone,
    /// The build passed without setting one of `outputs.keys`.
    ///
    /// What to do: Set the key in a job, or take it out of `outputs.keys`, which needs no new build.
    #[strum(props(groups = "ended watch follow-up"))]
    OutputMissing,
    /// The outputs have more than 16 KiB.
    ///
    /// What to do: Make the large ones artifacts.
    #[strum(props(groups = "ended watch follow-up", see = "artifacts.md"))]
    OutputTooLarge,
    /// A file can never be mirrored: a required file is absent; a selected one has expired, is in a private bucket or
    /// came wrong three times running; there are more than `maxFiles`; or a glob is invalid. This fails a build that
    /// passed.
    ///
    /// What to do: Correct what the message names. An edit of `artifacts` tries the same build again.
    #[strum(props(groups = "ended watch follow-up", see = "artifacts.md"))]
    ArtifactMissing,
    /// Somebody cancelled the run or its build, or a policy did.
    ///
    /// What to do: Read the message.
    #[strum(props(groups = "ended watch"))]
    Canceled,
    /// `timeout` passed. Time in the provider's queue, at approvals and waiting for a retry counts.
    ///
    /// What to do: Raise `timeout`, or find what hung.
    #[strum(props(groups = "ended"))]
    TimedOut,
    /// The provider skipped the build, or the build had nothing to run.
    ///
    /// What to do: Check the pipeline's conditions, or set `accept: [Skipped]`.
    #[strum(props(groups = "ended watch"))]
    Skipped,
    /// The provider calls the build green, but a job that `requireJobs` names did not run, did not pass or does not exist.
    /// The phase is Skipped, whatever `accept` lists.
    ///
    /// What to do: Check that job's conditions in the pipeline, or correct `requireJobs`.
    #[strum(props(groups = "ended watch"))]
    JobNotRun,
    /// The build reads as a success, but 10 minutes later its timeline (Azure DevOps) or its list of jobs (GitHub) is still
    /// missing or partial.
    ///
    /// What to do: Look at the build. Then rerun it, or set `accept: [Unconfirmed]`.
    #[strum(props(groups = "ended watch", see = "azure-devops.md"))]
    Unconfirmed,
    /// On Azure DevOps, nobody approved a stage in time.
    ///
    /// What to do: Rerun and approve, or set `accept: [Skipped]`.
    #[strum(props(groups = "ended watch"))]
    ApprovalTimedOut,
    /// A person rejected a step of the build, which cancelled the run. The message has the name and the comment.
    ///
    /// What to do: Nothing, or run it again.
    #[strum(props(groups = "ended", see = "approvals.md"))]
    ApprovalRejected,

    /// A watch in the mode Observe is working.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "watch"))]
    Watching,
    /// The watch is looking for its builds, or making sure that there is no newer one.
    ///
    /// What to do: Wait.
    #[strum(props(groups = "watch"))]
    Checking,
    /// No build matches the gate yet.
    ///
    /// What to do: Check the filters, and the sources that the message says are left out. Give the whole SHA of an old
    /// commit.
    #[strum(props(groups = "watch", see = "watches.md"))]
    NoBuild,
    /// On GitHub, the newest run under the branch's name is of a commit that is not on that branch. A force push has removed
    /// the commit, the branch is gone, or the run was that of a tag of the same name, since moved or deleted.
    ///
    /// What to do: Push to the branch, or delete that run.
    #[strum(props(groups = "watch", see = "github-actions.md"))]
    NotOnBranch,
    /// The name in `pipeline` now belongs to another pipeline than the one that the gate followed. The gate is Stalled.
    ///
    /// What to do: Set `pipeline` to the old pipeline's present name. To follow the new one, delete the watch and apply
    /// it again.
    #[strum(props(groups = "watch"))]
    PipelineChanged,
    /// On a watch's conditions `Mirrored` and `Annotated`: the builds that finished earlier cannot be listed.
    ///
    /// What to do: If there are too many, create the watch again with a shorter `since`.
    #[strum(props(groups = "watch follow-up"))]
    CatchUpFailed,

    /// The follow-up is under way.
    ///
    /// What to do: Wait.
    #[strum(props(groups = "follow-up"))]
    InProgress,
    /// A request's artifacts are in the store.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "follow-up"))]
    Mirrored,
    /// A request's notes are posted on its build.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "follow-up"))]
    Annotated,
    /// A watch has nothing outstanding for this condition.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "follow-up"))]
    UpToDate,
    /// The connection has no such store, or the store's url, options or Secret cannot be used. kiteline tries again.
    ///
    /// What to do: Correct `artifacts.store`, or the store in the connection.
    #[strum(props(groups = "follow-up", see = "artifacts.md"))]
    StoreNotReady,
    /// The store is down, lacks the bucket or refuses the keys. kiteline tries again.
    ///
    /// What to do: Repair the store. The keys must allow listing, reading, writing and deleting.
    #[strum(props(groups = "follow-up"))]
    StoreUnavailable,
    /// The provider or its download host is down, or the token lacks a scope. kiteline tries again.
    ///
    /// What to do: Wait, or add the scope.
    #[strum(props(groups = "follow-up"))]
    DownloadFailed,
    /// Someone retried the build after its end. If it was not mirrored yet, no manifest was written.
    ///
    /// What to do: Nothing: a request follows the build again, and a watch mirrors it when it next finishes.
    #[strum(props(groups = "follow-up"))]
    BuildReopened,
    /// A job is still uploading a file.
    ///
    /// What to do: Wait, for at most 10 minutes after the build's end.
    #[strum(props(groups = "follow-up"))]
    ArtifactUploading,
    /// The build's jobs cannot be listed, so kiteline cannot tell which of them failed. The outcome is not affected.
    ///
    /// What to do: Wait, or check that the token may read builds.
    #[strum(props(groups = "follow-up"))]
    JobsUnavailable,
    /// A note could not be posted. The outcome is not affected.
    ///
    /// What to do: Check that the token may write builds.
    #[strum(props(groups = "follow-up"))]
    AnnotationFailed,
    /// `outputs.configMap` names a ConfigMap that does not belong to this object.
    ///
    /// What to do: Delete the ConfigMap, or choose another name.
    #[strum(props(groups = "follow-up"))]
    ConfigMapNotOwned,
    /// The API server refused the ConfigMap.
    ///
    /// What to do: Read the message: the cause is a quota, a policy, a bad label or the operator's rights.
    #[strum(props(groups = "follow-up"))]
    ConfigMapNotWritten,

    /// The token works. The message names any scopes that it lacks.
    ///
    /// What to do: Nothing, unless you need one of those scopes.
    #[strum(props(groups = "connection"))]
    Connected,
    /// The Secret or its key does not exist. The connection is Stalled after 10 s.
    ///
    /// What to do: Create the Secret, or its key. A ClusterBuildConnection reads its Secrets in the operator's
    /// namespace, not in the request's.
    #[strum(props(groups = "connection"))]
    SecretMissing,
    /// The operator may not read the Secret. The connection is Stalled.
    ///
    /// What to do: Let the operator's account `get` the Secret.
    #[strum(props(groups = "connection"))]
    SecretForbidden,
    /// The API server did not hand out the Secret. The connection is Reconciling.
    ///
    /// What to do: Wait for the API server.
    #[strum(props(groups = "connection"))]
    SecretUnavailable,
    /// The provider does not accept the token. The connection is Stalled.
    ///
    /// What to do: Put a valid token into the Secret.
    #[strum(props(groups = "connection"))]
    Unauthorized,
    /// The token lacks a scope that kiteline cannot do without. The connection is Stalled.
    ///
    /// What to do: Give the token the scope that the message names.
    #[strum(props(groups = "connection"))]
    Forbidden,
    /// The provider has no such account, or hides it from the token. The connection is Stalled.
    ///
    /// What to do: Check the organization and `url`, and that the token may use them.
    #[strum(props(groups = "connection"))]
    AccountNotFound,
    /// A BuildConnection may not use this `url`, and is Stalled. On `Notified`: it may not use a receiver's address.
    /// On `Mirrored`: a file is at a private address. A request waits for it, and a watch tries for a day.
    ///
    /// What to do: Ask for the address to be added to the operator's `--allow-url`. A ClusterBuildConnection needs that
    /// only for files.
    #[strum(props(groups = "connection follow-up"))]
    AddressNotAllowed,
    /// The provider cannot be reached, or answers with errors. The connection is Reconciling, and the provider is
    /// probed every 30 s.
    ///
    /// What to do: Wait. If it lasts, as with `UnknownIssuer` in the message, it usually needs the chart's `trustedCA`,
    /// `proxy` or `networkPolicy.egress`.
    #[strum(props(groups = "connection", see = "connections.md"))]
    ProviderUnavailable,
    /// On the condition `WebhookReady`: the webhook's secret was read, and deliveries are accepted.
    ///
    /// What to do: Nothing. If deliveries fail, look up the answer that they get.
    #[strum(props(groups = "connection", see = "webhooks.md"))]
    SecretFound,
    /// On the condition `GraphQLReady`: annotations and artifacts go by GraphQL, and cost no REST requests.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "connection", see = "connections.md"))]
    PointsAvailable,
    /// On the condition `GraphQLReady`: the points of this 5-minute window are spent. Annotations and artifacts go by
    /// REST meanwhile, which is slower and takes requests from creates.
    ///
    /// What to do: Wait. If it recurs, find out who else spends the user's or the organization's points.
    #[strum(props(groups = "connection", see = "connections.md"))]
    PointsUsedUp,
    /// On the condition `GraphQLReady`: the latest GraphQL query failed, and REST did its work.
    ///
    /// What to do: If it lasts, read the message. A proxy or a network policy may have to let the GraphQL host through.
    #[strum(props(groups = "connection", see = "connections.md"))]
    QueryFailed,
    /// On the condition `AccessValid`: an access rule has an invalid glob or selector, which grants nothing.
    ///
    /// What to do: Correct what the message names.
    #[strum(props(groups = "connection"))]
    InvalidRule,
    /// On the condition `Notified`: each receiver has an address, and took the last message that it was sent.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "connection", see = "notifications.md"))]
    ReceiversReady,
    /// On the condition `Notified`: a receiver cannot be reached, does not answer, or answers 429 or a server error.
    /// Its messages are tried again for a day.
    ///
    /// What to do: Wait. If it lasts, check the receiver, and the chart's `trustedCA`, `proxy` and `networkPolicy.egress`.
    #[strum(props(groups = "connection", see = "notifications.md"))]
    ReceiverUnavailable,
    /// On the condition `Notified`: a receiver refuses messages, or redirects them. They are tried again for a day.
    ///
    /// What to do: Put a working address into its Secret, and check the receiver's `type`. No restart is needed.
    #[strum(props(groups = "connection", see = "notifications.md"))]
    ReceiverRefused,

    /// kiteline is checking that the admission policy was in force when the approval was made.
    ///
    /// What to do: Nothing. If it lasts, read the message.
    #[strum(props(groups = "approval"))]
    Verifying,
    /// The approval or rejection counts. The request's `status.blockedOn` says how many approvals are still missing.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "approval"))]
    Counted,
    /// The admission policy was missing, new or changed when the approval was made, so its name may be forged. It never
    /// counts.
    ///
    /// What to do: Install the chart's policy, and approve again.
    #[strum(props(groups = "approval", see = "approvals.md"))]
    Unverified,
    /// The request's build did not wait at that step when the approval was made, or no longer did by the time that it could count.
    ///
    /// What to do: Approve again once the request's `status.blockedOn` lists the step.
    #[strum(props(groups = "approval", see = "approvals.md"))]
    NotWaiting,

    /// kiteline made a build.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "event"))]
    BuildCreated,
    /// kiteline approved a step of the build.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "event"))]
    Approved,
    /// kiteline found the build of a create whose reply was lost, or the build that the object had before it was
    /// deleted and applied again.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "event"))]
    BuildAdopted,
    /// The build of a create never showed up. If it still does, it is cancelled.
    ///
    /// What to do: Raise the connection's `settleTime` if that happens.
    #[strum(props(groups = "event"))]
    CreateAbandoned,
    /// The build of an abandoned create showed up. `status.abandoned` names it.
    ///
    /// What to do: Check what it did before it was cancelled.
    #[strum(props(groups = "event"))]
    DuplicateBuild,
    /// The annotation `kiteline.dev/cancel` names neither the current run nor the next.
    ///
    /// What to do: Give it `status.run`, not the build's number.
    #[strum(props(groups = "event"))]
    CancelIgnored,
    /// Flux or Argo CD would put the request back, or it starts runs by itself, so `ttlAfterFinished` does not delete it.
    ///
    /// What to do: Remove the request from Git, or delete it, instead.
    #[strum(serialize = "TTLIgnored", props(groups = "event"))]
    TtlIgnored,
    /// A watch keeps failing to mirror or annotate one build, and goes on with the others.
    ///
    /// What to do: See `status.owed`, and the follow-up's reason.
    #[strum(props(groups = "event"))]
    Owed,
    /// kiteline let go of a build that it could not cancel, or of a follow-up.
    ///
    /// What to do: Look at the build: it may still run, or be approved later.
    #[strum(props(groups = "event"))]
    GaveUp,
    /// A store's `retention` has deleted mirrored builds. The operator's log names each folder.
    ///
    /// What to do: Nothing.
    #[strum(props(groups = "event", see = "artifacts.md"))]
    Pruned,
    /// A store's `retention` could not be applied to all of it. kiteline tries again at the next pass.
    ///
    /// What to do: See the message. The store's keys must allow listing, reading, writing and deleting.
    #[strum(props(groups = "event", see = "artifacts.md"))]
    PruneFailed,

    /// A reason that this version does not know. It is written back as it was read.
    #[strum(default, transparent)]
    #[non_exhaustive]
    Other(String),
}

impl Reason {
    /// The reason as conditions and Events spell it.
    pub fn as_str(&self) -> &str {
        self.as_ref()
    }
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.as_str().into()
    }
}

/// Compares the reason of a condition, which is a string.
impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == reason.as_str()
    }
}

/// A plain string, so that the CRDs need no change for a new reason.
impl JsonSchema for Reason {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Reason".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn a_reason_is_stored_as_its_name() {
        for reason in Reason::iter().filter(|reason| !matches!(reason, Reason::Other(_))) {
            assert!(reason.as_str().eq_ignore_ascii_case(&format!("{reason:?}")), "{reason:?}");
            assert_eq!(json!(reason), json!(reason.to_string()));
            assert_eq!(serde_json::from_value::<Reason>(json!(reason)).unwrap(), reason);
        }
        assert_eq!(json!([Reason::CrdOutdated, Reason::TtlIgnored]), json!(["CRDOutdated", "TTLIgnored"]));
    }

    #[test]
    fn an_unknown_reason_survives() {
        for text in ["OfALaterVersion", "passed", "CrdOutdated", "Other", ""] {
            let reason: Reason = serde_json::from_value(json!(text)).unwrap();
            assert_eq!(reason, Reason::Other(text.into()));
            assert_eq!((json!(reason), reason.to_string()), (json!(text), text.into()));
        }
    }
}
