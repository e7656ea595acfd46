//! Threads' schedulers. Each thread has a runtime of its own, and a task never leaves its thread.

use std::io;
use std::time::Duration;

use edge_session::time::Millis;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::task::{JoinHandle, spawn_local};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

thread_local! {
    /// The work that a drain waits for: connections, requests, tunnels, and the core's touches.
    static WORK: TaskTracker = TaskTracker::new();
}

/// A runtime for the current thread.
pub fn runtime() -> io::Result<LocalRuntime> {
    // The further threads look up host names, and read files for a reload.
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

/// Runs endless work that no drain waits for, until this is dropped. It starts again if it panics.
pub async fn keep_running<F: Future<Output = ()> + 'static>(start: impl Fn() -> F) {
    while AbortOnDropHandle::new(spawn_local(start())).await.is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// One of the core's lengths of time.
pub fn duration(length: Millis) -> Duration {
    Duration::from_millis(length.max(0).unsigned_abs())
}
