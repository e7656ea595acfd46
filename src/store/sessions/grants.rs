//! Stores what a recheck has learned of a login at a provider.

use super::Sessions;
use crate::redis::Driver;
use crate::session::Session;
use crate::session::attribute::GRANT;
use crate::session::grant::Grant;
use crate::store::{ATTEMPTS, Error, Loaded};

impl<H: Driver> Sessions<'_, H> {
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
            let planner = self.planner();
            let mut next = current.clone();
            match roles {
                Some(roles) => next.renew_login(new, roles, &self.config.store)?,
                None => next.set_grant(new),
            }
            // A full Redis must not keep a user in a role that they have lost.
            let mut plan = planner.change(&current, &mut next).essential();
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
}
