//! Which commit a watch speaks for, and which build decides whether that commit is green. No I/O.
//!
//! The newest build is not the newest commit: anybody can build an old commit again. So commits are ordered by when
//! they were last pushed, and only on a branch that no push builds by when they were first built.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::staleness::is_over;
use crate::api::BuildSource;
use crate::provider::{Build, State};

/// The builds that matter to a watch. Each number is an index into its builds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Standing {
    /// The build that makes a commit the branch's newest: that commit's last push, or else its first build.
    pub anchor: Option<usize>,
    /// That commit's newest build.
    pub head: Option<usize>,
    /// A build after the anchor that has not passed, and whose commit may be newer still. It keeps a gate shut.
    pub obstacle: Option<usize>,
    /// The last pass: going by commit from new to old, the first whose newest ended build passed or has yet to be
    /// confirmed.
    pub last_passed: Option<usize>,
    /// The anchor of that build's commit.
    pub last_passed_anchor: Option<usize>,
}

impl Standing {
    /// The build that a gate shows.
    pub fn deciding(&self) -> Option<usize> {
        self.obstacle.or(self.head)
    }

    /// What holds although the last push may be missing from `builds`. A commit that somebody chose to build could then be
    /// older than that push, or of no branch at all.
    pub fn without_chosen_commits(self, builds: &[&Build]) -> Self {
        let is_chosen = |at: Option<usize>| at.is_some_and(|at| builds[at].origin == BuildSource::Manual);
        match (is_chosen(self.anchor), is_chosen(self.last_passed_anchor)) {
            (true, _) => Self::default(),
            (false, true) => Self { last_passed: None, last_passed_anchor: None, ..self },
            (false, false) => self,
        }
    }
}

/// The builds of one commit.
struct Commit {
    first: usize,
    /// The first that is no rebuild. Without one, the commit is older than all these builds.
    first_original: Option<usize>,
    last_push: Option<usize>,
    newest: usize,
    newest_ended: Option<usize>,
}

impl Commit {
    fn anchor(&self) -> usize {
        self.last_push.or(self.first_original).unwrap_or(self.first)
    }
}

/// `builds` are in the order of their creation. `passes` tells whether a build is good enough for a gate.
/// With `by_pipeline`, the same commit in two pipelines is taken for two.
pub(super) fn standing(builds: &[&Build], by_pipeline: bool, passes: impl Fn(&Build) -> bool) -> Standing {
    let commits = newest_first(builds, by_pipeline);
    let is_green = |at: &usize| builds[*at].state == State::Unconfirmed || passes(builds[*at]);
    let Some(head) = commits.first() else {
        // A pipeline that checks nothing out never learns its commit, and then its builds are all that there is.
        let head = builds.len().checked_sub(1);
        let last_passed = (0..builds.len()).rev().filter(|at| is_over(builds[*at].state)).find(is_green);
        return Standing { anchor: head, head, obstacle: None, last_passed, last_passed_anchor: last_passed };
    };
    let anchor = head.anchor();
    let (placed, unpushed): (Vec<&Commit>, Vec<&Commit>) =
        commits.iter().partition(|commit| commit.last_push.is_some() == head.last_push.is_some());

    let of_other_commits = unpushed.iter().filter(|commit| commit.first_original.is_some()).map(|commit| commit.newest);
    let unresolved = || (anchor..builds.len()).filter(|at| !is_resolved(builds[*at]));
    let live = unresolved().filter(|at| !is_over(builds[*at].state));
    // A build that ended before its checkout may have been of the tip. It counts until a later build replaces it.
    let has_verdict = |at: &usize| !matches!(builds[*at].state, State::Canceled | State::Skipped);
    let ended = unresolved().filter(|at| is_over(builds[*at].state) && *at > head.newest).rfind(has_verdict);
    let candidates = of_other_commits.chain(live).chain(ended);
    let green = placed.iter().find(|commit| commit.newest_ended.as_ref().is_some_and(is_green));
    Standing {
        anchor: Some(anchor),
        head: Some(head.newest),
        obstacle: candidates.filter(|at| *at > anchor && !passes(builds[*at])).max(),
        last_passed: green.and_then(|commit| commit.newest_ended),
        last_passed_anchor: green.map(|commit| commit.anchor()),
    }
}

fn newest_first(builds: &[&Build], by_pipeline: bool) -> Vec<Commit> {
    let mut commits = HashMap::new();
    for (at, build) in builds.iter().enumerate().filter(|(_, build)| is_resolved(build)) {
        let key = (by_pipeline.then_some(&build.reference.pipeline), build.commit.to_ascii_lowercase());
        let commit = commits.entry(key).or_insert(Commit {
            first: at,
            first_original: None,
            last_push: None,
            newest: at,
            newest_ended: None,
        });
        commit.newest = at;
        commit.first_original = commit.first_original.or((!build.is_rebuild).then_some(at));
        commit.last_push = commit.last_push.max(build.is_push.then_some(at));
        commit.newest_ended = commit.newest_ended.max(is_over(build.state).then_some(at));
    }
    let mut commits: Vec<_> = commits.into_values().collect();
    commits.sort_by_key(|commit| Reverse((commit.last_push, commit.first_original, commit.first)));
    commits
}

fn is_resolved(build: &Build) -> bool {
    !["", "HEAD"].contains(&build.commit.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A build is three letters: what started it (`p`ush, `m`anual, `r`ebuild), its commit (`?` for HEAD), and its
    /// state (`+` passed, `-` failed, `.` running, `x` cancelled, `u` unconfirmed). Builds are numbered from 1.
    fn numbers(history: &str) -> (usize, usize) {
        let build = |word: &str| {
            let [source, commit, state] = word.as_bytes().try_into().unwrap();
            let state = match state {
                b'+' => State::Passed,
                b'-' => State::Failed,
                b'x' => State::Canceled,
                b'u' => State::Unconfirmed,
                _ => State::Running,
            };
            Build {
                is_push: source == b'p',
                is_rebuild: source == b'r',
                commit: if commit == b'?' { "HEAD".into() } else { char::from(commit).into() },
                ..Build::example(1, state)
            }
        };
        let builds: Vec<_> = history.split_whitespace().map(build).collect();
        let standing = standing(&Vec::from_iter(&builds), false, |build| build.state == State::Passed);
        let number = |at: Option<usize>| at.map_or(0, |at| at + 1);
        (number(standing.deciding()), number(standing.last_passed))
    }

    #[test]
    fn a_gate_speaks_for_the_commit_that_was_pushed_last() {
        for (case, history, deciding, last_passed) in [
            ("nothing", "", 0, 0),
            ("a red push", "pA+ pB-", 2, 1),
            ("an older commit is rebuilt", "pA+ pB- rA+", 2, 3),
            ("or built through the API", "pA+ pB- mA+", 2, 3),
            ("and fails", "pA+ pB+ rA-", 2, 2),
            ("a force push back", "pA+ pB- pA.", 3, 1),
            ("which passes", "pA+ pB+ pA+", 3, 3),
            ("the tip is rebuilt", "pA+ pB- rB+", 3, 3),
            ("a green tip fails the second time", "pA+ pB+ mB-", 3, 1),
            ("a commit that no push built fails", "pA+ mX-", 2, 1),
            ("or runs", "pA+ mX.", 2, 1),
            ("then passes, and is not handed on", "pA+ mX- rX+", 1, 1),
            ("its pass opens nothing", "pA- mX+", 1, 0),
            ("the tip's pass does not hide it", "pA+ mX- rA+", 2, 3),
            ("the next push does", "pA+ mX- pB+", 3, 3),
            ("a rebuild from before all these", "pA+ rZ-", 1, 1),
            ("a build of HEAD waits for an agent", "pA+ m?.", 2, 1),
            ("and is cancelled there", "pA+ m?x", 1, 1),
            ("or fails to check out", "pA+ m?- m?x", 2, 1),
            ("until the tip is built again", "pA+ m?- mA+", 3, 3),
            ("a pass at HEAD is of no commit", "pA- m?+", 1, 0),
            ("an unconfirmed success has to be settled", "pA+ pBu", 2, 2),
            ("no pushes: the one first built last", "mA+ mB- mA+", 2, 3),
            ("no pushes: a rebuild from before all these", "mB- rA+", 1, 2),
            ("no commit is ever resolved", "m?+ m?- m?.", 3, 1),
        ] {
            assert_eq!(numbers(history), (deciding, last_passed), "{case}");
        }
    }
}
