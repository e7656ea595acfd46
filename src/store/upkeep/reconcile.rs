//! Decides what becomes of a session that is said to have ended. Only its hash is believed.

use crate::layout::ledger::{Record, Standing};
use crate::layout::plan::Plan;
use crate::redis::Driver;
use crate::session::{Reason, SessionId, Unreadable};
use crate::store::lookup::Entry;
use crate::store::{Error, Store, SyncOptions};
use crate::time::{self, MINUTE, Millis};

/// Plans that are run together, and the ids that they end.
pub struct Batch<'a, H: Driver> {
    store: &'a Store<H>,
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

impl<'a, H: Driver> Batch<'a, H> {
    pub fn new(store: &'a Store<H>) -> Self {
        Self { store, plans: Vec::new(), endings: Vec::new(), dead_ids: Vec::new() }
    }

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
    pub fn reconcile(&mut self, Entry { record, hash }: Entry, if_gone: IfGone, restore: bool) {
        let store = self.store;
        let planner = store.planner();
        match hash {
            // Its time is unknown, so it ends when Redis expires the hash.
            Err(Unreadable) => self.add(planner.postpone(&record, MINUTE, None)),
            Ok(Some(session)) => match session.ending(planner.now, &store.config.session).or(record.condemned_for()) {
                None => {
                    let options = SyncOptions { restore, ..SyncOptions::default() };
                    let (plan, _) =
                        store.sessions().plan_sync(&session, &Standing::Recorded(Box::new(record)), &options);
                    self.add(plan.essential());
                }
                Some(reason) => {
                    let reason = if session.interval == 0 { record.ending.unwrap_or(reason) } else { reason };
                    self.add_ending(&session.id, planner.end_with_record(&session, &record, reason), true);
                }
            },
            Ok(None) => {
                let (reason, at) = match if_gone {
                    IfGone::ExpiredAt(at) => (self.limit_reached(&record, at), at),
                    IfGone::Deleted => (Reason::External, time::now()),
                };
                let plan = planner.end_vanished(&record, record.ending.unwrap_or(reason), at);
                self.add_ending(&record.id, plan, true);
            }
        }
    }

    /// Gives the number of sessions that this batch was the one to end.
    pub async fn run(self) -> Result<usize, Error> {
        let store = self.store;
        let outcomes = store.commit_each(self.plans).await?;
        if store.config.store.layout.is_indexed() {
            // An expiry key that had a moment left has none now, and a look makes Redis say so.
            store.read(store.ledger().prompt_expiry(&self.dead_ids)).await?;
        }
        store.sessions().clear_custom_indexes(&self.dead_ids).await?;
        let outcomes = outcomes.iter().zip(self.endings);
        Ok(outcomes.filter(|(outcome, ends)| *ends && outcome.is_done() && !outcome.skipped()).count())
    }

    fn limit_reached(&self, record: &Record, at: Millis) -> Reason {
        let since = record.authenticated_at.unwrap_or(record.created);
        match self.store.config.session.max_lifetime {
            Some(lifetime) if since.saturating_add(lifetime) <= at => Reason::Lifetime,
            _ => Reason::Idle,
        }
    }
}
