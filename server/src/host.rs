//! What the core needs from its host, on tokio. Each thread has a runtime of its own, and a task
//! never leaves its thread.

use std::io;
use std::time::Duration;

use edge_session::host::{Fetched, Host};
use edge_session::runtime::Runtime;
use edge_session::time::Millis;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::{metrics, origin};

thread_local! {
    /// The work that a drain waits for: connections, requests, tunnels, and the core's touches.
    static WORK: TaskTracker = TaskTracker::new();
}

/// The host of the core in this program.
pub struct Native;

impl Runtime for Native {
    async fn sleep(length: Millis) {
        tokio::time::sleep(duration(length)).await;
    }

    fn spawn(work: impl Future<Output = ()> + 'static) {
        spawn(work);
    }
}

impl Host for Native {
    async fn fetch(request: http::Request<Vec<u8>>, timeout: Millis, body_limit: Option<usize>) -> Fetched {
        origin::fetch(request, duration(timeout), body_limit).await
    }

    fn metrics() -> String {
        metrics::text()
    }
}

/// A runtime for the current thread.
pub fn runtime() -> io::Result<LocalRuntime> {
    // The further threads look up host names.
    Builder::new_current_thread().enable_all().max_blocking_threads(16).build_local(LocalOptions::default())
}

/// Runs work to its end, whether or not the caller waits. A panic ends only this work.
pub fn spawn<T: 'static>(work: impl Future<Output = T> + 'static) -> JoinHandle<T> {
    WORK.with(|tracker| tracker.spawn_local(work))
}

/// Waits until all that [`spawn`] started on this thread has ended.
pub async fn work_done() {
    let tracker = WORK.with(TaskTracker::clone);
    tracker.close();
    tracker.wait().await;
}

/// Runs endless work that no drain waits for, and starts it again if it panics.
pub async fn keep_running<F: Future<Output = ()> + 'static>(start: impl Fn() -> F) {
    while tokio::task::spawn_local(start()).await.is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// One of the core's lengths of time.
pub fn duration(length: Millis) -> Duration {
    Duration::from_millis(length.max(0).unsigned_abs())
}
