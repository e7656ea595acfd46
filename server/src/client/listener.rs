//! A listening port. It takes the connections that get a place, and turns the others away at once.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use edge_session::log;
use edge_session::problem::Kind;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::places::{self, Claim, Pace, Place, Places};
use crate::{limits, metrics};

const BACKLOG: u32 = 4096;
/// For handshakes that were under way when the port began to close.
const LAST_HANDSHAKES: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);

/// Which of the two addresses a connection came to.
#[derive(Clone, Copy, PartialEq)]
pub enum Port {
    Public,
    Admin,
}

/// A connection on its way to the thread that will serve it.
pub struct Accepted {
    pub socket: std::net::TcpStream,
    pub peer: SocketAddr,
    pub port: Port,
    pub claim: Claim,
    pub place: Place,
}

/// A port that is open.
pub struct Listener {
    socket: TcpListener,
    port: Port,
    places: Arc<Places>,
    is_trusted_proxy: Box<dyn Fn(IpAddr) -> bool>,
    /// Under TLS there are none, since a refusal in words would cost a handshake.
    refusals: Arc<Semaphore>,
    /// The last refusal's bytes, and when it was logged.
    refusal: Option<(Arc<[u8]>, Instant)>,
}

impl Listener {
    /// Opens `host:port` for at most `connections` at a time.
    pub async fn bind(
        address: &str,
        port: Port,
        connections: usize,
        is_tls: bool,
        is_trusted_proxy: impl Fn(IpAddr) -> bool + 'static,
    ) -> io::Result<Self> {
        let addresses = lookup_host(address).await?;
        let address = addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit these.
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(limits::STALL_TIME))?;
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_user_timeout(Some(limits::STALL_TIME))?;
        // The kernel would else queue megabytes for a client that does not read, and hide a slow one's progress.
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_notsent_lowat(2 * limits::BUFFER_BYTES as u32)?;
        socket.bind(address)?;
        Ok(Self {
            socket: socket.listen(BACKLOG)?,
            port,
            places: Places::new("connections", connections).into(),
            is_trusted_proxy: Box::new(is_trusted_proxy),
            refusals: Semaphore::new(if is_tls { 0 } else { limits::REFUSALS }).into(),
            refusal: None,
        })
    }

    /// The address, with the port that the system chose for port 0.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Hands each connection to `serve`, for as long as it is polled.
    pub async fn accept(&mut self, mut serve: impl FnMut(Accepted)) {
        loop {
            match self.socket.accept().await {
                Ok((socket, peer)) => self.admit(socket, peer).into_iter().for_each(&mut serve),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely no file is left, and the connection waits until one is.
                Err(error) => {
                    log::error("accept-failed", error);
                    sleep(SECOND / 10).await;
                }
            }
        }
    }

    /// Closes the port without resetting a client that has connected, and may have sent a POST.
    pub async fn close(mut self, mut serve: impl FnMut(Accepted)) {
        self.ignore_new_clients();
        let _ = timeout(LAST_HANDSHAKES, self.accept(&mut serve)).await;
        // On a busy machine the time may have passed before the scheduler saw the last of them.
        while let Ok((socket, peer)) = SockRef::from(&self.socket).accept() {
            let socket = socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket.into()));
            let client = socket.ok().zip(peer.as_socket());
            client.and_then(|(socket, peer)| self.admit(socket, peer)).into_iter().for_each(&mut serve);
        }
    }

    /// Drops the packets that open a connection. Their senders try again, find the port closed, and
    /// know that nothing was sent.
    fn ignore_new_clients(&self) {
        #[cfg(target_os = "linux")]
        {
            use socket2::SockFilter;
            const LOAD_BYTE: u16 = 0x30;
            const JUMP_IF_SET: u16 = 0x45;
            const KEEP_BYTES: u16 = 0x06;
            const TCP_FLAGS: u32 = 13;
            const SYN: u32 = 0x02;
            let _ = SockRef::from(&self.socket).attach_filter(&[
                SockFilter::new(LOAD_BYTE, 0, 0, TCP_FLAGS),
                SockFilter::new(JUMP_IF_SET, 0, 1, SYN),
                SockFilter::new(KEEP_BYTES, 0, 0, 0),
                SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
            ]);
        }
    }

    fn admit(&mut self, socket: TcpStream, peer: SocketAddr) -> Option<Accepted> {
        let client = (!(self.is_trusted_proxy)(peer.ip())).then(|| places::network(peer.ip()));
        let claim = Claim { pace: Arc::new(Pace::new()), client, path: None, is_safe: false };
        let Some(place) = self.places.take(claim.clone()) else {
            self.refuse(socket);
            return None;
        };
        Some(Accepted { socket: socket.into_std().ok()?, peer, port: self.port, claim, place })
    }

    fn refuse(&mut self, mut socket: TcpStream) {
        metrics::count_refusal(Kind::Overloaded);
        // A flood is logged once a second.
        self.refusal.take_if(|(_, logged)| logged.elapsed() > SECOND);
        let refusal = Arc::clone(&self.refusal.get_or_insert_with(|| (report_overload(), Instant::now())).0);
        if let Ok(turn) = Arc::clone(&self.refusals).try_acquire_owned() {
            tokio::task::spawn_local(timeout(SECOND, async move {
                let _turn = turn;
                socket.write_all(&refusal).await?;
                socket.shutdown().await?;
                copy(&mut socket, &mut sink()).await
            }));
        }
    }
}

/// Logs that there is no room, and gives the whole response that says so.
fn report_overload() -> Arc<[u8]> {
    let (head, body) = Kind::Overloaded.because("--max-connections or ulimit -n is the limit").report().into_parts();
    let mut bytes = format!("HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: {}\r\n", head.status, body.len());
    bytes
        .extend(head.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default())));
    [bytes.as_bytes(), b"\r\n", &body].concat().into()
}
