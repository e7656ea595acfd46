//! A user's sessions: those in the ledger, and those that only Spring's principal index knows.
//!
//! A user may have any number, so they are read a page at a time. Both lists are only hints: a
//! session counts as the user's if its hash says so.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::future::join_all;

use super::{Entry, Error, Store};
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::{Handle, Reason, Session, SessionId, encoding};
use crate::{args, time};

/// How many sessions one step looks at.
pub(super) const STEP: usize = 200;
const ENDINGS_AT_ONCE: usize = 32;

/// Some of a user's live sessions, with those whose login still lacks a required authority.
pub(super) struct Claimed {
    pub sessions: Vec<Session>,
    /// False if the user may have more.
    pub is_all: bool,
}

impl<H: Driver> Store<H> {
    /// The handles that the ledger lists under the user, from the newest down, starting after `cursor`.
    pub async fn handles_of(&self, user: &str, cursor: Option<&str>, count: usize) -> Result<Vec<Handle>, Error> {
        self.migrate_user(user).await?;
        let reply = self.read_one(self.ledger().handles_of(user, cursor, count)).await?;
        Ok(reply.iter().filter_map(|member| Handle::parse(member.text())).collect())
    }

    /// The entries of some of the user's handles. A login that lost a race with an ending leaves a
    /// handle with no record, and those are removed, unless the record may be on its way.
    pub(super) async fn entries_of(&self, user: &str, handles: &[Handle]) -> Result<Vec<Entry>, Error> {
        let entries = self.entries(handles).await?;
        let recorded: BTreeSet<_> = entries.iter().map(|entry| &entry.record.handle).collect();
        let is_dead = |handle: &&Handle| !recorded.contains(handle) && handle.created() < time::now() - time::MINUTE;
        let dead: Vec<_> = handles.iter().filter(is_dead).collect();
        if !dead.is_empty() {
            self.send(self.ledger().drop_handles_of(user, &dead)).await?;
        }
        Ok(entries)
    }

    /// Up to `count` of the ids that Spring's index lists under the user, and whether those are all.
    pub(super) async fn indexed_ids(&self, user: &str, count: usize) -> Result<(Vec<SessionId>, bool), Error> {
        let Some(index) = self.keys.principal(user) else {
            return Ok((Vec::new(), true));
        };
        let members = self.read_one(Command::new("SRANDMEMBER", &index, args![count.to_string()])).await?;
        let is_all = members.len() < count;
        // An app that changed its serializer may have listed an id in both encodings.
        let ids: BTreeSet<_> =
            members.into_iter().map(Value::into_bytes).filter_map(|id| encoding::read_string(&id)).collect();
        Ok((ids.iter().filter_map(|id| SessionId::parse(id)).collect(), is_all))
    }

    /// Looks at up to `count` of each list.
    pub(super) async fn claimed_by(&self, user: &str, count: usize) -> Result<Claimed, Error> {
        let handles = self.handles_of(user, None, count).await?;
        let (mut ids, is_all) = self.indexed_ids(user, count).await?;
        let mut sessions: Vec<_> =
            self.entries_of(user, &handles).await?.into_iter().filter_map(Entry::into_session).collect();
        let known: BTreeSet<_> = sessions.iter().map(|session| session.id.reveal()).collect();
        ids.retain(|id| !known.contains(id.reveal()));
        sessions.extend(self.hashes(&ids).await?.into_iter().filter_map(|hash| hash.ok()?));
        sessions.retain(|session| session.identity.may_be(user) && self.is_live(session));
        Ok(Claimed { sessions, is_all: is_all && handles.len() < count })
    }

    /// Enters in the ledger those of the user's sessions that only Spring has seen, and gives the
    /// handles of those that it can't list under the user, since their principal has no name that it can
    /// read. From an index of more than a thousand it takes a sample.
    pub async fn track_sessions_of(&self, user: &str) -> Result<Vec<Handle>, Error> {
        let mut unnamed = Vec::new();
        for some in self.indexed_ids(user, 5 * STEP).await?.0.chunks(ENDINGS_AT_ONCE) {
            let sessions = self.hashes(some).await?.into_iter().filter_map(|hash| hash.ok()?);
            for tracked in join_all(sessions.map(|session| self.track_if_live(Some(session)))).await {
                unnamed
                    .extend(tracked?.filter(|session| session.identity.user.is_none()).map(|session| session.handle));
            }
        }
        Ok(unnamed)
    }

    /// Ends the sessions, a few at a time, and counts those that had not ended by then.
    pub(super) async fn end_all(&self, sessions: &[Session], reason: Reason) -> Result<usize, Error> {
        let mut count = 0;
        for some in sessions.chunks(ENDINGS_AT_ONCE) {
            for ended in join_all(some.iter().map(|session| Box::pin(self.end(session.clone(), reason)))).await {
                count += usize::from(ended?);
            }
        }
        Ok(count)
    }

    /// Ends some of the user's sessions past `max_per_user`, the least recently used. True if no more are.
    ///
    /// It runs after each login has been stored, so the last of several parallel logins sees them all.
    /// All agree on the order, and so on who stays, unless their clocks differ: where another session
    /// was used in what is still the future here, the `login` is put first.
    pub(super) async fn evict_some(&self, user: &str, login: Option<&Handle>) -> Result<bool, Error> {
        let Some(limit) = self.config.session.max_per_user else {
            return Ok(true);
        };
        let Claimed { mut sessions, is_all } = self.claimed_by(user, limit + STEP).await?;
        sessions.retain(|session| session.identity.logged_in);
        let clocks_differ = sessions.iter().any(|session| session.accessed > time::now());
        sessions.sort_by_cached_key(|session| {
            let is_spared = clocks_differ && login == Some(&session.handle);
            Reverse((is_spared, session.accessed, session.authenticated_at(), session.handle.clone()))
        });
        let surplus = sessions.get(limit..).unwrap_or_default();
        self.end_all(surplus, Reason::Evicted).await?;
        Ok(is_all || surplus.is_empty())
    }
}
