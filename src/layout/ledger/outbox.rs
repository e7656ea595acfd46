//! The events that wait to be delivered to the webhook.

use serde_json::{Value, json};

use super::Shard;
use super::keys::name;
use crate::args;
use crate::layout::Planner;
use crate::layout::plan::{Command, Condition, Phase, Plan};
use crate::time::Millis;

const MAX_FAILED: usize = 10_000;
/// A field of the shard's counts: the time of its last failed attempt, a space, and the cause.
pub(super) const LAST_FAILURE: &str = "last_failure";

/// An event on its way to the webhook.
pub struct Letter {
    pub shard: Shard,
    pub id: String,
    pub event: Vec<u8>,
    /// How often it has been tried before.
    pub attempts: usize,
}

impl Letter {
    /// The handle of the event's session, with which its id starts.
    pub fn handle(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }
}

/// What became of a letter while it was leased.
pub enum Fate {
    Delivered,
    NotTried,
    /// It failed with this cause, and is to be tried again after this wait.
    Retry(Millis, String),
    /// It failed for the last time, with this cause.
    GivenUp(String),
}

/// How often a letter has been tried and why that last failed, from its [`attempts_field`].
pub fn read_attempts(text: &str) -> (usize, Option<&str>) {
    let (count, cause) = text.split_once(' ').map_or((text, None), |(count, cause)| (count, Some(cause)));
    (count.parse().unwrap_or(0), cause)
}

/// Only a letter that has failed has this second field, which is how those are counted.
pub(super) fn attempts_field(id: &str) -> String {
    format!("{id}:attempts")
}

impl Planner<'_> {
    /// Queues an event, unless its shard's part of `events.max_pending` or `events.max_bytes` is used up.
    pub(super) fn enqueue(&self, shard: Shard, id: &str, event: &str) -> Command {
        let limits = [self.config.events.max_pending, self.config.events.max_bytes].map(|limit| shard.share(limit));
        self.enqueue_within(limits, shard, id, event)
    }

    fn enqueue_within(&self, limits: [usize; 2], shard: Shard, id: &str, event: &str) -> Command {
        let [most, most_bytes] = limits.map(|limit| limit.to_string());
        let [outbox, letters, stats] =
            [name::OUTBOX, name::LETTERS, name::STATS].map(|name| self.keys.ledger(shard, name));
        Command::new("@enqueue", &outbox, args![most, most_bytes, id, event, self.now.to_string()])
            .and_key(letters)
            .and_key(stats)
    }

    /// Moves the failed delivery with this `entry` id back to the outbox, even if that is full. Its attempts start anew.
    pub fn requeue(&self, shard: Shard, entry: &str, event: &Value) -> Plan {
        let [outbox, letters, failed] =
            [name::OUTBOX, name::LETTERS, name::FAILED].map(|name| self.keys.ledger(shard, name));
        let mut plan = Plan::new(outbox);
        if let Some(id) = event["id"].as_str() {
            let enqueue = self.enqueue_within([usize::MAX; 2], shard, id, &event.to_string());
            plan.add(Phase::Guarded, vec![enqueue]).when(Condition::Fields(vec![(id.into(), Vec::new())]).on(&letters));
        }
        plan.add(Phase::Guarded, vec![Command::new("XDEL", &failed, args![entry])]);
        plan
    }

    /// Makes those of the letters that still wait due now.
    pub fn hasten(&self, shard: Shard, ids: &[String]) -> Plan {
        let mut plan = Plan::new(self.keys.ledger(shard, name::OUTBOX));
        let members = ids.iter().flat_map(|id| args![self.now.to_string(), id]);
        plan.add(
            Phase::Ledger,
            vec![Command::new("ZADD", &plan.home, args!["XX"].into_iter().chain(members).collect())],
        );
        plan
    }

    /// Forgets the deliveries that were given up on, and the count of those that were dropped.
    pub fn forget_failures(&self, shard: Shard) -> Plan {
        let [failed, stats] = [name::FAILED, name::STATS].map(|name| self.keys.ledger(shard, name));
        let delete = Command::new("DEL", &failed, args![]).and_key(format!("{failed}:large"));
        let mut plan = Plan::new(failed);
        plan.add(Phase::Ledger, vec![delete, Command::new("HDEL", &stats, args!["dropped"])]);
        plan
    }

    /// Claims a letter that was `due` then, by putting it off `until` its holder must have finished.
    pub fn lease(&self, shard: Shard, id: &str, due: Millis, until: Millis) -> Plan {
        let mut plan = Plan::new(self.keys.ledger(shard, name::OUTBOX));
        plan.guard.push(Condition::Score(id.to_owned(), due.to_string()).on(&plan.home));
        plan.add(Phase::Guarded, vec![Command::new("ZADD", &plan.home, args![until.to_string(), id])]);
        plan
    }

    /// Ends a lease, unless another holder has dealt with the letter meanwhile.
    pub fn release(&self, letter: &Letter, fate: Fate) -> Plan {
        let [outbox, letters, stats] =
            [name::OUTBOX, name::LETTERS, name::STATS].map(|name| self.keys.ledger(letter.shard, name));
        let (id, attempts) = (&letter.id, letter.attempts + 1);
        let due_in = |wait: Millis| Command::new("ZADD", &outbox, args![(self.now + wait).to_string(), id]);
        let remove = [
            Command::new("ZREM", &outbox, args![id]),
            Command::new("HDEL", &letters, args![id, attempts_field(id)]),
            Command::new("HINCRBY", &stats, args!["letter_bytes", (-(letter.event.len() as i64)).to_string()]),
        ];
        let note = |cause: &str| Command::new("HSET", &stats, args![LAST_FAILURE, format!("{} {cause}", self.now)]);
        let commands = match fate {
            Fate::Delivered => remove.into(),
            Fate::NotTried => vec![due_in(0)],
            Fate::Retry(wait, cause) => {
                let count = Command::new("HSET", &letters, args![attempts_field(id), format!("{attempts} {cause}")]);
                vec![due_in(wait), count, note(&cause)]
            }
            Fate::GivenUp(cause) => {
                let event: Value = serde_json::from_slice(&letter.event).unwrap_or_default();
                let failure = json!({"at": self.now, "attempts": attempts, "error": cause, "event": event});
                let keep = self.append(letter.shard, name::FAILED, MAX_FAILED, ("failure", &failure.to_string()));
                [keep, note(&cause)].into_iter().chain(remove).collect()
            }
        };
        let mut plan = Plan::new(outbox.clone());
        plan.add(Phase::Ledger, commands)
            .when(Condition::Fields(vec![(id.clone(), letter.event.clone())]).on(&letters));
        plan
    }
}
