//! Turns each BuildConnection and ClusterBuildConnection into one live [`Connection`], and reports its health.
//!
//! Both kinds share one registry, in which a cluster-scoped one has a key without a namespace. A reconcile only copies
//! the spec in and the health out. What waits for a Secret or a provider is the connection's `health_check`.

mod connections;
mod earlier;
mod handle;
mod health;
mod health_check;
mod memory;
mod names;
mod reconcile;
mod registry;
mod secret;
mod sharing;
mod state;
mod status;
mod stores;
mod target;

pub(crate) use self::connections::{Connections, Refusal};
pub(super) use self::earlier::EarlierBuild;
pub(super) use self::handle::Connection;
pub(super) use self::names::key_of;
pub(super) use self::state::{ConnectionState, Readiness};
pub(super) use self::stores::PrunedStore;
