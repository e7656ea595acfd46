//! Tells a host when to close a WebSocket: when the session that opened it has ended, or its login
//! has changed. Looking does not extend a session.

use super::Edge;
use crate::host::Host;
use crate::session::{Handle, Session, SessionId};
use crate::store;

/// A session, as it was at a socket's handshake.
#[derive(Clone)]
pub struct Watch {
    id: SessionId,
    handle: Handle,
    /// The user and the roles, if someone was logged in.
    login: Option<(Option<String>, Vec<String>)>,
}

impl Watch {
    pub(super) fn of(session: &Session) -> Self {
        let identity = &session.identity;
        let login = identity.logged_in.then(|| (identity.user.clone(), identity.roles.clone()));
        Self { id: session.id.clone(), handle: session.handle.clone(), login }
    }
}

impl<H: Host> Edge<H> {
    /// For each watch, whether its socket may stay open. A watch follows a change of id.
    pub async fn review(&self, watches: &mut [Watch]) -> Result<Vec<bool>, store::Error> {
        let known: Vec<_> = watches.iter().map(|watch| (watch.id.clone(), watch.handle.clone())).collect();
        let review = |(watch, session): (&mut Watch, Option<Session>)| {
            let Some(now) = session.as_ref().map(Watch::of) else {
                return false;
            };
            (watch.id, watch.handle) = (now.id, now.handle);
            watch.login.is_none() || watch.login == now.login
        };
        Ok(watches.iter_mut().zip(self.store.look_up(&known).await?).map(review).collect())
    }
}
