//! Ends many of one user's sessions, in bounded steps. What a request has no time for goes into the
//! backlog, which the sweep works off.

use super::users::STEP;
use super::{Entry, Error, Store};
use crate::layout::ledger::queries::Schedule;
use crate::redis::Driver;
use crate::session::decision::Decision;
use crate::session::revocation::Order;
use crate::session::update::Revoke;
use crate::session::{Handle, Reason, Session};
use crate::time::{self, Millis};

/// How far some work got.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The sessions that it ended.
    pub ended: usize,
    pub finished: bool,
}

/// The sessions that an update revokes.
#[derive(Default)]
pub(super) struct Victims {
    /// These end in the same step as the update.
    pub sessions: Vec<Session>,
    /// The users who may have more.
    pub with_more: Vec<String>,
}

impl<H: Driver> Store<H> {
    /// The sessions that the decision revokes, which never include the request's own.
    pub(super) async fn victims(&self, decision: &Decision, own: Option<&Session>) -> Result<Victims, Error> {
        let mut victims = Victims::default();
        for (user, which) in &decision.revocations {
            let claimed = Box::pin(self.claimed_by(user, STEP / 4)).await?;
            let mut found = claimed.sessions;
            match which {
                Revoke::Others => victims.with_more.extend((!claimed.is_all).then(|| user.clone())),
                Revoke::Handles(named) => {
                    found.retain(|session| named.iter().any(|handle| handle == session.handle.as_str()));
                    let beyond = named.iter().filter(|_| !claimed.is_all).filter_map(|handle| Handle::parse(handle));
                    let beyond =
                        self.entries(&beyond.collect::<Vec<_>>()).await?.into_iter().filter_map(Entry::into_session);
                    found.extend(beyond.filter(|session| session.identity.is(user) && self.is_live(session)));
                }
            }
            for session in found {
                if !own.into_iter().chain(&victims.sessions).any(|other| other.handle == session.handle) {
                    victims.sessions.push(session);
                }
            }
        }
        Ok(victims)
    }

    /// Applies `max_per_user` after this session's login. A failure is only logged.
    pub(super) async fn enforce_limit(&self, login: &Session) {
        let Some(user) = &login.identity.user else {
            return;
        };
        let work = async {
            match Box::pin(self.evict_some(user, Some(&login.handle))).await? {
                true => Ok(()),
                false => self.file(Schedule::Backlog, &Order::Evict(user.clone()), time::now()).await,
            }
        };
        work.await.unwrap_or_else(|error| error.log());
    }

    /// Works on one user's order for that long. It is filed first, so that it is carried out even if this edge dies.
    pub(super) async fn give_order(&self, order: &Order, length: Millis) -> Result<Progress, Error> {
        let given = time::now();
        self.file(Schedule::Backlog, order, given).await?;
        // With no bound on the login's time, since another edge's clock may be ahead of this one.
        let progress = self.carry_out(order, Millis::MAX, time::now() + length).await?;
        if progress.finished {
            self.commit(self.planner().close_order(Schedule::Backlog, order.text().as_bytes(), given)).await?;
        }
        Ok(progress)
    }

    /// Works on the backlog's orders that were `given_by` that time, oldest first, until `deadline`.
    pub async fn work_off_backlog(&self, given_by: Millis, deadline: Millis) -> Result<Progress, Error> {
        let mut ended = 0;
        loop {
            let Some((text, given)) = self.scheduled(Schedule::Backlog, given_by, 0, 1).await?.pop() else {
                return Ok(Progress { ended, finished: true });
            };
            if let Some(order) = Order::parse(&text) {
                let progress = self.carry_out(&order, given, deadline).await?;
                ended += progress.ended;
                if !progress.finished {
                    return Ok(Progress { ended, finished: false });
                }
            }
            self.commit(self.planner().close_order(Schedule::Backlog, &text, given)).await?;
        }
    }

    /// Works on one user's order until `deadline`. Ended sessions leave the lists, so a later call
    /// goes on where this one stopped.
    pub(super) async fn carry_out(&self, order: &Order, given: Millis, deadline: Millis) -> Result<Progress, Error> {
        let mut progress = Progress::default();
        let (mut cursor, mut ledger_is_done) = (None::<Handle>, false);
        while !progress.finished && time::now() < deadline {
            match order {
                Order::Everyone => progress.finished = true,
                Order::Evict(user) => progress.finished = self.evict_some(user, None).await?,
                Order::User(user) | Order::Others(user, _) | Order::Marked(user, _) if ledger_is_done => {
                    let (ended, may_be_more) = self.revoke_indexed(user, order, given).await?;
                    progress = Progress { ended: progress.ended + ended, finished: !may_be_more };
                }
                Order::User(user) | Order::Others(user, _) | Order::Marked(user, _) => {
                    let mut handles = self.handles_of(user, cursor.as_ref().map(Handle::as_str), STEP).await?;
                    progress.ended +=
                        self.revoke_recorded(self.entries_of(user, &handles).await?, order, given).await?;
                    (ledger_is_done, cursor) = (handles.len() < STEP, handles.pop());
                }
            }
        }
        Ok(progress)
    }

    /// Ends those of these sessions that the order reaches, and those that can't be read.
    pub(super) async fn revoke_recorded(
        &self,
        entries: Vec<Entry>,
        order: &Order,
        given: Millis,
    ) -> Result<usize, Error> {
        let (entries, unreadable): (Vec<_>, Vec<_>) = entries.into_iter().partition(|e| e.hash.is_ok());
        let sessions = entries.into_iter().filter_map(Entry::into_session);
        let doomed: Vec<_> = sessions.filter(|session| self.is_live(session) && order.ends(given, session)).collect();
        let unreadable: Vec<_> = unreadable.into_iter().map(|entry| entry.record.handle).collect();
        Ok(self.end_all(&doomed, Reason::Revoked).await?
            + self.end_unreadable(&[], &unreadable, Reason::Revoked).await?)
    }

    /// As [`Self::revoke_recorded`], for a sample of Spring's index, from which dead ids are removed.
    /// Also tells whether another sample may find more.
    async fn revoke_indexed(&self, user: &str, order: &Order, given: Millis) -> Result<(usize, bool), Error> {
        let (ids, is_all) = self.indexed_ids(user, STEP).await?;
        let (mut doomed, mut unreadable, mut dead) = (Vec::new(), Vec::new(), Vec::new());
        for (id, hash) in ids.iter().zip(self.hashes(&ids).await?) {
            match hash.map(|hash| hash.filter(|session| self.is_live(session))) {
                Ok(Some(session)) if order.ends(given, &session) => doomed.push(session),
                Ok(Some(_)) => {}
                Ok(None) => dead.extend((!is_all).then(|| self.planner().delist(id, Some(user)))),
                Err(_) => unreadable.push(id.clone()),
            }
        }
        let shrinks = !(doomed.is_empty() && dead.is_empty() && unreadable.is_empty());
        self.commit_each(dead).await?;
        let ended = self.end_all(&doomed, Reason::Revoked).await?;
        Ok((ended + self.end_unreadable(&unreadable, &[], Reason::Revoked).await?, !is_all && shrinks))
    }
}
