//! The routes for others than the operator: load balancers, origins, browsers, gateways and providers.
//!
//! They stay on the public port when the operator's move to a port of their own. Strangers reach them there, so no
//! answer depends on an operator's token.

use std::rc::Rc;

use http::StatusCode;
use serde_json::json;

use super::{access, check_variables, linked, method_of, no_such_route, wrong_method};
use crate::host::Host;
use crate::message::{self, Head, Reply, With};
use crate::oidc::{self, backchannel};
use crate::problem::{Kind, Problem};
use crate::proxy::gateway::{self, Dialect};
use crate::proxy::{Connection, Edge, Next, device, logout, me, sign_on, signing};
use crate::store::Store;

/// A public route. Those of sign-on hold the provider's name.
#[derive(Clone, Copy)]
enum Endpoint<'a> {
    Health,
    Ready,
    Keys,
    LinkedSession,
    Me,
    Logout,
    RegisterDevice,
    RefreshDevice,
    Login(&'a str),
    Callback(&'a str),
    BackChannelLogout(&'a str),
    Check(Dialect),
    /// Any other path under `oidc/` or `check/`.
    Unknown,
}

/// A row of the table of public routes.
pub(super) struct Route<'a> {
    endpoint: Endpoint<'a>,
    /// As in `Allow`. None for all.
    methods: Option<&'static str>,
}

impl<'a> Route<'a> {
    /// The route at the path with these segments after `/.edge-session/`. None if that is the operator's.
    pub fn find(path: &[&'a str]) -> Option<Self> {
        let (endpoint, methods) = match *path {
            ["health"] => (Endpoint::Health, Some("GET")),
            ["ready"] => (Endpoint::Ready, Some("GET")),
            ["jwks.json"] => (Endpoint::Keys, Some("GET")),
            ["session"] => (Endpoint::LinkedSession, Some("GET")),
            ["me"] => (Endpoint::Me, Some("GET")),
            ["logout"] => (Endpoint::Logout, Some("GET, POST")),
            ["device", "register"] => (Endpoint::RegisterDevice, Some("POST")),
            ["device", "refresh"] => (Endpoint::RefreshDevice, Some("POST")),
            ["oidc", name, "login"] => (Endpoint::Login(name), Some("GET")),
            ["oidc", name, "callback"] => (Endpoint::Callback(name), Some("GET")),
            ["oidc", name, "backchannel-logout"] => (Endpoint::BackChannelLogout(name), Some("POST")),
            ["check", "forward-auth"] => (Endpoint::Check(Dialect::ForwardAuth), None),
            ["check", "nginx"] => (Endpoint::Check(Dialect::Nginx), None),
            ["check", "envoy", _, ..] => (Endpoint::Check(Dialect::Envoy), None),
            ["oidc" | "check", _, ..] => (Endpoint::Unknown, None),
            _ => return None,
        };
        Some(Self { endpoint, methods })
    }

    /// `body` is as for [`super::handle`].
    pub async fn answer<H: Host>(
        self,
        store: &Rc<Store<H>>,
        request: &Head,
        connection: Connection,
        body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
    ) -> Result<Reply, Problem> {
        let config = &store.config;
        if matches!(self.endpoint, Endpoint::Me | Endpoint::Logout) && !config.session.browser_routes {
            return Err(Kind::NotFound.because("this route is off until session.browser_routes is set"));
        }
        if matches!(self.endpoint, Endpoint::RegisterDevice | Endpoint::RefreshDevice) && !config.session.device_binding
        {
            return Err(Kind::NotFound.because("this route is off until session.device_binding is set"));
        }
        if matches!(self.endpoint, Endpoint::Keys) && config.variables.signing_key.is_empty() {
            return Err(Kind::NotFound.because("this route is off until signing_key is set"));
        }
        let method = method_of(request);
        if let Some(allowed) = self.methods
            && !allowed.split(", ").any(|one| one == method)
        {
            return Ok(wrong_method(allowed));
        }
        match self.endpoint {
            Endpoint::Health => {
                check_variables(config)?;
                Ok(message::json(&json!({"status": "ok"})))
            }
            Endpoint::Ready => ready(store).await,
            Endpoint::Keys => {
                let keys = message::json(&signing::jwks(&config.variables.signing_key)?);
                Ok(keys.with("cache-control", "public, max-age=300"))
            }
            Endpoint::LinkedSession => Box::pin(linked::show(store, request)).await,
            Endpoint::Me => Box::pin(me::describe(store, request, connection)).await,
            Endpoint::Logout if method == "GET" => Box::pin(logout::ask(store, request, connection)).await,
            Endpoint::Logout => Box::pin(logout::log_out(store, request, connection)).await,
            Endpoint::RegisterDevice => Box::pin(device::register(store, request, connection)).await,
            Endpoint::RefreshDevice => Box::pin(device::refresh(store, request, connection)).await,
            Endpoint::Login(name) => Box::pin(sign_on::start(store, name, request, connection)).await,
            Endpoint::Callback(name) => Box::pin(sign_on::finish(store, name, request, connection)).await,
            Endpoint::BackChannelLogout(name) => {
                oidc::Client::new(store, name)?;
                let form = body(backchannel::MAX_FORM_BYTES).await;
                let form = form.ok_or_else(|| Kind::BadRequest.because("the form is too large"))?;
                let finished = Box::pin(backchannel::log_out(store, name, &form)).await?;
                Ok(message::empty(if finished { StatusCode::OK } else { StatusCode::ACCEPTED }))
            }
            Endpoint::Check(dialect) => {
                access::authorize_gateway(&config.variables, request)?;
                Ok(gateway::check(&Edge::new(Rc::clone(store), Next::Gateway)?, request, dialect).await)
            }
            Endpoint::Unknown => Err(no_such_route()),
        }
    }
}

/// Checks every secret and writes through the script. It also starts the reaper's clock.
async fn ready<H: Host>(store: &Store<H>) -> Result<Reply, Problem> {
    check_variables(&store.config)?;
    store.servers().check_ready().await?;
    Ok(message::json(&json!({"status": "ready"})))
}
