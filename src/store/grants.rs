//! Sessions that were logged in at a provider: their rechecks, and the provider's logout.

use super::{ATTEMPTS, Error, Loaded, Store};
use crate::redis::Driver;
use crate::session::Session;
use crate::session::attribute::GRANT;
use crate::session::grant::Grant;
use crate::session::revocation::Order;
use crate::time::{self, Millis, SECOND};

/// Providers wait only a few seconds for the answer to a logout. The sweep does what is left.
const LOGOUT_TIME: Millis = 2 * SECOND;

impl<H: Driver> Store<H> {
    /// Stores `new`, with the `roles` of a provider that has confirmed it. Does nothing if the session has ended,
    /// or a login has replaced `old` meanwhile.
    pub async fn replace_grant(
        &self,
        seen: &Session,
        old: &Grant,
        new: &Grant,
        roles: Option<&[String]>,
    ) -> Result<(), Error> {
        for attempt in 0..ATTEMPTS {
            self.back_off(attempt).await;
            let Some(current) = self.holder_of(seen, old).await? else {
                return Ok(());
            };
            let (planner, mut next) = (self.planner(), current.clone());
            match roles {
                Some(roles) => next.renew_login(new, roles, &self.config.store)?,
                None => next.set_grant(new),
            }
            let mut plan = planner.change(&current, &mut next);
            planner.require(&mut plan, &current, GRANT);
            if self.commit(plan).await?.is_done() {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    /// The session as it is now, if it still has that grant's tokens.
    pub async fn holder_of(&self, seen: &Session, grant: &Grant) -> Loaded {
        let current = self.follow(seen).await?;
        Ok(current.filter(|current| current.grant().is_some_and(|held| held.sealed == grant.sealed)))
    }

    /// Ends the sessions that have this mark.
    pub async fn end_marked(&self, mark: &str) -> Result<(), Error> {
        let deadline = time::now() + LOGOUT_TIME;
        for user in self.read_one(self.ledger().users_marked(mark)).await? {
            self.give_order(&Order::Marked(user.text().to_owned(), mark.to_owned()), deadline).await?;
        }
        Ok(())
    }
}
