//! The ledger: our own record of each session, of what is due, and of the events.
//!
//! It is in shards, so that on a cluster it spreads over the masters. A change of attributes does not
//! visit it: those are kept in a [`Snapshot`] beside the session's hash.
//!
//! An event is written in the same atomic block as the change to the record that it tells of, and
//! only if the record is still as the planner knew it. That is what makes it happen exactly once.

mod events;
mod keys;
pub mod migration;
pub mod outbox;
pub mod queries;
mod record;
mod snapshot;
mod upkeep;

pub use self::keys::Shard;
use self::keys::name;
pub use self::record::Record;
use self::record::{ENDING, ID, LOGIN};
pub use self::snapshot::Snapshot;
pub use self::upkeep::CLOCK_CHANNEL;
use super::plan::{Command, Condition, Phase, Plan, Remedy, Test};
use super::{Planner, as_loaded};
use crate::args;
use crate::session::attribute::INTERVAL;
use crate::session::{Handle, Reason, Session};
use crate::time::{DAY, MINUTE, Millis, SECOND};

/// How long past its session's expiry a record waits for a sweep.
const RETENTION: Millis = 30 * DAY;
/// On a cluster Spring changes an id by deleting its keys, and the edge hears of the new id later.
pub const RENAME_TAKES: Millis = 2 * SECOND;

/// What becomes of a plan's mark in `unfinished` if its guard fails.
#[derive(PartialEq)]
pub(super) enum OnConflict {
    DropMark,
    /// The plan writes a new record and its events before the guard. An event can't be taken back, so
    /// the sweep must still come and look.
    KeepMark,
}

impl Planner<'_> {
    /// Starts a plan for a session. On a cluster it takes several calls, so it first leaves a mark,
    /// which tells the sweep where to look should the edge die halfway.
    pub(super) fn begin(&self, session: &Session, on_conflict: OnConflict) -> Plan {
        let mut plan = Plan::new(self.keys.hash(&session.id));
        if self.is_cluster() && session.is_adopted {
            let unfinished = self.shard_key(&session.handle, name::UNFINISHED);
            let mark = format!("{}:{}", session.handle.as_str(), uuid::Uuid::new_v4().simple());
            let drop_mark = || vec![Command::new("ZREM", &unfinished, args![mark])];
            plan.add(Phase::Prepare, vec![Command::new("ZADD", &unfinished, args![self.now.to_string(), mark])]);
            plan.add(Phase::Finish, drop_mark());
            if on_conflict == OnConflict::DropMark {
                plan.add(Phase::Undo, drop_mark());
            }
        }
        plan
    }

    /// The handle in one of those marks.
    pub fn marked(mark: &str) -> Option<Handle> {
        Handle::parse(mark.split(':').next()?)
    }

    /// When the sweep looks at the session next. One with no limit may be deleted by Spring.
    fn due(&self, session: &Session) -> Millis {
        session.expires(&self.config.session).unwrap_or(self.now + DAY)
    }

    /// How long the session's record and snapshot are kept. A touch renews that once a day, which the extra day covers.
    fn retention(&self, session: &Session) -> Millis {
        (self.due(session) - self.now).max(0) + RETENTION + DAY
    }

    fn shard_key(&self, handle: &Handle, name: &str) -> String {
        self.keys.ledger(self.keys.shard_of(handle), name)
    }

    /// Enters a session that the ledger has no record of, with its `created` event and any `login`.
    pub(super) fn create_record(&self, plan: &mut Plan, next: &Session) {
        let record = Record::of(next);
        let mut commands = self.write_record(&record, next);
        let [due, handles] = [name::DUE, name::HANDLES].map(|name| self.shard_key(&next.handle, name));
        commands.push(Command::new("ZADD", &handles, args!["0", next.handle.as_str()]));
        // Keeps the two sets bounded where nothing ever sweeps.
        let forgotten = args![(self.now - RETENTION - 2 * DAY).to_string()];
        commands.push(Command::new("@trim", &due, forgotten).and_key(handles));
        commands.extend(self.event(&record, "created", None, next.created));
        if let Some(at) = record.authenticated_at {
            commands.extend(self.event(&record, "login", None, at));
        }
        plan.add(Phase::Prepare, commands).when(Condition::Missing.on(&self.keys.record(&next.handle)));
        plan.add(Phase::Prepare, self.join_user(next, true));
        // A reader that came between the two, and found no record, may have taken the handle for a dead one.
        if self.is_cluster() {
            plan.add(Phase::Index, self.join_user(next, true));
        }
    }

    /// Writes the record anew after a change of id, user or limit, with a `login` event if that is new.
    /// A parallel writer may have done so first, so the record must still have `old`'s id and login.
    pub(super) fn rewrite_record(&self, plan: &mut Plan, old: &Record, next: &Session) {
        let record = Record::of(next);
        let mut commands = self.write_record(&record, next);
        if old.id != record.id {
            commands.extend(self.drop_old_keys(old, false));
        }
        if let Some(at) = record.authenticated_at
            && (old.authenticated_at, &old.user) != (Some(at), &record.user)
        {
            commands.extend(self.event(&record, "login", None, at));
        }
        let left = self.leave_user(old).filter(|_| old.user != record.user);
        self.change_record(plan, self.unchanged(old, &[ID, LOGIN]), commands, left.into_iter().collect());
        plan.add(Phase::Prepare, self.join_user(next, old.user != record.user));
    }

    /// Moves the time at which the session is due. That can go beside Spring's indexes, and needs no round trip of its own.
    pub(super) fn touch_record(&self, plan: &mut Plan, before: &Session, next: &Session) {
        let key = self.keys.record(&next.handle);
        let due = args!["XX", self.due(next).to_string(), next.handle.as_str()];
        let mut commands = vec![Command::new("ZADD", &self.shard_key(&next.handle, name::DUE), due)];
        if before.touched() / DAY != next.accessed / DAY {
            commands.push(Command::expire(&key, self.retention(next)));
            plan.add(Phase::Guarded, vec![Command::expire(&self.keys.snapshot(&next.id), self.retention(next))]);
            plan.add(Phase::Index, self.join_user(next, false));
        }
        if before.touched() / MINUTE != next.accessed / MINUTE {
            commands.extend(self.wake(&next.handle));
        }
        plan.add(Phase::Index, commands).latest_only(true).when(Condition::Exists.on(&key));
    }

    /// On a cluster the ledger may hear of two writes in the wrong order, and so lose the shorter
    /// limit of the later one. A writer that then finds the limit changed has the sweep look soon.
    pub(super) fn recheck_limit(&self, plan: &mut Plan, next: &Session) {
        if self.is_cluster() {
            let soon = args!["XX", (self.now + RENAME_TAKES).to_string(), next.handle.as_str()];
            let commands = vec![Command::new("ZADD", &self.shard_key(&next.handle, name::DUE), soon)];
            let is_same = Condition::Fields(as_loaded(next, [INTERVAL])).on(&self.keys.hash(&next.id));
            plan.remedy = Some(Remedy { unless: is_same, commands });
        }
    }

    /// Leaves word of why the session ends. On a cluster the hash dies before the record goes, and whoever
    /// finds it so in between must give the same reason. So the word is written in one step with the death.
    pub(super) fn leave_reason(&self, plan: &mut Plan, session: &Session, reason: Reason) {
        if self.is_cluster() && session.interval != 0 {
            let word = args![reason.name(), "PX", self.retention(session).to_string()];
            plan.add(Phase::Guarded, vec![Command::new("SET", &self.keys.reason(&session.id), word)]);
        }
    }

    /// Writes the ending event, and removes the record. If the end was learned from one id's hash
    /// (`by_id`), the session may live on under a newer id, so the record must still name that id.
    pub(super) fn end_record(&self, plan: &mut Plan, record: &Record, reason: Reason, at: Millis, by_id: bool) {
        let key = self.keys.record(&record.handle);
        let kind = if reason.is_expiry() { "expired" } else { "deleted" };
        let mut commands = self.event(record, kind, Some(reason), at);
        commands.push(Command::new("DEL", &key, args![]));
        commands.extend(self.unlist(&record.handle));
        commands.extend(self.drop_old_keys(record, true));
        let mut cleanup = Vec::from_iter(record.has_snapshot.then(|| self.drop_snapshot(&record.id)));
        cleanup.extend(self.is_cluster().then(|| Command::new("DEL", &self.keys.reason(&record.id), args![])));
        cleanup.extend(self.leave_user(record));
        let test = if by_id { self.unchanged(record, &[ID]) } else { Condition::Exists.on(&key) };
        self.change_record(plan, test, commands, cleanup);
    }

    /// Runs `commands` in the record's shard if the test holds, and only then `cleanup`, whose keys are elsewhere.
    fn change_record(&self, plan: &mut Plan, test: Test, mut commands: Vec<Command>, cleanup: Vec<Command>) {
        if self.is_cluster() {
            plan.add(Phase::Cleanup, cleanup);
        } else {
            commands.extend(cleanup);
        }
        plan.add(Phase::Ledger, commands).when(test);
    }

    /// Drops a handle whose record is gone.
    pub fn forget(&self, handle: &Handle) -> Plan {
        let mut plan = Plan::new(self.keys.record(handle));
        let is_gone = Condition::Missing.on(&plan.home);
        plan.add(Phase::Ledger, self.unlist(handle).into()).when(is_gone);
        plan
    }

    /// Has the sweep look again after `wait`, and find `ending` should the hash then be gone.
    pub fn postpone(&self, record: &Record, wait: Millis, ending: Option<Reason>) -> Plan {
        let mut plan = Plan::new(self.keys.record(&record.handle));
        let due = args![(self.now + wait).to_string(), record.handle.as_str()];
        let mut commands = vec![Command::new("ZADD", &self.shard_key(&record.handle, name::DUE), due)];
        commands.extend(ending.map(|why| Command::new("HSET", &plan.home, args![ENDING, why.name()])));
        plan.add(Phase::Ledger, commands).when(self.unchanged(record, &[ID]));
        plan
    }

    fn write_record(&self, record: &Record, next: &Session) -> Vec<Command> {
        let (key, head) = (self.keys.record(&next.handle), record.head());
        let mut commands = Command::put(&key, head.iter().map(|(field, text)| (*field, Some(text.as_bytes()))));
        let due = args![self.due(next).to_string(), next.handle.as_str()];
        commands.push(Command::new("ZADD", &self.shard_key(&next.handle, name::DUE), due));
        commands.push(Command::expire(&key, self.retention(next)));
        commands.extend(self.wake(&next.handle));
        commands
    }

    /// Keeps the user's set for as long as the record. A handle that `is_new` to it must be added before
    /// the login is written, so that no revocation can miss it.
    fn join_user(&self, next: &Session, is_new: bool) -> Vec<Command> {
        let Some(user) = &next.identity.user else {
            return Vec::new();
        };
        let key = self.keys.user(user);
        let mut commands = Vec::from_iter(is_new.then(|| Command::new("ZADD", &key, args!["0", next.handle.as_str()])));
        commands.push(Command::new("@outlast", &key, args![self.retention(next).to_string()]));
        // A provider's logout names no user of ours. No ending removes these, so they are not kept for long.
        let marks = if self.config.providers.is_empty() { Vec::new() } else { next.marks() };
        for key in marks.iter().map(|mark| self.keys.marked(mark)) {
            let kept = self.retention(next) - RETENTION + DAY;
            commands.extend([
                Command::new("SADD", &key, args![user]),
                Command::new("@outlast", &key, args![kept.to_string()]),
            ]);
        }
        commands
    }

    fn unlist(&self, handle: &Handle) -> [Command; 2] {
        [name::DUE, name::HANDLES].map(|set| Command::new("ZREM", &self.shard_key(handle, set), args![handle.as_str()]))
    }

    pub(super) fn leave_user(&self, record: &Record) -> Option<Command> {
        let key = self.keys.user(record.user.as_ref()?);
        Some(Command::new("ZREM", &key, args![record.handle.as_str()]))
    }

    fn unchanged(&self, record: &Record, fields: &[&str]) -> Test {
        let head = record.head().into_iter().filter(|(field, _)| fields.contains(field));
        let expected = head.map(|(field, text)| (field.to_owned(), text.into_bytes()));
        Condition::Fields(expected.collect()).on(&self.keys.record(&record.handle))
    }
}
