//! Everything that the edge keeps in Redis. Nothing above this module sends a command, names a key or makes a plan.
//!
//! Each kind of caller has a face of its own, such as [`Store::sessions`]. Behind the faces, `lookup` finds sessions and
//! `executor` runs what [`crate::layout`] has planned. A write whose guard fails is planned again from a fresh load.

/// Declares a face: a borrowed [`Store`] with the operations for one kind of caller.
macro_rules! face {
    ($(#[$doc:meta])* $name:ident, $accessor:ident) => {
        $(#[$doc])*
        pub struct $name<'a, H: crate::redis::Driver>(&'a crate::store::Store<H>);

        impl<H: crate::redis::Driver> crate::store::Store<H> {
            $(#[$doc])*
            pub fn $accessor(&self) -> $name<'_, H> {
                $name(self)
            }
        }

        impl<H: crate::redis::Driver> std::ops::Deref for $name<'_, H> {
            type Target = crate::store::Store<H>;

            fn deref(&self) -> &Self::Target {
                self.0
            }
        }
    };
}

mod error;
mod events;
mod executor;
mod lookup;
mod memos;
mod outbox;
mod replica;
mod revocations;
mod servers;
mod sessions;
mod upkeep;
mod users;

use std::cell::{Cell, RefCell};

pub use self::error::Error;
pub use self::events::{Cursor, Stats};
pub use self::lookup::{Loaded, Summary};
pub use self::memos::Memo;
pub use self::revocations::{Logout, LogoutState, Progress};
pub use self::servers::{Eviction, Info, KeyCursor, Sample, Sampled, has_key_events};
pub use self::sessions::{Applied, LateChange, Requester, SyncOptions, Visit};
pub use self::upkeep::KeyEvent;
use crate::config::Config;
use crate::layout::Planner;
use crate::layout::keys::Keys;
pub use crate::layout::ledger::outbox::{Delivery, DeliveryResult};
use crate::layout::ledger::queries::Queries;
pub use crate::layout::ledger::queries::{EVENT_TYPES, Stream};
pub use crate::layout::ledger::{LoginAge, MEMORY_PARTS};
use crate::redis::{Driver, Redis};
use crate::time::{self, Millis, SECOND};

/// How often a write is planned before it gives way to the others.
const ATTEMPTS: i64 = 16;
/// The least time between two attempts by this process to start the reaper's clock.
const WAKE_PAUSE: Millis = SECOND;

/// The sessions of one namespace.
pub struct Store<H: Driver> {
    pub config: Config,
    keys: Keys,
    redis: Redis<H>,
    link: Option<replica::Link<H>>,
    edit_queues: sessions::Queues,
    touches: sessions::Touches,
    kept_key: RefCell<Option<memos::KeptKey>>,
    woke_reaper_at: Cell<Millis>,
    /// The migration is known to have finished, so no old key needs looking for.
    is_migrated: Cell<bool>,
}

impl<H: Driver> Store<H> {
    /// Connects only when it is first used.
    pub fn new(config: Config) -> Self {
        Self {
            keys: Keys::new(&config.store),
            redis: Redis::new(config.store.clone()),
            link: replica::Link::new(&config.store),
            edit_queues: sessions::Queues::default(),
            touches: sessions::Touches::default(),
            kept_key: RefCell::default(),
            config,
            woke_reaper_at: Cell::new(0),
            is_migrated: Cell::new(false),
        }
    }

    /// Plans writes as of now.
    fn planner(&self) -> Planner<'_> {
        let now = time::now();
        Planner::new(&self.config, &self.keys, now, (now - self.woke_reaper_at.get()).abs() >= WAKE_PAUSE)
    }

    fn ledger(&self) -> Queries<'_> {
        Queries(&self.keys)
    }

    /// Spreads out writers that keep spoiling each other's guards.
    async fn back_off(&self, attempt: i64) {
        if attempt > 2 {
            let jitter = i64::from(uuid::Uuid::new_v4().as_bytes()[0]);
            H::sleep(1 + jitter % (attempt * attempt)).await;
        }
    }
}

/// 64 hex digits, for a key that replicas share through Redis.
fn random_secret() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}
