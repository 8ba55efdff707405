//! The ways to sign in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::{Error, Result, decode};
use crate::transport::{
    self, BoxError, Credentials, Grant, Http, RenewedToken, Settings, TokenProvider, parse_address, printable,
    read_body,
};

const DEFAULT_AUTHORITY: &str = "https://login.microsoftonline.com";
/// The id under which Entra knows Azure DevOps.
const SCOPE: &str = "499b84ac-1321-427f-aa17-267ca6975798/.default";
const MAX_REPLY: usize = 64 << 10;

/// How a client signs in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Auth {
    /// A personal access token, or a job's `System.AccessToken`.
    PersonalAccessToken(Credentials),
    /// An access token from Microsoft Entra that the caller gets itself.
    Bearer(Credentials),
    /// Access tokens from Microsoft Entra, in exchange for a federated token.
    WorkloadIdentity(WorkloadIdentity),
}

impl Auth {
    pub(super) fn credentials(self, settings: &Settings) -> Result<Credentials> {
        Ok(match self {
            Self::PersonalAccessToken(token) => token.basic(),
            Self::Bearer(token) => token,
            Self::WorkloadIdentity(identity) => {
                Credentials::from_provider("the workload identity", Arc::new(Entra::new(identity, settings)?))
            }
        })
    }
}

/// An application in Microsoft Entra that trusts the token in a file, such as a pod's service account token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkloadIdentity {
    /// The tenant's id.
    pub tenant_id: String,
    /// The application's client id.
    pub client_id: String,
    /// The federated token. It is read for each exchange, so it can be rotated.
    pub token_file: PathBuf,
    /// Entra's address. Default `https://login.microsoftonline.com`.
    pub authority_host: String,
}

impl WorkloadIdentity {
    /// An identity in the public cloud.
    pub fn new(tenant_id: impl Into<String>, client_id: impl Into<String>, token_file: impl Into<PathBuf>) -> Self {
        let (tenant_id, client_id) = (tenant_id.into(), client_id.into());
        Self { tenant_id, client_id, token_file: token_file.into(), authority_host: DEFAULT_AUTHORITY.into() }
    }

    /// What `AZURE_TENANT_ID`, `AZURE_CLIENT_ID`, `AZURE_FEDERATED_TOKEN_FILE` and `AZURE_AUTHORITY_HOST` say. Making
    /// a client fails if one of the first three is still empty by then.
    pub fn from_env() -> Self {
        let read = |name| std::env::var(name).unwrap_or_default().trim().to_owned();
        let identity = Self::new(read("AZURE_TENANT_ID"), read("AZURE_CLIENT_ID"), read("AZURE_FEDERATED_TOKEN_FILE"));
        match read("AZURE_AUTHORITY_HOST") {
            authority_host if authority_host.is_empty() => identity,
            authority_host => Self { authority_host, ..identity },
        }
    }

    fn endpoint(&self) -> Result<Url> {
        let refuse = |why: &str| Error::InvalidRequest(format!("the workload identity {why}"));
        for (is_missing, what) in [
            (self.token_file.as_os_str().is_empty(), "federated token; set AZURE_FEDERATED_TOKEN_FILE"),
            (self.tenant_id.trim().is_empty(), "tenant id; give one, or set AZURE_TENANT_ID"),
            (self.client_id.trim().is_empty(), "client id; give one, or set AZURE_CLIENT_ID"),
        ] {
            if is_missing {
                return Err(refuse(&format!("has no {what}")));
            }
        }
        let tenant = self.tenant_id.trim();
        if tenant.starts_with('.') || !tenant.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) {
            return Err(refuse("has a tenant id that is neither a GUID nor a domain"));
        }
        let authority = parse_address(&self.authority_host)?;
        Ok(parse_address(&format!("{}/{tenant}/oauth2/v2.0/token", authority.as_str().trim_end_matches('/')))?)
    }
}

struct Entra {
    identity: WorkloadIdentity,
    endpoint: Url,
    http: Http,
    timeout: Duration,
    token: RenewedToken,
}

impl Entra {
    fn new(identity: WorkloadIdentity, settings: &Settings) -> Result<Self> {
        // Shorter than the wait for a token, which leaves time to fall back on the old one.
        let timeout = settings.timeout / 2;
        let http = Http::within(timeout)?;
        Ok(Self { endpoint: identity.endpoint()?, identity, http, timeout, token: RenewedToken::default() })
    }

    async fn exchange(&self) -> std::result::Result<Grant, transport::Error> {
        use transport::Error::{Credentials, NoTokenYet};
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Answer {
            access_token: Option<String>,
            #[serde(deserialize_with = "decode::number")]
            expires_in: Option<u64>,
            error_description: Option<String>,
        }
        let file = &self.identity.token_file;
        let saved = tokio::fs::read(file).await.map_err(|why| Credentials(format!("{}: {why}", file.display())))?;
        let text = transport::lenient::decode(&saved);
        let assertion = text.trim();
        if assertion.is_empty() {
            return Err(Credentials(format!("{} is empty", file.display())));
        }
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", self.identity.client_id.trim()),
            ("scope", SCOPE),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", assertion),
        ];
        let sending = self.http.send(self.http.client().post(self.endpoint.clone()).form(&form).timeout(self.timeout));
        let mut response = sending.await.map_err(|error| transport::Error::from_http(error, &self.endpoint))?;
        let answer: Answer = serde_json::from_slice(&read_body(&mut response, MAX_REPLY).await?).unwrap_or_default();
        let status = response.status().as_u16();
        let Some(token) = answer.access_token.filter(|_| response.status().is_success()) else {
            let why = answer.error_description.unwrap_or_else(|| "no token".into()).replace(assertion, "[token]");
            let message = format!("Microsoft Entra answered {status}: {}", printable(&why));
            return Err(if matches!(status, 408 | 429 | 500..) { NoTokenYet(message) } else { Credentials(message) });
        };
        let life = Duration::from_secs(answer.expires_in.unwrap_or(300).min(86_400));
        Ok(Grant { token: token.into(), renew_after: life / 2, life })
    }
}

#[async_trait]
impl TokenProvider for Entra {
    async fn token(&self) -> std::result::Result<SecretString, BoxError> {
        self.token.get(self.exchange()).await
    }

    async fn rejected(&self) {
        self.token.forget().await;
    }
}
