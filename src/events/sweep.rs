//! One sweep: batch after batch, oldest first, within a time budget.
//!
//! It asks only for what is due, so an idle sweep costs the same with any number of sessions.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde::Serialize;

use super::settle::{Batch, IfGone};
use super::{notify, spring_index};
use crate::args;
use crate::host::Host;
use crate::layout::Planner;
use crate::layout::keys::name;
use crate::redis::Value;
use crate::session::Handle;
use crate::store::{Error, Store};
use crate::time::{self, Millis, SECOND};

#[derive(Serialize)]
pub struct Swept {
    /// Sessions that this sweep wrote the ending event of.
    pub ended: usize,
    /// False when the budget ran out with work left.
    pub finished: bool,
}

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
    if store.is_cluster() {
        pass.repair().await?;
    }
    pass.settle_due().await?;
    spring_index::walk(&mut pass).await?;
    let stats = store.keys.ledger(name::STATS);
    store.command("HSET", &stats, args!["swept_at", started.to_string()]).await?;
    Ok(pass.swept)
}

pub(super) struct Pass<'a, H: Host> {
    pub store: &'a Store<H>,
    pub started: Millis,
    deadline: Millis,
    pub swept: Swept,
}

/// A walk over what is due in a sorted set, from which the walker removes as it goes.
pub(super) struct Walk {
    key: String,
    until: Millis,
    /// Members that stay however often they are handled must not hide those behind them.
    stuck: usize,
    last: BTreeSet<Vec<u8>>,
}

impl Walk {
    pub fn new(key: String, until: Millis) -> Self {
        Self { key, until, stuck: 0, last: BTreeSet::new() }
    }
}

impl<H: Host> Pass<'_, H> {
    pub fn has_time(&mut self) -> bool {
        self.swept.finished &= time::now() < self.deadline;
        self.swept.finished
    }

    /// The next members and their scores, or None at the end of the set or of the budget.
    pub async fn next(&mut self, walk: &mut Walk) -> Result<Option<Vec<(Vec<u8>, Millis)>>, Error> {
        let [until, stuck, batch] = [walk.until, walk.stuck as i64, self.store.config.events.sweep_batch as i64]
            .map(|number| number.to_string());
        let range = args!["-inf", until, "WITHSCORES", "LIMIT", stuck, batch];
        let mut reply = self.store.command("ZRANGEBYSCORE", &walk.key, range).await?.into_iter();
        let mut members = Vec::new();
        while let (Some(member), Some(score)) = (reply.next().map(Value::into_bytes), reply.next()) {
            members.push((member, score.int().unwrap_or(0)));
        }
        walk.stuck += members.iter().filter(|(member, _)| walk.last.contains(member)).count();
        walk.last = members.iter().map(|(member, _)| member.clone()).collect();
        Ok((!members.is_empty() && self.has_time()).then_some(members))
    }

    async fn settle_due(&mut self) -> Result<(), Error> {
        let store = self.store;
        let mut walk = Walk::new(store.keys.ledger(name::DUE), self.started);
        while let Some(members) = self.next(&mut walk).await? {
            // In halves, so that Redis can work on one while the other is planned.
            let halves = members.chunks(members.len().div_ceil(2));
            for ended in join_all(halves.map(|half| self.settle(half))).await {
                self.swept.ended += ended?;
            }
        }
        Ok(())
    }

    async fn settle(&self, members: &[(Vec<u8>, Millis)]) -> Result<usize, Error> {
        let store = self.store;
        let due = members.iter().filter_map(|(m, at)| Some((Handle::parse(str::from_utf8(m).ok()?)?, *at)));
        let due: Vec<_> = due.collect();
        let handles: Vec<_> = due.iter().map(|(handle, _)| handle.clone()).collect();
        let mut due: BTreeMap<_, _> = due.into_iter().collect();
        let mut batch = Batch::default();
        for entry in store.entries_to_settle(&handles).await? {
            let at = due.remove(&entry.record.handle).unwrap_or(self.started);
            batch.settle(store, entry, IfGone::ExpiredAt(at), false);
        }
        due.keys().for_each(|handle| batch.add(store.planner().forget(handle)));
        batch.run(store).await
    }

    /// Finishes the writes of an edge that died between a guarded part and its follow-ups.
    async fn repair(&mut self) -> Result<(), Error> {
        let store = self.store;
        let unfinished = store.keys.ledger(name::UNFINISHED);
        let longest_write = 2 * SECOND + 10 * store.config.store.timeout;
        let mut walk = Walk::new(unfinished.clone(), self.started - longest_write);
        while let Some(members) = self.next(&mut walk).await? {
            let marks: Vec<_> = members.into_iter().map(|(mark, _)| mark).collect();
            let handles = marks.iter().filter_map(|mark| Planner::marked(str::from_utf8(mark).ok()?));
            let handles: Vec<_> = handles.collect::<BTreeSet<_>>().into_iter().collect();
            let mut batch = Batch::default();
            for entry in store.entries_to_settle(&handles).await? {
                batch.settle(store, entry, IfGone::Deleted, true);
            }
            self.swept.ended += batch.run(store).await?;
            store.command("ZREM", &unfinished, marks).await?;
        }
        Ok(())
    }
}
