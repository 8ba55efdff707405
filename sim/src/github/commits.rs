//! The comparison of two commits, given by their SHAs.

use serde_json::{Value, json};

use super::{
    params::find_repository,
    replies::{node_id, not_found},
    repositories,
};
use crate::{
    front::{Context, Outcome, ok},
    text::sha1,
};

pub(super) fn compare(cx: &mut Context) -> Outcome {
    let (world, index, asked) = (&*cx.world, find_repository(cx)?, cx.captures.get("commits").unwrap_or_default());
    let (base, head) = asked.split_once("...").ok_or_else(not_found)?;
    let (of_base, of_head): (Vec<_>, Vec<_>) = (world.history(base).collect(), world.history(head).collect());
    // GitHub answers 404 if they have no common ancestor.
    let common = |(ahead, commit): (usize, &&str)| Some((ahead, of_base.iter().position(|its| its == commit)?));
    let (ahead, behind) = of_head.iter().enumerate().find_map(common).ok_or_else(not_found)?;
    let status = match (ahead, behind) {
        (0, 0) => "identical",
        (0, _) => "behind",
        (_, 0) => "ahead",
        _ => "diverged",
    };
    let (url, web) = (repositories::url(world, index), world.repositories[index].web_url());
    let commit = |sha: &str| commit(&url, &web, sha);
    let most = cx.request.param("per_page").and_then(|size| size.parse().ok()).unwrap_or(250);
    let page = format!("{web}/compare/{asked}");
    ok(json!({
        "url": format!("{url}/compare/{asked}"), "html_url": page, "permalink_url": page,
        "diff_url": format!("{page}.diff"), "patch_url": format!("{page}.patch"),
        "base_commit": commit(base), "merge_base_commit": commit(of_head[ahead]),
        "status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead,
        "commits": of_head[..ahead].iter().rev().take(most).map(|sha| commit(sha)).collect::<Vec<_>>(), "files": [],
    }))
}

fn commit(url: &str, web: &str, sha: &str) -> Value {
    let tree = sha1(format!("tree of {sha}"));
    json!({
        "sha": sha, "node_id": node_id("C", sha), "url": format!("{url}/commits/{sha}"),
        "html_url": format!("{web}/commit/{sha}"), "comments_url": format!("{url}/commits/{sha}/comments"),
        "author": null, "committer": null, "parents": [],
        "commit": {
            "url": format!("{url}/git/commits/{sha}"), "author": null, "committer": null, "message": "A change",
            "comment_count": 0, "tree": {"sha": tree, "url": format!("{url}/git/trees/{tree}")},
        },
    })
}
