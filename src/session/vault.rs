//! The origins' cookies that a session keeps, and what they mean for its id and its lifetime.
//!
//! - The edge can't tell which cookie is a login, so each new value changes the session's id.
//! - The old id goes on seeing the old state until the browser has shown the new id, because the
//!   answer that carried the new one may have been lost.
//! - A cookie that outlives the browser makes a session without a login *lasting*: the id outlives
//!   the browser too, and the other kept cookies lapse when the session would have.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Session;
use super::attribute::{LASTING, VAULT};
use crate::config::SessionConfig;
use crate::time::{Millis, SECOND};

/// How long requests that were sent with the old id may still arrive after the new id was given.
pub const STRAGGLERS_FOR: Millis = 10 * SECOND;

/// One cookie, as it is stored in an attribute of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptCookie {
    /// The base URL of the origin that set it, which alone gets it back.
    pub origin: String,
    pub name: String,
    pub value: String,
    pub path: String,
    /// None for one that ends with the browser.
    pub expires: Option<Millis>,
    /// `.example.com` for that domain and those under it, `example.com` for one host, or empty for all.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hosts: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_site: Option<SameSite>,
    /// Counts up from 1 as cookies are first set. Format 1 has none, and did not record `hosts`.
    #[serde(default)]
    pub order: u64,
    /// The line was not UTF-8, so each character of the texts above stands for one byte.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub latin1: bool,
}

/// The values of `SameSite` that restrict a cookie, the milder first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SameSite {
    Lax,
    Strict,
}

impl KeptCookie {
    /// Whether it has not expired.
    pub fn is_fresh(&self, now: Millis) -> bool {
        self.expires.is_none_or(|expires| expires > now)
    }

    /// The hash field, which is the same for two cookies if a browser would replace one by the other.
    pub fn field(&self) -> String {
        let hosts = Some(&self.hosts).filter(|hosts| !hosts.is_empty());
        let parts: Vec<_> = [&self.origin, &self.name, &self.path].into_iter().chain(hosts).cloned().collect();
        VAULT.to_owned() + &hex::encode(&Sha256::digest(parts.join("\n"))[..12])
    }
}

/// One cookie set or deleted by an origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CookieChange {
    pub field: String,
    /// None deletes it.
    pub cookie: Option<KeptCookie>,
    /// The value that the session had for it when the request began.
    pub replaces: Option<String>,
    /// The user did something, such as sending a form, so the change must not be dropped.
    pub is_deliberate: bool,
}

impl CookieChange {
    /// Whether the change still makes sense in a session that has moved on. A mere renewal gives way
    /// to another one, and nothing brings back a cookie that a logout has deleted.
    pub fn still_applies(&self, session: &Session) -> bool {
        let stored = session.kept_cookie(&self.field).map(|kept| kept.value);
        stored == self.replaces || (self.is_deliberate && stored.is_some())
    }

    /// Whether it might be a login, a logout or a "remember me", and not only a later expiry.
    pub fn is_news(&self, session: &Session) -> bool {
        let essence = |kept: &KeptCookie| (kept.value.clone(), kept.expires.is_some());
        self.cookie.as_ref().map(essence) != session.kept_cookie(&self.field).as_ref().map(essence)
    }
}

impl Session {
    /// The stored form of the kept cookies, by field.
    pub fn vault(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.fields.iter().filter(|(field, _)| field.starts_with(VAULT))
    }

    /// The cookie in that field, expired or not.
    pub fn kept_cookie(&self, field: &str) -> Option<KeptCookie> {
        serde_json::from_str(&self.text(field)?).ok()
    }

    /// Every cookie, expired or not.
    pub fn kept_cookies(&self) -> impl Iterator<Item = KeptCookie> {
        self.vault().filter_map(|(field, _)| self.kept_cookie(field))
    }

    /// Sets or deletes one cookie.
    pub fn keep_cookie(&mut self, change: &CookieChange) {
        match change.cookie.as_ref().and_then(|kept| serde_json::to_string(kept).ok()) {
            Some(text) => self.put_text(&change.field, &text),
            None => self.put(&change.field, None),
        }
    }

    /// Deletes the cookies that `unwanted` picks.
    pub fn drop_cookies(&mut self, unwanted: impl Fn(&KeptCookie) -> bool) {
        for kept in self.kept_cookies().filter(unwanted).collect::<Vec<_>>() {
            self.put(&kept.field(), None);
        }
    }

    /// For a lasting session, the idle limit that it would have otherwise.
    pub fn ordinary_idle_limit(&self) -> Option<Millis> {
        self.text(LASTING)?.parse().ok()
    }

    /// Makes the session last as long as its longest-lived cookie, up to `remember_timeout`. A login
    /// is left alone: some app's preference cookie must not prolong it. Lasting can begin or end
    /// only when the browser `gets_id` anew, since the id's cookie must say so.
    pub(super) fn fit_lifetime_to_cookies(&mut self, gets_id: bool, now: Millis, config: &SessionConfig) {
        let may_last = !self.identity.logged_in && self.remembered_for().is_none();
        let longest = if may_last { self.kept_cookies().filter_map(|kept| kept.expires).max() } else { None };
        let ordinary = match (longest, self.ordinary_idle_limit()) {
            (None, _) if gets_id => return self.stop_lasting(),
            (_, Some(ordinary)) => ordinary,
            (Some(_), None) if gets_id && self.interval > 0 => Millis::from(self.interval) * SECOND,
            (_, None) => return,
        };
        let needed = longest.map_or(0, |expires| expires.saturating_sub(now).saturating_add(SECOND));
        self.put_text(LASTING, &ordinary.to_string());
        self.set_idle_limit(needed.min(config.remember_timeout).max(ordinary));
    }

    /// Gives a lasting session its ordinary idle limit back.
    pub(super) fn stop_lasting(&mut self) {
        if let Some(ordinary) = self.ordinary_idle_limit() {
            self.put(LASTING, None);
            self.set_idle_limit(ordinary);
        }
    }
}
