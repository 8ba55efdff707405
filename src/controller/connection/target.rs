//! Where a connection points, and whether it may. No I/O.

use std::sync::Arc;

use url::Url;

use crate::admission::Access;
use crate::api::{AccessRule, ApprovalRule, ConnectionSpec, Problem, Reason};
use crate::provider::{Destination, Provider};
use crate::transport::{AllowedUrls, Credentials, Owner, Settings};

/// What a provider's client is made from. A connection keeps its client for as long as this stays the same.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    url: Url,
    /// The address of the GraphQL API, and that of the hosted service's.
    graphql: Option<(Url, &'static str)>,
    destination: Destination,
}

impl Target {
    pub fn of(spec: &ConnectionSpec) -> Result<Self, Problem> {
        let destination = Destination::of(spec).map_err(invalid)?;
        let url = Url::parse(destination.url.trim_end_matches('/'))
            .map_err(|why| invalid(format!("the provider's url is no URL ({why}). Make the connection anew")))?;
        let graphql = spec.graphql_urls().map(|(url, public)| Ok((Url::parse(url.trim_end_matches('/'))?, public)));
        let graphql = graphql.transpose().map_err(|why: url::ParseError| {
            invalid(format!("graphqlUrl is no URL ({why}). Make the connection anew"))
        })?;
        let graphql_url = graphql.as_ref().map(|(url, _)| url.to_string());
        Ok(Self { destination: Destination { url: url.to_string(), graphql_url, ..destination }, url, graphql })
    }

    pub fn provider(&self, token: Credentials, settings: Settings) -> Result<Arc<dyn Provider>, Problem> {
        self.destination.connect(token, settings).map_err(invalid)
    }

    pub fn name(&self) -> String {
        self.destination.name()
    }

    /// `rules`, with their pipelines spelt as this account's are. A glob that can be read in two ways could lift a barrier,
    /// so a rule with `approvals` lets nobody approve under the other reading.
    pub fn access(&self, connection: &str, mut rules: Vec<AccessRule>) -> Access {
        let (mut barriers, mut faults) = (Vec::new(), Vec::new());
        for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.approvals.is_some()) {
            for (typed, other) in rule.pipelines.iter().filter_map(|it| Some((it, self.destination.other_reading(it)?)))
            {
                faults.push(format!(
                    "access[{index}].pipelines: {typed:?} can begin with the owner or with a repository. Write {other:?}, \
                     or name both"
                ));
                let approvals = Some(ApprovalRule::nobody());
                barriers.push(AccessRule { pipelines: vec![other], allow: Vec::new(), approvals, ..rule.clone() });
            }
        }
        for glob in rules.iter_mut().flat_map(|rule| &mut rule.pipelines) {
            *glob = self.destination.pipeline_glob(glob);
        }
        let mut access = Access::new(connection, &[rules, barriers].concat());
        access.faults.extend(faults);
        access
    }

    /// Names the owner of a rate limit. The name has the address, so that no other server can claim the same owner.
    pub fn limit_owner(&self, kind: &str, name: &str) -> Owner {
        Owner::new(&[self.url.as_str(), kind, name])
    }

    pub fn organization(&self) -> Owner {
        self.limit_owner("organization", &self.destination.organization.to_lowercase())
    }

    /// Whether the token may go to each of the connection's addresses.
    pub fn check(&self, allowed: &AllowedUrls, is_shared: bool) -> Result<(), Problem> {
        self.check_address(&self.url, self.destination.kind.profile().public_url, allowed, is_shared)?;
        self.graphql.iter().try_for_each(|(url, public)| self.check_address(url, public, allowed, is_shared))
    }

    /// The provider's `public` address is always allowed. Any other needs `allowed`:
    /// - for a BuildConnection, whose author must not reach what only the operator can;
    /// - with workload identity, whose token is the operator's own and works at every organization that trusts it.
    fn check_address(
        &self,
        address: &Url,
        public: &str,
        allowed: &AllowedUrls,
        is_shared: bool,
    ) -> Result<(), Problem> {
        let url = address.as_str().trim_end_matches('/');
        let message = match (is_shared, self.destination.identity.is_some()) {
            (false, true) => {
                return Err(invalid(
                    "a BuildConnection cannot use workloadIdentity, which is the operator's own. \
                     Set tokenSecretRef, or use a ClusterBuildConnection",
                ));
            }
            (true, false) => return Ok(()),
            _ if url == public || allowed.allows(address) => return Ok(()),
            (true, true) => format!(
                "the token of workloadIdentity is only sent to {public}, not to {url}. \
                 Set tokenSecretRef, or run the operator with --allow-url {url}"
            ),
            (false, false) => format!(
                "a BuildConnection may only use {public}, not {url}. \
                 Ask the platform team to run the operator with --allow-url {url}, or for a ClusterBuildConnection"
            ),
        };
        Err(Problem::new(Reason::AddressNotAllowed, message))
    }
}

fn invalid(message: impl ToString) -> Problem {
    Problem::new(Reason::InvalidSpec, message.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn target(spec: Value) -> Target {
        Target::of(&serde_json::from_value(spec).unwrap()).unwrap()
    }

    fn buildkite(url: &str, organization: &str) -> Target {
        target(json!({"buildkite": {"url": url, "organization": organization, "tokenSecretRef": {"name": "t"}}}))
    }

    #[test]
    fn an_account_has_one_name_however_it_is_spelt() {
        for (url, organization) in
            [("https://api.buildkite.com/v2", "acme"), ("https://API.buildkite.com:443/v2/", "Acme")]
        {
            assert_eq!(buildkite(url, organization).name(), "buildkite https://api.buildkite.com/v2 acme");
        }
    }

    #[test]
    fn the_operators_identity_goes_only_to_the_public_address_and_what_is_allowed() {
        let allowed = AllowedUrls::parse(["https://proxy.test"]).unwrap();
        for (url, sign_in, want) in [
            ("https://dev.azure.com/", "workloadIdentity", None),
            ("https://proxy.test", "workloadIdentity", None),
            ("https://other.test", "workloadIdentity", Some(Reason::AddressNotAllowed)),
            ("https://other.test", "tokenSecretRef", None),
        ] {
            let account = json!({"url": url, "organization": "a", "project": "p", sign_in: {"name": "t"}});
            let checked = target(json!({"azureDevOps": account})).check(&allowed, true);
            assert_eq!(checked.err().map(|problem| problem.reason), want, "{url} with {sign_in}");
        }
    }

    #[test]
    fn the_token_goes_to_graphql_only_where_it_could_go_for_rest() {
        const REST: &str = "https://api.buildkite.com/v2";
        const PUBLIC: &str = "https://graphql.buildkite.com/v1";
        const PROXY: &str = "https://proxy.test/buildkite/v2";
        let allowed = AllowedUrls::parse(["https://proxy.test/buildkite"]).unwrap();
        for (url, given, used, is_for_tenants) in [
            (REST, None, Some(PUBLIC), true),
            ("https://API.buildkite.com:443/v2/", None, Some(PUBLIC), true),
            (PROXY, None, None, true),
            (PROXY, Some("https://GraphQL.buildkite.com/v1/"), Some(PUBLIC), true),
            (REST, Some("https://proxy.test/buildkite/gql"), Some("https://proxy.test/buildkite/gql"), true),
            (REST, Some("https://proxy.test/buildkite/../gql"), Some("https://proxy.test/gql"), false),
            (REST, Some("http://graphql.buildkite.com/v1"), Some("http://graphql.buildkite.com/v1"), false),
            (PROXY, Some("https://other.test/v1"), Some("https://other.test/v1"), false),
            ("https://other.test/v2", Some(PUBLIC), Some(PUBLIC), false),
        ] {
            let account =
                json!({"url": url, "graphqlUrl": given, "organization": "a", "tokenSecretRef": {"name": "t"}});
            let target = target(json!({"buildkite": account}));
            assert_eq!(target.destination.graphql_url.as_deref(), used, "{url} and {given:?}");
            assert_eq!(target.check(&allowed, false).is_ok(), is_for_tenants, "{url} and {given:?}");
            assert!(target.check(&allowed, true).is_ok());
        }
    }

    #[test]
    fn a_tenant_gets_the_public_address_and_what_is_allowed() {
        let allowed = AllowedUrls::parse(["https://proxy.test/buildkite"]).unwrap();
        let azure =
            |field: &str, value| target(json!({"azureDevOps": {"organization": "a", "project": "p", field: value}}));
        for (target, want) in [
            (buildkite("https://api.buildkite.com/v2/", "acme"), None),
            (buildkite("https://proxy.test/buildkite/v2", "acme"), None),
            (azure("tokenSecretRef", json!({"name": "t"})), None),
            (azure("workloadIdentity", json!({})), Some(Reason::InvalidSpec)),
            (buildkite("http://api.buildkite.com/v2", "acme"), Some(Reason::AddressNotAllowed)),
            (buildkite("https://api.buildkite.com.other.test/v2", "acme"), Some(Reason::AddressNotAllowed)),
            (buildkite("https://proxy.test/buildkite/../admin", "acme"), Some(Reason::AddressNotAllowed)),
        ] {
            assert_eq!(target.check(&allowed, false).err().map(|problem| problem.reason), want, "{target:?}");
        }
    }
}
