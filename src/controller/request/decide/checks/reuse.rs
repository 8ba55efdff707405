//! Whether a run can adopt a build: the newest one of an earlier object of its name or, under `reuse: Any`, any that passed.

use std::sync::Arc;

use super::build::Wanted;
use super::hold::{self, Hold};
use crate::api::{End, InputTarget, Owner, Problem, Reason, Reuse, Stage};
use crate::controller::outcome;
use crate::controller::request::decide::origin;
use crate::controller::request::dependency::is_same_commit;
use crate::controller::request::tasks::{FindLatest, FindSame, ReadBuildInputs, Verify};
use crate::controller::runtime::Summary;
use crate::controller::tasks::{ReadJobs, Tasks};
use crate::followup::check_required_jobs;
use crate::git::{is_whole_sha, short_branch};
use crate::provider::{Build, SameBuild, Search, Stamp, State};

/// The build to adopt, if all that went into it is what would go into a new one.
pub fn find(wanted: &Wanted, tasks: &mut Tasks) -> Result<Option<Arc<Build>>, Hold> {
    let latest = of_earlier_object(wanted, tasks)?;
    if wanted.request.spec.reuse != Reuse::Any {
        return Ok(latest);
    }
    if let Some(listed) = latest
        && let Some(build) = verify(wanted, &listed, tasks)?
        && build.stamp.as_ref().is_some_and(|stamp| is_candidate(wanted, &build, stamp))
    {
        return Ok(Some(build));
    }
    any_passed(wanted, tasks)
}

/// The newest passed build of the same spec and inputs that a request of this namespace has made.
fn any_passed(wanted: &Wanted, tasks: &mut Tasks) -> Result<Option<Arc<Build>>, Hold> {
    let request = wanted.request;
    // A run that has begun has searched already, or is to retry its own build. It also serves for a later rerun.
    let has_begun = request.stage() == Some(&Stage::Waiting {});
    let must_build = has_begun || request.must_build() || request.next_run().trigger.is_some();
    let commit = wanted.build_of_any_size(&[]).commit.filter(|commit| is_whole_sha(commit));
    let Some(commit) = commit.filter(|_| !must_build) else { return Ok(None) };

    let values = wanted.read_config_maps(tasks)?;
    let inputs = wanted.stamped_inputs(&values);
    let search = SameBuild {
        pipeline: wanted.target.pipeline.name.clone(),
        branch: wanted.target.branch.clone(),
        commit: commit.to_ascii_lowercase(),
        namespace: request.facts.identity.rsplit_once('/').unwrap_or_default().0.into(),
        fingerprint: wanted.fingerprint.clone(),
        inputs: inputs.split('.').next().unwrap_or_default().into(),
    };
    // A rerun annotation that the object came with asks for a build, unless one was made for that very value.
    let came_with_rerun = request.run().is_none() && request.status.last_handled_rerun.is_some();
    // What a stamp of the first format leaves open must be shown by fields that no job can rewrite.
    let can_compare = request.spec.named_commit().is_some()
        && wanted.config_map_inputs().all(|input| input.target != InputTarget::MetaData);
    for listed in hold::call(wanted.target.account, FindSame(search), tasks)? {
        let is_same = match listed.stamp.as_ref().and_then(|stamp| stamp.inputs.as_ref()) {
            Some(stamped) => !came_with_rerun || *stamped == inputs,
            None => !came_with_rerun && can_compare && was_made_with(wanted, &listed, &values, tasks)?,
        };
        if is_same
            && let Some(build) = verify(wanted, &listed, tasks)?
            && outcome::has_passed(&build, &request.spec.accept)
            && has_required_jobs(wanted, &build, tasks)?
        {
            return Ok(Some(build));
        }
    }
    Ok(None)
}

fn has_required_jobs(wanted: &Wanted, build: &Build, tasks: &mut Tasks) -> Result<bool, Hold> {
    let required = &wanted.request.spec.require_jobs;
    if required.is_empty() {
        return Ok(true);
    }
    let jobs = hold::call(wanted.target.account, ReadJobs(build.into()), tasks)?;
    Ok(check_required_jobs(required, &build.into(), &jobs).is_ok())
}

/// The build as it is now, unless it is gone.
fn verify(wanted: &Wanted, listed: &Build, tasks: &mut Tasks) -> Result<Option<Arc<Build>>, Hold> {
    hold::call(wanted.target.account, Verify { build: listed.reference.clone(), listed_at: listed.seen_at }, tasks)
}

/// For a request that has had no run: the newest build of an earlier object of its name.
fn of_earlier_object(wanted: &Wanted, tasks: &mut Tasks) -> Result<Option<Arc<Build>>, Hold> {
    let request = wanted.request;
    if request.run().is_some() || request.must_build() || !origin::may_reuse(request.meta(), request.spec.reuse) {
        return Ok(None);
    }
    let Some(build) = latest(wanted, tasks)? else { return Ok(None) };
    let Some(stamp) = build.stamp.as_ref().filter(|stamp| is_candidate(wanted, &build, stamp)) else { return Ok(None) };
    let values = wanted.read_config_maps(tasks)?;
    let is_same = match &stamp.inputs {
        Some(stamped) => {
            // An object that has lost its rerun annotation, as one from Git does, asks for no other run.
            let (hash, _) = stamped.split_once('.').unwrap_or((stamped, ""));
            [stamped.as_str(), hash].contains(&wanted.stamped_inputs(&values).as_str())
        }
        None => was_made_with(wanted, &build, &values, tasks)?,
    };
    Ok(is_same.then_some(build))
}

/// A request that has been recreated has lost its record of what it took last, and after a restore from a backup both
/// that record and the offer can be old. Its newest build still tells. An offer that this process saw arrive is not old.
pub fn check_not_going_back(wanted: &Wanted, tasks: &mut Tasks) -> Result<(), Hold> {
    let request = wanted.request;
    let applies = request.spec.reuse != Reuse::Never && !request.is_retry();
    let Some(taking) = wanted.taking.as_ref().filter(|_| applies) else { return Ok(()) };
    let mut finishes = taking.passes.iter().map(|(_, pass)| pass.offer.build.finished_at);
    if request.run().is_some() && finishes.all(|at| at.is_some_and(|at| request.since(at) < request.facts.edited_ago)) {
        return Ok(());
    }
    let stamp = latest(wanted, tasks)?.and_then(|build| build.stamp.clone());
    stamp.map_or(Ok(()), |stamp| taking.check_not_before(&stamp.positions).map_err(Hold::barred))
}

/// The newest build of any request of this name.
fn latest(wanted: &Wanted, tasks: &mut Tasks) -> Result<Option<Arc<Build>>, Hold> {
    let (account, find) = (wanted.target.account, FindLatest(wanted.target.pipeline.name.clone()));
    let doubt = "This request may have a build from before it was recreated";
    let hold = match hold::call(account, find.clone(), tasks)? {
        Search::Found(build) => return Ok(Some(build.into())),
        Search::Nothing => return Ok(None),
        Search::NotYet(why) => Hold::waiting(Summary::pending(Reason::Preparing, format!("{doubt}: {why}"))),
        Search::CannotTell(why) => {
            let message =
                format!("{doubt}, but {why}. Look at the pipeline, and set spec.reuse to Never to build anyway");
            Hold::stalled(Problem::new(Reason::InDoubt, message))
        }
    };
    hold::ask_again_later(account.call(find), tasks);
    Err(hold)
}

fn is_candidate(wanted: &Wanted, build: &Build, stamp: &Stamp) -> bool {
    let facts = wanted.request.facts;
    let is_good = match outcome::ending(build, &wanted.request.spec.accept) {
        // One that cannot be confirmed may well have deployed, so it is reported and not repeated.
        Some((end, _)) => end == End::Passed || build.state == State::Unconfirmable,
        None => build.state != State::Canceling,
    };
    // That a trigger has run a dependency again is no cause to build, or a rebuilt cluster would deploy again.
    let requests = facts.dependencies.iter().filter(|it| matches!(it.object, Owner::Request(_)) && !it.runs_by_itself);
    let is_outdated =
        requests.filter_map(|request| request.build.as_ref()).any(|its| its.created_at > build.created_at);
    is_good
        && !is_outdated
        && build.reference.pipeline == wanted.target.pipeline.name
        && stamp.identity == facts.identity
        && stamp.fingerprint == wanted.fingerprint
}

/// For a build whose stamp has no hash of its inputs: compares what the provider shows of it.
fn was_made_with(wanted: &Wanted, build: &Build, values: &[Option<String>], tasks: &mut Tasks) -> Result<bool, Hold> {
    let is_same_code = short_branch(&build.branch) == short_branch(&wanted.target.branch)
        && wanted.basis.commit_from_gate.as_ref().is_none_or(|commit| is_same_commit(&build.commit, commit));
    // The fingerprint covers all but the values from ConfigMaps.
    if !is_same_code || values.is_empty() {
        return Ok(is_same_code);
    }
    let had = hold::call(wanted.target.account, ReadBuildInputs(build.reference.clone()), tasks)?;
    let (Some(had), new) = (had, wanted.build_of_any_size(values)) else { return Ok(false) };
    Ok(wanted.config_map_inputs().all(|input| {
        let (then, now) = match input.target {
            InputTarget::Env => (&had.env, &new.env),
            InputTarget::MetaData => (&had.meta_data, &new.meta_data),
            InputTarget::Parameter => (&had.parameters, &new.parameters),
        };
        then.get(&input.name) == now.get(&input.name)
    }))
}
