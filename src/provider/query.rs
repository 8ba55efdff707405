//! Listing and searching builds.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Build, Fields, State};

/// The result of a search for a build by its stamp.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Search {
    Found(Box<Build>),
    Nothing,
    /// The build was not found but may exist, and why: the provider does not show stamps, or the list is too long.
    CannotTell(String),
    /// A build may be the one, and will show its stamp only later. With which that is.
    NotYet(String),
}

/// A build that any request of one namespace has made, and that could stand in for a new one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SameBuild {
    /// A [`Pipeline::name`](super::Pipeline::name).
    pub pipeline: String,
    pub branch: String,
    /// A whole SHA.
    pub commit: String,
    /// `<cluster>/<namespace>`.
    pub namespace: String,
    pub fingerprint: String,
    /// [`Stamp::inputs`](super::Stamp::inputs), up to its dot.
    pub inputs: String,
}

impl SameBuild {
    /// How many a search returns. Each costs the caller a request.
    pub(super) const MOST: usize = 5;

    /// Whether it has not failed, and its stamp, which no job can rewrite, says that it is such a build. A stamp of the
    /// first format says nothing of the inputs, which leaves those to the caller.
    pub fn is_met_by(&self, build: &Build) -> bool {
        let Some(stamp) = &build.stamp else { return false };
        !matches!(build.state, State::Failed | State::Canceled)
            && build.reference.pipeline == self.pipeline
            && build.commit.eq_ignore_ascii_case(&self.commit)
            && stamp.identity.rsplit_once('/').is_some_and(|(namespace, _)| namespace == self.namespace)
            && stamp.fingerprint == self.fingerprint
            && stamp.inputs.as_ref().is_none_or(|inputs| inputs.split('.').next() == Some(&self.inputs))
    }
}

/// Which builds to list. What is set must all hold. Times are the provider's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub which: Which,
    /// A [`Pipeline::name`](super::Pipeline::name); none for the whole account.
    pub pipeline: Option<String>,
    /// In place of a pipeline, under [`Tracking::Polls`](super::Tracking::Polls), where one of the two must be set.
    pub repository: Option<String>,
    /// These four only narrow the list where the provider can. The caller still checks each build.
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub meta_data: Fields,
    pub only_of_requests: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Which {
    /// Newest created first.
    #[default]
    All,
    /// Newest created first.
    CreatedSince(Timestamp),
    /// In any state that has a finish time, which a blocked build may have. In no order to rely on.
    FinishedSince(Timestamp),
    /// Scheduled, running and canceling builds, and those blocked ones that have no finish time.
    Active,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Page {
    pub builds: Vec<Build>,
    pub next: Option<PageToken>,
}

/// One page of a repository's builds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Polled {
    pub builds: Vec<Build>,
    /// The watched scopes of which a build has been left out, since it cannot be read.
    pub incomplete: HashSet<Query>,
    /// When its oldest and its newest row were created, those that are left out included. None on the last page.
    pub more_before: Option<(Timestamp, Timestamp)>,
}

/// Where the next page of a list begins. Only the adapter that made it can read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PageToken(pub String);
