//! Sessions that were logged in at a provider: their refreshed tokens, and the provider's logout.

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
    /// Stores `new` unless a login has replaced `old` meanwhile, and gives the session as it then is.
    pub async fn replace_grant(&self, seen: &Session, old: &Grant, new: &Grant) -> Loaded {
        for attempt in 0..ATTEMPTS {
            self.back_off(attempt).await;
            let current = match self.follow(seen).await? {
                Some(current) if current.grant().as_ref() == Some(old) => current,
                other => return Ok(other),
            };
            let (planner, mut next) = (self.planner(), current.clone());
            next.set_grant(new);
            let mut plan = planner.change(&current, &mut next);
            planner.require(&mut plan, &current, GRANT);
            if self.commit(plan).await?.is_done() {
                return Ok(Some(next.stored()));
            }
        }
        Err(Error::Contended)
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
