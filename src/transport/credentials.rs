//! Where a token comes from, and how it is sent.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use tokio::io::AsyncReadExt;

use super::Error;
use super::lenient::decode;

const MAX_TOKEN_BYTES: usize = 16 << 10;

/// Any error of a [`TokenProvider`]. Its text is shown to users, so it must not hold the token.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A source of tokens, such as a vault. Implement it with the `async_trait` attribute.
#[async_trait]
pub trait TokenProvider: Send + Sync {
    /// The token to use now. It is asked for before every request, so cache what is costly to get.
    ///
    /// A source that is only down for now returns [`Error::NoTokenYet`]. Any other error reads as a token that is wrong.
    async fn token(&self) -> Result<SecretString, BoxError>;

    /// The provider has refused the token: forget it. The request is repeated if the next one differs.
    async fn rejected(&self) {}
}

/// A token's source. Whitespace around the token is dropped, and a byte order mark before it says how it is encoded.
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
            Source::Fixed(token) => self.prepare(Ok(bytes_of(token))).map(drop),
            Source::Env(variable) => self.prepare(read_env(variable)).map(drop),
            Source::File(_) | Source::Provider(_) => Ok(()),
        }
    }

    /// The secret as it is stored. A private key is read this way, since it is not sent itself.
    pub(crate) async fn read(&self) -> Result<SecretSlice<u8>, BoxError> {
        match &self.source {
            Source::Fixed(token) => Ok(bytes_of(token)),
            Source::Env(variable) => read_env(variable),
            Source::File(path) => read_file(path).await,
            Source::Provider(provider) => provider.token().await.map(|token| bytes_of(&token)),
        }
    }

    /// Tells the source that its secret was refused.
    pub(crate) async fn rejected(&self) {
        if let Source::Provider(provider) = &self.source {
            provider.rejected().await;
        }
    }

    pub(super) async fn load(&self, timeout: std::time::Duration) -> Result<Token, Error> {
        let not_yet = |cause: &dyn fmt::Display| Error::NoTokenYet(format!("{} is not available: {cause}", self.name));
        match tokio::time::timeout(timeout, self.read()).await {
            Err(_) => Err(not_yet(&format_args!("no answer within {timeout:?}"))),
            Ok(Err(cause)) if cause.downcast_ref().is_some_and(Error::is_transient) => Err(not_yet(&cause)),
            Ok(read) => self.prepare(read),
        }
    }

    /// Tells the source that `refused` is no good, and says whether to try again: the source has another token, or is
    /// down, so that the refusal may only be that of a token which has run out.
    pub(super) async fn renew(&self, refused: &Token, timeout: std::time::Duration) -> bool {
        if tokio::time::timeout(timeout, self.rejected()).await.is_err() {
            return false;
        }
        self.load(timeout).await.map_or_else(|error| error.is_transient(), |token| token.header != refused.header)
    }

    fn prepare(&self, read: Result<SecretSlice<u8>, BoxError>) -> Result<Token, Error> {
        let refuse = |why: &str| Error::Credentials(format!("{} {why}", self.name));
        let raw = read.map_err(|cause| refuse(&format!("cannot be read: {cause}")))?;
        let text = decode(raw.expose_secret());
        let token = clean(&text).map_err(refuse)?;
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

fn bytes_of(token: &SecretString) -> SecretSlice<u8> {
    token.expose_secret().as_bytes().to_vec().into()
}

fn read_env(variable: &str) -> Result<SecretSlice<u8>, BoxError> {
    Ok(std::env::var_os(variable).ok_or("the variable is not set")?.into_encoded_bytes().into())
}

async fn read_file(path: &std::path::Path) -> Result<SecretSlice<u8>, BoxError> {
    let mut bytes = Vec::new();
    // Enough to see that a token is too long, even at two bytes to a character.
    tokio::fs::File::open(path).await?.take(4 * MAX_TOKEN_BYTES as u64).read_to_end(&mut bytes).await?;
    Ok(bytes.into())
}

fn clean(raw: &str) -> Result<&str, &'static str> {
    let token = raw.trim();
    if token.is_empty() {
        Err("is empty")
    } else if token.len() > MAX_TOKEN_BYTES {
        Err("is longer than 16 KiB; store the token alone")
    } else if token.contains(char::is_whitespace) {
        Err("has a space or line break inside; store the token alone")
    } else if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err("has characters that no token has; copy it again, and save it as UTF-8")
    } else {
        Ok(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_token_as_people_save_it_or_says_what_is_wrong() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for (saved, want) in [
            ("abc".into(), Ok("Bearer abc")),
            ("\u{feff} abc\r\n".into(), Ok("Bearer abc")),
            (utf16("\u{feff}abc\r\n", u16::to_le_bytes), Ok("Bearer abc")),
            (utf16("\u{feff}abc", u16::to_be_bytes), Ok("Bearer abc")),
            (utf16("abc", u16::to_le_bytes), Err("save it as UTF-8")),
            (" \n".into(), Err("empty")),
            ("Bearer abc".into(), Err("space")),
            ("abc\ndef".into(), Err("line break")),
            ("“abc”".into(), Err("characters")),
            ("a".repeat(20_000).into(), Err("longer")),
        ] {
            match (Credentials::fixed("").prepare(Ok(saved.into())), want) {
                (Ok(token), Ok(header)) => assert_eq!(token.header, header),
                (Err(why), Err(words)) => assert!(why.to_string().contains(words), "{why}"),
                (got, want) => panic!("got {:?}, not {want:?}", got.map(drop)),
            }
        }
    }

    #[test]
    fn basic_has_an_empty_user_and_both_spellings_are_redacted() {
        let token = Credentials::fixed("").basic().prepare(Ok(bytes_of(&"personal-token".into()))).unwrap();
        assert_eq!(token.header, "Basic OnBlcnNvbmFsLXRva2Vu");
        assert_eq!(token.redact("personal-token, OnBlcnNvbmFsLXRva2Vu"), "[token], [token]");
        assert!(!format!("{:?}", Credentials::fixed("personal-token")).contains("personal"));
    }
}
