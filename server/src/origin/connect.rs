//! Connections to origins, plain or under TLS.
//!
//! An origin may refuse an upload, with a 413 say, and close before it has read it all. hyper gives
//! up at the write that then fails, and never reads the answer. So here such a write seems to
//! succeed, and the reading side finds the answer or the connection's end.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower_service::Service;

use crate::{limits, tls};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Frees a connection that no request may be waiting for any more: one that the pool went on opening,
/// or one whose origin has answered and takes no more of the upload.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// Opens the connections of hyper's pool.
#[derive(Clone)]
pub struct Connector(HttpConnector);

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Connector {
    /// One for both schemes.
    pub fn new() -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(limits::STALL_TIME));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(ABANDONED_AFTER));
        Self(tcp)
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Self::Response, Failure>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Failure>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, address: Uri) -> Self::Future {
        let connecting = self.0.call(address.clone());
        let opening = async move {
            let tcp = ReadToTheEnd(connecting.await?.into_inner());
            let stream: Box<dyn Stream> = match address.scheme() == Some(&Scheme::HTTPS) {
                true => Box::new(tls::connect(address.host().unwrap_or_default(), tcp).await?),
                false => Box::new(tcp),
            };
            Ok(TokioIo::new(stream))
        };
        Box::pin(async { timeout(ABANDONED_AFTER, opening).await? })
    }
}

/// Discards what is written once the peer has closed.
struct ReadToTheEnd(TcpStream);

fn unless_closed(outcome: io::Result<usize>, length: impl FnOnce() -> usize) -> io::Result<usize> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(length()),
        outcome => outcome,
    }
}

impl AsyncRead for ReadToTheEnd {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for ReadToTheEnd {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes).map(|outcome| unless_closed(outcome, || bytes.len()))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let length = || slices.iter().map(|slice| slice.len()).sum();
        Pin::new(&mut self.0).poll_write_vectored(context, slices).map(|outcome| unless_closed(outcome, length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
