//! A client's socket, which reports its traffic and closes with care.
//!
//! Closing a socket that has unread bytes resets it, and a client that is still uploading then
//! loses the response, such as a 413. So the server first reads on until the client stops.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::{Instant, Sleep, sleep};

use super::Activity;

/// A closing connection ends after this much silence, or after `LINGER_AT_MOST`.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_AT_MOST: Duration = Duration::from_secs(30);
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The socket under TLS and HTTP.
pub struct Stream {
    /// It is written to through this half too, since the other is the [`HangUp`].
    socket: OwnedReadHalf,
    activity: Arc<Activity>,
    /// What was read to tell the protocol.
    unread: Vec<u8>,
    /// Once the sending half is closed: the timer for silence, and the latest end.
    lingering: Option<(Pin<Box<Sleep>>, Instant)>,
}

/// Notices that the client has closed its sending half, at a time when nothing reads from the socket.
pub struct HangUp(Option<OwnedWriteHalf>);

impl Stream {
    /// Keeps `activity`, and so the connection's place, until the socket is closed.
    pub fn new(socket: TcpStream, activity: Arc<Activity>) -> (Self, HangUp) {
        let (socket, other_half) = socket.into_split();
        (Self { socket, activity, unread: Vec::new(), lingering: None }, HangUp(Some(other_half)))
    }

    /// Whether the client speaks HTTP/2 by prior knowledge. The bytes that tell are read again later.
    pub async fn starts_with_http2(&mut self) -> io::Result<bool> {
        while self.unread.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&self.unread) {
            self.unread.reserve(4096);
            if self.socket.read_buf(&mut self.unread).await? == 0 {
                break;
            }
        }
        Ok(self.unread.starts_with(HTTP2_PREFACE))
    }

    fn poll_send(
        &self,
        context: &mut Context,
        send: impl Fn(&TcpStream) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let socket: &TcpStream = self.socket.as_ref();
        while socket.poll_write_ready(context)?.is_ready() {
            match send(socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.inspect(|bytes| self.activity.on_write(*bytes))),
            }
        }
        self.activity.on_blocked_write();
        Poll::Pending
    }
}

impl HangUp {
    /// Waits for it. Only Linux tells of it while bytes are still unread.
    pub async fn wait(&self) {
        // The socket is not registered for urgent data, so this wakes only when it closes.
        #[cfg(target_os = "linux")]
        if let Some(half) = &self.0 {
            let _ = half.ready(tokio::io::Interest::PRIORITY).await;
            return;
        }
        std::future::pending().await
    }
}

impl Drop for HangUp {
    /// Dropping the half itself would close the sending side of a socket that may have become a WebSocket.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(OwnedWriteHalf::forget);
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.socket).poll_read(context, buffer).map_ok(|()| self.activity.on_read());
        }
        let (now, later) = self.unread.split_at(self.unread.len().min(buffer.remaining()));
        buffer.put_slice(now);
        self.unread = later.to_vec();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_send(context, |socket| socket.try_write(bytes))
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.poll_send(context, |socket| socket.try_write_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { socket, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            SockRef::from(socket.as_ref()).shutdown(std::net::Shutdown::Write)?;
        }
        let (silence, end) =
            lingering.get_or_insert_with(|| (Box::pin(sleep(LINGER)), Instant::now() + LINGER_AT_MOST));
        let mut space = [MaybeUninit::uninit(); 16 * 1024];
        loop {
            let mut discarded = ReadBuf::uninit(&mut space);
            match Pin::new(&mut *socket).poll_read(context, &mut discarded) {
                Poll::Pending => return silence.as_mut().poll(context).map(Ok),
                Poll::Ready(Ok(())) if !discarded.filled().is_empty() && Instant::now() < *end => {
                    silence.as_mut().reset(Instant::now() + LINGER);
                }
                Poll::Ready(_) => return Poll::Ready(Ok(())),
            }
        }
    }
}
