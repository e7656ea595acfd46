//! A Redis client on the host's bare connections.
//!
//! - Connections are kept for the life of the instance, and dropped when they break or stall.
//! - Every call ends within `store.timeout`, opening and redirects included.
//! - A call whose connection broke is sent once more, so callers send only what is safe to repeat.

mod cluster;
mod error;
mod sentinel;

use std::cell::RefCell;
use std::rc::Rc;

pub use self::cluster::{hash_tag, slot};
pub use self::error::Error;
use crate::config::{StoreConfig, Topology};
use crate::runtime::{Runtime, within};
use crate::time::Millis;

/// One item of a flattened reply.
#[derive(Debug, PartialEq)]
pub enum Value {
    Nil,
    Int(i64),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Nil => Vec::new(),
            Self::Int(number) => number.to_string().into_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Bytes(bytes) => str::from_utf8(bytes).unwrap_or_default(),
            _ => "",
        }
    }

    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => self.text().parse().ok(),
        }
    }
}

/// The arguments of a command, from anything that is bytes or text.
#[macro_export]
macro_rules! args {
    ($($argument:expr),* $(,)?) => {
        Vec::<Vec<u8>>::from([$(AsRef::<[u8]>::as_ref(&$argument).to_vec()),*])
    };
}

pub type Answer = Result<Vec<Value>, Error>;

/// A host's bare connections to Redis.
pub trait Driver: Runtime {
    /// One connection. Calls on it may overlap, and it never mends itself.
    type Connection: 'static;

    /// Connects, logs in and selects the database, as the URL says.
    fn open(url: &str) -> impl Future<Output = Result<Self::Connection, Error>>;

    /// Sends one command. Nested replies arrive flattened, depth first.
    fn execute(connection: &Self::Connection, command: &str, arguments: &[Vec<u8>]) -> impl Future<Output = Answer>;
}

/// One Redis, a cluster, or the master that Sentinel names.
pub struct Redis<H: Driver> {
    config: StoreConfig,
    /// `redis_url` in full.
    url: String,
    connections: RefCell<Vec<(String, Rc<H::Connection>)>>,
    slots: RefCell<cluster::Slots>,
    /// What the sentinels last said, and when.
    master: RefCell<Option<(String, Millis)>>,
}

impl<H: Driver> Redis<H> {
    pub fn new(config: StoreConfig) -> Self {
        let url = config.url.at(&config.url.node);
        Self { config, url, connections: RefCell::default(), slots: RefCell::default(), master: RefCell::default() }
    }

    /// Sends a command to the node that holds `key`.
    pub async fn call(&self, key: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let attempts = async {
            match self.route(key, command, arguments).await {
                // A replica may be a former master whose name has moved on to the new one.
                Err(Error::Broken(_) | Error::ReadOnly) => {
                    self.forget_topology();
                    self.route(key, command, arguments).await
                }
                answer => answer,
            }
        };
        self.in_time(attempts).await
    }

    /// Sends a command to one of [`Self::masters`].
    pub async fn call_node(&self, node: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let url = self.config.url.at(node);
        self.in_time(self.send(&url, command, arguments)).await
    }

    pub async fn masters(&self) -> Result<Vec<String>, Error> {
        self.in_time(async {
            match self.config.topology {
                Topology::Single => Ok(vec![self.config.url.node.clone()]),
                Topology::Sentinel => Ok(vec![self.sentinels_master().await?]),
                Topology::Cluster => self.cluster_masters().await,
            }
        })
        .await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        within::<H, _>(self.config.timeout, work).await.unwrap_or_else(|| {
            self.connections.borrow_mut().clear();
            self.forget_topology();
            Err(Error::Timeout)
        })
    }

    async fn route(&self, key: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let url = match self.config.topology {
            Topology::Single => &self.url,
            Topology::Sentinel => &self.config.url.at(&self.sentinels_master().await?),
            Topology::Cluster => return self.call_slot(key, command, arguments).await,
        };
        self.send(url, command, arguments).await
    }

    async fn send(&self, url: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let connection = match self.kept(url) {
            Some(connection) => connection,
            None => {
                let opened = Rc::new(H::open(url).await?);
                // Another request may have opened one meanwhile.
                if self.kept(url).is_none() {
                    let kept = (url.to_owned(), Rc::clone(&opened));
                    self.connections.borrow_mut().push(kept);
                }
                opened
            }
        };
        let answer = H::execute(&connection, command, arguments).await;
        if matches!(answer, Err(Error::Broken(_) | Error::ReadOnly)) {
            let mut connections = self.connections.borrow_mut();
            connections.retain(|(_, kept)| !Rc::ptr_eq(kept, &connection));
        }
        answer
    }

    fn kept(&self, url: &str) -> Option<Rc<H::Connection>> {
        let connections = self.connections.borrow();
        let found = connections.iter().find(|(to, _)| to == url);
        found.map(|(_, connection)| Rc::clone(connection))
    }

    /// Asks each of several servers in turn, giving a silent one only its share of the time.
    async fn ask_any<T>(
        &self,
        urls: &[String],
        command: &str,
        arguments: &[Vec<u8>],
        read: impl Fn(&[Value]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let share = self.config.timeout / urls.len().clamp(1, 3) as Millis;
        let mut failure = Error::Timeout;
        for url in urls {
            let answer = within::<H, _>(share, self.send(url, command, arguments)).await;
            match answer.unwrap_or(Err(Error::Timeout)).and_then(|reply| read(&reply)) {
                Ok(value) => return Ok(value),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn configured_nodes(&self) -> impl Iterator<Item = String> {
        self.config.nodes.iter().map(|url| url.at(&url.node))
    }

    fn forget_topology(&self) {
        self.slots.borrow_mut().stale = true;
        self.master.take();
    }
}

/// Redis names IPv6 nodes without brackets.
fn node(host: &str, port: &str) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}
