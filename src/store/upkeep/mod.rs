//! Ends the sessions whose time is up, and finishes what others left undone.
//!
//! Key events only make an ending prompt. What makes it certain is the ledger's record of what is due, which a sweep
//! claims after a fresh look at the hash. Any number of either may run at once, and both work on a full Redis.

mod key_event;
mod migration;
mod reconcile;
mod spring_index;
mod sweep;

pub use self::key_event::KeyEvent;
use self::reconcile::{Batch, IfGone};
use super::Error;
use crate::args;
use crate::layout::ledger::queries::Schedule;
use crate::layout::ledger::{CLOCK_CHANNEL, Shard};
use crate::layout::operation::Command;
use crate::redis::Driver;
use crate::session::Handle;
use crate::time::{self, Millis};

face! {
    /// The work of the reaper and the sweep.
    Upkeep, upkeep
}

impl<H: Driver> Upkeep<'_, H> {
    /// For a session that a Spring origin has let go of: records its end, if it has ended.
    pub async fn record_ending(&self, handle: &Handle) -> Result<(), Error> {
        let mut batch = Batch::new(self);
        for entry in self.entries_with_data(std::slice::from_ref(handle)).await? {
            batch.reconcile(entry, IfGone::Deleted, false);
        }
        batch.run().await.map(drop)
    }

    /// Whether more sessions have expired at once than key events cope with.
    pub async fn has_many_due(&self) -> Result<bool, Error> {
        Ok(!self.shards_with_work(Schedule::Due, time::now(), self.config.events.sweep_batch).await?.is_empty())
    }

    /// Sends the message on which a reaper on Spin works its next shift.
    pub async fn publish_tick(&self) -> Result<(), Error> {
        Ok(self.send(Command::new("PUBLISH", CLOCK_CHANNEL, args![time::now().to_string()])).await.map(drop)?)
    }

    /// The shards in whose schedule the time of more than `few` members has come by `until`.
    pub(super) async fn shards_with_work(
        &self,
        schedule: fn(Shard) -> Schedule,
        until: Millis,
        few: usize,
    ) -> Result<Vec<Shard>, Error> {
        let reads = self.keys.shards().map(|shard| self.ledger().scheduled(schedule(shard), until, few, 1));
        let replies = self.keys.shards().zip(self.read(reads).await?);
        let mut shards: Vec<_> = replies.filter(|(_, reply)| !reply.is_empty()).map(|(shard, _)| shard).collect();
        // Workers on several replicas then start apart.
        shards.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        Ok(shards)
    }
}
