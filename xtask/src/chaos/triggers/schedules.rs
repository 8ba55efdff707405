//! Requests that run every minute.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::findings::Findings;
use crate::chaos::record::Record;
use crate::chaos::request::{TRIGGERED, named, runs_in_doubt, triggered};
use crate::test_env::TestEnv;

pub const PIPELINE: &str = "- {slug: periodic, steps: [{key: report, duration: 300ms}]}\n";

/// Several, since a chaos run has few minutes, and each create meets other faults.
const REQUESTS: usize = 4;
const MINUTE: Duration = Duration::from_secs(60);
/// For how long the operator may be at work before a time has its build. That covers an earlier run that is in doubt,
/// and is well under a minute, so that the next time's build does not hide a miss.
const ALLOWANCE: Duration = Duration::from_secs(40);
/// How far the wall clock may drift from the monotonic one.
const DRIFT: Duration = Duration::from_millis(100);

const MISSED: &str = "missed a time";
const NOT_YET: &str = "has no build for its last time";

pub struct Schedules {
    /// The first whole minute after the apply began.
    first_time: Instant,
    /// Since when the operator is known to have seen them.
    armed: Option<Instant>,
}

fn names() -> impl Iterator<Item = String> {
    (0..REQUESTS).map(|number| format!("{TRIGGERED}schedule-{number}"))
}

impl Schedules {
    pub async fn apply(env: &TestEnv) -> Result<Self> {
        let into_minute = Duration::from_millis(Timestamp::now().as_millisecond().unsigned_abs() % 60_000);
        let first_time = Instant::now() + MINUTE - into_minute - DRIFT;
        for name in names() {
            let spec = json!({"pipeline": "periodic", "runOnApply": false, "triggers": [{"schedule": "* * * * *"}]});
            env.try_apply(triggered(&env.sim, &name, spec)).await?;
        }
        Ok(Self { first_time, armed: None })
    }

    pub async fn are_armed(&mut self, env: &TestEnv) -> Result<bool> {
        let requests = env.cluster.list(&env.name, "br").await?;
        let are_armed = names().all(|name| named(&requests, &name)["status"]["nextScheduleTime"].is_string());
        self.armed = are_armed.then(Instant::now);
        Ok(are_armed)
    }

    pub fn judge(&self, record: &Record, requests: &[Value], now: Instant) -> Findings {
        // A time that has only just come can have its build in the record.
        let times: Vec<_> = (0..).map(|n| self.first_time + MINUTE * n).take_while(|at| *at < now + MINUTE).collect();
        let mut findings = Findings::default();
        for name in names() {
            let builds = record.builds_of(&name);
            findings.see_one_build_for_each(&name, &times, &builds);

            // Times that pass during an outage or a live run fold into one, so the same run can answer several.
            let runs: Vec<_> = builds.iter().map(|it| it.1).chain(runs_in_doubt(named(requests, &name))).collect();
            for time in times.iter().filter(|time| Some(**time) >= self.armed && **time <= now) {
                match runs.iter().filter(|run| *run >= time).min() {
                    Some(run) if record.uptime(*time..*run) <= ALLOWANCE => {}
                    Some(_) => findings.faults.push(format!("{name} {MISSED}")),
                    None => findings.outstanding.push(format!("{name} {NOT_YET}")),
                }
            }
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use kiteline_sim::{Provider, Push, Sim};

    use super::super::causes::{NO_CAUSE, TWICE};
    use super::*;
    use crate::chaos::request::RUN;

    /// All times are in seconds since the apply. The scheduled ones are 10, 70 and 130, and the run ends at 150.
    fn findings(builds: &[u64], outage: Option<(u64, u64)>, in_doubt: Option<u64>) -> Findings {
        let sim = Sim::from_yaml(Provider::Buildkite, &format!("pipelines:\n{PIPELINE}")).unwrap();
        let (began, wall_clock, name) = (Instant::now(), Timestamp::now(), names().next().unwrap());
        let at = |seconds| began + Duration::from_secs(seconds);
        let is_up = |second: &u64| outage.is_none_or(|(from, until)| !(from..until).contains(second));
        let mut record = Record { lists: (0..150).filter(is_up).map(at).collect(), ..Record::default() };
        for name in names() {
            for seconds in builds {
                let mut build = sim.push(Push::to("periodic").env(RUN, &name)).unwrap();
                build.created = at(*seconds);
                record.builds.push(build);
            }
        }
        let past = in_doubt.map(|seconds| (wall_clock + Duration::from_secs(seconds)).to_string());
        let history = Vec::from_iter(past.map(|at| json!({"reason": "InDoubt", "trigger": {"at": at}})));
        let request = json!({"metadata": {"name": name}, "status": {"history": history}});

        let schedules = Schedules { first_time: at(10) - DRIFT, armed: Some(began) };
        let mut findings = schedules.judge(&record, &[request], at(150));
        findings.faults.retain(|fault| fault.starts_with(&name));
        findings.outstanding.retain(|fault| fault.starts_with(&name));
        findings
    }

    #[test]
    fn finds_each_kind_of_fault() {
        for (case, builds, outage, in_doubt, want) in [
            ("one for each time", &[10, 71, 140][..], None, None, &[][..]),
            ("two times fold into one", &[85, 130], Some((5, 80)), None, &[]),
            ("a run is held up past the next time", &[81, 83, 130], Some((11, 80)), None, &[]),
            ("a create was lost", &[10, 130], None, Some(70), &[]),
            ("a build at the apply", &[1, 10, 70, 130], None, None, &[NO_CAUSE]),
            ("again after a restart", &[10, 70, 90, 130], Some((75, 85)), None, &[TWICE]),
            ("a time is skipped", &[10, 130], None, None, &[MISSED]),
            ("a short outage is no excuse", &[10, 130], Some((68, 75)), None, &[MISSED]),
            ("nor is doubt about another time", &[130], None, Some(10), &[MISSED]),
            ("the schedule stops", &[10, 70], None, None, &[NOT_YET]),
        ] {
            assert_eq!(findings(builds, outage, in_doubt).complaints(), want, "{case}");
        }
    }
}
