//! Checks a login with its provider again, once however many requests and replicas want that.
//!
//! A refresh token may work only once. So one request takes a lease in Redis, which also proves that Redis takes
//! writes, and starts the check as a task of its own. [`Urgency`] says which requests wait for it.

use std::rc::Rc;

use futures::channel::oneshot;

use super::call::{SHORT_WAIT, TIMEOUT};
use super::client::Client;
use super::lease::{Claim, Lease, Right};
use super::verdict::{Lost, Refresh, Verdict};
use crate::host::Host;
use crate::problem::Problem;
use crate::session::grant::Grant;
use crate::session::recheck::Urgency;
use crate::session::{Reason, Session};
use crate::store::{self, Loaded, Memo, Store};
use crate::time::{self, Millis, SECOND};
use crate::{log, runtime};

/// How long the holder goes on trying to store new tokens while Redis fails.
const KEEP_TRYING: Millis = 20 * SECOND;
/// Longer than discovery, the refresh and the storing of its tokens together.
const LEASE: Millis = 2 * TIMEOUT + KEEP_TRYING + 10 * SECOND;
const LOOK_EVERY: Millis = 50;

fn lease<'a, H: Host>(store: &'a Store<H>, session: &'a Session) -> Lease<'a, H> {
    Lease { store, memo: Memo { kind: "refresh", name: session.handle.as_str() }, length: LEASE }
}

/// Has the session's grant checked, and waits for as long as the request may. Gives the session with the latest
/// login that could be had, or None if that has ended.
pub async fn freshen<H: Host>(store: &Rc<Store<H>>, session: &Session, grant: &Grant, urgency: Urgency) -> Loaded {
    let mut task = None;
    // Requests that come together wait together, and those that come while the provider hangs don't.
    let short_wait = match lease(store, session).claim().await? {
        Claim::Ours(right) => {
            let wait = if right.is_immediate() { SHORT_WAIT } else { 0 };
            task = Some(spawn_check(store, session, grant, right));
            wait
        }
        Claim::Held(held_for) => SHORT_WAIT - held_for,
    };
    let wait = match urgency {
        Urgency::Due => return Ok(Some(session.clone())),
        Urgency::Overdue => short_wait,
        Urgency::NeedsToken => TIMEOUT + SECOND,
    };
    match task {
        Some(task) => drop(runtime::within::<H, _>(wait, task).await),
        None => await_release(store, session, grant, time::now() + wait).await?,
    }
    let latest = store.sessions().follow(session).await?.filter(|latest| latest.identity.is(&grant.user));
    // The session may have a new id by now, which this request must not learn.
    Ok(latest.map(|latest| {
        let mut seen = session.clone();
        seen.take_login_from(&latest);
        seen
    }))
}

/// Checks the session's grant, unless another is doing so. For work that no request waits for.
pub async fn check<H: Host>(store: &Rc<Store<H>>, session: &Session, grant: &Grant) {
    match lease(store, session).claim().await {
        Ok(Claim::Ours(right)) => check_leased(store, session, grant, right).await,
        Ok(Claim::Held(_)) => {}
        Err(error) => error.log(),
    }
}

/// Waits for another's check, and makes it if that other is gone.
async fn await_release<H: Host>(
    store: &Rc<Store<H>>,
    session: &Session,
    grant: &Grant,
    deadline: Millis,
) -> Result<(), store::Error> {
    let lease = lease(store, session);
    let mut claim_at = time::now() + SECOND;
    while time::now() < deadline && store.memos().get(lease.memo).await?.is_some() {
        H::sleep(LOOK_EVERY).await;
        if time::now() >= claim_at {
            claim_at += SECOND;
            if let Claim::Ours(right) = lease.claim().await? {
                drop(spawn_check(store, session, grant, right));
            }
        }
    }
    Ok(())
}

fn spawn_check<H: Host>(store: &Rc<Store<H>>, session: &Session, grant: &Grant, right: Right) -> oneshot::Receiver<()> {
    let store = Rc::clone(store);
    let session = session.clone();
    let grant = grant.clone();
    runtime::spawn_task::<H, _>(async move { check_leased(&store, &session, &grant, right).await })
}

async fn check_leased<H: Host>(store: &Rc<Store<H>>, session: &Session, grant: &Grant, right: Right) {
    let work = Box::pin(async {
        let checked = async { Client::new(store, &grant.provider)?.check(session, grant).await };
        checked.await.unwrap_or_else(|problem| problem.log());
    });
    lease(store, session).hold(right, work).await.unwrap_or_else(|error| error.log());
}

impl<H: Host> Client<'_, H> {
    async fn check(&self, seen: &Session, due: &Grant) -> Result<(), Problem> {
        // Another may have made the check between this request's load and its lock.
        let current = self.store.sessions().follow(seen).await?.filter(|current| current.grant().as_ref() == Some(due));
        let (Some(session), Some(mut tokens)) = (current, self.tokens(due)) else {
            return Ok(());
        };
        let mut grant = due.clone();
        let verdict = match tokens.refresh {
            None => self.judge_by_user_info(&mut grant, &tokens, !session.identity.roles.is_empty()).await,
            Some(_) => match self.refresh(&mut grant, &mut tokens).await {
                Ok(Refresh::Done { has_id_token }) => {
                    // It stays due until its claims have been judged too.
                    self.store_tokens(&session, due, &Grant { refresh_at: due.refresh_at, ..grant.clone() }).await?;
                    self.judge_refreshed(&mut grant, &tokens, has_id_token, session.authenticated_at()).await
                }
                Ok(Refresh::Refused(why)) => Ok(Verdict::Refused(why)),
                Err(problem) => Err(problem),
            },
        };
        match verdict {
            Ok(verdict) => self.apply(&session, grant, verdict).await,
            Err(problem) => self.record_failure(&session, &grant, &problem).await,
        }
    }

    async fn store_tokens(&self, session: &Session, old: &Grant, new: &Grant) -> Result<(), store::Error> {
        let give_up = time::now() + KEEP_TRYING;
        loop {
            match self.store.sessions().replace_grant(session, old, new, None).await {
                Err(_) if time::now() < give_up => H::sleep(5 * LOOK_EVERY).await,
                outcome => return outcome,
            }
        }
    }

    async fn apply(&self, session: &Session, mut grant: Grant, verdict: Verdict) -> Result<(), Problem> {
        let now = time::now();
        match verdict {
            Verdict::Refused(why) => self.end_login(session, &grant, &why).await,
            Verdict::Confirmed(roles) => {
                grant.confirm(&roles, now);
                self.renew_login(session, &grant, &grant, &roles).await
            }
            Verdict::AskBrowser(lost) => {
                // With its access token spent, the grant stays due, and the next page goes through the provider.
                grant.expires = Some(now);
                grant.start_unchecked_time(self.provider, now);
                match lost {
                    Lost::Nothing => {}
                    Lost::Login => grant.confirmed_at = Some(0),
                    Lost::Roles => {
                        grant.roles_digest = None;
                        return self.renew_login(session, &grant, &grant, &[]).await;
                    }
                }
                Ok(self.store.sessions().replace_grant(session, &grant, &grant, None).await?)
            }
        }
    }

    /// Stores a confirmed grant in place of `old`. A login whose new roles can't be stored ends.
    pub async fn renew_login(
        &self,
        session: &Session,
        old: &Grant,
        new: &Grant,
        roles: &[String],
    ) -> Result<(), Problem> {
        match self.store.sessions().replace_grant(session, old, new, Some(roles)).await {
            Err(store::Error::Refused(why)) => self.end_login(session, old, &why.to_string()).await,
            outcome => Ok(outcome?),
        }
    }

    /// Logs why the provider gave no answer, and pauses the checks of this grant.
    pub async fn record_failure(&self, session: &Session, grant: &Grant, problem: &Problem) -> Result<(), Problem> {
        problem.log();
        let mut failed = grant.clone();
        failed.fail(self.provider, time::now());
        Ok(self.store.sessions().replace_grant(session, grant, &failed, None).await?)
    }

    /// Starts `max_unchecked` for a login that was never rechecked, and that only a page request could have checked.
    pub async fn start_unchecked_time(&self, session: &Session, grant: &Grant) -> Result<(), Problem> {
        if grant.confirmed_at.is_none() {
            let mut started = grant.clone();
            started.start_unchecked_time(self.provider, time::now());
            self.store.sessions().replace_grant(session, grant, &started, None).await?;
        }
        Ok(())
    }

    /// Ends the session, unless a new login has replaced the grant that the provider refused.
    pub async fn end_login(&self, session: &Session, refused: &Grant, why: &str) -> Result<(), Problem> {
        if let Some(current) = self.store.sessions().holder_of(session, refused).await? {
            log::warn("login-ended", why);
            self.store.sessions().end(current, Reason::Revoked).await?;
        }
        Ok(())
    }
}
