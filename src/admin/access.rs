//! Tokens. One that is unset turns its routes off, and one that is short opens nothing.

use http::StatusCode;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::config::{self, Variables};
use crate::header::Headers;
use crate::message::{self, Head, Reply, With};
use crate::problem::{Kind, Problem};
use crate::proxy::gateway;

const MIN_TOKEN_CHARS: usize = 16;

pub fn check_tokens(variables: &Variables) -> Result<(), config::Error> {
    let Variables { admin_token, sweep_token, gateway_token, .. } = variables;
    for (name, token) in [("admin_token", admin_token), ("sweep_token", sweep_token), ("gateway_token", gateway_token)]
    {
        if (1..MIN_TOKEN_CHARS).contains(&token.chars().count()) {
            return Err(config::variable(name, &format!("at least {MIN_TOKEN_CHARS} characters long")));
        }
    }
    Ok(())
}

pub fn ensure_enabled(variables: &Variables) -> Result<(), Problem> {
    match variables.admin_token.is_empty() {
        true => Err(Kind::NotFound.because("this route is off until admin_token is set")),
        false => Ok(check_tokens(variables)?),
    }
}

pub fn authorize(variables: &Variables, request: &Head) -> Result<(), Problem> {
    ensure_enabled(variables)?;
    admit(matches(bearer(request), &variables.admin_token))
}

/// The admin token is never taken from a URL, which ends up in logs.
pub fn authorize_sweep(variables: &Variables, request: &Head) -> Result<(), Problem> {
    if variables.sweep_token.is_empty() {
        return authorize(variables, request);
    }
    check_tokens(variables)?;
    // A Base64 token that was pasted into the URL has had each `+` read as a space.
    let in_query = message::query(request, "token").map(|token| token.replace(' ', "+"));
    admit(
        matches(in_query.as_deref(), &variables.sweep_token.replace(' ', "+"))
            | matches(bearer(request), &variables.sweep_token)
            | matches(bearer(request), &variables.admin_token),
    )
}

/// The client's own `Authorization` comes with a gateway's check, so this token has a header to itself.
pub fn authorize_gateway(variables: &Variables, request: &Head) -> Result<(), Problem> {
    if variables.gateway_token.is_empty() {
        return Err(Kind::NotFound.because("this route is off until gateway_token is set"));
    }
    check_tokens(variables)?;
    let is_right = matches(request.headers.text(gateway::TOKEN), &variables.gateway_token);
    is_right.then_some(()).ok_or_else(|| Kind::Unauthorized.because("send the gateway_token in Edge-Session-Gateway"))
}

pub fn preflight() -> Reply {
    message::empty(StatusCode::NO_CONTENT)
        .with("access-control-allow-methods", "GET, POST, PATCH, DELETE")
        .with("access-control-allow-headers", "authorization, content-type")
        .with("access-control-max-age", "600")
}

fn admit(matched: bool) -> Result<(), Problem> {
    matched.then_some(()).ok_or_else(|| Kind::Unauthorized.because("send Authorization: Bearer and the token"))
}

pub fn bearer(request: &Head) -> Option<&str> {
    let (scheme, token) = request.headers.text("authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Compares digests, so that the time tells nothing of the token's length either.
fn matches(given: Option<&str>, token: &str) -> bool {
    let same = Sha256::digest(given.unwrap_or_default()).ct_eq(&Sha256::digest(token));
    bool::from(same) && !token.is_empty()
}
