//! Requests to origins, over HTTP/1.1.
//!
//! - A request of which nothing was sent goes to the origin's next instance, whatever its method.
//! - An idempotent request with no body is sent once more if its connection broke, since the origin may have closed it
//!   as idle just then. No other request is ever repeated.
//! - `head_timeout` starts again with each piece of an upload. So it times a stall, and then the wait for the head.

mod connect;
mod fetch;
mod instances;
mod pool;
mod registry;
mod resolve;

use std::io;

use edge_session::host::SendError;
use edge_session::message::Head;
use edge_session::problem::{Kind, Problem};
use edge_session::proxy::Forward;
use edge_session::{log, trace};
use http::header::{CONTENT_LENGTH, HOST, TRAILER, TRANSFER_ENCODING};
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::{Body as _, Incoming};
use tokio::time::{Instant, sleep_until, timeout};

pub use self::connect::{Endpoint, Transport};
pub use self::fetch::{fetch, limit_fetches};
use self::instances::Instance;
pub use self::instances::{Origins, Upstream};
use self::pool::Connection;
use crate::body::{Body, Upload};
use crate::limits;
use crate::tasks::duration;

/// Sends a client's request on, and waits for the head of the response.
pub async fn send(upstream: &Upstream, forward: Forward, mut upload: Upload) -> Result<Response<Incoming>, Problem> {
    let Forward { mut head, head_timeout, body_timeout, drops_body, .. } = forward;
    to_origin_form(&mut head);
    if drops_body {
        head.headers.remove(CONTENT_LENGTH);
        head.headers.remove(TRAILER);
    }
    let has_body = !drops_body && !upload.is_end_stream();
    // Left to itself, hyper would drop a GET's body of unknown length.
    if has_body && upload.size_hint().exact().is_none() {
        head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let spare = (!has_body && head.method.is_idempotent()).then(|| head.clone());
    let progress = has_body.then(|| upload.progress());
    let body =
        if has_body { Body::from_client(upload, &head.headers, duration(body_timeout)) } else { Body::default() };

    let started = Instant::now();
    let stalled = async {
        let deadline = || progress.as_ref().map_or(started, |cell| cell.get().moved_at) + duration(head_timeout);
        while deadline() > Instant::now() {
            sleep_until(deadline()).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = try_instances(upstream, Request::from_parts(head, body), spare) => outcome,
        () = stalled => Err(Failure::TooSlow),
    };
    let is_clients_turn = progress.is_some_and(|progress| progress.get().is_clients_turn);
    outcome.map_err(|failure| match failure {
        Failure::TooSlow if !is_clients_turn => SendError::TooSlow.into(),
        Failure::Origin(error) => error.into(),
        Failure::TooSlow | Failure::Upload => {
            Kind::BadRequest.because("the client's body is malformed, was cut short, or has stalled")
        }
    })
}

enum Failure {
    Origin(SendError),
    Upload,
    TooSlow,
}

/// `spare` is the head of a request that may be sent twice.
async fn try_instances(
    upstream: &Upstream,
    mut request: Request<Body>,
    mut spare: Option<Head>,
) -> Result<Response<Incoming>, Failure> {
    let (keeps_host, is_pooled) = (request.headers().contains_key(HOST), upstream.instances.len() > 1);
    let (mut unreachable, mut broken, mut last_error) = (Vec::new(), None, None);
    while let Some(attempt) = upstream.choose(&unreachable, broken) {
        let instance = attempt.instance;
        if is_pooled {
            trace::with(|trace| trace.origin = Some(instance.endpoint.url.as_str().into()));
        }
        let mut pass_over = |error: SendError| {
            if instance.record_failure() && is_pooled {
                log::warn("instance-down", &error);
            }
            last_error = Some(error);
        };
        let has_another = unreachable.len() + 1 < upstream.instances.len();
        let connection = match connect(instance, has_another).await {
            Ok(connection) => connection,
            Err(error) => {
                pass_over(explain_unreachable(&error));
                unreachable.push(attempt.index);
                continue;
            }
        };
        if !keeps_host {
            request.headers_mut().insert(HOST, instance.endpoint.host_header.clone());
        }
        let is_reused = connection.is_reused;
        let mut failure = match connection.send(request).await {
            Ok(response) => {
                if instance.record_answer() && is_pooled {
                    log::warn("instance-up", "it answers again");
                }
                return Ok(response);
            }
            Err(failure) => failure,
        };
        let (unsent, error) = (failure.take_message(), failure.into_error());
        if unsent.is_none() && (error.is_user() || error.is_parse()) {
            return Err(if error.is_user() { Failure::Upload } else { Failure::Origin(explain_broken(&error)) });
        }
        // A port forwarder takes connections for an app that is down, and closes them at once.
        if !is_reused {
            pass_over(explain_broken(&error));
        }
        request = match unsent {
            Some(unsent) => {
                unreachable.extend((!is_reused).then_some(attempt.index));
                unsent
            }
            None => {
                broken = Some(attempt.index);
                let head = spare.take().ok_or_else(|| Failure::Origin(explain_broken(&error)))?;
                Request::from_parts(head, Body::default())
            }
        };
    }
    Err(Failure::Origin(last_error.unwrap_or_else(|| SendError::Failed("it has no instance".into()))))
}

/// A kept connection, or a new one. The last instance that is left has all of the request's time.
async fn connect(instance: &Instance, has_another: bool) -> io::Result<Connection> {
    if let Some(kept) = Connection::kept(&instance.endpoint) {
        return Ok(kept);
    }
    // Boxed, or each request's future would have room for a TLS handshake.
    let opening = Box::pin(Connection::open(&instance.endpoint));
    if has_another { timeout(limits::CONNECT_TIME, opening).await? } else { opening.await }
}

fn to_origin_form(head: &mut Head) {
    head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
}

fn explain_unreachable(error: &io::Error) -> SendError {
    SendError::Failed(match error.kind() {
        io::ErrorKind::ConnectionRefused => "the connection was refused".into(),
        _ => format!("no connection could be made: {error}"),
    })
}

/// In words that hold no part of the request.
fn explain_broken(error: &hyper::Error) -> SendError {
    SendError::Failed(match error.is_parse_too_large() {
        true => "the response's head is too large".into(),
        false => "the connection ended without a valid response".into(),
    })
}
