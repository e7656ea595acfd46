//! Why the store could not do what it was asked.

use crate::session::decision::Refusal;
use crate::{log, redis};

/// The texts hold no id and no value, so they may be logged and shown.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Redis(#[from] redis::Error),
    #[error("other requests kept changing the session; try again")]
    Contended,
    #[error("not all the sessions to revoke have ended yet; the sweep goes on with them")]
    Unfinished,
    #[error("the logout is not certain yet, since Sentinel may promote a replica that lacks it; try again")]
    Unreplicated,
    /// The rules do not allow the update, and nothing was stored.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Error {
    /// For a failure that no caller will be told of.
    pub fn log(&self) {
        log::error("store-unavailable", self);
    }

    /// Whether Redis is up but takes no writes, as when it is full or a replica.
    pub fn is_refused_write(&self) -> bool {
        matches!(self, Self::Redis(error) if error.is_refusal())
    }
}
