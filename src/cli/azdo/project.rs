//! Which project to talk to, and how.

use crate::azure::{Auth, Client, Config};
use crate::cli::account::{AZURE_TOKEN, AZURE_URL, azure_project};
use crate::cli::input::variable;
use crate::cli::output::usage;
use crate::transport::Credentials;

#[derive(clap::Args)]
pub(super) struct Project {
    /// The project. The organization defaults to AZURE_DEVOPS_ORGANIZATION; the token is AZURE_DEVOPS_EXT_PAT
    #[arg(value_name = "[ORGANIZATION/]PROJECT")]
    project: String,
    /// The address before the organization, such as https://server.example/tfs [default: https://dev.azure.com]
    #[arg(long, env = AZURE_URL, hide_env_values = true)]
    url: Option<String>,
}

impl Project {
    pub(super) fn client(&self) -> anyhow::Result<Client> {
        let (organization, project) = azure_project(&self.project).map_err(usage)?;
        if variable(AZURE_TOKEN).is_none() {
            return Err(usage(format!("there is no token: set {AZURE_TOKEN} to a personal access token")));
        }
        let mut config = Config::default();
        if let Some(url) = self.url.as_ref().filter(|url| !url.trim().is_empty()) {
            config.url.clone_from(url);
        }
        let auth = Auth::PersonalAccessToken(Credentials::from_env(AZURE_TOKEN));
        Client::with_config(&organization, project, auth, config).map_err(usage)
    }
}
