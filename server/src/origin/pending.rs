//! Counts the requests that wait for each origin, over all threads, so that an origin that hangs
//! can't take every connection from the others.

use edge_session::config::Config;
use edge_session::host::SendError;
use http::Uri;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The room that each origin has left, by its host and port.
pub struct Pending(Vec<(String, Semaphore)>);

impl Pending {
    /// Gives each origin `proxy.max_pending` places. Among several, none gets over half of `connections`.
    pub fn new(config: &Config, connections: usize) -> Self {
        let routes = config.routes.iter().chain([&config.default_route]);
        let mut origins: Vec<_> = routes.filter_map(|route| Some(route.origin.as_ref()?.authority.clone())).collect();
        origins.sort();
        origins.dedup();
        let share = if origins.len() > 1 { connections.div_ceil(2) } else { connections };
        let places = config.proxy.max_pending().min(share);
        Self(origins.into_iter().map(|origin| (origin, Semaphore::new(places))).collect())
    }

    /// A place for a request to this address, which is free again when it is dropped.
    pub fn enter(&self, address: &Uri) -> Result<Option<SemaphorePermit<'_>>, SendError> {
        let authority = address.authority().map(|authority| authority.as_str());
        let found = self.0.iter().find(|(origin, _)| Some(origin.as_str()) == authority);
        found.map(|(_, places)| places.try_acquire().map_err(|_| SendError::Busy)).transpose()
    }
}
