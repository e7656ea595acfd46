//! A route's checks of where a request comes from, and what a trusted site's scripts may read.

use http::Method;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_REQUEST_METHOD, CONTENT_LENGTH,
    ORIGIN, TRANSFER_ENCODING,
};

use super::{Exchange, Next, Visitor, is_websocket_handshake};
use crate::config::{Route, Url};
use crate::header::Headers;
use crate::message::{self, Reply, With};
use crate::problem::{Kind, Problem};

/// On a route with `csrf`, refuses a request that changes state and comes from another site.
pub fn refuse_cross_site(exchange: &Exchange) -> Result<(), Problem> {
    let changes_state = !message::is_safe(&exchange.request.method) || is_websocket_handshake(&exchange.request);
    exchange.guards().filter(|route| route.csrf && changes_state).try_for_each(|route| ensure_own_site(exchange, route))
}

/// Browsers let any page open a WebSocket and read from it, so on every route one that carries a
/// session must come from our own site.
pub fn refuse_cross_site_socket(exchange: &Exchange, visitor: &Visitor) -> Result<(), Problem> {
    let is_at_risk = visitor.had_session && is_websocket_handshake(&exchange.request);
    if is_at_risk { ensure_own_site(exchange, exchange.route) } else { Ok(()) }
}

/// A request passes if its `Origin` is trusted, if `Sec-Fetch-Site` says that it came from this
/// origin or from the user, or, lacking that header, if it has no `Origin` or ours.
pub fn ensure_own_site(exchange: &Exchange, route: &Route) -> Result<(), Problem> {
    let headers = &exchange.request.headers;
    let origin = headers.lines(ORIGIN).next().map(|origin| Url::parse(str::from_utf8(origin).ok()?));
    let passes = match (headers.text("sec-fetch-site"), &origin) {
        (_, Some(Some(origin))) if route.trusted_origins.contains(origin) => true,
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, None) => true,
        // Behind a TLS terminator that is not trusted, the edge takes https for http.
        (None, Some(origin)) => origin.as_ref().is_some_and(|origin| {
            let own = Url::parse(&exchange.client.base_url());
            own.is_some_and(|own| own.authority == origin.authority && (origin.https || !own.https))
        }),
    };
    passes
        .then_some(())
        .ok_or_else(|| Kind::CrossSite.because("the request came from a site that is not in trusted_origins"))
}

/// Whether this is a CORS preflight on a route that needs a login. Browsers send those without
/// cookies, so it passes with none, and only the CORS headers of its answer come back. A gateway
/// would pass on the whole answer.
pub fn lets_preflight_pass(exchange: &Exchange) -> bool {
    let Exchange { route, request, .. } = exchange;
    let has = |name| request.headers.contains_key(name);
    let is_preflight = || request.method == Method::OPTIONS && has(ORIGIN) && has(ACCESS_CONTROL_REQUEST_METHOD);
    let has_body = || has(TRANSFER_ENCODING) || request.headers.lines(CONTENT_LENGTH).any(|length| length != b"0");
    route.require_login && !route.guards_preflight && exchange.next != Next::Gateway && is_preflight() && !has_body()
}

/// Lets a script on one of the route's `trusted_origins` read an answer of the edge's own. It would else see only a
/// network error, and could not tell that a login is needed.
pub fn share_with_trusted_site(exchange: &Exchange, reply: Reply) -> Reply {
    let is_trusted =
        |origin: &&str| Url::parse(origin).is_some_and(|url| exchange.route.trusted_origins.contains(&url));
    match exchange.request.headers.text(ORIGIN).filter(is_trusted) {
        Some(origin) => reply.with(ACCESS_CONTROL_ALLOW_ORIGIN, origin).with(ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
        None => reply,
    }
}
