//! The handle on a running simulator: its addresses, accounts, faults and logs. The methods for builds are in
//! `control.rs`.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    App, Call, Delivery, Error, Fault, Injected, Limits, Op, Provider, Scenario, Settings, Token, Webhook,
    azure::Azure,
    buildkite::Buildkite,
    error::WAIT_LIMIT,
    front::Front,
    github::{self, GitHub},
    model::{Identity, Meter, Pipeline, World, timestamp},
    server::{Port, Server, Thread, service},
};

/// A running simulator. It serves from a thread of its own, so it needs no runtime and a test may block.
/// Clones share it, and it stops when the last one is dropped.
#[derive(Clone)]
pub struct Sim {
    pub(crate) server: Arc<Server>,
    running: Arc<Running>,
}

struct Running {
    provider: Provider,
    url: String,
    download_url: String,
    organization: String,
    project: String,
    token: String,
    /// The API and the download host.
    ports: Mutex<[Port; 2]>,
    _thread: Thread,
}

impl std::fmt::Debug for Sim {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Sim({:?} at {})", self.provider(), self.url())
    }
}

impl Sim {
    /// Serves a scenario on two free loopback ports.
    pub fn start(provider: Provider, scenario: Scenario) -> Result<Self, Error> {
        Self::start_on(provider, scenario, (Ipv4Addr::LOCALHOST, 0).into())
    }

    /// Reads a scenario and serves it.
    pub fn from_yaml(provider: Provider, yaml: &str) -> Result<Self, Error> {
        Self::start(provider, Scenario::from_yaml(yaml)?)
    }

    /// Serves the API at this address, and downloads on a free port beside it.
    pub fn start_on(provider: Provider, scenario: Scenario, address: SocketAddr) -> Result<Self, Error> {
        let front: &'static dyn Front = match provider {
            Provider::Buildkite => &Buildkite,
            Provider::AzureDevOps => &Azure,
            Provider::GitHub => GitHub::with(&scenario.settings),
        };
        let [api, downloads] = Port::pair(address)?;
        let thread = Thread::start()?;
        let mut world = World::new(provider, scenario.origin.clone().unwrap_or(api.origin()), downloads.origin());
        world.url += front.base_path();
        scenario.fill(&mut world)?;
        let server = Server::start(front, world, scenario.seed, thread.runtime.clone());
        let running = Running {
            provider,
            url: api.origin() + front.base_path(),
            download_url: downloads.origin(),
            organization: scenario.organization,
            project: scenario.project,
            token: scenario.tokens.first().map(|token| token.token.clone()).unwrap_or_default(),
            ports: Mutex::new([api, downloads]),
            _thread: thread,
        };
        let sim = Self { server, running: Arc::new(running) };
        scenario.faults.into_iter().for_each(|fault| drop(sim.inject(fault)));
        scenario.webhooks.into_iter().try_for_each(|hook| sim.add_webhook(hook))?;
        sim.set_down(false)?;
        Ok(sim)
    }

    /// Whose API it speaks.
    pub fn provider(&self) -> Provider {
        self.running.provider
    }

    /// What stands for `https://api.buildkite.com/v2`, `https://dev.azure.com`, `https://api.github.com` or an
    /// Enterprise Server's `https://{host}/api/v3`.
    pub fn url(&self) -> &str {
        &self.running.url
    }

    /// Scheme, host and port of the API. On Azure DevOps it is also Entra's authority host.
    pub fn origin(&self) -> &str {
        self.url().trim_end_matches(self.server.front.base_path())
    }

    /// Buildkite: what stands for `https://graphql.buildkite.com/v1`.
    pub fn graphql_url(&self) -> String {
        format!("{}{}", self.origin(), crate::buildkite::graphql::PATH)
    }

    /// Scheme, host and port of the download host.
    pub fn download_url(&self) -> &str {
        &self.running.download_url
    }

    /// The organization, which on GitHub owns the repositories.
    pub fn organization(&self) -> &str {
        &self.running.organization
    }

    /// The Azure DevOps project, and the GitHub repository of a pipeline whose slug names none.
    pub fn project(&self) -> &str {
        &self.running.project
    }

    /// The scenario's first token.
    pub fn token(&self) -> &str {
        &self.running.token
    }

    /// The time on the provider's clock.
    pub fn now(&self) -> Timestamp {
        timestamp(self.server.with(|world| world.now()))
    }

    /// Changes settings, such as `sim.configure(|settings| settings.list_lag = lag)`.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.server.with(|world| world.settings.clone());
        change(&mut settings);
        self.server.with(|world| world.settings = settings);
    }

    /// Adds a pipeline, given as in a scenario, or changes the one with its slug. Running builds keep their steps.
    pub fn add_pipeline(&self, yaml: &str) -> Result<(), Error> {
        let pipeline = Pipeline::from_yaml(yaml)?;
        self.server.with(|world| {
            let mut others = world.pipelines.values().filter(|other| other.spec.slug != pipeline.slug);
            if let Some(other) = others.find(|other| Some(other.id) == pipeline.id) {
                return Err(Error::Scenario(format!("pipeline {} has the id {} already", other.spec.slug, other.id)));
            }
            world.install(pipeline);
            Ok(())
        })
    }

    /// Removes a pipeline with its builds. Added again, it has a new id, and Buildkite counts its builds from 1.
    /// GitHub keeps the runs, and the id for when the file comes back.
    pub fn remove_pipeline(&self, slug: &str) -> Result<(), Error> {
        self.server.with(|world| world.uninstall(slug)).ok_or_else(|| Error::NotFound(format!("pipeline {slug}")))
    }

    /// Gives a pipeline a new slug and name. It keeps its id and builds. On GitHub it is a new workflow, and the runs
    /// stay with the old one.
    pub fn rename_pipeline(&self, slug: &str, new_slug: &str) -> Result<(), Error> {
        self.server.with(|world| match world.pipelines.contains_key(new_slug) {
            true => Err(Error::Refused(format!("there is a pipeline {new_slug} already"))),
            false => {
                let rename = if world.provider == Provider::GitHub { World::rename_file } else { World::rename };
                rename(world, slug, new_slug).ok_or_else(|| Error::NotFound(format!("pipeline {slug}")))
            }
        })
    }

    /// GitHub: renames a repository, or with `owner/name` transfers it. The slugs of its pipelines become
    /// `{new_name}/{file}`. The old name redirects until a new pipeline makes a repository of that name.
    pub fn move_repository(&self, name: &str, new_name: &str) -> Result<(), Error> {
        self.server.with(|world| world.move_repository(name, new_name))
    }

    /// GitHub: deletes a tag of a pipeline's repository. Its runs stay.
    pub fn delete_tag(&self, pipeline: &str, tag: &str) -> Result<(), Error> {
        self.server.with(|world| {
            let repository = world.pipeline(pipeline)?.repository;
            world.repositories[repository]
                .tags
                .remove(tag)
                .map(drop)
                .ok_or_else(|| Error::NotFound(format!("tag {tag}")))
        })
    }

    /// Adds a token, or replaces the user, scopes and expiry of one that exists.
    pub fn add_token(&self, token: Token) {
        self.server.with(|world| world.grant(token, false));
    }

    /// Revokes a token.
    pub fn remove_token(&self, token: &str) -> Result<(), Error> {
        self.server.with(|world| world.grants.remove(token)).map(drop).ok_or(Error::NotFound("such token".into()))
    }

    /// Azure DevOps: lets a workload identity get tokens for this federated token, and no longer for an earlier one.
    pub fn add_identity(&self, tenant: &str, client_id: &str, assertion: &str, token_lifetime: Duration) {
        let (assertion, expires_in) = (Some(assertion.into()), Some(token_lifetime));
        let identity = Identity { tenant: tenant.into(), client_id: client_id.into(), assertion, expires_in };
        self.server.with(|world| world.identities.push(identity));
    }

    /// GitHub: adds an app, or replaces the one with its id. Tokens that were issued stay as they are.
    pub fn add_app(&self, app: App) {
        self.server.with(|world| world.apps.push(app));
    }

    /// GitHub: the private key of every app that was given none, in PKCS#1 PEM.
    pub fn app_key(&self) -> &'static str {
        github::generated_key()
    }

    /// Sets the rate limits, and starts new windows.
    pub fn set_limits(&self, limits: Limits) {
        self.server.with(|world| {
            (world.limits, world.meter, world.points_meter) = (limits, Meter::default(), Meter::default());
        });
    }

    /// Counts requests that other users made against the organization's limit, in the present window. GitHub has no
    /// such limit, so there they count against that of every user and app.
    pub fn others_use(&self, requests: u32) {
        self.server.with(|world| match world.provider {
            Provider::Buildkite => _ = world.meter.organization.fixed(requests, world.limits.window),
            Provider::AzureDevOps => _ = world.meter.organization.sliding(requests, world.limits.window),
            Provider::GitHub => {
                let users = world.grants.values().map(|grant| grant.token.user.clone());
                for user in users.chain(world.apps.iter().map(App::user)).collect::<BTreeSet<_>>() {
                    world.meter.user(&user).fixed(requests, world.limits.window);
                }
            }
        });
    }

    /// Puts a fault in place.
    pub fn inject(&self, fault: Fault) -> Injected {
        self.server.faults.lock().add(fault)
    }

    /// Removes every fault, and lets held requests go on.
    pub fn clear_faults(&self) {
        self.server.faults.lock().clear();
    }

    /// While it is down, both ports refuse connections and open ones are cut. Builds and webhooks go on.
    pub fn set_down(&self, down: bool) -> Result<(), Error> {
        for (port, download_host) in self.running.ports.lock().iter_mut().zip([false, true]) {
            match down {
                true => port.close(&self.server.runtime),
                false => port.open(&self.server.runtime, service(self.server.clone(), download_host))?,
            }
        }
        Ok(())
    }

    /// Sends events to one more address, from now on.
    pub fn add_webhook(&self, hook: Webhook) -> Result<(), Error> {
        self.server.add_webhook(hook)
    }

    /// Sends no new events. Those on their way still arrive.
    pub fn clear_webhooks(&self) {
        self.server.hooks.lock().clear();
    }

    /// Buildkite, GitHub: sends `ping` to every webhook.
    pub fn ping(&self) {
        if let Some(body) = self.server.with(|world| self.server.front.ping(world)) {
            self.server.hooks.lock().ping(&body);
        }
    }

    /// The webhooks that have been sent or lost.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.server.hooks.lock().deliveries.lock().clone()
    }

    /// Every request to either port, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.server.calls.lock().calls.clone()
    }

    /// The requests of one kind.
    pub fn calls_to(&self, op: Op) -> Vec<Call> {
        self.server.calls.lock().calls.iter().filter(|call| call.is(op)).cloned().collect()
    }

    /// How many requests of one kind have arrived.
    pub fn count(&self, op: Op) -> usize {
        self.server.calls.lock().calls.iter().filter(|call| call.is(op)).count()
    }

    /// Empties the log of requests.
    pub fn clear_calls(&self) {
        let mut log = self.server.calls.lock();
        log.forgotten += std::mem::take(&mut log.calls).len();
    }

    /// Asks `check` again and again until it has a value, for two minutes at most. `what` goes into the error.
    pub async fn wait_for<T>(&self, what: &str, mut check: impl FnMut(&Self) -> Option<T>) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            match check(self) {
                Some(value) => return Ok(value),
                None if began.elapsed() > WAIT_LIMIT => return Err(Error::Timeout(what.into(), WAIT_LIMIT)),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }
}
