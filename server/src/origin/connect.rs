//! Opens connections to origins, plain or under TLS.
//!
//! A name's addresses are tried a moment apart and side by side, as in RFC 8305, so a silent one costs only that moment.
//!
//! An origin may refuse an upload, with a 413 say, and close before it has read it all. hyper gives
//! up at the write that then fails, and never reads the answer. So here such a write seems to
//! succeed, and the reading side finds the answer or the connection's end.

use std::io::{self, ErrorKind, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BufMut;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Uri};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::resolve;
use crate::{limits, tls};

/// Frees a connection whose origin has answered and takes no more of the upload.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);

/// A connection, with or without TLS.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// A server to connect to.
pub struct Endpoint {
    /// Its scheme and authority.
    pub url: String,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub host_header: HeaderValue,
    port: u16,
    is_tls: bool,
}

impl Endpoint {
    /// None unless the address is absolute.
    pub fn of(address: &Uri) -> Option<Self> {
        let (scheme, authority): (_, &Authority) = (address.scheme()?, address.authority()?);
        let is_tls = *scheme == Scheme::HTTPS;
        Some(Self {
            url: format!("{scheme}://{authority}"),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            host_header: authority.as_str().parse().ok()?,
            port: authority.port_u16().unwrap_or(if is_tls { 443 } else { 80 }),
            is_tls,
        })
    }

    /// A new connection, and the address that took it. The caller sets the time limit.
    pub async fn connect(&self) -> io::Result<(Box<dyn Transport>, IpAddr)> {
        let tcp = first_to_answer(&resolve::addresses(&self.host).await?, self.port).await?;
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(limits::STALL_TIME))?;
        #[cfg(target_os = "linux")]
        SockRef::from(&tcp).set_tcp_user_timeout(Some(ABANDONED_AFTER))?;
        let (address, tcp) = (tcp.peer_addr()?.ip(), ReadToTheEnd(tcp));
        Ok((if self.is_tls { Box::new(tls::connect(&self.host, tcp).await?) } else { Box::new(tcp) }, address))
    }
}

async fn first_to_answer(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    // The families take turns, since one of them may have no route at all.
    let mut ranks = [0, 0];
    let mut rank = |address: &IpAddr| {
        let rank = &mut ranks[usize::from(address.is_ipv6())];
        std::mem::replace(rank, *rank + 1)
    };
    let mut in_turn: Vec<_> = addresses.iter().map(|address| (rank(address), *address)).collect();
    in_turn.sort_by_key(|(rank, _)| *rank);

    let mut untried = in_turn.into_iter().map(|(_, address)| TcpStream::connect(SocketAddr::new(address, port)));
    let (mut attempts, mut failure) = (FuturesUnordered::new(), io::Error::other("the name has no address"));
    loop {
        attempts.extend(untried.next());
        tokio::select! {
            outcome = attempts.next() => match outcome {
                Some(Ok(tcp)) => return Ok(tcp),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(NEXT_ADDRESS_AFTER), if untried.len() > 0 => {}
        }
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
        if buffer.remaining() <= limits::BUFFER_BYTES {
            return Pin::new(&mut self.0).poll_read(context, buffer);
        }
        // hyper doubles its buffer whenever a read fills it, and a stalled client would keep those buffers.
        loop {
            ready!(self.0.poll_read_ready(context))?;
            match self.0.try_read_buf(&mut (&mut *buffer).limit(limits::BUFFER_BYTES)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(drop)),
            }
        }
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
