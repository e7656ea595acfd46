//! The id's transport: in a cookie, in a header where `cookie.header` is set, or with `also_cookie` in either.
//! The edge's other cookies are named after that one, with a dot and a suffix.
//!
//! The `Cookie` header is split at semicolons and no further, so that a stranger's malformed
//! cookie can't hide ours, and the others reach the origin as they were sent.

use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, Engine, GeneralPurpose, GeneralPurposeConfig};
use cookie::Cookie;
use cookie::time::Duration;
use http::header::{COOKIE, ORIGIN, USER_AGENT};
use http::{HeaderMap, HeaderName};

use super::Exchange;
use crate::config::{Config, CookieConfig};
use crate::header::Headers;
use crate::message::{self, Head};
use crate::session::SessionId;

/// The suffix of the cookie that shows that the browser has not been closed.
pub const STILL_OPEN: &str = ".open";
/// The start of the suffix of a cookie that holds the voucher for a late change.
pub const LATE: &str = ".late.";
/// The suffix of the cookie that holds the page to return to after a login.
pub const RETURN_URL: &str = ".next";
/// The start of the suffix of a cookie that binds a login at a provider to its browser.
pub const ATTEMPT: &str = ".oidc.";
/// The suffixes of the cookies that tell of the last login at a provider, and of a logout since.
pub const LOGGED_IN: &str = ".in";
pub const LOGGED_OUT: &str = ".out";
/// The start of the suffix of a bound session's short cookie.
pub const BOUND: &str = ".bound.";
/// The suffix of the cookie that shows that the replica may not have this client's last write yet.
pub const WROTE: &str = ".wrote";

/// The most ids that one request has looked up.
const MAX_IDS: usize = 64;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// How a cookie spells an id. Servlet apps write Base64, and may add their `jvmRoute` after a dot.
/// WebFlux apps write the id itself. Each reads only its own form.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    /// None for an id that came in the header.
    base64: Option<bool>,
    suffix: String,
}

impl Form {
    /// Whether it is Base64, unless the settings have made that no sign of the app's kind.
    pub fn tells_base64(&self, config: &Config) -> Option<bool> {
        self.base64.filter(|_| config.cookie.base64.is_none())
    }
}

/// An id that a cookie may stand for.
#[derive(Debug, PartialEq)]
pub struct Offer {
    pub id: SessionId,
    pub form: Form,
}

/// The `name=value` pairs of every `Cookie` line.
pub fn pairs(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let pairs = headers.lines(COOKIE).flat_map(|line| line.split(|byte| *byte == b';'));
    pairs.map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty())
}

/// The rest of the name and the value, if the pair or `Set-Cookie` line is for the id's cookie, or
/// for another of the edge's.
pub fn own_cookie<'a>(pair: &'a [u8], config: &CookieConfig) -> Option<(&'a str, &'a [u8])> {
    let pair = pair.split(|byte| *byte == b';').next()?;
    let (name, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
    let suffix = str::from_utf8(name.trim_ascii().strip_prefix(config.name.as_bytes())?).ok()?;
    let is_ours = ["", STILL_OPEN, RETURN_URL, LOGGED_IN, LOGGED_OUT, WROTE].contains(&suffix)
        || [LATE, ATTEMPT, BOUND].iter().any(|start| suffix.starts_with(start));
    is_ours.then(|| (suffix, value[1..].trim_ascii()))
}

/// The suffixes and values of the edge's cookies in a request.
pub fn own_cookies<'a>(headers: &'a HeaderMap, config: &CookieConfig) -> impl Iterator<Item = (&'a str, &'a str)> {
    let own = pairs(headers).filter_map(|pair| own_cookie(pair, config));
    own.filter_map(|(suffix, value)| Some((suffix, str::from_utf8(value).ok()?.trim_matches('"'))))
}

/// The header in which this request has its id, if it has none that counts in the cookie.
pub fn id_header<'a>(headers: &HeaderMap, config: &'a CookieConfig) -> Option<&'a HeaderName> {
    config.header.as_ref().filter(|name| !config.also_cookie || headers.lines(*name).any(|line| !line.is_empty()))
}

/// How an answer gives a client its id.
pub struct Carriers<'a> {
    pub header: Option<&'a HeaderName>,
    pub cookie: bool,
}

impl<'a> Carriers<'a> {
    /// With `also_cookie`, a browser gets only the cookie, so that no script learns the id. Another client gets the
    /// header, and until it has sent that the cookie too.
    pub fn for_answer_to(request: &Head, config: &'a CookieConfig) -> Self {
        match &config.header {
            Some(name) if !(config.also_cookie && is_browser(request, config)) => {
                Self { header: Some(name), cookie: id_header(&request.headers, config).is_none() }
            }
            _ => Self { header: None, cookie: true },
        }
    }
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS, so any other sign of one counts too.
fn is_browser(request: &Head, config: &CookieConfig) -> bool {
    let headers = &request.headers;
    headers.contains_key("sec-fetch-site")
        || headers.contains_key(ORIGIN)
        || headers.text(USER_AGENT).is_some_and(|agent| agent.starts_with("Mozilla/"))
        || message::is_navigation(request)
        || id_header(headers, config).is_none() && own_cookies(headers, config).next().is_some()
}

/// The ids that a request offers, in order. None if it offers nothing, not even a broken one.
pub fn offered(headers: &HeaderMap, config: &CookieConfig) -> Option<Vec<Offer>> {
    let header = id_header(headers, config);
    let values: Vec<_> = match header {
        Some(name) => headers.text(name).into_iter().collect(),
        None => own_cookies(headers, config).filter(|(suffix, _)| suffix.is_empty()).map(|(_, value)| value).collect(),
    };
    let mut offers: Vec<Offer> = Vec::new();
    for offer in values.iter().flat_map(|value| decode_from(value, header.is_some())) {
        if offers.len() < MAX_IDS && !offers.iter().any(|known| known.id == offer.id) {
            offers.push(offer);
        }
    }
    values.iter().any(|value| !value.is_empty()).then_some(offers)
}

/// The ids of [`offered`], without their forms.
pub fn offered_ids(headers: &HeaderMap, config: &CookieConfig) -> Vec<SessionId> {
    offered(headers, config).into_iter().flatten().map(|offer| offer.id).collect()
}

/// As [`decode`]. A header's spelling is no model for a cookie's.
pub fn decode_from(value: &str, is_in_header: bool) -> Vec<Offer> {
    let mut offers = decode(value);
    if is_in_header {
        offers.iter_mut().for_each(|offer| offer.form.base64 = None);
    }
    offers
}

/// The ids that a cookie's value may stand for, the likeliest first. A UUID has only one reading.
pub fn decode(value: &str) -> Vec<Offer> {
    let decoded = BASE64.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let mut offers: Vec<Offer> = Vec::new();
    for (text, base64) in decoded.as_deref().map(|text| (text, true)).into_iter().chain([(value, false)]) {
        // The suffix is sent back in a cookie, so it must be as harmless as an id.
        if SessionId::parse(text).is_none() {
            continue;
        }
        let ends = [Some(text.len()), text.find('.'), text.rfind('.')].into_iter().flatten();
        for (id, suffix) in ends.map(|end| text.split_at(end)) {
            let form = Form { base64: Some(base64), suffix: suffix.to_owned() };
            let offer = SessionId::parse(id).map(|id| Offer { id, form });
            if id.len() == 36 && uuid::Uuid::try_parse(id).is_ok() {
                return offer.into_iter().collect();
            }
            offers.extend(offer.filter(|offer| !offers.contains(offer)));
        }
    }
    offers
}

/// The id as a cookie spells it. Unless `cookie.base64` is set, it keeps the `form` of the id
/// that it replaces.
pub fn encode(id: &SessionId, form: Option<&Form>, config: &Config) -> String {
    let text = [id.reveal(), form.map_or("", |form| &form.suffix)].concat();
    let base64 =
        config.cookie.base64.or(form.and_then(|form| form.base64)).unwrap_or(!config.store.layout.is_reactive());
    if base64 { BASE64.encode(text) } else { text }
}

/// A `Set-Cookie` line for one of the edge's cookies. A `max_age` of zero clears it.
pub fn cookie_line(exchange: &Exchange, suffix: &str, value: &str, max_age: Option<i64>) -> String {
    cookie(exchange, suffix, value, max_age).to_string()
}

/// As [`cookie_line`], for a caller that changes an attribute.
pub fn cookie<'a>(exchange: &'a Exchange, suffix: &str, value: &'a str, max_age: Option<i64>) -> Cookie<'a> {
    let config = &exchange.config.cookie;
    let client = &exchange.client;
    // A proxy that ends TLS may put the edge's own address in `Host`.
    let is_secure = config.secure.unwrap_or_else(|| !client.is_local() || client.may_have_tls(&exchange.request));
    let mut cookie = Cookie::build(([&config.name, suffix].concat(), value))
        .path(config.path.as_str())
        .http_only(true)
        .same_site(config.same_site)
        .partitioned(config.partitioned)
        .secure(is_secure)
        .build();
    if let Some(domain) = &config.domain {
        cookie.set_domain(domain.as_str());
    }
    cookie.set_max_age(max_age.map(Duration::seconds));
    cookie
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_in_each_form_that_spring_writes() {
        let uuid = "0b9a3c1e-6f0d-4c55-9f3e-2a7d8e4b1c60";
        let routed = format!("{uuid}.node.1");
        let custom = "q+Zx/0aK3n1u9Yw7Tt2LbQ==";
        let cases: [(String, &[&str]); 6] = [
            (uuid.into(), &[uuid]),
            (BASE64.encode(uuid), &[uuid]),
            (BASE64.encode(routed), &[uuid]),
            (custom.into(), &[custom]),
            ("a.b.c".into(), &["a.b.c", "a", "a.b"]),
            (format!("{uuid}.a;b"), &[]),
        ];
        for (value, ids) in cases {
            assert_eq!(decode(&value).iter().map(|offer| offer.id.reveal()).collect::<Vec<_>>(), ids, "{value}");
        }
    }
}
