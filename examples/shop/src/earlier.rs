//! Remembers the browser's last session in a cookie of the shop's own, so that a page can say why
//! a cart or a login is gone. A handle opens nothing, so the cookie is no credential.

use axum::http::HeaderMap;

use crate::cookies;

const COOKIE: &str = "shop_earlier";

pub struct Earlier {
    pub handle: String,
    /// It had a cart or a login.
    pub mattered: bool,
}

impl Earlier {
    pub fn from_cookie(headers: &HeaderMap) -> Option<Self> {
        let value = cookies::read(headers, COOKIE)?;
        let (handle, mattered) = value.split_once('.')?;
        Some(Self { handle: handle.to_owned(), mattered: mattered.parse().ok()? })
    }

    pub fn to_cookie(&self) -> String {
        cookies::line(COOKIE, format!("{}.{}", self.handle, self.mattered))
    }
}

pub fn removal() -> String {
    cookies::removal(COOKIE)
}

/// For the `reason` of the session's ending event, if that has come.
pub fn notice(reason: Option<&str>) -> &'static str {
    match reason {
        Some("idle" | "lifetime") => "Your session timed out, so your cart and your login are gone.",
        Some("revoked" | "evicted") => {
            "Your session was ended from another device or by the shop, with its cart and its login."
        }
        Some("replaced") => "You logged in under another name. The other name’s cart has gone back on the shelf.",
        Some("logout") => "You logged out, so your cart is gone.",
        _ => "Your earlier session has ended or was cut off, so your cart and your login are gone.",
    }
}
