//! Carries the link that a person followed through their login: in `next`, and then in the `state`.
//!
//! - A URL spells an accented letter in six bytes, and a parameter would spell those in ten. So letters travel unescaped.
//! - A browser tells no server of a link's fragment, and loses it at the provider's form. So a page asks it first.

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http::header::CONTENT_SECURITY_POLICY;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::header::Headers;
use crate::message::{self, Head, Reply, With, on_this_host};
use crate::proxy::return_url;

/// It travels in the `state`, and providers limit the length of an address.
const MAX_PAGE_BYTES: usize = 1500;
const ESCAPED_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'&').add(b'+');
/// With a fragment, it asks for the same address again and tells it.
const SCRIPT: &str = "const told = encodeURIComponent(location.hash), again = location.pathname + (location.search || '?');\
    location.replace(told && told.length < 3000 ? `${again}&fragment=${told}` : document.links[0].href)";

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html><html lang="en"><meta charset="utf-8"><title>Logging in</title>
<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">
<meta http-equiv="refresh" content="1; url={{ location }}"><a href="{{ location }}">Log in</a>
<script>{{ script|safe }}</script></html>"#
)]
struct FragmentPage<'a> {
    location: &'a str,
    script: &'a str,
}

/// `next=` and the page, or as much of it as can come back from a provider.
pub fn next_parameter(page: &str) -> String {
    format!("next={}", encode(return_url::shorten(page, fits)))
}

/// The page on this host that a request's `next` and `fragment` name, or else `/`.
pub fn next_page(request: &Head) -> String {
    let page = message::query(request, "next").filter(|page| page.starts_with('/')).map(|page| on_this_host(&page));
    let mut page = page.filter(|page| !page.starts_with("/.edge-session/oidc/")).unwrap_or_else(|| "/".into());
    if let Some(fragment) = message::query(request, "fragment").filter(|fragment| fragment.starts_with('#')) {
        page = on_this_host(&(page + &fragment));
    }
    return_url::shorten(&page, fits).to_owned()
}

fn fits(page: &str) -> bool {
    unescape_letters(page).len() <= MAX_PAGE_BYTES && encode(page).len() <= return_url::MAX_PARAMETER_BYTES
}

fn encode(page: &str) -> String {
    utf8_percent_encode(&unescape_letters(page), ESCAPED_IN_QUERY).to_string()
}

/// Undoes the escapes of characters outside ASCII, where [`on_this_host`] would make the very same ones again.
pub fn unescape_letters(page: &str) -> String {
    let is_escape = |bytes: &&[u8]| matches!(bytes, [b'%', b'8' | b'9' | b'A'..=b'F', b'0'..=b'9' | b'A'..=b'F']);
    let mut plain = String::with_capacity(page.len());
    let mut rest = page;
    while let Some(first) = rest.chars().next() {
        let escapes = rest.as_bytes().chunks(3).take_while(is_escape).count();
        let (part, after) = rest.split_at(first.len_utf8().max(3 * escapes));
        plain += &percent_decode_str(part).decode_utf8().unwrap_or(part.into());
        rest = after;
    }
    plain
}

/// Whether this is a browser's tab whose address may have a fragment that it has not told yet.
pub fn may_hide_fragment(request: &Head, page: &str) -> bool {
    let is_tab = request.headers.text("sec-fetch-dest") == Some("document");
    is_tab && !page.contains('#') && message::query(request, "fragment").is_none()
}

/// A page that goes on to `location` at once, unless it has a fragment to tell first.
pub fn ask_for_fragment(location: &str) -> Reply {
    let html = FragmentPage { location, script: SCRIPT }.to_string();
    let digest = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    let policy = format!("default-src 'none'; script-src 'sha256-{digest}'; img-src data:; base-uri 'none'");
    message::reply(StatusCode::OK, "text/html; charset=utf-8", html).with(CONTENT_SECURITY_POLICY, policy)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_link_comes_back_byte_for_byte(page in "/a(%C3%A9|%c3%a9|%E4%BD%A0|%C3|%FF|%25|%2F|%|[a-c&+?=#]){0,12}") {
            prop_assert_eq!(&on_this_host(&unescape_letters(&page)), &page);
            let request = http::Request::get(format!("/?{}", next_parameter(&page))).body(())?;
            prop_assert_eq!(next_page(&request.into_parts().0), page);
        }
    }
}
