//! One sweep: batch after batch, oldest first, within a time budget.
//!
//! It asks only for what is due, so an idle sweep costs the same with any number of sessions.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde::Serialize;

use super::reconcile::{Batch, IfGone};
use super::{notify, spring_index};
use crate::host::Host;
use crate::layout::Planner;
use crate::layout::ledger::Shard;
use crate::layout::ledger::queries::{Milestone, Schedule};
use crate::session::Handle;
use crate::store::{CALL_TIME, Error, Store};
use crate::time::{self, Millis, SECOND};

/// How long other sweeps stay away from a shard that one has begun.
const CLAIM: Millis = 5 * SECOND;

/// What one sweep did.
#[derive(Serialize)]
pub struct Swept {
    /// Sessions that this sweep wrote the ending event of.
    pub ended: usize,
    /// False when the budget ran out with work left.
    pub finished: bool,
}

/// Ends the sessions that are due. Any number of sweeps may run at once.
pub async fn sweep<H: Host>(store: &Store<H>) -> Result<Swept, Error> {
    if store.config.events.configure_redis {
        notify::configure(store).await;
    }
    let started = time::now();
    let mut pass = Pass {
        store,
        started,
        deadline: started + store.config.events.sweep_budget,
        swept: Swept { ended: 0, finished: true },
    };
    // A logout that an operator waits for comes first, but leaves time for the rest.
    let halfway = started + store.config.events.sweep_budget / 2;
    // A newer order is still its caller's, who counts what it ends.
    let given_by = started - CALL_TIME;
    let orders = [store.work_off_backlog(given_by, halfway).await, store.search(given_by, halfway).await];
    if store.is_cluster() {
        pass.repair().await?;
    }
    pass.reconcile_due().await?;
    spring_index::walk(&mut pass).await?;
    while !store.migrate_some().await? && pass.has_time() {}
    for progress in orders {
        let progress = progress?;
        pass.swept.ended += progress.ended;
        pass.swept.finished &= progress.finished;
    }
    if !store.config.store.layout.is_indexed() {
        store.set_milestone(Milestone::Unindexed, started).await?;
    }
    store.set_milestone(Milestone::Swept, started).await?;
    Ok(pass.swept)
}

/// A sweep under way.
pub(super) struct Pass<'a, H: Host> {
    pub store: &'a Store<H>,
    pub started: Millis,
    deadline: Millis,
    pub swept: Swept,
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

impl<H: Host> Pass<'_, H> {
    pub fn has_time(&mut self) -> bool {
        self.swept.finished &= time::now() < self.deadline;
        self.swept.finished
    }

    /// The next members and their scores, or None at the end of the set or of the budget.
    pub async fn next(&mut self, walk: &mut Walk) -> Result<Option<Vec<(Vec<u8>, Millis)>>, Error> {
        let batch = self.store.config.events.sweep_batch;
        let members = self.store.scheduled(walk.schedule, walk.until, walk.stuck, batch).await?;
        walk.stuck += members.iter().filter(|(member, _)| walk.last.contains(member)).count();
        walk.last = members.iter().map(|(member, _)| member.clone()).collect();
        Ok((!members.is_empty() && self.has_time()).then_some(members))
    }

    /// Shards that another sweep has claimed are left for last, by when they are mostly done.
    async fn reconcile_due(&mut self) -> Result<(), Error> {
        let (store, mut claimed) = (self.store, Vec::new());
        for shard in store.shards_with_work(Schedule::Due, self.started, 0).await? {
            if !store.is_cluster() || store.claim(shard, CLAIM).await? {
                self.reconcile_shard(shard).await?;
            } else {
                claimed.push(shard);
            }
        }
        for shard in claimed {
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
                self.swept.ended += ended?;
            }
        }
        Ok(())
    }

    async fn reconcile(&self, members: &[(Vec<u8>, Millis)]) -> Result<usize, Error> {
        let store = self.store;
        let due = members.iter().filter_map(|(m, at)| Some((Handle::parse(str::from_utf8(m).ok()?)?, *at)));
        let due: Vec<_> = due.collect();
        let handles: Vec<_> = due.iter().map(|(handle, _)| handle.clone()).collect();
        let mut due: BTreeMap<_, _> = due.into_iter().collect();
        let mut batch = Batch::default();
        for entry in store.entries_with_data(&handles).await? {
            let at = due.remove(&entry.record.handle).unwrap_or(self.started);
            batch.reconcile(store, entry, IfGone::ExpiredAt(at), false);
        }
        due.keys().for_each(|handle| batch.add(store.planner().forget(handle)));
        batch.run(store).await
    }

    /// Finishes the writes of an edge that died between a guarded part and its follow-ups.
    async fn repair(&mut self) -> Result<(), Error> {
        let longest_write = 2 * SECOND + 10 * self.store.config.store.timeout;
        let until = self.started - longest_write;
        for shard in self.store.shards_with_work(Schedule::Unfinished, until, 0).await? {
            self.repair_shard(shard, until).await?;
        }
        Ok(())
    }

    async fn repair_shard(&mut self, shard: Shard, until: Millis) -> Result<(), Error> {
        let (store, mut walk) = (self.store, Walk::new(Schedule::Unfinished(shard), until));
        while let Some(members) = self.next(&mut walk).await? {
            let marks: Vec<_> = members.into_iter().map(|(mark, _)| mark).collect();
            let handles = marks.iter().filter_map(|mark| Planner::marked(str::from_utf8(mark).ok()?));
            let handles: Vec<_> = handles.collect::<BTreeSet<_>>().into_iter().collect();
            let mut batch = Batch::default();
            for entry in store.entries_with_data(&handles).await? {
                batch.reconcile(store, entry, IfGone::Deleted, true);
            }
            self.swept.ended += batch.run(store).await?;
            store.unschedule(Schedule::Unfinished(shard), marks).await?;
        }
        Ok(())
    }
}
