//! A request's session, from its load to the cookies that the answer must carry.
//!
//! `arrival` finds the session, `binding` checks its device and `grant` its login with the provider, and `departure`
//! stores what the origin's response asks for. `token` finds a caller who comes with a bearer token instead.

mod arrival;
mod binding;
mod departure;
mod grant;
mod near;
mod token;

use std::rc::Rc;

use serde_json::{Map, Value};

pub use self::binding::Device;
use super::Exchange;
use super::response::IdLine;
use super::transport::{self, Form};
use crate::config::{Config, SessionUse};
use crate::oidc::bearer::Caller;
use crate::session::decision::Cookie;
use crate::session::grant::Grant;
use crate::session::vault::CookieChange;
use crate::session::{Session, SessionId};
use crate::store::Visit;
use crate::trace;

/// Why there is no session, in the words of `Edge-Session-Status`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Absence {
    #[default]
    None,
    Unknown,
    Unavailable,
}

/// The access token for a route with `relay_token`.
#[derive(Default)]
pub enum Token {
    /// Only a new login can give one.
    #[default]
    None,
    /// It has run out, and the provider has given no other.
    NotRefreshed,
    Valid(String),
}

/// The one who sent a request, as far as sessions go.
#[derive(Default)]
pub struct Visitor {
    pub session: Option<Rc<Session>>,
    /// The request came with a live session, whatever has become of that since.
    pub had_session: bool,
    pub absence: Absence,
    /// The session, in place of `session`, if its provider has not confirmed its login for too long.
    pub lapsed: Option<Rc<Session>>,
    /// What the request has shown of its session's binding.
    pub device: Device,
    /// The answer is that to a login, so it offers the browser to bind the session.
    pub offers_binding: bool,
    /// That of the session which the request came with.
    pub grant: Option<Grant>,
    /// In place of a session, for a request with a bearer token that counts.
    pub caller: Option<Rc<Caller>>,
    pub token: Token,
    /// Only the browser can have the login checked again, and it is asking for a page.
    pub must_visit_provider: bool,
    /// The origin or Spring has logged the browser out, or has tried to and may have.
    pub has_logged_out: bool,
    /// What the answer does to the id.
    pub cookie: Cookie,
    /// The lines with which a Spring origin set or cleared the id itself.
    pub origins_id_lines: Vec<IdLine>,
    /// `Set-Cookie` lines for the edge's other cookies.
    pub other_cookies: Vec<String>,
    /// Late changes to the vault that the request has shown vouchers for.
    pub redeemed: Vec<CookieChange>,
    /// This request may change the session: by an update, or at a Spring origin, which writes for itself.
    pub may_have_written: bool,
    /// This request touches the session.
    pub is_extended: bool,
    offered: Vec<SessionId>,
    /// How the cookie spelled the session's id.
    form: Option<Form>,
    /// The suffixes of the cookies that held vouchers.
    voucher_cookies: Vec<String>,
}

impl Visitor {
    /// One whose answer only sets these cookies.
    pub fn with_cookies(other_cookies: Vec<String>) -> Self {
        Self { other_cookies, ..Self::default() }
    }

    /// Whether the session, as it is by now, has a login.
    pub fn is_logged_in(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.identity.logged_in)
    }

    /// Those that the login has kept and that the settings still name. None if they name none.
    pub fn claims(&self, config: &Config) -> Option<Map<String, Value>> {
        let grant = self.session.as_ref().and(self.grant.as_ref())?;
        let names = &config.provider(&grant.provider)?.claims;
        let kept = names.iter().filter_map(|name| Some((name.clone(), grant.claims.get(name)?.clone())));
        (!names.is_empty()).then(|| kept.collect())
    }

    /// The session's id. With none it is the first that the request offered, unless that may be a copy of a bound one.
    pub fn id_for_origin(&self, exchange: &Exchange) -> Option<SessionId> {
        match &self.session {
            Some(session) => Some(session.id.clone()),
            None if exchange.config.session.device_binding => None,
            None => transport::offered_ids(&exchange.request.headers, &exchange.config.cookie).into_iter().next(),
        }
    }

    /// The session, if the answer must give the client its id.
    pub fn session_with_new_id(&self) -> Option<&Session> {
        if self.cookie == Cookie::Set { self.session.as_deref() } else { None }
    }

    /// A new id for the cookie, in the form that the old one had.
    pub fn spell(&self, id: &SessionId, config: &Config) -> String {
        transport::encode(id, self.form.as_ref(), config)
    }
}

fn visit(exchange: &Exchange) -> Visit {
    Visit {
        client: Some(exchange.client.describe(&exchange.request)),
        extends: exchange.route.session == SessionUse::On,
    }
}

/// Has the request's lines in the log name this session. After a logout they go on naming the one that ended.
pub(super) fn name_in_log(session: &Session) {
    trace::with(|trace| {
        trace.handle = Some(session.handle.as_str().to_owned());
        trace.user.clone_from(&session.identity.user);
    });
}
