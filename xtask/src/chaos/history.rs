//! What people do to the repositories behind the gates: push, force push, rebuild, retry, and open pull requests.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use kiteline_sim::{Build, BuildId, Push, Sim, State};
use parking_lot::Mutex;

use super::{decoys, dialect, truth};

/// A variable of a pushed build, which hands it on as an output: the exit status of that commit's deploy to staging.
pub const STAGING_EXIT: &str = "STAGING_EXIT";

/// What has been done to all of the repositories.
#[derive(Default)]
pub struct History {
    /// When each build that was kept out of lists got into them.
    pub revealed: Mutex<BTreeMap<BuildId, Instant>>,
    /// How often each thing was done.
    pub counts: Mutex<BTreeMap<&'static str, usize>>,
}

enum Due {
    NextChange,
    Finish(BuildId, State),
    Reveal(BuildId),
}

impl History {
    /// Goes on changing the repository of `pipeline` until it is dropped. Builds overlap, so they end out of order.
    pub async fn play(&self, sim: &Sim, pipeline: &str, mut random: Rng) -> Result<()> {
        let in_millis = |millis| Instant::now() + Duration::from_millis(millis);
        let mut due = vec![(in_millis(random.u64(..3000)), Due::NextChange)];
        while let Some((at, what)) = due.pop() {
            tokio::time::sleep_until(at.into()).await;
            match what {
                Due::Finish(build, state) => sim.finish(build, state)?,
                Due::Reveal(build) => self.reveal(sim, build)?,
                Due::NextChange if dialect::has_decoys(sim) && random.u8(..4) == 0 => {
                    self.count(decoys::add(sim, pipeline, &mut random)?);
                    // Long enough for a gate that is fooled to open.
                    due.push((in_millis(random.u64(3000..5000)), Due::NextChange));
                }
                Due::NextChange => {
                    let build = self.change(sim, pipeline, &mut random)?;
                    let state = if random.u8(..3) == 0 { State::Failed } else { State::Passed };
                    due.push((in_millis(random.u64(..3000)), Due::Finish(build.id, state)));
                    due.extend(build.hidden.then(|| (in_millis(random.u64(3000..9000)), Due::Reveal(build.id))));
                    // A burst of changes, or a lull in which the gate can open.
                    let pause = if random.bool() { random.u64(..1500) } else { random.u64(3000..7000) };
                    due.push((in_millis(pause), Due::NextChange));
                }
            }
            due.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        }
        Ok(())
    }

    /// Starts or reopens one build.
    fn change(&self, sim: &Sim, pipeline: &str, random: &mut Rng) -> Result<Build> {
        let builds = dialect::builds_of(sim, pipeline);
        let of_main: Vec<_> = builds.iter().filter(|build| truth::counts(build)).collect();
        let (old, newest) = (random.choice(&of_main).copied(), of_main.last().copied());
        let to_retry = if random.bool() { old } else { newest }.filter(|build| !build.is_live());
        let is_late = random.u8(..6) == 0;
        let staging_exit = if random.u8(..4) == 0 { "1" } else { "0" };
        let new = || dialect::push_to(sim, pipeline);
        let push = |push: Push| sim.push(if is_late { push.hidden() } else { push }.env(STAGING_EXIT, staging_exit));
        let (name, build) = match (random.u8(..12), old, to_retry) {
            (0, Some(old), _) => ("main: force push of an old commit", push(new().commit(&old.commit))?),
            (1 | 2, Some(old), _) if dialect::can_rebuild(sim, old) => ("main: rebuild", dialect::rebuild(sim, old)?),
            (3 | 4, _, Some(ended)) => {
                // Only a failed job can be retried through the simulator. A passed build is reopened as by a retry.
                if sim.retry(ended.id).is_err() {
                    dialect::reopen(sim, ended)?;
                }
                ("main: retry", sim.build(ended.id)?)
            }
            (5 | 6, ..) => ("main: a fork's pull request", push(new().from_fork())?),
            (7, ..) => ("another branch: push", push(new().branch("feature"))?),
            _ => ("main: push", push(new())?),
        };
        [name].into_iter().chain(build.hidden.then_some("listed late")).for_each(|name| self.count(name));
        Ok(build)
    }

    fn count(&self, name: &'static str) {
        *self.counts.lock().entry(name).or_default() += 1;
    }

    /// Ends what [`Self::play`] left unfinished. Half of the builds fail, so that some gates end up shut.
    pub fn conclude(&self, sim: &Sim, pipeline: &str) -> Result<()> {
        for build in dialect::builds_of(sim, pipeline) {
            if build.is_live() {
                sim.finish(build.id, if build.number % 2 == 0 { State::Failed } else { State::Passed })?;
            }
            self.reveal(sim, build.id)?;
        }
        Ok(())
    }

    fn reveal(&self, sim: &Sim, build: BuildId) -> Result<()> {
        if sim.build(build)?.hidden {
            sim.reveal(build)?;
            self.revealed.lock().insert(build, Instant::now());
        }
        Ok(())
    }
}
