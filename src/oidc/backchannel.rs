//! The provider's word that a user has logged out there, by OpenID Connect Back-Channel Logout 1.0.

use std::rc::Rc;

use futures::future::try_join_all;
use serde::Deserialize;

use super::client::Client;
use super::jwt::{self, Fault, ensure};
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::session::grant::Subject;
use crate::store::{Memo, Store};
use crate::time::{self, MINUTE, Millis, SECOND};

/// The most that the form may weigh.
pub const MAX_FORM_BYTES: usize = 32 * 1024;
const EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";
/// Longer than a login takes from its code to its session.
const TOMBSTONE_TIME: Millis = 2 * MINUTE;
/// How long a logout is tried again while Redis fails. Hosted Spin services allow a request 30 s.
const KEEP_TRYING: Millis = 25 * SECOND;

/// Ends the sessions that the form's `logout_token` names. Providers don't call twice, so this goes on trying
/// through a stall of Redis, also once the provider has stopped waiting. False if some may still live, which the
/// sweep then ends.
pub async fn log_out<H: Host>(store: &Rc<Store<H>>, provider: &str, form: &[u8]) -> Result<bool, Problem> {
    let client = Client::new(store, provider)?;
    let token = form_urlencoded::parse(form).find(|(name, _)| name == "logout_token").unwrap_or_default().1;
    let give_up = time::now() + KEEP_TRYING;
    loop {
        match client.end_sessions(&token).await {
            Err(problem) if problem.kind == Kind::StoreUnavailable && time::now() < give_up => {
                H::sleep(SECOND / 2).await
            }
            outcome => return outcome,
        }
    }
}

impl<H: Host> Client<'_, H> {
    async fn end_sessions(&self, token: &str) -> Result<bool, Problem> {
        let checked = self.verify(token, &self.provider.client_ids().collect::<Vec<_>>()).await?.and_then(|claims| {
            ensure("events", claims["events"][EVENT].is_object())?;
            ensure("nonce", claims.get("nonce").is_none())?;
            let digests = Subject::deserialize(&claims).map(|subject| subject.digests_to_end()).unwrap_or_default();
            ensure("sid or sub", !digests.is_empty())?;
            Ok((
                digests,
                claims["jti"]
                    .as_str()
                    .map(|id| format!("{} {id}", self.provider.rules.issuer))
                    .ok_or(Fault::Claim("jti"))?,
            ))
        });
        let (digests, id) =
            checked.map_err(|fault| Kind::BadRequest.because(format_args!("the logout token is refused: {fault}")))?;

        // It counts as used only once it has worked, so that the provider can try again after a failure.
        let used = Memo { kind: "logout", name: &id };
        if self.store.memos().get(used).await?.is_some() {
            return Err(Kind::BadRequest.because("the logout token has been used before"));
        }
        let master = self.store.servers().starting_master().await?;
        let mut finished = true;
        for digest in &digests {
            self.store.memos().set(tombstone(digest), "", TOMBSTONE_TIME).await?;
            finished &= self.store.revocations().end_subject(digest).await?;
        }
        self.store.servers().confirm_replicated(master).await?;
        self.store.memos().set(used, "", jwt::MAX_AGE + 2 * jwt::MAX_SKEW).await?;
        Ok(finished)
    }

    /// Whether a logout for a session with these digests has come since then. It may have missed one that was just being made.
    pub async fn has_logged_out_since(&self, since: Millis, digests: &[String]) -> Result<bool, Problem> {
        let memos = self.store.memos();
        // A tombstone's age comes from Redis, since the replica that wrote it may have another time.
        let times_left = try_join_all(digests.iter().map(|digest| memos.time_left(tombstone(digest)))).await?;
        Ok(times_left.into_iter().flatten().any(|left| time::now() - (TOMBSTONE_TIME - left) >= since))
    }
}

fn tombstone(digest: &str) -> Memo<'_> {
    Memo { kind: "logged-out", name: digest }
}
