//! The routes under `/.edge-session/`. `openapi.json` describes them.
//!
//! Only a bearer token opens the operator's, never a cookie. No reply holds a session id, and none holds
//! Spring's credentials, because reserved attributes are never shown.

mod access;
mod console;
mod doctor;
mod metrics;
mod page;
mod sessions;
mod streams;
mod webhooks;

use std::rc::Rc;

use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;

pub use self::doctor::examine;
use crate::config::{self, Config, Variables};
use crate::events::{self, webhook};
use crate::host::Host;
use crate::layout::ledger::queries::Stream;
use crate::message::{self, Head, Reply, With};
use crate::oidc;
use crate::problem::{Kind, Problem};
use crate::proxy::gateway::{self, Dialect};
use crate::proxy::{Connection, Edge, Next, logout, me, sign_on, signing};
use crate::store::Store;

/// Whether a route is for others than the operator: load balancers, origins, browsers, gateways and providers.
/// `route` is the path after `/.edge-session`.
pub fn is_public(route: &str) -> bool {
    ["/health", "/ready", "/jwks.json", "/me", "/logout"].contains(&route)
        || ["/check/", "/oidc/"].iter().any(|start| route.starts_with(start))
}

/// `body` reads the request's body, or gives None if it is longer than the limit given.
pub async fn handle<H: Host>(
    store: Result<Rc<Store<H>>, Problem>,
    request: &Head,
    connection: Connection,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Reply {
    let route = request.uri.path().strip_prefix("/.edge-session").unwrap_or_default();
    let reply = answer(store, request, connection, body).await.unwrap_or_else(Problem::report);
    // The console runs in a sandbox, so to the browser each of its calls is from another origin.
    match !is_public(route) && (request.method == "OPTIONS" || request.headers.contains_key("authorization")) {
        true => reply.with("access-control-allow-origin", "*").with("access-control-expose-headers", "date"),
        false => reply,
    }
}

async fn answer<H: Host>(
    store: Result<Rc<Store<H>>, Problem>,
    request: &Head,
    connection: Connection,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Result<Reply, Problem> {
    let path: Vec<_> = request.uri.path().split('/').skip(2).collect();
    let method = if request.method == "HEAD" { "GET" } else { request.method.as_str() };
    let store = &match (store, method, &path[..]) {
        // Under broken settings the console still opens, and its first call shows the mistake.
        (Err(_), "GET", ["console"]) => return Ok(console::page()),
        (Err(_), "OPTIONS", _) => return Ok(access::preflight()),
        (store, ..) => store?,
    };
    let variables = &store.config.variables;
    match (method, &path[..]) {
        ("GET", ["health"]) => {
            check_variables(&store.config)?;
            return Ok(message::json(&json!({"status": "ok"})));
        }
        (_, ["me" | "logout"]) if !store.config.session.browser_routes => {
            return Err(Kind::NotFound.because("this route is off until session.browser_routes is set"));
        }
        ("GET", ["me"]) => return Box::pin(me::describe(store, request, connection)).await,
        ("GET", ["logout"]) => return Box::pin(logout::ask(store, request, connection)).await,
        ("POST", ["logout"]) => return Box::pin(logout::log_out(store, request, connection)).await,
        ("GET", ["oidc", name, "login"]) => return Box::pin(sign_on::start(store, name, request, connection)).await,
        ("GET", ["oidc", name, "callback"]) => {
            return Box::pin(sign_on::finish(store, name, request, connection)).await;
        }
        ("POST", ["oidc", name, "backchannel-logout"]) => {
            oidc::Client::new(store, name)?;
            let form = body(oidc::backchannel::MAX_FORM_BYTES)
                .await
                .ok_or_else(|| Kind::BadRequest.because("the form is too large"))?;
            return Box::pin(oidc::backchannel::obey(store, name, &form))
                .await
                .map(|()| message::empty(StatusCode::OK));
        }
        (_, ["check", dialect @ ("forward-auth" | "nginx")]) => {
            access::authorize_gateway(variables, request)?;
            let dialect = if *dialect == "nginx" { Dialect::Nginx } else { Dialect::ForwardAuth };
            return Ok(gateway::check(&Edge::new(Rc::clone(store), Next::Gateway)?, request, dialect).await);
        }
        ("GET", ["console", ""]) => return Ok(message::empty(StatusCode::FOUND).with("location", "../console")),
        ("GET", ["ready"]) => return ready(store).await,
        ("GET", ["jwks.json"]) if !variables.signing_key.is_empty() => {
            let keys = message::json(&signing::jwks(&variables.signing_key)?);
            return Ok(keys.with("cache-control", "public, max-age=300"));
        }
        // Strangers reach these on the public port too, so no answer may depend on an operator's token.
        _ if is_public(&format!("/{}", path.join("/"))) => return refuse(&path),
        // The page holds no data, and a browser can't send a token when it navigates.
        ("GET", ["console"]) => return access::ensure_enabled(variables).map(|()| console::page()),
        ("OPTIONS", _) => return access::ensure_enabled(variables).map(|()| access::preflight()),
        (_, ["sweep"]) => access::authorize_sweep(variables, request)?,
        _ => access::authorize(variables, request)?,
    }

    let reply = match (method, &path[..]) {
        ("GET" | "POST", ["sweep"]) => {
            let swept = events::sweep(store).await?;
            json!({"ended": swept.ended, "finished": swept.finished, "webhooks": webhook::deliver(store).await?})
        }
        ("GET", ["sessions"]) => sessions::list(store, request).await?,
        ("GET", ["sessions", handle]) => sessions::show(store, handle).await?,
        ("PATCH", ["sessions", handle]) => sessions::patch(store, handle, body).await?,
        ("DELETE", ["sessions", handle]) => return sessions::revoke(store, handle).await,
        ("GET", ["users", user, "sessions"]) => sessions::of_user(store, &decode(user)?, request).await?,
        ("DELETE", ["users", user, "sessions"]) => sessions::log_out(store, Some(&decode(user)?)).await?,
        ("POST", ["revoke-all"]) => sessions::log_out(store, None).await?,
        ("GET", ["events"]) => streams::page(store, Stream::Events, "events", request).await?,
        ("GET", ["webhooks", "failed"]) => streams::page(store, Stream::FailedDeliveries, "failures", request).await?,
        ("GET", ["webhooks", "pending"]) => webhooks::pending(store, request).await?,
        ("POST", ["webhooks", "retry"]) => webhooks::retry(store).await?,
        ("DELETE", ["webhooks", "failed"]) => {
            store.forget_failures().await?;
            return Ok(message::empty(StatusCode::NO_CONTENT));
        }
        ("GET", ["stats"]) => metrics::stats(store).await?,
        ("GET", ["metrics"]) => return metrics::prometheus(store).await,
        ("GET", ["doctor"]) => doctor::examine(store).await,
        ("GET", ["openapi.json"]) => {
            return Ok(message::reply(StatusCode::OK, "application/json", include_str!("openapi.json")));
        }
        _ => return refuse(&path),
    };
    Ok(message::json(&reply))
}

fn refuse(path: &[&str]) -> Result<Reply, Problem> {
    let allowed = match path {
        ["sweep" | "logout"] => "GET, POST",
        ["revoke-all"] | ["webhooks", "retry"] | ["oidc", _, "backchannel-logout"] => "POST",
        ["oidc", _, "login" | "callback"] => "GET",
        ["sessions", _] => "GET, PATCH, DELETE",
        ["users", _, "sessions"] | ["webhooks", "failed"] => "GET, DELETE",
        ["webhooks", "pending"] | ["sessions" | "events" | "stats" | "metrics" | "doctor"] => "GET",
        ["openapi.json" | "health" | "ready" | "console" | "me"] => "GET",
        _ => return Err(Kind::NotFound.because("no such route; openapi.json lists them")),
    };
    let problem = Kind::MethodNotAllowed.because(format_args!("this route takes {allowed}"));
    Ok(problem.report().with("allow", allowed))
}

fn decode(user: &str) -> Result<String, Problem> {
    let decoded = percent_decode_str(user).decode_utf8().ok().filter(|user| !user.is_empty());
    decoded.map(Into::into).ok_or_else(|| Kind::BadRequest.because("the user must be percent-encoded UTF-8"))
}

/// Checks the variables that [`Config::parse`] leaves to their first use: the origin and every secret.
pub fn check_variables(config: &Config) -> Result<(), config::Error> {
    config.ensure_origin()?;
    if config.events.webhook.is_some() {
        webhook::key(&config.variables.webhook_secret)?;
    }
    oidc::check_variables(config)?;
    check_secrets(&config.variables)
}

/// Checks the tokens and the signing key, where they are set.
pub fn check_secrets(variables: &Variables) -> Result<(), config::Error> {
    access::check_tokens(variables)?;
    signing::jwks(&variables.signing_key).map(drop)
}

/// Checks every secret and writes through the script. It also starts the reaper's clock.
async fn ready<H: Host>(store: &Store<H>) -> Result<Reply, Problem> {
    check_variables(&store.config)?;
    store.commit(store.planner().readiness()).await?;
    Ok(message::json(&json!({"status": "ready"})))
}
