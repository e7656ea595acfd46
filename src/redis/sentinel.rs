//! Finds the master through Sentinel. A former master can go on taking writes, which are then lost.
//! So the sentinels are asked again:
//!
//! - after any failure;
//! - every few seconds, in case the master was cut off from them;
//! - after each new connection, since a master that died comes back believing that it still is one.

use std::time::{Duration, Instant};

use super::{Answer, Driver, Error, Redis, Value, node};
use crate::args;

const TRUSTED_FOR: Duration = Duration::from_secs(5);

/// What the sentinels last said.
#[derive(Clone)]
pub(super) struct Master {
    pub node: String,
    asked_at: Instant,
}

impl<H: Driver> Redis<H> {
    /// Ends by the caller's time limit.
    pub(super) async fn call_master(&self, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let mut master = self.sentinels_master().await?;
        loop {
            let url = self.config.url.at(&master.node);
            if self.pool.opened_at(&url).await? <= master.asked_at {
                return self.pool.send(&url, command, arguments).await;
            }
            master = self.ask_sentinels().await?;
        }
    }

    pub(super) async fn sentinels_master(&self) -> Result<Master, Error> {
        let known = self.master.borrow().clone();
        match known.filter(|master| master.asked_at.elapsed() < TRUSTED_FOR) {
            Some(master) => Ok(master),
            None => self.ask_sentinels().await,
        }
    }

    async fn ask_sentinels(&self) -> Result<Master, Error> {
        let (sentinels, asked_at) = (Vec::from_iter(self.configured_nodes()), Instant::now());
        let question = args!["get-master-addr-by-name", self.config.sentinel_master];
        let read = async |_: &str, reply: &[Value]| {
            let [host, port] = reply else {
                return Err(Error::Refused("no sentinel knows store.sentinel_master".into()));
            };
            // A sentinel may be behind the times, so the server is asked too, unless its ACL forbids that.
            let master = node(host.text(), port.text());
            match self.pool.send(&self.config.url.at(&master), "ROLE", &[]).await {
                Ok(role) if role.first().is_some_and(|role| role.text() == "master") => Ok(master),
                Ok(_) => Err(Error::ReadOnly),
                Err(Error::Refused(_)) => Ok(master),
                Err(error) => Err(error),
            }
        };
        let master = Master { node: self.ask_any(&sentinels, "SENTINEL", &question, read).await?, asked_at };
        self.master.replace(Some(master.clone()));
        Ok(master)
    }
}
