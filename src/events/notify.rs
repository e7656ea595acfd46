//! Turns on the key events that the reaper and Spring listen for. A refusal is only a warning.

use crate::host::Host;
use crate::redis::Error;
use crate::store::Store;
use crate::warn_once;

/// The flags with `Egx` added. `A` stands for `g` and `x` among others.
pub fn with_key_events(flags: &str) -> String {
    let needed = if flags.contains('A') { "E" } else { "Egx" };
    flags.chars().chain(needed.chars().filter(|flag| !flags.contains(*flag))).collect()
}

/// Each sweep does this, because Redis forgets the setting when it restarts.
pub(super) async fn configure<H: Host>(store: &Store<H>) {
    let configure_all = async {
        for node in store.masters().await? {
            let flags = store.key_event_flags(&node).await?;
            let wanted = with_key_events(&flags);
            if wanted != flags {
                store.set_key_event_flags(&node, &wanted).await?;
            }
        }
        Ok::<_, Error>(())
    };
    if let Err(error @ Error::Refused(_)) = configure_all.await {
        let advice = "endings wait for the sweep; events.configure_redis = false stops this warning";
        warn_once!("notifications-off", format_args!("{error}: {advice}"));
    }
}
