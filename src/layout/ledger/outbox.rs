//! The events that wait to be delivered to the webhook.

use serde_json::{Value, json};

use super::Shard;
use super::keys::name;
use crate::args;
use crate::layout::Planner;
use crate::layout::operation::{Condition, Operation, OutboxLimits, command};
use crate::layout::plan::{Phase, Plan};
use crate::time::Millis;

pub(super) const MAX_FAILED: usize = 10_000;
/// A field of the shard's counts: the time of its last failed attempt, a space, and the cause.
pub(super) const LAST_FAILURE: &str = "last_failure";

/// An event on its way to the webhook.
pub struct Delivery {
    pub shard: Shard,
    pub id: String,
    pub event: Vec<u8>,
    /// How often it has been tried before.
    pub attempts: usize,
}

impl Delivery {
    /// The handle of the event's session, with which its id starts.
    pub fn handle(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }
}

/// What became of a delivery while it was leased.
pub enum DeliveryResult {
    Delivered,
    NotTried,
    /// It failed with this cause, and is to be tried again after this wait.
    Retry(Millis, String),
    /// It failed for the last time, with this cause.
    GivenUp(String),
}

/// How often a delivery has been tried and why that last failed, from its [`attempts_field`].
pub fn read_attempts(text: &str) -> (usize, Option<&str>) {
    let (count, cause) = text.split_once(' ').map_or((text, None), |(count, cause)| (count, Some(cause)));
    (count.parse().unwrap_or(0), cause)
}

/// Only a delivery that has failed has this second field, which is how those are counted.
pub(super) fn attempts_field(id: &str) -> String {
    format!("{id}:attempts")
}

impl Planner<'_> {
    /// Queues an event, unless its shard's part of `events.max_pending`, `events.max_bytes` or `maxmemory` is used up.
    pub(super) fn enqueue(&self, shard: Shard, id: String, event: String) -> Operation {
        let limits = OutboxLimits {
            max_count: shard.share(self.config.events.max_pending),
            max_bytes: shard.share(self.config.events.max_bytes),
            memory_parts: self.keys.memory_parts(),
        };
        self.enqueue_within(Some(limits), shard, id, event)
    }

    fn enqueue_within(&self, limits: Option<OutboxLimits>, shard: Shard, id: String, event: String) -> Operation {
        let [outbox, deliveries, stats] = self.outbox_keys(shard);
        Operation::Enqueue { outbox, deliveries, stats, id, event, due: self.now, limits }
    }

    fn outbox_keys(&self, shard: Shard) -> [String; 3] {
        [name::OUTBOX, name::DELIVERIES, name::STATS].map(|name| self.keys.ledger(shard, name))
    }

    /// Moves the failed delivery with this `entry` id back to the outbox, even if that is full. Its attempts start anew.
    pub fn requeue(&self, shard: Shard, entry: &str, event: &Value) -> Plan {
        let [outbox, deliveries, _] = self.outbox_keys(shard);
        let mut plan = self.plan(outbox).essential();
        if let Some(id) = event["id"].as_str() {
            let enqueue = self.enqueue_within(None, shard, id.to_owned(), event.to_string());
            let is_not_waiting = Condition::Fields(vec![(id.into(), Vec::new())]).on(&deliveries);
            plan.add(Phase::Guarded, vec![enqueue]).when(is_not_waiting);
        }
        plan.add(Phase::Guarded, vec![command("XDEL", &self.keys.ledger(shard, name::FAILED), args![entry])]);
        plan
    }

    /// Makes those of the deliveries that still wait due now.
    pub fn make_due(&self, shard: Shard, ids: &[String]) -> Plan {
        let mut plan = self.plan(self.keys.ledger(shard, name::OUTBOX)).essential();
        let members = ids.iter().flat_map(|id| args![self.now.to_string(), id]);
        plan.add(Phase::Ledger, vec![command("ZADD", &plan.home, args!["XX"].into_iter().chain(members).collect())]);
        plan
    }

    /// Forgets the deliveries that were given up on, and the count of those that were dropped.
    pub fn forget_failures(&self, shard: Shard) -> Plan {
        let stream = self.failure_stream(shard);
        let mut operations = Vec::from([&stream.key, &stream.sizes_key].map(|key| command("DEL", key, args![])));
        operations.push(command("HDEL", &self.keys.ledger(shard, name::STATS), args!["dropped"]));
        let mut plan = self.plan(stream.key).essential();
        plan.add(Phase::Ledger, operations);
        plan
    }

    /// Claims a delivery that was `due` then, by putting it off `until` its holder must have finished.
    pub fn lease(&self, shard: Shard, id: &str, due: Millis, until: Millis) -> Plan {
        let mut plan = self.plan(self.keys.ledger(shard, name::OUTBOX)).essential();
        plan.guard.push(Condition::Score { member: id.into(), score: due }.on(&plan.home));
        plan.add(Phase::Guarded, vec![command("ZADD", &plan.home, args![until.to_string(), id])]);
        plan
    }

    /// Ends a lease, unless another holder has dealt with the delivery meanwhile.
    pub fn release(&self, delivery: &Delivery, result: DeliveryResult) -> Plan {
        let [outbox, deliveries, stats] = self.outbox_keys(delivery.shard);
        let id = &delivery.id;
        let attempts = delivery.attempts + 1;
        let due_in = |wait: Millis| command("ZADD", &outbox, args![(self.now + wait).to_string(), id]);
        let remove = [
            command("ZREM", &outbox, args![id]),
            command("HDEL", &deliveries, args![id, attempts_field(id)]),
            command("HINCRBY", &stats, args!["letter_bytes", (-(delivery.event.len() as i64)).to_string()]),
        ];
        let note = |cause: &str| command("HSET", &stats, args![LAST_FAILURE, format!("{} {cause}", self.now)]);
        let operations = match result {
            DeliveryResult::Delivered => remove.into(),
            DeliveryResult::NotTried => vec![due_in(0)],
            DeliveryResult::Retry(wait, cause) => {
                let count = command("HSET", &deliveries, args![attempts_field(id), format!("{attempts} {cause}")]);
                vec![due_in(wait), count, note(&cause)]
            }
            DeliveryResult::GivenUp(cause) => {
                let event: Value = serde_json::from_slice(&delivery.event).unwrap_or_default();
                let failure = json!({"at": self.now, "attempts": attempts, "error": cause, "event": event});
                let keep = self.append(self.failure_stream(delivery.shard), "failure", failure.to_string());
                [keep, note(&cause)].into_iter().chain(remove).collect()
            }
        };
        let mut plan = self.plan(outbox.clone()).essential();
        let still_waits = Condition::Fields(vec![(id.clone(), delivery.event.clone())]).on(&deliveries);
        plan.add(Phase::Ledger, operations).when(still_waits);
        plan
    }
}
