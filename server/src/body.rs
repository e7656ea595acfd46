//! The bodies that the server sends, in either direction. One that is passed on is never collected,
//! and one that was cut or has stalled ends in an error, so that it can't look complete.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use edge_session::header::Headers;
use http::{HeaderMap, HeaderName};
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use crate::client::Busy;
use crate::trailers;

/// A body on its way out.
#[derive(Default)]
pub struct Body {
    own: Bytes,
    passed: Option<Passed>,
    /// Keeps the client's connection from counting as idle until the body has gone.
    _busy: Option<Busy>,
}

struct Passed {
    source: Incoming,
    trailers: Vec<HeaderName>,
    patience: Duration,
    /// Made at the first wait, since most bodies arrive with their head.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    failure: Option<io::Error>,
}

type Piece = Option<io::Result<Frame<Bytes>>>;

impl Body {
    /// Passes `source` on behind `head`, waiting at most `patience` for each piece.
    pub fn passing(source: Incoming, head: &HeaderMap, patience: Duration) -> Self {
        let trailers = trailers::announced(head);
        let passed = Passed { source, trailers, patience, timer: None, is_waiting: false, failure: None };
        Self { passed: Some(passed), ..Self::default() }
    }

    /// Holds `busy` for as long as the body lasts.
    pub fn holding(self, busy: Busy) -> Self {
        Self { _busy: Some(busy), ..self }
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self { own: bytes.into(), passed: None, _busy: None }
    }
}

impl Passed {
    fn poll_piece(&mut self, context: &mut Context) -> Poll<Piece> {
        let Poll::Ready(piece) = hyper::body::Body::poll_frame(Pin::new(&mut self.source), context) else {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(self.patience)));
            if !std::mem::replace(&mut self.is_waiting, true) {
                timer.as_mut().reset(Instant::now() + self.patience);
            }
            return timer.as_mut().poll(context).map(|()| Some(Err(io::ErrorKind::TimedOut.into())));
        };
        self.is_waiting = false;
        let mut piece = piece.map(|piece| piece.map_err(io::Error::other));
        if let Some(Ok(frame)) = &mut piece
            && let Some(trailers) = frame.trailers_mut()
        {
            trailers.remove_where(|name| !self.trailers.iter().any(|announced| announced == name));
        }
        Poll::Ready(piece)
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Piece> {
        let Some(passed) = &mut self.passed else {
            let bytes = std::mem::take(&mut self.own);
            return Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))));
        };
        if let Some(failure) = passed.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        match ready!(passed.poll_piece(context)) {
            // hyper drops what it has not yet written when a body fails, so it gets one turn to write.
            Some(Err(failure)) => {
                passed.failure = Some(failure);
                context.waker().wake_by_ref();
                Poll::Pending
            }
            piece => Poll::Ready(piece),
        }
    }

    fn is_end_stream(&self) -> bool {
        let has_ended = |passed: &Passed| passed.failure.is_none() && passed.source.is_end_stream();
        self.passed.as_ref().map_or(self.own.is_empty(), has_ended)
    }

    fn size_hint(&self) -> SizeHint {
        self.passed.as_ref().map_or(SizeHint::with_exact(self.own.len() as u64), |passed| passed.source.size_hint())
    }
}
