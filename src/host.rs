//! All that the core needs from the program that it runs in: Spin, or the native server.

use crate::redis;
use crate::time::Millis;

/// The answer to one of the edge's own requests.
pub type Fetched = Result<http::Response<Vec<u8>>, SendError>;

/// A scheduler, connections to Redis, and an HTTP client for the edge's own requests.
pub trait Host: redis::Driver {
    /// Sends a small request, such as a webhook, and gives the answer within `timeout`. Its body is read
    /// only with a `body_limit`, and a longer one is a failure.
    fn fetch(
        request: http::Request<Vec<u8>>,
        timeout: Millis,
        body_limit: Option<usize>,
    ) -> impl Future<Output = Fetched>;

    /// What the host has counted of its requests, in Prometheus's text format. Instances on Spin count nothing.
    fn metrics() -> String {
        String::new()
    }
}

/// Why a request got no response. The texts hold no path, since they are logged.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The response's head did not come within the timeout.
    #[error("no answer in time")]
    TooSlow,
    /// `proxy.max_pending` others wait for that origin, so the request was not sent, or gave way to another.
    #[error("too many requests wait for this origin; proxy.max_pending is the limit")]
    Busy,
    /// Any other cause, in the host's words.
    #[error("{0}")]
    Failed(String),
}
