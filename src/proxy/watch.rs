//! Tells a host when to close a WebSocket: when the session that opened it has ended, or its login has changed or
//! no longer counts. Looking has its login checked with the provider as a request does, and extends the session only
//! if the client has sent a message.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Edge;
use crate::host::Host;
use crate::log;
use crate::oidc::{Client, recheck};
use crate::session::{Handle, Session, SessionId};
use crate::store::{self, Summary};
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

    pub(super) fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl<H: Host> Edge<H> {
    /// For each watch, whether its socket may stay open, or why that is not known. A watch follows a change of id.
    pub async fn review(&self, watches: &mut [Watch]) -> Vec<Result<bool, store::Error>> {
        let sessions = self.sessions_of(watches.iter()).await;
        let state = |session: Summary| (Watch::of(&session), self.keep_checked(&session), session);
        let states = sessions.into_iter().map(|(handle, found)| (handle, found.map(|found| found.map(state))));
        let states: BTreeMap<_, _> = states.collect();
        let mut touched = BTreeSet::new();
        let review = |watch: &mut Watch| {
            let (now, login_counts, session) = match states.get(&watch.handle) {
                Some(Ok(Some(state))) => state,
                Some(Err(error)) => return Err(error.clone()),
                _ => return Ok(false),
            };
            watch.id.clone_from(&now.id);
            watch.handle.clone_from(&now.handle);
            watch.idle_expiry = now.idle_expiry;
            let is_used = |sent| session.message_needs_touch(sent, time::now(), &self.config().session);
            let is_same_login = watch.login.is_none() || watch.login == now.login;
            if is_same_login && watch.last_message.is_some_and(is_used) && touched.insert(watch.handle.clone()) {
                self.spawn_message_touch(watch.id.clone());
            }
            Ok(watch.login.is_none() || (watch.login == now.login && *login_counts))
        };
        watches.iter_mut().map(review).collect()
    }

    /// The live sessions of these watches, by their handles. Each is looked at once, however many sockets it has.
    pub(super) async fn sessions_of<'a>(
        &self,
        watches: impl Iterator<Item = &'a Watch>,
    ) -> BTreeMap<Handle, Result<Option<Summary>, store::Error>> {
        let ids: BTreeMap<_, _> = watches.map(|watch| (&watch.handle, &watch.id)).collect();
        let known: Vec<_> = ids.into_iter().map(|(handle, id)| (id.clone(), handle.clone())).collect();
        let sessions = self.store.sessions().summarize(&known).await;
        known.into_iter().map(|(_, handle)| handle).zip(sessions).collect()
    }

    fn spawn_message_touch(&self, id: SessionId) {
        if Rc::strong_count(&self.socket_rechecks) <= MAX_RECHECKS {
            let (store, permit) = (Rc::clone(&self.store), Rc::clone(&self.socket_rechecks));
            H::spawn(async move {
                store.sessions().touch_for_message(&id).await.unwrap_or_else(|error| log::warn("touch-failed", error));
                drop(permit);
            });
        }
    }

    /// Starts the recheck of a provider's login if that is due. False if the login no longer counts.
    fn keep_checked(&self, session: &Summary) -> bool {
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
            let session = session.clone();
            H::spawn(async move {
                recheck::check(&store, &session, &grant).await;
                drop(permit);
            });
        }
        counts
    }
}
