//! Tells since when a connection or a request has been keeping its places waiting.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

/// Microseconds since the first look at the clock.
pub(super) type Tick = u64;

/// A client keeps pace by moving this many bytes in each `GRACE`, so a trickle counts as a stall.
const STEP_BYTES: usize = 1024;
const GRACE: Tick = 1_000_000;

pub(super) fn now() -> Tick {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as Tick
}

/// The ways in which the server may have to wait for a client's bytes to move.
#[derive(Clone, Copy)]
pub enum Flow {
    /// The request's body.
    Upload,
    /// The window of an HTTP/2 stream.
    Window,
    /// What is written to the socket.
    Socket,
}

/// Its holder reports to it, and [`super::Places`] reads it from any thread.
pub struct Pace {
    waits: Mutex<Waits>,
    stalled_from: AtomicU64,
}

#[derive(Default)]
struct Waits {
    /// Set while no origin is at work for it.
    resting_from: Option<Tick>,
    left_at: Option<Tick>,
    flows: [Progress; 3],
}

#[derive(Default)]
struct Progress {
    is_blocked: bool,
    /// When it falls behind, unless `bytes` has made up a step by then.
    due: Option<Tick>,
    bytes: usize,
}

impl Pace {
    /// One that is resting.
    pub fn new() -> Self {
        let pace = Self { waits: Mutex::default(), stalled_from: Tick::MAX.into() };
        pace.rest();
        pace
    }

    /// Begins a time in which no origin works for it: between requests, or while a request is still in the edge.
    pub fn rest(&self) {
        self.update(|waits| {
            (waits.resting_from, waits.left_at) = (Some(now() + GRACE), None);
            waits.flows[Flow::Upload as usize] = Progress::default();
            waits.flows[Flow::Window as usize] = Progress::default();
        });
    }

    /// An origin has the request, and may take its time.
    pub fn work(&self) {
        self.update(|waits| waits.resting_from = None);
    }

    /// The client has gone, or has said that it will send no more.
    pub fn leave(&self) {
        self.update(|waits| waits.left_at = waits.left_at.or_else(|| Some(now())));
    }

    /// The server has to wait for the client.
    pub fn block(&self, flow: Flow) {
        self.update(|waits| {
            let progress = &mut waits.flows[flow as usize];
            if progress.bytes >= STEP_BYTES {
                (progress.due, progress.bytes) = (Some(now() + GRACE), 0);
            }
            (progress.is_blocked, progress.due) = (true, progress.due.or_else(|| Some(now())));
        });
    }

    /// The wait is over, and so many bytes have moved.
    pub fn advance(&self, flow: Flow, bytes: usize) {
        self.update(|waits| {
            let progress = &mut waits.flows[flow as usize];
            (progress.is_blocked, progress.bytes) = (false, progress.bytes.saturating_add(bytes));
        });
    }

    /// The time from which it counts as stalled, which may lie ahead.
    pub(super) fn stalled_from(&self) -> Tick {
        self.stalled_from.load(Ordering::Relaxed)
    }

    fn update(&self, change: impl FnOnce(&mut Waits)) {
        let mut waits = self.waits.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut waits);
        let blocked = waits.flows.iter().filter(|progress| progress.is_blocked).map(|progress| progress.due);
        let earliest = blocked.chain([waits.resting_from, waits.left_at]).flatten().min();
        self.stalled_from.store(earliest.unwrap_or(Tick::MAX), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_is_a_stall_and_a_step_earns_a_grace() {
        let pace = Pace::new();
        pace.work();
        assert_eq!(pace.stalled_from(), Tick::MAX);
        pace.block(Flow::Upload);
        let stalled = pace.stalled_from();
        assert!(stalled <= now());
        for _ in 1..STEP_BYTES {
            pace.advance(Flow::Upload, 1);
            assert_eq!(pace.stalled_from(), Tick::MAX);
            pace.block(Flow::Upload);
            assert_eq!(pace.stalled_from(), stalled);
        }
        pace.advance(Flow::Upload, 1);
        pace.block(Flow::Upload);
        assert!(pace.stalled_from() >= stalled + GRACE);
    }
}
