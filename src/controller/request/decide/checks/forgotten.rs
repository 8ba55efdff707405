//! Whether the wanted build has been made already, and a restore of etcd has taken the status back to before that. This
//! process remembers its own creates (`request/sent.rs`). Those of an earlier process are found in the pipeline's list.

use jiff::{SignedDuration, Timestamp};

use super::build::Wanted;
use super::hold::{self, Hold};
use crate::api::{BuildRequestStatus, CauseKind, Intent, Problem, Reason};
use crate::controller::connection::EarlierBuild;
use crate::controller::request::decide::demand;
use crate::controller::request::sent::{Attempt, Lost};
use crate::controller::request::tasks::ListEarlier;
use crate::controller::runtime::Summary;
use crate::controller::tasks::Tasks;
use crate::provider::Stamp;

/// How far a time may be off once it is told by the provider's clock.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

/// The intent of that create. Nothing is sent for it: the search for a create in doubt finds its build.
pub fn intent(wanted: &Wanted, attempt: Attempt, tasks: &mut Tasks) -> Result<Option<Intent>, Hold> {
    let facts = wanted.request.facts;
    match facts.sent.lost(facts.object.status.as_ref(), attempt) {
        Lost::Wanted(intent) => Ok(Some(intent.clone())),
        Lost::Nothing => of_earlier_process(wanted, tasks),
        Lost::Others if of_earlier_process(wanted, tasks)?.is_none() => Ok(None),
        Lost::Others | Lost::Replaced => Err(replaced("a build, and another spec or rerun a later one")),
    }
}

/// To follow the old build would be green for what has since been replaced, and to create one would be a second build.
fn replaced(builds: &str) -> Hold {
    let message = format!(
        "The status has gone back, as when etcd is restored: this spec has had {builds}. Apply the newest spec again, or \
         set the annotation kiteline.dev/rerun to build this one anew"
    );
    Hold::stalled(Problem::new(Reason::InDoubt, message))
}

fn of_earlier_process(wanted: &Wanted, tasks: &mut Tasks) -> Result<Option<Intent>, Hold> {
    let (request, account, pipeline) = (wanted.request, wanted.target.account, &wanted.target.pipeline.name);
    let Some(object_created_at) = request.meta().creation_timestamp.as_ref().map(|time| time.0) else {
        return Ok(None);
    };
    let ahead = account.now.duration_since(request.facts.now);
    let at_provider = |time: Timestamp, slack| time.checked_add(ahead.saturating_add(slack)).unwrap_or(time);
    let after = request.build().map(|build| build.created_at);
    // Each scheduled time has the same stamp.
    let schedule = demand::asked_by(request.facts, request.status).filter(|cause| cause.reason == CauseKind::Schedule);
    let due = schedule.map(|cause| at_provider(cause.at, -SLACK));
    // A build from before the object is that of an earlier one of its name, which only `spec.reuse` may adopt.
    let since = [after, due].into_iter().flatten().fold(at_provider(object_created_at, SLACK), Ord::max);
    let until = at_provider(request.facts.leads_since, SignedDuration::ZERO);
    if since >= until {
        return Ok(None);
    }

    let list = ListEarlier { pipeline: pipeline.clone(), object_created_at, after };
    let mut builds = hold::call(account, list.clone(), tasks)?;
    builds.retain(|build| build.stamp.is_some() || build.created_at <= until.checked_add(SLACK).unwrap_or(until));
    let stamp = wanted.stamp("", &wanted.read_config_maps(tasks)?);
    let outcome = choose(&builds, since, request.status, &stamp);
    if outcome.is_err() {
        hold::ask_again_later(account.call(list), tasks);
    }
    Ok(outcome?.map(|(marker, at)| Intent { marker, pipeline: pipeline.clone(), at }))
}

/// The marker and the time of the build that has the `wanted` stamp. `builds` go from new to old.
fn choose(
    builds: &[EarlierBuild],
    since: Timestamp,
    status: &BuildRequestStatus,
    wanted: &Stamp,
) -> Result<Option<(String, Timestamp)>, Hold> {
    let numbers = status.history.iter().filter_map(|past| past.number).chain(status.build.iter().map(|it| it.number));
    let is_given_up = |stamp: &Stamp| status.abandoned.iter().any(|create| create.marker == stamp.marker);
    let is_recorded = |build: &EarlierBuild| {
        numbers.clone().any(|number| number == build.number) || build.stamp.as_ref().is_some_and(is_given_up)
    };
    let mut newest = None;
    for build in builds.iter().take_while(|build| build.created_at >= since && !is_recorded(build)) {
        let number = build.number;
        let Some(stamp) = &build.stamp else {
            let message = format!("Waiting for build {number} to start: only then does it show whose it is");
            return Err(Hold::waiting(Summary::pending(Reason::Preparing, message)));
        };
        let newest = *newest.get_or_insert(number);
        if (&stamp.fingerprint, &stamp.inputs) != (&wanted.fingerprint, &wanted.inputs) {
            continue;
        }
        if newest == number {
            return Ok(Some((stamp.marker.clone(), build.created_at)));
        }
        return Err(replaced(&format!("build {number}, and another spec or rerun build {newest}")));
    }
    Ok(None)
}

#[test]
fn only_the_newest_build_that_no_status_knows_is_taken_up() {
    let at = |number: u64| Timestamp::from_second(number as i64).unwrap();
    let stamp = |spec: char| Stamp { marker: spec.into(), fingerprint: spec.into(), ..Stamp::default() };
    // One letter for each build, oldest first: its spec, or `?` if it shows none yet. The spec `b` is wanted.
    for (specs, since, want) in [
        ("ab", 0, "b"),
        ("ac", 0, "none"),
        ("ab", 3, "none"),
        ("abc", 0, "InDoubt"),
        ("ab?", 0, "Preparing"),
        ("?b", 0, "b"),
    ] {
        let build = |(spec, number): (char, u64)| EarlierBuild {
            id: String::new(),
            number,
            created_at: at(number),
            stamp: (spec != '?').then(|| stamp(spec)),
        };
        let mut builds: Vec<_> = specs.chars().zip(1..).map(build).collect();
        builds.reverse();
        let got = match choose(&builds, at(since), &BuildRequestStatus::default(), &stamp('b')) {
            Ok(found) => found.map_or("none".into(), |(marker, _)| marker),
            Err(hold) => hold.summary.reason.to_string(),
        };
        assert_eq!(got, want, "{specs} since {since}");
    }
}
