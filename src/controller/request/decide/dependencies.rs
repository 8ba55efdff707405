//! Whether a request's dependencies let it start, and which values they give it.

use crate::api::{BuildField, BuildStatus, Input, InputSource, Owner, Problem, Reason, commit_parameter};
use crate::controller::request::dependency::{self, Dependency, DependencyState, name_of};
use crate::controller::request::facts::Facts;
use crate::controller::request::source::MISSING;
use crate::controller::runtime::Summary;
use crate::provider::Fields;

/// A failure is reported before a wait, so that a deploy stops as soon as it cannot succeed.
pub(super) fn all_ready(facts: &Facts) -> Result<(), Summary> {
    if let Some(way) = &facts.cycle {
        let way = way.iter().map(|key| &*key.name).collect::<Vec<_>>().join(" -> ");
        let message = format!("These requests wait for each other: {way}. Remove one link");
        return Err(Summary::stalled(Problem::new(Reason::DependencyCycle, message)));
    }
    let objections = facts.dependencies.iter().filter_map(|dependency| ready(facts, dependency).err());
    objections.min_by_key(|objection| !objection.stalled).map_or(Ok(()), Err)
}

/// The outputs of `dependency`, if it is Ready for this request.
pub(super) fn ready<'d>(facts: &Facts, dependency: &'d Dependency) -> Result<&'d Fields, Summary> {
    let spec = &facts.object.spec;
    let by_parameter = || commit_parameter(&spec.parameters).filter(|_| spec.commit_from.is_none());
    let needed = spec.named_commit().or_else(by_parameter).filter(|_| asks_for_same_commit(facts, dependency));
    let waiting =
        |what: &str| Err(Summary::pending(Reason::DependencyNotReady, format!("Waiting for {dependency}{what}")));
    match (&dependency.state, needed.filter(|commit| !dependency.is_of(commit))) {
        (DependencyState::Missing, _) => waiting(MISSING),
        // What it says of another commit, good or bad, is about to change.
        (_, Some(commit)) => waiting(&format!(" to pass for commit {commit}")),
        (DependencyState::Working, None) => waiting(" to become Ready"),
        (DependencyState::Failed(why), None) => {
            let message = format!("{dependency} is stalled ({why}). This request goes on once it is Ready");
            Err(Summary::stalled(Problem::new(Reason::DependencyFailed, message)))
        }
        (DependencyState::Ready(outputs), None) => Ok(outputs),
    }
}

/// Whether each dependency that has to be of the `commit` of `commitFrom` is: one with `sameCommit`, and one that takes
/// its commit from the same source.
pub(super) fn have_passed(facts: &Facts, commit: &str) -> Result<(), Summary> {
    let source = dependency::commit_source(facts.key, &facts.object.spec);
    let goes_with_it = |it: &&Dependency| asks_for_same_commit(facts, it) || it.commit_from == source;
    let Some(behind) = facts.dependencies.iter().filter(goes_with_it).find(|it| !it.is_of(commit)) else {
        return Ok(());
    };
    Err(Summary::pending(Reason::DependencyNotReady, format!("Waiting for {behind} to pass for commit {commit}")))
}

fn asks_for_same_commit(facts: &Facts, dependency: &Dependency) -> bool {
    let mut listed = facts.object.spec.depends_on.iter().filter(|listed| listed.same_commit);
    listed.any(|listed| dependency::object(facts.key, listed.kind, &listed.name) == dependency.object)
}

/// The inputs whose values come from a dependency, each with that dependency.
pub(super) fn giving_values<'a>(facts: &'a Facts) -> impl Iterator<Item = (&'a Input, Option<&'a Dependency>)> {
    facts.object.spec.inputs.iter().filter_map(|input| {
        let object = dependency::named_by(facts.key, &input.from)?;
        let is_source = facts.sources.iter().any(|source| source.object == object);
        (!is_source).then(|| (input, facts.dependencies.iter().find(|dependency| dependency.object == object)))
    })
}

/// Those values, by the input's name.
pub(super) fn values(facts: &Facts) -> Result<Fields, Summary> {
    let value_of = |(input, dependency): (&Input, Option<&Dependency>)| {
        let dependency = dependency.ok_or_else(Summary::preparing)?;
        let outputs = ready(facts, dependency)?;
        Ok((
            input.name.clone(),
            value(&dependency.object, &input.name, &input.from, dependency.build.as_ref(), outputs)?,
        ))
    };
    giving_values(facts).map(value_of).collect()
}

/// `HEAD` or the name of a ref would be read anew by whoever is given it.
pub(super) fn known_commit(source: &Owner, number: u64, commit: &str) -> Result<String, Summary> {
    if dependency::is_sha(commit) {
        return Ok(commit.to_ascii_lowercase());
    }
    let what = format!("Build {number} of {} names its commit as {commit:?}, which is no SHA", name_of(source));
    Err(Summary::pending(Reason::CommitUnknown, format!("{what}. Have it build again with a checkout or for a SHA")))
}

/// The value of an input that names `object`, whose build and outputs these are.
pub(super) fn value(
    object: &Owner,
    input: &str,
    from: &InputSource,
    build: Option<&BuildStatus>,
    outputs: &Fields,
) -> Result<String, Summary> {
    if let Some((_, build)) = from.build.as_ref().filter(|from| from.field == BuildField::Commit).zip(build) {
        known_commit(object, build.number, &build.commit)?;
    }
    let field = from.build.as_ref().zip(build).map(|(from, build)| match from.field {
        BuildField::Commit => build.commit.clone(),
        BuildField::Id => build.id.clone(),
        BuildField::Number => build.number.to_string(),
        BuildField::Url => build.url.clone(),
        BuildField::Branch => build.branch.clone(),
    });
    let key = from.output.as_ref().map_or("", |from| &from.key);
    field.or_else(|| outputs.get(key).cloned()).ok_or_else(|| {
        let what = format!("{} has no output {key} for the input {input}", name_of(object));
        Summary::pending(Reason::InputMissing, format!("{what}. Add it to its outputs.keys"))
    })
}
