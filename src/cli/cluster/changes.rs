//! Watching one object.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::DynamicObject;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::time::timeout;

use super::calls::Cluster;
use super::object::Object;
use crate::cli::output;

/// How long an operator may take to answer a change before that is worth a word.
const PATIENCE: Duration = Duration::from_secs(10);

/// The states that one object goes through.
pub(super) struct Changes {
    pub object: Object,
    events: BoxStream<'static, watcher::Result<Option<DynamicObject>>>,
    is_cut_off: bool,
}

impl Changes {
    pub(super) fn of(cluster: &Cluster, object: Object) -> Self {
        let name = object.name();
        let api = cluster.api(&name.resource(), Some(object.namespace()));
        Self { object, events: watcher::watch_object(api, &name.name).default_backoff().boxed(), is_cut_off: false }
    }

    /// Waits for the next state, through any outage of the API server.
    pub(super) async fn advance(&mut self) -> Result<()> {
        use watcher::Error::{InitialListFailed, WatchStartFailed};
        let name = self.object.name();
        loop {
            match self.events.next().await {
                Some(Ok(Some(now))) if now.metadata.uid == self.object.meta().uid => {
                    (self.object, self.is_cut_off) = (name.read(now)?, false);
                    return Ok(());
                }
                Some(Ok(_)) | None => bail!("{name} was deleted before it had a result"),
                // An API server that has just started refuses for a moment what it will allow.
                Some(Err(InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status))))
                    if matches!(status.code, 401 | 403) && !self.is_cut_off =>
                {
                    bail!("cannot follow {name}: {}", status.message)
                }
                Some(Err(watcher::Error::WatchError(expired))) if expired.code == 410 => {}
                Some(Err(error)) => {
                    if !std::mem::replace(&mut self.is_cut_off, true) {
                        output::note(format_args!("kiteline: lost the cluster, and keeps trying: {error}"));
                    }
                }
            }
        }
    }

    pub(super) async fn until(&mut self, holds: impl Fn(&Object) -> bool) -> Result<()> {
        while !holds(&self.object) {
            self.advance().await?;
        }
        Ok(())
    }

    /// [`Self::until`], for no longer than an operator needs to answer. False if that time has passed.
    pub(super) async fn briefly_until(&mut self, holds: impl Fn(&Object) -> bool) -> Result<bool> {
        Ok(timeout(PATIENCE, self.until(holds)).await.ok().transpose()?.is_some())
    }
}
