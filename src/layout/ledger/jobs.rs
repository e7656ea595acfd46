//! Files and closes revocation jobs. [`crate::session::revocation`] says what their numbers mean.

use super::Shard;
use super::keys::name;
use super::queries::{Milestone, Queue, Schedule, schedule_key};
use crate::args;
use crate::layout::Planner;
use crate::layout::operation::{Condition, Operation, command};
use crate::layout::plan::{Phase, Plan};
use crate::session::revocation::Job;

impl Planner<'_> {
    /// Stores a job and makes its number the first shard's epoch, unless that is no longer `epoch`.
    pub fn file_job(&self, queue: Queue, job: &Job, epoch: Option<i64>) -> Plan {
        let mut plan = self.plan(self.keys.ledger(Shard::FIRST, name::STATS)).essential();
        let field = Milestone::Epoch.field();
        let expected = epoch.map(|epoch| epoch.to_string().into_bytes()).unwrap_or_default();
        let is_unchanged = Condition::Fields(vec![(field.to_owned(), expected)]).on(&plan.home);
        let number = job.number.to_string();
        let operations = vec![
            command("ZADD", &schedule_key(self.keys, Schedule::Jobs(queue)), args![number, job.text]),
            command("HSET", &plan.home, args![field, number]),
        ];
        plan.add(Phase::Ledger, operations).when(is_unchanged);
        plan
    }

    /// Tells the other shards of a job's number. A shard that misses this only spares no later login.
    pub fn announce_job(&self, job: &Job) -> Vec<Plan> {
        let announce = |shard| {
            let mut plan = self.plan(self.keys.ledger(shard, name::STATS)).essential();
            plan.add(Phase::Ledger, vec![Operation::RaiseEpoch { stats: plan.home.clone(), epoch: job.number }]);
            plan
        };
        self.keys.shards().filter(|shard| *shard != Shard::FIRST).map(announce).collect()
    }

    /// Removes a job that is done, unless it has been filed again since.
    pub fn close_job(&self, queue: Queue, job: &Job) -> Plan {
        let mut plan = self.plan(schedule_key(self.keys, Schedule::Jobs(queue))).essential();
        let is_same = Condition::Score { member: job.text.clone(), score: job.number }.on(&plan.home);
        plan.add(Phase::Ledger, vec![command("ZREM", &plan.home, args![job.text])]).when(is_same);
        plan
    }
}
