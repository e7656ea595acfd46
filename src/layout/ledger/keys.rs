//! The ledger's keys, which nothing outside this module names. All are in one slot of a cluster.
//! docs/architecture.md says what each holds.

use crate::layout::keys::Keys;
use crate::session::{Handle, SessionId};
use crate::time::{DAY, Millis};

/// Names for [`Keys::ledger`].
pub(super) mod name {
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

impl Keys {
    pub(super) fn ledger(&self, name: &str) -> String {
        self.key(&["{edge}:", name])
    }

    pub(super) fn record(&self, handle: &Handle) -> String {
        self.key(&["{edge}:session:", handle.as_str()])
    }

    pub(super) fn handle_of(&self, id: &SessionId) -> String {
        self.key(&["{edge}:id:", id.reveal()])
    }

    pub(super) fn user(&self, name: &str) -> String {
        self.key(&["{edge}:user:", name])
    }

    pub(super) fn activity(&self, at: Millis) -> String {
        self.key(&["{edge}:activity:", &(at / DAY).to_string()])
    }
}
