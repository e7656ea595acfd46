//! Jackson's JSON, with and without type hints: reading it, and telling a hint from data.

mod digits;
mod listed;
mod types;
mod write;

use serde_json::{Map, Value};

use super::limits::Budget;
use super::view::View;
use super::{Error, secrets};
pub(super) use types::types;
pub(super) use write::{encode, string};

const CLASS: &str = "@class";

/// The stored JSON as it is, hints and all.
pub(super) fn parse(bytes: &[u8]) -> Result<Value, Error> {
    serde_json::from_slice(bytes).map_err(|_| Error::Malformed)
}

pub(super) fn decode(bytes: &[u8], typed: bool) -> Result<Value, Error> {
    let mut value = if typed { parse(&digits::quote_long_numbers(bytes))? } else { parse(bytes)? };
    make_plain(&mut value, typed, 0, &mut Budget::for_input(bytes.len()))?;
    Ok(value)
}

fn make_plain(value: &mut Value, typed: bool, depth: usize, budget: &mut Budget) -> Result<(), Error> {
    budget.value(depth)?;
    if typed && let Some((class, content)) = hint(value) {
        if secrets::is_secret_class(class.as_bytes()) {
            return Err(Error::Credentials);
        }
        if !listed::has_form(class, content) {
            return Err(Error::NoJsonForm);
        }
        if let Some(content) = value.get_mut(1) {
            *value = content.take();
        }
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| make_plain(item, typed, depth + 1, budget)),
        Value::Object(members) => {
            if holds_secret(members, typed) {
                return Err(Error::Credentials);
            }
            if typed {
                members.shift_remove(CLASS);
            }
            members.values_mut().try_for_each(|member| {
                budget.value(depth + 1)?;
                make_plain(member, typed, depth + 1, budget)
            })
        }
        _ => Ok(()),
    }
}

fn holds_secret(members: &Map<String, Value>, typed: bool) -> bool {
    match members.get(CLASS).and_then(Value::as_str) {
        Some(class) if secrets::is_secret_class(class.as_bytes()) => true,
        Some(class) if typed && class.starts_with("java.util.") => false,
        _ => {
            let secret = |(name, value): (&String, _)| secrets::is_secret_field(name, value);
            secrets::has_secret_shape(members) || (typed && members.iter().any(secret))
        }
    }
}

/// The class that a value's hint names, in either form, and the value without a wrapper.
fn hint(value: &Value) -> Option<(&str, &Value)> {
    wrapper(value).or_else(|| Some((value.get(CLASS)?.as_str()?, value)))
}

/// The class and content of `["java.util.ArrayList",[…]]` and the like.
///
/// Jackson leaves a field of a final type such as `String[]` without a wrapper, so the first
/// element has to look like a class name.
fn wrapper(value: &Value) -> Option<(&str, &Value)> {
    match value.as_array()?.as_slice() {
        [Value::String(class), content] if is_class_name(class) => Some((class, content)),
        _ => None,
    }
}

/// `EnumSet` and `EnumMap` come with their type parameters.
fn without_parameters(class: &str) -> &str {
    class.split_once('<').map_or(class, |(class, _)| class)
}

fn is_class_name(text: &str) -> bool {
    let text = without_parameters(text);
    let element = text.trim_start_matches('[');
    let name = if element.len() == text.len() {
        text
    } else if let Some(name) = element.strip_prefix('L').and_then(|n| n.strip_suffix(';')) {
        name
    } else {
        return matches!(element, "B" | "C" | "D" | "F" | "I" | "J" | "S" | "Z");
    };
    let is_part = |c: char| c.is_ascii_alphanumeric() || !c.is_ascii() || "._$".contains(c);
    name.chars().all(is_part)
        && name.rsplit_once('.').is_some_and(|(package, class)| {
            package.starts_with(|c: char| c.is_ascii_lowercase()) && class.starts_with(|c: char| c.is_ascii_uppercase())
        })
}

fn content(value: &Value) -> &Value {
    wrapper(value).map_or(value, |(_, content)| content)
}

impl View for &Value {
    fn get(self, name: &str) -> Option<Self> {
        let member = content(self).as_object()?.get(name)?;
        (!member.is_null()).then_some(member)
    }

    fn has(self, name: &str) -> bool {
        self.as_object().is_some_and(|m| m.contains_key(name))
    }

    fn is_a(self, class: &str) -> bool {
        self[CLASS] == class
    }

    fn text(self) -> Option<String> {
        match content(self) {
            Value::String(text) => Some(text.clone()),
            Value::Number(n) => Some(n.to_string()),
            _ => None,
        }
    }

    fn flag(self) -> Option<bool> {
        self.as_bool()
    }

    fn elements(self) -> Vec<Self> {
        content(self).as_array().into_iter().flatten().collect()
    }
}
