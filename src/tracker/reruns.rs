//! Re-runs of old builds, where repositories are polled. A re-run does not move a build up its list, so no poll shows one
//! that is beyond its pages. Requests and gates read their own builds. For observers, the provider is asked which are
//! running again.

use tokio::time::Instant;

use super::repositories::of_scope;
use super::shared::Shared;
use super::state::TrackerState;
use super::walk::unreserved;

/// Poll intervals between two such questions about one repository, if there are few.
const EVERY: u32 = 6;

impl TrackerState {
    /// The observed repository that has gone unasked for longest, if that is long enough.
    fn take_repository_for_reruns(&mut self, now: Instant) -> Option<String> {
        let all = &mut self.repositories.as_mut()?.by_name;
        let is_due = |at: Instant| now - at >= self.plan.interval * EVERY;
        let observed = self.feeds.values().filter(|feed| !feed.selector.is_gate);
        let (_, name) = observed
            .map(|feed| of_scope(&feed.selector.scope))
            .filter_map(|name| Some((all.get(&name).filter(|it| it.has_unread_pages)?.reruns_listed_at, name)))
            .filter(|(listed_at, _)| listed_at.is_none_or(is_due))
            .min()?;
        all.get_mut(&name)?.reruns_listed_at = Some(now);
        Some(name)
    }
}

impl Shared {
    pub(super) async fn look_for_reruns(&self) {
        loop {
            let name = self.until(TrackerState::take_repository_for_reruns).await;
            self.take_poll_turn().await;
            match self.provider.reruns(&unreserved(), &name).await {
                Ok(ids) => {
                    let mut state = self.state.lock();
                    if let Some(repository) = state.repositories.as_mut().and_then(|all| all.by_name.get_mut(&name)) {
                        ids.into_iter().for_each(|id| repository.hint(id));
                    }
                }
                Err(error) => tracing::debug!(repository = name, %error, "cannot list the builds that run again"),
            }
            self.sleep_intervals(Instant::now(), 1).await;
        }
    }
}
