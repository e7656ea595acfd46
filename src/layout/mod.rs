//! Turns an operation into a guard and Redis commands for any of Spring's layouts. No I/O.
//!
//! - The hash is the truth. The guard requires its three fixed fields, and its interval and
//!   identity as loaded: existence proves nothing, since Spring's logout keeps the hash.
//! - No guard of an update requires an unchanged last access, because touches race it.
//! - `spring` plans Spring's keys, and `ledger` plans ours.

pub mod arguments;
pub mod keys;
pub mod ledger;
pub mod operation;
pub mod plan;
mod spring;

use self::keys::Keys;
use self::ledger::{LoginAge, OnConflict, Record, Standing};
use self::operation::{Command, Condition, FieldValues, Operation, SnapshotWrite, command};
use self::plan::{Execution, Phase, Plan};
pub use self::spring::MOVED_FOR;
use crate::args;
use crate::config::Config;
use crate::session::attribute::{self, ACCESSED, CLIENT, CREATED, DIGEST, INTERVAL, PREVIOUS, REQUESTED, TOUCHED};
use crate::session::{Reason, Session, SessionId};
use crate::time::Millis;

/// The fields that any request may write, so that no guard can rely on them.
const ACTIVITY: [&str; 4] = [ACCESSED, TOUCHED, REQUESTED, CLIENT];

/// Makes the plans for one moment.
pub struct Planner<'a> {
    pub config: &'a Config,
    keys: &'a Keys,
    pub now: Millis,
    /// False if this process has just tried to start the reaper's clock.
    may_wake: bool,
}

impl<'a> Planner<'a> {
    /// `keys` must be those of `config`.
    pub fn new(config: &'a Config, keys: &'a Keys, now: Millis, may_wake: bool) -> Self {
        Self { config, keys, now, may_wake }
    }

    /// A plan that does nothing yet.
    pub fn plan(&self, home: String) -> Plan {
        Plan::new(home, if self.is_cluster() { Execution::Phased } else { Execution::Atomic })
    }

    /// Whether a new record is written before the guard is tried, so that a failed guard does not take it back.
    pub fn records_before_guard(&self) -> bool {
        self.is_cluster()
    }

    /// Writes a whole new session.
    pub fn create(&self, next: &mut Session, age: LoginAge) -> Plan {
        next.set_digest(next.digest());
        let mut plan = self.begin(next, OnConflict::KeepIntent);
        let snapshot = SnapshotWrite::Create(self.snapshot_keys(next));
        plan.add(Phase::Guarded, vec![write_fields(&plan.home, next.changes(), Some(snapshot))]);
        self.schedule(&mut plan, None, next, true);
        self.index(&mut plan, None, next);
        self.announce(&mut plan, next);
        self.create_record(&mut plan, next, age);
        plan
    }

    /// As [`Self::create`], under an id that was replaced. `tombstone` is the dead hash there, if any.
    pub fn create_over(&self, tombstone: Option<&Session>, next: &mut Session) -> Plan {
        let mut plan = self.create(next, LoginAge::Unknown);
        let interval = tombstone.and_then(|tombstone| tombstone.bytes(INTERVAL)).unwrap_or_default();
        plan.guard.push(Condition::Fields(vec![(INTERVAL.to_owned(), interval.to_vec())]).on(&plan.home));
        plan.add_first(Phase::Guarded, vec![command("DEL", &plan.home, args![]), self.drop_snapshot(&next.id)]);
        plan.add(Phase::Unindex, vec![command("DEL", &self.keys.copy(&next.id), args![])]);
        plan
    }

    /// Writes the fields that were put in `next`, a changed copy of `before`.
    pub fn change(&self, before: &Session, next: &mut Session) -> Plan {
        if next.id != before.id || next.changes().any(|(field, _)| !ACTIVITY.contains(&field) && field != PREVIOUS) {
            let moved_by = next.digest().wrapping_sub(before.digest());
            next.set_digest(before.stored_digest().wrapping_add(moved_by));
        }
        let is_major =
            next.id != before.id || next.changes().any(|(field, _)| [INTERVAL, attribute::LOGIN].contains(&field));
        let is_touch = next.changes().any(|(field, _)| field == TOUCHED);
        let is_access = is_touch || next.accessed != before.accessed;

        // A lesser change needs no intent record: if it is cut short, the session is only due too early.
        let home = self.keys.hash(&before.id);
        let mut plan = if is_major { self.begin(before, OnConflict::DropIntent) } else { self.plan(home) };
        // Without an access, the new expiry is counted from the last access as loaded.
        let also: &[&str] = if is_major && !is_access { &[ACCESSED] } else { &[] };
        self.guard(&mut plan, before, also, Some(next.accessed));
        if next.id == before.id {
            plan.add(Phase::Guarded, vec![self.write_changes(next)]);
        } else {
            self.change_id(&mut plan, before, next);
        }
        if before.previous_id() != next.previous_id() {
            plan.add(Phase::Unindex, self.expire_previous_copy(before).map(Operation::Command).into_iter().collect());
        }
        if is_major || is_access {
            self.schedule(&mut plan, Some(before), next, is_major);
        }
        if is_major || is_touch {
            self.recheck_limit(&mut plan, next);
        }
        if is_major {
            self.index(&mut plan, Some(&Record::of(before)), next);
            self.update_record(&mut plan, before, next);
        } else if is_touch {
            self.touch_record(&mut plan, before, next);
        }
        plan
    }

    /// Forgets the id that the session had before. It needs no guard: another change of id moves the hash away.
    pub fn confirm_id(&self, session: &Session) -> Vec<Command> {
        let forget = Command::new("HDEL", &self.keys.hash(&session.id), args![PREVIOUS]);
        self.expire_previous_copy(session).into_iter().chain([forget]).collect()
    }

    /// Brings the ledger into line with a hash that someone else has written. With `restore`,
    /// Spring's other keys are written whether or not they exist.
    pub fn sync(
        &self,
        before: &Session,
        next: &mut Session,
        standing: &Standing,
        age: LoginAge,
        restore: bool,
    ) -> Plan {
        next.set_digest(next.digest());
        let is_new = matches!(standing, Standing::Unknown);
        let mut plan = self.begin(next, if is_new { OnConflict::KeepIntent } else { OnConflict::DropIntent });
        self.guard(&mut plan, before, &[DIGEST], Some(next.accessed));
        let snapshot = SnapshotWrite::Compare(self.snapshot_keys(next));
        plan.add(Phase::Guarded, vec![write_fields(&plan.home, next.changes(), Some(snapshot))]);
        self.schedule(&mut plan, Some(before), next, restore || standing.record().is_none());
        self.index(&mut plan, standing.record(), next);
        match standing {
            Standing::Unknown => self.create_record(&mut plan, next, age),
            Standing::Evicted => self.restore_record(&mut plan, next, age),
            Standing::Recorded(record) => {
                if record.id != next.id {
                    plan.add(Phase::Unindex, vec![self.point(&record.id, &next.id)]);
                    plan.add(Phase::Finish, vec![self.drop_snapshot(&record.id)]);
                }
                self.rewrite_record(&mut plan, record, next, age, true);
                self.recheck_limit(&mut plan, next);
            }
        }
        plan
    }

    /// Ends a session whose hash is there, be it live or past its time.
    pub fn end(&self, session: &Session, reason: Reason) -> Plan {
        self.end_by(session, reason, None)
    }

    /// As [`Self::end`], with the name of the operator who caused it.
    pub fn end_by(&self, session: &Session, reason: Reason, operator: Option<&str>) -> Plan {
        let mut plan = self.begin(session, OnConflict::DropIntent).essential();
        let also: &[&str] = if reason == Reason::Idle { &[ACCESSED] } else { &[] };
        self.guard(&mut plan, session, also, None);
        self.end_hash(&mut plan, session, reason);
        let record = Record { operator: operator.map(str::to_owned), ..Record::of(session) };
        self.unindex(&mut plan, &session.id, record.index_name.as_deref(), session.idle_expiry());
        if session.is_adopted {
            let expired_at = session.expires(&self.config.session).filter(|_| reason.is_expiry());
            self.record_reason(&mut plan, session, reason, operator);
            self.end_record(&mut plan, &record, reason, expired_at.unwrap_or(self.now), session.interval == 0);
        } else if matches!(reason, Reason::Revoked | Reason::Evicted) && session.interval != 0 {
            self.end_unrecorded(&mut plan, &record, reason);
        }
        plan
    }

    /// As [`Self::end`], where the ledger may still list the session under an earlier user.
    pub fn end_with_record(&self, session: &Session, record: &Record, reason: Reason) -> Plan {
        let mut plan = self.end_by(session, reason, record.operator.as_deref());
        if record.user != session.identity.user {
            plan.add(Phase::Finish, self.leave_user(record).into_iter().collect());
        }
        plan
    }

    /// Deletes a hash that can't be read, and ends the ledger's record of it if there is one.
    pub fn end_unreadable(&self, id: &SessionId, record: Option<&Record>, reason: Reason) -> Plan {
        let mut plan = match record {
            Some(record) => self.end_vanished(record, reason, self.now),
            None => self.plan(self.keys.hash(id)).essential(),
        };
        plan.add(Phase::Prepare, vec![command("DEL", &self.keys.hash(id), args![])]);
        plan.add(Phase::Unindex, vec![command("DEL", &self.keys.expires(id), args![])]);
        plan
    }

    /// Ends a session whose hash is gone, from what the ledger kept.
    pub fn end_vanished(&self, record: &Record, reason: Reason, at: Millis) -> Plan {
        let mut plan = self.plan(self.keys.hash(&record.id)).essential();
        self.unindex(&mut plan, &record.id, record.index_name.as_deref(), Some(at));
        self.prompt_expiry(&mut plan, &record.id);
        self.end_record(&mut plan, record, reason, at, true);
        plan
    }

    /// Requires the session as loaded, also in the fields `also`.
    pub fn guard(&self, plan: &mut Plan, session: &Session, also: &[&str], accessed: Option<Millis>) {
        let decisive = [
            CREATED,
            INTERVAL,
            attribute::HANDLE,
            attribute::LOGIN,
            attribute::SECURITY_CONTEXT,
            attribute::MARKED_EXPIRED,
            attribute::principal_field(self.config.store.layout),
        ];
        // A write that copies or offers a binding must not undo a registration, nor revive a spent challenge.
        let binding = self.config.session.device_binding.then_some(attribute::BINDING);
        let fields = as_loaded(session, decisive.iter().chain(also).copied().chain(binding));
        plan.guard.push(Condition::Session { fields, accessed }.on(&self.keys.hash(&session.id)));
    }

    /// Adds to the guard that this field is as loaded. It joins the hash's test, if the plan has one.
    pub fn require(&self, plan: &mut Plan, session: &Session, field: &str) {
        let hash = self.keys.hash(&session.id);
        let more = as_loaded(session, [field]);
        match plan.guard.iter_mut().find(|test| test.key == hash).map(|test| &mut test.condition) {
            Some(Condition::Session { fields, .. }) => fields.extend(more),
            _ => plan.guard.push(Condition::Fields(more).on(&hash)),
        }
    }

    /// Writes the fields that were put, and mirrors the application's attributes among them in the snapshot.
    fn write_changes(&self, next: &Session) -> Operation {
        let has_data = next.changes().any(|(field, _)| attribute::data_name(field).is_some());
        let snapshot = has_data.then(|| SnapshotWrite::Mirror(self.snapshot_keys(next)));
        write_fields(&self.keys.hash(&next.id), next.changes(), snapshot)
    }

    fn is_cluster(&self) -> bool {
        self.keys.is_cluster
    }
}

/// Sets each field that has a value, and removes the others.
fn write_fields<'a>(
    hash: &str,
    fields: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>,
    snapshot: Option<SnapshotWrite>,
) -> Operation {
    // A new hash needs its last access, whichever request is the latest.
    let is_new = matches!(snapshot, Some(SnapshotWrite::Create(_)));
    let (mut set, mut activity, mut remove) = (Vec::new(), Vec::new(), Vec::new());
    for (field, value) in fields {
        match value {
            Some(value) if ACTIVITY.contains(&field) && !is_new => activity.push((field.to_owned(), value.to_vec())),
            Some(value) => set.push((field.to_owned(), value.to_vec())),
            None => remove.push(field.to_owned()),
        }
    }
    Operation::WriteFields { hash: hash.to_owned(), set, activity, remove, snapshot }
}

/// Sets these fields of a hash that is not a live session's.
fn set_fields(hash: &str, set: FieldValues) -> Operation {
    Operation::WriteFields { hash: hash.to_owned(), set, activity: Vec::new(), remove: Vec::new(), snapshot: None }
}

fn as_loaded<'a>(session: &Session, fields: impl IntoIterator<Item = &'a str>) -> FieldValues {
    let loaded = |field: &str| (field.to_owned(), session.bytes(field).unwrap_or_default().to_vec());
    fields.into_iter().map(loaded).collect()
}

#[cfg(test)]
mod tests;
