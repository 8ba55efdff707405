//! What a run takes from its sources: the commit of `commitFrom`, and inputs from watches.
//!
//! All that it takes from one watch is of one build. If a request before it has taken from that watch, it is that
//! request's build, however far the watch has moved on since: production gets the digest that staging passed with.

use std::collections::BTreeMap;

use serde_json::json;

use super::dependencies;
use crate::api::{
    BuildField, BuildRequestStatus, BuiltFrom, GateBuild, InputSource, Offer, Owner, Position, Reason, Taken,
    short_hash,
};
use crate::controller::request::dependency::{self, is_binding, is_same_commit, name_of};
use crate::controller::request::facts::Facts;
use crate::controller::request::source::{NO_PASS, Pass, Source};
use crate::controller::runtime::Summary;
use crate::provider::Fields;

/// The most that the outputs which a run hands on from one watch may take. Each such record is in the status twice.
const MOST_HANDED_ON: usize = 2048;
/// How many positions a record keeps, with those of sources that it no longer takes from.
const MOST_POSITIONS: usize = 64;

#[derive(Default)]
pub(super) struct Taking<'a> {
    /// That of `commitFrom`.
    pub commit: Option<String>,
    /// By the name of the input.
    pub values: Fields,
    /// The builds of watches that it goes by: those that it takes from, and those that its source request went by.
    pub gates: Vec<GateBuild>,
    /// The passes that it takes as they are offered, and not through another request.
    pub passes: Vec<(&'a Owner, &'a Pass)>,
    pub built_from: Vec<BuiltFrom>,
    /// Such as "4f2a9c1 passed in web #812".
    pub detail: String,
    /// The position of each offer, by a hash of its source.
    pub positions: BTreeMap<String, Position>,
}

/// The build that a run takes from one source.
struct Choice {
    number: u64,
    commit: String,
    branch: String,
    pipeline: String,
    /// None if a request before it only waited for this build at a gate, and the watch has moved on.
    offer: Option<Offer>,
}

/// None if the request has no source.
pub(super) fn resolve<'a>(facts: &'a Facts, status: &BuildRequestStatus) -> Result<Option<Taking<'a>>, Summary> {
    if facts.sources.is_empty() {
        return Ok(None);
    }
    let (spec, mut taking) = (&facts.object.spec, Taking::default());
    let commit_from = dependency::commit_source(facts.key, spec);
    // A request comes before the watches, so its gates are known by then.
    for source @ Source { object, pass, .. } in &facts.sources {
        let choice = match object {
            Owner::Request(_) => taking.take_as_offered(source)?,
            Owner::Watch(_) => taking.take_from_watch(facts, source)?,
        };
        let Choice { number, commit, pipeline, .. } = &choice;
        if Some(object) == commit_from.as_ref() || taking.detail.is_empty() {
            taking.detail = format!("{commit:.7} passed in {pipeline} #{number}");
        }
        if Some(object) == commit_from.as_ref() {
            taking.commit = Some(dependencies::known_commit(object, choice.number, &choice.commit)?);
        }
        for input in
            spec.inputs.iter().filter(|input| dependency::named_by(facts.key, &input.from).as_ref() == Some(object))
        {
            taking.values.insert(input.name.clone(), choice.value(object, &input.name, &input.from)?);
        }
        let (run, number, commit) = (pass.as_ref().ok().and_then(|pass| pass.run), Some(*number), Some(commit.clone()));
        taking.built_from.push(dependency::built_from(object, run, number, commit));
    }
    for gate in &taking.gates {
        let source = Owner::Watch(facts.key.sibling(&gate.name));
        taking.positions.extend(gate.offer.as_ref().map(|offer| (position_key(&source, offer), offer.position)));
    }
    let last = status.current.as_ref().and_then(|run| run.taken.as_ref());
    last.map_or(Ok(()), |last| taking.check_not_before(&last.positions))?;
    Ok(Some(taking))
}

impl<'a> Taking<'a> {
    pub fn hash(&self) -> String {
        short_hash(&json!([self.commit, self.values]))
    }

    /// An older commit comes on offer when a newer one turns red. To take it would be a rollback that nobody asked for.
    pub fn check_not_before(&self, last: &BTreeMap<String, Position>) -> Result<(), Summary> {
        if self.positions.iter().all(|(source, position)| last.get(source).is_none_or(|last| position >= last)) {
            return Ok(());
        }
        let message = format!(
            "{}, but the last build of this request was of a later commit, and it never goes back. It goes on when that \
             commit passes again, or a newer one does. To roll back, put that commit and its values in place of \
             commitFrom and the inputs",
            self.detail
        );
        Err(Summary::pending(Reason::DependencyNotReady, message))
    }

    fn take_as_offered(&mut self, Source { object, pass, .. }: &'a Source) -> Result<Choice, Summary> {
        let pass = pass.as_ref().map_err(|why| waiting(format!("Waiting for {}{why}", name_of(object))))?;
        self.passes.push((object, pass));
        self.positions.insert(position_key(object, &pass.offer), pass.offer.position);
        let offer = matches!(object, Owner::Watch(_)).then(|| handed_on(&pass.offer));
        self.gates
            .extend(pass.gates.iter().map(|it| GateBuild { offer: offer.clone().or(it.offer.clone()), ..it.clone() }));
        Ok(Choice::of(pass.offer.clone()))
    }

    fn take_from_watch(&mut self, facts: &Facts, source: &'a Source) -> Result<Choice, Summary> {
        let (name, watch) = (&*source.object.key().name, name_of(&source.object));
        let is_behind =
            |request: &Owner| facts.gates_behind.iter().any(|it| it.request == *request.key() && it.gate.is_gate(name));
        let mut handed = self.gates.clone();
        for request in facts.dependencies.iter().filter(|it| matches!(it.object, Owner::Request(_))) {
            // Until it is Ready, there is no telling which build it will have taken.
            if is_behind(&request.object) {
                dependencies::ready(facts, request)?;
            }
            handed.extend(request.gates.iter().cloned());
        }
        handed.retain(|gate| gate.name == name && is_binding(gate));

        let Some(mut gate) = handed.iter().max_by_key(|gate| gate.offer.is_some()).cloned() else {
            let is_alone =
                self.passes.iter().all(|(object, _)| !matches!(object, Owner::Request(_)) || !is_behind(object));
            self.gates.retain(|gate| gate.name != name);
            let choice = self.take_as_offered(source)?;
            // The source request has no record of this watch, so only the commit can tell that they agree.
            if !is_alone && self.commit.as_ref().is_some_and(|commit| !is_same_commit(commit, &choice.commit)) {
                return Err(waiting(format!("Waiting for {watch} and commitFrom to offer the same commit")));
            }
            return Ok(choice);
        };
        if handed.iter().any(|other| other.number != gate.number) {
            return Err(waiting(format!("Waiting for the requests before it to have taken the same build of {watch}")));
        }
        // The watch still has the whole of it, as long as it has not moved on.
        let current =
            source.pass.as_ref().ok().map(|pass| &pass.offer).filter(|it| Some(it.build.number) == gate.number);
        let offer = match (gate.offer.as_deref(), current) {
            (Some(taken), Some(current)) if taken.build != current.build => Some(taken.clone()),
            (taken, current) => current.or(taken).cloned(),
        };
        gate.offer = offer.as_ref().map(handed_on);
        let GateBuild { number, commit, branch, pipeline, .. } = gate.clone();
        self.gates.retain(|other| other.name != name);
        self.gates.push(gate);
        Ok(Choice { number: number.unwrap_or(0), commit, branch, pipeline, offer })
    }
}

/// Why a request whose run is of an earlier offer cannot take a newer one. A watch has no offer for a moment whenever it
/// reads a new build's outputs, which is not worth telling.
pub(super) fn obstacle(facts: &Facts, status: &BuildRequestStatus) -> Option<Summary> {
    let is_between_offers = facts.sources.iter().any(|source| source.pass == Err(NO_PASS));
    resolve(facts, status).err().filter(|_| !is_between_offers)
}

/// The record of a run that takes `taking`, or whose sources had nothing on offer. None without a source.
pub(super) fn record(facts: &Facts, status: &BuildRequestStatus, taking: Option<&Taking>) -> Option<Taken> {
    let last = status.current.as_ref().and_then(|run| run.taken.clone());
    let mut positions = last.map(|last| last.positions).filter(|it| it.len() < MOST_POSITIONS).unwrap_or_default();
    positions.extend(taking.into_iter().flat_map(|taking| taking.positions.clone()));
    (!facts.sources.is_empty()).then(|| Taken { values: taking.map(Taking::hash), positions })
}

impl Choice {
    fn of(offer: Offer) -> Self {
        let build = offer.build.clone();
        Self {
            number: build.number,
            commit: build.commit,
            branch: build.branch,
            pipeline: build.pipeline,
            offer: Some(offer),
        }
    }

    fn value(&self, source: &Owner, input: &str, from: &InputSource) -> Result<String, Summary> {
        match (from.build.as_ref().map(|from| from.field), &self.offer) {
            (Some(BuildField::Commit), _) => dependencies::known_commit(source, self.number, &self.commit),
            (Some(BuildField::Number), _) => Ok(self.number.to_string()),
            (Some(BuildField::Branch), _) => Ok(self.branch.clone()),
            (_, Some(offer)) => dependencies::value(source, input, from, Some(&offer.build), &offer.outputs),
            (_, None) => Err(waiting(format!(
                "A request before it passed for build {} of {}, whose value for the input {input} is no longer on \
                 offer. Let that request take from the watch too, with commitFrom",
                self.number,
                name_of(source)
            ))),
        }
    }
}

/// `offer` as a run's record holds it for the requests behind that run.
fn handed_on(offer: &Offer) -> Box<Offer> {
    let (mut outputs, mut size) = (Vec::from_iter(offer.outputs.clone()), 0);
    // A large value must not crowd out a digest.
    outputs.sort_by_key(|(_, value)| value.len());
    let fitting = outputs.into_iter().take_while(|output| {
        size += json!(output).to_string().len();
        size <= MOST_HANDED_ON
    });
    Box::new(Offer { outputs: fitting.collect(), ..offer.clone() })
}

/// Positions compare only within one pipeline and branch of one source. Statuses and builds store the key.
fn position_key(source: &Owner, offer: &Offer) -> String {
    short_hash(&json!([name_of(source), offer.build.pipeline, offer.build.branch])).chars().take(8).collect()
}

fn waiting(message: String) -> Summary {
    Summary::pending(Reason::DependencyNotReady, message)
}
