//! Trades a callback's code for tokens. Any stranger can begin a login and invent a code, so:
//!
//! - An attempt reaches the provider once. A provider that sees a code twice also revokes its tokens.
//! - Refused attempts share a fixed number of keys in Redis, so that strangers can't fill it.
//! - After an outage or a 429, no code is traded for a moment. The attempt may then be repeated.

use serde_json::Value;

use super::Attempt;
use super::call::{error_code, unavailable};
use super::client::Client;
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::store::Memo;
use crate::time::{Millis, SECOND};

/// This many characters of an attempt's nonce choose one of 4,096 keys.
const SLOT_CHARS: usize = 2;
/// As long as `Retry-After` says.
const PAUSE: Millis = SECOND;

impl<H: Host> Client<'_, H> {
    /// The token endpoint's answer.
    pub(super) async fn redeem(&self, attempt: &Attempt, code: &str, callback: &str) -> Result<Value, Problem> {
        let memos = self.store.memos();
        let nonce = attempt.nonce();
        let spent = Memo { kind: "state", name: &nonce };
        let refused = Memo { kind: "refused", name: nonce.get(..SLOT_CHARS).unwrap_or_default() };
        let pause = Memo { kind: "provider", name: &format!("pause {}", self.provider.name) };
        if let Some(cause) = memos.get(pause).await? {
            return Err(unavailable(cause));
        }
        let used_before = || Kind::BadLogin.because("this login has been finished already");
        if !memos.claim(spent, Attempt::TIME).await? {
            return Err(used_before());
        }
        if memos.get(refused).await?.as_ref() == Some(&nonce) {
            memos.remove(spent).await?;
            return Err(used_before());
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", &attempt.verifier()),
        ];
        let (problem, is_outage) = match self.post("token_endpoint", &form).await {
            Ok(answer) if answer.status() == 200 && answer.body()["access_token"].is_string() => {
                return Ok(answer.into_body());
            }
            Ok(answer) => {
                let status = answer.status().as_u16();
                let problem = match error_code(answer.body()["error"].as_str()) {
                    "invalid_grant" => Kind::BadLogin.because("the provider refused the code"),
                    error => unavailable(format_args!("the token endpoint answered {status} with {error}")),
                };
                // An odd code may cause a 500, and must not pause the logins of others.
                (problem, matches!(status, 429 | 502..=504))
            }
            Err(problem) => (problem, true),
        };
        if is_outage {
            memos.set(pause, &problem.detail, PAUSE).await?;
        } else {
            memos.set(refused, &nonce, Attempt::TIME).await?;
        }
        memos.remove(spent).await?;
        Err(problem)
    }
}
