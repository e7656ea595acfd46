//! The origin's whole side of the contract: read `Edge-Session`, answer with `Edge-Session-Update`.

use std::mem::discriminant;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use subtle::ConstantTimeEq;

use crate::Shared;
use crate::earlier::Earlier;
use crate::failure::Failure;
use crate::time::Millis;
use crate::trace::Exchange;

#[derive(Deserialize)]
pub struct Session {
    pub handle: String,
    pub user: Option<String>,
    pub expires: Option<Millis>,
    data: Map<String, Value>,
    link: Option<String>,
}

pub struct Visit {
    pub session: Option<Session>,
    pub exchange: Exchange,
    /// The request that was redirected to this one.
    pub previous: Option<Exchange>,
    pub earlier: Option<Earlier>,
    update: Map<String, Value>,
}

impl FromRequestParts<Shared> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, shop: &Shared) -> Result<Self, Failure> {
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        // Whoever reaches this port could otherwise claim to be any user.
        let secret = header("edge-session-secret").unwrap_or_default();
        if !bool::from(secret.as_bytes().ct_eq(shop.settings.origin_secret.as_bytes())) {
            return Err(Failure::Forbidden("The shop answers only through the edge."));
        }
        let session = header("edge-session").map(serde_json::from_str).transpose();
        let session: Option<Session> = session.map_err(|_| Failure::BadRequest("Edge-Session is not a session."))?;
        let handle = session.as_ref().map(|session| session.handle.clone());
        let received = match header("edge-session") {
            // The link is a credential, and must not reach the browser.
            Some(json) => match session.as_ref().and_then(|session| session.link.as_deref()) {
                Some(link) => format!("Edge-Session: {}", json.replace(link, "…")),
                None => format!("Edge-Session: {json}"),
            },
            None => format!("Edge-Session-Status: {}", header("edge-session-status").unwrap_or("(not sent)")),
        };
        let mut previous = Exchange::from_cookie(&request.headers);
        previous
            .iter_mut()
            .filter(|previous| previous.handle.is_some() && previous.handle != handle)
            .for_each(Exchange::conceal);
        Ok(Self {
            session,
            exchange: Exchange::begin(request, handle, received, shop.settings.port),
            previous,
            earlier: Earlier::from_cookie(&request.headers),
            update: Map::new(),
        })
    }
}

impl Visit {
    pub fn handle(&self) -> Option<&str> {
        Some(&self.session.as_ref()?.handle)
    }

    pub fn user(&self) -> Option<&str> {
        self.session.as_ref()?.user.as_deref()
    }

    /// Other applications share the session, so a value of the wrong shape counts as none.
    pub fn get<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        let value = self.session.as_ref().and_then(|session| session.data.get(name));
        value.and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
    }

    /// Adds a member to the update.
    pub fn ask(&mut self, member: &str, value: Value) {
        self.update.insert(member.to_owned(), value);
        self.exchange.update = Some(json!(self.update).to_string());
    }

    pub fn remove(&mut self, name: &str) {
        let mut names = self.update.get("remove").and_then(Value::as_array).cloned().unwrap_or_default();
        names.push(name.into());
        self.ask("remove", names.into());
    }

    /// `increment` or `merge`, which apply to what is stored by then, so that no other tab's change is
    /// lost. The edge refuses them on a value of another kind, so such a value is removed first.
    pub fn edit(&mut self, member: &str, name: &str, change: Value) {
        let stored = self.session.as_ref().and_then(|session| session.data.get(name));
        if stored.is_some_and(|stored| discriminant(stored) != discriminant(&change)) {
            self.remove(name);
        }
        self.ask(member, json!({name: change}));
    }

    pub fn answer(self, response: impl IntoResponse) -> Response {
        let update = self.exchange.update.map(|update| [("edge-session-update", update.into_bytes())]);
        (update, [("cache-control", "no-store")], response).into_response()
    }
}
