//! A session's attributes as the edge last saw them, for its ending event: Redis tells of a key's
//! expiry only when the data has gone.
//!
//! A snapshot is a hash beside the session's, with the same fields for the handle and the application's attributes.
//! The script that writes the session's hash writes the same fields to it. So the snapshot never holds a value that
//! lost a race, a write costs only what it changes, and it need not visit the ledger.

use crate::layout::Planner;
use crate::layout::operation::{Operation, SnapshotKeys, expire};
use crate::session::attribute::{Fields, HANDLE};
use crate::session::{Handle, Session, SessionId, encoding};
use crate::time::Millis;

/// A snapshot, read.
pub struct Snapshot {
    pub handle: Handle,
    /// The application's attributes, by their fields in the hash.
    pub data: Fields,
}

impl Snapshot {
    /// None for a key that is missing.
    pub fn read(mut fields: Fields) -> Option<Self> {
        let handle = Handle::parse(&encoding::read_string(&fields.remove(HANDLE)?)?)?;
        Some(Self { handle, data: fields })
    }
}

impl Planner<'_> {
    pub(in crate::layout) fn snapshot_keys(&self, session: &Session) -> SnapshotKeys {
        self.snapshot_keys_of(&session.id, self.retention(session))
    }

    pub(super) fn snapshot_keys_of(&self, id: &SessionId, ttl: Millis) -> SnapshotKeys {
        SnapshotKeys { key: self.keys.snapshot(id), old_key: self.keys.old_snapshot(id), ttl }
    }

    /// For a hash that has just been renamed.
    pub(in crate::layout) fn move_snapshot(&self, before: &Session, next: &Session) -> Operation {
        let hash = self.keys.hash(&next.id);
        Operation::MoveSnapshot { from: self.snapshot_keys(before), to: self.snapshot_keys(next), hash }
    }

    pub(super) fn renew_snapshot(&self, session: &Session) -> Operation {
        expire(&self.keys.snapshot(&session.id), self.retention(session))
    }

    pub(in crate::layout) fn drop_snapshot(&self, id: &SessionId) -> Operation {
        Operation::DropSnapshot(self.snapshot_keys_of(id, 0))
    }
}
