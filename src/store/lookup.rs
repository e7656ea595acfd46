//! Finds sessions by id and by handle, live or not. Nothing here writes.

use std::ops::Deref;

use super::executor::{fields, whole_hash};
use super::{Error, Store};
use crate::args;
use crate::config::ENCODINGS;
use crate::layout::ledger::queries::{Checkpoint, Milestone, Schedule};
use crate::layout::ledger::{Record, Snapshot};
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::session::attribute::{self, Fields};
use crate::session::{Handle, Session, SessionId, Unreadable};
use crate::{time, warn_once};

/// How many changes of id are followed in one look-up.
const MAX_HOPS: usize = 16;

/// A session, none, or a failure of the store.
pub type Loaded = Result<Option<Session>, Error>;

/// What one hash turned out to hold.
pub(super) type Hash = Result<Option<Session>, Unreadable>;

/// A record, and its session's hash if that is still there, live or not.
pub(super) struct Entry {
    pub record: Record,
    pub hash: Hash,
}

impl Entry {
    /// The session, live or not, if its hash is there and can be read.
    pub fn into_session(self) -> Option<Session> {
        self.hash.ok()?
    }
}

/// A session's times and login, without its attributes and its vault. It is never the base of a write.
#[derive(Clone)]
pub struct Summary(pub(super) Session);

impl Deref for Summary {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl<H: Driver> Store<H> {
    /// Whether the session has neither been ended nor run out of time.
    pub(super) fn is_live(&self, session: &Session) -> bool {
        session.ending(time::now(), &self.config.session).is_none()
    }

    /// The session under that id.
    pub(super) async fn hash(&self, id: &SessionId) -> Loaded {
        let reply = self.read_one(whole_hash(&self.keys.hash(id))).await?;
        Ok(self.parse(id, fields(reply)).unwrap_or(None))
    }

    /// As [`Self::hash`], for many in few calls.
    pub(super) async fn hashes(&self, ids: &[SessionId]) -> Result<Vec<Hash>, Error> {
        let hashes = ids.iter().zip(self.read(ids.iter().map(|id| whole_hash(&self.keys.hash(id)))).await?);
        Ok(hashes.map(|(id, hash)| self.parse(id, fields(hash))).collect())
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

    /// The summary of the session under each id, or the failure of the node that holds it.
    pub(super) async fn summaries(&self, ids: &[SessionId]) -> Vec<Result<Option<Summary>, Error>> {
        let names = attribute::summary_fields(self.config.store.layout);
        let read = |id| Command::new("HMGET", &self.keys.hash(id), names.map(Vec::from).into()).into();
        let summary = |id: &SessionId, values: Vec<Value>| {
            let fields = names.map(String::from).into_iter().zip(values.into_iter().map(Value::into_bytes));
            Session::read(id.clone(), fields.collect(), &self.config.store).ok()?.map(Summary)
        };
        let answers = ids.iter().zip(self.read_each(ids.iter().map(read).collect()).await);
        answers.map(|(id, answer)| Ok(summary(id, answer?))).collect()
    }

    /// The hash of each session that has had this id and this handle, under whichever id it has now.
    pub(super) async fn locate(&self, known: &[(&SessionId, &Handle)]) -> Result<Vec<Hash>, Error> {
        let ids: Vec<_> = known.iter().map(|(id, _)| (*id).clone()).collect();
        let own = |index: usize, hash: Hash| hash.map(|hash| hash.filter(|session| session.handle == *known[index].1));
        let mut hashes: Vec<_> =
            self.hashes(&ids).await?.into_iter().enumerate().map(|(i, hash)| own(i, hash)).collect();
        // The tombstone at a session's first id yields that session's handle.
        let may_have_moved =
            |hash: &Hash| hash.as_ref().is_ok_and(|hash| hash.as_ref().is_none_or(Session::is_tombstone));
        let pointer = |id: &SessionId| Command::new("GET", &self.keys.moved(id), args![]);
        let successor = |reply: &[Value]| SessionId::parse(reply.first()?.text());

        let moved: Vec<_> = (0..ids.len()).filter(|index| may_have_moved(&hashes[*index])).collect();
        let pointers = self.read(moved.iter().map(|index| pointer(&ids[*index]))).await?;
        let mut open: Vec<_> =
            moved.into_iter().zip(pointers).filter_map(|(i, reply)| Some((i, successor(&reply)?))).collect();
        for _ in 0..MAX_HOPS {
            if open.is_empty() {
                return Ok(hashes);
            }
            // One round trip for each hop, where a change of id takes two. So this catches up with any session.
            let reads = open.iter().flat_map(|(_, id)| [whole_hash(&self.keys.hash(id)), pointer(id)]);
            let mut replies = self.read(reads).await?.into_iter();
            for (index, id) in std::mem::take(&mut open) {
                hashes[index] = own(index, self.parse(&id, fields(replies.next().unwrap_or_default())));
                let next = successor(&replies.next().unwrap_or_default());
                if may_have_moved(&hashes[index]) {
                    open.extend(next.map(|id| (index, id)));
                }
            }
        }
        Err(Error::Contended)
    }

    /// The session that was seen, as it is now and under whichever id.
    pub(super) async fn reload(&self, seen: &Session) -> Loaded {
        let found = self.locate(&[(&seen.id, &seen.handle)]).await?.pop().and_then(|hash| hash.ok()?);
        if found.as_ref().is_some_and(|found| !found.is_tombstone()) || !seen.is_adopted {
            return Ok(found);
        }
        // The pointer to a new id lasts only for a moment.
        Ok(self.entries(std::slice::from_ref(&seen.handle)).await?.pop().and_then(Entry::into_session))
    }

    /// The records of those handles that have one, without any data.
    pub(super) async fn records(&self, handles: &[Handle]) -> Result<Vec<Record>, Error> {
        let heads = self.read(handles.iter().map(|handle| self.ledger().record_head(handle))).await?;
        let record = |(handle, head): (&Handle, Vec<Value>)| {
            let values = head.into_iter().map(Value::into_bytes);
            Record::read(handle, Record::HEAD.map(String::from).into_iter().zip(values).collect())
        };
        Ok(handles.iter().zip(heads).filter_map(record).collect())
    }

    /// Whether the session has a due time. An ending removes that and the record in one step, so with no record this
    /// tells of an eviction.
    pub(super) async fn is_due(&self, handle: &Handle) -> Result<bool, Error> {
        Ok(self.score(Schedule::Due(self.keys.shard_of(handle)), handle.as_str().as_bytes()).await?.is_some())
    }

    /// The entries of those handles that have a record.
    pub(super) async fn entries(&self, handles: &[Handle]) -> Result<Vec<Entry>, Error> {
        let records = self.records(handles).await?;
        // An id may change between the two reads, and on a cluster the record trails the hash.
        let known: Vec<_> = records.iter().map(|record| (&record.id, &record.handle)).collect();
        let hashes = self.locate(&known).await?;
        Ok(records.into_iter().zip(hashes).map(|(record, hash)| Entry { record, hash }).collect())
    }

    /// As [`Self::entries`], with the data and the reason for an ending event in each record whose hash can't give them.
    pub(super) async fn entries_with_data(&self, handles: &[Handle]) -> Result<Vec<Entry>, Error> {
        let mut entries = self.entries(handles).await?;
        let reads_for = |entry: &Entry| match &entry.hash {
            Ok(Some(session)) if session.interval == 0 => [None, self.ledger().reason(&session.id)],
            Ok(Some(_)) => [None, None],
            Ok(None) => [Some(self.ledger().snapshot(&entry.record.id)), self.ledger().reason(&entry.record.id)],
            Err(Unreadable) => [Some(self.ledger().snapshot(&entry.record.id)), None],
        };
        let reads: Vec<_> = entries.iter().map(reads_for).collect();
        let asked: Vec<_> = reads.iter().map(|reads| reads.each_ref().map(Option::is_some)).collect();
        let mut replies = self.read(reads.into_iter().flatten().flatten()).await?.into_iter();
        for (Entry { record, .. }, [asked_for_snapshot, asked_for_reason]) in entries.iter_mut().zip(asked) {
            if asked_for_snapshot {
                let snapshot = Snapshot::read(fields(replies.next().unwrap_or_default()));
                if !record.take_snapshot(snapshot) {
                    Box::pin(self.upkeep().read_unmigrated(record)).await?;
                }
            }
            if asked_for_reason {
                record.take_ending(replies.next().unwrap_or_default().first().map_or("", Value::text));
            }
        }
        Ok(entries)
    }

    /// Handles from the newest down, starting after `cursor`. Some may be of sessions that have ended.
    pub(super) async fn handles(&self, cursor: Option<&str>, count: usize) -> Result<Vec<Handle>, Error> {
        let replies = self.read(self.keys.shards().map(|shard| self.ledger().handles(shard, cursor, count))).await?;
        let mut handles: Vec<_> = replies.iter().flatten().filter_map(|member| Handle::parse(member.text())).collect();
        handles.sort_unstable_by(|one, other| other.cmp(one));
        handles.truncate(count);
        Ok(handles)
    }

    /// The members whose score is at most `until`, with their scores: lowest first, without the first `skip`.
    pub(super) async fn scheduled(
        &self,
        schedule: Schedule,
        until: i64,
        skip: usize,
        count: usize,
    ) -> Result<Vec<(Vec<u8>, i64)>, Error> {
        let mut reply = self.read_one(self.ledger().scheduled(schedule, until, skip, count)).await?.into_iter();
        Ok(std::iter::from_fn(|| Some((reply.next()?.into_bytes(), reply.next()?.int().unwrap_or(0)))).collect())
    }

    /// A member's score.
    pub(super) async fn score(&self, schedule: Schedule, member: &[u8]) -> Result<Option<i64>, Error> {
        Ok(self.read_one(self.ledger().score(schedule, member)).await?.first().and_then(Value::int))
    }

    /// The milestone's number, if it has ever been set.
    pub(super) async fn milestone(&self, milestone: Milestone) -> Result<Option<i64>, Error> {
        Ok(self.read_one(self.ledger().milestone(milestone)).await?.first().and_then(Value::int))
    }

    /// Empty if the work has not begun.
    pub(super) async fn checkpoint(&self, checkpoint: Checkpoint) -> Result<String, Error> {
        Ok(self.read_one(self.ledger().checkpoint(checkpoint)).await?.first().map_or("", Value::text).to_owned())
    }
}
