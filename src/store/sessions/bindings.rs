//! Finds and stores a session's binding to its browser. [`crate::session::binding`] has the rules.

use super::Sessions;
use crate::redis::Driver;
use crate::session::binding::Binding;
use crate::session::{Handle, Session, SessionId};
use crate::store::{ATTEMPTS, Error, random_secret};
use crate::time;

impl<H: Driver> Sessions<'_, H> {
    /// Has a session that is logging in offer a binding, if the settings say so.
    pub(super) fn offer_binding(&self, session: &mut Session) {
        if self.config.session.device_binding {
            session.offer_binding(random_secret, time::now());
        }
    }

    /// The live session whose binding goes by this handle, and that binding. The ids of the request's cookies find it if
    /// its record was evicted. A browser that is told None drops its key for good, so this waits a moment for a
    /// session that may be between two ids.
    pub async fn find_binding(&self, handle: &Handle, ids: &[SessionId]) -> Result<Option<(Session, Binding)>, Error> {
        let with_binding = |session: Session| {
            let binding = session.binding().filter(|binding| binding.handle == handle.as_str())?;
            self.is_live(&session).then_some((session, binding))
        };
        if let Some(found) = self.peek(ids).await?.and_then(with_binding) {
            return Ok(Some(found));
        }
        for attempt in 0..ATTEMPTS {
            let Some(entry) = self.entries(std::slice::from_ref(handle)).await?.pop() else {
                // A link from another site leads to a renewal with no cookie.
                if ids.is_empty() && self.is_due(handle).await? {
                    return Err(Error::Contended);
                }
                let known: Vec<_> = ids.iter().map(|id| (id, handle)).collect();
                return Ok(self.locate(&known).await?.into_iter().find_map(|hash| with_binding(hash.ok()??)));
            };
            match entry.hash {
                // Spring may have changed its id, in an answer that has yet to pass an edge.
                Ok(None) => self.back_off(attempt).await,
                hash => return Ok(hash.ok().flatten().and_then(with_binding)),
            }
        }
        Ok(None)
    }

    /// Spends a challenge that `key` has signed, and gives the binding as it is then. None if the proof does not count.
    pub async fn accept_proof(
        &self,
        mut session: Session,
        key: &str,
        challenge: &str,
    ) -> Result<Option<Binding>, Error> {
        for attempt in 0..ATTEMPTS {
            let Some(proven) = session.binding().and_then(|held| held.after_proof(key, challenge, time::now())) else {
                return Ok(None);
            };
            let mut next = session.clone();
            next.set_binding(&proven);
            // A full Redis must neither lock the owner out nor leave a login unbound.
            if self.commit_once(vec![self.planner().change(&session, &mut next).essential()]).await?.is_done() {
                return Ok(Some(proven));
            }
            self.back_off(attempt).await;
            match self.follow(&session).await? {
                Some(fresh) => session = fresh,
                None => return Ok(None),
            }
        }
        Err(Error::Contended)
    }
}
