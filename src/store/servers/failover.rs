//! Keeps the edge from saying that a logout is done while a planned failover could undo it.
//!
//! The check comes after all the work, so that a replica which is behind delays only the answer, and never an ending.

use super::Servers;
use crate::redis::Driver;
use crate::store::Error;

/// The master on which a logout began, if Sentinel could replace it.
#[must_use]
pub struct StartingMaster(Option<String>);

impl<H: Driver> Servers<'_, H> {
    /// To be called before a logout's first read. Without Sentinel it asks Redis nothing.
    pub async fn starting_master(&self) -> Result<StartingMaster, Error> {
        Ok(StartingMaster(self.redis.replaceable_master().await?))
    }

    /// Succeeds if no failover has come since, and none could now lose what has been written.
    pub async fn confirm_replicated(&self, master: StartingMaster) -> Result<(), Error> {
        match master.0 {
            Some(master) if !Box::pin(self.redis.is_replicated(&master)).await? => Err(Error::Unreplicated),
            _ => Ok(()),
        }
    }
}
