//! Keeps a response that depends on one session out of the caches that serve others.
//!
//! - With a session, a response is `private` unless its origin said `public` or `s-maxage`. RFC 9111
//!   has the same rule for `Authorization`.
//! - An app behind a guard, a vault or a user header may not know that it answers for one user, so
//!   there its word does not count.
//! - Behind a login, the browser keeps no page, and asks again for anything else that has no lifetime.
//! - A response that sets one of the edge's cookies is never stored.

use http::HeaderMap;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, EXPIRES, VARY};

use super::visitor::Absence;
use super::{Exchange, Visitor};
use crate::header::{Headers, is_ours, starts_like};
use crate::message;

/// Applies the first three rules, and makes `Vary` name what a cache can see.
pub fn restrict(exchange: &Exchange, visitor: &Visitor, headers: &mut HeaderMap) {
    let route = exchange.route;
    let has_session = visitor.session.is_some() || visitor.had_session || visitor.absence == Absence::Unavailable;
    let mut varies = route.is_personal();
    if (has_session || visitor.caller.is_some()) && !route.origin_decides_caching {
        let directives: Vec<_> = headers.lines(CACHE_CONTROL).flat_map(directives).collect();
        let says = |name: &str| directives.iter().any(|directive| is_named(directive, name));
        if route.is_personal() || says("private") || !(says("public") || says("s-maxage")) {
            // `private="Set-Cookie"` would keep only that header from a shared cache.
            let is_replaced =
                |directive: &[u8]| ["public", "s-maxage", "private"].iter().any(|n| is_named(directive, n));
            let others = directives.iter().copied().filter(|directive| !is_replaced(directive));
            let mut private: Vec<_> = [b"private".as_slice()].into_iter().chain(others).collect();
            let is_bare = |name: &[u8]| private.iter().any(|directive| directive.eq_ignore_ascii_case(name));
            if route.require_login && is_page(exchange, headers) {
                private = vec![b"private", b"no-store"];
            } else if route.require_login
                && !(says("max-age") || headers.contains_key(EXPIRES) || is_bare(b"no-store") || is_bare(b"no-cache"))
            {
                private.push(b"no-cache");
            }
            let private = private.join(b", ".as_slice());
            headers.remove_where(is_for_shared_caches);
            headers.set(CACHE_CONTROL, private);
            // The browser's own cache must not show one user's page to the next.
            varies = true;
        }
    }
    translate_vary(exchange, varies && !route.origin_decides_caching, headers);
}

/// A script may fetch a page too, and the browser would then show that copy for a navigation.
fn is_page(exchange: &Exchange, headers: &HeaderMap) -> bool {
    let is_html = |kind: &str| ["text/html", "application/xhtml"].iter().any(|html| starts_like(kind, html));
    message::is_navigation(&exchange.request) || headers.text(CONTENT_TYPE).is_some_and(is_html)
}

/// Applies the last rule.
pub fn forbid(headers: &mut HeaderMap) {
    headers.remove_where(is_for_shared_caches);
    headers.remove(EXPIRES);
    headers.set(CACHE_CONTROL, "private, no-store");
}

/// The headers with which an origin can tell a CDN or nginx to disregard `Cache-Control`.
fn is_for_shared_caches(name: &str) -> bool {
    let others = ["surrogate-control", "edge-control", "x-accel-expires", "x-litespeed-vary", "x-varnish-ttl"];
    name.ends_with("-cache-control") || others.contains(&name)
}

/// Splits at the commas that are outside quotes.
fn directives(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let is_separator = move |byte: &u8| {
        is_quoted ^= *byte == b'"';
        *byte == b',' && !is_quoted
    };
    line.split(is_separator).map(<[u8]>::trim_ascii).filter(|directive| !directive.is_empty())
}

fn is_named(directive: &[u8], name: &str) -> bool {
    super::set_cookie::split_pair(directive).0.eq_ignore_ascii_case(name.as_bytes())
}

/// A cache sees the cookie, not the headers that the edge makes of it.
fn translate_vary(exchange: &Exchange, varies: bool, headers: &mut HeaderMap) {
    let is_derived = |name: &str| {
        is_ours(name) || exchange.route.user_headers().any(|ours| ours.as_str().eq_ignore_ascii_case(name))
    };
    if (varies || headers.items(VARY).any(is_derived)) && !headers.items(VARY).any(|name| name == "*") {
        let cookie = &exchange.config.cookie;
        let carriers = cookie.header.iter().map(|name| name.as_str()).chain(cookie.has_cookie().then_some("Cookie"));
        let ours: Vec<_> = carriers.chain((!exchange.route.bearer.is_empty()).then_some("Authorization")).collect();
        let is_other = |name: &&str| !is_derived(name) && !ours.iter().any(|ours| name.eq_ignore_ascii_case(ours));
        let vary = headers.items(VARY).filter(is_other).chain(ours.iter().copied()).collect::<Vec<_>>().join(", ");
        headers.set(VARY, vary);
    }
}
