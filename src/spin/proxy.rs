//! Carries one request through the core's proxy on Spin.

use std::net::SocketAddr;

use futures::future::join_all;
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http::{HeaderMap, Method, Uri};
use spin_sdk::wasip3::http::types::{ErrorCode, Fields, Request, Response, Scheme};
use spin_sdk::wasip3::{self, wit_stream};

use super::{Spin, wasi};
use crate::config::{Config, Url};
use crate::header::Headers;
use crate::host::SendError;
use crate::message::{self, Head, Reply};
use crate::problem::{Kind, Problem};
use crate::proxy::{Admission, Connection, Edge, Forward, Next, Ticket, is_websocket_handshake};
use crate::reception::REQUEST_ID;
use crate::time::{Millis, SECOND};
use crate::{log, trace};

/// How long an instance has to take a connection, if another can be tried instead.
const CONNECT_TIMEOUT: Millis = 2 * SECOND;

/// What Spin adds to a request, after any lines of these names that the client sent.
const SPINS_HEADERS: [&str; 7] = [
    "spin-base-path",
    "spin-client-addr",
    "spin-component-route",
    "spin-full-url",
    "spin-matched-route",
    "spin-path-info",
    "spin-raw-component-route",
];

/// An origin's response: its head, the same headers as Spin takes them, and its body.
pub type Relayed = (Parts, Fields, wasi::Body);

/// What Spin tells of the client's connection.
pub fn connection(request: &Request, head: &Head, config: Option<&Config>) -> Connection {
    // A platform that names the client in a header of its own may pass on a client's `spin-client-addr`.
    let is_spins = config.is_some_and(|config| !config.proxy.platform_names_client());
    let told = if is_spins { last_line(&head.headers, "spin-client-addr") } else { None };
    let peer = told.and_then(|peer| peer.parse::<SocketAddr>().ok()).map(|peer| peer.ip());
    Connection { peer, https: matches!(request.get_scheme(), Some(Scheme::Https)) }
}

/// The origin's response, or the edge's own reply. `send` takes the request to the origin, or to the wrapped component.
pub async fn serve(
    edge: &Edge<Spin>,
    next: Next,
    (head, connection): (Head, Connection),
    request: Request,
    send: impl AsyncFn(Request) -> Result<Response, ErrorCode>,
) -> Result<Relayed, Reply> {
    let mut body = take_body(&head, request, next).await.map_err(Problem::report)?;
    let spins = if next == Next::Component { spins_headers(&head.headers) } else { HeaderMap::new() };
    let (mut forward, mut ticket) = match edge.admit(head, connection).await {
        Admission::Reply(reply) => return Err(reply),
        Admission::Forward(forward, ticket) => (forward, ticket),
    };
    forward.head.headers.extend(spins);
    if forward.drops_body {
        body = None;
    }
    let is_head = forward.head.method == Method::HEAD;
    let response = exchange(forward, body, send).await;
    let response = response.map_err(|error| ticket.fail(error))?;
    relay(&mut ticket, response, is_head).await
}

/// The body, unless the request is known to have none.
async fn take_body(head: &Head, request: Request, next: Next) -> Result<Option<wasi::Body>, Problem> {
    // Newer versions of Spin remove `Upgrade`.
    if is_websocket_handshake(head) || head.headers.contains_key("sec-websocket-key") {
        return Err(Kind::UpgradeUnsupported.because("Spin can't carry WebSockets; the native server does"));
    }
    let (mut contents, trailers) = wasi::body_of(request);
    let has_length = head.headers.lines(CONTENT_LENGTH).any(|length| length != b"0");
    let says_empty = head.headers.contains_key(CONTENT_LENGTH) && !has_length;
    let is_in_doubt = next == Next::Origin && (says_empty || (head.method.is_idempotent() && !has_length));
    let Some(mut contents) = contents.take_if(|_| is_in_doubt) else {
        return Ok(Some((contents, trailers)));
    };
    // No header tells of a body on HTTP/2, or where Spin has removed `Transfer-Encoding`.
    let Some(first) = wasi::read_chunk(&mut contents).await else {
        return Ok(None);
    };
    if matches!(head.method, Method::GET | Method::HEAD) {
        return Err(Kind::LengthRequired.because("Spin sends a GET's body on only if it has a Content-Length"));
    }
    let (mut writer, reader) = wit_stream::new();
    wasip3::spawn(async move {
        let mut chunk = Some(first);
        while let Some(bytes) = chunk {
            let is_taken = writer.write_all(bytes).await.is_empty();
            chunk = if is_taken { wasi::read_chunk(&mut contents).await } else { None };
        }
    });
    Ok(Some((Some(reader), trailers)))
}

/// Sends the request to one of the origin's instances, chosen at random. A body can't be sent twice, so only a request
/// with none goes on to the next if that one can't be reached. If it is idempotent, it is also sent once more when its
/// connection broke, since the origin may have closed that as idle just then.
async fn exchange(
    mut forward: Forward,
    mut body: Option<wasi::Body>,
    send: impl AsyncFn(Request) -> Result<Response, ErrorCode>,
) -> Result<Response, SendError> {
    let has_body = body.is_some();
    // Spin would else send an empty body in chunks.
    if !has_body && !matches!(forward.head.method, Method::GET | Method::HEAD) {
        forward.head.headers.set(CONTENT_LENGTH, "0");
    }
    let mut may_repeat = !has_body && forward.head.method.is_idempotent();
    let mut instances: Vec<&Url> = forward.origin.iter().flat_map(|origin| origin.instances()).collect();
    let is_pooled = instances.len() > 1;
    if is_pooled {
        instances.sort_by_cached_key(|_| uuid::Uuid::new_v4());
    }
    loop {
        if is_pooled && let Some(instance) = instances.first() {
            aim(&mut forward.head, instance)?;
        }
        let has_another = !has_body && instances.len() > 1;
        let contents = body.take().unwrap_or_else(|| wasi::own_body(Vec::new()));
        let timeouts = (forward.head_timeout, forward.body_timeout);
        let request = wasi::request(&forward.head, timeouts, has_another.then_some(CONNECT_TIMEOUT), contents)?;
        match send(request).await {
            Err(code) if has_another && wasi::is_unreachable(&code) => {
                log::warn("instance-down", wasi::send_error(code));
                instances.remove(0);
            }
            Err(ErrorCode::HttpProtocolError | ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete)
                if may_repeat =>
            {
                may_repeat = false;
                instances.rotate_left(usize::from(has_another));
            }
            answer => return answer.map_err(wasi::send_error),
        }
    }
}

fn aim(head: &mut Head, instance: &Url) -> Result<(), SendError> {
    trace::with(|trace| trace.origin = Some(instance.to_string().into()));
    let uri = Uri::builder().scheme(instance.scheme()).authority(instance.authority.as_str());
    head.uri =
        uri.path_and_query(message::target(head)).build().map_err(|error| SendError::Failed(error.to_string()))?;
    Ok(())
}

async fn relay(ticket: &mut Ticket<'_, Spin>, response: Response, is_head: bool) -> Result<Relayed, Reply> {
    let mut head = wasi::response_head(&response);
    if let Some(reply) = ticket.finish(&mut head).await {
        return Err(reply);
    }
    trace::with(|trace| head.headers.set(REQUEST_ID, trace.id.as_str()));
    let has_body = !is_head && !matches!(head.status.as_u16(), 204 | 304);
    let holds_end = has_body && has_running_task();
    if holds_end {
        // The response would else be complete with its last byte.
        head.headers.remove(CONTENT_LENGTH);
    }
    let too_large = || SendError::Failed("Spin refused the response's headers, which may have 128 KiB".into());
    let headers = wasi::fields(&head.headers).ok_or_else(|| ticket.fail(too_large()))?;
    let mut body = wasi::response_body(response);
    if holds_end {
        let tasks = trace::with(|trace| trace.tasks.take()).unwrap_or_default();
        body = wasi::ending_after(body, join_all(tasks));
    }
    Ok((head, headers, body))
}

/// Whether the request has started work that must not be lost, such as a refresh, and that has not ended.
fn has_running_task() -> bool {
    trace::with(|trace| trace.tasks.borrow_mut().iter_mut().any(|ended| ended.try_recv() == Ok(None))) == Some(true)
}

/// A wrapped component expects what Spin added, and none of the client's lines of those names.
fn spins_headers(sent: &HeaderMap) -> HeaderMap {
    let route = last_line(sent, "spin-raw-component-route").unwrap_or_default();
    let parameters = route.split('/').filter_map(|segment| segment.strip_prefix(':'));
    let matches = parameters.map(|name| format!("spin-path-match-{}", name.replace('_', "-")));
    let names = SPINS_HEADERS.into_iter().map(str::to_owned).chain(matches).filter_map(|name| name.parse().ok());
    names
        .filter_map(|name: http::HeaderName| Some((name.clone(), sent.get_all(name).iter().next_back()?.clone())))
        .collect()
}

fn last_line<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get_all(name).iter().next_back()?.to_str().ok()
}
