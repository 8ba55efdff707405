//! The ways to sign in.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use futures::TryFutureExt;
use jiff::Timestamp;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::Result;
use super::dialect::GitHubDialect;
use crate::transport::{
    self, BoxError, Claim, Class, Credentials, Grant, RenewedToken, Request, Settings, TokenProvider, Transport,
    lenient,
};

/// How long before its end a token is replaced. Not sooner, since each new token pays for every page again.
const RENEW_BEFORE: Duration = Duration::from_secs(300);
/// GitHub's tokens last an hour. One that seems to have ended already is used for a moment all the same.
const LIVES: RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(3600);

/// How a client signs in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Auth {
    /// A personal access token of either kind, or an installation's token that the caller gets itself.
    Token(Credentials),
    /// As an installation of a GitHub App. The client gets its tokens and renews them.
    App(App),
}

/// One installation of a GitHub App.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct App {
    /// The app's id or its client id.
    pub id: String,
    /// The installation's id.
    pub installation_id: u64,
    /// The app's private key, in PEM. It is read for each new token, so it can be rotated.
    pub private_key: Credentials,
}

impl App {
    /// This installation of the app with this id or client id.
    pub fn new(id: impl Into<String>, installation_id: u64, private_key: Credentials) -> Self {
        Self { id: id.into(), installation_id, private_key }
    }
}

/// Its tokens are JSON Web Tokens, which are good only for calls about the app itself.
#[async_trait]
impl TokenProvider for App {
    async fn token(&self) -> std::result::Result<SecretString, BoxError> {
        let key = read_key(&lenient::decode(self.private_key.read().await?.expose_secret()))
            .ok_or("it is no RSA key in PEM; store the whole .pem file that GitHub made for the app")?;
        // GitHub refuses a time of issue in its future, and an end more than ten minutes ahead.
        let now = Timestamp::now().as_second();
        let parts =
            [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": self.id.trim(), "iat": now - 60, "exp": now + 480})];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| "it cannot sign")?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
    }

    async fn rejected(&self) {
        self.private_key.rejected().await;
    }
}

/// PKCS#1, as GitHub makes it, or PKCS#8. Its line breaks may have become spaces or `\n` on the way into a variable.
fn read_key(pem: &str) -> Option<RsaKeyPair> {
    let body = pem.split("-----").nth(2)?.replace("\\r", "").replace("\\n", "");
    let der = BASE64_STANDARD.decode(body.split_whitespace().collect::<String>()).ok()?;
    RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).ok()
}

/// Gets and renews the tokens of one installation.
pub(super) struct Installation {
    pub id: u64,
    /// Signs in as the app itself.
    as_app: Transport,
    token: RenewedToken,
}

impl Installation {
    pub fn new(app: App, url: &str, settings: &Settings) -> Result<Self> {
        // One short attempt, which leaves time to fall back on the old token.
        let settings = Settings { timeout: settings.timeout / 3, retries: 0, ..Settings::default() };
        let (id, key) = (app.installation_id, Credentials::from_provider("the app's private key", Arc::new(app)));
        Ok(Self {
            id,
            as_app: Transport::new(url, key, GitHubDialect::default(), settings)?,
            token: RenewedToken::default(),
        })
    }

    /// The login under which the app acts.
    pub async fn login(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Described {
            slug: String,
        }
        let request = Request::get("get_app", self.as_app.url(["app"])?);
        Ok(format!("{}[bot]", self.as_app.send(request, claim()).await?.json::<Described>()?.slug))
    }

    async fn exchange(&self) -> std::result::Result<Grant, transport::Error> {
        #[derive(Deserialize)]
        struct Granted {
            token: String,
            expires_at: Timestamp,
        }
        let url = self.as_app.url(["app", "installations", &self.id.to_string(), "access_tokens"])?;
        let granted: Granted =
            self.as_app.send(Request::new("create_token", Method::POST, url), claim()).await?.json()?;
        let life = Duration::try_from(granted.expires_at.duration_since(self.as_app.now())).unwrap_or_default();
        let life = life.clamp(*LIVES.start(), *LIVES.end());
        Ok(Grant { token: granted.token.into(), renew_after: life - RENEW_BEFORE.min(life / 2), life })
    }

    fn explain(&self, error: transport::Error) -> transport::Error {
        transport::Error::Credentials(match error.status() {
            Some(401) => format!("{error}; check the app's id, its private key and this machine's clock"),
            Some(404) => format!("the app has no installation {}; check the installation's id", self.id),
            _ => return error,
        })
    }
}

fn claim() -> Claim {
    Claim::new(Class::Create, "")
}

#[async_trait]
impl TokenProvider for Installation {
    async fn token(&self) -> std::result::Result<SecretString, BoxError> {
        self.token.get(self.exchange().map_err(|error| self.explain(error))).await
    }

    async fn rejected(&self) {
        self.token.forget().await;
    }
}
