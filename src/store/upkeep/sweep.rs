//! One sweep: batch after batch, oldest first, until a deadline.
//!
//! It asks only for what is due, so an idle sweep costs the same with any number of sessions.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::{Batch, IfGone, Upkeep, spring_index};
use crate::layout::Planner;
use crate::layout::ledger::Shard;
use crate::layout::ledger::queries::{Milestone, Schedule};
use crate::redis::Driver;
use crate::session::Handle;
use crate::store::{Error, Progress, Store};
use crate::time::{self, Millis, SECOND};

/// How long other sweeps stay away from a shard that one has begun.
const CLAIM: Millis = 5 * SECOND;

impl<H: Driver> Upkeep<'_, H> {
    /// Ends the sessions that were due when the sweep `started`, and carries the migration on.
    pub async fn sweep(&self, started: Millis, deadline: Millis) -> Result<Progress, Error> {
        let mut sweep = Sweep { store: self, started, deadline, progress: Progress { ended: 0, finished: true } };
        self.commit_each(self.keys.shards().map(|shard| self.planner().trim_streams(shard)).collect()).await?;
        sweep.repair().await?;
        sweep.reconcile_due().await?;
        spring_index::walk(&mut sweep).await?;
        while !self.migrate_some().await? && sweep.has_time() {}
        if !self.config.store.layout.is_indexed() {
            self.commit(self.planner().set_milestone(Milestone::Unindexed, started)).await?;
        }
        self.commit(self.planner().set_milestone(Milestone::Swept, started)).await?;
        Ok(sweep.progress)
    }
}

/// A sweep under way.
pub(super) struct Sweep<'a, H: Driver> {
    pub store: &'a Store<H>,
    pub started: Millis,
    deadline: Millis,
    pub progress: Progress,
}

/// A walk over what is due in a sorted set, from which the walker removes as it goes.
pub(super) struct Walk {
    schedule: Schedule,
    until: Millis,
    /// Members that stay however often they are handled must not hide those behind them.
    stuck: usize,
    last: BTreeSet<Vec<u8>>,
}

impl Walk {
    pub fn new(schedule: Schedule, until: Millis) -> Self {
        Self { schedule, until, stuck: 0, last: BTreeSet::new() }
    }
}

impl<H: Driver> Sweep<'_, H> {
    pub fn has_time(&mut self) -> bool {
        self.progress.finished &= time::now() < self.deadline;
        self.progress.finished
    }

    /// The next members and their scores, or None at the end of the set or of the time.
    pub async fn next(&mut self, walk: &mut Walk) -> Result<Option<Vec<(Vec<u8>, Millis)>>, Error> {
        let batch = self.store.config.events.sweep_batch;
        let members = self.store.scheduled(walk.schedule, walk.until, walk.stuck, batch).await?;
        walk.stuck += members.iter().filter(|(member, _)| walk.last.contains(member)).count();
        walk.last = members.iter().map(|(member, _)| member.clone()).collect();
        Ok((!members.is_empty() && self.has_time()).then_some(members))
    }

    /// Shards that another sweep has claimed are left for last, by when they are mostly done.
    async fn reconcile_due(&mut self) -> Result<(), Error> {
        let store = self.store;
        let shards = store.upkeep().shards_with_work(Schedule::Due, self.started, 0).await?;
        let mut claimed_by_others = Vec::new();
        for shard in &shards {
            if shards.len() > 1 && store.commit(store.planner().claim_shard(*shard, CLAIM)).await?.skipped() {
                claimed_by_others.push(*shard);
            } else {
                self.reconcile_shard(*shard).await?;
            }
        }
        for shard in claimed_by_others {
            self.reconcile_shard(shard).await?;
        }
        Ok(())
    }

    async fn reconcile_shard(&mut self, shard: Shard) -> Result<(), Error> {
        let mut walk = Walk::new(Schedule::Due(shard), self.started);
        while let Some(members) = self.next(&mut walk).await? {
            // In halves, so that Redis can work on one while the other is planned.
            let halves = members.chunks(members.len().div_ceil(2));
            for ended in join_all(halves.map(|half| self.reconcile(half))).await {
                self.progress.ended += ended?;
            }
        }
        Ok(())
    }

    async fn reconcile(&self, members: &[(Vec<u8>, Millis)]) -> Result<usize, Error> {
        let store = self.store;
        let due = members.iter().filter_map(|(member, at)| Some((Handle::parse(str::from_utf8(member).ok()?)?, *at)));
        let due: Vec<_> = due.collect();
        let handles: Vec<_> = due.iter().map(|(handle, _)| handle.clone()).collect();
        let mut due: BTreeMap<_, _> = due.into_iter().collect();
        let mut batch = Batch::new(store);
        for entry in store.entries_with_data(&handles).await? {
            let at = due.remove(&entry.record.handle).unwrap_or(self.started);
            batch.reconcile(entry, IfGone::ExpiredAt(at), false);
        }
        due.keys().for_each(|handle| batch.add(store.planner().forget(handle)));
        batch.run().await
    }

    /// Finishes the phased plans of an edge that died between a guarded part and its follow-ups.
    async fn repair(&mut self) -> Result<(), Error> {
        let longest_write = 2 * SECOND + 10 * self.store.config.store.timeout;
        let until = self.started - longest_write;
        for shard in self.store.upkeep().shards_with_work(Schedule::Intents, until, 0).await? {
            self.repair_shard(shard, until).await?;
        }
        Ok(())
    }

    async fn repair_shard(&mut self, shard: Shard, until: Millis) -> Result<(), Error> {
        let store = self.store;
        let mut walk = Walk::new(Schedule::Intents(shard), until);
        while let Some(members) = self.next(&mut walk).await? {
            let intents: Vec<_> = members.into_iter().map(|(intent, _)| intent).collect();
            let handles: BTreeSet<_> = intents.iter().filter_map(|intent| Planner::handle_in_intent(intent)).collect();
            let mut batch = Batch::new(store);
            for entry in store.entries_with_data(&Vec::from_iter(handles)).await? {
                batch.reconcile(entry, IfGone::Deleted, true);
            }
            self.progress.ended += batch.run().await?;
            store.send(store.ledger().unschedule(Schedule::Intents(shard), intents)).await?;
        }
        Ok(())
    }
}
