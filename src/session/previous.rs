//! The id that a session has just had. The answer that carried the new one may have been lost, so
//! the hash keeps the old until a request has come with the new.

use serde::{Deserialize, Serialize};

use super::attribute::PREVIOUS;
use super::{Session, SessionId};
use crate::time::Millis;

#[derive(Serialize, Deserialize)]
struct Previous {
    id: String,
    at: Millis,
}

impl Session {
    /// The old id and when it was replaced, until a request has come with the new one.
    pub fn previous_id(&self) -> Option<(SessionId, Millis)> {
        let previous: Previous = serde_json::from_str(&self.text(PREVIOUS)?).ok()?;
        Some((SessionId::parse(&previous.id)?, previous.at))
    }

    /// Records the id that the browser may still hold.
    pub fn set_previous_id(&mut self, id: &SessionId, at: Millis) {
        let previous = Previous { id: id.reveal().to_owned(), at };
        self.put_text(PREVIOUS, &serde_json::to_string(&previous).unwrap_or_default());
    }

    /// Records that the browser holds the session's present id.
    pub fn forget_previous_id(&mut self) {
        if self.bytes(PREVIOUS).is_some() {
            self.put(PREVIOUS, None);
        }
    }
}
