//! A write, as data: "if the guard holds, run these operations".
//!
//! One Redis runs a plan as a single script. A cluster can't, so each block has a [`Phase`] that
//! says where it stands in relation to the guarded part.

use super::operation::{Operation, Receipt, Test};

/// When a block runs in a phased plan. An atomic plan runs all but `Undo` after its guard, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// What must be in place should the edge die right after the guarded part.
    Prepare,
    /// In the slot of the plan's home key, and atomic with the guard.
    Guarded,
    /// Takes back `Prepare` when the guard fails.
    Undo,
    /// Removes old index entries, while the ledger still knows of them.
    Unindex,
    /// Changes the ledger's record, and writes the events.
    Ledger,
    /// Adds index entries, once the ledger knows of them.
    Index,
    /// What follows in other slots from the change to the record. It is left out if a block was skipped.
    FollowUp,
    /// Tells the sweep that nothing is left to repair.
    Finish,
}

/// How a plan is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Execution {
    /// As one script.
    Atomic,
    /// Phase by phase, with one script for each slot.
    Phased,
}

/// Operations that run or are skipped together.
pub struct Block {
    pub phase: Phase,
    /// Skipped if a later request has touched the session since the plan was made.
    pub latest_only: bool,
    /// Skipped unless this holds. All the block's keys are then in the test's slot.
    pub when: Option<Test>,
    pub operations: Vec<Operation>,
}

impl Block {
    /// Sets the test without which the block is skipped.
    pub fn when(&mut self, test: Test) -> &mut Self {
        self.when = Some(test);
        self
    }

    /// Sets whether a later touch skips the block.
    pub fn latest_only(&mut self, only: bool) -> &mut Self {
        self.latest_only = only;
        self
    }
}

/// Operations to run at the very end of a phased plan, if a test no longer holds by then.
pub struct Correction {
    pub unless: Test,
    pub operations: Vec<Operation>,
}

/// One write: if every test of the guard holds, the blocks run.
pub struct Plan {
    /// The key in whose slot the guard and [`Phase::Guarded`] run as one step.
    pub home: String,
    pub execution: Execution,
    pub guard: Vec<Test>,
    pub blocks: Vec<Block>,
    pub correction: Option<Correction>,
    /// Where a plan needs one and brings none, the store gives it one.
    pub receipt: Option<Receipt>,
    /// Whether it runs even if Redis has reached `maxmemory`.
    pub is_essential: bool,
}

impl Plan {
    /// A plan that does nothing yet.
    pub(super) fn new(home: String, execution: Execution) -> Self {
        Self {
            home,
            execution,
            guard: Vec::new(),
            blocks: Vec::new(),
            correction: None,
            receipt: None,
            is_essential: false,
        }
    }

    /// Has the plan run on a full Redis too. That is for plans that end sessions or take next to no memory.
    pub fn essential(self) -> Self {
        Self { is_essential: true, ..self }
    }

    /// As [`Self::add`], before the other blocks of that phase.
    pub fn add_first(&mut self, phase: Phase, operations: Vec<Operation>) {
        let index = self.blocks.partition_point(|other| other.phase < phase);
        self.blocks.insert(index, Block { phase, latest_only: false, when: None, operations });
    }

    /// Blocks are kept in the order of their phases.
    pub fn add(&mut self, phase: Phase, operations: Vec<Operation>) -> &mut Block {
        let index = self.blocks.partition_point(|other| other.phase <= phase);
        self.blocks.insert(index, Block { phase, latest_only: false, when: None, operations });
        &mut self.blocks[index]
    }
}
