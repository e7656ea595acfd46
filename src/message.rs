//! Requests' heads and the edge's own replies, in the `http` crate's types.

use http::header::{CACHE_CONTROL, CONTENT_TYPE, IntoHeaderName, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode};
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

/// The first query parameter of this name, decoded.
pub fn query(head: &Head, name: &str) -> Option<String> {
    let found = form_urlencoded::parse(head.uri.query()?.as_bytes()).find(|(key, _)| key == name);
    found.map(|(_, value)| value.into_owned())
}

/// Whether the method promises to change nothing.
pub fn is_safe(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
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
