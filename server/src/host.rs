//! What the core needs from its host, on tokio.

use edge_session::host::{Fetched, Host};
use edge_session::runtime::Runtime;
use edge_session::time::Millis;

use crate::spans::Call;
use crate::tasks::{self, duration};
use crate::{metrics, origin};

/// The host of the core in this program.
pub struct Native;

impl Runtime for Native {
    const WAKES_OTHER_REQUESTS: bool = true;

    async fn sleep(length: Millis) {
        tokio::time::sleep(duration(length)).await;
    }

    fn spawn(work: impl Future<Output = ()> + 'static) {
        tasks::spawn(work);
    }
}

impl Host for Native {
    async fn fetch(request: http::Request<Vec<u8>>, timeout: Millis, body_limit: Option<usize>) -> Fetched {
        let traced = async move {
            let call = Call::to_server(request.method(), request.uri());
            let answer = origin::fetch(request, duration(timeout), body_limit).await;
            if let Some(call) = call {
                call.end_http(answer.as_ref().map(http::Response::status).map_err(|_| "no-answer"));
            }
            answer
        };
        Box::pin(traced).await
    }

    fn metrics() -> String {
        metrics::text()
    }
}
