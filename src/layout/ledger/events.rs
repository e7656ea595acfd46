//! Writes an event to its shard's stream, counts it, and queues it for the webhook.

use super::keys::name;
use super::outbox::MAX_FAILED;
use super::{Record, Shard};
use crate::args;
use crate::layout::Planner;
use crate::layout::operation::{BoundedStream, Operation, command};
use crate::layout::plan::{Phase, Plan};
use crate::session::Reason;
use crate::time::{DAY, MINUTE, Millis};

/// Longer entries always count as large, however few a stream keeps.
const MAX_SMALL_BYTES: usize = 2000;
/// A small entry compares its stream with `maxmemory` in one of so many milliseconds.
const MEASURE_EVERY: Millis = 31;

impl Planner<'_> {
    /// The operations for one event. They belong in the block that changes the record.
    pub(super) fn event(
        &self,
        record: &Record,
        kind: &'static str,
        reason: Option<Reason>,
        at: Millis,
    ) -> Vec<Operation> {
        let (id, event) = record.event(kind, reason, at, self.config.store.encoding);
        let shard = self.keys.shard_of(&record.handle);
        // The stream's bounds must not cost a slow receiver any event, so deliveries have a copy.
        let delivery = self.config.events.webhook.as_ref().map(|_| self.enqueue(shard, id, event.clone()));
        let count = Operation::Count {
            stats: self.keys.ledger(shard, name::STATS),
            activity: self.keys.activity(shard, self.now),
            kind,
            minute: self.now / MINUTE,
            ttl: DAY,
        };
        [self.append(self.event_stream(shard), "event", event), count].into_iter().chain(delivery).collect()
    }

    /// Adds an entry to a stream. Only large ones are weighed, so that the usual event costs one command.
    pub(super) fn append(&self, stream: BoundedStream, field: &'static str, text: String) -> Operation {
        if text.len() > stream.small_bytes || self.now % MEASURE_EVERY == 0 {
            return Operation::Append { stream, field, text };
        }
        command("XADD", &stream.key, args!["MAXLEN", "~", stream.max_length.to_string(), "*", field, text])
    }

    /// Cuts a shard's streams down to their part of `maxmemory`, for when that has been lowered.
    pub fn trim_streams(&self, shard: Shard) -> Plan {
        let mut plan = self.plan(self.keys.ledger(shard, name::EVENTS)).essential();
        plan.add(Phase::Ledger, [self.event_stream(shard), self.failure_stream(shard)].map(Operation::Trim).into());
        plan
    }

    fn event_stream(&self, shard: Shard) -> BoundedStream {
        self.stream(shard, name::EVENTS, self.config.events.max_length)
    }

    pub(super) fn failure_stream(&self, shard: Shard) -> BoundedStream {
        self.stream(shard, name::FAILED, MAX_FAILED)
    }

    /// Half of `events.max_bytes` is for entries so small that `length` of them fit, and half for the others.
    fn stream(&self, shard: Shard, name: &str, length: usize) -> BoundedStream {
        let key = self.keys.ledger(shard, name);
        let half = self.config.events.max_bytes / 2;
        BoundedStream {
            sizes_key: format!("{key}:large"),
            key,
            max_length: shard.share(length),
            small_bytes: (half / length).clamp(1, MAX_SMALL_BYTES),
            max_large_bytes: shard.share(half),
            memory_parts: self.keys.memory_parts(),
        }
    }
}
