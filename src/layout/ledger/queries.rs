//! The commands that read the ledger, and those with which a sweep keeps its place.

use super::Record;
use super::keys::name;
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
    /// Handles, by when their sessions end.
    Due,
    /// The marks of writes on a cluster, by when they began.
    Unfinished,
    /// The ids of events, by when they are to be delivered.
    Deliveries,
    /// Not the ledger's, but walked in the same way: Spring's ids, by expiry.
    Springs,
}

/// A stream whose entries are one field of JSON.
#[derive(Clone, Copy)]
pub enum Stream {
    Events,
    FailedDeliveries,
}

/// A time that sweeps leave for each other and for the operator.
#[derive(Clone, Copy)]
pub enum Milestone {
    /// When the last sweep began.
    Swept,
    /// Up to when Spring's buckets have been walked.
    BucketsWalked,
}

impl Milestone {
    fn field(self) -> &'static str {
        match self {
            Self::Swept => "swept_at",
            Self::BucketsWalked => "buckets_at",
        }
    }
}

/// Makes the commands for one namespace.
pub struct Queries<'a>(pub &'a Keys);

impl Queries<'_> {
    fn on(&self, command: &'static str, name: &str, arguments: Vec<Vec<u8>>) -> Command {
        Command::new(command, &self.0.ledger(name), arguments)
    }

    fn on_schedule(&self, command: &'static str, schedule: Schedule, arguments: Vec<Vec<u8>>) -> Command {
        match schedule {
            Schedule::Due => self.on(command, name::DUE, arguments),
            Schedule::Unfinished => self.on(command, name::UNFINISHED, arguments),
            Schedule::Deliveries => self.on(command, name::OUTBOX, arguments),
            Schedule::Springs => Command::new(command, &self.0.sorted(), arguments),
        }
    }

    /// A whole record.
    pub fn record(&self, handle: &Handle) -> Command {
        Command::new("HGETALL", &self.0.record(handle), args![])
    }

    /// The values of [`Record::HEAD`].
    pub fn record_head(&self, handle: &Handle) -> Command {
        Command::new("HMGET", &self.0.record(handle), Record::HEAD.map(Vec::from).into())
    }

    /// The handle of the session that last had this id.
    pub fn handle_of(&self, id: &SessionId) -> Command {
        Command::new("GET", &self.0.handle_of(id), args![])
    }

    /// The handles of a user's sessions.
    pub fn handles_of(&self, user: &str) -> Command {
        Command::new("SMEMBERS", &self.0.user(user), args![])
    }

    /// Handles from the newest down, starting after `cursor`.
    pub fn handles(&self, cursor: Option<&str>, count: usize) -> Command {
        let from = cursor.map_or("+".to_owned(), |cursor| format!("({cursor}"));
        self.on("ZREVRANGEBYLEX", name::HANDLES, args![from, "-", "LIMIT", "0", count.to_string()])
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

    /// Entries after `cursor`, each as its id, its field's name and its JSON.
    pub fn entries(&self, stream: Stream, newest_first: bool, cursor: Option<&str>, count: usize) -> Command {
        let (command, first, last) = if newest_first { ("XREVRANGE", "+", "-") } else { ("XRANGE", "-", "+") };
        let first = cursor.map_or(first.to_owned(), |cursor| format!("({cursor}"));
        let name = match stream {
            Stream::Events => name::EVENTS,
            Stream::FailedDeliveries => name::FAILED,
        };
        self.on(command, name, args![first, last, "COUNT", count.to_string()])
    }

    /// The milestone's time.
    pub fn milestone(&self, milestone: Milestone) -> Command {
        self.on("HGET", name::STATS, args![milestone.field()])
    }

    /// Sets the milestone's time.
    pub fn set_milestone(&self, milestone: Milestone, at: Millis) -> Command {
        self.on("HSET", name::STATS, args![milestone.field(), at.to_string()])
    }

    /// In this order: live and overdue sessions, the first that is due; waiting deliveries, the first
    /// that is due, and failed ones; the counts of [`EVENT_TYPES`], and the time of the last sweep.
    pub fn figures(&self, now: Millis) -> [Command; 7] {
        let counts = EVENT_TYPES.into_iter().chain([Milestone::Swept.field()]).map(Vec::from);
        [
            self.on("ZCOUNT", name::DUE, args![format!("({now}"), "+inf"]),
            self.on("ZCOUNT", name::DUE, args!["-inf", now.to_string()]),
            self.on("ZRANGE", name::DUE, args!["0", "0", "WITHSCORES"]),
            self.on("ZCARD", name::OUTBOX, args![]),
            self.on("ZRANGE", name::OUTBOX, args!["0", "0", "WITHSCORES"]),
            self.on("XLEN", name::FAILED, args![]),
            self.on("HMGET", name::STATS, counts.collect()),
        ]
    }

    /// Yesterday's and today's counts of events, in fields named `<minute>:<type>`.
    pub fn activity(&self, now: Millis) -> [Command; 2] {
        [now - DAY, now].map(|at| Command::new("HGETALL", &self.0.activity(at), args![]))
    }

    /// A waiting event, and how often its delivery has been tried.
    pub fn letter(&self, id: &str) -> Command {
        self.on("HMGET", name::LETTERS, args![id, super::outbox::attempts_field(id)])
    }
}
