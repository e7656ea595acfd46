//! The edge's own requests: to providers, to webhook receivers, and the doctor's.
//!
//! Strangers can cause some of them, so only so many may wait for one server. They take none of an origin's places.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use edge_session::host::{Fetched, SendError};
use http::header::{HOST, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Limited};
use tokio::time::timeout;

use super::connect::Endpoint;
use super::pool::{Connection, IDLE_TIME};
use super::registry::Registry;
use super::{explain_broken, explain_unreachable, to_origin_form};
use crate::body::Body;

/// A receiver's answer is read only so that its connection can be used again.
const ANSWER_BYTES: usize = 64 * 1024;
const LEAST_LIMIT: usize = 64;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// Each request that waits for a server holds that server's entry.
static WAITING: Registry<()> = Registry::new();

/// Lets the requests that wait for one server number a quarter of the `connections`.
pub fn limit_fetches(connections: usize) {
    LIMIT.store(LEAST_LIMIT.max(connections / 4), Ordering::Relaxed);
}

/// Sends a small request, and gives its answer within `limit`.
pub async fn fetch(request: Request<Vec<u8>>, limit: Duration, body_limit: Option<usize>) -> Fetched {
    let (mut head, body) = request.into_parts();
    let endpoint = Endpoint::of(&head.uri).ok_or_else(|| SendError::Failed("the address is not absolute".into()))?;
    let waiting = WAITING.get(&endpoint.url, || ());
    if Arc::strong_count(&waiting) > LIMIT.load(Ordering::Relaxed) {
        return Err(SendError::Failed("too many of the edge's requests wait for this server".into()));
    }
    to_origin_form(&mut head);
    head.headers.insert(HOST, endpoint.host_header.clone());
    head.headers.insert(USER_AGENT, HeaderValue::from_static("edge-session"));
    let exchange = async {
        let mut request = Request::from_parts(head, Body::from(body));
        let (head, body) = loop {
            let connection = match Connection::kept(&endpoint) {
                Some(kept) => kept,
                None => Connection::open(&endpoint).await.map_err(|error| explain_unreachable(&error))?,
            };
            let is_reused = connection.is_reused;
            match connection.send(request).await {
                Ok(response) => break response.into_parts(),
                Err(mut error) => match error.take_message() {
                    Some(unsent) if is_reused => request = unsent,
                    _ => return Err(explain_broken(&error.into_error())),
                },
            }
        };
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
