//! The end of a reconcile, of whatever kind: it is counted, and one whose write failed is tried again.

use std::time::Duration;

use tokio::time::Instant;

use super::{WriteError, retry_after};
use crate::api::Key;
use crate::metrics::Metrics;

/// How soon to look again, if at all.
pub(crate) type Reconciled = Result<Option<Duration>, WriteError>;

pub(crate) struct Attempt<'a> {
    kind: &'static str,
    key: &'a Key,
    began: Instant,
}

impl<'a> Attempt<'a> {
    pub fn begin(kind: &'static str, key: &'a Key) -> Self {
        Self { kind, key, began: Instant::now() }
    }

    pub fn span(&self) -> tracing::Span {
        tracing::info_span!("reconcile", kind = self.kind, object = %self.key)
    }

    /// Tells when to look again. `failed_writes` counts the object's failures in a row.
    pub fn end(self, result: Reconciled, failed_writes: &mut u32, metrics: &Metrics) -> Option<Duration> {
        *failed_writes = if result.is_ok() { 0 } else { failed_writes.saturating_add(1) };
        let outcome = match &result {
            Ok(_) => "ok",
            Err(WriteError::Outdated) => "conflict",
            Err(error) => {
                tracing::warn!(kind = self.kind, object = %self.key, %error, "cannot write; trying again");
                "error"
            }
        };
        metrics.reconciled(self.kind, outcome, self.began.elapsed());
        result.unwrap_or(Some(retry_after(*failed_writes)))
    }
}
