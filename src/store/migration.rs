//! Runs the steps of [`crate::layout::ledger::migration`]. The sweep calls this until none is left.

use std::collections::BTreeSet;

use super::read::fields;
use super::{Error, Store};
use crate::layout::ledger::queries::Bookmark;
use crate::layout::ledger::{Record, Shard};
use crate::redis::{Driver, Value};
use crate::session::Handle;

const RECORDS_A_STEP: usize = 50;
const HANDLES_A_STEP: usize = 500;
const DONE: &str = "done";

impl<H: Driver> Store<H> {
    /// Migrates the next few records. True if there are no more.
    pub async fn migrate_some(&self) -> Result<bool, Error> {
        let cursor = self.bookmark(Bookmark::Migration).await?;
        if cursor == DONE {
            return Ok(true);
        }
        let after = Some(cursor.as_str()).filter(|cursor| !cursor.is_empty());
        let reply = self.read_one(self.ledger().handles(Shard::FIRST, after, RECORDS_A_STEP)).await?;
        let handles: Vec<_> = reply.iter().filter_map(|member| Handle::parse(member.text())).collect();
        let hashes = self.read(handles.iter().map(|handle| self.ledger().record(handle))).await?;
        let records: Vec<_> =
            handles.iter().zip(hashes).filter_map(|(h, hash)| Record::read(h, fields(hash))).collect();

        let probes =
            records.iter().flat_map(|record| [self.ledger().old_handle_of(&record.id), self.ledger().life_of(record)]);
        let replies = self.read(probes).await?;
        let mut plans = Vec::new();
        for (record, [old_key, life]) in records.iter().zip(replies.as_chunks().0) {
            let is_old = *old_key != [Value::Nil] || !record.data.is_empty();
            let life = life.first().and_then(Value::int).filter(|life| is_old && *life > 0);
            plans.extend(life.map(|life| self.planner().migrate_record(record, life)));
        }
        self.commit_each(plans).await?;
        for user in records.iter().filter_map(|record| record.user.as_ref()).collect::<BTreeSet<_>>() {
            self.migrate_user(user).await?;
        }
        let next = handles.last().filter(|_| reply.len() == RECORDS_A_STEP).map_or(DONE, Handle::as_str);
        self.move_bookmark(Bookmark::Migration, &cursor, next).await?;
        Ok(next == DONE)
    }

    /// Finds the data of a record that had no snapshot. A migration may be moving it just now, so the
    /// snapshot is looked for again afterwards.
    pub(super) async fn read_unmigrated(&self, record: &mut Record) -> Result<(), Error> {
        record.data = self.record(&record.handle).await?.map(|whole| whole.data).unwrap_or_default();
        if let Some(snapshot) = self.snapshot(&record.id).await?.filter(|snapshot| snapshot.handle == record.handle) {
            (record.data, record.has_snapshot) = (snapshot.data, true);
        }
        Ok(())
    }

    /// Runs before a user's handles are read, so that the list is whole from the start.
    pub(super) async fn migrate_user(&self, user: &str) -> Result<(), Error> {
        loop {
            let mut replies = self.read(self.ledger().old_handles_of(user, HANDLES_A_STEP)).await?.into_iter();
            let handles: Vec<_> = replies.next().into_iter().flatten().map(Value::into_bytes).collect();
            let life = replies.next().and_then(|life| life.first()?.int()).unwrap_or(0);
            if handles.is_empty() {
                return Ok(());
            }
            self.commit(self.planner().migrate_user(user, handles, life.max(1))).await?;
        }
    }
}
