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
use crate::host::{Host, SendError};
use crate::runtime::Runtime;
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
    async fn fetch(request: http::Request<Vec<u8>>, timeout: Millis) -> Result<u16, SendError> {
        let (mut head, body) = request.into_parts();
        head.headers.add("content-length", body.len().to_string());
        head.headers.add("user-agent", "edge-session");
        let answer = wasip3::http::client::send(wasi::request(&head, (timeout, timeout), wasi::own_body(body))?).await;
        Ok(answer.map_err(wasi::send_error)?.get_status_code())
    }
}
