//! The bodies that the server sends, in either direction. One that is passed on is never collected,
//! and one that was cut or has stalled ends in an error, so that it can't look complete.

mod upload;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use edge_session::header::Headers;
use edge_session::message::{Reply, With};
use futures::future::LocalBoxFuture;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, Response};
use http_body_util::Either;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

pub use self::upload::{Demand, Upload};
use crate::trailers;

/// A body on its way out.
#[derive(Default)]
pub struct Body {
    own: Bytes,
    passed: Option<Passed>,
}

struct Passed {
    source: Either<Upload, Incoming>,
    trailers: Vec<HeaderName>,
    timeout: Duration,
    /// Made at the first wait, since most bodies arrive with their head.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    failure: Option<io::Error>,
    cut: Option<LocalBoxFuture<'static, ()>>,
}

type Piece = Option<io::Result<Frame<Bytes>>>;

impl Body {
    /// Passes a client's body on behind `head`, waiting at most `timeout` for each piece.
    pub fn from_client(source: Upload, head: &HeaderMap, timeout: Duration) -> Self {
        Self::passing(Either::Left(source), head, timeout)
    }

    /// As [`Self::from_client`], for a response.
    pub fn from_origin(source: Incoming, head: &HeaderMap, timeout: Duration) -> Self {
        Self::passing(Either::Right(source), head, timeout)
    }

    fn passing(source: Either<Upload, Incoming>, head: &HeaderMap, timeout: Duration) -> Self {
        let trailers = trailers::announced(head);
        let passed = Passed { source, trailers, timeout, timer: None, is_waiting: false, failure: None, cut: None };
        Self { passed: Some(passed), ..Self::default() }
    }

    /// Cuts a body that is being passed on when `cut` completes.
    pub fn cut_at(&mut self, cut: impl Future<Output = ()> + 'static) {
        if let Some(passed) = &mut self.passed {
            passed.cut = Some(Box::pin(cut));
        }
    }

    /// Its route's `body_timeout`, if it is being passed on.
    pub fn timeout(&self) -> Option<Duration> {
        self.passed.as_ref().map(|passed| passed.timeout)
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self { own: bytes.into(), passed: None }
    }
}

/// One of the edge's own replies, as a connection takes it.
pub fn own(reply: Reply, is_head: bool) -> Response<Body> {
    match reply.body().len() {
        length @ 1.. if is_head => reply.with(CONTENT_LENGTH, length.to_string()).map(|_| Body::default()),
        _ => reply.map(Body::from),
    }
}

impl Passed {
    fn poll_piece(&mut self, context: &mut Context) -> Poll<Piece> {
        if self.cut.take_if(|cut| cut.as_mut().poll(context).is_ready()).is_some() {
            return Poll::Ready(Some(Err(io::ErrorKind::ConnectionAborted.into())));
        }
        let Poll::Ready(piece) = hyper::body::Body::poll_frame(Pin::new(&mut self.source), context) else {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(self.timeout)));
            if !std::mem::replace(&mut self.is_waiting, true) {
                timer.as_mut().reset(Instant::now() + self.timeout);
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
