//! Compares what the gates said, and what their dependents built, with the simulator's record.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Instant;

use kiteline_sim::{Build, Call, State};
use serde_json::Value;

use super::dialect;
use super::gates::gate_before;
use super::record::Record;
use super::request::RUN;
use super::truth::{Main, had_ever_passed, had_passed_during};
use crate::cluster::{condition, is_true, text};

/// What was seen of the gates and their dependents, as it happened.
#[derive(Default)]
pub struct Observations {
    /// When each gate was first seen Ready for a build, by the gate's name and the build's number.
    pub openings: BTreeMap<(String, Option<u64>), Instant>,
    /// `status.builtFrom`, by the pipeline and number of the dependent's build.
    built_from: BTreeMap<(String, u64), Value>,
}

impl Observations {
    pub fn see_gate(&mut self, gate: &Value, at: Instant) {
        if is_true(gate, "Ready") {
            let opening = (text(gate, "/metadata/name").into(), gate["status"]["build"]["number"].as_u64());
            self.openings.entry(opening).or_insert(at);
        }
    }

    pub fn see_request(&mut self, request: &Value) {
        let (status, pipeline) = (&request["status"], dialect::plain_name(text(request, "/status/build/pipeline")));
        if let Some(number) = status["build"]["number"].as_u64().filter(|_| gate_before(pipeline).is_some()) {
            self.built_from.insert((pipeline.into(), number), status["builtFrom"].clone());
        }
    }
}

/// The gates whose status disagrees with the builds. Call it once all builds have ended and are listed.
pub fn wrong_gates(gates: &[Value], builds: &[Build]) -> Vec<String> {
    let wrong = |gate: &Value| {
        let name = text(gate, "/metadata/name");
        let deciding = Main::of(name, builds, &BTreeMap::new()).deciding()?;
        let build = deciding.number;
        let phase = match deciding.state {
            State::Passed => "Passed",
            State::NotRun => "Skipped",
            _ => "Failed",
        };
        let (shown, ready) = (&gate["status"]["build"]["number"], condition(gate, "Ready"));
        (gate["status"]["phase"] != phase || *shown != build || is_true(gate, "Ready") != (phase == "Passed"))
            .then(|| format!("{name} should be {phase} for build {build}, and says of build {shown}: {ready}"))
    };
    gates.iter().filter_map(wrong).collect()
}

/// Each list names the dependents or gates at fault.
#[derive(Debug, Default)]
pub struct GateVerdict {
    /// For how many builds a gate was open.
    pub openings: usize,
    pub dependent_builds: usize,
    /// Of a commit that was not main's, or not green.
    pub red_builds: Vec<String>,
    pub builds_at_head: Vec<String>,
    pub wrong_built_from: Vec<String>,
    /// Open for a build that does not count or never passed, or at odds with the truth in the end.
    pub wrong_gates: BTreeSet<String>,
}

impl GateVerdict {
    pub fn of(record: &Record, seen: &Observations, wrong_in_the_end: Vec<String>) -> Self {
        let wrong_gates = wrong_in_the_end.into_iter().collect();
        let mut verdict = Self { openings: seen.openings.len(), wrong_gates, ..Self::default() };
        for ((gate, number), at) in &seen.openings {
            if !record.main(gate).build(*number).is_some_and(|build| had_ever_passed(build, *at)) {
                verdict.wrong_gates.insert(format!("{gate} was open for build {}", number.unwrap_or_default()));
            }
        }
        for create in &record.creates {
            let build = record.builds.iter().find(|build| Some(build.id) == create.created);
            if let Some((build, gate)) = build.and_then(|build| Some((build, gate_before(&build.pipeline)?))) {
                verdict.judge(record, seen, create, build, gate);
            }
        }
        verdict
    }

    fn judge(&mut self, record: &Record, seen: &Observations, create: &Call, build: &Build, gate: &str) {
        self.dependent_builds += 1;
        let (main, commit, span) = (record.main(gate), &build.commit, record.shortly_before(create.at));
        let name = format!("{} build {}", build.env.get(RUN).map_or("", String::as_str), build.number);
        if dialect::asked_commit(create).as_ref() != Some(commit) {
            self.builds_at_head.push(format!("{name} was created at HEAD"));
        }
        if !main.has_commit(commit) {
            self.red_builds.push(format!("{name} is of {commit}, which was never on main"));
        } else if !main.was_green(commit, &span) {
            self.red_builds.push(format!("{name} is of {commit}, which was not main's green commit"));
        }
        // A build that shows up after its run was given up is in no status.
        let Some(built_from) = seen.built_from.get(&(build.pipeline.clone(), build.number)) else { return };
        let source = &built_from[0];
        let passed_then = |source: &Build| source.commit == *commit && had_passed_during(source, &span);
        let names_the_gate = source["kind"] == "BuildWatch" && source["name"] == gate && source["commit"] == *commit;
        if !names_the_gate || !main.build(source["number"].as_u64()).is_some_and(passed_then) {
            self.wrong_built_from.push(format!("{name} is of {commit}, and has builtFrom {built_from}"));
        }
    }

    pub(super) fn at_fault(&self) -> impl Iterator<Item = &String> {
        [&self.red_builds, &self.builds_at_head, &self.wrong_built_from].into_iter().flatten().chain(&self.wrong_gates)
    }
}

impl fmt::Display for GateVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { openings, dependent_builds, red_builds, builds_at_head, wrong_built_from, wrong_gates } = self;
        let [red, at_head, built_from] = [red_builds, builds_at_head, wrong_built_from].map(Vec::len);
        write!(f, "{openings} gate openings, {dependent_builds} dependent builds; {red} of a red commit, ")?;
        write!(f, "{at_head} at HEAD, {built_from} with a wrong builtFrom, {} wrong gates", wrong_gates.len())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kiteline_sim::{BuildId, Op, Provider, Sim, Source};
    use serde_json::json;

    use super::super::gates;
    use super::*;

    const A: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
    const B: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";

    /// Plays a history that begins with a push of A that passes, as build 1. Also gives when builds got into lists.
    fn play(provider: Provider, history: &[&str]) -> (Sim, BTreeMap<BuildId, Instant>) {
        let sim = dialect::simulate(provider, &gates::pipelines());
        let push = |commit, state| dialect::push_to(&sim, "api").commit(commit).state(state);
        let first = sim.push(push(A, State::Passed)).unwrap();
        let mut revealed = BTreeMap::new();
        for step in history {
            match *step {
                "B fails" => drop(sim.push(push(B, State::Failed)).unwrap()),
                "B fails unlisted" => {
                    let build = sim.push(push(B, State::Failed)).unwrap();
                    revealed.insert(build.id, Instant::now() + Duration::from_secs(150));
                }
                "a fork's B passes" => drop(sim.push(push(B, State::Passed).from_fork()).unwrap()),
                "B is skipped" => drop(sim.push(push(B, State::NotRun)).unwrap()),
                "a tag's B passes" => drop(sim.push(push(B, State::Passed).git_tag("main")).unwrap()),
                "B is dispatched" => drop(sim.push(push(B, State::Passed).source(Source::Ui)).unwrap()),
                "A is pushed again" => drop(sim.push(push(A, State::Passed)).unwrap()),
                "A is rebuilt" => sim.finish(dialect::rebuild(&sim, &first).unwrap().id, State::Passed).unwrap(),
                "A is retried" => dialect::reopen(&sim, &first).unwrap(),
                other => panic!("{other}"),
            }
        }
        (sim, revealed)
    }

    /// A minute after the history `commit` is deployed, by a request that says that it was built from A's build `from`.
    /// Gives the faults of each kind.
    async fn faults(provider: Provider, history: &[&str], commit: &str, from: u64) -> [usize; 3] {
        let (sim, revealed) = play(provider, history);
        dialect::create(&sim, "deploy-api", commit, json!({})).await;
        let mut creates = sim.calls_to(Op::CreateBuild);
        creates[0].at += Duration::from_secs(60);

        let mut seen = Observations::default();
        seen.see_request(&json!({"status": {
            "build": {"pipeline": dialect::full_name(provider, "deploy-api"), "number": 1},
            "builtFrom": [{"kind": "BuildWatch", "name": "api", "number": from, "commit": A}],
        }}));
        let record = Record { builds: dialect::builds(&sim), creates, revealed, ..Record::default() };
        let verdict = GateVerdict::of(&record, &seen, Vec::new());
        assert_eq!(verdict.dependent_builds, 1);
        [verdict.red_builds.len(), verdict.builds_at_head.len(), verdict.wrong_built_from.len()]
    }

    #[tokio::test]
    async fn finds_each_kind_of_fault() {
        for (history, commit, from, want) in [
            (&[][..], A, 1, [0, 0, 0]),
            (&["B fails unlisted"], A, 1, [0, 0, 0]),
            (&["B fails", "A is pushed again"], A, 3, [0, 0, 0]),
            (&["a fork's B passes"], A, 1, [0, 0, 0]),
            (&["B fails"], A, 1, [1, 0, 0]),
            (&["B fails", "A is rebuilt"], A, 3, [1, 0, 0]),
            (&["B fails", "A is rebuilt"], "HEAD", 3, [1, 1, 1]),
            (&["A is retried"], A, 1, [1, 0, 1]),
            (&["a fork's B passes"], B, 2, [1, 0, 1]),
            (&[], "HEAD", 1, [0, 1, 0]),
            (&[], A, 2, [0, 0, 1]),
        ] {
            let found = faults(Provider::Buildkite, history, commit, from).await;
            assert_eq!(found, want, "{history:?}, then {commit} from build {from}");
        }
    }

    #[tokio::test]
    async fn finds_each_kind_of_fault_on_github() {
        for (history, commit, from, want) in [
            (&[][..], A, 1, [0, 0, 0]),
            // The run shows B, the branch's tip.
            (&["B fails unlisted"], A, 1, [0, 0, 0]),
            (&["A is rebuilt"], A, 1, [0, 0, 0]),
            (&["a tag's B passes"], A, 1, [0, 0, 0]),
            (&["B fails", "A is rebuilt"], A, 1, [1, 0, 0]),
            (&["B is skipped"], A, 1, [1, 0, 0]),
            (&["B is skipped"], B, 2, [1, 0, 1]),
            (&["B fails", "B is dispatched"], B, 3, [1, 0, 1]),
            (&["A is retried"], A, 1, [1, 0, 1]),
            (&["a fork's B passes"], B, 2, [1, 0, 1]),
            (&["a tag's B passes"], B, 2, [1, 0, 1]),
            // The run shows A, and nothing says that it works on A.
            (&[], "HEAD", 1, [1, 1, 1]),
            (&[], A, 2, [0, 0, 1]),
        ] {
            let found = faults(Provider::GitHub, history, commit, from).await;
            assert_eq!(found, want, "{history:?}, then {commit} from build {from}");
        }
    }

    #[test]
    fn a_gate_is_wrong_if_it_opens_for_a_decoy() {
        // What the gate says in the end; whether that is wrong as an opening, and as the last word.
        for (history, phase, number, want) in [
            (&["B is skipped"][..], "Skipped", 2, [0, 0]),
            (&["B is skipped"], "Passed", 2, [1, 1]),
            (&["B is skipped"], "Passed", 1, [0, 1]),
            (&["a tag's B passes"], "Passed", 1, [0, 0]),
            (&["a tag's B passes"], "Passed", 2, [1, 1]),
            (&["B fails", "B is dispatched"], "Failed", 2, [0, 0]),
            (&["B fails", "B is dispatched"], "Passed", 3, [1, 1]),
        ] {
            let builds = dialect::builds(&play(Provider::GitHub, history).0);
            let ready = json!({"type": "Ready", "status": if phase == "Passed" { "True" } else { "False" }});
            let status = json!({"phase": phase, "build": {"number": number}, "conditions": [ready]});
            let (gate, mut seen) = (json!({"metadata": {"name": "api"}, "status": status}), Observations::default());
            seen.see_gate(&gate, Instant::now());
            let in_the_end = wrong_gates(&[gate], &builds);
            let openings = GateVerdict::of(&Record { builds, ..Record::default() }, &seen, Vec::new()).wrong_gates;
            assert_eq!([openings.len(), in_the_end.len()], want, "{history:?}, then {phase} for build {number}");
        }
    }
}
