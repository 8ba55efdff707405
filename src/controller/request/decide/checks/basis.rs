//! Which build of each gate a run goes by, and so which commit it builds.
//!
//! A gate offers a run its current build. A dependency that is behind the gate offers the build that its own run went
//! by, and that comes first: production builds what staging is Ready for, however far the gate has moved on since.

use std::collections::BTreeSet;

use super::gate::{Gate, Offer, builds_differ};
use super::hold::Hold;
use super::target::Target;
use crate::api::{BuiltFrom, GateBuild, Owner, Problem, Reason};
use crate::controller::request::decide::request::Request;
use crate::controller::request::decide::sources::Taking;
use crate::controller::request::dependency::{Dependency, OfferedBuild, Reliance, is_binding, is_sha};
use crate::controller::request::facts::Facts;
use crate::controller::runtime::Summary;
use crate::controller::tasks::Tasks;

/// A build's stamp names each gate, and has little room.
const MOST_GATES: usize = 32;

/// What a run is built from.
#[derive(Default)]
pub struct Basis {
    /// Takes the place of HEAD.
    pub commit_from_gate: Option<String>,
    /// The commit of the failed build that this one repeats.
    pub commit_of_retry: Option<String>,
    /// What the run's record hands on to its own dependents.
    pub gates: Vec<GateBuild>,
    /// What has to hold still at the create.
    pub reliance: Reliance,
}

impl Basis {
    /// For a gate, that is the build that the run took, which need not be the gate's newest.
    pub fn built_from(&self, dependency: &Dependency) -> BuiltFrom {
        match self.gates.iter().find(|build| dependency.is_gate(&build.name) && is_binding(build)) {
            Some(taken) => {
                BuiltFrom { number: taken.number, commit: Some(taken.commit.clone()), ..dependency.built_from() }
            }
            None => dependency.built_from(),
        }
    }
}

/// Every watch that the request depends on or takes from, directly or through other requests.
pub fn gate_names<'a>(facts: &'a Facts) -> BTreeSet<&'a str> {
    let dependencies = facts.dependencies.iter().chain(facts.gates_behind.iter().map(|behind| &behind.gate));
    let objects = dependencies.map(|it| &it.object).chain(facts.sources.iter().map(|source| &source.object));
    let watches = objects.filter(|it| matches!(it, Owner::Watch(_))).map(|it| &*it.key().name);
    let taken = facts.sources.iter().flat_map(|source| &source.pass).flat_map(|pass| &pass.gates);
    let recorded = facts.dependencies.iter().flat_map(|it| &it.gates).chain(taken).map(|build| build.name.as_str());
    watches.chain(recorded).collect()
}

pub fn choose(request: Request, target: &Target, taking: Option<&Taking>, tasks: &mut Tasks) -> Result<Basis, Hold> {
    let mut reliance = Reliance { dependencies: request.facts.dependencies.clone(), ..Reliance::default() };
    for (source, pass) in taking.iter().flat_map(|taking| &taking.passes) {
        let (connection, account, build) = (pass.connection.clone(), pass.account.clone(), pass.offer.build.clone());
        let offered = OfferedBuild { connection, account, build };
        match source {
            Owner::Watch(_) if is_sha(&offered.build.commit) => {
                reliance.last_passes.extend(pass.gates.iter().map(|gate| (gate.clone(), offered.clone())));
            }
            _ => reliance.offered.push(offered),
        }
    }
    let basis = Basis { reliance, ..Basis::default() };
    match request.build().filter(|failed| request.is_retry() && !["", "HEAD"].contains(&failed.commit.as_str())) {
        Some(failed) => of_retry(request, target, &failed.commit, basis, tasks),
        None => of_new_run(request, target, taking.unwrap_or(&Taking::default()), basis, tasks),
    }
}

fn of_new_run(
    request: Request,
    target: &Target,
    taking: &Taking,
    mut basis: Basis,
    tasks: &mut Tasks,
) -> Result<Basis, Hold> {
    let names = gate_names(request.facts);
    if names.len() > MOST_GATES {
        let message = format!(
            "This request depends on {} gates, directly or through its dependencies, and may depend on {MOST_GATES}. \
             Remove some from dependsOn",
            names.len()
        );
        return Err(Hold::stalled(Problem::new(Reason::RequestTooLarge, message)));
    }
    let mut pinned = None::<Offer>;
    for name in names {
        let mut gate = Gate::new(request, target, name, &mut basis.reliance, tasks);
        gate.own_commit = gate.own_commit.or(taking.commit.as_deref());
        let offers = gate.offers_of_dependencies();
        let mut bound = offers.iter().filter(|offer| taking.commit.is_some() && is_binding(&offer.build));
        bound.try_for_each(|offer| gate.check_is_own_commit(offer))?;
        let (for_commit, taken) = match taking.gates.iter().find(|build| build.name == name && is_binding(build)) {
            Some(build) => {
                let is_direct =
                    taking.passes.iter().any(|(source, _)| matches!(source, Owner::Watch(key) if *key.name == *name));
                taken_from_source(&mut gate, build, is_direct, &offers)?
            }
            None => {
                taking.commit.iter().try_for_each(|commit| gate.verify_commit(commit))?;
                let for_commit = gate.offers_of_a_commit(&offers)?;
                let Some(taken) = gate.one_build(&for_commit, &offers)? else {
                    basis.gates.extend(gate.passed_on(offers));
                    continue;
                };
                (
                    !for_commit.is_empty(),
                    Offer { build: gate.with_own_commit(GateBuild { taken: true, ..taken.build }), ..taken },
                )
            }
        };
        if for_commit {
            let first = pinned.get_or_insert_with(|| taken.clone());
            if !first.build.commit.eq_ignore_ascii_case(&taken.build.commit) {
                return Err(gates_disagree(first, &taken));
            }
        }
        basis.gates.push(taken.build);
    }
    Ok(Basis { commit_from_gate: taking.commit.clone().or(pinned.map(|offer| offer.build.commit)), ..basis })
}

/// Checks a build of `gate` that the run takes from a source, and tells whether its commit takes the place of HEAD.
fn taken_from_source<'a>(
    gate: &mut Gate<'a, '_>,
    build: &GateBuild,
    is_direct: bool,
    offers: &[Offer<'a>],
) -> Result<(bool, Offer<'a>), Hold> {
    let offer = Offer { build: build.clone(), through: None };
    if gate.gives_a_value() {
        gate.check_is_own_commit(&offer)?;
    }
    // A watch's own offer is read afresh just before the create. One that was handed on may be much older.
    if !is_direct && is_sha(&build.commit) {
        gate.verify(&offer)?;
    }
    // Requests that take from a watch move on by themselves, so a difference is no cause to stall.
    gate.one_build(std::slice::from_ref(&offer), offers)
        .map_err(|hold| Hold::barred(Summary { stalled: false, ..hold.summary }))?;
    let is_for_commit = gate.own_commit.is_none() && gate.is_of_target(build)?;
    if is_for_commit {
        gate.check_resolved(&offer)?;
    }
    Ok((is_for_commit, offer))
}

/// A retry repeats the failed build's commit, wherever the gates are by now, as long as that commit is still green.
fn of_retry(
    request: Request,
    target: &Target,
    commit: &str,
    mut basis: Basis,
    tasks: &mut Tasks,
) -> Result<Basis, Hold> {
    basis.commit_from_gate = request.spec.commit_from.as_ref().map(|_| commit.to_ascii_lowercase());
    let gates = request.run().filter(|_| request.spec.named_commit().is_none()).into_iter().flat_map(|run| &run.gates);
    for build in gates.filter(|it| is_binding(it) && it.commit == commit && target.is_same_code(it) != Some(false)) {
        let mut gate = Gate::new(request, target, &build.name, &mut basis.reliance, tasks);
        let offer = Offer { build: build.clone(), through: None };
        gate.verify(&offer)?;
        // The retry reads its ConfigMaps anew, and the gate's may be of a later build by now.
        if gate.feeds_an_input() {
            let current = gate.current_offer()?;
            if current.build.number != build.number {
                return Err(builds_differ(&offer, &current));
            }
        }
        basis.commit_from_gate.get_or_insert(commit.into());
    }
    Ok(Basis { commit_of_retry: Some(commit.into()), ..basis })
}

fn gates_disagree(one: &Offer, other: &Offer) -> Hold {
    let describe = |Offer { build, through }: &Offer| match through {
        None => format!("BuildWatch {} has passed {:.12}", build.name, build.commit),
        Some(request) => format!("{request} is Ready for {:.12} of BuildWatch {}", build.commit, build.name),
    };
    let advice = if one.through.or(other.through).is_some() { ". Rerun the request that is behind" } else { "" };
    let message =
        format!("Waiting for its gates to agree on a commit: {}, and {}{advice}", describe(one), describe(other));
    Hold::pending(Reason::DependencyNotReady, message)
}
