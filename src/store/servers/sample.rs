//! Samples the sessions in Redis, under any namespace, to show what settings Spring has.

use std::collections::BTreeMap;

use super::Servers;
use crate::args;
use crate::config::{LAYOUTS, Layout, StoreConfig};
use crate::layout::keys::Keys;
use crate::redis::{Driver, Value};
use crate::session::{Session, SessionId, attribute};
use crate::store::Error;
use crate::store::executor::{fields, whole_hash};
use crate::store::sessions::{layouts, probes};

const SCANS_A_NODE: usize = 20;
/// So that the edge's own sessions can't crowd out those of a Spring app that it is missing.
const SESSIONS_A_NAMESPACE: usize = 300;
const MAX_NAMESPACES: usize = 10;

/// A live session.
pub struct Sampled {
    pub session: Session,
    /// The layouts in which Spring may have written it. Empty if the edge made it.
    pub layouts: Vec<Layout>,
}

impl<H: Driver> Servers<'_, H> {
    /// A bounded sample of the live sessions in Redis, by namespace, be that ours or not.
    pub async fn sample(&self) -> Result<BTreeMap<String, Vec<Sampled>>, Error> {
        let mut sample = BTreeMap::new();
        for (namespace, ids) in self.scan("*:sessions:*").await? {
            let found = StoreConfig { namespace, ..self.config.store.clone() };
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
            sample.insert(found.namespace, sessions.into_iter().zip(replies.as_chunks().0).map(sampled).collect());
        }
        Ok(sample)
    }

    /// Some of the ids whose keys match, by namespace.
    pub(in crate::store) async fn scan(&self, pattern: &str) -> Result<BTreeMap<String, Vec<SessionId>>, Error> {
        let mut namespaces = BTreeMap::<_, Vec<_>>::new();
        for node in self.redis.masters().await? {
            let mut cursor = "0".to_owned();
            for _ in 0..SCANS_A_NODE {
                let scan = args![cursor, "MATCH", pattern, "COUNT", "1000", "TYPE", "hash"];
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
