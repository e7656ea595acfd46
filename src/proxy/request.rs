//! The request that the origin gets.
//!
//! A header that the edge vouches for is removed from the client's on every route and in every
//! spelling, since many servers read `Edge_Session` and `Edge.Session` as `Edge-Session`.

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, COOKIE, HOST, MAX_FORWARDS, TE, TRAILER, UPGRADE, VIA};
use http::{HeaderMap, HeaderName, Method, Uri, Version};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::transport::Offer;
use super::visitor::{Absence, Token};
use super::{Exchange, Forward, Next, Visitor, client, guard, is_websocket_handshake, transport, vault};
use crate::config::{Config, SessionUse};
use crate::header::{Headers, is_like, never_forwarded};
use crate::oidc::claims;
use crate::problem::{Kind, Problem};
use crate::reception::REQUEST_ID;
use crate::{message, time, trace};

/// The edge writes these anew, or has dealt with them. `Forwarded` would overrule the three `X-` ones,
/// and a trusted proxy that knows only those passes on a client's.
const REPLACED: [&str; 7] =
    ["cookie", "expect", "forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-request-id"];

const CONTEXT: HeaderName = HeaderName::from_static("edge-session");
const STATUS: HeaderName = HeaderName::from_static("edge-session-status");
const SECRET: HeaderName = HeaderName::from_static("edge-session-secret");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

const ESCAPED_IN_USER: &AsciiSet = &CONTROLS.add(b'%');
const ESCAPED_IN_LIST: &AsciiSet = &ESCAPED_IN_USER.add(b',');

/// Makes the head to forward. `context` is the value of `Edge-Session`.
pub fn forward(exchange: &Exchange, visitor: &Visitor, context: Option<String>) -> Result<Forward, Problem> {
    let Exchange { request, route, config, client, .. } = exchange;
    let drops_body = guard::lets_preflight_pass(exchange);
    let mut headers = clients_headers(exchange);
    if drops_body {
        config.cookie.header.iter().for_each(|name| drop(headers.remove(name)));
    } else {
        add_id_and_cookies(exchange, visitor, &mut headers);
    }
    // With no type, a body whose length was not told could pass for a form that names another method.
    if !exchange.overridable.is_empty() && exchange.next != Next::Gateway && !headers.contains_key(CONTENT_TYPE) {
        headers.add(CONTENT_TYPE, "application/octet-stream");
    }
    add_forwarded(exchange, &mut headers);
    add_hop(exchange, &mut headers);
    trace::with(|trace| headers.add(REQUEST_ID, trace.id.as_str()));

    context.into_iter().for_each(|context| headers.add(CONTEXT, context));
    if route.session != SessionUse::Off && visitor.session.is_none() && visitor.caller.is_none() {
        let status = match visitor.absence {
            Absence::None => "none",
            Absence::Unknown => "unknown",
            Absence::Unavailable => "unavailable",
        };
        headers.add(STATUS, status);
    }
    if !config.variables.origin_secret.is_empty() {
        headers.add(SECRET, config.variables.origin_secret.as_str());
    }
    add_user(exchange, visitor, &mut headers)?;
    if let Token::Valid(token) = &visitor.token {
        headers.set(AUTHORIZATION, format!("Bearer {token}"));
    } else if visitor.caller.is_some() {
        // With it this origin could call every other that takes the same tokens.
        headers.remove(AUTHORIZATION);
    }

    let (scheme, authority) = match exchange.origin().and_then(|origin| origin.instances().first()) {
        Some(first) => (first.scheme(), first.authority.as_str()),
        None => (client.scheme(), client.authority.as_str()),
    };
    let target = exchange.at_origin(message::target(request));
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(target).build();
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.uri = uri.map_err(|_| Kind::BadRequest.because("the path and query are too long"))?;
    head.method = request.method.clone();
    head.headers = headers;
    let origin = exchange.origin().cloned();
    Ok(Forward { head, origin, head_timeout: route.head_timeout, body_timeout: route.body_timeout, drops_body })
}

/// Those that pass as they are.
fn clients_headers(exchange: &Exchange) -> HeaderMap {
    let sent = &exchange.request.headers;
    let for_this_hop: Vec<_> = sent.items(CONNECTION).collect();
    let mut headers = HeaderMap::try_with_capacity(sent.keys_len() + 8).unwrap_or_default();
    for (name, value) in sent.iter().filter(|(name, _)| passes(exchange, name.as_str())) {
        // A body without its length would be lost.
        if name == "content-length" || !for_this_hop.iter().any(|named| named.eq_ignore_ascii_case(name.as_str())) {
            let _ = headers.try_append(name, value.clone());
        }
    }
    // A trailer is sent only if it was announced, and its content is never seen here.
    if sent.items(TRAILER).any(|name| !passes(exchange, &name.to_ascii_lowercase())) {
        headers.remove(TRAILER);
    }
    headers
}

fn passes(exchange: &Exchange, name: &str) -> bool {
    let config = exchange.config;
    let names_user = config.routes.is_user_header(name);
    if names_user || never_forwarded(name) || REPLACED.iter().any(|other| is_like(name, other)) {
        return false;
    }
    let names_client = config.proxy.client_ip_header.as_ref().filter(|header| is_like(name, header.as_str()));
    if names_client.is_some() || client::is_claim(name) {
        let is_platforms = names_client.is_some() && config.proxy.platform_names_client();
        // A proxy overwrites only the spelling that it knows.
        let is_spelled_right = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        return (exchange.client.peer_is_trusted || is_platforms) && is_spelled_right;
    }
    !(config.routes.any_is_guarded && names_path(name))
}

/// Whether some frameworks take their path from this header, which no guard here has seen.
pub fn names_path(name: &str) -> bool {
    is_like(name, "x-original-url") || is_like(name, "x-rewrite-url")
}

fn add_id_and_cookies(exchange: &Exchange, visitor: &Visitor, headers: &mut HeaderMap) {
    let Exchange { config, route, request, .. } = exchange;
    let hides_id = route.hide_id || visitor.caller.is_some();
    // Spring reads only one of the two carriers, so with `also_cookie` each gets the id that has counted here.
    // With `device_binding` too an origin gets only that id, in the edge's spelling, so no other can be smuggled past.
    let rewrites_id = config.cookie.also_cookie || config.session.device_binding;
    let new_id = match rewrites_id {
        _ if hides_id => None,
        true => visitor.id_for_origin(exchange),
        false => visitor.session_with_new_id().map(|session| session.id.clone()),
    };
    let replaces_id = hides_id || new_id.is_some() || rewrites_id;
    if replaces_id && let Some(name) = &config.cookie.header {
        headers.remove(name);
        new_id.iter().for_each(|id| headers.add(name, id.reveal()));
    }

    // Spring must not find a session in the cookies whose login the edge has not checked with its provider.
    let checked = match visitor.caller {
        Some(_) => Some(None),
        None if config.session.device_binding => Some(None),
        None => (!config.providers.is_empty() && !hides_id)
            .then(|| checked_pair(exchange, visitor).filter(|_| !replaces_id)),
    };
    let is_unchecked = |pair: &[u8]| {
        let names_id = || pair.split(|byte| b", \t".contains(byte)).any(|part| is_id_pair(part, config));
        checked.is_some_and(|checked| checked != Some(pair) && (is_id_pair(pair, config) || names_id()))
    };
    let stays = |pair: &&[u8]| match transport::own_cookie(pair, &config.cookie) {
        _ if is_unchecked(pair) => false,
        Some(("", _)) => !replaces_id && !vault::is_smuggled_in(route, pair),
        Some(_) => false,
        None => !vault::claims(route, pair),
    };
    let kept = vault::replay(exchange, visitor.session.as_deref(), &visitor.redeemed, time::now());
    let new_id = new_id.filter(|_| config.cookie.has_cookie());
    let new_id = new_id.map(|id| format!("{}={}", config.cookie.name, visitor.spell(&id, config)));
    let pairs: Vec<_> = if kept.is_empty() && new_id.is_none() && transport::pairs(&request.headers).all(|p| stays(&p))
    {
        request.headers.lines(COOKIE).collect()
    } else {
        // The vault's come first, so that no quote left open in the browser's cookies can swallow them.
        let browsers = transport::pairs(&request.headers).filter(stays);
        kept.iter().map(Vec::as_slice).chain(browsers).chain(new_id.as_deref().map(str::as_bytes)).collect()
    };
    if !pairs.is_empty() {
        headers.add(COOKIE, pairs.join(b"; ".as_slice()));
    }
}

fn is_id_pair(pair: &[u8], config: &Config) -> bool {
    transport::own_cookie(pair, &config.cookie).is_some_and(|(suffix, _)| suffix.is_empty())
}

/// The cookie that the session was found by, or with no session the first that has an id to look up.
fn checked_pair<'a>(exchange: &'a Exchange, visitor: &Visitor) -> Option<&'a [u8]> {
    transport::pairs(&exchange.request.headers).find(|pair| {
        let value = transport::own_cookie(pair, &exchange.config.cookie).filter(|(suffix, _)| suffix.is_empty());
        let value = value.and_then(|(_, value)| str::from_utf8(value).ok()).unwrap_or_default();
        let is_found = |offer: &Offer| visitor.session.as_ref().is_none_or(|session| session.id == offer.id);
        transport::decode(value.trim_matches('"')).iter().any(is_found)
    })
}

fn add_forwarded(exchange: &Exchange, headers: &mut HeaderMap) {
    let client = &exchange.client;
    let mut hops = Vec::new();
    if client.peer_is_trusted {
        hops.extend(exchange.request.headers.items("x-forwarded-for").map(str::to_owned));
    }
    if hops.is_empty() && client.address != client.peer {
        hops.extend(client.address.map(|address| address.to_string()));
    }
    hops.extend(client.peer.map(|peer| peer.to_string()));
    if !hops.is_empty() {
        headers.add(FORWARDED_FOR, hops.join(", "));
    }
    headers.add(FORWARDED_HOST, client.authority.as_str());
    headers.add(FORWARDED_PROTO, client.scheme());
    if exchange.route.preserve_host {
        headers.add(HOST, client.authority.as_str());
    }
}

/// What RFC 9110 asks of an intermediary, in sections 7.6, 7.8 and 10.1.4.
fn add_hop(exchange: &Exchange, headers: &mut HeaderMap) {
    let request = &exchange.request;
    let via = match request.version {
        Version::HTTP_10 => "1.0 edge-session",
        Version::HTTP_2 => "2 edge-session",
        _ => "1.1 edge-session",
    };
    headers.add(VIA, via);
    if request.headers.items(TE).any(|coding| coding.eq_ignore_ascii_case("trailers")) {
        headers.add(TE, "trailers");
    }
    let hops_left = headers.text(MAX_FORWARDS).and_then(|hops| hops.parse::<u32>().ok());
    if request.method == Method::OPTIONS
        && let Some(hops) = hops_left
    {
        headers.set(MAX_FORWARDS, hops.saturating_sub(1).to_string());
    }
    if is_websocket_handshake(request) {
        headers.add(CONNECTION, "upgrade");
        headers.add(UPGRADE, "websocket");
    }
}

/// Percent-encoded where a header could not hold the name, or would be trimmed to another's.
fn add_user(exchange: &Exchange, visitor: &Visitor, headers: &mut HeaderMap) -> Result<(), Problem> {
    let route = exchange.route;
    let context = &exchange.config.context;
    let (user, roles) = match (&visitor.caller, visitor.session.as_ref().map(|session| &session.identity)) {
        (Some(caller), _) => (Some(&caller.user), Some(&caller.roles)),
        (None, Some(identity)) => (identity.user.as_ref(), identity.logged_in.then_some(&identity.roles)),
        (None, None) => return Ok(()),
    };
    let escape = |text: &str, set| {
        let escaped = utf8_percent_encode(text, set).to_string();
        if escaped.trim() == escaped { escaped } else { escaped.replace(' ', "%20") }
    };
    if let (Some(name), Some(user)) = (&route.user_header, user) {
        let user = Some(escape(user, ESCAPED_IN_USER)).filter(|user| user.len() <= context.max_bytes);
        headers
            .add(name, user.ok_or_else(|| Kind::BadConfiguration.because("a user's name passes context.max_bytes"))?);
    }
    let list = |items: &mut dyn Iterator<Item = &String>| {
        let mut room = context.max_bytes + 1;
        let fits = |item: &String| room.checked_sub(item.len() + 1).map(|left| room = left).is_some();
        items.map(|item| escape(item, ESCAPED_IN_LIST)).take_while(fits).collect::<Vec<_>>().join(",")
    };
    if let (Some(name), Some(roles)) = (&route.roles_header, roles) {
        headers.add(name, list(&mut roles.iter().filter(|role| context.shows_role(role))));
    }
    let kept = if route.claim_headers.is_empty() { None } else { visitor.claims(exchange.config) };
    for (name, claim) in &route.claim_headers {
        let value = match &visitor.caller {
            Some(caller) => caller.claim(claim, exchange.config),
            None => kept.as_ref().and_then(|kept| kept.get(claim)),
        };
        let text = value.map(|value| match value.as_str() {
            Some(text) => escape(text, ESCAPED_IN_USER),
            None => list(&mut claims::texts(value).iter()),
        });
        text.filter(|text| text.len() <= context.max_bytes).into_iter().for_each(|text| headers.add(name, text));
    }
    Ok(())
}
