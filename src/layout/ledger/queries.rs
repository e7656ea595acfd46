//! The commands that read the ledger.

use super::keys::name;
use super::outbox::{LAST_FAILURE, attempts_field};
use super::{Record, Shard};
use crate::args;
use crate::layout::keys::Keys;
use crate::layout::operation::{Command, Read};
use crate::session::attribute::HANDLE;
use crate::session::{Handle, SessionId};
use crate::time::{DAY, Millis};

/// The types of event, in the order in which they are counted.
pub const EVENT_TYPES: [&str; 4] = ["created", "login", "deleted", "expired"];

/// Where a revocation job waits.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    /// The ledger's and Spring's lists have all its sessions.
    Listed,
    /// It needs a search of all keys.
    Search,
}

/// A sorted set that is worked off from the lowest score up.
#[derive(Clone, Copy)]
pub enum Schedule {
    /// Handles, by when their sessions end at the earliest.
    Due(Shard),
    /// The intent records of phased plans, by when they began.
    Intents(Shard),
    /// The ids of events, by when they are to be delivered.
    Deliveries(Shard),
    /// Revocation jobs, by their numbers.
    Jobs(Queue),
    /// Not the ledger's, but walked in the same way: Spring's ids, by expiry.
    SpringExpirations,
}

pub(super) fn schedule_key(keys: &Keys, schedule: Schedule) -> String {
    match schedule {
        Schedule::Due(shard) => keys.ledger(shard, name::DUE),
        Schedule::Intents(shard) => keys.ledger(shard, name::UNFINISHED),
        Schedule::Deliveries(shard) => keys.ledger(shard, name::OUTBOX),
        Schedule::Jobs(Queue::Search) => keys.ledger(Shard::FIRST, name::REVOCATIONS),
        Schedule::Jobs(Queue::Listed) => keys.ledger(Shard::FIRST, name::BACKLOG),
        Schedule::SpringExpirations => keys.sorted(),
    }
}

/// Where some long work has got to, so that any edge can carry it on.
#[derive(Clone, Copy)]
pub enum Checkpoint {
    Migration,
    /// The search for revoked sessions.
    Search,
}

impl Checkpoint {
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::Migration => "format_3",
            Self::Search => "search",
        }
    }
}

/// A stream whose entries are one field of JSON.
#[derive(Clone, Copy)]
pub enum Stream {
    Events,
    FailedDeliveries,
}

/// A number that edges leave for each other and for the operator.
#[derive(Clone, Copy)]
pub enum Milestone {
    /// When the last sweep began.
    Swept,
    /// Up to when Spring's buckets have been walked.
    BucketsWalked,
    /// How many logins with no name the last search for revoked sessions met.
    Unnamed,
    /// When sessions were last known to be made with no index of users.
    Unindexed,
    /// The number of the latest revocation job.
    Epoch,
    /// The number of the latest job that the shared search has finished.
    Searched,
}

impl Milestone {
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::Swept => "swept_at",
            Self::BucketsWalked => "buckets_at",
            Self::Unnamed => "unnamed",
            Self::Unindexed => "unindexed_at",
            Self::Epoch => "epoch",
            Self::Searched => "searched",
        }
    }
}

/// The field of the counts that holds how often a bound session's cookie was refused.
pub(super) const REFUSED_COOKIES: &str = "refused_cookies";

/// Makes the commands for one namespace.
pub struct Queries<'a>(pub &'a Keys);

impl Queries<'_> {
    fn on(&self, command: &'static str, shard: Shard, name: &str, arguments: Vec<Vec<u8>>) -> Command {
        Command::new(command, &self.0.ledger(shard, name), arguments)
    }

    fn on_schedule(&self, command: &'static str, schedule: Schedule, arguments: Vec<Vec<u8>>) -> Command {
        Command::new(command, &schedule_key(self.0, schedule), arguments)
    }

    /// A whole record.
    pub fn record(&self, handle: &Handle) -> Command {
        Command::new("HGETALL", &self.0.record(handle), args![])
    }

    /// The values of [`Record::HEAD`].
    pub fn record_head(&self, handle: &Handle) -> Command {
        Command::new("HMGET", &self.0.record(handle), Record::HEAD.map(Vec::from).into())
    }

    /// The snapshot under an id.
    pub fn snapshot(&self, id: &SessionId) -> Command {
        Command::new("HGETALL", &self.0.snapshot(id), args![])
    }

    /// The handle in that snapshot.
    pub fn handle_of(&self, id: &SessionId) -> Command {
        Command::new("HGET", &self.0.snapshot(id), args![HANDLE])
    }

    /// How many of the ids have a snapshot. None where that would take a command for each.
    pub fn count_snapshots(&self, ids: &[SessionId]) -> Option<Command> {
        if self.0.is_cluster {
            return None;
        }
        Command::on_keys("EXISTS", ids.iter().map(|id| self.0.snapshot(id)))
    }

    /// Why an edge has ended the session under an id. None where a hash and its record end in one step.
    pub fn reason(&self, id: &SessionId) -> Option<Command> {
        self.0.is_cluster.then(|| Command::new("GET", &self.0.reason(id), args![]))
    }

    /// Has Redis look at these sessions' expiry keys, which makes it announce those whose time is up.
    pub fn prompt_expiry(&self, ids: &[SessionId]) -> Vec<Command> {
        let look = |ids: &[SessionId]| Command::on_keys("EXISTS", ids.iter().map(|id| self.0.expires(id)));
        ids.chunks(if self.0.is_cluster { 1 } else { 100 }).filter_map(look).collect()
    }

    /// A user's handles from the newest down, starting after `cursor`.
    pub fn handles_of(&self, user: &str, cursor: Option<&str>, count: usize) -> Command {
        Command::new("ZREVRANGEBYLEX", &self.0.user(user), newest_after(cursor, count))
    }

    /// The users who have had a session with this digest of a provider's subject.
    pub fn users_of_subject(&self, digest: &str) -> Command {
        Command::new("SMEMBERS", &self.0.subject(digest), args![])
    }

    /// Removes handles from a user's.
    pub fn drop_handles_of(&self, user: &str, handles: &[&Handle]) -> Command {
        Command::new("ZREM", &self.0.user(user), handles.iter().map(|handle| handle.as_str().into()).collect())
    }

    /// A shard's handles from the newest down, starting after `cursor`.
    pub fn handles(&self, shard: Shard, cursor: Option<&str>, count: usize) -> Command {
        self.on("ZREVRANGEBYLEX", shard, name::HANDLES, newest_after(cursor, count))
    }

    /// The note of the revocation job with that id.
    pub fn job_note(&self, id: &str) -> Command {
        Command::new("HGETALL", &self.0.job_note(id), args![])
    }

    /// A member's score.
    pub fn score(&self, schedule: Schedule, member: &[u8]) -> Command {
        self.on_schedule("ZSCORE", schedule, args![member])
    }

    /// The checkpoint's text.
    pub fn checkpoint(&self, checkpoint: Checkpoint) -> Command {
        self.on("HGET", Shard::FIRST, name::STATS, args![checkpoint.field()])
    }

    /// Members and their times up to `until`, oldest first, without the first `skip`.
    pub fn scheduled(&self, schedule: Schedule, until: Millis, skip: usize, count: usize) -> Command {
        let range = args!["-inf", until.to_string(), "WITHSCORES", "LIMIT", skip.to_string(), count.to_string()];
        self.on_schedule("ZRANGEBYSCORE", schedule, range)
    }

    /// Removes members whose work is done.
    pub fn unschedule(&self, schedule: Schedule, members: Vec<Vec<u8>>) -> Command {
        self.on_schedule("ZREM", schedule, members)
    }

    /// Entries after the one with that id, each as its id and its JSON, up to a count and a number of bytes.
    pub fn entries(
        &self,
        shard: Shard,
        stream: Stream,
        newest_first: bool,
        after: Option<String>,
        (count, bytes): (usize, usize),
    ) -> Read {
        let name = match stream {
            Stream::Events => name::EVENTS,
            Stream::FailedDeliveries => name::FAILED,
        };
        Read::StreamPage { stream: self.0.ledger(shard, name), newest_first, after, count, bytes }
    }

    /// The milestone's number.
    pub fn milestone(&self, milestone: Milestone) -> Command {
        self.on("HGET", Shard::FIRST, name::STATS, args![milestone.field()])
    }

    /// In this order: live and overdue sessions, the first that is due; waiting deliveries, the first
    /// that is due, and failed ones; the counts of [`EVENT_TYPES`] and of dropped deliveries, and the
    /// time of the last sweep and the last failed attempt, and the count of refused cookies; the two kinds of
    /// revocation jobs; and the deliveries' fields.
    pub fn stats(&self, shard: Shard, now: Millis) -> [Command; 10] {
        let counts = EVENT_TYPES
            .into_iter()
            .chain(["dropped", Milestone::Swept.field(), LAST_FAILURE, REFUSED_COOKIES])
            .map(Vec::from);
        [
            self.on("ZCOUNT", shard, name::DUE, args![format!("({now}"), "+inf"]),
            self.on("ZCOUNT", shard, name::DUE, args!["-inf", now.to_string()]),
            self.on("ZRANGE", shard, name::DUE, args!["0", "0", "WITHSCORES"]),
            self.on("ZCARD", shard, name::OUTBOX, args![]),
            self.on("ZRANGE", shard, name::OUTBOX, args!["0", "0", "WITHSCORES"]),
            self.on("XLEN", shard, name::FAILED, args![]),
            self.on("HMGET", shard, name::STATS, counts.collect()),
            self.on("ZCARD", shard, name::REVOCATIONS, args![]),
            self.on("ZCARD", shard, name::BACKLOG, args![]),
            self.on("HLEN", shard, name::DELIVERIES, args![]),
        ]
    }

    /// Yesterday's and today's counts of events, in fields named `<minute>:<type>`.
    pub fn activity(&self, shard: Shard, now: Millis) -> [Command; 2] {
        [now - DAY, now].map(|at| Command::new("HGETALL", &self.0.activity(shard, at), args![]))
    }

    /// A waiting event, and how often its delivery has been tried.
    pub fn delivery(&self, shard: Shard, id: &str) -> Command {
        self.on("HMGET", shard, name::DELIVERIES, args![id, attempts_field(id)])
    }

    /// The ids of waiting events with their times, soonest first, without the first `skip`.
    pub fn waiting(&self, shard: Shard, skip: usize, count: usize) -> Command {
        self.on("ZRANGE", shard, name::OUTBOX, args![skip.to_string(), (skip + count - 1).to_string(), "WITHSCORES"])
    }
}

fn newest_after(cursor: Option<&str>, count: usize) -> Vec<Vec<u8>> {
    let from = cursor.map_or("+".to_owned(), |cursor| format!("({cursor}"));
    args![from, "-", "LIMIT", "0", count.to_string()]
}
