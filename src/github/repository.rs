//! A repository and its refs.

use serde::{Deserialize, Serialize};

use super::{Client, Error, Result};
use crate::transport::lenient::or_default;

/// How many tags of tags are followed.
const MAX_TAG_DEPTH: usize = 4;

/// A repository.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Repository {
    /// Its id, which neither a rename nor a transfer changes.
    pub id: u64,
    /// `owner/name`.
    #[serde(deserialize_with = "or_default")]
    pub full_name: String,
    /// Its page.
    #[serde(deserialize_with = "or_default")]
    pub html_url: String,
    /// Its default branch. A run's repository lacks it.
    pub default_branch: Option<String>,
}

impl Repository {
    /// The login of its owner.
    pub fn owner(&self) -> &str {
        self.full_name.split_once('/').unwrap_or_default().0
    }

    /// Its name, without the owner.
    pub fn name(&self) -> &str {
        self.full_name.split_once('/').unwrap_or_default().1
    }
}

/// A ref or an annotated tag.
#[derive(Clone, Deserialize)]
struct Pointer {
    object: Object,
}

#[derive(Clone, Deserialize)]
struct Object {
    #[serde(rename = "type")]
    kind: String,
    sha: String,
}

impl Client {
    /// The repository of this name, or the one that had it last.
    pub async fn repository(&self, name: &str) -> Result<Repository> {
        self.get(&self.call("get_repository", name, &[], "").needs("Metadata: read")).await
    }

    /// The commit to which a ref such as `heads/main` or `tags/v1` points. None if there is no such ref.
    pub async fn commit_of(&self, repository: &str, git_ref: &str) -> Result<Option<String>> {
        let call = |path: &[&str]| self.call("get_ref", repository, path, git_ref).needs("Contents: read");
        let path: Vec<_> = ["git", "ref"].into_iter().chain(git_ref.split('/')).collect();
        let mut object = match self.get::<Pointer>(&call(&path)).await {
            Err(Error::NotFound(_)) => return Ok(None),
            found => found?.object,
        };
        for _ in 0..MAX_TAG_DEPTH {
            if object.kind == "tag" {
                object = self.get::<Pointer>(&call(&["git", "tags", &object.sha])).await?.object;
            }
        }
        Ok(Some(object.sha))
    }

    /// Whether `commit` is in the history of `tip`, or is `tip` itself. Both are SHAs.
    pub async fn is_ancestor(&self, repository: &str, commit: &str, tip: &str) -> Result<bool> {
        #[derive(Clone, Deserialize)]
        struct Comparison {
            ahead_by: u64,
        }
        // This way round, the usual answer lists no commit and no file.
        let call = self.call("compare_commits", repository, &["compare", &format!("{tip}...{commit}")], "commits");
        match self.get::<Comparison>(&call.query("per_page", Some(1)).needs("Contents: read")).await {
            // The commit is gone, or the two have no history in common.
            Err(Error::NotFound(_)) => Ok(false),
            compared => Ok(compared?.ahead_by == 0),
        }
    }
}
