//! The calls that requests and watches both make, with their errors in the form that a condition shows.

use super::Connection;
use crate::api::{ArtifactsSpec, BuildStatus, Mirrored, Problem, reason};
use crate::followup::{self, Setback, Source};
use crate::provider::{self, Annotation, Build, BuildRef, ErrorKind, Pipeline};
use crate::transport::{Claim, Class};

impl Connection {
    pub async fn pipeline(&self, claim: &Claim, name: &str) -> Result<Pipeline, Problem> {
        self.provider.pipeline(claim, name).await.map_err(|error| {
            if error.is_final() { Problem::new(reason::PIPELINE_NOT_FOUND, error.message) } else { self.trouble(error) }
        })
    }

    /// The build as it is now; none if it is gone.
    pub async fn fetch(&self, claim: &Claim, build: &BuildRef) -> Result<Option<Build>, Problem> {
        let provider = &self.provider;
        match async { provider.confirm(claim, provider.get(claim, build).await?).await }.await {
            Ok(build) => Ok(Some(build)),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.trouble(error)),
        }
    }

    pub async fn mirror(
        &self,
        namespace: &str,
        build: &BuildStatus,
        spec: &ArtifactsSpec,
        passed: bool,
    ) -> Result<Mirrored, Setback> {
        let store = self.store(&spec.store).await.inspect_err(|_| self.metrics.mirror_attempted(false));
        let store = store.map_err(|why| Setback::Retry(Problem::new("StoreNotReady", why)))?;
        followup::mirror(self.source(&Claim::new(Class::FollowUp, namespace), build), &store, namespace, spec, passed)
            .await
    }

    pub async fn annotate(
        &self,
        namespace: &str,
        build: &BuildStatus,
        annotations: &[Annotation],
    ) -> Result<(), Setback> {
        followup::annotate(self.source(&Claim::new(Class::FollowUp, namespace), build), annotations).await
    }

    pub(super) fn source<'a>(&'a self, claim: &'a Claim, build: &'a BuildStatus) -> Source<'a> {
        Source { provider: &self.provider, claim, metrics: &self.metrics, build }
    }

    /// For a call that will be made again.
    pub fn trouble(&self, error: provider::Error) -> Problem {
        self.recheck_after(&error);
        let reason = if error.kind == ErrorKind::RateLimited { "RateLimited" } else { reason::CONNECTION_NOT_READY };
        Problem::new(reason, format!("{error}. kiteline tries again within a minute"))
    }

    /// After a 401 or a 403, checks the token soon, at a capped rate.
    pub fn recheck_after(&self, error: &provider::Error) {
        if matches!(error.kind, ErrorKind::Unauthorized | ErrorKind::Forbidden) {
            self.vitals.doubt();
        }
    }
}
