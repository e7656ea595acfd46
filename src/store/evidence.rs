//! What Spring's sessions show of its settings.
//!
//! The edge writes the keys of its own layout for every session that it meets, so afterwards they
//! prove nothing. It therefore looks before it adopts a session, and keeps what it saw in the hash.

use std::collections::BTreeMap;

use super::read::{fields, whole_hash};
use super::{Error, Store};
use crate::config::{ENCODINGS, LAYOUTS, Layout, StoreConfig};
use crate::layout::keys::Keys;
use crate::layout::plan::Command;
use crate::redis::{Driver, Value};
use crate::session::{Session, SessionId, attribute};
use crate::{args, log};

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

impl<H: Driver> Store<H> {
    /// Keeps in a session that is about to be adopted what its keys show, and logs where the settings differ.
    pub(super) async fn note_evidence(&self, session: &mut Session, base64: Option<bool>) -> Result<(), Error> {
        let replies = self.read(probes(&self.keys, session)).await?;
        let layouts =
            replies.as_chunks().0.first().map(|replies| layouts(session, replies, base64)).unwrap_or_default();
        let names: Vec<_> = layouts.iter().map(|layout| layout.name()).collect();
        session.put_text(attribute::LAYOUTS, &names.join(" "));

        let store = &self.config.store;
        let encoding = ENCODINGS.iter().find(|(_, other)| *other == session.encoding() && *other != store.encoding);
        let mut differences: Vec<_> =
            encoding.map(|(name, _)| format!("store.encoding = \"{name}\"")).into_iter().collect();
        if !layouts.contains(&store.layout) {
            differences.insert(0, format!("store.layout = \"{}\"", names.join("\" or \"")));
        }
        let differences = differences.join(" and ");
        if !differences.is_empty() && self.is_first_to_say(&differences).await {
            log::warn(
                "spring-differs",
                format_args!("Spring wrote a session that needs {differences}; the doctor says more"),
            );
        }
        Ok(())
    }

    /// Logs that an origin has given out an id whose session is not where the edge looks.
    pub async fn report_missing(&self, id: &SessionId) -> Result<(), Error> {
        if self.hash(id).await?.is_some() || !self.is_first_to_say("store.namespace").await {
            return Ok(());
        }
        let pattern = format!("*:sessions:{}", id.reveal().replace(['*', '?', '['], "?"));
        let cause = match self.scan(&pattern).await.unwrap_or_default().into_keys().next() {
            Some(namespace) => format!("Spring wrote a session that needs store.namespace = {namespace:?}; the doctor says more"),
            None => "an origin set the session cookie, and Redis has no such session: compare store.namespace and redis_url with the app's".into(),
        };
        log::warn("spring-differs", cause);
        Ok(())
    }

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

    async fn scan(&self, pattern: &str) -> Result<BTreeMap<String, Vec<SessionId>>, Error> {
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

/// Looks for the keys that tell the layouts apart.
fn probes(keys: &Keys, session: &Session) -> [Command; 3] {
    [
        Command::new("EXISTS", &keys.expires(&session.id), args![]),
        Command::new("ZSCORE", &keys.sorted(), vec![session.encoding().string(session.id.reveal())]),
        Command::new("EXISTS", &keys.indexes_of(&session.id), args![]),
    ]
}

/// The layouts that fit what [`probes`] found. Servlet apps put the id in a cookie as `base64`, and WebFlux apps don't.
fn layouts(session: &Session, replies: &[Vec<Value>; 3], base64: Option<bool>) -> Vec<Layout> {
    use Layout::*;
    let found = replies.each_ref().map(|reply| !matches!(reply[..], [Value::Nil | Value::Int(0)]));
    let by_keys: &[Layout] = match found {
        [_, _, true] => &[ReactiveIndexed],
        [_, true, _] => &[IndexedSorted, ReactiveIndexed],
        // No index by expiry need list a session that never expires.
        [true, ..] if session.interval < 0 => &[Indexed, IndexedSorted, ReactiveIndexed],
        [false, ..] if session.interval < 0 => &[Plain, Reactive, ReactiveIndexed],
        [true, ..] => &[Indexed],
        [false, ..] => &[Plain, Reactive],
    };
    let fits_cookie = |layout: &Layout| base64.is_none_or(|base64| base64 != layout.is_reactive());
    let by_cookie: Vec<_> = by_keys.iter().copied().filter(fits_cookie).collect();
    if by_cookie.is_empty() { by_keys.to_vec() } else { by_cookie }
}
