//! A short-lived token that is got in exchange for another credential, and kept until it is due to be renewed.

use std::time::Duration;

use secrecy::SecretString;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{BoxError, Error};

/// How long after a failed exchange the next one is tried.
const PAUSE: Duration = Duration::from_secs(5);

/// The result of an exchange. Its times count from the start of that.
pub(crate) struct Grant {
    pub token: SecretString,
    pub renew_after: Duration,
    pub life: Duration,
}

/// Locked during an exchange, so that all who need a token share one.
#[derive(Default)]
pub(crate) struct RenewedToken(Mutex<Option<Held>>);

struct Held {
    token: Result<SecretString, Error>,
    renew_at: Instant,
    expires_at: Instant,
}

impl RenewedToken {
    /// Awaits `exchange` only if a new token is due. While that fails, the old one is used until it expires.
    pub async fn get(&self, exchange: impl Future<Output = Result<Grant, Error>>) -> Result<SecretString, BoxError> {
        let mut held = self.0.lock().await;
        let began = Instant::now();
        if let Some(held) = held.as_ref().filter(|held| began < held.renew_at) {
            return Ok(held.token.clone()?);
        }
        let exchanged = exchange.await;
        let again_at = Instant::now() + PAUSE;
        let next = match (exchanged, held.take()) {
            (Ok(Grant { token, renew_after, life }), _) => {
                Held { token: Ok(token), renew_at: began + renew_after, expires_at: began + life }
            }
            (Err(error), Some(old)) if again_at < old.expires_at => {
                tracing::warn!(%error, "cannot renew the token yet");
                Held { renew_at: again_at, ..old }
            }
            (Err(error), _) => Held { token: Err(error), renew_at: again_at, expires_at: began },
        };
        Ok(held.insert(next).token.clone()?)
    }

    /// Drops a token that was refused. The pause after a failed exchange stands.
    pub async fn forget(&self) {
        self.0.lock().await.take_if(|held| held.token.is_ok());
    }
}
