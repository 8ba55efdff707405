//! Waiting: from wanting a build to the intent to create it, or to adopting one. What a request can wait for on the way
//! is in `checks/mod.rs`.

use super::retrying;
use crate::admission::SlotRequest;
use crate::api::{Intent, QueuePolicy, Reason, Run, Stage, StopCause};
use crate::controller::account::Account;
use crate::controller::request::decide::checks::{self, Hold, Prepared, Wanted};
use crate::controller::request::decide::demand::{self, Demand};
use crate::controller::request::decide::request::Request;
use crate::controller::request::decide::sources::Taking;
use crate::controller::request::decide::step::{Found, NewRun, Step, Wait, WaitsFor};
use crate::controller::request::decide::{dependencies, lifetime, sources, stop};
use crate::controller::request::fingerprint;
use crate::controller::request::sent::Attempt;
use crate::controller::runtime::Summary;
use crate::controller::tasks::{Fetch, Tasks};
use crate::followup::Delay;

/// For a run that has a number and needs a build: its create came to nothing, or it is to retry the whole build.
pub fn step(request: Request, tasks: &mut Tasks) -> Step {
    if request.is_retry() { rebuild(request, tasks) } else { start(request, Wait::default(), tasks) }
}

/// For a request that has had no run, or whose run has ended. `wait` has that run's outstanding follow-ups.
pub fn between_runs(request: Request, wait: Wait, tasks: &mut Tasks) -> Step {
    let stored = request.facts.object.status.as_ref();
    let is_end_stored = request.run().is_none()
        || stored.is_some_and(|stored| {
            stored.run == request.status.run && matches!(stored.current, Some(Run { stage: Stage::Ended(_), .. }))
        });
    match demand::of(request.facts, request.status) {
        Demand::Unsure(summary) => {
            Step::Wait(Wait { is_brief: summary.reason == Reason::Preparing, what: WaitsFor::Facts(summary), ..wait })
        }
        Demand::NewRun if !request.is_deleted() && is_end_stored => start(request, wait, tasks),
        // The end of a run is persisted, and its slot given up, before the next one queues.
        Demand::NewRun if !request.is_deleted() => {
            Step::Wait(Wait { what: WaitsFor::Start(Summary::preparing(), None), ..wait })
        }
        Demand::NewRun | Demand::Met => Step::Wait(wait),
    }
}

/// Gets the first build of the next run.
fn start(request: Request, wait: Wait, tasks: &mut Tasks) -> Step {
    let (next, facts) = (request.next_run(), request.facts);
    let failing = |delay: &Option<Delay>| if let Some(Delay::Failing(it)) = delay { Some(it.clone()) } else { None };
    let gives_up = failing(&wait.follow_ups.mirror).or(failing(&wait.follow_ups.annotations));
    let begin = |run, taking: Option<&Taking>, built_from| NewRun {
        number: next.run,
        run: Run { taken: sources::record(facts, request.status, taking), ..run },
        cause: demand::cause(facts, request.status, taking),
        built_from,
        gives_up: gives_up.clone(),
    };

    // A run that only made way for an edit has sent nothing, so it can simply go on with the new spec.
    if let Some(stop) = request.stop().filter(|_| request.awaits_first_build() && request.is_called_off()) {
        return Step::finish(stop::ending(request, stop, ""));
    }
    let deletion = request.is_deleted().then(|| stop::now(request, StopCause::Deletion));
    if let stop @ Some(_) = deletion.or_else(|| stop::asked_for(request, next.run)) {
        let taking = sources::resolve(facts, request.status).ok();
        let built = dependencies::values(facts).ok().zip(taking.as_ref());
        let built =
            built.map(|(values, it)| fingerprint::of_values(request.spec, values, it.as_ref().map(Taking::hash)));
        let run = Run { stop, ..request.new_run(None, built) };
        return Step::BeginCancelled(begin(run, taking.flatten().as_ref(), Vec::new()));
    }

    let begin_with = |wanted: &Wanted, from_config_maps: &[Option<String>]| {
        let run = request.new_run(Some(wanted.target.account), Some(wanted.fingerprint.clone()));
        begin(
            Run { gates: wanted.basis.gates.clone(), given_commit: wanted.given_commit(from_config_maps), ..run },
            wanted.taking.as_ref(),
            wanted.built_from(),
        )
    };
    let account = facts.wanted.as_ref().map_err(Clone::clone);
    let (hold, can_run) = match checks::prepare(request, account.clone(), tasks) {
        Err(hold) => (hold, false),
        Ok(Prepared { wanted, reusable: Some((build, values)) }) => {
            return Step::Follow(build, Found::Reused(Box::new(begin_with(&wanted, &values))));
        }
        Ok(Prepared { wanted, .. }) => {
            match create(request, &wanted, |values| Some(begin_with(&wanted, values)), tasks) {
                Ok(step) => return step,
                Err(hold) => (hold, true),
            }
        }
    };

    // A run whose create came to nothing was at the head of the queue.
    let has_place = next.queued_at.is_some() || request.awaits_first_build() && facts.standing.is_some();
    let place = account.ok().filter(|_| hold.queues(has_place)).map(|account| place(request, account, can_run));
    Step::Wait(Wait { is_brief: hold.is_brief(), what: WaitsFor::Start(hold.summary, place), ..wait })
}

/// Gets a new build for a run whose build has failed. The run keeps its slot meanwhile.
fn rebuild(request: Request, tasks: &mut Tasks) -> Step {
    if let Some(step) = retrying::back_to_the_build(request) {
        return step;
    }
    if retrying::is_unwanted(request) {
        return retrying::give_up(request);
    }
    let prepared = checks::prepare(request, request.account(), tasks);
    let created = prepared.and_then(|prepared| create(request, &prepared.wanted, |_| None, tasks));
    created.unwrap_or_else(|hold| retrying::held_up(request, hold, tasks))
}

/// Once nothing is missing but a slot and the budget.
fn create(
    request: Request,
    wanted: &Wanted,
    run: impl Fn(&[Option<String>]) -> Option<NewRun>,
    tasks: &mut Tasks,
) -> Result<Step, Hold> {
    let account = wanted.target.account;
    checks::slot(request, tasks)?;
    // The tracker can be slow to see that a person has retried the failed build. This look comes before the permit:
    // retries that each held one while they waited for another could use up the budget for good.
    if let Some(failed) = request.build().filter(|_| request.is_retry())
        && let Some(build) = checks::call(account, Fetch(failed.into()), tasks)?
        && !retrying::is_old_failure(request, &build)
    {
        return Ok(Step::Look { build, is_fresh: true });
    }
    let new = run(&wanted.read_config_maps(tasks)?);
    let attempt = match &new {
        Some(new) => Attempt::new(Some(new.number), Some(&new.run), Some(&new.cause), &new.built_from, request.status),
        None => Attempt::of(request.status),
    };
    if let Some(intent) = checks::forgotten_intent(wanted, attempt, tasks)? {
        return Ok(Step::Create { run: new, intent, launch: None });
    }
    let (marker, from_config_maps, launch) = checks::launch(request, wanted, tasks)?;
    let intent = Intent { marker, pipeline: launch.build.pipeline.clone(), at: account.now };
    Ok(Step::Create { run: run(&from_config_maps), intent, launch: Some(launch) })
}

/// A place in the queue for a slot. Only a request that `can_run` once it has one may cancel others for it.
fn place(request: Request, account: &Account, can_run: bool) -> SlotRequest {
    let (facts, concurrency) = (request.facts, request.spec.concurrency.as_ref());
    SlotRequest {
        seat: lifetime::seat(facts.key, &account.id.connection, concurrency.map(|it| (it.group.as_str(), it.limit))),
        since: request.next_run().queued_at.or(facts.standing.as_ref().map(|it| it.since)).unwrap_or(facts.now),
        max_active_builds: account.state.max_active_builds,
        evict: can_run && concurrency.is_some_and(|concurrency| concurrency.policy == QueuePolicy::Cancel),
    }
}
