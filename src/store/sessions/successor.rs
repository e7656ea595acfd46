//! What a request may do that comes with an id which has just been replaced.
//!
//! It may be a *straggler*, sent before the new id reached the browser. That must not start a session,
//! whose cookie would overwrite the new one. Or the answer with the new id was lost, and then the
//! browser needs a session. That answer may also be merely slow, so the session goes on, empty, under
//! the old id, and sets no cookie. Neither learns the new id, unless it logs in as that session's user.

use super::{Requester, Sessions, Visit};
use crate::args;
use crate::layout::MOVED_FOR;
use crate::layout::ledger::LoginAge;
use crate::layout::operation::{Command, Condition};
use crate::redis::Driver;
use crate::session::{Session, SessionId};
use crate::store::{Error, Loaded};
use crate::time::{self, Millis, SECOND};

/// An answer counts as lost if the old id arrives this long after it, and the new one never has.
const LOST_AFTER: Millis = 3 * SECOND;
/// How many changes of id a login follows.
const MAX_HOPS: usize = 4;

/// One change of id.
struct Move<'a> {
    from: &'a SessionId,
    to: SessionId,
    /// On this edge's clock.
    at: Millis,
}

impl<H: Driver> Sessions<'_, H> {
    async fn moves<'a>(&self, ids: &'a [SessionId]) -> Result<Vec<Move<'a>>, Error> {
        let reads =
            ids.iter().flat_map(|id| ["GET", "PTTL"].map(|name| Command::new(name, &self.keys.moved(id), args![])));
        let replies = self.read(reads).await?;
        let found = ids.iter().zip(replies.as_chunks().0).filter_map(|(from, [to, left])| {
            let at = time::now() + left.first()?.int()? - MOVED_FOR;
            Some(Move { from, to: SessionId::parse(to.first()?.text())?, at })
        });
        Ok(found.collect())
    }

    /// The user's live session that has just replaced one of these ids.
    pub(super) async fn successor(&self, ids: &[SessionId], user: &str) -> Loaded {
        let mut ids = ids.to_vec();
        for _ in 0..MAX_HOPS {
            ids = self.moves(&ids).await?.into_iter().map(|moved| moved.to).collect();
            if let Some(session) = self.load(&ids, None).await? {
                return Ok(Some(session).filter(|session| session.identity.is(user)));
            }
        }
        Ok(None)
    }

    /// Records that a request has come with the session's new id.
    pub async fn confirm_id(&self, session: &Session) -> Result<(), Error> {
        for command in self.planner().confirm_id(session) {
            self.send(command).await?;
        }
        Ok(())
    }

    /// Stores a new session for a request that had none. False if the request's id has just been replaced.
    pub(super) async fn start(&self, session: &mut Session, by: &Requester<'_>) -> Result<bool, Error> {
        let planner = self.planner();
        Visit { extends: true, ..by.visit.clone() }.record_access(session, &planner);
        let mut plan = planner.create(session, LoginAge::Fresh);
        plan.guard.extend(by.offered.iter().map(|id| Condition::Missing.on(&self.keys.moved(id))));
        Ok(self.commit_once(vec![plan]).await?.is_done())
    }

    /// For a request whose id has just been replaced: a session under that id. None for a straggler.
    pub(super) async fn resume(&self, by: &Requester<'_>) -> Loaded {
        let moves = self.moves(by.offered).await?;
        for moved in &moves {
            let is_unused = |new: Session| new.previous_id().is_some_and(|(old, _)| old == *moved.from);
            if by.arrived < moved.at + LOST_AFTER || !self.hash(&moved.to).await?.is_some_and(is_unused) {
                return Ok(None);
            }
        }
        let id = moves.first().map_or_else(SessionId::random, |moved| moved.from.clone());
        self.store_under_old_id(Session::new(id, time::now(), &self.config), by.visit, None).await
    }

    /// Stores a new session in place of what a change of id has left under its id, if the `successor` is still as
    /// it was. Where another request has done so first, gives that one's session.
    pub(super) async fn store_under_old_id(
        &self,
        mut session: Session,
        visit: &Visit,
        successor: Option<&Session>,
    ) -> Loaded {
        let tombstone = self.hash(&session.id).await?;
        if !tombstone.as_ref().is_some_and(|hash| self.is_live(hash)) {
            let planner = self.planner();
            Visit { extends: true, ..visit.clone() }.record_access(&mut session, &planner);
            let mut plan = planner.create_over(tombstone.as_ref(), &mut session);
            successor.into_iter().for_each(|successor| planner.guard(&mut plan, successor, &[], None));
            if self.commit_once(vec![plan]).await?.is_done() {
                return Ok(Some(session.stored()));
            }
        }
        self.track(self.hash(&session.id).await?, None).await
    }
}
