//! The spans of a request: its own, and one for each call to Redis, to a provider and to the origin.
//!
//! They are kept in the request's [`Trace`], and not in its future. So while traces are off, each function here costs
//! one test of a flag. No span gets a query, a header's value, a key of Redis, a user's name or an error's text.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::OnceLock;

use edge_session::config::Config;
use edge_session::message::Head;
use edge_session::problem::{Kind, Problem};
use edge_session::reception::{Reception, without_secrets};
use edge_session::trace::{self, Trace};
use http::{Method, Response, StatusCode, Uri};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, Span};

/// A logout of everyone makes thousands of calls, which would push other requests' spans out of the queue.
const MAX_CALLS: usize = 100;
/// Probes and scrapes would bury the requests of a quiet site.
const UNTRACED: [&str; 3] = ["/.edge-session/health", "/.edge-session/ready", "/.edge-session/metrics"];
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Has all further requests traced.
pub fn turn_on(tracer: SdkTracer) {
    let _ = TRACER.set(tracer);
}

/// What a request's trace holds for this module.
struct RequestSpan {
    context: Context,
    trace_id: String,
    method: &'static str,
    calls: Cell<usize>,
    at_origin: RefCell<Option<Call>>,
}

impl trace::Span for RequestSpan {
    fn trace_id(&self) -> &str {
        &self.trace_id
    }

    fn begin_redis_call(&self, command: &str) -> Option<Box<dyn trace::CallSpan>> {
        let attributes =
            || vec![KeyValue::new("db.system.name", "redis"), KeyValue::new("db.operation.name", command.to_owned())];
        Some(Box::new(self.call_if_wanted(command, attributes)?))
    }
}

impl RequestSpan {
    fn of(trace: &Trace) -> Option<Rc<Self>> {
        (trace.span.clone()? as Rc<dyn Any>).downcast().ok()
    }

    fn current() -> Option<Rc<Self>> {
        TRACER.get().and_then(|_| trace::with(|trace| Self::of(trace))?)
    }

    /// None if the request is not sampled, or has had its share of spans.
    fn call_if_wanted(&self, name: &str, attributes: impl FnOnce() -> Vec<KeyValue>) -> Option<Call> {
        self.calls.set(self.calls.get() + 1);
        let is_wanted = self.context.span().span_context().is_sampled() && self.calls.get() <= MAX_CALLS;
        is_wanted.then(|| self.call(name.to_owned(), attributes()))?
    }

    fn call(&self, name: String, attributes: Vec<KeyValue>) -> Option<Call> {
        let tracer = TRACER.get()?;
        let builder = tracer.span_builder(name).with_kind(SpanKind::Client).with_attributes(attributes);
        Some(Call { span: builder.start_with_context(tracer, &self.context), failure: Some("cancelled") })
    }
}

/// Starts the request's span. Only a trusted proxy may name its trace, and so decide whether it is sampled.
pub fn begin_request(reception: &Reception, head: &Head, peer: Option<IpAddr>, config: &Config) {
    let Some(tracer) = TRACER.get().filter(|_| !UNTRACED.contains(&head.uri.path())) else {
        return;
    };
    let parent = match peer.is_some_and(|peer| config.proxy.trusts(peer)) {
        true => TraceContextPropagator::new().extract_with_context(&Context::new(), &HeaderExtractor(&head.headers)),
        false => Context::new(),
    };
    let (mut trace, method) = (reception.trace().borrow_mut(), name_of(&head.method));
    let attributes = [
        KeyValue::new("http.request.method", method),
        KeyValue::new("url.path", without_secrets(head.uri.path())),
        KeyValue::new("edge_session.request_id", trace.id.clone()),
    ];
    let builder = tracer.span_builder(method).with_kind(SpanKind::Server).with_attributes(attributes);
    let span = builder.start_with_context(tracer, &parent);
    let trace_id = span.span_context().trace_id().to_string();
    let context = parent.with_span(span);
    trace.span = Some(Rc::new(RequestSpan { context, trace_id, method, calls: 0.into(), at_origin: None.into() }));
}

/// Ends the request's span, at its response's head.
pub fn end_request(reception: &Reception, status: StatusCode, problem: Option<Kind>) {
    let Some(request) = TRACER.get().and_then(|_| RequestSpan::of(&reception.trace().borrow())) else {
        return;
    };
    let span = request.context.span();
    if let Some(route) = &reception.trace().borrow().route {
        span.update_name(format!("{} {route}", request.method));
        span.set_attribute(KeyValue::new("http.route", route.clone()));
    }
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status.as_u16())));
    span.set_attributes(problem.map(|kind| KeyValue::new("edge_session.problem", kind.name())));
    if let left_out @ 1.. = request.calls.get().saturating_sub(MAX_CALLS) {
        span.set_attribute(KeyValue::new("edge_session.calls_left_out", left_out as i64));
    }
    if status.is_server_error() {
        span.set_attribute(KeyValue::new("error.type", problem.map_or(status.as_str(), |kind| kind.name()).to_owned()));
        span.set_status(Status::error(""));
    }
    span.end();
}

/// Starts the span of the call to the origin, and names it to the origin in place of what the client sent.
pub fn begin_origin(head: &mut Head) {
    let Some(request) = RequestSpan::current() else {
        return;
    };
    let call = request.call(request.method.into(), vec![KeyValue::new("http.request.method", request.method)]);
    if let Some(call) = &call {
        let context = Context::new().with_remote_span_context(call.span.span_context().clone());
        TraceContextPropagator::new().inject_context(&context, &mut HeaderInjector(&mut head.headers));
        if call.span.span_context().trace_state().header().is_empty() {
            head.headers.remove("tracestate");
        }
    }
    request.at_origin.replace(call);
}

/// Ends that span, and gives the outcome back. Only now is it known which of the origin's instances was asked.
#[inline]
pub fn end_origin<B>(outcome: Result<Response<B>, Problem>) -> Result<Response<B>, Problem> {
    if let Some(mut call) = RequestSpan::current().and_then(|request| request.at_origin.take()) {
        let instance = trace::with(|trace| trace.origin.as_deref()?.parse::<Uri>().ok()).flatten();
        call.span.set_attributes(instance.iter().flat_map(server));
        call.end_http(outcome.as_ref().map(Response::status).map_err(|problem| problem.kind.name()));
    }
    outcome
}

/// The span of one call. If it is dropped before its end, as when its client leaves, it says `cancelled`.
pub struct Call {
    span: Span,
    failure: Option<&'static str>,
}

impl Call {
    /// For one of the edge's own requests, such as to a provider, which is told nothing of the trace.
    pub fn to_server(method: &Method, uri: &Uri) -> Option<Self> {
        let method = name_of(method);
        RequestSpan::current()?.call_if_wanted(method, || {
            let own =
                [KeyValue::new("http.request.method", method), KeyValue::new("url.path", without_secrets(uri.path()))];
            own.into_iter().chain(server(uri)).collect()
        })
    }

    /// Ends it with a response's status, or with the word for why none came.
    pub fn end_http(mut self, outcome: Result<StatusCode, &'static str>) {
        if let Ok(status) = outcome {
            self.span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status.as_u16())));
        }
        self.failure = outcome.map_or_else(Some, |status| status.is_server_error().then_some("5xx"));
    }
}

impl trace::CallSpan for Call {
    fn end(mut self: Box<Self>, failure: Option<&'static str>) {
        self.failure = failure;
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(failure) = self.failure {
            self.span.set_attribute(KeyValue::new("error.type", failure));
            self.span.set_status(Status::error(""));
        }
    }
}

/// A client can invent any method, and a span's name must be one of few.
fn name_of(method: &Method) -> &'static str {
    METHODS.into_iter().find(|name| method == name).unwrap_or("_OTHER")
}

fn server(uri: &Uri) -> impl Iterator<Item = KeyValue> {
    let address = uri.host().map(|host| KeyValue::new("server.address", host.to_owned()));
    address.into_iter().chain(uri.port_u16().map(|port| KeyValue::new("server.port", i64::from(port))))
}
