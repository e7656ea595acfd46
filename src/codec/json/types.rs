//! The Java types that Jackson makes of stored JSON.

use serde_json::Value;

use super::{CLASS, hint};
use crate::codec::number::NumberType;
use crate::codec::stored::{self, Stored, Type};

/// The types of a value as it is stored, hints and all.
pub(in crate::codec) fn types(value: &Value, typed: bool) -> Stored {
    let number = |class| Stored::scalar(Type::Number(class), false);
    match value {
        Value::Null => Stored::scalar(Type::Null, false),
        Value::Bool(_) => Stored::scalar(Type::Boolean, false),
        Value::String(_) => Stored::scalar(Type::String, false),
        Value::Number(n) => match n.as_i64().map(i32::try_from) {
            Some(Ok(_)) => number(NumberType::Integer),
            Some(Err(_)) => number(NumberType::Unhinted),
            None => number(NumberType::Double),
        },
        _ if typed => hinted(value).unwrap_or_else(Stored::other),
        Value::Array(_) => Stored::container(Type::List, false, parts(value, false)),
        Value::Object(_) => Stored::container(Type::Map, false, parts(value, false)),
    }
}

fn hinted(value: &Value) -> Option<Stored> {
    let (name, content) = hint(value)?;
    if let Some(class) = NumberType::of_class(name.as_bytes()) {
        return Some(Stored::scalar(Type::Number(class), true));
    }
    let (class, by_java) = stored::collection(name.as_bytes())?;
    Some(Stored::container(class, by_java, parts(content, true)))
}

fn parts(container: &Value, typed: bool) -> Vec<(String, Stored)> {
    match container {
        Value::Array(items) => items.iter().map(|item| (String::new(), types(item, typed))).collect(),
        Value::Object(members) => {
            let members = members.iter().filter(|(name, _)| !typed || *name != CLASS);
            members.map(|(name, member)| (name.clone(), types(member, typed))).collect()
        }
        _ => Vec::new(),
    }
}
