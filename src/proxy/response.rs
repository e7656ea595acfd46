//! The response that the client gets. No `Edge-Session*` header reaches it.

use http::header::{CONNECTION, SET_COOKIE, TRAILER, UPGRADE};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::set_cookie::SetCookie;
use super::transport::{Carriers, Offer};
use super::{Exchange, Visitor, address, caching, device, is_websocket_handshake, transport, vault};
use crate::header::{Headers, is_hop_by_hop, is_ours};
use crate::message::{self, Reply};
use crate::session::SessionId;
use crate::session::decision::Cookie;
use crate::{log, time};

const UPDATE: HeaderName = HeaderName::from_static("edge-session-update");

/// What the origin's response asks of the edge.
#[derive(Default)]
pub struct Instructions {
    pub updates: Vec<Vec<u8>>,
    /// The lines with which the origin set or cleared the session's id itself, made fit for the browser.
    pub id_lines: Vec<IdLine>,
    /// The origin had such a line, and may not set the id.
    pub lost_id_line: bool,
    /// `Set-Cookie` lines for the vault.
    pub kept_cookies: Vec<HeaderValue>,
}

/// A `Set-Cookie` line for the id, or a line of `cookie.header`.
pub struct IdLine {
    line: Vec<u8>,
    is_in_header: bool,
    /// None if the line takes the id away.
    pub value: Option<String>,
    /// In seconds.
    pub lifetime: Option<i64>,
    /// The path and domain. A browser keeps one cookie of a name for each.
    scope: (Option<Vec<u8>>, Option<Vec<u8>>),
}

impl IdLine {
    fn of_cookie(line: Vec<u8>) -> Option<Self> {
        let cookie = SetCookie::parse(&line)?;
        let now = time::now();
        let lifetime = cookie.expiry(now).map(|expiry| expiry.saturating_sub(now) / time::SECOND);
        let value = String::from_utf8_lossy(cookie.value).trim_matches('"').to_owned();
        let value = Some(value).filter(|value| !value.is_empty() && lifetime.is_none_or(|seconds| seconds > 0));
        let scope = (cookie.path.map(<[u8]>::to_vec), cookie.domain.map(<[u8]>::to_ascii_lowercase));
        Some(Self { value, lifetime, scope, line, is_in_header: false })
    }

    fn of_header(line: HeaderValue) -> Self {
        let value = line.to_str().ok().filter(|value| !value.is_empty()).map(str::to_owned);
        Self { value, lifetime: None, scope: (None, None), line: line.as_bytes().to_vec(), is_in_header: true }
    }

    /// The ids that it may stand for, the likeliest first.
    pub fn offers(&self) -> Vec<Offer> {
        self.value.as_deref().map(|value| transport::decode_from(value, self.is_in_header)).unwrap_or_default()
    }

    /// As the value of `cookie.header`.
    fn for_header(&self) -> Vec<u8> {
        match self.is_in_header {
            true => self.line.clone(),
            false => self.offers().first().map_or("", |offer| offer.id.reveal()).into(),
        }
    }

    /// As a `Set-Cookie` line.
    fn for_cookie(&self, exchange: &Exchange, visitor: &Visitor) -> Vec<u8> {
        if !self.is_in_header {
            return self.line.clone();
        }
        let id = self.offers().first().map(|offer| visitor.spell(&offer.id, exchange.config));
        transport::cookie_line(exchange, "", id.as_deref().unwrap_or_default(), id.is_none().then_some(0)).into()
    }
}

/// Removes what concerned only the origin's connection. An accepted WebSocket keeps its upgrade.
pub fn drop_hop_by_hop(exchange: &Exchange, response: &mut Parts) {
    let headers = &mut response.headers;
    let named: Vec<_> = headers.items(CONNECTION).map(str::to_ascii_lowercase).collect();
    // The edge is the next hop, so its own headers are still to be read.
    let is_named = |name: &str| !is_ours(name) && name != "content-length" && named.iter().any(|other| other == name);
    headers.remove_where(|name| is_hop_by_hop(name) || name == "host" || is_named(name));
    if response.status == StatusCode::SWITCHING_PROTOCOLS && is_websocket_handshake(&exchange.request) {
        headers.add(CONNECTION, "upgrade");
        headers.add(UPGRADE, "websocket");
    }
}

/// Takes out all that is meant for the edge, and makes the cookies that are left fit for the browser.
pub fn take_instructions(exchange: &Exchange, headers: &mut HeaderMap) -> Instructions {
    let config = &exchange.config.cookie;
    let route = exchange.route;
    let updates = headers.lines(UPDATE).map(<[u8]>::to_vec).collect();
    let announces_ours = headers.items(TRAILER).any(is_ours);
    headers.remove_where(|name| is_ours(name) || (announces_ours && name == "trailer"));

    let in_header = config.header.iter().flat_map(|name| headers.take(name, |_| true));
    let mut instructions =
        Instructions { updates, id_lines: in_header.map(IdLine::of_header).collect(), ..Instructions::default() };
    for line in headers.take(&SET_COOKIE, |_| true) {
        // A cookie with no name is sent back as its value alone, which may spell out ours.
        let named = &line.as_bytes()[line.as_bytes().iter().take_while(|byte| b"= \t".contains(byte)).count()..];
        let own = if config.has_cookie() { transport::own_cookie(named, config) } else { None };
        match own {
            Some(("", _)) => instructions
                .id_lines
                .extend(IdLine::of_cookie(secured(exchange, address::publish_cookie(exchange, named, true)))),
            Some(_) => log::warn("session-cookie-dropped", "an origin tried to set one of the edge's own cookies"),
            None if vault::keeps(route, line.as_bytes()) => instructions.kept_cookies.push(line),
            None => headers.add(SET_COOKIE, address::publish_cookie(exchange, line.as_bytes(), false)),
        }
    }
    if route.is_restricted() && !instructions.id_lines.is_empty() {
        if !route.hide_id {
            log::warn(
                "session-cookie-dropped",
                "an origin on a route with allow or attributes tried to set the session's id",
            );
        }
        instructions.lost_id_line = true;
        instructions.id_lines.clear();
    }
    // Of the lines for one cookie only the last counts, as in a browser.
    let mut scopes = std::collections::BTreeSet::new();
    instructions.id_lines.reverse();
    instructions.id_lines.retain(|line| scopes.insert(line.scope.clone()));
    instructions.id_lines.reverse();
    instructions
}

/// An origin that gets plain HTTP from the edge does not know that the browser has HTTPS.
fn secured(exchange: &Exchange, mut line: Vec<u8>) -> Vec<u8> {
    let is_wanted = exchange.config.cookie.secure.unwrap_or_else(|| exchange.client.may_have_tls(&exchange.request));
    if is_wanted
        && !line.split(|byte| *byte == b';').skip(1).any(|part| part.trim_ascii().eq_ignore_ascii_case(b"secure"))
    {
        line.extend(b"; Secure");
    }
    line
}

/// The answer to a preflight that passed a guard. An app that ignores the method would send its page.
pub fn to_preflight(response: &Parts) -> Reply {
    let mut reply = message::empty(response.status);
    let is_kept = |name: &HeaderName| name.as_str().starts_with("access-control-") || name == "vary" || name == "allow";
    for (name, value) in response.headers.iter().filter(|(name, _)| is_kept(name)) {
        reply.headers_mut().add(name, value.as_bytes());
    }
    reply
}

/// Adds the lines that set or clear the id and the edge's other cookies, if there are any.
pub fn add_cookies(exchange: &Exchange, visitor: &Visitor, headers: &mut HeaderMap) {
    let config = exchange.config;
    let session = visitor.session.as_deref();
    let marker = visitor.write_marker(exchange);
    let mut other_cookies = visitor.other_cookies.iter().chain(&marker).peekable();
    if visitor.cookie == Cookie::Keep && visitor.origins_id_lines.is_empty() && other_cookies.peek().is_none() {
        return;
    }
    caching::forbid(headers);
    let lifetime = session.and_then(|session| session.cookie_lifetime());
    let new_id = visitor.session_with_new_id().map(|session| &session.id);
    let carriers = Carriers::for_answer_to(&exchange.request, &config.cookie);
    if let Some(name) = carriers.header {
        let lines = &visitor.origins_id_lines;
        let origins = lines.iter().rfind(|line| line.value.is_some()).or(lines.last()).map(IdLine::for_header);
        let ours = (visitor.cookie != Cookie::Keep).then(|| new_id.map_or("", SessionId::reveal).into());
        ours.or(origins).into_iter().for_each(|value| headers.add(name, value));
    }
    if !carriers.cookie {
        return;
    }
    let id = new_id.map(|id| visitor.spell(id, config));

    // An id that the origin set is dead once the edge has changed it.
    for origins in visitor.origins_id_lines.iter().filter(|line| visitor.cookie == Cookie::Keep || line.value.is_none())
    {
        // Spring does not know that the session is to outlive the browser.
        let age = match lifetime {
            Some(age) if origins.value.is_some() && origins.lifetime.is_none() => format!("; Max-Age={age}"),
            _ => String::new(),
        };
        headers.add(SET_COOKIE, [origins.for_cookie(exchange, visitor), age.into()].concat());
    }
    match &id {
        _ if visitor.cookie == Cookie::Keep => {}
        Some(id) => headers.add(SET_COOKIE, transport::cookie_line(exchange, "", id, lifetime)),
        None => headers.add(SET_COOKIE, transport::cookie_line(exchange, "", "", Some(0))),
    }
    if id.is_some() && session.is_some_and(|session| session.ordinary_idle_limit().is_some()) {
        headers.add(SET_COOKIE, transport::cookie_line(exchange, transport::STILL_OPEN, "1", None));
    }
    if let Some(session) = session.filter(|_| visitor.offers_binding) {
        device::offer(exchange, session, headers);
    }
    other_cookies.for_each(|line| headers.add(SET_COOKIE, line.as_str()));
}
