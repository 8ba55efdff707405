//! Where a token comes from, and how it is sent.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncReadExt;

use super::Error;

const MAX_TOKEN_BYTES: usize = 16 << 10;

/// Any error of a [`TokenProvider`]. Its text is shown to users, so it must not hold the token.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A source of tokens, such as a vault. Implement it with the `async_trait` attribute.
#[async_trait]
pub trait TokenProvider: Send + Sync {
    /// The token to use now. It is asked for before every request, so cache what is costly to get.
    async fn token(&self) -> Result<SecretString, BoxError>;

    /// The provider has refused the token: forget it. The request is repeated if the next one differs.
    async fn rejected(&self) {}
}

/// A token's source. Whitespace and a byte order mark around the token are dropped.
#[derive(Clone)]
pub struct Credentials {
    /// What errors call the token.
    name: Arc<str>,
    source: Source,
    basic: bool,
}

#[derive(Clone)]
enum Source {
    Fixed(SecretString),
    Env(String),
    File(PathBuf),
    Provider(Arc<dyn TokenProvider>),
}

impl Credentials {
    /// A token that never changes.
    pub fn fixed(token: impl Into<String>) -> Self {
        Self::new("the token".into(), Source::Fixed(token.into().into()))
    }

    /// The token in an environment variable.
    pub fn from_env(variable: impl Into<String>) -> Self {
        let variable = variable.into();
        Self::new(format!("the token in the variable {variable}"), Source::Env(variable))
    }

    /// The token in a file, which is read for each request and so can be rotated.
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::new(format!("the token in the file {}", path.display()), Source::File(path))
    }

    /// Tokens from the caller's own source. `origin` completes "the token in …" in errors, such as `Secret ci`.
    pub fn from_provider(origin: &str, provider: Arc<dyn TokenProvider>) -> Self {
        Self::new(format!("the token in {origin}"), Source::Provider(provider))
    }

    /// Sends the token as the password of HTTP Basic authentication, with no user, and not as a bearer token.
    #[must_use]
    pub(crate) fn basic(self) -> Self {
        Self { basic: true, ..self }
    }

    fn new(name: String, source: Source) -> Self {
        Self { name: name.into(), source, basic: false }
    }

    /// Refuses at once a token that can be seen to be unusable without waiting for anything.
    pub(super) fn check(&self) -> Result<(), Error> {
        match &self.source {
            Source::Fixed(token) => self.prepare(Ok(token.clone())).map(drop),
            Source::Env(variable) => self.prepare(read_env(variable)).map(drop),
            Source::File(_) | Source::Provider(_) => Ok(()),
        }
    }

    pub(super) async fn load(&self, timeout: std::time::Duration) -> Result<Token, Error> {
        let read = async {
            match &self.source {
                Source::Fixed(token) => Ok(token.clone()),
                Source::Env(variable) => read_env(variable),
                Source::File(path) => read_file(path).await,
                Source::Provider(provider) => provider.token().await,
            }
        };
        let read = tokio::time::timeout(timeout, read).await;
        self.prepare(read.unwrap_or_else(|_| Err(format!("no answer within {timeout:?}").into())))
    }

    /// Tells the source that `refused` is no good, and says whether it now has another token.
    pub(super) async fn renew(&self, refused: &Token, timeout: std::time::Duration) -> bool {
        if let Source::Provider(provider) = &self.source
            && tokio::time::timeout(timeout, provider.rejected()).await.is_err()
        {
            return false;
        }
        self.load(timeout).await.is_ok_and(|token| token.header != refused.header)
    }

    fn prepare(&self, read: Result<SecretString, BoxError>) -> Result<Token, Error> {
        let refuse = |why: &str| Error::Credentials(format!("{} {why}", self.name));
        let raw = read.map_err(|cause| refuse(&format!("cannot be read: {cause}")))?;
        let token = clean(raw.expose_secret()).map_err(refuse)?;
        let (scheme, sent) =
            if self.basic { ("Basic", BASE64_STANDARD.encode(format!(":{token}"))) } else { ("Bearer", token.into()) };
        let mut header = HeaderValue::try_from(format!("{scheme} {sent}")).map_err(|_| refuse("cannot be sent"))?;
        header.set_sensitive(true);
        Ok(Token { header, spellings: [token.into(), sent.into()] })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credentials").field(&self.name).finish()
    }
}

/// A token that is ready to send.
pub(super) struct Token {
    pub header: HeaderValue,
    spellings: [SecretString; 2],
}

impl Token {
    /// Some servers and proxies quote the request in their errors.
    pub fn redact(&self, text: &str) -> String {
        // Something this short is no secret, and replacing it would garble ordinary words.
        let secrets = self.spellings.iter().map(ExposeSecret::expose_secret).filter(|secret| secret.len() >= 8);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[token]"))
    }
}

fn read_env(variable: &str) -> Result<SecretString, BoxError> {
    let value = std::env::var_os(variable).ok_or("the variable is not set")?;
    Ok(value.to_string_lossy().as_ref().into())
}

async fn read_file(path: &std::path::Path) -> Result<SecretString, BoxError> {
    let mut bytes = Vec::new();
    tokio::fs::File::open(path).await?.take(2 * MAX_TOKEN_BYTES as u64).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).as_ref().into())
}

fn clean(raw: &str) -> Result<&str, &'static str> {
    let token = raw.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if token.is_empty() {
        Err("is empty")
    } else if token.len() > MAX_TOKEN_BYTES {
        Err("is longer than 16 KiB; store the token alone")
    } else if token.contains('\0') {
        Err("seems to be UTF-16; save it as UTF-8")
    } else if token.contains(char::is_whitespace) {
        Err("has a space or line break inside; store the token alone")
    } else if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err("has characters that no token has; copy it again")
    } else {
        Ok(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_token_as_people_save_it_or_says_what_is_wrong() {
        for (raw, want) in [
            ("abc", Ok("abc")),
            ("\u{feff} abc\r\n", Ok("abc")),
            (" \n", Err("empty")),
            ("Bearer abc", Err("space")),
            ("abc\ndef", Err("line break")),
            ("\u{fffd}\u{fffd}a\0b\0", Err("UTF-16")),
            ("“abc”", Err("characters")),
            (&"a".repeat(20_000), Err("longer")),
        ] {
            match (clean(raw), want) {
                (Err(why), Err(word)) => assert!(why.contains(word), "{why}"),
                (got, want) => assert_eq!(got, want),
            }
        }
    }

    #[test]
    fn basic_has_an_empty_user_and_both_spellings_are_redacted() {
        let token = Credentials::fixed("").basic().prepare(Ok("personal-token".into())).unwrap();
        assert_eq!(token.header, "Basic OnBlcnNvbmFsLXRva2Vu");
        assert_eq!(token.redact("personal-token, OnBlcnNvbmFsLXRva2Vu"), "[token], [token]");
        assert!(!format!("{:?}", Credentials::fixed("personal-token")).contains("personal"));
    }
}
