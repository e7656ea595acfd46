//! What an update does, given the session that the request saw and the one that is there now.
//!
//! - A session that ended or passed to another user meanwhile is not written to. Only `login` and
//!   `logout` still succeed.
//! - An update follows a change of id, but is not told the new id and does not change it again:
//!   the browser's cookie would be left dead.
//! - A login with an id that the same user's login has just replaced, as by a double click, joins that session.
//! - Nothing follows a change of id that a kept cookie made. That may have been a login, so whoever
//!   holds the old id must not write to the session. Its cookie changes are handed back as *late*.

use super::edit::Edited;
use super::update::{Login, Revoke, Step, Update};
use super::vault::CookieChange;
use super::{Reason, Session, SessionId, attribute};
use crate::codec;
use crate::config::Config;
use crate::time::Millis;

/// The most that a session's attributes and kept cookies may weigh.
pub const MAX_SESSION_BYTES: usize = 1024 * 1024;
/// The most late changes that one answer hands to the browser.
pub const MAX_LATE_CHANGES: usize = 16;
const MAX_FIELDS: usize = 1000;

/// Why nothing of an update is stored. The texts hold no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the session ended, changed its id or passed to another user while this request was under way")]
    Ended,
    #[error("the session would have more than {MAX_FIELDS} attributes or {MAX_SESSION_BYTES} bytes")]
    TooLarge,
    #[error("the attribute {}: {cause}", attribute::quoted_start(name))]
    Attribute { name: String, cause: codec::Error },
    #[error(
        "Spring logged this user in with other roles, which only store.identity = \"security-context\" lets an origin change"
    )]
    RolesDiffer,
    #[error("the login lacks one of store.required_authorities, so it would not count")]
    AuthorityMissing,
}

/// What the answer does to the id that the browser holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Cookie {
    #[default]
    Keep,
    Set,
    Clear,
}

/// What is to be stored, and what the browser is told.
#[derive(Default)]
pub struct Decision {
    /// Why the current session ends.
    pub ends: Option<Reason>,
    pub next: Option<Session>,
    /// Whether `next` is the current session changed, and not a new one.
    pub continues: bool,
    /// Whether `next` is a copy of what the request saw, to be made only while the original lives.
    pub forks: bool,
    /// Whether requests that still carry the old id go on seeing the old state.
    pub leaves_copy: bool,
    pub cookie: Cookie,
    /// Cookie changes that count once the browser shows them together with the session's new id.
    pub late: Vec<CookieChange>,
    /// Whose sessions end, and which.
    pub revocations: Vec<(String, Revoke)>,
}

/// All that a decision depends on, beside the update.
pub struct Situation<'a> {
    /// The session as the request saw it.
    pub seen: Option<&'a Session>,
    /// The same session now, if it still lives. For a login that saw none: the session of that
    /// user which has just replaced the request's id.
    pub current: Option<&'a Session>,
    /// The id to use if a new one is needed.
    pub fresh: &'a SessionId,
    pub now: Millis,
    pub config: &'a Config,
}

/// Applies the update to a copy of the session.
pub fn decide(update: &Update, situation: &Situation) -> Result<Decision, Refusal> {
    let mut draft = Draft::start(update, situation)?;
    if draft.is_shut_out {
        return Ok(draft.decision);
    }
    for step in &update.steps {
        draft.take(step)?;
    }
    if let Some(next) = &mut draft.decision.next {
        std::mem::take(&mut draft.edited).store(next)?;
    }
    draft.keep_cookies(update);
    if let Some(next) = &draft.decision.next {
        check_size(next, if draft.decision.continues { situation.current } else { None })?;
    }
    Ok(draft.decision)
}

struct Draft<'a> {
    situation: &'a Situation<'a>,
    decision: Decision,
    /// The session has an id that this request does not know.
    moved: bool,
    /// The request's session is no longer its to write to.
    is_shut_out: bool,
    logged_out: Option<String>,
    edited: Edited,
}

impl<'a> Draft<'a> {
    /// Chooses the session that the steps apply to: the current one, a fork of the seen one, or none.
    fn start(update: &Update, situation: &'a Situation) -> Result<Self, Refusal> {
        let mut draft = Self {
            situation,
            decision: Decision::default(),
            moved: false,
            is_shut_out: false,
            logged_out: None,
            edited: Edited::default(),
        };
        let Some(seen) = situation.seen else {
            draft.decision.next = situation.current.cloned();
            draft.moved = situation.current.is_some();
            draft.decision.continues = situation.current.is_some();
            return Ok(draft);
        };
        let login_or_logout = update.login_or_logout();
        draft.moved = situation.current.is_some_and(|current| current.id != seen.id);

        let current = situation.current.filter(|current| match login_or_logout {
            _ if current.has_same_user(seen) => true,
            // Two logins of one user at once, as by a double click, end in one session.
            Some(Step::Login(login)) if draft.moved => current.identity.is(&login.user) && !seen.identity.logged_in,
            other => other.is_some() && !draft.moved,
        });
        let Some(current) = current else {
            draft.is_shut_out = login_or_logout.is_none();
            return if draft.is_shut_out && update.must_be_kept() { Err(Refusal::Ended) } else { Ok(draft) };
        };

        let moved_by_vault = draft.moved && (seen.is_copy || !current.vault().eq(seen.vault()));
        let late = update.cookies.iter().filter(|change| draft.moved && change.still_applies(current));
        let late: Vec<_> = late.cloned().collect();
        let can_hand_back = situation.config.cookie.header.is_none() && late.len() <= MAX_LATE_CHANGES;
        draft.decision.forks = match login_or_logout {
            Some(Step::Login(_)) => moved_by_vault,
            Some(_) => false,
            None if moved_by_vault && !update.steps.is_empty() => return Err(Refusal::Ended),
            None => !can_hand_back && late.iter().any(|change| change.is_deliberate),
        };
        if draft.decision.forks {
            draft.decision.next = Some(seen.fork(situation.fresh.clone()));
            draft.decision.cookie = Cookie::Set;
            return Ok(draft);
        }
        if can_hand_back {
            draft.decision.late = late;
        }
        draft.is_shut_out = draft.moved && update.steps.is_empty();
        draft.decision.continues = !draft.is_shut_out;
        draft.decision.next = draft.decision.continues.then(|| current.clone());
        Ok(draft)
    }

    fn take(&mut self, step: &Step) -> Result<(), Refusal> {
        let config = self.situation.config;
        let knows_id = self.knows_id();
        match (step, &mut self.decision.next) {
            (Step::Logout, next) => {
                self.logged_out = next.as_ref().and_then(|next| next.identity.user.clone());
                self.end(Reason::Logout);
                self.decision.cookie = Cookie::Clear;
            }
            (Step::Login(login), _) => self.log_in(login)?,
            (Step::Set(name, value), _) => {
                self.edited.forget(name);
                self.session().set_attribute(name, value)?;
            }
            (Step::Edit(name, edit), _) => {
                let mut edited = std::mem::take(&mut self.edited);
                edited.apply(self.session(), name, edit)?;
                self.edited = edited;
            }
            (Step::Remove(name), Some(next)) => {
                self.edited.forget(name);
                next.put(&attribute::field(name), None);
            }
            (Step::Rotate, Some(_)) if knows_id => self.change_id(),
            (Step::Remember, Some(next)) => {
                next.stop_lasting();
                next.remember_for(super::LONGEST_COOKIE_SECONDS);
                next.set_idle_limit(config.session.remember_timeout);
                if knows_id {
                    self.decision.cookie = Cookie::Set;
                }
            }
            (Step::Timeout(limit), Some(next)) => {
                next.stop_lasting();
                next.set_idle_limit(*limit);
            }
            (Step::Revoke(which), next) => {
                let user = next.as_ref().and_then(|next| next.identity.user.clone());
                let user = user.or_else(|| self.logged_out.clone());
                self.decision.revocations.extend(user.map(|user| (user, which.clone())));
            }
            // These have nothing to act on. A session that has moved has had its change of id.
            (Step::Remove(_) | Step::Rotate | Step::Remember | Step::Timeout(_), _) => {}
        }
        Ok(())
    }

    fn log_in(&mut self, login: &Login) -> Result<(), Refusal> {
        let identity = self.decision.next.as_ref().map(|next| &next.identity);
        let logged_in = identity.is_some_and(|identity| identity.logged_in);
        if logged_in && !identity.is_some_and(|identity| identity.is(&login.user)) {
            self.end(Reason::Replaced);
        } else if self.knows_id() || !logged_in {
            self.change_id();
        } else if self.situation.seen.is_none_or(|seen| !seen.identity.logged_in) {
            // The other login's answer may never reach the browser, and this one proved the user.
            self.decision.cookie = Cookie::Set;
        }
        let Situation { now, config, .. } = self.situation;
        self.session().log_in(login, *now, &config.store)
    }

    fn keep_cookies(&mut self, update: &Update) {
        if !self.knows_id() {
            return;
        }
        self.decision.late.clear();
        let Situation { now, config, fresh, current, .. } = *self.situation;
        // What an earlier answer handed back belongs to the session that the request came with.
        let redeemed = if self.decision.continues || self.decision.forks { update.redeemed.as_slice() } else { &[] };
        let mut has_news = false;
        let mut has_changes = false;
        for change in redeemed.iter().chain(&update.cookies) {
            if change.cookie.is_some() || self.decision.next.is_some() {
                has_changes = true;
                has_news |= change.is_news(self.session());
                self.session().keep_cookie(change);
            }
        }
        if !has_changes {
            return;
        }
        let Some(next) = self.decision.next.as_mut() else {
            return;
        };
        if current.is_some() && has_news && next.id != *fresh {
            next.id = fresh.clone();
            self.decision.cookie = Cookie::Set;
            self.decision.leaves_copy = true;
        }
        next.drop_cookies(|kept| !kept.is_fresh(now));
        next.fit_lifetime_to_cookies(self.decision.cookie == Cookie::Set, now, &config.session);
    }

    fn knows_id(&self) -> bool {
        !self.moved || self.decision.cookie != Cookie::Keep
    }

    fn change_id(&mut self) {
        self.session().id = self.situation.fresh.clone();
        self.decision.cookie = Cookie::Set;
    }

    fn end(&mut self, reason: Reason) {
        if self.decision.continues {
            self.decision.ends = Some(reason);
        }
        self.decision.continues = false;
        self.decision.next = None;
        self.edited = Edited::default();
    }

    /// The session to write to, which is made if there is none.
    fn session(&mut self) -> &mut Session {
        let Situation { fresh, now, config, .. } = self.situation;
        self.decision.next.get_or_insert_with(|| {
            self.decision.cookie = Cookie::Set;
            Session::new((*fresh).clone(), *now, config)
        })
    }
}

/// A session that Spring made larger than the limits can still shrink, log in and log out.
fn check_size(next: &Session, before: Option<&Session>) -> Result<(), Refusal> {
    let size = |session: &Session| {
        let vault = session.vault().map(|(field, bytes)| (field.as_str(), bytes.as_slice()));
        let all = attribute::data(session.fields()).chain(vault);
        all.fold((0, 0), |(count, sum), (name, bytes)| (count + 1, sum + name.len() + bytes.len()))
    };
    let (count, bytes) = size(next);
    let (had_count, had_bytes) = before.map(size).unwrap_or_default();
    let fits = count <= MAX_FIELDS.max(had_count) && bytes <= MAX_SESSION_BYTES.max(had_bytes);
    fits.then_some(()).ok_or(Refusal::TooLarge)
}

#[cfg(test)]
mod tests;
