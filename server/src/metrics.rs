//! What this process counts of its requests. No label comes from a client, so their number is bounded.

use std::sync::LazyLock;

use edge_session::problem::Kind;
use edge_session::reception::Summary;
use http::StatusCode;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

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
    sockets: IntGauge,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        fn kept<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new_custom(Some("edge_session".into()), None)?;
        let counter = |name, help, labels: &[&str]| kept(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let time =
            |name, help| kept(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into()))?);
        Ok(Self {
            requests: counter("requests_total", "Requests that were answered.", &["route", "status"])?,
            refusals: counter("refusals_total", "The edge's own errors, by their type.", &["problem"])?,
            in_edge: time(
                "edge_duration_seconds",
                "A request's time until its response's head, less that at the origin and Redis.",
            )?,
            at_origin: time("origin_duration_seconds", "A request's wait for the head of its origin's response.")?,
            at_redis: time("redis_duration_seconds", "A request's waits for Redis, if it had any.")?,
            sockets: kept(&registry, IntGauge::new("open_sockets", "WebSockets that are being carried.")?)?,
            registry,
        })
    }
}

/// Counts a request whose response's head is ready.
pub fn count(status: StatusCode, summary: &Summary) {
    let metrics = &*METRICS;
    metrics.requests.with_label_values(&[summary.route.as_deref().unwrap_or("none"), status.as_str()]).inc();
    summary.problem.into_iter().for_each(count_refusal);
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
