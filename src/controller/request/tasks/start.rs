//! The calls around a create: what has to be known before it, and the search for its build afterwards.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::{Intent, Problem};
use crate::controller::connection::EarlierBuild;
use crate::controller::tasks::{Call, Caller};
use crate::provider::{Build, BuildRef, ErrorKind, Inputs, Pipeline, SameBuild, Search};
use crate::transport::{Class, Permit};
use jiff::Timestamp;

/// Finds the newest build of any request of this name, near this pipeline.
#[derive(Clone, Debug, PartialEq)]
pub struct FindLatest(pub String);

impl Call for FindLatest {
    type Output = Search;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { runner, connection, claim }: &Caller) -> Result<Search, Problem> {
        let (provider, is_taken) = (&connection.provider, |id: &str| connection.tracker.has_request_for(id));
        let search = match provider.find_latest_near(claim, &runner.identity(), &self.0, &is_taken).await {
            Ok(Search::Found(build)) => provider.confirm(claim, *build).await.map(|build| Search::Found(build.into())),
            Err(error) if error.kind == ErrorKind::Rejected => Ok(Search::CannotTell(error.message)),
            other => other,
        };
        search.map_err(|error| connection.problem(error))
    }
}

/// Lists the builds that requests of this name made in a pipeline before this process took over.
#[derive(Clone, Debug, PartialEq)]
pub struct ListEarlier {
    pub pipeline: String,
    /// By the cluster's clock.
    pub object_created_at: Timestamp,
    /// When the build in the status was created.
    pub after: Option<Timestamp>,
}

impl Call for ListEarlier {
    type Output = Vec<EarlierBuild>;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { runner, connection, claim }: &Caller) -> Result<Self::Output, Problem> {
        let (provider, identity) = (&*connection.provider, runner.identity());
        let born = provider.now().checked_sub(Timestamp::now().duration_since(self.object_created_at));
        let since = born.unwrap_or_default().max(self.after.unwrap_or_default());
        let is_taken = |id: &str| connection.tracker.has_request_for(id);
        let listed = connection.earlier_builds.of(provider, claim, (&self.pipeline, &identity), since, is_taken).await;
        // If the pipeline is gone, the create says so.
        Ok(connection.settle(listed)?.unwrap_or_default())
    }
}

/// Finds the builds of the namespace that could stand in for a new one.
#[derive(Clone, Debug, PartialEq)]
pub struct FindSame(pub SameBuild);

impl Call for FindSame {
    type Output = Vec<Arc<Build>>;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<Self::Output, Problem> {
        let found = connection.settle(connection.provider.find_same(claim, &self.0).await)?;
        Ok(found.into_iter().flatten().map(Arc::new).collect())
    }
}

/// Reads a build of which a list has shown something, since lists lag. The output is none if it is gone.
#[derive(Clone, Debug, PartialEq)]
pub struct Verify {
    pub build: BuildRef,
    /// When it was listed. Each sighting gets a read of its own.
    pub listed_at: Instant,
}

impl Call for Verify {
    type Output = Option<Arc<Build>>;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<Self::Output, Problem> {
        Ok(connection.fetch(claim, &self.build).await?.map(Arc::new))
    }
}

/// Reads what a build was made with. The output is none if the provider will not tell.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadBuildInputs(pub BuildRef);

impl Call for ReadBuildInputs {
    type Output = Option<Inputs>;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<Self::Output, Problem> {
        Ok(connection.settle(connection.provider.inputs(claim, &self.0).await)?.ok())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WasPushed {
    pub pipeline: Pipeline,
    pub branch: String,
    pub commit: String,
}

impl Call for WasPushed {
    type Output = bool;
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<bool, Problem> {
        let found = connection.provider.was_pushed(claim, &self.pipeline, &self.branch, &self.commit).await;
        found.map_err(|error| connection.problem(error))
    }
}

/// Waits for a turn in the budget to send a create. A marker is drawn with it, because each is good for one create.
#[derive(Clone, Debug, PartialEq)]
pub struct AcquirePermit;

/// An output can be copied, but its permit is spent only once.
pub type SharedPermit = Arc<Mutex<Option<Permit>>>;

impl Call for AcquirePermit {
    type Output = (SharedPermit, String);
    const CLASS: Class = Class::Create;

    async fn call(self, caller: &Caller) -> Result<Self::Output, Problem> {
        let permit = caller.connection.provider.permit_to_create(&caller.claim).await;
        // Keyed by the operating system, unlike a time-seeded generator, which two replicas could share.
        let random = RandomState::new();
        let marker = format!("{:016x}{:016x}", random.hash_one(0_u8), random.hash_one(1_u8));
        Ok((Arc::new(Mutex::new(Some(permit))), marker))
    }
}

/// Searches for the build of a create in doubt. A search `is_late` if it begins after the settle time.
#[derive(Clone, Debug, PartialEq)]
pub struct FindMarker {
    pub intent: Intent,
    pub is_late: bool,
}

impl Call for FindMarker {
    type Output = Search;
    /// A create in doubt holds a slot and maybe a deletion, so it goes before new creates.
    const CLASS: Class = Class::Cancel;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<Search, Problem> {
        let Intent { pipeline, marker, at } = &self.intent;
        let found = connection.settle(connection.provider.find_marker(claim, pipeline, marker, *at).await)?;
        Ok(found.unwrap_or_else(|refusal| Search::CannotTell(refusal.message)))
    }
}

/// The same for a create that has been given up.
#[derive(Clone, Debug, PartialEq)]
pub struct SearchAgain(pub Intent);

impl Call for SearchAgain {
    type Output = Search;
    const CLASS: Class = Class::FollowUp;

    async fn call(self, caller: &Caller) -> Result<Search, Problem> {
        let search = FindMarker { intent: self.0, is_late: true }.call(caller).await?;
        if let Search::Found(build) = &search {
            caller.connection.tracker.found_orphan(build);
        }
        Ok(search)
    }
}

/// Waits until the tracker's lists show that build. It makes no request of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct AwaitOrphan(pub Intent);

impl Call for AwaitOrphan {
    type Output = Option<Arc<Build>>;
    const CLASS: Class = Class::FollowUp;

    async fn call(self, Caller { runner, connection, .. }: &Caller) -> Result<Self::Output, Problem> {
        let _listed = connection.tracker.keep_listing(&self.0.pipeline);
        Ok(connection.tracker.await_orphan(&self.0.marker, &runner.identity(), self.0.at).await)
    }
}
