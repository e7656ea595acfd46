//! WebSockets. Bytes pass unchanged in both directions, until one of these:
//!
//! - Either side closes.
//! - The session of the handshake ends, or its login changes. The client gets close code 1008.
//! - New settings would refuse the handshake. The client gets 1008.
//! - The server stops. The client gets 1001.
//! - A newcomer is given its place among the connections.
//!
//! An idle socket holds no buffer.

mod frames;
mod watches;

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, split};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::frames::{Close, Frames};
pub use self::watches::{Watched, Watches};
use crate::client::Busy;
use crate::metrics::OpenSocket;

/// For the last bytes to reach a client whose socket is closing.
const FAREWELL: Duration = Duration::from_secs(2);

/// A thread's open WebSockets.
#[derive(Default)]
pub struct Sockets {
    pub watches: Watches,
    /// Closes them all.
    pub closing: CancellationToken,
}

/// Waits until a socket with this session would be closed.
pub async fn session_ended(sockets: Rc<Sockets>, watched: Watched) {
    let (_entry, ended) = sockets.watches.add(watched);
    let _ = ended.await;
}

/// Joins the two ends once the handshake's response has gone out.
pub async fn carry(sockets: Rc<Sockets>, (client, origin): (OnUpgrade, OnUpgrade), watched: Watched, busy: Rc<Busy>) {
    let Ok((client, origin)) = tokio::try_join!(client, origin) else {
        return;
    };
    let _open = OpenSocket::count();
    let (entry, ended) = sockets.watches.add(watched);
    let (mut from_client, mut to_client) = split(TokioIo::new(client));
    let (mut from_origin, mut to_origin) = split(TokioIo::new(origin));
    let (mut frames, mut clients_frames) = (Frames::default(), Frames::default());
    let upstream = async {
        let note_messages = |sent: &[u8]| {
            if clients_frames.advance(sent) {
                entry.note_message();
            }
        };
        let _ = pass(&mut from_client, &mut to_origin, note_messages).await;
        // The origin may still be answering the client's last frame.
        let _ = timeout(FAREWELL, to_origin.shutdown()).await;
        tokio::time::sleep(FAREWELL).await;
    };
    let close = tokio::select! {
        close = ended => close.ok(),
        () = sockets.closing.cancelled() => Some(Close::Stopping),
        () = busy.evicted() => return,
        _ = pass(&mut from_origin, &mut to_client, |sent| _ = frames.advance(sent)) => None,
        () = upstream => None,
    };
    drop((from_origin, to_origin));
    let farewell = async {
        if let Some(close) = close.filter(|_| frames.is_between_frames()) {
            to_client.write_all(&close.frame()).await?;
        }
        to_client.shutdown().await
    };
    let _ = timeout(FAREWELL, farewell).await;
}

/// Copies until `from` ends. `on_sent` is told of exactly the bytes that were written, even if this is dropped.
async fn pass(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    mut on_sent: impl FnMut(&[u8]),
) -> io::Result<()> {
    loop {
        let bytes = read_some(from).await?;
        if bytes.is_empty() {
            return Ok(());
        }
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let (sent, unsent) = match to.write(rest).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                length => rest.split_at(length),
            };
            on_sent(sent);
            rest = unsent;
        }
        to.flush().await?;
    }
}

/// Reads through the stack, so that nothing is allocated until there are bytes.
async fn read_some(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    poll_fn(|context| {
        let mut space = [MaybeUninit::uninit(); 32 * 1024];
        let mut buffer = ReadBuf::uninit(&mut space);
        Pin::new(&mut *from).poll_read(context, &mut buffer).map_ok(|()| buffer.filled().to_vec())
    })
    .await
}
