//! Finding runs by their stamp or their commit.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::adapter::{GitHub, Index};
use super::{convert, lists, refs};
use crate::git::{is_whole_sha, short_branch};
use crate::github::{Client, Run, RunFilter};
use crate::provider::{Build, ErrorKind, Pipeline, Result, SameBuild, Search, repository_of};
use crate::transport::Claim;

/// How far before a create, or before the last walk, a search goes back: clocks step and lists lag.
const MARGIN: SignedDuration = SignedDuration::from_mins(3);
/// How much earlier than its intent a run may be dated.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(10);
const PAGES_FOR_A_MARKER: u32 = 30;
/// A search for a reusable run reads this many pages of all runs, and then the most that a filter gives of dispatches.
const UNFILTERED_PAGES: u32 = 5;
const FILTERED_PAGES: u32 = 10;
/// How long a run that has not started is given to show its title, before that is a matter for a person.
const TITLE_PATIENCE: SignedDuration = SignedDuration::from_hours(1);

/// Shows `visit` the runs back to `since`. True unless the list was cut off after `most` pages.
async fn walk(
    client: &Client,
    (repository, filter): (&str, &RunFilter),
    (since, most): (Option<Timestamp>, u32),
    mut visit: impl FnMut(&Run) -> ControlFlow<()>,
) -> Result<bool> {
    for number in 1..=most {
        let page = client.run_page(repository, filter, number).await?;
        if page.items.iter().try_for_each(&mut visit).is_break() || !page.has_more || lists::oldest(&page.items) < since
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The same for a repository's dispatches, which may repeat.
async fn walk_dispatches(
    client: &Client,
    repository: &str,
    since: Option<Timestamp>,
    mut visit: impl FnMut(&Run) -> ControlFlow<()>,
) -> Result<()> {
    if !walk(client, (repository, &RunFilter::default()), (since, UNFILTERED_PAGES), &mut visit).await? {
        let filter = RunFilter { event: Some("workflow_dispatch".into()), ..RunFilter::default() };
        walk(client, (repository, &filter), (since, FILTERED_PAGES), visit).await?;
    }
    Ok(())
}

fn not_titled_yet(run: &Run, now: Timestamp) -> Search {
    let why = format!("{} may be its run, and shows its stamp only once it starts", run.html_url);
    let is_stuck = run.created_at.is_none_or(|at| now.duration_since(at) >= TITLE_PATIENCE);
    if is_stuck { Search::CannotTell(why) } else { Search::NotYet(why) }
}

impl GitHub {
    /// Never adopts a run by its time and actor alone: those prove nothing.
    pub(super) async fn by_marker(
        &self,
        claim: &Claim,
        pipeline: &str,
        marker: &str,
        since: Timestamp,
    ) -> Result<Search> {
        let ((repository, file), client, seen_at) =
            (convert::split(pipeline), self.reader(claim).await?, Instant::now());
        let (mut found, mut untitled, mut doubt) = (None, None, None);
        let (now, earliest) = (client.transport.now(), since.checked_sub(CLOCK_SLACK).ok());
        let visit = |run: &Run| {
            let is_since = run.created_at.is_none_or(|at| Some(at) >= earliest);
            let is_ours = self.is_own_dispatch(run) && convert::file(&run.path) == file;
            match self.stamp_on(run) {
                // The walk goes on, since an older run with this marker is the one that the other was copied from.
                Some(stamped) if stamped.stamp.marker == marker && is_ours => found = Some(run.clone()),
                Some(stamped) if stamped.stamp.marker == marker => {
                    doubt = Some(format!("{} has its marker, but is of another workflow or user", run.html_url));
                }
                None if is_ours && is_since && convert::awaits_its_title(run, now) => {
                    untitled = Some(not_titled_yet(run, now))
                }
                None if is_ours && is_since => {
                    doubt = Some(format!(
                        "{} may be its run, and shows no stamp. A workflow shows one if it declares the input kiteline \
                         and has it in its run-name",
                        run.html_url
                    ));
                }
                _ => {}
            }
            ControlFlow::Continue(())
        };
        let reach = (since.checked_sub(MARGIN).ok(), PAGES_FOR_A_MARKER);
        let is_whole = walk(&client, (repository, &RunFilter::default()), reach, visit).await?;
        Ok(match (found, untitled.or(doubt.map(Search::CannotTell))) {
            (Some(run), _) => Search::Found(Box::new(self.readable(&run, seen_at)?)),
            (None, Some(open)) => open,
            (None, None) if is_whole => Search::Nothing,
            (None, None) => Search::CannotTell("the repository's list of runs since then is too long".into()),
        })
    }

    pub(super) async fn latest(
        &self,
        claim: &Claim,
        identity: &str,
        pipeline: &str,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Search> {
        let ((repository, file), asked) = (convert::split(pipeline), Instant::now());
        let index = self.indexes.lock().entry(repository_of(pipeline)).or_default().clone();
        let mut index = index.lock().await;
        if index.walked.is_none_or(|(began, _)| began <= asked) {
            // Other namespaces may be waiting for this walk, so it must not queue behind this one's creates.
            let shared = Claim::new(claim.class(), &format!("{}/reuse", claim.tenant()));
            self.refresh(&self.reader(&shared).await?, repository, &mut index).await?;
        }
        let may_be_its_own = |run: &&Run| convert::file(&run.path) == file && !is_taken(&run.id.to_string());
        if let Some(run) = index.untitled.iter().find(may_be_its_own) {
            return Ok(not_titled_yet(run, self.client.transport.now()));
        }
        let Some((_, id)) = index.newest.get(identity).copied() else { return Ok(Search::Nothing) };
        drop(index);
        match self.fetch(claim, repository, id).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Search::Nothing),
            Ok(build) if build.stamp.is_none() => {
                Ok(Search::CannotTell(format!("{} has its stamp, and another user started it", build.url)))
            }
            build => Ok(Search::Found(build?.into())),
        }
    }

    async fn refresh(&self, client: &Client, repository: &str, index: &mut Index) -> Result<()> {
        let (began, now, since) = (Instant::now(), client.transport.now(), index.walked.map(|(_, since)| since));
        let mut untitled = Vec::new();
        let visit = |run: &Run| {
            match self.stamp_on(run) {
                Some(stamped) => {
                    let newest = index.newest.entry(stamped.stamp.identity).or_default();
                    *newest = (run.created_at.unwrap_or_default(), run.id).max(*newest);
                }
                None if convert::awaits_its_title(run, now) && self.is_own_dispatch(run) => untitled.push(run.clone()),
                None => {}
            }
            ControlFlow::Continue(())
        };
        walk_dispatches(client, repository, since, visit).await?;
        let since = lists::oldest(&untitled).map_or(now, |oldest| oldest.min(now));
        (index.untitled, index.walked) = (untitled, Some((began, since.checked_sub(MARGIN).unwrap_or_default())));
        Ok(())
    }

    pub(super) async fn same(&self, claim: &Claim, wanted: &SameBuild) -> Result<Vec<Build>> {
        let (client, seen_at, mut found) = (self.reader(claim).await?, Instant::now(), Vec::<Build>::new());
        let visit = |run: &Run| {
            let is_new = |build: &Build| found.iter().all(|other| other.reference.id != build.reference.id);
            let build = self.readable(run, seen_at).ok().filter(|build| wanted.is_met_by(build) && is_new(build));
            found.extend(build);
            if found.len() >= SameBuild::MOST { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        walk_dispatches(&client, convert::split(&wanted.pipeline).0, None, visit).await?;
        Ok(found)
    }

    /// A list that lags can only make this say no.
    pub(super) async fn has_push(
        &self,
        claim: &Claim,
        pipeline: &Pipeline,
        branch: &str,
        commit: &str,
    ) -> Result<bool> {
        if !is_whole_sha(commit) {
            return Ok(false);
        }
        let (repository, client) = (convert::split(&pipeline.name).0, self.reader(claim).await?);
        for head_sha in [None, Some(commit.to_ascii_lowercase())] {
            let page = client.run_page(repository, &RunFilter { head_sha, ..RunFilter::default() }, 1).await?;
            for run in page.items.iter().filter(|run| run.event == "push" && run.head_sha.eq_ignore_ascii_case(commit))
            {
                let build = self.complete(&client, run, Instant::now()).await?;
                if build.is_push && build.branch == short_branch(branch) {
                    return Ok(!refs::is_off_branch(&client, &build).await?);
                }
            }
        }
        Ok(false)
    }
}
