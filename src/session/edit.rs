//! `increment`, `append` and `merge`: changes to the value that is stored, whatever the origin saw.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Number, Value};

use super::decision::Refusal;
use super::{Session, attribute};
use crate::codec;

/// One change to one attribute.
#[derive(Clone)]
pub enum Edit {
    Increment(Number),
    Append(Vec<Value>),
    /// A JSON Merge Patch, as in RFC 7396.
    Merge(Map<String, Value>),
}

/// The lists and objects that an update has edited so far. Each is decoded and encoded once, however
/// many edits it gets.
#[derive(Default)]
pub(super) struct Edited(BTreeMap<String, Value>);

impl Edited {
    pub(super) fn apply(&mut self, session: &mut Session, name: &str, edit: &Edit) -> Result<(), Refusal> {
        let refuse = |cause| Refusal::Attribute { name: name.to_owned(), cause };
        let field = attribute::field(name);
        let stored = session.bytes(&field).unwrap_or_default();
        let encoding = session.encoding_of(stored);
        let value = self.0.remove(name).map_or_else(|| encoding.decode(stored), Ok).map_err(refuse)?;
        let value = match (edit, value) {
            (Edit::Increment(_), Value::Array(_) | Value::Object(_)) => {
                return Err(refuse(codec::Error::NotA("a number")));
            }
            (Edit::Increment(amount), _) => {
                let sum = encoding.increment(stored, amount).map_err(refuse)?;
                session.put(&field, Some(sum));
                return Ok(());
            }
            (Edit::Append(items), Value::Null) => items.clone().into(),
            (Edit::Append(items), Value::Array(mut list)) => {
                list.extend_from_slice(items);
                list.into()
            }
            (Edit::Append(_), _) => return Err(refuse(codec::Error::NotA("a list"))),
            (Edit::Merge(patch), value @ (Value::Null | Value::Object(_))) => merge(value, patch),
            (Edit::Merge(_), _) => return Err(refuse(codec::Error::NotA("an object"))),
        };
        self.0.insert(name.to_owned(), value);
        Ok(())
    }

    /// For an attribute that a later step has set or removed.
    pub(super) fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(super) fn store(self, session: &mut Session) -> Result<(), Refusal> {
        self.0.iter().try_for_each(|(name, value)| session.set_attribute(name, value))
    }
}

/// Members keep their order, as in the `LinkedHashMap` that Spring reads.
fn merge(target: Value, patch: &Map<String, Value>) -> Value {
    let mut members = if let Value::Object(members) = target { members } else { Map::new() };
    let mut removed = BTreeSet::new();
    for (name, change) in patch {
        match change {
            Value::Null => removed.extend(members.contains_key(name).then_some(name)),
            Value::Object(inner) => {
                let member = members.entry(name).or_insert(Value::Null);
                *member = merge(member.take(), inner);
            }
            _ => drop(members.insert(name.clone(), change.clone())),
        }
    }
    if !removed.is_empty() {
        members.retain(|name, _| !removed.contains(name));
    }
    members.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_changes_what_it_names_and_keeps_the_order() {
        let cases = [
            ("null", r#"{"mug":1,"lamp":null}"#, r#"{"mug":1}"#),
            (r#"{"c":1,"b":2,"a":3}"#, r#"{"c":null,"b":[null]}"#, r#"{"b":[null],"a":3}"#),
            (r#"{"size":{"w":1,"h":2}}"#, r#"{"size":{"w":null,"d":3}}"#, r#"{"size":{"h":2,"d":3}}"#),
            (r#"{"size":[1],"note":null}"#, r#"{"size":{"w":{"cm":null}}}"#, r#"{"size":{"w":{}},"note":null}"#),
        ];
        for (stored, patch, expected) in cases {
            let (stored, patch) =
                (serde_json::from_str(stored).expect("JSON"), serde_json::from_str(patch).expect("JSON"));
            assert_eq!(merge(stored, &patch).to_string(), expected);
        }
    }
}
