//! Reads sessions from a replica near this edge, as long as a heartbeat shows that it keeps up with the primary.
//!
//! A replica that is cut off goes on answering, so each edge that reads it writes the time to the primary now and then.
//! The replica counts while its copy of that time is less than `store.max_staleness` old. The heartbeat also expires
//! after that long, which limits what a writer's wrong clock can do.

use std::cell::Cell;

use super::executor::{fields, read_together, whole_hash};
use super::{Error, Memo};
use crate::args;
use crate::config::{StoreConfig, Topology};
use crate::layout::operation::{Command, Read};
use crate::redis::{self, Driver, Redis, Value};
use crate::session::{Session, SessionId};
use crate::time::{self, Millis};
use crate::{log, trace};

/// How many heartbeats are written within `store.max_staleness`.
const BEATS: Millis = 4;
/// A replica gets this part of `store.max_staleness` to answer in, and then the primary is asked.
const TIMEOUT_PARTS: Millis = 8;
const PROBE_PAUSE: Millis = 20;

face! {
    /// The replica that `redis_read_url` names. Without one, nothing here makes a call.
    Replica, replica
}

/// The connection to the replica, and what this process remembers of it.
pub(super) struct Link<H: Driver> {
    redis: Redis<H>,
    /// Names the heartbeat, so that only edges with this primary and this replica vouch for it.
    pair: String,
    beat_at: Cell<Millis>,
    failed_at: Cell<Millis>,
}

impl<H: Driver> Link<H> {
    pub(super) fn new(config: &StoreConfig) -> Option<Self> {
        let url = config.read_url.clone()?;
        let pair = format!("{} {}", config.url.node, url.node);
        let timeout = config.timeout.min(config.max_staleness / TIMEOUT_PARTS);
        let redis = Redis::new(StoreConfig { url, topology: Topology::Single, timeout, ..config.clone() });
        Some(Self { redis, pair, beat_at: Cell::new(0), failed_at: Cell::new(0) })
    }

    fn heartbeat(&self) -> Memo<'_> {
        Memo { kind: "heartbeat", name: &self.pair }
    }
}

/// What a look at the replica has found.
#[derive(Default)]
pub struct NearRead {
    /// Only a live session that the ledger knows as it is. Whatever else is true, the primary must say.
    pub session: Option<Session>,
    /// The caller is to run [`Replica::beat`], and need not wait for it.
    pub is_beat_due: bool,
}

impl<H: Driver> Replica<'_, H> {
    /// One call. A replica that has failed is left alone for `store.max_staleness`.
    pub async fn load(&self, id: &SessionId) -> NearRead {
        let max_staleness = self.config.store.max_staleness;
        let Some(link) = self.link.as_ref().filter(|link| !is_within(link.failed_at.get(), max_staleness)) else {
            return NearRead::default();
        };
        // In one script, since a replica may restart with older data between two commands.
        let reads = [self.get(link.heartbeat()), whole_hash(&self.keys.hash(id)).into()];
        let [heartbeat, hash] = match read_together(&link.redis, reads).await {
            Ok(replies) => replies,
            Err(error) => {
                if !is_within(link.failed_at.replace(time::now()), max_staleness) {
                    log::warn("replica-failed", error);
                }
                return NearRead::default();
            }
        };
        let lag = self.age_of(&heartbeat);
        trace::with(|trace| trace.replica_lag = lag);
        let session = lag.and_then(|_| self.parse(id, fields(hash)).ok()?);
        let is_old = lag.is_none_or(|lag| lag >= self.beat_interval());
        let is_beat_due = is_old && !is_within(link.beat_at.get(), self.beat_interval());
        if is_beat_due {
            link.beat_at.set(time::now());
        }
        let mut session = session.filter(|session| self.is_live(session) && session.is_tracked());
        if let Some(session) = &mut session {
            session.is_from_replica = true;
        }
        NearRead { session, is_beat_due }
    }

    /// The time between two heartbeats.
    pub fn beat_interval(&self) -> Millis {
        self.config.store.max_staleness / BEATS
    }

    /// Writes the heartbeat to the primary.
    pub async fn beat(&self) -> Result<(), Error> {
        let Some(link) = &self.link else {
            return Ok(());
        };
        let now = time::now();
        link.beat_at.set(now);
        self.memos().set(link.heartbeat(), &now.to_string(), self.config.store.max_staleness).await
    }

    /// The age of the replica's heartbeat, which is the most that it can be behind. None if it has none that counts.
    pub async fn lag(&self) -> Option<Millis> {
        let link = self.link.as_ref()?;
        let [heartbeat] = read_together(&link.redis, [self.get(link.heartbeat())]).await.ok()?;
        self.age_of(&heartbeat)
    }

    /// How long a write to the primary takes to show on the replica. None if that is over `store.max_staleness`.
    pub async fn time_to_follow(&self) -> Result<Option<Millis>, Error> {
        let link = self.link.as_ref().ok_or(redis::Error::Refused("there is no redis_read_url".into()))?;
        let probe = Memo { kind: "probe", name: &uuid::Uuid::new_v4().to_string() };
        let max_staleness = self.config.store.max_staleness;
        let began = time::now();
        self.memos().set(probe, "1", max_staleness).await?;
        while is_within(began, max_staleness) {
            let [copy] = read_together(&link.redis, [self.get(probe)]).await?;
            if copy.first().is_some_and(|value| *value != Value::Nil) {
                return Ok(Some(time::now() - began));
            }
            H::sleep(PROBE_PAUSE).await;
        }
        Ok(None)
    }

    fn get(&self, memo: Memo) -> Read {
        Command::new("GET", &self.keys.memo(memo.kind, memo.name), args![]).into()
    }

    /// A heartbeat from the future shows nothing.
    fn age_of(&self, heartbeat: &[Value]) -> Option<Millis> {
        let age = time::now().saturating_sub(heartbeat.first()?.int()?);
        (0..self.config.store.max_staleness).contains(&age).then_some(age)
    }
}

/// Whether less than `length` has passed since then.
fn is_within(since: Millis, length: Millis) -> bool {
    (0..length).contains(&(time::now() - since))
}
