//! Device Bound Session Credentials: the offer in a login's answer, and the two routes at which a browser proves its key.
//!
//! - The login's answer has the first short cookie too, so no request that races the registration lacks one.
//! - Only that answer has a challenge for a registration, so a copy of the cookies can't bind a key.
//! - A browser drops its key at any 4xx but 403. So a wrong proof gets a new challenge, a failure of Redis gets 503,
//!   and neither changes the session.
//! - Each binding has a cookie name of its own, so that the renewal of an earlier one overwrites nothing.

pub mod proof;

use std::rc::Rc;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName};
use serde_json::json;

use self::proof::Proof;
use super::transport::{self, BOUND};
use super::{Connection, Exchange, visitor};
use crate::config::Route;
use crate::header::Headers;
use crate::host::Host;
use crate::message::{self, Head, Reply, With};
use crate::problem::{Kind, Problem};
use crate::session::binding::{Binding, COOKIE_LIFETIME, Validity};
use crate::session::{Handle, Session};
use crate::store::Store;
use crate::time::{self, Millis, SECOND};

const REGISTER: &str = "/.edge-session/device/register";
const REFRESH: &str = "/.edge-session/device/refresh";

const REGISTRATION: HeaderName = HeaderName::from_static("secure-session-registration");
const CHALLENGE: HeaderName = HeaderName::from_static("secure-session-challenge");
const RESPONSE: HeaderName = HeaderName::from_static("secure-session-response");
const SKIPPED: HeaderName = HeaderName::from_static("secure-session-skipped");
const IDENTIFIER: HeaderName = HeaderName::from_static("sec-secure-session-id");

/// Goes before a handle in the protocol. Chromium sends the identifier as a token, which can't start with a digit.
const IDENTIFIER_PREFIX: &str = "h";
/// The browser drops the short cookie this much before the edge stops believing it.
const MARGIN: Millis = 30 * SECOND;

/// Adds the offer to the answer to a login, unless the session is bound already.
pub(super) fn offer(exchange: &Exchange, session: &Session, headers: &mut HeaderMap) {
    let Some(offer) = session.binding().filter(|binding| binding.key.is_none()) else {
        return;
    };
    let challenge = offer.challenge(time::now());
    headers
        .set(REGISTRATION, format!(r#"({});path="{REGISTER}";challenge="{challenge}""#, proof::ALGORITHMS.join(" ")));
    let own = suffix(&offer);
    let cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    // Those of earlier sessions must not pile up in the browser.
    for (earlier, _) in cookies.filter(|(suffix, _)| is_short_cookie(suffix) && *suffix != own).take(4) {
        headers.add(SET_COOKIE, short_cookie(exchange, earlier, "", Some(0)).to_string());
    }
    headers.add(SET_COOKIE, new_cookie_line(exchange, &offer));
}

/// The best of the request's short cookies for this binding.
pub(super) fn check_cookie(exchange: &Exchange, binding: &Binding) -> Validity {
    let own = suffix(binding);
    let cookies = transport::own_cookies(&exchange.request.headers, &exchange.config.cookie);
    let values = cookies.filter(|(suffix, _)| *suffix == own).take(4);
    values.map(|(_, value)| binding.check_cookie(value, exchange.arrived)).max().unwrap_or(Validity::Forged)
}

/// The `Set-Cookie` line after which the browser renews its short cookie.
pub(super) fn clearing_line(exchange: &Exchange, binding: &Binding) -> String {
    short_cookie(exchange, &suffix(binding), "", Some(0)).to_string()
}

/// Whether the browser says that it has tried in vain to renew this binding's cookie. Anyone can say so.
pub(super) fn has_skipped_renewal(request: &Head, binding: &Binding) -> bool {
    request.headers.lines(SKIPPED).any(|line| proof::skipped(line).contains(&identifier(binding)))
}

/// `POST device/register`: stores the key of the browser that has just logged in.
pub async fn register<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let route = Route::peeking();
    let exchange = Exchange::with_edge(&store.config, request, connection, &route)?;
    let refusal = |why| Kind::BadProof.because(why);
    let proof = request.headers.lines(RESPONSE).next().and_then(Proof::parse);
    let (key, challenge) = proof.and_then(|proof| proof.verify_by_own_key()).ok_or_else(|| {
        refusal("Secure-Session-Response must be a dbsc+jwt that its own ES256 or RS256 key has signed")
    })?;
    if let Some((session, _)) = find(store, &exchange, Binding::handle_in(&challenge)).await?
        && let Some(bound) = store.sessions().accept_proof(session, &key, &challenge).await?
    {
        return Ok(instructions(&exchange, &bound));
    }
    Err(refusal("the challenge is wrong, old or spent"))
}

/// `POST device/refresh`: gives a new short cookie for a proof by the registered key. It does not extend the session.
pub async fn refresh<H: Host>(store: &Rc<Store<H>>, request: &Head, connection: Connection) -> Result<Reply, Problem> {
    let route = Route::peeking();
    let exchange = Exchange::with_edge(&store.config, request, connection, &route)?;
    let named = request.headers.lines(IDENTIFIER).next().and_then(proof::text);
    let named = named.ok_or_else(|| Kind::BadRequest.because("send Sec-Secure-Session-Id"))?;
    let found = find(store, &exchange, named.strip_prefix(IDENTIFIER_PREFIX).and_then(Handle::parse)).await?;
    let Some((session, binding @ Binding { key: Some(key), .. })) = &found else {
        return Ok(message::json(&json!({"session_identifier": named, "continue": false})));
    };
    let proof = request.headers.lines(RESPONSE).next().and_then(Proof::parse);
    if let Some(challenge) = proof.and_then(|proof| proof.verify(key))
        && let Some(renewed) = store.sessions().accept_proof(session.clone(), key, &challenge).await?
    {
        return Ok(instructions(&exchange, &renewed));
    }
    // Each renewal starts this way, so it is no news for the log.
    let refusal = Kind::BadProof.because("sign the challenge with the session's key").into_reply();
    Ok(refusal.with(CHALLENGE, format!(r#""{}";id="{}""#, binding.challenge(time::now()), identifier(binding))))
}

async fn find<H: Host>(
    store: &Store<H>,
    exchange: &Exchange<'_>,
    handle: Option<Handle>,
) -> Result<Option<(Session, Binding)>, Problem> {
    let Some(handle) = handle else {
        return Ok(None);
    };
    let ids = transport::offered_ids(&exchange.request.headers, &exchange.config.cookie);
    let found = store.sessions().find_binding(&handle, &ids).await?;
    Ok(found.inspect(|(session, _)| visitor::name_in_log(session)))
}

/// A new short cookie, and what the browser must know to renew it.
fn instructions(exchange: &Exchange, binding: &Binding) -> Reply {
    let line = short_cookie(exchange, &suffix(binding), "", None).to_string();
    let (name, attributes) = line.split_once("=; ").unwrap_or_default();
    let instructions = json!({
        "session_identifier": identifier(binding),
        "refresh_url": REFRESH,
        "scope": {"include_site": false},
        "credentials": [{"type": "cookie", "name": name, "attributes": attributes}],
        // Otherwise whoever follows a link from another site would arrive without the cookie.
        "allowed_refresh_initiators": ["*"],
    });
    message::json(&instructions).with(SET_COOKIE, new_cookie_line(exchange, binding))
}

fn new_cookie_line(exchange: &Exchange, binding: &Binding) -> String {
    let max_age = (COOKIE_LIFETIME - MARGIN) / SECOND;
    short_cookie(exchange, &suffix(binding), &binding.cookie(time::now()), Some(max_age)).to_string()
}

/// Always `Secure`: the protocol needs HTTPS, and the browser looks for a cookie with just these attributes.
fn short_cookie<'a>(exchange: &'a Exchange, suffix: &str, value: &'a str, max_age: Option<i64>) -> cookie::Cookie<'a> {
    let mut cookie = transport::cookie(exchange, suffix, value, max_age);
    cookie.set_secure(true);
    cookie
}

fn is_short_cookie(suffix: &str) -> bool {
    suffix.strip_prefix(BOUND).is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// A handle's last digits are random.
fn suffix(binding: &Binding) -> String {
    [BOUND, binding.handle.get(24..).unwrap_or_default()].concat()
}

fn identifier(binding: &Binding) -> String {
    [IDENTIFIER_PREFIX, &binding.handle].concat()
}
