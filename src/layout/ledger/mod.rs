//! The ledger: our own record of each session, of what is due, and of the events.
//!
//! An event is written in the same atomic block as the change to the record that it tells of, and
//! only if the record is still as the planner knew it. That is what makes it happen exactly once.

mod keys;
pub mod outbox;
pub mod queries;
mod record;

use self::keys::name;
pub use self::record::Record;
use self::record::{ENDING, ID, LOGIN};
use super::plan::{Command, Condition, Phase, Plan, Remedy, Test};
use super::{Planner, as_loaded};
use crate::args;
use crate::session::attribute::{INTERVAL, data_name};
use crate::session::{Handle, Reason, Session};
use crate::time::{DAY, MINUTE, Millis, SECOND};

/// Starts the clock of a reaper on Spin. A trigger's channel can't follow the namespace in `config`.
pub const CLOCK_CHANNEL: &str = "edge-session:clock";
/// How long past its session's expiry a record waits for a sweep.
const RETENTION: Millis = 30 * DAY;
/// The least time between two attempts to start the reaper's clock.
const WAKE_EVERY: Millis = 10 * SECOND;
/// On a cluster Spring changes an id by deleting its keys, and the edge hears of the new id later.
pub const RENAME_TAKES: Millis = 2 * SECOND;

type Change<'a> = (&'a str, Option<&'a [u8]>);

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
            let unfinished = self.keys.ledger(name::UNFINISHED);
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

    /// Enters a session that the ledger has no record of, with its `created` event and any `login`.
    pub(super) fn create_record(&self, plan: &mut Plan, next: &Session) {
        let record = Record::of(next);
        let data = record.data.iter().map(|(field, bytes)| (field.as_str(), Some(bytes.as_slice())));
        let mut commands = self.entries(&record, next, data);
        let (due, handles) = (self.keys.ledger(name::DUE), self.keys.ledger(name::HANDLES));
        commands.push(Command::new("ZADD", &handles, args!["0", next.handle.as_str()]));
        // Keeps the two sets bounded where nothing ever sweeps.
        let forgotten = args![(self.now - RETENTION - 2 * DAY).to_string()];
        commands.push(Command::new("@trim", &due, forgotten).and_key(handles));
        self.emit(&mut commands, &record, "created", None, next.created);
        if let Some(at) = record.authenticated_at {
            self.emit(&mut commands, &record, "login", None, at);
        }
        let is_new = Condition::Missing.on(&self.keys.record(&next.handle));
        plan.add(Phase::Prepare, commands).when(is_new);
    }

    /// Writes the record anew after a change of id, user or limit, with a `login` event if that is new.
    /// A parallel writer may have done so first, so the record must still have `old`'s id and login.
    pub(super) fn rewrite_record<'a>(
        &self,
        plan: &mut Plan,
        old: &Record,
        next: &Session,
        changes: impl Iterator<Item = Change<'a>>,
    ) {
        let record = Record::of(next);
        let mut commands = self.entries(&record, next, changes);
        if old.id != record.id {
            commands.push(Command::new("DEL", &self.keys.handle_of(&old.id), args![]));
        }
        if old.user != record.user {
            commands.extend(self.leave_user(old));
        }
        if let Some(at) = record.authenticated_at
            && (old.authenticated_at, &old.user) != (Some(at), &record.user)
        {
            self.emit(&mut commands, &record, "login", None, at);
        }
        plan.add(Phase::Ledger, commands).when(self.unchanged(old, &[ID, LOGIN]));
    }

    /// Copies changed attributes to the record, and after a touch moves the time at which it is due.
    pub(super) fn update_record(&self, plan: &mut Plan, before: &Session, next: &Session, is_touch: bool) {
        let key = self.keys.record(&next.handle);
        let data = Command::put(&key, next.changes().filter(|(field, _)| data_name(field).is_some()));
        let has_data = !data.is_empty();
        plan.add(Phase::Ledger, data).when(Condition::Exists.on(&key));
        if !is_touch {
            return;
        }
        let due = args!["XX", self.due(next).to_string(), next.handle.as_str()];
        let mut commands = vec![Command::new("ZADD", &self.keys.ledger(name::DUE), due)];
        if before.touched() / DAY != next.accessed / DAY {
            commands.extend(self.retain(next));
        }
        if !has_data && before.touched() / MINUTE != next.accessed / MINUTE {
            commands.extend(self.wake());
        }
        plan.add(Phase::Ledger, commands).latest_only(true).when(Condition::Exists.on(&key));
    }

    /// On a cluster the ledger may hear of two writes in the wrong order, and so lose the shorter
    /// limit of the later one. A writer that then finds the limit changed has the sweep look soon.
    pub(super) fn recheck_limit(&self, plan: &mut Plan, next: &Session) {
        if self.is_cluster() {
            let soon = args!["XX", (self.now + RENAME_TAKES).to_string(), next.handle.as_str()];
            let commands = vec![Command::new("ZADD", &self.keys.ledger(name::DUE), soon)];
            let is_same = Condition::Fields(as_loaded(next, [INTERVAL])).on(&self.keys.hash(&next.id));
            plan.remedy = Some(Remedy { unless: is_same, commands });
        }
    }

    /// Writes into the record why the session is about to end. On a cluster the hash dies before the
    /// record goes, and a reaper that finds it so in between must give the same reason.
    pub(super) fn leave_reason(&self, plan: &mut Plan, handle: &Handle, reason: Reason) {
        if self.is_cluster() && reason != Reason::External {
            let key = self.keys.record(handle);
            for (phase, name) in [(Phase::Prepare, reason.name()), (Phase::Undo, "")] {
                let write = Command::new("HSET", &key, args![ENDING, name]);
                plan.add(phase, vec![write]).when(Condition::Exists.on(&key));
            }
        }
    }

    /// Writes the ending event, and removes the record. If the end was learned from one id's hash
    /// (`by_id`), the session may live on under a newer id, so the record must still name that id.
    pub(super) fn end_record(&self, plan: &mut Plan, record: &Record, reason: Reason, at: Millis, by_id: bool) {
        let key = self.keys.record(&record.handle);
        let mut commands = Vec::new();
        let kind = if reason.is_expiry() { "expired" } else { "deleted" };
        self.emit(&mut commands, record, kind, Some(reason), at);
        commands.push(Command::new("DEL", &key, args![]).and_key(self.keys.handle_of(&record.id)));
        commands.extend(self.unlist(&record.handle));
        commands.extend(self.leave_user(record));
        let test = if by_id { self.unchanged(record, &[ID]) } else { Condition::Exists.on(&key) };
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
        let mut commands = vec![Command::new("ZADD", &self.keys.ledger(name::DUE), due)];
        commands.extend(ending.map(|why| Command::new("HSET", &plan.home, args![ENDING, why.name()])));
        plan.add(Phase::Ledger, commands).when(self.unchanged(record, &[ID]));
        plan
    }

    /// Proves that Redis takes a write through the script, and starts the clock of a reaper on Spin.
    pub fn readiness(&self) -> Plan {
        let (mut plan, now) = (Plan::new(self.keys.ledger(name::STATS)), self.now.to_string());
        let write = Command::new("HSET", &plan.home, args!["ready_at", now]);
        let wake = Command::new("@publish", &plan.home, args![CLOCK_CHANNEL, now]);
        plan.add(Phase::Ledger, vec![write, wake]);
        plan
    }

    /// Starts the clock of a reaper on Spin, unless that was tried just now or it has nothing to do.
    pub fn wake_reaper(&self) -> Option<Plan> {
        let wake = self.wake()?;
        let mut plan = Plan::new(wake.key.clone());
        plan.add(Phase::Ledger, vec![wake]);
        Some(plan)
    }

    /// Spin's Redis trigger has no start-up call, so traffic is what starts the reaper's clock.
    fn wake(&self) -> Option<Command> {
        let events = &self.config.events;
        let arguments = args![WAKE_EVERY.to_string(), CLOCK_CHANNEL, self.now.to_string()];
        let wanted = events.sweep_interval.is_some() || events.webhook.is_some();
        wanted.then(|| Command::new("@wake", &self.keys.ledger(name::CLOCK), arguments))
    }

    fn entries<'a>(&self, record: &Record, next: &Session, changes: impl Iterator<Item = Change<'a>>) -> Vec<Command> {
        let (handle, head) = (next.handle.as_str(), record.head());
        let mut fields: Vec<Change> = head.iter().map(|(field, text)| (*field, Some(text.as_bytes()))).collect();
        for change in changes.filter(|(field, _)| data_name(field).is_some()) {
            fields.push(change);
        }
        let mut commands = Command::put(&self.keys.record(&next.handle), fields);
        commands.push(Command::new("SET", &self.keys.handle_of(&next.id), args![handle]));
        let due = args![self.due(next).to_string(), handle];
        commands.push(Command::new("ZADD", &self.keys.ledger(name::DUE), due));
        if let Some(user) = &record.user {
            commands.push(Command::new("SADD", &self.keys.user(user), args![handle]));
        }
        commands.extend(self.retain(next));
        commands.extend(self.wake());
        commands
    }

    /// Renewed once a day, which the extra day covers.
    fn retain(&self, session: &Session) -> Vec<Command> {
        let kept = (self.due(session) - self.now).max(0) + RETENTION + DAY;
        let mut commands = vec![
            Command::expire(&self.keys.record(&session.handle), kept),
            Command::expire(&self.keys.handle_of(&session.id), kept),
        ];
        if let Some(user) = &session.identity.user {
            commands.push(Command::new("@outlast", &self.keys.user(user), args![kept.to_string()]));
        }
        commands
    }

    fn unlist(&self, handle: &Handle) -> [Command; 2] {
        [name::DUE, name::HANDLES].map(|set| Command::new("ZREM", &self.keys.ledger(set), args![handle.as_str()]))
    }

    pub(super) fn leave_user(&self, record: &Record) -> Option<Command> {
        let key = self.keys.user(record.user.as_ref()?);
        Some(Command::new("SREM", &key, args![record.handle.as_str()]))
    }

    fn unchanged(&self, record: &Record, fields: &[&str]) -> Test {
        let head = record.head().into_iter().filter(|(field, _)| fields.contains(field));
        let expected = head.map(|(field, text)| (field.to_owned(), text.into_bytes()));
        Condition::Fields(expected.collect()).on(&self.keys.record(&record.handle))
    }

    fn emit(&self, commands: &mut Vec<Command>, record: &Record, kind: &str, reason: Option<Reason>, at: Millis) {
        let (id, event) = record.event(kind, reason, at, self.config.store.encoding);
        let ledger = |name| self.keys.ledger(name);
        let cap = self.config.events.max_length.to_string();
        let counts = args![kind, (self.now / MINUTE).to_string(), DAY.to_string()];
        commands.extend([
            Command::new("XADD", &ledger(name::EVENTS), args!["MAXLEN", "~", cap, "*", "event", event]),
            Command::new("@count", &ledger(name::STATS), counts).and_key(self.keys.activity(self.now)),
        ]);
        // The stream's cap must not cost a slow receiver any event, so deliveries have a copy.
        if self.config.events.webhook.is_some() {
            commands.push(Command::new("HSET", &ledger(name::LETTERS), args![id, event]));
            commands.push(Command::new("ZADD", &ledger(name::OUTBOX), args![self.now.to_string(), id]));
        }
    }
}
