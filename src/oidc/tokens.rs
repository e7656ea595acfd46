//! A grant's tokens: how they are kept, relayed and given back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::{Client, endpoint, with_query};
use crate::host::Host;
use crate::session::grant::{Grant, Subject};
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
    /// The grant for tokens that have just come in this `answer`.
    pub(super) fn grant(&self, user: String, subject: Subject, tokens: &Tokens, answer: &Value) -> Grant {
        let seconds = answer["expires_in"].as_i64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let life = seconds.map(|seconds| seconds.saturating_mul(SECOND).clamp(2 * SECOND, TEN_YEARS));
        let until_refresh = life.map_or(HOUR, |life| life - MARGIN.min(life / 2));
        Grant {
            provider: self.provider.name.clone(),
            sealed: self.keyring.seal(&purpose(&self.provider.name, &user), tokens),
            refresh_at: tokens.refresh.as_ref().map(|_| time::now() + until_refresh),
            expires: life.map(|life| time::now() + life),
            user,
            subject,
        }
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

    /// For a session that has ended: revokes its token, and gives the address of the provider's logout
    /// if it has one. The ID token spares the user a question there, and is only `for_browser` to take.
    pub async fn log_out(&self, grant: &Grant, return_to: &str, for_browser: bool) -> Option<String> {
        let (discovery, tokens) =
            (self.discovery().await.inspect_err(|problem| problem.log()).ok()?, self.tokens(grant));
        if let Some(tokens) = tokens.as_ref().filter(|_| discovery["revocation_endpoint"].is_string()) {
            let (token, kind) =
                tokens.refresh.as_ref().map_or((&tokens.access, "access_token"), |token| (token, "refresh_token"));
            match self.post("revocation_endpoint", &[("token", token), ("token_type_hint", kind)]).await {
                Ok(answer) if answer.status().is_success() => {}
                Ok(answer) => {
                    crate::log::warn("revocation-failed", format_args!("the provider answered {}", answer.status()))
                }
                Err(problem) => problem.log(),
            }
        }
        let mut parameters =
            vec![("client_id", self.provider.client_id.as_str()), ("post_logout_redirect_uri", return_to)];
        parameters.extend(tokens.as_ref().filter(|_| for_browser).map(|tokens| ("id_token_hint", tokens.id.as_str())));
        Some(with_query(endpoint(&discovery, "end_session_endpoint").ok()?, &parameters))
    }
}

/// Tokens that are moved to another user's session don't open there.
fn purpose(provider: &str, user: &str) -> String {
    format!("tokens {provider} {user}")
}
