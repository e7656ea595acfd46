//! The shop's own cookies. The session's is the edge's business.

use axum::http::HeaderMap;
use cookie::{Cookie, SameSite};

pub fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    let line = String::from_utf8_lossy(headers.get("cookie")?.as_bytes());
    Cookie::split_parse(line).flatten().find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}

pub fn line(name: &str, value: String) -> String {
    Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax).to_string()
}

pub fn removal(name: &str) -> String {
    Cookie::build(name).path("/").removal().to_string()
}
