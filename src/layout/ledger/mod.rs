//! The ledger: our own record of each session, of what is due, and of the events.
//!
//! It is in shards, so that on a cluster it spreads over the masters. A change of attributes does not
//! visit it: those are kept in a [`Snapshot`] beside the session's hash.
//!
//! An event is written in the same atomic block as the change to the record that it tells of, and
//! only if the record is still as the planner knew it. That is what makes it happen exactly once.

mod events;
mod jobs;
mod keys;
pub mod migration;
pub mod outbox;
pub mod queries;
mod record;
mod snapshot;
mod upkeep;

pub use self::jobs::JobNote;
use self::keys::name;
pub use self::keys::{MEMORY_PARTS, Shard};
use self::record::{ENDING, ID, LOGIN, ending_text};
pub use self::record::{Record, Standing};
pub use self::snapshot::Snapshot;
pub use self::upkeep::CLOCK_CHANNEL;
use super::operation::{Condition, Operation, Test, command, expire};
use super::plan::{Correction, Phase, Plan};
use super::{Planner, as_loaded};
use crate::args;
use crate::session::attribute::INTERVAL;
use crate::session::{Handle, Reason, Session};
use crate::time::{DAY, MINUTE, Millis, SECOND};

/// How long past its session's expiry a record waits for a sweep.
const RETENTION: Millis = 30 * DAY;
/// On a cluster Spring changes an id by deleting its keys, and the edge hears of the new id later.
const RENAME_TAKES: Millis = 2 * SECOND;

/// What becomes of a plan's intent record if its guard fails.
#[derive(PartialEq)]
pub(super) enum OnConflict {
    DropIntent,
    /// The plan writes a new record and its events before the guard. An event can't be taken back, so
    /// the sweep must still come and look.
    KeepIntent,
}

/// When the login of a session that is being recorded was made.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum LoginAge {
    /// By the request in hand, so the revocation jobs that are already filed spare it.
    Fresh,
    #[default]
    Unknown,
}

impl Planner<'_> {
    /// Starts a plan for a session. On a cluster it takes several calls, so it first leaves an intent record,
    /// which tells the sweep where to look should the edge die halfway.
    pub(super) fn begin(&self, session: &Session, on_conflict: OnConflict) -> Plan {
        let mut plan = self.plan(self.keys.hash(&session.id));
        if self.is_cluster() && session.is_adopted {
            let intents = self.shard_key(&session.handle, name::UNFINISHED);
            let intent = format!("{}:{}", session.handle.as_str(), uuid::Uuid::new_v4().simple());
            let drop_intent = || vec![command("ZREM", &intents, args![intent])];
            plan.add(Phase::Prepare, vec![command("ZADD", &intents, args![self.now.to_string(), intent])]);
            plan.add(Phase::Finish, drop_intent());
            if on_conflict == OnConflict::DropIntent {
                plan.add(Phase::Undo, drop_intent());
            }
        }
        plan
    }

    /// The handle in an intent record.
    pub fn handle_in_intent(intent: &[u8]) -> Option<Handle> {
        Handle::parse(str::from_utf8(intent).ok()?.split(':').next()?)
    }

    /// When the sweep looks at the session next. One with no limit may be deleted by Spring.
    fn due(&self, session: &Session) -> Millis {
        session.expires(&self.config.session).unwrap_or(self.now + DAY)
    }

    /// How long the session's keys in the ledger are kept. The extra day covers the time between two renewals.
    fn retention(&self, session: &Session) -> Millis {
        (self.due(session) - self.now).max(0) + RETENTION + DAY
    }

    /// Whether the session is due on a later day than the ledger knew, so that its keys must be kept longer.
    fn needs_renewal(&self, before: &Session, next: &Session) -> bool {
        let unrecorded = before.accessed - before.touched();
        let known = before.expires(&self.config.session).unwrap_or(before.accessed + DAY) - unrecorded;
        self.due(next) / DAY > known / DAY
    }

    fn shard_key(&self, handle: &Handle, name: &str) -> String {
        self.keys.ledger(self.keys.shard_of(handle), name)
    }

    /// Enters a session that the ledger has never heard of, with its `created` event and any `login`.
    pub(super) fn create_record(&self, plan: &mut Plan, next: &Session, age: LoginAge) {
        let record = Record::of(next);
        let mut operations = self.write_record(&record, next, age, true);
        operations.push(self.list_handle(&next.handle));
        // Keeps the two sets bounded where nothing ever sweeps.
        let [due, handles] = [name::DUE, name::HANDLES].map(|name| self.shard_key(&next.handle, name));
        operations.push(Operation::Prune { due, handles, time: self.now - RETENTION - 2 * DAY });
        operations.extend(self.event(&record, "created", None, next.created));
        if let Some(at) = record.authenticated_at {
            operations.extend(self.event(&record, "login", None, at));
        }
        plan.add(Phase::Prepare, operations).when(Condition::Missing.on(&self.keys.record(&next.handle)));
        plan.add(Phase::Prepare, self.join_user(next, true).into_iter().chain(self.join_subjects(next)).collect());
        // A reader that came between the two, and found no record, may have taken the handle for a dead one.
        if self.is_cluster() {
            plan.add(Phase::Index, self.join_user(next, false).into_iter().collect());
        }
    }

    /// Writes a record that Redis has evicted again. The session keeps its handle, and has had its events.
    pub(super) fn restore_record(&self, plan: &mut Plan, next: &Session, age: LoginAge) {
        let mut operations = self.write_record(&Record::of(next), next, age, true);
        operations.push(self.list_handle(&next.handle));
        let due = self.shard_key(&next.handle, name::DUE);
        let is_evicted = Condition::Evicted { due, handle: next.handle.as_str().to_owned() };
        let joins = self.join_user(next, true).into_iter().chain(self.join_subjects(next)).collect();
        self.change_record(plan, is_evicted.on(&self.keys.record(&next.handle)), operations, joins, false);
    }

    /// Records the edge's own change of a session's id, user or limit.
    pub(super) fn update_record(&self, plan: &mut Plan, before: &Session, next: &Session) {
        let renews = self.needs_renewal(before, next);
        // A copy across slots has a snapshot of its own, with a new time to live.
        if renews && !(self.is_cluster() && before.id != next.id) {
            plan.add(Phase::Guarded, vec![self.renew_snapshot(next)]);
        }
        self.rewrite_record(plan, &Record::of(before), next, LoginAge::Fresh, renews);
    }

    /// Writes the record anew, with a `login` event if the login is new. A parallel writer may have come first, or
    /// a revocation may have condemned the session, so the record must still be as `old` has it.
    pub(super) fn rewrite_record(&self, plan: &mut Plan, old: &Record, next: &Session, age: LoginAge, renews: bool) {
        let record = Record::of(next);
        let new_login =
            record.authenticated_at.filter(|at| (old.authenticated_at, &old.user) != (Some(*at), &record.user));
        let age = if new_login.is_some() { age } else { LoginAge::Unknown };
        let mut operations = self.write_record(&record, next, age, renews);
        if let Some(at) = new_login {
            operations.extend(self.event(&record, "login", None, at));
        }
        let follow_ups = if old.user == record.user {
            self.join_user(next, renews)
        } else {
            // The handle is listed before the login is written, so that no revocation can miss it.
            plan.add(Phase::Prepare, self.join_user(next, true).into_iter().collect());
            self.leave_user(old)
        };
        plan.add(Phase::Prepare, self.join_subjects(next));
        let is_unchanged = self.unchanged(old, &[ID, LOGIN, ENDING]);
        self.change_record(plan, is_unchanged, operations, follow_ups.into_iter().collect(), false);
    }

    /// Moves the time at which the session is due, and enters it again in any list that Redis has evicted.
    pub(super) fn touch_record(&self, plan: &mut Plan, before: &Session, next: &Session) {
        let key = self.keys.record(&next.handle);
        let renews = self.needs_renewal(before, next);
        let mut operations = vec![self.set_due(&next.handle, self.due(next)), self.list_handle(&next.handle)];
        let mut joins = Vec::from_iter(self.join_user(next, renews));
        if renews {
            plan.add(Phase::Guarded, vec![self.renew_snapshot(next)]);
            operations.push(expire(&key, self.retention(next)));
            joins.extend(self.join_subjects(next));
        }
        if before.touched() / MINUTE != next.accessed / MINUTE {
            operations.extend(self.wake(self.keys.shard_of(&next.handle)));
        }
        self.change_record(plan, Condition::HasField(ID).on(&key), operations, joins, true);
    }

    /// On a cluster the ledger may hear of two writes in the wrong order, and so lose the shorter
    /// limit of the later one. A writer that then finds the limit changed has the sweep look soon.
    pub(super) fn recheck_limit(&self, plan: &mut Plan, next: &Session) {
        if self.is_cluster() {
            let soon = args!["XX", (self.now + RENAME_TAKES).to_string(), next.handle.as_str()];
            let operations = vec![command("ZADD", &self.shard_key(&next.handle, name::DUE), soon)];
            let is_same = Condition::Fields(as_loaded(next, [INTERVAL])).on(&self.keys.hash(&next.id));
            plan.correction = Some(Correction { unless: is_same, operations });
        }
    }

    /// On a cluster the hash dies before the record goes, and whoever finds it so in between must give
    /// the same reason. So the reason is written in one step with the death.
    pub(super) fn record_reason(&self, plan: &mut Plan, session: &Session, reason: Reason, operator: Option<&str>) {
        if self.is_cluster() && session.interval != 0 {
            let arguments = args![ending_text(reason, operator), "PX", self.retention(session).to_string()];
            plan.add(Phase::Guarded, vec![command("SET", &self.keys.reason(&session.id), arguments)]);
        }
    }

    /// Writes the ending event, and removes the record. If the end was learned from one id's hash
    /// (`by_id`), the session may live on under a newer id, so the record must still name that id.
    pub(super) fn end_record(&self, plan: &mut Plan, record: &Record, reason: Reason, at: Millis, by_id: bool) {
        let key = self.keys.record(&record.handle);
        let kind = if reason.is_expiry() { "expired" } else { "deleted" };
        let mut operations = self.event(record, kind, Some(reason), at);
        operations.push(command("DEL", &key, args![]));
        operations.extend(self.unlist(&record.handle));
        if !record.has_snapshot {
            operations.extend(self.drop_format_1_keys(record));
        }
        let mut follow_ups = Vec::from_iter(record.has_snapshot.then(|| self.drop_snapshot(&record.id)));
        follow_ups.extend(self.is_cluster().then(|| command("DEL", &self.keys.reason(&record.id), args![])));
        follow_ups.extend(self.leave_user(record));
        let test = if by_id {
            self.unchanged(record, &[ID])
        } else {
            let due = self.shard_key(&record.handle, name::DUE);
            Condition::Tracked { due, handle: record.handle.as_str().to_owned() }.on(&key)
        };
        self.change_record(plan, test, operations, follow_ups, false);
    }

    /// Writes the ending event of a session that only Spring has seen, which therefore has had no other.
    pub(super) fn end_unrecorded(&self, plan: &mut Plan, record: &Record, reason: Reason) {
        let is_unknown = Condition::Missing.on(&self.keys.record(&record.handle));
        plan.add(Phase::Ledger, self.event(record, "deleted", Some(reason), self.now)).when(is_unknown);
    }

    /// Runs `operations` in the record's shard if the test holds, and only then `follow_ups`, whose keys are elsewhere.
    /// A touch goes beside Spring's indexes, and so needs no round trip of its own.
    fn change_record(
        &self,
        plan: &mut Plan,
        test: Test,
        mut operations: Vec<Operation>,
        follow_ups: Vec<Operation>,
        is_touch: bool,
    ) {
        if self.is_cluster() {
            plan.add(Phase::FollowUp, follow_ups).latest_only(is_touch);
        } else {
            operations.extend(follow_ups);
        }
        plan.add(if is_touch { Phase::Index } else { Phase::Ledger }, operations).latest_only(is_touch).when(test);
    }

    /// Drops a handle whose record is gone.
    pub fn forget(&self, handle: &Handle) -> Plan {
        let mut plan = self.plan(self.keys.record(handle)).essential();
        let is_gone = Condition::Missing.on(&plan.home);
        plan.add(Phase::Ledger, self.unlist(handle).into()).when(is_gone);
        plan
    }

    /// Has the sweep look again after `wait`, and find `ending` should the hash then be gone.
    pub fn postpone(&self, record: &Record, wait: Millis, ending: Option<Reason>) -> Plan {
        let mut plan = self.plan(self.keys.record(&record.handle)).essential();
        let mut operations = vec![self.set_due(&record.handle, self.now + wait)];
        let ending = ending.map(|reason| ending_text(reason, record.operator.as_deref()));
        operations.extend(ending.map(|text| command("HSET", &plan.home, args![ENDING, text])));
        plan.add(Phase::Ledger, operations).when(self.unchanged(record, &[ID]));
        plan
    }

    /// For a hash that was deleted: gives Spring time to come with a new id, where that is how it changes one.
    pub fn await_new_id(&self, record: &Record) -> Option<Plan> {
        self.is_cluster().then(|| self.postpone(record, RENAME_TAKES, record.ending.or(Some(Reason::External))))
    }

    /// Notes in the record that the session is to end. The record keeps its key when the id changes, so a session
    /// can't outrun this: whoever next changes its id, or sweeps, finds the note and ends it.
    pub fn condemn(&self, handle: &Handle, reason: Reason, operator: Option<&str>) -> Plan {
        let mut plan = self.plan(self.keys.record(handle)).essential();
        let exists = Condition::HasField(ID).on(&plan.home);
        let note = command("HSET", &plan.home, args![ENDING, ending_text(reason, operator)]);
        plan.add(Phase::Ledger, vec![note, self.set_due(handle, self.now)]).when(exists);
        plan
    }

    fn write_record(&self, record: &Record, next: &Session, age: LoginAge, renews: bool) -> Vec<Operation> {
        let key = self.keys.record(&next.handle);
        let epoch_from = (age == LoginAge::Fresh).then(|| self.shard_key(&next.handle, name::STATS));
        let mut operations = vec![
            Operation::WriteRecord { record: key.clone(), set: record.head(), epoch_from },
            self.set_due(&next.handle, self.due(next)),
        ];
        operations.extend(renews.then(|| expire(&key, self.retention(next))));
        operations.extend(self.wake(self.keys.shard_of(&next.handle)));
        operations
    }

    fn set_due(&self, handle: &Handle, at: Millis) -> Operation {
        command("ZADD", &self.shard_key(handle, name::DUE), args![at.to_string(), handle.as_str()])
    }

    fn list_handle(&self, handle: &Handle) -> Operation {
        command("ZADD", &self.shard_key(handle, name::HANDLES), args!["0", handle.as_str()])
    }

    fn unlist(&self, handle: &Handle) -> [Operation; 2] {
        [name::DUE, name::HANDLES].map(|set| command("ZREM", &self.shard_key(handle, set), args![handle.as_str()]))
    }

    /// Lists the handle under its user, in a set that lives as long as the record.
    fn join_user(&self, next: &Session, renews: bool) -> Option<Operation> {
        let key = self.keys.user(next.identity.user.as_ref()?);
        Some(Operation::JoinSortedSet {
            key,
            member: next.handle.as_str().to_owned(),
            ttl: self.retention(next),
            renews,
        })
    }

    pub(super) fn leave_user(&self, record: &Record) -> Option<Operation> {
        Some(command("ZREM", &self.keys.user(record.user.as_ref()?), args![record.handle.as_str()]))
    }

    /// A provider's logout names no user of ours, so the user is listed under each digest that it may name.
    /// No ending removes these, so they are not kept for long.
    fn join_subjects(&self, next: &Session) -> Vec<Operation> {
        let (Some(user), [_, ..]) = (&next.identity.user, &self.config.providers[..]) else {
            return Vec::new();
        };
        let ttl = self.retention(next) - RETENTION + DAY;
        let keys = next.subject_digests().into_iter().map(|digest| self.keys.subject(&digest));
        keys.flat_map(|key| [command("SADD", &key, args![user]), Operation::ExtendLife { key, ttl }]).collect()
    }

    fn unchanged(&self, record: &Record, fields: &[&str]) -> Test {
        let expected = record.head().into_iter().filter(|(field, _)| fields.contains(&field.as_str()));
        Condition::Fields(expected.collect()).on(&self.keys.record(&record.handle))
    }
}
