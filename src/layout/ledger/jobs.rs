//! Files and closes revocation jobs. [`crate::session::revocation`] says what their numbers mean.

use super::Shard;
use super::keys::name;
use super::queries::{Milestone, Queue, Schedule, schedule_key};
use crate::args;
use crate::layout::Planner;
use crate::layout::operation::{Condition, Operation, command, expire};
use crate::layout::plan::{Phase, Plan};
use crate::session::attribute::Fields;
use crate::session::revocation::{Author, Job};
use crate::time::{DAY, HOUR, Millis};

const OPERATOR: &str = "operator";
const TEXT: &str = "text";
const NUMBER: &str = "number";
const BEGAN: &str = "began";
const WORKED: &str = "worked";
const ENDED: &str = "ended";
const FINISHED: &str = "finished";

/// How long a note is kept while its job waits, and after it has finished.
const KEPT_WAITING: Millis = 30 * DAY;
const KEPT_FINISHED: Millis = HOUR;

/// What is kept beside an operator's job: whose it is, and how far it has got.
pub struct JobNote {
    pub operator: String,
    /// The job as it was filed.
    pub job: Job,
    pub began: Millis,
    /// When it last ended a session, or else when it began.
    pub worked: Millis,
    pub ended: i64,
    pub finished: Option<Millis>,
}

impl JobNote {
    /// None for a hash that is missing.
    pub fn read(mut fields: Fields) -> Option<Self> {
        let (operator, text) = (String::from_utf8(fields.remove(OPERATOR)?).ok()?, fields.remove(TEXT)?);
        let number = |field: &str| str::from_utf8(fields.get(field)?).ok()?.parse().ok();
        Some(Self {
            operator,
            job: Job::stored(text, number(NUMBER)?),
            began: number(BEGAN)?,
            worked: number(WORKED).or(number(BEGAN))?,
            ended: number(ENDED).unwrap_or(0),
            finished: number(FINISHED),
        })
    }

    /// Whether work on this job counts for the operator. A later job for the same target takes an earlier one's place.
    pub fn is_served_by(&self, job: &Job) -> bool {
        self.finished.is_none() && job.number >= self.job.number
    }
}

impl Planner<'_> {
    /// Stores a job and makes its number the first shard's epoch, unless that is no longer `epoch`.
    pub fn file_job(&self, queue: Queue, job: &Job, epoch: Option<i64>) -> Plan {
        let mut plan = self.plan(self.keys.ledger(Shard::FIRST, name::STATS)).essential();
        let field = Milestone::Epoch.field();
        let expected = epoch.map(|epoch| epoch.to_string().into_bytes()).unwrap_or_default();
        let is_unchanged = Condition::Fields(vec![(field.to_owned(), expected)]).on(&plan.home);
        let number = job.number.to_string();
        let mut operations = vec![
            command("ZADD", &schedule_key(self.keys, Schedule::Jobs(queue)), args![number, job.text]),
            command("HSET", &plan.home, args![field, number]),
        ];
        if let Author::Operator(operator) = &job.author {
            let key = self.keys.job_note(&job.id());
            let fields = args![OPERATOR, operator, TEXT, job.text, NUMBER, number, BEGAN, self.now.to_string()];
            operations.extend([
                command("DEL", &key, args![]),
                command("HSET", &key, fields),
                expire(&key, KEPT_WAITING),
            ]);
        }
        // The sweep may have to finish the job, and where only Spring writes, nothing else would start it.
        operations.extend(self.wake(Shard::FIRST));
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

    /// Adds to the count in a job's note.
    pub fn count_endings(&self, job: &Job, count: usize) -> Plan {
        let mut plan = self.plan(self.keys.job_note(&job.id())).essential();
        let operations = vec![
            command("HINCRBY", &plan.home, args![ENDED, count.to_string()]),
            command("HSET", &plan.home, args![WORKED, self.now.to_string()]),
        ];
        let exists = Condition::HasField(OPERATOR).on(&plan.home);
        plan.add(Phase::Guarded, operations).when(exists);
        plan
    }

    /// Removes a job that is done, unless it has been filed again since. Its note, if it has one, then says so.
    pub fn close_job(&self, queue: Queue, job: &Job, has_note: bool) -> Plan {
        let mut plan = self.plan(schedule_key(self.keys, Schedule::Jobs(queue))).essential();
        let is_same = Condition::Score { member: job.text.clone(), score: job.number }.on(&plan.home);
        let mut operations = vec![command("ZREM", &plan.home, args![job.text])];
        if has_note {
            let key = self.keys.job_note(&job.id());
            operations
                .extend([command("HSET", &key, args![FINISHED, self.now.to_string()]), expire(&key, KEPT_FINISHED)]);
        }
        plan.add(Phase::Ledger, operations).when(is_same);
        plan
    }
}
