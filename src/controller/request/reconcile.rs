//! Requests in the reconcile loop: the thin shell around [`decide`].

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::back_off::Failures;
use super::create::Outgoing;
use super::decide::{Action, Decision, Slot, decide, followed, held_seat};
use super::facts::Facts;
use super::gather::{depend_on, gather};
use super::state::State;
use super::tell::{Told, needs_help};
use super::{dependency, fingerprint};
use crate::admission::Ledger;
use crate::api::{
    AbandonedCreate, BuildRequest, BuildRequestStatus, DeletionPolicy, Key, Owner, Phase, Reason, Run, Stage,
    has_finalizer,
};
use crate::controller::connection::Connection;
use crate::controller::context::Context;
use crate::controller::outbox::{Sender, Standing};
use crate::controller::outcome;
use crate::controller::runtime::{Pass, Plan, Reconciler, Stored};
use crate::controller::tasks::{Annotate, Mirror, ProviderCall, Runner};
use crate::controller::time::elapsed;
use crate::tracker::Seen;

/// How often the caches are asked about a namespace that is not served yet.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

struct Requests {
    context: Arc<Context>,
    ledger: Mutex<Ledger>,
    failures: Mutex<Failures>,
}

pub(in crate::controller) fn start(context: Arc<Context>) {
    let this = Requests { context: context.clone(), ledger: Mutex::default(), failures: Mutex::default() };
    this.load(|key| context.serves(key));
    tokio::spawn(async move {
        let reconciles = context.runtime.run(&this, context.requests.clone(), context.wakers.requests.clone());
        // In one task, so that no reconcile runs while a namespace is being loaded.
        tokio::join!(reconciles, this.serve_late_namespaces())
    });
}

impl Reconciler for Requests {
    type Object = BuildRequest;
    type State = State;
    type Action = Action;
    type Runner = Runner;

    fn new_state(&self, _: &Key, _: &BuildRequest) -> State {
        State::default()
    }

    fn plan(&self, Pass { key, object, state, tasks: running, has_changed, outdated_crd }: Pass<Self>) -> Plan<Self> {
        if has_changed {
            state.creates.end_hold_off();
        }
        let is_first = object.status.as_ref().is_none_or(|status| status.run.is_none());
        let failed = is_first.then(|| self.failures.lock().of(key, fingerprint::of_spec(&object.spec))).flatten();
        let mut facts = Facts { outdated_crd, failed, ..gather(&self.context, key, object, state) };
        let (Decision { mut status, write, finalizer, delete, events, action }, mut tasks) = loop {
            facts.standing = self.ledger.lock().standing(key);
            let mut tasks = running.snapshot();
            let decision = decide(&facts, &mut tasks);
            if matches!(decision.action.slot, Slot::Wait(_)) {
                self.occupy(key, &decision.action.slot);
            }
            // Joining a queue can tell something new, such as that a slot is free.
            if self.ledger.lock().standing(key) == facts.standing {
                break (decision, tasks);
            }
        };

        state.sent.note(object.status.as_ref(), &status);
        if let Some(stamp) = action.launch.as_ref().and_then(|launch| launch.build.stamp.as_ref()) {
            // If the write fails, what was read for this create is stale by the next try. The last run's results still count.
            running.clear(|task| task.is::<ProviderCall<Mirror>>() || task.is::<ProviderCall<Annotate>>());
            state.creates.intend(&stamp.marker, &self.context);
        }
        let tracked =
            facts.seen.as_ref().and_then(|seen| if let Seen::Build(build) = seen { Some(build) } else { None });
        let build = action.fresh.as_ref().or(tracked).map(Arc::as_ref);
        let mut told = Told { status: &mut status, events, finalizer, delete };
        told.add_notices(&self.context, key, object, build, state, &mut tasks);
        let Told { events, finalizer, delete, .. } = told;
        Plan { status: Some(status), write, finalizer, delete, tasks, events, action }
    }

    fn act(&self, Stored { key, object, status, state, write_began }: Stored<Self>, mut action: Action) {
        let Some(status) = status else { return };
        let run = status.current.as_ref();
        let connection = run.and_then(|run| self.context.connection(key, &run.connection, run.account.as_deref()).ok());
        if let (Some(launch), Some(connection)) = (action.launch.take(), connection.clone()) {
            let create = Outgoing { launch, connection, is_retry: status.build.is_some() };
            state.creates.send(create, write_began, self.context.clone(), key.clone());
        }
        let was_ended = |before: &BuildRequestStatus| {
            before.run == status.run && before.current.as_ref().is_some_and(|run| matches!(run.stage, Stage::Ended(_)))
        };
        if let Some(run @ Run { stage: Stage::Ended(ending), .. }) =
            run.filter(|_| !object.status.as_ref().is_some_and(was_ended))
        {
            self.failures.lock().note(key, run, outcome::of_run(ending).phase, ending.at);
        }
        // A slot is given up only now that the status which says so is stored.
        self.occupy(key, &action.slot);
        let owner = Owner::Request(key.clone());
        let sender = Sender { context: &self.context, owner: &owner, meta: &object.metadata };
        state.outbox.send(sender, &Standing::of_request(&object.spec, status));
        state.failure_event.published();
        // Whether they count depends on where the build stands, and on the connection's rules.
        status.build.iter().for_each(|build| self.context.wake_answers(key, build.number));
        self.count(key, object.status.as_ref(), status, connection.as_deref(), state);

        follow_ended(key, status, &action, connection.as_ref(), state);
        let known = followed(status);
        let following = connection.filter(|_| known.is_some());
        let stale = state.following.take().filter(|old| following.as_ref().is_none_or(|new| !Arc::ptr_eq(new, old)));
        stale.inspect(|connection| connection.tracker.unfollow(&owner));
        if let (Some(connection), Some(known)) = (&following, known) {
            connection.tracker.follow(&owner, known);
            action.fresh.into_iter().for_each(|build| connection.tracker.observe(Arc::unwrap_or_clone(build)));
        }
        state.following = following;

        // The tracker cancels the late build of each create that was given up, but for the one that the run awaits.
        state.awaited = None;
        for create in &status.abandoned {
            let is_awaited = action.awaited.as_ref() == Some(&create.marker);
            self.treat_late_build(key, create, is_awaited);
            if is_awaited && object.spec.deletion_policy != DeletionPolicy::Orphan {
                state.awaited = Some(Box::new(create.clone()));
            }
        }
    }

    fn runner(&self, key: &Key, object: &BuildRequest) -> Runner {
        Runner::new(&self.context, Owner::Request(key.clone()), object)
    }

    fn revision(&self, key: &Key, object: &BuildRequest) -> u64 {
        let run = object.status.as_ref().and_then(|status| status.current.as_ref());
        let (wanted, held) =
            (&object.spec.connection_ref, run.map_or(&object.spec.connection_ref, |it| &it.connection));
        self.context.revision(key, wanted) ^ self.context.revision(key, held).rotate_left(32)
    }

    fn serves(&self, key: &Key) -> bool {
        self.context.serves(key)
    }

    /// It is deleted, and only someone else's finalizer keeps it.
    fn is_done_with(&self, object: &BuildRequest) -> bool {
        object.metadata.deletion_timestamp.is_some() && !has_finalizer(&object.metadata)
    }

    fn release(&self, key: &Key, state: State) {
        self.occupy(key, &Slot::None);
        self.context.answers.lock().set_blocked(key, state.blocked_at, None);
        state.awaited.inspect(|create| self.treat_late_build(key, create, false));
        state.following.inspect(|connection| connection.tracker.unfollow(&Owner::Request(key.clone())));
        state.ended_on.inspect(|connection| connection.tracker.forget_ended(key));
        self.context.runtime.metrics.request_moved(state.counted, None);
        self.context.runtime.metrics.request_held(key, None);
        self.context.runtime.metrics.request_needs_help(key, None);
    }

    fn gone(&self, key: &Key) -> Option<Duration> {
        self.occupy(key, &Slot::None);
        depend_on(&self.context, key, Vec::new());
        None
    }
}

/// Has the tracker look out for a retry of the run's build, for as long as the decision asks for that.
fn follow_ended(
    key: &Key,
    status: &BuildRequestStatus,
    action: &Action,
    connection: Option<&Arc<Connection>>,
    state: &mut State,
) {
    let wanted = connection.zip(status.build.as_ref()).zip(action.retries_since);
    let stale = state.ended_on.take().filter(|old| wanted.is_none_or(|((new, _), _)| !Arc::ptr_eq(new, old)));
    stale.inspect(|connection| connection.tracker.forget_ended(key));
    if let Some(((connection, build), since)) = wanted {
        connection.tracker.follow_ended(key, build, since, action.fresh.as_deref());
        state.ended_on = Some(connection.clone());
    }
}

impl Requests {
    /// Learns what spans several objects before any one is decided on: who holds a slot, who depends on whom, and the
    /// order of the queue.
    fn load(&self, is_included: impl Fn(&Key) -> bool) {
        let mut order = Vec::new();
        for key in self.context.requests.keys().into_iter().filter(is_included) {
            let Some(Ok(BuildRequest { spec, status, .. })) = self.context.requests.get(&key) else { continue };
            self.context.wakers.graph.lock().set(&key, dependency::needs(&key, &spec));
            let status = status.unwrap_or_default();
            if let Some(seat) = status.current.and_then(|run| held_seat(&key, &spec, &run)) {
                self.ledger.lock().hold(&key, &seat);
            }
            order.push((status.next.and_then(|next| next.queued_at), key));
        }
        order.sort_by_key(|(queued_at, _)| (queued_at.is_none(), *queued_at));
        self.context.wakers.requests.begin_with(order.into_iter().map(|(_, key)| key).collect());
    }

    /// Gives each namespace that could not be listed at the start the same beginning as the others, once it can.
    async fn serve_late_namespaces(&self) {
        let context = &*self.context;
        while !context.unserved.lock().is_empty() {
            tokio::time::sleep(LOOK_AGAIN).await;
            let is_known = |it: &String| context.has_listed(it) && context.connections.has_registered(it);
            let known: Vec<_> = context.unserved.lock().extract_if(is_known).collect();
            for namespace in known {
                tracing::info!(namespace, "the namespace can be listed now, and is served");
                let is_inside = |key: &Key| *key.namespace == *namespace;
                self.load(is_inside);
                context.watches.keys().into_iter().filter(is_inside).for_each(|key| context.wakers.watches.wake(&key));
            }
        }
    }

    fn occupy(&self, key: &Key, slot: &Slot) {
        let mut ledger = self.ledger.lock();
        let woken = match slot {
            Slot::None => ledger.leave(key),
            Slot::Wait(place) => ledger.wait(key, place),
            Slot::Hold(seat) => ledger.hold(key, seat),
        };
        woken.iter().filter(|other| *other != key).for_each(|other| self.context.wakers.requests.wake(other));
    }

    /// Tells the tracker to leave the build of an abandoned create alone if it `is_awaited`, and otherwise to cancel it.
    fn treat_late_build(&self, key: &Key, create: &AbandonedCreate, is_awaited: bool) {
        let Ok(connection) = self.context.connections.get(&create.connection, &key.namespace) else { return };
        let left = elapsed(Timestamp::now(), create.until);
        if is_awaited {
            connection.tracker.spare_orphan(&create.marker);
        } else if let Some(until) = Instant::now().checked_add(left).filter(|_| !left.is_zero()) {
            connection.tracker.cancel_orphan(&create.marker, &self.context.identity(key), create.at, until);
        }
    }

    fn count(
        &self,
        key: &Key,
        before: Option<&BuildRequestStatus>,
        after: &BuildRequestStatus,
        connection: Option<&Connection>,
        state: &mut State,
    ) {
        use Phase::{Canceling, Creating, Finishing, Pending, Retrying};
        let metrics = &self.context.runtime.metrics;
        if state.counted != after.phase {
            metrics.request_moved(std::mem::replace(&mut state.counted, after.phase), after.phase);
        }
        let is_meant = after
            .conditions
            .iter()
            .any(|condition| condition.reason == Reason::Suspended || condition.reason == Reason::NotDue);
        let is_held = |phase: &Phase| matches!(phase, Pending | Creating | Retrying | Canceling | Finishing);
        metrics.request_held(key, after.phase.filter(|phase| is_held(phase) && !is_meant));
        metrics.request_needs_help(key, needs_help(after));

        let (Some(connection), Some(build), Some(before)) = (connection, &after.build, before) else { return };
        let is_same_build = before.build.as_ref().is_some_and(|old| old.id == build.id);
        match before.current.as_ref().map(|run| &run.stage) {
            Some(Stage::Creating(_)) if !is_same_build => connection.metrics.build_created(&build.pipeline),
            Some(Stage::Ended(ending)) if ending.reason == Reason::InDoubt && !is_same_build => {
                connection.metrics.build_created(&build.pipeline);
            }
            Some(Stage::Following(_)) if is_same_build && followed(after).is_none() => {
                let lag = build.finished_at.and_then(|at| connection.provider.now().duration_since(at).try_into().ok());
                lag.into_iter().for_each(|lag| connection.metrics.status_lag(lag));
            }
            _ => {}
        }
    }
}
