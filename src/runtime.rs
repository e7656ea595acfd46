//! Timers and background work, which each host provides in its own way.

use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{Either, select};

use crate::time::Millis;
use crate::trace;

/// A host's scheduler. Nothing in the core is `Send`: a host runs one copy of it on each thread.
pub trait Runtime: 'static {
    /// Whether one request can wake another that waits for it. On Spin it can't.
    const WAKES_OTHER_REQUESTS: bool = false;

    /// Waits without holding up other requests.
    fn sleep(length: Millis) -> impl Future<Output = ()>;

    /// Runs work beside the current request, which does not wait for it.
    fn spawn(work: impl Future<Output = ()> + 'static);
}

/// Gives up on `work` after `limit`. What it had sent may still take effect.
pub async fn within<R: Runtime, T>(limit: Millis, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), pin!(R::sleep(limit))).await {
        Either::Left((value, _)) => Some(value),
        Either::Right(_) => None,
    }
}

/// Starts work that must run to its end, whether or not the caller waits for its result. A host that may stop an
/// instance with its response calls [`await_tasks`] before it responds.
pub fn spawn_task<R: Runtime, T: 'static>(work: impl Future<Output = T> + 'static) -> oneshot::Receiver<T> {
    let ((running, ended), (sender, result)) = (oneshot::channel::<()>(), oneshot::channel());
    trace::with(|trace| trace.tasks.borrow_mut().push(ended));
    R::spawn(trace::beside(async move {
        let _ = sender.send(work.await);
        drop(running);
    }));
    result
}

/// Waits for all that the current request has started with [`spawn_task`].
pub async fn await_tasks() {
    while let Some(ended) = trace::with(|trace| trace.tasks.borrow_mut().pop()).flatten() {
        let _ = ended.await;
    }
}
