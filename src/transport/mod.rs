//! What every request to a CI provider goes through: credentials, the rate budget, timeouts, retries, a circuit
//! breaker and size limits.
//!
//! Nothing here knows a provider. What is public is what a caller of a client hands in or gets back.

mod address;
mod allowed;
mod attempt;
mod breaker;
mod budget;
mod client;
mod clock;
mod credentials;
mod dialect;
mod download;
mod error;
mod graphql;
mod guard;
mod http;
pub(crate) mod lenient;
pub(crate) mod link;
mod message;
mod pages;
mod probe;
mod proxy;
mod redirect;
mod renewal;
pub(crate) mod secret;
mod send;
mod settings;
mod tap;
#[cfg(test)]
mod tests;

pub(crate) use address::parse_address;
pub use allowed::AllowedUrls;
pub(crate) use budget::{Budget, Claim, Class, Owner, Permit, Pool, Quota};
pub(crate) use client::Transport;
pub use credentials::{BoxError, Credentials, TokenProvider};
pub(crate) use dialect::Dialect;
pub use download::Download;
pub(crate) use download::Fetched;
pub use error::Error;
pub(crate) use error::printable;
pub(crate) use graphql::{Graphql, Operation, QueryError};
pub(crate) use http::Http;
pub(crate) use message::{ClaimOrPermit, Reply, Request, date, read_body, retry_after};
pub use pages::Pages;
pub(crate) use pages::{MAX_PAGES, endless};
pub(crate) use renewal::{Grant, RenewedToken};
pub use settings::{Observer, Settings};
pub(crate) use tap::{Exchange, Tap};
