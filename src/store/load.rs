//! Finds sessions: by id for a request, and by handle for everything else.

use std::collections::BTreeMap;

use super::read::{fields, whole_hash};
use super::{Error, Store, SyncOptions};
use crate::config::ENCODINGS;
use crate::layout::ledger::{Record, Snapshot};
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::attribute::Fields;
use crate::session::{Handle, Reason, Session, SessionId, Unreadable};
use crate::{args, time, warn_once};

/// How many changes of id are followed in one look-up.
const MAX_HOPS: usize = 16;

/// A session, none, or a failure of the store.
pub type Loaded = Result<Option<Session>, Error>;

/// What one hash turned out to hold.
pub type Hash = Result<Option<Session>, Unreadable>;

/// A record, and its session's hash if that is still there, live or not.
pub struct Entry {
    pub record: Record,
    pub hash: Hash,
}

impl Entry {
    /// The session, live or not, if its hash is there and can be read.
    pub fn into_session(self) -> Option<Session> {
        self.hash.ok()?
    }
}

impl<H: Driver> Store<H> {
    /// The first of the ids that is live. The first id costs one `HGETALL`, all others one call.
    /// `base64` is the form in which the first came, where that tells something.
    pub async fn load(&self, ids: &[SessionId], base64: Option<bool>) -> Loaded {
        let Some((first, others)) = ids.split_first() else {
            return Ok(None);
        };
        if let Some(session) = self.track_for_reading(self.hash(first).await?, base64).await? {
            return Ok(Some(session));
        }
        for hash in self.hashes(others).await? {
            if let Some(session) = self.track_for_reading(hash.unwrap_or(None), None).await? {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }

    /// As [`Self::track_if_live`], but a Redis that takes no writes stops no read: the ledger can hear of it later.
    async fn track_for_reading(&self, hash: Option<Session>, base64: Option<bool>) -> Loaded {
        let Some(session) = hash.as_ref().filter(|session| !(session.is_tracked() && self.is_live(session))) else {
            return Ok(hash);
        };
        match self.track(session.clone(), &SyncOptions { base64, ..SyncOptions::default() }).await {
            Err(error) if error.is_refused_write() => {
                error.log();
                Ok(hash.filter(|session| self.is_live(session)))
            }
            loaded => loaded,
        }
    }

    /// The session if it is live, with a handle, and with its login in the ledger.
    pub(super) async fn track_if_live(&self, hash: Option<Session>) -> Loaded {
        match hash {
            Some(session) => self.track(session, &SyncOptions::default()).await,
            None => Ok(None),
        }
    }

    async fn track(&self, session: Session, options: &SyncOptions) -> Loaded {
        match session.ending(time::now(), &self.config.session) {
            None if session.is_tracked() => Ok(Some(session)),
            None => Box::pin(self.sync_record(session, options)).await,
            // Spring knows no absolute limit, so a Spring origin would go on using the session.
            Some(Reason::Lifetime) => Box::pin(self.end(session, Reason::Lifetime)).await.map(|_| None),
            Some(_) => Ok(None),
        }
    }

    /// Whether the session has neither been ended nor run out of time.
    pub fn is_live(&self, session: &Session) -> bool {
        session.ending(time::now(), &self.config.session).is_none()
    }

    /// The session under that id, live or not.
    pub async fn hash(&self, id: &SessionId) -> Loaded {
        let reply = self.read_one(whole_hash(&self.keys.hash(id))).await?;
        Ok(self.parse(id, fields(reply)).unwrap_or(None))
    }

    /// Reads a hash, and tells the operator once if it is not as configured.
    pub(super) fn parse(&self, id: &SessionId, fields: Fields) -> Hash {
        let hash = Session::read(id.clone(), fields, &self.config.store);
        match &hash {
            Err(unreadable) => warn_once!("unreadable-session", unreadable),
            // Of Spring's sessions the log has been told at their adoption.
            Ok(Some(session)) if !session.is_springs() && session.encoding() != self.config.store.encoding => {
                let name = ENCODINGS.iter().find(|(_, encoding)| *encoding == session.encoding());
                let name = name.map_or("", |(name, _)| name);
                let news =
                    format!("a session is in \"{name}\", and stays so; new ones get store.encoding, which differs");
                warn_once!("other-encoding", news);
            }
            Ok(_) => {}
        }
        hash
    }

    /// As [`Self::hash`], for many in few calls.
    pub async fn hashes(&self, ids: &[SessionId]) -> Result<Vec<Hash>, Error> {
        let hashes = ids.iter().zip(self.read(ids.iter().map(|id| whole_hash(&self.keys.hash(id)))).await?);
        Ok(hashes.map(|(id, hash)| self.parse(id, fields(hash))).collect())
    }

    pub(super) async fn record(&self, handle: &Handle) -> Result<Option<Record>, Error> {
        let reply = self.read_one(self.ledger().record(handle)).await?;
        Ok(Record::read(handle, fields(reply)))
    }

    /// As [`Self::entries`], with the data and the reason for an ending event in each record whose hash can't give them.
    pub async fn entries_with_data(&self, handles: &[Handle]) -> Result<Vec<Entry>, Error> {
        let mut entries = self.entries(handles).await?;
        let bereft =
            entries.iter_mut().filter(|entry| !matches!(entry.hash, Ok(Some(_)))).map(|entry| &mut entry.record);
        let (reads, records): (Vec<_>, Vec<_>) = bereft.map(|r| (self.ledger().snapshot(&r.id), r)).unzip();
        for (record, reply) in records.into_iter().zip(self.read(reads).await?) {
            let snapshot = reply.into_iter().next().and_then(|bytes| Snapshot::read(&bytes.into_bytes()));
            match snapshot.filter(|snapshot| snapshot.handle == record.handle) {
                Some(snapshot) => (record.data, record.has_snapshot) = (snapshot.data, true),
                None => Box::pin(self.read_unmigrated(record)).await?,
            }
        }
        if self.is_cluster() {
            Box::pin(self.read_reasons(&mut entries)).await?;
        }
        Ok(entries)
    }

    async fn read_reasons(&self, entries: &mut [Entry]) -> Result<(), Error> {
        let dead = entries.iter_mut().filter_map(|Entry { record, hash }| match hash {
            Ok(None) => Some((self.ledger().reason(&record.id), record)),
            Ok(Some(session)) if session.interval == 0 => Some((self.ledger().reason(&session.id), record)),
            _ => None,
        });
        let (reads, records): (Vec<_>, Vec<_>) = dead.unzip();
        for (record, reply) in records.into_iter().zip(self.read(reads).await?) {
            record.ending = reply.first().and_then(|name| Reason::parse(name.text())).or(record.ending);
        }
        Ok(())
    }

    /// The entries of those handles that have a record. The records' data is left unread.
    pub async fn entries(&self, handles: &[Handle]) -> Result<Vec<Entry>, Error> {
        let heads =
            handles.iter().zip(self.read(handles.iter().map(|handle| self.ledger().record_head(handle))).await?);
        let records = heads.filter_map(|(handle, head)| {
            let values = head.into_iter().map(Value::into_bytes);
            Record::read(handle, Record::HEAD.map(String::from).into_iter().zip(values).collect())
        });
        let mut entries: Vec<_> = records.map(|record| Entry { record, hash: Ok(None) }).collect();

        // An id may change between the two reads, and on a cluster the record trails the hash.
        let ids = entries.iter().map(|entry| entry.record.id.clone());
        let mut open: Vec<_> = ids.enumerate().collect();
        for _ in 0..MAX_HOPS {
            let (places, ids): (Vec<_>, Vec<_>) = open.drain(..).unzip();
            let mut missing = Vec::new();
            for ((place, id), hash) in places.into_iter().zip(&ids).zip(self.hashes(&ids).await?) {
                let entry = &mut entries[place];
                entry.hash = hash.map(|hash| hash.filter(|s| s.handle == entry.record.handle));
                // What a change of id leaves under a session's first id derives that session's handle.
                let may_be_left_behind = |s: &Session| !s.is_adopted && s.interval == 0;
                if entry.hash.as_ref().is_ok_and(|hash| hash.as_ref().is_none_or(may_be_left_behind)) {
                    missing.push((place, Command::new("GET", &self.keys.moved(id), args![])));
                }
            }
            let (places, reads): (Vec<_>, Vec<_>) = missing.into_iter().unzip();
            for (place, reply) in places.into_iter().zip(self.read(reads).await?) {
                let successor = reply.first().and_then(|id| SessionId::parse(id.text()));
                open.extend(successor.map(|id| (place, id)));
            }
            if open.is_empty() {
                return Ok(entries);
            }
        }
        Err(Error::Contended)
    }

    /// The live session with that handle.
    pub async fn find(&self, handle: &Handle) -> Loaded {
        let entry = self.entries(std::slice::from_ref(handle)).await?.pop();
        self.track_if_live(entry.and_then(Entry::into_session)).await
    }

    /// The session that a request saw, as it is now and under whichever id.
    pub async fn follow(&self, seen: &Session) -> Loaded {
        match self.track_if_live(self.hash(&seen.id).await?).await? {
            Some(found) if found.handle == seen.handle => Ok(Some(found)),
            // An id that was replaced may name another session by now.
            found if seen.is_adopted => Ok(self.find(&seen.handle).await?.or(found)),
            found => Ok(found),
        }
    }

    /// Each of these sessions as it is now, under whichever id, if it still lives. Nothing is written.
    pub async fn look_up(&self, known: &[(SessionId, Handle)]) -> Result<Vec<Option<Session>>, Error> {
        let live = |hash: Hash| hash.ok()?.filter(|session| self.is_live(session));
        let ids: Vec<_> = known.iter().map(|(id, _)| id.clone()).collect();
        let found: Vec<_> = self.hashes(&ids).await?.into_iter().map(live).collect();
        let missing = known
            .iter()
            .zip(&found)
            .filter(|((_, handle), found)| found.as_ref().is_none_or(|found| found.handle != *handle));
        let missing: Vec<_> = missing.map(|((_, handle), _)| handle.clone()).collect();
        let moved = self.entries(&missing).await?.into_iter();
        let moved: BTreeMap<_, _> = moved.filter_map(|entry| Some((entry.record.handle, live(entry.hash)?))).collect();
        Ok(known.iter().zip(found).map(|((_, handle), found)| moved.get(handle).cloned().or(found)).collect())
    }
}
