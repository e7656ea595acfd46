//! Timers and background work, which each host provides in its own way.

use std::pin::pin;

use futures::future::{Either, select};

use crate::time::Millis;

/// A host's scheduler. Nothing in the core is `Send`: a host runs one copy of it on each thread.
pub trait Runtime: 'static {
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
