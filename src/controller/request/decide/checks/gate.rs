//! One gate as a request sees it: which of its builds are on offer, and whether they are still green.

use super::hold::{self, Hold, LOOK_AGAIN};
use super::target::Target;
use crate::api::{DependencyKind, GateBuild, Owner, Problem, Reason, branch_glob, one_line};
use crate::controller::request::decide::request::Request;
use crate::controller::request::dependency::{
    self, Dependency, DependencyState, LONGEST_COMMIT, Reliance, config_map_keys, is_binding, is_same_commit, is_sha,
};
use crate::controller::request::tasks::{ReadVerdict, Verdict};
use crate::controller::tasks::Tasks;
use crate::git::short_branch;

pub struct Gate<'a, 'b> {
    request: Request<'a>,
    target: &'b Target<'b>,
    name: &'a str,
    /// The commit that the spec names or that `commitFrom` gives, if the request does not leave it at HEAD.
    pub own_commit: Option<&'b str>,
    /// As it is now. None if only a dependency's record still names it.
    now: Option<&'a Dependency>,
    /// The request itself lists it, so it is Ready.
    is_direct: bool,
    /// Gets whatever an accepted offer relies on.
    reliance: &'b mut Reliance,
    tasks: &'b mut Tasks,
}

#[derive(Clone)]
pub struct Offer<'a> {
    pub build: GateBuild,
    /// The dependency that hands it on. None if it is the gate's current build.
    pub through: Option<&'a Dependency>,
}

impl<'a, 'b> Gate<'a, 'b> {
    pub fn new(
        request: Request<'a>,
        target: &'b Target,
        name: &'a str,
        reliance: &'b mut Reliance,
        tasks: &'b mut Tasks,
    ) -> Self
    where
        'a: 'b,
    {
        let direct = request.facts.dependencies.iter().find(|dependency| dependency.is_gate(name));
        let behind = request.facts.gates_behind.iter().map(|behind| &behind.gate).find(|gate| gate.is_gate(name));
        Self {
            request,
            target,
            name,
            own_commit: target.own_commit(request.spec),
            now: direct.or(behind),
            is_direct: direct.is_some(),
            reliance,
            tasks,
        }
    }

    /// The build in the gate's status.
    fn shown(&self) -> Option<&'a GateBuild> {
        self.now?.gates.first()
    }

    /// Whether the gate follows a glob of branches, and the branch that is to be built may be one of them.
    fn covers_among_others(&self) -> bool {
        let Some((glob, shown)) = self.now.and_then(|now| now.branches.as_ref()).zip(self.shown()) else {
            return false;
        };
        let on_that_branch = GateBuild { branch: self.target.branch.clone(), ..shown.clone() };
        branch_glob(glob).is_ok_and(|glob| glob.is_match(short_branch(&self.target.branch)))
            && self.target.is_same_code(&on_that_branch) != Some(false)
    }

    /// Whether the request reads the ConfigMap that holds this gate's outputs.
    pub fn feeds_an_input(&self) -> bool {
        let config_map = self.now.and_then(|now| now.config_map.as_ref());
        config_map.is_some_and(|name| config_map_keys(self.request.spec).iter().any(|key| key.name == *name))
    }

    /// The builds of this gate that the request's dependencies went by.
    pub fn offers_of_dependencies(&self) -> Vec<Offer<'a>> {
        let mut offers = Vec::new();
        for request in self.request.facts.dependencies.iter().filter(|it| matches!(it.object, Owner::Request(_))) {
            let mut builds: Vec<_> = request.gates.iter().filter(|build| build.name == self.name).cloned().collect();
            if builds.is_empty() {
                builds.extend(self.guess(request));
            }
            for mut build in builds {
                // The gate may have learnt its repository since.
                let same = self.shown().filter(|it| build.is_of(&it.account, &it.pipeline, it.pipeline_id.as_ref()));
                build.repository = same.and_then(|shown| shown.repository.clone()).or(build.repository);
                offers.push(Offer { build, through: Some(request) });
            }
        }
        offers
    }

    /// A run has no record of a gate if the gate was added later, or if it ran before there were such records. If it
    /// built the gate's branch, its own commit is what it is Ready for, provided that the gate knows that commit.
    fn guess(&self, request: &Dependency) -> Option<GateBuild> {
        let mut behind = self.request.facts.gates_behind.iter();
        behind.find(|it| it.request == *request.object.key() && it.gate.is_gate(self.name))?;
        let (shown, built) = (self.shown()?, request.build.as_ref()?);
        let is_plausible = built.branch == shown.branch && is_sha(&built.commit);
        is_plausible.then(|| GateBuild { number: None, commit: built.commit.clone(), ..shown.clone() })
    }

    /// The builds whose commit has to take the place of HEAD. None unless the gate is of the same repository and branch.
    pub fn offers_of_a_commit(&mut self, offers: &[Offer<'a>]) -> Result<Vec<Offer<'a>>, Hold> {
        let mut found = Vec::new();
        if self.own_commit.is_some() {
            return Ok(found);
        }
        // What a dependency took counts for more than what another only waited for.
        for taken in [true, false] {
            // A guess is as good as taken once the gate confirms it.
            for offer in offers.iter().filter(|offer| (offer.build.taken || offer.build.number.is_none()) == taken) {
                if self.is_of_target(&offer.build)? {
                    found.extend(self.verify(offer)?.map(|build| Offer { build, ..offer.clone() }));
                }
            }
            if !found.is_empty() {
                return Ok(found);
            }
        }
        let covers_target = self.covers_among_others();
        if !self.is_direct && !covers_target && offers.iter().any(|offer| offer.build.number.is_some()) {
            return Ok(found);
        }
        let applies = match self.shown() {
            Some(shown) if covers_target && shown.branch != short_branch(&self.target.branch) => {
                let message = format!(
                    "BuildWatch {} follows several branches and now speaks for {}, so it says nothing of {}. Depend on \
                     a gate of that branch alone, or set spec.commit",
                    self.name, shown.branch, self.target.branch
                );
                self.tasks.wake_in(LOOK_AGAIN);
                return Err(Hold::pending(Reason::CommitUnknown, message));
            }
            Some(shown) => self.is_of_target(shown)?,
            // There is no telling before it has a build.
            None => self.now.is_some_and(|now| now.is_ready() || now.state == DependencyState::Working),
        };
        if applies {
            let offer = self.current_offer()?;
            self.check_resolved(&offer)?;
            found.push(offer);
        }
        Ok(found)
    }

    /// The one build that the run takes from this gate, if it takes anything.
    pub fn one_build(&mut self, for_commit: &[Offer<'a>], offers: &[Offer<'a>]) -> Result<Option<Offer<'a>>, Hold> {
        let (spec, key, is_at_head) =
            (self.request.spec, self.request.facts.key, self.target.own_commit(self.request.spec).is_none());
        // A request that names its commit takes nothing from a dependency but outputs.
        let takes_from = |request: &Dependency| {
            let mut named = spec.inputs.iter().filter_map(|input| dependency::named_by(key, &input.from));
            is_at_head || named.any(|object| object == request.object)
        };
        let is_taken = |offer: &&Offer| is_binding(&offer.build) && offer.through.is_some_and(takes_from);
        let mut taken: Vec<_> = offers.iter().filter(is_taken).chain(for_commit).cloned().collect();
        if self.feeds_an_input() {
            taken.push(self.current_offer()?);
        }
        let Some(first) = taken.first() else { return Ok(None) };
        let differs = |it: &&Offer| (it.build.number, &it.build.commit) != (first.build.number, &first.build.commit);
        taken.iter().find(differs).map_or(Ok(Some(first.clone())), |other| Err(builds_differ(first, other)))
    }

    /// What a run that takes nothing from this gate hands on to its own dependents.
    pub fn passed_on(&self, offers: Vec<Offer>) -> Vec<GateBuild> {
        let own = self.shown().filter(|_| offers.is_empty() && self.is_direct).cloned();
        let mut builds: Vec<_> =
            offers.into_iter().map(|offer| offer.build).chain(own).map(|build| self.with_own_commit(build)).collect();
        builds.sort_by_key(|build| (!build.taken, build.number, build.commit.clone()));
        builds.dedup();
        // Two are enough to show that they differ.
        builds.truncate(2);
        builds
    }

    /// A run that names another commit of the gate's branch is Ready for that commit, and not for the gate's.
    pub fn with_own_commit(&self, build: GateBuild) -> GateBuild {
        let own = self.own_commit.filter(|own| !is_same_commit(&build.commit, own));
        match (own, self.target.is_same_code(&build)) {
            (None, _) | (_, Some(false)) => build,
            (Some(own), known) => {
                GateBuild { number: None, commit: one_line(own, LONGEST_COMMIT), taken: known.is_some(), ..build }
            }
        }
    }

    /// A gate that the request lists, of the code that it builds, has to have passed the commit of `commitFrom` too.
    pub fn verify_commit(&mut self, commit: &str) -> Result<(), Hold> {
        let shown = self.shown().filter(|shown| self.is_direct && self.target.is_same_code(shown) == Some(true));
        let build = shown.map(|shown| GateBuild { number: None, commit: commit.into(), taken: true, ..shown.clone() });
        build.map_or(Ok(()), |build| self.verify(&Offer { build, through: None }).map(drop))
    }

    /// A run must not build one commit with the values of another commit of the same code, or on a dependency's pass of one.
    pub fn check_is_own_commit(&self, Offer { build, through }: &Offer) -> Result<(), Hold> {
        let differs =
            |own: &&str| !is_same_commit(&build.commit, own) && self.target.is_same_code(build) != Some(false);
        let Some(own) = self.own_commit.filter(differs) else { return Ok(()) };
        let (holder, advice) = match through {
            Some(request) => (format!("{request} is Ready for"), ""),
            None => (
                "its inputs would be of".into(),
                " To build a commit of your choice, put its values in place of the inputs from that watch",
            ),
        };
        let message = format!(
            "This run is of commit {own:.12}, but {holder} {:.12} of BuildWatch {}. It goes on when they agree.{advice}",
            build.commit, self.name
        );
        Err(Hold::pending(Reason::DependencyNotReady, message))
    }

    /// Whether one of the request's inputs names this watch.
    pub fn gives_a_value(&self) -> bool {
        let mut named = self.request.spec.inputs.iter().filter_map(|input| input.from.object());
        named.any(|object| object == (DependencyKind::BuildWatch, self.name))
    }

    pub fn current_offer(&mut self) -> Result<Offer<'a>, Hold> {
        let Some((now, shown)) = self.now.filter(|now| now.is_ready()).zip(self.shown()) else {
            // Only what a request itself lists wakes it.
            self.tasks.wake_in(LOOK_AGAIN);
            let message =
                format!("Waiting for BuildWatch {}, which a dependency is behind, to become Ready", self.name);
            return Err(Hold::pending(Reason::DependencyNotReady, message));
        };
        if !self.reliance.dependencies.contains(now) {
            self.reliance.dependencies.push(now.clone());
        }
        Ok(Offer { build: shown.clone(), through: None })
    }

    /// The gate's build of the offer's commit, if the newest one has passed. None for a guess that the gate knows
    /// nothing of: that dependency is of another repository.
    pub fn verify(&mut self, offer: &Offer) -> Result<Option<GateBuild>, Hold> {
        self.check_resolved(offer)?;
        let offered = &offer.build;
        let confirmed = |number, commit| GateBuild { number: offered.number.or(number), commit, ..offered.clone() };
        if let Some(shown) = self.shown().filter(|it| self.is_direct && is_same_commit(&it.commit, &offered.commit)) {
            return Ok(Some(confirmed(shown.number, shown.commit.clone())));
        }
        let why_not = match hold::task(ReadVerdict(offered.clone()), hold::rereading, self.tasks)? {
            Some(Verdict { number, commit, has_passed: true }) => {
                let build = confirmed(Some(number), commit);
                if !self.reliance.earlier_builds.contains(&build) {
                    self.reliance.earlier_builds.push(build.clone());
                }
                return Ok(Some(build));
            }
            Some(Verdict { number, .. }) => format!("its newest build, {number}, has not passed"),
            None if !offered.taken && offered.number.is_none() => return Ok(None),
            None => "the gate is gone, follows another pipeline, or shows no build of it".into(),
        };
        hold::ask_again_later(ReadVerdict(offered.clone()), self.tasks);
        let holder = offer.through.map_or("This run is of".into(), |request| format!("{request} is Ready for"));
        let message = format!(
            "{holder} commit {} behind BuildWatch {}, but {why_not}. This request goes on once a build of that commit \
             passes there. Or rerun the requests behind the gate, to take its current commit",
            offered.commit, self.name
        );
        Err(Hold::pending(Reason::DependencyNotReady, message))
    }

    pub fn is_of_target(&self, build: &GateBuild) -> Result<bool, Hold> {
        self.target.is_same_code(build).ok_or_else(|| {
            let unknown = if build.repository.is_none() { &build.pipeline } else { &self.target.pipeline.name };
            let message = format!(
                "The provider does not show the repository of pipeline {unknown}, so kiteline cannot tell whether to \
                 build the commit of BuildWatch {}. Let the token read pipelines (on Buildkite, the scope \
                 read_pipelines), or set spec.commit",
                self.name
            );
            Hold::pending(Reason::CommitUnknown, message)
        })
    }

    pub fn check_resolved(&self, offer: &Offer) -> Result<(), Hold> {
        if is_sha(&offer.build.commit) {
            return Ok(());
        }
        let message = format!(
            "{} names its commit as {:?}, which is no SHA, so kiteline cannot tell what has passed BuildWatch {}. \
             Set spec.commit, or have it build again with a checkout or for a SHA",
            offer.through.map_or("The gate's build".into(), Dependency::to_string),
            offer.build.commit,
            self.name
        );
        Err(Hold::pending(Reason::CommitUnknown, message))
    }
}

/// Stalled, because a gate that moves on starts no run: they will not come to agree by themselves.
pub fn builds_differ(one: &Offer, other: &Offer) -> Hold {
    let describe = |Offer { build, through }: &Offer| {
        let holder = through.map_or("the gate is at".into(), |request| format!("{request} is Ready for"));
        format!("{holder} build {} ({:.12})", build.number.unwrap_or(0), build.commit)
    };
    let message = format!(
        "A run takes everything from one build of BuildWatch {}, but {}, and {}. Rerun the request that is behind. \
         On a busy branch, let one of them depend on the other",
        one.build.name,
        describe(one),
        describe(other)
    );
    Hold::stalled(Problem::new(Reason::DependencyConflict, message))
}
