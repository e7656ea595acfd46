//! The browser's way to a provider and back: `oidc/{name}/login` here, and its end in `callback`.
//!
//! A cookie binds each attempt to its browser. Tabs share one, but those that start at once can't know
//! of each other's, so each new one has a name of its own.

mod callback;
mod link;
pub(super) mod marker;

use std::rc::Rc;

use cookie::SameSite;
use http::StatusCode;
use http::header::SET_COOKIE;

pub use self::callback::finish;
pub(super) use self::link::{next_page, next_parameter};
use super::transport::{self, ATTEMPT};
use super::{Connection, Exchange, Visitor, logout};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Head, Reply, With};
use crate::oidc::{Attempt, Client, Purpose};
use crate::problem::Problem;
use crate::reception::Page;
use crate::store::Store;
use crate::time::{Millis, SECOND, TEN_YEARS};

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
    /// The provider asks who is there, and must then say that it has done so within `max_age`.
    Fresh {
        max_age: Millis,
        is_retry: bool,
    },
}

impl Start {
    fn of(request: &Head) -> Self {
        let has = |flag| request.uri.query().unwrap_or_default().split('&').any(|pair| pair == flag);
        let seconds = message::query(request, "max_age").and_then(|seconds| seconds.parse::<Millis>().ok());
        match seconds.map(|seconds| seconds.saturating_mul(SECOND).clamp(SECOND, TEN_YEARS)) {
            Some(max_age) => Self::Fresh { max_age, is_retry: has("retry") },
            None if has("prompt=login") => Self::AskWho,
            None if has("retry") => Self::Retry,
            None if has("recheck") => Self::Recheck,
            None => Self::Usual,
        }
    }

    /// The one that gives a login which is fresh enough for this route.
    pub fn at(route: &Route) -> Self {
        route.max_auth_age.map_or(Self::Usual, |max_age| Self::Fresh { max_age, is_retry: false })
    }

    fn is_retry(self) -> bool {
        matches!(self, Self::Retry | Self::Fresh { is_retry: true, .. })
    }

    /// The address that starts such a login at that provider, and ends on that page.
    pub fn address(self, provider: &str, page: &str) -> String {
        let flag = match self {
            Self::Usual | Self::Retry => String::new(),
            Self::AskWho => "&prompt=login".to_owned(),
            Self::Recheck => "&recheck".to_owned(),
            Self::Fresh { max_age, .. } => format!("&max_age={}", max_age / SECOND),
        };
        let retry = if self.is_retry() { "&retry" } else { "" };
        format!("/.edge-session/oidc/{provider}/login?{}{flag}{retry}", next_parameter(page))
    }
}

fn callback_url(exchange: &Exchange, provider: &str) -> String {
    format!("{}/.edge-session/oidc/{provider}/callback", exchange.client.base_url())
}

fn bindings<'a>(exchange: &'a Exchange) -> impl Iterator<Item = &'a str> {
    let cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    let is_token = |value: &str| value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    cookies.filter(move |(suffix, value)| suffix.starts_with(ATTEMPT) && is_token(value)).map(|(_, value)| value)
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
        (Start::Fresh { max_age, .. }, _) => Purpose::Fresh(max_age),
        _ if start == Start::AskWho || marker::last_logout(&exchange, &visitor).is_some() => Purpose::AskWho,
        _ => Purpose::Login,
    };
    Ok(match visit_provider(&client, &exchange, purpose, &page, start.is_retry()).await {
        // A recheck meets no form, so the browser carries the fragment along its redirects.
        Ok((location, binding)) if start != Start::Recheck && link::may_hide_fragment(request, &page) => {
            link::ask_for_fragment(&location).with(SET_COOKIE, binding)
        }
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
    let mut attempt = Attempt::new(purpose, binding.clone(), link::unescape_letters(page));
    attempt.is_retry = is_retry;
    let location = client.authorization_url(&attempt, &callback_url(exchange, &client.provider.name)).await?;

    let mut cookie =
        transport::cookie(exchange, &[ATTEMPT, &binding[..8]].concat(), &binding, Some(Attempt::TIME / SECOND));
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
