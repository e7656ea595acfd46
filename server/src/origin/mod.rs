//! Requests to origins and webhook receivers, over HTTP/1.1 on connections that each thread keeps.
//!
//! An idempotent request with no body is sent once more if its connection broke, since the origin
//! may have closed it as idle just then. No other request is ever repeated.

mod connect;
mod pending;

use std::error::Error as _;
use std::io;
use std::time::Duration;

use edge_session::host::{Fetched, SendError};
use edge_session::proxy::Forward;
use http::header::{CONTENT_LENGTH, TRAILER, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper_util::client::legacy::{Client, Error, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;

use self::connect::Connector;
pub use self::pending::Pending;
use crate::body::Body;
use crate::host::duration;
use crate::limits;

/// Node, Apache and uvicorn close an idle connection after 5 s. A POST that met that would be lost.
const IDLE_TIME: Duration = Duration::from_secs(4);
const IDLE_CONNECTIONS: usize = 256;
/// A receiver's answer is read only so that its connection can be used again.
const ANSWER_BYTES: usize = 64 * 1024;

thread_local! {
    static CLIENT: Client<Connector, Body> = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIME)
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .http1_max_headers(limits::RESPONSE_HEADERS)
        .http1_max_buf_size(limits::RESPONSE_HEAD_BYTES)
        .build(Connector::new());
}

/// Sends a client's request on, and waits for the head of the response.
pub async fn send(forward: Forward, body: Incoming) -> Result<Response<Incoming>, SendError> {
    let Forward { mut head, head_timeout, body_timeout, drops_body, .. } = forward;
    if drops_body {
        head.headers.remove(CONTENT_LENGTH);
        head.headers.remove(TRAILER);
    }
    let has_body = !drops_body && !body.is_end_stream();
    // Left to itself, hyper would drop a GET's body of unknown length.
    if has_body && body.size_hint().exact().is_none() {
        head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let spare = (!has_body && head.method.is_idempotent()).then(|| head.clone());
    let body = if has_body { Body::passing(body, &head.headers, duration(body_timeout)) } else { Body::default() };

    let attempts = async {
        match (start(Request::from_parts(head, body)).await, spare) {
            (Err(error), Some(head)) if broke(&error) => start(Request::from_parts(head, Body::default())).await,
            (outcome, _) => outcome,
        }
    };
    timeout(duration(head_timeout), attempts).await.map_err(|_| SendError::TooSlow)?.map_err(explain)
}

/// Sends one of the edge's own requests.
pub async fn fetch(mut request: Request<Vec<u8>>, limit: Duration, body_limit: Option<usize>) -> Fetched {
    request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("edge-session"));
    let exchange = async {
        let (head, body) = start(request.map(Body::from)).await.map_err(explain)?.into_parts();
        let whole = Limited::new(body, body_limit.unwrap_or(ANSWER_BYTES)).collect();
        if body_limit.is_none() {
            tokio::task::spawn_local(timeout(IDLE_TIME, whole));
            return Ok(Response::from_parts(head, Vec::new()));
        }
        let whole = whole.await.map_err(|_| SendError::Failed("the answer is too large, or was cut short".into()))?;
        Ok(Response::from_parts(head, whole.to_bytes().into()))
    };
    timeout(limit, exchange).await.map_err(|_| SendError::TooSlow)?
}

fn start(request: Request<Body>) -> ResponseFuture {
    CLIENT.with(|client| client.request(request))
}

/// Whether a connection that had been made ended with no answer.
fn broke(error: &Error) -> bool {
    !error.is_connect() && !cause::<hyper::Error>(error).is_some_and(hyper::Error::is_parse)
}

/// Puts a failure in words that hold no part of the request.
fn explain(error: Error) -> SendError {
    let text = match (cause::<hyper::Error>(&error), cause::<io::Error>(&error)) {
        (_, Some(cause)) if error.is_connect() && cause.kind() == io::ErrorKind::ConnectionRefused => {
            "the connection was refused".into()
        }
        (_, Some(cause)) if error.is_connect() => format!("no connection could be made: {cause}"),
        (Some(cause), _) if cause.is_user() => "the client's body was cut short, or stalled past body_timeout".into(),
        (Some(cause), _) if cause.is_parse_too_large() => "the response's head is too large".into(),
        _ => "the connection ended without a valid response".into(),
    };
    SendError::Failed(text)
}

fn cause<T: std::error::Error + 'static>(error: &Error) -> Option<&T> {
    std::iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}
