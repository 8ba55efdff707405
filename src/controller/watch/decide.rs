//! From the facts about a watch to its next status. No I/O: the time is an argument, and tasks are only asked for.

use std::collections::BTreeSet;
use std::time::Duration;

use super::facts::{Facts, Feed, Verdict};
use super::gate;
use super::pace::CURSOR_LAG;
use super::pipelines::is_older;
use super::working::WorkingStatus;
use crate::api::{Offer, Phase, Position, Problem, Reason, Verb, WatchMode, condition};
use crate::controller::account::permit;
use crate::controller::runtime::{Conditions, Event, Summary};
use crate::controller::tasks::{Calls, Tasks};
use crate::controller::{outcome, selection};
use crate::followup::{ConfigMapWrite, Delivery, IfChanged, Recipient, Results};
use crate::tracker::LastPassed;

pub(super) struct Decision {
    /// Whether a request may rely on the status, once it is written.
    pub is_sure: bool,
    pub events: Vec<Event>,
}

/// A condition's type, and why it is False.
type Report = (&'static str, Option<Problem>);

/// `feed` is what the tracker has, or the verdict on a watch that is not served.
pub(super) fn decide(
    facts: Facts,
    feed: Result<&Feed, Verdict>,
    working: &mut WorkingStatus,
    tasks: &mut Tasks,
) -> Decision {
    let feed = match feed {
        Ok(feed) => feed,
        Err(verdict) => return conclude(facts, working, verdict, &[]),
    };
    let (spec, view) = (facts.spec(), &feed.view);
    note_builds(facts, feed, working, tasks);
    let mut events = working.backlog.work(facts, feed, &working.results, tasks);
    working.status.cursor = Some(working.backlog.move_cursor(view.cursor));
    let has_more = view.waiting > feed.finished.len() && working.backlog.room() > 0;
    tasks.wake_in(if has_more { Duration::ZERO } else { CURSOR_LAG.unsigned_abs() / 10 });

    let mut reports = Vec::new();
    let (mut verdict, unmirrored) = match spec.mode {
        WatchMode::Gate => gate::decide(facts, feed, working, tasks),
        WatchMode::Observe => {
            reports.extend(deliver_last_pass(facts, feed, working, tasks));
            (observe(facts, feed, working), None)
        }
    };
    working.record.offer = offer(facts, feed, working, tasks);
    if let Some(why) = &view.trouble {
        let builds = selection::describe(spec, &working.record);
        let message = format!("The builds {builds} cannot be listed: {why}. kiteline keeps trying");
        verdict = Verdict::Known(Summary::pending(Reason::ConnectionNotReady, message));
    }
    if spec.artifacts.is_some() {
        reports.push(("Mirrored", unmirrored.or_else(|| outstanding(feed, working, &Reason::Mirrored))));
    }
    if spec.annotate.is_some() {
        let denial = selection::permit(&feed.account.grants, Verb::Annotate, spec, &working.record).err();
        let denial = denial.or(working.backlog.denial.clone());
        reports.push(("Annotated", denial.or_else(|| outstanding(feed, working, &Reason::Annotated))));
    }
    let decision = conclude(facts, working, verdict, &reports);
    events.extend(decision.events);
    Decision { events, ..decision }
}

/// Updates `status.pipelines`, `status.active` and `status.lastPassed`.
fn note_builds(facts: Facts, feed: &Feed, working: &mut WorkingStatus, tasks: &mut Tasks) {
    let (spec, view) = (facts.spec(), &feed.view);
    let mut builds: Vec<_> = feed.history.iter().chain(&feed.finished).chain(&view.build).cloned().collect();
    // How a gate's pipeline stands is not changed by building another commit than the one that was pushed last.
    let pushed = view.pushed.as_ref().filter(|_| spec.mode == WatchMode::Gate);
    builds.retain(|build| build.is_push || pushed.is_none_or(|pushed| *pushed == build.commit));
    if !spec.require_jobs.is_empty() {
        builds.extract_if(.., |build| outcome::has_passed(build, &spec.accept)).for_each(|it| working.unjudged.add(it));
        builds.extend(working.unjudged.take_passed(&spec.require_jobs, feed, tasks));
    }
    builds.sort_by_key(|build| (build.finished_at, build.reference.number));
    builds.iter().for_each(|build| working.note(build, &spec.accept));

    if view.is_current {
        working.status.active = Some(view.active.try_into().unwrap_or(u32::MAX));
    }
    match &view.last_passed {
        LastPassed::NotKnownYet => {}
        LastPassed::Is(build) => working.status.last_passed = Some(build.as_ref().into()),
        // One from before the builds that were listed still stands.
        LastPassed::NoneSince(since) => drop(working.status.last_passed.take_if(|stored| {
            Some(stored.created_at) >= *since
                || !feed.selection.is_gated_branch(&stored.branch)
                || permit(&feed.account.grants, Verb::Watch, &stored.pipeline, Some(&stored.branch)).is_err()
        })),
    }
}

/// An observer shows its newest build, and is Ready as long as it is watching.
fn observe(facts: Facts, feed: &Feed, working: &mut WorkingStatus) -> Verdict {
    let view = &feed.view;
    if view.is_current || view.build.as_ref().is_some_and(|build| !is_older(build, working.status.build.as_ref())) {
        working.status.build = view.build.as_deref().map(Into::into);
    }
    let message = format!("Watching the builds {}", selection::describe(facts.spec(), &working.record));
    if view.is_current { Verdict::Known(Summary::of(Phase::Watching, message)) } else { Verdict::Unknown }
}

/// An observer's outputs are those of the last build that passed.
fn deliver_last_pass(facts: Facts, feed: &Feed, working: &mut WorkingStatus, tasks: &mut Tasks) -> Option<Report> {
    let LastPassed::Is(build) = &feed.view.last_passed else {
        working.results.outputs.retain(|_, _| working.status.last_passed.is_some());
        return None;
    };
    working.results.done.outputs = None;
    let (to, status) =
        (Recipient { artifacts: None, require_jobs: &[], ..facts.recipient(IfChanged::Wait) }, build.as_ref().into());
    let calls = Calls::new(tasks, Ok(&feed.account));
    let mut delivery = Delivery::new(to, &status, Phase::Passed, &mut working.results, calls);
    let problem = match delivery.before_outcome(Some(build), gate::config_map_write(facts)) {
        Ok(()) => delivery.shortfall(),
        Err(halt) => Some(gate::delay(halt).problem(Reason::InProgress)),
    };
    facts.spec().outputs.is_some().then_some(("Outputs", problem))
}

/// The last pass with its outputs, for the requests that take from this watch. None while those are being read.
fn offer(facts: Facts, feed: &Feed, working: &WorkingStatus, tasks: &mut Tasks) -> Option<Offer> {
    let last_passed = working.status.last_passed.as_ref().filter(|_| !feed.selection.dependents.read().is_empty())?;
    let keys = facts.spec().outputs.iter().flat_map(|spec| &spec.keys).collect::<BTreeSet<_>>();
    let seen = if let LastPassed::Is(build) = &feed.view.last_passed { Some(build.as_ref()) } else { None };
    // After a restart, the offer stands until the lists have shown what has replaced it.
    let is_no_news = |offer: &Offer| {
        offer.build.id != last_passed.id
            && offer.build.commit == last_passed.commit
            && seen.map_or(matches!(feed.view.last_passed, LastPassed::NotKnownYet), selection::took_from_a_source)
    };
    let stored = working.record.offer.clone();
    let stored = stored.filter(|it| (it.build == *last_passed || is_no_news(it)) && it.outputs.keys().eq(keys));
    let position = feed.view.last_passed_position.filter(|_| seen.is_some());
    let position = position.or(working
        .record
        .offer
        .as_ref()
        .filter(|it| it.build.commit == last_passed.commit)
        .map(|it| it.position));
    // One from before the builds that were listed is older than all of them.
    let position =
        position.unwrap_or(Position { second: last_passed.created_at.as_second(), number: last_passed.number });
    if let Some(stored) = stored {
        return Some(Offer { position, ..stored });
    }
    let (to, mut results) =
        (Recipient { artifacts: None, require_jobs: &[], ..facts.recipient(IfChanged::Wait) }, Results::default());
    let calls = Calls::new(tasks, Ok(&feed.account));
    Delivery::new(to, last_passed, Phase::Passed, &mut results, calls)
        .before_outcome(seen, ConfigMapWrite::Never)
        .ok()?;
    Some(Offer { build: last_passed.clone(), outputs: results.outputs, position })
}

/// Why some finished build has not had the follow-up that `condition` reports.
fn outstanding(feed: &Feed, working: &WorkingStatus, condition: &Reason) -> Option<Problem> {
    let unlisted =
        |why| Problem::new(Reason::CatchUpFailed, format!("Builds that finished earlier cannot be listed: {why}"));
    let busy = || working.backlog.is_busy().then(|| Problem::new(Reason::InProgress, "Working on finished builds"));
    working.backlog.failure(condition).or_else(|| feed.view.backlog_trouble.as_ref().map(unlisted)).or_else(busy)
}

/// Sets the phase and the conditions, and gives an Event for a change that is worth one.
fn conclude(facts: Facts, working: &mut WorkingStatus, verdict: Verdict, reports: &[Report]) -> Decision {
    let (generation, status) = (facts.watch.metadata.generation, &mut working.status);
    let is_sure = !matches!(verdict, Verdict::Unknown);
    let summary = match verdict {
        Verdict::Known(summary) | Verdict::Outage(summary) => summary,
        Verdict::Unknown if status.observed_generation == generation && status.phase.is_some() => {
            return Decision { is_sure, events: Vec::new() };
        }
        Verdict::Unknown => {
            let builds = selection::describe(facts.spec(), &working.record);
            Summary::pending(Reason::Checking, format!("Looking for the builds {builds}"))
        }
    };
    let stored = facts.watch.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let mut conditions = Conditions::new(stored, generation, facts.now);
    conditions.summarize(&summary);
    for (type_, problem) in reports {
        match problem {
            None => conditions.set(type_, true, &Reason::UpToDate, "Nothing is outstanding"),
            Some(Problem { reason, message }) => conditions.set(type_, false, reason, message),
        }
    }
    let before = std::mem::replace(&mut status.conditions, conditions.finish());
    (status.phase, status.observed_generation) = (Some(summary.phase), generation);

    let is_repeat = condition(&before, "Ready").is_some_and(|was| {
        was.reason == summary.reason && (was.message == summary.message || !summary.phase.has_ended())
    });
    let event = (!is_repeat && (summary.is_alarming() || summary.is_ready())).then(|| summary.into_event());
    Decision { is_sure, events: Vec::from_iter(event) }
}
