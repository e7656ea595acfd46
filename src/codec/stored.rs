//! The Java types of a stored value, without its content.

use super::number::NumberType;

/// What a stored value can be cast to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Null,
    Boolean,
    String,
    Number(NumberType),
    /// A list that an `ArrayList` can stand in for.
    List,
    /// A map with string keys that a `LinkedHashMap` can stand in for.
    Map,
    HashMap,
    /// A class that the edge can't write: a set, an enum, a date, an application's own.
    Other,
}

/// One stored value and its parts.
pub(super) struct Stored {
    pub(super) class: Type,
    /// The edge would not have chosen this class for this value, so Java code did.
    pub(super) by_java: bool,
    /// That holds for this value or for any part of it.
    pub(super) has_java: bool,
    /// The digits after the point of a `BigDecimal`, where they are known.
    pub(super) places: usize,
    /// A map's values with their keys, or a list's elements with empty names.
    pub(super) parts: Vec<(String, Stored)>,
}

impl Stored {
    pub(super) fn scalar(class: Type, by_java: bool) -> Self {
        Self::container(class, by_java, Vec::new())
    }

    pub(super) fn container(class: Type, by_java: bool, parts: Vec<(String, Self)>) -> Self {
        let has_java = by_java || parts.iter().any(|(_, part)| part.has_java);
        Self { class, by_java, has_java, places: 0, parts }
    }

    pub(super) fn other() -> Self {
        Self::scalar(Type::Other, true)
    }
}

/// The type of a collection of this class, and whether only Java code writes it.
///
/// Code can't name the JDK's private classes, so it casts those to `List` or `Map`.
pub(super) fn collection(class: &[u8]) -> Option<(Type, bool)> {
    Some(match class.strip_prefix(b"java.util.")? {
        b"ArrayList" => (Type::List, false),
        b"LinkedHashMap" => (Type::Map, false),
        b"HashMap" => (Type::HashMap, true),
        b"Arrays$ArrayList"
        | b"Collections$EmptyList"
        | b"Collections$SingletonList"
        | b"Collections$UnmodifiableList"
        | b"Collections$UnmodifiableRandomAccessList"
        | b"ImmutableCollections$List12"
        | b"ImmutableCollections$ListN" => (Type::List, true),
        b"Collections$EmptyMap"
        | b"Collections$SingletonMap"
        | b"Collections$UnmodifiableMap"
        | b"ImmutableCollections$Map1"
        | b"ImmutableCollections$MapN" => (Type::Map, true),
        _ => return None,
    })
}
