//! Turns an operation into a guard and Redis commands for any of Spring's layouts. No I/O.
//!
//! - The hash is the truth. The guard requires its three fixed fields, and its interval and
//!   identity as loaded: existence proves nothing, since Spring's logout keeps the hash.
//! - No guard of an update requires an unchanged last access, because touches race it.
//! - `spring` plans Spring's keys, and `ledger` plans ours.

pub mod keys;
pub mod ledger;
pub mod plan;
mod spring;

use self::keys::Keys;
use self::ledger::{OnConflict, Record};
use self::plan::{Command, Condition, Expected, Phase, Plan};
pub use self::spring::MOVED_FOR;
use crate::args;
use crate::config::Config;
use crate::session::attribute::{self, ACCESSED, CLIENT, CREATED, DIGEST, INTERVAL, PREVIOUS, TOUCHED};
use crate::session::{Reason, Session, SessionId};
use crate::time::Millis;

/// The fields that any request may write, so that no guard can rely on them.
const ACTIVITY: [&str; 3] = [ACCESSED, TOUCHED, CLIENT];

/// Makes the plans for one moment.
pub struct Planner<'a> {
    pub config: &'a Config,
    keys: &'a Keys,
    pub now: Millis,
}

impl<'a> Planner<'a> {
    /// `keys` must be those of `config`.
    pub fn new(config: &'a Config, keys: &'a Keys, now: Millis) -> Self {
        Self { config, keys, now }
    }

    /// Writes a whole new session.
    pub fn create(&self, next: &mut Session) -> Plan {
        next.set_digest(next.digest());
        let mut plan = self.begin(next, OnConflict::KeepMark);
        plan.add(Phase::Guarded, Command::put(&plan.home, next.changes()));
        plan.add(Phase::Guarded, vec![self.take_snapshot(next)]);
        self.schedule(&mut plan, None, next, true);
        self.index(&mut plan, None, next);
        self.announce(&mut plan, next);
        self.create_record(&mut plan, next);
        plan
    }

    /// As [`Self::create`], under an id that was replaced. `left` is the dead hash there, if any.
    pub fn create_over(&self, left: Option<&Session>, next: &mut Session) -> Plan {
        let (mut plan, hash) = (self.create(next), self.keys.hash(&next.id));
        let interval = left.and_then(|left| left.bytes(INTERVAL)).unwrap_or_default();
        plan.guard.push(Condition::Fields(vec![(INTERVAL.to_owned(), interval.to_vec())]).on(&hash));
        plan.add_first(Phase::Guarded, vec![Command::new("DEL", &hash, args![])]);
        plan.add(Phase::Unindex, vec![Command::new("DEL", &self.keys.copy(&next.id), args![])]);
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

        // A lesser change needs no mark: if it is cut short, the session is only due too early.
        let home = self.keys.hash(&before.id);
        let mut plan = if is_major { self.begin(before, OnConflict::DropMark) } else { Plan::new(home) };
        // Without an access, the new expiry is counted from the last access as loaded.
        let also: &[&str] = if is_major && !is_access { &[ACCESSED] } else { &[] };
        self.guard(&mut plan, before, also, Some(next.accessed));
        if next.id == before.id {
            self.write(&mut plan, next);
            if is_major || next.changes().any(|(field, _)| attribute::data_name(field).is_some()) {
                plan.add(Phase::Guarded, vec![self.take_snapshot(next)]);
            }
        } else {
            self.change_id(&mut plan, before, next);
        }
        self.expire_previous_copy(&mut plan, before, next);
        if is_major || is_access {
            self.schedule(&mut plan, Some(before), next, is_major);
        }
        if is_major || is_touch {
            self.recheck_limit(&mut plan, next);
        }
        if is_major {
            let record = Record::of(before);
            self.index(&mut plan, Some(&record), next);
            self.rewrite_record(&mut plan, &record, next);
        } else if is_touch {
            self.touch_record(&mut plan, before, next);
        }
        plan
    }

    /// Forgets the id that the session had before. Nobody else would do it instead, so no touch,
    /// update or sweep may fail this plan's guard.
    pub fn confirm_id(&self, session: &Session) -> Plan {
        let (mut plan, mut next) = (Plan::new(self.keys.hash(&session.id)), session.clone());
        next.forget_previous_id();
        self.require(&mut plan, session, PREVIOUS);
        self.write(&mut plan, &next);
        self.expire_previous_copy(&mut plan, session, &next);
        plan
    }

    /// Brings the ledger into line with a hash that someone else has written. With `restore`,
    /// Spring's other keys are written whether or not they exist.
    pub fn sync_record(&self, before: &Session, next: &mut Session, record: Option<&Record>, restore: bool) -> Plan {
        next.set_digest(next.digest());
        let mut plan = self.begin(next, if record.is_some() { OnConflict::DropMark } else { OnConflict::KeepMark });
        self.guard(&mut plan, before, &[DIGEST], Some(next.accessed));
        self.write(&mut plan, next);
        plan.add(Phase::Guarded, vec![self.take_snapshot(next)]);
        self.schedule(&mut plan, Some(before), next, restore);
        let Some(record) = record else {
            self.index(&mut plan, None, next);
            self.create_record(&mut plan, next);
            return plan;
        };
        if record.id != next.id {
            let pointer = self.point(&record.id, &next.id);
            plan.add(Phase::Unindex, vec![pointer]);
            plan.add(Phase::Finish, vec![self.drop_snapshot(&record.id)]);
        }
        self.index(&mut plan, Some(record), next);
        self.rewrite_record(&mut plan, record, next);
        self.recheck_limit(&mut plan, next);
        plan
    }

    /// Ends a session whose hash is there, be it live or past its time.
    pub fn end(&self, session: &Session, reason: Reason) -> Plan {
        let mut plan = self.begin(session, OnConflict::DropMark);
        let also: &[&str] = if reason == Reason::Idle { &[ACCESSED] } else { &[] };
        self.guard(&mut plan, session, also, None);
        self.end_hash(&mut plan, session, reason);
        let record = Record::of(session);
        self.unindex(&mut plan, &session.id, record.index_name.as_deref(), session.idle_expiry());
        if session.is_adopted {
            let expired_at = session.expires(&self.config.session).filter(|_| reason.is_expiry());
            self.leave_reason(&mut plan, session, reason);
            self.end_record(&mut plan, &record, reason, expired_at.unwrap_or(self.now), session.interval == 0);
        }
        plan
    }

    /// As [`Self::end`], where the ledger may still list the session under an earlier user.
    pub fn end_with_record(&self, session: &Session, record: &Record, reason: Reason) -> Plan {
        let mut plan = self.end(session, reason);
        if record.user != session.identity.user {
            plan.add(Phase::Finish, self.leave_user(record).into_iter().collect());
        }
        plan
    }

    /// Deletes a hash that can't be read, and ends the ledger's record of it if there is one.
    pub fn end_unreadable(&self, id: &SessionId, record: Option<&Record>, reason: Reason) -> Plan {
        let mut plan =
            record.map_or_else(|| Plan::new(self.keys.hash(id)), |record| self.end_vanished(record, reason, self.now));
        plan.add(Phase::Prepare, vec![Command::new("DEL", &self.keys.hash(id), args![])]);
        plan.add(Phase::Unindex, vec![Command::new("DEL", &self.keys.expires(id), args![])]);
        plan
    }

    /// Ends a session whose hash is gone, from what the ledger kept.
    pub fn end_vanished(&self, record: &Record, reason: Reason, at: Millis) -> Plan {
        let mut plan = Plan::new(self.keys.hash(&record.id));
        self.unindex(&mut plan, &record.id, record.index_name.as_deref(), Some(at));
        self.prompt_expiry(&mut plan, &record.id);
        self.end_record(&mut plan, record, reason, at, true);
        plan
    }

    /// Requires the session as loaded, also in the fields `also`.
    pub fn guard(&self, plan: &mut Plan, session: &Session, also: &[&str], planned: Option<Millis>) {
        let decisive = [
            CREATED,
            INTERVAL,
            attribute::HANDLE,
            attribute::LOGIN,
            attribute::SECURITY_CONTEXT,
            attribute::MARKED_EXPIRED,
            attribute::principal_field(self.config.store.layout),
        ];
        let expected = as_loaded(session, decisive.iter().chain(also).copied());
        plan.guard.push(Condition::Session(expected, planned).on(&self.keys.hash(&session.id)));
    }

    /// Adds to the guard that this field is as loaded. It joins the hash's test, if the plan has one.
    pub fn require(&self, plan: &mut Plan, session: &Session, field: &str) {
        let (hash, more) = (self.keys.hash(&session.id), as_loaded(session, [field]));
        match plan.guard.iter_mut().find(|test| test.key == hash).map(|test| &mut test.condition) {
            Some(Condition::Session(expected, _)) => expected.extend(more),
            _ => plan.guard.push(Condition::Fields(more).on(&hash)),
        }
    }

    fn write(&self, plan: &mut Plan, next: &Session) {
        let hash = self.keys.hash(&next.id);
        for is_activity in [false, true] {
            let fields = next.changes().filter(|(field, _)| ACTIVITY.contains(field) == is_activity);
            plan.add(Phase::Guarded, Command::put(&hash, fields)).latest_only(is_activity);
        }
    }

    fn is_cluster(&self) -> bool {
        self.keys.is_cluster
    }
}

fn as_loaded<'a>(session: &Session, fields: impl IntoIterator<Item = &'a str>) -> Expected {
    let loaded = |field: &str| (field.to_owned(), session.bytes(field).unwrap_or_default().to_vec());
    fields.into_iter().map(loaded).collect()
}

#[cfg(test)]
mod tests;
