//! The binding of a session to a key that only its browser has, for Device Bound Session Credentials.
//!
//! - A login makes an *offer*: a secret in the hash. Once the browser has registered a key, the session is *bound*.
//! - A binding lasts as long as its session. No later login, change of user or change of id replaces it.
//! - The short cookie and the challenges are each a time with its MAC under that secret. So checking a cookie needs
//!   nothing but the hash, and a stranger who asks for a challenge changes nothing.
//! - A challenge's MAC also covers the number of proofs accepted so far, so each is good for one.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::attribute::BINDING;
use super::{Handle, Session};
use crate::time::{MINUTE, Millis};

/// How long a short cookie counts, and so how long a copy of all the cookies does.
pub const COOKIE_LIFETIME: Millis = 10 * MINUTE;
/// Long enough for a slow security chip, and for edges whose clocks differ.
const CHALLENGE_LIFETIME: Millis = 2 * MINUTE;

/// What `edge.binding` holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    /// The session's handle at the time of the offer, by which the browser knows this binding.
    pub handle: String,
    secret: String,
    pub offered_at: Millis,
    /// The public key as a JWK's text. None while this is an offer.
    pub key: Option<String>,
    proofs: u64,
}

/// What a short cookie is worth. The better is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Validity {
    Forged,
    Expired,
    Valid,
}

impl Binding {
    /// A short cookie's value.
    pub fn cookie(&self, now: Millis) -> String {
        self.token("cookie", now)
    }

    /// Whether [`Self::cookie`] gave this value, and lately enough.
    pub fn check_cookie(&self, value: &str, now: Millis) -> Validity {
        self.check("cookie", value, COOKIE_LIFETIME, now)
    }

    /// What the browser must sign next. It starts with the handle, since a proof may come with no cookie.
    pub fn challenge(&self, now: Millis) -> String {
        [&self.handle, ".", &self.token(&self.next_proof(), now)].concat()
    }

    /// The handle that a challenge claims to be for.
    pub fn handle_in(challenge: &str) -> Option<Handle> {
        Handle::parse(challenge.split('.').next()?)
    }

    /// The binding after a proof by `key` of this challenge. None if the challenge is wrong, old or spent, or if
    /// another key has been registered.
    pub fn after_proof(&self, key: &str, challenge: &str, now: Millis) -> Option<Self> {
        let token = challenge.strip_prefix(&self.handle)?.strip_prefix('.')?;
        let counts = self.check(&self.next_proof(), token, CHALLENGE_LIFETIME, now) == Validity::Valid
            && self.key.as_ref().is_none_or(|registered| registered == key);
        counts.then(|| Self { key: Some(key.to_owned()), proofs: self.proofs.wrapping_add(1), ..self.clone() })
    }

    fn next_proof(&self) -> String {
        format!("proof {}", self.proofs)
    }

    fn token(&self, purpose: &str, now: Millis) -> String {
        let issued = now.to_string();
        let mac = self.mac(purpose, &issued).map(|mac| BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes()));
        [issued, mac.unwrap_or_default()].join(".")
    }

    fn check(&self, purpose: &str, token: &str, lifetime: Millis, now: Millis) -> Validity {
        let issued = || {
            let (issued, mac) = token.split_once('.')?;
            self.mac(purpose, issued)?.verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(mac).ok()?).ok()?;
            issued.parse::<Millis>().ok()
        };
        match issued() {
            None => Validity::Forged,
            Some(issued) if now.saturating_sub(issued) < lifetime => Validity::Valid,
            Some(_) => Validity::Expired,
        }
    }

    fn mac(&self, purpose: &str, issued: &str) -> Option<Hmac<Sha256>> {
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes()).ok()?;
        Some(mac.chain_update(purpose).chain_update(".").chain_update(issued))
    }
}

impl Session {
    /// Its binding, or the offer of one.
    pub fn binding(&self) -> Option<Binding> {
        serde_json::from_str(&self.text(BINDING)?).ok()
    }

    /// Whether a browser has registered a key for it.
    pub fn is_bound(&self) -> bool {
        self.binding().is_some_and(|binding| binding.key.is_some())
    }

    /// Stores the binding.
    pub fn set_binding(&mut self, binding: &Binding) {
        self.put_text(BINDING, &serde_json::to_string(binding).unwrap_or_default());
    }

    /// For a login, unless the session is bound. An earlier offer keeps its secret, since the answers to a double click
    /// may reach the browser in either order.
    pub fn offer_binding(&mut self, secret: impl FnOnce() -> String, now: Millis) {
        let offer = match self.binding() {
            Some(Binding { key: Some(_), .. }) => return,
            Some(offer) => Binding { offered_at: now, ..offer },
            None => {
                Binding { handle: self.handle.as_str().into(), secret: secret(), offered_at: now, key: None, proofs: 0 }
            }
        };
        self.set_binding(&offer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(secret: &str) -> Binding {
        Binding { handle: "0".repeat(32), secret: secret.into(), offered_at: 0, key: None, proofs: 0 }
    }

    #[test]
    fn a_cookie_counts_for_ten_minutes_and_only_as_it_was_given() {
        let binding = offer("a");
        let cookie = binding.cookie(1000);
        let cases = [
            (cookie.clone(), 1000 + 599_999, Validity::Valid),
            (cookie.clone(), 1000 + 600_000, Validity::Expired),
            (cookie.replacen("1000", "9000", 1), 1000, Validity::Forged),
            (cookie[..cookie.len() - 3].into(), 1000, Validity::Forged),
            (offer("b").cookie(1000), 1000, Validity::Forged),
            // Anyone can get a challenge.
            (binding.challenge(1000)[33..].into(), 1000, Validity::Forged),
            ("1000.".into(), 1000, Validity::Forged),
        ];
        for (value, now, expected) in cases {
            assert_eq!(binding.check_cookie(&value, now), expected, "{value}");
        }
    }

    #[test]
    fn a_challenge_counts_once_for_two_minutes_and_for_the_first_key() {
        let offer = offer("a");
        let first = offer.challenge(0);
        assert!(offer.after_proof("own", &first, 120_000).is_none());
        assert!(offer.after_proof("own", &format!("{}.{}", offer.handle, offer.cookie(0)), 0).is_none());
        let bound = offer.after_proof("own", &first, 119_999).expect("a registration");
        assert!(bound.after_proof("own", &first, 0).is_none());
        assert!(bound.after_proof("other", &bound.challenge(0), 0).is_none());
        assert!(bound.after_proof("own", &bound.challenge(0), 0).is_some());
    }
}
