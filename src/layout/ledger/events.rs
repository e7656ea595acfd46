//! Writes an event to its shard's stream, counts it, and queues it for the webhook.

use super::keys::name;
use super::{Record, Shard};
use crate::args;
use crate::layout::Planner;
use crate::layout::plan::Command;
use crate::session::Reason;
use crate::time::{DAY, MINUTE, Millis};

impl Planner<'_> {
    /// The commands for one event. They belong in the block that changes the record.
    pub(super) fn event(&self, record: &Record, kind: &str, reason: Option<Reason>, at: Millis) -> Vec<Command> {
        let (id, event) = record.event(kind, reason, at, self.config.store.encoding);
        let (shard, events) = (self.keys.shard_of(&record.handle), &self.config.events);
        let counts = args![kind, (self.now / MINUTE).to_string(), DAY.to_string()];
        let mut commands = vec![
            self.append(shard, name::EVENTS, events.max_length, ("event", &event)),
            Command::new("@count", &self.keys.ledger(shard, name::STATS), counts)
                .and_key(self.keys.activity(shard, self.now)),
        ];
        // The stream's bounds must not cost a slow receiver any event, so deliveries have a copy.
        if events.webhook.is_some() {
            commands.push(self.enqueue(shard, &id, &event));
        }
        commands
    }

    /// Adds an entry to a stream that keeps about `length` of them, and at most `events.max_bytes`.
    ///
    /// Half of the bytes are for entries so small that `length` of them fit. Only larger ones are
    /// weighed, so that the usual event costs one command.
    pub(super) fn append(&self, shard: Shard, stream: &str, length: usize, (field, text): (&str, &str)) -> Command {
        let (key, half) = (self.keys.ledger(shard, stream), self.config.events.max_bytes / 2);
        let cap = shard.share(length).to_string();
        if text.len() <= half / length {
            return Command::new("XADD", &key, args!["MAXLEN", "~", cap, "*", field, text]);
        }
        let arguments = args![cap, shard.share(half).to_string(), field, text];
        Command::new("@append_large", &key, arguments).and_key(format!("{key}:large"))
    }
}
