//! Who may take a route, and where anyone else is sent.
//!
//! - A route with a `login_provider` believes only that provider, unless it has `other_logins`.
//! - Spring reads Redis for itself, so the cookie of a login that does not count reaches no origin.
//! - A bearer token counts only where each guard names its `[[bearer]]`, and its refusals are those of RFC 6750.
//! - After a logout, no page request starts a login at a provider by itself.

use std::rc::Rc;

use http::StatusCode;
use http::header::{SET_COOKIE, WWW_AUTHENTICATE};

use super::sign_on::{Start, marker};
use super::visitor::{Absence, Device, Token};
use super::{Exchange, Visitor, account_pages, guard, logout, return_url};
use crate::config::Route;
use crate::header::Headers;
use crate::host::Host;
use crate::message::{self, Reply, With};
use crate::oidc::bearer::Caller;
use crate::problem::Kind;
use crate::reception::Page;
use crate::store::Store;
use crate::time::{MINUTE, Millis};

/// A form may be sent this much later than `max_auth_age`, so that what was typed into it is not lost.
const TIME_FOR_FORM: Millis = 5 * MINUTE;

/// Why a request may not pass.
pub enum Denial<'a> {
    NoLogin(&'a Route),
    NoRole(&'a Route),
    /// The login is older than the route's `max_auth_age`.
    NotFresh(&'a Route),
    /// The route has `require_bound`, and the browser has registered no key.
    NotBound(&'a Route),
    /// The session is bound, and the browser must renew its short cookie first.
    RenewalDue,
    /// There is no access token to relay.
    NoToken,
    /// The route takes only bearer tokens, and the request has none.
    NoBearer,
    /// The bearer token is good, but not for this route.
    Bearer(Shortfall),
    /// The login counts, but only the browser can have it checked again.
    RecheckDue,
}

/// What a bearer token lacks.
pub enum Shortfall {
    Issuer,
    Role,
    Freshness,
    Binding,
}

/// Refuses unless the visitor may take the route, and each route that a form could stand for.
pub fn authorize<'a>(exchange: &Exchange<'a>, visitor: &Visitor) -> Result<(), Denial<'a>> {
    if guard::lets_preflight_pass(exchange) {
        return Ok(());
    }
    if let Some(caller) = &visitor.caller {
        let mut guards = exchange.guards().filter(|route| route.require_login);
        return guards.find_map(|route| shortfall(route, caller)).map_or(Ok(()), |lack| Err(Denial::Bearer(lack)));
    }
    if visitor.device.awaits_renewal() {
        return Err(Denial::RenewalDue);
    }
    if visitor.must_visit_provider {
        return Err(Denial::RecheckDue);
    }
    if visitor.lapsed.is_some() && !exchange.route.hide_id {
        return Err(Denial::NoLogin(exchange.route));
    }
    for route in exchange.guards().filter(|route| route.require_login) {
        match visitor.session.as_deref().filter(|session| session.identity.logged_in && counts_on(route, visitor)) {
            _ if route.takes_only_tokens => return Err(Denial::NoBearer),
            None => return Err(Denial::NoLogin(route)),
            Some(session) if !route.admits(&session.identity.roles) => return Err(Denial::NoRole(route)),
            Some(_) if route.require_bound && visitor.device != Device::Proven => return Err(Denial::NotBound(route)),
            Some(_) if !is_fresh_for(route, exchange, visitor) => return Err(Denial::NotFresh(route)),
            Some(_) => {}
        }
    }
    match visitor.token {
        Token::None if exchange.route.relay_token && exchange.route.login_provider.is_some() => {
            Err(Denial::NoLogin(exchange.route))
        }
        Token::NotRefreshed => Err(Denial::NoToken),
        _ => Ok(()),
    }
}

fn shortfall(route: &Route, caller: &Caller) -> Option<Shortfall> {
    if !route.bearer.contains(&caller.bearer) {
        Some(Shortfall::Issuer)
    } else if !route.admits(&caller.roles) {
        Some(Shortfall::Role)
    } else if route.require_bound {
        Some(Shortfall::Binding)
    } else {
        route.max_auth_age.map(|_| Shortfall::Freshness)
    }
}

fn is_fresh_for(route: &Route, exchange: &Exchange, visitor: &Visitor) -> bool {
    let more = if message::is_safe(&exchange.request.method) { 0 } else { TIME_FOR_FORM };
    let is_fresh =
        |max_age| visitor.grant.as_ref().is_some_and(|grant| grant.is_fresh(max_age + more, exchange.arrived));
    route.max_auth_age.is_none_or(is_fresh)
}

fn counts_on(route: &Route, visitor: &Visitor) -> bool {
    let is_from = |name: &String| visitor.grant.as_ref().map_or(route.other_logins, |grant| grant.provider == *name);
    route.login_provider.as_ref().is_none_or(is_from)
}

/// The refusal, or the redirect that leads to a login.
pub async fn refuse<H: Host>(
    store: &Rc<Store<H>>,
    exchange: &Exchange<'_>,
    visitor: &Visitor,
    denial: Denial<'_>,
) -> Reply {
    let next = return_url::page(exchange);
    match denial {
        Denial::NoLogin(_) if visitor.absence == Absence::Unavailable => {
            Kind::StoreUnavailable.because("the login could not be checked").report()
        }
        Denial::NoLogin(route) => {
            let mut reply = ask_for_login(store, exchange, visitor, route, &next).await;
            if !route.bearer.is_empty() && reply.status() == StatusCode::UNAUTHORIZED {
                // In one line, since nginx passes on only the first.
                let challenges = format!("Bearer, {}", reply.headers().text(WWW_AUTHENTICATE).unwrap_or_default());
                reply = reply.with(WWW_AUTHENTICATE, challenges);
            }
            reply
        }
        Denial::NotFresh(route) => {
            let login = Start::at(route).address(route.login_provider.as_deref().unwrap_or_default(), &next);
            if message::is_page(&exchange.request) {
                return message::redirect(StatusCode::FOUND, login);
            }
            let problem = Kind::FreshLoginRequired.because("the login is older than this path's max_auth_age");
            account_pages::form_without_fresh_login(login).instead_of(problem.report())
        }
        Denial::NotBound(route) => {
            let problem =
                Kind::BindingRequired.because("this path requires a login that the browser has bound to its key");
            with_fate_of_form(account_pages::not_bound(visitor, exchange, route, &next), exchange)
                .instead_of(problem.report())
        }
        Denial::RenewalDue => match &visitor.device {
            Device::Expired(clearing) => {
                let again = message::on_this_host(message::target(&exchange.request));
                message::redirect(StatusCode::TEMPORARY_REDIRECT, again).with(SET_COOKIE, clearing.as_str())
            }
            _ => Device::unconfirmed().report(),
        },
        Denial::NoBearer => Kind::Unauthorized.because("send Authorization: Bearer and a token").report(),
        Denial::Bearer(shortfall) => refuse_token(&shortfall),
        Denial::NoRole(route) => {
            let page = with_fate_of_form(account_pages::role_missing(visitor, Some(exchange), route, &next), exchange);
            page.instead_of(Kind::RoleRequired.because("the user lacks a role that this path requires").report())
        }
        Denial::NoToken => Kind::ProviderUnavailable.because("the access token could not be refreshed").report(),
        Denial::RecheckDue => {
            let provider = visitor.grant.as_ref().map_or("", |grant| &grant.provider);
            message::redirect(StatusCode::FOUND, Start::Recheck.address(provider, &next))
        }
    }
}

/// Tells whoever has sent a form that it went no further.
fn with_fate_of_form(page: Page, exchange: &Exchange) -> Page {
    if message::is_safe(&exchange.request.method) { page } else { page.say("Nothing was changed.") }
}

fn refuse_token(shortfall: &Shortfall) -> Reply {
    match shortfall {
        Shortfall::Issuer => Kind::InvalidToken.because("this path does not take this issuer's tokens").report(),
        Shortfall::Freshness => Kind::InvalidToken.because("no token meets this path's max_auth_age").report(),
        Shortfall::Binding => Kind::InvalidToken.because("no token meets this path's require_bound").report(),
        Shortfall::Role => {
            let problem = Kind::RoleRequired.because("the token lacks a role that this path requires");
            problem.report().with(WWW_AUTHENTICATE, r#"Bearer error="insufficient_scope""#)
        }
    }
}

async fn ask_for_login<H: Host>(
    store: &Rc<Store<H>>,
    exchange: &Exchange<'_>,
    visitor: &Visitor,
    route: &Route,
    next: &str,
) -> Reply {
    let lapsed = if visitor.lapsed.is_some() { visitor.grant.as_ref().map(|grant| &grant.provider) } else { None };
    let refusal = || {
        let detail = match lapsed {
            Some(_) => "the provider has not confirmed this login within provider.max_unchecked",
            None if visitor.device == Device::Refused => {
                "the session is bound to a device that this request has not proven"
            }
            None => "this path requires a login",
        };
        Kind::LoginRequired.because(detail).report()
    };
    let request = &exchange.request;
    let provider = route.login_provider.as_ref().or(lapsed);
    match (provider, &route.login_url) {
        (Some(provider), _) if message::is_navigation(request) => match marker::last_logout(exchange, visitor) {
            // Whoever has logged in at an origin since is not logged out. The provider still asks who they are.
            Some(logout) if !visitor.is_logged_in() => {
                let next = logout::return_url(exchange, next);
                account_pages::logged_out(store, logout, Some(provider), &next, false).await.instead_of(refusal())
            }
            _ if message::is_page(request) => {
                message::redirect(StatusCode::FOUND, Start::at(route).address(provider, next))
            }
            _ => account_pages::form_without_login(provider, next).instead_of(refusal()),
        },
        (None, Some(url)) if message::is_page(request) => return_url::to_login(exchange, route, url),
        _ => refusal(),
    }
}
