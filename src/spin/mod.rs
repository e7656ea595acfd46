//! The one adapter to spin-sdk, and all that is true only of Spin.

mod clock;
mod entry;
mod proxy;
mod redis;
mod wasi;

use std::time::Duration;

use spin_sdk::wasip3;

pub use self::entry::{serve_admin, serve_cron, serve_proxy, serve_reaper};
use crate::header::Headers;
use crate::host::{Fetched, Host, SendError};
use crate::runtime::{self, Runtime};
use crate::time::Millis;

// Faster than the default, which is a fifth of the guest's time on a read.
// SAFETY: a component has one thread.
#[global_allocator]
static ALLOCATOR: talc::TalckWasm = unsafe { talc::TalckWasm::new_global() };

/// The host of the components.
pub struct Spin;

impl Runtime for Spin {
    async fn sleep(length: Millis) {
        spin_sdk::time::sleep(Duration::from_millis(length.max(0) as u64)).await;
    }

    fn spawn(work: impl Future<Output = ()> + 'static) {
        wasip3::spawn(work);
    }
}

impl Host for Spin {
    async fn fetch(request: http::Request<Vec<u8>>, timeout: Millis, body_limit: Option<usize>) -> Fetched {
        let (mut head, body) = request.into_parts();
        if head.method == http::Method::POST {
            head.headers.add("content-length", body.len().to_string());
        }
        head.headers.add("user-agent", "edge-session");
        let request = wasi::request(&head, (timeout, timeout), None, wasi::own_body(body))?;
        let exchange = async {
            let answer = wasip3::http::client::send(request).await.map_err(wasi::send_error)?;
            let head = wasi::response_head(&answer);
            let body = match body_limit {
                Some(limit) => wasi::read_body(wasi::response_body(answer), limit).await,
                None => Some(Vec::new()),
            };
            Ok(http::Response::from_parts(
                head,
                body.ok_or_else(|| SendError::Failed("the answer is too large".into()))?,
            ))
        };
        runtime::within::<Self, _>(timeout, exchange).await.unwrap_or(Err(SendError::TooSlow))
    }
}
