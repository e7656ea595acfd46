//! One JSON object a line, on standard error. A line about a request names its id, route, origin, handle and user.
//!
//! Strangers can cause warnings and errors, so each type of them is logged at a bounded rate. The next line of a type
//! says how many were `suppressed` before it. No rate or setting holds back a line of the level `audit`.
//!
//! Callers pass no session id, secret, query or attribute value: any of them may be a credential.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::{Value, json};

use crate::time::{self, Millis};
use crate::trace;

/// Lines of one type that may come at once.
const BURST: Millis = 100;
/// The time between two lines of one type once the burst is spent.
const INTERVAL: Millis = 100;
const MAX_NAME_BYTES: usize = 1024;

/// The level of the lines that record what operators did.
const AUDIT: &str = "audit";

/// Takes a line with its line break, and whether it is of the level `audit`.
pub type Sink = fn(String, bool);

static SINK: OnceLock<Sink> = OnceLock::new();
/// By type. The types are words in the source, so their number is bounded.
static RATES: Mutex<BTreeMap<String, Rate>> = Mutex::new(BTreeMap::new());

/// Hands each line to `sink` in place of standard error.
pub fn redirect(sink: Sink) {
    let _ = SINK.set(sink);
}

/// For a failure that an operator should look into.
pub fn error(kind: &str, cause: impl Display) {
    at_bounded_rate("error", kind, cause, Vec::new());
}

/// For a refusal, or a failure that the edge got past.
pub fn warn(kind: &str, cause: impl Display) {
    warn_with(kind, cause, Vec::new());
}

/// As [`warn`], with further members.
pub fn warn_with(kind: &str, cause: impl Display, members: Vec<(&str, Value)>) {
    at_bounded_rate("warn", kind, cause, members);
}

/// For what an operator has changed or seen.
pub fn audit(kind: &str, members: Vec<(&str, Value)>) {
    line(AUDIT, kind, members);
}

fn at_bounded_rate(level: &str, kind: &str, cause: impl Display, mut members: Vec<(&str, Value)>) {
    let mut rates = RATES.lock().unwrap_or_else(PoisonError::into_inner);
    let admitted = rates.entry(kind.to_owned()).or_default().admit(time::now());
    drop(rates);
    if let Some(suppressed) = admitted {
        members.insert(0, ("cause", cause.to_string().into()));
        members.extend((suppressed > 0).then(|| ("suppressed", suppressed.into())));
        line(level, kind, members);
    }
}

/// A token bucket for one type of line.
#[derive(Default)]
struct Rate {
    /// When the whole burst will be available again.
    full_at: Millis,
    suppressed: u64,
}

impl Rate {
    /// None if the line is to be left out, and else how many were since the last.
    fn admit(&mut self, now: Millis) -> Option<u64> {
        // The upper bound matters when the clock is set back.
        self.full_at = self.full_at.clamp(now, now + BURST * INTERVAL);
        if self.full_at + INTERVAL > now + BURST * INTERVAL {
            self.suppressed += 1;
            return None;
        }
        self.full_at += INTERVAL;
        Some(std::mem::take(&mut self.suppressed))
    }
}

/// A line with these members beside the usual ones, at any rate.
pub fn line<'a>(level: &str, kind: &str, members: impl IntoIterator<Item = (&'a str, Value)>) {
    let mut entry = json!({"level": level, "at": time::now(), "type": kind});
    members.into_iter().for_each(|(name, value)| entry[name] = value);
    trace::with(|trace| {
        let facts = [
            ("request_id", Some(trace.id.as_str())),
            ("trace_id", trace.span.as_ref().map(|span| span.trace_id())),
            ("route", trace.route.as_deref()),
            ("origin", trace.origin.as_deref()),
            ("handle", trace.handle.as_deref()),
            ("user", trace.user.as_deref().map(shortened)),
            ("operator", trace.operator.as_deref()),
        ];
        for (name, fact) in facts {
            if fact.is_some() && entry.get(name).is_none() {
                entry[name] = fact.into();
            }
        }
    });
    let text = as_one_line(entry.to_string());
    match SINK.get() {
        Some(sink) => sink(text, level == AUDIT),
        // One write keeps lines whole, and unlike `eprintln!` it can't panic on a closed pipe.
        None => drop(std::io::stderr().write_all(text.as_bytes())),
    }
}

/// The start of a name that may be of any length.
pub fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

/// JSON lets a string hold characters that some readers take for a line break, and that terminals obey.
fn as_one_line(json: String) -> String {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escape = |c: char| if is_active(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let text = if json.contains(is_active) { json.chars().map(escape).collect() } else { json };
    text + "\n"
}

/// Logs a warning about something that lasts, once for each place that calls this.
#[macro_export]
macro_rules! warn_once {
    ($kind:expr, $cause:expr) => {{
        static WARNING: std::sync::Once = std::sync::Once::new();
        WARNING.call_once(|| $crate::log::warn($kind, $cause));
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_on_its_line() {
        let name = "Zoë\n\u{85}\u{2028}\u{1b}[2J\u{9b}\u{7f}\u{202e}\"";
        let line = as_one_line(json!({"user": name}).to_string());
        assert!(line.trim_end().chars().all(|c| c.is_ascii_graphic() || c == 'ë'), "{line}");
        assert_eq!(serde_json::from_str::<Value>(&line).expect("JSON")["user"], name);
    }

    #[test]
    fn after_a_burst_lines_pass_at_the_steady_rate_and_tell_what_was_left_out() {
        let (mut rate, start) = (Rate::default(), 1_000_000);
        assert_eq!((0..1000).filter_map(|_| rate.admit(start)).count(), 100);
        let later = [99, 100, 100, 200].map(|millis| rate.admit(start + millis));
        assert_eq!(later, [None, Some(901), None, Some(1)]);
        // A clock that was set back silences nothing for long.
        assert_eq!([0, 100].map(|now| rate.admit(now)), [None, Some(1)]);
    }
}
