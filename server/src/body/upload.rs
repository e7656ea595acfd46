//! A client's body, under HTTP/1 or HTTP/2. It reports when the server is waiting for it, and when it moves.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::mpsc::Sender;
use tokio::time::Instant;

use super::Piece;
use crate::places::{Flow, Pace};

/// A request's body.
pub struct Upload {
    source: Source,
    pace: Arc<Pace>,
    progress: Option<Rc<Cell<UploadProgress>>>,
}

enum Source {
    Http1(Incoming),
    Http2 { stream: RecvStream, length: Option<u64>, is_empty: bool, is_wanted: bool, demand: Sender<Demand> },
}

/// What an HTTP/2 stream is told of its request's body. The channel closes when the body is dropped.
#[derive(PartialEq)]
pub enum Demand {
    /// It is read for the first time.
    Begun,
    /// It is dropped before the client has sent all of it.
    GivenUp,
}

/// How far an upload has got.
#[derive(Clone, Copy)]
pub struct UploadProgress {
    /// When the origin's connection last took a piece, or the end.
    pub moved_at: Instant,
    /// The client is late with the next piece, or has broken the body.
    pub is_clients_turn: bool,
}

impl Upload {
    /// hyper sends `100 Continue` by itself when the body is first wanted.
    pub fn http1(body: Incoming, pace: Arc<Pace>) -> Self {
        Self { source: Source::Http1(body), pace, progress: None }
    }

    /// `demand` needs room for two messages.
    pub fn http2(stream: RecvStream, length: Option<u64>, demand: Sender<Demand>, pace: Arc<Pace>) -> Self {
        let is_empty = stream.is_end_stream();
        Self { source: Source::Http2 { stream, length, is_empty, is_wanted: false, demand }, pace, progress: None }
    }

    /// A cell that this keeps up to date.
    pub fn progress(&mut self) -> Rc<Cell<UploadProgress>> {
        let start = UploadProgress { moved_at: Instant::now(), is_clients_turn: false };
        Rc::clone(self.progress.insert(Rc::new(start.into())))
    }
}

impl Source {
    fn poll_piece(&mut self, context: &mut Context) -> Poll<Piece> {
        let (stream, is_wanted, demand) = match self {
            Self::Http1(body) => return Pin::new(body).poll_frame(context).map_err(io::Error::other),
            Self::Http2 { stream, is_wanted, demand, .. } => (stream, is_wanted, demand),
        };
        if !std::mem::replace(is_wanted, true) {
            let _ = demand.try_send(Demand::Begun);
        }
        let piece = match ready!(stream.poll_data(context)) {
            Some(Ok(data)) => Some(stream.flow_control().release_capacity(data.len()).map(|()| Frame::data(data))),
            Some(Err(error)) => Some(Err(error)),
            None => ready!(stream.poll_trailers(context)).transpose().map(|trailers| trailers.map(Frame::trailers)),
        };
        Poll::Ready(piece).map_err(io::Error::other)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Self::Http2 { stream, demand, is_empty: false, .. } = self
            && !stream.is_end_stream()
        {
            let _ = demand.try_send(Demand::GivenUp);
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Piece> {
        let piece = self.source.poll_piece(context);
        let moved = match &piece {
            Poll::Pending | Poll::Ready(Some(Err(_))) => None,
            Poll::Ready(Some(Ok(frame))) => Some(frame.data_ref().map_or(0, Bytes::len)),
            Poll::Ready(None) => Some(0),
        };
        match moved {
            Some(bytes) => self.pace.advance(Flow::Upload, bytes),
            None => self.pace.block(Flow::Upload),
        }
        if let Some(progress) = &self.progress {
            let moved_at = if moved.is_some() { Instant::now() } else { progress.get().moved_at };
            progress.set(UploadProgress { moved_at, is_clients_turn: moved.is_none() });
        }
        piece
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Http1(body) => body.is_end_stream(),
            Source::Http2 { is_empty, .. } => *is_empty,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Http1(body) => body.size_hint(),
            Source::Http2 { length, .. } => length.map(SizeHint::with_exact).unwrap_or_default(),
        }
    }
}
