//! The tracker's tasks. Each waits for its kind of work, calls the provider, and hands the answer to the state.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::pace::{Pace, Plan};
use super::shared::Shared;
use super::staleness::Source;
use super::state::TrackerState;
use super::sweep::Pass;
use super::walk::{Walk, unreserved};
use crate::provider::{Build, ErrorKind, Query, Result, Tracking, Which};
use crate::transport::{Claim, Class};

/// The most pages of one sweep. Lookbacks and replays read what lies beyond.
const SWEEP_PAGES: u32 = 10;
/// Poll intervals between two reviews.
const REVIEW_EVERY: u32 = 12;
/// While a long list of active builds is read, its first page, which has the new builds, is read again after this many.
const HEAD_EVERY: u32 = 2;
const CONFIRMS_AT_ONCE: usize = 4;

fn finished_in(scope: &Query, pass: Pass) -> Query {
    Query { which: Which::FinishedSince(pass.since), ..scope.clone() }
}

fn unless_gone(outcome: Result<Build>) -> Result<Option<Build>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(super) async fn run(shared: Arc<Shared>) {
    let notice_changes = async {
        match shared.provider.capabilities().tracking {
            Tracking::Sweeps => {
                tokio::join!(
                    shared.sweep_finished(),
                    shared.sweep_created(),
                    shared.list_active(),
                    shared.review(),
                    shared.close_gaps(),
                    shared.close_gaps_of_ended(),
                );
            }
            Tracking::Polls => {
                tokio::join!(shared.poll_repositories(), shared.reread_ended(), shared.look_for_reruns());
            }
        }
    };
    tokio::join!(
        shared.housekeeping(),
        notice_changes,
        shared.replay(),
        shared.survey(),
        shared.recheck_gates(),
        shared.check_names(),
        shared.send_gets(),
        shared.cancel_orphans(),
        join_all((0..CONFIRMS_AT_ONCE).map(|_| shared.confirm())),
    );
}

impl Shared {
    /// Does what depends on time alone, so that it is done even while the provider hangs.
    async fn housekeeping(&self) {
        loop {
            let per_minute = self.provider.budget().per_minute();
            let is_idle = self.update(|state, now| {
                state.orphans.expire(now);
                state.plan = Plan::new(state.poll_interval, per_minute, state.has_gates());
                state.effects.notify_tasks = true;
                state.is_idle()
            });
            self.renew_reserve();
            self.publish_active_builds();
            match is_idle {
                false => sleep(self.interval().min(Duration::from_secs(5))).await,
                true => self.until_busy().await,
            }
        }
    }

    async fn sweep_finished(&self) {
        let mut failures = 0;
        loop {
            self.state.lock().forget_sweeps_if_idle();
            self.until_busy().await;
            let pass = self.update(TrackerState::begin_finished);
            let mut walk = Walk::new(self, finished_in(&Query::default(), pass), Pace::Sweep);
            let outcome = walk.read(|_, pages| pages < SWEEP_PAGES).await;
            failures = if outcome.is_ok() { 0 } else { 4.min(failures + 1) };
            self.update(|state, now| match outcome {
                Ok(is_whole) => state.end_finished(pass, walk.pages, is_whole, now),
                Err(error) => state.fail_finished(&error),
            });
            self.sleep_intervals(pass.began, failures.max(1)).await;
            self.rest_sweep(pass.began).await;
        }
    }

    async fn sweep_created(&self) {
        loop {
            // The other sweep goes first, to learn the provider's clock.
            self.until(|state, _| state.finished.done.filter(|_| state.has_gates())).await;
            let pass = self.update(TrackerState::begin_created);
            let query = Query { which: Which::CreatedSince(pass.since), ..Query::default() };
            let mut walk = Walk::new(self, query, Pace::Sweep);
            let outcome = walk.read(|_, pages| pages < SWEEP_PAGES).await;
            self.update(|state, now| match outcome {
                Ok(is_whole) => state.end_created(pass, walk.pages, is_whole, now),
                Err(error) => drop(state.created.fail(&error)),
            });
            self.sleep_intervals(pass.began, 2).await;
        }
    }

    /// Reads the list of active builds, one page every second poll interval. Only a large budget gets through a long
    /// list faster.
    async fn list_active(&self) {
        let active = || Walk::new(self, Query { which: Which::Active, ..Query::default() }, Pace::Routine);
        let mut under_way = None;
        for turn in (0..=HEAD_EVERY).cycle() {
            self.until(|state, _| state.finished.done.filter(|_| !state.is_idle())).await;
            let now = Instant::now();
            if turn == 0 && under_way.is_some() {
                // A failure is logged, and the next turn is as good as a retry.
                let _ = active().read_page().await;
            } else {
                let (mut walk, began) = under_way.take().unwrap_or_else(|| (active(), now));
                match walk.read_page().await {
                    Ok(true) => self.update(|state, now| state.end_active(began, now)),
                    Ok(false) if !walk.is_endless() => under_way = Some((walk, began)),
                    Ok(false) | Err(_) => {}
                }
            }
            let next_page = now + self.state.lock().plan.page_gap();
            tokio::select! {
                () = self.sleep_intervals(now, 2) => {}
                () = sleep_until(next_page), if under_way.is_some() => {}
            }
            self.rest_active_list(now).await;
        }
    }

    /// Now and then lists the latest finishes a second time, for those that the list showed too late for the sweeps.
    async fn review(&self) {
        loop {
            self.until_busy().await;
            let mut last = Instant::now();
            loop {
                self.sleep_intervals(last, REVIEW_EVERY).await;
                let pass = self.update(|state, now| {
                    state.followed.queue_get_for_quietest(state.plan.interval * REVIEW_EVERY / 2, now);
                    (!state.is_idle()).then(|| state.begin_review(last, now))
                });
                let Some(pass) = pass else { break };
                let scope = Query::default();
                if let Ok(true) = Walk::new(self, finished_in(&scope, pass), Pace::Routine).read(|_, _| true).await {
                    self.update(|state, _| {
                        state.covered(&scope, pass);
                        state.reviewed = Some(pass.began);
                    });
                }
                last = pass.began;
            }
        }
    }

    /// Finds the finishes of followed builds that came while no sweep ran: by lists that go ever further back, until a
    /// GET for each remaining build is cheaper.
    async fn close_gaps(&self) {
        let mut last = None;
        loop {
            let gaps = self.until(|state, _| state.gaps()).await;
            let mut lookback = self.update(|state, now| state.begin_lookback(gaps, last, now));
            let mut walk = Walk::new(self, finished_in(&Query::default(), lookback.pass), Pace::CatchUp);
            let outcome = walk.read(TrackerState::has_more_gaps_than).await;
            if outcome.as_ref().is_err_and(|error| !error.is_final()) {
                self.sleep_intervals(Instant::now(), 2).await;
                continue;
            }
            lookback.pages = walk.pages;
            last = Some(lookback);
            self.update(|state, now| state.end_lookback(lookback, outcome == Ok(true), now));
        }
    }

    /// The same for the retries of ended builds. Live builds go first, and their lists close these gaps too.
    async fn close_gaps_of_ended(&self) {
        let mut last = None;
        loop {
            self.until(|state, _| state.ended_gap().filter(|_| state.gaps().is_none())).await;
            // After a start, the requests come in one by one.
            self.sleep_intervals(Instant::now(), 1).await;
            if let Some(mut lookback) = self.update(|state, now| state.begin_ended_lookback(last, now)) {
                let mut walk = Walk::new(self, finished_in(&Query::default(), lookback.pass), Pace::CatchUp);
                match walk.read(TrackerState::is_ended_lookback_cheaper).await {
                    Err(error) if !error.is_final() => continue,
                    Ok(true) => self.update(|state, _| state.covered(&Query::default(), lookback.pass)),
                    Ok(false) | Err(_) => self.give_up_gaps_of_ended().await,
                }
                lookback.pages = walk.pages;
                last = Some(lookback);
            }
            last = last.filter(|_| self.state.lock().ended_gap().is_some());
        }
    }

    /// Has each of those builds read in place of a list, at the same pace.
    async fn give_up_gaps_of_ended(&self) {
        let count = self.state.lock().ended.gap_count();
        for _ in (0..count).take_while(|_| self.state.lock().ended_gap().is_some()) {
            self.take_turn(Pace::CatchUp).await;
            self.edit(TrackerState::give_up_ended_gap);
        }
    }

    /// Lists the finishes that watches have missed.
    async fn replay(&self) {
        loop {
            let (scope, pass) = self.until(|state, now| state.begin_replay(now)).await;
            let is_needed = |state: &TrackerState, _| {
                state
                    .feeds
                    .values()
                    .any(|feed| feed.is_within(&scope) && feed.behind.is_some_and(|at| at <= pass.began))
            };
            let mut walk = Walk::new(self, finished_in(&scope, pass), Pace::CatchUp);
            let why = match walk.read(is_needed).await {
                Ok(true) => {
                    self.update(|state, _| state.covered(&scope, pass));
                    continue;
                }
                Ok(false) if !walk.is_endless() => continue,
                Ok(false) => format!("the list of builds that finished since {} does not end", pass.since),
                Err(error) => error.to_string(),
            };
            self.update(|state, _| state.fail_replay(&scope, pass, &why));
            self.sleep_intervals(Instant::now(), REVIEW_EVERY / 2).await;
        }
    }

    /// Finds the newest build of each watch that does not know it.
    async fn survey(&self) {
        loop {
            let mut survey = self.until(|state, now| state.begin_survey(now)).await;
            let outcome = match (survey.number, survey.scope.pipeline.clone()) {
                (Some(number), Some(pipeline)) => {
                    self.take_turn(Pace::CatchUp).await;
                    unless_gone(self.provider.get_by_number(&unreserved(), &pipeline, number).await).map(|found| {
                        self.update(|state, now| state.surveyed(&mut survey, Vec::from_iter(found), 1, now));
                        true
                    })
                }
                _ => {
                    let mut walk = Walk::new(self, survey.scope.clone(), Pace::CatchUp);
                    walk.read_with(|state, builds, pages, now| state.surveyed(&mut survey, builds, pages, now)).await
                }
            };
            let failed = outcome.is_err();
            self.update(|state, now| state.end_survey(&survey, outcome, now));
            if failed {
                self.sleep_intervals(Instant::now(), 2).await;
            }
        }
    }

    /// Sends the GETs that are queued for followed builds.
    async fn send_gets(&self) {
        loop {
            self.until(|state, now| state.followed.has_get_due(now).then_some(())).await;
            self.take_turn(Pace::Routine).await;
            let wanted = self.update(|state, now| state.followed.take_due_get(now, now + 2 * state.plan.interval));
            let Some(wanted) = wanted else { continue };
            let sent = Instant::now();
            match unless_gone(self.provider.get(&unreserved(), &wanted).await) {
                Ok(Some(build)) => self.update(|state, now| state.observe(build, Source::Direct, now)),
                Ok(None) => self.update(|state, now| state.missed(&wanted.id, sent, now)),
                Err(error) => self.read_failed(&wanted, &error),
            }
        }
    }

    async fn confirm(&self) {
        loop {
            let build = self.until(TrackerState::take_unconfirmed).await;
            let outcome = self.provider.confirm(&unreserved(), Build::clone(&build)).await;
            if let Err(error) = &outcome {
                tracing::warn!(url = build.url, %error, "cannot tell how a build ended; trying again");
            }
            self.update(|state, now| state.end_confirm(&build, outcome, now));
        }
    }

    async fn cancel_orphans(&self) {
        loop {
            for build in self.until(|state, _| Some(state.orphans.to_cancel()).filter(|all| !all.is_empty())).await {
                let outcome = self.provider.cancel(&Claim::new(Class::Cancel, ""), &build).await;
                if let Err(error) = &outcome {
                    tracing::warn!(pipeline = build.pipeline, number = build.number, %error, "cannot cancel a second build");
                }
                match outcome.err().map(|error| error.kind) {
                    None | Some(ErrorKind::Forbidden | ErrorKind::NotFound) => {
                        self.update(|state, _| state.orphans.settled(&build));
                    }
                    Some(ErrorKind::Rejected) => self.update(|state, _| state.orphans.refused(&build)),
                    Some(_) => {}
                }
            }
            self.sleep_intervals(Instant::now(), 1).await;
        }
    }
}
