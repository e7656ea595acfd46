//! Looks at a bounded sample of Redis to tell in which form its sessions are.

use std::collections::BTreeMap;

use crate::args;
use crate::config::{ENCODINGS, LAYOUTS, Layout, StoreConfig};
use crate::host::Host;
use crate::layout::keys::Keys;
use crate::layout::plan::Command;
use crate::problem::Problem;
use crate::redis::Value;
use crate::session::{Session, SessionId};
use crate::store::Store;

const SCANS_A_NODE: usize = 20;
/// So that the edge's own sessions can't crowd out those of a Spring app that it is missing.
const SESSIONS_A_NAMESPACE: usize = 100;
const MAX_NAMESPACES: usize = 10;

/// Where several layouts or encodings would give the same bytes, the configured one is named.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub namespace: String,
    pub layout: &'static str,
    pub encoding: &'static str,
}

impl Form {
    pub fn of(store: &StoreConfig) -> Self {
        fn name<T: PartialEq>(words: &[(&'static str, T)], meaning: T) -> &'static str {
            words.iter().find(|(_, other)| *other == meaning).map_or("", |(word, _)| word)
        }
        Self {
            namespace: store.namespace.clone(),
            layout: name(&LAYOUTS, store.layout),
            encoding: name(&ENCODINGS, store.encoding),
        }
    }

    pub fn toml(&self) -> String {
        let Self { layout, encoding, .. } = self;
        let namespace = serde_json::Value::from(self.namespace.as_str());
        format!("[store]\nnamespace = {namespace}\nlayout = \"{layout}\"\nencoding = \"{encoding}\"\n")
    }
}

/// How many live sessions of each form were met.
pub async fn forms<H: Host>(store: &Store<H>) -> Result<BTreeMap<Form, usize>, Problem> {
    let mut forms = BTreeMap::new();
    for (namespace, ids) in scan(store).await? {
        let mut found = StoreConfig { namespace, layout: Layout::IndexedSorted, ..store.config.store.clone() };
        let keys = Keys::new(&found);
        let names: Vec<_> = ids.iter().map(|id| keys.hash(id)).collect();
        let (mut sessions, mut probes) = (Vec::new(), Vec::new());
        for (id, hash) in ids.into_iter().zip(store.read_hashes(&names).await?) {
            if let Ok(Some(session)) = Session::read(id, hash, &store.config.store)
                && session.interval > 0
                && store.is_live(&session)
            {
                probes.extend([
                    Command::new("EXISTS", &keys.expires(&session.id), args![]),
                    Command::new("ZSCORE", &keys.sorted(), vec![session.encoding().string(session.id.reveal())]),
                    Command::new("EXISTS", &keys.indexes_of(&session.id), args![]),
                ]);
                sessions.push((session.encoding(), session.identity.index_name.is_some()));
            }
        }
        let replies = store.read(&probes).await?;
        let seen: Vec<_> = replies.iter().map(|reply| !matches!(reply[..], [Value::Nil | Value::Int(0)])).collect();
        // A session with no user is the same on both sorted layouts, so one with a user decides.
        let any_index_list = seen.as_chunks().0.iter().any(|[_, _, has_indexes]| *has_indexes);
        let any_user = sessions.iter().any(|(_, has_user)| *has_user);
        for ((encoding, _), [has_expiry_key, is_sorted, _]) in sessions.iter().zip(seen.as_chunks().0) {
            let possible: &[Layout] = match (has_expiry_key, is_sorted) {
                (false, _) => &[Layout::Plain, Layout::Reactive],
                (true, false) => &[Layout::Indexed],
                _ if any_index_list => &[Layout::ReactiveIndexed],
                _ if any_user => &[Layout::IndexedSorted],
                _ => &[Layout::IndexedSorted, Layout::ReactiveIndexed],
            };
            let configured = store.config.store.layout;
            found.layout = if possible.contains(&configured) { configured } else { possible[0] };
            found.encoding = *encoding;
            *forms.entry(Form::of(&found)).or_default() += 1;
        }
    }
    Ok(forms)
}

async fn scan<H: Host>(store: &Store<H>) -> Result<BTreeMap<String, Vec<SessionId>>, Problem> {
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for node in store.redis.masters().await? {
        let mut cursor = "0".to_owned();
        for _ in 0..SCANS_A_NODE {
            let scan = args![cursor, "MATCH", "*:sessions:*", "COUNT", "1000", "TYPE", "hash"];
            let reply = store.redis.call_node(&node, "SCAN", &scan).await?;
            for key in reply.iter().skip(1) {
                if let Some((namespace, id)) = key.text().rsplit_once(":sessions:")
                    && let Some(id) = SessionId::parse(id)
                    && (namespaces.len() < MAX_NAMESPACES || namespaces.contains_key(namespace))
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
