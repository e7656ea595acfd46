//! What a Redis does when it is full, and how much of it the edge's streams may take.

use super::Status;
use crate::config::Config;
use crate::store::{Eviction, Info, MEMORY_PARTS};

pub(super) fn eviction(node: &str, info: &Info) -> (Status, String) {
    let searches = "each logout of a user has to search all keys";
    match info.eviction() {
        Eviction::Never => (Status::Ok, format!("{node} evicts no keys")),
        Eviction::Formerly => (Status::Warning, format!("{node} has evicted keys since it started, so {searches}")),
        Eviction::By(policy) => (
            Status::Warning,
            format!(
                "{node} drops live sessions when it is full, and {searches}: maxmemory-policy is {policy}, not noeviction"
            ),
        ),
        Eviction::Unknown => (
            Status::Warning,
            format!("the edge can't tell whether {node} evicts keys, since INFO shows no policy, so {searches}"),
        ),
    }
}

/// None for a server that says it has no limit.
pub(super) fn streams(node: &str, info: &Info, config: &Config) -> Option<(Status, String)> {
    let megabytes = |bytes: usize| format!("{:.1} MB", bytes as f64 / 1e6);
    let cap = megabytes(config.events.max_bytes);
    let streams = "the events, the failed deliveries and the waiting ones";
    Some(match info.maxmemory() {
        None if info.field("maxmemory").is_some() => return None,
        None => (
            Status::Warning,
            format!(
                "{node} does not tell its maxmemory: see that it has room for {streams}, which may each take {cap}, or lower events.max_bytes"
            ),
        ),
        Some(maxmemory) if maxmemory / MEMORY_PARTS < config.events.max_bytes => (
            Status::Ok,
            format!(
                "{node} has a maxmemory of {}, so {streams} each get {} of it, and not the {cap} of events.max_bytes",
                megabytes(maxmemory),
                megabytes(maxmemory / MEMORY_PARTS)
            ),
        ),
        Some(maxmemory) => (
            Status::Ok,
            format!("{node} has a maxmemory of {}, of which {streams} may each take {cap}", megabytes(maxmemory)),
        ),
    })
}
