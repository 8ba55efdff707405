//! Flags that several commands share.

use super::input::pair;

/// What `run` and `bk build create` say about a new build, besides its pipeline.
#[derive(clap::Args)]
pub(super) struct WhatToBuild {
    /// The branch [default: the pipeline's]
    #[arg(long, short)]
    pub branch: Option<String>,
    /// The commit [default: HEAD]
    #[arg(long, short)]
    pub commit: Option<String>,
    /// The build's title
    #[arg(long, short)]
    pub message: Option<String>,
    /// A variable for every job; may be repeated. Whoever can see the build can read it
    #[arg(long, short, value_name = "KEY=VALUE", value_parser = pair)]
    pub env: Vec<(String, String)>,
    /// Meta-data to start with; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub meta_data: Vec<(String, String)>,
}
