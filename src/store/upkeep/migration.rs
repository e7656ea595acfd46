//! Runs the steps of [`crate::layout::ledger::migration`], shard by shard, and reads what has not had its turn.

use std::collections::BTreeSet;

use super::Upkeep;
use crate::layout::ledger::queries::Checkpoint;
use crate::layout::ledger::{Record, Snapshot};
use crate::redis::{self, Driver, Value};
use crate::session::{Handle, SessionId};
use crate::store::Error;
use crate::store::executor::fields;

const RECORDS_A_STEP: usize = 50;
const HANDLES_A_STEP: usize = 500;
/// The checkpoint is this, or a shard's number, a space, and the last handle that was migrated there.
const DONE: &str = "done";

impl<H: Driver> Upkeep<'_, H> {
    /// Whether the migration has finished. Once it has, this process does not ask again.
    pub(in crate::store) async fn is_migrated(&self) -> Result<bool, Error> {
        if !self.is_migrated.get() && self.checkpoint(Checkpoint::Migration).await? == DONE {
            self.is_migrated.set(true);
        }
        Ok(self.is_migrated.get())
    }

    /// Migrates the next few records. True if there are no more, or Redis has no room for them now.
    pub(super) async fn migrate_some(&self) -> Result<bool, Error> {
        if self.is_migrated().await? {
            return Ok(true);
        }
        let checkpoint = self.checkpoint(Checkpoint::Migration).await?;
        let (number, after) = checkpoint.split_once(' ').unwrap_or(("0", ""));
        let number: usize = number.parse().unwrap_or(0);
        let next = match self.keys.shards().nth(number) {
            Some(shard) if checkpoint != DONE => {
                let after = Some(after).filter(|after| !after.is_empty());
                let reply = self.read_one(self.ledger().handles(shard, after, RECORDS_A_STEP)).await?;
                let handles: Vec<_> = reply.iter().filter_map(|member| Handle::parse(member.text())).collect();
                match self.migrate_records(&handles).await {
                    Err(Error::Redis(redis::Error::Full)) => return Ok(true),
                    outcome => outcome?,
                }
                match handles.last() {
                    Some(last) if reply.len() == RECORDS_A_STEP => format!("{number} {}", last.as_str()),
                    _ => format!("{} ", number + 1),
                }
            }
            _ => DONE.to_owned(),
        };
        self.commit(self.planner().move_checkpoint(Checkpoint::Migration, &checkpoint, &next)).await?;
        self.is_migrated.set(next == DONE);
        Ok(next == DONE)
    }

    async fn migrate_records(&self, handles: &[Handle]) -> Result<(), Error> {
        let hashes = self.read(handles.iter().map(|handle| self.ledger().record(handle))).await?;
        let records: Vec<_> =
            handles.iter().zip(hashes).filter_map(|(handle, hash)| Record::read(handle, fields(hash))).collect();
        let probes =
            records.iter().flat_map(|record| [self.ledger().old_handle_of(&record.id), self.ledger().ttl_of(record)]);
        let replies = self.read(probes).await?;
        let mut plans = Vec::new();
        for (record, [old_key, ttl]) in records.iter().zip(replies.as_chunks().0) {
            let is_format_1 = *old_key != [Value::Nil] || !record.data.is_empty();
            let ttl = ttl.first().and_then(Value::int).filter(|ttl| *ttl > 0);
            plans.extend(ttl.map(|ttl| self.planner().migrate_record(record, ttl, is_format_1)));
        }
        self.commit_each(plans).await?;
        for user in records.iter().filter_map(|record| record.user.as_ref()).collect::<BTreeSet<_>>() {
            self.migrate_user(user).await?;
        }
        Ok(())
    }

    /// Runs before a user's handles are read, so that the list is whole from the start.
    pub(in crate::store) async fn migrate_user(&self, user: &str) -> Result<(), Error> {
        loop {
            let mut replies = self.read(self.ledger().old_handles_of(user, HANDLES_A_STEP)).await?.into_iter();
            let handles: Vec<_> = replies.next().into_iter().flatten().map(Value::into_bytes).collect();
            let ttl = replies.next().and_then(|ttl| ttl.first()?.int()).unwrap_or(0);
            if handles.is_empty() {
                return Ok(());
            }
            self.commit(self.planner().migrate_user(user, handles, ttl.max(1))).await?;
        }
    }

    /// Finds the data of a record that had no snapshot. A migration may be moving it just now, so the
    /// snapshot is looked for again afterwards.
    pub(in crate::store) async fn read_unmigrated(&self, record: &mut Record) -> Result<(), Error> {
        let whole = self.read_one(self.ledger().record(&record.handle)).await?;
        record.data = Record::read(&record.handle, fields(whole)).map(|whole| whole.data).unwrap_or_default();
        record.take_snapshot(self.old_snapshot(&record.id).await?);
        record.take_snapshot(Snapshot::read(fields(self.read_one(self.ledger().snapshot(&record.id)).await?)));
        Ok(())
    }

    /// The handle for an id whose session has not had its turn.
    pub(super) async fn unmigrated_handle_of(&self, id: &SessionId) -> Result<Option<Handle>, Error> {
        let in_format_1 = self.read_one(self.ledger().old_handle_of(id)).await?.pop();
        let in_format_2 = self.old_snapshot(id).await?.map(|snapshot| snapshot.handle);
        Ok(in_format_2.or_else(|| Handle::parse(in_format_1?.text())))
    }

    async fn old_snapshot(&self, id: &SessionId) -> Result<Option<Snapshot>, Error> {
        let reply = self.read_one(self.ledger().old_snapshot(id)).await?.pop();
        Ok(reply.and_then(|bytes| Snapshot::read_packed(&bytes.into_bytes())))
    }
}
