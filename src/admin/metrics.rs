//! Counts for Prometheus and the console. Instances are short-lived, so they are kept in Redis, by
//! the writes that make events; a read adds nothing to them.

use std::fmt::Write;

use http::StatusCode;
use serde_json::{Value, json};

use crate::host::Host;
use crate::message::{self, Reply};
use crate::problem::Problem;
use crate::store::{EVENT_TYPES, Stats, Store};
use crate::time::{self, DAY, Millis};

/// The host's metrics and the figures in Redis, in Prometheus's text format.
pub async fn prometheus<H: Host>(store: &Store<H>) -> Result<Reply, Problem> {
    let (mut text, figures) = (H::metrics(), store.events().stats().await);
    let (name, is_up) = ("edge_session_store_up", u8::from(figures.is_ok()));
    match figures {
        Ok(figures) => text += &as_text(&figures),
        Err(error) if text.is_empty() => return Err(error.into()),
        // A host's own are needed most while Redis is down.
        Err(error) => error.log(),
    }
    let _ = writeln!(text, "# HELP {name} Whether Redis answered this scrape.\n# TYPE {name} gauge\n{name} {is_up}");
    Ok(message::reply(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text))
}

fn as_text(figures: &Stats) -> String {
    let seconds = |length: Millis| length as f64 / 1000.0;
    let gauges = [
        ("live_sessions", "Sessions that the edge has seen and that are not past their time.", figures.live as f64),
        ("overdue_sessions", "Sessions past their time that no sweep has ended yet.", figures.overdue as f64),
        ("sweep_lag_seconds", "How long the oldest overdue session has waited.", seconds(figures.sweep_lag)),
        ("last_sweep_timestamp_seconds", "When the last sweep began.", seconds(figures.swept_at.unwrap_or(0))),
        ("pending_webhooks", "Events not yet delivered, retries included.", figures.webhooks_pending as f64),
        ("failing_webhooks", "Waiting deliveries that have failed at least once.", figures.webhooks_failing as f64),
        (
            "webhook_next_attempt_timestamp_seconds",
            "When a delivery is next due.",
            seconds(figures.webhook_next_attempt.unwrap_or(0)),
        ),
        ("webhook_lag_seconds", "How long the oldest due delivery has waited.", seconds(figures.webhook_lag)),
        ("pending_revocations", "Revocations that have not finished.", figures.revocations_pending as f64),
        ("failed_webhooks", "Deliveries that were given up on and are still kept.", figures.webhooks_failed as f64),
    ];
    let mut text = String::new();
    for (name, help, value) in gauges {
        let name = format!("edge_session_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}");
    }
    if let Some(cause) = &figures.webhook_error {
        let (name, cause) = ("edge_session_webhook_error_info", cause.replace(['"', '\\', '\n'], " "));
        let _ = writeln!(
            text,
            "# HELP {name} Why the last attempt failed.\n# TYPE {name} gauge\n{name}{{cause=\"{cause}\"}} 1"
        );
    }
    let counters = [
        ("dropped_webhooks", "Events not queued, as too many waited.", figures.webhooks_dropped),
        (
            "refused_cookies",
            "Bound sessions whose cookie was refused, each once in ten minutes.",
            figures.refused_cookies,
        ),
    ];
    for (name, help, value) in counters {
        let name = format!("edge_session_{name}_total");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} counter\n{name} {value}");
    }
    let name = "edge_session_events_total";
    let _ = writeln!(text, "# HELP {name} Events written, by type.\n# TYPE {name} counter");
    for (kind, count) in EVENT_TYPES.iter().zip(figures.events) {
        let _ = writeln!(text, "{name}{{type=\"{kind}\"}} {count}");
    }
    text
}

/// The figures, and the events of each minute of the last day that had any.
pub async fn stats<H: Host>(store: &Store<H>) -> Result<Value, Problem> {
    let (figures, now) = (store.events().stats().await?, time::now());
    let mut minutes = std::collections::BTreeMap::new();
    for (at, kind, count) in store.events().activity(now).await?.into_iter().filter(|(at, ..)| *at > now - DAY) {
        let empty = || json!({"at": at, "created": 0, "login": 0, "deleted": 0, "expired": 0});
        let sum = &mut minutes.entry(at).or_insert_with(empty)[kind];
        *sum = sum.as_i64().unwrap_or(0).saturating_add(count).into();
    }
    let mut stats = json!(figures);
    stats["now"] = now.into();
    stats["events"] = EVENT_TYPES.into_iter().zip(figures.events).collect();
    stats["activity"] = minutes.into_values().collect();
    Ok(stats)
}
