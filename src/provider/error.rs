/// Why a call to a provider failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    pub kind: ErrorKind,
    /// Fit for a condition: what happened and what to change, without a full stop. Never holds a secret.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// The token is missing, malformed or refused.
    Unauthorized,
    /// The token lacks a scope or a permission.
    Forbidden,
    NotFound,
    /// The provider understood the call and said no, or the thing can never be had. Repeating it will not help.
    Rejected,
    RateLimited,
    /// The call was never sent: no connection, no token yet, or the breaker is open.
    Unreachable,
    /// A download leads to an address that only `--allow-url` can open.
    NotAllowed,
    /// Anything else. The call may have taken effect.
    Unavailable,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn may_have_taken_effect(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    /// Whether the same call would fail the same way for ever.
    pub fn is_final(&self) -> bool {
        matches!(self.kind, ErrorKind::NotFound | ErrorKind::Rejected)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl From<crate::transport::Error> for Error {
    fn from(error: crate::transport::Error) -> Self {
        use crate::transport::Error::*;
        let kind = match &error {
            Credentials(_) | Status { status: 401, .. } => ErrorKind::Unauthorized,
            Status { status: 403, .. } => ErrorKind::Forbidden,
            Status { status: 404, .. } => ErrorKind::NotFound,
            RateLimited { .. } => ErrorKind::RateLimited,
            // Without the time to wait, which would change a status every second.
            CircuitOpen { cause, .. } => return Self::new(ErrorKind::Unreachable, cause),
            Unreachable { .. } | NoTokenYet(_) => ErrorKind::Unreachable,
            DownloadRefused { host } => match host.split_once("://") {
                Some(("http" | "https", _)) => ErrorKind::NotAllowed,
                _ => return Self::new(ErrorKind::Rejected, format!("the download leads to {host}, which is not HTTP")),
            },
            DownloadFailed { .. } if !error.is_transient() => ErrorKind::Rejected,
            _ if error.may_have_arrived() => ErrorKind::Unavailable,
            _ => ErrorKind::Rejected,
        };
        Self::new(kind, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_download_is_final_only_if_no_setting_can_allow_it() {
        for (host, is_final) in [("http://10.0.0.1", false), ("https://files.internal", false), ("file://", true)] {
            let error = Error::from(crate::transport::Error::DownloadRefused { host: host.into() });
            assert_eq!((error.is_final(), error.message.contains("--allow-url")), (is_final, !is_final), "{host}");
        }
    }
}
