//! A client's socket, which reports its traffic and closes with care.
//!
//! Closing a socket that has unread bytes resets it, and a client that is still uploading then
//! loses the response, such as a 413. So the server first reads on until the client stops.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::Activity;

/// A closing connection ends after this much silence, or after `LINGER_AT_MOST`.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_AT_MOST: Duration = Duration::from_secs(30);

/// The socket under TLS and HTTP.
pub struct Stream {
    socket: TcpStream,
    activity: Arc<Activity>,
    /// Once the sending half is closed: the timer for silence, and the latest end.
    lingering: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Stream {
    /// Keeps `activity`, and so the connection's place, until the socket is closed.
    pub fn new(socket: TcpStream, activity: Arc<Activity>) -> Self {
        Self { socket, activity, lingering: None }
    }

    fn wrote(&self, outcome: io::Result<usize>) -> io::Result<usize> {
        outcome.inspect(|_| self.activity.on_write())
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer).map_ok(|()| self.activity.on_read())
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes).map(|outcome| self.wrote(outcome))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices).map(|outcome| self.wrote(outcome))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { socket, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(Pin::new(&mut *socket).poll_shutdown(context))?;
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
