//! From format 1 to format 2. Each step is safe to repeat, and until it has run the old form is read.
//!
//! | What | Format 1 | Format 2 |
//! |---|---|---|
//! | A session's attributes | In its record | In its snapshot |
//! | The handle for an id | `{edge}:id:<id>` | In the snapshot |
//! | A user's handles | The set `{edge}:user:<user>` | The sorted set `edge:user:<user>` |
//!
//! Nothing else moves. Format 1 had only the first shard, and a session stays in its shard, so its
//! handle, its due time, its events and their deliveries are where they were.

use rmp::encode::{self, ByteBuf};

use super::queries::Queries;
use super::record::ID;
use super::{Record, Shard};
use crate::args;
use crate::codec::Encoding;
use crate::layout::Planner;
use crate::layout::keys::Keys;
use crate::layout::plan::{Command, Phase, Plan};
use crate::session::SessionId;
use crate::session::attribute::PREFIX;
use crate::time::Millis;

fn old_id_key(keys: &Keys, id: &SessionId) -> String {
    keys.ledger(Shard::FIRST, "id:") + id.reveal()
}

fn old_user_key(keys: &Keys, user: &str) -> String {
    keys.ledger(Shard::FIRST, "user:") + user
}

impl Queries<'_> {
    /// The handle for an id, if its session has not been migrated.
    pub fn old_handle_of(&self, id: &SessionId) -> Command {
        Command::new("GET", &old_id_key(self.0, id), args![])
    }

    /// How long the record has to live, in milliseconds.
    pub fn life_of(&self, record: &Record) -> Command {
        Command::new("PTTL", &self.0.record(&record.handle), args![])
    }

    /// Some of the user's handles that are still in format 1, and how long they have to live.
    pub fn old_handles_of(&self, user: &str, count: usize) -> [Command; 2] {
        let key = old_user_key(self.0, user);
        [Command::new("SRANDMEMBER", &key, args![count.to_string()]), Command::new("PTTL", &key, args![])]
    }
}

impl Planner<'_> {
    /// Moves a record's attributes into a snapshot that lives as long, unless a write has made a newer one.
    pub fn migrate_record(&self, record: &Record, life: Millis) -> Plan {
        let mut items = vec![Encoding::Json.string(record.handle.as_str())];
        for (field, value) in &record.data {
            items.extend([field.strip_prefix(PREFIX).unwrap_or(field).into(), value.clone()]);
        }
        // Writes to a `ByteBuf` can't fail.
        let mut packed = ByteBuf::new();
        let _ = encode::write_array_len(&mut packed, items.len() as u32);
        for item in items {
            let _ = encode::write_str_len(&mut packed, item.len() as u32);
            packed.as_mut_vec().extend(item);
        }
        let mut plan = Plan::new(self.keys.record(&record.handle));
        let snapshot = args![packed.as_slice(), "NX", "PX", life.to_string()];
        plan.add(Phase::Prepare, vec![Command::new("SET", &self.keys.snapshot(&record.id), snapshot)]);
        let mut commands = Command::put(&plan.home, record.data.keys().map(|field| (field.as_str(), None)));
        commands.push(Command::new("DEL", &old_id_key(self.keys, &record.id), args![]));
        plan.add(Phase::Ledger, commands).when(self.unchanged(record, &[ID]));
        plan
    }

    /// Moves these handles to the user's new set, which is to live at least as long as the old.
    pub fn migrate_user(&self, user: &str, handles: Vec<Vec<u8>>, life: Millis) -> Plan {
        let mut plan = Plan::new(self.keys.user(user));
        let members = handles.iter().flat_map(|handle| args!["0", handle]).collect();
        let commands = [("ZADD", members), ("@outlast", args![life.to_string()])];
        plan.add(Phase::Prepare, commands.map(|(name, arguments)| Command::new(name, &plan.home, arguments)).into());
        plan.add(Phase::Ledger, vec![Command::new("SREM", &old_user_key(self.keys, user), handles)]);
        plan
    }

    /// For a record that ends or changes its id before its turn has come: removes what format 1 kept for it.
    pub(super) fn drop_old_keys(&self, record: &Record, ends: bool) -> Vec<Command> {
        if self.keys.shard_of(&record.handle) != Shard::FIRST {
            return Vec::new();
        }
        let set = record.user.as_ref().filter(|_| ends).map(|user| old_user_key(self.keys, user));
        let leave = set.map(|set| Command::new("SREM", &set, args![record.handle.as_str()]));
        [Command::new("DEL", &old_id_key(self.keys, &record.id), args![])].into_iter().chain(leave).collect()
    }
}
