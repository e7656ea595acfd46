//! Runs sweeps and webhook deliveries, each at its own pace.

use std::cell::Cell;

use futures::future::join;

use super::{sweep, webhook};
use crate::host::Host;
use crate::layout::ledger::queries::Schedule;
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};

/// How often to look for work that should not wait for the next sweep.
const LOOK_FOR_URGENT_WORK: Millis = 2 * SECOND;

/// Works until the time `end`. Failures are logged and tried again. False if the settings ask for neither.
pub async fn run_schedule<H: Host>(store: &Store<H>, end: Millis) -> bool {
    let (events, next_sweep) = (&store.config.events, Cell::new(0));
    let interval = events.sweep_interval.unwrap_or_default();
    let look = events.sweep_interval.map(|interval| interval.min(LOOK_FOR_URGENT_WORK));
    let sweeps = repeat::<H>(look, end, async || {
        let now = time::now();
        if interval > LOOK_FOR_URGENT_WORK && now < next_sweep.get() && !has_urgent_work(store).await? {
            return Ok(true);
        }
        let finished = sweep(store).await?.finished;
        next_sweep.set(if finished { now + interval } else { now });
        Ok(finished)
    });
    let pause = events.webhook.as_ref().map(|_| webhook::LOOK_EVERY);
    let deliveries = repeat::<H>(pause, end, async || webhook::deliver_until(store, end).await.map(|_| true));
    join(sweeps, deliveries).await;
    look.or(pause).is_some()
}

/// Whether a logout is unfinished, or more sessions have expired at once than key events cope with.
async fn has_urgent_work<H: Host>(store: &Store<H>) -> Result<bool, Error> {
    for orders in [Schedule::Revocations, Schedule::Backlog] {
        if !store.scheduled(orders, Millis::MAX, 0, 1).await?.is_empty() {
            return Ok(true);
        }
    }
    let crowd = store.config.events.sweep_batch;
    Ok(!store.shards_with_work(Schedule::Due, time::now(), crowd).await?.is_empty())
}

/// Work that says it is unfinished goes on with no pause.
async fn repeat<H: Host>(pause: Option<Millis>, end: Millis, work: impl AsyncFn() -> Result<bool, Error>) {
    while let Some(pause) = pause
        && time::now() < end
    {
        let next = time::now() + pause;
        if work().await.inspect_err(Error::log).unwrap_or(true) {
            H::sleep((next - time::now()).max(1)).await;
        }
    }
}
