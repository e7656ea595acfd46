//! One JSON object a line, on standard error.
//!
//! Callers pass no session id, secret, path or attribute value: any of them may be a credential.

use std::fmt::Display;
use std::io::Write;

use serde_json::json;

/// For a failure that an operator should look into.
pub fn error(kind: &str, cause: impl Display) {
    line("error", kind, &cause);
}

/// For a refusal, or a failure that the edge got past.
pub fn warn(kind: &str, cause: impl Display) {
    line("warn", kind, &cause);
}

fn line(level: &str, kind: &str, cause: &dyn Display) {
    let at = crate::time::now();
    let entry = json!({"level": level, "at": at, "type": kind, "cause": cause.to_string()});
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
