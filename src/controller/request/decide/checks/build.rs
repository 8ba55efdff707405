//! What a create sends.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::basis::{self, Basis};
use super::hold::{self, Hold, LOOK_AGAIN};
use super::target::Target;
use crate::api::{BuiltFrom, Input, InputTarget, Problem, Reason, one_line, short_hash};
use crate::controller::request::decide::request::Request;
use crate::controller::request::decide::sources::Taking;
use crate::controller::request::dependency::config_map_keys;
use crate::controller::request::tasks::ReadInputs;
use crate::controller::runtime::Summary;
use crate::controller::tasks::Tasks;
use crate::git::short_branch;
use crate::provider::{CreateBuild, Fields, Stamp};

/// The most that env, meta-data and parameters may come to, as JSON. Every list of builds repeats them, and a page of a
/// hundred such builds has to fit into the 32 MiB of one reply.
const MOST_BYTES: usize = 256 * 1024;

/// The build that a run needs, but for the values from ConfigMaps, which are read as late as can be.
pub struct Wanted<'a> {
    pub(super) request: Request<'a>,
    pub target: Target<'a>,
    pub basis: Basis,
    /// The values of inputs, by name.
    pub from_dependencies: Fields,
    pub taking: Option<Taking<'a>>,
    pub fingerprint: String,
}

impl Wanted<'_> {
    /// The value of `status.builtFrom`.
    pub fn built_from(&self) -> Vec<BuiltFrom> {
        let facts = self.request.facts;
        let others =
            facts.dependencies.iter().filter(|it| facts.sources.iter().all(|source| source.object != it.object));
        let taken = self.taking.iter().flat_map(|taking| taking.built_from.clone());
        taken.chain(others.map(|dependency| self.basis.built_from(dependency))).collect()
    }

    pub fn config_map_inputs(&self) -> impl Iterator<Item = &Input> {
        self.request.spec.inputs.iter().filter(|input| input.from.config_map_key.is_some())
    }

    /// The values of those inputs, as first read.
    pub fn read_config_maps(&self, tasks: &mut Tasks) -> Result<Vec<Option<String>>, Hold> {
        let keys = config_map_keys(self.request.spec);
        if keys.is_empty() { Ok(Vec::new()) } else { hold::task(ReadInputs(keys), Summary::preparing, tasks) }
    }

    /// Keeps a request whose build cannot be sent from taking a slot.
    pub fn check_can_be_sent(&self, tasks: &mut Tasks) -> Result<(), Hold> {
        let values = self.read_config_maps(tasks)?;
        let fits = self.build(&values).map(drop);
        if fits.is_err() && !values.is_empty() {
            tasks.ask_every(ReadInputs(config_map_keys(self.request.spec)), Some(LOOK_AGAIN));
        }
        fits
    }

    /// The build without its stamp, unless it is too large to send, or of another commit than it has to be.
    pub fn build(&self, from_config_maps: &[Option<String>]) -> Result<CreateBuild, Hold> {
        self.check_commit_is_passed_on(from_config_maps)?;
        let build = self.build_of_any_size(from_config_maps);
        let fields = [&build.env, &build.meta_data, &build.parameters].into_iter().flatten();
        let mut sizes: Vec<_> = fields.map(|(name, value)| (json!([name, value]).to_string().len(), name)).collect();
        let total: usize = sizes.iter().map(|(size, _)| size).sum();
        if total <= MOST_BYTES {
            return Ok(build);
        }
        sizes.sort_by_key(|(size, _)| Reverse(*size));
        let largest = sizes.iter().take(3).map(|(size, name)| format!("{} ({} KiB)", one_line(name, 80), size / 1024));
        let message = format!(
            "env, metaData, parameters and inputs come to {} KiB, and a request may send {} KiB. The largest are {}. \
             Shorten them, or let the build fetch them as artifacts",
            total.div_ceil(1024),
            MOST_BYTES / 1024,
            largest.collect::<Vec<_>>().join(", ")
        );
        Err(Hold::stalled(Problem::new(Reason::RequestTooLarge, message)))
    }

    pub fn build_of_any_size(&self, from_config_maps: &[Option<String>]) -> CreateBuild {
        let mut build = self.build_without_commit(from_config_maps);
        if !self.target.account.capabilities.chooses_commit {
            let commits = build.parameters.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case("commit"));
            commits.for_each(|(_, value)| *value = value.trim().into());
        }
        let Basis { commit_of_retry, commit_from_gate, .. } = &self.basis;
        let chosen = commit_of_retry.as_deref().or(commit_from_gate.as_deref()).or(self.request.spec.named_commit());
        let given = || self.commit_given_by(&build.parameters);
        CreateBuild { commit: chosen.map(String::from).or_else(given), ..build }
    }

    pub(super) fn build_without_commit(&self, from_config_maps: &[Option<String>]) -> CreateBuild {
        let spec = self.request.spec.clone();
        let mut build = CreateBuild {
            pipeline: self.target.pipeline.name.clone(),
            branch: self.target.branch.clone(),
            commit: None,
            message: spec.message,
            author: spec.author,
            env: spec.env,
            meta_data: spec.meta_data,
            parameters: spec.parameters,
            buildkite: spec.buildkite,
            stamp: None,
        };
        let mut from_config_maps = from_config_maps.iter().cloned();
        for input in spec.inputs {
            let value = match input.from.config_map_key {
                Some(_) => from_config_maps.next().flatten(),
                None => self
                    .from_dependencies
                    .get(&input.name)
                    .or_else(|| self.taking.as_ref()?.values.get(&input.name))
                    .cloned(),
            };
            let (fields, value) = match input.target {
                InputTarget::Env => (&mut build.env, value),
                InputTarget::Parameter => (&mut build.parameters, value),
                // Meta-data cannot be blank.
                InputTarget::MetaData => (&mut build.meta_data, value.filter(|value| !value.trim().is_empty())),
            };
            fields.extend(value.map(|value| (input.name, value)));
        }
        build
    }

    pub fn stamp(&self, marker: &str, from_config_maps: &[Option<String>]) -> Stamp {
        let identity = &self.request.facts.identity;
        let (namespace, _) = identity.rsplit_once('/').unwrap_or_default();
        let tag = |watch| Stamp::watch_tag(&format!("{namespace}/{watch}"));
        Stamp {
            marker: marker.into(),
            fingerprint: self.fingerprint.clone(),
            identity: identity.clone(),
            inputs: Some(self.stamped_inputs(from_config_maps)),
            watches: basis::gate_names(self.request.facts).into_iter().map(tag).collect(),
            positions: self.taking.as_ref().map(|taking| taking.positions.clone()).unwrap_or_default(),
        }
    }

    /// The value of [`Stamp::inputs`]: a hash of what goes into the build and is not in the fingerprint, then, after a
    /// dot, one of the rerun annotation if there is one. Builds store it, so a change here would build again on a restore.
    pub fn stamped_inputs(&self, from_config_maps: &[Option<String>]) -> String {
        let values: BTreeMap<_, _> = self.config_map_inputs().map(|input| &input.name).zip(from_config_maps).collect();
        let mut inputs = json!({
            "branch": short_branch(&self.target.branch),
            "commit": self.basis.commit_from_gate,
            "configMaps": values,
        });
        let revisions: BTreeSet<_> =
            self.request.status.triggers.iter().filter_map(|it| it.revision.as_ref()).collect();
        if !revisions.is_empty() {
            inputs["revisions"] = json!(revisions);
        }
        let hash = short_hash(&inputs);
        match &self.request.status.last_handled_rerun {
            Some(rerun) => format!("{hash}.{:.8}", short_hash(&json!(rerun))),
            None => hash,
        }
    }
}
