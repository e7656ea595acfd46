//! A visit to the provider, between the redirect and the callback.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::time::{self, MINUTE, Millis};

/// Travels as the `state`, encrypted.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    began: Millis,
    /// The nonce and PKCE's verifier are made from this.
    seed: String,
    /// The value of a cookie that the browser must still have.
    pub binding: String,
    /// The path to return to, perhaps with letters that a URL has to escape.
    pub page: String,
    #[serde(default)]
    pub purpose: Purpose,
    /// It follows one that failed, so another failure is shown and not tried again.
    #[serde(default)]
    pub is_retry: bool,
}

/// Why a browser is sent to the provider.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// To log in whoever the provider knows, with no question if it can.
    #[default]
    Login,
    /// To log in, after the provider has asked who is there.
    AskWho,
    /// To log in with a proof of who is there that is no older than this.
    Fresh(Millis),
    /// To confirm the login of the session with this handle, with no question.
    Recheck(String),
    /// To fetch, with no question, the ID token that some providers need for their logout.
    Logout,
}

impl Attempt {
    /// How long a user has at the provider.
    pub const TIME: Millis = 15 * MINUTE;

    /// Begins now.
    pub fn new(purpose: Purpose, binding: String, page: String) -> Self {
        let random = [(); 2].map(|()| uuid::Uuid::new_v4().into_bytes()).concat();
        Self {
            began: time::now(),
            seed: BASE64_URL_SAFE_NO_PAD.encode(random),
            binding,
            page,
            purpose,
            is_retry: false,
        }
    }

    /// Whether the user has taken too long.
    pub fn has_expired(&self) -> bool {
        time::now() > self.began + Self::TIME
    }

    pub(super) fn nonce(&self) -> String {
        digest(&format!("nonce {}", self.seed))
    }

    pub(super) fn verifier(&self) -> String {
        digest(&format!("verifier {}", self.seed))
    }

    pub(super) fn challenge(&self) -> String {
        digest(&self.verifier())
    }
}

fn digest(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_has_a_quarter_of_an_hour_at_the_provider() {
        for (minutes, has_expired) in [(0, false), (14, false), (16, true)] {
            let attempt = Attempt {
                began: time::now() - minutes * MINUTE,
                ..Attempt::new(Purpose::Login, "b".into(), "/".into())
            };
            assert_eq!(attempt.has_expired(), has_expired, "after {minutes} minutes");
        }
    }
}
