//! The reaper's timer. The Redis trigger has none, so one message runs a shift of sweeps and
//! deliveries, and the shift ends by publishing the message for the next.
//!
//! An expiring key would not do: Redis finds one late among millions, and never with
//! notifications off. The manifest gives this channel a connection of its own, because Spin
//! handles the messages of one connection one at a time.

use super::Spin;
use crate::events;
use crate::runtime::Runtime;
use crate::store::Store;
use crate::time::{self, MINUTE, Millis, SECOND};

const SHIFT: Millis = 10 * MINUTE;
/// Messages pile up during a shift. Older ones than this are dropped: a newer one is behind them.
const FRESH_FOR: Millis = MINUTE;

/// The message is the time at which it was sent.
pub async fn run_shift(store: &Store<Spin>, message: &str) {
    let now = time::now();
    if message.parse().is_ok_and(|sent: Millis| sent < now - FRESH_FOR) {
        return;
    }
    if events::run_schedule(store, now + SHIFT.max(store.config.events.sweep_interval.unwrap_or(0))).await {
        while let Err(error) = store.upkeep().publish_tick().await {
            error.log();
            Spin::sleep(5 * SECOND).await;
        }
    }
}
