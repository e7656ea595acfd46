//! Which type hints name a class that has a JSON form. `jdk::shape` is the same list for streams.

use serde_json::Value;

use crate::codec::number::NumberType;
use crate::codec::platform::is_jdk_class;

const SCALARS: [&str; 15] = [
    "java.lang.Boolean",
    "java.lang.Character",
    "java.lang.String",
    "java.net.URI",
    "java.sql.Date",
    "java.sql.Time",
    "java.sql.Timestamp",
    "java.util.Currency",
    "java.util.Date",
    "java.util.Locale",
    "java.util.UUID",
    "java.util.concurrent.atomic.AtomicBoolean",
    "java.util.concurrent.atomic.AtomicInteger",
    "java.util.concurrent.atomic.AtomicLong",
    "java.util.concurrent.atomic.AtomicReference",
];

/// How the names of the maps in `java.util` end.
const MAPS: [&str; 5] = ["Map", "Map1", "MapN", "Hashtable", "Properties"];

/// Whether origins may see `content`, which Jackson wrote for an instance of `class`.
pub(super) fn has_form(class: &str, content: &Value) -> bool {
    let class = super::without_parameters(class);
    let is_collection = class.starts_with("java.util.")
        && (content.is_array() || (content.is_object() && MAPS.iter().any(|map| class.ends_with(map))));
    !is_jdk_class(class.as_bytes())
        || is_collection
        || SCALARS.contains(&class)
        || NumberType::of_class(class.as_bytes()).is_some()
        || (class.starts_with("java.time.") && !content.is_object())
        || content.as_str().is_some_and(is_constant)
}

/// A hint doesn't say that its class is an enum, but the JDK names its constants in one way.
fn is_constant(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase()) && text.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}
