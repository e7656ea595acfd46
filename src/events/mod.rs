//! Ends sessions and tells of it.
//!
//! Key events only make an ending prompt. What makes it certain is the ledger's record of what is
//! due, which a sweep claims after a fresh look at the hash. Any number of either may run at once.

mod notify;
mod reaper;
mod reconcile;
mod schedule;
mod spring_index;
mod sweep;
pub mod webhook;

pub use self::notify::with_key_events;
pub use self::reaper::{KeyEvent, may_concern_a_session, on_key_event};
pub use self::reconcile::record_ending;
pub use self::schedule::run_schedule;
pub use self::sweep::{Swept, sweep};
