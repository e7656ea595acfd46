//! One JSON object a line, on standard error. A line about a request names its id, route, origin and handle.
//!
//! Callers pass no session id, secret, query or attribute value: any of them may be a credential.

use std::fmt::Display;
use std::io::Write;

use serde_json::{Value, json};

use crate::trace;

/// For a failure that an operator should look into.
pub fn error(kind: &str, cause: impl Display) {
    line("error", kind, [("cause", cause.to_string().into())]);
}

/// For a refusal, or a failure that the edge got past.
pub fn warn(kind: &str, cause: impl Display) {
    line("warn", kind, [("cause", cause.to_string().into())]);
}

/// A line with these members beside the usual ones.
pub fn line<const N: usize>(level: &str, kind: &str, members: [(&str, Value); N]) {
    let mut entry = json!({"level": level, "at": crate::time::now(), "type": kind});
    members.into_iter().for_each(|(name, value)| entry[name] = value);
    trace::with(|trace| {
        let facts = [
            ("request_id", Some(trace.id.as_str())),
            ("route", trace.route.as_deref()),
            ("origin", trace.origin.as_deref()),
            ("handle", trace.handle.as_deref()),
        ];
        facts.into_iter().filter(|(_, fact)| fact.is_some()).for_each(|(name, fact)| entry[name] = fact.into());
    });
    // One write keeps lines whole, and unlike `eprintln!` it can't panic on a closed pipe.
    let _ = std::io::stderr().write_all(format!("{entry}\n").as_bytes());
}

/// Logs a warning about something that lasts, once for each place that calls this.
#[macro_export]
macro_rules! warn_once {
    ($kind:expr, $cause:expr) => {{
        static WARNING: std::sync::Once = std::sync::Once::new();
        WARNING.call_once(|| $crate::log::warn($kind, $cause));
    }};
}
