//! One JSON object a line, on standard error. A line about a request names its id, route, origin and handle.
//!
//! Strangers can cause warnings and errors, so each type of them is logged at a bounded rate. The next line of a type
//! says how many were `suppressed` before it.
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

static SINK: OnceLock<fn(String)> = OnceLock::new();
/// By type. The types are words in the source, so their number is bounded.
static RATES: Mutex<BTreeMap<String, Rate>> = Mutex::new(BTreeMap::new());

/// Hands each line, with its line break, to `sink` in place of standard error.
pub fn redirect(sink: fn(String)) {
    let _ = SINK.set(sink);
}

/// For a failure that an operator should look into.
pub fn error(kind: &str, cause: impl Display) {
    at_bounded_rate("error", kind, cause);
}

/// For a refusal, or a failure that the edge got past.
pub fn warn(kind: &str, cause: impl Display) {
    at_bounded_rate("warn", kind, cause);
}

fn at_bounded_rate(level: &str, kind: &str, cause: impl Display) {
    let mut rates = RATES.lock().unwrap_or_else(PoisonError::into_inner);
    let admitted = rates.entry(kind.to_owned()).or_default().admit(time::now());
    drop(rates);
    match admitted {
        None => {}
        Some(0) => line(level, kind, [("cause", cause.to_string().into())]),
        Some(count) => line(level, kind, [("cause", cause.to_string().into()), ("suppressed", count.into())]),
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
pub fn line<const N: usize>(level: &str, kind: &str, members: [(&str, Value); N]) {
    let mut entry = json!({"level": level, "at": time::now(), "type": kind});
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
    let text = format!("{entry}\n");
    match SINK.get() {
        Some(sink) => sink(text),
        // One write keeps lines whole, and unlike `eprintln!` it can't panic on a closed pipe.
        None => drop(std::io::stderr().write_all(text.as_bytes())),
    }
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
    fn after_a_burst_lines_pass_at_the_steady_rate_and_tell_what_was_left_out() {
        let (mut rate, start) = (Rate::default(), 1_000_000);
        assert_eq!((0..1000).filter_map(|_| rate.admit(start)).count(), 100);
        let later = [99, 100, 100, 200].map(|millis| rate.admit(start + millis));
        assert_eq!(later, [None, Some(901), None, Some(1)]);
        // A clock that was set back silences nothing for long.
        assert_eq!([0, 100].map(|now| rate.admit(now)), [None, Some(1)]);
    }
}
