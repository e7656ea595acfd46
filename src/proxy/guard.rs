//! A route's checks: who may take it, and from which sites.

use http::Method;
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, CONTENT_LENGTH, ORIGIN, TRANSFER_ENCODING};

use super::visitor::{Absence, Token};
use super::{Exchange, Next, Visitor, is_websocket_handshake, way_back};
use crate::config::{Route, Url};
use crate::header::Headers;
use crate::message::{self, Head, Reply};
use crate::problem::{Kind, Problem};
use crate::session::Session;

/// On a route with `csrf`, refuses a request that changes state and comes from another site.
pub fn refuse_cross_site(exchange: &Exchange) -> Result<(), Problem> {
    let changes_state = !message::is_safe(&exchange.request.method) || is_websocket_handshake(&exchange.request);
    if exchange.route.csrf && changes_state { ensure_own_site(exchange) } else { Ok(()) }
}

/// Browsers let any page open a WebSocket and read from it, so on every route one that carries a
/// session must come from our own site.
pub fn refuse_cross_site_socket(exchange: &Exchange, visitor: &Visitor) -> Result<(), Problem> {
    let is_at_risk = visitor.had_session && is_websocket_handshake(&exchange.request);
    if is_at_risk { ensure_own_site(exchange) } else { Ok(()) }
}

/// A request passes if its `Origin` is trusted, if `Sec-Fetch-Site` says that it came from this
/// origin or from the user, or, lacking that header, if it has no `Origin` or ours.
pub fn ensure_own_site(exchange: &Exchange) -> Result<(), Problem> {
    let (route, headers) = (exchange.route, &exchange.request.headers);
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

/// The refusal or the redirect to the login page, unless the visitor may take the route.
pub fn authorize(exchange: &Exchange, visitor: &Visitor) -> Option<Reply> {
    let route = exchange.route;
    if !route.require_login || lets_preflight_pass(exchange) {
        return None;
    }
    let login =
        visitor.session.as_deref().filter(|session| session.identity.logged_in && counts_on(route, session, visitor));
    let problem = match login {
        Some(session) if !route.admits(&session.identity.roles) => {
            Kind::RoleRequired.because("the user lacks a role that this path requires")
        }
        Some(_) if matches!(visitor.token, Token::NotRefreshed) => {
            Kind::ProviderUnavailable.because("the access token could not be refreshed")
        }
        Some(_) => return None,
        None if visitor.absence == Absence::Unavailable => {
            Kind::StoreUnavailable.because("the login could not be checked")
        }
        None => match (&route.login_url, &route.login_provider) {
            (Some(url), _) if is_page(&exchange.request) => return Some(way_back::to_login(exchange, url)),
            (_, Some(provider)) if is_page(&exchange.request) => {
                return Some(way_back::to_provider(exchange, provider));
            }
            _ => Kind::LoginRequired.because("this path requires a login"),
        },
    };
    Some(problem.report())
}

/// On a route with `login_provider`, a login at another provider does not count, nor one with no token to relay.
fn counts_on(route: &Route, session: &Session, visitor: &Visitor) -> bool {
    let is_from = |provider: &String| session.grant().is_none_or(|grant| grant.provider == *provider);
    route.login_provider.as_ref().is_none_or(is_from) && !(route.relay_token && matches!(visitor.token, Token::None))
}

fn is_page(request: &Head) -> bool {
    message::is_navigation(request) && matches!(request.method, Method::GET | Method::HEAD)
}
