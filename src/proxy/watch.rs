//! Tells a host when to close a WebSocket: when the session that opened it has ended, or its login has changed or
//! no longer counts. Looking has its login checked with the provider as a request does, and extends the session only
//! if the client has sent a message.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Edge;
use crate::host::Host;
use crate::log;
use crate::oidc::{Client, recheck};
use crate::session::attribute::{DIGEST, TOUCHED};
use crate::session::{Handle, Session, SessionId};
use crate::store::{self, Store};
use crate::time::{self, Millis};

/// How many sockets' sessions one thread rechecks or touches at once. The others get their turn at a later look.
const MAX_RECHECKS: usize = 256;

/// A session, as it was at a socket's handshake.
#[derive(Clone)]
pub struct Watch {
    id: SessionId,
    handle: Handle,
    login: Option<Login>,
    /// When the client last sent a message that counts as use of the session. The host sets it.
    pub last_message: Option<Millis>,
    /// When the session would end by its idle limit, as of the last look.
    pub idle_expiry: Option<Millis>,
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
        Self {
            id: session.id.clone(),
            handle: session.handle.clone(),
            login,
            last_message: None,
            idle_expiry: session.idle_expiry(),
        }
    }

    pub(super) fn names(&self) -> (SessionId, Handle) {
        (self.id.clone(), self.handle.clone())
    }
}

impl<H: Host> Edge<H> {
    /// For each watch, whether its socket may stay open. A watch follows a change of id.
    pub async fn review(&self, watches: &mut [Watch]) -> Result<Vec<bool>, store::Error> {
        let known: Vec<_> = watches.iter().map(Watch::names).collect();
        let mut touched = BTreeSet::new();
        let review = |(watch, session): (&mut Watch, Option<Session>)| {
            let Some(session) = session else {
                return false;
            };
            let now = Watch::of(&session);
            watch.id = now.id;
            watch.handle = now.handle;
            watch.idle_expiry = now.idle_expiry;
            let is_used = |sent| session.message_needs_touch(sent, time::now(), &self.config().session);
            let is_same_login = watch.login.is_none() || watch.login == now.login;
            if is_same_login && watch.last_message.is_some_and(is_used) && touched.insert(watch.handle.clone()) {
                self.spawn_message_touch(watch.id.clone());
            }
            watch.login.is_none() || (watch.login == now.login && self.keep_checked(session))
        };
        Ok(watches.iter_mut().zip(self.store.look_up(&known).await?).map(review).collect())
    }

    fn spawn_message_touch(&self, id: SessionId) {
        if Rc::strong_count(&self.socket_rechecks) <= MAX_RECHECKS {
            let (store, permit) = (Rc::clone(&self.store), Rc::clone(&self.socket_rechecks));
            H::spawn(async move {
                touch_for_message(&store, &id).await.unwrap_or_else(|error| log::warn("touch-failed", error));
                drop(permit);
            });
        }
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

/// If another write gets there first, the next look tries again.
async fn touch_for_message<H: Host>(store: &Store<H>, id: &SessionId) -> Result<(), store::Error> {
    let Some(session) = store.load(std::slice::from_ref(id), None).await? else {
        return Ok(());
    };
    let (planner, mut next) = (store.planner(), session.clone());
    next.touch_for_message(planner.now);
    let mut plan = planner.change(&session, &mut next);
    planner.require(&mut plan, &session, TOUCHED);
    planner.require(&mut plan, &session, DIGEST);
    store.commit(plan).await?;
    Ok(())
}
