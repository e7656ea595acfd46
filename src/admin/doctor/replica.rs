//! Whether the replicas follow this primary: the one that `redis_read_url` names, and those that Sentinel may promote.

use super::Status;
use crate::host::Host;
use crate::store::{self, Store};

/// None if there is no replica. One that fails costs only time, so the worst finding is a warning.
pub(super) async fn examine<H: Host>(store: &Store<H>) -> Option<(Status, String)> {
    let node = &store.config.store.read_url.as_ref()?.node;
    let effect = "so every read goes to the primary";
    Some(match store.replica().time_to_follow().await {
        Ok(Some(delay)) => (Status::Ok, format!("{node} follows the primary: it showed a write after {delay} ms")),
        Ok(None) => (
            Status::Warning,
            format!(
                "{node} did not show a write to the primary within store.max_staleness, {effect}: \
                it is behind, cut off, or no replica of redis_url"
            ),
        ),
        Err(error) => (Status::Warning, format!("{node} could not be checked, {effect}: {error}")),
    })
}

/// None unless Sentinel may promote a replica that is behind.
pub(super) async fn examine_failover<H: Host>(store: &Store<H>) -> Result<Option<(Status, String)>, store::Error> {
    let found = "a replica that Sentinel may promote is resynchronizing or cut off, so logouts get 503. \
        That is normal for some seconds after a failover. If it lasts, mend its link or give it replica-priority 0";
    match store.servers().confirm_replicated(store.servers().starting_master().await?).await {
        Err(store::Error::Unreplicated) => Ok(Some((Status::Error, found.into()))),
        outcome => outcome.map(|()| None),
    }
}
