//! Plans that concern no one session: the reaper's clock, and how sweeps share their work.

use super::Shard;
use super::keys::name;
use super::queries::{Bookmark, Queries, Schedule};
use crate::args;
use crate::layout::Planner;
use crate::layout::plan::{Command, Condition, Phase, Plan};
use crate::session::Handle;
use crate::time::{Millis, SECOND};

/// Starts the clock of a reaper on Spin. A trigger's channel can't follow the namespace in `config`.
pub const CLOCK_CHANNEL: &str = "edge-session:clock";
/// The least time between two attempts to start the reaper's clock: by a shard's writes, and by `ready`.
const WAKE_EVERY: Millis = 10 * SECOND;
const READY_WAKES_EVERY: Millis = SECOND;

impl Planner<'_> {
    /// Proves that Redis takes a write through the script, and starts the clock of a reaper on Spin.
    pub fn readiness(&self) -> Plan {
        let mut plan = Plan::new(self.keys.ledger(Shard::FIRST, name::STATS));
        let write = Command::new("HSET", &plan.home, args!["ready_at", self.now.to_string()]);
        plan.add(Phase::Ledger, vec![write, self.wake_once_in(READY_WAKES_EVERY, Shard::FIRST, name::READY)]);
        plan
    }

    /// Starts the clock of a reaper on Spin, unless that was tried just now or it has nothing to do.
    pub fn wake_reaper(&self, handle: &Handle) -> Option<Plan> {
        let wake = self.wake(handle)?;
        let mut plan = Plan::new(wake.key.clone());
        plan.add(Phase::Ledger, vec![wake]);
        Some(plan)
    }

    /// Spin's Redis trigger has no start-up call, so traffic is what starts the reaper's clock.
    pub(super) fn wake(&self, handle: &Handle) -> Option<Command> {
        let events = &self.config.events;
        let is_wanted = events.sweep_interval.is_some() || events.webhook.is_some();
        is_wanted.then(|| self.wake_once_in(WAKE_EVERY, self.keys.shard_of(handle), name::CLOCK))
    }

    fn wake_once_in(&self, pause: Millis, shard: Shard, name: &str) -> Command {
        let arguments = args![pause.to_string(), CLOCK_CHANNEL, self.now.to_string()];
        Command::new("@wake", &self.keys.ledger(shard, name), arguments)
    }

    /// Moves a bookmark, unless someone else has moved it `from` there first.
    pub fn move_bookmark(&self, bookmark: Bookmark, from: &str, to: &str) -> Plan {
        let mut plan = Plan::new(self.keys.ledger(Shard::FIRST, name::STATS));
        let is_there = Condition::Fields(vec![(bookmark.field().into(), from.into())]).on(&plan.home);
        plan.add(Phase::Ledger, vec![Command::new("HSET", &plan.home, args![bookmark.field(), to])]).when(is_there);
        plan
    }

    /// Removes an order that has been carried out, unless it has been given again since.
    pub fn close_order(&self, schedule: Schedule, text: &[u8], given: Millis) -> Plan {
        let remove = Queries(self.keys).unschedule(schedule, vec![text.into()]);
        let mut plan = Plan::new(remove.key.clone());
        let is_same = Condition::Score(String::from_utf8_lossy(text).into(), given.to_string()).on(&plan.home);
        plan.add(Phase::Ledger, vec![remove]).when(is_same);
        plan
    }
}
