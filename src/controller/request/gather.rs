//! Collects the facts about a request from the caches. It never waits.

use jiff::Timestamp;
use tokio::time::Instant;

use super::dependency::{self, Dependency, DependencyState, GateBehind};
use super::facts::Facts;
use super::sent::intent_of;
use super::source::{self, Source};
use super::state::State;
use crate::api::{BuildRequest, ConnectionRef, Key, Owner, Problem, Reason};
use crate::controller::account::Account;
use crate::controller::context::Context;

/// Leaves `standing`, `failed` and `outdated_crd` to the caller.
pub(super) fn gather<'a>(context: &Context, key: &'a Key, object: &'a BuildRequest, state: &mut State) -> Facts<'a> {
    let status = object.status.as_ref();
    let account = |reference: &ConnectionRef, name: Option<&str>, advice: &str| {
        let found = context.connection(key, reference, name);
        let found = found.map_err(|why| Problem::new(Reason::ConnectionNotReady, why + advice))?;
        Ok(Account::of(&found, reference, &key.namespace))
    };
    let wanted = account(&object.spec.connection_ref, None, "");
    let held = status.and_then(|status| status.current.as_ref()).map_or(wanted.clone(), |run| {
        let advice = ". A run keeps its connection: the annotation kiteline.dev/cancel ends a live one";
        account(&run.connection, run.account.as_deref(), advice)
    });

    let needs = dependency::needs(key, &object.spec);
    depend_on(context, key, needs.clone());
    let (cycle, has_dependents) = {
        let graph = context.wakers.graph.lock();
        (graph.cycle(key), graph.dependents(&Owner::Request(key.clone())).next().is_some())
    };
    let sources = source::sources(key, &object.spec);
    let is_listed =
        |need: &Owner| object.spec.depends_on.iter().any(|it| dependency::object(key, it.kind, &it.name) == *need);
    let dependencies = needs.iter().filter(|need| !sources.contains(need) || is_listed(need));
    let dependencies = dependencies.map(|object| cached(context, object.clone())).collect();
    let workloads = object.spec.triggers.iter().filter_map(|trigger| trigger.rollout.as_ref());
    let (queue, woken) = (context.wakers.requests.clone(), key.clone());
    let workloads =
        state.workloads.follow(workloads, &context.runtime.client, &key.namespace, move || queue.wake(&woken));
    let build = status.and_then(|status| status.build.as_ref());
    let blocked_at = build.filter(|build| build.state == "blocked").map(|build| build.number);
    let answers = {
        let mut answers = context.answers.lock();
        answers.set_blocked(key, std::mem::replace(&mut state.blocked_at, blocked_at), blocked_at);
        blocked_at.map(|number| answers.to(key, number)).unwrap_or_default()
    };
    let followed = state.following.as_ref().map(|following| &following.tracker).zip(build);
    let (seen, unseen_because) =
        followed.map(|(tracker, build)| (tracker.seen(&build.id), tracker.trouble(&build.id))).unwrap_or_default();
    Facts {
        answers,
        key,
        object,
        now: Timestamp::now(),
        clock: Instant::now(),
        edited_ago: state.edited_ago(&object.metadata),
        identity: context.identity(key),
        give_up_after: context.give_up_after,
        leads_since: context.leads_since,
        stopping: context.creates.is_closed(),
        wanted,
        held,
        gates_behind: gates_behind(context, &needs),
        dependencies,
        sources: sources.into_iter().map(|object| cached_source(context, object)).collect(),
        workloads,
        failed: None,
        cycle,
        has_dependents,
        standing: None,
        seen,
        unseen_because,
        retry_suspected_at: state.ended_on.as_ref().and_then(|connection| connection.tracker.suspected_at(key)),
        create: state.creates.knowledge(status.and_then(intent_of).map(|intent| &*intent.marker)),
        sent: state.sent.clone(),
        hold_off: state.creates.hold_off(),
        outdated_crd: None,
    }
}

/// Records what `key` depends on. Wakes what is now free to expire, and the gates for which its builds no longer count.
pub(super) fn depend_on(context: &Context, key: &Key, needs: Vec<Owner>) {
    let (freed, new_watches) = {
        let mut graph = context.wakers.graph.lock();
        let before = graph.watches_behind(key);
        let freed = graph.set(key, needs);
        (freed, &graph.watches_behind(key) - &before)
    };
    freed.iter().for_each(|owner| context.wakers.wake(owner));
    new_watches.iter().for_each(|watch| context.wakers.watches.wake(watch));
}

fn gates_behind(context: &Context, needs: &[Owner]) -> Vec<GateBehind> {
    let mut found = Vec::new();
    for need in needs {
        let Owner::Request(request) = need else { continue };
        let watches = context.wakers.graph.lock().watches_behind(request);
        let behind = |watch| GateBehind { gate: cached(context, Owner::Watch(watch)), request: request.clone() };
        found.extend(watches.into_iter().map(behind));
    }
    found
}

fn cached_source(context: &Context, object: Owner) -> Source {
    let found = match &object {
        Owner::Request(key) => context.requests.get(key).map(|found| found.map(|found| Source::of_request(&found))),
        Owner::Watch(key) => context.watches.get(key).map(|found| found.map(|found| Source::of_watch(&found))),
    };
    match found {
        Some(Ok(source)) => source,
        Some(Err(_)) => Source { object, pass: Err(", which this version of kiteline cannot read"), busy_in: None },
        None => Source { object, pass: Err(source::MISSING), busy_in: None },
    }
}

fn cached(context: &Context, object: Owner) -> Dependency {
    let found = match &object {
        Owner::Request(key) => context.requests.get(key).map(|found| found.map(|found| Dependency::of_request(&found))),
        Owner::Watch(key) => {
            let is_current = context.gates.is_current(key);
            context.watches.get(key).map(|found| found.map(|found| Dependency::of_watch(&found, is_current)))
        }
    };
    match found {
        Some(Ok(dependency)) => dependency,
        Some(Err(_)) => Dependency::in_state(object, DependencyState::Failed(Reason::InvalidSpec.into())),
        None => Dependency::in_state(object, DependencyState::Missing),
    }
}
