//! Which commit a build is of where a create cannot name one, so that it travels among the parameters.

use std::collections::BTreeSet;

use super::build::Wanted;
use super::hold::Hold;
use crate::api::{DependencyKind, Problem, Reason, commit_parameter};
use crate::git::is_whole_sha;
use crate::provider::{Fields, repository_of};

impl Wanted<'_> {
    /// The commit that the build is to work on, if its provider cannot be told to build that one.
    pub fn given_commit(&self, from_config_maps: &[Option<String>]) -> Option<String> {
        self.commit_given_by(&self.build_without_commit(from_config_maps).parameters)
    }

    pub(super) fn commit_given_by(&self, parameters: &Fields) -> Option<String> {
        if self.target.account.capabilities.chooses_commit {
            return None;
        }
        // What is named in another way than by a whole SHA is not the branch's tip either, and stays unknown.
        let sha = |named: &str| if is_whole_sha(named) { named.to_lowercase() } else { "HEAD".into() };
        let named = || commit_parameter(parameters).map(sha).or_else(|| self.commit_under_another_name(parameters));
        self.basis.commit_from_gate.clone().or_else(named)
    }

    /// A SHA among the parameters is the run's commit if it is the only one, and that of a build of the same repository
    /// which the run takes from. One of another repository says nothing, nor does what looks like a SHA-256 checksum.
    /// Any other leaves the commit unknown.
    fn commit_under_another_name(&self, parameters: &Fields) -> Option<String> {
        let dependencies = self.request.facts.dependencies.iter().flat_map(|dependency| &dependency.build);
        let offers = self.taking.iter().flat_map(|taking| &taking.passes).map(|(_, pass)| &pass.offer.build);
        let (builds, repository) = (dependencies.chain(offers), repository_of(&self.target.pipeline.name));
        let is_of_this_repository = |sha: &str| {
            let its = builds.clone().filter(|build| build.commit.eq_ignore_ascii_case(sha));
            its.map(|build| repository_of(&build.pipeline) == repository).max()
        };
        let shas = parameters.values().map(|value| value.trim().to_lowercase()).filter(|value| is_whole_sha(value));
        let mut shas: BTreeSet<_> = shas.filter(|sha| is_of_this_repository(sha).unwrap_or(sha.len() == 40)).collect();
        let first = shas.pop_first()?;
        Some(if shas.is_empty() && is_of_this_repository(&first).is_some() { first } else { "HEAD".into() })
    }

    /// The commit that the request chooses itself, as it names it.
    pub fn chosen_commit(&self, from_config_maps: &[Option<String>]) -> Option<String> {
        if self.target.account.capabilities.chooses_commit {
            return self.request.spec.named_commit().map(String::from);
        }
        let parameters = self.build_without_commit(from_config_maps).parameters;
        commit_parameter(&parameters)
            .filter(|named| *named != "HEAD" && self.basis.commit_from_gate.is_none())
            .map(String::from)
    }

    /// A gate's commit has to be among the parameters, or the run would pass for a commit that it knows nothing of.
    pub(super) fn check_commit_is_passed_on(&self, from_config_maps: &[Option<String>]) -> Result<(), Hold> {
        let chooses_commit = self.target.account.capabilities.chooses_commit;
        let Some(commit) = self.basis.commit_from_gate.clone().filter(|_| !chooses_commit) else { return Ok(()) };
        let parameters = self.build_without_commit(from_config_maps).parameters;
        let is_it = |value: &str| value.trim().eq_ignore_ascii_case(&commit);
        if commit_parameter(&parameters).map_or_else(|| parameters.values().any(|value| is_it(value)), is_it) {
            return Ok(());
        }
        let source = match (&self.request.spec.commit_from, self.basis.gates.iter().find(|gate| gate.commit == commit))
        {
            (Some(from), _) if from.kind == DependencyKind::BuildRequest => format!("request: {}", from.name),
            (Some(from), _) => format!("watch: {}", from.name),
            (None, gate) => format!("watch: {}", gate.map_or("<name>", |gate| &gate.name)),
        };
        let message = format!(
            "This run has to be of commit {commit:.12}, but {} builds only the tip of a branch. Pass the commit on with \
             `inputs: [{{name: commit, as: Parameter, from: {{build: {{{source}, field: commit}}}}}}]` or as its \
             whole SHA, and have the pipeline check it out",
            self.target.account.id.connection
        );
        Err(Hold::stalled(Problem::new(Reason::Unsupported, message)))
    }
}
