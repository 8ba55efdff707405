//! Which [`Connection`] stands behind each name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::RwLock;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::handle::{Common, Connection};
use super::health::Findings;
use super::health_check;
use super::names::{is_shared, reference_to};
use super::state::SharedState;
use super::stores::PrunedStore;
use super::target::Target;
use crate::api::{AccessRule, ConnectionSpec, Key, Problem};
use crate::controller::runtime::{Cache, Queue};
use crate::controller::settings::Settings;
use crate::followup::Archive;
use crate::metrics::ConnectionMetrics;
use crate::tracker::Wake;

/// Called whenever a connection's state or grants may have changed, for one namespace or, with None, for all.
pub type OnChange = Arc<dyn Fn(Option<&str>) + Send + Sync>;
/// The spec of either kind, and the access rules that only a ClusterBuildConnection has.
pub(super) type Definition = (ConnectionSpec, Option<Vec<AccessRule>>);

/// Only the reconcile of a key changes its entry, and no callback runs under the lock.
pub(super) struct Registry {
    common: Common,
    entries: Arc<RwLock<HashMap<Key, Entry>>>,
    /// For BuildConnections, and for ClusterBuildConnections.
    queues: [Arc<Queue>; 2],
    on_change: OnChange,
}

struct Entry {
    uid: Option<String>,
    generation: Option<i64>,
    connection: Result<Arc<Connection>, Problem>,
    health_check: Option<AbortOnDropHandle<()>>,
    deleted_at: Option<Instant>,
    /// Keeps the metric "not ready" exported for an object that gives no usable connection.
    _down: Option<ConnectionMetrics>,
}

impl Registry {
    pub async fn start(settings: Settings, on_change: OnChange, wake: Wake) -> Arc<Self> {
        let entries = Arc::<RwLock<HashMap<Key, Entry>>>::default();
        let relabelled = {
            let (entries, on_change) = (entries.clone(), on_change.clone());
            move |namespace: &Key| {
                let access = |entry: &Entry| entry.connection.as_ref().ok()?.shared.access();
                let is_affected = entries.read().values().filter_map(access).any(|access| access.uses_labels());
                if is_affected {
                    on_change(Some(&namespace.name));
                }
            }
        };
        let namespaces = Cache::start(&settings.client, &[], relabelled).await;
        let archive = OptionFuture::from(settings.memory.clone().map(Archive::start)).await;
        let common = Common { settings, archive, namespaces, wake, budgets: Default::default() };
        Arc::new(Self { common, entries, queues: Default::default(), on_change })
    }

    pub fn queue(&self, is_shared: bool) -> &Arc<Queue> {
        &self.queues[usize::from(is_shared)]
    }

    pub fn get(&self, key: &Key) -> Result<Arc<Connection>, String> {
        match self.entries.read().get(key).map(|entry| &entry.connection) {
            Some(Ok(connection)) => Ok(connection.clone()),
            Some(Err(problem)) => Err(format!("{} cannot be used: {}", reference_to(key), problem.message)),
            None if is_shared(key) => Err(format!(
                "{} does not exist. Ask the platform team to create it, or name another in spec.connectionRef",
                reference_to(key)
            )),
            None => Err(format!(
                "{} does not exist in namespace {}. Create it, or name another in spec.connectionRef",
                reference_to(key),
                key.namespace
            )),
        }
    }

    /// The stores that have a `retention`, of the connections that are usable and not deleted.
    pub fn pruned_stores(&self) -> Vec<PrunedStore> {
        let mut stores = Vec::new();
        for (key, entry) in self.entries.read().iter().filter(|(_, entry)| entry.deleted_at.is_none()) {
            let Ok(spec) = entry.connection.as_ref().map(|connection| connection.shared.spec()) else { continue };
            stores.extend(spec.stores.iter().filter(|store| store.retention.is_some()).map(|store| PrunedStore {
                connection: reference_to(key),
                namespace: (!is_shared(key)).then(|| key.namespace.to_string()),
                uid: entry.uid.clone(),
                spec: store.clone(),
            }));
        }
        stores
    }

    pub fn knows(&self, key: &Key) -> bool {
        self.entries.read().contains_key(key)
    }

    /// Brings the entry in line with the object. Returns what to report, or none until this generation has been checked.
    pub fn define(&self, key: &Key, meta: &ObjectMeta, definition: Result<Definition, Problem>) -> Option<Findings> {
        let (mut known, mut same_object) = (None, false);
        if let Some(entry) = self.entries.write().get_mut(key) {
            same_object = entry.uid == meta.uid;
            if entry.health_check.is_some() && same_object && entry.generation == meta.generation && definition.is_ok()
            {
                return entry.findings();
            }
            // The health check of the old spec must not report on the new one.
            (known, entry.health_check) = (Some(entry.connection.clone()), None);
        }
        let reusable = known.clone().and_then(Result::ok);
        let connection = definition.and_then(|definition| self.connect(key, definition, reusable, same_object));
        let changed = connection.is_ok() || known.and_then(Result::err).as_ref() != connection.as_ref().err();
        let health_check = connection.as_ref().ok().map(health_check::spawn);
        let down = connection.is_err().then(|| self.common.settings.metrics.connection(&key.to_string()));
        down.iter().for_each(|metrics| metrics.ready(false));
        let (uid, generation) = (meta.uid.clone(), meta.generation);
        let entry = Entry { uid, generation, connection, health_check, deleted_at: None, _down: down };
        let findings = entry.findings();
        self.entries.write().insert(key.clone(), entry);
        if changed {
            announce(&self.on_change, key);
        }
        findings
    }

    /// The object is gone. Its connection stays for a while, so that builds can still be cancelled when a whole
    /// namespace is deleted. Tells when to call again.
    pub fn retire(&self, key: &Key) -> Option<Duration> {
        let mut entries = self.entries.write();
        let entry = entries.get_mut(key)?;
        entry.health_check = None;
        let gone_for = entry.deleted_at.get_or_insert_with(Instant::now).elapsed();
        let left = self.common.settings.give_up_after.saturating_sub(gone_for);
        let staying = entry.connection.clone().ok().filter(|_| !left.is_zero());
        if staying.is_none() {
            entries.remove(key);
        }
        drop(entries);
        match &staying {
            Some(connection) => connection.shared.delete(),
            None => announce(&self.on_change, key),
        }
        staying.map(|_| left)
    }

    /// Keeps the connection that is there, with its budget and tracker, as long as it is to the same account.
    fn connect(
        &self,
        key: &Key,
        (spec, access): Definition,
        known: Option<Arc<Connection>>,
        same_object: bool,
    ) -> Result<Arc<Connection>, Problem> {
        let target = Target::of(&spec)?;
        target.check(&self.common.settings.allowed_urls, is_shared(key))?;
        let access = access.map(|rules| target.access(&key.name, rules));
        let connection = match known.filter(|known| known.target == target) {
            Some(known) => known,
            None => Arc::new(Connection::new(&self.common, key, target, self.new_state(key, &spec))?),
        };
        connection.configure(spec, access, same_object);
        Ok(connection)
    }

    fn new_state(&self, key: &Key, spec: &ConnectionSpec) -> Arc<SharedState> {
        let metrics = self.common.settings.metrics.connection(&key.to_string());
        let (key, queue, on_change) = (key.clone(), self.queue(is_shared(key)).clone(), self.on_change.clone());
        Arc::new(SharedState::new(reference_to(&key), spec, metrics, move |state_changed| {
            queue.wake(&key);
            if state_changed {
                announce(&on_change, &key);
            }
        }))
    }
}

impl Entry {
    fn findings(&self) -> Option<Findings> {
        match &self.connection {
            Ok(connection) => {
                Some(Findings { receivers: connection.receivers.health(), ..connection.shared.findings()? })
            }
            Err(problem) => Some(Findings { problem: Some(problem.clone()), ..Findings::default() }),
        }
    }
}

fn announce(on_change: &OnChange, key: &Key) {
    on_change((!is_shared(key)).then_some(&key.namespace));
}
