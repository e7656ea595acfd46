//! Keeps trailers from bringing in what the core removes from a head, since it never sees them.
//!
//! A trailer passes only if `Trailer` announced it. The core drops an announcement that names a
//! header of its own; this module drops one that names any other header that it might edit.

use edge_session::config::Config;
use edge_session::header::{Headers, is_like, never_forwarded, starts_like};
use http::header::{CONNECTION, TRAILER};
use http::{HeaderMap, HeaderName};

/// Headers on cookies, caching, redirects and framing, which mean nothing after a body.
const FOR_HEADS: [&str; 16] = [
    "content-length",
    "content-location",
    "cookie",
    "edge-control",
    "expires",
    "link",
    "location",
    "refresh",
    "set-cookie",
    "surrogate-control",
    "trailer",
    "vary",
    "via",
    "www-authenticate",
    "x-litespeed-vary",
    "x-varnish-ttl",
];

/// Drops the whole announcement if it names a header that may not trail. For heads that the core has yet to see.
pub fn vet(headers: &mut HeaderMap, config: &Config) {
    let carries_id = |name: &str| config.cookie.header.as_ref().is_some_and(|ours| is_like(name, ours.as_str()));
    let is_barred = |name: &str| {
        never_forwarded(name)
            || carries_id(name)
            || FOR_HEADS.iter().any(|other| is_like(name, other))
            || name.ends_with("cache-control")
            || starts_like(name, "x-accel-")
            || headers.items(CONNECTION).any(|other| is_like(name, other))
    };
    if headers.items(TRAILER).any(|name| is_barred(&name.to_ascii_lowercase())) {
        headers.remove(TRAILER);
    }
}

/// The trailers that may follow a head which the core has passed.
pub fn announced(headers: &HeaderMap) -> Vec<HeaderName> {
    headers.items(TRAILER).filter_map(|name| name.parse().ok()).collect()
}
