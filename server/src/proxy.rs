//! Carries one request through the core's proxy: its body, its origin's response, and an upgrade.

use std::rc::Rc;

use edge_session::header::Headers;
use edge_session::host::SendError;
use edge_session::message::Reply;
use edge_session::proxy::{Admission, Connection, Ticket, is_websocket_handshake};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use crate::body::Body;
use crate::host::{self, Native, duration};
use crate::worker::Worker;
use crate::{origin, socket, trailers};

/// The origin's response, or the edge's own reply.
pub async fn forward(
    worker: &Rc<Worker>,
    request: Request<Incoming>,
    connection: Connection,
) -> Result<Response<Body>, Reply> {
    let (mut head, body) = request.into_parts();
    let clients_end = head.extensions.remove::<OnUpgrade>().filter(|_| is_websocket_handshake(&head));
    if clients_end.is_none() {
        // This connection can't be upgraded, as under HTTP/1.0, or is offered something else.
        head.headers.remove(UPGRADE);
    }
    trailers::vet(&mut head.headers, worker.edge.config());

    let (forward, mut ticket) = match worker.edge.admit(head, connection).await {
        Admission::Reply(reply) => return Err(reply),
        Admission::Forward(forward, ticket) => (forward, ticket),
    };
    let patience = duration(forward.body_timeout);
    let exchange = async {
        let _place = worker.shared.pending.enter(&forward.head.uri)?;
        origin::send(forward, body).await
    };
    let (mut head, body) = exchange.await.map_err(|error| ticket.fail(error))?.into_parts();

    let ends = match head.status {
        StatusCode::SWITCHING_PROTOCOLS => Some(socket_ends(clients_end, &mut head, &ticket)?),
        _ => None,
    };
    // The length that counted on the origin's connection was that of the chunks.
    if head.headers.contains_key(TRANSFER_ENCODING) {
        head.headers.remove(CONTENT_LENGTH);
    }
    trailers::vet(&mut head.headers, worker.edge.config());
    if let Some(reply) = ticket.finish(&mut head).await {
        return Err(reply);
    }
    if let Some((client, origin)) = ends {
        host::spawn(socket::carry(Rc::clone(worker), client, origin, ticket.watch()));
    }
    head.version = Version::HTTP_11;
    let body = Body::passing(body, &head.headers, patience);
    Ok(Response::from_parts(head, body))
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
