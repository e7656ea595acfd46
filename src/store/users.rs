//! A user's sessions: those in the ledger, and those that only Spring's principal index knows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::future::join_all;

use super::{Error, Store};
use crate::args;
use crate::layout::plan::Command;
use crate::redis::Driver;
use crate::session::decision::Decision;
use crate::session::update::Revoke;
use crate::session::{Handle, Reason, Session, SessionId, encoding};

const ENDINGS_AT_ONCE: usize = 32;

impl<H: Driver> Store<H> {
    /// What the ledger and Spring's index list under the user's name. Either may be out of date.
    async fn listed_under(&self, user: &str) -> Result<(Vec<Handle>, Vec<SessionId>), Error> {
        let springs = self.keys.principal(user).map(|set| Command::new("SMEMBERS", &set, args![]));
        let mut sets = self.read([self.ledger().handles_of(user)].into_iter().chain(springs)).await?.into_iter();
        let (ours, springs) = (sets.next().unwrap_or_default(), sets.next().unwrap_or_default());
        let handles = ours.iter().filter_map(|member| Handle::parse(member.text()));
        // An app that changed its serializer may have listed an id in both encodings.
        let ids: BTreeSet<_> = springs.into_iter().filter_map(|id| encoding::read_string(&id.into_bytes())).collect();
        Ok((handles.collect(), ids.iter().filter_map(|id| SessionId::parse(id)).collect()))
    }

    /// The user's live sessions, with those whose login still lacks one of `required_authorities`.
    async fn claimed_by(&self, user: &str) -> Result<Vec<Session>, Error> {
        let (handles, mut ids) = self.listed_under(user).await?;
        let mut sessions: Vec<_> = self.entries(&handles).await?.into_iter().filter_map(|e| e.hash.ok()?).collect();
        let known: BTreeSet<_> = sessions.iter().map(|session| session.id.reveal()).collect();
        ids.retain(|id| !known.contains(id.reveal()));
        sessions.extend(self.hashes(&ids).await?.into_iter().filter_map(|hash| hash.ok()?));
        sessions.retain(|session| session.identity.may_be(user) && self.is_live(session));
        Ok(sessions)
    }

    /// The live ones, most recently used first. The ledger may not have heard of some yet.
    pub async fn sessions_of(&self, user: &str) -> Result<Vec<Session>, Error> {
        let mut sessions = self.claimed_by(user).await?;
        sessions.retain(|session| session.identity.logged_in);
        sessions.sort_by_cached_key(|s| Reverse((s.accessed, s.authenticated_at(), s.handle.clone())));
        Ok(sessions)
    }

    /// Ends all of the user's sessions, and counts them.
    pub async fn revoke_user(&self, user: &str) -> Result<usize, Error> {
        let mut revoked = 0;
        for some in self.claimed_by(user).await?.chunks(ENDINGS_AT_ONCE) {
            for ended in join_all(some.iter().map(|session| self.end(session.clone(), Reason::Revoked))).await {
                revoked += usize::from(ended?);
            }
        }
        let (handles, ids) = self.listed_under(user).await?;
        Ok(revoked + self.end_unreadable(&ids, &handles, Reason::Revoked).await?)
    }

    /// As [`Self::sessions_of`], each with a handle by which it can be found.
    pub async fn tracked_sessions_of(&self, user: &str) -> Result<Vec<Session>, Error> {
        let mut tracked = Vec::new();
        for session in self.sessions_of(user).await? {
            tracked.extend(self.track_if_live(Some(session)).await?);
        }
        Ok(tracked)
    }

    /// The sessions that the decision revokes, which never include the request's own.
    pub(super) async fn victims(&self, decision: &Decision, own: Option<&Session>) -> Result<Vec<Session>, Error> {
        let mut victims: Vec<Session> = Vec::new();
        for (user, which) in &decision.revocations {
            for session in Box::pin(self.claimed_by(user)).await? {
                let named = match which {
                    Revoke::Others => true,
                    Revoke::Handles(handles) => handles.iter().any(|h| h == session.handle.as_str()),
                };
                if named && !own.into_iter().chain(&victims).any(|other| other.handle == session.handle) {
                    victims.push(session);
                }
            }
        }
        Ok(victims)
    }

    /// Runs after each login has been stored, so the last of several parallel logins sees them
    /// all. None spares its own session: all agree on the order, and so on who stays.
    pub(super) async fn enforce_limit(&self, session: &Session) {
        let (Some(limit), Some(user)) = (self.config.session.max_per_user, &session.identity.user) else {
            return;
        };
        let evict = async {
            for surplus in self.sessions_of(user).await?.into_iter().skip(limit) {
                Box::pin(self.end(surplus, Reason::Evicted)).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = evict.await {
            error.log();
        }
    }
}
