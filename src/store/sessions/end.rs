//! Ends sessions. That works on a full Redis, and on a session that keeps changing its id.

use super::Sessions;
use crate::args;
use crate::config::Layout;
use crate::layout::operation::Command;
use crate::redis::Driver;
use crate::session::{Handle, Reason, Session, SessionId, encoding};
use crate::store::lookup::Entry;
use crate::store::{ATTEMPTS, Error};
use crate::time;

impl<H: Driver> Sessions<'_, H> {
    /// Ends a session, following a change of id. False if it had ended, run out or passed to another user.
    ///
    /// One that has run out by this edge's clock may still be live by another's, so it is ended all the same.
    pub fn end(&self, session: Session, reason: Reason) -> impl Future<Output = Result<bool, Error>> {
        self.end_by(session, reason, None)
    }

    /// As [`Self::end`], with the name of the operator who caused it.
    pub(in crate::store) async fn end_by(
        &self,
        mut session: Session,
        reason: Reason,
        operator: Option<&str>,
    ) -> Result<bool, Error> {
        for attempt in 0..ATTEMPTS {
            let expiry = session.ending(time::now(), &self.config.session).filter(|ending| ending.is_expiry());
            // An idle session that the ledger does not know would be left to Spring's own clock.
            let recorded = expiry.filter(|expiry| session.is_adopted || *expiry == Reason::Lifetime).unwrap_or(reason);
            if self.commit_once(vec![self.planner().end_by(&session, recorded, operator)]).await?.is_done() {
                self.clear_custom_indexes(std::slice::from_ref(&session.id)).await?;
                return Ok(expiry.is_none_or(|expiry| expiry == reason));
            }
            if attempt == 1 && session.is_adopted && matches!(reason, Reason::Revoked | Reason::Evicted) {
                self.commit(self.planner().condemn(&session.handle, reason, operator)).await?;
            }
            self.back_off(attempt).await;
            let is_still_meant = |fresh: &Session| match reason {
                Reason::Lifetime => fresh.ending(time::now(), &self.config.session) == Some(reason),
                _ => !fresh.was_ended() && (!session.identity.logged_in || fresh.has_same_user(&session)),
            };
            match self.reload(&session).await?.filter(is_still_meant) {
                Some(fresh) => session = fresh,
                None => return Ok(false),
            }
        }
        Err(Error::Contended)
    }

    /// For a logout by a request that saw no session: ends what its ids name that this edge could not read, or took
    /// to have run out.
    pub(super) async fn end_offered(&self, ids: &[SessionId]) -> Result<(), Error> {
        let mut unreadable = Vec::new();
        for (id, hash) in ids.iter().zip(self.hashes(ids).await?) {
            match hash {
                Ok(Some(session)) if !session.was_ended() => drop(self.end(session, Reason::Logout).await?),
                Ok(_) => {}
                Err(_) => unreadable.push(id.clone()),
            }
        }
        self.end_unreadable(&unreadable, &[], Reason::Logout, None).await.map(drop)
    }

    /// Ends the sessions with these ids, whose hashes can't be read, and those with these handles if theirs can't.
    /// Gives their number.
    pub(in crate::store) async fn end_unreadable(
        &self,
        ids: &[SessionId],
        handles: &[Handle],
        reason: Reason,
        operator: Option<&str>,
    ) -> Result<usize, Error> {
        let planner = self.planner();
        let mut recorded = self.entries_with_data(handles).await?;
        recorded.retain(|entry| entry.hash.is_err());
        recorded.iter_mut().for_each(|entry| entry.record.operator = operator.map(str::to_owned));
        let end = |entry: &Entry| planner.end_unreadable(&entry.record.id, Some(&entry.record), reason);
        let plans = recorded.iter().map(end).chain(ids.iter().map(|id| planner.end_unreadable(id, None, reason)));
        Ok(self.commit_each(plans.collect()).await?.len())
    }

    /// A reactive application may have indexes of its own, which only Redis can name.
    pub(in crate::store) async fn clear_custom_indexes(&self, ids: &[SessionId]) -> Result<(), Error> {
        if self.config.store.layout != Layout::ReactiveIndexed {
            return Ok(());
        }
        let reads = ids.iter().map(|id| Command::new("SMEMBERS", &self.keys.indexes_of(id), args![]));
        let mut plans = Vec::new();
        for (id, members) in ids.iter().zip(self.read(reads).await?) {
            let indexes = members.into_iter().filter_map(|member| encoding::read_string(&member.into_bytes()));
            let indexes = indexes.filter(|index| self.keys.is_index(index));
            plans.extend(indexes.map(|index| self.planner().leave_custom_index(id, &index)));
        }
        self.commit_each(plans).await?;
        Ok(())
    }
}
