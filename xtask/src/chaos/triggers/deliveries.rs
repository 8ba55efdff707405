//! Continuous delivery behind a gate. Staging takes each commit that passes, with its digest. Production takes each
//! commit that staging passed.

use anyhow::Result;
use kiteline_sim::Build;
use serde_json::{Value, json};

use super::causes::Causes;
use super::findings::Findings;
use crate::chaos::gates::{self, DELIVERED, DIGEST, repository};
use crate::chaos::history::STAGING_EXIT;
use crate::chaos::record::Record;
use crate::chaos::request::{TRIGGERED, named, reason, triggered};
use crate::chaos::truth::{attempts_passed_during, had_passed};
use crate::cluster::text;
use crate::test_env::TestEnv;

const NOT_PASSED: &str = "is not of a passed build's commit and digest";
const NOT_STAGED: &str = "is not of a commit and digest that staging passed";
const NOT_DEPLOYED: &str = "has not deployed the newest green commit";

pub fn pipelines() -> String {
    let steps = format!("[{{key: deploy, duration: 300ms, exit_status: '$(env.{STAGING_EXIT}:-0)'}}]");
    DELIVERED.map(|gate| format!("- {{slug: release-{gate}, {}, steps: {steps}}}\n", repository(gate))).concat()
}

fn names(gate: &str) -> [String; 2] {
    ["staging", "production"].map(|stage| format!("{TRIGGERED}{stage}-{gate}"))
}

pub async fn apply(env: &TestEnv) -> Result<()> {
    for gate in DELIVERED {
        let [staging, production] = names(gate);
        let input = |key: &str| json!({"name": key, "from": {"output": {"watch": gate, "key": key}}});
        for (name, from, inputs) in [
            (&staging, json!({"kind": "BuildWatch", "name": gate}), json!([input(DIGEST), input(STAGING_EXIT)])),
            (&production, json!({"name": staging}), json!([input(DIGEST)])),
        ] {
            let spec = json!({"pipeline": format!("release-{gate}"), "commitFrom": from, "inputs": inputs});
            env.try_apply(triggered(&env.sim, name, spec)).await?;
        }
    }
    Ok(())
}

/// The commit and the digest that a build deploys.
fn deploys(build: &Build) -> (&str, &str) {
    (&build.commit, build.env.get(DIGEST).map_or("", String::as_str))
}

/// The commit that a build tests, and the digest that it published last.
fn publishes(build: &Build) -> (&str, &str) {
    (&build.commit, build.meta_data.get(DIGEST).map_or("unpublished", String::as_str))
}

/// Call it once each gate's last push has passed.
pub fn judge(record: &Record, requests: &[Value]) -> Findings {
    let mut findings = Findings::default();
    for gate in DELIVERED {
        let (main, [staging, production]) = (record.main(gate), names(gate));
        let (staged, released) = (record.builds_of(&staging), record.builds_of(&production));

        // A commit's place in the order is that of its push, and a force push gives it another.
        let mut pushes = Causes::default();
        for (build, asked) in &staged {
            let (commit, digest) = deploys(build);
            let span = record.shortly_before(*asked);
            let stood_passed = |source: &Build| {
                attempts_passed_during(source, &span).iter().any(|it| gates::digest(source.number, it) == digest)
            };
            let outcome = match main.builds().any(|source| source.commit == commit && stood_passed(source)) {
                true => pushes.claim(main.pushes_of(commit, *asked), digest),
                false => Err(NOT_PASSED),
            };
            findings.see(&staging, build, outcome);
        }

        let mut passes = Causes::default();
        for (build, asked) in &released {
            let is_source = |source: &&Build| deploys(source) == deploys(build) && had_passed(source, *asked);
            let sources: Vec<_> = staged.iter().map(|it| it.0).filter(is_source).map(|source| source.number).collect();
            findings.see(
                &production,
                build,
                if sources.is_empty() { Err(NOT_STAGED) } else { passes.claim(sources, "") },
            );
        }

        let Some(newest) = main.deciding() else { continue };
        for (name, builds) in [(staging, staged), (production, released)] {
            if builds.last().is_some_and(|(build, _)| deploys(build) == publishes(newest)) {
                continue;
            }
            if !is_in_doubt_about(named(requests, &name), &newest.commit) {
                findings.outstanding.push(format!("{name} {NOT_DEPLOYED}"));
            }
            // Production cannot get what staging did not.
            break;
        }
    }
    findings
}

/// A run whose create was lost ends without a build. Only the status tells of it, if the create was never sent.
fn is_in_doubt_about(request: &Value, commit: &str) -> bool {
    reason(request) == "InDoubt"
        && commit.get(..7).is_some_and(|it| text(request, "/status/trigger/detail").contains(it))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use kiteline_sim::{Provider, State};

    use super::super::causes::{OLDER, TWICE};
    use super::*;
    use crate::chaos::dialect::{self, HEAD};
    use crate::chaos::request::RUN;

    /// A word is a build: who started it (a `c`ommit, a `f`ork, a `t`ag, `s`taging, `p`roduction, or a `r`ebuild of the
    /// first), its commit (`?` for none), for a deploy the number of the build whose digest it got, with a `'` if that
    /// is of the second attempt, and its end (`+` passed, `-` failed, `0` all skipped, `.` none yet). The builds are a
    /// minute apart.
    async fn findings(provider: Provider, history: &str, requests: &[Value]) -> Findings {
        let held = pipelines().replace("duration: 300ms", "hold: true");
        let (sim, [staging, production]) = (dialect::simulate(provider, &(gates::pipelines() + &held)), names("api"));
        let mut starts = Vec::new();
        for word in history.split_whitespace() {
            starts.push(Instant::now());
            let commit = if word.contains('?') { HEAD.into() } else { word[1..2].repeat(40) };
            let push = dialect::push_to(&sim, "api").commit(&commit);
            let build = match &word[..1] {
                "c" => sim.push(push).unwrap(),
                "f" => sim.push(push.from_fork()).unwrap(),
                "t" => sim.push(push.git_tag("main")).unwrap(),
                "r" => dialect::rebuild(&sim, &sim.builds()[0]).unwrap(),
                stage => {
                    let digest = gates::digest(&word[2..3], 1 + word.matches('\'').count());
                    let variables = json!({RUN: if stage == "s" { &staging } else { &production }, DIGEST: digest});
                    dialect::create(&sim, "release-api", &commit, variables).await;
                    sim.builds().pop().unwrap()
                }
            };
            match word.chars().last() {
                Some('+') => sim.finish(build.id, State::Passed).unwrap(),
                Some('-') => sim.finish(build.id, State::Failed).unwrap(),
                Some('0') => sim.finish(build.id, State::NotRun).unwrap(),
                _ => {}
            }
        }
        let spread = |at| at + Duration::from_secs(60) * starts.partition_point(|start| *start <= at) as u32;
        let mut builds = dialect::builds(&sim);
        for build in &mut builds {
            build.created = spread(build.created);
            build.history.iter_mut().for_each(|change| change.at = spread(change.at));
        }
        judge(&Record { builds, ..Record::default() }, requests)
    }

    #[tokio::test]
    async fn finds_each_kind_of_fault() {
        for (case, history, want) in [
            ("each commit", "ca+ sa1+ pa1+ cb+ sb2+ pb2+", &[][..]),
            ("some are passed over", "ca+ sa1- cb- cc+ sc3+ pc3+", &[]),
            ("a force push is a rollback", "ca+ sa1+ cb+ sb2+ ca+ sa1+ sa3+ pa3+", &[]),
            ("a red commit", "ca- sa1+ cb+ sb2+ pb2+", &[NOT_PASSED]),
            ("a fork's commit", "fa+ sa1+ cb+ sb2+ pb2+", &[NOT_PASSED]),
            ("a tag's commit", "ta+ sa1+ cb+ sb2+ pb2+", &[NOT_PASSED]),
            ("all jobs were skipped", "ca0 sa1+ cb+ sb2+ pb2+", &[NOT_PASSED]),
            ("another build's digest", "ca+ cb+ sb1+ sb2+ pb2+", &[NOT_PASSED]),
            ("staging goes back", "ca+ cb+ sb2+ sa1+ cc+ sc3+ pc3+", &[OLDER]),
            ("staging repeats", "ca+ sa1+ sa1+ pa1+", &[TWICE]),
            ("staging failed", "ca+ sa1- pa1+", &[NOT_STAGED]),
            ("staging still runs", "ca+ sa1. pa1+", &[NOT_STAGED]),
            ("production has a newer digest", "ca+ sa1+ cb+ pa2+ sb2+ pb2+", &[NOT_STAGED]),
            ("production goes back", "ca+ sa1+ cb+ sb2+ pb2+ pa1+ cc+ sc3+ pc3+", &[OLDER]),
            ("production repeats", "ca+ sa1+ pa1+ pa1+", &[TWICE]),
            ("staging stops", "ca+ sa1+ pa1+ cb+", &[NOT_DEPLOYED]),
            ("production stops", "ca+ sa1+ pa1+ cb+ sb2+", &[NOT_DEPLOYED]),
        ] {
            for provider in [Provider::Buildkite, Provider::GitHub] {
                assert_eq!(findings(provider, history, &[]).await.complaints(), want, "{case} on {provider:?}");
            }
        }
    }

    #[tokio::test]
    async fn a_run_on_github_deploys_what_it_was_given_and_publishes_anew_with_each_attempt() {
        for (case, history, want) in [
            ("the tip has moved on", "ca+ cb. sa1+ pa1+ cc+ sc3+ pc3+", &[][..]),
            ("no commit is given, though the tip is green", "ca+ s?1+ sa1+ pa1+", &[NOT_PASSED]),
            ("each attempt", "ca+ sa1+ pa1+ ra+ sa1'+ pa1'+", &[]),
            ("a later attempt is skipped", "ca+ sa1+ ra0 cb+ sb2+ pb2+", &[]),
            ("the digest of an earlier attempt", "ca+ ra+ sa1+ sa1'+ pa1'+", &[NOT_PASSED]),
            ("the digest of a failed attempt", "ca- ra+ sa1+ sa1'+ pa1'+", &[NOT_PASSED]),
            ("during a re-run", "ca+ ra. sa1+ cb+ sb2+ pb2+", &[NOT_PASSED]),
            ("the last attempt is not deployed", "ca+ sa1+ pa1+ ra+", &[NOT_DEPLOYED]),
        ] {
            assert_eq!(findings(Provider::GitHub, history, &[]).await.complaints(), want, "{case}");
        }
    }

    #[tokio::test]
    async fn doubt_excuses_only_the_commit_that_it_is_about() {
        for (detail, want) in [("bbbbbbb passed in api #2", &[][..]), ("aaaaaaa passed in api #1", &[NOT_DEPLOYED])] {
            let staging = json!({"metadata": {"name": names("api")[0]}, "status": {
                "conditions": [{"type": "Ready", "reason": "InDoubt"}],
                "trigger": {"detail": detail},
            }});
            assert_eq!(findings(Provider::Buildkite, "ca+ cb+", &[staging]).await.complaints(), want, "{detail}");
        }
    }
}
