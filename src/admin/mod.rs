//! The operator's routes under `/.edge-session/`. `openapi.json` describes them.
//!
//! Only a bearer token opens them, never a cookie. No reply holds a session id, and none holds
//! Spring's credentials, because reserved attributes are never shown.

mod access;
mod console;
mod doctor;
mod metrics;
mod page;
mod sample;
mod sessions;
mod streams;

use std::rc::Rc;

use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;

pub use self::doctor::examine;
use crate::config::{self, Config};
use crate::events::{self, webhook};
use crate::host::Host;
use crate::layout::ledger::queries::Stream;
use crate::message::{self, Head, Reply, With};
use crate::problem::{Kind, Problem};
use crate::proxy::signing;
use crate::store::Store;

/// `body` reads the request's body, or gives None if it is longer than the limit given.
pub async fn handle<H: Host>(
    store: Result<Rc<Store<H>>, Problem>,
    request: &Head,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Reply {
    let reply = route(store, request, body).await.unwrap_or_else(Problem::report);
    // The console runs in a sandbox, so to the browser each of its calls is from another origin.
    match request.method == "OPTIONS" || request.headers.contains_key("authorization") {
        true => reply.with("access-control-allow-origin", "*"),
        false => reply,
    }
}

async fn route<H: Host>(
    store: Result<Rc<Store<H>>, Problem>,
    request: &Head,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Result<Reply, Problem> {
    let path: Vec<_> = request.uri.path().split('/').skip(2).collect();
    let method = if request.method == "HEAD" { "GET" } else { request.method.as_str() };
    if (method, &path[..]) == ("GET", &["health"]) {
        return Ok(message::json(&json!({"status": "ok"})));
    }
    let store = &*store?;
    let variables = &store.config.variables;
    match (method, &path[..]) {
        ("GET", ["ready"]) => return ready(store).await,
        ("GET", ["jwks.json"]) if !variables.signing_key.is_empty() => {
            let keys = message::json(&signing::jwks(&variables.signing_key)?);
            return Ok(keys.with("cache-control", "public, max-age=300"));
        }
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
        ["sweep"] => "GET, POST",
        ["revoke-all"] => "POST",
        ["sessions", _] => "GET, PATCH, DELETE",
        ["users", _, "sessions"] => "GET, DELETE",
        ["webhooks", "failed"] | ["sessions" | "events" | "stats" | "metrics" | "doctor"] => "GET",
        ["openapi.json" | "health" | "ready" | "console"] => "GET",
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
    let variables = &config.variables;
    config.ensure_origin()?;
    access::check_tokens(variables)?;
    signing::jwks(&variables.signing_key)?;
    if config.events.webhook.is_some() {
        webhook::key(&variables.webhook_secret)?;
    }
    Ok(())
}

/// Checks every secret and writes through the script. It also starts the reaper's clock.
async fn ready<H: Host>(store: &Store<H>) -> Result<Reply, Problem> {
    check_variables(&store.config)?;
    store.commit(store.planner().readiness()).await?;
    Ok(message::json(&json!({"status": "ready"})))
}
