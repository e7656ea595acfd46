//! The Java types in a stream.

use super::decode_text;
use super::graph::{Cursor, Item};
use super::shape::Shape;
use crate::codec::number::NumberType;
use crate::codec::stored::{self, Stored, Type};

impl Cursor<'_> {
    /// The types of a value that has a JSON form, and so is within the limits and has no cycle.
    pub(in crate::codec) fn types(self) -> Stored {
        match self.item {
            Item::Null => Stored::scalar(Type::Null, false),
            Item::Text(_) => Stored::scalar(Type::String, false),
            _ => self.object_types().unwrap_or_else(Stored::other),
        }
    }

    fn object_types(self) -> Option<Stored> {
        let name = self.classes().next()?.name;
        if let Some(class) = NumberType::of_class(name) {
            return Some(self.number_type(class));
        }
        let (class, by_java) = match name {
            b"java.lang.Boolean" => return Some(Stored::scalar(Type::Boolean, false)),
            // What `List.of`, `Set.of` and `Map.of` are stored as.
            b"java.util.CollSer" => match self.int_field("tag")? & 0xff {
                1 | 4 => (Type::List, true),
                3 => (Type::Map, true),
                _ => return None,
            },
            _ => stored::collection(name)?,
        };
        let entry = |key, value| match key {
            Item::Text(key) => Some((decode_text(key).ok()?.into_owned(), self.at(value).types())),
            _ => None,
        };
        let parts = match self.shape().ok()? {
            Shape::List(items) => items.iter().map(|item| (String::new(), self.at(*item).types())).collect(),
            Shape::Map(items) => {
                items.as_chunks().0.iter().map(|[key, value]| entry(*key, *value)).collect::<Option<_>>()?
            }
            Shape::Entry(key, value) => vec![entry(key.item, value.item)?],
            _ => return None,
        };
        Some(Stored::container(class, by_java, parts))
    }

    fn number_type(self, class: NumberType) -> Stored {
        let by_java = match class {
            NumberType::Integer | NumberType::Double => false,
            NumberType::Long => self.int_field("value").is_none_or(|n| i32::try_from(n).is_ok()),
            _ => true,
        };
        let places = self.int_field("scale").and_then(|scale| scale.try_into().ok()).unwrap_or(0);
        Stored { places, ..Stored::scalar(Type::Number(class), by_java) }
    }
}
