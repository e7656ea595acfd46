//! Sends a stranger to the login page, and after the login back to the page that they asked for.
//!
//! The login page gets that page in a parameter, which most frameworks follow. Spring doesn't: it
//! returns to a request that it has refused itself, or else to `/`. So the edge corrects the
//! redirect that ends one of Spring's logins.

use http::header::{LOCATION, SET_COOKIE};
use http::{StatusCode, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::carrier::{self, WAY_BACK};
use super::{Exchange, Visitor};
use crate::header::Headers;
use crate::message::{self, Reply, With};

const REMEMBERED_SECONDS: i64 = 15 * 60;
/// Browsers drop a cookie of more than 4,096 bytes, and servers refuse long headers.
const MAX_COOKIE_BYTES: usize = 2000;
/// Browsers read a backslash as a slash, and skip tabs and line breaks.
const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'\\');
const ESCAPED_IN_COOKIE: &AsciiSet = &ESCAPED_IN_PATH.add(b'%').add(b';').add(b',').add(b'"');

/// The redirect to a route's `login_url`.
pub fn to_login(exchange: &Exchange, login_url: &str) -> Reply {
    let page = on_this_host(message::target(&exchange.request));
    let joint = if login_url.contains('?') { '&' } else { '?' };
    let mut query = form_urlencoded::Serializer::new(String::new());
    let query = query.append_pair(&exchange.route.return_parameter, &page).finish();
    let reply = message::empty(StatusCode::FOUND).with(LOCATION, format!("{login_url}{joint}{query}"));

    let value = utf8_percent_encode(&page, ESCAPED_IN_COOKIE).to_string();
    if exchange.config.cookie.header.is_some() || value.len() > MAX_COOKIE_BYTES {
        return reply;
    }
    reply.with(SET_COOKIE, carrier::cookie_line(exchange, WAY_BACK, &value, Some(REMEMBERED_SECONDS)))
}

/// A servlet app serves its generated login form only to a request with no query. Where the
/// parameter gets a 404, this sends the browser to the bare `login_url`, and the cookie does its job.
pub fn without_parameter(exchange: &Exchange, status: StatusCode) -> Option<Reply> {
    if status != StatusCode::NOT_FOUND || !message::is_safe(&exchange.request.method) {
        return None;
    }
    let login_url = exchange.config.routes.iter().find_map(|route| {
        let url = route.login_url.as_ref()?;
        let has_parameter = message::query(&exchange.request, &route.return_parameter).is_some();
        (has_parameter && url == exchange.request.uri.path()).then_some(url)
    })?;
    Some(message::empty(StatusCode::FOUND).with(LOCATION, login_url.as_str()))
}

/// For the response that logged the visitor in, with its `Location` already made public.
pub fn after_login(exchange: &Exchange, visitor: &mut Visitor, response: &mut http::response::Parts) {
    let mut cookies = carrier::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    let remembered = cookies.find(|(suffix, _)| *suffix == WAY_BACK);
    let remembered = remembered.map(|(_, value)| percent_decode_str(value).decode_utf8_lossy().into_owned());
    if remembered.is_some() {
        visitor.other_cookies.push(carrier::cookie_line(exchange, WAY_BACK, "", Some(0)));
    }
    let location = response.headers.text(LOCATION).and_then(|location| location.parse::<Uri>().ok());
    let is_here = |location: &Uri| location.host().is_none_or(|host| host == exchange.client.authority.host());
    let is_springs = response.status.is_redirection() && !visitor.origins_id_lines.is_empty();
    let Some(location) = location.filter(|location| is_springs && is_here(location)) else {
        return;
    };
    let page = match (location.path(), location.query()) {
        ("/", None) => remembered,
        (path, query) => exchange.config.routes.iter().find_map(|route| {
            route.login_url.as_ref()?.parse::<Uri>().ok().filter(|login| login.path() == path)?;
            let mut parameters = form_urlencoded::parse(query?.as_bytes());
            parameters.find(|(name, _)| *name == route.return_parameter).map(|(_, page)| page.into_owned())
        }),
    };
    if let Some(page) = page.filter(|page| page.starts_with('/')) {
        response.headers.set(LOCATION, on_this_host(&page));
    }
}

/// A path that no browser reads as another host, as they do `//host` and `/\host`.
fn on_this_host(target: &str) -> String {
    format!("/{}", utf8_percent_encode(target.trim_start_matches('/'), ESCAPED_IN_PATH))
}
