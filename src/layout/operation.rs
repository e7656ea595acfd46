//! What the two Lua scripts can do and test. Each variant has a function of the same name in the script.

use crate::time::Millis;

/// Redis deletes a key, and does not expire it, if its time passes during `PEXPIRE`. Spring would then fire the
/// wrong event.
const SHORTEST_TTL: Millis = 20;

/// Fields and their values. In a [`Condition`], an empty value stands for a missing field.
pub type FieldValues = Vec<(String, Vec<u8>)>;

/// One Redis command. Its keys are kept apart so that their slot is known.
pub struct Command {
    pub name: &'static str,
    pub key: String,
    /// More keys in the same slot. They come before the arguments.
    pub other_keys: Vec<String>,
    pub arguments: Vec<Vec<u8>>,
}

impl Command {
    /// A command with one key.
    pub fn new(name: &'static str, key: &str, arguments: Vec<Vec<u8>>) -> Self {
        Self { name, key: key.to_owned(), other_keys: Vec::new(), arguments }
    }

    /// A command that takes only keys. None if there are none.
    pub fn on_keys(name: &'static str, keys: impl IntoIterator<Item = String>) -> Option<Self> {
        let mut keys = keys.into_iter();
        Some(Self { name, key: keys.next()?, other_keys: keys.collect(), arguments: Vec::new() })
    }

    /// Has the key expire after `ttl`.
    pub fn expire(key: &str, ttl: Millis) -> Self {
        Self::new("PEXPIRE", key, vec![ttl.max(SHORTEST_TTL).to_string().into_bytes()])
    }
}

/// One step of the read script.
pub enum Read {
    Command(Command),
    /// Up to `count` entries after the id `after`, each as its id and its one value. It stops once they weigh `bytes`.
    StreamPage {
        stream: String,
        newest_first: bool,
        after: Option<String>,
        count: usize,
        bytes: usize,
    },
}

impl From<Command> for Read {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

/// Where a session's snapshot is, and how long a new one lives.
pub struct SnapshotKeys {
    pub key: String,
    /// Its key in format 2, which is touched only if `key` is missing.
    pub old_key: String,
    pub ttl: Millis,
}

/// How a write to a session's hash reaches its snapshot.
pub enum SnapshotWrite {
    /// The hash is new, so the written attributes are all that there is.
    Create(SnapshotKeys),
    /// The snapshot takes the written attributes. If it is missing, it is made from the whole hash.
    Mirror(SnapshotKeys),
    /// Someone else has written too, so the snapshot takes whatever differs from the hash.
    Compare(SnapshotKeys),
}

/// A stream and its bounds. The script lowers them to the stream's part of `maxmemory`.
pub struct BoundedStream {
    pub key: String,
    /// The sorted set of the sizes of its large entries.
    pub sizes_key: String,
    pub max_length: usize,
    /// Longer entries are large, and together may take `max_large_bytes`.
    pub small_bytes: usize,
    pub max_large_bytes: usize,
    /// It may take one in so many parts of `maxmemory`.
    pub memory_parts: usize,
}

/// The bounds of the outbox, with `memory_parts` as for a stream.
pub struct OutboxLimits {
    pub max_count: usize,
    pub max_bytes: usize,
    pub memory_parts: usize,
}

/// One step of the write script. All its keys are in one slot.
pub enum Operation {
    Command(Command),
    /// Sets and removes any number of fields. `activity` is set too, unless the plan was overtaken.
    WriteFields {
        hash: String,
        set: FieldValues,
        activity: FieldValues,
        remove: Vec<String>,
        snapshot: Option<SnapshotWrite>,
    },
    /// Renames a snapshot. If there is none, the `hash` that has taken its new name is copied.
    MoveSnapshot {
        from: SnapshotKeys,
        to: SnapshotKeys,
        hash: String,
    },
    DropSnapshot(SnapshotKeys),
    /// Rewrites a snapshot of format 2, unless a write has made a newer one.
    ConvertSnapshot(SnapshotKeys),
    /// Sets a record's fields. With `epoch_from`, a shard's counts, the record also takes that shard's epoch.
    WriteRecord {
        record: String,
        set: FieldValues,
        epoch_from: Option<String>,
    },
    /// Moves the epoch in a shard's counts up, and never down.
    RaiseEpoch {
        stats: String,
        epoch: i64,
    },
    /// Does nothing if `from` is missing.
    Rename {
        from: String,
        to: String,
    },
    /// Deletes a key under another name, so that nobody hears of its deletion.
    Discard {
        key: String,
        bin: String,
    },
    /// Adds a member with the score 0. If it is new, or with `renews`, the set then lives for at least `ttl`.
    JoinSortedSet {
        key: String,
        member: String,
        ttl: Millis,
        renews: bool,
    },
    /// Has the key live for at least `ttl`.
    ExtendLife {
        key: String,
        ttl: Millis,
    },
    /// Removes a few handles that were due before `time` from both sets.
    Prune {
        due: String,
        handles: String,
        time: Millis,
    },
    /// Counts an event in a shard's totals and in a day's counts by minute.
    Count {
        stats: String,
        activity: String,
        kind: &'static str,
        minute: Millis,
        ttl: Millis,
    },
    /// Adds an entry, and drops the oldest until the stream is within its bounds.
    Append {
        stream: BoundedStream,
        field: &'static str,
        text: String,
    },
    /// Drops the oldest entries of a stream that takes more than its part of `maxmemory`.
    Trim(BoundedStream),
    /// Queues an event for the webhook, or counts it as dropped if the outbox is full.
    Enqueue {
        outbox: String,
        deliveries: String,
        stats: String,
        id: String,
        event: String,
        due: Millis,
        limits: Option<OutboxLimits>,
    },
    /// `key` only chooses the node.
    Publish {
        key: String,
        channel: String,
        message: Vec<u8>,
    },
    /// Publishes, unless `key` shows that this was done less than `pause` ago.
    PublishSeldom {
        key: String,
        pause: Millis,
        channel: &'static str,
        message: String,
    },
}

/// The operation that runs one command with one key.
pub fn command(name: &'static str, key: &str, arguments: Vec<Vec<u8>>) -> Operation {
    Operation::Command(Command::new(name, key, arguments))
}

/// The operation that has a key expire after `ttl`.
pub fn expire(key: &str, ttl: Millis) -> Operation {
    Operation::Command(Command::expire(key, ttl))
}

/// Something that the write script can check of a key.
pub enum Condition {
    Missing,
    /// Unlike `EXISTS`, this counts as a use of the key, which keeps Redis from evicting it.
    HasField(&'static str),
    Fields(FieldValues),
    /// As `Fields`, for a hash that must also have a last access. If that is later than `accessed`, the plan is
    /// *overtaken*: it still runs, but leaves out what only the latest access may write.
    Session {
        fields: FieldValues,
        accessed: Option<Millis>,
    },
    /// The hash has so many fields, not counting `except`.
    FieldCount {
        count: usize,
        except: &'static str,
    },
    Score {
        member: Vec<u8>,
        score: i64,
    },
    /// The session has not had its ending event: its record exists, or the set `due` lists its handle.
    Tracked {
        due: String,
        handle: String,
    },
    /// The set `due` lists the handle, and the record is missing.
    Evicted {
        due: String,
        handle: String,
    },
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

/// What shows that a plan has run, so that it can be sent again after a lost reply.
pub enum Receipt {
    /// The plan adds this random name to a set that lives for `ttl`.
    Member { key: String, name: String, ttl: Millis },
    /// The plan itself sets the key to this value, which no other plan would.
    Value { key: String, value: String },
}
