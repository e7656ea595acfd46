//! Who is logged in.
//!
//! - `SPRING_SECURITY_CONTEXT` decides when the session has one, even an unreadable one.
//! - Otherwise the principal-name attribute does, with the roles that the edge's login gave.
//! - A provider's grant belongs to the one login that came with it. Any other login drops it.
//! - The edge stamps each login that it makes or sees, which is how it knows a new one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::attribute::{BINDING, GRANT, LOGIN, SECURITY_CONTEXT, field, principal_field};
use super::decision::Refusal;
use super::grant::Grant;
use super::{Session, update};
use crate::cache::Cache;
use crate::codec::{self, Encoding, security};
use crate::config::StoreConfig;
use crate::time::Millis;

/// What a thread keeps of security contexts and their logins.
const CONTEXTS_BYTES: usize = 4_000_000;

/// What a session's hash says of its user.
#[derive(Clone, Default)]
pub struct Identity {
    pub logged_in: bool,
    /// None with `logged_in` is a principal whose name could not be found.
    pub user: Option<String>,
    pub roles: Vec<String>,
    /// The name under which Spring indexes the session. An anonymous token has one too.
    pub index_name: Option<String>,
    /// Why the security context could not be read.
    pub unreadable: Option<codec::Error>,
    /// Spring has authenticated the user, but not yet with all of `required_authorities`.
    is_partial: bool,
    stamp: Option<Stamp>,
}

/// The login that the edge last made or saw, as `edge.login` holds it.
#[derive(Clone, Serialize, Deserialize)]
struct Stamp {
    at: Millis,
    /// For a login that Spring made unseen, whose `at` is a guess: the earliest that it can have been.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earliest: Option<Millis>,
    user: Option<String>,
    /// Present when the edge wrote the principal-name attribute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    roles: Option<Vec<String>>,
}

impl Identity {
    pub(super) fn read(session: &Session, store: &StoreConfig) -> Self {
        let principal = session.text(principal_field(store.layout));
        let principal = principal.filter(|name| !name.is_empty());
        let stamp = session.text(LOGIN);
        let mut identity = Self {
            index_name: principal.clone(),
            stamp: stamp.and_then(|stamp| serde_json::from_str(&stamp).ok()),
            ..Self::default()
        };
        let Some(context) = session.bytes(SECURITY_CONTEXT) else {
            let own_stamp = identity.stamp.as_ref().filter(|stamp| stamp.user == principal);
            identity.roles = own_stamp.and_then(|n| n.roles.clone()).unwrap_or_default();
            identity.logged_in = principal.is_some();
            identity.user = principal;
            return identity;
        };
        match read_context(session.encoding_of(context), context, store.principal_field.as_deref()) {
            Ok(Some(authentication)) => {
                let name = authentication.name.filter(|name| !name.is_empty());
                identity.index_name = principal.or_else(|| name.clone());
                identity.is_partial = authentication.logged_in && !has_required(&authentication.roles, store);
                if authentication.logged_in && !identity.is_partial {
                    identity.logged_in = true;
                    identity.user = name;
                    identity.roles = authentication.roles;
                }
            }
            Ok(None) => {}
            Err(error) => identity.unreadable = Some(error),
        }
        identity
    }

    /// Whether a session that is listed under the user's name must end when the user's do. Spring
    /// knows the name of a principal class that the edge can't read, and indexes by it.
    pub fn may_be(&self, user: &str) -> bool {
        let is_unnamed = self.logged_in && self.user.is_none();
        self.is(user) || is_unnamed || (self.is_partial && self.index_name.as_deref().is_none_or(|name| name == user))
    }

    /// Whether someone is logged in, or partly, or might be.
    pub fn may_be_anyone(&self) -> bool {
        self.logged_in || self.is_partial || self.unreadable.is_some()
    }

    /// Whether someone is logged in whom no order for one user can reach.
    pub fn is_nameless(&self) -> bool {
        self.logged_in && self.user.is_none() && self.index_name.is_none()
    }

    /// Whether this user is logged in.
    pub fn is(&self, user: &str) -> bool {
        self.user.as_deref() == Some(user)
    }

    /// Whether it has just these roles, in any order.
    pub fn has_roles(&self, roles: &[String]) -> bool {
        without_factors(&self.roles) == without_factors(roles)
    }

    fn own_stamp(&self) -> Option<&Stamp> {
        let stamp = self.stamp.as_ref();
        stamp.filter(|stamp| self.logged_in && stamp.user == self.user)
    }
}

impl Session {
    /// Whether both have the same login, or both none.
    pub fn has_same_user(&self, other: &Self) -> bool {
        let ours = &self.identity;
        let theirs = &other.identity;
        let unnamed = ours.logged_in && ours.user.is_none();
        (ours.logged_in, &ours.user) == (theirs.logged_in, &theirs.user)
            && (!unnamed || self.bytes(SECURITY_CONTEXT) == other.bytes(SECURITY_CONTEXT))
    }

    /// Spring keeps no login time. For its logins this is the last access before the edge saw
    /// the login, or the creation time of a session that the edge has never seen.
    pub fn authenticated_at(&self) -> Option<Millis> {
        let estimate = if self.is_adopted { self.accessed } else { self.created };
        let at = self.identity.own_stamp().map_or(estimate, |stamp| stamp.at);
        self.identity.logged_in.then_some(at)
    }

    /// The earliest time at which the session's login, or whatever may be one, can have been made.
    pub fn earliest_login(&self) -> Millis {
        match self.identity.own_stamp() {
            Some(stamp) => stamp.earliest.unwrap_or(stamp.at),
            None => self.created,
        }
    }

    pub(super) fn login_is_stamped(&self) -> bool {
        let expected = match self.identity.logged_in {
            true => self.identity.own_stamp().is_some(),
            false => self.identity.stamp.is_none(),
        };
        expected && !self.has_overruled_principal()
    }

    /// Left in place, our principal name would log its user in again once Spring's context goes.
    fn has_overruled_principal(&self) -> bool {
        let ours = self.identity.stamp.as_ref().is_some_and(|stamp| stamp.roles.is_some());
        ours && self.bytes(SECURITY_CONTEXT).is_some()
    }

    /// Brings the stamp into line with what Spring did. `anew` is the same user logging in again.
    pub fn stamp_login(&mut self, anew: bool, store: &StoreConfig) {
        if self.login_is_stamped() && !anew {
            return;
        }
        if self.identity.logged_in {
            self.stop_lasting();
            if self.identity.own_stamp().is_none() {
                self.drop_grant();
            }
        }
        if self.has_overruled_principal() {
            self.put(principal_field(store.layout), None);
        }
        let at = self.authenticated_at().map(|at| if anew { self.accessed } else { at });
        let user = self.identity.user.clone();
        let earliest = if anew { None } else { Some(self.earliest_login()) };
        self.put_stamp(at.map(|at| Stamp { at, earliest, user, roles: None }), store);
    }

    /// Stores a login. Unless the edge writes security contexts, one that Spring made for the same user
    /// stays, since it holds the app's own principal. Only a provider can then change the roles.
    pub(super) fn log_in(&mut self, login: &update::Login, now: Millis, store: &StoreConfig) -> Result<(), Refusal> {
        let is_springs = self.identity.is(&login.user) && self.has_springs_context(store);
        let roles = match (is_springs, &login.grant) {
            (true, _) if self.identity.has_roles(&login.roles) => None,
            (true, None) => return Err(Refusal::RolesDiffer),
            _ => self.write_login(&login.user, &login.roles, store)?,
        };
        self.stop_lasting();
        match &login.grant {
            Some(grant) => self.set_grant(grant),
            None => self.drop_grant(),
        }
        // As in Spring: whoever planted the session may know its CSRF token.
        self.put(&field(security::csrf_attribute(store.layout.is_reactive())), None);
        // The time tells one login from the next, so it never repeats.
        let at = self.identity.stamp.as_ref().map_or(now, |last| now.max(last.at.saturating_add(1)));
        let user = Some(login.user.clone());
        self.put_stamp(Some(Stamp { at, earliest: None, user, roles }), store);
        Ok(())
    }

    /// Stores a grant that the provider has confirmed, with the roles that it now gives. The login stays the same one.
    pub fn renew_login(&mut self, grant: &Grant, roles: &[String], store: &StoreConfig) -> Result<(), Refusal> {
        let old = self.grant();
        let has_same_roles = match old.as_ref().and_then(|old| old.roles_digest.as_ref()) {
            digest @ Some(_) if self.has_springs_context(store) => digest == grant.roles_digest.as_ref(),
            _ => self.identity.has_roles(roles),
        };
        self.set_grant(grant);
        let Some(mut stamp) = self.identity.own_stamp().cloned() else {
            return Err(Refusal::Ended);
        };
        if !has_same_roles {
            stamp.roles = self.write_login(&grant.user, roles, store)?;
        }
        // A write of the stamp also lists the session under a new `sid`.
        if !has_same_roles || old.is_none_or(|old| old.subject != grant.subject) {
            self.put_stamp(Some(stamp), store);
        }
        Ok(())
    }

    /// Takes the grant, the roles and the binding from a later state of the same login, and not its id or its data.
    pub fn take_login_from(&mut self, later: &Self) {
        for field in [BINDING, GRANT, LOGIN, SECURITY_CONTEXT] {
            match later.fields.get(field) {
                Some(bytes) => self.fields.insert(field.to_owned(), bytes.clone()),
                None => self.fields.remove(field),
            };
        }
        self.identity = later.identity.clone();
    }

    fn has_springs_context(&self, store: &StoreConfig) -> bool {
        !store.writes_security_context && self.bytes(SECURITY_CONTEXT).is_some()
    }

    /// Gives the roles back if the stamp must hold them.
    fn write_login(
        &mut self,
        user: &str,
        roles: &[String],
        store: &StoreConfig,
    ) -> Result<Option<Vec<String>>, Refusal> {
        let principal = principal_field(store.layout);
        if !store.writes_security_context {
            self.put(SECURITY_CONTEXT, None);
            self.put_text(principal, user);
            return Ok(Some(roles.to_vec()));
        }
        has_required(roles, store).then_some(()).ok_or(Refusal::AuthorityMissing)?;
        // Spring can't read a security context without type hints.
        let encoding = if self.encoding() == Encoding::Jdk { Encoding::Jdk } else { Encoding::JsonTyped };
        self.put(SECURITY_CONTEXT, Some(security::write(encoding, user, roles)));
        self.put(principal, None);
        Ok(None)
    }

    fn drop_grant(&mut self) {
        if self.bytes(GRANT).is_some() {
            self.put(GRANT, None);
        }
    }

    fn put_stamp(&mut self, stamp: Option<Stamp>, store: &StoreConfig) {
        let text = stamp.and_then(|stamp| serde_json::to_string(&stamp).ok());
        self.put(LOGIN, text.map(|text| self.encoding().string(&text)));
        self.identity = Identity::read(self, store);
    }
}

type Authenticated = Result<Option<security::Authentication>, codec::Error>;

fn read_context(encoding: Encoding, context: &[u8], principal_field: Option<&str>) -> Authenticated {
    thread_local!(static READ: Cache<Authenticated> = Cache::new(CONTEXTS_BYTES));
    let size = |read: &Authenticated| {
        let texts = read.iter().flatten().flat_map(|login| login.roles.iter().chain(&login.name));
        texts.map(|text| size_of::<String>() + text.len()).sum()
    };
    let key = [&[encoding as u8], principal_field.unwrap_or_default().as_bytes(), context];
    READ.with(|cache| cache.get_or_make(key, size, || security::read(encoding, context, principal_field)))
}

fn has_required(authorities: &[String], store: &StoreConfig) -> bool {
    store.required_authorities.iter().all(|required| authorities.contains(required))
}

/// Spring Security adds a `FACTOR_*` authority for each way in which the user proved who they are.
fn without_factors(roles: &[String]) -> BTreeSet<&String> {
    roles.iter().filter(|role| !role.starts_with("FACTOR_")).collect()
}
