//! Refreshes a session's tokens when they are due.
//!
//! A refresh token may work only once. So one request takes a lock in Redis, which also proves that
//! Redis takes writes, and it stores the new tokens before it goes on. The others wait only if they
//! need the access token and that has run out.

use super::client::{self, Client, error_code, unavailable};
use crate::host::Host;
use crate::problem::Problem;
use crate::session::grant::{Grant, Subject};
use crate::session::{Reason, Session};
use crate::store::{Loaded, Memo, Store};
use crate::time::{self, Millis, SECOND};

/// How long the holder goes on trying to store new tokens while Redis fails.
const KEEP_TRYING: Millis = 20 * SECOND;
/// Longer than discovery, the refresh and the storing together.
const LEASE: Millis = 2 * client::TIMEOUT + KEEP_TRYING + 10 * SECOND;
/// After a failure the lock stays for so long, with this text, and nobody waits for it.
const PAUSE: (Millis, &str) = (5 * SECOND, "failed");
const LOOK_EVERY: Millis = 50;

/// The session with the latest grant that could be had. None if it has ended.
pub async fn freshen<H: Host>(store: &Store<H>, mut session: Session, needs_token: bool) -> Loaded {
    let deadline = time::now() + client::TIMEOUT + SECOND;
    while let Some(grant) = session.grant().filter(is_due) {
        let Some(client) = Client::new(store, &grant.provider).ok().filter(|client| client.tokens(&grant).is_some())
        else {
            break;
        };
        let lock = Memo { kind: "refresh", name: session.handle.as_str() };
        let holds_lock = match store.claim_memo(lock, LEASE).await {
            Err(error) if error.is_refused_write() => break,
            claimed => claimed?,
        };
        let latest = if holds_lock {
            match client.refresh(&session).await {
                Ok(latest) => store.drop_memo(lock).await.map(|()| latest)?,
                Err(problem) => {
                    problem.log();
                    store.set_memo(lock, PAUSE.1, PAUSE.0).await?;
                    break;
                }
            }
        } else {
            let must_wait = needs_token && !grant.is_valid(time::now()) && time::now() < deadline;
            if !must_wait || store.memo(lock).await?.as_deref() == Some(PAUSE.1) {
                break;
            }
            H::sleep(LOOK_EVERY).await;
            store.follow(&session).await?
        };
        // Only the grant is taken over: the session may have a new id, which this request must not learn.
        match latest.and_then(|latest| latest.grant()).filter(|latest| latest.user == grant.user) {
            Some(latest) => session.set_grant(&latest),
            None => return Ok(None),
        }
        if holds_lock {
            break;
        }
    }
    Ok(Some(session.stored()))
}

/// Whether a request should refresh it.
pub fn is_due(grant: &Grant) -> bool {
    grant.refresh_at.is_some_and(|at| at <= time::now())
}

impl<H: Host> Client<'_, H> {
    /// For the lock's holder. Another may have refreshed between this request's load and its lock.
    async fn refresh(&self, seen: &Session) -> Result<Option<Session>, Problem> {
        let current = self.store.follow(seen).await?;
        let old = current
            .as_ref()
            .and_then(Session::grant)
            .filter(|grant| is_due(grant) && grant.provider == self.provider.name);
        let (Some(session), Some((mut tokens, old))) = (&current, old.and_then(|old| Some((self.tokens(&old)?, old))))
        else {
            return Ok(current);
        };
        let form = [("grant_type", "refresh_token"), ("refresh_token", tokens.refresh.as_deref().unwrap_or_default())];
        let (head, answer) = self.post("token_endpoint", &form).await?.into_parts();
        let error = error_code(answer["error"].as_str());
        if head.status.is_client_error() && error == "invalid_grant" {
            return self.end(session, &old).await;
        }
        if head.status != 200 || !answer["access_token"].is_string() {
            return Err(unavailable(format_args!("a refresh was answered {} with {error}", head.status.as_u16())));
        }
        tokens.take_from(&answer);
        if Subject::of_token(&tokens.id)
            .is_none_or(|new| (new.iss, new.sub) != (old.subject.iss.clone(), old.subject.sub.clone()))
        {
            return self.end(session, &old).await;
        }

        let new = self.grant(old.user.clone(), old.subject.clone(), &tokens, &answer);
        let give_up = time::now() + KEEP_TRYING;
        loop {
            match self.store.replace_grant(session, &old, &new).await {
                Err(_) if time::now() < give_up => H::sleep(5 * LOOK_EVERY).await,
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Ends the session, unless a new login has replaced the grant that the provider refused.
    async fn end(&self, session: &Session, refused: &Grant) -> Result<Option<Session>, Problem> {
        match self.store.follow(session).await? {
            Some(current) if current.grant().as_ref() == Some(refused) => {
                Ok(self.store.end(current, Reason::Revoked).await.map(|_| None)?)
            }
            other => Ok(other),
        }
    }
}
