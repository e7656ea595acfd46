//! The edge as a client of OpenID Connect providers, and as the judge of bearer tokens. Its routes for browsers are
//! in `proxy`.
//!
//! - A login that is under way is stored nowhere: all of it is in the encrypted `state`.
//! - Tokens are encrypted before they reach Redis, and no error's text holds one.
//! - A provider's outage ends no session, and confirms none.

mod attempt;
pub mod backchannel;
pub mod bearer;
pub mod call;
pub mod claims;
pub mod client;
mod code;
mod documents;
pub mod issuer;
pub mod jwt;
mod lease;
mod login;
mod logout;
pub mod recheck;
mod secrets;
mod tokens;
mod verdict;

pub use self::attempt::{Attempt, Purpose};
pub use self::client::Client;
pub use self::login::Failure;
pub use self::secrets::{Keyring, check_variables, client_secrets};
