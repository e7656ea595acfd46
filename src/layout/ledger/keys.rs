//! The ledger's keys, which nothing outside this module names. docs/architecture.md says what each holds.
//!
//! All that concerns one handle lies in one shard, and a shard lies in one slot of a cluster, so that
//! a record and its event change in one atomic step.

use crate::layout::keys::Keys;
use crate::session::{Handle, SessionId};
use crate::time::{DAY, Millis};

/// With one of these numbers, the hash tag `edge.<number>` falls in each 32nd of a cluster's slots.
const SPREAD: [u8; 32] = [
    20, 33, 11, 2, 51, 42, 60, 73, 21, 32, 10, 3, 50, 43, 61, 72, 22, 31, 13, 0, 53, 40, 62, 71, 23, 30, 12, 1, 52, 41,
    63, 70,
];

/// The event streams, the failed deliveries and the waiting ones may each take one in so many parts of `maxmemory`.
pub const MEMORY_PARTS: usize = 10;

/// A part of the ledger. One Redis has only the first. On a cluster the first holds what concerns
/// no one session, and the sessions from before there were shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard(usize);

impl Shard {
    /// The one whose keys are under `{edge}`.
    pub const FIRST: Self = Self(0);

    /// Its part of a limit that holds for the whole ledger. The first may have been the whole ledger.
    pub(super) fn share(self, limit: usize) -> usize {
        if self == Self::FIRST { limit } else { limit.div_ceil(SPREAD.len()) }
    }
}

/// Names for [`Keys::ledger`].
pub(super) mod name {
    pub const DUE: &str = "due";
    pub const HANDLES: &str = "handles";
    pub const EVENTS: &str = "events";
    pub const STATS: &str = "stats";
    pub const UNFINISHED: &str = "unfinished";
    pub const OUTBOX: &str = "outbox";
    pub const DELIVERIES: &str = "letters";
    pub const FAILED: &str = "failed";
    pub const CLOCK: &str = "clock";
    pub const READY: &str = "clock:ready";
    pub const SWEEPER: &str = "sweeper";
    pub const REVOCATIONS: &str = "revocations";
    pub const BACKLOG: &str = "backlog";
}

impl Keys {
    /// Every shard, in a fixed order.
    pub fn shards(&self) -> impl Iterator<Item = Shard> + use<> {
        (0..=if self.is_cluster { SPREAD.len() } else { 0 }).map(Shard)
    }

    /// The shard that keeps a session, for all its life.
    pub fn shard_of(&self, handle: &Handle) -> Shard {
        match handle.shard_byte() {
            Some(byte) if self.is_cluster => Shard(1 + usize::from(byte) % SPREAD.len()),
            _ => Shard::FIRST,
        }
    }

    /// Into how many parts `maxmemory` is cut for each stream and outbox. A shard has three of those, and one master
    /// may hold every shard, so together they take less than a third.
    pub(super) fn memory_parts(&self) -> usize {
        MEMORY_PARTS * self.shards().count()
    }

    pub(super) fn ledger(&self, shard: Shard, name: &str) -> String {
        match shard.0.checked_sub(1).and_then(|index| SPREAD.get(index)) {
            Some(number) => self.key(&["{edge.", &number.to_string(), "}:", name]),
            None => self.key(&["{edge}:", name]),
        }
    }

    pub(super) fn record(&self, handle: &Handle) -> String {
        self.ledger(self.shard_of(handle), "session:") + handle.as_str()
    }

    /// Beside the queues of jobs, so that one script writes both.
    pub(super) fn job_note(&self, id: &str) -> String {
        self.ledger(Shard::FIRST, "logout:") + id
    }

    pub(super) fn activity(&self, shard: Shard, at: Millis) -> String {
        self.ledger(shard, "activity:") + &(at / DAY).to_string()
    }

    /// In the slot of the session's hash, so that one script writes both.
    pub(super) fn snapshot(&self, id: &SessionId) -> String {
        self.beside("data", &self.hash(id))
    }

    /// The snapshot as format 2 kept it.
    pub(super) fn old_snapshot(&self, id: &SessionId) -> String {
        self.beside("snapshot", &self.hash(id))
    }

    /// Why the session under this id has just been ended.
    pub(super) fn reason(&self, id: &SessionId) -> String {
        self.beside("reason", &self.hash(id))
    }

    /// The users who have sessions with this digest of a provider's subject.
    pub(super) fn subject(&self, digest: &str) -> String {
        self.key(&["edge:mark:", digest])
    }

    /// In a slot of its own.
    pub(super) fn user(&self, name: &str) -> String {
        self.key(&["edge:user:", name])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_spread_evenly_over_the_slots() {
        let parts = SPREAD.map(|number| usize::from(crate::redis::slot(&format!("edge.{number}"))) / 512);
        assert!(parts.into_iter().eq(0..32), "{parts:?}");
    }
}
