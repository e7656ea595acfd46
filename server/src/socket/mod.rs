//! WebSockets. Bytes pass unchanged in both directions, until one of these:
//!
//! - Either side closes.
//! - The session of the handshake ends, or its login changes. The client gets close code 1008.
//! - The server stops. The client gets 1001.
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

use edge_session::proxy::Watch;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, split};
use tokio::time::timeout;

use self::frames::{Close, Frames};
pub use self::watches::{Watches, review_forever};
use crate::metrics::OpenSocket;
use crate::worker::Worker;

/// For the last bytes to reach a client whose socket is closing.
const FAREWELL: Duration = Duration::from_secs(2);

/// Joins the two ends once the handshake's response has gone out.
pub async fn carry(worker: Rc<Worker>, client: OnUpgrade, origin: OnUpgrade, watch: Option<Watch>) {
    let Ok((client, origin)) = tokio::try_join!(client, origin) else {
        return;
    };
    let _open = OpenSocket::count();
    let (mut from_client, mut to_client) = split(TokioIo::new(client));
    let (mut from_origin, mut to_origin) = split(TokioIo::new(origin));
    let mut frames = Frames::default();
    let upstream = async {
        let _ = pass(&mut from_client, &mut to_origin, |_| ()).await;
        // The origin may still be answering the client's last frame.
        let _ = timeout(FAREWELL, to_origin.shutdown()).await;
        tokio::time::sleep(FAREWELL).await;
    };
    let close = tokio::select! {
        () = worker.watches.ended(watch) => Some(Close::SessionEnded),
        () = worker.closing.cancelled() => Some(Close::Stopping),
        _ = pass(&mut from_origin, &mut to_client, |sent| frames.advance(sent)) => None,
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
