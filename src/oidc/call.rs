//! The edge's calls to a provider.

use std::fmt::Display;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Response};
use serde_json::Value;

use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::time::{Millis, SECOND};

/// For one call.
pub const TIMEOUT: Millis = 10 * SECOND;
/// For an answer that a request can do without.
pub const SHORT_WAIT: Millis = 2 * SECOND;
const MAX_ANSWER_BYTES: usize = 256 * 1024;

/// The problem of a provider that is down, or does not keep to the protocol.
pub fn unavailable(cause: impl Display) -> Problem {
    Kind::ProviderUnavailable.because(cause)
}

/// The address with these parameters added.
pub fn with_query(url: &str, parameters: &[(&str, &str)]) -> String {
    format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, form(parameters))
}

/// The parameters as a form's body.
pub fn form(parameters: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
}

/// One value, as a form or a query holds it.
pub fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The answer, with its body as JSON, or as null if it is none.
pub async fn send<H: Host>(
    url: &str,
    authorization: Option<String>,
    form: Option<String>,
) -> Result<Response<Value>, Problem> {
    let mut request = http::Request::get(url).header(ACCEPT, "application/json");
    if let Some(authorization) = authorization {
        request = request.header(AUTHORIZATION, authorization);
    }
    if form.is_some() {
        request = request.method(Method::POST).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    }
    let request = request.body(form.unwrap_or_default().into_bytes()).map_err(unavailable)?;
    let answer = H::fetch(request, TIMEOUT, Some(MAX_ANSWER_BYTES)).await;
    let answer = answer.map_err(|error| unavailable(format_args!("the provider does not answer: {error}")))?;
    Ok(answer.map(|body| serde_json::from_slice(&body).unwrap_or_default()))
}

/// A JSON object from the provider.
pub async fn get<H: Host>(url: &str) -> Result<Response<Value>, Problem> {
    object(url, send::<H>(url, None, None).await?)
}

/// The answer, if it is a JSON object with the status 200.
pub fn object(url: &str, answer: Response<Value>) -> Result<Response<Value>, Problem> {
    match answer.status() {
        status if status == 200 && answer.body().is_object() => Ok(answer),
        status => {
            Err(unavailable(format_args!("{url} answers {}, and not with the JSON that is wanted", status.as_u16())))
        }
    }
}

/// An OAuth error's code, if it is one that is safe to log.
pub fn error_code(code: Option<&str>) -> &str {
    code.filter(|code| is_error_code(code)).unwrap_or("an unknown error")
}

/// Whether it is spelled as OAuth's codes are, and not as the errors of a proxy in front of the provider.
pub fn is_error_code(code: &str) -> bool {
    (1..=40).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}
