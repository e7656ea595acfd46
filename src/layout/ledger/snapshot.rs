//! A session's attributes as the edge last saw them, for its ending event: Redis tells of a key's
//! expiry only when the data has gone.
//!
//! The script that writes a hash also makes the snapshot, from the hash itself. So the snapshot never
//! holds a value that lost a race, and a write need not visit the ledger. It is one MessagePack list
//! of names and values, which takes half the memory of a hash.

use rmp::decode::{read_array_len, read_str_len};

use crate::args;
use crate::layout::Planner;
use crate::layout::plan::Command;
use crate::session::attribute::{Fields, HANDLE, PREFIX, RESERVED_NAME, RESERVED_PREFIXES};
use crate::session::{Handle, Session, SessionId, encoding};

/// A snapshot, read.
pub struct Snapshot {
    pub handle: Handle,
    /// The application's attributes, by their fields in the hash.
    pub data: Fields,
}

impl Snapshot {
    /// None for a key that is missing.
    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        let length = read_array_len(&mut bytes).ok()?;
        let mut next = || {
            let length = read_str_len(&mut bytes).ok()?;
            bytes.split_off(..length as usize)
        };
        let handle = Handle::parse(&encoding::read_string(next()?)?)?;
        let mut data = Fields::new();
        for _ in 0..length / 2 {
            let (name, value) = (str::from_utf8(next()?), next()?);
            data.extend(name.ok().map(|name| ([PREFIX, name].concat(), value.to_vec())));
        }
        Some(Self { handle, data })
    }
}

impl Planner<'_> {
    /// Makes the snapshot of the session's hash, as that is when the command runs.
    pub(in crate::layout) fn take_snapshot(&self, session: &Session) -> Command {
        let mut arguments = args![self.retention(session).to_string(), HANDLE, PREFIX, RESERVED_NAME];
        arguments.extend(RESERVED_PREFIXES.map(Vec::from));
        Command::new("@snapshot", &self.keys.hash(&session.id), arguments).and_key(self.keys.snapshot(&session.id))
    }

    pub(in crate::layout) fn drop_snapshot(&self, id: &SessionId) -> Command {
        Command::new("DEL", &self.keys.snapshot(id), args![])
    }
}
