//! Runs reads and plans, through two Lua scripts that know nothing of layouts.

mod commit;
mod read;
mod script;

pub use self::read::{fields, read_together, whole_hash};
