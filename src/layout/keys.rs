//! The names of Spring's keys, and of the edge's keys beside them. The ledger names its own.

use sha2::{Digest, Sha256};

use crate::config::{Layout, StoreConfig, Topology};
use crate::redis::hash_tag;
use crate::session::SessionId;
use crate::time::{MINUTE, Millis, SECOND};

/// The keys of one namespace and layout.
pub struct Keys {
    /// The namespace and its colon.
    prefix: String,
    layout: Layout,
    database: u32,
    /// Whether the keys lie in the slots of a cluster.
    pub(super) is_cluster: bool,
}

impl Keys {
    /// As the settings name them.
    pub fn new(store: &StoreConfig) -> Self {
        // Only this repository spares a namespace that ends in a colon a second one.
        let bare = store.namespace.strip_suffix(':');
        let bare = bare.filter(|_| store.layout == Layout::ReactiveIndexed);
        Self {
            prefix: format!("{}:", bare.unwrap_or(&store.namespace)),
            layout: store.layout,
            database: store.url.database,
            is_cluster: store.topology == Topology::Cluster,
        }
    }

    /// The parts, joined, behind the namespace.
    pub(super) fn key(&self, parts: &[&str]) -> String {
        let mut key = String::with_capacity(self.prefix.len() + parts.iter().map(|part| part.len()).sum::<usize>());
        key.push_str(&self.prefix);
        key.extend(parts.iter().copied());
        key
    }

    // Spring's keys.

    /// The session itself.
    pub fn hash(&self, id: &SessionId) -> String {
        self.key(&["sessions:", id.reveal()])
    }

    /// What `SCAN` must match to find every session's hash.
    pub fn hash_pattern(&self) -> String {
        let escaped = self
            .prefix
            .chars()
            .flat_map(|letter| r"*?[]\".contains(letter).then_some('\\').into_iter().chain([letter]));
        escaped.collect::<String>() + "sessions:*"
    }

    /// The inverse of [`Self::hash`].
    pub fn id_in_hash(&self, key: &str) -> Option<SessionId> {
        SessionId::parse(key.strip_prefix(&self.prefix)?.strip_prefix("sessions:")?)
    }

    /// An empty key whose end tells Spring's listeners of the session's.
    pub fn expires(&self, id: &SessionId) -> String {
        self.key(&["sessions:expires:", id.reveal()])
    }

    /// The sessions that expire before this minute.
    pub fn bucket(&self, minute: Millis) -> String {
        self.key(&["expirations:", &minute.to_string()])
    }

    /// All sessions, by expiry.
    pub fn sorted(&self) -> String {
        self.key(&["sessions:expirations"])
    }

    /// A user's sessions, on layouts that list them.
    pub fn principal(&self, name: &str) -> Option<String> {
        let index = match self.layout {
            Layout::Plain | Layout::Reactive => return None,
            Layout::ReactiveIndexed => "sessions:index:",
            Layout::Indexed | Layout::IndexedSorted => {
                "index:org.springframework.session.FindByIndexNameSessionRepository."
            }
        };
        Some(self.key(&[index, "PRINCIPAL_NAME_INDEX_NAME:", name]))
    }

    /// The indexes that list this session, on `reactive-indexed`.
    pub fn indexes_of(&self, id: &SessionId) -> String {
        self.key(&["sessions:", id.reveal(), ":idx"])
    }

    /// Whether the key is one of those indexes.
    pub fn is_index(&self, key: &str) -> bool {
        key.starts_with(&self.key(&["sessions:index:"]))
    }

    /// Where Spring's listeners hear of a new session.
    pub fn created_channel(&self, id: &SessionId) -> String {
        self.key(&["event:", &self.database.to_string(), ":created:", id.reveal()])
    }

    /// The session whose end this key's end stands for.
    pub fn session_of(&self, key: &str) -> Option<SessionId> {
        let id = key.strip_prefix(&self.prefix)?.strip_prefix("sessions:")?;
        match self.layout.is_indexed() {
            true => SessionId::parse(id.strip_prefix("expires:")?),
            false => SessionId::parse(id),
        }
    }

    // Ours, each in the slot of another key.

    /// A key of that kind in the slot of `key`.
    pub(super) fn beside(&self, kind: &str, key: &str) -> String {
        // A hash tag in the namespace puts every key in one slot, and does not tell keys apart.
        let name = if self.prefix.contains('{') { key } else { hash_tag(key) };
        self.key(&["edge:", kind, ":{", name, "}"])
    }

    /// The id that replaced this one.
    pub fn moved(&self, id: &SessionId) -> String {
        self.beside("moved", &self.hash(id))
    }

    /// The state that this id still sees after a kept cookie changed it.
    pub fn copy(&self, id: &SessionId) -> String {
        self.beside("copy", &self.hash(id))
    }

    /// The change that a voucher stands for. Unlike the others, it may be in any slot.
    pub fn late_change(&self, voucher: &str) -> String {
        self.key(&["edge:late:", voucher])
    }

    /// The set of one second's receipts for plans whose home is that key. A key for each would wake the reaper.
    pub fn receipts(&self, home: &str, now: Millis) -> String {
        self.beside(&format!("receipts:{}", now / SECOND), if self.is_cluster { home } else { "" })
    }

    /// Something that replicas tell each other for a while. It may be in any slot too.
    pub fn memo(&self, kind: &str, name: &str) -> String {
        self.key(&["edge:", kind, ":", &hex::encode(&Sha256::digest(name)[..16])])
    }
}

/// The bucket of an expiry. A time exactly on a minute also goes to the next.
pub fn minute_after(expiry: Millis) -> Millis {
    (expiry / MINUTE + 1) * MINUTE
}
