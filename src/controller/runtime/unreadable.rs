//! What becomes of an object that does not decode: it says so, is not green, and can be deleted.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};

use super::{Conditions, Events, Notice, Stored, Summary, Unreadable, WriteError, Writer};
use crate::api::{Key, Problem, has_finalizer, to_json};

impl<K: Stored> Writer<K> {
    /// Leaves the rest of the status as it is, for the version of kiteline that can read it.
    pub async fn report_unreadable(&self, object: Unreadable, events: &Events) -> Result<(), WriteError> {
        let Unreadable { mut meta, error } = object;
        if meta.deletion_timestamp.is_some() {
            if has_finalizer(&meta) {
                self.finalizer(&mut meta, false).await?;
                let message = "The object cannot be read, so it is deleted without cancelling a build that it may have";
                events.publish::<K>(&meta, Notice::warning("GaveUp", message));
            }
            return Ok(());
        }
        let advice = "Correct its spec, or run the version of kiteline that the CRDs came from";
        let problem =
            Problem::new("InvalidSpec", format!("This version of kiteline cannot read the object. {advice}: {error}"));
        let Value::Object(stored) = self.cache.status_as_json(&Key::of(&meta)).unwrap_or_else(|| json!({})) else {
            return Ok(());
        };
        let before: Vec<Condition> =
            stored.get("conditions").and_then(|c| serde_json::from_value(c.clone()).ok()).unwrap_or_default();
        let summary = Summary::stalled(problem.clone());
        let mut conditions = Conditions::new(&before, meta.generation, Timestamp::now());
        conditions.summarize(&summary);
        let mut status = stored.clone();
        status.insert("conditions".into(), to_json(&conditions.finish()));
        status.insert("phase".into(), json!(summary.phase));
        status.insert("observedGeneration".into(), json!(meta.generation));
        if status != stored {
            self.status(&mut meta, &status).await?;
            events.publish::<K>(&meta, Notice { warning: true, what: problem });
        }
        Ok(())
    }
}
