//! Keeps a session in use: touches it, and tells the ledger what Spring did to it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::Sessions;
use crate::codec::security;
use crate::layout::Planner;
use crate::layout::ledger::{LoginAge, Standing};
use crate::layout::plan::Plan;
use crate::redis::Driver;
use crate::session::attribute::{CLIENT, TOUCHED, field};
use crate::session::{Handle, Session, SessionId};
use crate::store::{ATTEMPTS, Error, Loaded};

/// A request's use of a session.
#[derive(Clone, Default)]
pub struct Visit {
    /// The client's address and user agent, as JSON.
    pub client: Option<String>,
    /// False on a `peek` route and for an operator.
    pub extends: bool,
}

impl Visit {
    pub(super) fn record_access(&self, session: &mut Session, planner: &Planner) {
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

/// The sessions that this process is touching, so that a page's parallel requests send one touch between them.
#[derive(Default)]
pub struct Touches(RefCell<BTreeSet<Handle>>);

/// Counts as under way until it is dropped.
struct Touch<'a>(&'a Touches, &'a Handle);

impl Touches {
    /// None if one is under way.
    fn begin<'a>(&'a self, handle: &'a Handle) -> Option<Touch<'a>> {
        let is_first = self.0.borrow_mut().insert(handle.clone());
        is_first.then(|| Touch(self, handle))
    }
}

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().remove(self.1);
    }
}

/// What the caller knows that the hash does not say.
#[derive(Default)]
pub struct SyncOptions {
    pub visit: Visit,
    /// The same user has logged in again.
    pub login_anew: bool,
    /// Whether the request in hand made the session's login.
    pub login_age: LoginAge,
    /// The answer to that login is at hand, and can offer a binding.
    pub offers_binding: bool,
    /// The `Max-Age` with which Spring set the cookie.
    pub remember_for: Option<i64>,
    /// Spring's other keys may be missing.
    pub restore: bool,
    /// The id that Spring has just replaced, in an answer that the browser has yet to get.
    pub replaces: Option<SessionId>,
    /// Whether the cookie that Spring set has the id in Base64.
    pub base64: Option<bool>,
    /// An operator is only looking, which must log nobody out. So `max_per_user` waits for the next login.
    pub is_look: bool,
}

impl<H: Driver> Sessions<'_, H> {
    /// Extends the session, and brings the ledger up to date unless it `is_in_step`. Losing a race
    /// is fine: whoever won it did the same.
    pub async fn touch(&self, session: &Session, visit: Visit, is_in_step: bool) -> Result<(), Error> {
        if is_in_step {
            let Some(_touch) = self.touches.begin(&session.handle) else {
                return Ok(());
            };
            let planner = self.planner();
            let mut next = session.clone();
            visit.record_access(&mut next, &planner);
            let mut plan = planner.change(session, &mut next);
            planner.require(&mut plan, session, TOUCHED);
            if !self.commit(plan).await?.skipped() {
                return Ok(());
            }
        }
        Box::pin(self.sync(session.clone(), &SyncOptions { visit, ..SyncOptions::default() })).await.map(drop)
    }

    /// Extends the session for a message on one of its sockets. If another write gets there first, this does nothing.
    pub async fn touch_for_message(&self, id: &SessionId) -> Result<(), Error> {
        let Some(session) = self.load(std::slice::from_ref(id), None).await? else {
            return Ok(());
        };
        let planner = self.planner();
        let mut next = session.clone();
        next.touch_for_message(planner.now);
        let mut plan = planner.change(&session, &mut next);
        planner.require(&mut plan, &session, TOUCHED);
        if self.commit(plan).await?.skipped() {
            Box::pin(self.sync(next.stored(), &SyncOptions::default())).await?;
        }
        Ok(())
    }

    /// Enters the session in the ledger as it is now. None if it has ended meanwhile.
    pub async fn sync(&self, mut session: Session, options: &SyncOptions) -> Loaded {
        for attempt in 0..ATTEMPTS {
            if !session.is_adopted {
                Box::pin(self.note_evidence(&mut session, options.base64)).await?;
            }
            let standing = self.standing(&session).await?;
            if let Some(record) = standing.record()
                && let Some(reason) = record.condemned_for()
            {
                return Box::pin(self.end_by(session, reason, record.operator.as_deref())).await.map(|_| None);
            }
            // A hash dies before its record goes, so without this look a session that just ended would get another.
            if self.planner().records_before_guard() && session.is_adopted && matches!(standing, Standing::Unknown) {
                match self.hash(&session.id).await?.filter(|fresh| self.is_live(fresh)) {
                    None => return Ok(None),
                    Some(fresh) if fresh.handle != session.handle => return Ok(Some(fresh)),
                    Some(_) => {}
                }
            }
            let (plan, next) = self.plan_sync(&session, &standing, options);
            if self.commit(plan).await?.is_done() {
                let recorded_login = standing.record().and_then(|record| record.authenticated_at);
                if recorded_login != next.authenticated_at() && !options.is_look {
                    self.users().enforce_limit(&next).await;
                }
                return Ok(Some(next));
            }
            self.back_off(attempt).await;
            match self.hash(&session.id).await?.filter(|session| self.is_live(session)) {
                Some(fresh) => session = fresh,
                None => return Ok(None),
            }
            let has_news = options.login_anew || options.offers_binding || options.remember_for.is_some();
            if attempt > 0 && session.is_tracked() && !has_news {
                return Ok(Some(session));
            }
        }
        Err(Error::Contended)
    }

    async fn standing(&self, session: &Session) -> Result<Standing, Error> {
        if !session.is_adopted {
            return Ok(Standing::Unknown);
        }
        if let Some(record) = self.records(std::slice::from_ref(&session.handle)).await?.pop() {
            return Ok(Standing::Recorded(Box::new(record)));
        }
        Ok(if self.is_due(&session.handle).await? { Standing::Evicted } else { Standing::Unknown })
    }

    /// The plan of [`Self::sync`], and the session as it is once that has run.
    pub(in crate::store) fn plan_sync(
        &self,
        session: &Session,
        standing: &Standing,
        options: &SyncOptions,
    ) -> (Plan, Session) {
        let planner = self.planner();
        let mut next = session.clone();
        next.stamp_login(options.login_anew, &self.config.store);
        match (session.is_adopted, standing) {
            (false, _) => next.adopt(),
            (true, Standing::Unknown) => next.renew_handle(),
            (true, _) => {}
        }
        if options.offers_binding {
            self.offer_binding(&mut next);
        }
        if let Some(seconds) = options.remember_for {
            next.remember_for(seconds);
        }
        if let Some(id) = &options.replaces {
            next.set_previous_id(id, planner.now);
        }
        next.touch(next.accessed);
        options.visit.record_access(&mut next, &planner);
        let plan = planner.sync(session, &mut next, standing, options.login_age, options.restore);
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
            let planner = self.planner();
            let mut next = session.clone();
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
