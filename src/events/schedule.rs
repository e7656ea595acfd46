//! Runs sweeps and webhook deliveries, each at its own pace.

use futures::future::join;

use super::{sweep, webhook};
use crate::host::Host;
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};

const LOOK_FOR_DELIVERIES: Millis = SECOND / 2;

/// Works until the time `end`. Failures are logged and tried again. False if the settings ask for neither.
pub async fn run_schedule<H: Host>(store: &Store<H>, end: Millis) -> bool {
    let events = &store.config.events;
    let sweeps = repeat::<H>(events.sweep_interval, end, async || Ok(sweep(store).await?.finished));
    let pause = events.webhook.as_ref().map(|_| LOOK_FOR_DELIVERIES);
    let deliveries = repeat::<H>(pause, end, async || webhook::deliver(store).await.map(|_| true));
    join(sweeps, deliveries).await;
    events.sweep_interval.or(pause).is_some()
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
