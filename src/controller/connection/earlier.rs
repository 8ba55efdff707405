//! The builds that requests made before this process took over. No status may know of them, if etcd has
//! been restored since. All requests of a pipeline share one list.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::provider::{Build, BuildRef, Provider, Query, Result, Stamp, Which};
use crate::transport::Claim;

/// At 100 builds each.
const MOST_PAGES: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EarlierBuild {
    pub id: String,
    pub number: u64,
    pub created_at: Timestamp,
    /// None if it will show only later.
    pub stamp: Option<Stamp>,
}

impl EarlierBuild {
    /// None unless a request may have made it.
    pub fn of(build: Build) -> Option<Self> {
        let Build { reference: BuildRef { id, number, .. }, created_at, stamp, stamp_is_due, .. } = build;
        (stamp.is_some() || stamp_is_due).then_some(Self { id, number, created_at, stamp })
    }
}

/// By pipeline.
#[derive(Default)]
pub(crate) struct EarlierBuilds(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Listed>>>>);

#[derive(Default)]
struct Listed {
    since: Option<Timestamp>,
    /// Newest first.
    builds: Vec<EarlierBuild>,
}

impl EarlierBuilds {
    /// Those that are or may be of one identity in one pipeline, newest first, back to `since` at least. `is_taken` tells by
    /// its id whether a request follows a build, which is then not one without a status.
    pub async fn of(
        &self,
        provider: &dyn Provider,
        claim: &Claim,
        (pipeline, identity): (&str, &str),
        since: Timestamp,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Vec<EarlierBuild>> {
        let listed = self.0.lock().entry(pipeline.into()).or_default().clone();
        let mut listed = listed.lock().await;
        let is_open = |build: &EarlierBuild| build.stamp.is_none() && build.created_at >= since && !is_taken(&build.id);
        if listed.since.is_none_or(|listed| listed > since) || listed.builds.iter().any(is_open) {
            // Twice as far back, so that requests of ever greater age do not each need a list.
            let since = since.checked_sub(provider.now().duration_since(since).abs()).unwrap_or(since);
            let since = since.max(Timestamp::UNIX_EPOCH);
            *listed = Listed { since: Some(since), builds: list(provider, claim, pipeline, since).await? };
        }
        let may_be_its_own = |build: &&EarlierBuild| {
            build.stamp.as_ref().map_or_else(|| is_open(build), |stamp| stamp.identity == identity)
        };
        Ok(listed.builds.iter().filter(may_be_its_own).cloned().collect())
    }
}

async fn list(provider: &dyn Provider, claim: &Claim, pipeline: &str, since: Timestamp) -> Result<Vec<EarlierBuild>> {
    let query = Query {
        which: Which::CreatedSince(since),
        pipeline: Some(pipeline.into()),
        only_of_requests: true,
        ..Query::default()
    };
    let (mut builds, mut after) = (Vec::new(), None);
    for _ in 0..MOST_PAGES {
        let page = provider.list(claim, &query, after.as_ref()).await?;
        builds.extend(page.builds.into_iter().filter_map(EarlierBuild::of));
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    Ok(builds)
}
