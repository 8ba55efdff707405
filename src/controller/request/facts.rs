//! All that a decision about a request is made on. Plain data.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::back_off::Failed;
use super::dependency::{Dependency, GateBehind};
use super::sent::Sent;
use super::source::Source;
use super::workload::Rollout;
use crate::admission::Standing;
use crate::api::{BuildApproval, BuildRequest, Key, Problem, Workload};
use crate::controller::account::Account;
use crate::provider::{self, Build};
use crate::tracker::Seen;

pub(super) struct Facts<'a> {
    pub key: &'a Key,
    pub object: &'a BuildRequest,
    pub now: Timestamp,
    /// The monotonic clock.
    pub clock: Instant,
    /// The time since the object's creation, last edit or rerun, by that clock.
    pub edited_ago: Duration,
    /// `<cluster>/<namespace>/<name>`.
    pub identity: String,
    pub give_up_after: Duration,
    /// When this process took over.
    pub leads_since: Timestamp,
    /// The process is about to stop, so it must begin no create.
    pub stopping: bool,
    /// The connection that the spec names, or why it cannot be used.
    pub wanted: Result<Account, Problem>,
    /// The connection that the current run began with.
    pub held: Result<Account, Problem>,
    pub dependencies: Vec<Dependency>,
    /// Requests first.
    pub sources: Vec<Source>,
    pub workloads: Vec<(Workload, Rollout)>,
    /// For a request that has had no run: how the last builds of its spec have failed, if they have.
    pub failed: Option<Failed>,
    pub gates_behind: Vec<GateBehind>,
    /// A way from the request through its dependencies back to itself.
    pub cycle: Option<Vec<Key>>,
    pub has_dependents: bool,
    /// Its place in the queues for a slot.
    pub standing: Option<Standing>,
    /// The latest look at the current build.
    pub seen: Option<Seen>,
    /// Why there has been no newer look for a while, although the connection works.
    pub unseen_because: Option<String>,
    /// While that is blocked: the BuildApprovals that name its number, oldest first.
    pub answers: Vec<Arc<BuildApproval>>,
    /// When the build of a run that has ended last seemed to have been retried.
    pub retry_suspected_at: Option<Instant>,
    /// What this process knows of the intent in the status.
    pub create: Option<Create>,
    pub sent: Sent,
    /// The last create was refused, and the next has to wait this long.
    pub hold_off: Option<(provider::Error, Duration)>,
    /// The CRD did not take the last status that had to be stored whole.
    pub outdated_crd: Option<Problem>,
}

#[derive(Clone, Debug)]
pub(super) enum Create {
    Sending,
    Made(Arc<Build>),
    /// The provider's answer proves that nothing was made.
    Refused(provider::Error),
    /// This process wrote the intent and will never send it.
    Unsent,
    /// For this long, by the monotonic clock: since the create ended, or since another's intent was first seen.
    InDoubt(Duration),
}
