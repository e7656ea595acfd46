//! Counts for Prometheus and the console. Instances are short-lived, so they are kept in Redis, by
//! the writes that make events; a read adds nothing to them.

use std::fmt::Write;

use http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json};

use crate::args;
use crate::host::Host;
use crate::layout::keys::name;
use crate::layout::plan::Command;
use crate::message::{self, Reply};
use crate::problem::Problem;
use crate::store::Store;
use crate::time::{self, DAY, MINUTE, Millis};

const EVENT_TYPES: [&str; 4] = ["created", "login", "deleted", "expired"];

#[derive(Serialize)]
pub(super) struct Figures {
    pub live: i64,
    #[serde(skip)]
    events: [i64; 4],
    /// Sessions past their time that no sweep has ended yet, and how late the oldest is.
    pub overdue: i64,
    pub sweep_lag: Millis,
    pub swept_at: Option<Millis>,
    pub webhooks_pending: i64,
    pub webhook_lag: Millis,
    pub webhooks_failed: i64,
}

impl Figures {
    pub async fn read<H: Host>(store: &Store<H>) -> Result<Self, Problem> {
        let now = time::now();
        let read = |command, key, arguments| Command::new(command, &store.keys.ledger(key), arguments);
        let counts = EVENT_TYPES.iter().chain(&["swept_at"]).map(|field| field.as_bytes().to_vec());
        let replies = store
            .read(&[
                read("ZCOUNT", name::DUE, args![format!("({now}"), "+inf"]),
                read("ZCOUNT", name::DUE, args!["-inf", now.to_string()]),
                read("ZRANGE", name::DUE, args!["0", "0", "WITHSCORES"]),
                read("ZCARD", name::OUTBOX, args![]),
                read("ZRANGE", name::OUTBOX, args!["0", "0", "WITHSCORES"]),
                read("XLEN", name::FAILED, args![]),
                read("HMGET", name::STATS, counts.collect()),
            ])
            .await?;
        let number = |reply: usize, item: usize| replies.get(reply)?.get(item)?.int();
        let count = |reply| number(reply, 0).unwrap_or(0);
        let lag = |reply| number(reply, 1).map_or(0, |due| (now - due).max(0));
        Ok(Self {
            live: count(0),
            overdue: count(1),
            sweep_lag: lag(2),
            webhooks_pending: count(3),
            webhook_lag: lag(4),
            webhooks_failed: count(5),
            events: [0, 1, 2, 3].map(|item| number(6, item).unwrap_or(0)),
            swept_at: number(6, 4),
        })
    }
}

pub async fn prometheus<H: Host>(store: &Store<H>) -> Result<Reply, Problem> {
    let figures = Figures::read(store).await?;
    let seconds = |length: Millis| length as f64 / 1000.0;
    let gauges = [
        ("live_sessions", "Sessions that the edge has seen and that are not past their time.", figures.live as f64),
        ("overdue_sessions", "Sessions past their time that no sweep has ended yet.", figures.overdue as f64),
        ("sweep_lag_seconds", "How long the oldest overdue session has waited.", seconds(figures.sweep_lag)),
        ("last_sweep_timestamp_seconds", "When the last sweep began.", seconds(figures.swept_at.unwrap_or(0))),
        ("pending_webhooks", "Events not yet delivered, retries included.", figures.webhooks_pending as f64),
        ("webhook_lag_seconds", "How long the oldest due delivery has waited.", seconds(figures.webhook_lag)),
        ("failed_webhooks", "Deliveries that were given up on and are still kept.", figures.webhooks_failed as f64),
    ];
    let mut text = String::new();
    for (name, help, value) in gauges {
        let name = format!("edge_session_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}");
    }
    let name = "edge_session_events_total";
    let _ = writeln!(text, "# HELP {name} Events written, by type.\n# TYPE {name} counter");
    for (kind, count) in EVENT_TYPES.iter().zip(figures.events) {
        let _ = writeln!(text, "{name}{{type=\"{kind}\"}} {count}");
    }
    Ok(message::reply(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text))
}

/// The figures, and the events of each minute of the last day that had any.
pub async fn stats<H: Host>(store: &Store<H>) -> Result<Value, Problem> {
    let (figures, now) = (Figures::read(store).await?, time::now());
    let days = store.read_hashes(&[now - DAY, now].map(|at| store.keys.activity(at))).await?;
    let mut minutes = std::collections::BTreeMap::new();
    for (field, count) in days.iter().flatten() {
        let (minute, kind) = field.split_once(':').unwrap_or_default();
        let at = minute.parse().map_or(0, |minute: Millis| minute.saturating_mul(MINUTE));
        if at > now - DAY {
            let empty = || json!({"at": at, "created": 0, "login": 0, "deleted": 0, "expired": 0});
            minutes.entry(at).or_insert_with(empty)[kind] = serde_json::from_slice(count).unwrap_or_default();
        }
    }
    let mut stats = json!(figures);
    stats["now"] = now.into();
    stats["events"] = EVENT_TYPES.into_iter().zip(figures.events).collect();
    stats["activity"] = minutes.into_values().collect();
    Ok(stats)
}
