//! `[events]`: the sweep, the stream and the webhook.

use super::reader::{DURATIONS, Section, duration};
use super::{Error, Url};
use crate::time::{HOUR, MINUTE, Millis, SECOND};

const RETRIES: [Millis; 8] = [SECOND, 5 * SECOND, 30 * SECOND, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 8 * HOUR, 24 * HOUR];

pub struct EventsConfig {
    /// None leaves sweeping to the operator.
    pub sweep_interval: Option<Millis>,
    pub sweep_batch: usize,
    pub sweep_budget: Millis,
    pub configure_redis: bool,
    pub max_length: usize,
    /// For the stream, for the failed deliveries and for the waiting ones, each.
    pub max_bytes: usize,
    pub max_pending: usize,
    pub webhook: Option<Url>,
    pub webhook_timeout: Millis,
    /// The wait before each further attempt.
    pub webhook_retries: Vec<Millis>,
}

impl EventsConfig {
    pub(super) fn read(mut section: Section) -> Result<Self, Error> {
        let allowed = format_args!(r#""off", or 100ms or more, written like {DURATIONS}"#);
        let interval = section.take("sweep_interval", allowed, |value| match value.as_str() {
            Some(text) if text.trim().eq_ignore_ascii_case("off") => Some(None),
            _ => duration(value, 100).map(Some),
        })?;
        let allowed = format_args!("a list of waits, written like {DURATIONS}");
        let retries = section.take("webhook_retries", allowed, |value| {
            let waits = value.as_array()?.iter();
            waits.map(|wait| duration(wait.get_ref(), 0)).collect()
        })?;
        let max_length = section.count("max_length", 100..=100_000_000)?;
        let timeout = section.duration("webhook_timeout", 1)?;
        let events = Self {
            sweep_interval: interval.unwrap_or(Some(MINUTE)),
            sweep_batch: section.count("sweep_batch", 1..=5000)?.unwrap_or(100),
            sweep_budget: section.duration("sweep_budget", 1)?.unwrap_or(15 * SECOND),
            configure_redis: section.flag("configure_redis")?.unwrap_or(true),
            max_length: max_length.unwrap_or(100_000),
            max_bytes: section.count("max_bytes", 1_000_000..=4_000_000_000)?.unwrap_or(256_000_000),
            max_pending: section.count("max_pending", 100..=100_000_000)?.unwrap_or(100_000),
            webhook: section.text("webhook", "an http:// or https:// URL", Url::parse)?,
            webhook_timeout: timeout.unwrap_or(5 * SECOND),
            webhook_retries: retries.unwrap_or_else(|| RETRIES.to_vec()),
        };
        section.finish().map(|()| events)
    }
}
