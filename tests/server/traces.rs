//! Traces never cost a request. tests/outside looks at what they hold.

use std::sync::mpsc;

use edge_support::{Edge, Request, Rig, Server, free_port, server_command, until};

use crate::rig;

const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn exporting(rig: &Rig, collector: Server, variables: &[(&str, &str)]) -> Edge {
    let mut command = server_command("serve", &rig.variables);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()).envs(variables.iter().copied());
    Edge::listening(command.args(["--drain-delay", "0"]), free_port())
}

fn is_traced(edge: &Edge) -> bool {
    let seen = Request::get("/").header("traceparent", TRACEPARENT).send(edge.port).ok().seen();
    seen.header("traceparent") != Some(TRACEPARENT)
}

#[test]
fn a_collector_that_hangs_holds_up_neither_a_request_nor_the_end() {
    let (sender, exports) = mpsc::channel();
    let collector = Server::start(move |call| sender.send(call).ok().and(None));
    let limits = [("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"), ("OTEL_BSP_MAX_QUEUE_SIZE", "16")];
    let rig = rig("", &[]);
    let edge = exporting(&rig, collector, &limits);
    let _unanswered = until("an export is under way", || is_traced(&edge).then(|| exports.try_recv().ok())?);
    assert!((0..200).all(|_| is_traced(&edge)));
    edge.process.signal("TERM");
    assert!(edge.process.wait().success());
}

#[test]
fn the_log_says_why_no_trace_arrives() {
    let (rig, refusing) = (rig("", &[]), Server::start(|call| call.read_body()?.answer(401, b"", "")));
    let edge =
        exporting(&rig, refusing, &[("OTEL_BSP_SCHEDULE_DELAY", "50"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "none")]);
    assert!(is_traced(&edge));
    edge.process.await_output("the collector of traces answers 401");
    for (name, value, words) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip", "must be none"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "s3cret:4318", "must be an http://"),
        ("OTEL_SDK_DISABLED", "TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
    ] {
        let edge = exporting(&rig, refusing, &[(name, value)]);
        assert!(!is_traced(&edge), "{name}");
        edge.process.await_output(words);
    }
}
