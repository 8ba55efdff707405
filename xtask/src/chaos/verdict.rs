//! Compares what the requests said with what the simulator knows to be true.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Instant;

use kiteline_sim::{Build, State};
use serde_json::Value;

use super::gate_verdict::GateVerdict;
use super::request::{RUN, TRIGGERED, has_ended, reason, reruns};
use super::triggers::TriggerVerdict;
use super::truth::had_ever_passed;
use super::workload::ARTIFACT;
use super::{dialect, followers};
use crate::cluster::{condition, is_true, text};
use crate::namespace::is_current;

/// A moment at which a request was seen to be Ready.
pub struct Green {
    run: String,
    number: Option<u64>,
    at: Instant,
    /// Whether the outputs and artifacts that it asked for were there at that moment.
    delivered: bool,
}

impl Green {
    pub fn of(request: &Value, at: Instant, store: &Path) -> Option<Self> {
        let (run, number) = (run_of(request), request["status"]["build"]["number"].as_u64());
        let folder = text(request, "/status/artifacts/url").split_once(&*store.to_string_lossy()).unwrap_or_default().1;
        let is_mirrored = || {
            std::fs::read(store.join(folder.trim_start_matches('/')).join("artifacts").join(ARTIFACT))
                .is_ok_and(|found| found == run.as_bytes())
        };
        (is_current(request) && is_true(request, "Ready")).then(|| {
            let delivered = (request["spec"]["outputs"].is_null() || request["status"]["outputs"]["run"] == run)
                && (request["spec"]["artifacts"].is_null() || is_mirrored());
            Self { run: run.into(), number, at, delivered }
        })
    }

    /// A person can retry a passed build at any moment, so what has become of it since does not count.
    fn is_confirmed_by(&self, build: &Build) -> bool {
        Some(build.number) == self.number && had_ever_passed(build, self.at)
    }
}

fn run_of(request: &Value) -> &str {
    dialect::variable(request, RUN).unwrap_or_default()
}

/// Each list names the runs at fault.
#[derive(Debug, Default)]
pub struct Verdict {
    pub builds: usize,
    pub passed: usize,
    pub in_doubt: usize,
    pub second_builds: Vec<String>,
    pub false_greens: Vec<String>,
    /// Still green, although its build was retried and has not passed again.
    pub stale_greens: Vec<String>,
    /// Not green, although its build passed.
    pub false_reds: Vec<String>,
    /// Not ended, or in doubt although it has a build.
    pub stuck: Vec<String>,
    pub gates: GateVerdict,
    pub triggers: TriggerVerdict,
    /// The gates opened too seldom, or their dependents built too little, to prove anything.
    pub too_quiet: bool,
}

impl Verdict {
    pub fn of(builds: &[Build], greens: &[Green], requests: &[Value]) -> Self {
        let mut by_run: BTreeMap<&str, Vec<&Build>> = BTreeMap::new();
        for (run, build) in builds.iter().filter_map(|build| Some((build.env.get(RUN)?, build))) {
            by_run.entry(run).or_default().push(build);
        }
        let reruns_of: BTreeMap<_, _> = requests.iter().map(|request| (run_of(request), reruns(request))).collect();
        // How many builds a triggered request may have is for `TriggerVerdict` to say.
        let runs =
            |run: &str| if run.starts_with(TRIGGERED) { usize::MAX } else { 1 + reruns_of.get(run).unwrap_or(&0) };
        let builds_of = |run: &str| by_run.get(run).into_iter().flatten();
        let following: BTreeMap<_, _> =
            requests.iter().filter(|it| dialect::follows_its_gate(it)).map(|it| (run_of(it), it)).collect();
        let has_second_build = |run: &str, own: &[&Build]| match following.get(run) {
            Some(request) => followers::has_second_build(request, own, builds),
            None => own.len() > runs(run),
        };
        let has_overlooked_a_build = |run: &str, own: &[&Build]| match following.get(run) {
            Some(request) => followers::has_overlooked_a_build(request, own),
            None => own.len() >= runs(run),
        };
        let is_false =
            |green: &&Green| !green.delivered || !builds_of(&green.run).any(|build| green.is_confirmed_by(build));
        let is_stale = |request: &&Value| {
            let build = builds_of(run_of(request)).find(|build| request["status"]["build"]["number"] == build.number);
            is_true(request, "Ready")
                && build.is_some_and(|build| build.state != State::Passed && had_ever_passed(build, Instant::now()))
        };
        let is_false_red = |request: &&Value| {
            has_ended(request)
                && !["Passed", "InDoubt"].contains(&reason(request))
                && builds_of(run_of(request)).all(|build| build.state == State::Passed)
        };
        let is_stuck = |request: &&Value| {
            let run = run_of(request);
            let is_at_rest = has_ended(request) || condition(request, "Triggered")["reason"] == "NotDue";
            !is_at_rest
                || (reason(request) == "InDoubt" && by_run.get(run).is_some_and(|own| has_overlooked_a_build(run, own)))
        };
        let describe = |request: &Value| format!("{} {}", run_of(request), condition(request, "Ready"));
        let edited = || requests.iter().filter(|request| !run_of(request).starts_with(TRIGGERED));
        Self {
            builds: by_run.values().map(Vec::len).sum(),
            passed: edited().filter(|request| reason(request) == "Passed").count(),
            in_doubt: edited().filter(|request| reason(request) == "InDoubt").count(),
            second_builds: by_run
                .iter()
                .filter(|(run, own)| has_second_build(run, own))
                .map(|(run, _)| (*run).into())
                .collect(),
            false_greens: greens.iter().filter(is_false).map(|green| green.run.clone()).collect(),
            stale_greens: requests.iter().filter(is_stale).map(describe).collect(),
            false_reds: requests.iter().filter(is_false_red).map(describe).collect(),
            stuck: requests.iter().filter(is_stuck).map(describe).collect(),
            ..Self::default()
        }
    }

    pub fn holds(&self) -> bool {
        self.at_fault().next().is_none() && !self.too_quiet
    }

    /// Whether nothing is left that the operator could still mend, given time.
    pub(super) fn is_settled(&self) -> bool {
        let lagging = [&self.stale_greens, &self.false_reds, &self.stuck].into_iter().flatten();
        lagging.chain(self.triggers.outstanding()).next().is_none()
    }

    pub(super) fn print_lines_about_faults(&self, log: &str) {
        let objects: Vec<_> =
            self.at_fault().filter_map(|run| Some(format!("/{}\"", run.split(['.', ' ']).next()?))).collect();
        log.lines()
            .filter(|line| objects.iter().take(5).any(|object| line.contains(object)))
            .for_each(|line| eprintln!("{line}"));
    }

    fn at_fault(&self) -> impl Iterator<Item = &String> {
        [&self.second_builds, &self.false_greens, &self.stale_greens, &self.false_reds, &self.stuck]
            .into_iter()
            .flatten()
            .chain(self.gates.at_fault())
            .chain(self.triggers.at_fault())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { builds, passed, in_doubt, gates, triggers, too_quiet, .. } = self;
        let [second_builds, false_reds, stuck] = [&self.second_builds, &self.false_reds, &self.stuck].map(Vec::len);
        let false_greens = self.false_greens.len() + self.stale_greens.len();
        write!(f, "{builds} builds, {passed} requests passed, {in_doubt} in doubt; ")?;
        write!(
            f,
            "{second_builds} second builds, {false_greens} false greens, {false_reds} false reds, {stuck} stuck"
        )?;
        write!(f, "; {gates}; {triggers}{}", if *too_quiet { "; too little happened at the gates" } else { "" })?;
        self.at_fault().try_for_each(|run| write!(f, "\n  {run}"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;
    use kiteline_sim::{Provider, Push, Sim};
    use serde_json::json;

    use super::*;
    use crate::chaos::gates;
    use crate::chaos::request::RERUN;

    fn request(run: &str, number: u64, reason: &str) -> Value {
        let status = |is| if is { "True" } else { "False" };
        json!({
            "metadata": {"generation": 1},
            "spec": {"env": {RUN: run}},
            "status": {"observedGeneration": 1, "build": {"number": number}, "conditions": [
                {"type": "Ready", "status": status(reason == "Passed"), "reason": reason},
                {"type": "Finished", "status": status(reason != "Running")},
            ]},
        })
    }

    #[test]
    fn finds_each_kind_of_fault() {
        let sim = Sim::from_yaml(Provider::Buildkite, "pipelines: [{slug: web}]").unwrap();
        for (run, state) in [
            ("good", State::Passed),
            ("twice", State::Passed),
            ("twice", State::Passed),
            ("lie", State::Failed),
            ("red", State::Passed),
            ("late", State::Passed),
            ("rerun", State::Passed),
            ("rerun", State::Passed),
        ] {
            sim.push(Push::to("web").env(RUN, run).state(state)).unwrap();
        }
        let builds = sim.builds();
        let said = [
            ("good", 0, "Passed"),
            ("twice", 1, "Passed"),
            ("lie", 3, "Passed"),
            ("red", 4, "BuildFailed"),
            ("slow", 0, "Running"),
            ("late", 0, "InDoubt"),
            ("lost", 0, "InDoubt"),
            ("rerun", 7, "Passed"),
        ];
        let mut requests = said.map(|(run, index, reason)| request(run, builds[index].number, reason));
        requests[7]["metadata"]["annotations"] = json!({RERUN: "1"});
        requests[7]["status"]["lastHandledRerun"] = "1".into();
        let greens: Vec<_> =
            requests.iter().filter_map(|request| Green::of(request, Instant::now(), Path::new(""))).collect();

        let verdict = Verdict::of(&builds, &greens, &requests);
        let runs: Vec<_> = verdict.at_fault().filter_map(|fault| fault.split(' ').next()).collect();
        assert_eq!(runs, ["twice", "lie", "red", "slow", "late"]);
    }

    #[tokio::test]
    async fn a_dependent_on_github_has_one_build_for_each_commit_or_rerun() {
        // A capital is a push, and a small letter a build of that commit. `r` is a rerun, which the next build is for. `?`
        // begins a run that ends in doubt. Then the second builds and the stuck requests.
        for (case, history, want) in [
            ("each commit", "AaBb", [0, 0]),
            ("a rerun", "Aara", [0, 0]),
            ("a force push", "AaBAa", [0, 0]),
            ("a create was lost", "AaB?", [0, 0]),
            ("twice", "AaBbb", [1, 0]),
            ("twice for a rerun", "Aaraa", [1, 0]),
            ("twice for a rerun and a new commit at once", "AarBbb", [1, 0]),
            ("in doubt, with a build", "AaB?b", [0, 1]),
        ] {
            let sim = dialect::simulate(Provider::GitHub, &gates::pipelines());
            let mut said = request("r", 0, if history.contains('?') { "InDoubt" } else { "Passed" });
            (said["spec"]["pipeline"], said["spec"]["dependsOn"]) = ("deploy-api".into(), json!([{"name": "api"}]));
            let (mut runs, mut cause) = (Vec::new(), "Input");
            for letter in history.chars() {
                let commit = letter.to_ascii_lowercase().to_string().repeat(40);
                match letter {
                    'A' | 'B' => drop(sim.push(dialect::push_to(&sim, "api").commit(commit)).unwrap()),
                    'r' => {
                        said["metadata"]["annotations"] = json!({RERUN: "1"});
                        (said["status"]["lastHandledRerun"], cause) = ("1".into(), "Rerun");
                    }
                    '?' => {
                        said["status"]["trigger"] =
                            json!({"at": (Timestamp::now() - Duration::from_secs(1)).to_string()});
                        said["status"]["history"] = runs.clone().into();
                    }
                    _ => {
                        dialect::create(&sim, "deploy-api", &commit, json!({RUN: "r"})).await;
                        let trigger = json!({"reason": std::mem::replace(&mut cause, "Input")});
                        runs.push(json!({"number": runs.len() + 1, "trigger": trigger}));
                    }
                }
            }
            if !history.contains('?') {
                said["status"]["history"] = runs.into();
            }
            let verdict = Verdict::of(&dialect::builds(&sim), &[], &[dialect::object(&sim, said)]);
            assert_eq!([verdict.second_builds.len(), verdict.stuck.len()], want, "{case}");
        }
    }

    #[test]
    fn a_retried_build_counts_as_it_stood() {
        use State::{Failed, Passed};
        // What the request says after each end of its build; the false greens, stale greens and false reds.
        for (case, ends, want) in [
            ("to green", [(Failed, "BuildFailed"), (Passed, "Passed")], [0, 0, 0]),
            ("to red", [(Passed, "Passed"), (Failed, "BuildFailed")], [0, 0, 0]),
            ("green too early", [(Failed, "Passed"), (Passed, "Passed")], [1, 0, 0]),
            ("stays green", [(Passed, "Passed"), (Failed, "Passed")], [0, 1, 0]),
            ("stays red", [(Failed, "BuildFailed"), (Passed, "BuildFailed")], [0, 0, 1]),
        ] {
            let sim = Sim::from_yaml(Provider::Buildkite, "pipelines: [{slug: web, steps: [{key: test, hold: true}]}]")
                .unwrap();
            let build = sim.push(Push::to("web").env(RUN, "r").state(State::Running)).unwrap();
            let (mut greens, mut said) = (Vec::new(), Value::Null);
            for (state, reason) in ends {
                sim.force(build.id, State::Running).unwrap();
                sim.finish(build.id, state).unwrap();
                said = request("r", build.number, reason);
                greens.extend(Green::of(&said, Instant::now(), Path::new("")));
            }
            let Verdict { false_greens, stale_greens, false_reds, .. } = Verdict::of(&sim.builds(), &greens, &[said]);
            assert_eq!([false_greens, stale_greens, false_reds].map(|runs| runs.len()), want, "{case}");
        }
    }
}
