//! Gives a new value the Java types of the one that it replaces, so that Spring's casts still hold.
//!
//! Types are compared place by place. A *place* is the attribute itself, all the elements of the
//! lists at a place, or the members of one name of the maps at a place.
//!
//! - Numbers take the type that the stored numbers of their place have.
//! - Where Java code chose a type, a value that can't have it is refused. Null fits everywhere.
//! - Where the edge could have written what is stored, nothing is refused.
//! - A new member of a map is typed as the others are, if Java code gave them all one type.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Error;
use super::data::{Data, Java};
use super::limits::MAX_VALUES;
use super::number;
use super::stored::{Stored, Type};

/// Stored values that may be looked at. A map's are looked at again for its new members.
const MAX_VISITS: usize = 16 * MAX_VALUES;

/// Whether an origin has sent back what it was shown.
pub(super) fn is_unchanged(shown: &Value, sent: &Value) -> bool {
    match (shown, sent) {
        (Value::Number(a), Value::Number(b)) => number::are_equal(a, b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_unchanged(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_unchanged(a, b)))
        }
        _ => shown == sent,
    }
}

/// Changes the types in `data` to those of `stored`.
pub(super) fn keep_types(data: &mut Data<'_>, stored: &Stored) -> Result<(), Error> {
    let mut visits = MAX_VISITS;
    let old = if stored.class == Type::Null { Vec::new() } else { vec![stored] };
    Place { new: vec![data], old, inside_java: false }.keep_types(&mut visits)
}

/// The new and the stored values of one place.
#[derive(Default)]
struct Place<'p, 'a> {
    new: Vec<&'p mut Data<'a>>,
    /// None of these is null, which has no type.
    old: Vec<&'p Stored>,
    /// A container round this place is Java's, so even the plain types here were chosen by it.
    inside_java: bool,
}

impl Place<'_, '_> {
    fn keep_types(mut self, visits: &mut usize) -> Result<(), Error> {
        self.new.retain(|new| !new.json.is_null());
        if self.new.is_empty() || self.old.is_empty() {
            return Ok(());
        }
        let classes = distinct(self.old.iter().map(|old| old.class));
        if self.inside_java || self.old.iter().any(|old| old.has_java) {
            let has_precedent = |new: &&mut Data<'_>| classes.iter().any(|class| is_like(*class, new.json));
            if classes.contains(&Type::Other) || !self.new.iter().all(has_precedent) {
                return Err(Error::JavaType);
            }
        }
        self.keep_number_type(&classes)?;
        self.descend(&classes, visits)
    }

    fn keep_number_type(&mut self, classes: &[Type]) -> Result<(), Error> {
        let is_number = |class: &Type| matches!(class, Type::Number(_));
        let old = self.old.iter().filter(|old| is_number(&old.class));
        let by_java = old.clone().any(|old| old.by_java);
        let places = old.map(|old| old.places).min().unwrap_or(0);
        let types: Vec<_> = classes.iter().copied().filter(is_number).collect();
        // Among strings, a string is a string.
        let is_candidate = |json: &Value| json.is_number() || (json.is_string() && !classes.contains(&Type::String));
        let candidates = self.new.iter_mut().filter(|new| is_candidate(new.json));
        let mut new: Vec<_> = candidates.filter(|new| types.iter().any(|class| is_like(*class, new.json))).collect();

        let &[Type::Number(class)] = types.as_slice() else {
            // Nothing says which of several types a new number should have.
            return if by_java && !new.is_empty() { Err(Error::JavaType) } else { Ok(()) };
        };
        match new.iter().map(|new| class.hold(new.json, places)).collect::<Option<Vec<_>>>() {
            Some(numbers) => new.iter_mut().zip(numbers).for_each(|(new, number)| new.java = Java::Number(number)),
            None if by_java || self.inside_java => return Err(Error::NumberRange(class.name())),
            None => {}
        }
        Ok(())
    }

    fn descend(self, classes: &[Type], visits: &mut usize) -> Result<(), Error> {
        let is_container = |old: &Stored| matches!(old.class, Type::List | Type::Map | Type::HashMap);
        let inside_java = self.inside_java || self.old.iter().any(|old| old.by_java && is_container(old));
        let place = || Self { inside_java, ..Self::default() };
        let (mut elements, mut new_members, mut members) = (place(), place(), BTreeMap::new());
        for old in self.old {
            *visits = visits.checked_sub(old.parts.len()).ok_or(Error::TooLarge)?;
            for (name, part) in old.parts.iter().filter(|(_, part)| part.class != Type::Null) {
                if old.class == Type::List {
                    elements.old.push(part);
                } else {
                    members.entry(name.as_str()).or_insert_with(place).old.push(part);
                    new_members.old.push(part);
                }
            }
        }
        for new in self.new {
            match &mut new.java {
                Java::ArrayList(items) => elements.new.extend(items),
                Java::Map { linked, entries } => {
                    *linked = classes.contains(&Type::Map) || !classes.contains(&Type::HashMap);
                    for (name, member) in entries {
                        members.get_mut(*name).unwrap_or(&mut new_members).new.push(member);
                    }
                }
                _ => {}
            }
        }
        new_members.keep_if_uniform();
        [elements, new_members].into_iter().chain(members.into_values()).try_for_each(|place| place.keep_types(visits))
    }

    /// Keeps the new members that a `Map<String, T>` would cast to `T`. Any other map is a record,
    /// whose members say nothing about each other.
    fn keep_if_uniform(&mut self) {
        let classes = distinct(self.old.iter().map(|old| old.class));
        let by_java = self.inside_java || self.old.iter().any(|old| old.has_java);
        match classes.as_slice() {
            [Type::Other] => {}
            [class] if by_java => self.new.retain(|new| is_like(*class, new.json)),
            _ => self.new.clear(),
        }
    }
}

/// Whether origins see values of this class as JSON of this kind.
fn is_like(class: Type, json: &Value) -> bool {
    match class {
        Type::Boolean => json.is_boolean(),
        Type::String => json.is_string(),
        Type::Number(class) => json.is_number() || (class.is_big() && json.is_string()),
        Type::List => json.is_array(),
        Type::Map | Type::HashMap => json.is_object(),
        Type::Null | Type::Other => false,
    }
}

fn distinct(classes: impl Iterator<Item = Type>) -> Vec<Type> {
    let mut seen = Vec::new();
    for class in classes {
        if !seen.contains(&class) {
            seen.push(class);
        }
    }
    seen
}
