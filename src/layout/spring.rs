//! Spring's keys beside the hash, kept as that layout's repository keeps them.

use super::keys::minute_after;
use super::ledger::Record;
use super::operation::{Command, Condition, FieldValues, Operation, Receipt, SnapshotWrite, command, expire};
use super::plan::{Phase, Plan};
use super::{ACTIVITY, Planner, as_loaded, set_fields, write_fields};
use crate::args;
use crate::codec::Encoding;
use crate::config::{ExpiryIndex, Layout};
use crate::session::attribute::{ACCESSED, CREATED, INTERVAL, PREVIOUS};
use crate::session::vault::STRAGGLERS_FOR;
use crate::session::{Reason, Session, SessionId};
use crate::time::{Millis, SECOND};

/// How long an old id is known to have been changed.
pub const MOVED_FOR: Millis = 30 * SECOND;

impl Planner<'_> {
    fn layout(&self) -> Layout {
        self.config.store.layout
    }

    fn hash_expiry(&self, session: &Session) -> Operation {
        let hash = self.keys.hash(&session.id);
        let linger = if self.layout().is_indexed() { self.config.store.linger } else { 0 };
        match session.idle_expiry() {
            Some(expiry) => expire(&hash, (expiry - self.now).max(1) + linger),
            None => command("PERSIST", &hash, args![]),
        }
    }

    /// Sets the time limits. Unless `always`, a later touch wins, and an expiry key or a member of the
    /// sorted set that a logout has just deleted is not brought back. A minute's bucket may keep the
    /// member of a session that ended meanwhile, as with Spring: it is only a hint, and expires.
    pub(super) fn schedule(&self, plan: &mut Plan, before: Option<&Session>, next: &Session, always: bool) {
        if !(self.is_cluster() && before.is_some_and(|before| before.id != next.id)) {
            plan.add(Phase::Guarded, vec![self.hash_expiry(next)]).latest_only(!always);
        }
        let (Some(index), Some(expiry)) = (self.layout().expiry_index(), next.idle_expiry()) else {
            return;
        };
        let expires = self.keys.expires(&next.id);
        let left = (expiry - self.now).max(1);
        let mut operations = vec![match always {
            true => command("SET", &expires, args!["", "PX", left.to_string()]),
            false => expire(&expires, left),
        }];
        if index == ExpiryIndex::Sorted {
            let score = expiry.to_string();
            let member = next.encoding().string(next.id.reveal());
            let entry = if always { args![score, member] } else { args!["XX", score, member] };
            operations.push(command("ZADD", &self.keys.sorted(), entry));
        } else {
            let minute = minute_after(expiry);
            let old = before.and_then(|before| Some((minute_after(before.idle_expiry()?), &before.id)));
            let moves = old != Some((minute, &next.id));
            if moves && let Some((minute, id)) = old {
                operations.push(self.leave_bucket(minute, id));
            }
            if always || moves {
                let bucket = self.keys.bucket(minute);
                let left = (minute - self.now).max(0) + self.config.store.linger;
                operations.push(command("SADD", &bucket, vec![next.encoding().string(&bucket_member(&next.id))]));
                operations.push(expire(&bucket, left));
            }
        }
        plan.add(Phase::Index, operations).latest_only(!always);
    }

    fn leave_bucket(&self, minute: Millis, id: &SessionId) -> Operation {
        command("SREM", &self.keys.bucket(minute), in_any_encoding(&bucket_member(id)))
    }

    /// Lists the session under its principal, and no longer as `old` had it.
    pub(super) fn index(&self, plan: &mut Plan, old: Option<&Record>, next: &Session) {
        let name = next.identity.index_name.as_deref();
        match old {
            Some(old) if old.id != next.id => self.unindex(plan, &old.id, old.index_name.as_deref(), None),
            Some(old) if old.index_name.as_deref() != name => {
                plan.add(Phase::Unindex, self.leave_principal_index(&old.id, old.index_name.as_deref()));
            }
            _ => {}
        }
        if let Some(index) = name.and_then(|name| self.keys.principal(name)) {
            let member = |text: &str| vec![next.encoding().string(text)];
            plan.add(Phase::Index, self.index_entry("SADD", &next.id, &index, member));
        }
    }

    fn leave_principal_index(&self, id: &SessionId, name: Option<&str>) -> Vec<Operation> {
        let index = name.and_then(|name| self.keys.principal(name));
        index.map_or_else(Vec::new, |index| self.leave_index(id, &index))
    }

    /// Takes the id out of an index that the app itself has defined.
    pub fn leave_custom_index(&self, id: &SessionId, index: &str) -> Plan {
        let mut plan = self.plan(self.keys.hash(id)).essential();
        plan.add(Phase::Unindex, self.leave_index(id, index));
        plan
    }

    fn leave_index(&self, id: &SessionId, index: &str) -> Vec<Operation> {
        self.index_entry("SREM", id, index, in_any_encoding)
    }

    fn index_entry(
        &self,
        verb: &'static str,
        id: &SessionId,
        index: &str,
        members: impl Fn(&str) -> Vec<Vec<u8>>,
    ) -> Vec<Operation> {
        let mut operations = vec![command(verb, index, members(id.reveal()))];
        if self.layout() == Layout::ReactiveIndexed {
            operations.push(command(verb, &self.keys.indexes_of(id), members(index)));
        }
        operations
    }

    /// Takes the id out of the user's index and the expiry index. A minute's bucket is found only by `expiry`.
    pub(super) fn unindex(&self, plan: &mut Plan, id: &SessionId, name: Option<&str>, expiry: Option<Millis>) {
        let mut operations = self.leave_principal_index(id, name);
        operations.extend(match self.layout().expiry_index() {
            Some(ExpiryIndex::Sorted) => Some(command("ZREM", &self.keys.sorted(), in_any_encoding(id.reveal()))),
            Some(ExpiryIndex::Buckets) => expiry.map(|at| self.leave_bucket(minute_after(at), id)),
            None => None,
        });
        plan.add(Phase::Unindex, operations);
    }

    /// Removes what Spring's indexes still say of a session that has ended.
    pub fn delist(&self, id: &SessionId, name: Option<&str>) -> Plan {
        let mut plan = self.plan(self.keys.hash(id)).essential();
        self.unindex(&mut plan, id, name, None);
        plan
    }

    /// Lists a live session again, after an expiry index claimed that it was due.
    pub fn relist(&self, session: &Session) -> Plan {
        let mut plan = self.plan(self.keys.hash(&session.id)).essential();
        self.guard(&mut plan, session, &[], Some(session.accessed));
        match session.idle_expiry() {
            Some(_) => self.schedule(&mut plan, None, session, false),
            None => self.unindex(&mut plan, &session.id, None, None),
        }
        plan
    }

    /// For Spring's `SessionCreatedEvent`.
    pub(super) fn announce(&self, plan: &mut Plan, next: &Session) {
        if self.layout().is_indexed() {
            let payload = self.config.store.encoding.created_payload(next.created, next.accessed, next.interval);
            let channel = self.keys.created_channel(&next.id);
            let publish = Operation::Publish { key: plan.home.clone(), channel, message: payload };
            plan.add(Phase::Index, vec![publish]);
        }
    }

    /// Leaves word under the old id of what replaced it.
    pub fn point(&self, old: &SessionId, new: &SessionId) -> Operation {
        command("SET", &self.keys.moved(old), args![new.reveal(), "PX", MOVED_FOR.to_string()])
    }

    /// Moves the hash to the new id, without making Spring think that the session ended.
    pub(super) fn change_id(&self, plan: &mut Plan, before: &Session, next: &Session) {
        let old = self.keys.hash(&before.id);
        let old_expires = self.keys.expires(&before.id);
        plan.receipt = Some(Receipt::Value { key: self.keys.moved(&before.id), value: next.id.reveal().to_owned() });
        plan.add(Phase::Guarded, vec![self.point(&before.id, &next.id)]);
        // Deleting the expiry key under its own name would tell Spring that the session ended.
        let retire_expires = if self.is_cluster() {
            self.copy_across_slots(plan, before, next);
            Operation::Discard { bin: self.keys.beside("discard", &old_expires), key: old_expires }
        } else {
            let rename = Operation::Rename { from: old.clone(), to: self.keys.hash(&next.id) };
            plan.add(Phase::Guarded, vec![rename, self.move_snapshot(before, next), self.write_changes(next)]);
            Operation::Rename { from: old_expires, to: self.keys.expires(&next.id) }
        };
        if self.layout().is_indexed() {
            // Without this tombstone, a Spring request in flight would write a partial hash, which makes Spring throw.
            let mut tombstone = as_loaded(before, [CREATED, ACCESSED]);
            tombstone.push((INTERVAL.to_owned(), before.encoding().int(0)));
            plan.add(Phase::Guarded, vec![set_fields(&old, tombstone), expire(&old, self.config.store.linger)]);
            plan.add(Phase::Unindex, vec![retire_expires]);
        }
    }

    /// The copy is made first, while nobody knows its id, and counts only if nothing has changed.
    fn copy_across_slots(&self, plan: &mut Plan, before: &Session, next: &Session) {
        let new = self.keys.hash(&next.id);
        let fields = next.fields().iter().map(|(field, bytes)| (field.as_str(), Some(bytes.as_slice())));
        let copy = write_fields(&new, fields, Some(SnapshotWrite::Create(self.snapshot_keys(next))));
        plan.add(Phase::Prepare, vec![copy, self.hash_expiry(next)]);
        plan.add(Phase::Guarded, vec![command("DEL", &plan.home, args![])]);
        plan.add(Phase::Undo, vec![command("DEL", &new, args![]), self.drop_snapshot(&next.id)]);
        // Until the record names the new id, an ending would look for the data under the old.
        plan.add(Phase::Finish, vec![self.drop_snapshot(&before.id)]);

        // This very request may be confirming its id, and the copy has another previous id anyway.
        let fields = before.fields().keys().map(String::as_str).filter(|field| *field != PREVIOUS);
        for field in fields.clone().filter(|field| !ACTIVITY.contains(field)) {
            self.require(plan, before, field);
        }
        plan.guard.push(Condition::FieldCount { count: fields.count(), except: PREVIOUS }.on(&plan.home));
    }

    /// Keeps the state from before a kept cookie changed the id, for as long as the old id would have lived.
    pub fn leave_copy(&self, plan: &mut Plan, before: &Session) {
        let copy = self.keys.copy(&before.id);
        let limit = Some(Millis::from(before.interval) * SECOND).filter(|limit| *limit > 0);
        let ttl = limit.unwrap_or(self.config.session.remember_timeout);
        plan.add(Phase::Guarded, vec![set_fields(&copy, all_fields(before)), expire(&copy, ttl)]);
    }

    /// Once the browser has shown the new id, only stragglers still need the old id's copy. Only a vault leaves one.
    pub(super) fn expire_previous_copy(&self, session: &Session) -> Option<Command> {
        let (id, _) = session.previous_id()?;
        self.config.routes.any_has_vault.then(|| Command::expire(&self.keys.copy(&id), STRAGGLERS_FOR))
    }

    /// On indexed layouts the hash stays for Spring's listeners, with the interval that means dead.
    pub(super) fn end_hash(&self, plan: &mut Plan, session: &Session, reason: Reason) {
        let hash = self.keys.hash(&session.id);
        let copy = session.previous_id().map(|(id, _)| command("DEL", &self.keys.copy(&id), args![]));
        plan.add(Phase::Unindex, copy.into_iter().collect());
        if !self.layout().is_indexed() {
            plan.add(Phase::Guarded, vec![command("DEL", &hash, args![])]);
            return;
        }
        if session.interval != 0 && (session.is_adopted || reason != Reason::Idle) {
            let zero = session.encoding().int(0);
            let kill = command("HSET", &hash, args![INTERVAL, zero]);
            plan.add(Phase::Guarded, vec![kill, expire(&hash, self.config.store.linger)]);
        }
        // How the expiry key goes decides which event Spring fires. Redis takes `PEXPIRE 1` for a
        // deletion if its clock ticks during the command.
        let expires = self.keys.expires(&session.id);
        let removal = match reason.is_expiry() {
            true => command("SET", &expires, args!["", "PX", "1", "XX"]),
            false => command("DEL", &expires, args![]),
        };
        plan.add(Phase::Unindex, vec![removal]);
    }

    /// Redis does not promise to expire a key that nobody touches.
    pub(super) fn prompt_expiry(&self, plan: &mut Plan, id: &SessionId) {
        if self.layout().is_indexed() {
            plan.add(Phase::Unindex, vec![command("EXISTS", &self.keys.expires(id), args![])]);
        }
    }
}

fn all_fields(session: &Session) -> FieldValues {
    session.fields().iter().map(|(field, bytes)| (field.clone(), bytes.clone())).collect()
}

fn bucket_member(id: &SessionId) -> String {
    ["expires:", id.reveal()].concat()
}

/// Spring puts set members through its serializer too, and that may have changed since one was added.
fn in_any_encoding(member: &str) -> Vec<Vec<u8>> {
    vec![Encoding::Jdk.string(member), Encoding::Json.string(member)]
}
