//! Which ref a run is of. A run has only the name, which a branch and a tag can share.

use jiff::SignedDuration;
use tokio::time::Instant;

use super::adapter::{GitHub, RefOfRun, address};
use super::convert;
use crate::github::{Client, Run};
use crate::provider::{Build, ErrorKind, Result, State};
use crate::transport::Claim;

/// The run of a tag that has been moved or deleted looks like that of a branch of the same name. Only its commit can tell.
pub(super) async fn is_off_branch(client: &Client, build: &Build) -> Result<bool> {
    let (repository, _) = address(&build.reference)?;
    let branch = build.branch.strip_prefix("refs/heads/").unwrap_or(&build.branch);
    let Some(tip) = client.commit_of(repository, &format!("heads/{branch}")).await? else { return Ok(true) };
    Ok(tip != build.commit && !client.is_ancestor(repository, &build.commit, &tip).await?)
}

impl GitHub {
    /// Finds out all that a watch has to know of a run's ref, unless [`Provider::confirm`](crate::provider::Provider) will.
    pub(super) async fn look_up_ref(&self, client: &Client, run: &Run) -> Result<()> {
        self.look_up_tag(client, run).await?;
        // A gate may accept a run that waits for a person.
        if convert::state(run) == State::Blocked && self.off_branch.get(&run.id).is_none() {
            let build = self.readable(run, Instant::now())?;
            self.off_branch.insert(run.id, build.is_push && is_off_branch(client, &build).await?);
        }
        Ok(())
    }

    /// Finds out what [`Self::is_tag`] does not know. A tag can have the name of a branch, and then its commit tells.
    async fn look_up_tag(&self, client: &Client, run: &Run) -> Result<()> {
        if self.is_tag(run).is_some() {
            return Ok(());
        }
        let (repository, name) = (run.repository.name(), &run.head_branch);
        // Less a margin, since runs are dated in whole seconds.
        let asked_at = client.transport.now().checked_sub(SignedDuration::from_secs(3)).unwrap_or_default();
        let found = match client.commit_of(repository, &format!("tags/{name}")).await? {
            Some(tagged) => match client.commit_of(repository, &format!("heads/{name}")).await? {
                Some(tip) if tagged != run.head_sha || tip == run.head_sha => RefOfRun::Branch,
                Some(tip) if client.is_ancestor(repository, &run.head_sha, &tip).await? => RefOfRun::Either,
                _ => RefOfRun::Tag,
            },
            None => {
                self.no_tags.insert((run.repository.id, name.clone()), asked_at);
                RefOfRun::Branch
            }
        };
        self.refs.insert(run.id, found);
        Ok(())
    }

    /// A run that was read by itself, as a build.
    pub(super) async fn complete(&self, client: &Client, run: &Run, seen_at: Instant) -> Result<Build> {
        match self.look_up_ref(client, run).await {
            // A request knows its own ref, so it can do without the permission.
            Err(error) if error.kind == ErrorKind::Forbidden && convert::is_dispatch(run) => {}
            looked_up => looked_up?,
        }
        self.readable(run, seen_at)
    }

    pub(super) async fn fetch(&self, claim: &Claim, repository: &str, id: u64) -> Result<Build> {
        let (client, seen_at) = (self.reader(claim).await?, Instant::now());
        self.complete(&client, &client.run(repository, id).await?, seen_at).await
    }
}
