//! The commands that read the ledger, and those with which a sweep keeps its place.

use super::keys::name;
use super::outbox::{LAST_FAILURE, attempts_field};
use super::{Record, Shard};
use crate::args;
use crate::layout::keys::Keys;
use crate::layout::plan::Command;
use crate::session::{Handle, SessionId};
use crate::time::{DAY, Millis};

/// The types of event, in the order in which they are counted.
pub const EVENT_TYPES: [&str; 4] = ["created", "login", "deleted", "expired"];

/// A sorted set whose scores are the times at which its members need work.
#[derive(Clone, Copy)]
pub enum Schedule {
    /// Handles, by when their sessions end at the earliest.
    Due(Shard),
    /// The marks of writes on a cluster, by when they began.
    Unfinished(Shard),
    /// The ids of events, by when they are to be delivered.
    Deliveries(Shard),
    /// Orders that need a search of all keys, by when they were given.
    Revocations,
    /// Orders for one user that a request had no time to finish, likewise.
    Backlog,
    /// Not the ledger's, but walked in the same way: Spring's ids, by expiry.
    Springs,
}

/// Where some long work has got to.
#[derive(Clone, Copy)]
pub enum Bookmark {
    Migration,
    /// The search for revoked sessions.
    Round,
}

impl Bookmark {
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::Migration => "format_2",
            Self::Round => "round",
        }
    }
}

/// A stream whose entries are one field of JSON.
#[derive(Clone, Copy)]
pub enum Stream {
    Events,
    FailedDeliveries,
}

/// A number that sweeps leave for each other and for the operator.
#[derive(Clone, Copy)]
pub enum Milestone {
    /// When the last sweep began.
    Swept,
    /// Up to when Spring's buckets have been walked.
    BucketsWalked,
    /// How many logins with no name the last search for revoked sessions met.
    Unnamed,
    /// When a sweep last ran on a layout with no index of users.
    Unindexed,
}

impl Milestone {
    fn field(self) -> &'static str {
        match self {
            Self::Swept => "swept_at",
            Self::BucketsWalked => "buckets_at",
            Self::Unnamed => "unnamed",
            Self::Unindexed => "unindexed_at",
        }
    }
}

/// Makes the commands for one namespace.
pub struct Queries<'a>(pub &'a Keys);

impl Queries<'_> {
    fn on(&self, command: &'static str, shard: Shard, name: &str, arguments: Vec<Vec<u8>>) -> Command {
        Command::new(command, &self.0.ledger(shard, name), arguments)
    }

    fn on_schedule(&self, command: &'static str, schedule: Schedule, arguments: Vec<Vec<u8>>) -> Command {
        let (shard, name) = match schedule {
            Schedule::Due(shard) => (shard, name::DUE),
            Schedule::Unfinished(shard) => (shard, name::UNFINISHED),
            Schedule::Deliveries(shard) => (shard, name::OUTBOX),
            Schedule::Revocations => (Shard::FIRST, name::REVOCATIONS),
            Schedule::Backlog => (Shard::FIRST, name::BACKLOG),
            Schedule::Springs => return Command::new(command, &self.0.sorted(), arguments),
        };
        self.on(command, shard, name, arguments)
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
        Command::new("GET", &self.0.snapshot(id), args![])
    }

    /// Why an edge has ended the session under an id, on a cluster, until its record has gone too.
    pub fn reason(&self, id: &SessionId) -> Command {
        Command::new("GET", &self.0.reason(id), args![])
    }

    /// A user's handles from the newest down, starting after `cursor`.
    pub fn handles_of(&self, user: &str, cursor: Option<&str>, count: usize) -> Command {
        Command::new("ZREVRANGEBYLEX", &self.0.user(user), newest_after(cursor, count))
    }

    /// The users who have had a session with this mark.
    pub fn users_marked(&self, mark: &str) -> Command {
        Command::new("SMEMBERS", &self.0.marked(mark), args![])
    }

    /// Removes handles from a user's.
    pub fn drop_handles_of(&self, user: &str, handles: &[&Handle]) -> Command {
        Command::new("ZREM", &self.0.user(user), handles.iter().map(|handle| handle.as_str().into()).collect())
    }

    /// A shard's handles from the newest down, starting after `cursor`.
    pub fn handles(&self, shard: Shard, cursor: Option<&str>, count: usize) -> Command {
        self.on("ZREVRANGEBYLEX", shard, name::HANDLES, newest_after(cursor, count))
    }

    /// Adds a member, or moves it to a later time.
    pub fn schedule(&self, schedule: Schedule, member: &str, at: Millis) -> Command {
        self.on_schedule("ZADD", schedule, args!["GT", at.to_string(), member])
    }

    /// A member's time.
    pub fn time_of(&self, schedule: Schedule, member: &str) -> Command {
        self.on_schedule("ZSCORE", schedule, args![member])
    }

    /// Tells other sweeps to leave the shard alone for so long. Its reply is nil if another has said so.
    pub fn claim(&self, shard: Shard, length: Millis) -> Command {
        self.on("SET", shard, name::SWEEPER, args!["", "NX", "PX", length.to_string()])
    }

    /// The bookmark's text.
    pub fn bookmark(&self, bookmark: Bookmark) -> Command {
        self.on("HGET", Shard::FIRST, name::STATS, args![bookmark.field()])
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
    ) -> Command {
        let (command, first, last) = if newest_first { ("XREVRANGE", "+", "-") } else { ("XRANGE", "-", "+") };
        let first = after.map_or(first.to_owned(), |id| format!("({id}"));
        let name = match stream {
            Stream::Events => name::EVENTS,
            Stream::FailedDeliveries => name::FAILED,
        };
        self.on("@page", shard, name, args![command, first, last, count.to_string(), bytes.to_string()])
    }

    /// The milestone's number.
    pub fn milestone(&self, milestone: Milestone) -> Command {
        self.on("HGET", Shard::FIRST, name::STATS, args![milestone.field()])
    }

    /// Sets the milestone's number.
    pub fn set_milestone(&self, milestone: Milestone, at: Millis) -> Command {
        self.on("HSET", Shard::FIRST, name::STATS, args![milestone.field(), at.to_string()])
    }

    /// In this order: live and overdue sessions, the first that is due; waiting deliveries, the first
    /// that is due, and failed ones; the counts of [`EVENT_TYPES`] and of dropped deliveries, and the
    /// time of the last sweep and the last failed attempt; the two kinds of unfinished orders; and the
    /// letters' fields.
    pub fn figures(&self, shard: Shard, now: Millis) -> [Command; 10] {
        let counts = EVENT_TYPES.into_iter().chain(["dropped", Milestone::Swept.field(), LAST_FAILURE]).map(Vec::from);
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
            self.on("HLEN", shard, name::LETTERS, args![]),
        ]
    }

    /// Yesterday's and today's counts of events, in fields named `<minute>:<type>`.
    pub fn activity(&self, shard: Shard, now: Millis) -> [Command; 2] {
        [now - DAY, now].map(|at| Command::new("HGETALL", &self.0.activity(shard, at), args![]))
    }

    /// A waiting event, and how often its delivery has been tried.
    pub fn letter(&self, shard: Shard, id: &str) -> Command {
        self.on("HMGET", shard, name::LETTERS, args![id, attempts_field(id)])
    }

    /// How often a waiting event's delivery has been tried.
    pub fn attempts(&self, shard: Shard, id: &str) -> Command {
        self.on("HGET", shard, name::LETTERS, args![attempts_field(id)])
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
