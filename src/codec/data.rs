//! An origin's value, with the Java class that each part of it is to be written as.

use serde_json::Value;

use super::number::Number;

/// A value to be written, and the JSON that it was made from.
pub(super) struct Data<'a> {
    pub(super) json: &'a Value,
    pub(super) java: Java<'a>,
}

/// What Java will read.
pub(super) enum Java<'a> {
    Null,
    Boolean(bool),
    String(&'a str),
    Number(Number),
    ArrayList(Vec<Data<'a>>),
    /// A `LinkedHashMap`, or else a `HashMap`.
    Map {
        linked: bool,
        entries: Vec<(&'a str, Data<'a>)>,
    },
}

impl<'a> Data<'a> {
    /// The plain types for a value that has passed `limits::check`.
    pub(super) fn plain(json: &'a Value) -> Self {
        let java = match json {
            Value::Null => Java::Null,
            Value::Bool(flag) => Java::Boolean(*flag),
            Value::String(text) => Java::String(text),
            Value::Number(n) => {
                Java::Number(n.as_i64().map_or_else(|| Number::Double(n.as_f64().unwrap_or(f64::NAN)), Number::Whole))
            }
            Value::Array(items) => Java::ArrayList(items.iter().map(Self::plain).collect()),
            Value::Object(members) => {
                let entries = members.iter().map(|(name, member)| (name.as_str(), Self::plain(member)));
                Java::Map { linked: true, entries: entries.collect() }
            }
        };
        Self { json, java }
    }
}
