//! What this process counts of its requests. No label comes from a client, so their number is bounded.

use std::sync::LazyLock;
use std::time::Duration;

use edge_session::problem::Kind;
use edge_session::reception::Summary;
use http::StatusCode;
use prometheus::core::Collector;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

const SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("the names and buckets are valid"));

struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    refusals: IntCounterVec,
    in_edge: Histogram,
    at_origin: Histogram,
    at_redis: Histogram,
    reads: IntCounterVec,
    replica_lag: GaugeVec,
    sockets: IntGauge,
    evictions: IntCounterVec,
    reloads: IntCounterVec,
    dropped_lines: IntCounter,
    instances_up: IntGaugeVec,
    instances_waiting: IntGaugeVec,
    instances_answers: IntCounterVec,
    instances_failures: IntCounterVec,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        fn kept<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("edge_session".into()), None)?;
        let counter = |name, help, labels: &[&str]| kept(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help| kept(&registry, IntGaugeVec::new(Opts::new(name, help), &["instance_url"])?);
        let time =
            |name, help| kept(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into()))?);
        let reloads = counter("reloads_total", "Reloads that were applied, or refused for a mistake.", &["outcome"])?;
        // Prometheus sees no increase in a series that begins at 1, and so would miss the first refusal.
        ["applied", "refused"].iter().for_each(|outcome| reloads.with_label_values(&[outcome]).reset());
        Ok(Self {
            requests: counter("requests_total", "Requests that were answered.", &["route", "status"])?,
            refusals: counter("refusals_total", "The edge's own errors, by their type.", &["problem"])?,
            in_edge: time(
                "edge_duration_seconds",
                "A request's time until its response's head, less that at the origin and Redis.",
            )?,
            at_origin: time("origin_duration_seconds", "A request's wait for the head of its origin's response.")?,
            at_redis: time("redis_duration_seconds", "A request's waits for Redis, if it had any.")?,
            reads: counter("session_reads_total", "Sessions found, where there is a replica.", &["source"])?,
            replica_lag: kept(
                &registry,
                GaugeVec::new(Opts::new("replica_lag_seconds", "The most that the replica is behind."), &[])?,
            )?,
            sockets: kept(&registry, IntGauge::new("open_sockets", "WebSockets that are being carried.")?)?,
            evictions: counter("evictions_total", "Places that were given to a newcomer at a limit.", &["limit"])?,
            reloads,
            dropped_lines: kept(
                &registry,
                IntCounter::new("dropped_log_lines_total", "Lines that standard error did not take in time.")?,
            )?,
            instances_up: gauge("origin_up", "0 while the last try to reach this instance of an origin has failed.")?,
            instances_waiting: gauge("origin_waiting_requests", "Requests that wait for this instance's response.")?,
            instances_answers: counter("origin_responses_total", "Responses from this instance.", &["instance_url"])?,
            instances_failures: counter(
                "origin_unreachable_total",
                "Tries to reach this instance that failed.",
                &["instance_url"],
            )?,
            registry,
        })
    }
}

/// Counts a request whose response's head is ready.
pub fn count(status: StatusCode, summary: &Summary) {
    let metrics = &*METRICS;
    metrics.requests.with_label_values(&[summary.route.as_deref().unwrap_or("none"), status.as_str()]).inc();
    summary.problem.into_iter().for_each(count_refusal);
    if let Some(source) = summary.read_from {
        metrics.reads.with_label_values(&[source]).inc();
    }
    let times = [
        (&metrics.in_edge, Some(summary.in_edge)),
        (&metrics.at_origin, summary.at_origin),
        (&metrics.at_redis, summary.at_redis),
    ];
    for (histogram, time) in times {
        time.into_iter().for_each(|time| histogram.observe(time.as_secs_f64()));
    }
}

/// Counts one of the edge's errors. Those past a limit on connections are never a request.
pub fn count_refusal(kind: Kind) {
    METRICS.refusals.with_label_values(&[kind.name()]).inc();
}

/// Counts a place under this limit that its holder had to give up.
pub fn count_eviction(limit: &str) {
    METRICS.evictions.with_label_values(&[limit]).inc();
}

/// Counts a reload that was `applied` or `refused`.
pub fn count_reload(outcome: &str) {
    METRICS.reloads.with_label_values(&[outcome]).inc();
}

/// Shows how far the replica is behind. With no heartbeat to tell by, that is infinite.
pub fn set_replica_lag(lag: Option<Duration>) {
    METRICS.replica_lag.with_label_values::<&str>(&[]).set(lag.map_or(f64::INFINITY, |lag| lag.as_secs_f64()));
}

/// Counts lines that the log has lost.
pub fn count_dropped_lines(lines: u64) {
    METRICS.dropped_lines.inc_by(lines);
}

/// The series of one instance of an origin, which are shown while this lives.
pub struct InstanceSeries {
    url: String,
    pub up: IntGauge,
    pub waiting: IntGauge,
    pub answers: IntCounter,
    pub failures: IntCounter,
}

impl InstanceSeries {
    /// An instance counts as up until it fails.
    pub fn new(url: &str) -> Self {
        let series = Self {
            url: url.to_owned(),
            up: METRICS.instances_up.with_label_values(&[url]),
            waiting: METRICS.instances_waiting.with_label_values(&[url]),
            answers: METRICS.instances_answers.with_label_values(&[url]),
            failures: METRICS.instances_failures.with_label_values(&[url]),
        };
        series.up.set(1);
        series
    }
}

impl Drop for InstanceSeries {
    fn drop(&mut self) {
        for gauges in [&METRICS.instances_up, &METRICS.instances_waiting] {
            let _ = gauges.remove_label_values(&[&self.url]);
        }
        for counters in [&METRICS.instances_answers, &METRICS.instances_failures] {
            let _ = counters.remove_label_values(&[&self.url]);
        }
    }
}

/// Counts as one open WebSocket while it lives.
pub struct OpenSocket(());

impl OpenSocket {
    pub fn count() -> Self {
        METRICS.sockets.inc();
        Self(())
    }
}

impl Drop for OpenSocket {
    fn drop(&mut self) {
        METRICS.sockets.dec();
    }
}

/// All of them, in Prometheus's text format.
pub fn text() -> String {
    TextEncoder::new().encode_to_string(&METRICS.registry.gather()).unwrap_or_default()
}
