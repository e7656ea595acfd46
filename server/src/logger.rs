//! Writes the log on a thread of its own, so that no request waits for whoever reads standard error.
//!
//! Lines that find the queue full, or can't be written, are dropped and counted.

use std::io::{self, Write, stderr};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use edge_session::log;

use crate::{limits, metrics};

/// How long the process waits at its end for the last lines to be taken.
const FLUSH_TIME: Duration = Duration::from_secs(1);
/// Further room that only the record of operators gets, so that no flood of other lines can push it out.
const AUDIT_BYTES: usize = 16 << 20;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), bytes: 0, dropped: 0 });
static HAS_LINES: Condvar = Condvar::new();
static IS_WRITTEN: Condvar = Condvar::new();

struct Queue {
    lines: Vec<String>,
    /// Of the lines that wait, and of those that are being written.
    bytes: usize,
    /// Since the log last told of it.
    dropped: u64,
}

impl Queue {
    fn count_dropped(&mut self, lines: u64) {
        self.dropped += lines;
        metrics::count_dropped_lines(lines);
    }
}

/// Waits a short time for the queue to empty when it is dropped.
pub struct Flush(());

/// Sends all further lines through the queue.
pub fn start() -> io::Result<Flush> {
    std::thread::Builder::new().name("log".into()).spawn(write_forever)?;
    log::redirect(enqueue);
    Ok(Flush(()))
}

impl Drop for Flush {
    fn drop(&mut self) {
        drop(IS_WRITTEN.wait_timeout_while(queue(), FLUSH_TIME, |queue| queue.bytes > 0));
    }
}

fn enqueue(line: String, is_audit: bool) {
    let mut queue = queue();
    if queue.bytes + line.len() > limits::LOG_BYTES + if is_audit { AUDIT_BYTES } else { 0 } {
        return queue.count_dropped(1);
    }
    if queue.bytes == 0 {
        HAS_LINES.notify_one();
    }
    queue.bytes += line.len();
    queue.lines.push(line);
}

fn write_forever() {
    loop {
        let waited = HAS_LINES.wait_while(queue(), |queue| queue.lines.is_empty());
        let lines = std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).lines);
        // One write for each line keeps it whole on a pipe that other processes share.
        let failed = lines.iter().filter(|line| stderr().write_all(line.as_bytes()).is_err()).count();
        let mut queue = queue();
        queue.bytes -= lines.iter().map(String::len).sum::<usize>();
        queue.count_dropped(failed as u64);
        let dropped = if failed == 0 { std::mem::take(&mut queue.dropped) } else { 0 };
        drop(queue);
        if dropped > 0 {
            let cause = "standard error did not take them in time";
            log::line("warn", "log-lines-dropped", [("cause", cause.into()), ("lines", dropped.into())]);
        }
        IS_WRITTEN.notify_all();
    }
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
