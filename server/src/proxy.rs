//! Carries one request through the core's proxy: its body, its origin's response, and an upgrade.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use edge_session::header::Headers;
use edge_session::host::SendError;
use edge_session::message::{self, Reply};
use edge_session::problem::{Kind, Problem};
use edge_session::proxy::{Admission, Forward, Ticket, is_websocket_handshake};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use crate::body::{Body, Upload};
use crate::client::{Busy, Caller};
use crate::host::Native;
use crate::large_sessions::Load;
use crate::places::{self, Claim};
use crate::settings::Core;
use crate::socket::{self, Sockets, Watched};
use crate::tasks::{self, duration};
use crate::{origin, spans, trailers};

/// The origin's response, or the edge's own reply.
pub async fn forward(
    core: &Core,
    sockets: &Rc<Sockets>,
    request: Request<Upload>,
    Caller { connection, busy, .. }: &Caller,
) -> Result<Response<Body>, Reply> {
    let (edge, (mut head, upload)) = (&core.edge, request.into_parts());
    let clients_end = head.extensions.remove::<OnUpgrade>().filter(|_| is_websocket_handshake(&head));
    if clients_end.is_none() {
        // This connection can't be upgraded, as under HTTP/1.0, or is offered something else.
        head.headers.remove(UPGRADE);
    }
    trailers::vet(&mut head.headers, edge.config());

    let load = Load::of(|| edge.offered_ids(&head.headers));
    let admission = load.run(pin!(edge.admit(head, *connection)), busy.evicted()).await;
    let (forward, mut ticket) = match admission.map_err(Problem::report)? {
        Admission::Reply(reply) => return Err(reply),
        Admission::Forward(forward, ticket) => (forward, ticket),
    };
    let body_timeout = duration(forward.body_timeout);
    let response = spans::end_origin(exchange(core, forward, upload, &ticket, busy).await);
    let (mut head, body) = response.map_err(|problem| ticket.fail(problem))?.into_parts();

    let ends = match head.status {
        StatusCode::SWITCHING_PROTOCOLS => Some(socket_ends(clients_end, &mut head, &ticket)?),
        _ => None,
    };
    // The length that counted on the origin's connection was that of the chunks.
    if head.headers.contains_key(TRANSFER_ENCODING) {
        head.headers.remove(CONTENT_LENGTH);
    }
    trailers::vet(&mut head.headers, edge.config());
    if let Some(reply) = ticket.finish(&mut head).await {
        return Err(reply);
    }
    if let Some(ends) = ends {
        let (handshake, version) = (ticket.handshake(*connection), core.settings.version);
        let watched = Watched { handshake, session: ticket.watch(), version };
        tasks::spawn(socket::carry(Rc::clone(sockets), ends, watched, Rc::clone(busy)));
    }
    head.version = Version::HTTP_11;
    let mut body = Body::from_origin(body, &head.headers, body_timeout);
    if is_event_stream(&head.headers)
        && let session @ Some(_) = ticket.watch()
    {
        // Its request may have had any method, so no reload judges it as a handshake.
        let watched = Watched { handshake: ticket.handshake(*connection), session, version: u64::MAX };
        body.cut_at(socket::session_ended(Rc::clone(sockets), watched));
    }
    Ok(Response::from_parts(head, body))
}

/// Waits for the origin's response in one of its places, unless the request has to give way to another.
async fn exchange(
    core: &Core,
    mut forward: Forward,
    upload: Upload,
    ticket: &Ticket<'_, Native>,
    busy: &Busy,
) -> Result<Response<Incoming>, Problem> {
    let upstream = forward.origin.as_ref().and_then(|origin| core.settings.origins.get(origin));
    let upstream = upstream.ok_or_else(|| Kind::Internal.because("the route's origin is not among the settings"))?;
    spans::begin_origin(&mut forward.head);
    let mut path = DefaultHasher::new();
    forward.head.uri.path().hash(&mut path);
    busy.pace().work();
    let claim = Claim {
        pace: Arc::clone(busy.pace()),
        client: ticket.client_address().map(places::network),
        path: Some(path.finish()),
        is_safe: message::is_safe(&forward.head.method),
    };
    let place = upstream.pending.take(claim).ok_or(SendError::Busy)?;
    tokio::select! {
        biased;
        response = origin::send(upstream, forward, upload) => response,
        () = place.evicted() => Err(SendError::Busy.into()),
        () = busy.evicted() => Err(Kind::Overloaded.because("at --max-connections, the request gave way to another")),
    }
}

/// Like a socket, it goes on telling its client news, and so must end with its session.
fn is_event_stream(headers: &HeaderMap) -> bool {
    let media_type = headers.text(CONTENT_TYPE).and_then(|text| text.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("text/event-stream"))
}

/// Only a WebSocket is carried. Through a tunnel of any other protocol, requests would pass no guard.
fn socket_ends(
    client: Option<OnUpgrade>,
    response: &mut http::response::Parts,
    ticket: &Ticket<Native>,
) -> Result<(OnUpgrade, OnUpgrade), Reply> {
    let is_websocket = response.headers.text(UPGRADE).is_some_and(|to| to.eq_ignore_ascii_case("websocket"));
    let ends = client.zip(response.extensions.remove()).filter(|_| is_websocket);
    ends.ok_or_else(|| ticket.fail(SendError::Failed("it switched to a protocol that was not asked for".into())))
}
