//! What is known of the request that is being worked on, so that each log line can name it.
//!
//! Requests share a thread, so a request's trace is the current one only while its future is polled.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;

thread_local!(static CURRENT: RefCell<Option<Shared>> = const { RefCell::new(None) });

/// A trace, as a request and those who log for it hold it.
pub type Shared = Rc<RefCell<Trace>>;

/// Nothing here is secret.
#[derive(Clone, Default)]
pub struct Trace {
    /// The value of `X-Request-Id`.
    pub id: String,
    pub route: Option<Arc<str>>,
    pub origin: Option<Arc<str>>,
    pub handle: Option<String>,
    /// The session's user, or the caller whom a bearer token names.
    pub user: Option<String>,
    /// The name of the operator's token that the request has shown.
    pub operator: Option<Rc<str>>,
    /// Runs from when the request is sent on until its response's head has come.
    pub at_origin: Stopwatch,
    pub at_redis: Stopwatch,
    /// Where the session came from, if there is a replica to choose.
    pub read_from: Option<&'static str>,
    /// The age of the replica's heartbeat, in milliseconds, if the request saw one that counts.
    pub replica_lag: Option<i64>,
    /// The host's span for the request, if it exports traces.
    pub span: Option<Rc<dyn Span>>,
    /// Each closes when a task that must not be lost has ended.
    pub tasks: Rc<RefCell<Vec<oneshot::Receiver<()>>>>,
}

/// A request's part in a distributed trace. Only its host knows more of it.
pub trait Span: Any {
    /// The trace's id in hex, by which a line of the log leads to it.
    fn trace_id(&self) -> &str;

    /// Starts the span of a call to Redis, unless the request is not sampled.
    fn begin_redis_call(&self, command: &str) -> Option<Box<dyn CallSpan>>;
}

/// The span of a call that a request makes.
pub trait CallSpan {
    /// Ends it, with the word for the call's failure if it failed.
    fn end(self: Box<Self>, failure: Option<&'static str>);
}

/// The time in which at least one of several waits went on.
#[derive(Clone, Default)]
pub struct Stopwatch {
    waits: usize,
    since: Option<Instant>,
    total: Duration,
}

impl Stopwatch {
    /// A wait begins.
    pub fn start(&mut self) {
        if self.waits == 0 {
            self.since = Some(Instant::now());
        }
        self.waits += 1;
    }

    /// A wait ends, if one had begun.
    pub fn stop(&mut self) {
        if self.waits == 1 {
            self.total += self.since.map(|since| since.elapsed()).unwrap_or_default();
        }
        self.waits = self.waits.saturating_sub(1);
    }

    /// None if there has been no wait.
    pub fn total(&self) -> Option<Duration> {
        self.since.map(|_| self.total)
    }
}

/// Reads or changes the current trace. None outside a request, as in a sweep.
pub fn with<T>(visit: impl FnOnce(&mut Trace) -> T) -> Option<T> {
    CURRENT.with_borrow(|current| Some(visit(&mut *current.as_ref()?.try_borrow_mut().ok()?)))
}

/// Runs `work` with that trace as the current one.
pub async fn within<F: Future>(trace: &Shared, mut work: Pin<&mut F>) -> F::Output {
    /// Puts the outer trace back, also after a panic.
    struct Outer(Option<Shared>);
    impl Drop for Outer {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    poll_fn(|context| {
        let _outer = Outer(CURRENT.replace(Some(Rc::clone(trace))));
        work.as_mut().poll(context)
    })
    .await
}

/// For work that the current request starts and does not wait for. Its waits are not the request's.
pub fn beside<F: Future>(work: F) -> impl Future<Output = F::Output> + use<F> {
    let copy = Rc::new(RefCell::new(with(|trace| trace.clone()).unwrap_or_default()));
    async move { within(&copy, pin!(work)).await }
}
