//! Whether the replica that `redis_read_url` names follows this primary.

use super::Status;
use crate::host::Host;
use crate::store::Store;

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
