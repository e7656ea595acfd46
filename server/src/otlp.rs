//! Exports spans by OTLP over HTTP, as the standard `OTEL_*` variables say. Without an endpoint nothing starts.
//!
//! The SDK's thread takes spans from a bounded queue, and drops those that find it full. So no request waits for the
//! collector. A mistake in these variables, which platforms often set for every program, turns traces off and no more.

use std::time::Duration;
use std::{env, thread};

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use edge_session::host::Fetched;
use edge_session::log;
use http::{Request, Response};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::sync::{mpsc, oneshot};

use crate::{origin, spans, tasks};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the process waits at its end for the last spans to be taken.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Exports the spans that still wait when it is dropped.
pub struct Flush(SdkTracerProvider);

impl Drop for Flush {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(FLUSH_TIME);
    }
}

/// Turns traces on, if the variables ask for them.
pub fn start() -> Option<Flush> {
    let is = |name, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    if setting("ENDPOINT").is_none() || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    let provider = provider().inspect_err(|mistake| log::error("traces-off", mistake)).ok()?;
    spans::turn_on(provider.tracer("edge-session"));
    Some(Flush(provider))
}

fn provider() -> Result<SdkTracerProvider> {
    if setting("PROTOCOL").is_some_and(|protocol| !protocol.eq_ignore_ascii_case("http/protobuf")) {
        bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which a collector takes on port 4318");
    }
    if setting("COMPRESSION").is_some_and(|compression| !compression.eq_ignore_ascii_case("none")) {
        bail!("OTEL_EXPORTER_OTLP_COMPRESSION must be none");
    }
    let timeout = setting("TIMEOUT").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
    let client = Client::start(timeout.unwrap_or(DEFAULT_TIMEOUT))?;
    // The crate's own message would quote the endpoint, which may hold a password.
    let is_absolute = setting("ENDPOINT").is_some_and(|url| url.starts_with("http://") || url.starts_with("https://"));
    let (true, Ok(exporter)) = (is_absolute, SpanExporter::builder().with_http().with_http_client(client).build())
    else {
        bail!("OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// URL");
    };
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|pairs| pairs.contains("service.name"));
    if variable("OTEL_SERVICE_NAME").is_none() && !is_named {
        resource = resource.with_service_name("edge-session");
    }
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A setting of the exporter. The one for traces beats the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Sends the exporter's requests with the server's own client and trust store. Those need a scheduler, which the SDK's
/// thread lacks, so they run on another.
#[derive(Debug)]
struct Client(mpsc::Sender<(Request<Vec<u8>>, oneshot::Sender<Fetched>)>);

impl Client {
    fn start(timeout: Duration) -> Result<Self> {
        let (sender, mut requests) = mpsc::channel::<(_, oneshot::Sender<_>)>(1);
        let mut work = async move || {
            while let Some((request, answer)) = requests.recv().await {
                let _ = answer.send(origin::fetch(request, timeout, None).await);
            }
        };
        let run = move || match tasks::runtime() {
            Ok(runtime) => runtime.block_on(work()),
            Err(error) => log::error("traces-off", error),
        };
        thread::Builder::new().name("traces".into()).spawn(run)?;
        Ok(Self(sender))
    }
}

#[async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (sender, answer) = oneshot::channel();
        self.0.send((request.map(Vec::from), sender)).await.map_err(|_| "the thread for traces has ended")?;
        let answer = answer.await?;
        match answer.as_ref().map(Response::status) {
            Ok(status) if status.is_success() => {}
            Ok(status) => log::warn("export-failed", format_args!("the collector of traces answers {status}")),
            Err(error) => log::warn("export-failed", format_args!("the collector of traces does not answer: {error}")),
        }
        Ok(answer?.map(Bytes::from))
    }
}
