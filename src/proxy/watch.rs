//! Tells a host when to close a WebSocket: when the session that opened it has ended, or its login has changed or
//! no longer counts. Looking has its login checked with the provider as a request does, and extends the session only
//! if the client has sent a message. A socket that a bearer token opened closes when that runs out.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Edge;
use crate::host::Host;
use crate::log;
use crate::oidc::bearer::Caller;
use crate::oidc::{Client, jwt, recheck};
use crate::session::{Handle, Session, SessionId};
use crate::store::{self, Summary};
use crate::time::{self, Millis};

/// How many sockets' sessions one thread rechecks or touches at once. The others get their turn at a later look.
const MAX_RECHECKS: usize = 256;

/// A session or a token, as it was at a socket's handshake.
#[derive(Clone)]
pub struct Watch {
    credential: Credential,
    login: Option<Login>,
    /// When the client last sent a message that counts as use of the session. The host sets it.
    pub last_message: Option<Millis>,
    /// When the session would end by its idle limit, as of the last look.
    pub idle_expiry: Option<Millis>,
}

#[derive(Clone)]
enum Credential {
    Session { id: SessionId, handle: Handle },
    Token { expires: Millis },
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
            credential: Credential::Session { id: session.id.clone(), handle: session.handle.clone() },
            login,
            last_message: None,
            idle_expiry: session.idle_expiry(),
        }
    }

    pub(super) fn of_token(caller: &Caller) -> Self {
        let credential = Credential::Token { expires: caller.expires.saturating_add(jwt::MAX_SKEW) };
        Self { credential, login: None, last_message: None, idle_expiry: None }
    }

    /// None for a token.
    pub(super) fn session(&self) -> Option<(&Handle, &SessionId)> {
        match &self.credential {
            Credential::Session { id, handle } => Some((handle, id)),
            Credential::Token { .. } => None,
        }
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
            let state = match &watch.credential {
                Credential::Session { handle, .. } => states.get(handle),
                Credential::Token { expires } => return Ok(time::now() < *expires),
            };
            let (now, login_counts, session) = match state {
                Some(Ok(Some(state))) => state,
                Some(Err(error)) => return Err(error.clone()),
                _ => return Ok(false),
            };
            watch.credential.clone_from(&now.credential);
            watch.idle_expiry = now.idle_expiry;
            let is_used = |sent| session.message_needs_touch(sent, time::now(), &self.config().session);
            let is_same_login = watch.login.is_none() || watch.login == now.login;
            if is_same_login && watch.last_message.is_some_and(is_used) && touched.insert(session.handle.clone()) {
                self.spawn_message_touch(session.id.clone());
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
        let ids: BTreeMap<_, _> = watches.filter_map(Watch::session).collect();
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
