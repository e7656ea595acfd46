//! Walks the keys of all masters in small steps.

use std::collections::BTreeMap;
use std::fmt;

use super::Servers;
use crate::args;
use crate::redis::{Driver, Value};
use crate::session::SessionId;
use crate::store::Error;

/// Matches the hashes of sessions under any namespace.
pub(super) const ANY_SESSION: &str = "*:sessions:*";
pub(super) const KEYS_A_STEP: usize = 1000;
/// For a look that a request waits for.
const QUICK_STEPS_A_NODE: usize = 20;
const MAX_NAMED: usize = 10;

/// Where a walk is: on which of the masters, in the order of their addresses, and at which of its cursors.
#[derive(Clone, Copy, Default)]
pub struct KeyCursor {
    master: usize,
    cursor: u64,
}

impl KeyCursor {
    /// The inverse of its `Display`.
    pub fn parse(text: &str) -> Option<Self> {
        let (master, cursor) = text.split_once('.')?;
        Some(Self { master: master.parse::<u16>().ok()?.into(), cursor: cursor.parse().ok()? })
    }
}

impl fmt::Display for KeyCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.master, self.cursor)
    }
}

/// The namespace and the id in the key of a session's hash.
pub(super) fn split_key(key: &str) -> Option<(&str, SessionId)> {
    let (namespace, id) = key.rsplit_once(":sessions:")?;
    Some((namespace, SessionId::parse(id)?))
}

impl<H: Driver> Servers<'_, H> {
    /// Some of the namespaces other than ours that hold sessions, as far as a quick look shows.
    pub async fn other_namespaces(&self) -> Result<Vec<String>, Error> {
        let is_ours = |(namespace, id): &(String, SessionId)| {
            self.keys.hash(id) == format!("{namespace}:sessions:{}", id.reveal())
        };
        let found = self.scan(ANY_SESSION).await?.into_iter().filter(|found| !is_ours(found));
        Ok(found.map(|(namespace, _)| namespace).take(MAX_NAMED).collect())
    }

    /// The namespaces in which a quick look finds hashes that match, each with one of its ids.
    pub(in crate::store) async fn scan(&self, pattern: &str) -> Result<BTreeMap<String, SessionId>, Error> {
        let mut namespaces = BTreeMap::new();
        for node in self.masters().await? {
            let mut cursor = "0".to_owned();
            for _ in 0..QUICK_STEPS_A_NODE {
                let (keys, next) = self.scan_node(&node, pattern, &cursor, KEYS_A_STEP).await?;
                namespaces.extend(keys.iter().filter_map(|key| split_key(key)).map(|(name, id)| (name.to_owned(), id)));
                cursor = next;
                if cursor == "0" {
                    break;
                }
            }
        }
        Ok(namespaces)
    }

    /// The hashes that match among the next keys, and where the walk goes on. None is its end.
    pub(in crate::store) async fn scan_step(
        &self,
        pattern: &str,
        KeyCursor { master, cursor }: KeyCursor,
    ) -> Result<(Vec<String>, Option<KeyCursor>), Error> {
        let masters = self.masters().await?;
        let Some(node) = masters.get(master) else {
            return Ok((Vec::new(), None));
        };
        let (keys, cursor) = self.scan_node(node, pattern, &cursor.to_string(), KEYS_A_STEP).await?;
        let next = match cursor.parse().unwrap_or(0) {
            0 => KeyCursor { master: master + 1, cursor: 0 },
            cursor => KeyCursor { master, cursor },
        };
        Ok((keys, (next.master < masters.len()).then_some(next)))
    }

    /// Our sessions' ids in about so many of the node's keys, and the next cursor.
    pub(in crate::store) async fn scan_ids(
        &self,
        node: &str,
        cursor: &str,
        count: usize,
    ) -> Result<(Vec<SessionId>, String), Error> {
        let (keys, cursor) = self.scan_node(node, &self.keys.hash_pattern(), cursor, count).await?;
        Ok((keys.iter().filter_map(|key| self.keys.id_in_hash(key)).collect(), cursor))
    }

    async fn scan_node(
        &self,
        node: &str,
        pattern: &str,
        cursor: &str,
        count: usize,
    ) -> Result<(Vec<String>, String), Error> {
        let arguments = args![cursor, "MATCH", pattern, "COUNT", count.to_string(), "TYPE", "hash"];
        let reply = self.redis.call_node(node, "SCAN", &arguments).await?;
        let keys = reply.iter().skip(1).map(|key| key.text().to_owned()).collect();
        Ok((keys, reply.first().map_or("0", Value::text).to_owned()))
    }
}
