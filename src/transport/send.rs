//! Sends a request until it succeeds or may not be repeated: breaker, budget, token, attempt, and then the retry.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures::FutureExt;
use reqwest::Response;
use tracing::Instrument;

use super::attempt::{Purpose, Read};
use super::budget::MAX_WAIT;
use super::client::Shared;
use super::{ClaimOrPermit, Class, Error, Reply, Request, Settings, Transport};

/// How long a request that must go at once waits for its token.
const PROMPT_TOKEN: Duration = Duration::from_secs(5);

impl Transport {
    /// Sends a request and reads its answer. Anything but a 2xx is an error.
    pub async fn send(&self, request: Request, pay_with: impl Into<ClaimOrPermit>) -> Result<Reply, Error> {
        let (mut response, body) = self.exchange(&request, pay_with.into(), Read::Whole).await?;
        let headers = std::mem::take(response.headers_mut());
        Ok(Reply { status: response.status(), headers, body, url: request.url })
    }

    pub(super) async fn exchange(
        &self,
        request: &Request,
        pay_with: ClaimOrPermit,
        read: Read,
    ) -> Result<(Response, Bytes), Error> {
        if request.url.origin() != self.0.base.origin() {
            return Err(Error::Invalid("the request's address is not the provider's".into()));
        }
        let span = tracing::info_span!(
            "provider_request",
            operation = request.operation,
            method = %request.method,
            path = request.url.path(),
            code = tracing::field::Empty,
        );
        // Boxed, or every caller's future would carry the whole of this one.
        Box::pin(self.attempts(request, pay_with, read).instrument(span)).await
    }

    async fn attempts(
        &self,
        request: &Request,
        pay_with: ClaimOrPermit,
        read: Read,
    ) -> Result<(Response, Bytes), Error> {
        let Shared { budget, breaker, credentials, settings, .. } = &*self.0;
        let (claim, mut paid) = match pay_with {
            ClaimOrPermit::Claim(claim) => (claim, None),
            ClaimOrPermit::Permit(permit) => (permit.claim().clone(), Some(permit)),
        };
        let now_or_never = paid.is_some() && !request.repeatable;
        let token_timeout = if now_or_never { settings.timeout.min(PROMPT_TOKEN) } else { settings.timeout };
        let mut pauses = self.pauses();
        let mut renewed = false;
        // If the circuit opens between attempts, the caller gets this error instead, because it says what went wrong.
        let mut last_failure = None;
        loop {
            let permit = match paid.take() {
                Some(permit) => permit,
                None => {
                    self.pass_breaker(&claim).await.map_err(|refusal| last_failure.take().unwrap_or(refusal))?;
                    budget.acquire(claim.clone()).await
                }
            };
            self.ensure_closed().map_err(|refusal| last_failure.take().unwrap_or(refusal))?;
            let token = self.token(token_timeout, Purpose::Call).await?;
            // The limit may have run out while the permit was held.
            match budget.closed_for() {
                Some(wait) if now_or_never => return Err(Error::RateLimited { wait }),
                Some(_) => continue,
                None => {}
            }
            let (result, retry_after) = self.attempt(request, &token, permit, read, Purpose::Call).await;
            let error = match result {
                Ok(answer) => {
                    // The tracker moves its cursors by the clock as soon as it has this answer.
                    if claim.class() == Class::Track {
                        self.settle_clock(&claim).await;
                    }
                    return Ok(answer);
                }
                Err(error) => error,
            };
            if error.status() == Some(401) && !renewed && credentials.renew(&token, token_timeout).await {
                renewed = true;
                if now_or_never {
                    paid = Some(budget.acquire(claim.clone()).now_or_never().ok_or(error)?);
                }
                continue;
            }
            let again = !now_or_never && may_retry(&error, request.repeatable) && !breaker.lock().is_open();
            let Some(pause) = pauses.next().filter(|_| again) else { return Err(error) };
            // After an outage, `Retry-After` delays this request alone. In other cases the budget enforces it, for all
            // requests.
            let pause = retry_after
                .filter(|_| error.is_outage())
                .map_or(pause, |asked| asked.clamp(pause, MAX_WAIT.max(pause)));
            tracing::debug!(%error, ?pause, "trying again");
            last_failure = Some(error);
            tokio::time::sleep(pause).await;
        }
    }

    pub(super) fn pauses(&self) -> impl Iterator<Item = Duration> + Send + use<> {
        let Settings { retries, retry_delay, .. } = self.0.settings;
        ExponentialBuilder::new()
            .with_min_delay(retry_delay)
            .with_max_delay(retry_delay.max(Duration::from_secs(10)))
            .with_max_times(retries as usize)
            .with_jitter()
            .build()
    }
}

fn may_retry(error: &Error, repeatable: bool) -> bool {
    error.is_transient() && !matches!(error, Error::CircuitOpen { .. }) && (repeatable || !error.may_have_arrived())
}
