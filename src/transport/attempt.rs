//! One attempt at a request, and what the breaker, the budget, the clock and the metrics learn from it.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, IF_NONE_MATCH};
use reqwest::{Response, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::budget::MAX_WAIT;
use super::client::Shared;
use super::credentials::Token;
use super::lenient::decode;
use super::message::{self, read_body};
use super::{Error, Permit, Quota, Request, Transport, printable};

const MAX_ERROR_BODY: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A caller's request. Its failure may be that of one build or pipeline alone.
    Call,
    /// Its failure is the provider's.
    Probe,
}

/// What the head of a reply said, even if the attempt then failed.
#[derive(Default)]
struct Head {
    status: Option<StatusCode>,
    retry_after: Option<Duration>,
}

/// How much of a good answer an attempt waits for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Read {
    Whole,
    /// The headers only, and a redirect is a good answer too.
    Head,
}

impl Transport {
    /// Sends the request once. Also gives the reply's `Retry-After`.
    pub(super) async fn attempt(
        &self,
        request: &Request,
        token: &Token,
        permit: Permit,
        read: Read,
        purpose: Purpose,
    ) -> (Result<(Response, Bytes), Error>, Option<Duration>) {
        let settings = &self.0.settings;
        let began = Instant::now();
        let mut head = Head::default();
        let result =
            timeout_at(began + settings.timeout, self.transmit(request, token, permit, read, purpose, &mut head))
                .await
                .unwrap_or_else(|_| Err(Error::timeout(&request.url, settings.timeout)));

        self.note_outcome(result.as_ref().err(), purpose);
        let code = match (&result, &head.status) {
            (Err(Error::Timeout { .. }), _) => "timeout",
            (Err(Error::Interrupted { .. }), _) | (_, None) => "error",
            (_, Some(status)) => status.as_str(),
        };
        tracing::Span::current().record("code", code);
        tracing::debug!(code, elapsed = ?began.elapsed(), "request ended");
        if let Some(observer) = &settings.observer {
            observer.request(request.operation, code, began.elapsed());
        }
        if let Some(tap) = &settings.tap {
            tap.heard(super::Exchange::of(request, &result));
        }
        (result, head.retry_after)
    }

    /// The token for an attempt. An outage of its source counts as one of the provider.
    pub(super) async fn token(&self, timeout: Duration, purpose: Purpose) -> Result<Token, Error> {
        let loaded = self.0.credentials.load(timeout).await;
        if let Some(outage) = loaded.as_ref().err().filter(|error| error.is_outage()) {
            self.note_outcome(Some(outage), purpose);
        }
        loaded
    }

    /// Tells the breaker how a request has ended, and the metrics what follows from that.
    fn note_outcome(&self, error: Option<&Error>, purpose: Purpose) {
        let Shared { budget, breaker, points, settings, .. } = &*self.0;
        let open = {
            let mut breaker = breaker.lock();
            match (error.filter(|error| error.is_outage()), purpose) {
                (None, _) => breaker.answered(),
                (Some(_), Purpose::Call) => breaker.request_failed(),
                (Some(error), Purpose::Probe) => breaker.probe_failed(error.to_string(), Instant::now()),
            }
            breaker.is_open()
        };
        // A GraphQL API is optional, so its state is not the connection's.
        if let Some(observer) = settings.observer.as_ref().filter(|_| points.is_none()) {
            observer.budget_remaining(budget.remaining());
            observer.circuit_open(open);
        }
    }

    async fn transmit(
        &self,
        request: &Request,
        token: &Token,
        mut permit: Permit,
        read: Read,
        purpose: Purpose,
        head: &mut Head,
    ) -> Result<(Response, Bytes), Error> {
        let Shared { http, dialect, settings, clock, .. } = &*self.0;
        let mut builder = http.client().request(request.method.clone(), request.url.clone());
        builder = builder.headers(dialect.headers()).headers(request.headers.clone());
        builder = match &request.body {
            Some(body) => builder.body(body.clone()),
            // Some front ends answer 411 to a write without a length.
            None if !request.method.is_safe() => builder.header(reqwest::header::CONTENT_LENGTH, 0),
            None => builder,
        };
        permit.spend();
        let sent = Instant::now();
        let sending = http.send(builder.header(AUTHORIZATION, token.header.clone()));
        let mut response = Error::check(sending.await, &request.url)?;

        let (status, headers) = (response.status(), response.headers());
        *head = Head { status: Some(status), retry_after: message::retry_after(headers) };
        if let Some(date) = message::provider_date(status, headers) {
            clock.lock().observe(date, Instant::now(), Timestamp::now());
        }
        let refuses_token = dialect.refuses_token(status, headers);
        // Rate limit headers that come with a refused token do not describe our user, so they are ignored.
        let quotas = if refuses_token { Vec::new() } else { dialect.quotas(headers) };
        // `Retry-After` on a 5xx may be about one endpoint, so it pauses all requests only if a probe got it.
        let is_for_all = !status.is_server_error() || purpose == Purpose::Probe;
        let pause = pause_asked(status, head.retry_after.filter(|_| is_for_all), &quotas, dialect.blind_pause());
        if status == StatusCode::NOT_MODIFIED && request.headers.contains_key(IF_NONE_MATCH) {
            permit.refund();
            return Ok((response, Bytes::new()));
        }
        if status == StatusCode::FORBIDDEN && self.0.points.is_none() && !refuses_token {
            let headers = headers.clone();
            let refusal = self.refusal(status, response, token).await;
            let wait = dialect.limit_in_403(&headers, &refusal.to_string());
            permit.settle(quotas, wait.map(|wait| wait.min(MAX_WAIT)).or(pause));
            return Err(wait.map_or(refusal, |wait| Error::RateLimited { wait }));
        }
        match &self.0.points {
            Some(points) => points.learn(sent, &quotas),
            None => permit.settle(quotas, pause),
        }

        if refuses_token {
            Err(self.refusal(StatusCode::UNAUTHORIZED, response, token).await)
        } else if status == StatusCode::TOO_MANY_REQUESTS {
            Err(Error::RateLimited { wait: pause.unwrap_or_default() })
        } else if read == Read::Head && (status.is_success() || status.is_redirection()) {
            Ok((response, Bytes::new()))
        } else if status.is_success() {
            let body = read_body(&mut response, settings.max_body).await?;
            Ok((response, body))
        } else {
            Err(self.refusal(status, response, token).await)
        }
    }

    async fn refusal(&self, status: StatusCode, mut response: Response, token: &Token) -> Error {
        // The status alone decides; a body that is cut, huge or slow only costs the explanation.
        let body = tokio::time::timeout(self.0.settings.timeout / 2, read_body(&mut response, MAX_ERROR_BODY)).await;
        let body = body.ok().and_then(Result::ok).filter(|_| !response.status().is_redirection()).unwrap_or_default();
        let body = token.redact(&decode(&body));
        let message = self.0.dialect.explain(&body).map(|text| printable(&text)).filter(|text| !text.is_empty());
        let message = message.unwrap_or_else(|| status.canonical_reason().unwrap_or("no explanation").into());
        Error::Status { status: status.as_u16(), message, body }
    }
}

/// How long a reply asks that nothing more be sent. `Retry-After` also counts on a 200.
fn pause_asked(
    status: StatusCode,
    retry_after: Option<Duration>,
    quotas: &[Quota],
    blind: Duration,
) -> Option<Duration> {
    let renewal = quotas.iter().filter(|quota| quota.remaining == 0).map(|quota| quota.reset).max();
    let limited = (status == StatusCode::TOO_MANY_REQUESTS).then(|| renewal.unwrap_or(blind));
    retry_after.or(limited).map(|pause| pause.min(MAX_WAIT))
}
