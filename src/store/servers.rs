//! The Redis servers themselves: which they are, and how they are set up.

use super::Store;
use crate::args;
use crate::redis::{Driver, Error};
use crate::time::{Millis, SECOND};

const KEY_EVENTS: &str = "notify-keyspace-events";

impl<H: Driver> Store<H> {
    /// The host and port of each master, which the other methods here take as `node`.
    pub async fn masters(&self) -> Result<Vec<String>, Error> {
        self.redis.masters().await
    }

    /// The text of `INFO`.
    pub async fn info(&self, node: &str) -> Result<String, Error> {
        let reply = self.redis.call_node(node, "INFO", &[]).await?;
        Ok(reply.first().map(|text| text.text().to_owned()).unwrap_or_default())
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

    /// Sets those flags, until the server restarts.
    pub async fn set_key_event_flags(&self, node: &str, flags: &str) -> Result<(), Error> {
        self.redis.call_node(node, "CONFIG", &args!["SET", KEY_EVENTS, flags]).await.map(drop)
    }

    /// How many listen for the expiry of keys in our database, if the server tells it.
    pub async fn expiry_listeners(&self, node: &str) -> Option<i64> {
        let channel = format!("__keyevent@{}__:expired", self.config.store.url.database);
        self.redis.call_node(node, "PUBSUB", &args!["NUMSUB", channel]).await.ok()?.get(1)?.int()
    }
}
