//! A Redis client on the host's bare connections.
//!
//! - Requests share one connection to each server, until it breaks or stalls.
//! - Every call ends within `store.timeout`, opening and redirects included. Time in which the
//!   host was too busy to listen hardly counts.
//! - A call whose connection broke is sent once more, so callers send only what is safe to repeat.

mod cluster;
mod deadline;
mod error;
mod info;
mod pool;
mod replication;
mod sentinel;

use std::cell::RefCell;
use std::pin::{Pin, pin};

pub use self::cluster::{hash_tag, slot};
use self::deadline::limited;
pub use self::error::Error;
pub use self::info::Info;
use self::pool::Pool;
use crate::config::{StoreConfig, Topology};
use crate::runtime::Runtime;
use crate::trace;

/// One item of a flattened reply.
#[derive(Debug, PartialEq)]
pub enum Value {
    /// A missing key or field.
    Nil,
    /// An integer reply.
    Int(i64),
    /// A string, or a status such as `OK`.
    Bytes(Vec<u8>),
}

impl Value {
    /// A number gives its digits, and nil gives nothing.
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Nil => Vec::new(),
            Self::Int(number) => number.to_string().into_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    /// Empty unless it is a string in UTF-8.
    pub fn text(&self) -> &str {
        match self {
            Self::Bytes(bytes) => str::from_utf8(bytes).unwrap_or_default(),
            _ => "",
        }
    }

    /// An integer, or a string that spells one.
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

/// A command's flattened reply, or why there is none.
pub type Answer = Result<Vec<Value>, Error>;

/// What a call does to the data.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    /// Under Sentinel it is answered only once a planned failover can't undo it.
    Write,
}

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
    pool: Pool<H>,
    slots: RefCell<cluster::Slots>,
    sentinels: RefCell<sentinel::Knowledge>,
}

impl<H: Driver> Redis<H> {
    /// Connects to nothing until the first call.
    pub fn new(config: StoreConfig) -> Self {
        let url = config.url.at(&config.url.node);
        let pool = Pool::new(config.timeout);
        Self { config, url, pool, slots: RefCell::default(), sentinels: RefCell::default() }
    }

    /// Keys with the same answer can be named in one call.
    pub fn slot_of(&self, key: &str) -> u16 {
        if self.config.topology == Topology::Cluster { slot(key) } else { 0 }
    }

    /// Whether a plain read sees every write that has been answered. In a cluster's planned failover, the old master
    /// goes on answering reads for a moment after the new one has begun to take writes. Scripts it holds back, and
    /// then redirects.
    pub fn plain_reads_are_current(&self) -> bool {
        self.config.topology != Topology::Cluster
    }

    /// Sends a command to the node that holds `key`.
    pub async fn call(&self, effect: Effect, key: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let attempts = async {
            match self.route(effect, key, command, arguments).await {
                // A replica may be a former master whose name has moved on to the new one.
                Err(Error::Broken(_) | Error::ReadOnly) => self.route(effect, key, command, arguments).await,
                answer => answer,
            }
        };
        let attempts = pin!(attempts);
        if has_span() {
            return Box::pin(self.in_span(command, attempts)).await;
        }
        self.in_time(attempts).await
    }

    /// Sends a command to one of [`Self::masters`].
    pub async fn call_node(&self, node: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let url = self.config.url.at(node);
        self.in_span(command, pin!(self.pool.send(&url, command, arguments))).await
    }

    /// Every master, as `host:port`.
    pub async fn masters(&self) -> Result<Vec<String>, Error> {
        match self.config.topology {
            Topology::Single => Ok(vec![self.config.url.node.clone()]),
            Topology::Sentinel => Ok(vec![self.current_master().await?.node]),
            Topology::Cluster => self.in_time(pin!(self.cluster_masters())).await,
        }
    }

    /// The master, if a planned failover could replace it with a replica that is behind. Only Sentinel does that.
    pub async fn replaceable_master(&self) -> Result<Option<String>, Error> {
        match self.config.topology {
            Topology::Sentinel => Ok(Some(Box::pin(self.current_master()).await?.node)),
            Topology::Single | Topology::Cluster => Ok(None),
        }
    }

    /// As [`Self::in_time`], with a span for the call if the request is traced.
    async fn in_span(&self, command: &str, work: Pin<&mut impl Future<Output = Answer>>) -> Answer {
        let span = trace::with(|trace| trace.span.as_ref()?.begin_redis_call(command)).flatten();
        let answer = self.in_time(work).await;
        if let Some(span) = span {
            span.end(answer.as_ref().err().map(|error| if *error == Error::Timeout { "timeout" } else { "failed" }));
        }
        answer
    }

    async fn in_time<T>(&self, work: Pin<&mut impl Future<Output = Result<T, Error>>>) -> Result<T, Error> {
        trace::with(|trace| trace.at_redis.start());
        let outcome = limited::<H, _>(self.config.timeout, work).await;
        trace::with(|trace| trace.at_redis.stop());
        if matches!(outcome, Err(Error::Timeout)) {
            self.forget_master();
        }
        outcome
    }

    async fn route(&self, effect: Effect, key: &str, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let answer = match self.config.topology {
            Topology::Single => self.pool.send(&self.url, command, arguments).await,
            Topology::Sentinel => Box::pin(self.call_master(effect, command, arguments)).await,
            Topology::Cluster => Box::pin(self.call_slot(key, command, arguments)).await,
        };
        if matches!(answer, Err(Error::Broken(_) | Error::ReadOnly)) {
            self.forget_master();
        }
        answer
    }

    fn configured_nodes(&self) -> impl Iterator<Item = String> {
        self.config.nodes.iter().map(|url| url.at(&url.node))
    }
}

fn has_span() -> bool {
    trace::with(|trace| trace.span.is_some()) == Some(true)
}

/// Redis names IPv6 nodes without brackets.
fn node(host: &str, port: &str) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}
