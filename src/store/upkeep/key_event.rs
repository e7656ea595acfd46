//! Answers Redis's word that a key expired or was deleted.

use super::{Batch, IfGone, Upkeep};
use crate::config::Topology;
use crate::layout::ledger::queries::Schedule;
use crate::redis::Driver;
use crate::session::{Handle, SessionId, encoding};
use crate::store::{Error, Loaded};
use crate::time::{self, Millis};

/// Spring's logout deletes the expiry key first and marks the hash a moment later.
const SECOND_LOOKS: [Millis; 3] = [20, 80, 400];

/// The two key events that can mean the end of a session.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyEvent {
    Expired,
    Deleted,
}

impl<H: Driver> Upkeep<'_, H> {
    /// Writes the ending of the key's session, if its hash shows that it has ended.
    pub async fn on_key_event(&self, event: KeyEvent, key: &str) -> Result<(), Error> {
        let Some(id) = self.keys.session_of(key) else {
            return Ok(());
        };
        let hash = self.look(event, &id).await?;
        let planner = self.planner();
        let mut batch = Batch::new(self);
        let handle = match hash.as_ref().map(|session| (session, session.ending(planner.now, &self.config.session))) {
            Some((_, None)) => return Ok(()),
            Some((session, Some(_))) if session.is_adopted => Some(session.handle.clone()),
            Some((session, Some(reason))) => {
                batch.add_ending(&id, planner.end(session, reason), false);
                None
            }
            None => self.handle_of(&id).await?,
        };
        for entry in self.entries_with_data(handle.as_slice()).await? {
            let wake = planner.wake_reaper(&entry.record.handle);
            let is_gone = matches!(entry.hash, Ok(None));
            match event {
                // The handle has moved on, perhaps to an id that Spring is changing right now.
                _ if entry.record.id != id && is_gone => {}
                KeyEvent::Deleted if is_gone && self.has_run_out(&entry.record.handle).await? => {
                    batch.reconcile(entry, IfGone::ExpiredAt(planner.now), false);
                }
                KeyEvent::Deleted => match planner.await_new_id(&entry.record) {
                    Some(wait) if is_gone => batch.add(wait),
                    _ => batch.reconcile(entry, IfGone::Deleted, false),
                },
                KeyEvent::Expired => batch.reconcile(entry, IfGone::ExpiredAt(planner.now), false),
            }
            wake.into_iter().for_each(|plan| batch.add(plan));
        }
        batch.run().await.map(drop)
    }

    /// The handle of the session that had this id when the edge last wrote to it.
    async fn handle_of(&self, id: &SessionId) -> Result<Option<Handle>, Error> {
        let old = if self.is_migrated().await? { None } else { self.unmigrated_handle_of(id).await? };
        let stored = self.read_one(self.ledger().handle_of(id)).await?.pop();
        Ok(stored.and_then(|handle| Handle::parse(&encoding::read_string(&handle.into_bytes())?)).or(old))
    }

    /// A replica tells of an expiry as a deletion, and so does a master of a key that it hands to another.
    /// Where there are such, a hash that goes once its time is up has expired, whatever the event says.
    async fn has_run_out(&self, handle: &Handle) -> Result<bool, Error> {
        if self.config.store.topology == Topology::Single {
            return Ok(false);
        }
        let due = self.score(Schedule::Due(self.keys.shard_of(handle)), handle.as_str().as_bytes()).await?;
        Ok(due.is_some_and(|due| due <= time::now()))
    }

    async fn look(&self, event: KeyEvent, id: &SessionId) -> Loaded {
        let mut hash = self.hash(id).await?;
        for wait in SECOND_LOOKS {
            if event == KeyEvent::Deleted && hash.as_ref().is_some_and(|session| self.is_live(session)) {
                H::sleep(wait).await;
                hash = self.hash(id).await?;
            }
        }
        Ok(hash)
    }
}
