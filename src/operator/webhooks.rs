//! The webhook route. The leader reads a delivery; a standby passes it on unread.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::routing::post;
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::{Semaphore, watch};

use super::Role;
use crate::api::Key;
use crate::controller::{Connections, Refusal};
use crate::metrics::Metrics;
use crate::provider::BadDelivery;

const MAX_BODY: usize = 1 << 20;
/// With [`MAX_BODY`], this bounds the memory that unauthenticated senders can take. Further deliveries wait.
const MAX_AT_ONCE: usize = 32;
/// For all of a delivery. Providers wait 10 s.
const TIMEOUT: Duration = Duration::from_secs(8);
/// Marks a delivery that has been passed on, so that two replicas who take each other for the leader cannot loop.
const FORWARDED: &str = "x-kiteline-forwarded";

type Answer = (StatusCode, String);

struct Receiver {
    role: watch::Receiver<Role>,
    metrics: Metrics,
    http: reqwest::Client,
    places: Semaphore,
}

pub(super) fn router(metrics: Metrics, role: watch::Receiver<Role>) -> anyhow::Result<Router> {
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([]);
    let http = http.connect_timeout(Duration::from_secs(2)).build().context("cannot set up an HTTP client")?;
    let receiver = Receiver { role, metrics, http, places: Semaphore::new(MAX_AT_ONCE) };
    Ok(Router::new().route("/webhooks/{*connection}", post(receive)).with_state(Arc::new(receiver)))
}

async fn receive(
    State(receiver): State<Arc<Receiver>>,
    Path(path): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let answer = tokio::time::timeout(TIMEOUT, receiver.receive(&path, headers, body)).await;
    answer.unwrap_or_else(|_| receiver.unrouted("timeout", StatusCode::REQUEST_TIMEOUT, "the delivery took too long"))
}

impl Receiver {
    async fn receive(&self, path: &str, headers: HeaderMap, body: Body) -> Answer {
        let Some(key) = connection_at(path) else { return self.no_route() };
        let _place = self.places.acquire().await;
        let body = match self.read(&headers, body).await {
            Ok(body) => body,
            Err(answer) => return answer,
        };
        let mut role = self.role.clone();
        let settled = role.wait_for(|role| !matches!(role, Role::Starting | Role::TakingOver)).await;
        match settled.map_or(Role::Stopping, |role| role.clone()) {
            Role::Leading(connections) => self.deliver(&connections, &key, &headers, &body).await,
            Role::Standby(Some(leader)) if !headers.contains_key(FORWARDED) => {
                self.forward(&leader, &key, headers, body).await.unwrap_or_else(|error| {
                    tracing::debug!(leader, %error, "cannot pass a webhook on");
                    self.no_leader()
                })
            }
            _ => self.no_leader(),
        }
    }

    async fn read(&self, headers: &HeaderMap, body: Body) -> Result<Bytes, Answer> {
        let too_large = || self.unrouted("too_large", StatusCode::PAYLOAD_TOO_LARGE, "a body may have at most 1 MiB");
        let declared = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if declared.is_some_and(|length| length > MAX_BODY as u64) {
            return Err(too_large());
        }
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| self.unrouted("cut", StatusCode::BAD_REQUEST, "the body was cut short"))?;
            if whole.len() + chunk.len() > MAX_BODY {
                return Err(too_large());
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    async fn deliver(&self, connections: &Connections, key: &Key, headers: &HeaderMap, body: &[u8]) -> Answer {
        let (status, why) = match connections.deliver(key, headers, body).await {
            Ok(()) => return (StatusCode::OK, "ok\n".into()),
            Err(Refusal::NoRoute) => return self.no_route(),
            Err(Refusal::NoSecret) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the webhook secret cannot be read; see the connection's status".into(),
            ),
            Err(Refusal::Bad(BadDelivery::Unauthenticated(why))) => (StatusCode::UNAUTHORIZED, why),
            Err(Refusal::Bad(BadDelivery::Malformed(why))) => (StatusCode::BAD_REQUEST, why),
        };
        // Not a warning: anybody can cause it.
        tracing::debug!(connection = %key, why, "refused a webhook");
        (status, why + "\n")
    }

    async fn forward(&self, leader: &str, key: &Key, mut headers: HeaderMap, body: Bytes) -> reqwest::Result<Answer> {
        for of_one_hop in [HOST, CONNECTION, CONTENT_LENGTH, EXPECT, TE, TRANSFER_ENCODING, UPGRADE] {
            headers.remove(of_one_hop);
        }
        headers.insert(FORWARDED, HeaderValue::from_static("1"));
        let reply =
            self.http.post(format!("http://{leader}/webhooks/{key}")).headers(headers).body(body).send().await?;
        let answer = (reply.status(), reply.text().await?);
        self.metrics.webhook_unrouted("forwarded");
        Ok(answer)
    }

    fn no_route(&self) -> Answer {
        let why = "no connection with a webhookSecretRef is here. \
                   Use /webhooks/<name>, or /webhooks/<namespace>/<name> for a BuildConnection";
        self.unrouted("no_route", StatusCode::NOT_FOUND, why)
    }

    fn no_leader(&self) -> Answer {
        self.unrouted("no_leader", StatusCode::SERVICE_UNAVAILABLE, "this replica cannot reach a leader")
    }

    fn unrouted(&self, outcome: &'static str, status: StatusCode, why: &str) -> Answer {
        self.metrics.webhook_unrouted(outcome);
        (status, format!("{why}\n"))
    }
}

/// Only what could be a name gets through, so the key can go into a URL as it is.
fn connection_at(path: &str) -> Option<Key> {
    let path = path.trim_end_matches('/');
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    match path.split_once('/') {
        None => is_name(path).then(|| Key::new("", path)),
        Some((namespace, name)) => (is_name(namespace) && is_name(name)).then(|| Key::new(namespace, name)),
    }
}

/// Where other replicas reach this one: a host, and a port if that is not the one that it listens on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AdvertisedAddress {
    host: url::Host,
    port: Option<u16>,
}

impl AdvertisedAddress {
    pub(super) fn resolve(given: Option<&Self>, listening: SocketAddr) -> Option<String> {
        match given {
            Some(Self { host, port }) => Some(format!("{host}:{}", port.unwrap_or(listening.port()))),
            None => (!listening.ip().is_unspecified()).then(|| listening.to_string()),
        }
    }
}

impl FromStr for AdvertisedAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "give an IP address or a host name, with or without a port";
        let text = text.trim();
        if let Ok(IpAddr::V6(ip)) = text.parse() {
            return Ok(Self { host: url::Host::Ipv6(ip), port: None });
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| EXPECTED)?)),
            None => (text, None),
        };
        Ok(Self { host: url::Host::parse(host).map_err(|_| EXPECTED)?, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_one_connection_or_none() {
        for (path, want) in [
            ("default", Some(Key::new("", "default"))),
            ("team/ci.v2/", Some(Key::new("team", "ci.v2"))),
            ("/default", None),
            ("team/..", None),
            ("a/b/c", None),
            ("default?x=1", None),
        ] {
            assert_eq!(connection_at(path), want, "{path}");
        }
    }

    #[test]
    fn an_advertised_address_takes_the_listeners_port() {
        let everywhere = "0.0.0.0:8081".parse().unwrap();
        for (text, want) in [
            ("10.0.0.7", Some("10.0.0.7:8081")),
            ("fd00::7", Some("[fd00::7]:8081")),
            ("[fd00::7]", Some("[fd00::7]:8081")),
            ("[fd00::7]:9", Some("[fd00::7]:9")),
            ("pod-0.kiteline:9\n", Some("pod-0.kiteline:9")),
            ("http://10.0.0.7", None),
            ("", None),
        ] {
            let resolved = AdvertisedAddress::resolve(text.parse().ok().as_ref(), everywhere);
            assert_eq!(resolved.as_deref(), want, "{text}");
        }
        assert_eq!(AdvertisedAddress::resolve(None, "127.0.0.1:9".parse().unwrap()).as_deref(), Some("127.0.0.1:9"));
    }
}
