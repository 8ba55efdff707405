//! The BuildRequest controller: gather the facts, decide, persist, and only then act.

mod create;
mod decide;
mod dependency;
mod facts;
mod fingerprint;
mod gather;
mod input;
mod memory;
mod perform;
pub(crate) mod reading;
mod reconcile;

use std::sync::Arc;

use parking_lot::Mutex;

use super::context::Context;
use super::runtime::Writer;
use crate::admission::Ledger;
use crate::api::BuildRequest;

struct Controller {
    context: Arc<Context>,
    writer: Writer<BuildRequest>,
    ledger: Mutex<Ledger>,
}

pub(super) fn start(context: Arc<Context>) {
    let writer = Writer::new(context.client.clone(), context.requests.clone(), context.mandate.clone());
    let controller = Controller { context, writer, ledger: Mutex::default() };
    controller.restore();
    tokio::spawn(async move {
        controller.context.wakers.requests.run(|key, memory| controller.reconcile(key, memory)).await
    });
}

impl Controller {
    /// Learns what spans several objects before any one is decided on: who holds a slot, who depends on whom, and the
    /// order of the queue.
    fn restore(&self) {
        let mut order = Vec::new();
        for key in self.context.requests.keys() {
            let Some(Ok(BuildRequest { spec, status, .. })) = self.context.requests.get(&key) else { continue };
            self.context.wakers.graph.lock().set(&key, dependency::needs(&key, &spec));
            let status = status.unwrap_or_default();
            if let Some(seat) = status.current.and_then(|run| decide::held_seat(&key, &spec, &run)) {
                self.ledger.lock().hold(&key, &seat);
            }
            order.push((status.next.and_then(|next| next.queued_at), key));
        }
        order.sort_by_key(|(queued_at, _)| (queued_at.is_none(), *queued_at));
        self.context.wakers.requests.begin_with(order.into_iter().map(|(_, key)| key).collect());
    }
}
