//! What a browser remembers of its last login or logout, so that a logout starts no login.
//!
//! The provider's own session outlives ours, and would log the next person in with no question. Two cookies prevent that:
//!
//! - `.in` names the provider of the last login. It tells whose logout is owed once the session has run out. Without
//!   the session's cookie beside it, it tells of a logout that the edge did not see, as by Spring behind a gateway.
//! - `.out` lasts from a logout until the next login at a provider.

use cookie::SameSite;

use crate::config::Provider;
use crate::proxy::transport::{self, LOGGED_IN, LOGGED_OUT};
use crate::proxy::{Exchange, Visitor};
use crate::session::LONGEST_COOKIE_SECONDS;

const PASSED_ON: &str = ".sent";
/// No provider has this name.
const NO_PROVIDER: &str = "*";

/// A logout, and what became of the provider's own session.
#[derive(Clone, Copy)]
pub enum Logout<'a> {
    /// No provider had a part in the login.
    Local,
    /// The user may still be logged in there.
    Owed(&'a Provider),
    /// The browser was sent to that provider's logout.
    PassedOn(&'a Provider),
}

fn cookie<'a>(exchange: &'a Exchange, wanted: &str) -> Option<&'a str> {
    let mut cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    cookies.find(|(suffix, value)| *suffix == wanted && !value.is_empty()).map(|(_, value)| value)
}

/// Whether the browser has `.out`.
pub fn has_logged_out(exchange: &Exchange) -> bool {
    cookie(exchange, LOGGED_OUT).is_some()
}

/// The logout that this browser has made since its last login at a provider.
pub fn last_logout<'a>(exchange: &Exchange<'a>, visitor: &Visitor) -> Option<Logout<'a>> {
    let Some(value) = cookie(exchange, LOGGED_OUT) else {
        return unseen_logout(exchange, visitor);
    };
    let logout = match value.strip_suffix(PASSED_ON) {
        Some(name) => exchange.config.provider(name).map(Logout::PassedOn),
        None => exchange.config.provider(value).map(Logout::Owed),
    };
    Some(logout.unwrap_or(Logout::Local))
}

/// A logout that has cleared the session's cookie or emptied the session, and that `.out` does not tell of yet.
pub fn unseen_logout<'a>(exchange: &Exchange<'a>, visitor: &Visitor) -> Option<Logout<'a>> {
    if visitor.is_logged_in() || has_logged_out(exchange) {
        return None;
    }
    let name = match &visitor.session {
        Some(session) if visitor.had_session => session.logged_out_of()?,
        _ if cookie(exchange, "").is_none() => cookie(exchange, LOGGED_IN)?.to_owned(),
        _ => return None,
    };
    Some(exchange.config.provider(&name).map_or(Logout::Local, Logout::Owed))
}

/// The provider at which this browser last logged in, as far as its cookies tell.
pub fn last_provider<'a>(exchange: &Exchange<'a>, visitor: &Visitor) -> Option<&'a Provider> {
    match last_logout(exchange, visitor) {
        Some(Logout::Owed(provider) | Logout::PassedOn(provider)) => Some(provider),
        Some(Logout::Local) => None,
        None => exchange.config.provider(cookie(exchange, LOGGED_IN)?),
    }
}

/// The `Set-Cookie` lines for a login at that provider.
pub fn for_login(exchange: &Exchange, provider: &str) -> Vec<String> {
    let mut lines = vec![transport::cookie_line(exchange, LOGGED_IN, provider, None)];
    lines.extend(clearing(exchange, LOGGED_OUT));
    lines
}

/// The `Set-Cookie` lines for a logout. There are none where no provider could log anyone in.
pub fn for_logout(exchange: &Exchange, logout: Logout) -> Vec<String> {
    if exchange.config.providers.is_empty() {
        return Vec::new();
    }
    let value = match logout {
        Logout::Local => NO_PROVIDER.to_owned(),
        Logout::Owed(provider) => provider.name.clone(),
        Logout::PassedOn(provider) => [&provider.name, PASSED_ON].concat(),
    };
    let mut marker = transport::cookie(exchange, LOGGED_OUT, &value, Some(LONGEST_COOKIE_SECONDS));
    // The browser comes back from the provider's logout, which is another site.
    if marker.same_site() == Some(SameSite::Strict) {
        marker.set_same_site(SameSite::Lax);
    }
    [marker.to_string()].into_iter().chain(clearing(exchange, LOGGED_IN)).collect()
}

fn clearing(exchange: &Exchange, suffix: &str) -> Option<String> {
    cookie(exchange, suffix).map(|_| transport::cookie_line(exchange, suffix, "", Some(0)))
}
