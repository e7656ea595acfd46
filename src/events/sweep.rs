//! One sweep, within `events.sweep_budget`. Any number may run at once.

use crate::host::Host;
use crate::store::{Error, Progress, Store};
use crate::{redis, time, warn_once};

/// Carries unfinished revocations on, and ends the sessions that are due.
pub async fn sweep<H: Host>(store: &Store<H>) -> Result<Progress, Error> {
    if store.config.events.configure_redis {
        turn_on_key_events(store).await;
    }
    let started = time::now();
    let budget = store.config.events.sweep_budget;
    // A logout that someone waits for comes first, but leaves time for the rest.
    let revoked = store.revocations().carry_on(started + budget / 2).await;
    let expired = store.upkeep().sweep(started, started + budget).await?;
    let revoked = revoked?;
    Ok(Progress { ended: revoked.ended + expired.ended, finished: revoked.finished && expired.finished })
}

/// Each sweep does this, because Redis forgets the setting when it restarts. A refusal is only a warning.
async fn turn_on_key_events<H: Host>(store: &Store<H>) {
    let on_every_master = async {
        for node in store.servers().masters().await? {
            store.servers().turn_on_key_events(&node).await?;
        }
        Ok::<_, redis::Error>(())
    };
    if let Err(error @ redis::Error::Refused(_)) = on_every_master.await {
        let advice = "endings wait for the sweep; events.configure_redis = false stops this warning";
        warn_once!("notifications-off", format_args!("{error}: {advice}"));
    }
}
