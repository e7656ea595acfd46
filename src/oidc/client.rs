//! The edge as one provider's client: its documents, its userinfo and its token endpoint.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join;
use http::Response;
use serde_json::Value;

use super::call::{self, SHORT_WAIT, encode, unavailable};
use super::documents::{self, Age, Cached, Source};
use super::issuer::{Issuer, endpoint};
use super::jwt::{self, Fault, Verified};
use super::secrets::{Keyring, client_secrets};
use crate::config::Provider;
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::store::Store;
use crate::{runtime, time};

/// The edge as one provider's client, for the length of one request or recheck.
pub struct Client<'a, H: Host> {
    pub(super) store: &'a Rc<Store<H>>,
    pub provider: &'a Provider,
    pub(super) keyring: Keyring,
    discovery: OnceCell<Value>,
    /// From [`Self::read_ahead`] until the next token is checked.
    cached_keys: Cell<Option<Cached>>,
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
    pub fn new(store: &'a Rc<Store<H>>, name: &str) -> Result<Self, Problem> {
        let provider =
            store.config.provider(name).ok_or_else(|| Kind::NotFound.because("no provider has this name"))?;
        let keyring = Keyring::of(&store.config.variables)?;
        Ok(Self { store, provider, keyring, discovery: OnceCell::new(), cached_keys: Cell::new(None) })
    }

    pub(super) async fn discovery(&self) -> Result<Value, Problem> {
        if let Some(known) = self.discovery.get() {
            return Ok(known.clone());
        }
        let document = self.discovery_within(Age::Usual).await?;
        Ok(self.discovery.get_or_init(|| document).clone())
    }

    /// As [`Self::discovery`], for a caller that will check a token: the keys come in the same round trip to Redis.
    pub(super) async fn read_ahead(&self) -> Result<Value, Problem> {
        let keys = Source::keys(&self.provider.rules.issuer, "");
        let (discovery, keys) = join(self.discovery(), documents::cached(self.store, &keys)).await;
        self.cached_keys.set(keys.ok());
        discovery
    }

    pub(super) async fn discovery_within(&self, age: Age) -> Result<Value, Problem> {
        let source = Source::discovery(&self.provider.rules.issuer);
        let document = documents::get(self.store, &source, age, None).await?.body;
        self.issuer(&document).map(|_| document)
    }

    pub(super) fn issuer(&self, discovery: &Value) -> Result<Issuer, Problem> {
        let issuer = Issuer::of(discovery, &self.provider.rules.issuer)?;
        issuer.check_rules(&self.provider.rules).map(|()| issuer)
    }

    /// The discovery document, if the provider has given it just now. A person is waiting for this.
    pub(super) async fn ping(&self, age: Age) -> Result<Value, Problem> {
        let answer = runtime::within::<H, _>(SHORT_WAIT, self.discovery_within(age)).await;
        answer.unwrap_or_else(|| Err(unavailable("the provider does not answer in time")))
    }

    /// Fails unless a browser can be sent to the provider.
    pub async fn ensure_up(&self) -> Result<(), Problem> {
        self.ping(Age::Recent).await.map(drop)
    }

    pub(super) async fn user_info(&self, access_token: &str) -> Result<UserInfo, Problem> {
        let discovery = self.discovery().await?;
        if !discovery["userinfo_endpoint"].is_string() {
            return Ok(UserInfo::NotOffered);
        }
        let url = endpoint(&discovery, "userinfo_endpoint")?;
        let answer = call::send::<H>(url, Some(format!("Bearer {access_token}")), None).await?;
        match answer.status().as_u16() {
            401 | 403 => Ok(UserInfo::Refused),
            _ => Ok(UserInfo::Claims(call::object(url, answer)?.into_body())),
        }
    }

    /// Posts a form to one of the provider's endpoints, as its client. Many providers know only one secret at a time,
    /// so during a rotation the next is tried where one is refused.
    pub(super) async fn post(&self, name: &str, parameters: &[(&str, &str)]) -> Result<Response<Value>, Problem> {
        let discovery = self.discovery().await?;
        let mut secrets = client_secrets(&self.store.config.variables, &self.provider.name).peekable();
        loop {
            let answer = self.post_with(secrets.next(), &discovery, name, parameters).await?;
            let is_refused = answer.status() == 401
                || matches!(answer.body()["error"].as_str(), Some("invalid_client" | "unauthorized_client"));
            if !is_refused || secrets.peek().is_none() {
                return Ok(answer);
            }
        }
    }

    async fn post_with(
        &self,
        secret: Option<&str>,
        discovery: &Value,
        name: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Response<Value>, Problem> {
        let id = self.provider.client_id.as_str();
        let methods = discovery["token_endpoint_auth_methods_supported"].as_array();
        let takes_basic = methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        let (basic, more) = match secret {
            Some(secret) if takes_basic => {
                (Some(BASE64_STANDARD.encode(format!("{}:{}", encode(id), encode(secret)))), vec![])
            }
            Some(secret) => (None, vec![("client_id", id), ("client_secret", secret)]),
            None => (None, vec![("client_id", id)]),
        };
        let body = call::form(&[parameters, &more].concat());
        call::send::<H>(endpoint(discovery, name)?, basic.map(|basic| format!("Basic {basic}")), Some(body)).await
    }

    /// The claims of a fresh token from this provider for one of these clients.
    pub(super) async fn verify(&self, token: &str, clients: &[&str]) -> Result<Result<Value, Fault>, Problem> {
        let discovery = self.discovery().await?;
        let source = Source::keys(&self.provider.rules.issuer, endpoint(&discovery, "jwks_uri")?);
        let keys = |age| documents::get(self.store, &source, age, self.cached_keys.take());
        let issuer = self.issuer(&discovery)?;
        let mut verified = jwt::verify(token, &keys(Age::Usual).await?.body, &issuer);
        // The provider may have a new key.
        if matches!(verified, Err(Fault::Signature)) {
            verified = jwt::verify(token, &keys(Age::Recent).await?.body, &issuer);
        }
        Ok(verified
            .and_then(|Verified { claims, .. }| jwt::check_for_client(&claims, clients, time::now()).map(|()| claims)))
    }
}
