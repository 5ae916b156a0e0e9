"""What a peer makes the gateway hold is charged to a limit, and an idle connection keeps none of it."""

import http.client
import re
import socket
import ssl
from contextlib import ExitStack

import pytest
import yaml

from harness import http2
from harness.crowd import Crowd, client_hello, crowding, whole_streams
from harness.phone import Request
from harness.processes import ROOT, wait_for
from harness.upstreams import deaf_server, file_servers, upstream

BUFFERED = "attestgate_buffered_bytes"
CLOSED = http2.PREFACE + http2.CLOSED_WINDOWS
KIB = 1024


class Scene:
    """Starts a gateway, and opens connections to it that last until the test ends."""

    def __init__(self, stack, sockets):
        self.stack, self.sockets = stack, sockets
        self.identity = stack.certificate("local")
        self.trust = ssl.create_default_context(cafile=self.identity[0])

    def start(self, api, tls=False, **changes):
        if tls:
            changes["tls"] = {"certificate": str(self.identity[0]), "key": str(self.identity[1])}
        self.gateway = self.stack.gateway(api, workers=1, log={"access": "none"}, **changes)
        return self.gateway

    def connect(self, sending=b"", tls=False):
        connection = socket.create_connection(("127.0.0.1", self.gateway.port), timeout=20)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            connection = self.trust.wrap_socket(connection, server_hostname="127.0.0.1")
        self.sockets.enter_context(connection).sendall(sending)
        return connection

    def expect_charged(self, least, most):
        wait_for(f"{least} bytes to be charged", lambda: self.gateway.metric(BUFFERED) >= least, seconds=5)
        assert self.gateway.metric(BUFFERED) <= most

    def expect_all_given_back(self):
        self.sockets.close()
        wait_for("nothing to be charged", lambda: self.gateway.metric(BUFFERED) == 0, seconds=10)


@pytest.fixture
def scene(stack):
    with ExitStack() as sockets:
        yield Scene(stack, sockets)


def frames(connection):
    """The kind, flags and payload of each frame that arrives."""

    def exactly(count):
        taken = b""
        while len(taken) < count:
            piece = connection.recv(count - len(taken))
            assert piece, "the connection ended"
            taken += piece
        return taken

    while True:
        header = exactly(9)
        yield header[3], header[4], exactly(int.from_bytes(header[:3]))


def await_frames(connection, wanted, count):
    found = (kind for kind, _, _ in frames(connection) if kind == wanted)
    for _ in range(count):
        next(found)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http1", "http2", "https2"])
def test_unread_replies_take_no_more_than_the_limit(scene, protocol):
    api = file_servers(scene.stack, 1 << 20, scene.identity)[protocol]
    gateway = scene.start(api, limits={"buffered_bytes": "32MiB"})
    assert Request("GET", "/public/large").send(gateway.port).status == 200
    before = gateway.process.memory_mib()
    crowd = Crowd("127.0.0.2", CLOSED + whole_streams("/public/large", 32), size=40, lifetime=60, per_second=20)
    with crowding(gateway.port, [crowd]):
        wait_for("the crowd", lambda: crowd.opened >= 40 and crowd.ended_by_server > 0)
        assert len(Request("GET", "/public/large").send(gateway.port).body) == 1 << 20
    assert gateway.process.memory_mib("VmHWM") - before <= 32 * 1.5
    scene.expect_all_given_back()


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_an_idle_tls_connection_costs_the_same_whatever_it_carried(scene, version):
    gateway = scene.start(file_servers(scene.stack, 100_000, scene.identity)["http1"], tls=True)

    def exchange(connection, stream, target, upload=0):
        method = "POST" if upload else "GET"
        if version == 1:
            head = f"{method} {target} HTTP/1.1\r\nHost: a\r\nContent-Length: {upload}\r\n\r\n"
            connection.sendall(head.encode() + bytes(upload))
            response = http.client.HTTPResponse(connection)
            response.begin()
            return len(response.read())
        head = http2.header_frames(stream, http2.head(method, target), 0)
        body = http2.frame(http2.DATA, 0, stream, bytes(upload // 4)) * 4
        connection.sendall(head + body + http2.frame(http2.DATA, http2.END_STREAM, stream))
        size = 0
        for kind, flags, payload in frames(connection):
            size += len(payload) if kind == http2.DATA else 0
            if kind == http2.DATA and flags & http2.END_STREAM:
                return size

    crowd = [scene.connect(http2.PREFACE + http2.OPEN_WINDOWS if version == 2 else b"", tls=True) for _ in range(300)]
    assert {exchange(connection, 1, "/public/a") for connection in crowd} == {2}
    before = gateway.process.memory_mib()
    assert {exchange(connection, 3, "/public/large") for connection in crowd} == {100_000}
    # The gateway's own answer, which comes only once it has read the whole body.
    assert all(exchange(connection, 5, "/attest/v1/enroll", upload=60_000) for connection in crowd)
    assert (gateway.process.memory_mib() - before) * KIB / len(crowd) < 16
    assert gateway.metric("attestgate_connections ") == len(crowd)
    assert gateway.metric(BUFFERED) == 0


def test_an_unread_refusal_keeps_only_its_reply(scene):
    gateway = scene.start(9)
    assert Request("GET", "/items").send(gateway.port).outcome == "credentials_missing"
    before, streams = gateway.process.memory_mib(), 4 * 128
    for _ in range(4):
        connection = scene.connect(CLOSED + whole_streams("/items", 128, headers={"x": "a" * 28_000}))
        await_frames(connection, http2.HEADERS, 128)
    assert gateway.metric("attestgate_requests_in_flight") == 0
    scene.expect_charged(streams * KIB, streams * 3 * KIB)
    assert (gateway.process.memory_mib() - before) * KIB / streams < 14
    scene.expect_all_given_back()


def test_an_unread_refusal_leaves_when_asked_for_or_ends_at_the_send_timeout(scene):
    scene.start(9, limits={"send_timeout": "2s"})
    connection = scene.connect(CLOSED + whole_streams("/items", 2))
    await_frames(connection, http2.HEADERS, 2)
    connection.sendall(http2.frame(http2.WINDOW_UPDATE, 0, 1, (4096).to_bytes(4)))
    arriving = (frame for frame in frames(connection) if frame[0] in (http2.DATA, http2.RESET))
    assert b"credentials_missing" in next(arriving)[2]
    assert next(arriving) == (http2.RESET, 0, (2).to_bytes(4))


@pytest.mark.slow
def test_a_held_body_is_not_copied_for_an_upstream_that_does_not_read(scene):
    with deaf_server(60, identity=scene.identity) as port:
        gateway = scene.start(upstream(port, authority=scene.identity[0]), limits={"max_signed_body": "8MiB"})
        phone, body = scene.stack.phone(gateway.port), bytes(8 << 20)
        before = gateway.process.memory_mib()
        for _ in range(8):
            fields = phone.sign("POST", "/items", body).headers | {"Content-Length": len(body)}
            lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            scene.connect(f"POST /items HTTP/1.1\r\nHost: 127.0.0.1:{gateway.port}\r\n{lines}\r\n".encode() + body)
        wait_for("the bodies", lambda: gateway.metric("attestgate_held_body_bytes") == 8 * len(body))
        scene.expect_charged(8 * 8 * KIB, 8 * 256 * KIB)
        assert gateway.process.memory_mib() - before <= 64 * 1.5


def test_a_short_body_that_is_kept_for_a_retry_is_charged(scene):
    with deaf_server(60) as port:
        scene.start(port)
        head = http2.head("PUT", "/public/a", headers={"content-length": "60000"})
        connection = scene.connect(http2.PREFACE)
        for stream in range(1, 20, 2):
            body = http2.frame(http2.DATA, 0, stream, bytes(15_000)) * 4
            end = http2.frame(http2.DATA, http2.END_STREAM, stream)
            connection.sendall(http2.header_frames(stream, head, 0) + body + end)
        # It is answered once all before it has been read.
        connection.sendall(http2.frame(http2.PING, 0, 0, bytes(8)))
        await_frames(connection, http2.PING, 1)
        wait_for("the requests", lambda: scene.gateway.metric("attestgate_requests_in_flight") == 10)
        scene.expect_charged(10 * 56 * KIB, 10 * 128 * KIB)
        scene.expect_all_given_back()


def test_a_stalled_handshake_with_an_upstream_is_charged_and_ends_with_its_client(scene):
    with deaf_server(60) as port:
        gateway = scene.start(upstream(port, authority=scene.identity[0]) | {"connect_timeout": "60s"})
        scene.connect(http2.PREFACE + whole_streams("/public/a", 10))
        scene.expect_charged(10 * 48 * KIB, 10 * 56 * KIB)
        scene.expect_all_given_back()
        wait_for("the requests to end", lambda: gateway.metric("attestgate_requests_in_flight") == 0, seconds=10)


def test_many_calls_on_one_connection_are_charged(scene):
    with deaf_server(60) as port:
        scene.start(port)
        scene.connect(http2.PREFACE + whole_streams("/public/a", 64))
        scene.expect_charged(64 * 12 * KIB, 64 * 16 * KIB)
        scene.expect_all_given_back()


def test_a_stalled_handshake_is_charged(scene):
    scene.start(9, tls=True)
    scene.connect(client_hello())
    scene.expect_charged(48 * KIB, 48 * KIB)
    scene.expect_all_given_back()


def test_half_a_tls_record_is_charged(scene):
    scene.start(9, tls=True)
    connection = scene.connect(b"GET /items HTTP/1.1\r\nHost: a\r\n\r\n", tls=True)
    assert connection.recv(4096).startswith(b"HTTP/1.1 4")
    socket.socket.sendall(connection, b"\x17\3\3\x40\0" + bytes(100))
    scene.expect_charged(16 * KIB, 16 * KIB)
    scene.expect_all_given_back()


def test_half_a_header_that_waits_in_nghttp2_is_charged(scene):
    scene.start(9)
    start = http2.head("GET", "/public/a", headers={"x": "a" * 60_000})[:1000]
    scene.connect(http2.PREFACE + http2.frame(http2.HEADERS, 0, 1, start))
    scene.expect_charged(48 * KIB, 64 * KIB)
    scene.expect_all_given_back()


def test_the_default_limits_fit_the_chart():
    manual = (ROOT / "docs/limits.md").read_text().split("## Memory")[1].split("\n## ")[0]
    *parts, total = (int(size.replace(",", "")) for size in re.findall(r"\| \**([\d,]+) MiB\** \|$", manual, re.M))
    chart = yaml.safe_load((ROOT / "deploy/helm/attestgate/values.yaml").read_text())["resources"]["limits"]
    assert sum(parts) == total <= int(chart["memory"].removesuffix("Gi")) * 1024
    assert chart["cpu"] == "2"
    example = (ROOT / "docs/policy.md").read_text()
    for name in ("connections", "requests", "buffered_bytes", "held_bodies"):
        summed = re.findall(rf"^\| `{name}` \| ([\d,]+)", manual, re.M)[0].replace(",", "")
        assert summed == re.findall(rf"^  {name}: (\d+)", example, re.M)[0]
