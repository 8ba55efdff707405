//! `kiteline cancel`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::changes::Changes;
use super::object::Object;
use super::scope::Target;
use crate::api::{BuildRequestStatus, CANCEL_ANNOTATION, Stage};
use crate::cli::output::{self, Exit};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The run's number, such as that of one that waits behind the live one [default: the first that has not ended]
    #[arg(long, value_name = "NUMBER")]
    run: Option<u32>,
    /// Wait until the run has ended
    #[arg(long, short)]
    wait: bool,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let (cluster, object) = self.target.find().await?;
        object.must_be_request()?;
        let (name, mut changes) = (object.name(), Changes::of(&cluster, object));
        // A change that the operator has yet to see may want a run.
        let is_seen = changes.briefly_until(Object::is_current).await?;
        let status = changes.object.request_status().cloned().unwrap_or_default();
        let unseen_run = (!is_seen).then(|| status.run.unwrap_or(0).saturating_add(1));
        let next = status.next.as_ref().map(|next| next.run).or(unseen_run);
        let open: Vec<_> = live_run(&status).into_iter().chain(next).collect();
        ensure!(
            self.run.is_none_or(|run| open.contains(&run)),
            "that run of {name} is neither live nor next; those are {open:?}"
        );
        let Some(run) = self.run.or(open.first().copied()) else {
            output::note(format_args!("{name} has no run to cancel: it is {}", changes.object.standing()));
            return Ok(Exit::Passed);
        };

        // The annotation acts when its value changes, so a number that it has named before is spelt anew.
        let value = match &status.last_handled_cancel {
            Some(before) if before.trim().parse() == Ok(run) => format!("0{}", before.trim()),
            _ => run.to_string(),
        };
        changes.object =
            cluster.patch(&changes.object, json!({"metadata": {"annotations": {CANCEL_ANNOTATION: value}}})).await?;
        output::note(format_args!("Asked to cancel run {run} of {name}"));
        // Until then, a second cancel would overwrite this one.
        let is_handled = |status: &BuildRequestStatus| status.last_handled_cancel.as_ref() == Some(&value);
        if !is_seen || !changes.briefly_until(|object| object.request_status().is_some_and(is_handled)).await? {
            output::note("The operator has not seen that yet; check that it is running");
        }
        if let Some(next) = status.next.filter(|next| next.run != run && next.canceled_spec.is_none()) {
            output::note(format_args!("Run {0} is wanted too, and starts next; `--run {0}` cancels it", next.run));
        }
        if self.wait {
            let has_ended = |status: &BuildRequestStatus| {
                is_handled(status)
                    && live_run(status) != Some(run)
                    && status.next.as_ref().is_none_or(|next| next.run != run)
            };
            changes.until(|object| object.request_status().is_some_and(has_ended)).await?;
            output::print(super::status::describe(&changes.object))?;
        }
        Ok(Exit::Passed)
    }
}

fn live_run(status: &BuildRequestStatus) -> Option<u32> {
    status.run.filter(|_| status.current.as_ref().is_some_and(|run| !matches!(run.stage, Stage::Ended(_))))
}
