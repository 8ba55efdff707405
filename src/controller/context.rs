//! What the controllers share: the caches, the connections, and the ways to wake an object.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::answers::Answers;
use super::connection::{Connection, Connections};
use super::gates::Gates;
use super::graph::Graph;
use super::runtime::{Cache, Events, Queue, Runtime};
use super::settings::Settings;
use crate::api::{BuildRequest, BuildWatch, ConnectionRef, Key, Owner, Problem, Reason};

pub(super) struct Context {
    pub runtime: Runtime,
    pub cluster: String,
    pub give_up_after: Duration,
    /// When this process took over.
    pub leads_since: Timestamp,
    pub connections: Connections,
    pub requests: Arc<Cache<BuildRequest>>,
    pub watches: Arc<Cache<BuildWatch>>,
    pub wakers: Arc<Wakers>,
    pub gates: Gates,
    pub answers: Mutex<Answers>,
    /// The namespaces that could not be listed at the start. Nothing in them is decided on until all of it is known.
    pub unserved: Mutex<HashSet<String>>,
    /// Creates whose result is not in a status yet. Closed when the process is about to stop.
    pub creates: TaskTracker,
}

impl Context {
    pub async fn start(settings: Settings, cluster: String) -> Self {
        let Settings { client, watch_namespaces, give_up_after, metrics, leadership, .. } = settings.clone();
        let runtime = Runtime { events: Events::start(client.clone()), client, leadership, metrics };
        let wakers = Arc::new(Wakers::default());
        let on_change = |owner: fn(Key) -> Owner| {
            let wakers = wakers.clone();
            move |key: &Key| wakers.changed(&owner(key.clone()))
        };
        let (requests, watches) = tokio::join!(
            Cache::start(&runtime.client, &watch_namespaces, on_change(Owner::Request)),
            Cache::start(&runtime.client, &watch_namespaces, on_change(Owner::Watch)),
        );
        let wake_users = {
            let (wakers, requests, watches) = (wakers.clone(), requests.clone(), watches.clone());
            // Connections seldom change and an idle reconcile is cheap, so there is no index of who uses which.
            Arc::new(move |only: Option<&str>| {
                let owners =
                    requests.keys().into_iter().map(Owner::Request).chain(watches.keys().into_iter().map(Owner::Watch));
                owners
                    .filter(|owner| only.is_none_or(|only| *owner.key().namespace == *only))
                    .for_each(|owner| wakers.wake(&owner));
            })
        };
        let (for_tracker, for_gates) = (wakers.clone(), wakers.clone());
        let wake = Arc::new(move |owner: &Owner| for_tracker.wake(owner));
        let connections = Connections::start(settings, &runtime, wake_users, wake).await;
        let gates = Gates::new(move |watch| for_gates.wake_dependents(&Owner::Watch(watch.clone())));
        let (answers, unserved, creates) = Default::default();
        let context = Self {
            runtime,
            cluster,
            give_up_after,
            leads_since: Timestamp::now(),
            connections,
            requests,
            watches,
            wakers,
            gates,
            answers,
            unserved,
            creates,
        };
        context.unserved.lock().extend(watch_namespaces.into_iter().filter(|namespace| !context.has_listed(namespace)));
        context
    }

    pub fn has_listed(&self, namespace: &str) -> bool {
        self.requests.has_listed(namespace)
            && self.watches.has_listed(namespace)
            && self.connections.has_listed(namespace)
    }

    pub fn serves(&self, key: &Key) -> bool {
        !self.unserved.lock().contains(&*key.namespace)
    }

    /// `<cluster>/<namespace>/<name>`: how the stamp of a build names an object.
    pub fn identity(&self, key: &Key) -> String {
        format!("{}/{key}", self.cluster)
    }

    /// The connection that the object `key` means by `reference`, as long as it still points to `account`.
    pub fn connection(
        &self,
        key: &Key,
        reference: &ConnectionRef,
        account: Option<&str>,
    ) -> Result<Arc<Connection>, String> {
        let connection = self.connections.get(reference, &key.namespace)?;
        match account.filter(|account| *account != connection.account) {
            Some(account) => {
                Err(format!("{reference} no longer points to {account}, where this run's build is. Point it back"))
            }
            None => Ok(connection),
        }
    }

    /// A number that moves whenever that connection changes, comes or goes.
    pub fn revision(&self, key: &Key, reference: &ConnectionRef) -> u64 {
        self.connections.get(reference, &key.namespace).map_or(0, |connection| connection.state().revision + 1)
    }

    /// Wakes the approvals that name a build of this number, in the namespace of `request`.
    pub fn wake_answers(&self, request: &Key, build: u64) {
        let answers = self.answers.lock().to(request, build);
        answers.iter().for_each(|answer| self.wakers.approvals.wake(&Key::of(&answer.metadata)));
    }

    pub fn check_leadership(&self) -> Result<(), Problem> {
        let lost = || Problem::new(Reason::Preparing, "This process is no longer the leader");
        self.runtime.leadership.holds().then_some(()).ok_or_else(lost)
    }
}

#[derive(Default)]
pub(super) struct Wakers {
    pub requests: Arc<Queue>,
    pub watches: Arc<Queue>,
    pub approvals: Arc<Queue>,
    pub graph: Mutex<Graph>,
}

impl Wakers {
    pub fn wake(&self, owner: &Owner) {
        match owner {
            Owner::Request(key) => self.requests.wake(key),
            Owner::Watch(key) => self.watches.wake(key),
        }
    }

    fn changed(&self, owner: &Owner) {
        self.wake(owner);
        self.wake_dependents(owner);
    }

    fn wake_dependents(&self, of: &Owner) {
        self.graph.lock().dependents(of).for_each(|key| self.requests.wake(key));
    }
}
