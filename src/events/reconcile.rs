//! Decides what becomes of a session that is said to have ended. Only its hash is believed.

use crate::host::Host;
use crate::layout::ledger::Record;
use crate::layout::plan::Plan;
use crate::session::{Handle, Reason, SessionId, Unreadable};
use crate::store::{Entry, Error, Store, SyncOptions};
use crate::time::{self, MINUTE, Millis};

/// Plans that are run together, and the ids that they end.
#[derive(Default)]
pub struct Batch {
    plans: Vec<Plan>,
    /// For each plan, whether it writes an ending event.
    endings: Vec<bool>,
    dead_ids: Vec<SessionId>,
}

/// What to conclude if the hash is gone.
#[derive(Clone, Copy)]
pub enum IfGone {
    ExpiredAt(Millis),
    Deleted,
}

impl Batch {
    /// Adds a plan that ends nothing.
    pub fn add(&mut self, plan: Plan) {
        self.plans.push(plan);
        self.endings.push(false);
    }

    /// Adds a plan after which the id is dead. Only a session that the ledger knows `writes_event`.
    pub fn add_ending(&mut self, id: &SessionId, plan: Plan, writes_event: bool) {
        self.plans.push(plan);
        self.endings.push(writes_event);
        self.dead_ids.push(id.clone());
    }

    /// Adds the plan that brings a record into line with its hash: an ending, or else a new due time.
    pub fn reconcile<H: Host>(&mut self, store: &Store<H>, entry: Entry, if_gone: IfGone, restore: bool) {
        let (planner, record) = (store.planner(), entry.record);
        match entry.hash {
            // Its time is unknown, so it ends when Redis expires the hash.
            Err(Unreadable) => self.add(planner.postpone(&record, MINUTE, None)),
            Ok(Some(session)) => match session.ending(planner.now, &store.config.session) {
                None => {
                    let options = SyncOptions { restore, ..SyncOptions::default() };
                    self.add(store.plan_sync(&session, Some(&record), &options).0);
                }
                Some(reason) => {
                    let intended = record.ending.filter(|_| session.interval == 0);
                    let plan = planner.end_with_record(&session, &record, intended.unwrap_or(reason));
                    self.add_ending(&session.id, plan, true);
                }
            },
            Ok(None) => {
                let (reason, at) = match if_gone {
                    IfGone::ExpiredAt(at) => (limit_reached(store, &record, at), at),
                    IfGone::Deleted => (Reason::External, time::now()),
                };
                let plan = planner.end_vanished(&record, record.ending.unwrap_or(reason), at);
                self.add_ending(&record.id, plan, true);
            }
        }
    }

    /// Gives the number of sessions that this batch was the one to end.
    pub async fn run<H: Host>(self, store: &Store<H>) -> Result<usize, Error> {
        let outcomes = store.commit_each(self.plans).await?;
        if store.config.store.layout.is_indexed() {
            // An expiry key that had a moment left has none now, and a touch makes Redis say so.
            store.prompt_expiry(&self.dead_ids).await?;
        }
        store.clear_custom_indexes(&self.dead_ids).await?;
        let outcomes = outcomes.iter().zip(self.endings);
        Ok(outcomes.filter(|(outcome, ends)| *ends && outcome.is_done() && !outcome.skipped()).count())
    }
}

fn limit_reached<H: Host>(store: &Store<H>, record: &Record, at: Millis) -> Reason {
    let since = record.authenticated_at.unwrap_or(record.created);
    match store.config.session.max_lifetime {
        Some(lifetime) if since.saturating_add(lifetime) <= at => Reason::Lifetime,
        _ => Reason::Idle,
    }
}

/// For a session that a Spring origin has let go of: records its end, if it has ended.
pub async fn record_ending<H: Host>(store: &Store<H>, handle: &Handle) -> Result<(), Error> {
    let mut batch = Batch::default();
    for entry in store.entries_with_data(std::slice::from_ref(handle)).await? {
        batch.reconcile(store, entry, IfGone::Deleted, false);
    }
    batch.run(store).await.map(drop)
}
