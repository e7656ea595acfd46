//! What the header panel shows of one request.
//!
//! A form's exchange crosses its redirect in a cookie of the shop's own. In the session it would
//! change the very headers that it shows, and the next request may go to another process.

use axum::http::HeaderMap;
use axum::http::request::Parts;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use crate::cookies;

const COOKIE: &str = "shop_trace";
/// Browsers drop a cookie of more than 4096 bytes, and escapes and Base64 both add to this.
const MAX_RECEIVED_CHARS: usize = 1200;

#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub request: String,
    pub process: String,
    /// That of the session which the request came with.
    pub handle: Option<String>,
    pub received: String,
    pub update: Option<String>,
    pub notice: Option<String>,
}

impl Exchange {
    pub fn begin(request: &Parts, handle: Option<String>, received: String, port: u16) -> Self {
        Self {
            request: format!("{} {}", request.method, request.uri.path()),
            process: format!("process {} on port {port}", std::process::id()),
            handle,
            received,
            update: None,
            notice: None,
        }
    }

    pub fn from_cookie(headers: &HeaderMap) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cookies::read(headers, COOKIE)?).ok()?).ok()
    }

    /// For when its session is over: the next person at this browser must see nothing of it.
    pub fn conceal(&mut self) {
        self.received = "Edge-Session: (not shown, since that session is over)".to_owned();
        self.update.take_if(|update| update != r#"{"logout":true}"#);
    }

    pub fn to_cookie(&self) -> String {
        let mut short = self.clone();
        if let Some((end, _)) = short.received.char_indices().nth(MAX_RECEIVED_CHARS) {
            short.received.replace_range(end.., "…");
        }
        let value = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&short).unwrap_or_default());
        cookies::line(COOKIE, value)
    }
}

pub fn spent_cookie() -> String {
    cookies::removal(COOKIE)
}
