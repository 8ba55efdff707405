//! From where a connection points to its provider.

use std::sync::Arc;

use super::{AzureDevOps, Buildkite, Provider};
use crate::api::Destination;
use crate::transport::{Credentials, Settings};
use crate::{azure, buildkite};

/// Sends nothing. The caller has checked that the credentials may go to this address. `token` is unused if `to` has an
/// identity.
pub(crate) fn connect(to: &Destination, token: Credentials, settings: Settings) -> Result<Arc<dyn Provider>, String> {
    let Destination { url, organization, project, identity, .. } = to;
    let Some(project) = project else {
        let config = buildkite::Config { url: url.clone(), transport: settings, ..Default::default() };
        let client = buildkite::Client::with_config(organization, token, config).map_err(|why| why.to_string())?;
        return Ok(Arc::new(Buildkite::new(client)));
    };
    let auth = match identity.clone() {
        None => azure::Auth::PersonalAccessToken(token),
        Some(chosen) => {
            let own = azure::WorkloadIdentity::from_env();
            azure::Auth::WorkloadIdentity(azure::WorkloadIdentity {
                tenant_id: chosen.tenant_id.unwrap_or(own.tenant_id),
                client_id: chosen.client_id.unwrap_or(own.client_id),
                ..own
            })
        }
    };
    let timeout = settings.timeout.max(azure::Config::default().transport.timeout);
    let config = azure::Config { url: url.clone(), transport: Settings { timeout, ..settings } };
    let client = azure::Client::with_config(organization, project, auth, config).map_err(|why| why.to_string())?;
    Ok(Arc::new(AzureDevOps::new(client)))
}
