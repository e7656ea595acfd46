//! The pages that tell a person where their login stands. Each offers a way on.

use std::rc::Rc;

use super::sign_on::marker::Logout;
use super::sign_on::{self, Start};
use super::{Exchange, Visitor, logout, return_url};
use crate::config::Route;
use crate::host::Host;
use crate::oidc::Client;
use crate::problem::Kind;
use crate::reception::Page;
use crate::store::Store;

/// The parameter with which `GET logout` shows [`role_missing`].
pub const DENIED: &str = "denied";

fn logged_in_as(visitor: &Visitor) -> String {
    match visitor.session.as_ref().and_then(|session| session.identity.user.as_ref()) {
        Some(user) => format!("You are logged in as {user}"),
        None => "You are logged in".to_owned(),
    }
}

pub fn ask_to_log_out(visitor: &Visitor) -> Page {
    let state = match visitor.is_logged_in() {
        true => logged_in_as(visitor) + ".",
        false => {
            "You are not logged in on this site. Log out all the same, so that no login is left behind.".to_owned()
        }
    };
    Page::new("Log out?").say(state).button("Log out", logout::PATH).link_home()
}

/// What was logged out, and what was not. `next` is where a new login leads, at the provider `wanted` if that is known.
pub async fn logged_out<H: Host>(
    store: &Rc<Store<H>>,
    logout: Logout<'_>,
    wanted: Option<&str>,
    next: &str,
    was_unreachable: bool,
) -> Page {
    let mut page = Page::new("You are logged out").without_reference().say("You have been logged out of this site.");
    page.address = Some(format!("{}?{}", logout::PATH, sign_on::next_parameter(next)));
    let last = match logout {
        Logout::Local => None,
        Logout::PassedOn(provider) => {
            page = page.say(format!("Your logout was passed on to your login provider, {}.", provider.name));
            Some(&provider.name)
        }
        Logout::Owed(provider) => {
            let name = &provider.name;
            page =
                page.say(format!("You may still be logged in at your login provider, {name}, and so at other sites."));
            if was_unreachable {
                page = page.say("It can’t be reached right now. Try again in a moment.");
            }
            page = match Client::new(store, name) {
                Ok(client) if client.may_offer_logout().await => {
                    page.button(format!("Log out at {name}"), logout::PATH)
                }
                _ => {
                    page.say("It offers no logout from here. If others use this browser, log out on its own site too.")
                }
            };
            Some(name)
        }
    };
    let lone = if let [only] = store.config.providers.as_slice() { Some(only) } else { None };
    match wanted.or(last.or(lone.map(|provider| &provider.name)).map(String::as_str)) {
        Some(provider) => page.link("Log in", Start::Usual.address(provider, next)),
        None => page.link("Go on", next),
    }
}

/// For a user who lacks a role that the page `next` on that route needs.
pub fn role_missing(visitor: &Visitor, exchange: Option<&Exchange>, route: &Route, next: &str) -> Page {
    let mut page =
        Page::new("You don’t have access").say(logged_in_as(visitor) + ", but this account may not open this page.");
    let own = visitor.session.as_ref().and_then(|session| session.grant()).map(|grant| grant.provider);
    if let Some(provider) = &own {
        page.address = Some(format!("{}?{}&{DENIED}", logout::PATH, sign_on::next_parameter(next)));
        page = page.link("Check my access again", Start::Usual.address(provider, next));
    }
    match (own.as_ref().or(route.login_provider.as_ref()), route.login_url.as_ref().zip(exchange)) {
        (_, Some((url, exchange))) => {
            page.link("Use another account", return_url::login_address(exchange, route, url, next))
        }
        (Some(provider), None) => page.link("Use another account", Start::AskWho.address(provider, next)),
        (None, None) => page,
    }
    .link_home()
}

/// For a user whose login is not bound, as the page `next` on that route needs. A new login makes a new offer.
pub fn not_bound(visitor: &Visitor, exchange: &Exchange, route: &Route, next: &str) -> Page {
    let page = Page::about(Kind::BindingRequired)
        .say("Log in again, in a browser that supports device-bound sessions, such as a recent Chrome on Windows.");
    let provider = route.login_provider.as_ref().or(visitor.grant.as_ref().map(|grant| &grant.provider));
    match (&route.login_url, provider) {
        (Some(url), _) => page.link("Log in again", return_url::login_address(exchange, route, url, next)),
        (None, Some(provider)) => page.link("Log in again", Start::at(route).address(provider, next)),
        (None, None) => page,
    }
    .link_home()
}

/// For a form that was sent after its login at a provider had run out. It may have been an app's logout.
pub fn form_without_login(provider: &str, next: &str) -> Page {
    Page::about(Kind::LoginRequired)
        .say("Nothing was changed.")
        .say(format!(
            "If you meant to log out, do so here: you may still be logged in at your login provider, {provider}."
        ))
        .link("Log in", Start::Usual.address(provider, next))
        .button("Log out", logout::PATH)
}

/// For a form that was sent too long after its login, which the address `login` makes again.
pub fn form_without_fresh_login(login: String) -> Page {
    let mut page = Page::about(Kind::FreshLoginRequired).say("Nothing was changed.").link("Log in again", &login);
    page.address = Some(login);
    page
}
