//! Sessions in Redis, by intent: load, touch, apply, end. There is no general save.
//!
//! A load has three answers: found, absent, or failed. A write whose guard fails is planned again
//! from a fresh load.

mod apply;
mod commit;
mod error;
mod evidence;
mod grants;
mod ledger;
mod load;
mod memos;
mod migration;
mod orders;
mod outbox;
mod read;
mod script;
mod search;
mod servers;
mod springs;
mod streams;
mod successor;
mod sync;
mod users;
mod vault;

pub use self::apply::{Applied, Requester};
pub use self::error::Error;
pub use self::evidence::Sampled;
pub use self::ledger::Figures;
pub use self::load::{Entry, Loaded};
pub use self::memos::Memo;
pub use self::orders::Progress;
pub use self::search::CALL_TIME;
pub use self::streams::Cursor;
pub use self::sync::{SyncOptions, Visit};
pub use self::vault::LateChange;
use crate::config::{Config, Topology};
use crate::layout::Planner;
use crate::layout::keys::Keys;
use crate::redis::{Driver, Redis};
use crate::time;

/// How often a write is planned before it gives way to the others.
const ATTEMPTS: i64 = 16;

/// The sessions of one namespace. Nothing above this module sends a command or names a key.
pub struct Store<H: Driver> {
    pub config: Config,
    keys: Keys,
    redis: Redis<H>,
}

impl<H: Driver> Store<H> {
    /// Connects only when it is first used.
    pub fn new(config: Config) -> Self {
        Self { keys: Keys::new(&config.store), redis: Redis::new(config.store.clone()), config }
    }

    /// Plans writes as of now. [`Self::commit`] and [`Self::commit_each`] run them.
    pub fn planner(&self) -> Planner<'_> {
        Planner::new(&self.config, &self.keys, time::now())
    }

    /// Whether keys lie in different slots, so that a write takes several steps.
    pub fn is_cluster(&self) -> bool {
        self.config.store.topology == Topology::Cluster
    }

    /// Spreads out writers that keep spoiling each other's guards.
    async fn back_off(&self, attempt: i64) {
        if attempt > 2 {
            let jitter = i64::from(uuid::Uuid::new_v4().as_bytes()[0]);
            H::sleep(1 + jitter % (attempt * attempt)).await;
        }
    }
}
