//! The routes under `/.edge-session/`. `openapi.json` describes them. The operator's are here, and the others in `public`.
//!
//! Only a bearer token opens the operator's, never a cookie. No reply holds a session id, and none holds
//! Spring's credentials, because reserved attributes are never shown.

mod access;
mod audit;
mod console;
mod doctor;
mod linked;
mod logouts;
mod metrics;
mod operators;
mod page;
mod public;
mod routes;
mod sessions;
mod streams;
mod webhooks;

use std::rc::Rc;

use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;

use self::audit::Audit;
pub use self::doctor::examine;
use self::operators::Operator;
use self::routes::Action;
use crate::config::{self, Config, Variables};
use crate::events::{self, webhook};
use crate::host::Host;
use crate::message::{self, Head, Reply, With};
use crate::problem::{Kind, Problem};
use crate::proxy::{Client, Connection, signing};
use crate::store::{Store, Stream};
use crate::{oidc, trace};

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
    let reply = answer(store, request, connection, &path, body).await.unwrap_or_else(Problem::report);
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
    connection: Connection,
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
        (_, ["console"]) => return access::ensure_enabled(variables).map(|()| wrong_method("GET")),
        _ => {}
    }

    let action = Action::find(method, path);
    let client = Client::of(request, connection, &store.config.proxy).map_or(connection.peer, |client| client.address);
    let mut audit = Audit::new(&action, client);
    let identify = if path == ["sweep"] { access::identify_for_sweep } else { access::identify };
    let operator = match identify(variables, request) {
        Err(problem) if problem.kind == Kind::Unauthorized => return Ok(audit.refuse(problem)),
        outcome => outcome?,
    };
    trace::with(|trace| trace.operator = Some(operator.name.into()));
    match action {
        Action::ShowSession(handle) | Action::ChangeSession(handle) | Action::EndSession(handle) => {
            audit.note_handle(handle);
        }
        Action::LogOutUser(user) => audit.note_user(Some(&percent_decode_str(user).decode_utf8_lossy())),
        _ => {}
    }
    let (_, needed, _) = action.facts();
    if operator.reach < needed {
        let (has, needed) = (operator.reach.name(), needed.name());
        let cause = format!("this token's reach is {has}, and the call needs {needed}");
        return Ok(audit.refuse(Kind::Forbidden.because(cause)));
    }
    if matches!(action, Action::Unknown) {
        let allowed = Action::methods_at(path);
        return if allowed.is_empty() { Err(no_such_route()) } else { Ok(wrong_method(&allowed)) };
    }
    audit.begin(operator.name);
    let outcome = act(store, action, operator, &mut audit, request, body).await;
    Ok(audit.conclude(outcome))
}

/// Does what an operator has asked for, and may do.
async fn act<H: Host>(
    store: &Store<H>,
    action: Action<'_>,
    operator: Operator<'_>,
    audit: &mut Audit,
    request: &Head,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Result<Reply, Problem> {
    let reply = match action {
        Action::ShowOperator => json!(operator),
        Action::ShowStats => metrics::stats(store).await?,
        Action::ShowMetrics => return metrics::prometheus(store).await,
        Action::ShowOpenApi => {
            return Ok(message::reply(StatusCode::OK, "application/json", include_str!("openapi.json")));
        }
        Action::Examine => doctor::examine(store).await,
        Action::ListSessions => sessions::list(store, request).await?,
        Action::ListUsersSessions(user) => sessions::of_user(store, &decode(user)?, request).await?,
        Action::SearchForUser(user) => sessions::search(store, &decode(user)?, request).await?,
        Action::ShowSession(handle) => sessions::show(store, handle, audit).await?,
        Action::ChangeSession(handle) => sessions::patch(store, handle, audit, body).await?,
        Action::EndSession(handle) => return logouts::end_session(store, handle, operator, audit).await,
        Action::LogOutUser(user) => logouts::log_out(store, Some(&decode(user)?), operator, audit).await?,
        Action::LogOutEveryone => logouts::log_out(store, None, operator, audit).await?,
        Action::ListLogouts => logouts::unfinished(store).await?,
        Action::ShowLogout(id) => logouts::show(store, id).await?,
        Action::ListEvents => streams::page(store, Stream::Events, request, audit).await?,
        Action::ListFailedDeliveries => streams::page(store, Stream::FailedDeliveries, request, audit).await?,
        Action::ListWaitingDeliveries => webhooks::pending(store, request).await?,
        Action::RetryDeliveries => webhooks::retry(store, audit).await?,
        Action::ForgetFailedDeliveries => {
            store.outbox().forget_failures().await?;
            return Ok(message::empty(StatusCode::NO_CONTENT));
        }
        Action::Sweep => {
            let swept = events::sweep(store).await?;
            audit.note("ended", swept.ended);
            audit.note("finished", swept.finished);
            json!({"ended": swept.ended, "finished": swept.finished, "webhooks": webhook::deliver(store).await?})
        }
        Action::Unknown => return Err(no_such_route()),
    };
    Ok(message::json(&reply))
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
        webhook::keys(&config.variables.webhook_secret)?;
    }
    oidc::check_variables(config)?;
    check_secrets(&config.variables)
}

/// Checks the tokens and the signing key, where they are set.
pub fn check_secrets(variables: &Variables) -> Result<(), config::Error> {
    access::check_tokens(variables)?;
    signing::jwks(&variables.signing_key).map(drop)
}
