//! Whom a token acts as.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::client::Call;
use super::{Client, Error, Result};
use crate::transport::lenient::or_default;

/// A person, an organization or an app's bot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    /// Its id, which a rename does not change.
    pub id: u64,
    /// Its name. An app's ends in `[bot]`.
    #[serde(deserialize_with = "or_default")]
    pub login: String,
}

/// What GitHub tells of a token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The `actor` of the runs that it starts. None for an installation's token that came without its app.
    pub login: Option<String>,
    /// The user whose rate limit it draws on.
    pub user_id: Option<u64>,
    /// Or the installation, if the client signs in as an app.
    pub installation_id: Option<u64>,
    /// The scopes of a classic token. Other tokens do not tell what they may do.
    pub scopes: Option<Vec<String>>,
    /// When a personal token expires.
    pub expires_at: Option<Timestamp>,
}

impl Client {
    /// Whom the token acts as. It fails unless the token works.
    pub async fn whoami(&self) -> Result<Identity> {
        let as_installation =
            Call::outside_repositories("list_repositories", &["installation", "repositories"], "installation")
                .query("per_page", Some(1));
        if let Some(installation) = &self.shared.installation {
            self.fetch(&as_installation).await?;
            let login = Some(installation.login().await?);
            return Ok(Identity { login, installation_id: Some(installation.id), ..Identity::default() });
        }
        let reply = match self.fetch(&Call::outside_repositories("get_user", &["user"], "API at this address")).await {
            Err(Error::NotFound(what)) => {
                return Err(Error::NotFound(format!("{what} (that of an Enterprise Server ends in /api/v3)")));
            }
            Err(denied @ Error::AccessDenied { .. }) => {
                return match self.fetch(&as_installation).await {
                    Err(error) if !error.is_transient() => Err(denied),
                    outcome => outcome.map(|_| Identity::default()),
                };
            }
            reply => reply?,
        };
        let (user, header) = (reply.json::<User>()?, |name| reply.headers.get(name)?.to_str().ok());
        let scopes = |list: &str| list.split([',', ' ']).filter(|scope| !scope.is_empty()).map(String::from).collect();
        Ok(Identity {
            login: Some(user.login),
            user_id: Some(user.id),
            installation_id: None,
            scopes: header("x-oauth-scopes").map(scopes),
            expires_at: header("github-authentication-token-expiration").and_then(expiry),
        })
    }
}

fn expiry(text: &str) -> Option<Timestamp> {
    Timestamp::strptime("%Y-%m-%d %H:%M:%S %z", text.trim().replace("UTC", "+0000")).ok()
}

#[test]
fn an_expiry_has_a_zone_or_an_offset() {
    for text in ["2026-01-02 03:04:05 UTC", "2026-01-02 04:04:05 +0100"] {
        assert_eq!(expiry(text), Some("2026-01-02T03:04:05Z".parse().unwrap()), "{text}");
    }
}
