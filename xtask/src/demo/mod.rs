//! `cargo xtask demo`: a short tour of kiteline on the test environment, with the real kubectl and the files of `examples/`.

mod delivery;
mod github;
mod real;
mod screen;
mod shell;
mod steps;
mod tour;

use std::path::Path;

use anyhow::{Context, Result};

pub use self::screen::Screen;
use self::shell::ENDPOINT;
pub use self::shell::{Demo, TOKEN};
use self::steps::read;
use crate::test_env::{Builder, TestEnv};

#[derive(clap::Parser)]
#[allow(rustdoc::bare_urls, reason = "the doc comments are the command's help")]
pub struct Options {
    /// Stay up afterwards, until Ctrl-C, and print what to try
    #[arg(long)]
    pub keep: bool,
    /// The provider to simulate
    #[arg(long, value_enum, default_value = "buildkite", conflicts_with = "organization")]
    provider: Simulated,
    /// Run one real build in this Buildkite organization instead, with the token in BUILDKITE_API_TOKEN
    #[arg(long, requires = "pipeline", value_name = "SLUG")]
    organization: Option<String>,
    /// The pipeline of the real build
    #[arg(long, requires = "organization", value_name = "SLUG")]
    pipeline: Option<String>,
    /// Its branch [default: the pipeline's default branch]
    #[arg(long, requires = "pipeline")]
    branch: Option<String>,
    /// Buildkite's address for the real build [default: https://api.buildkite.com]
    #[arg(long, env = ENDPOINT, hide_env_values = true, value_name = "URL")]
    endpoint: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Simulated {
    Buildkite,
    Github,
}

/// What to show, once the options have been checked: a real build, or else the tour of that provider.
pub struct Plan(Option<real::Build>, Simulated);

impl Options {
    /// `token` is the value of [`TOKEN`].
    pub fn plan(&self, token: Option<&str>) -> Result<Plan> {
        let (Some(organization), Some(pipeline)) = (&self.organization, &self.pipeline) else {
            return Ok(Plan(None, self.provider));
        };
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        let token = token.with_context(|| {
            format!(
                "a real build needs {TOKEN}: a token with read_builds, write_builds, read_pipelines and read_build_logs"
            )
        })?;
        Ok(Plan(
            Some(real::Build {
                token: token.to_owned(),
                endpoint: self.endpoint.clone(),
                organization: organization.clone(),
                pipeline: pipeline.clone(),
                branch: self.branch.clone(),
            }),
            self.provider,
        ))
    }
}

impl Plan {
    /// Fails if an object does not get where it should.
    pub async fn show(self, kiteline: &Path, screen: &mut Screen<'_>) -> Result<Demo> {
        let builder = |scenario: &str| -> Builder {
            TestEnv::builder(scenario).binary(kiteline).namespace("default").leader_election()
        };
        match (self.0, self.1) {
            (Some(build), _) => build.show(builder(""), screen).await,
            (None, Simulated::Github) => github::show(builder(github::SCENARIO), screen).await,
            (None, Simulated::Buildkite) => tour::show(builder(&read("xtask/src/demo/pipelines.yaml")?), screen).await,
        }
    }
}
