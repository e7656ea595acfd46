//! Sends a stranger to the login page, and after the login back to the page that they asked for.
//!
//! The login page gets that page in a parameter, which most frameworks follow. Spring doesn't: it
//! returns to a request that it has refused itself, or else to `/`. So the edge corrects the
//! redirect that ends one of Spring's logins, and that of any app whose user came from another host.
//!
//! The return URL is a path, or a URL on a host that a route names. It never names any other host.

use http::header::{LOCATION, REFERER, SET_COOKIE};
use http::{StatusCode, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::transport::{self, RETURN_URL};
use super::{Exchange, Visitor, address};
use crate::config::{Route, Url, hosts};
use crate::header::Headers;
use crate::message::{self, Reply, With, on_this_host};

const REMEMBERED_SECONDS: i64 = 15 * 60;
/// Browsers drop a cookie of more than 4,096 bytes, and servers refuse long headers.
const MAX_COOKIE_BYTES: usize = 2000;
/// By default nginx takes 4 KB of headers from the edge, and a redirect must leave room for the others.
const MAX_REDIRECT_BYTES: usize = 3400;
/// For the return URL in a redirect's address.
pub const MAX_PARAMETER_BYTES: usize = 3000;
const ESCAPED_IN_COOKIE: &AsciiSet = &CONTROLS.add(b' ').add(b'\\').add(b'%').add(b';').add(b',').add(b'"');

/// The page, the page without its fragment, its path alone, or `/`: the first that `fits`.
pub fn shorten(page: &str, fits: impl Fn(&str) -> bool) -> &str {
    let before = |ends: &[char]| page.split(ends).next().unwrap_or_default();
    [page, before(&['#']), before(&['#', '?'])].into_iter().find(|page| fits(page)).unwrap_or("/")
}

/// The page to come back to. A form can't be sent again, so for that it is the page with the form, if that is ours.
pub fn page(exchange: &Exchange) -> String {
    let request = &exchange.request;
    if message::is_safe(&request.method) {
        return on_this_host(message::target(request));
    }
    let referer = request.headers.text(REFERER).and_then(Url::parse);
    let own = referer.filter(|referer| hosts::normal_form(referer.host()) == exchange.host);
    on_this_host(own.as_ref().map_or("/", |referer| &referer.target))
}

/// That route's `login_url`, with the return URL to a page of this host.
pub fn login_address(exchange: &Exchange, route: &Route, login_url: &str, page: &str) -> String {
    let encode = |page: &str| form_urlencoded::byte_serialize(page.as_bytes()).collect::<String>();
    let page = as_seen_from(exchange, login_url, shorten(page, |page| encode(page).len() <= MAX_PARAMETER_BYTES));
    let joint = if login_url.contains('?') { '&' } else { '?' };
    format!("{login_url}{joint}{}={}", encode(&route.return_parameter), encode(&page))
}

fn as_seen_from(exchange: &Exchange, login_url: &str, page: &str) -> String {
    let is_elsewhere = Url::parse(login_url).is_some_and(|login| hosts::normal_form(login.host()) != exchange.host);
    match is_elsewhere && exchange.config.routes.names(&exchange.host) {
        true => exchange.client.base_url() + page,
        false => page.to_owned(),
    }
}

/// The redirect to that route's `login_url`.
pub fn to_login(exchange: &Exchange, route: &Route, login_url: &str) -> Reply {
    let page = page(exchange);
    let location = login_address(exchange, route, login_url, &page);
    let room = MAX_COOKIE_BYTES.min(MAX_REDIRECT_BYTES.saturating_sub(location.len()));
    let reply = message::redirect(StatusCode::FOUND, location);
    if !exchange.config.cookie.has_cookie() {
        return reply;
    }
    let encode =
        |page: &str| utf8_percent_encode(&as_seen_from(exchange, login_url, page), ESCAPED_IN_COOKIE).to_string();
    let value = encode(shorten(&page, |page| encode(page).len() <= room));
    reply.with(SET_COOKIE, transport::cookie_line(exchange, RETURN_URL, &value, Some(REMEMBERED_SECONDS)))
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
    has_parameter.then(|| message::redirect(StatusCode::FOUND, on_this_host(path)))
}

/// For the response that logged the visitor in, with its `Location` already made public.
pub fn after_login(exchange: &Exchange, visitor: &mut Visitor, response: &mut http::response::Parts) {
    let mut cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    let remembered = cookies.find(|(suffix, _)| *suffix == RETURN_URL);
    let remembered = remembered.map(|(_, value)| percent_decode_str(value).decode_utf8_lossy().into_owned());
    if remembered.is_some() {
        visitor.other_cookies.push(transport::cookie_line(exchange, RETURN_URL, "", Some(0)));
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
