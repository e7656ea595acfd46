//! Spring Session at the edge: the core that the Spin components and the native server share.
//!
//! [`proxy::Edge`] is the path of one request, [`admin::handle`] serves operators, and [`events`]
//! ends sessions and tells of it. They share a [`store::Store`], which runs the plans that
//! [`layout`] makes from the rules in [`session`]. A host implements [`host::Host`].
//!
//! Imports point one way: `scripts/layers` has the order, and checks it.
//!
//! The product's interface is HTTP, Redis and its settings. This crate is not published.

pub mod admin;
mod cache;
pub mod codec;
pub mod config;
pub mod events;
pub mod header;
pub mod host;
pub mod layout;
pub mod log;
pub mod message;
pub mod oidc;
pub mod problem;
pub mod proxy;
pub mod reception;
pub mod redis;
pub mod runtime;
pub mod session;
#[cfg(target_family = "wasm")]
pub mod spin;
pub mod store;
pub mod time;
pub mod trace;
