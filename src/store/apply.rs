//! Stores an update, or ends a session. Either happens whole or not at all.

use std::borrow::Cow;

use super::orders::Victims;
use super::{ATTEMPTS, Error, LateChange, Loaded, Store, SyncOptions, Visit};
use crate::args;
use crate::config::Layout;
use crate::layout::plan::{Command, Phase, Plan};
use crate::redis::Driver;
use crate::session::attribute::{DIGEST, field};
use crate::session::decision::{Cookie, Decision, Refusal, Situation, decide};
use crate::session::revocation::Order;
use crate::session::update::{Step, Update};
use crate::session::{Handle, Reason, Session, SessionId, encoding};
use crate::time::{self, Millis, SECOND};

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

impl<H: Driver> Store<H> {
    /// Stores the update, deciding it anew each time that another writer comes first.
    pub async fn apply(&self, update: &Update, by: &Requester<'_>) -> Result<Applied, Error> {
        if by.seen.is_none() {
            if update.has(|step| matches!(step, Step::Logout)) {
                self.end_unreadable(by.offered, &[], Reason::Logout).await?;
            }
            if update.login_or_logout().is_none() {
                return self.start_with(update, by).await;
            }
        }
        let (fresh, edited) = (SessionId::random(), update.edited());
        for attempt in 0..if edited.is_empty() { ATTEMPTS } else { EDIT_ATTEMPTS } {
            self.back_off(attempt).await;
            let current = self.current(update, by, attempt).await?;
            let current = current.as_deref();
            let situation = Situation { seen: by.seen, current, fresh: &fresh, now: time::now(), config: &self.config };
            let mut decision = decide(update, &situation)?;
            let late = match current {
                Some(current) => self.keep_late(current, &decision.late).await?,
                None => Vec::new(),
            };
            let Victims { sessions: victims, with_more } = self.victims(&decision, current).await?;
            let mut plans: Vec<_> = victims.iter().map(|s| self.planner().end(s, Reason::Revoked)).collect();
            plans.extend(self.plan(&mut decision, current, by.visit, attempt));
            let Some(last) = plans.last_mut() else {
                return Ok(Applied { session: None, cookie: decision.cookie, late });
            };
            if let Some(current) = current.filter(|_| decision.continues) {
                edited.iter().for_each(|name| self.planner().require(last, current, &field(name)));
            }

            let outcome = self.commit_once(plans).await?;
            if outcome.is_done() {
                let session = decision.next.map(Session::stored);
                for (user, own) in with_more.into_iter().filter_map(|user| Some((user, session.as_ref().or(current)?)))
                {
                    let order = Order::Others(user, own.handle.clone());
                    if let Err(error) = Box::pin(self.give_order(&order, SECOND)).await {
                        error.log();
                    }
                }
                let old = current.filter(|old| session.as_ref().is_none_or(|new| new.id != old.id));
                let dead_ids = victims.iter().chain(old.filter(|_| decision.continues || decision.ends.is_some()));
                let dead_ids: Vec<_> = dead_ids.map(|session| session.id.clone()).collect();
                self.after_write(update, session.as_ref(), &dead_ids, outcome.skipped()).await;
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
            attempt == 0 && self.is_live(seen) && seen.is_tracked() && !seen.is_copy && !revokes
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
        let holds_id = applied.session.as_ref().is_some_and(|session| by.offered.contains(&session.id));
        applied.cookie = if holds_id { Cookie::Keep } else { Cookie::Set };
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
                visit.leave_on(next, &planner);
                let mut plan = planner.change(current, next);
                if decision.leaves_copy {
                    planner.leave_copy(&mut plan, current);
                }
                plans.push(plan);
            }
            (_, Some(next)) => {
                Visit { extends: true, ..visit.clone() }.leave_on(next, &planner);
                let mut plan = planner.create(next);
                if let Some(original) = current.filter(|_| decision.forks) {
                    planner.guard(&mut plan, original, &[], None);
                }
                plans.push(plan);
            }
            (_, None) => {}
        }
        plans
    }

    /// The write stands, so a failure here is only logged: the cookie must reach the browser.
    async fn after_write(&self, update: &Update, session: Option<&Session>, dead_ids: &[SessionId], skipped: bool) {
        if let Some(session) = session {
            if skipped && let Err(error) = Box::pin(self.sync_record(session.clone(), &SyncOptions::default())).await {
                error.log();
            }
            if update.has(|step| matches!(step, Step::Login(_))) {
                Box::pin(self.enforce_limit(session)).await;
            }
        }
        if let Err(error) = self.clear_custom_indexes(dead_ids).await {
            error.log();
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

    /// Ends a session, following a change of id. False if it had ended or passed to another user.
    pub async fn end(&self, mut session: Session, reason: Reason) -> Result<bool, Error> {
        for attempt in 0..ATTEMPTS {
            if self.commit_once(vec![self.planner().end(&session, reason)]).await?.is_done() {
                self.clear_custom_indexes(std::slice::from_ref(&session.id)).await?;
                return Ok(true);
            }
            self.back_off(attempt).await;
            let fresh = match reason {
                Reason::Lifetime => self
                    .hash(&session.id)
                    .await?
                    .filter(|fresh| fresh.ending(time::now(), &self.config.session) == Some(reason)),
                _ => self.follow(&session).await?,
            };
            match fresh.filter(|fresh| !session.identity.logged_in || fresh.has_same_user(&session)) {
                Some(fresh) => session = fresh,
                None => return Ok(false),
            }
        }
        Err(Error::Contended)
    }

    /// Ends those of the sessions with these ids and handles whose hashes can't be read, and counts them.
    pub async fn end_unreadable(&self, ids: &[SessionId], handles: &[Handle], reason: Reason) -> Result<usize, Error> {
        let planner = self.planner();
        let mut recorded = self.entries_with_data(handles).await?;
        recorded.retain(|entry| entry.hash.is_err());
        let end = |entry: &super::Entry| planner.end_unreadable(&entry.record.id, Some(&entry.record), reason);
        let mut plans: Vec<_> = recorded.iter().map(end).collect();
        for (id, hash) in ids.iter().zip(self.hashes(ids).await?) {
            if hash.is_err() && !recorded.iter().any(|entry| entry.record.id == *id) {
                plans.push(planner.end_unreadable(id, None, reason));
            }
        }
        Ok(self.commit_each(plans).await?.len())
    }

    /// A reactive application may have indexes of its own, which only Redis can name.
    pub async fn clear_custom_indexes(&self, ids: &[SessionId]) -> Result<(), Error> {
        if self.config.store.layout != Layout::ReactiveIndexed {
            return Ok(());
        }
        let reads: Vec<_> = ids.iter().map(|id| Command::new("SMEMBERS", &self.keys.indexes_of(id), args![])).collect();
        let mut plans = Vec::new();
        for (id, members) in ids.iter().zip(self.read(reads).await?) {
            let indexes = members.into_iter().filter_map(|m| encoding::read_string(&m.into_bytes()));
            for index in indexes.filter(|index| self.keys.is_index(index)) {
                let mut plan = Plan::new(self.keys.hash(id));
                plan.add(Phase::Unindex, self.planner().leave_index(id, &index));
                plans.push(plan);
            }
        }
        self.commit_each(plans).await?;
        Ok(())
    }
}
