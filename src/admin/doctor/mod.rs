//! Answers "why is nobody logged in?". It changes no session and no setting, and a check that fails is a finding.
//!
//! What it can't tell, and work that has not finished, is never `ok`.

mod memory;
mod providers;
mod replica;
mod sessions;

use std::fmt::Display;

use futures::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

use crate::config::{Topology, Url};
use crate::events::webhook;
use crate::host::{Host, SendError};
use crate::problem::Problem;
use crate::store::{LogoutState, Stats, Store, has_key_events};
use crate::time::{self, MINUTE, Millis, SECOND};

/// What to do about logins whose user has no name that the edge can find.
pub const UNNAMED_ADVICE: &str =
    "set store.principal_field to the field of the app's principal class that holds the name";

const RUN_A_SWEEP: &str = "run the reaper, or have a scheduler call /.edge-session/sweep";

const MAX_SKEW: Millis = 2 * SECOND;
const ORIGIN_TIMEOUT: Millis = 3 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    /// The lines of the config that cure it.
    #[serde(skip_serializing_if = "Option::is_none")]
    toml: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn add(&mut self, check: &'static str, (status, message): (Status, String)) -> &mut Option<String> {
        let place = self.0.len();
        self.0.push(Finding { check, status, message, toml: None });
        &mut self.0[place].toml
    }
}

pub async fn examine<H: Host>(store: &Store<H>) -> Value {
    let mut report = Report::default();
    if let Err(problem) = examine_redis(store, &mut report).await {
        report.add("redis", (Status::Error, problem.to_string()));
    }
    for finding in join_all(store.config.routes.origins().into_iter().map(origin::<H>)).await {
        report.add("origin", finding);
    }
    providers::examine::<H>(&store.config, &mut report).await;
    let status = report.0.iter().map(|finding| finding.status).max();
    json!({"status": status, "findings": report.0})
}

async fn examine_redis<H: Host>(store: &Store<H>, report: &mut Report) -> Result<(), Problem> {
    for node in store.servers().masters().await? {
        let info = store.servers().info(&node).await?;
        report.add(
            "redis",
            match info.field("role") {
                Some("slave") => {
                    (Status::Error, format!("{node} is a read-only replica: point redis_url at its master"))
                }
                Some(_) => (Status::Ok, format!("{node} is a master")),
                None => (Status::Warning, format!("{node} does not tell whether it is a master, but `ready` does")),
            },
        );
        if info.field("cluster_enabled") == Some("1") && store.config.store.topology != Topology::Cluster {
            let (steps, toml) = sessions::advice(&[("topology", "\"cluster\"".into())], &store.config.variables.config);
            *report.add("topology", (Status::Error, format!("{node} is part of a cluster. {steps}."))) = Some(toml);
        }
        report.add("eviction", memory::eviction(&node, &info));
        memory::streams(&node, &info, &store.config).into_iter().for_each(|finding| _ = report.add("memory", finding));
        report.add("clock", clock(store, &node).await);
        report.add("notifications", notifications(store, &node).await);
    }
    if let Some(finding) = replica::examine_failover(store).await? {
        report.add("redis", finding);
    }
    if let Some(finding) = replica::examine(store).await {
        report.add("replica", finding);
    }
    sessions::examine(store, report).await?;
    let stats = store.events().stats().await?;
    report.add("sweep", sweep(store, &stats));
    if stats.revocations_pending > 0 {
        report.add("logouts", logouts(store, &stats).await?);
    }
    if store.config.events.webhook.is_some() {
        report.add("webhook", deliveries(store, &stats));
    }
    Ok(())
}

/// The number with the words that fit it.
fn counted<N: Display + PartialEq + From<u8>>(number: N, one: &str, other: &str) -> String {
    format!("{number} {}", if number == N::from(1) { one } else { other })
}

async fn logouts<H: Host>(store: &Store<H>, stats: &Stats) -> Result<(Status, String), Problem> {
    let logouts = counted(stats.revocations_pending, "logout has", "logouts have");
    let found = format!("{logouts} not finished, so some sessions that are to end still work");
    let unfinished = store.revocations().unfinished_logouts().await?;
    Ok(match unfinished.iter().any(|logout| logout.state != LogoutState::Running) {
        true => (Status::Error, format!("{found}. Nothing is working on that: {RUN_A_SWEEP}")),
        false => (Status::Warning, found),
    })
}

fn deliveries<H: Host>(store: &Store<H>, stats: &Stats) -> (Status, String) {
    if let Err(error) = webhook::keys(&store.config.variables.webhook_secret) {
        return (Status::Error, error.0);
    }
    let Stats {
        webhooks_pending: pending,
        webhooks_failing: failing,
        webhooks_failed: failed,
        webhooks_dropped: dropped,
        ..
    } = *stats;
    let mut message = format!(
        "{}, of which {} failed; {} given up on, and {} dropped as too many waited",
        counted(pending, "delivery waits", "deliveries wait"),
        counted(failing, "has", "have"),
        counted(failed, "was", "were"),
        counted(dropped, "was", "were"),
    );
    if let Some(cause) = &stats.webhook_error {
        message += &format!(". The last failure: {cause}");
    }
    if let Some(at) = stats.webhook_next_attempt.filter(|_| failing > 0) {
        message += &format!(". The next attempt is in {} s", (at - time::now()).max(0) / SECOND);
    }
    let is_stalled = stats.webhook_lag > 2 * MINUTE;
    if is_stalled {
        message += &format!(". One has been due for {} s: {RUN_A_SWEEP}", stats.webhook_lag / SECOND);
    }
    (if failing + failed + dropped > 0 || is_stalled { Status::Warning } else { Status::Ok }, message)
}

async fn clock<H: Host>(store: &Store<H>, node: &str) -> (Status, String) {
    let before = time::now();
    let Some(theirs) = store.servers().clock(node).await else {
        return (Status::Warning, format!("{node} does not tell its time"));
    };
    match theirs - theirs.clamp(before.min(time::now()), time::now()) {
        skew if skew.abs() > MAX_SKEW => (
            Status::Warning,
            format!("the clock of {node} is {skew} ms from the edge's, so sessions end early or late"),
        ),
        _ => (Status::Ok, format!("the clock of {node} agrees with the edge's")),
    }
}

async fn notifications<H: Host>(store: &Store<H>, node: &str) -> (Status, String) {
    let database = store.config.store.url.database;
    let late = "so endings wait for the sweep";
    match (store.servers().key_event_flags(node).await, store.servers().expiry_listeners(node).await) {
        (Err(_), _) => (
            Status::Warning,
            format!("{node} refuses CONFIG: see that notify-keyspace-events has Egx, or endings wait for the sweep"),
        ),
        (Ok(flags), _) if !has_key_events(&flags) => {
            (Status::Warning, format!("notify-keyspace-events on {node} is \"{flags}\" and lacks Egx, {late}"))
        }
        (Ok(_), Some(0)) => (
            Status::Ok,
            format!(
                "{node} sends key events, but none is listened for on database {database}, {late}; a reaper needs redis_db = {database}"
            ),
        ),
        (Ok(_), _) => (Status::Ok, format!("{node} sends key events")),
    }
}

fn sweep<H: Host>(store: &Store<H>, stats: &Stats) -> (Status, String) {
    let allowed = 2 * store.config.events.sweep_interval.unwrap_or(MINUTE) + SECOND;
    let advice = RUN_A_SWEEP;
    match stats.swept_at.map(|at| time::now() - at) {
        _ if stats.sweep_lag > allowed => {
            let (count, seconds) = (counted(stats.overdue, "session waits", "sessions wait"), stats.sweep_lag / SECOND);
            (Status::Warning, format!("the sweep is overdue: {count}, the oldest for {seconds} s; {advice}"))
        }
        None => (Status::Warning, format!("no sweep has run yet: {advice}")),
        Some(ago) if ago > allowed => {
            (Status::Warning, format!("the sweep is overdue: the last ran {} s ago; {advice}", ago / SECOND))
        }
        Some(ago) => (Status::Ok, format!("the last sweep ran {} s ago", ago / SECOND)),
    }
}

async fn origin<H: Host>(url: &Url) -> (Status, String) {
    let answer = match url.request(http::Method::HEAD).body(Vec::new()) {
        Ok(request) => H::fetch(request, ORIGIN_TIMEOUT, None).await.map(|answer| answer.status().as_u16()),
        Err(error) => Err(SendError::Failed(error.to_string())),
    };
    match answer {
        Ok(status @ (500 | 502..)) => (Status::Warning, format!("{url} answers {status}")),
        Ok(status) => (Status::Ok, format!("{url} answers {status}")),
        Err(error) => (Status::Error, format!("{url} does not answer: {error}")),
    }
}
