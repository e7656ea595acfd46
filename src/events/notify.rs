//! Turns on the key events that the reaper and Spring listen for. A refusal is only a warning.

use crate::host::Host;
use crate::redis::Error;
use crate::store::Store;
use crate::{args, warn_once};

const SETTING: &str = "notify-keyspace-events";

/// The flags with `Egx` added. `A` stands for `g` and `x` among others.
pub fn with_key_events(flags: &str) -> String {
    let needed = if flags.contains('A') { "E" } else { "Egx" };
    flags.chars().chain(needed.chars().filter(|flag| !flags.contains(*flag))).collect()
}

pub async fn flags_of<H: Host>(store: &Store<H>, node: &str) -> Result<String, Error> {
    let reply = store.redis.call_node(node, "CONFIG", &args!["GET", SETTING]).await?;
    Ok(reply.get(1).map(|flags| flags.text().to_owned()).unwrap_or_default())
}

/// Each sweep does this, because Redis forgets the setting when it restarts.
pub(super) async fn configure<H: Host>(store: &Store<H>) {
    let configure_all = async {
        for node in store.redis.masters().await? {
            let flags = flags_of(store, &node).await?;
            let wanted = with_key_events(&flags);
            if wanted != flags {
                store.redis.call_node(&node, "CONFIG", &args!["SET", SETTING, wanted]).await?;
            }
        }
        Ok::<_, Error>(())
    };
    if let Err(error @ Error::Refused(_)) = configure_all.await {
        let advice = "endings wait for the sweep; events.configure_redis = false stops this warning";
        warn_once!("notifications-off", format_args!("{error}: {advice}"));
    }
}
