//! HTTP/2, on the h2 crate itself. hyper would hide a stream's window, and can't send `100 Continue`.
//!
//! - A stream whose window stays shut is reset, and so is one that has lost its place.
//! - The server says GOAWAY before it closes a connection, so that the client knows which requests to send again.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use edge_session::header::Headers;
use h2::server::{Builder, SendResponse};
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONTENT_LENGTH, DATE, EXPECT};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Body as _;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::{Caller, Client, Service, Transport};
use crate::body::{Body, Demand, Upload};
use crate::limits;
use crate::places::{Flow, Pace};

/// What a client may send ahead, on one stream and on all together.
const WINDOW_BYTES: u32 = 1024 * 1024;
/// For a client to confirm a GOAWAY. Requests that it had sent by then are still served.
const GOAWAY_TIME: Duration = Duration::from_secs(2);
/// Between an early response and the reset that stops its request's body. curl loses a response that comes with both.
const LINGER: Duration = Duration::from_secs(1);
/// For the last GOAWAY to be written to a connection that is being cut.
const LAST_WORD_TIME: Duration = Duration::from_millis(100);

pub(super) async fn serve(client: &Client<impl Service>, transport: Box<dyn Transport>) {
    let activity = &client.activity;
    activity.use_http2();
    let handshake = Builder::new()
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_header_list_size(limits::REQUEST_HEAD_BYTES as u32)
        .max_concurrent_streams(limits::STREAMS)
        .max_send_buffer_size(limits::BUFFER_BYTES)
        .handshake(transport);
    let mut connection = tokio::select! {
        handshake = handshake => match handshake {
            Ok(connection) => connection,
            Err(_) => return,
        },
        () = activity.overdue() => return,
        () = activity.evicted() => return,
    };
    let mut goaway = pin!(client.service.closing().run_until_cancelled(activity.overdue()));
    let mut unconfirmed = pin!(activity.overdue());
    let mut evicted = pin!(activity.evicted());
    let mut has_said_goaway = false;
    loop {
        tokio::select! {
            biased;
            () = &mut evicted => break,
            _ = &mut goaway, if !has_said_goaway => {
                has_said_goaway = true;
                activity.set_idle_timeout(GOAWAY_TIME);
                connection.graceful_shutdown();
            }
            () = &mut unconfirmed, if has_said_goaway => break,
            accepted = connection.accept() => match accepted {
                Some(Ok((request, responder))) => start_stream(client, request, responder),
                _ => return,
            },
        }
    }
    connection.abrupt_shutdown(Reason::NO_ERROR);
    let _ = timeout(LAST_WORD_TIME, poll_fn(|context| connection.poll_closed(context))).await;
}

fn start_stream(client: &Client<impl Service>, request: Request<RecvStream>, mut responder: SendResponse<Bytes>) {
    let (mut head, stream) = request.into_parts();
    match client.admit(&mut head) {
        Ok(caller) => {
            let (service, busy) = (Rc::clone(&client.service), Rc::clone(&caller.busy));
            spawn_local(async move {
                let outcome = tokio::select! {
                    biased;
                    outcome = exchange(service, Request::from_parts(head, stream), caller, &mut responder) => outcome,
                    () = busy.evicted() => Err(Reason::CANCEL),
                };
                if let Err(reason) = outcome {
                    busy.pace().leave();
                    responder.send_reset(reason);
                }
            });
        }
        // A refusal has no place, so it is queued whole, and no task waits for the client to take it.
        Err(reply) => {
            let (reply, text) = reply.into_parts();
            let has_body = !text.is_empty() && head.method != Method::HEAD;
            let sent = responder.send_response(Response::from_parts(reply, ()), !has_body);
            if let (Ok(mut stream), true) = (sent, has_body) {
                let _ = stream.send_data(text.into(), true);
            }
        }
    }
}

/// Lasts until the response has been sent and the request's body is no longer wanted. An error is the reason for a reset.
async fn exchange(
    service: Rc<impl Service>,
    request: Request<RecvStream>,
    caller: Caller,
    responder: &mut SendResponse<Bytes>,
) -> Result<(), Reason> {
    let pace = Arc::clone(caller.busy.pace());
    let expects_continue = request.headers().text(EXPECT).is_some_and(|it| it.eq_ignore_ascii_case("100-continue"));
    let length = request.headers().text(CONTENT_LENGTH).and_then(|length| length.parse().ok());
    let (demand, mut demanded) = mpsc::channel(2);
    let request = request.map(|stream| Upload::http2(stream, length, demand, Arc::clone(&pace)));
    let mut answer = pin!(service.answer(request, caller));
    let mut is_given_up = false;
    let response = loop {
        tokio::select! {
            biased;
            _ = poll_fn(|context| responder.poll_reset(context)) => return Err(Reason::CANCEL),
            response = &mut answer => break response,
            Some(demand) = demanded.recv(), if expects_continue => match demand {
                Demand::Begun => responder.send_informational(go_on()).map_err(|_| Reason::INTERNAL_ERROR)?,
                Demand::GivenUp => is_given_up = true,
            },
        }
    };
    respond(responder, response, &pace).await?;
    // An origin that has answered early may still be reading.
    while let Some(demand) = demanded.recv().await {
        is_given_up |= demand == Demand::GivenUp;
    }
    if is_given_up {
        pace.leave();
        let _ = timeout(LINGER, poll_fn(|context| responder.poll_reset(context))).await;
    }
    Ok(())
}

fn go_on() -> Response<()> {
    let mut response = Response::new(());
    *response.status_mut() = StatusCode::CONTINUE;
    response
}

async fn respond(responder: &mut SendResponse<Bytes>, response: Response<Body>, pace: &Pace) -> Result<(), Reason> {
    let (mut head, mut body) = response.into_parts();
    if !head.headers.contains_key(DATE) {
        head.headers.add(DATE, httpdate::fmt_http_date(SystemTime::now()));
    }
    let mut has_ended = body.is_end_stream();
    if let Some(length) = body.size_hint().exact().filter(|_| !has_ended) {
        head.headers.entry(CONTENT_LENGTH).or_insert(length.into());
    }
    let failed = |_| Reason::INTERNAL_ERROR;
    let mut stream = responder.send_response(Response::from_parts(head, ()), has_ended).map_err(failed)?;
    let stall_time = body.timeout().map_or(limits::STALL_TIME, |timeout| timeout.min(limits::STALL_TIME));
    while !has_ended {
        let frame = poll_fn(|context| match stream.poll_reset(context) {
            Poll::Ready(_) => Poll::Ready(Some(Err(Reason::CANCEL))),
            Poll::Pending => Pin::new(&mut body).poll_frame(context).map_err(|_| Reason::INTERNAL_ERROR),
        });
        let mut data = match frame.await.transpose()?.map(|frame| frame.into_data()) {
            Some(Ok(data)) => data,
            Some(Err(other)) => return stream.send_trailers(other.into_trailers().unwrap_or_default()).map_err(failed),
            None => return stream.send_data(Bytes::new(), true).map_err(failed),
        };
        while !data.is_empty() {
            let room = await_window(&mut stream, data.len(), stall_time, pace).await?;
            let piece = data.split_to(room.min(data.len()));
            pace.advance(Flow::Window, piece.len());
            has_ended = data.is_empty() && body.is_end_stream();
            stream.send_data(piece, has_ended).map_err(failed)?;
        }
    }
    Ok(())
}

/// The number of bytes that the client has room for, which is at least one.
async fn await_window(
    stream: &mut SendStream<Bytes>,
    wanted: usize,
    stall_time: Duration,
    pace: &Pace,
) -> Result<usize, Reason> {
    stream.reserve_capacity(wanted);
    if stream.capacity() == 0 {
        pace.block(Flow::Window);
        let opening = async {
            while stream.capacity() == 0 {
                poll_fn(|context| stream.poll_capacity(context)).await?.ok()?;
            }
            Some(())
        };
        timeout(stall_time, opening).await.ok().flatten().ok_or(Reason::CANCEL)?;
    }
    Ok(stream.capacity())
}
