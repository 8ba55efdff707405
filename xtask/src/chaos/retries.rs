//! People who retry, at the provider, the builds of requests that have ended.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use kiteline_sim::{Sim, State};
use tokio::time::sleep;

use super::dialect;

/// Retries up to `count` failed builds and as many passed ones, within 3 s, and gives how many. A failed one runs its job
/// again, to green or to red. A passed one turns red, sometimes too quickly for a sweep to see it running.
pub async fn retry_some(sim: &Sim, count: usize, mut random: Rng) -> Result<usize> {
    sleep(Duration::from_millis(random.u64(..1000))).await;
    let builds = dialect::builds_of(sim, "web");
    let mut choose = |state| random.choose_multiple(builds.iter().filter(|build| build.state == state), count);
    let (failed, passed) = (choose(State::Failed), choose(State::Passed));
    // The simulator refuses if the operator's own retry came first.
    let retried = failed.iter().filter(|build| sim.retry(build.id).is_ok()).count();
    passed.iter().try_for_each(|build| dialect::reopen(sim, build))?;
    sleep(Duration::from_millis(random.u64(100..2000))).await;
    passed.iter().try_for_each(|build| sim.finish(build.id, State::Failed))?;
    Ok(retried + passed.len())
}
