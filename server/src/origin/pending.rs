//! Counts the requests that wait for each origin, over all threads, so that an origin that hangs
//! can't take every connection from the others.

use std::collections::{HashMap, HashSet};

use edge_session::config::Config;
use edge_session::host::SendError;
use http::Uri;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The room that each origin has left, by its host and port.
pub struct Pending(HashMap<String, Semaphore>);

impl Pending {
    /// Gives each origin `proxy.max_pending` places. Among several, none gets over half of `connections`.
    pub fn new(config: &Config, connections: usize) -> Self {
        let origins: HashSet<_> = config.routes.origins().into_iter().map(|origin| origin.authority.clone()).collect();
        let share = if origins.len() > 1 { connections.div_ceil(2) } else { connections };
        let places = config.proxy.max_pending().min(share);
        Self(origins.into_iter().map(|origin| (origin, Semaphore::new(places))).collect())
    }

    /// A place for a request to this address, which is free again when it is dropped.
    pub fn enter(&self, address: &Uri) -> Result<Option<SemaphorePermit<'_>>, SendError> {
        let found = address.authority().and_then(|authority| self.0.get(authority.as_str()));
        found.map(|places| places.try_acquire().map_err(|_| SendError::Busy)).transpose()
    }
}
