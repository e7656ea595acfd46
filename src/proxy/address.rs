//! Turns the origin's own address, where a response's headers name it, into the public one.
//!
//! The origin has another host than the browser sees, and may have a base path that the browser
//! doesn't, or lack a prefix that the browser has. Bodies are never changed, so a link in a page that has the base path is redirected.

use http::header::{ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::set_cookie::{domain_matches, split_pair};
use super::{Exchange, path};
use crate::config::{Origin, Url};
use crate::header::Headers;
use crate::message::{self, Reply};

/// The headers whose whole value is one URL, which may be a bare path.
const ONE_URL: [&str; 14] = [
    "content-location",
    "hx-location",
    "hx-push-url",
    "hx-redirect",
    "hx-replace-url",
    "location",
    "operation-location",
    "service-worker-allowed",
    "sourcemap",
    "turbolinks-location",
    "x-inertia-location",
    "x-pjax-url",
    "x-sourcemap",
    "x-up-location",
];

/// Maps every header but `Set-Cookie`, whose lines [`publish_cookie`] takes.
pub fn publish_headers(exchange: &Exchange, headers: &mut HeaderMap) {
    let Some(origin) = exchange.origin() else {
        return;
    };
    let addresses = Addresses { exchange, origin };
    for (name, value) in headers.iter_mut().filter(|(name, _)| *name != SET_COOKIE) {
        let public = str::from_utf8(value.as_bytes()).ok().and_then(|text| addresses.in_header(name.as_str(), text));
        if let Some(public) = public.and_then(|text| HeaderValue::try_from(text).ok()) {
            *value = public;
        }
    }
}

/// Maps a `Set-Cookie` line's `Path`, and drops a `Domain` that only the origin's own host is in. A
/// cookie that `is_for_all_routes` does not get a stripped prefix back, nor does one that must be at `/`.
pub fn publish_cookie(exchange: &Exchange, line: &[u8], is_for_all_routes: bool) -> Vec<u8> {
    let Some(origin) = exchange.origin() else {
        return line.to_vec();
    };
    let public = |path: &str| match without_base(origin, path) {
        public if is_for_all_routes || line.starts_with(b"__Host-") || !exchange.strips_prefix() => public,
        _ => to_public(exchange, origin, path).map(|public| public.trim_end_matches('/').to_owned()),
    };
    let attribute = |part: &[u8]| {
        let (name, value) = split_pair(part);
        let value = value.and_then(|value| str::from_utf8(value).ok()).unwrap_or_default();
        let is_in = |host| domain_matches(host, value.trim_start_matches('.'));
        match name.to_ascii_lowercase().as_slice() {
            b"domain"
                if origin.instances().iter().any(|url| is_in(url.host()))
                    && !is_in(exchange.client.authority.host()) =>
            {
                None
            }
            b"path" => Some(public(value).map_or(part.to_vec(), |path| format!(" Path={path}").into())),
            _ => Some(part.to_vec()),
        }
    };
    let mut parts = line.split(|byte| *byte == b';');
    let pair = parts.next().map(<[u8]>::to_vec);
    pair.into_iter().chain(parts.filter_map(attribute)).collect::<Vec<_>>().join(&b';')
}

/// The redirect for a request whose path is not the one that the browser should have.
pub fn redirect(exchange: &Exchange) -> Option<Reply> {
    let public = with_slash(exchange).or_else(|| from_link(exchange))?;
    Some(message::redirect(StatusCode::TEMPORARY_REDIRECT, public))
}

/// Without a slash behind a stripped prefix, the relative links of the app's first page would leave it.
fn with_slash(exchange: &Exchange) -> Option<String> {
    let rest =
        exchange.strips_prefix().then(|| path::after_prefix(exchange.route, message::target(&exchange.request)))?;
    (!rest.starts_with('/') && message::is_navigation(&exchange.request))
        .then(|| format!("{}/{rest}", prefix(exchange)))
}

/// The public path for one that starts with the origin's base path, as the links and forms
/// in the origin's pages do. The public path then passes its own route's guards. A route whose
/// prefix starts with the base path says that such a path is meant as it stands.
fn from_link(exchange: &Exchange) -> Option<String> {
    if exchange.strips_prefix() {
        return None;
    }
    let origin = exchange.origin()?;
    let public = public_path(exchange, origin, message::target(&exchange.request))?;
    let is_meant = without_base(origin, &format!("/{}", exchange.route.prefix.join("/"))).is_some();
    (!is_meant).then_some(public)
}

/// As [`to_public`], if the path then leads back to that origin.
fn public_path(exchange: &Exchange, origin: &Origin, path: &str) -> Option<String> {
    to_public(exchange, origin, path).filter(|public| {
        let method = exchange.request.method.as_str();
        let path = public.split(['?', '#']).next().unwrap_or_default();
        path::route(&exchange.config.routes, &exchange.host, method, path)
            .is_ok_and(|route| Origin::are_one_app(route.origin_name(), origin.name()))
    })
}

/// The public path for one of the origin's, if they differ.
fn to_public(exchange: &Exchange, origin: &Origin, path: &str) -> Option<String> {
    match without_base(origin, path) {
        rest if !exchange.strips_prefix() => rest,
        None if !origin.base_path().is_empty() => None,
        rest => Some(format!("{}/{}", prefix(exchange), rest.as_deref().unwrap_or(path).trim_start_matches('/'))),
    }
}

/// The route's prefix, as it stands in a URL.
pub fn prefix(exchange: &Exchange) -> String {
    message::on_this_host(&exchange.route.prefix.join("/"))
}

/// Each method gives None for a text that needs no change.
struct Addresses<'a> {
    exchange: &'a Exchange<'a>,
    origin: &'a Origin,
}

impl Addresses<'_> {
    fn in_header(&self, name: &str, text: &str) -> Option<String> {
        match name {
            _ if ONE_URL.contains(&name) => self.url(text),
            "link" => self.in_words(text, &['<', '>'], |word| self.url(word)),
            "refresh" => {
                let (delay, url) = text.split_at(text.find(['/', 'h', 'H'])?);
                Some([delay, &self.url(url)?].concat())
            }
            _ if !self.origin.instances().iter().any(|url| text.contains(&url.authority)) => None,
            // The page's body may name the origin too, so its address stays allowed.
            "content-security-policy" | "content-security-policy-report-only" => {
                self.in_words(text, &[' ', ';', ','], |word| Some(format!("{word} {}", self.full_url(word)?)))
            }
            // A page that really is at the origin's address needs to be named as it is.
            "access-control-allow-origin" if self.exchange.request.headers.text(ORIGIN) == Some(text) => None,
            _ => self.in_words(text, &[' ', ';', ',', '"', '\'', '<', '>'], |word| self.full_url(word)),
        }
    }

    fn in_words(&self, text: &str, separators: &[char], map: impl Fn(&str) -> Option<String>) -> Option<String> {
        let piece = |piece: &str| {
            let word = piece.strip_suffix(separators).unwrap_or(piece);
            map(word).map_or_else(|| piece.to_owned(), |public| public + &piece[word.len()..])
        };
        Some(text.split_inclusive(separators).map(piece).collect()).filter(|public| public != text)
    }

    fn url(&self, url: &str) -> Option<String> {
        if url.starts_with('/') && !url.starts_with("//") {
            to_public(self.exchange, self.origin, url)
        } else {
            self.full_url(url)
        }
    }

    fn full_url(&self, url: &str) -> Option<String> {
        let (scheme, rest) = url.split_once("//")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let client = &self.exchange.client;
        let (is_https, is_socket) = match scheme.to_ascii_lowercase().as_str() {
            "" => (self.origin.instances().iter().any(|url| url.https), false),
            "http:" => (false, false),
            "https:" => (true, false),
            "ws:" => (false, true),
            "wss:" => (true, true),
            _ => return None,
        };
        let named = Url::parse(&[if is_https { "https://" } else { "http://" }, authority].concat())?.authority;
        if self.origin.instances().iter().any(|url| url.authority == named) {
            let base = if is_socket { client.base_url().replacen("http", "ws", 1) } else { client.base_url() };
            return Some(base + to_public(self.exchange, self.origin, path).as_deref().unwrap_or(path));
        }
        // An app that is told the public host still puts its base path behind it.
        let public = public_path(self.exchange, self.origin, path)?;
        (Url::parse(&client.base_url())?.authority == named).then(|| [scheme, "//", authority, &public].concat())
    }
}

/// The public path, if this one lies under the origin's base path.
fn without_base(origin: &Origin, path: &str) -> Option<String> {
    if origin.base_path().is_empty() {
        return None;
    }
    let rest = path.strip_prefix(origin.base_path())?;
    // Cutting off the base path must not leave something that names another host.
    let public = || format!("/{}", rest.trim_start_matches(['/', '\\', '\t']));
    (rest.is_empty() || rest.starts_with(['/', '?', '#', ';'])).then(public)
}
