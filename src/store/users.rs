//! Lists sessions, and keeps a user's within `max_per_user`.
//!
//! A user has two lists: the ledger's, and Spring's principal index. Either may be of any length, so they are read
//! a page at a time. Both are only hints: a session counts as the user's if its hash says so.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::future::join_all;

use super::lookup::Entry;
use super::{Error, KeyCursor, Summary, SyncOptions};
use crate::args;
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::session::{Handle, Reason, Session, SessionId, encoding};
use crate::time::{self, Millis};

/// How many sessions one step looks at.
pub(super) const STEP: usize = 200;
/// Sessions can be large, so only so many are read whole at a time.
pub(super) const AT_ONCE: usize = 32;
/// How many ids of Spring's index a list looks at, and for how many of them one command asks.
const INDEX_SAMPLE: usize = 1000;
const IDS_A_COMMAND: usize = 50;

face! {
    /// The lists of sessions: everyone's, and each user's.
    Users, users
}

/// One step of a search of all keys for a user's sessions.
#[derive(Default)]
pub struct SearchStep {
    /// The sessions that it added to the user's list.
    pub found: usize,
    /// The sessions that it looked at.
    pub searched: usize,
    /// The logins among them whose user has no name that the edge can find.
    pub unnamed: i64,
    /// None at the end.
    pub next: Option<KeyCursor>,
}

impl<H: Driver> Users<'_, H> {
    /// Searches all keys until `deadline`, and enters in the ledger those of the user's sessions that it lacks.
    pub async fn search(&self, user: &str, cursor: KeyCursor, deadline: Millis) -> Result<SearchStep, Error> {
        let mut step = SearchStep { next: Some(cursor), ..SearchStep::default() };
        while let Some(cursor) = step.next.take() {
            let (keys, next) = self.servers().scan_step(&self.keys.hash_pattern(), cursor).await?;
            let ids: Vec<_> = keys.iter().filter_map(|key| self.keys.id_in_hash(key)).collect();
            let summaries = self.summaries(&ids).await.into_iter().collect::<Result<Vec<_>, _>>()?;
            let mut live: Vec<_> = summaries.into_iter().flatten().filter(|summary| self.is_live(summary)).collect();
            step.searched += ids.len();
            step.unnamed += live.iter().filter(|summary| summary.identity.is_nameless()).count() as i64;
            live.retain(|summary| summary.identity.is(user));
            let handles: Vec<_> = live.iter().map(|summary| summary.handle.clone()).collect();
            let recorded: BTreeSet<_> = self.records(&handles).await?.into_iter().map(|record| record.handle).collect();
            live.retain(|summary| !(summary.is_tracked() && recorded.contains(&summary.handle)));
            step.found += self.track_quietly(&live).await?.len();
            step.next = next;
            if time::now() >= deadline {
                break;
            }
        }
        Ok(step)
    }

    /// The user whom the ledger has for this handle.
    pub async fn owner_of(&self, handle: &Handle) -> Result<Option<String>, Error> {
        Ok(self.records(std::slice::from_ref(handle)).await?.pop().and_then(|record| record.user))
    }

    /// Everyone's handles from the newest down, starting after `cursor`. Some may be of sessions that have ended.
    pub async fn all_handles(&self, cursor: Option<&str>, count: usize) -> Result<Vec<Handle>, Error> {
        self.handles(cursor, count).await
    }

    /// As [`Self::all_handles`], for one user. It first enters in the ledger those that only Spring has seen,
    /// and also tells whether that was all of Spring's index.
    pub async fn handles_of(
        &self,
        user: &str,
        cursor: Option<&str>,
        count: usize,
    ) -> Result<(Vec<Handle>, bool), Error> {
        let (mut handles, is_all) = match self.track_indexed(user, 3 * count).await {
            // A full Redis still lists those that the ledger has.
            Err(error) if error.is_refused_write() => (Vec::new(), false),
            outcome => outcome?,
        };
        handles.retain(|handle| cursor.is_none_or(|cursor| handle.as_str() < cursor));
        handles.extend(self.recorded_handles(user, cursor, count).await?);
        handles.sort_unstable_by(|one, other| other.cmp(one));
        handles.dedup();
        handles.truncate(count);
        Ok((handles, is_all))
    }

    /// What `describe` makes of each live session with one of these handles.
    pub async fn describe<T>(
        &self,
        handles: &[Handle],
        describe: impl Fn(&Session) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let mut described = Vec::new();
        for handles in handles.chunks(AT_ONCE) {
            let sessions = self.entries(handles).await?.into_iter().filter_map(Entry::into_session);
            described.extend(sessions.filter(|session| self.is_live(session)).filter_map(|session| describe(&session)));
        }
        Ok(described)
    }

    /// The handles that the ledger lists under the user, from the newest down, starting after `cursor`.
    pub(super) async fn recorded_handles(
        &self,
        user: &str,
        cursor: Option<&str>,
        count: usize,
    ) -> Result<Vec<Handle>, Error> {
        if !self.upkeep().is_migrated().await? {
            self.upkeep().migrate_user(user).await?;
        }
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

    /// Enters in the ledger those of the user's sessions that only Spring has seen, and gives the handles of those
    /// that it can't list under the user, since their principal has no name that it can read.
    ///
    /// It looks at `thorough` of the index's ids, and at further ones only if they lack a snapshot. It also
    /// tells whether its sample was the whole index.
    async fn track_indexed(&self, user: &str, thorough: usize) -> Result<(Vec<Handle>, bool), Error> {
        let (mut ids, is_all) = self.indexed_ids(user, INDEX_SAMPLE).await?;
        let further = ids.split_off(thorough.min(ids.len()));
        let (groups, counts): (Vec<_>, Vec<_>) =
            further.chunks(IDS_A_COMMAND).filter_map(|ids| Some((ids, self.ledger().count_snapshots(ids)?))).unzip();
        for (group, count) in groups.into_iter().zip(self.read(counts).await?) {
            if count != [Value::Int(group.len() as i64)] {
                ids.extend_from_slice(group);
            }
        }

        let summaries = self.summaries(&ids).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let live = summaries.into_iter().flatten().filter(|summary| self.is_live(summary));
        let (mut tracked, untracked): (Vec<_>, Vec<_>) = live.partition(|summary| summary.is_tracked());
        tracked.extend(self.track_quietly(&untracked).await?);
        let unnamed = tracked.iter().filter(|summary| summary.identity.user.is_none());
        Ok((unnamed.map(|summary| summary.handle.clone()).collect(), is_all))
    }

    /// Enters these sessions in the ledger, and ends none. Gives those that still live.
    async fn track_quietly(&self, summaries: &[Summary]) -> Result<Vec<Summary>, Error> {
        let (face, options) = (self.sessions(), SyncOptions { is_look: true, ..SyncOptions::default() });
        let track = async |summary: &Summary| match face.peek(std::slice::from_ref(&summary.id)).await? {
            Some(session) => Box::pin(face.sync(session, &options)).await,
            None => Ok(None),
        };
        let mut tracked = Vec::new();
        for summaries in summaries.chunks(AT_ONCE) {
            for outcome in join_all(summaries.iter().map(track)).await {
                tracked.extend(outcome?.map(Summary));
            }
        }
        Ok(tracked)
    }

    /// Applies `max_per_user` after this session's login. A failure is only logged.
    pub(super) async fn enforce_limit(&self, login: &Session) {
        let (Some(user), Some(_)) = (&login.identity.user, self.config.session.max_per_user) else {
            return;
        };
        let work = async {
            match Box::pin(self.end_surplus(user, Some(&login.handle))).await? {
                true => Ok(()),
                false => self.revocations().leave_surplus_to_sweep(user).await,
            }
        };
        work.await.unwrap_or_else(|error| error.log());
    }

    /// Ends some of the user's sessions past `max_per_user`. True if no more are.
    ///
    /// The newest login always stays, however busy the others are, and with it the most recently used. This runs after
    /// each login has been stored, so the last of several parallel logins sees them all, and all agree on who stays.
    /// Where another login seems to lie in the future, clocks differ, and this `login` counts as the newest.
    pub(super) async fn end_surplus(&self, user: &str, login: Option<&Handle>) -> Result<bool, Error> {
        let Some(limit) = self.config.session.max_per_user else {
            return Ok(true);
        };
        let (mut sessions, is_all) = self.logins_of(user, limit + STEP).await?;
        let clocks_differ = sessions.iter().any(|session| session.authenticated_at() > Some(time::now()));
        let newness = |session: &&Session| {
            (clocks_differ && login == Some(&session.handle), session.authenticated_at(), session.handle.clone())
        };
        let newest = sessions.iter().max_by_key(newness).map(|session| session.handle.clone());
        sessions.sort_by_cached_key(|session| {
            let is_newest = newest.as_ref() == Some(&session.handle);
            Reverse((is_newest, session.accessed, session.authenticated_at(), session.handle.clone()))
        });
        let surplus = sessions.split_off(limit.min(sessions.len()));
        let had_surplus = !surplus.is_empty();
        let step = self.revocations().end_all(surplus, Reason::Evicted, None).await?;
        Ok(!step.was_outrun && (is_all || !had_surplus))
    }

    /// The user's live logins among up to `count` of each list, and whether those are all.
    async fn logins_of(&self, user: &str, count: usize) -> Result<(Vec<Session>, bool), Error> {
        let handles = self.recorded_handles(user, None, count).await?;
        let (mut ids, is_all) = self.indexed_ids(user, count).await?;
        let mut sessions: Vec<_> =
            self.entries_of(user, &handles).await?.into_iter().filter_map(Entry::into_session).collect();
        let known: BTreeSet<_> = sessions.iter().map(|session| session.id.reveal()).collect();
        ids.retain(|id| !known.contains(id.reveal()));
        sessions.extend(self.hashes(&ids).await?.into_iter().filter_map(|hash| hash.ok()?));
        sessions.retain(|session| session.identity.logged_in && session.identity.may_be(user) && self.is_live(session));
        // A session that changed its id between the two lists is in both.
        sessions.sort_by(|one, other| one.handle.cmp(&other.handle));
        sessions.dedup_by(|one, other| one.handle == other.handle);
        Ok((sessions, is_all && handles.len() < count))
    }
}
