//! The names in a session's hash, and which attributes origins may see.

use std::collections::BTreeMap;

use serde_json::Value;

use super::SessionId;
use super::encoding::Encodings;
use crate::codec::Encoding;
use crate::config::Layout;

/// A Redis hash.
pub type Fields = BTreeMap<String, Vec<u8>>;

pub const CREATED: &str = "creationTime";
pub const ACCESSED: &str = "lastAccessedTime";
pub const INTERVAL: &str = "maxInactiveInterval";

pub const PREFIX: &str = "sessionAttr:";
pub const SECURITY_CONTEXT: &str = "sessionAttr:SPRING_SECURITY_CONTEXT";
const PRINCIPAL: &str =
    "sessionAttr:org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME";
const REACTIVE_PRINCIPAL: &str = "sessionAttr:PRINCIPAL_NAME_INDEX_NAME";
pub const MARKED_EXPIRED: &str =
    "sessionAttr:org.springframework.session.security.SpringSessionBackedSessionInformation.EXPIRED";

// Ours, all Strings. docs/architecture.md gives their forms.
pub const HANDLE: &str = "sessionAttr:edge.handle";
pub const LOGIN: &str = "sessionAttr:edge.login";
pub const REMEMBER: &str = "sessionAttr:edge.remember";
pub const CLIENT: &str = "sessionAttr:edge.client";
pub const TOUCHED: &str = "sessionAttr:edge.touched";
pub const REQUESTED: &str = "sessionAttr:edge.requested";
pub const DIGEST: &str = "sessionAttr:edge.digest";
pub const PREVIOUS: &str = "sessionAttr:edge.previous";
pub const GRANT: &str = "sessionAttr:edge.grant";
pub const BINDING: &str = "sessionAttr:edge.binding";
pub const LAYOUTS: &str = "sessionAttr:edge.layouts";
pub const LASTING: &str = "sessionAttr:edge.lasting";
pub const VAULT: &str = "sessionAttr:edge.vault.";

// The names of the attributes that are not an application's.
pub const RESERVED_PREFIXES: [&str; 3] = ["edge.", "SPRING_SECURITY_", "org.springframework."];
pub const RESERVED_NAME: &str = "PRINCIPAL_NAME_INDEX_NAME";

/// The field in which that layout's repository looks for the user's name.
pub fn principal_field(layout: Layout) -> &'static str {
    if layout == Layout::ReactiveIndexed { REACTIVE_PRINCIPAL } else { PRINCIPAL }
}

/// The fields that tell whether a session lives, and who is logged in.
pub fn summary_fields(layout: Layout) -> [&'static str; 12] {
    [
        CREATED,
        ACCESSED,
        INTERVAL,
        TOUCHED,
        REQUESTED,
        HANDLE,
        LOGIN,
        GRANT,
        BINDING,
        SECURITY_CONTEXT,
        MARKED_EXPIRED,
        principal_field(layout),
    ]
}

/// The hash field of an attribute.
pub fn field(name: &str) -> String {
    [PREFIX, name].concat()
}

/// Whether the attribute belongs to Spring or the edge, so that origins neither see nor set it.
pub fn is_reserved(name: &str) -> bool {
    RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || name == RESERVED_NAME
}

/// The attribute's name, if the field holds an application's data.
pub fn data_name(field: &str) -> Option<&str> {
    field.strip_prefix(PREFIX).filter(|name| !is_reserved(name))
}

/// An application's attributes by name. Spring writes a removed one as an empty value.
pub fn data(fields: &Fields) -> impl Iterator<Item = (&str, &[u8])> {
    let present = fields.iter().filter(|(_, bytes)| !bytes.is_empty());
    present.filter_map(|(field, bytes)| Some((data_name(field)?, bytes.as_slice())))
}

/// A name for a message, cut short so that it can't hold a whole session id.
pub fn quoted_start(name: &str) -> String {
    let start: String = name.chars().take(30).collect();
    format!("\"{start}{}\"", if start.len() < name.len() { "..." } else { "" })
}

/// A name as a JSON string.
pub fn quoted(name: &str) -> String {
    serde_json::to_string(name).unwrap_or_default()
}

/// The object as text with `data` added, and `omitted` if there is any, for an event or an operator.
/// These have no size budget, but must not tell the id, even where an application stored it.
pub fn describe(object: &Value, fields: &Fields, id: &SessionId, configured: Encoding) -> String {
    let encodings = Encodings::detect(fields, configured);
    let mut shown = Vec::new();
    let mut omitted = Vec::new();
    let id = id.reveal();
    for (name, bytes) in data(fields) {
        let name = quoted(&if name.len() < id.len() { name.to_owned() } else { name.replace(id, "<id>") });
        match encodings.of(bytes).to_json(bytes) {
            Ok(json) if json == "null" => {}
            Ok(json) if !json.contains(id) => shown.push([&name, ":", &json].concat()),
            _ => omitted.push(name),
        }
    }
    let mut text = serde_json::to_string(object).unwrap_or_default();
    text.pop();
    text.extend([r#","data":{"#, &shown.join(","), "}"]);
    if !omitted.is_empty() {
        text.extend([r#","omitted":["#, &omitted.join(","), "]"]);
    }
    text + "}"
}
