//! What requests and watches hold of a connection.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use secrecy::SecretString;

use super::earlier::EarlierBuilds;
use super::memory::Memory;
use super::names::is_shared;
use super::secret::{SecretValue, Secrets};
use super::sharing::Sharing;
use super::state::{ConnectionState, SharedState};
use super::stores::Stores;
use super::target::Target;
use crate::admission::{Access, Grants};
use crate::api::{BuildStatus, ConnectionRef, ConnectionSpec, Key, Problem, Reason};
use crate::controller::runtime::Cache;
use crate::controller::settings::Settings;
use crate::followup::{Archive, Source, Store, Trust};
use crate::metrics::ConnectionMetrics;
use crate::notify::{Receivers, Surroundings};
use crate::provider::{self, Build, BuildRef, ErrorKind, Provider};
use crate::tracker::{Tracker, Wake};
use crate::transport::{self, BoxError, Claim, Credentials, Pool, TokenProvider};

/// What all connections are made with.
pub(super) struct Common {
    pub settings: Settings,
    pub archive: Option<Arc<Archive>>,
    pub namespaces: Arc<Cache<Namespace>>,
    pub wake: Wake,
    /// Holds the budgets of all connections, so that those which a provider limits together can share.
    pub budgets: Pool,
}

/// One account at a provider. It lasts through edits of the spec and new tokens.
pub(crate) struct Connection {
    pub provider: Arc<dyn Provider>,
    pub tracker: Tracker,
    pub metrics: ConnectionMetrics,
    /// A stable name of the provider, its address and the organization.
    pub account: String,
    pub(super) target: Target,
    pub(super) shared: Arc<SharedState>,
    pub(super) token: Arc<SecretValue>,
    pub(super) webhook_secret: SecretValue,
    pub(super) sharing: Sharing,
    pub memory: Option<Memory>,
    pub receivers: Receivers,
    pub earlier_builds: EarlierBuilds,
    stores: Stores,
    namespaces: Arc<Cache<Namespace>>,
}

impl Connection {
    pub(super) fn new(common: &Common, key: &Key, target: Target, shared: Arc<SharedState>) -> Result<Self, Problem> {
        let (setup, spec) = (&common.settings, shared.spec());
        let secrets = Secrets::new(&setup.client, if is_shared(key) { &setup.namespace } else { &key.namespace });
        let token = Arc::new(SecretValue::new(secrets.clone(), "token"));
        let source = Arc::new(TokenSource { token: token.clone(), shared: shared.clone() });
        let settings = transport::Settings {
            allowed_urls: setup.allowed_urls.clone(),
            observer: Some(shared.clone()),
            pool: Some(common.budgets.clone()),
            ..transport::Settings::default()
        };
        let provider = target.provider(Credentials::from_provider("the connection's Secret", source), settings)?;
        provider.budget().set_cap(spec.requests_per_minute);
        let (metrics, provider_budget) = (shared.metrics.clone(), provider.budget().clone());
        let trust = if is_shared(key) { Trust::Platform } else { Trust::Tenant(setup.allowed_urls.clone()) };
        let tracker = Tracker::spawn(provider.clone(), spec.poll_interval.0, common.wake.clone(), metrics.clone());
        let memory = common.archive.clone().map(|archive| Memory::new(archive, key, &target.name()));
        memory.clone().into_iter().for_each(|memory| memory.fill_from(&tracker, provider.clone(), shared.clone()));
        let (for_receivers, state) = (secrets.clone(), shared.clone());
        let receivers = Receivers::new(Surroundings {
            read_secret: Box::new(move |name| {
                let (secrets, name) = (for_receivers.clone(), name.to_owned());
                async move { secrets.read(&name).await }.boxed()
            }),
            allowed: (!is_shared(key)).then(|| setup.allowed_urls.clone()),
            metrics: metrics.clone(),
            on_change: Box::new(move || state.has_news()),
        });
        Ok(Self {
            memory,
            receivers,
            earlier_builds: EarlierBuilds::default(),
            tracker,
            provider,
            metrics,
            account: target.name(),
            sharing: Sharing::new(provider_budget, target.clone()),
            target,
            shared,
            token,
            webhook_secret: SecretValue::new(secrets.clone(), "webhook"),
            stores: Stores::new(secrets, trust),
            namespaces: common.namespaces.clone(),
        })
    }

    pub(super) fn configure(&self, spec: ConnectionSpec, access: Option<Access>, same_object: bool) {
        if !same_object {
            // A namespace that was made anew may belong to someone else, who must not get the old object's secrets.
            self.token.forget();
            self.webhook_secret.forget();
            self.receivers.configure(&[]);
        }
        self.receivers.configure(&spec.notifications);
        self.stores.forget();
        self.token.point_at(spec.token_secret().as_ref());
        self.webhook_secret.point_at(spec.webhook_secret_ref.as_ref());
        self.provider.budget().set_cap(spec.requests_per_minute);
        self.tracker.set_poll_interval(spec.poll_interval.0);
        self.shared.configure(spec, access, same_object);
    }

    pub fn reference(&self) -> &ConnectionRef {
        &self.shared.reference
    }

    pub fn state(&self) -> ConnectionState {
        self.shared.state()
    }

    pub fn grants(&self, namespace: &str) -> Grants {
        let Some(access) = self.shared.access() else { return Grants::all() };
        let object = access.uses_labels().then(|| self.namespaces.get(&Key::new("", namespace))?.ok()).flatten();
        access.grants(namespace, object.map(|object| object.metadata.labels.unwrap_or_default()).as_ref())
    }

    /// The build as it is now; none if it is gone.
    pub async fn fetch(&self, claim: &Claim, build: &BuildRef) -> Result<Option<Build>, Problem> {
        match async { self.provider.confirm(claim, self.provider.get(claim, build).await?).await }.await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(|error| self.problem(error)),
        }
    }

    pub fn source<'a>(&'a self, claim: &'a Claim, build: &'a BuildStatus) -> Source<'a> {
        Source { provider: &self.provider, claim, metrics: &self.metrics, build }
    }

    /// The error of a call that will be made again, as a condition shows it.
    pub fn problem(&self, error: provider::Error) -> Problem {
        self.recheck_after(&error);
        let reason =
            if error.kind == ErrorKind::RateLimited { Reason::RateLimited } else { Reason::ConnectionNotReady };
        Problem::new(reason, format!("{error}. kiteline tries again within a minute"))
    }

    /// Tells a refusal that would only recur, the inner error, from a failure that is worth another try.
    pub fn settle<T>(&self, result: provider::Result<T>) -> Result<provider::Result<T>, Problem> {
        match result {
            Err(error) if !error.is_final() => Err(self.problem(error)),
            settled => Ok(settled),
        }
    }

    /// After a 401 or a 403, checks the token soon, at a capped rate.
    pub fn recheck_after(&self, error: &provider::Error) {
        if matches!(error.kind, ErrorKind::Unauthorized | ErrorKind::Forbidden) {
            self.shared.suspect();
        }
    }

    pub async fn store(&self, name: &str) -> Result<Store, String> {
        let spec = self.shared.spec();
        let connection = &self.shared.reference;
        let Some(store) = spec.stores.iter().find(|store| store.name == name) else {
            return Err(format!(
                "{connection} has no store named {name:?}. Add it to the connection's spec.stores, \
                 or name another in artifacts.store"
            ));
        };
        self.stores.open(store).await.map_err(|why| format!("store {name} of {connection} cannot be used: {why}"))
    }
}

struct TokenSource {
    token: Arc<SecretValue>,
    shared: Arc<SharedState>,
}

#[async_trait]
impl TokenProvider for TokenSource {
    async fn token(&self) -> Result<SecretString, BoxError> {
        if let (Some(token), _) = self.token.last_good() {
            return Ok(token);
        }
        self.token.recent().await.map_err(|problem| problem.message.into())
    }

    async fn rejected(&self) {
        // The health check reports on the Secret; all that matters here is that a new token is taken up.
        drop(self.token.recent().await);
        self.shared.suspect();
    }
}
