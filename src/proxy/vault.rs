//! Keeps an origin's cookies inside the session, as a browser would keep them for it.
//!
//! A browser's own copy of such a cookie is never passed on.

use std::collections::BTreeMap;

use http::StatusCode;
use percent_encoding::percent_decode;

use super::Exchange;
use super::jar::Place;
use super::set_cookie::split_pair;
use crate::config::{Origin, Route};
use crate::header::Headers;
use crate::message;
use crate::session::Session;
use crate::session::vault::{CookieChange, KeptCookie, SameSite};
use crate::time::Millis;

/// Whether this `Set-Cookie` line, or this pair, is for the vault.
pub fn keeps(route: &Route, line: &[u8]) -> bool {
    route.vault.iter().any(|kept| kept == "*" || kept.as_bytes().eq_ignore_ascii_case(split_pair(line).0))
}

/// Whether some server might read this pair of a browser's as one of the vault's cookies.
pub fn claims(route: &Route, pair: &[u8]) -> bool {
    resembles_kept(route, split_pair(pair).0) || is_smuggled_in(route, pair)
}

/// Older parsers also start a cookie after a space or a comma.
pub fn is_smuggled_in(route: &Route, pair: &[u8]) -> bool {
    let equals_signs = pair.iter().filter(|byte| **byte == b'=').count();
    let mut before_equals = pair.split(|byte| *byte == b'=').take(equals_signs.max(1)).map(<[u8]>::trim_ascii_end);
    before_equals.any(|text| {
        let separator = text.iter().rposition(|byte| b" \t,".contains(byte));
        separator.is_some_and(|at| resembles_kept(route, &text[at..]))
    })
}

/// Servers variously decode names, ignore their case, and turn punctuation into underscores.
fn resembles_kept(route: &Route, name: &[u8]) -> bool {
    let skeleton = |name| percent_decode(name).filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    route.vault.iter().any(|kept| kept == "*" || skeleton(kept.as_bytes()).eq(skeleton(name)))
}

fn place<'a>(exchange: &'a Exchange) -> Place<'a> {
    let request = &exchange.request;
    let origin = exchange.origin();
    let opens_page = request.headers.text("sec-fetch-dest") == Some("document") && message::is_safe(&request.method);
    Place {
        origin: origin.map_or("", |origin| origin.name()),
        instances: origin.map_or(&[], Origin::instances),
        host: exchange.client.authority.host(),
        shares_id: exchange.config.cookie.domain.is_some(),
        path: exchange.at_origin(request.uri.path()),
        same_site: match request.headers.text("sec-fetch-site") {
            Some("cross-site") => opens_page.then_some(SameSite::Lax),
            _ => Some(SameSite::Strict),
        },
    }
}

/// The session's cookies by field, with the late changes that the request has shown.
fn contents(session: Option<&Session>, redeemed: &[CookieChange]) -> BTreeMap<String, KeptCookie> {
    let stored = session.into_iter().flat_map(Session::kept_cookies);
    let mut cookies: BTreeMap<_, _> = stored.map(|kept| (kept.field(), kept)).collect();
    for change in redeemed {
        cookies.remove(&change.field);
        cookies.extend(change.cookie.clone().map(|kept| (change.field.clone(), kept)));
    }
    cookies
}

/// The pairs to send with this request.
pub fn replay(exchange: &Exchange, session: Option<&Session>, redeemed: &[CookieChange], now: Millis) -> Vec<Vec<u8>> {
    if exchange.route.vault.is_empty() {
        return Vec::new();
    }
    let mut pairs = place(exchange).pairs(contents(session, redeemed).into_values(), now);
    pairs.retain(|pair| keeps(exchange.route, pair));
    pairs
}

/// What a response's lines change, beyond the `redeemed` changes.
pub fn changes(
    exchange: &Exchange,
    session: Option<&Session>,
    redeemed: &[CookieChange],
    (status, lines): (StatusCode, &[impl AsRef<[u8]>]),
    now: Millis,
) -> Vec<CookieChange> {
    if lines.is_empty() {
        return Vec::new();
    }
    let place = place(exchange);
    let before = contents(session, redeemed);
    let mut after = before.clone();
    let last = before.values().map(|kept| kept.order).max().unwrap_or(0);
    for (mut kept, order) in lines.iter().filter_map(|line| place.accept(line.as_ref(), now)).zip(last + 1..) {
        // A cookie keeps its field when the list of instances changes, so that a new value replaces the old.
        let is_same = |old: &&KeptCookie| {
            (&old.name, &old.path) == (&kept.name, &kept.path) && Origin::are_one_app(&old.origin, &kept.origin)
        };
        if let Some(old) = after.values().find(is_same) {
            kept.origin.clone_from(&old.origin);
        }
        // A cookie stored in format 1 has no hosts, so a line for any of them replaces it.
        let unscoped = KeptCookie { hosts: String::new(), ..kept.clone() }.field();
        if !kept.hosts.is_empty() && after.get(&unscoped).is_some_and(|old| old.order == 0) {
            after.remove(&unscoped);
        }
        let old = after.remove(&kept.field()).filter(|old| old.is_fresh(now) && old.order > 0);
        kept.order = old.map_or(order, |old| old.order);
        if kept.is_fresh(now) {
            after.insert(kept.field(), kept);
        }
    }

    let user_acted = !message::is_safe(&exchange.request.method) || matches!(status.as_u16(), 301..=303 | 307 | 308);
    let fields = before.keys().chain(after.keys().filter(|field| !before.contains_key(*field)));
    let change = |field: &String| {
        let follows_deliberate = redeemed.iter().any(|change| change.field == *field && change.is_deliberate);
        CookieChange {
            field: field.clone(),
            cookie: after.get(field).cloned(),
            replaces: session.and_then(|session| session.kept_cookie(field)).map(|kept| kept.value),
            is_deliberate: user_acted || follows_deliberate || !after.contains_key(field),
        }
    };
    fields.filter(|field| before.get(*field) != after.get(*field)).map(change).collect()
}
