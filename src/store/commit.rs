//! Runs plans: as one script on one Redis, and phase by phase on a cluster.
//!
//! A write that timed out may have run. It is sent once more, unchanged, and its receipt tells
//! the script that it is already done.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::Store;
use super::script::{Excerpt, Input, Transaction, WRITE};
use crate::layout::plan::{Condition, Phase, Plan};
use crate::log;
use crate::redis::{Driver, Error, slot};
use crate::time::{self, SECOND};

/// Few enough that Redis is busy with them for only a millisecond or two.
const PLANS_A_CALL: usize = 25;
const BYTES_A_CALL: usize = 1_000_000;

/// The script's code for one transaction.
#[derive(Clone, Copy)]
pub struct Outcome(i64);

impl Outcome {
    const CONFLICT: Self = Self(0);
    const DONE: Self = Self(1);

    /// False when the guard failed, and nothing was written.
    pub fn is_done(self) -> bool {
        self.0 & 1 != 0
    }

    fn was_overtaken(self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether a block was left out, because the ledger was not as the planner thought.
    pub fn skipped(self) -> bool {
        self.0 & 4 != 0
    }

    fn and(self, other: Self) -> Self {
        if other.is_done() { Self(self.0 | other.0) } else { other }
    }
}

impl<H: Driver> Store<H> {
    /// Runs a plan that does no harm when it runs twice.
    pub async fn commit(&self, plan: Plan) -> Result<Outcome, Error> {
        match self.is_cluster() {
            true => Box::pin(self.commit_in_phases(plan)).await,
            false => self.run(vec![transaction(&[plan])]).await,
        }
    }

    /// Runs the plans exactly once: as one atomic change, or on a cluster one after the other.
    pub(super) async fn commit_once(&self, mut plans: Vec<Plan>) -> Result<Outcome, Error> {
        if !self.is_cluster() {
            if let Some(last) = plans.last_mut() {
                self.add_receipt(last);
            }
            return self.run(vec![transaction(&plans)]).await;
        }
        let mut outcome = Outcome::DONE;
        for plan in plans {
            outcome = outcome.and(self.commit(plan).await?);
            if !outcome.is_done() {
                break;
            }
        }
        Ok(outcome)
    }

    /// Runs plans that have nothing to do with each other.
    pub async fn commit_each(&self, mut plans: Vec<Plan>) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        while !plans.is_empty() {
            let mut bytes = 0;
            let fits = |plan: &&Plan| {
                let has_room = bytes < BYTES_A_CALL;
                bytes += plan.weight();
                has_room
            };
            let count = plans.iter().take(PLANS_A_CALL).take_while(fits).count();
            let some: Vec<_> = plans.drain(..count).collect();
            if self.is_cluster() {
                for outcome in join_all(some.into_iter().map(|plan| self.commit(plan))).await {
                    outcomes.push(outcome?);
                }
            } else {
                let transactions: Vec<_> = some.chunks(1).map(transaction).collect();
                outcomes.extend(self.call(&transactions).await?);
            }
        }
        Ok(outcomes)
    }

    /// One set holds a second's receipts: a key for each would wake the reaper for each write.
    fn add_receipt(&self, plan: &mut Plan) {
        let beside = if self.is_cluster() { &plan.home } else { "" };
        let key = self.keys.beside(&format!("receipts:{}", time::now() / SECOND), beside);
        let receipt = uuid::Uuid::new_v4().simple().to_string();
        let kept = 30 * SECOND + 4 * self.config.store.timeout;
        plan.guard.push(Condition::Receipt(receipt, kept).on(&key));
    }

    async fn commit_in_phases(&self, mut plan: Plan) -> Result<Outcome, Error> {
        // A repeat that took its own work for a conflict would leave the follow-ups undone.
        if plan.blocks.iter().any(|block| block.phase == Phase::Guarded) {
            self.add_receipt(&mut plan);
        }
        let plan = &plan;
        let (at_home, elsewhere) = plan.guard.iter().partition(|t| slot(&t.key) == slot(&plan.home));
        let checks = Vec::into_iter(elsewhere).map(|test| Transaction { guard: vec![test], blocks: vec![] });
        if !self.run(checks.collect()).await?.is_done() {
            return Ok(Outcome::CONFLICT);
        }
        self.run(by_slot(plan, Phase::Prepare, false)).await?;
        let guarded = Transaction { guard: at_home, blocks: excerpts(plan, |phase| phase == Phase::Guarded).collect() };
        let is_idle = guarded.guard.is_empty() && guarded.blocks.is_empty();
        let mut outcome = if is_idle { Outcome::DONE } else { self.run(vec![guarded]).await? };
        if !outcome.is_done() {
            self.run(by_slot(plan, Phase::Undo, false)).await?;
            return Ok(outcome);
        }
        // The hash has changed, so no failure may stop the ledger from hearing of it. What else
        // fails here is repaired by the sweep, which `Finish` would call off.
        let mut is_whole = true;
        for phase in [Phase::Unindex, Phase::Ledger, Phase::Index, Phase::Finish] {
            if phase == Phase::Finish && !is_whole {
                break;
            }
            let done = match phase {
                Phase::Finish => self.finish(plan, outcome).await,
                _ => self.run(by_slot(plan, phase, outcome.was_overtaken())).await,
            };
            match done {
                Ok(more) => outcome = outcome.and(more),
                Err(error) if phase == Phase::Ledger => return Err(error),
                Err(error) => {
                    log::warn("follow-up-failed", error);
                    is_whole = false;
                }
            }
        }
        Ok(outcome)
    }

    /// The cleanup and the remedy's test go out beside the last phase, so that they cost no round trip.
    async fn finish(&self, plan: &Plan, so_far: Outcome) -> Result<Outcome, Error> {
        let mut transactions = by_slot(plan, Phase::Finish, false);
        if !so_far.skipped() {
            transactions.extend(by_slot(plan, Phase::Cleanup, false));
        }
        transactions
            .extend(plan.remedy.iter().map(|remedy| Transaction { guard: vec![&remedy.unless], blocks: vec![] }));
        let all_is_well = self.run(transactions).await?.is_done();
        let Some(remedy) = plan.remedy.as_ref().filter(|_| !all_is_well) else {
            return Ok(Outcome::DONE);
        };
        let excerpt = Excerpt { latest_only: false, when: None, commands: remedy.commands.iter().collect() };
        self.run(vec![Transaction { guard: vec![], blocks: vec![excerpt] }]).await
    }

    /// Each transaction in a call of its own, all at once.
    async fn run(&self, transactions: Vec<Transaction<'_>>) -> Result<Outcome, Error> {
        let call =
            async |transaction| self.call(transaction).await?.pop().ok_or(Error::Refused("an empty reply".into()));
        let outcomes = join_all(transactions.chunks(1).map(call)).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(outcomes.into_iter().fold(Outcome::DONE, |all, next| if all.is_done() { all.and(next) } else { all }))
    }

    async fn call(&self, transactions: &[Transaction<'_>]) -> Result<Vec<Outcome>, Error> {
        let input = Input::writes(transactions);
        let mut answer = WRITE.call(&self.redis, &input).await;
        if answer == Err(Error::Timeout) {
            answer = WRITE.call(&self.redis, &input).await;
        }
        Ok(answer?.iter().map(|code| Outcome(code.int().unwrap_or(0))).collect())
    }
}

fn transaction(plans: &[Plan]) -> Transaction<'_> {
    Transaction {
        guard: plans.iter().flat_map(|plan| &plan.guard).collect(),
        blocks: plans.iter().flat_map(|plan| excerpts(plan, |phase| phase != Phase::Undo)).collect(),
    }
}

fn excerpts(plan: &Plan, wanted: impl Fn(Phase) -> bool) -> impl Iterator<Item = Excerpt<'_>> {
    let blocks = plan.blocks.iter().filter(move |b| wanted(b.phase) && !b.commands.is_empty());
    blocks.map(|block| Excerpt {
        latest_only: block.latest_only,
        when: block.when.as_ref(),
        commands: block.commands.iter().collect(),
    })
}

fn by_slot(plan: &Plan, phase: Phase, overtaken: bool) -> Vec<Transaction<'_>> {
    let mut transactions = BTreeMap::<_, Transaction>::new();
    for excerpt in excerpts(plan, |p| p == phase).filter(|excerpt| !(overtaken && excerpt.latest_only)) {
        for commands in excerpt.commands.chunk_by(|a, b| slot(&a.key) == slot(&b.key)) {
            let transaction = transactions.entry(slot(&commands[0].key)).or_default();
            transaction.blocks.push(Excerpt { commands: commands.to_vec(), ..excerpt });
        }
    }
    transactions.into_values().collect()
}
