//! The providers that kiteline knows. This is the one place where a provider is added: give [`ProviderKind`] a variant,
//! and the compiler names each match below that needs an arm. `docs/adding-a-provider.md` has the other steps.

use std::sync::Arc;

use strum::VariantArray;

use super::Provider;
use super::azure::AzureDevOps;
use super::buildkite::Buildkite;
use super::github::{GitHub, glob_without_owner, short_glob};
use crate::api::{ConnectionSpec, SecretKeyRef, WorkloadIdentity};
use crate::transport::{Credentials, Settings};
use crate::{azure, buildkite, github};

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub(crate) enum ProviderKind {
    Buildkite,
    AzureDevOps,
    GitHub,
}

/// What is known of a provider without asking it.
pub(crate) struct Profile {
    /// Its field in a connection's spec, and the first word of an account's name. It is stored, so it never changes.
    pub name: &'static str,
    /// The API address of its hosted service.
    pub public_url: &'static str,
    /// Whether an account is one project of an organization, and not the whole organization.
    pub has_projects: bool,
    /// The environment variables in which commands look for a person's own token and API address.
    pub token_variable: &'static str,
    pub url_variable: &'static str,
}

impl ProviderKind {
    pub const fn profile(self) -> Profile {
        match self {
            Self::Buildkite => Profile {
                name: "buildkite",
                public_url: buildkite::DEFAULT_URL,
                has_projects: false,
                token_variable: "BUILDKITE_API_TOKEN",
                url_variable: "BUILDKITE_REST_API_ENDPOINT",
            },
            Self::AzureDevOps => Profile {
                name: "azureDevOps",
                public_url: azure::DEFAULT_URL,
                has_projects: true,
                token_variable: "AZURE_DEVOPS_EXT_PAT",
                url_variable: "AZURE_DEVOPS_URL",
            },
            Self::GitHub => Profile {
                name: "github",
                public_url: github::DEFAULT_URL,
                has_projects: false,
                token_variable: "GH_TOKEN",
                url_variable: "GITHUB_API_URL",
            },
        }
    }

    /// The API address that a value of [`Profile::url_variable`] stands for; without one, the public address.
    pub fn api_url(self, value: Option<&str>) -> String {
        let url = value.and_then(|value| match self {
            // Buildkite's own tools take the address without `/v2`, but people write it both ways.
            Self::Buildkite => {
                let origin = value.trim().trim_end_matches('/').trim_end_matches("/v2");
                (!origin.is_empty()).then(|| format!("{origin}/v2"))
            }
            Self::AzureDevOps | Self::GitHub => Some(value.into()),
        });
        url.unwrap_or_else(|| self.profile().public_url.into())
    }

    /// The organization as a build's URL spells it, for a provider that tells upper case from lower.
    fn organization_in(self, build_url: &str) -> Option<String> {
        match self {
            Self::Buildkite => buildkite::BuildKey::from_url(build_url).map(|(organization, _)| organization),
            Self::AzureDevOps | Self::GitHub => None,
        }
    }

    /// The account in this provider's field of `spec`, if that is set, and the Secret that holds its token.
    fn account_in(self, spec: &ConnectionSpec) -> Option<(Destination, Option<SecretKeyRef>)> {
        match self {
            Self::Buildkite => spec.buildkite.as_ref().map(|account| {
                (
                    Destination::new(self, &account.url, &account.organization, None),
                    Some(account.token_secret_ref.clone()),
                )
            }),
            Self::AzureDevOps => spec.azure_dev_ops.as_ref().map(|account| {
                let project = Destination::new(self, &account.url, &account.organization, Some(&account.project));
                let identity = account.workload_identity.clone();
                (Destination { identity, ..project }, account.token_secret_ref.clone())
            }),
            Self::GitHub => spec.github.as_ref().map(|account| {
                let owner = Destination::new(self, &account.url, &account.owner, None);
                let Some(app) = &account.app else { return (owner, account.token_secret_ref.clone()) };
                let mut secret = app.private_key_secret_ref.clone();
                secret.key.get_or_insert_with(|| "privateKey".into());
                (Destination { app: Some((app.id, app.installation_id)), ..owner }, Some(secret))
            }),
        }
    }
}

/// One account at one provider: where a connection or a command points.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Destination {
    pub kind: ProviderKind,
    pub url: String,
    pub organization: String,
    /// See [`Profile::has_projects`].
    pub project: Option<String>,
    /// Set if it signs in as the operator, not with a token.
    pub identity: Option<WorkloadIdentity>,
    /// A GraphQL API to use as well. None unless the caller sets it, having checked that the token may go there.
    pub graphql_url: Option<String>,
    /// The ids of an app and of its installation, if it signs in as one. Its Secret then holds the app's key.
    pub app: Option<(u64, u64)>,
}

impl Destination {
    /// An account that signs in with a token.
    pub fn new(kind: ProviderKind, url: &str, organization: &str, project: Option<&str>) -> Self {
        let project = project.map(String::from);
        Self {
            kind,
            url: url.into(),
            organization: organization.into(),
            project,
            identity: None,
            graphql_url: None,
            app: None,
        }
    }

    /// Where a connection points. Fails unless its spec names exactly one provider.
    pub fn of(spec: &ConnectionSpec) -> Result<Self, String> {
        let mut accounts = ProviderKind::VARIANTS.iter().filter_map(|kind| kind.account_in(spec));
        let (Some((only, _)), None) = (accounts.next(), accounts.next()) else {
            let fields = ProviderKind::VARIANTS.iter().map(|kind| format!("spec.{}", kind.profile().name));
            return Err(format!("set exactly one of {}", fields.collect::<Vec<_>>().join(", ")));
        };
        Ok(only)
    }

    /// One name for all spellings of this account. Statuses and the memory store it, so its form never changes.
    pub fn name(&self) -> String {
        let url = url::Url::parse(&self.url).map_or_else(|_| self.url.clone(), String::from);
        let (provider, organization) = (self.kind.profile().name, self.organization.to_lowercase());
        let project = self.project.as_ref().map(|project| format!("/{}", project.to_lowercase())).unwrap_or_default();
        format!("{provider} {} {organization}{project}", url.trim_end_matches('/'))
    }

    /// Reads a [`Self::name`] back, such as the one in `status.current.account`.
    pub fn from_name(name: &str) -> Option<Self> {
        let (provider, rest) = name.split_once(' ')?;
        let (url, account) = rest.split_once(' ')?;
        let kind = *ProviderKind::VARIANTS.iter().find(|kind| kind.profile().name == provider)?;
        let (organization, project) = match kind.profile().has_projects {
            true => account.split_once('/').map(|(organization, project)| (organization, Some(project.trim())))?,
            false => (account, None),
        };
        Some(Self::new(kind, url, organization.trim(), project))
    }

    /// Restores the capitals of the organization, which a [`Self::name`] has lost, from the URL of one of its builds.
    pub fn spelled_as_in(self, build_url: &str) -> Self {
        match self.kind.organization_in(build_url) {
            Some(organization) if organization.eq_ignore_ascii_case(&self.organization) => {
                Self { organization, ..self }
            }
            _ => self,
        }
    }

    /// A glob of pipelines as a person has typed it, in the form that matches their canonical names.
    pub fn pipeline_glob(&self, typed: &str) -> String {
        match self.kind {
            ProviderKind::Buildkite | ProviderKind::AzureDevOps => typed.into(),
            ProviderKind::GitHub => short_glob(&self.organization, typed),
        }
    }

    /// What else such a glob may have been meant as.
    pub fn other_reading(&self, typed: &str) -> Option<String> {
        match self.kind {
            ProviderKind::Buildkite | ProviderKind::AzureDevOps => None,
            ProviderKind::GitHub => glob_without_owner(&self.organization, typed),
        }
    }

    /// Makes the client and its adapter, and sends nothing. The caller has checked that the credentials may go to this
    /// address. With an `identity`, `token` is unused.
    pub fn connect(&self, token: Credentials, settings: Settings) -> Result<Arc<dyn Provider>, String> {
        Ok(match self.kind {
            ProviderKind::Buildkite => {
                let graphql_url = self.graphql_url.as_deref();
                Arc::new(Buildkite::connect(&self.url, graphql_url, &self.organization, token, settings)?)
            }
            ProviderKind::AzureDevOps => {
                let (project, identity) = (self.project.as_deref().unwrap_or_default(), self.identity.clone());
                Arc::new(AzureDevOps::connect(&self.url, &self.organization, project, identity, token, settings)?)
            }
            ProviderKind::GitHub => {
                Arc::new(GitHub::connect(&self.url, &self.organization, self.app, token, settings)?)
            }
        })
    }
}

impl ConnectionSpec {
    /// The address of the account's GraphQL API, if it has one, and that of the hosted service. A token for another
    /// `url` is never sent to the hosted service unasked.
    pub(crate) fn graphql_urls(&self) -> Option<(&str, &'static str)> {
        let (account, public) = (self.buildkite.as_ref()?, buildkite::DEFAULT_GRAPHQL_URL);
        let rest = url::Url::parse(account.url.trim_end_matches('/'));
        let default = rest.is_ok_and(|url| url.as_str() == buildkite::DEFAULT_URL).then_some(public);
        Some((account.graphql_url.as_deref().or(default)?, public))
    }

    /// The Secret that holds the token. None for an account that signs in without one.
    pub(crate) fn token_secret(&self) -> Option<SecretKeyRef> {
        ProviderKind::VARIANTS.iter().find_map(|kind| kind.account_in(self)?.1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(json: Value) -> ConnectionSpec {
        serde_json::from_value(json).unwrap()
    }

    /// The least that a connection to this provider says, and the stored name of that account.
    fn example(kind: ProviderKind) -> (Value, &'static str) {
        match kind {
            ProviderKind::Buildkite => (
                json!({"organization": "Acme", "tokenSecretRef": {"name": "ci"}}),
                "buildkite https://api.buildkite.com/v2 acme",
            ),
            ProviderKind::AzureDevOps => (
                json!({"organization": "Acme", "project": "Web Shop", "tokenSecretRef": {"name": "ci"}}),
                "azureDevOps https://dev.azure.com acme/web shop",
            ),
            ProviderKind::GitHub => {
                (json!({"owner": "Acme", "tokenSecretRef": {"name": "ci"}}), "github https://api.github.com acme")
            }
        }
    }

    #[test]
    fn each_provider_is_read_from_its_field_and_keeps_its_stored_name() {
        for &kind in ProviderKind::VARIANTS {
            let ((account, name), profile) = (example(kind), kind.profile());
            let spec = spec(json!({profile.name: account}));
            let destination = Destination::of(&spec).unwrap();
            assert_eq!((destination.kind, &*destination.url), (kind, profile.public_url));
            assert_eq!(destination.name(), name);
            assert_eq!(spec.token_secret().unwrap().name, "ci");

            let read_back = Destination::from_name(name).unwrap();
            assert_eq!((read_back.kind, read_back.project.is_some()), (kind, profile.has_projects));
            assert_eq!(read_back.name(), name);
            assert!(read_back.connect(Credentials::fixed("token"), Settings::default()).is_ok());
        }
    }

    #[test]
    fn a_connection_has_exactly_one_provider() {
        let all = ProviderKind::VARIANTS.iter().map(|kind| (kind.profile().name, example(*kind).0)).collect();
        for json in [json!({}), all] {
            let refusal = Destination::of(&spec(json)).unwrap_err();
            assert!(
                refusal.starts_with("set exactly one of spec.buildkite, spec.azureDevOps, spec.github"),
                "{refusal}"
            );
        }
    }

    #[test]
    fn a_glob_of_workflows_may_have_the_owner_and_the_folder() {
        let account = Destination::new(ProviderKind::GitHub, "https://ci.test", "acme", None);
        for typed in ["web/*", "Acme/web/*", "web/.github/workflows/*", " acme/web/.github/workflows/*\n"] {
            assert_eq!(account.pipeline_glob(typed), "web/*", "{typed}");
        }
        for typed in ["*", "acme/*", "other/web/*", "{web/a.yml,api/b.yml}"] {
            assert_eq!(account.pipeline_glob(typed), typed);
        }
        for (typed, want) in [
            ("Acme/*", Some("*/*")),
            ("acme/web", Some("web/*")),
            ("{acme/web/a.yml,acme/api/.github/workflows/b.yml}", Some("{web/a.yml,api/b.yml}")),
            ("acme/deploy.yml", None),
            ("acme/acme/*", None),
            ("web/*", None),
        ] {
            assert_eq!(account.other_reading(typed).as_deref(), want, "{typed}");
        }
    }

    #[test]
    fn a_build_lends_an_account_its_capitals_and_nothing_else() {
        let account = |organization| Destination::new(ProviderKind::Buildkite, "https://ci.test", organization, None);
        for (organization, want) in [("Acme", "Acme"), ("other", "acme")] {
            let url = format!("https://buildkite.com/{organization}/web/builds/1");
            assert_eq!(account("acme").spelled_as_in(&url), account(want));
        }
    }
}
