//! Reads a gate again from the provider: now and then, and just before a dependent is created.
//!
//! The sweeps are not enough for a gate. They miss a build that a list shows more than a minute late, and with
//! thousands of live builds they are slow to see a retry. A rename shows in no list until the pipeline builds again.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::feed::{Feed, SurveyState};
use super::pace::Pace;
use super::readings::REQUESTS;
use super::shared::Shared;
use super::staleness::Source;
use super::state::TrackerState;
use super::walk::unreserved;
use crate::api::{Key, Owner};
use crate::provider::{Build, ErrorKind, Pipeline, Query, Result, Which};
use crate::transport::{Claim, Class};

/// Poll intervals between two readings of a green gate, and of one that is shut, if the budget allows.
const GREEN_EVERY: u32 = 12;
const SHUT_EVERY: u32 = 60;
const MAX_PAGES: u32 = 5;

impl TrackerState {
    /// The gate whose turn it is.
    fn take_due_gate(&mut self, now: Instant) -> Option<Key> {
        let interval = self.plan.interval;
        let due_at = |feed: &Feed| feed.read_at + interval * if feed.is_green() { GREEN_EVERY } else { SHUT_EVERY };
        let gates = self.feeds.iter_mut().filter(|(_, feed)| feed.selector.is_gate && feed.survey == SurveyState::Done);
        let (key, feed) = gates.filter(|(_, feed)| due_at(feed) <= now).min_by_key(|(_, feed)| due_at(feed))?;
        feed.read_at = now;
        Some(key.clone())
    }

    /// The list that has every build which can change what a gate says.
    fn builds_to_reread(&self, key: &Key) -> Option<(Query, u32)> {
        let Feed { selector, recent, .. } = self.feeds.get(key)?;
        match &recent.chosen.anchor {
            Some(_) if selector.number.is_some() => None,
            Some(anchor) => {
                let since = jiff::Timestamp::from_second(anchor.created_at.as_second()).ok()?;
                Some((Query { which: Which::CreatedSince(since), ..selector.scope.clone() }, MAX_PAGES))
            }
            None => Some((selector.scope.clone(), 1)),
        }
    }

    /// Takes the result of looking up the name `asked`. With `began`, it also clears a suspicion of a rename from
    /// before then.
    fn looked_up(&mut self, asked: &str, found: &Result<Pipeline>, began: Option<Instant>) {
        if found.as_ref().is_err_and(|error| !error.is_final()) {
            return;
        }
        for (key, feed) in &mut self.feeds {
            let Some(watched) = feed.selector.pipeline.as_ref().filter(|watched| watched.asked == asked) else {
                continue;
            };
            feed.name_suspect_since.take_if(|since| Some(*since) <= began);
            if !found.as_ref().is_ok_and(|found| watched.is_still(found)) {
                feed.has_pipeline_changed = true;
                self.effects.wakes.push(Owner::Watch(key.clone()));
            }
        }
    }
}

impl Shared {
    /// Reads the gates in turn, on at most a tenth of the budget and one gate to a poll interval.
    pub(super) async fn recheck_gates(&self) {
        loop {
            let key = self.until(TrackerState::take_due_gate).await;
            let (began, mut pages) = (Instant::now(), 0);
            if let Err(error) = self.read_gate(&key, &unreserved(), &mut pages).await {
                tracing::warn!(watch = %key, %error, "cannot read a gate's builds again");
            }
            let per_minute = f64::from(self.provider.budget().per_minute().max(1)) / 10.0;
            sleep(Duration::from_secs_f64(60.0 * f64::from(REQUESTS - 1 + pages.max(1)) / per_minute)).await;
            self.sleep_intervals(began, 1).await;
        }
    }

    /// Looks a pipeline's name up again, once a build or a list has suggested that it was renamed or replaced.
    pub(super) async fn check_names(&self) {
        loop {
            let next = |state: &mut TrackerState, _| {
                let suspect = state.feeds.values().filter(|feed| feed.name_suspect_since.is_some());
                suspect.min_by_key(|feed| feed.name_suspect_since)?.selector.pipeline.clone()
            };
            let watched = self.until(next).await;
            self.take_turn(Pace::CatchUp).await;
            let began = Instant::now();
            self.provider.forget_pipeline(&watched.name);
            let found = self.provider.pipeline(&unreserved(), &watched.asked).await;
            self.update(|state, _| state.looked_up(&watched.asked, &found, Some(began)));
            if let Some(error) = found.err().filter(|error| !error.is_final()) {
                tracing::warn!(pipeline = watched.name, %error, "cannot look up a pipeline; trying again");
                // To the back of the line, so that it holds up no other.
                self.update(|state, now| {
                    let same =
                        state.feeds.values_mut().filter(|feed| feed.selector.pipeline.as_ref() == Some(&watched));
                    same.for_each(|feed| feed.name_suspect_since = feed.name_suspect_since.map(|_| now));
                });
                self.sleep_intervals(began, 1).await;
            }
        }
    }

    /// Returns once a reading that began after this call has ended. Callers that come together share it.
    pub(super) async fn read_gate_now(&self, key: &Key) -> Result<()> {
        let asked = Instant::now();
        let Some(last) = self.state.lock().feeds.get(key).map(|feed| feed.last_reading.clone()) else { return Ok(()) };
        let mut last = last.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(began, _)| *began > asked) {
            return result.clone();
        }
        let _under_way = loop {
            let remaining = self.provider.budget().remaining();
            let admitted = self.edit(|state, now| state.readings.admit(remaining, state.plan.reserve, now));
            match admitted {
                Some(under_way) => break under_way,
                None => sleep(Duration::from_millis(500)).await,
            }
        };
        // Use the tracking reserve. The dependents that wait for this reading may hold every other permit, for their
        // creates.
        let (began, claim) = (Instant::now(), Claim::new(Class::Track, "(gates)"));
        let result = self.read_gate(key, &claim, &mut 0).await;
        *last = Some((began, result.clone()));
        result
    }

    async fn read_gate(&self, key: &Key, claim: &Claim, pages: &mut u32) -> Result<()> {
        let watched = self.update(|state, now| {
            let feed = state.feeds.get_mut(key)?;
            feed.read_at = now;
            feed.selector.pipeline.clone()
        });
        if let Some(watched) = watched {
            let found = self.provider.pipeline(claim, &watched.asked).await;
            self.update(|state, _| state.looked_up(&watched.asked, &found, None));
            found?;
        }
        let listed = self.reread_builds(key, claim, pages).await;
        if listed.as_ref().is_err_and(|error| error.is_final() || error.kind == ErrorKind::Forbidden) {
            // The sweeps would silently leave this pipeline out. A new survey fails in the same way, and reports it to
            // the watch.
            self.update(|state, now| state.feeds.get_mut(key).map(|feed| feed.resurvey(now)));
        }
        listed?;
        // Lists lag behind a retry, so the deciding build is also read by itself.
        let deciding = self.state.lock().followed.of(&Owner::Watch(key.clone())).map(|it| it.reference().clone());
        let Some(deciding) = deciding else { return Ok(()) };
        let sent = Instant::now();
        match self.provider.get(claim, &deciding).await {
            Ok(build) => self.update(|state, now| state.observe(build, Source::Direct, now)),
            Err(error) if error.kind == ErrorKind::NotFound => self.update(|state, now| {
                state.hint(&deciding.id, now);
                state.missed(&deciding.id, sent, now);
            }),
            Err(error) => return Err(error),
        }
        self.reread_branch(key, claim).await
    }

    /// A force push can take a commit that has passed off its branch, or put it back, and start no build.
    async fn reread_branch(&self, key: &Key, claim: &Claim) -> Result<()> {
        let passes = self.state.lock().feeds.get(key).map(|feed| feed.recent.passes_of_pushed_commits());
        for build in passes.unwrap_or_default() {
            let is_off_branch = self.provider.is_off_branch(claim, &build).await?;
            if is_off_branch != build.is_off_branch {
                // With the time of the old observation, so that it overrides no later one.
                let build = Build { is_off_branch, ..Build::clone(&build) };
                self.update(|state, now| state.observe(build, Source::Direct, now));
            }
        }
        Ok(())
    }

    async fn reread_builds(&self, key: &Key, claim: &Claim, pages: &mut u32) -> Result<()> {
        let Some((query, most)) = self.state.lock().builds_to_reread(key) else { return Ok(()) };
        let mut after = None;
        while *pages < most {
            *pages += 1;
            let page = self.provider.list(claim, &query, after.as_ref()).await?;
            self.update(|state, now| page.builds.into_iter().for_each(|it| state.observe(it, Source::List, now)));
            let Some(next) = page.next else { break };
            after = Some(next);
        }
        Ok(())
    }
}
