//! What differs between providers, as far as the code above has to know. It asks for these, never for a provider's name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// Whether a create can name its commit. If not, a build is of its branch's tip: the commit that it is to work on has
    /// to be among its parameters, and it is repeated in place, by [`Provider::retry_all_jobs`](super::Provider).
    pub chooses_commit: bool,
    /// Whether a build has meta-data. If not, its outputs come from [`Provider::outputs`](super::Provider).
    pub has_meta_data: bool,
    /// Whether a note can be written on a build.
    pub takes_notes: bool,
    /// Whether a job can outlast a cancel, so that [`Provider::force_cancel`](super::Provider) is needed to end it.
    pub needs_force: bool,
    pub tracking: Tracking,
}

/// How the tracker notices that a build has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracking {
    /// By lists of the whole account, of the builds that have just finished or been created.
    Sweeps,
    /// By [`Provider::poll`](super::Provider) of each repository in use. There is no list of the whole account, and a
    /// pipeline's name begins with [its repository](repository_of).
    Polls,
}

impl Capabilities {
    pub const ALL: Self = Self {
        chooses_commit: true,
        has_meta_data: true,
        takes_notes: true,
        needs_force: false,
        tracking: Tracking::Sweeps,
    };
}

/// Under [`Tracking::Polls`], the repository of a pipeline or of a glob of pipelines, in lower case.
pub(crate) fn repository_of(pipeline: &str) -> String {
    pipeline.split('/').next().unwrap_or_default().to_lowercase()
}
