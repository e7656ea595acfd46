//! Plans that concern no one session: the reaper's clock, and how sweeps share their work.

use super::Shard;
use super::keys::name;
use super::queries::{Checkpoint, Milestone, REFUSED_COOKIES};
use crate::args;
use crate::layout::Planner;
use crate::layout::operation::{Condition, Operation, command};
use crate::layout::plan::{Phase, Plan};
use crate::session::{Handle, SessionId};
use crate::time::{Millis, SECOND};

/// Starts the clock of a reaper on Spin. A trigger's channel can't follow the namespace in `config`.
pub const CLOCK_CHANNEL: &str = "edge-session:clock";
/// The least time between two attempts to start the reaper's clock: by a shard's writes, and by `ready`.
const WAKE_EVERY: Millis = 10 * SECOND;
const READY_WAKES_EVERY: Millis = SECOND;

impl Planner<'_> {
    /// Proves that Redis takes a write through the script, and starts the clock of a reaper on Spin.
    /// Where a login is one script, this names the same kinds of key, so that it fails wherever a login would.
    pub fn readiness(&self) -> Plan {
        let mut plan = self.plan(self.keys.ledger(Shard::FIRST, name::STATS));
        if !self.is_cluster() {
            let id = SessionId::random();
            plan.guard.extend([self.keys.hash(&id), self.keys.snapshot(&id)].map(|key| Condition::Missing.on(&key)));
        }
        let write = command("HSET", &plan.home, args!["ready_at", self.now.to_string()]);
        plan.add(Phase::Ledger, vec![write, self.wake_once_in(READY_WAKES_EVERY, Shard::FIRST, name::READY)]);
        plan
    }

    /// Starts the clock of a reaper on Spin, unless that was tried just now or it has nothing to do.
    pub fn wake_reaper(&self, handle: &Handle) -> Option<Plan> {
        let mut plan = self.plan(self.keys.record(handle)).essential();
        plan.add(Phase::Ledger, vec![self.wake(self.keys.shard_of(handle))?]);
        Some(plan)
    }

    /// Spin's Redis trigger has no start-up call, so traffic and logouts are what start the reaper's clock.
    pub(super) fn wake(&self, shard: Shard) -> Option<Operation> {
        let events = &self.config.events;
        let is_wanted = events.sweep_interval.is_some() || events.webhook.is_some();
        (is_wanted && self.may_wake).then(|| self.wake_once_in(WAKE_EVERY, shard, name::CLOCK))
    }

    fn wake_once_in(&self, pause: Millis, shard: Shard, name: &str) -> Operation {
        let key = self.keys.ledger(shard, name);
        Operation::PublishSeldom { key, pause, channel: CLOCK_CHANNEL, message: self.now.to_string() }
    }

    /// Moves a checkpoint, unless someone else has moved it `from` there first.
    pub fn move_checkpoint(&self, checkpoint: Checkpoint, from: &str, to: &str) -> Plan {
        let mut plan = self.plan(self.keys.ledger(Shard::FIRST, name::STATS)).essential();
        let is_there = Condition::Fields(vec![(checkpoint.field().into(), from.into())]).on(&plan.home);
        plan.add(Phase::Ledger, vec![command("HSET", &plan.home, args![checkpoint.field(), to])]).when(is_there);
        plan
    }

    /// Sets a milestone's number.
    pub fn set_milestone(&self, milestone: Milestone, number: i64) -> Plan {
        let mut plan = self.plan(self.keys.ledger(Shard::FIRST, name::STATS)).essential();
        plan.add(Phase::Ledger, vec![command("HSET", &plan.home, args![milestone.field(), number.to_string()])]);
        plan
    }

    /// Adds one to the count of refused cookies.
    pub fn count_refused_cookie(&self) -> Plan {
        let mut plan = self.plan(self.keys.ledger(Shard::FIRST, name::STATS)).essential();
        plan.add(Phase::Ledger, vec![command("HINCRBY", &plan.home, args![REFUSED_COOKIES, "1"])]);
        plan
    }

    /// Tells other sweeps to leave the shard alone for so long. Its block is skipped if another has said so.
    pub fn claim_shard(&self, shard: Shard, ttl: Millis) -> Plan {
        self.claim(self.keys.ledger(shard, name::SWEEPER), "", ttl).essential()
    }

    /// Sets a key that expires. Its block is skipped if the key exists.
    pub fn claim(&self, key: String, text: &str, ttl: Millis) -> Plan {
        let mut plan = self.plan(key);
        let is_free = Condition::Missing.on(&plan.home);
        plan.add(Phase::Ledger, vec![command("SET", &plan.home, args![text, "PX", ttl.to_string()])]).when(is_free);
        plan
    }

    /// Sets a key that expires, whether or not it exists.
    pub fn set_text(&self, key: String, text: &str, ttl: Millis) -> Plan {
        let mut plan = self.plan(key);
        plan.add(Phase::Ledger, vec![command("SET", &plan.home, args![text, "PX", ttl.to_string()])]);
        plan
    }
}
