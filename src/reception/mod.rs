//! What every request gets, whoever answers it: an id, a line in the access log, and for a person a
//! page in place of a problem.
//!
//! A host opens a [`Reception`] with the request's head, does its work under [`Reception::attend`],
//! and closes it with the response's head.

mod page;

use std::cell::RefCell;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use http::response::Parts;
use http::{HeaderName, Method};

pub use self::page::Page;
use self::page::Reader;
use crate::config::Config;
use crate::header::Headers;
use crate::log;
use crate::message::{self, Head, Reply};
use crate::problem::Kind;
use crate::trace::{self, Trace};

/// Names a request for the client, the origin and the log.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

const MAX_ID_BYTES: usize = 128;
/// A segment of a path this long could hold 128 bits, as a session id or a reset link's token does.
const SECRET_BYTES: usize = 22;
const MAX_LOGGED_SEGMENTS: usize = 16;

/// One request, from its head to its response's.
pub struct Reception {
    trace: trace::Shared,
    began: Instant,
    /// For a navigation.
    reader: Option<Reader>,
    /// Under `log.access`: the method, the path and the peer.
    access: Option<(Method, String, Option<IpAddr>)>,
}

/// How a request went, for a host's metrics.
pub struct Summary {
    pub route: Option<Arc<str>>,
    /// The edge's own error, if the answer is one.
    pub problem: Option<Kind>,
    /// The time until the response's head that was spent neither at the origin nor at Redis.
    pub in_edge: Duration,
    pub at_origin: Option<Duration>,
    pub at_redis: Option<Duration>,
    /// `replica` or `primary`, for a session that was found where there is a replica.
    pub read_from: Option<&'static str>,
}

impl Reception {
    /// `config` is None where the settings are broken.
    pub fn open(head: &Head, peer: Option<IpAddr>, config: Option<&Config>) -> Self {
        let is_trusted = peer.zip(config).is_some_and(|(peer, config)| config.proxy.trusts(peer));
        let told = head.headers.text(REQUEST_ID).filter(|id| is_trusted && is_request_id(id));
        let id = told.map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), str::to_owned);
        let logs_access = config.is_some_and(|config| config.log_access);
        Self {
            trace: Rc::new(RefCell::new(Trace { id, ..Trace::default() })),
            began: Instant::now(),
            reader: message::is_navigation(head).then(|| Reader::of(head)),
            access: logs_access.then(|| (head.method.clone(), without_secrets(head.uri.path()), peer)),
        }
    }

    /// What is known of the request so far.
    pub fn trace(&self) -> &trace::Shared {
        &self.trace
    }

    /// Runs the work of answering, so that what it logs names this request.
    pub async fn attend<F: Future>(&self, work: Pin<&mut F>) -> F::Output {
        trace::within(&self.trace, work).await
    }

    /// One of the edge's own replies, in the form that suits whoever asked.
    pub fn present(&self, reply: Reply) -> Reply {
        match (&self.reader, reply.extensions().get::<Kind>().copied()) {
            (Some(reader), Some(kind)) => reader.explain(kind, &self.trace.borrow(), reply),
            _ => reply,
        }
    }

    /// Gives the response the request's id, and logs the request.
    pub fn close(&self, response: &mut Parts) -> Summary {
        let whole = self.began.elapsed();
        let summary = {
            let trace = self.trace.borrow();
            response.headers.set(REQUEST_ID, trace.id.as_str());
            let at_origin = trace.at_origin.total();
            let at_redis = trace.at_redis.total();
            let in_edge = whole.saturating_sub(at_origin.into_iter().chain(at_redis).sum());
            Summary {
                route: trace.route.clone(),
                problem: response.extensions.get().copied(),
                in_edge,
                at_origin,
                at_redis,
                read_from: trace.read_from,
            }
        };
        if let Some((method, path, peer)) = &self.access {
            let millis = |length: Duration| length.as_micros() as f64 / 1000.0;
            let members = [
                ("method", method.as_str().into()),
                ("path", path.as_str().into()),
                ("status", response.status.as_u16().into()),
                ("problem", summary.problem.map(Kind::name).into()),
                ("peer", peer.map(|peer| peer.to_string()).into()),
                ("ms", millis(whole).into()),
                ("origin_ms", summary.at_origin.map(millis).into()),
                ("redis_ms", summary.at_redis.map(millis).into()),
                ("read_from", summary.read_from.into()),
                ("replica_lag_ms", self.trace.borrow().replica_lag.into()),
            ];
            self.attend(std::pin::pin!(async { log::line("info", "access", members) })).now_or_never();
        }
        summary
    }
}

fn is_request_id(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=+/@".contains(&byte);
    (1..=MAX_ID_BYTES).contains(&text.len()) && text.bytes().all(is_plain)
}

/// The path with `*` for each long segment, and without the parameters in which servlets put a session id.
pub fn without_secrets(path: &str) -> String {
    let segments =
        path.split('/').take(MAX_LOGGED_SEGMENTS).map(|segment| segment.split(';').next().unwrap_or_default());
    segments.map(|segment| if segment.len() < SECRET_BYTES { segment } else { "*" }).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logged_path_holds_nothing_that_could_be_a_credential() {
        let cases = [
            ("/", "/"),
            ("/shop/cart/", "/shop/cart/"),
            ("/cart;jsessionid=A1/add", "/cart/add"),
            ("/reset/0b9a3c1e-6f0d-4c55-9f3e-2a7d8e4b1c60/form", "/reset/*/form"),
        ];
        for (path, logged) in cases {
            assert_eq!(without_secrets(path), logged);
        }
    }
}
