//! Lists of runs.
//!
//! GitHub serves every filter from a search index that can lag by days, and a gate that misses a run can be falsely
//! green. So the newest runs always come from the repository's unfiltered list, and are filtered here. Only what is older
//! than those pages is asked for more narrowly, and only once the index is seen to have caught up with it.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::adapter::GitHub;
use super::convert;
use crate::api::is_glob;
use crate::git::is_whole_sha;
use crate::github::{Client, Run, RunFilter, Status};
use crate::provider::{Build, Error, ErrorKind, Page, PageToken, Polled, Query, Result, Which};
use crate::transport::Claim;

/// The pages of the unfiltered list that come before a narrower one; and before one of a commit, since those who look for
/// a commit give up after five.
const UNFILTERED_PAGES: u32 = 10;
const UNFILTERED_PAGES_FOR_A_COMMIT: u32 = 4;
/// No list goes by the time of the end. Runs that were created this long before it are looked at, on this many pages.
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(24);
const PAGES_OF_LONG_RUNS: u32 = 5;
const PAGES_FOR_A_NUMBER: u32 = 50;

/// The content of a [`PageToken`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Place {
    /// How many pages of the present list have been read.
    read: u32,
    /// Set once that is the narrower list: when the oldest run of the unfiltered pages was created.
    narrow_before: Option<Timestamp>,
    /// How many pages have reached back before the time that a list of finishes asks for.
    beyond: u32,
}

/// Whether `query` may list this run, whatever its times.
fn is_within(query: &Query, run: &Run) -> bool {
    let is_on =
        |branch: &String| is_glob(branch) || branch.strip_prefix("refs/tags/").unwrap_or(branch) == run.head_branch;
    // By the file alone: the runs of a renamed repository must show, so that their watches notice.
    query.pipeline.as_ref().is_none_or(|pipeline| convert::split(pipeline).1 == convert::file(&run.path))
        && query.branch.as_ref().is_none_or(is_on)
}

fn is_in_time(which: Which, run: &Run) -> bool {
    let is_from =
        |time: Option<Timestamp>, since: Timestamp| time.is_some_and(|time| time.as_second() >= since.as_second());
    match which {
        Which::All => true,
        Which::CreatedSince(since) => is_from(run.created_at, since),
        Which::FinishedSince(since) => run.status == Status::Completed && is_from(run.updated_at, since),
        Which::Active => run.status != Status::Completed,
    }
}

/// How far back a page reaches. A re-run counts from its latest start, in case that has moved it up the list.
pub(super) fn oldest(runs: &[Run]) -> Option<Timestamp> {
    runs.iter().filter_map(|run| run.created_at.max(run.run_started_at.filter(|_| run.run_attempt > 1))).min()
}

impl GitHub {
    pub(super) async fn page(&self, claim: &Claim, query: &Query, after: Option<&PageToken>) -> Result<Page> {
        let Some(repository) = query.pipeline.as_deref().map(|it| convert::split(it).0).or(query.repository.as_deref())
        else {
            return Err(Error::new(ErrorKind::Rejected, "GitHub has no list of runs across repositories"));
        };
        let place: Place = after.and_then(|token| serde_json::from_str(&token.0).ok()).unwrap_or_default();
        let narrow = RunFilter {
            workflow: query.pipeline.as_deref().map(|pipeline| convert::split(pipeline).1.into()),
            head_sha: query.commit.clone().filter(|commit| is_whole_sha(commit)),
            ..RunFilter::default()
        };
        let filter = if place.narrow_before.is_some() { narrow.clone() } else { RunFilter::default() };
        let (client, seen_at) = (self.reader(claim).await?, Instant::now());
        let page = client.run_page(repository, &filter, place.read + 1).await?;

        let is_new = |run: &Run| place.narrow_before.is_none_or(|before| run.created_at <= Some(before));
        let mut builds = Vec::new();
        for run in page.items.iter().filter(|run| is_within(query, run) && is_in_time(query.which, run) && is_new(run))
        {
            // A request's own run has its ref in its stamp.
            if !query.only_of_requests {
                self.look_up_ref(&client, run).await?;
            } else if !self.is_own_dispatch(run) {
                continue;
            }
            builds.extend(self.row(run, seen_at));
        }

        let reached = oldest(&page.items);
        let is_before = |time: Timestamp| reached.is_some_and(|reached| reached.as_second() < time.as_second());
        let mut next = Place { read: place.read + 1, ..place };
        let is_done = match query.which {
            Which::All => false,
            Which::CreatedSince(since) => is_before(since),
            Which::FinishedSince(since) => {
                next.beyond += u32::from(is_before(since));
                next.beyond > PAGES_OF_LONG_RUNS || since.checked_sub(LONGEST_RUN).is_ok_and(is_before)
            }
            Which::Active => next.read >= UNFILTERED_PAGES,
        };
        let unfiltered = if narrow.head_sha.is_some() { UNFILTERED_PAGES_FOR_A_COMMIT } else { UNFILTERED_PAGES };
        let goes_on = page.has_more && reached.is_some() && !is_done;
        let may_narrow = place.narrow_before.is_none() && next.read >= unfiltered && narrow != RunFilter::default();
        if goes_on && may_narrow && is_indexed(&client, repository, reached).await? {
            (next.read, next.narrow_before) = (0, reached);
        }
        Ok(Page { builds, next: goes_on.then(|| PageToken(serde_json::json!(next).to_string())) })
    }

    /// A run whose ref cannot be looked up is left out. Requests then read theirs by themselves.
    pub(super) async fn polled(
        &self,
        claim: &Claim,
        repository: &str,
        number: u32,
        watched: &[Query],
    ) -> Result<Polled> {
        let (client, seen_at) = (self.reader(claim).await?, Instant::now());
        let page = client.run_page(repository, &RunFilter::default(), number).await?;
        let (mut builds, mut incomplete, mut may_read_refs) = (Vec::new(), HashSet::new(), true);
        for run in &page.items {
            let is_watched = watched.iter().any(|query| is_within(query, run));
            if is_watched && may_read_refs {
                match self.look_up_ref(&client, run).await {
                    // The watches learn of that from their own lists, and the requests go on.
                    Err(error) if error.kind == ErrorKind::Forbidden => may_read_refs = false,
                    looked_up => looked_up?,
                }
            }
            if self.is_tag(run).is_some() || (convert::is_dispatch(run) && !is_watched) {
                builds.extend(self.row(run, seen_at));
            } else {
                incomplete.extend(watched.iter().filter(|query| is_within(query, run)).cloned());
            }
        }
        let newest = page.items.iter().filter_map(|run| run.created_at).max();
        Ok(Polled { builds, incomplete, more_before: oldest(&page.items).zip(newest).filter(|_| page.has_more) })
    }

    fn row(&self, run: &Run, seen_at: Instant) -> Option<Build> {
        self.readable(run, seen_at)
            .inspect_err(|_| tracing::warn!(run = run.id, "left out a run that cannot be read"))
            .ok()
    }

    /// No call finds a run by its number, so its workflow's list is read down to it.
    pub(super) async fn numbered(&self, claim: &Claim, pipeline: &str, number: u64) -> Result<Build> {
        let ((repository, file), client) = (convert::split(pipeline), self.reader(claim).await?);
        let is_it = |run: &&Run| run.run_number == number && convert::file(&run.path) == file;
        let mut id =
            client.run_page(repository, &RunFilter::default(), 1).await?.items.iter().find(is_it).map(|run| run.id);
        if id.is_none() {
            id = find_in_workflow(&client, repository, file, number).await?;
        }
        let id = id.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("{pipeline} has no run {number}")))?;
        self.fetch(claim, repository, id).await
    }
}

/// Whether the search index has caught up with the runs that were created until then. It has if it shows one that new.
async fn is_indexed(client: &Client, repository: &str, until: Option<Timestamp>) -> Result<bool> {
    let filter = RunFilter { created_since: until, ..RunFilter::default() };
    Ok(!client.run_page(repository, &filter, 1).await?.items.is_empty())
}

async fn find_in_workflow(client: &Client, repository: &str, file: &str, number: u64) -> Result<Option<u64>> {
    let filter = RunFilter { workflow: Some(file.into()), ..RunFilter::default() };
    for page in 1..=PAGES_FOR_A_NUMBER {
        let page = client.run_page(repository, &filter, page).await?;
        let found = page.items.iter().find(|run| run.run_number == number);
        if found.is_some() || !page.has_more || page.items.iter().all(|run| run.run_number < number) {
            return Ok(found.map(|run| run.id));
        }
    }
    Err(Error::new(
        ErrorKind::Rejected,
        format!("run {number} is not among the newest 5,000 of {file}; watch its commit"),
    ))
}
