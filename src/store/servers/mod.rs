//! The Redis servers themselves: which they are, and how they are set up.

mod failover;
mod info;
mod sample;
mod scan;

pub use self::info::Eviction;
pub use self::sample::{Sample, Sampled};
pub use self::scan::KeyCursor;
use crate::args;
pub use crate::redis::Info;
use crate::redis::{Driver, Error};
use crate::time::{Millis, SECOND};

const KEY_EVENTS: &str = "notify-keyspace-events";

face! {
    /// What the doctor and the reaper ask of the servers.
    Servers, servers
}

/// The flags with these added. `A` stands for `g` and `x` among others.
fn with_flags(flags: &str, needed: &str) -> String {
    let is_missing = |flag: &char| !flags.contains(*flag) && (*flag == 'E' || !flags.contains('A'));
    flags.chars().chain(needed.chars().filter(is_missing)).collect()
}

/// Whether a server with these flags tells of expiries and deletions.
pub fn has_key_events(flags: &str) -> bool {
    with_flags(flags, "Egx") == flags
}

impl<H: Driver> Servers<'_, H> {
    /// Proves that Redis takes the writes that a login needs. It also starts the reaper's clock.
    pub async fn check_ready(&self) -> Result<(), Error> {
        self.commit(self.planner().readiness()).await.map(drop)
    }

    /// The host and port of each master, in a fixed order. The other methods here take one as `node`.
    pub async fn masters(&self) -> Result<Vec<String>, Error> {
        let mut masters = self.redis.masters().await?;
        masters.sort();
        Ok(masters)
    }

    /// What `INFO` says. That is nothing if the server refuses it.
    pub async fn info(&self, node: &str) -> Result<Info, Error> {
        Info::from_answer(self.redis.call_node(node, "INFO", &args!["all"]).await)
    }

    /// The time on the server's clock, if it tells it.
    pub async fn clock(&self, node: &str) -> Option<Millis> {
        let reply = self.redis.call_node(node, "TIME", &[]).await.ok()?;
        Some(reply.first()?.int()?.saturating_mul(SECOND) + reply.get(1)?.int()? / 1000)
    }

    /// The flags that say which key events the server sends.
    pub async fn key_event_flags(&self, node: &str) -> Result<String, Error> {
        let reply = self.redis.call_node(node, "CONFIG", &args!["GET", KEY_EVENTS]).await?;
        Ok(reply.get(1).map(|flags| flags.text().to_owned()).unwrap_or_default())
    }

    /// Turns on the key events that the reaper and Spring listen for, until the server restarts.
    pub async fn turn_on_key_events(&self, node: &str) -> Result<(), Error> {
        let flags = self.key_event_flags(node).await?;
        let add = async |needed| match with_flags(&flags, needed) {
            wanted if wanted == flags => Ok(()),
            wanted => self.redis.call_node(node, "CONFIG", &args!["SET", KEY_EVENTS, wanted]).await.map(drop),
        };
        match add("Egx").await {
            // Dragonfly tells only of expiries.
            Err(Error::Refused(_)) => add("Ex").await,
            outcome => outcome,
        }
    }

    /// How many listen for the expiry of keys in our database, if the server tells it.
    pub async fn expiry_listeners(&self, node: &str) -> Option<i64> {
        let channel = format!("__keyevent@{}__:expired", self.config.store.url.database);
        self.redis.call_node(node, "PUBSUB", &args!["NUMSUB", channel]).await.ok()?.get(1)?.int()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_missing_flags_are_added() {
        for (flags, expected) in [("", "Egx"), ("Kx", "KxEg"), ("AK", "AKE"), ("gxE", "gxE")] {
            assert_eq!(with_flags(flags, "Egx"), expected);
        }
    }
}
