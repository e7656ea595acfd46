//! Requests' heads and the edge's own replies, in the `http` crate's types.

use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, IntoHeaderName, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use crate::header::Headers;

/// A request without its body, which stays with the host.
pub type Head = http::request::Parts;

/// A response that the edge makes itself. No cache keeps one.
pub type Reply = http::Response<Vec<u8>>;

/// The raw path and query.
pub fn target(head: &Head) -> &str {
    head.uri.path_and_query().map_or("/", |target| target.as_str())
}

/// A path that no browser reads as another host, as they do `//host` and `/\host`. They also skip
/// tabs and line breaks.
pub fn on_this_host(target: &str) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'\\');
    format!("/{}", utf8_percent_encode(target.trim_start_matches('/'), ESCAPED))
}

/// The first query parameter of this name, decoded.
pub fn query(head: &Head, name: &str) -> Option<String> {
    let found = form_urlencoded::parse(head.uri.query()?.as_bytes()).find(|(key, _)| key == name);
    found.map(|(_, value)| value.into_owned())
}

/// Whether the method promises to change nothing.
pub fn is_safe(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
}

/// Whether a person will see the answer as a page. A service worker that passes a navigation on
/// changes its mode to `same-origin`, and over plain HTTP browsers tell no mode.
pub fn is_navigation(head: &Head) -> bool {
    match head.headers.text("sec-fetch-mode") {
        Some("navigate") => true,
        Some("same-origin") | None => head.headers.items(ACCEPT).any(|kind| kind.starts_with("text/html")),
        Some(_) => false,
    }
}

/// Whether it is a navigation that can be sent elsewhere and back with nothing lost.
pub fn is_page(head: &Head) -> bool {
    is_navigation(head) && matches!(head.method, Method::GET | Method::HEAD)
}

/// A redirect.
pub fn redirect(status: StatusCode, location: impl Into<Vec<u8>>) -> Reply {
    empty(status).with(LOCATION, location)
}

/// A reply with no body.
pub fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::default().with(CACHE_CONTROL, "no-store");
    *reply.status_mut() = status;
    reply
}

/// A reply whose type no browser may guess at.
pub fn reply(status: StatusCode, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    empty(status).with(CONTENT_TYPE, content_type).with(X_CONTENT_TYPE_OPTIONS, "nosniff").map(|_| body.into())
}

/// A 200 with this JSON.
pub fn json(value: &Value) -> Reply {
    reply(StatusCode::OK, "application/json", value.to_string())
}

/// Adds headers to a reply in one expression.
pub trait With {
    /// The reply with this header, in place of any of that name.
    fn with(self, name: impl IntoHeaderName, value: impl Into<Vec<u8>>) -> Self;
}

impl With for Reply {
    fn with(mut self, name: impl IntoHeaderName, value: impl Into<Vec<u8>>) -> Self {
        self.headers_mut().set(name, value);
        self
    }
}
