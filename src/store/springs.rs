//! Spring's own keys beside the hashes, as the sweep walks them and the doctor samples them.

use std::collections::BTreeMap;

use super::read::{READS_A_CALL, fields, whole_hash};
use super::{Error, Store};
use crate::args;
use crate::config::{Layout, StoreConfig};
use crate::layout::keys::Keys;
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::{Session, SessionId};
use crate::time::Millis;

const SCANS_A_NODE: usize = 20;
/// So that the edge's own sessions can't crowd out those of a Spring app that it is missing.
const SESSIONS_A_NAMESPACE: usize = 100;
const MAX_NAMESPACES: usize = 10;

/// A live session, and which of the keys that tell the layouts apart it has.
pub struct Traces {
    pub session: Session,
    pub has_expiry_key: bool,
    pub is_in_sorted_set: bool,
    pub has_index_list: bool,
}

impl<H: Driver> Store<H> {
    /// The session whose end this key's end stands for.
    pub fn session_of_key(&self, key: &str) -> Option<SessionId> {
        self.keys.session_of(key)
    }

    /// Has Redis look at these sessions' expiry keys, which makes it announce those whose time is up.
    pub async fn prompt_expiry(&self, ids: &[SessionId]) -> Result<(), Error> {
        let look = |some: &[SessionId]| {
            let mut keys = some.iter().map(|id| self.keys.expires(id));
            Some(Command::new("EXISTS", &keys.next()?, keys.map(String::into_bytes).collect()))
        };
        let looks = ids.chunks(if self.is_cluster() { 1 } else { READS_A_CALL }).filter_map(look);
        Ok(self.read(looks).await.map(drop)?)
    }

    /// Those of the minutes that have a bucket of expiring sessions.
    pub async fn minutes_with_buckets(&self, minutes: Vec<Millis>) -> Result<Vec<Millis>, Error> {
        let probes = minutes.iter().map(|minute| Command::new("EXISTS", &self.keys.bucket(*minute), args![]));
        let replies = self.read(probes).await?;
        Ok(minutes.into_iter().zip(replies).filter(|(_, reply)| *reply == [Value::Int(1)]).map(|(at, _)| at).collect())
    }

    /// Up to `count` members of that minute's bucket.
    pub async fn bucket_members(&self, minute: Millis, count: usize) -> Result<Vec<Vec<u8>>, Error> {
        let reply = self.send(Command::new("SRANDMEMBER", &self.keys.bucket(minute), args![count.to_string()])).await?;
        Ok(reply.into_iter().map(Value::into_bytes).collect())
    }

    /// Removes them from it.
    pub async fn leave_bucket(&self, minute: Millis, members: Vec<Vec<u8>>) -> Result<(), Error> {
        Ok(self.send(Command::new("SREM", &self.keys.bucket(minute), members)).await.map(drop)?)
    }

    /// A bounded sample of the live sessions in Redis, by namespace, be that ours or not.
    pub async fn sample(&self) -> Result<BTreeMap<String, Vec<Traces>>, Error> {
        let mut sample = BTreeMap::new();
        for (namespace, ids) in self.scan().await? {
            let found = StoreConfig { namespace, layout: Layout::IndexedSorted, ..self.config.store.clone() };
            let keys = Keys::new(&found);
            let hashes = self.read(ids.iter().map(|id| whole_hash(&keys.hash(id)))).await?;
            let sessions =
                ids.into_iter().zip(hashes).filter_map(|(id, hash)| Session::read(id, fields(hash), &found).ok()?);
            let sessions: Vec<_> = sessions.filter(|session| session.interval > 0 && self.is_live(session)).collect();
            let probes = sessions.iter().flat_map(|session| {
                [
                    Command::new("EXISTS", &keys.expires(&session.id), args![]),
                    Command::new("ZSCORE", &keys.sorted(), vec![session.encoding().string(session.id.reveal())]),
                    Command::new("EXISTS", &keys.indexes_of(&session.id), args![]),
                ]
            });
            let replies = self.read(probes).await?;
            let seen: Vec<_> = replies.iter().map(|reply| !matches!(reply[..], [Value::Nil | Value::Int(0)])).collect();
            let traces = |(session, &[has_expiry_key, is_in_sorted_set, has_index_list]): (_, &[bool; 3])| Traces {
                session,
                has_expiry_key,
                is_in_sorted_set,
                has_index_list,
            };
            sample.insert(found.namespace, sessions.into_iter().zip(seen.as_chunks().0).map(traces).collect());
        }
        Ok(sample)
    }

    async fn scan(&self) -> Result<BTreeMap<String, Vec<SessionId>>, Error> {
        let mut namespaces = BTreeMap::<_, Vec<_>>::new();
        for node in self.redis.masters().await? {
            let mut cursor = "0".to_owned();
            for _ in 0..SCANS_A_NODE {
                let scan = args![cursor, "MATCH", "*:sessions:*", "COUNT", "1000", "TYPE", "hash"];
                let reply = self.redis.call_node(&node, "SCAN", &scan).await?;
                for key in reply.iter().skip(1) {
                    if let Some((namespace, id)) = key.text().rsplit_once(":sessions:")
                        && let Some(id) = SessionId::parse(id)
                        && (namespaces.len() < MAX_NAMESPACES
                            || namespaces.contains_key(namespace)
                            || namespace == self.config.store.namespace)
                    {
                        let ids = namespaces.entry(namespace.to_owned()).or_default();
                        ids.extend((ids.len() < SESSIONS_A_NAMESPACE).then_some(id));
                    }
                }
                cursor = reply.first().map_or("0", Value::text).to_owned();
                if cursor == "0" {
                    break;
                }
            }
        }
        Ok(namespaces)
    }
}
