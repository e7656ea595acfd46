//! Every key's name. docs/architecture.md says what each holds.

use crate::config::{Layout, StoreConfig};
use crate::redis::hash_tag;
use crate::session::{Handle, SessionId};
use crate::time::{DAY, MINUTE, Millis};

/// Starts the reaper's clock. A trigger's channel can't follow the namespace in `config`.
pub const CLOCK_CHANNEL: &str = "edge-session:clock";

pub struct Keys {
    /// The namespace and its colon.
    prefix: String,
    layout: Layout,
    database: u32,
}

impl Keys {
    pub fn new(store: &StoreConfig) -> Self {
        // Only this repository spares a namespace that ends in a colon a second one.
        let bare = store.namespace.strip_suffix(':');
        let bare = bare.filter(|_| store.layout == Layout::ReactiveIndexed);
        Self {
            prefix: format!("{}:", bare.unwrap_or(&store.namespace)),
            layout: store.layout,
            database: store.url.database,
        }
    }

    fn key(&self, parts: &[&str]) -> String {
        let mut key = String::with_capacity(self.prefix.len() + parts.iter().map(|part| part.len()).sum::<usize>());
        key.push_str(&self.prefix);
        key.extend(parts.iter().copied());
        key
    }

    // Spring's keys.

    pub fn hash(&self, id: &SessionId) -> String {
        self.key(&["sessions:", id.reveal()])
    }

    pub fn expires(&self, id: &SessionId) -> String {
        self.key(&["sessions:expires:", id.reveal()])
    }

    pub fn bucket(&self, minute: Millis) -> String {
        self.key(&["expirations:", &minute.to_string()])
    }

    pub fn sorted(&self) -> String {
        self.key(&["sessions:expirations"])
    }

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

    pub fn indexes_of(&self, id: &SessionId) -> String {
        self.key(&["sessions:", id.reveal(), ":idx"])
    }

    pub fn is_index(&self, key: &str) -> bool {
        key.starts_with(&self.key(&["sessions:index:"]))
    }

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

    pub fn beside(&self, kind: &str, key: &str) -> String {
        // A hash tag in the namespace puts every key in one slot, and does not tell keys apart.
        let name = if self.prefix.contains('{') { key } else { hash_tag(key) };
        self.key(&["edge:", kind, ":{", name, "}"])
    }

    pub fn moved(&self, id: &SessionId) -> String {
        self.beside("moved", &self.hash(id))
    }

    pub fn copy(&self, id: &SessionId) -> String {
        self.beside("copy", &self.hash(id))
    }

    pub fn late_change(&self, voucher: &str) -> String {
        self.key(&["edge:late:", voucher])
    }

    // The ledger, all in one slot.

    pub fn ledger(&self, name: &str) -> String {
        self.key(&["{edge}:", name])
    }

    pub fn record(&self, handle: &Handle) -> String {
        self.key(&["{edge}:session:", handle.as_str()])
    }

    pub fn handle_of(&self, id: &SessionId) -> String {
        self.key(&["{edge}:id:", id.reveal()])
    }

    pub fn user(&self, name: &str) -> String {
        self.key(&["{edge}:user:", name])
    }

    pub fn activity(&self, at: Millis) -> String {
        self.key(&["{edge}:activity:", &(at / DAY).to_string()])
    }
}

/// Names for [`Keys::ledger`].
pub mod name {
    pub const DUE: &str = "due";
    pub const HANDLES: &str = "handles";
    pub const EVENTS: &str = "events";
    pub const STATS: &str = "stats";
    pub const UNFINISHED: &str = "unfinished";
    pub const OUTBOX: &str = "outbox";
    pub const LETTERS: &str = "letters";
    pub const FAILED: &str = "failed";
    pub const CLOCK: &str = "clock";
}

/// The bucket of an expiry. A time exactly on a minute also goes to the next.
pub fn minute_after(expiry: Millis) -> Millis {
    (expiry / MINUTE + 1) * MINUTE
}
