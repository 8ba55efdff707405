//! The adapter's client, all that it keeps between calls, and how that completes a run.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::convert::{self, Extra};
use super::stamp::{self, Stamped};
use crate::github::{self as gh, Client, Run};
use crate::provider::pipelines::PipelineCache;
use crate::provider::{Account, Build, BuildRef, Error, ErrorKind, Result, State};
use crate::transport::{Budget, Claim, Credentials, Settings};

/// The secondary limit allows 80 writes a minute, of which some are left for cancels and approvals.
const DISPATCHES_A_MINUTE: u32 = 60;

pub(crate) struct GitHub {
    pub(super) client: Client,
    pub(super) pipelines: PipelineCache,
    pub(super) actor: Mutex<Actor>,
    /// By run, what this process has dispatched. A title comes late, or never.
    pub(super) dispatched: Bounded<u64, Stamped>,
    /// The runs and attempts that this process has cancelled. GitHub has no state for that.
    pub(super) canceled: Bounded<(u64, u32), ()>,
    /// The pipelines and identities of requests whose last dispatch was refused for its stamp.
    pub(super) unmarked: Mutex<HashSet<(String, String)>>,
    /// By run.
    pub(super) refs: Bounded<u64, RefOfRun>,
    /// By run that waits for a person, whether its commit is not on its branch.
    pub(super) off_branch: Bounded<u64, bool>,
    /// By repository and name, the provider's time at which there was no such tag.
    pub(super) no_tags: Bounded<(u64, String), Timestamp>,
    /// By repository.
    pub(super) indexes: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Index>>>>,
    /// The pace of dispatches.
    pub(super) writes: Budget,
}

/// Whom the token acts as.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Actor {
    #[default]
    NotAsked,
    Login(String),
    /// An installation's token does not tell its app, until a run shows it.
    SomeApp,
}

#[derive(Clone, Copy)]
pub(super) enum RefOfRun {
    Branch,
    Tag,
    /// The tag has its commit, and so does the history of the branch of that name.
    Either,
}

/// The newest run of each identity in one repository. A restore asks for thousands at once, and they share one walk.
#[derive(Default)]
pub(super) struct Index {
    pub newest: HashMap<String, (Timestamp, u64)>,
    /// Our dispatches that have not started and show no stamp so far.
    pub untitled: Vec<Run>,
    /// When the last walk began, and how far back the next has to go.
    pub walked: Option<(Instant, Timestamp)>,
}

/// A map that forgets what has not been used for longest.
pub(super) struct Bounded<K, V>(Mutex<[HashMap<K, V>; 2]>);

impl<K, V> Default for Bounded<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash + Clone, V: Clone> Bounded<K, V> {
    const GENERATION: usize = 5_000;

    pub fn get(&self, key: &K) -> Option<V> {
        let old = match &*self.0.lock() {
            [new, _] if new.contains_key(key) => return new.get(key).cloned(),
            [_, old] => old.get(key).cloned()?,
        };
        self.insert(key.clone(), old.clone());
        Some(old)
    }

    pub fn insert(&self, key: K, value: V) {
        let [new, old] = &mut *self.0.lock();
        if new.len() >= Self::GENERATION {
            *old = std::mem::take(new);
        }
        new.insert(key, value);
    }
}

impl GitHub {
    /// With the ids of an `app` and its installation, `secret` is the app's key.
    pub fn connect(
        url: &str,
        owner: &str,
        app: Option<(u64, u64)>,
        secret: Credentials,
        transport: Settings,
    ) -> std::result::Result<Self, String> {
        let auth = match app {
            Some((id, installation)) => gh::Auth::App(gh::App::new(id.to_string(), installation, secret)),
            None => gh::Auth::Token(secret),
        };
        Ok(Self {
            client: Client::with_config(owner, auth, gh::Config { url: url.into(), transport })
                .map_err(|why| why.to_string())?,
            pipelines: Default::default(),
            actor: Default::default(),
            dispatched: Default::default(),
            canceled: Default::default(),
            unmarked: Default::default(),
            refs: Default::default(),
            off_branch: Default::default(),
            no_tags: Default::default(),
            indexes: Default::default(),
            writes: Budget::new(DISPATCHES_A_MINUTE),
        })
    }

    pub(super) async fn identify(&self, claim: &Claim) -> Result<Account> {
        let identity = self.client.with_claim(claim).whoami().await?;
        let mut actor = self.actor.lock();
        match identity.login {
            Some(login) => *actor = Actor::Login(login),
            None if matches!(&*actor, Actor::Login(login) if login.ends_with("[bot]")) => {}
            None => *actor = Actor::SomeApp,
        }
        let lacks = |scope: &str| identity.scopes.as_ref().is_some_and(|scopes| !scopes.iter().any(|its| its == scope));
        let installation = identity.installation_id.map(|id| format!("installation {id}"));
        Ok(Account {
            user: identity.user_id.map(|id| id.to_string()).or(installation),
            missing_scopes: Vec::from_iter(lacks("repo").then(|| "repo".into())),
            create_needs: (lacks("repo") && lacks("public_repo")).then(|| "repo".into()),
            token_expires_at: identity.expires_at,
        })
    }

    /// The client for a call that reads runs, whose stamps count only if they are our own actor's.
    pub(super) async fn reader(&self, claim: &Claim) -> Result<Client> {
        let is_known = *self.actor.lock() != Actor::NotAsked;
        if !is_known {
            self.identify(claim).await?;
        }
        Ok(self.client.with_claim(claim))
    }

    pub(super) fn is_own_login(&self, login: &str) -> bool {
        match &*self.actor.lock() {
            Actor::Login(own) => own.eq_ignore_ascii_case(login),
            // Any workflow can dispatch as this one.
            Actor::SomeApp => login.ends_with("[bot]") && login != "github-actions[bot]",
            Actor::NotAsked => false,
        }
    }

    pub(super) fn is_own_dispatch(&self, run: &Run) -> bool {
        convert::is_dispatch(run) && run.actor.as_ref().is_some_and(|actor| self.is_own_login(&actor.login))
    }

    /// The stamp of a dispatch, whoever sent it. Any other run's title is a commit's message or the like.
    pub(super) fn stamp_on(&self, run: &Run) -> Option<Stamped> {
        convert::is_dispatch(run).then(|| self.dispatched.get(&run.id).or_else(|| stamp::read(&run.display_title)))?
    }

    /// Whether `head_branch` names a tag. None if that takes a lookup.
    pub(super) fn is_tag(&self, run: &Run) -> Option<bool> {
        if !convert::may_be_of_a_tag(run) {
            return Some(false);
        }
        let own = || self.stamp_on(run).filter(|_| self.is_own_dispatch(run)).map(|own| own.is_tag);
        let no_tag_at = || self.no_tags.get(&(run.repository.id, run.head_branch.clone()));
        let is_older = || run.created_at.zip(no_tag_at()).is_some_and(|(created, at)| created < at).then_some(false);
        let looked_up = |known| match known {
            RefOfRun::Branch => false,
            RefOfRun::Tag => true,
            // A gate must neither miss a failure, nor open for a tag.
            RefOfRun::Either => !matches!(convert::state(run), State::Failed | State::Canceled),
        };
        own().or_else(|| self.refs.get(&run.id).map(looked_up)).or_else(is_older)
    }

    pub(super) fn readable(&self, run: &Run, seen_at: Instant) -> Result<Build> {
        let is_own = self.is_own_dispatch(run) || self.dispatched.get(&run.id).is_some();
        let (own, copied) = if is_own { (self.stamp_on(run), None) } else { (None, self.stamp_on(run)) };
        let extra = Extra {
            stamp_is_due: is_own && own.is_none() && convert::awaits_its_title(run, self.client.transport.now()),
            own,
            copied,
            is_tag: self.is_tag(run) == Some(true),
            is_canceling: self.canceled.get(&(run.id, run.run_attempt)).is_some(),
            is_off_branch: convert::state(run) == State::Blocked && self.off_branch.get(&run.id) == Some(true),
        };
        convert::build(run, extra, seen_at)
            .ok_or_else(|| Error::new(ErrorKind::Unavailable, "the answer of GitHub lacks the run's workflow or times"))
    }
}

/// The repository of a build, and the id of its run.
pub(super) fn address(build: &BuildRef) -> Result<(&str, u64)> {
    let id = build.id.parse().map_err(|_| Error::new(ErrorKind::NotFound, "this build is not one of GitHub"))?;
    Ok((convert::split(&build.pipeline).0, id))
}
