//! What marks a value as holding credentials, wherever in an application's attribute it sits.
//!
//! - Every class of Spring Security does, and every subclass of one, except plain authorities.
//! - An application's own class does when it has a password. Stored values don't name interfaces,
//!   so the field is the only sign of a `UserDetails`.
//! - Without type hints only the shape is left to go by.
//!
//! A map's keys are the application's data, so `{"password":…}` in a map is not a sign.

use serde_json::{Map, Value};

/// Whether instances of this class stay away from origins.
pub(super) fn is_secret_class(name: &[u8]) -> bool {
    name.strip_prefix(b"org.springframework.security.").is_some_and(|rest| !rest.starts_with(b"core.authority."))
}

/// Whether a field of an application's class, holding `value`, is a password.
pub(super) fn is_secret_field(name: &str, value: &Value) -> bool {
    // A flag such as `mustChangePassword` gives nothing away.
    !matches!(value, Value::Null | Value::Bool(_)) && is_secret_name(name)
}

/// Whether a field of this name holds a password, unless it is null or a flag.
pub(super) fn is_secret_name(name: &str) -> bool {
    let ends_with = |suffix: &&str| {
        let start = name.len().saturating_sub(suffix.len());
        name.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes())
    };
    ["password", "passwordHash", "credentials"].iter().any(ends_with)
}

/// Whether an object of unknown class is what Jackson makes of a user, a login, an OAuth2 token
/// or a `java.security.Key`.
pub(super) fn has_secret_shape(members: &Map<String, Value>) -> bool {
    let has = |name| members.get(name).is_some_and(|value| !value.is_null());
    has("tokenValue")
        || (has("authorities") && (has("password") || has("credentials")))
        || ["algorithm", "encoded", "format"].into_iter().all(has)
}
