//! Samples the sessions in Redis, under any namespace, to show what settings Spring has.
//!
//! It walks all keys, for as long as it may, and reads a few fields of each session. Of those that Spring wrote and of
//! those that the edge made it keeps the newest, so that neither kind can crowd out the other.

use std::collections::BTreeMap;

use super::Servers;
use super::scan::{ANY_SESSION, KEYS_A_STEP, KeyCursor, split_key};
use crate::config::{LAYOUTS, Layout, StoreConfig};
use crate::layout::keys::Keys;
use crate::layout::operation::Command;
use crate::redis::{Driver, Value};
use crate::session::attribute::{self, ACCESSED, CREATED, HANDLE, INTERVAL};
use crate::session::{Session, SessionId};
use crate::store::Error;
use crate::store::executor::{fields, whole_hash};
use crate::store::sessions::{layouts, probes};
use crate::time::{self, Millis};

const SESSIONS_A_KIND: usize = 300;
const MAX_NAMESPACES: usize = 10;
/// Enough to tell whether a session lives, and who made it.
const TELLING_FIELDS: [&str; 5] = [CREATED, ACCESSED, INTERVAL, HANDLE, attribute::LAYOUTS];

/// What a walk through the keys has found.
#[derive(Default)]
pub struct Sample {
    /// By namespace, be that ours or not.
    pub sessions: BTreeMap<String, Vec<Sampled>>,
    /// How many hashes under our namespace are no sessions that the edge can read.
    pub unreadable: usize,
    /// If the time ran out: about how many keys the walk had passed.
    pub stopped_after: Option<usize>,
    /// There are more namespaces than it looks into.
    pub left_out_namespaces: bool,
}

/// A live session.
pub struct Sampled {
    pub session: Session,
    /// The layouts in which Spring may have written it. Empty if the edge made it.
    pub layouts: Vec<Layout>,
}

/// One namespace's newest sessions, by their times of creation: first the edge's, and then Spring's.
type Newest = [Vec<(Millis, SessionId)>; 2];

impl<H: Driver> Servers<'_, H> {
    /// A bounded sample of the live sessions that a walk finds by `deadline`.
    pub async fn sample(&self, deadline: Millis) -> Result<Sample, Error> {
        let (mut sample, mut newest) = (Sample::default(), BTreeMap::new());
        let mut next = Some(KeyCursor::default());
        for steps in 0.. {
            let Some(cursor) = next else { break };
            if steps > 0 && time::now() >= deadline {
                sample.stopped_after = Some(steps * KEYS_A_STEP);
                break;
            }
            let (keys, after) = self.scan_step(ANY_SESSION, cursor).await?;
            self.keep_newest(&keys, &mut newest, &mut sample).await?;
            next = after;
        }
        for (namespace, kinds) in newest {
            let ids = kinds.into_iter().flatten().map(|(_, id)| id).collect();
            let sampled = self.read_whole(&namespace, ids).await?;
            sample.sessions.insert(namespace, sampled);
        }
        Ok(sample)
    }

    async fn keep_newest(
        &self,
        keys: &[String],
        newest: &mut BTreeMap<String, Newest>,
        sample: &mut Sample,
    ) -> Result<(), Error> {
        let found: Vec<_> = keys.iter().filter_map(|key| Some((key, split_key(key)?))).collect();
        let reads = found.iter().map(|(key, _)| Command::new("HMGET", key, TELLING_FIELDS.map(Vec::from).into()));
        let replies = self.read(reads).await?;
        for ((key, (namespace, id)), values) in found.into_iter().zip(replies) {
            let is_ours = self.keys.hash(&id) == *key;
            let fields = TELLING_FIELDS.map(String::from).into_iter().zip(values.into_iter().map(Value::into_bytes));
            let session = match Session::read(id, fields.collect(), &self.config.store) {
                Ok(Some(session))
                    if session.interval != 0 && session.idle_expiry().is_none_or(|at| at > time::now()) =>
                {
                    session
                }
                Ok(_) => continue,
                Err(_) => {
                    sample.unreadable += usize::from(is_ours);
                    continue;
                }
            };
            if !is_ours && newest.len() >= MAX_NAMESPACES && !newest.contains_key(namespace) {
                sample.left_out_namespaces = true;
                continue;
            }
            newest.entry(namespace.to_owned()).or_default()[usize::from(session.is_springs())]
                .push((session.created, session.id));
        }
        for kind in newest.values_mut().flatten() {
            kind.sort_by(|one, other| (other.0, other.1.reveal()).cmp(&(one.0, one.1.reveal())));
            // A walk can meet a key twice.
            kind.dedup();
            kind.truncate(SESSIONS_A_KIND);
        }
        Ok(())
    }

    async fn read_whole(&self, namespace: &str, ids: Vec<SessionId>) -> Result<Vec<Sampled>, Error> {
        let found = StoreConfig { namespace: namespace.to_owned(), ..self.config.store.clone() };
        let keys = Keys::new(&StoreConfig { layout: Layout::IndexedSorted, ..found.clone() });
        let hashes = self.read(ids.iter().map(|id| whole_hash(&keys.hash(id)))).await?;
        let sessions =
            ids.into_iter().zip(hashes).filter_map(|(id, hash)| Session::read(id, fields(hash), &found).ok()?);
        let sessions: Vec<_> = sessions.filter(|session| self.is_live(session)).collect();
        let replies = self.read(sessions.iter().flat_map(|session| probes(&keys, session))).await?;
        let sampled = |(session, replies): (Session, _)| {
            let noted = session.text(attribute::LAYOUTS).unwrap_or_default();
            let noted = LAYOUTS.iter().filter(|(name, _)| noted.split(' ').any(|word| word == *name));
            let layouts = if session.is_adopted {
                noted.map(|(_, layout)| *layout).collect()
            } else {
                layouts(&session, replies, None)
            };
            Sampled { session, layouts }
        };
        Ok(sessions.into_iter().zip(replies.as_chunks().0).map(sampled).collect())
    }
}
