//! The objects of one kind, kept current by a watch.
//!
//! kube's reflector keeps decoded objects, lags behind our own writes and reports no deletions after a relist. This
//! keeps each object as JSON, a quarter of the size, so that one which does not decode also harms only itself.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use parking_lot::RwLock;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::api::Key;

/// Small pages keep a list's peak memory low.
const PAGE_SIZE: u32 = 200;
/// Only a person can end a refusal, so there is no hurry.
const WAIT_AFTER_REFUSAL: Duration = Duration::from_secs(5);
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) trait Stored: Resource<DynamicType = ()> + DeserializeOwned + 'static {}
impl<K: Resource<DynamicType = ()> + DeserializeOwned + 'static> Stored for K {}

/// An object that does not decode, as after a downgrade of the operator.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub meta: ObjectMeta,
    pub error: String,
}

struct Entry {
    version: u64,
    json: Arc<[u8]>,
}

pub(crate) struct Cache<K> {
    entries: RwLock<HashMap<Key, Entry>>,
    /// The namespaces that were refused at the start, until their first list is whole.
    unlisted: RwLock<HashSet<String>>,
    on_change: Box<dyn Fn(&Key) + Send + Sync>,
    kind: PhantomData<fn() -> K>,
}

impl<K: Stored> Cache<K> {
    /// Lists the objects in `namespaces` (none: the whole cluster) and goes on watching them. `on_change` is called
    /// for each object that appears, changes or goes, once the cache shows that. A namespace that may not be listed is
    /// not waited for: see [`Cache::has_listed`].
    pub async fn start(
        client: &Client,
        namespaces: &[String],
        on_change: impl Fn(&Key) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (entries, unlisted) = Default::default();
        let cache = Arc::new(Self { entries, unlisted, on_change: Box::new(on_change), kind: PhantomData });
        let scopes = if namespaces.is_empty() { vec![None] } else { namespaces.iter().cloned().map(Some).collect() };
        let listed = scopes.into_iter().map(|namespace| {
            let (done, listed) = oneshot::channel();
            tokio::spawn(cache.clone().watch(client.clone(), namespace, done));
            listed
        });
        futures::future::join_all(listed).await;
        cache
    }

    pub fn has_listed(&self, namespace: &str) -> bool {
        !self.unlisted.read().contains(namespace)
    }

    pub fn get(&self, key: &Key) -> Option<Result<K, Box<Unreadable>>> {
        let json = self.entries.read().get(key)?.json.clone();
        Some(decode(&json))
    }

    pub(super) fn status_as_json(&self, key: &Key) -> Option<serde_json::Value> {
        let json = self.entries.read().get(key)?.json.clone();
        serde_json::from_slice::<serde_json::Value>(&json).ok()?.get_mut("status").map(serde_json::Value::take)
    }

    /// Every object's key, the least recently written first.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys: Vec<_> = self.entries.read().iter().map(|(key, entry)| (entry.version, key.clone())).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Takes in the reply to our own write, so that the next reconcile cannot see what came before it.
    pub(super) fn written(&self, object: DynamicObject) {
        self.put(object, |held, new| held.is_some_and(|held| held < new));
    }

    async fn watch(self: Arc<Self>, client: Client, namespace: Option<String>, listed: oneshot::Sender<()>) {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = watcher(dynamic_api::<K>(client, namespace.as_deref()), config).default_backoff().boxed();
        let mut listed = Some(listed);
        let mut in_list = HashSet::new();
        let mut is_refused = false;
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(object)) => {
                    self.put(object, |held, new| held.is_none_or(|held| held < new));
                }
                Ok(watcher::Event::Delete(object)) => self.remove(&Key::of(&object.metadata)),
                Ok(watcher::Event::Init) => in_list.clear(),
                // A list overrules the cache: versions go back when etcd is restored from a backup.
                Ok(watcher::Event::InitApply(object)) => {
                    in_list.insert(self.put(object, |held, new| held != Some(new)));
                }
                Ok(watcher::Event::InitDone) => {
                    self.remove_all_but(&std::mem::take(&mut in_list), namespace.as_deref());
                    namespace.as_ref().map(|namespace| self.unlisted.write().remove(namespace));
                    listed.take().map(|listed| listed.send(()));
                    is_refused = false;
                }
                Err(error)
                    if is_forbidden(&error)
                        && let Some(namespace) = &namespace =>
                {
                    if !std::mem::replace(&mut is_refused, true) {
                        tracing::warn!(kind = %K::kind(&()), namespace, %error, "may not watch; trying until it may");
                    }
                    if let Some(listed) = listed.take() {
                        self.unlisted.write().insert(namespace.clone());
                        listed.send(()).ok();
                    }
                    tokio::time::sleep(WAIT_AFTER_REFUSAL).await;
                }
                Err(error) => tracing::warn!(kind = %K::kind(&()), %error, "cannot watch; trying again"),
            }
        }
    }

    fn put(&self, mut object: DynamicObject, replaces: impl Fn(Option<u64>, u64) -> bool) -> Key {
        let key = Key::of(&object.metadata);
        let version = object.metadata.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0);
        let wanted = |entries: &HashMap<Key, Entry>| replaces(entries.get(&key).map(|held| held.version), version);
        if !wanted(&self.entries.read()) {
            return key;
        }
        object.metadata.managed_fields = None;
        object.metadata.annotations.as_mut().map(|annotations| annotations.remove(LAST_APPLIED));
        let json = serde_json::to_vec(&object).unwrap_or_default().into();
        let mut entries = self.entries.write();
        if wanted(&entries) {
            // Hand out the key that is held, so that all indexes share its strings.
            let key = entries.get_key_value(&key).map_or(&key, |(held, _)| held).clone();
            entries.insert(key.clone(), Entry { version, json });
            drop(entries);
            (self.on_change)(&key);
        }
        key
    }

    fn remove(&self, key: &Key) {
        self.entries.write().remove(key);
        (self.on_change)(key);
    }

    fn remove_all_but(&self, listed: &HashSet<Key>, namespace: Option<&str>) {
        let is_gone = |key: &&Key| namespace.is_none_or(|only| *key.namespace == *only) && !listed.contains(key);
        let gone: Vec<_> = self.entries.read().keys().filter(is_gone).cloned().collect();
        gone.iter().for_each(|key| self.remove(key));
    }
}

fn is_forbidden(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let (InitialListFailed(kube::Error::Api(status))
    | WatchStartFailed(kube::Error::Api(status))
    | WatchFailed(kube::Error::Api(status))
    | WatchError(status)) = error
    else {
        return false;
    };
    status.code == 403
}

pub(super) fn dynamic_api<K: Stored>(client: Client, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::erase::<K>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    }
}

fn decode<K: Stored>(json: &[u8]) -> Result<K, Box<Unreadable>> {
    #[derive(Default, Deserialize)]
    struct OnlyMeta {
        metadata: ObjectMeta,
    }
    serde_json::from_slice(json).map_err(|error| {
        let meta = serde_json::from_slice::<OnlyMeta>(json).unwrap_or_default().metadata;
        Box::new(Unreadable { meta, error: error.to_string() })
    })
}
