"""An origin that OpenTelemetry instruments, beside oteltest's OTLP receiver: traced.py ORIGIN-PORT RECEIVER-PORT.

Each span that the receiver decodes is printed as a line of JSON.
"""

import json
import logging
import sys
from http.server import ThreadingHTTPServer

import flask
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.flask import FlaskInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from oteltest import sink

origin_port, receiver_port = map(int, sys.argv[1:])


class Printer:
    def handle_trace(self, request, headers):
        for group in request.resource_spans:
            service = next(pair.value.string_value for pair in group.resource.attributes if pair.key == "service.name")
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
                facts = MessageToDict(span)
                facts["attributes"] = {pair["key"]: next(iter(pair["value"].values())) for pair in facts["attributes"]}
                line = json.dumps({"service": service, "key": headers.get("x-key"), **ids, **facts})
                sys.stdout.write(line + "\n")
        sys.stdout.flush()


class LoopbackServer(ThreadingHTTPServer):
    """The receiver would listen on every address."""

    def __init__(self, address, handler):
        super().__init__(("127.0.0.1", address[1]), handler)


sink.HTTPServer = LoopbackServer
sink.HttpSink(Printer(), logging.getLogger(), receiver_port).start()

provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"http://127.0.0.1:{receiver_port}/v1/traces")))
app = flask.Flask("shop")
FlaskInstrumentor().instrument_app(app, tracer_provider=provider)


@app.get("/shop/<path:_rest>")
def page(_rest):
    return {name: flask.request.headers.get(name) for name in ["traceparent", "tracestate"]}


app.run(port=origin_port)
