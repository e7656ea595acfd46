//! Calls one provider. Its discovery document and its keys are cached in Redis, encrypted, so that
//! whoever can write there can't name another token endpoint or another key.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Response};
use serde_json::Value;

use super::jwt::{self, Fault};
use super::secrets::{Keyring, client_secret};
use crate::config::{Provider, Url, is_private_channel};
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::runtime;
use crate::store::{Memo, Store};
use crate::time::{self, DAY, HOUR, Millis, SECOND};

/// For one call.
pub(super) const TIMEOUT: Millis = 10 * SECOND;
/// For an answer that a request can do without.
pub(super) const SHORT_WAIT: Millis = 2 * SECOND;
const MAX_ANSWER_BYTES: usize = 256 * 1024;
const USUAL_AGE: Millis = HOUR;
/// The least time between two fetches of a document that a stranger can cause.
pub(super) const LEAST_AGE: Millis = 5 * SECOND;

/// The edge as one provider's client.
pub struct Client<'a, H: Host> {
    pub(super) store: &'a Store<H>,
    pub provider: &'a Provider,
    pub(super) keyring: Keyring,
}

/// The problem of a provider that is down, or does not keep to the protocol.
pub(super) fn unavailable(cause: impl Display) -> Problem {
    Kind::ProviderUnavailable.because(cause)
}

/// The address of the provider's discovery document.
pub fn discovery_url(provider: &Provider) -> String {
    format!("{}/.well-known/openid-configuration", provider.issuer.trim_end_matches('/'))
}

/// Refuses a discovery document that is another issuer's.
pub fn check_discovery(document: &Value, provider: &Provider) -> Result<(), Problem> {
    match document["issuer"] == provider.issuer {
        true => Ok(()),
        false => Err(unavailable(format_args!(
            "provider.issuer must be exactly the provider's own, {:.200}",
            document["issuer"].to_string()
        ))),
    }
}

/// One of the addresses in a discovery document.
pub fn endpoint<'a>(document: &'a Value, name: &str) -> Result<&'a str, Problem> {
    let url = document[name].as_str().filter(|url| Url::parse(url).as_ref().is_some_and(is_private_channel));
    url.ok_or_else(|| unavailable(format_args!("the provider's discovery document has no {name} on HTTPS")))
}

/// The address with these parameters added.
pub(super) fn with_query(url: &str, parameters: &[(&str, &str)]) -> String {
    format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, form(parameters))
}

fn form(parameters: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
}

/// The answer, with its body as JSON, or as null if it is none.
async fn call<H: Host>(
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
    object(url, call::<H>(url, None, None).await?)
}

fn object(url: &str, answer: Response<Value>) -> Result<Response<Value>, Problem> {
    match answer.status() {
        status if status == 200 && answer.body().is_object() => Ok(answer),
        status => {
            Err(unavailable(format_args!("{url} answers {}, and not with the JSON that is wanted", status.as_u16())))
        }
    }
}

/// What the userinfo endpoint says to an access token.
pub(super) enum UserInfo {
    Claims(Value),
    /// The token is dead, or is not for this endpoint.
    Refused,
    NotOffered,
}

impl<'a, H: Host> Client<'a, H> {
    /// For the provider of that name.
    pub fn new(store: &'a Store<H>, name: &str) -> Result<Self, Problem> {
        let provider =
            store.config.provider(name).ok_or_else(|| Kind::NotFound.because("no provider has this name"))?;
        Ok(Self { store, provider, keyring: Keyring::of(&store.config.variables)? })
    }

    /// The document at that address, no older than `max_age`. With the usual age an older one will do if the provider is down.
    async fn cached(&self, url: &str, max_age: Millis) -> Result<Value, Problem> {
        let memo = Memo { kind: "provider", name: url };
        let cached =
            self.store.memos().get(memo).await?.and_then(|text| self.keyring.open::<(Millis, Value)>(url, &text));
        if let Some((_, document)) = cached.as_ref().filter(|(at, _)| time::now() < at + max_age) {
            return Ok(document.clone());
        }
        match (get::<H>(url).await, cached) {
            (Ok(answer), _) => {
                let sealed = self.keyring.seal(url, &(time::now(), answer.body()));
                self.store.memos().set(memo, &sealed, DAY).await?;
                Ok(answer.into_body())
            }
            (Err(_), Some((_, document))) if max_age == USUAL_AGE => Ok(document),
            (Err(problem), _) => Err(problem),
        }
    }

    pub(super) async fn discovery(&self) -> Result<Value, Problem> {
        self.discovery_within(USUAL_AGE).await
    }

    pub(super) async fn discovery_within(&self, max_age: Millis) -> Result<Value, Problem> {
        let document = self.cached(&discovery_url(self.provider), max_age).await?;
        check_discovery(&document, self.provider).map(|()| document)
    }

    /// The discovery document, if the provider has given it just now. A person is waiting for this.
    pub(super) async fn ping(&self, max_age: Millis) -> Result<Value, Problem> {
        let answer = runtime::within::<H, _>(SHORT_WAIT, self.discovery_within(max_age)).await;
        answer.unwrap_or_else(|| Err(unavailable("the provider does not answer in time")))
    }

    /// Fails unless a browser can be sent to the provider.
    pub async fn ensure_up(&self) -> Result<(), Problem> {
        self.ping(LEAST_AGE).await.map(drop)
    }

    pub(super) async fn user_info(&self, access_token: &str) -> Result<UserInfo, Problem> {
        let discovery = self.discovery().await?;
        if !discovery["userinfo_endpoint"].is_string() {
            return Ok(UserInfo::NotOffered);
        }
        let url = endpoint(&discovery, "userinfo_endpoint")?;
        let answer = call::<H>(url, Some(format!("Bearer {access_token}")), None).await?;
        match answer.status().as_u16() {
            401 | 403 => Ok(UserInfo::Refused),
            _ => Ok(UserInfo::Claims(object(url, answer)?.into_body())),
        }
    }

    /// Posts a form to one of the provider's endpoints, as its client.
    pub(super) async fn post(&self, name: &str, parameters: &[(&str, &str)]) -> Result<Response<Value>, Problem> {
        let discovery = self.discovery().await?;
        let id = self.provider.client_id.as_str();
        let methods = discovery["token_endpoint_auth_methods_supported"].as_array();
        let takes_basic = methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let (basic, more) = match client_secret(&self.store.config.variables, &self.provider.name) {
            Some(secret) if takes_basic => {
                (Some(BASE64_STANDARD.encode(format!("{}:{}", encode(id), encode(secret)))), vec![])
            }
            Some(secret) => (None, vec![("client_id", id), ("client_secret", secret)]),
            None => (None, vec![("client_id", id)]),
        };
        let body = form(&[parameters, &more].concat());
        call::<H>(endpoint(&discovery, name)?, basic.map(|basic| format!("Basic {basic}")), Some(body)).await
    }

    /// The claims of a fresh token from this provider for one of these clients.
    pub(super) async fn verify(&self, token: &str, clients: &[&str]) -> Result<Result<Value, Fault>, Problem> {
        let discovery = self.discovery().await?;
        let url = endpoint(&discovery, "jwks_uri")?;
        let mut claims = jwt::verify(token, &self.cached(url, USUAL_AGE).await?);
        // The provider may have a new key.
        if claims == Err(Fault::Signature) {
            claims = jwt::verify(token, &self.cached(url, LEAST_AGE).await?);
        }
        Ok(claims.and_then(|claims| {
            jwt::check_claims(&claims, &self.provider.issuer, clients, time::now()).map(|()| claims)
        }))
    }
}

/// An OAuth error's code, if it is one that is safe to log.
pub(super) fn error_code(code: Option<&str>) -> &str {
    code.filter(|code| is_error_code(code)).unwrap_or("an unknown error")
}

/// Whether it is spelled as OAuth's codes are, and not as the errors of a proxy in front of the provider.
pub(super) fn is_error_code(code: &str) -> bool {
    (1..=40).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}
