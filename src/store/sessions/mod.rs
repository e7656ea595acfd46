//! One session at a time, by intent: load, touch, apply, end. There is no general save.
//!
//! A load has three answers: found, absent, or failed.

mod apply;
mod batch;
mod bindings;
mod end;
mod evidence;
mod grants;
mod successor;
mod sync;
mod vault;

use futures::future::join_all;

pub use self::apply::{Applied, Requester};
pub(super) use self::batch::Queues;
pub(super) use self::evidence::{layouts, probes};
pub(super) use self::sync::Touches;
pub use self::sync::{SyncOptions, Visit};
pub use self::vault::LateChange;
use super::lookup::Entry;
use super::{Error, Loaded, Summary};
use crate::redis::Driver;
use crate::session::{Handle, Reason, Session, SessionId};
use crate::time;

face! {
    /// What a request does with its own session.
    Sessions, sessions
}

impl<H: Driver> Sessions<'_, H> {
    /// The first of the ids that is live. The first id costs one `HGETALL`, all others one call.
    /// `base64` is the form in which the first came, where that tells something.
    pub async fn load(&self, ids: &[SessionId], base64: Option<bool>) -> Loaded {
        let Some((first, others)) = ids.split_first() else {
            return Ok(None);
        };
        if let Some(session) = self.track(self.hash(first).await?, base64).await? {
            return Ok(Some(session));
        }
        if others.is_empty() { Ok(None) } else { Box::pin(self.load_any(others)).await }
    }

    async fn load_any(&self, ids: &[SessionId]) -> Loaded {
        for hash in self.hashes(ids).await? {
            if let Some(session) = self.track(hash.unwrap_or(None), None).await? {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }

    /// The first of the ids that is live, just as it is stored. The ledger hears nothing of it.
    pub async fn peek(&self, ids: &[SessionId]) -> Loaded {
        let mut sessions = self.hashes(ids).await?.into_iter().filter_map(|hash| hash.ok()?);
        Ok(sessions.find(|session| self.is_live(session)))
    }

    /// The live session with that handle.
    pub async fn find(&self, handle: &Handle) -> Loaded {
        let entry = self.entries(std::slice::from_ref(handle)).await?.pop();
        self.track(entry.and_then(Entry::into_session), None).await
    }

    /// The live session that had this id and has this handle, also if its record was evicted.
    pub async fn find_known(&self, id: &SessionId, handle: &Handle) -> Loaded {
        self.track(self.find_moved(id, handle).await?, None).await
    }

    /// The session that a request saw, as it is now and under whichever id.
    pub async fn follow(&self, seen: &Session) -> Loaded {
        let at_old_id = match self.track(self.hash(&seen.id).await?, None).await? {
            Some(found) if found.handle == seen.handle => return Ok(Some(found)),
            // An id that was replaced may name another session by now.
            other => other,
        };
        Ok(self.track(self.reload(seen).await?, None).await?.or(at_old_id))
    }

    /// Each of these sessions as it is now, under whichever id, if it still lives. Nothing is written, and no
    /// attribute is read. A node that fails leaves open only the sessions that it holds.
    pub async fn summarize(&self, known: &[(SessionId, Handle)]) -> Vec<Result<Option<Summary>, Error>> {
        let ids: Vec<_> = known.iter().map(|(id, _)| id.clone()).collect();
        let settle = async |((id, handle), found): (&(SessionId, Handle), Result<Option<Summary>, Error>)| {
            let current = match found? {
                Some(found) if found.handle == *handle && !found.is_tombstone() => Some(found),
                other => Box::pin(self.find_moved(id, handle)).await?.map(Summary).or(other),
            };
            Ok(current.filter(|current| self.is_live(current)))
        };
        join_all(known.iter().zip(self.summaries(&ids).await).map(settle)).await
    }

    async fn find_moved(&self, id: &SessionId, handle: &Handle) -> Loaded {
        let moved = self.locate(&[(id, handle)]).await?.pop().and_then(|hash| hash.ok()?);
        if moved.as_ref().is_some_and(|moved| !moved.is_tombstone()) {
            return Ok(moved);
        }
        // With no pointer it has almost surely ended, so a ledger that does not answer counts for nothing.
        let entries = self.entries(std::slice::from_ref(handle)).await;
        Ok(entries.ok().and_then(|mut entries| entries.pop()?.into_session()))
    }

    /// The session if it is live, with a handle, and with its login in the ledger. A Redis that takes no writes stops
    /// neither a read nor a logout: the ledger can hear of the session later.
    pub(super) async fn track(&self, hash: Option<Session>, base64: Option<bool>) -> Loaded {
        let Some(session) = hash else {
            return Ok(None);
        };
        let outcome = match session.ending(time::now(), &self.config.session) {
            None if session.is_tracked() => return Ok(Some(session)),
            None => Box::pin(self.sync(session.clone(), &SyncOptions { base64, ..SyncOptions::default() })).await,
            // Spring knows no absolute limit, so a Spring origin would go on using the session.
            Some(Reason::Lifetime) => Box::pin(self.end(session.clone(), Reason::Lifetime)).await.map(|_| None),
            Some(_) => return Ok(None),
        };
        match outcome {
            Err(error) if error.is_refused_write() => {
                error.log();
                Ok(self.is_live(&session).then_some(session))
            }
            outcome => outcome,
        }
    }
}
