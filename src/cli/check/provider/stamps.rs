//! The checks behind "one run, one build": a build keeps its stamp, and a list shows both in time.

use std::time::Duration;

use tokio::time::Instant;

use super::trial::{REPORT_IT, Sent, Stop, Trial, call_failed, poll};
use crate::cli::check::report::{Check, Finding};
use crate::provider::{Build, ErrorKind, Query, Result, Search, Which};

const CREATE: Check = Check::named("create");
const STAMP: Check = Check::named("stamp");
const LIST_LAG: Check = Check::named("list-lag");
const STAMP_IN_LISTS: Check = Check::named("stamp-in-lists");

const META_DATA_FILTER: Check = Check::named("meta-data-filter");

/// Starts the build that the other checks follow.
pub(super) async fn create_and_find(trial: &Trial<'_>) -> std::result::Result<Build, Stop> {
    let value = |length| std::iter::repeat_with(fastrand::lowercase).take(length).collect();
    let padding = trial.shipped.meta_data.map(|length| ("check-padding".into(), value(length)));
    let sent = trial.create(&"x".repeat(trial.shipped.name), |new| new.meta_data.extend(padding)).await;
    let created = Instant::now();
    let build = sent.reply.clone().map_err(|error| match error.kind {
        ErrorKind::Unauthorized | ErrorKind::Forbidden | ErrorKind::RateLimited => call_failed(&CREATE, &error),
        _ => CREATE.failed(error, "Set the pipeline up as --print-pipeline says, and check --branch"),
    })?;
    trial.report.add(CREATE.ok(format!("started {}", build.url)))?;

    trial.note(&LIST_LAG, list_lag(trial, &build, created).await)?;
    trial.note(&STAMP, stamp(trial, &sent, &build).await)?;
    trial.note(&STAMP_IN_LISTS, stamp_in_lists(trial, &sent, &build).await)?;
    if trial.shipped.filters_by_meta_data {
        trial.note(&META_DATA_FILTER, meta_data_filter(trial, &sent, &build).await)?;
    }
    Ok(build)
}

async fn list_lag(trial: &Trial<'_>, build: &Build, created: Instant) -> Result<Finding> {
    let look = async || {
        let began = created.elapsed();
        Ok(trial.row(Which::All, &build.reference).await?.map(|_| began))
    };
    Ok(judge_lag(poll("a list to show the build", trial.settle_time, look).await?, trial.settle_time))
}

/// `lag` is when the first list that showed the build was asked for. It is one sample, so half of the time is too much.
fn judge_lag(lag: Option<Duration>, settle_time: Duration) -> Finding {
    let longer =
        format!("Set the connection's settleTime to {}s or more, and check with that", settle_time.as_secs() * 4);
    match lag {
        None => LIST_LAG.failed(
            format!(
                "no list showed the new build within {settle_time:?}. After a lost reply, a request would stall, or with \
                 onDoubt: Recreate build a second time"
            ),
            longer,
        ),
        Some(lag) if lag > settle_time / 2 => LIST_LAG
            .warning(format!("a list showed the new build only after {lag:.1?}, of {settle_time:?} allowed"), longer),
        Some(lag) => {
            LIST_LAG.ok(format!("a list showed the new build within {:.1}s, of {settle_time:?} allowed", lag.as_secs_f64()))
        }
    }
}

async fn stamp(trial: &Trial<'_>, sent: &Sent, build: &Build) -> Result<Finding> {
    // A title, which can hold the stamp, may come late.
    let look = async || {
        let read = trial.restarted.get(&trial.claim, &build.reference).await?;
        let has_meta_data = sent.new.meta_data.iter().all(|(key, value)| read.meta_data.get(key) == Some(value));
        Ok((read.stamp == sent.new.stamp && has_meta_data).then_some(()))
    };
    Ok(if poll("the build to show its stamp", trial.settle_time, look).await?.is_some() {
        STAMP.ok("the build keeps a long stamp whole")
    } else {
        STAMP.failed(
            "the build has lost a part of its stamp or meta-data, so kiteline cannot know it for its own",
            REPORT_IT,
        )
    })
}

async fn stamp_in_lists(trial: &Trial<'_>, sent: &Sent, build: &Build) -> Result<Finding> {
    let found = trial.restarted.find_marker(&trial.claim, &trial.pipeline, &sent.marker, sent.at).await?;
    let why = match found {
        Search::Found(found) if found.reference.id == build.reference.id && found.stamp == sent.new.stamp => {
            return Ok(STAMP_IN_LISTS.ok("a search finds the build by its stamp, as it must after a lost reply"));
        }
        Search::Found(_) => "it finds another build, or another stamp".into(),
        Search::Nothing => "it finds nothing".into(),
        Search::CannotTell(why) | Search::NotYet(why) => why,
    };
    let message = format!(
        "a search does not find the build by its stamp: {why}. After a lost reply a request would stall, and reuse \
         would build again"
    );
    Ok(STAMP_IN_LISTS.failed(message, REPORT_IT))
}

/// A search by marker falls back to the newest builds, so it does not prove this.
async fn meta_data_filter(trial: &Trial<'_>, sent: &Sent, build: &Build) -> Result<Finding> {
    let query = Query { meta_data: sent.new.meta_data.clone(), ..Query::default() };
    let look = async || {
        let rows = trial.provider.list(&trial.claim, &query, None).await?.builds;
        Ok(rows.iter().any(|row| row.reference.id == build.reference.id).then_some(()))
    };
    Ok(match poll("a filter to find the build", trial.settle_time, look).await? {
        Some(()) => META_DATA_FILTER.ok("a list that is filtered by meta-data shows the build"),
        None => META_DATA_FILTER
            .failed("a list that is filtered by meta-data leaves the build out, so reuse could build again", REPORT_IT),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::check::Outcome;

    #[test]
    fn a_lag_must_leave_room_for_a_worse_day() {
        for (lag, want) in [(Some(30), Outcome::Ok), (Some(31), Outcome::Warning), (None, Outcome::Failed)] {
            assert_eq!(judge_lag(lag.map(Duration::from_secs), Duration::from_secs(60)).result, want, "{lag:?}");
        }
    }
}
