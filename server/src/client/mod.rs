//! One client's connection: TLS, then HTTP/1.1 or HTTP/2, whichever the client speaks.
//!
//! A connection that fails is not logged: clients come and go, and a bad head has been answered.

mod activity;
mod http1;
mod http2;
mod listener;
mod stream;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use edge_session::header::Headers;
use edge_session::message::{self, Head, Reply};
use edge_session::problem::Kind;
use edge_session::proxy::Connection;
use http::header::HOST;
use http::{Request, Response, StatusCode, Version};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::activity::Activity;
pub use self::activity::Busy;
pub use self::listener::{Accepted, Listener, Port};
use self::stream::{HangUp, Stream};
use crate::body::{Body, Upload};
use crate::{limits, metrics};

/// What answers the requests of a thread's connections.
pub trait Service: 'static {
    /// The work must go on if this future is dropped, as it is when the client leaves.
    fn answer(self: Rc<Self>, request: Request<Upload>, caller: Caller) -> impl Future<Output = Response<Body>>;

    /// Tells connections to close once they are idle.
    fn closing(&self) -> &CancellationToken;
}

/// Where a request came from.
#[derive(Clone)]
pub struct Caller {
    pub port: Port,
    pub connection: Connection,
    /// The request counts as in progress while any clone of this lives.
    pub busy: Rc<Busy>,
}

/// What each request needs to know of its connection.
struct Client<S> {
    service: Rc<S>,
    activity: Arc<Activity>,
    port: Port,
    connection: Connection,
    local: SocketAddr,
}

/// A client's socket, with or without TLS.
trait Transport: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Transport for T {}

/// Serves a connection until it ends, becomes a WebSocket, loses its place, or has been silent for too long.
pub async fn serve(service: Rc<impl Service>, accepted: Accepted, tls: Option<TlsAcceptor>, idle_timeout: Duration) {
    let Accepted { socket, peer, port, claim, place } = accepted;
    let (Ok(local), Ok(socket)) = (socket.local_addr(), TcpStream::from_std(socket)) else {
        return;
    };
    let activity = Arc::new(Activity::new(claim, place, idle_timeout));
    let (stream, hang_up) = Stream::new(socket, Arc::clone(&activity));
    let connection = Connection { peer: Some(peer.ip()), https: tls.is_some() };
    let client = Client { service, activity, port, connection, local };
    let opened = tokio::select! {
        biased;
        opened = open(stream, tls) => opened.ok(),
        () = client.activity.overdue() => None,
        () = client.activity.evicted() => None,
        () = client.service.closing().cancelled() => None,
    };
    match opened {
        Some((transport, Version::HTTP_2)) => Box::pin(http2::serve(&client, transport)).await,
        Some((transport, _)) => http1::serve(&client, transport, hang_up).await,
        None => {}
    }
}

/// Does the TLS handshake, and finds out the protocol.
async fn open(mut stream: Stream, tls: Option<TlsAcceptor>) -> std::io::Result<(Box<dyn Transport>, Version)> {
    let (is_http2, transport): (_, Box<dyn Transport>) = match tls {
        None => (stream.starts_with_http2().await?, Box::new(stream)),
        // Boxed, so that a plain connection does not carry room for TLS.
        Some(tls) => {
            let stream = Box::pin(async { tls.accept(stream).await.map(Box::new) }).await?;
            (stream.get_ref().1.alpn_protocol() == Some(b"h2"), stream)
        }
    };
    Ok((transport, if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 }))
}

impl<S> Client<S> {
    fn admit(&self, head: &mut Head) -> Result<Caller, Box<Reply>> {
        let no_room = || {
            metrics::count_refusal(Kind::Overloaded);
            Kind::Overloaded.because("--max-connections counts parallel HTTP/2 requests too").report()
        };
        let busy = self.activity.begin().ok_or_else(no_room)?;
        // hyper's own check is of its buffer, which may have grown past the limit.
        let lines = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
        let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
        if target + lines.sum::<usize>() > limits::REQUEST_HEAD_BYTES {
            metrics::count_refusal(Kind::TooLarge);
            return Err(message::empty(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE).into());
        }
        if head.version == Version::HTTP_10 && !head.headers.contains_key(HOST) {
            let local = SocketAddr::new(self.local.ip().to_canonical(), self.local.port());
            head.headers.add(HOST, local.to_string());
        }
        Ok(Caller { port: self.port, connection: self.connection, busy: Rc::new(busy) })
    }
}
