//! Tells a session's encoding from its bytes, so that a team can change `store.encoding` with
//! nobody logged out.
//!
//! - Java serialization shows in a value's first bytes. One hash may mix it with JSON, because an
//!   app that is moving to JSON rewrites only the fields that change.
//! - The two kinds of JSON differ only in objects and lists, so the whole hash is looked at.

use super::attribute::{CREATED, Fields, PREFIX, data_name};
use crate::codec::Encoding;

/// How one session's values are encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encodings {
    /// For new values.
    pub own: Encoding,
    /// For stored values that are not Java serialization.
    json: Encoding,
}

impl Encodings {
    /// Where the bytes leave it open, the setting decides.
    pub fn detect(fields: &Fields, configured: Encoding) -> Self {
        let json = kind_of_json(fields, configured);
        let own = fields.get(CREATED).map_or(configured, |created| if is_java(created) { Encoding::Jdk } else { json });
        Self { own, json }
    }

    /// The encoding of one stored value.
    pub fn of(self, stored: &[u8]) -> Encoding {
        match stored {
            [] => self.own,
            _ if is_java(stored) => Encoding::Jdk,
            _ => self.json,
        }
    }
}

/// The encodings in which Spring may have written this hash. Only an object or a list tells the two kinds of JSON apart.
pub fn possible(fields: &Fields) -> Vec<Encoding> {
    match Encodings::detect(fields, Encoding::JsonTyped).own {
        Encoding::JsonTyped if !fields.values().any(|bytes| is_container(bytes)) => {
            vec![Encoding::JsonTyped, Encoding::Json]
        }
        only => vec![only],
    }
}

fn is_container(json: &[u8]) -> bool {
    matches!(json.first(), Some(b'{' | b'['))
}

/// A `String` in any encoding, such as a member of one of Spring's sets.
pub fn read_string(bytes: &[u8]) -> Option<String> {
    if is_java(bytes) { Encoding::Jdk } else { Encoding::Json }.read_string(bytes)
}

fn is_java(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0xac, 0xed])
}

fn kind_of_json(fields: &Fields, configured: Encoding) -> Encoding {
    let containers = fields.iter().filter(|(field, bytes)| is_container(bytes) && field.starts_with(PREFIX));
    // Under plain JSON an origin's data may look like a type hint, so only Spring's own attributes count.
    let evidence = containers.filter(|(field, _)| configured != Encoding::Json || data_name(field).is_none());
    let any_hint = evidence.map(|(_, bytes)| has_type_hint(bytes)).reduce(|one, other| one || other);
    if any_hint.unwrap_or(configured != Encoding::Json) { Encoding::JsonTyped } else { Encoding::Json }
}

/// Whether the value starts as `{"@class":…` or as `["some.Class",…`.
fn has_type_hint(json: &[u8]) -> bool {
    let first_item = json.strip_prefix(b"[\"").and_then(|rest| rest.split(|byte| *byte == b'"').next());
    let is_class = |name: &[u8]| {
        let is_legal = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$[;".contains(byte);
        let last_part = name.rsplit(|byte| *byte == b'.').next().filter(|part| part.len() < name.len());
        let is_named_so =
            name.starts_with(b"[") || last_part.and_then(<[u8]>::first).is_some_and(u8::is_ascii_uppercase);
        is_named_so && name.iter().all(is_legal)
    };
    json.starts_with(br#"{"@class":"#) || first_item.is_some_and(is_class)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Encoding::{Jdk, Json, JsonTyped};

    #[test]
    fn the_bytes_decide_and_then_the_setting() {
        let (list, typed_list) = (r#"["a.b"]"#, r#"["java.util.ArrayList",[1]]"#);
        let cases = [
            (Jdk, "cart", "", Json, Jdk),
            (Json, "cart", "1", Json, Json),
            (Json, "cart", "1", JsonTyped, JsonTyped),
            (Json, "cart", list, Jdk, Json),
            (Json, "cart", list, JsonTyped, Json),
            (Json, "cart", typed_list, Jdk, JsonTyped),
            (Json, "cart", r#"["[I",[1]]"#, JsonTyped, JsonTyped),
            (Json, "cart", typed_list, Json, Json),
            (Json, "SPRING_SECURITY_CONTEXT", r#"{"@class":"x"}"#, Json, JsonTyped),
        ];
        for (times, name, value, configured, expected) in cases {
            let fields = Fields::from([(CREATED.into(), times.long(1)), (format!("{PREFIX}{name}"), value.into())]);
            assert_eq!(Encodings::detect(&fields, configured).own, expected, "{value} under {configured:?}");
        }
    }
}
