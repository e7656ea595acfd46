//! The edge as a client of OpenID Connect providers. Its routes for browsers are in `proxy`.
//!
//! - A login that is under way is stored nowhere: all of it is in the encrypted `state`.
//! - Tokens are encrypted before they reach Redis, and no error's text holds one.
//! - A provider's outage ends no session.

mod attempt;
pub mod backchannel;
mod claims;
pub mod client;
pub mod jwt;
mod login;
pub mod refresh;
mod secrets;
mod tokens;

pub use self::attempt::Attempt;
pub use self::client::Client;
pub use self::secrets::check_variables;
