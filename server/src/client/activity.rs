//! The state of one connection: its requests, its place under the limit, and when it has been quiet for too long.
//!
//! hyper's own timer for heads also runs between requests. Set short, it would close connections
//! just as a load balancer reuses them; set long, it would let a slow head hold one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::limits::{HALF_CLOSED_TIME, HEAD_TIME, STALL_TIME, STREAMS};
use crate::places::{Claim, Flow, Pace, Place};

/// Its place is free once the socket and its last request have both gone.
pub struct Activity {
    state: Mutex<State>,
    claim: Claim,
    place: Place,
}

struct State {
    requests: usize,
    /// One of the requests runs on the connection's own place.
    is_place_in_use: bool,
    /// Counts only while there is no request.
    deadline: Instant,
    idle_timeout: Duration,
    is_reading_head: bool,
    is_http2: bool,
    /// Under HTTP/1, a response's head has been given to the connection, and its body has not ended.
    is_responding: bool,
    is_write_blocked: bool,
    writes: u64,
}

/// A request in progress, or a WebSocket.
pub struct Busy {
    activity: Arc<Activity>,
    /// For an HTTP/2 request that runs beside another.
    own: Option<(Arc<Pace>, Place)>,
}

impl Activity {
    /// For a new connection, whose time to send a head has begun.
    pub fn new(claim: Claim, place: Place, idle_timeout: Duration) -> Self {
        let state = State {
            requests: 0,
            is_place_in_use: false,
            deadline: Instant::now() + HEAD_TIME,
            idle_timeout,
            is_reading_head: true,
            is_http2: false,
            is_responding: false,
            is_write_blocked: false,
            writes: 0,
        };
        Self { state: Mutex::new(state), claim, place }
    }

    /// From now on the connection carries frames that belong to no request.
    pub fn use_http2(&self) {
        self.state().is_http2 = true;
    }

    /// From now on it is overdue after this long with no request.
    pub fn set_idle_timeout(&self, timeout: Duration) {
        let mut state = self.state();
        (state.idle_timeout, state.deadline) = (timeout, Instant::now() + timeout);
    }

    /// Each parallel HTTP/2 request takes a connection to its origin, and so needs a place of its
    /// own. None if there is no room.
    pub fn begin(self: &Arc<Self>) -> Option<Busy> {
        let mut state = self.state();
        // A request runs on when its stream is reset, so HTTP/2's own limit does not bound them.
        if state.requests >= 2 * STREAMS as usize {
            return None;
        }
        let own = if state.is_http2 && state.is_place_in_use {
            let pace = Arc::new(Pace::new());
            let place = self.place.places().take(Claim { pace: Arc::clone(&pace), ..self.claim.clone() })?;
            Some((pace, place))
        } else {
            state.is_place_in_use = true;
            self.claim.pace.rest();
            None
        };
        (state.requests, state.is_reading_head) = (state.requests + 1, false);
        Some(Busy { activity: Arc::clone(self), own })
    }

    /// Bytes that come between requests start a head, except under HTTP/2, which has other frames.
    pub fn on_read(&self) {
        let mut state = self.state();
        if state.requests == 0 && !state.is_reading_head && !state.is_http2 {
            (state.deadline, state.is_reading_head) = (Instant::now() + HEAD_TIME, true);
        }
    }

    /// The client is not taking bytes as fast as they come.
    pub fn on_blocked_write(&self) {
        self.state().is_write_blocked = true;
        self.claim.pace.block(Flow::Socket);
    }

    /// A connection is not idle while a slow client is still taking the end of a response. A write that did not have
    /// to wait, such as the answer to a ping, is no sign of that.
    pub fn on_write(&self, bytes: usize) {
        let mut state = self.state();
        state.writes += 1;
        if std::mem::take(&mut state.is_write_blocked) && state.requests == 0 && !state.is_reading_head {
            state.deadline = Instant::now() + state.idle_timeout;
        }
        self.claim.pace.advance(Flow::Socket, bytes);
    }

    /// Waits until the connection has had no request for too long.
    pub async fn overdue(&self) {
        loop {
            let now = Instant::now();
            let deadline = Some(self.state()).filter(|state| state.requests == 0).map(|state| {
                // The end of a response is still on its way, however short `--keep-alive` is.
                state.deadline + if state.is_write_blocked { STALL_TIME } else { Duration::ZERO }
            });
            if deadline.is_some_and(|deadline| deadline <= now) {
                return;
            }
            // No deadline is ever set nearer than this, so none is missed.
            let next_look = now + HEAD_TIME.min(self.state().idle_timeout);
            sleep_until(deadline.map_or(next_look, |deadline| deadline.min(next_look))).await;
        }
    }

    /// Waits until a newcomer has been given the connection's place.
    pub async fn evicted(&self) {
        self.place.evicted().await;
    }

    /// For an HTTP/1 client that has closed its sending half. It may still be reading, or may have left, and only a
    /// write would tell. So it gets its answer, and this waits until the body of that has fallen silent.
    pub async fn abandoned(&self) {
        let mut last_look = None;
        loop {
            self.claim.pace.leave();
            let look = Some(self.state()).filter(|state| state.is_responding && !state.is_write_blocked);
            let look = look.map(|state| state.writes);
            if look.is_some() && look == last_look {
                return;
            }
            last_look = look;
            sleep(HALF_CLOSED_TIME).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Busy {
    /// Whether the request is keeping its places waiting.
    pub fn pace(&self) -> &Arc<Pace> {
        self.own.as_ref().map_or(&self.activity.claim.pace, |(pace, _)| pace)
    }

    /// Waits until a newcomer has been given the request's place among the connections.
    pub async fn evicted(&self) {
        self.own.as_ref().map_or(&self.activity.place, |(_, place)| place).evicted().await;
    }

    pub(super) fn respond(&self) {
        self.activity.state().is_responding = true;
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let claim = &self.activity.claim;
        let mut state = self.activity.state();
        (state.requests, state.deadline) = (state.requests - 1, Instant::now() + state.idle_timeout);
        state.is_responding = false;
        let frees_place = self.own.is_none();
        state.is_place_in_use &= !frees_place;
        if state.requests == 0 {
            claim.pace.rest();
        } else if frees_place {
            // The other requests answer for their own places, and need the connection.
            claim.pace.rest();
            claim.pace.work();
        }
    }
}
