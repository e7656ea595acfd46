//! `oidc/{name}/login` and `oidc/{name}/callback`: the browser's way to a provider and back.
//!
//! A cookie binds each attempt to its browser. Tabs share one, but those that start at once can't know
//! of each other's, so each new one has a name of its own.

use std::rc::Rc;

use askama::Template;
use cookie::SameSite;
use http::StatusCode;
use http::header::{LOCATION, REFERRER_POLICY, SET_COOKIE};
use subtle::ConstantTimeEq;

use super::carrier::{self, BINDING};
use super::{Connection, Exchange, Next, Visitor, response};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Head, Reply, With, on_this_host};
use crate::oidc::{Attempt, Client, refresh};
use crate::problem::{Kind, Problem};
use crate::session::update::{Login, Step, Update};
use crate::session::{Reason, Session};
use crate::store::Store;
use crate::time::{self, MINUTE, SECOND};

/// It travels in the `state`, and providers limit the length of an address.
const MAX_PAGE_BYTES: usize = 1500;

/// Browsers send no `SameSite=Strict` cookie on a redirect that began at another site.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html><html lang="en"><title>Logged in</title>
<meta http-equiv="refresh" content="0; url={{ page }}"><a href="{{ page }}">Go on</a></html>"#
)]
struct Onward<'a> {
    page: &'a str,
}

/// The path that starts a login at that provider.
pub fn login_path(provider: &str) -> String {
    format!("/.edge-session/oidc/{provider}/login")
}

fn callback_url(exchange: &Exchange, provider: &str) -> String {
    format!("{}/.edge-session/oidc/{provider}/callback", exchange.client.base_url())
}

fn bindings<'a>(exchange: &'a Exchange) -> impl Iterator<Item = &'a str> {
    let cookies = carrier::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    let is_token = |value: &str| value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    cookies.filter(move |(suffix, value)| suffix.starts_with(BINDING) && is_token(value)).map(|(_, value)| value)
}

/// Sends the browser to the provider. `next` is the path to return to.
pub async fn start<H: Host>(
    store: &Store<H>,
    provider: &str,
    request: &Head,
    connection: Connection,
) -> Result<Reply, Problem> {
    let (client, route) = (Client::new(store, provider)?, Route::peeking());
    let exchange = Exchange::new(&store.config, request.clone(), connection, Next::Origin, Some(&route))?;
    let page = message::query(request, "next").filter(|page| page.starts_with('/')).map(|page| on_this_host(&page));
    let page = page.filter(|page| page.len() <= MAX_PAGE_BYTES && !page.starts_with("/.edge-session/oidc/"));
    let binding = bindings(&exchange).next().map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), str::to_owned);

    let mut cookie =
        carrier::cookie(&exchange, &[BINDING, &binding[..8]].concat(), &binding, Some(Attempt::TIME / SECOND));
    if cookie.same_site() == Some(SameSite::Strict) {
        cookie.set_same_site(SameSite::Lax);
    }
    let attempt = Attempt::new(binding.clone(), page.unwrap_or_else(|| "/".into()));
    let location = client.authorization_url(&attempt, &callback_url(&exchange, provider)).await?;
    Ok(message::empty(StatusCode::FOUND).with(LOCATION, location).with(SET_COOKIE, cookie.to_string()))
}

/// Logs the user in, and sends the browser back to the page that it asked for.
pub async fn finish<H: Host>(
    store: &Rc<Store<H>>,
    provider: &str,
    request: &Head,
    connection: Connection,
) -> Result<Reply, Problem> {
    let (client, route) = (Client::new(store, provider)?, Route::default());
    let exchange = Exchange::new(&store.config, request.clone(), connection, Next::Origin, Some(&route))?;
    let callback = callback_url(&exchange, provider);
    let attempt = client.attempt(request, &callback)?;
    if !bindings(&exchange).any(|binding| binding.as_bytes().ct_eq(attempt.binding.as_bytes()).into()) {
        return Err(Kind::BadLogin.because("the login began in another browser, or this one keeps no cookies"));
    }
    let login = client.finish(&attempt, request, &callback).await?;

    let mut visitor = Visitor::identify(store, &exchange).await?;
    if !visitor.session.as_deref().is_some_and(|session| has_just_made(session, &login)) {
        visitor.apply(store, &exchange, &Update { steps: vec![Step::Login(login)], ..Update::default() }).await?;
    }
    if let Some(session) = visitor.session.as_deref()
        && client.has_logged_out_since(exchange.arrived, &session.marks()).await?
    {
        store.end(session.clone(), Reason::Revoked).await?;
        return Err(Kind::LoginRefused.because("the user logged out at the provider meanwhile"));
    }
    let mut reply = match store.config.cookie.same_site {
        SameSite::Strict => {
            message::reply(StatusCode::OK, "text/html; charset=utf-8", Onward { page: &attempt.page }.to_string())
        }
        _ => message::empty(StatusCode::SEE_OTHER).with(LOCATION, attempt.page),
    };
    response::add_cookies(&exchange, &visitor, reply.headers_mut());
    Ok(reply.with(REFERRER_POLICY, "no-referrer"))
}

/// Whether another tab has just made the same login. Making it again would change the id under that
/// tab's next request, which would then start a login of its own.
fn has_just_made(session: &Session, login: &Login) -> bool {
    let is_same = session.grant().zip(login.grant.as_deref()).is_some_and(|(old, new)| {
        (&old.provider, &old.subject) == (&new.provider, &new.subject)
            && old.is_valid(time::now() + SECOND)
            && !refresh::is_due(&old)
    });
    is_same
        && !session.is_copy
        && session.identity.roles == login.roles
        && session.authenticated_at() > Some(time::now() - MINUTE)
}
