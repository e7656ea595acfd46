//! Keeps a session in use: touches it, and tells the ledger what Spring did to it.

use super::{ATTEMPTS, Error, Store};
use crate::codec::security;
use crate::layout::Planner;
use crate::layout::ledger::Record;
use crate::layout::plan::Plan;
use crate::redis::Driver;
use crate::session::attribute::{CLIENT, TOUCHED, field};
use crate::session::{Session, SessionId};

/// A request's use of a session.
#[derive(Clone, Default)]
pub struct Visit {
    /// The client's address and user agent, as JSON.
    pub client: Option<String>,
    /// False on a `peek` route and for an operator.
    pub extends: bool,
}

impl Visit {
    pub(super) fn leave_on(&self, session: &mut Session, planner: &Planner) {
        if !self.extends {
            return;
        }
        match session.needs_touch(planner.now, &planner.config.session) {
            true => session.touch(planner.now),
            false => session.access(planner.now),
        }
        if let Some(client) = &self.client
            && session.text(CLIENT).as_ref() != Some(client)
        {
            session.put_text(CLIENT, client);
        }
    }
}

/// What the caller knows that the hash does not say.
#[derive(Default)]
pub struct SyncOptions {
    pub visit: Visit,
    /// The same user has logged in again.
    pub login_anew: bool,
    /// The `Max-Age` with which Spring set the cookie.
    pub remember_for: Option<i64>,
    /// Spring's other keys may be missing.
    pub restore: bool,
    /// The id that Spring has just replaced, in an answer that the browser has yet to get.
    pub replaces: Option<SessionId>,
    /// Whether the cookie that Spring set has the id in Base64.
    pub base64: Option<bool>,
}

impl<H: Driver> Store<H> {
    /// Extends the session, and brings the ledger up to date unless it `is_in_step`. Losing a race
    /// is fine: whoever won it did the same.
    pub async fn refresh(&self, session: &Session, visit: Visit, is_in_step: bool) -> Result<(), Error> {
        if is_in_step {
            let planner = self.planner();
            let mut next = session.clone();
            visit.leave_on(&mut next, &planner);
            let mut plan = planner.change(session, &mut next);
            planner.require(&mut plan, session, TOUCHED);
            if !self.commit(plan).await?.skipped() {
                return Ok(());
            }
        }
        Box::pin(self.sync_record(session.clone(), &SyncOptions { visit, ..SyncOptions::default() })).await.map(drop)
    }

    /// Enters the session in the ledger as it is now. None if it has ended meanwhile.
    pub async fn sync_record(&self, mut session: Session, options: &SyncOptions) -> Result<Option<Session>, Error> {
        for attempt in 0..ATTEMPTS {
            if !session.is_adopted {
                Box::pin(self.note_evidence(&mut session, options.base64)).await?;
            }
            let record = match session.is_adopted {
                true => self.record(&session.handle).await?,
                false => None,
            };
            // A hash dies before its record goes. On a cluster a new record is written before the
            // guard is tried, so without this look a session that just ended would get another.
            if self.is_cluster() && session.is_adopted && record.is_none() {
                match self.hash(&session.id).await?.filter(|fresh| self.is_live(fresh)) {
                    None => return Ok(None),
                    Some(fresh) if fresh.handle != session.handle => return Ok(Some(fresh)),
                    Some(_) => {}
                }
            }
            let (plan, next) = self.plan_sync(&session, record.as_ref(), options);
            if self.commit(plan).await?.is_done() {
                if record.and_then(|record| record.authenticated_at) != next.authenticated_at() {
                    self.enforce_limit(&next).await;
                }
                return Ok(Some(next));
            }
            self.back_off(attempt).await;
            match self.hash(&session.id).await?.filter(|session| self.is_live(session)) {
                Some(fresh) => session = fresh,
                None => return Ok(None),
            }
            let has_news = options.login_anew || options.remember_for.is_some();
            if attempt > 0 && session.is_tracked() && !has_news {
                return Ok(Some(session));
            }
        }
        Err(Error::Contended)
    }

    /// The plan of [`Self::sync_record`], and the session as it is once that has run.
    pub fn plan_sync(&self, session: &Session, record: Option<&Record>, options: &SyncOptions) -> (Plan, Session) {
        let planner = self.planner();
        let mut next = session.clone();
        next.stamp_login(options.login_anew, &self.config.store);
        match (session.is_adopted, record) {
            (false, _) => next.adopt(),
            (true, None) => next.renew_handle(),
            (true, Some(_)) => {}
        }
        if let Some(seconds) = options.remember_for {
            next.remember_for(seconds);
        }
        if let Some(id) = &options.replaces {
            next.set_previous_id(id, planner.now);
        }
        next.touch(next.accessed);
        options.visit.leave_on(&mut next, &planner);
        let plan = planner.sync_record(session, &mut next, record, options.restore || record.is_none());
        (plan, next.stored())
    }

    /// Gives the session a CSRF token if it has none. Spring makes one only when its own page
    /// asks, and drops it at login.
    pub async fn with_csrf_token(&self, mut session: Session) -> Result<Option<Session>, Error> {
        let reactive = self.config.store.layout.is_reactive();
        let field = field(security::csrf_attribute(reactive));
        for _ in 0..ATTEMPTS {
            if session.bytes(&field).is_some() {
                return Ok(Some(session));
            }
            let token = uuid::Uuid::new_v4().to_string();
            let Some(token) = security::write_csrf(session.encoding(), reactive, &token) else {
                return Ok(Some(session));
            };
            let (planner, mut next) = (self.planner(), session.clone());
            next.put(&field, Some(token));
            let mut plan = planner.change(&session, &mut next);
            planner.require(&mut plan, &session, &field);
            match self.commit(plan).await {
                Ok(outcome) if outcome.is_done() => return Ok(Some(next.stored())),
                Ok(_) => {}
                Err(error) if error.is_refusal() => return Ok(Some(session)),
                Err(error) => return Err(error.into()),
            }
            match self.load(std::slice::from_ref(&session.id), None).await? {
                Some(fresh) => session = fresh,
                None => return Ok(None),
            }
        }
        Err(Error::Contended)
    }
}
