//! Operations, tests and reads as the Lua scripts take them: a function's name and its named arguments.

use super::operation::{
    BoundedStream, Command, Condition, FieldValues, Operation, Read, Receipt, SnapshotKeys, SnapshotWrite, Test,
};

/// One argument. Lua gets numbers as their digits, since it would round large ones on their way to Redis.
pub enum Argument<'a> {
    Key(&'a str),
    Bytes(&'a [u8]),
    Number(i64),
    Flag(bool),
    /// A list of each name and its value in turn.
    Fields(&'a FieldValues),
    Names(&'a [String]),
}

/// What a script is asked to do.
pub enum Call<'a> {
    Redis(&'a Command),
    /// The first argument is a key.
    Function(&'static str, Vec<(&'static str, Argument<'a>)>),
}

use Argument::{Bytes, Fields, Flag, Key, Names, Number};

impl<'a> Call<'a> {
    /// The key that decides its slot.
    pub fn key(&self) -> &'a str {
        match self {
            Self::Redis(command) => &command.key,
            Self::Function(_, arguments) => match arguments.first() {
                Some((_, Key(key))) => key,
                _ => "",
            },
        }
    }

    /// About how many bytes it sends.
    pub fn size(&self) -> usize {
        let size = |(_, argument): &(_, Argument)| match argument {
            Bytes(bytes) => bytes.len(),
            Fields(fields) => fields.iter().map(|(_, value)| value.len()).sum(),
            _ => 0,
        };
        match self {
            Self::Redis(command) => command.arguments.iter().map(Vec::len).sum(),
            Self::Function(_, arguments) => arguments.iter().map(size).sum(),
        }
    }
}

fn text(text: &str) -> Argument<'_> {
    Bytes(text.as_bytes())
}

fn count(count: usize) -> Argument<'static> {
    Number(count.try_into().unwrap_or(i64::MAX))
}

fn of_snapshot(keys: &SnapshotKeys) -> Vec<(&'static str, Argument<'_>)> {
    vec![("snapshot", Key(&keys.key)), ("old_snapshot", Key(&keys.old_key)), ("ttl", Number(keys.ttl))]
}

fn of_stream(stream: &BoundedStream) -> Vec<(&'static str, Argument<'_>)> {
    vec![
        ("stream", Key(&stream.key)),
        ("sizes", Key(&stream.sizes_key)),
        ("max_length", count(stream.max_length)),
        ("small_bytes", count(stream.small_bytes)),
        ("max_large_bytes", count(stream.max_large_bytes)),
        ("memory_parts", count(stream.memory_parts)),
    ]
}

fn joined<T>(mut first: Vec<T>, rest: impl IntoIterator<Item = T>) -> Vec<T> {
    first.extend(rest);
    first
}

impl Operation {
    /// As `write.lua` takes it.
    pub fn call(&self) -> Call<'_> {
        let (function, arguments) = match self {
            Self::Command(command) => return Call::Redis(command),
            Self::WriteFields { hash, set, activity, remove, snapshot } => {
                let own = vec![
                    ("hash", Key(hash)),
                    ("set", Fields(set)),
                    ("activity", Fields(activity)),
                    ("remove", Names(remove)),
                ];
                ("write_fields", joined(own, snapshot.iter().flat_map(SnapshotWrite::arguments)))
            }
            Self::MoveSnapshot { from, to, hash } => {
                let own = [("from", Key(&from.key)), ("old_from", Key(&from.old_key)), ("hash", Key(hash))];
                ("move_snapshot", joined(of_snapshot(to), own))
            }
            Self::DropSnapshot(keys) => ("drop_snapshot", of_snapshot(keys)),
            Self::ConvertSnapshot(keys) => ("convert_snapshot", of_snapshot(keys)),
            Self::WriteRecord { record, set, epoch_from } => {
                let stats = epoch_from.as_ref().map(|stats| ("epoch_from", Key(stats)));
                ("write_record", joined(vec![("record", Key(record)), ("set", Fields(set))], stats))
            }
            Self::RaiseEpoch { stats, epoch } => {
                ("raise_epoch", vec![("stats", Key(stats)), ("epoch", Number(*epoch))])
            }
            Self::Rename { from, to } => ("rename", vec![("from", Key(from)), ("to", Key(to))]),
            Self::Discard { key, bin } => ("discard", vec![("key", Key(key)), ("bin", Key(bin))]),
            Self::JoinSortedSet { key, member, ttl, renews } => (
                "join_sorted_set",
                vec![("key", Key(key)), ("member", text(member)), ("ttl", Number(*ttl)), ("renews", Flag(*renews))],
            ),
            Self::ExtendLife { key, ttl } => ("extend_life", vec![("key", Key(key)), ("ttl", Number(*ttl))]),
            Self::Prune { due, handles, time } => {
                ("prune", vec![("due", Key(due)), ("handles", Key(handles)), ("time", Number(*time))])
            }
            Self::Count { stats, activity, kind, minute, ttl } => {
                let keys = vec![("stats", Key(stats)), ("activity", Key(activity))];
                ("count", joined(keys, [("kind", text(kind)), ("minute", Number(*minute)), ("ttl", Number(*ttl))]))
            }
            Self::Append { stream, field, text: entry } => {
                ("append", joined(of_stream(stream), [("field", text(field)), ("text", text(entry))]))
            }
            Self::Trim(stream) => ("trim", of_stream(stream)),
            Self::Enqueue { outbox, deliveries, stats, id, event, due, limits } => {
                let mut arguments =
                    vec![("outbox", Key(outbox)), ("deliveries", Key(deliveries)), ("stats", Key(stats))];
                arguments.extend([("id", text(id)), ("event", text(event)), ("due", Number(*due))]);
                if let Some(limits) = limits {
                    arguments.extend([("max_count", count(limits.max_count)), ("max_bytes", count(limits.max_bytes))]);
                    arguments.push(("memory_parts", count(limits.memory_parts)));
                }
                ("enqueue", arguments)
            }
            Self::Publish { key, channel, message } => {
                ("publish", vec![("key", Key(key)), ("channel", text(channel)), ("message", Bytes(message))])
            }
            Self::PublishSeldom { key, pause, channel, message } => (
                "publish_seldom",
                vec![
                    ("key", Key(key)),
                    ("pause", Number(*pause)),
                    ("channel", text(channel)),
                    ("message", text(message)),
                ],
            ),
        };
        Call::Function(function, arguments)
    }
}

impl SnapshotWrite {
    fn arguments(&self) -> Vec<(&'static str, Argument<'_>)> {
        let (mode, keys) = match self {
            Self::Create(keys) => ("create", keys),
            Self::Mirror(keys) => ("mirror", keys),
            Self::Compare(keys) => ("compare", keys),
        };
        joined(of_snapshot(keys), [("mode", text(mode))])
    }
}

impl Test {
    /// As `write.lua` takes it.
    pub fn call(&self) -> Call<'_> {
        let (function, arguments) = match &self.condition {
            Condition::Missing => ("missing", vec![]),
            Condition::HasField(field) => ("has_field", vec![("field", text(field))]),
            Condition::Fields(fields) => ("fields", vec![("fields", Fields(fields))]),
            Condition::Session { fields, accessed } => {
                ("session", joined(vec![("fields", Fields(fields))], accessed.map(|at| ("accessed", Number(at)))))
            }
            Condition::FieldCount { count: fields, except } => {
                ("field_count", vec![("count", count(*fields)), ("except", text(except))])
            }
            Condition::Score { member, score } => ("score", vec![("member", Bytes(member)), ("score", Number(*score))]),
            Condition::Tracked { due, handle } => ("tracked", vec![("due", Key(due)), ("handle", text(handle))]),
            Condition::Evicted { due, handle } => ("evicted", vec![("due", Key(due)), ("handle", text(handle))]),
        };
        Call::Function(function, joined(vec![("key", Key(&self.key))], arguments))
    }
}

impl Receipt {
    /// As `write.lua` takes it.
    pub fn call(&self) -> Call<'_> {
        match self {
            Self::Member { key, name, ttl } => {
                Call::Function("member", vec![("key", Key(key)), ("name", text(name)), ("ttl", Number(*ttl))])
            }
            Self::Value { key, value } => Call::Function("value", vec![("key", Key(key)), ("value", text(value))]),
        }
    }
}

impl Read {
    /// As `read.lua` takes it.
    pub fn call(&self) -> Call<'_> {
        match self {
            Self::Command(command) => Call::Redis(command),
            Self::StreamPage { stream, newest_first, after, count: entries, bytes } => {
                let mut arguments = vec![("stream", Key(stream)), ("newest_first", Flag(*newest_first))];
                arguments.extend([("count", count(*entries)), ("bytes", count(*bytes))]);
                Call::Function("stream_page", joined(arguments, after.as_ref().map(|id| ("after", text(id)))))
            }
        }
    }
}
