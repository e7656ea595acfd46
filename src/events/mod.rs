//! Runs the background work: key events, sweeps and webhooks. [`crate::store`] decides what each does to a session.

mod schedule;
mod sweep;
pub mod webhook;

pub use self::schedule::run_schedule;
pub use self::sweep::sweep;
pub use crate::store::KeyEvent;

/// Whether a key event is worth a look. This needs no settings, so other keys cost neither a variable nor a connection.
pub fn may_concern_a_session(key: &str) -> bool {
    key.contains(":sessions:") && !key.ends_with('}')
}
