//! Stores an update, whole or not at all. The sessions that it revokes end first, so that its success includes them.

use std::borrow::Cow;

use super::{LateChange, Sessions, SyncOptions, Visit};
use crate::layout::ledger::LoginAge;
use crate::layout::plan::{Phase, Plan};
use crate::redis::Driver;
use crate::session::attribute::{DIGEST, field};
use crate::session::decision::{Cookie, Decision, Refusal, Situation, decide};
use crate::session::update::{Step, Update};
use crate::session::{Reason, Session, SessionId};
use crate::store::{ATTEMPTS, Error, Loaded};
use crate::time::{self, Millis};

/// An edit is planned anew each time that another has changed its attribute first, so this many at once all count.
const EDIT_ATTEMPTS: i64 = 128;

/// Who asks for an update.
pub struct Requester<'a> {
    /// The session as the request saw it.
    pub seen: Option<&'a Session>,
    /// The ids that a request with no session came with.
    pub offered: &'a [SessionId],
    /// When the request reached the edge.
    pub arrived: Millis,
    pub visit: &'a Visit,
}

/// What the browser must be told of an update that was stored.
#[derive(Default)]
pub struct Applied {
    pub session: Option<Session>,
    pub cookie: Cookie,
    pub late: Vec<LateChange>,
}

impl<H: Driver> Sessions<'_, H> {
    /// Stores the update.
    pub async fn apply(&self, update: &Update, by: &Requester<'_>) -> Result<Applied, Error> {
        let master = if update.ends_logged_out() { Some(self.servers().starting_master().await?) } else { None };
        let applied = self.store_update(update, by).await?;
        if let Some(master) = master {
            self.servers().confirm_replicated(master).await?;
        }
        Ok(applied)
    }

    /// Decides the update anew each time that another writer comes first.
    async fn store_update(&self, update: &Update, by: &Requester<'_>) -> Result<Applied, Error> {
        if by.seen.is_none() {
            if update.has(|step| matches!(step, Step::Logout)) {
                Box::pin(self.end_offered(by.offered)).await?;
            }
            if update.login_or_logout().is_none() {
                return self.start_with(update, by).await;
            }
        }
        let fresh = SessionId::random();
        let edited = update.edited();
        let mut has_revoked = false;
        for attempt in 0..if edited.is_empty() { ATTEMPTS } else { EDIT_ATTEMPTS } {
            self.back_off(attempt).await;
            let current = self.current(update, by, attempt).await?;
            let current = current.as_deref();
            if let Some(seen) = by.seen
                && current.is_none_or(|current| current.handle != seen.handle)
                && update.has(|step| matches!(step, Step::Logout))
            {
                Box::pin(self.revocations().end_if_mislaid(&seen.handle)).await?;
            }
            let situation = Situation { seen: by.seen, current, fresh: &fresh, now: time::now(), config: &self.config };
            let mut decision = decide(update, &situation)?;
            if !has_revoked && !decision.revocations.is_empty() {
                let own = current.or(decision.next.as_ref()).map(|own| &own.handle);
                Box::pin(self.revocations().revoke_for_origin(&decision.revocations, own)).await?;
                has_revoked = true;
            }
            if let Some(next) = &mut decision.next
                && decision.cookie == Cookie::Set
                && update.has(|step| matches!(step, Step::Login(_)))
            {
                self.offer_binding(next);
            }
            let late = match current {
                Some(current) => self.keep_late(current, &decision.late).await?,
                None => Vec::new(),
            };
            let mut plans = self.plan(&mut decision, current, by.visit, attempt);
            // What comes with a logout must not make it fail on a full Redis.
            if has_revoked || decision.ends == Some(Reason::Logout) {
                plans = plans.into_iter().map(Plan::essential).collect();
            }
            let Some(last) = plans.last_mut() else {
                return Ok(Applied { session: None, cookie: decision.cookie, late });
            };
            if decision.continues
                && let Some(current) = current
            {
                edited.iter().for_each(|name| self.planner().require(last, current, &field(name)));
            }

            let outcome = self.commit_once(plans).await?;
            if outcome.is_done() {
                let session = decision.next.map(Session::stored);
                let old = current.filter(|old| session.as_ref().is_none_or(|new| new.id != old.id));
                if let Some(old) = old
                    && (decision.continues || decision.ends.is_some())
                {
                    self.clear_custom_indexes(std::slice::from_ref(&old.id)).await.unwrap_or_else(|error| error.log());
                }
                if let Some(session) = &session {
                    self.after_write(update, session, outcome.skipped()).await?;
                }
                return Ok(Applied { session, cookie: decision.cookie, late });
            }
        }
        Err(Error::Contended)
    }

    /// The session that the update applies to. The first attempt trusts the load, so that a write is one call.
    async fn current<'a>(
        &self,
        update: &Update,
        by: &Requester<'a>,
        attempt: i64,
    ) -> Result<Option<Cow<'a, Session>>, Error> {
        let is_reliable = |seen: &Session| {
            let revokes = update.has(|step| matches!(step, Step::Revoke(_)));
            let is_from_primary = !seen.is_copy && !seen.is_from_replica;
            attempt == 0 && self.is_live(seen) && seen.is_tracked() && is_from_primary && !revokes
        };
        Ok(match (by.seen, update.login_or_logout()) {
            (Some(seen), _) if is_reliable(seen) => Some(Cow::Borrowed(seen)),
            (Some(seen), _) => Box::pin(self.follow(seen)).await?.map(Cow::Owned),
            (None, Some(Step::Login(login))) => {
                Box::pin(self.successor(by.offered, &login.user)).await?.map(Cow::Owned)
            }
            (None, _) => None,
        })
    }

    /// For an update with no session, no login and no logout.
    async fn start_with(&self, update: &Update, by: &Requester<'_>) -> Result<Applied, Error> {
        let fresh = &SessionId::random();
        let situation = Situation { seen: None, current: None, fresh, now: time::now(), config: &self.config };
        let Some(mut session) = decide(update, &situation)?.next else {
            return Ok(Applied::default());
        };
        if self.start(&mut session, by).await? {
            return Ok(Applied { session: Some(session.stored()), cookie: Cookie::Set, late: Vec::new() });
        }
        let Some(resumed) = Box::pin(self.resume(by)).await? else {
            return if update.must_be_kept() { Err(Refusal::Ended.into()) } else { Ok(Applied::default()) };
        };
        let mut applied = Box::pin(self.apply(update, &Requester { seen: Some(&resumed), ..*by })).await?;
        // An id that another request has given the session meanwhile is not this one's to learn.
        if applied.session.as_ref().is_some_and(|session| by.offered.contains(&session.id)) {
            applied.cookie = Cookie::Keep;
        } else if !by.offered.contains(&resumed.id) {
            applied.cookie = Cookie::Set;
        }
        Ok(applied)
    }

    fn plan(&self, decision: &mut Decision, current: Option<&Session>, visit: &Visit, attempt: i64) -> Vec<Plan> {
        let planner = self.planner();
        let mut plans = Vec::new();
        if let (Some(current), Some(reason)) = (current, decision.ends) {
            let mut plan = planner.end(current, reason);
            // The event should have the latest data, but a busy writer must not fend off a logout.
            if attempt == 0 {
                planner.require(&mut plan, current, DIGEST);
            }
            plan.add(Phase::Guarded, decision.next.iter().map(|next| planner.point(&current.id, &next.id)).collect());
            plans.push(plan);
        }
        if let (Some(current), Some(next)) = (current, &mut decision.next)
            && next.id != current.id
            && !decision.forks
        {
            next.set_previous_id(&current.id, planner.now);
        }
        match (current, &mut decision.next) {
            (Some(current), Some(next)) if decision.continues => {
                visit.record_access(next, &planner);
                let mut plan = planner.change(current, next);
                if decision.leaves_copy {
                    planner.leave_copy(&mut plan, current);
                }
                plans.push(plan);
            }
            (_, Some(next)) => {
                Visit { extends: true, ..visit.clone() }.record_access(next, &planner);
                let mut plan = planner.create(next, if decision.forks { LoginAge::Unknown } else { LoginAge::Fresh });
                if decision.forks
                    && let Some(original) = current
                {
                    planner.guard(&mut plan, original, &[], None);
                }
                plans.push(plan);
            }
            (_, None) => {}
        }
        plans
    }

    /// The write stands, so a failure of Redis here is only logged: the cookie must reach the browser. Only a session
    /// that turns out to be condemned fails the update, so that its client never learns a new id.
    async fn after_write(&self, update: &Update, session: &Session, skipped: bool) -> Result<(), Error> {
        let has_logged_in = update.has(|step| matches!(step, Step::Login(_)));
        if skipped {
            match Box::pin(self.end_if_condemned(session)).await {
                Ok(true) => return Err(Refusal::Ended.into()),
                Ok(false) => {}
                Err(error) => error.log(),
            }
            let login_age = if has_logged_in { LoginAge::Fresh } else { LoginAge::Unknown };
            let options = SyncOptions { login_age, ..SyncOptions::default() };
            if let Err(error) = Box::pin(self.sync(session.clone(), &options)).await {
                error.log();
            }
        }
        if has_logged_in {
            Box::pin(self.users().enforce_limit(session)).await;
        }
        Ok(())
    }

    async fn end_if_condemned(&self, session: &Session) -> Result<bool, Error> {
        let Some(record) = self.records(std::slice::from_ref(&session.handle)).await?.pop() else {
            return Ok(false);
        };
        match record.condemned_for() {
            Some(reason) => self.end_by(session.clone(), reason, record.operator.as_deref()).await.map(|_| true),
            None => Ok(false),
        }
    }

    /// Starts an empty session, unless the request is a straggler.
    pub async fn create(&self, by: &Requester<'_>) -> Loaded {
        let mut session = Session::new(SessionId::random(), time::now(), &self.config);
        match self.start(&mut session, by).await? {
            true => Ok(Some(session.stored())),
            false => self.resume(by).await,
        }
    }
}
