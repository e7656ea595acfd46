//! One client's connection: TLS, then HTTP/1.1 or HTTP/2, whichever the client speaks.

mod activity;
mod listener;
mod stream;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use edge_session::header::Headers;
use edge_session::message::{self, Reply};
use edge_session::problem::Kind;
use edge_session::proxy::Connection;
use http::header::HOST;
use http::{Method, Request, StatusCode, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use self::activity::Activity;
pub use self::activity::Busy;
pub use self::listener::{Accepted, Listener, Port};
use self::stream::Stream;
use crate::worker::{self, Worker};
use crate::{limits, metrics};

/// What each request needs to know of its connection.
struct Client {
    worker: Rc<Worker>,
    activity: Arc<Activity>,
    port: Port,
    connection: Connection,
    local: SocketAddr,
}

/// Serves a connection until it ends, becomes a WebSocket, or has been silent for too long.
pub async fn serve(worker: Rc<Worker>, accepted: Accepted) {
    let Accepted { socket, peer, port, place } = accepted;
    let (Ok(local), Ok(socket)) = (socket.local_addr(), TcpStream::from_std(socket)) else {
        return;
    };
    let (activity, tls) = (Arc::new(Activity::new(place)), worker.shared.tls.clone());
    let stream = Stream::new(socket, Arc::clone(&activity));
    let connection = Connection { peer: Some(peer.ip()), https: tls.is_some() };
    let client = Client { worker, activity, port, connection, local };
    let serving = async {
        match tls {
            None => client.speak_http(stream).await,
            // Boxed, so that a plain connection does not carry room for TLS.
            Some(tls) => {
                if let Ok(stream) = Box::pin(async { tls.accept(stream).await.map(Box::new) }).await {
                    Box::pin(client.speak_http(stream)).await;
                }
            }
        }
    };
    tokio::select! {
        biased;
        () = client.activity.overdue() => {}
        () = serving => {}
    }
}

impl Client {
    /// A connection that fails is not logged: clients come and go, and hyper has answered a bad head.
    async fn speak_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let mut builder = Builder::new(OnThisThread);
        builder.http1().max_buf_size(limits::REQUEST_HEAD_BYTES).header_read_timeout(None);
        builder.http2().max_header_list_size(limits::REQUEST_HEAD_BYTES as u32).max_concurrent_streams(limits::STREAMS);
        let service = service_fn(|mut request: Request<Incoming>| {
            let (worker, from) = (Rc::clone(&self.worker), (self.port, self.connection));
            let admitted = self.admit(&mut request);
            async move {
                Ok::<_, Infallible>(match admitted {
                    Ok(busy) => worker.answer(request, from, busy).await,
                    Err(reply) => worker::own(*reply, request.method() == Method::HEAD),
                })
            }
        });
        let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        if self.worker.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    fn admit(&self, request: &mut Request<Incoming>) -> Result<Busy, Box<Reply>> {
        let no_room = || {
            metrics::count_refusal(Kind::Overloaded);
            Kind::Overloaded.because("--max-connections counts parallel HTTP/2 requests too").report()
        };
        let busy = self.activity.begin(request.version()).ok_or_else(no_room)?;
        // hyper's own check is of its buffer, which may have grown past the limit.
        let lines = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
        let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
        if target + lines.sum::<usize>() > limits::REQUEST_HEAD_BYTES {
            metrics::count_refusal(Kind::TooLarge);
            return Err(message::empty(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE).into());
        }
        if request.version() == Version::HTTP_10 && !request.headers().contains_key(HOST) {
            let local = SocketAddr::new(self.local.ip().to_canonical(), self.local.port());
            request.headers_mut().add(HOST, local.to_string());
        }
        Ok(busy)
    }
}

/// Runs HTTP/2's streams, which hold the core and so can't move between threads.
#[derive(Clone)]
struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, stream: F) {
        tokio::task::spawn_local(stream);
    }
}
