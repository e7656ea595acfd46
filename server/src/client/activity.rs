//! Tells when a connection has had no request for too long, and holds its place under the limit.
//!
//! hyper's own timer for heads also runs between requests. Set short, it would close connections
//! just as a load balancer reuses them; set long, it would let a slow head hold one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::Version;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until};

use crate::limits::{HEAD_TIME, IDLE_TIME, STREAMS};

/// The state of one connection. Its place is free once the socket and its last request have both gone.
pub struct Activity {
    state: Mutex<State>,
    place: OwnedSemaphorePermit,
}

struct State {
    requests: usize,
    /// Counts only while there is no request.
    deadline: Instant,
    is_reading_head: bool,
    is_http2: bool,
}

/// A request in progress.
pub struct Busy {
    activity: Arc<Activity>,
    _place: Option<OwnedSemaphorePermit>,
}

impl Activity {
    /// For a new connection, whose time to send a head has begun.
    pub fn new(place: OwnedSemaphorePermit) -> Self {
        let state = State { requests: 0, deadline: Instant::now() + HEAD_TIME, is_reading_head: true, is_http2: false };
        Self { state: Mutex::new(state), place }
    }

    /// Each parallel HTTP/2 request takes a connection to its origin, and so needs a place of its
    /// own. None if there is no room.
    pub fn begin(self: &Arc<Self>, version: Version) -> Option<Busy> {
        let mut state = self.state();
        state.is_http2 = version == Version::HTTP_2;
        // A request runs on when its stream is reset, so HTTP/2's own limit does not bound them.
        if state.requests >= 2 * STREAMS as usize {
            return None;
        }
        let place = match state.is_http2 && state.requests > 0 {
            true => Some(Arc::clone(self.place.semaphore()).try_acquire_owned().ok()?),
            false => None,
        };
        (state.requests, state.is_reading_head) = (state.requests + 1, false);
        Some(Busy { activity: Arc::clone(self), _place: place })
    }

    /// Bytes that come between requests start a head, except under HTTP/2, which has other frames.
    pub fn on_read(&self) {
        let mut state = self.state();
        if state.requests == 0 && !state.is_reading_head && !state.is_http2 {
            (state.deadline, state.is_reading_head) = (Instant::now() + HEAD_TIME, true);
        }
    }

    /// A connection is not idle while a slow client is still taking the end of a response.
    pub fn on_write(&self) {
        let mut state = self.state();
        if state.requests == 0 && !state.is_reading_head {
            state.deadline = Instant::now() + IDLE_TIME;
        }
    }

    /// Waits until the connection is to be closed.
    pub async fn overdue(&self) {
        loop {
            let now = Instant::now();
            let deadline = Some(self.state()).filter(|state| state.requests == 0).map(|state| state.deadline);
            if deadline.is_some_and(|deadline| deadline <= now) {
                return;
            }
            // No deadline is ever set nearer than this, so none is missed.
            let next_look = now + HEAD_TIME;
            sleep_until(deadline.map_or(next_look, |deadline| deadline.min(next_look))).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.activity.state();
        (state.requests, state.deadline) = (state.requests - 1, Instant::now() + IDLE_TIME);
    }
}
