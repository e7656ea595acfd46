//! The browser's way to a provider and back: `oidc/{name}/login` here, and its end in `callback`.
//!
//! A cookie binds each attempt to its browser. Tabs share one, but those that start at once can't know
//! of each other's, so each new one has a name of its own.

mod callback;
pub(super) mod marker;

use std::rc::Rc;

use cookie::SameSite;
use http::StatusCode;
use http::header::SET_COOKIE;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub use self::callback::finish;
use super::transport::{self, BINDING};
use super::{Connection, Exchange, Visitor, logout, return_url};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Head, Reply, With, on_this_host};
use crate::oidc::{Attempt, Client, Purpose};
use crate::problem::Problem;
use crate::reception::Page;
use crate::store::Store;
use crate::time::SECOND;

/// It travels in the `state`, and providers limit the length of an address.
const MAX_PAGE_BYTES: usize = 1500;
const ESCAPED_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'&').add(b'+');

/// How a login starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Usual,
    /// The provider asks who is there.
    AskWho,
    /// After an attempt that failed.
    Retry,
    /// It only confirms the session's login.
    Recheck,
}

impl Start {
    const FLAGS: [(Self, &str); 3] =
        [(Self::AskWho, "prompt=login"), (Self::Retry, "retry"), (Self::Recheck, "recheck")];

    fn of(request: &Head) -> Self {
        let has = |flag| request.uri.query().unwrap_or_default().split('&').any(|pair| pair == flag);
        Self::FLAGS.into_iter().find(|(_, flag)| has(*flag)).map_or(Self::Usual, |(start, _)| start)
    }

    /// The address that starts such a login at that provider, and ends on that page.
    pub fn address(self, provider: &str, page: &str) -> String {
        let flag = Self::FLAGS.into_iter().find(|(start, _)| *start == self).map(|(_, flag)| format!("&{flag}"));
        format!("/.edge-session/oidc/{provider}/login?{}{}", next_parameter(page), flag.unwrap_or_default())
    }
}

/// `next=` and the page, or as much of it as can come back from a provider.
pub(super) fn next_parameter(page: &str) -> String {
    let encode = |page: &str| utf8_percent_encode(page, ESCAPED_IN_QUERY).to_string();
    let fits = |page: &str| page.len() <= MAX_PAGE_BYTES && encode(page).len() <= return_url::MAX_PARAMETER_BYTES;
    format!("next={}", encode(return_url::shorten(page, fits)))
}

/// The page on this host that a request's `next` names, or else `/`.
pub(super) fn next_page(request: &Head) -> String {
    let page = message::query(request, "next").filter(|page| page.starts_with('/')).map(|page| on_this_host(&page));
    let page = page.filter(|page| !page.starts_with("/.edge-session/oidc/")).unwrap_or_else(|| "/".into());
    return_url::shorten(&page, |page| page.len() <= MAX_PAGE_BYTES).to_owned()
}

fn callback_url(exchange: &Exchange, provider: &str) -> String {
    format!("{}/.edge-session/oidc/{provider}/callback", exchange.client.base_url())
}

fn bindings<'a>(exchange: &'a Exchange) -> impl Iterator<Item = &'a str> {
    let cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    let is_token = |value: &str| value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    cookies.filter(move |(suffix, value)| suffix.starts_with(BINDING) && is_token(value)).map(|(_, value)| value)
}

/// Sends the browser to the provider. `next` is the path to return to.
pub async fn start<H: Host>(
    store: &Rc<Store<H>>,
    provider: &str,
    request: &Head,
    connection: Connection,
) -> Result<Reply, Problem> {
    let client = Client::new(store, provider)?;
    let route = Route::peeking();
    let exchange = Exchange::with_edge(&store.config, request, connection, &route)?;
    let start = Start::of(request);
    let page = next_page(request);
    let visitor = Visitor::load_surely(store, &exchange).await?;
    let purpose = match (start, &visitor.session) {
        (Start::Recheck, Some(session)) => Purpose::Recheck(session.handle.as_str().to_owned()),
        (Start::Recheck, None) => return Ok(message::redirect(StatusCode::FOUND, page)),
        _ if start == Start::AskWho || marker::last_logout(&exchange, &visitor).is_some() => Purpose::AskWho,
        _ => Purpose::Login,
    };
    Ok(match visit_provider(&client, &exchange, purpose, &page, start == Start::Retry).await {
        Ok((location, binding)) => message::redirect(StatusCode::FOUND, location).with(SET_COOKIE, binding),
        Err(problem) => {
            let mut explanation = Page::about(problem.kind).link("Try again", "").link_home();
            // A login that has lapsed keeps its holder even from open pages.
            if visitor.is_logged_in() {
                explanation = explanation.button("Log out", logout::PATH);
            }
            explanation.instead_of(problem.report())
        }
    })
}

/// The address at the provider, and the `Set-Cookie` line that binds the attempt to this browser.
pub(super) async fn visit_provider<H: Host>(
    client: &Client<'_, H>,
    exchange: &Exchange<'_>,
    purpose: Purpose,
    page: &str,
    is_retry: bool,
) -> Result<(String, String), Problem> {
    let binding = bindings(exchange).next().map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), str::to_owned);
    let mut attempt = Attempt::new(purpose, binding.clone(), page.to_owned());
    attempt.is_retry = is_retry;
    let location = client.authorization_url(&attempt, &callback_url(exchange, &client.provider.name)).await?;

    let mut cookie =
        transport::cookie(exchange, &[BINDING, &binding[..8]].concat(), &binding, Some(Attempt::TIME / SECOND));
    if cookie.same_site() == Some(SameSite::Strict) {
        cookie.set_same_site(SameSite::Lax);
    }
    // A cookie that came and went on every request would make the browser fetch again all that has `Vary: Cookie`.
    if cookie.name().starts_with("__Host-") {
        cookie.set_max_age(None);
    } else {
        cookie.set_path("/.edge-session/");
    }
    Ok((location, cookie.to_string()))
}
