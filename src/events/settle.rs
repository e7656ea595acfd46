//! Decides what becomes of a session that is said to have ended. Only its hash is believed.

use crate::host::Host;
use crate::layout::Record;
use crate::layout::plan::Plan;
use crate::session::{Handle, Reason, SessionId, Unreadable};
use crate::store::{Entry, Error, Hints, Store};
use crate::time::{self, MINUTE, Millis};

/// Plans that are run together, and the ids that they end.
#[derive(Default)]
pub struct Batch {
    plans: Vec<Plan>,
    /// For each plan, whether it writes an ending event.
    endings: Vec<bool>,
    retired: Vec<SessionId>,
}

/// What to conclude if the hash is gone.
#[derive(Clone, Copy)]
pub enum IfGone {
    ExpiredAt(Millis),
    Deleted,
}

impl Batch {
    pub fn add(&mut self, plan: Plan) {
        self.plans.push(plan);
        self.endings.push(false);
    }

    pub fn retire(&mut self, id: &SessionId, plan: Plan, is_ending: bool) {
        self.plans.push(plan);
        self.endings.push(is_ending);
        self.retired.push(id.clone());
    }

    pub fn settle<H: Host>(&mut self, store: &Store<H>, entry: Entry, if_gone: IfGone, restore: bool) {
        let (planner, record) = (store.planner(), entry.record);
        match entry.hash {
            // Its time is unknown, so it ends when Redis expires the hash.
            Err(Unreadable) => self.add(planner.postpone(&record, MINUTE, None)),
            Ok(Some(session)) => match session.ending(planner.now, &store.config.session) {
                None => {
                    let hints = Hints { restore, ..Hints::default() };
                    self.add(store.plan_note(&session, Some(&record), &hints).0);
                }
                Some(reason) => {
                    let intended = record.ending.filter(|_| session.interval == 0);
                    let plan = planner.end_recorded(&session, &record, intended.unwrap_or(reason));
                    self.retire(&session.id, plan, true);
                }
            },
            Ok(None) => {
                let (reason, at) = match if_gone {
                    IfGone::ExpiredAt(at) => (limit_reached(store, &record, at), at),
                    IfGone::Deleted => (Reason::External, time::now()),
                };
                let plan = planner.bury(&record, record.ending.unwrap_or(reason), at);
                self.retire(&record.id, plan, true);
            }
        }
    }

    /// Gives the number of sessions that this batch was the one to end.
    pub async fn run<H: Host>(self, store: &Store<H>) -> Result<usize, Error> {
        let outcomes = store.commit_each(self.plans).await?;
        if store.config.store.layout.is_indexed() {
            // An expiry key that had a moment left has none now, and a touch makes Redis say so.
            store.prompt(self.retired.iter().map(|id| store.keys.expires(id)).collect()).await?;
        }
        store.clear_custom_indexes(&self.retired).await?;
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
pub async fn note_ending<H: Host>(store: &Store<H>, handle: &Handle) -> Result<(), Error> {
    let mut batch = Batch::default();
    for entry in store.entries_to_settle(std::slice::from_ref(handle)).await? {
        batch.settle(store, entry, IfGone::Deleted, false);
    }
    batch.run(store).await.map(drop)
}
