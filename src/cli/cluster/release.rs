//! `kiteline release`.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::calls::{Cluster, UnknownKind, ask, http_status};
use super::scope::Scope;
use crate::api::{BuildRequest, BuildWatch, FINALIZER};
use crate::cli::output;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// List what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    scope: Scope,
}

impl Args {
    /// One object that cannot be released does not stop the others, nor does a closed pipe.
    pub(super) async fn run(self) -> Result<()> {
        let cluster = self.scope.connect().await?;
        let (mut released, mut failed, mut printed) = (0_usize, 0_usize, Ok(()));
        for resource in [ApiResource::erase::<BuildRequest>(&()), ApiResource::erase::<BuildWatch>(&())] {
            let objects = match cluster.list(&resource, ListParams::default()).await {
                // Halfway through `kubectl delete -f crds/`, only the kinds that finalizers hold are left.
                Err(error) if error.is::<UnknownKind>() => Vec::new(),
                listed => listed?,
            };
            for object in objects {
                let Some(index) = object.finalizers().iter().position(|name| name == FINALIZER) else { continue };
                let name =
                    format!("{} {}/{}", resource.kind, object.namespace().unwrap_or_default(), object.name_any());
                match self.release(&cluster, &resource, &object, index).await {
                    Err(error) if http_status(&error) != Some(404) && !error.is::<UnknownKind>() => {
                        failed += 1;
                        output::note(format_args!("kiteline: cannot release {name}: {error:#}"));
                    }
                    _ => {
                        released += 1;
                        let url = object.data.pointer("/status/build/url").and_then(Value::as_str);
                        let build =
                            url.map(|url| format!(", with the build {}", output::cell(url))).unwrap_or_default();
                        printed = printed.and_then(|()| output::line(format_args!("{name}{build}")));
                    }
                }
            }
        }
        let verb = if self.dry_run { "Would release" } else { "Released" };
        let place =
            if cluster.namespace.is_some() { cluster.place() + "; -A covers all" } else { "in all namespaces".into() };
        output::note(format_args!(
            "{verb} {released} {place}. No build is cancelled. A running operator puts its finalizers back"
        ));
        ensure!(failed == 0, "{failed} could not be released; run it again");
        printed
    }

    async fn release(
        &self,
        cluster: &Cluster,
        resource: &ApiResource,
        object: &DynamicObject,
        index: usize,
    ) -> Result<()> {
        // The test keeps it from removing another's finalizer, should the list have changed.
        let path = format!("/metadata/finalizers/{index}");
        let operations = json!([{"op": "test", "path": path, "value": FINALIZER}, {"op": "remove", "path": path}]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations)?);
        let params = PatchParams { dry_run: self.dry_run, ..PatchParams::default() };
        let api = cluster.api(resource, object.metadata.namespace.as_deref());
        ask(api.patch(&object.name_any(), &params, &patch)).await.map(drop)
    }
}
