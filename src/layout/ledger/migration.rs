//! From formats 1 and 2 to format 3. Each step is safe to repeat, and until it has run the old form is read.
//!
//! | What | Format 1 | Format 2 | Format 3 |
//! |---|---|---|---|
//! | A session's attributes | In its record | A MessagePack list in `edge:snapshot:{…}` | The hash `edge:data:{…}` |
//! | The handle for an id | `{edge}:id:<id>` | The first item of that list | A field of that hash |
//! | A user's handles | The set `{edge}:user:<user>` | The sorted set `edge:user:<user>` | The same |
//!
//! Nothing else moves. Format 1 had only the first shard, and a session stays in its shard, so its
//! handle, its due time, its events and their deliveries are where they were. A session that logs out or changes its id
//! before its turn leaves its keys of format 1 to expire.

use rmp::decode::{read_array_len, read_str_len};

use super::queries::Queries;
use super::record::ID;
use super::{Record, Shard, Snapshot};
use crate::args;
use crate::codec::Encoding;
use crate::layout::keys::Keys;
use crate::layout::operation::{Command, Condition, Operation, command, expire};
use crate::layout::plan::{Phase, Plan};
use crate::layout::{Planner, set_fields, write_fields};
use crate::session::SessionId;
use crate::session::attribute::{Fields, HANDLE, PREFIX};
use crate::time::Millis;

fn old_id_key(keys: &Keys, id: &SessionId) -> String {
    keys.ledger(Shard::FIRST, "id:") + id.reveal()
}

fn old_user_key(keys: &Keys, user: &str) -> String {
    keys.ledger(Shard::FIRST, "user:") + user
}

impl Snapshot {
    /// Reads a snapshot of format 2. None for a key that is missing.
    pub fn read_packed(mut bytes: &[u8]) -> Option<Self> {
        let length = read_array_len(&mut bytes).ok()?;
        let mut next = || {
            let length = read_str_len(&mut bytes).ok()?;
            bytes.split_off(..length as usize)
        };
        let mut fields = Fields::from([(HANDLE.to_owned(), next()?.to_vec())]);
        for _ in 0..length / 2 {
            let name = str::from_utf8(next()?);
            let value = next()?;
            fields.extend(name.ok().map(|name| ([PREFIX, name].concat(), value.to_vec())));
        }
        Self::read(fields)
    }
}

impl Queries<'_> {
    /// The handle for an id, in format 1.
    pub fn old_handle_of(&self, id: &SessionId) -> Command {
        Command::new("GET", &old_id_key(self.0, id), args![])
    }

    /// The snapshot under an id, in format 2.
    pub fn old_snapshot(&self, id: &SessionId) -> Command {
        Command::new("GET", &self.0.old_snapshot(id), args![])
    }

    /// How long the record has to live, in milliseconds.
    pub fn ttl_of(&self, record: &Record) -> Command {
        Command::new("PTTL", &self.0.record(&record.handle), args![])
    }

    /// Some of the user's handles that are still in format 1, and how long they have to live.
    pub fn old_handles_of(&self, user: &str, count: usize) -> [Command; 2] {
        let key = old_user_key(self.0, user);
        [Command::new("SRANDMEMBER", &key, args![count.to_string()]), Command::new("PTTL", &key, args![])]
    }
}

impl Planner<'_> {
    /// Gives the session a snapshot that lives as long as its record, unless a write has made a newer one.
    pub fn migrate_record(&self, record: &Record, ttl: Millis, is_format_1: bool) -> Plan {
        let mut plan = self.plan(self.keys.record(&record.handle));
        plan.add(Phase::Prepare, vec![Operation::ConvertSnapshot(self.snapshot_keys_of(&record.id, ttl))]);
        if is_format_1 {
            let snapshot = self.keys.snapshot(&record.id);
            let handle = (HANDLE.to_owned(), Encoding::Json.string(record.handle.as_str()));
            let copy = set_fields(&snapshot, record.data.clone().into_iter().chain([handle]).collect());
            plan.add(Phase::Prepare, vec![copy, expire(&snapshot, ttl)]).when(Condition::Missing.on(&snapshot));

            let strip = write_fields(&plan.home, record.data.keys().map(|field| (field.as_str(), None)), None);
            let drop_id = command("DEL", &old_id_key(self.keys, &record.id), args![]);
            plan.add(Phase::Ledger, vec![strip, drop_id]).when(self.unchanged(record, &[ID]));
        }
        plan
    }

    /// For a record that ends with no snapshot, as one does that has not had its turn.
    pub(super) fn drop_format_1_keys(&self, record: &Record) -> Vec<Operation> {
        if self.keys.shard_of(&record.handle) != Shard::FIRST {
            return Vec::new();
        }
        let leave = |user: &String| command("SREM", &old_user_key(self.keys, user), args![record.handle.as_str()]);
        let drop_id = command("DEL", &old_id_key(self.keys, &record.id), args![]);
        record.user.iter().map(leave).chain([drop_id]).collect()
    }

    /// Moves these handles to the user's new set, which is to live at least as long as the old.
    pub fn migrate_user(&self, user: &str, handles: Vec<Vec<u8>>, ttl: Millis) -> Plan {
        let mut plan = self.plan(self.keys.user(user)).essential();
        let members = handles.iter().flat_map(|handle| args!["0", handle]).collect();
        let extend = Operation::ExtendLife { key: plan.home.clone(), ttl };
        plan.add(Phase::Prepare, vec![command("ZADD", &plan.home, members), extend]);
        plan.add(Phase::Ledger, vec![command("SREM", &old_user_key(self.keys, user), handles)]);
        plan
    }
}
