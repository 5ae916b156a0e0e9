"""Spans as OpenTelemetry's own protobuf definitions read them."""

import base64
import http.client
import json
import re
import threading
import time

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harness.phone import Request
from harness.processes import wait_for

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def parse(body):
    """OTLP writes ids in hex, which the stock parser would silently read as base64. Unknown members are errors."""

    def convert(member):
        ids = {"traceId", "spanId", "parentSpanId"} & member.keys()
        return member | {name: base64.b64encode(bytes.fromhex(member[name])).decode() for name in ids}

    return json_format.ParseDict(json.loads(body, object_hook=convert), ExportTraceServiceRequest())


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


def counts(gateway):
    text = Request("GET", "/metrics").send(gateway.admin).body.decode()
    return {name: int(count) for name, count in re.findall(r'attestgate_spans_total{result="(\w+)"} (\d+)', text)}


class Collector:
    def __init__(self):
        self.received, self.is_answering = [], threading.Event()
        self.is_answering.set()

    def serve(self, stream):
        while line := stream.readline():
            headers = http.client.parse_headers(stream)
            self.received.append((line, headers, stream.read(int(headers["Content-Length"]))))
            self.is_answering.wait(30)
            stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
            stream.flush()

    @property
    def spans(self):
        return [span for *_, body in self.received for span in parse(body).resource_spans[0].scope_spans[0].spans]


@pytest.fixture
def collector(raw_server):
    made = Collector()
    made.url = f"http://127.0.0.1:{raw_server(made.serve)}"
    yield made
    made.is_answering.set()


def test_spans_parse_with_their_ids_and_leave_at_shutdown(stack, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team-key=a%20b")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "front")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    gateway = stack.gateway(stack.sample_api(), trusted_proxies=["127.0.0.1"], drain={"delay": "0s"})
    phone = stack.phone(gateway.port)
    request = phone.sign("POST", "/orders/7?card=hunter2", b"hunter2")
    request.headers |= {"traceparent": f"00-{TRACE}-{PARENT}-01", "User-Agent": 'a"\\\xff'}
    passed_on = request.send(gateway.port).json["headers"]["traceparent"]
    assert not collector.received and gateway.stop() == 0

    [(line, headers, body)] = collector.received
    assert line.startswith(b"POST /v1/traces ")
    assert (headers["Content-Type"], headers["x-team-key"]) == ("application/json", "a b")
    assert attributes(parse(body).resource_spans[0].resource)["service.name"] == "front"
    assert {(len(span.trace_id), len(span.span_id)) for span in collector.spans} == {(16, 8)}
    server, upstream = [span for span in collector.spans if span.trace_id.hex() == TRACE]
    assert (server.kind, server.parent_span_id.hex()) == (Span.SPAN_KIND_SERVER, PARENT)
    assert (upstream.kind, upstream.parent_span_id) == (Span.SPAN_KIND_CLIENT, server.span_id)
    assert passed_on == f"00-{TRACE}-{upstream.span_id.hex()}-01"
    times = [server.start_time_unix_nano, upstream.start_time_unix_nano, upstream.end_time_unix_nano]
    assert sorted(times) == times and abs(times[0] / 1e9 - time.time()) < 60
    expected = {"http.response.status_code": 200, "url.path": "/orders/7", "attestgate.outcome": "verified"}
    assert expected.items() <= attributes(server).items()
    assert not [text for text in ["hunter2", phone.token, request.headers["DPoP"]] if text.encode() in body]


def test_a_silent_collector_holds_up_no_request_and_the_queue_is_bounded(stack, collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    collector.is_answering.clear()
    gateway = stack.gateway(stack.sample_api(), telemetry={"otlp": collector.url}, workers=1)
    assert {Request("GET", "/public/a").send(gateway.port).status for _ in range(5)} == {200}
    wait_for("the first batch", lambda: collector.received)
    assert {Request("GET", "/public/a").send(gateway.port).status for _ in range(50)} == {200}
    wait_for("all but one batch to be dropped", lambda: counts(gateway) == {"dropped": 90})
    collector.is_answering.set()
    wait_for("both batches", lambda: counts(gateway) == {"dropped": 90, "exported": 20})


def test_the_share_is_sampled(stack, collector):
    telemetry = {"otlp": collector.url, "sample": "25%"}
    gateway = stack.gateway(stack.sample_api(), telemetry=telemetry, drain={"delay": "0s"})
    for _ in range(400):
        Request("GET", "/a").send(gateway.port)
    gateway.stop()
    # Six standard deviations either way.
    assert 48 < len({span.trace_id for span in collector.spans}) < 152
