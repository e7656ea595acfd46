//! Trades a callback's code for tokens. Any stranger can begin a login and invent a code, so:
//!
//! - An attempt reaches the provider once. A provider that sees a code twice also revokes its tokens.
//! - Only a fixed number of refused attempts keep their mark in Redis, so that strangers can't fill it.
//! - After an outage or a 429, no code is traded for a moment. The attempt may then be repeated.

use futures::future::join;
use serde_json::Value;

use super::Attempt;
use super::call::{error_code, unavailable};
use super::client::Client;
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::store::Memo;
use crate::time::{Millis, SECOND};

/// This many characters of an attempt's nonce choose one of 4,096 slots for refused attempts.
const SLOT_CHARS: usize = 2;
/// As long as `Retry-After` says.
const PAUSE: Millis = SECOND;

impl<H: Host> Client<'_, H> {
    /// Marks the attempt as spent, in one round trip. The caller goes on to [`Self::redeem`] or [`Self::release`].
    pub(super) async fn reserve(&self, attempt: &Attempt) -> Result<(), Problem> {
        let (memos, nonce, pause) = (self.store.memos(), attempt.nonce(), self.pause_name());
        let (is_first, pause) = join(memos.claim(spent(&nonce), Attempt::TIME), memos.get(paused(&pause))).await;
        let problem = pause.map_or_else(|error| Some(error.into()), |cause| cause.map(unavailable));
        match (is_first?, problem) {
            (true, None) => Ok(()),
            (true, Some(problem)) => self.release(attempt).await.and(Err(problem)),
            (false, Some(problem)) => Err(problem),
            (false, None) => Err(Kind::BadLogin.because("this login has been finished already")),
        }
    }

    /// Takes the mark off an attempt that has given no tokens.
    pub(super) async fn release(&self, attempt: &Attempt) -> Result<(), Problem> {
        Ok(self.store.memos().remove(spent(&attempt.nonce())).await?)
    }

    /// The token endpoint's answer, for an attempt that has been reserved.
    pub(super) async fn redeem(&self, attempt: &Attempt, code: &str, callback: &str) -> Result<Value, Problem> {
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
            self.store.memos().set(paused(&self.pause_name()), &problem.detail, PAUSE).await?;
            self.release(attempt).await?;
        } else {
            self.take_slot(attempt).await?;
        }
        Err(problem)
    }

    /// A refused attempt keeps its mark, and takes it off the one that had the slot before.
    async fn take_slot(&self, attempt: &Attempt) -> Result<(), Problem> {
        let (memos, nonce) = (self.store.memos(), attempt.nonce());
        match memos.swap(refused(&nonce), &nonce, Attempt::TIME).await? {
            // A call whose reply was lost is sent again, and then finds its own text.
            Some(before) if before != nonce => Ok(memos.remove(spent(&before)).await?),
            _ => Ok(()),
        }
    }

    fn pause_name(&self) -> String {
        format!("pause {}", self.provider.name)
    }
}

fn spent(nonce: &str) -> Memo<'_> {
    Memo { kind: "state", name: nonce }
}

fn refused(nonce: &str) -> Memo<'_> {
    Memo { kind: "refused", name: nonce.get(..SLOT_CHARS).unwrap_or_default() }
}

fn paused(name: &str) -> Memo<'_> {
    Memo { kind: "provider", name }
}
