"""Clients and upstreams that hang up at every stage. `scripts/sanitize` runs these under the sanitizers."""

import contextlib
import fcntl
import os
import re
import signal
import socket
import ssl
import struct
import termios
from pathlib import Path

import pytest

from harness import http2
from harness.phone import Request
from harness.processes import wait_for

CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\nT: v\r\n\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


def cuts(message):
    """Every place in a short message; in a long one, both ends and some between."""
    return [n for n in range(len(message) + 1) if n < 30 or n > len(message) - 90 or n % 41 == 0]


def hang_up(connection, resets):
    if resets:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def http1(request, port):
    headers = {"Host": f"127.0.0.1:{port}", "Content-Length": len(request.body)} | request.headers
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{request.method} {request.target} HTTP/1.1\r\n{lines}\r\n".encode() + request.body


def as_http2(request, port):
    head = http2.head(request.method, request.target, f"127.0.0.1:{port}", request.headers)
    return (
        http2.PREFACE
        + http2.frame(http2.HEADERS, http2.END_HEADERS, 1, head)
        + http2.frame(http2.DATA, 0, 1, request.body)
        + http2.frame(http2.DATA, http2.END_STREAM, 1)
    )


@contextlib.contextmanager
def leaving_nothing(stack, upstream, **settings):
    """Afterwards the gateway holds no request, body or socket of theirs, and ends in good order."""
    store = f"redis://127.0.0.1:{stack.redis().port}"
    gateway = stack.gateway(upstream, store=store, workers=2, drain={"delay": "0s"}, **settings)
    yield gateway

    def sockets():
        return sum("socket" in str(file.readlink()) for file in Path(f"/proc/{gateway.process.child.pid}/fd").iterdir())

    def gauges():
        text = Request("GET", "/metrics").send(gateway.admin).body.decode()
        return re.findall(r"^attestgate_(?:connections|requests_in_flight|held_body_bytes) (\d+)", text, re.M)

    wait_for("the gauges to fall", lambda: gauges() == ["0"] * 3)
    # Two listeners, two links to Redis, and three of libcurl's.
    wait_for("the sockets to close", lambda: sockets() <= 7)
    assert "internal_error" not in gateway.process.output
    gateway.process.signal(signal.SIGTERM)
    assert gateway.process.child.wait(60) == 0, gateway.process.output[-3000:]


@pytest.mark.parametrize("encode", [http1, as_http2])
def test_a_client_hangs_up_anywhere_in_its_request(stack, encode):
    with leaving_nothing(stack, stack.sample_api()) as gateway:
        phone = stack.phone(gateway.port)
        makers = [
            lambda: encode(phone.sign("POST", "/a", b"a signed body"), gateway.port),
            lambda: encode(phone.sign("PUT", "/dpop/a", b"a streamed body", covers_body=False), gateway.port),
            lambda: encode(Request("POST", "/attest/v1/challenge", body=b'{"purpose":"session"}'), gateway.port),
        ]
        if encode is http1:
            makers += [
                lambda: b"POST /public/a HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n" + CHUNKS,
                lambda: b"GET /public/a HTTP/1.1\r\nHost: a\r\n" + UPGRADE + b"frames",
            ]
        for make in makers:
            for cut in cuts(make()):
                for resets in (False, True):
                    connection = socket.create_connection(("127.0.0.1", gateway.port))
                    connection.sendall(make()[:cut])
                    hang_up(connection, resets)
        outcomes = []

        def is_judged():
            outcomes.append(phone.sign("POST", "/a", b"b").send(gateway.port).outcome)
            return outcomes[-1] != "overloaded"

        # A slow build is still behind with all those connections, and sheds load until it has caught up.
        wait_for("the backlog to end", is_judged)
        assert outcomes[-1] == "200"


def test_a_client_hangs_up_anywhere_in_a_tls_handshake(stack):
    certificate, key = stack.certificate("front")
    context = ssl.create_default_context(cafile=certificate)
    with leaving_nothing(stack, stack.sample_api(), tls={"certificate": str(certificate), "key": str(key)}) as gateway:
        answered = 0
        for allowance in [*range(0, 2500, 23), 10000]:
            incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            session = context.wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
            connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
            left, has_asked = allowance, False
            while left > 0:
                with contextlib.suppress(ssl.SSLWantReadError):
                    session.do_handshake()
                    has_asked = has_asked or session.write(b"GET /public/a HTTP/1.1\r\nHost: a\r\n\r\n")
                    answered += session.read().startswith(b"HTTP/1.1 200")
                    break
                flight = outgoing.read()
                connection.sendall(flight[:left])
                left -= len(flight)
                if left > 0:
                    incoming.write(connection.recv(65536))
            hang_up(connection, resets=allowance % 2)
        assert 0 < answered < 100


@pytest.mark.parametrize("encode", [http1, as_http2])
def test_a_client_hangs_up_while_it_waits_or_reads(stack, raw_server, encode):
    arrived = []

    def upstream(stream):
        path = stream.readline().split()[1]
        if path != b"/public/silent":
            stream.write(b"HTTP/1.1 200 OK\r\n\r\n")
            stream.flush()
        arrived.append(path)
        while path == b"/public/endless":
            stream.write(bytes(65536))
        stream.read()

    with leaving_nothing(stack, raw_server(upstream)) as gateway:
        for number, path in enumerate(["/public/silent", "/public/paused", "/public/endless"] * 4):
            connection = socket.create_connection(("127.0.0.1", gateway.port))
            connection.sendall(encode(Request("POST", path, body=b"b"), gateway.port))
            wait_for("the request to arrive", lambda number=number: len(arrived) > number)
            hang_up(connection, resets=number % 2)


H2_REPLY = (
    http2.frame(http2.SETTINGS, 0, 0)
    + http2.frame(http2.HEADERS, http2.END_HEADERS, 1, http2.block({":status": "200"}))
    + http2.frame(http2.DATA, http2.END_STREAM, 1, b"hello")
)


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        b"HTTP/1.1 200 OK\r\n" + CHUNKS,
        H2_REPLY,
    ],
    ids=["sized", "chunked", "http2"],
)
def test_an_upstream_hangs_up_anywhere_and_no_cut_reply_looks_whole(stack, raw_server, reply):
    sent = [0]

    def upstream(stream):
        seen = b""
        while b"the end" not in seen and (more := stream.read1()):
            seen += more
        stream.write(reply[: sent[0]])

    address = {"url": f"http://127.0.0.1:{raw_server(upstream)}", "http2": reply is H2_REPLY}
    with leaving_nothing(stack, address) as gateway:
        for sent[0] in range(len(reply) + 1):
            with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
                connection.sendall(http1(Request("POST", "/public/a", {"Connection": "close"}, b"the end"), 1))
                answer = b""
                with contextlib.suppress(ConnectionResetError):
                    while more := connection.recv(65536):
                        answer += more
            is_sized = b"Content-Length: 5\r\n\r\nhello" in answer
            is_whole = is_sized or re.search(rb"hello\r\n0\r\n(T: v\r\n)?\r\n", answer) is not None
            assert is_whole == (sent[0] == len(reply)), answer


@pytest.mark.parametrize("size", [1000, 1 << 16])
def test_a_reset_is_not_taken_for_the_end_of_a_reply(stack, size):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gateway = stack.gateway(listener.getsockname()[1])
        client = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
        client.sendall(b"GET /public/a HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        upstream = listener.accept()[0]
        upstream.recv(1 << 16)
        # So that one read takes it all, and the next meets the reset.
        gateway.process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, gateway.process.child.pid, os.WSTOPPED)
        upstream.sendall(b"HTTP/1.1 200 OK\r\n\r\n".ljust(size, b"a"))
        wait_for("the reply to arrive", lambda: not any(fcntl.ioctl(upstream, termios.TIOCOUTQ, bytes(4))))
        hang_up(upstream, resets=True)
        gateway.process.signal(signal.SIGCONT)
    with client, client.makefile("rb") as stream:
        reply = stream.read()
    assert reply.startswith(b"HTTP/1.1 200") and b"chunked" in reply and not reply.endswith(b"0\r\n\r\n")
