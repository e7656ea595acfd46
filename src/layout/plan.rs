//! A write, as data: "if the guard holds, run these commands".
//!
//! One Redis runs a plan as a single script. A cluster can't, so each block has a [`Phase`] that
//! says where it stands in relation to the guarded part.

pub struct Command {
    /// A Redis command, or one of the script's own, which start with `@`.
    pub name: &'static str,
    pub key: String,
    pub arguments: Vec<Vec<u8>>,
    /// A second key, in the same slot. It comes before the arguments.
    pub other_key: Option<String>,
}

impl Command {
    pub fn new(name: &'static str, key: &str, arguments: Vec<Vec<u8>>) -> Self {
        Self { name, key: key.to_owned(), arguments, other_key: None }
    }

    pub fn and_key(mut self, key: String) -> Self {
        self.other_key = Some(key);
        self
    }

    pub fn expire(key: &str, after: i64) -> Self {
        Self::new("PEXPIRE", key, vec![after.to_string().into_bytes()])
    }

    /// `HSET` and `HDEL` for these fields, in pieces that Lua can unpack.
    pub fn put<'a>(key: &str, fields: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>) -> Vec<Self> {
        let (mut set, mut removed) = (Vec::new(), Vec::new());
        for (field, value) in fields {
            match value {
                Some(value) => set.extend([field.into(), value.to_vec()]),
                None => removed.push(field.into()),
            }
        }
        let mut commands = Vec::new();
        for (name, mut rest) in [("HSET", set), ("HDEL", removed)] {
            while !rest.is_empty() {
                let tail = rest.split_off(rest.len().min(MAX_ARGUMENTS));
                commands.push(Self::new(name, key, std::mem::replace(&mut rest, tail)));
            }
        }
        commands
    }
}

pub const MAX_ARGUMENTS: usize = 2000;

/// Fields and the bytes that they must hold. Empty stands for missing.
pub type Expected = Vec<(String, Vec<u8>)>;

pub enum Condition {
    Exists,
    Missing,
    Fields(Expected),
    /// As `Fields`, for a hash that must also have a last access. If that is later than the time
    /// given, the plan is overtaken: it still runs, but not its `latest_only` blocks.
    Session(Expected, Option<i64>),
    FieldCount(usize),
    Score(String, String),
    /// The set lacks this receipt. If it has it, the plan has run before.
    Unreceipted(String),
}

pub struct Test {
    pub key: String,
    pub condition: Condition,
}

impl Condition {
    pub fn on(self, key: &str) -> Test {
        Test { key: key.to_owned(), condition: self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// What must be in place should the edge die right after the guarded part.
    Prepare,
    /// In the slot of the plan's home key, and atomic with the guard.
    Guarded,
    /// Takes back `Prepare` when the guard fails.
    Undo,
    /// Removes old index entries, while the ledger still knows of them.
    Retire,
    Ledger,
    /// Adds index entries, once the ledger knows of them.
    Index,
    /// Tells the sweep that nothing is left to repair. A block of this phase that has a test is a
    /// remedy: it runs if the test fails, and its keys may be in any slot.
    Finish,
}

pub struct Block {
    pub phase: Phase,
    pub latest_only: bool,
    /// With a test, all the block's keys are in its slot, except in [`Phase::Finish`].
    pub when: Option<Test>,
    pub commands: Vec<Command>,
}

impl Block {
    pub fn when(&mut self, test: Test) -> &mut Self {
        self.when = Some(test);
        self
    }

    pub fn latest_only(&mut self, only: bool) -> &mut Self {
        self.latest_only = only;
        self
    }
}

pub struct Plan {
    pub home: String,
    pub guard: Vec<Test>,
    pub blocks: Vec<Block>,
}

impl Plan {
    pub fn new(home: String) -> Self {
        Self { home, guard: Vec::new(), blocks: Vec::new() }
    }

    /// Blocks are kept in the order of their phases.
    pub fn add(&mut self, phase: Phase, commands: Vec<Command>) -> &mut Block {
        let block = Block { phase, latest_only: false, when: None, commands };
        let place = self.blocks.partition_point(|other| other.phase <= phase);
        self.blocks.insert(place, block);
        &mut self.blocks[place]
    }
}
