//! A write, as data: "if the guard holds, run these commands".
//!
//! One Redis runs a plan as a single script. A cluster can't, so each block has a [`Phase`] that
//! says where it stands in relation to the guarded part.

/// One command, whose key is kept apart so that its slot is known.
pub struct Command {
    /// A Redis command, or one of the script's own, which start with `@`.
    pub name: &'static str,
    pub key: String,
    pub arguments: Vec<Vec<u8>>,
    /// More keys, in the same slot. They come before the arguments.
    pub other_keys: Vec<String>,
}

impl Command {
    /// A command with one key.
    pub fn new(name: &'static str, key: &str, arguments: Vec<Vec<u8>>) -> Self {
        Self { name, key: key.to_owned(), arguments, other_keys: Vec::new() }
    }

    /// Adds another key.
    pub fn and_key(mut self, key: String) -> Self {
        self.other_keys.push(key);
        self
    }

    /// Has the key expire after so many milliseconds.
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

/// Lua can unpack only so many values into one call.
pub const MAX_ARGUMENTS: usize = 2000;

/// Fields and the bytes that they must hold. Empty stands for missing.
pub type Expected = Vec<(String, Vec<u8>)>;

/// Something that the write script can check of a key.
pub enum Condition {
    Exists,
    Missing,
    Fields(Expected),
    /// As `Fields`, for a hash that must also have a last access. If that is later than the time
    /// given, the plan is overtaken: it still runs, but not its `latest_only` blocks.
    Session(Expected, Option<i64>),
    /// The hash has so many fields, not counting this one.
    FieldCount(usize, &'static str),
    Score(String, String),
    /// Adds this receipt to a set that is kept for so long, and holds unless it was there. It is a guard's
    /// last test, and if it was there the plan counts as done: it has run before.
    Receipt(String, i64),
}

/// A condition and its key.
pub struct Test {
    pub key: String,
    pub condition: Condition,
}

impl Condition {
    /// The test of this condition on that key.
    pub fn on(self, key: &str) -> Test {
        Test { key: key.to_owned(), condition: self }
    }
}

/// When a block runs on a cluster. One Redis runs all but `Undo`, in this order.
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
    /// Removes what only the old record needed, unless a block of the plan was skipped. Only on a cluster.
    Cleanup,
    /// Tells the sweep that nothing is left to repair.
    Finish,
}

/// Commands that run or are skipped together.
pub struct Block {
    pub phase: Phase,
    /// Skipped if a later request has touched the session since the plan was made.
    pub latest_only: bool,
    /// Skipped unless this holds. All the block's keys are then in the test's slot.
    pub when: Option<Test>,
    pub commands: Vec<Command>,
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

/// For a cluster only: commands to run at the very end, if a test no longer holds by then.
pub struct Remedy {
    pub unless: Test,
    pub commands: Vec<Command>,
}

/// One write: if every test of the guard holds, the blocks run.
pub struct Plan {
    /// The key in whose slot the guard and [`Phase::Guarded`] run as one step.
    pub home: String,
    pub guard: Vec<Test>,
    pub blocks: Vec<Block>,
    pub remedy: Option<Remedy>,
}

impl Plan {
    /// A plan that does nothing yet.
    pub fn new(home: String) -> Self {
        Self { home, guard: Vec::new(), blocks: Vec::new(), remedy: None }
    }

    /// About how many bytes it sends.
    pub fn weight(&self) -> usize {
        self.blocks.iter().flat_map(|block| &block.commands).flat_map(|command| &command.arguments).map(Vec::len).sum()
    }

    /// As [`Self::add`], before the other blocks of that phase.
    pub fn add_first(&mut self, phase: Phase, commands: Vec<Command>) {
        let place = self.blocks.partition_point(|other| other.phase < phase);
        self.blocks.insert(place, Block { phase, latest_only: false, when: None, commands });
    }

    /// Blocks are kept in the order of their phases.
    pub fn add(&mut self, phase: Phase, commands: Vec<Command>) -> &mut Block {
        let block = Block { phase, latest_only: false, when: None, commands };
        let place = self.blocks.partition_point(|other| other.phase <= phase);
        self.blocks.insert(place, block);
        &mut self.blocks[place]
    }
}
