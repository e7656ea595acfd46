//! What ties a session to a login at an OpenID Connect provider, be that the edge's or a Spring app's own.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::Session;
use super::attribute::{GRANT, SECURITY_CONTEXT};
use crate::codec::security;
use crate::time::Millis;

/// A login that the edge made at a provider, as `edge.grant` holds it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub provider: String,
    /// It counts only while this user is logged in.
    pub user: String,
    pub subject: Subject,
    /// None without a refresh token.
    pub refresh_at: Option<Millis>,
    /// That of the access token, if the provider told it.
    pub expires: Option<Millis>,
    /// The tokens, encrypted.
    pub sealed: String,
    /// When the user last proved who they are, if the provider told it.
    pub auth_time: Option<Millis>,
    /// When the provider last vouched for the login. None if it has not been asked since the edge began to keep this.
    pub confirmed_at: Option<Millis>,
    /// When the provider last failed to answer, if it has not answered since.
    pub failed_at: Option<Millis>,
    /// Tells whether the provider's roles have changed, where a Spring app has put its own in their place.
    pub roles_digest: Option<String>,
    /// Those of `provider.claims` that the provider last gave.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub claims: Map<String, Value>,
}

/// Whom an ID token or a logout token is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub iss: String,
    pub sub: Option<String>,
    /// The provider's own session.
    pub sid: Option<String>,
}

impl Subject {
    /// By a JWT's claims, whose signature this does not check.
    pub fn of_token(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
    }

    /// The digests of a session with this login.
    pub fn digests(&self) -> Vec<String> {
        let narrow = if self.sid.is_some() { self.digest("sid", &self.sid) } else { self.digest("no sid", &self.sub) };
        narrow.into_iter().chain(self.digest("sub", &self.sub)).collect()
    }

    /// A logout with these claims ends the sessions that have one of these digests: those of its `sid`,
    /// with the user's that have none, or else all the user's.
    pub fn digests_to_end(&self) -> Vec<String> {
        let by_user = self.digest(if self.sid.is_some() { "no sid" } else { "sub" }, &self.sub);
        self.digest("sid", &self.sid).into_iter().chain(by_user).collect()
    }

    fn digest(&self, kind: &str, value: &Option<String>) -> Option<String> {
        let parts = Value::from([&*self.iss, kind, value.as_deref()?].as_slice());
        Some(hex::encode(&Sha256::digest(parts.to_string())[..16]))
    }
}

impl Grant {
    /// Whether the access token has not run out.
    pub fn is_valid(&self, now: Millis) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    /// Whether the user has proved who they are within `max_age`, by the provider's word.
    pub fn is_fresh(&self, max_age: Millis, now: Millis) -> bool {
        self.auth_time.is_some_and(|at| now <= at.saturating_add(max_age))
    }

    /// Records that the provider has vouched for the login, with these roles.
    pub fn confirm(&mut self, roles: &[String], now: Millis) {
        let sorted: BTreeSet<_> = roles.iter().map(String::as_str).collect();
        self.roles_digest = Some(hex::encode(&Sha256::digest(Value::from_iter(sorted).to_string())[..16]));
        self.confirmed_at = Some(now);
        self.failed_at = None;
    }
}

impl Session {
    /// The grant of the user who is logged in.
    pub fn grant(&self) -> Option<Grant> {
        serde_json::from_str(&self.text(GRANT)?).ok().filter(|grant: &Grant| self.identity.is(&grant.user))
    }

    /// The provider whose login Spring has taken out of the session, while it left the session alive.
    pub fn logged_out_of(&self) -> Option<String> {
        if self.identity.logged_in {
            return None;
        }
        Some(serde_json::from_str::<Grant>(&self.text(GRANT)?).ok()?.provider)
    }

    /// Stores a grant in place of any other.
    pub fn set_grant(&mut self, grant: &Grant) {
        self.put_text(GRANT, &serde_json::to_string(grant).unwrap_or_default());
    }

    /// The digests by which a provider's logout finds this session.
    pub fn subject_digests(&self) -> Vec<String> {
        let springs =
            self.bytes(SECURITY_CONTEXT).and_then(|context| security::id_token(self.encoding_of(context), context));
        let subjects =
            self.grant().map(|grant| grant.subject).into_iter().chain(springs.as_deref().and_then(Subject::of_token));
        subjects.flat_map(|subject| subject.digests()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logout_reaches_its_sid_or_else_its_sub() {
        let subject = |text: &str| {
            let [iss, sub, sid] = text.split(' ').collect::<Vec<_>>()[..] else { panic!("{text}") };
            let [sub, sid] = [sub, sid].map(|value| (value != "-").then(|| value.to_owned()));
            Subject { iss: iss.into(), sub, sid }
        };
        let cases = [
            ("a ann 1", "a ann 1", true),
            ("a ann 1", "a - 1", true),
            ("a ann 1", "a ann -", true),
            ("a ann -", "a ann 2", true),
            ("a ann 1", "a ann 2", false),
            ("a ann 1", "b ann 1", false),
            ("a ann 1", "a 1 -", false),
            ("a ann -", "a - 1", false),
            ("a ann 1", "a - -", false),
        ];
        for (login, logout, ends) in cases {
            let digests = subject(login).digests();
            assert_eq!(
                subject(logout).digests_to_end().iter().any(|digest| digests.contains(digest)),
                ends,
                "{login}, {logout}"
            );
        }
    }
}
