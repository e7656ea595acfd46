//! The routes under `/.edge-session/`. `openapi.json` describes them. The operator's are here, and the others in `public`.
//!
//! Only a bearer token opens the operator's, never a cookie. No reply holds a session id, and none holds
//! Spring's credentials, because reserved attributes are never shown.

mod access;
mod console;
mod doctor;
mod linked;
mod metrics;
mod page;
mod public;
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
use crate::message::{self, Head, Reply, With};
use crate::oidc;
use crate::problem::{Kind, Problem};
use crate::proxy::{Connection, signing};
use crate::store::{Store, Stream};

/// Whether a route is for others than the operator: load balancers, origins, browsers, gateways and providers.
/// `route` is the path after `/.edge-session`.
pub fn is_public(route: &str) -> bool {
    public::Route::find(&segments(route)).is_some()
}

fn segments(route: &str) -> Vec<&str> {
    route.split('/').skip(1).collect()
}

/// A `HEAD` is answered as a `GET`.
fn method_of(request: &Head) -> &str {
    if request.method == "HEAD" { "GET" } else { request.method.as_str() }
}

/// `body` reads the request's body, or gives None if it is longer than the limit given.
pub async fn handle<H: Host>(
    store: Result<Rc<Store<H>>, Problem>,
    request: &Head,
    connection: Connection,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Reply {
    let path = segments(request.uri.path().strip_prefix("/.edge-session").unwrap_or_default());
    if let Some(route) = public::Route::find(&path) {
        return match store {
            Ok(store) => route.answer(&store, request, connection, body).await.unwrap_or_else(Problem::report),
            Err(problem) => problem.report(),
        };
    }
    let reply = answer(store, request, &path, body).await.unwrap_or_else(Problem::report);
    // The console runs in a sandbox, so to the browser each of its calls is from another origin.
    match request.method == "OPTIONS" || request.headers.contains_key("authorization") {
        true => reply.with("access-control-allow-origin", "*").with("access-control-expose-headers", "date"),
        false => reply,
    }
}

/// Answers a request for one of the operator's routes.
async fn answer<H: Host>(
    store: Result<Rc<Store<H>>, Problem>,
    request: &Head,
    path: &[&str],
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Result<Reply, Problem> {
    let method = method_of(request);
    let store = &match (store, method, path) {
        // Under broken settings the console still opens, and its first call shows the mistake.
        (Err(_), "GET", ["console"]) => return Ok(console::page()),
        (Err(_), "OPTIONS", _) => return Ok(access::preflight()),
        (store, ..) => store?,
    };
    let variables = &store.config.variables;
    match (method, path) {
        ("GET", ["console", ""]) => return Ok(message::empty(StatusCode::FOUND).with("location", "../console")),
        // The page holds no data, and a browser can't send a token when it navigates.
        ("GET", ["console"]) => return access::ensure_enabled(variables).map(|()| console::page()),
        ("OPTIONS", _) => return access::ensure_enabled(variables).map(|()| access::preflight()),
        (_, ["sweep"]) => access::authorize_sweep(variables, request)?,
        _ => access::authorize(variables, request)?,
    }

    let reply = match (method, path) {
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
            store.outbox().forget_failures().await?;
            return Ok(message::empty(StatusCode::NO_CONTENT));
        }
        ("GET", ["stats"]) => metrics::stats(store).await?,
        ("GET", ["metrics"]) => return metrics::prometheus(store).await,
        ("GET", ["doctor"]) => doctor::examine(store).await,
        ("GET", ["openapi.json"]) => {
            return Ok(message::reply(StatusCode::OK, "application/json", include_str!("openapi.json")));
        }
        _ => return refuse(path),
    };
    Ok(message::json(&reply))
}

fn refuse(path: &[&str]) -> Result<Reply, Problem> {
    let allowed = match path {
        ["sweep"] => "GET, POST",
        ["revoke-all"] | ["webhooks", "retry"] => "POST",
        ["sessions", _] => "GET, PATCH, DELETE",
        ["users", _, "sessions"] | ["webhooks", "failed"] => "GET, DELETE",
        ["webhooks", "pending"] | ["sessions" | "events" | "stats" | "metrics" | "doctor"] => "GET",
        ["openapi.json" | "console"] => "GET",
        _ => return Err(no_such_route()),
    };
    Ok(wrong_method(allowed))
}

fn no_such_route() -> Problem {
    Kind::NotFound.because("no such route; openapi.json lists them")
}

fn wrong_method(allowed: &str) -> Reply {
    Kind::MethodNotAllowed.because(format_args!("this route takes {allowed}")).report().with("allow", allowed)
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
