//! Runs sweeps and webhook deliveries, each at its own pace.

use std::cell::Cell;

use futures::future::join;

use super::{sweep, webhook};
use crate::host::Host;
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};

/// How often to look for work that should not wait for the next sweep.
const LOOK_FOR_URGENT_WORK: Millis = 2 * SECOND;
const MOMENT: Millis = 50;

/// Works until the time `end`. Failures are logged and tried again. False if the settings ask for neither.
pub async fn run_schedule<H: Host>(store: &Store<H>, end: Millis) -> bool {
    let events = &store.config.events;
    let next_sweep = Cell::new(0);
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
    Ok(store.revocations().are_pending().await? || store.upkeep().has_many_due().await?)
}

/// Work that says it is unfinished goes on after only a moment, since it may be waiting for another's lease.
async fn repeat<H: Host>(pause: Option<Millis>, end: Millis, work: impl AsyncFn() -> Result<bool, Error>) {
    while let Some(pause) = pause
        && time::now() < end
    {
        let next = time::now() + pause;
        let finished = work().await.inspect_err(Error::log).unwrap_or(true);
        H::sleep(if finished { (next - time::now()).max(1) } else { MOMENT }).await;
    }
}
