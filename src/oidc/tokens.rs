//! A grant's tokens: how they are kept and relayed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::Client;
use crate::host::Host;
use crate::session::grant::Grant;
use crate::time::{self, HOUR, Millis, SECOND, TEN_YEARS};
use crate::warn_once;

/// A token is refreshed this long before it runs out, or at half of its life.
const MARGIN: Millis = 30 * SECOND;

/// What a grant keeps encrypted.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub id: String,
}

impl Tokens {
    /// Takes those that a token endpoint's answer has. That of a refresh may lack some.
    pub fn take_from(&mut self, answer: &Value) {
        let token = |name: &str| answer[name].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
        self.access = token("access_token").unwrap_or_default();
        self.refresh = token("refresh_token").or(self.refresh.take());
        self.id = token("id_token").unwrap_or(std::mem::take(&mut self.id));
    }
}

impl<H: Host> Client<'_, H> {
    /// Puts into the grant the tokens that have just come in this `answer`.
    pub(super) fn keep_tokens(&self, grant: &mut Grant, tokens: &Tokens, answer: &Value) {
        let seconds = answer["expires_in"].as_i64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let life = seconds.map(|seconds| seconds.saturating_mul(SECOND).clamp(2 * SECOND, TEN_YEARS));
        let until_refresh = life.map_or(HOUR, |life| life - MARGIN.min(life / 2));
        grant.sealed = self.keyring.seal(&purpose(&grant.provider, &grant.user), tokens);
        grant.refresh_at = tokens.refresh.as_ref().map(|_| time::now() + until_refresh);
        grant.expires = life.map(|life| time::now() + life);
    }

    pub(super) fn tokens(&self, grant: &Grant) -> Option<Tokens> {
        let tokens = self.keyring.open(&purpose(&grant.provider, &grant.user), &grant.sealed);
        if tokens.is_none() {
            warn_once!(
                "tokens-unreadable",
                "no key in encryption_key opens a session's tokens, so they are neither refreshed nor relayed"
            );
        }
        tokens
    }

    /// The access token, valid or not. None if no key opens it.
    pub fn access_token(&self, grant: &Grant) -> Option<String> {
        self.tokens(grant).map(|tokens| tokens.access)
    }
}

/// Tokens that are moved to another user's session don't open there.
fn purpose(provider: &str, user: &str) -> String {
    format!("tokens {provider} {user}")
}
