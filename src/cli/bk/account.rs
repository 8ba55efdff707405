//! Which organization to talk to, and how.

use std::path::PathBuf;

use crate::api::Span;
use crate::buildkite::{Client, Config};
use crate::cli::account::{BUILDKITE_ENDPOINT, BUILDKITE_TOKEN, buildkite_url};
use crate::cli::input::variable;
use crate::cli::output::usage;
use crate::transport::Credentials;

const ORGANIZATION: &str = "BUILDKITE_ORGANIZATION_SLUG";

#[derive(clap::Args)]
#[command(next_help_heading = "Buildkite")]
pub(super) struct Account {
    /// The organization's slug. A build's URL brings its own
    #[arg(long, global = true, env = ORGANIZATION, hide_env_values = true, value_name = "SLUG", alias = "org")]
    organization: Option<String>,
    /// The API's address, without /v2 [default: https://api.buildkite.com]
    #[arg(long, global = true, env = BUILDKITE_ENDPOINT, hide_env_values = true, value_name = "URL")]
    endpoint: Option<String>,
    /// Read the API token from this file, not from BUILDKITE_API_TOKEN
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long one request may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s")]
    request_timeout: Span,
    /// How often to repeat a failed request, where that is safe
    #[arg(long, global = true, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// The most requests to send in a minute [default: 90% of what Buildkite grants]
    #[arg(long, global = true, value_name = "N")]
    requests_per_minute: Option<u32>,
}

impl Account {
    pub(super) fn client(&self) -> anyhow::Result<Client> {
        self.client_with(None, Config::default())
    }

    /// A client for `organization`, or else for the one of the flag or variable.
    pub(super) fn client_with(&self, organization: Option<&str>, mut config: Config) -> anyhow::Result<Client> {
        let organization = organization.or(self.organization.as_deref()).filter(|slug| !slug.trim().is_empty());
        let organization = organization
            .ok_or_else(|| usage(format!("name the organization: set {ORGANIZATION} or --organization")))?;
        let credentials = match &self.token_file {
            Some(path) => Credentials::from_file(path),
            None if variable(BUILDKITE_TOKEN).is_some() => Credentials::from_env(BUILDKITE_TOKEN),
            None => return Err(usage(format!("there is no API token: set {BUILDKITE_TOKEN} or --token-file"))),
        };
        config.url = buildkite_url(self.endpoint.as_deref());
        config.transport.timeout = self.request_timeout.0;
        config.transport.retries = self.retries;
        config.transport.requests_per_minute = self.requests_per_minute;
        Client::with_config(organization, credentials, config).map_err(usage)
    }
}
