//! Who may take a route, and where anyone else is sent.
//!
//! - A route with a `login_provider` believes only that provider, unless it has `other_logins`.
//! - Spring reads Redis for itself, so the cookie of a login that does not count reaches no origin.
//! - After a logout, no page request starts a login at a provider by itself.

use std::rc::Rc;

use http::StatusCode;

use super::sign_on::{Start, marker};
use super::visitor::{Absence, Token};
use super::{Exchange, Visitor, account_pages, guard, logout, return_url};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Reply};
use crate::problem::Kind;
use crate::store::Store;

/// Why a request may not pass.
pub enum Denial<'a> {
    NoLogin(&'a Route),
    NoRole(&'a Route),
    NoToken,
    /// The login counts, but only the browser can have it checked again.
    RecheckDue,
}

/// Refuses unless the visitor may take the route, and each route that a form could stand for.
pub fn authorize<'a>(exchange: &Exchange<'a>, visitor: &Visitor) -> Result<(), Denial<'a>> {
    if guard::lets_preflight_pass(exchange) {
        return Ok(());
    }
    if visitor.must_visit_provider {
        return Err(Denial::RecheckDue);
    }
    if visitor.lapsed.is_some() && !exchange.route.hide_id {
        return Err(Denial::NoLogin(exchange.route));
    }
    for route in exchange.guards().filter(|route| route.require_login) {
        match visitor.session.as_deref().filter(|session| session.identity.logged_in && counts_on(route, visitor)) {
            None => return Err(Denial::NoLogin(route)),
            Some(session) if !route.admits(&session.identity.roles) => return Err(Denial::NoRole(route)),
            Some(_) => {}
        }
    }
    match visitor.token {
        Token::None if exchange.route.relay_token => Err(Denial::NoLogin(exchange.route)),
        Token::NotRefreshed => Err(Denial::NoToken),
        _ => Ok(()),
    }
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
        Denial::NoLogin(route) => ask_for_login(store, exchange, visitor, route, &next).await,
        Denial::NoRole(route) => {
            let mut page = account_pages::role_missing(visitor, Some(exchange), route, &next);
            if !message::is_safe(&exchange.request.method) {
                page = page.say("Nothing was changed.");
            }
            page.instead_of(Kind::RoleRequired.because("the user lacks a role that this path requires").report())
        }
        Denial::NoToken => Kind::ProviderUnavailable.because("the access token could not be refreshed").report(),
        Denial::RecheckDue => {
            let provider = visitor.grant.as_ref().map_or("", |grant| &grant.provider);
            message::redirect(StatusCode::FOUND, Start::Recheck.address(provider, &next))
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
                message::redirect(StatusCode::FOUND, Start::Usual.address(provider, next))
            }
            _ => account_pages::form_without_login(provider, next).instead_of(refusal()),
        },
        (None, Some(url)) if message::is_page(request) => return_url::to_login(exchange, route, url),
        _ => refusal(),
    }
}
