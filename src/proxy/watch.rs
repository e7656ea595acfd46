//! Tells a host when to close a WebSocket: when the session that opened it has ended, or its login has changed or
//! no longer counts. Looking does not extend a session, but has its login checked with the provider as a request does.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Edge;
use crate::host::Host;
use crate::oidc::{Client, recheck};
use crate::session::{Handle, Session, SessionId};
use crate::{store, time};

/// How many sockets' logins one thread has checked at once. The others get their turn at a later look.
const MAX_RECHECKS: usize = 256;

/// A session, as it was at a socket's handshake.
#[derive(Clone)]
pub struct Watch {
    id: SessionId,
    handle: Handle,
    login: Option<Login>,
}

#[derive(Clone, PartialEq)]
struct Login {
    user: Option<String>,
    roles: BTreeSet<String>,
    provider: Option<String>,
}

impl Watch {
    pub(super) fn of(session: &Session) -> Self {
        let login = session.identity.logged_in.then(|| Login {
            user: session.identity.user.clone(),
            roles: session.identity.roles.iter().cloned().collect(),
            provider: session.grant().map(|grant| grant.provider),
        });
        Self { id: session.id.clone(), handle: session.handle.clone(), login }
    }
}

impl<H: Host> Edge<H> {
    /// For each watch, whether its socket may stay open. A watch follows a change of id.
    pub async fn review(&self, watches: &mut [Watch]) -> Result<Vec<bool>, store::Error> {
        let known: Vec<_> = watches.iter().map(|watch| (watch.id.clone(), watch.handle.clone())).collect();
        let review = |(watch, session): (&mut Watch, Option<Session>)| {
            let Some(session) = session else {
                return false;
            };
            let now = Watch::of(&session);
            watch.id = now.id;
            watch.handle = now.handle;
            watch.login.is_none() || (watch.login == now.login && self.keep_checked(session))
        };
        Ok(watches.iter_mut().zip(self.store.look_up(&known).await?).map(review).collect())
    }

    /// Starts the recheck of a provider's login if that is due. False if the login no longer counts.
    fn keep_checked(&self, session: Session) -> bool {
        let Some(grant) = session.grant() else {
            return true;
        };
        let Ok(client) = Client::new(&self.store, &grant.provider) else {
            return false;
        };
        let counts = !grant.has_lapsed(client.provider, time::now());
        let is_due = grant.urgency(client.provider, false, time::now()).is_some() && client.can_ask(&grant);
        if is_due && Rc::strong_count(&self.socket_rechecks) <= MAX_RECHECKS {
            let store = Rc::clone(&self.store);
            let permit = Rc::clone(&self.socket_rechecks);
            H::spawn(async move {
                recheck::check(&store, &session, &grant).await;
                drop(permit);
            });
        }
        counts
    }
}
