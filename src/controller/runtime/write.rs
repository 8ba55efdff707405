//! Writes to our own objects. Each is fenced by the `resourceVersion` that the decision was made on.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::{Value, json};

use super::cache::dynamic_api;
use super::{Cache, Stored};
use crate::api::{FINALIZER, has_finalizer, to_json};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Whether this process may act right now. With leader election, it is false once the Lease may have passed on.
#[derive(Clone)]
pub(crate) struct Mandate(Arc<dyn Fn() -> bool + Send + Sync>);

impl Mandate {
    pub fn new(holds: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(holds))
    }

    pub fn holds(&self) -> bool {
        (self.0)()
    }
}

/// After any of these, the write may still have happened: a conflict can be our own write, sent twice.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    #[error("the object has changed or is gone")]
    Outdated,
    #[error("this process is not the leader")]
    NoMandate,
    #[error("{0}")]
    Failed(String),
}

pub(crate) struct Writer<K> {
    client: Client,
    pub(super) cache: Arc<Cache<K>>,
    mandate: Mandate,
}

impl<K: Stored> Writer<K> {
    pub fn new(client: Client, cache: Arc<Cache<K>>, mandate: Mandate) -> Self {
        Self { client, cache, mandate }
    }

    /// Replaces the whole status, and moves `meta` to the new version.
    pub async fn status(&self, meta: &mut ObjectMeta, status: &impl Serialize) -> Result<(), WriteError> {
        self.patch(meta, Some("status"), "/status", to_json(status)).await
    }

    /// Adds or removes our finalizer, if need be, and leaves all others alone.
    pub async fn finalizer(&self, meta: &mut ObjectMeta, on: bool) -> Result<(), WriteError> {
        // The API server refuses a new finalizer on an object that is being deleted.
        if has_finalizer(meta) == on || on && meta.deletion_timestamp.is_some() {
            return Ok(());
        }
        let mut finalizers = meta.finalizers.clone().unwrap_or_default();
        finalizers.retain(|name| name != FINALIZER);
        finalizers.extend(on.then(|| FINALIZER.into()));
        self.patch(meta, None, "/metadata/finalizers", json!(finalizers)).await
    }

    pub async fn delete(&self, meta: &ObjectMeta) -> Result<(), WriteError> {
        let unchanged = Preconditions { uid: meta.uid.clone(), resource_version: meta.resource_version.clone() };
        let params = DeleteParams::background().preconditions(unchanged);
        self.send(self.api(meta).delete(meta.name.as_deref().unwrap_or_default(), &params)).await.map(drop)
    }

    async fn patch(
        &self,
        meta: &mut ObjectMeta,
        part: Option<&str>,
        path: &str,
        value: Value,
    ) -> Result<(), WriteError> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": meta.resource_version},
            {"op": "add", "path": path, "value": value},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(failed)?);
        let params = PatchParams { field_manager: Some("kiteline".into()), ..PatchParams::default() };
        let (api, name) = (self.api(meta), meta.name.as_deref().unwrap_or_default());
        let written = match part {
            Some(part) => self.send(api.patch_subresource(part, name, &params, &patch)).await?,
            None => self.send(api.patch(name, &params, &patch)).await?,
        };
        meta.resource_version.clone_from(&written.metadata.resource_version);
        meta.finalizers.clone_from(&written.metadata.finalizers);
        self.cache.written(written);
        Ok(())
    }

    fn api(&self, meta: &ObjectMeta) -> Api<DynamicObject> {
        dynamic_api::<K>(self.client.clone(), meta.namespace.as_deref())
    }

    async fn send<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, WriteError> {
        if !self.mandate.holds() {
            return Err(WriteError::NoMandate);
        }
        match tokio::time::timeout(TIMEOUT, call).await.map_err(|_| failed("the API server did not answer"))? {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Err(WriteError::Outdated),
            other => other.map_err(failed),
        }
    }
}

fn failed(error: impl ToString) -> WriteError {
    WriteError::Failed(error.to_string())
}
