//! Why a request failed, and whether it may have had an effect all the same.

use std::time::Duration;

use super::proxy;

/// A failed request. No variant holds a token or a URL's path or query, which may be signed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument cannot be used. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// There is no usable token. Nothing was sent.
    #[error("{0}")]
    Credentials(String),
    /// The source of tokens is down or slow. Nothing was sent.
    #[error("{0}")]
    NoTokenYet(String),
    /// The provider has failed repeatedly, so nothing was sent.
    #[error("{cause}. After several failures in a row, the next attempt is in {}s", seconds(.wait))]
    #[non_exhaustive]
    CircuitOpen {
        /// Time until the next attempt.
        wait: Duration,
        /// Why the last attempt failed.
        cause: String,
    },
    /// The provider's rate limit is used up.
    #[error("the provider's rate limit is used up for the next {}s", seconds(.wait))]
    #[non_exhaustive]
    RateLimited {
        /// Time until the limit is renewed.
        wait: Duration,
    },
    /// No connection could be made.
    #[error("cannot connect to {host}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// Host and port.
        host: String,
        /// What the network or TLS layer said.
        cause: String,
    },
    /// No answer came in time, or a download stood still.
    #[error("{host} did not answer within {after:?}")]
    #[non_exhaustive]
    Timeout {
        /// Host and port.
        host: String,
        /// The time allowed.
        after: Duration,
    },
    /// The connection broke before the answer was whole.
    #[error("the connection to {host} broke: {cause}")]
    #[non_exhaustive]
    Interrupted {
        /// Host and port.
        host: String,
        /// What the network layer said.
        cause: String,
    },
    /// The provider answered with an error. Any way of refusing a token reads as 401.
    #[error("the provider answered {status}: {message}")]
    #[non_exhaustive]
    Status {
        /// The HTTP status.
        status: u16,
        /// The provider's explanation, as one short line.
        message: String,
        /// The start of the answer.
        body: String,
    },
    /// The answer is larger than [`Settings::max_body`](super::Settings::max_body).
    #[error("the provider's answer is larger than the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// The answer is not what the API describes.
    #[error("the provider's answer cannot be used: {0}")]
    Malformed(String),
    /// A download leads to an address that is neither public nor allowed.
    #[error("the download leads to {host}, which is not a public address; to trust it, allow its URL (--allow-url)")]
    #[non_exhaustive]
    DownloadRefused {
        /// Scheme, host and port.
        host: String,
    },
    /// The host that holds a file answered with an error.
    #[error("the download host {host} answered {status}")]
    #[non_exhaustive]
    DownloadFailed {
        /// Host and port.
        host: String,
        /// The HTTP status.
        status: u16,
    },
}

impl Error {
    /// False only if the provider certainly did not carry the request out.
    ///
    /// A request that is not safe to repeat is never sent again after an attempt that may have arrived, so for
    /// those this holds for the call as a whole.
    pub fn may_have_arrived(&self) -> bool {
        match self {
            Self::Invalid(_)
            | Self::Credentials(_)
            | Self::NoTokenYet(_)
            | Self::CircuitOpen { .. }
            | Self::RateLimited { .. }
            | Self::Unreachable { .. } => false,
            // A proxy says 408 or 499 when it stops waiting, whatever the server behind it does.
            Self::Status { status, .. } => !(400..500).contains(status) || matches!(status, 408 | 499),
            _ => true,
        }
    }

    /// Whether the same request may well succeed later, with nothing changed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::CircuitOpen { .. } | Self::RateLimited { .. } => true,
            Self::DownloadFailed { status, .. } => matches!(status, 408 | 429 | 500..),
            Self::Status { status: 408 | 499, .. } => true,
            _ => self.is_outage(),
        }
    }

    /// The status with which the provider's API answered, if it did.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// What counts towards opening the circuit.
    pub(super) fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::NoTokenYet(_)
                | Self::Timeout { .. }
                | Self::Interrupted { .. }
                | Self::Status { status: 500.., .. }
        )
    }

    pub(crate) fn from_http(error: reqwest::Error, url: &url::Url) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let causes: Vec<_> = causes.map(|cause| printable(&cause.to_string())).collect();
        let (host, cause) = (host_of(url), causes.last().cloned().unwrap_or_default());
        if !error.is_connect() {
            return Self::Interrupted { host, cause };
        }
        let cause = if proxy::of(url).is_some() { proxy::explain(url, &causes) } else { cause };
        Self::Unreachable { host, cause }
    }

    /// The answer to a request for `url`, unless it is a proxy's own: without a tunnel, its refusal comes as an answer.
    pub(super) fn check(sent: reqwest::Result<reqwest::Response>, url: &url::Url) -> Result<reqwest::Response, Self> {
        let response = sent.map_err(|error| Self::from_http(error, url))?;
        let is_refused = response.status() == reqwest::StatusCode::PROXY_AUTHENTICATION_REQUIRED;
        if is_refused && url.scheme() == "http" && proxy::of(url).is_some() {
            return Err(Self::Unreachable { host: host_of(url), cause: proxy::WANTS_A_PASSWORD.into() });
        }
        Ok(response)
    }

    pub(super) fn timeout(url: &url::Url, after: Duration) -> Self {
        Self::Timeout { host: host_of(url), after }
    }
}

pub(super) fn host_of(url: &url::Url) -> String {
    let host = printable(url.host_str().unwrap_or_default());
    url.port().map_or_else(|| host.clone(), |port| format!("{host}:{port}"))
}

fn seconds(wait: &Duration) -> u128 {
    wait.as_millis().div_ceil(1000)
}

/// Someone else's text as one short line that is safe in a terminal, a log or a status.
pub(crate) fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 400;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut chars = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(MAX_CHARS).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}
