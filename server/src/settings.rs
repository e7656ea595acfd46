//! One version of the settings and secrets, checked, as all threads share it.

use std::rc::Rc;
use std::sync::Arc;

use edge_session::admin;
use edge_session::config::{self, Config};
use edge_session::proxy::{Edge, Next};
use edge_session::store::Store;

use crate::host::Native;
use crate::origin::Origins;

/// A request keeps the version that it began with.
pub struct Settings {
    pub config: Config,
    pub origins: Origins,
    /// Counts up with each reload.
    pub version: u64,
}

/// A thread's own copy of the core, on one version of the settings.
pub struct Core {
    pub settings: Arc<Settings>,
    pub store: Rc<Store<Native>>,
    pub edge: Rc<Edge<Native>>,
}

/// Finds every mistake that can be found without a connection.
pub fn check(variables: config::Variables) -> Result<Config, config::Error> {
    let config = Config::parse(variables)?;
    admin::check_variables(&config)?;
    Ok(config)
}

impl Settings {
    /// The origins' limits take effect at once.
    pub fn new(config: Config, connections: usize, version: u64) -> Arc<Self> {
        Arc::new(Self { origins: Origins::new(&config, connections), config, version })
    }

    /// One for the current thread. It connects to nothing until it is used.
    pub fn store(&self) -> Result<Store<Native>, config::Error> {
        Config::parse(self.config.variables.clone()).map(Store::new)
    }
}

impl Core {
    /// Connects to nothing until a request needs it.
    pub fn new(settings: Arc<Settings>) -> Result<Self, config::Error> {
        let store = Rc::new(settings.store()?);
        Ok(Self { edge: Rc::new(Edge::new(Rc::clone(&store), Next::Origin)?), store, settings })
    }
}
