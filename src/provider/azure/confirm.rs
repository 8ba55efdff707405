//! Whether a success is one. Azure DevOps also reports it for a build whose deployment nobody approved in time.

use jiff::SignedDuration;

use super::timeline::Timeline;
use super::{AzureDevOps, convert};
use crate::azure::{self as az, ApprovalStatus};
use crate::provider::{Build, Error, ErrorKind, Provider, Result, State};
use crate::transport::Claim;

/// For how long after a build's end a missing timeline is taken to be late. Some builds never have one.
const TIMELINE_LAG: SignedDuration = SignedDuration::from_secs(30);

impl AzureDevOps {
    pub(super) async fn settle(&self, claim: &Claim, mut build: Build) -> Result<Build> {
        if build.state != State::Unconfirmed {
            return Ok(build);
        }
        let (client, id) = (self.client.with_claim(claim), build.reference.number);
        let records = client.timeline(id).await?;
        let unapproved = if records.is_empty() {
            self.unapproved_without_timeline(claim, &build).await?
        } else {
            self.unapproved_in(&Timeline::new(&records), claim, &build).await?
        };
        build.state = convert::confirmed(&build.state_text, unapproved);
        convert::add_meta_data(&mut build.meta_data, client.properties(id).await?);
        Ok(build)
    }

    async fn unapproved_in(&self, timeline: &Timeline<'_>, claim: &Claim, build: &Build) -> Result<bool> {
        let id = build.reference.number;
        // The timeline of a stage that runs again no longer tells how it ended before, and the build can read as it
        // did for a while.
        if timeline.awaits_approval()
            || (timeline.belies_success() && self.fetch(claim, id).await?.finished_at != build.finished_at)
        {
            return Err(not_yet(id, "has been started again"));
        }
        Ok(timeline.skipped_unapproved())
    }

    /// Asks the approvals that the build was seen to wait for.
    async fn unapproved_without_timeline(&self, claim: &Claim, build: &Build) -> Result<bool> {
        let (client, id) = (self.client.with_claim(claim), build.reference.number);
        if build.finished_at.is_some_and(|end| self.now().duration_since(end) < TIMELINE_LAG) {
            return Err(not_yet(id, "has no timeline yet"));
        }
        for approval in self.gates.ever_pending(id) {
            match client.approval(&approval).await.map(|approval| approval.status) {
                Ok(ApprovalStatus::Approved) => {}
                Ok(ApprovalStatus::Pending) => return Err(not_yet(id, "still waits for an approval")),
                Ok(_) | Err(az::Error::NotFound(_)) => return Ok(true),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(false)
    }
}

fn not_yet(build: u64, why: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("build {build} {why}"))
}
