//! A logout in a browser: the edge's own at `logout`, and what follows an origin's or Spring's.
//!
//! Our session ends first, and then the browser is sent to the provider's logout. If the ID token for that is gone
//! with the session, as after the idle limit or a double click, the browser first fetches one with no question.

use std::rc::Rc;

use http::header::LOCATION;
use http::{StatusCode, Uri};
use serde_json::json;

use super::sign_on::marker::{self, Logout};
use super::visitor::Visitor;
use super::{Connection, Exchange, account_pages, address, guard, path, response, sign_on, transport};
use crate::config::{Provider, Route};
use crate::header::Headers;
use crate::host::Host;
use crate::message::{self, Head, Reply};
use crate::oidc::{Client, Purpose};
use crate::problem::{Kind, Problem};
use crate::session::grant::Grant;
use crate::session::update::{Step, Update};
use crate::store::Store;

/// Where the page is, and where it posts to.
pub const PATH: &str = "/.edge-session/logout";
/// Spring Security's cookie, which would log its user in again on their next request.
const REMEMBER_ME: &str = "remember-me";

/// `GET logout`: a page that asks, or that says what has been logged out.
pub async fn ask<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let route = Route::peeking();
    let exchange = Exchange::with_edge(&store.config, request, connection, &route)?;
    let visitor = Visitor::load_surely(store, &exchange).await?;
    let next = sign_on::next_page(request);
    let has = |flag| message::query(request, flag).is_some();
    let page = match marker::last_logout(&exchange, &visitor) {
        _ if visitor.is_logged_in() && has(account_pages::DENIED) => {
            account_pages::role_missing(&visitor, None, &route, &next)
        }
        Some(logout) if !visitor.is_logged_in() => {
            account_pages::logged_out(store, logout, None, &next, has("unreachable")).await
        }
        _ => account_pages::ask_to_log_out(&visitor),
    };
    Ok(page.reply())
}

/// `POST logout`: ends the session and clears its cookie. A form is sent on, and a script is told where to.
pub async fn log_out<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let route = Route::peeking();
    let exchange = Exchange::with_edge(&store.config, request, connection, &route)?;
    guard::ensure_own_site(&exchange, &route)?;
    let mut visitor = Visitor::load_surely(store, &exchange).await?;
    let grant = visitor.session.as_ref().and_then(|session| session.grant());
    let provider = provider_of(&exchange, &visitor, grant.as_ref());
    let update = Update { steps: vec![Step::Logout], ..Update::default() };
    if let Err(problem) = visitor.apply(store, &exchange, &update).await {
        leave_provider_owed(store, &exchange, &mut visitor, grant, provider);
        let mut reply = problem.report();
        response::add_cookies(&exchange, &visitor, reply.headers_mut());
        return Ok(reply);
    }

    let is_form = message::is_navigation(request);
    let mut logout = Logout::Local;
    let mut onward = None;
    if let Some(provider) = provider {
        logout = Logout::Owed(provider);
        let client = Client::new(store, &provider.name)?;
        onward = match to_provider(store, &client, &exchange, grant).await {
            Ok(Some(Onward::Logout(location))) => {
                // Whether a script follows its answer is not known.
                logout = if is_form { Logout::PassedOn(provider) } else { logout };
                Some(location)
            }
            Ok(Some(Onward::ForHint { location, binding })) => {
                visitor.other_cookies.push(binding);
                Some(location)
            }
            Ok(None) => is_form.then(|| page_after(None)),
            Err(problem) => Some(exchange.client.base_url() + &page_after(Some(problem))),
        };
    }
    add_cookies(&exchange, &mut visitor, logout);
    let mut reply = match onward {
        onward if is_form => message::redirect(StatusCode::SEE_OTHER, onward.unwrap_or_else(|| "/".into())),
        Some(onward) => message::json(&json!({"logout_url": onward})),
        None => message::empty(StatusCode::NO_CONTENT),
    };
    response::add_cookies(&exchange, &visitor, reply.headers_mut());
    Ok(reply)
}

/// The page that tells of a logout which could not be passed on to the provider, because of `failure` if any.
pub(super) fn page_after(failure: Option<Problem>) -> String {
    match failure.inspect(Problem::log) {
        Some(problem) if problem.kind != Kind::BadLogin => format!("{PATH}?unreachable"),
        _ => PATH.to_owned(),
    }
}

/// The provider at which this browser may be logged in. A browser whose session has run out may have been
/// closed since, and then only the routes can tell.
fn provider_of<'a>(exchange: &Exchange<'a>, visitor: &Visitor, grant: Option<&Grant>) -> Option<&'a Provider> {
    let config = exchange.config;
    let only_one = || {
        if visitor.is_logged_in() || marker::has_logged_out(exchange) {
            return None;
        }
        let mut names = config.routes.iter().filter_map(|route| route.login_provider.as_ref());
        let first = names.next()?;
        names.all(|name| name == first).then(|| config.provider(first))?
    };
    match grant {
        Some(grant) => config.provider(&grant.provider),
        None => marker::last_provider(exchange, visitor).or_else(only_one),
    }
}

/// The browser's next stop at the provider.
enum Onward {
    Logout(String),
    ForHint { location: String, binding: String },
}

/// Revokes the grant's tokens. None if the provider has no logout.
async fn to_provider<H: Host>(
    store: &Rc<Store<H>>,
    client: &Client<'_, H>,
    exchange: &Exchange<'_>,
    grant: Option<Grant>,
) -> Result<Option<Onward>, Problem> {
    let hint = grant.as_ref().and_then(|grant| client.logout_hint(grant));
    let revocation = grant.map(|grant| Client::spawn_revocation(store, grant));
    let location = client.logout_url(hint.as_deref(), &(exchange.client.base_url() + "/")).await;
    if let Some(revocation) = revocation {
        let _ = revocation.await;
    }
    match location? {
        Some(_) if hint.is_none() && client.logout_takes_hint() => {
            let (location, binding) = sign_on::visit_provider(client, exchange, Purpose::Logout, "/", false).await?;
            Ok(Some(Onward::ForHint { location, binding }))
        }
        location => Ok(location.map(Onward::Logout)),
    }
}

/// For a response with which an origin or Spring has logged out the holder of `grant`, or anyone else.
pub(super) fn follow_origins<H: Host>(store: &Rc<Store<H>>, exchange: &Exchange, visitor: &mut Visitor) {
    let grant = visitor.grant.take();
    let provider = match &grant {
        Some(grant) => exchange.config.provider(&grant.provider),
        None => marker::last_provider(exchange, visitor),
    };
    leave_provider_owed(store, exchange, visitor, grant, provider);
}

/// For a logout that does not go on to the provider. One that has failed is among those: it may have ended the session,
/// and then the next page must not start a login.
fn leave_provider_owed<H: Host>(
    store: &Rc<Store<H>>,
    exchange: &Exchange,
    visitor: &mut Visitor,
    grant: Option<Grant>,
    provider: Option<&Provider>,
) {
    if let Some(grant) = grant {
        drop(Client::spawn_revocation(store, grant));
    }
    add_cookies(exchange, visitor, provider.map_or(Logout::Local, Logout::Owed));
}

/// The app's own "logged out" page would else be the one that the next login returns to.
pub(super) fn redirect_to_own_page(exchange: &Exchange, visitor: &Visitor, response: &mut http::response::Parts) {
    if response.status.is_redirection()
        && !visitor.is_logged_in()
        && response.headers.text(LOCATION).is_some_and(|to| needs_provider(exchange, to))
    {
        response.headers.set(LOCATION, format!("{PATH}?{}", sign_on::next_parameter(&app_home(exchange))));
    }
}

/// Where the next login leads, for a browser that has logged out and asks for `page`. The request that first shows
/// a logout is for the app's own "logged out" page, unless a person typed its address or opened a bookmark.
pub(super) fn return_url(exchange: &Exchange, page: &str) -> String {
    let is_chosen = exchange.request.headers.text("sec-fetch-site") == Some("none");
    if is_chosen || marker::has_logged_out(exchange) { page.to_owned() } else { app_home(exchange) }
}

fn app_home(exchange: &Exchange) -> String {
    if exchange.route.prefix.is_empty() { "/".to_owned() } else { address::prefix(exchange) }
}

/// Whether this address is on a route of this host that has a `login_provider`.
fn needs_provider(exchange: &Exchange, address: &str) -> bool {
    let is_here = |address: &Uri| address.host().is_none_or(|host| host == exchange.client.authority.host());
    address.parse().ok().filter(is_here).is_some_and(|address| {
        let route = path::route(&exchange.config.routes, &exchange.host, "GET", address.path());
        route.is_ok_and(|route| route.login_provider.is_some())
    })
}

fn add_cookies(exchange: &Exchange, visitor: &mut Visitor, logout: Logout) {
    visitor.other_cookies.extend(marker::for_logout(exchange, logout));
    let is_remember_me =
        |pair: &[u8]| pair.strip_prefix(REMEMBER_ME.as_bytes()).is_some_and(|rest| rest.starts_with(b"="));
    if transport::pairs(&exchange.request.headers).any(is_remember_me) {
        visitor.other_cookies.push(format!("{REMEMBER_ME}=; Path={}; Max-Age=0", exchange.config.cookie.path));
    }
}
