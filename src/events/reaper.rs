//! Answers Redis's word that a key expired or was deleted.

use super::reconcile::{Batch, IfGone};
use crate::config::Topology;
use crate::host::Host;
use crate::layout::ledger::RENAME_TAKES;
use crate::session::{Handle, Reason, Session, SessionId};
use crate::store::{Error, Store};
use crate::time::Millis;

/// Spring's logout deletes the expiry key first and marks the hash a moment later.
const SECOND_LOOKS: [Millis; 3] = [20, 80, 400];

/// The two key events that can mean the end of a session.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyEvent {
    Expired,
    Deleted,
}

/// Needs no settings, so that other keys cost neither a variable nor a connection.
pub fn may_concern_a_session(key: &str) -> bool {
    key.contains(":sessions:") && !key.ends_with('}')
}

/// Writes the ending of the key's session, if its hash shows that it has ended.
pub async fn on_key_event<H: Host>(store: &Store<H>, event: KeyEvent, key: &str) -> Result<(), Error> {
    let Some(id) = store.session_of_key(key) else {
        return Ok(());
    };
    let hash = look(store, event, &id).await?;
    let (planner, mut batch) = (store.planner(), Batch::default());
    let handle = match hash.as_ref().map(|s| (s, s.ending(planner.now, &store.config.session))) {
        Some((_, None)) => return Ok(()),
        Some((session, Some(_))) if session.is_adopted => Some(session.handle.clone()),
        Some((session, Some(reason))) => {
            batch.add_ending(&id, planner.end(session, reason), false);
            None
        }
        None => store.handle_of(&id).await?,
    };
    for entry in store.entries_with_data(handle.as_slice()).await? {
        let wake = planner.wake_reaper(&entry.record.handle);
        let is_gone = matches!(entry.hash, Ok(None));
        match event {
            // The handle has moved on, perhaps to an id that Spring is changing right now.
            _ if entry.record.id != id && is_gone => {}
            KeyEvent::Deleted if is_gone && has_run_out(store, &entry.record.handle).await? => {
                batch.reconcile(store, entry, IfGone::ExpiredAt(planner.now), false);
            }
            KeyEvent::Deleted if is_gone && store.is_cluster() => {
                let reason = entry.record.ending.unwrap_or(Reason::External);
                batch.add(planner.postpone(&entry.record, RENAME_TAKES, Some(reason)));
            }
            KeyEvent::Deleted => batch.reconcile(store, entry, IfGone::Deleted, false),
            KeyEvent::Expired => batch.reconcile(store, entry, IfGone::ExpiredAt(planner.now), false),
        }
        wake.into_iter().for_each(|plan| batch.add(plan));
    }
    batch.run(store).await.map(drop)
}

/// A replica tells of an expiry as a deletion, and so does a master of a key that it hands to another.
/// Where there are such, a hash that goes once its time is up has expired, whatever the event says.
async fn has_run_out<H: Host>(store: &Store<H>, handle: &Handle) -> Result<bool, Error> {
    Ok(store.config.store.topology != Topology::Single && store.is_due(handle).await?)
}

async fn look<H: Host>(store: &Store<H>, event: KeyEvent, id: &SessionId) -> Result<Option<Session>, Error> {
    let mut hash = store.hash(id).await?;
    for wait in SECOND_LOOKS {
        if event == KeyEvent::Deleted && hash.as_ref().is_some_and(|session| store.is_live(session)) {
            H::sleep(wait).await;
            hash = store.hash(id).await?;
        }
    }
    Ok(hash)
}
