//! Sends a stranger to the login page, and after the login back to the page that they asked for.
//!
//! The login page gets that page in a parameter, which most frameworks follow. Spring doesn't: it
//! returns to a request that it has refused itself, or else to `/`. So the edge corrects the
//! redirect that ends one of Spring's logins, and that of any app whose user came from another host.
//!
//! The way back is a path, or a URL on a host that a route names. It never names any other host.

use http::header::{LOCATION, SET_COOKIE};
use http::{StatusCode, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::carrier::{self, WAY_BACK};
use super::{Exchange, Visitor, address, sign_on};
use crate::config::{Url, hosts};
use crate::header::Headers;
use crate::message::{self, Reply, With, on_this_host};

const REMEMBERED_SECONDS: i64 = 15 * 60;
/// Browsers drop a cookie of more than 4,096 bytes, and servers refuse long headers.
const MAX_COOKIE_BYTES: usize = 2000;
const ESCAPED_IN_COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'\\').add(b'%').add(b';').add(b',').add(b'"');

/// The redirect to a route's `login_url`.
pub fn to_login(exchange: &Exchange, login_url: &str) -> Reply {
    let mut page = on_this_host(message::target(&exchange.request));
    let is_elsewhere = Url::parse(login_url).is_some_and(|login| hosts::normal_form(login.host()) != exchange.host);
    if is_elsewhere && exchange.config.routes.names(&exchange.host) {
        page.insert_str(0, &exchange.client.base_url());
    }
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

/// The redirect that starts a login at a provider.
pub fn to_provider(exchange: &Exchange, provider: &str) -> Reply {
    let page: String = form_urlencoded::byte_serialize(message::target(&exchange.request).as_bytes()).collect();
    message::empty(StatusCode::FOUND).with(LOCATION, format!("{}?next={page}", sign_on::login_path(provider)))
}

/// A servlet app serves its generated login form only to a request with no query. Where the
/// parameter gets a 404, this sends the browser to the bare `login_url`, and the cookie does its job.
pub fn without_parameter(exchange: &Exchange, status: StatusCode) -> Option<Reply> {
    if status != StatusCode::NOT_FOUND || !message::is_safe(&exchange.request.method) {
        return None;
    }
    let path = exchange.request.uri.path();
    let mut parameters = exchange.config.routes.return_parameters(path);
    let has_parameter = parameters.any(|name| message::query(&exchange.request, name).is_some());
    has_parameter.then(|| message::empty(StatusCode::FOUND).with(LOCATION, on_this_host(path)))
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
    let Some(location) = location.filter(|location| response.status.is_redirection() && is_here(location)) else {
        return;
    };
    let home = if exchange.strips_prefix() { address::prefix(exchange) + "/" } else { "/".to_owned() };
    let page = match (location.path(), location.query()) {
        (path, None) if path == home => remembered,
        (path, query) => exchange.config.routes.return_parameters(path).find_map(|wanted| {
            form_urlencoded::parse(query?.as_bytes())
                .find(|(name, _)| name == wanted)
                .map(|(_, page)| page.into_owned())
        }),
    };
    let is_springs = !visitor.origins_id_lines.is_empty();
    let public = |page: String| match page.starts_with('/') {
        true => is_springs.then(|| on_this_host(&page)),
        false => on_named_host(exchange, &page),
    };
    if let Some(page) = page.and_then(public) {
        response.headers.set(LOCATION, page);
    }
}

/// The URL, if a route names its host and every browser reads that host alike.
fn on_named_host(exchange: &Exchange, page: &str) -> Option<String> {
    let url = Url::parse(page)?;
    let is_plain = url.authority.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
    let is_named = is_plain && exchange.config.routes.names(&hosts::normal_form(url.host()));
    is_named.then(|| format!("{}://{}{}", url.scheme(), url.authority, on_this_host(&url.target)))
}
