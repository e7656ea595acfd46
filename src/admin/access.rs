//! Tokens. One that is unset turns its routes off, and one that is short opens nothing.
//!
//! Each variable may hold several tokens, one a line, and any of them counts. That is how one is rotated.

use http::StatusCode;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::operators::{self, MIN_TOKEN_CHARS, Operator, Reach};
use crate::config::{self, Variables};
use crate::header::Headers;
use crate::message::{self, Head, Reply, With};
use crate::problem::{Kind, Problem};
use crate::proxy::gateway;

/// Each operator with a token, unless any token has a mistake.
pub fn check_tokens(variables: &Variables) -> Result<Vec<(Operator<'_>, &str)>, config::Error> {
    for (name, tokens) in operators::unnamed_tokens(variables) {
        if config::secrets(tokens).any(|token| token.chars().count() < MIN_TOKEN_CHARS) {
            let allowed = format!("at least {MIN_TOKEN_CHARS} characters long, on each of its lines");
            return Err(config::variable(name, &allowed));
        }
    }
    operators::all(variables)
}

pub fn ensure_enabled(variables: &Variables) -> Result<(), Problem> {
    ensure_has_operators(variables)?;
    check_tokens(variables)?;
    Ok(())
}

/// The operator whose token the request shows. Such a token is never taken from a URL, which ends up in logs.
pub fn identify<'a>(variables: &'a Variables, request: &Head) -> Result<Operator<'a>, Problem> {
    ensure_has_operators(variables)?;
    find_operator(&check_tokens(variables)?, request)
}

/// As [`identify`], for the sweep, which `sweep_token` opens too.
pub fn identify_for_sweep<'a>(variables: &'a Variables, request: &Head) -> Result<Operator<'a>, Problem> {
    let operators = check_tokens(variables)?;
    // A Base64 token that was pasted into the URL has had each `+` read as a space.
    let in_query = message::query(request, "token").map(|token| token.replace(' ', "+"));
    let is_shown =
        |token: &str| matches(in_query.as_deref(), &token.replace(' ', "+")) | matches(bearer(request), token);
    if config::secrets(&variables.sweep_token).any(is_shown) {
        return Ok(Operator { name: "sweep_token", reach: Reach::Admin });
    }
    if variables.sweep_token.is_empty() {
        ensure_has_operators(variables)?;
    }
    find_operator(&operators, request)
}

/// The client's own `Authorization` comes with a gateway's check, so this token has a header to itself.
pub fn authorize_gateway(variables: &Variables, request: &Head) -> Result<(), Problem> {
    if variables.gateway_token.is_empty() {
        return Err(Kind::NotFound.because("this route is off until gateway_token is set"));
    }
    let given = request.headers.text(gateway::TOKEN);
    let mut tokens = config::secrets(&variables.gateway_token);
    if tokens.any(|token| token.chars().count() >= MIN_TOKEN_CHARS && matches(given, token)) {
        return Ok(());
    }
    check_tokens(variables)?;
    Err(Kind::Unauthorized.because("send the gateway_token in Edge-Session-Gateway"))
}

pub fn preflight() -> Reply {
    message::empty(StatusCode::NO_CONTENT)
        .with("access-control-allow-methods", "GET, POST, PATCH, DELETE")
        .with("access-control-allow-headers", "authorization, content-type")
        .with("access-control-max-age", "600")
}

fn ensure_has_operators(variables: &Variables) -> Result<(), Problem> {
    match variables.has_operators() {
        true => Ok(()),
        false => Err(Kind::NotFound.because("this route is off until admin_token or operator_tokens is set")),
    }
}

fn find_operator<'a>(operators: &[(Operator<'a>, &str)], request: &Head) -> Result<Operator<'a>, Problem> {
    let given = bearer(request);
    // Every token is compared, so that the time does not tell which one matched.
    let matching = operators.iter().filter(|(_, token)| matches(given, token));
    let found = matching.fold(None, |_, (operator, _)| Some(*operator));
    found.ok_or_else(|| Kind::Unauthorized.because("send Authorization: Bearer and the token"))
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
