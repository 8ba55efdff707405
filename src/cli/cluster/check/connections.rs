//! Each connection's token, scopes and rate limit. The token's state is the operator's word, from the status.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use kube::core::ApiResource;
use strum::EnumMessage;

use super::installation::Installation;
use super::stores;
use crate::api::{
    BuildConnection, ClusterBuildConnection, ConnectionKind, ConnectionRef, Reason, Verb, condition, is_true,
};
use crate::cli::account::Account;
use crate::cli::check::{Check, Finding};
use crate::cli::cluster::calls::{Cluster, UnknownKind};
use crate::cli::cluster::credentials::Connection;
use crate::provider::{Destination, ProviderKind};
use crate::tracker::affordable_interval;
use crate::transport::{Claim, Class};

const CONNECTION: Check = Check::named("connection");
const TOKEN: Check = Check::named("token");
const SCOPES: Check = Check::named("scopes");
const LIMIT: Check = Check::named("limit");

const AT_ONCE: usize = 8;
const EXPIRES_SOON: SignedDuration = SignedDuration::from_hours(14 * 24);
const PATIENCE: Duration = Duration::from_secs(15);
const CREATE_SCOPE: &str = "write_builds";

pub(super) struct Listed {
    found: Vec<Found>,
    /// What could not be listed or read.
    unread: Vec<Finding>,
}

struct Found {
    connection: Connection,
    /// That of its Secrets.
    namespace: String,
    /// Whether anybody may use it at all, and to create builds.
    is_usable: bool,
    may_create: bool,
}

pub(super) async fn list(cluster: &Cluster, installation: &Installation) -> Listed {
    let everywhere = Cluster { client: cluster.client.clone(), namespace: None };
    let mut listed = Listed { found: Vec::new(), unread: Vec::new() };
    for (scope, resource) in [
        (&everywhere, ApiResource::erase::<ClusterBuildConnection>(&())),
        (cluster, ApiResource::erase::<BuildConnection>(&())),
    ] {
        match scope.list(&resource, ListParams::default()).await {
            Ok(objects) => objects.into_iter().for_each(|object| {
                let check = CONNECTION.of(format!("{} {}", resource.kind, object.name_any()));
                match Found::read(object, installation) {
                    Ok(found) => listed.found.push(found),
                    Err(error) => listed.unread.push(check.failed(error, "Correct its spec")),
                }
            }),
            Err(error) if error.is::<UnknownKind>() => {}
            Err(error) => listed.unread.push(CONNECTION.unread(&error)),
        }
    }
    listed
}

pub(super) async fn check(
    cluster: &Cluster,
    installation: &Installation,
    listed: Listed,
    has_leader: bool,
) -> Vec<Finding> {
    if listed.found.is_empty() && listed.unread.is_empty() {
        let fix = "Set the chart's connection.spec, or apply one. `kubectl explain clusterbuildconnection.spec` has its fields";
        return vec![CONNECTION.failed("there is none, so no request can reach a provider", fix)];
    }
    let each = stream::iter(&listed.found).map(|found| found.check(cluster, installation, has_leader));
    let findings: Vec<_> = each.buffered(AT_ONCE).collect().await;
    listed.unread.into_iter().chain(findings.into_iter().flatten()).collect()
}

impl Found {
    fn read(object: DynamicObject, installation: &Installation) -> Result<Self> {
        let (name, generation) = (object.name_any(), object.metadata.generation);
        let (kind, namespace, spec, status, rules) = match object.namespace() {
            Some(namespace) => {
                let own: BuildConnection = object.try_parse()?;
                (ConnectionKind::BuildConnection, namespace, own.spec, own.status, None)
            }
            None => {
                let shared: ClusterBuildConnection = object.try_parse()?;
                let (kind, home) = (ConnectionKind::ClusterBuildConnection, installation.namespace.clone());
                (kind, home, shared.spec.connection, shared.status, Some(shared.spec.access))
            }
        };
        Ok(Self {
            connection: Connection {
                name: ConnectionRef::new(kind, name),
                spec,
                generation,
                status: status.unwrap_or_default(),
            },
            namespace,
            is_usable: rules.as_ref().is_none_or(|rules| !rules.is_empty()),
            may_create: rules.is_none_or(|rules| rules.iter().any(|rule| rule.allow.contains(&Verb::Create))),
        })
    }

    fn is_shared(&self) -> bool {
        self.connection.name.kind == ConnectionKind::ClusterBuildConnection
    }

    fn subject(&self) -> String {
        let ConnectionRef { kind, name } = &self.connection.name;
        if self.is_shared() { format!("{kind:?} {name}") } else { format!("{kind:?} {}/{name}", self.namespace) }
    }

    async fn check(&self, cluster: &Cluster, installation: &Installation, has_leader: bool) -> Vec<Finding> {
        let (subject, status) = (self.subject(), &self.connection.status);
        if !self.is_shared() && !installation.serves(&self.namespace) {
            let fix = format!("Add {} to the chart's watchNamespaces", self.namespace);
            return vec![CONNECTION.of(subject).failed("the operator does not serve its namespace", fix)];
        }
        let mut findings = Vec::new();
        if has_leader && self.connection.is_current() {
            findings.push(self.token(Timestamp::now()));
            if is_true(&status.conditions, "Ready").is_some() {
                findings.push(self.scopes());
                let (check, fix) = (
                    LIMIT.of(&subject),
                    "Run this where the provider can be reached, with the right to read the Secret",
                );
                findings
                    .push(self.limit(cluster).await.unwrap_or_else(|error| check.unchecked(format!("{error:#}"), fix)));
            }
            findings.extend(self.other_conditions());
        } else {
            let fix = "Mend what has failed above, or give the operator a moment, and check again";
            findings.push(TOKEN.of(&subject).failed("no operator has checked it as it is now", fix));
        }
        if !self.is_usable {
            findings.push(CONNECTION.of(&subject).failed("no namespace may use it", "Add a rule to spec.access"));
        }
        for store in &self.connection.spec.stores {
            let owner = stores::Owner { subject: &subject, namespace: &self.namespace, is_shared: self.is_shared() };
            findings.push(stores::check(cluster, installation, owner, store).await);
        }
        findings
    }

    fn token(&self, now: Timestamp) -> Finding {
        let (check, status) = (TOKEN.of(self.subject()), &self.connection.status);
        let Some(ready) = condition(&status.conditions, "Ready") else {
            return check.unchecked("the operator is still checking it", "Check again in a moment");
        };
        if ready.status != "True" {
            let reason = Reason::from(ready.reason.as_str());
            let fix = self.new_token(&reason, &ready.message).unwrap_or_else(|| advice(&reason));
            return check
                .failed(format!("{reason}: {}", ready.message), format!("{fix}. The operator looks again within 15s"));
        }
        match status.token_expires_at {
            Some(end) if end.duration_since(now) < EXPIRES_SOON => {
                let fix = self.new_token(&Reason::Unauthorized, "").unwrap_or_default();
                check.warning(format!("it works, but expires at {end:.0}"), fix)
            }
            _ => check.ok("it works"),
        }
    }

    /// The command that mends the Secret, if that is what `reason` takes.
    fn new_token(&self, reason: &Reason, message: &str) -> Option<String> {
        let (secret, namespace) = (self.connection.spec.token_secret()?, &self.namespace);
        let (name, key) = (&secret.name, secret.key.as_deref().unwrap_or("token"));
        if Destination::of(&self.connection.spec).is_ok_and(|account| account.app.is_some()) {
            return None;
        }
        let command = match reason {
            Reason::SecretMissing if message.contains("does not exist") => {
                format!("kubectl create secret generic {name} -n {namespace} --from-literal={key}=NEW_TOKEN")
            }
            Reason::SecretMissing | Reason::Unauthorized => {
                format!(r#"kubectl patch secret {name} -n {namespace} -p '{{"stringData":{{"{key}":"NEW_TOKEN"}}}}'"#)
            }
            _ => return None,
        };
        Some(format!("Make a token at the provider, and run `{command}`"))
    }

    fn scopes(&self) -> Finding {
        let (check, missing) = (SCOPES.of(self.subject()), &self.connection.status.missing_scopes);
        if missing.is_empty() {
            return match Account::of(&self.connection.spec).map(|account| account.kind()) {
                Some(ProviderKind::Buildkite) => check.ok("the token has all that kiteline needs"),
                _ => check
                    .unchecked("the provider does not tell a token's scopes", "`kiteline check provider` tries them"),
            };
        }
        let lacks: Vec<_> = missing.iter().map(|scope| format!("{scope}{}", needed_for(scope))).collect();
        let message = format!("the token lacks {}", lacks.join("; "));
        let fix = format!(
            "Add {} to the token at the provider. The operator looks again within a minute",
            missing.join(", ")
        );
        match self.may_create && missing.iter().any(|scope| scope == CREATE_SCOPE) {
            true => check.failed(message, fix),
            false => check.warning(message, fix),
        }
    }

    /// Asks the provider, since only its answers tell the limit.
    async fn limit(&self, cluster: &Cluster) -> Result<Finding> {
        let spec = &self.connection.spec;
        let account = Account::of(spec).context("the connection has no provider")?;
        let provider = account.provider(self.connection.token(cluster, &self.namespace).await?)?;
        let claim = Claim::new(Class::Track, "");
        tokio::time::timeout(PATIENCE, provider.check(&claim)).await.context("the provider does not answer")??;
        provider.budget().set_cap(spec.requests_per_minute);
        let (rate, asked) = (provider.budget().per_minute(), spec.poll_interval.0);
        let (check, interval) = (LIMIT.of(self.subject()), affordable_interval(asked, rate));
        Ok(match interval > asked {
            true => check.warning(
                format!("{rate} requests a minute pay for a poll every {interval:.1?}, and not every {asked:?}"),
                "Raise spec.requestsPerMinute or the provider's limit, or lengthen spec.pollInterval",
            ),
            false => check.ok(format!("{rate} requests a minute, which is enough for a poll every {asked:?}")),
        })
    }

    /// Those of its webhook secret, its receivers and its access rules.
    fn other_conditions(&self) -> impl Iterator<Item = Finding> {
        let conditions = &self.connection.status.conditions;
        let named = [("WebhookReady", "webhook"), ("Notified", "notifications"), ("AccessValid", "access")];
        named.into_iter().filter_map(|(type_, name)| {
            let (found, check) = (condition(conditions, type_)?, Check::named(name).of(self.subject()));
            Some(match found.status == "True" {
                true => check.ok(&found.message),
                false => check.failed(&found.message, advice(&found.reason.as_str().into())),
            })
        })
    }
}

fn needed_for(scope: &str) -> &'static str {
    match scope {
        CREATE_SCOPE => ", to start, cancel, approve and annotate builds",
        "read_pipelines" => ", to find a default branch and follow a renamed pipeline",
        "read_artifacts" => ", to mirror artifacts",
        "read_build_logs" => ", to show why a build failed",
        _ => "",
    }
}

/// What the reference of reasons says to do.
fn advice(reason: &Reason) -> String {
    let advice = reason.get_documentation().and_then(|text| text.split_once("What to do:")).map(|(_, advice)| advice);
    let words: Vec<_> = advice.unwrap_or("Do as the message says").split_whitespace().collect();
    words.join(" ").trim_end_matches('.').into()
}
