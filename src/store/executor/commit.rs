//! Runs plans: as one script, or phase by phase.
//!
//! A write that timed out may have run. It is sent once more, unchanged, and its receipt tells
//! the script that it is already done.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::script::{BlockPart, Input, Transaction, WRITE};
use crate::layout::operation::{Operation, Receipt};
use crate::layout::plan::{Execution, Phase, Plan};
use crate::log;
use crate::redis::{Driver, Error, slot};
use crate::store::Store;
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
    pub(in crate::store) async fn commit(&self, plan: Plan) -> Result<Outcome, Error> {
        match plan.execution {
            Execution::Phased => Box::pin(self.commit_in_phases(plan)).await,
            Execution::Atomic => self.run(vec![transaction(std::slice::from_ref(&plan))], plan.is_essential).await,
        }
    }

    /// Runs the plans exactly once: as one atomic change, or if they are phased one after the other.
    pub(in crate::store) async fn commit_once(&self, mut plans: Vec<Plan>) -> Result<Outcome, Error> {
        if let Some(last) = plans.last_mut().filter(|plan| plan.execution == Execution::Atomic) {
            self.add_receipt(last);
            return self.run(vec![transaction(&plans)], plans.iter().all(|plan| plan.is_essential)).await;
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
    pub(in crate::store) async fn commit_each(&self, mut plans: Vec<Plan>) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        while !plans.is_empty() {
            let mut bytes = 0;
            let fits = |plan: &&Plan| {
                let has_room = bytes < BYTES_A_CALL;
                bytes += size(plan);
                has_room
            };
            let count = plans.iter().take(PLANS_A_CALL).take_while(fits).count();
            let batch: Vec<_> = plans.drain(..count).collect();
            if batch.iter().all(|plan| plan.execution == Execution::Atomic) {
                let transactions: Vec<_> = batch.chunks(1).map(transaction).collect();
                outcomes.extend(self.call(&transactions, batch.iter().all(|plan| plan.is_essential)).await?);
            } else {
                for outcome in join_all(batch.into_iter().map(|plan| self.commit(plan))).await {
                    outcomes.push(outcome?);
                }
            }
        }
        Ok(outcomes)
    }

    fn add_receipt(&self, plan: &mut Plan) {
        plan.receipt.get_or_insert_with(|| Receipt::Member {
            key: self.keys.receipts(&plan.home, time::now()),
            name: uuid::Uuid::new_v4().simple().to_string(),
            ttl: 30 * SECOND + 4 * self.config.store.timeout,
        });
    }

    async fn commit_in_phases(&self, mut plan: Plan) -> Result<Outcome, Error> {
        // A repeat that took its own work for a conflict would leave the follow-ups undone.
        if plan.blocks.iter().any(|block| block.phase == Phase::Guarded) {
            self.add_receipt(&mut plan);
        }
        let plan = &plan;
        let run = |transactions| self.run(transactions, plan.is_essential);
        let (at_home, elsewhere) = plan.guard.iter().partition(|test| slot(&test.key) == slot(&plan.home));
        let checks = Vec::into_iter(elsewhere).map(|test| Transaction { guard: vec![test], ..Transaction::default() });
        if !run(checks.collect()).await?.is_done() {
            return Ok(Outcome::CONFLICT);
        }
        run(by_slot(plan, Phase::Prepare, false)).await?;
        let blocks = parts(plan, |phase| phase == Phase::Guarded).collect();
        let guarded = Transaction { guard: at_home, blocks, receipt: plan.receipt.as_ref() };
        let is_idle = guarded.guard.is_empty() && guarded.blocks.is_empty();
        let mut outcome = if is_idle { Outcome::DONE } else { run(vec![guarded]).await? };
        if !outcome.is_done() {
            run(by_slot(plan, Phase::Undo, false)).await?;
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
                _ => run(by_slot(plan, phase, outcome.was_overtaken())).await,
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

    /// The follow-ups and the correction's test go out beside the last phase, so that they cost no round trip.
    async fn finish(&self, plan: &Plan, so_far: Outcome) -> Result<Outcome, Error> {
        let mut transactions = by_slot(plan, Phase::Finish, false);
        if !so_far.skipped() {
            transactions.extend(by_slot(plan, Phase::FollowUp, so_far.was_overtaken()));
        }
        if let Some(correction) = &plan.correction {
            transactions.push(Transaction { guard: vec![&correction.unless], ..Transaction::default() });
        }
        match (self.run(transactions, plan.is_essential).await?.is_done(), &plan.correction) {
            (false, Some(correction)) => {
                let part =
                    BlockPart { latest_only: false, when: None, operations: correction.operations.iter().collect() };
                self.run(vec![Transaction { blocks: vec![part], ..Transaction::default() }], plan.is_essential).await
            }
            _ => Ok(Outcome::DONE),
        }
    }

    /// Each transaction in a call of its own, all at once.
    async fn run(&self, transactions: Vec<Transaction<'_>>, is_essential: bool) -> Result<Outcome, Error> {
        let call = async |transaction| {
            self.call(transaction, is_essential).await?.pop().ok_or(Error::Refused("an empty reply".into()))
        };
        let outcomes = join_all(transactions.chunks(1).map(call)).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(outcomes.into_iter().fold(Outcome::DONE, |all, next| if all.is_done() { all.and(next) } else { all }))
    }

    async fn call(&self, transactions: &[Transaction<'_>], is_essential: bool) -> Result<Vec<Outcome>, Error> {
        let input = Input::writes(transactions);
        let mut answer = WRITE.call(&self.redis, &input, None).await;
        if answer == Err(Error::Timeout) {
            answer = WRITE.call(&self.redis, &input, None).await;
        }
        if answer == Err(Error::Full) && is_essential {
            answer = WRITE.call(&self.redis, &input, Some("essential")).await;
        }
        let outcomes: Vec<_> = answer?.iter().map(|code| Outcome(code.int().unwrap_or(0))).collect();
        let done = transactions.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_done() && !outcome.skipped());
        let mut operations = done.flat_map(|(transaction, _)| &transaction.blocks).flat_map(|part| &part.operations);
        if operations.any(|operation| matches!(operation, Operation::PublishSeldom { .. })) {
            self.woke_reaper_at.set(time::now());
        }
        Ok(outcomes)
    }
}

/// About how many bytes the plan sends.
fn size(plan: &Plan) -> usize {
    plan.blocks.iter().flat_map(|block| &block.operations).map(|operation| operation.call().size()).sum()
}

fn transaction(plans: &[Plan]) -> Transaction<'_> {
    Transaction {
        guard: plans.iter().flat_map(|plan| &plan.guard).collect(),
        blocks: plans.iter().flat_map(|plan| parts(plan, |phase| phase != Phase::Undo)).collect(),
        receipt: plans.last().and_then(|plan| plan.receipt.as_ref()),
    }
}

fn parts(plan: &Plan, wanted: impl Fn(Phase) -> bool) -> impl Iterator<Item = BlockPart<'_>> {
    let blocks = plan.blocks.iter().filter(move |block| wanted(block.phase) && !block.operations.is_empty());
    blocks.map(|block| BlockPart {
        latest_only: block.latest_only,
        when: block.when.as_ref(),
        operations: block.operations.iter().collect(),
    })
}

fn by_slot(plan: &Plan, phase: Phase, overtaken: bool) -> Vec<Transaction<'_>> {
    let slot_of = |operation: &Operation| slot(operation.call().key());
    let mut transactions = BTreeMap::<_, Transaction>::new();
    for part in parts(plan, |other| other == phase).filter(|part| !(overtaken && part.latest_only)) {
        for operations in part.operations.chunk_by(|one, other| slot_of(one) == slot_of(other)) {
            let transaction = transactions.entry(slot_of(operations[0])).or_default();
            transaction.blocks.push(BlockPart { operations: operations.to_vec(), ..part });
        }
    }
    transactions.into_values().collect()
}
