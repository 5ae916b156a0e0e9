"""Input just past each stated limit, sent to a gateway that may use 256 MiB."""

import base64
import contextlib
import json
import re
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import jwt
import yaml
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from . import http2
from .phone import Request, digest
from .processes import BINARY, free_port, run, wait_for
from .stack import Stack

CAPPED = ["prlimit", f"--data={256 << 20}"]
CHUNKED = b"POST /public/a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
DECODE = b"/v1/com.example.shop:decodeIntegrityToken"
APP = "apps: {shop: {apple: {app_ids: [ABCDE12345.a.b]}}}\nupstreams: {api: 'http://127.0.0.1:9'}\n"


@dataclass
class Case:
    limit: str
    # Must be found in what `attempt` gives: the code, and the words that name this limit and no other.
    expected: str
    attempt: Callable[[], str]


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def cbor_bytes(data: bytes) -> bytes:
    return b"\x59" + len(data).to_bytes(2) + data


def attestation(leaf: bytes) -> bytes:
    """An attestation object that is sound as far as its leaf certificate."""
    statement = b"\xa2\x63x5c\x82" + cbor_bytes(leaf) * 2 + b"\x67receipt\x40"
    return b"\xa3\x63fmt\x6fapple-appattest\x68authData\x40\x67attStmt" + statement


class Oversize:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.replies = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self.answer, daemon=True).start()
        routes = [
            {"path": "/public/**", "proof": "none"},
            {"path": "/up", "tier": "debug", "grants": True},
            {"path": "/**", "tier": "debug"},
        ]
        limits = {"held_bodies": "4MiB", "connections": 100, "per_address": "9999/s"}
        upstream = self.replies.getsockname()[1]
        vendors = yaml.safe_load((stack.simulation / "policy.yaml").read_text())["vendors"]
        vendors["google"]["decode_url"] = f"http://127.0.0.1:{upstream}"
        self.gateway = stack.gateway(upstream, CAPPED, routes=routes, limits=limits, vendors=vendors, workers=2)
        self.port, self.phone = self.gateway.port, stack.phone(self.gateway.port)

    def answer(self) -> None:
        """An upstream that oversteps a limit when the path asks it to."""
        ok = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n"
        replies = {
            b"/public/head": (ok + b"A: ").ljust(65537 - 4, b"a") + b"\r\n\r\n",
            b"/public/interim": b"HTTP/1.1 103 Early Hints\r\n\r\n" * 17 + ok + b"\r\n",
            DECODE: ok.replace(b": 0", b": 262145") + b"\r\n" + bytes(262145),
            b"/user": ok + b"X-Attest-User: " + b"a" * 257 + b"\r\n\r\n",
        }
        with contextlib.suppress(OSError):
            while connection := self.replies.accept()[0]:
                with contextlib.suppress(OSError, IndexError), connection:
                    connection.sendall(replies.get(connection.recv(65536).split()[1], ok + b"\r\n"))

    def logged(self, marker: str) -> str:
        """The code, detail and note of the log line that holds `marker`."""
        wait_for("a log line", lambda: marker in self.gateway.process.output, pause=0.002)
        line = json.loads(next(line for line in self.gateway.process.output.splitlines() if marker in line))
        return " ".join(line.get(name, "") for name in ("code", "detail", "note"))

    def send(self, request: Request) -> str:
        reply = request.send(self.port)
        return self.logged(reply.headers.get("X-Request-Id", f'"path":"{request.target}"'))

    def raw(self, data: bytes) -> str:
        """Sends bytes, and reads until a refusal has come or the gateway has closed."""
        answer = b""
        with socket.create_connection(("127.0.0.1", self.port), timeout=20) as connection:
            with contextlib.suppress(ConnectionError):
                connection.sendall(data)
            with contextlib.suppress(ConnectionError):
                while b'"}' not in answer and (more := connection.recv(65536)):
                    answer += more
        found = re.search(rb'"request_id":"(\w+)', answer)
        return self.logged(found[1].decode()) if found else "closed"

    def enrol(self, **body: object) -> str:
        request = self.phone.token_request(self.phone.challenge(self.port, "enroll").json["challenge"], "unused")
        request.body = json.dumps(body).encode()
        return self.send(request)

    def apple(self, data: bytes) -> str:
        return self.enrol(platform="apple", attestation=encoded(data))

    def android(self, evidence: object, member: str) -> str:
        return self.enrol(platform="android", package="com.example.shop", **{member: evidence})

    def with_header(self, name: str, value: str) -> str:
        request = self.phone.sign("GET", "/a")
        request.headers[name] = value
        return self.send(request)

    def crowd(self, count: int, each: bytes, last: Callable[[], str], gauge: str) -> Iterator[Callable[[], str]]:
        """`last`, while `count` connections have each sent something and wait."""
        with contextlib.ExitStack() as held:
            for _ in range(count):
                held.enter_context(socket.create_connection(("127.0.0.1", self.port))).sendall(each)
            wait_for(gauge, lambda: gauge + "\n" in self.metrics())
            yield last
        wait_for("the crowd to leave", lambda: "attestgate_connections 0\n" in self.metrics())

    def metrics(self) -> str:
        return Request("GET", "/metrics").send(self.gateway.admin).body.decode()

    def command(self, *words: object) -> str:
        done = subprocess.run([*CAPPED, BINARY, *map(str, words)], capture_output=True, text=True, timeout=60)
        return f"exit {done.returncode} {done.stdout}{done.stderr}"

    def policy(self, text: str) -> Callable[[], str]:
        return partial(self.command, "check", "--policy", self.stack.write("oversize.yaml", text))

    def cases(self) -> Iterator[Case]:
        """Each is set up before it is given, so that `attempt` alone can be timed."""
        yield from self.http_cases()
        yield from self.evidence_cases()
        yield from self.crowd_cases()
        yield from self.file_cases()

    def http_cases(self) -> Iterator[Case]:
        start = b"GET /public/a HTTP/1.1\r\nHost: a\r\n"
        for limit, expected, data in [
            ("256 headers", "headers_too_large", start + b"A: b\r\n" * 256 + b"\r\n"),
            ("max_header_size", "headers_too_large", (start + b"A: ").ljust(32769 - 4, b"a") + b"\r\n\r\n"),
            ("a chunk's line", "request_malformed .* too long", CHUNKED + b"1;".ljust(1023, b"a") + b"\r\n"),
            ("trailers", "headers_too_large", CHUNKED + b"0" + b"\r\nA: ".ljust(16385 - 4, b"a") + b"\r\n\r\n"),
            ("an upstream's head", "upstream_unavailable .* too large", start.replace(b"/a", b"/head") + b"\r\n"),
            ("1xx responses", "upstream_unavailable .* 1xx", start.replace(b"/a", b"/interim") + b"\r\n"),
        ]:
            yield Case(limit, expected, partial(self.raw, data))

        head, whole = http2.head("POST", "/public/a"), http2.END_HEADERS
        resets = b"".join(
            http2.frame(http2.HEADERS, whole, stream, head) + http2.frame(http2.RESET, 0, stream, bytes([0, 0, 0, 8]))
            for stream in range(1, 2003, 2)
        )
        # One indexed field of 4,005 bytes, named 33 times.
        bomb = head + b"\x40" + http2.text("a") + http2.text("a" * 4000) + b"\xbe" * 32
        for limit, data in [
            ("HTTP/2 resets", resets),
            (
                "CONTINUATION frames",
                http2.frame(http2.HEADERS, 0, 1, head) + http2.frame(http2.CONTINUATION, 0, 1) * 65,
            ),
            ("unread frames", http2.frame(http2.PING, 0, 0, bytes(8)) * 10001),
            ("a decoded head", http2.frame(http2.HEADERS, whole, 1, bomb)),
        ]:
            yield Case(limit, "^closed", partial(self.raw, http2.PREFACE + data))

        challenge = partial(Request, "POST", "/attest/v1/challenge", {})
        for limit, expected, request in [
            # A capital, a double slash and a final slash give eight readings.
            ("a path's readings", "path_ambiguous .* too many", Request("GET", "/A//".ljust(8192, "a") + "/")),
            ("an endpoint's body", "body_too_large .* 131072", challenge(bytes(131073))),
            ("JSON depth", "request_malformed .* deeper", challenge(b"[" * 33 + b"1" + b"]" * 33)),
            ("max_signed_body", "body_too_large .* 1048576", self.phone.sign("POST", "/a", bytes(1048577))),
            ("a user id", "at most 256 bytes", self.phone.sign("GET", "/user")),
        ]:
            yield Case(limit, expected, partial(self.send, request))

    def evidence_cases(self) -> Iterator[Case]:
        long_id = jwt.encode({"jti": "a" * 257, "iat": 1}, self.phone.key, "ES256", self.phone.header)
        yield Case("a token", "token_invalid .* too long", partial(self.with_header, "X-Attest-Token", "a" * 2049))
        yield Case("a proof", "proof_invalid .* too long", partial(self.with_header, "DPoP", "a" * 16385))
        yield Case("a jti", "proof_invalid .* 256 bytes", partial(self.with_header, "DPoP", long_id))
        for limit, words, data in [
            ("an attestation", "too large", bytes(32769)),
            ("CBOR depth", "deeper than 8", b"\x81" * 9 + b"\0"),
            ("CBOR items", "more than 256", b"\x99\x01\x00" + bytes(256)),
            ("ASN.1 depth", "deeper than 16", attestation(b"\x30\x80" * 18 + bytes(36))),
            ("ASN.1 parts", "too many parts", attestation(b"\x30\x82\x02\x02" + b"\x05\x00" * 257)),
        ]:
            yield Case(limit, "evidence_invalid .*" + words, partial(self.apple, data))
        for limit, expected, evidence, member in [
            ("an integrity token", "evidence_invalid .* 32 KiB", "a" * 32769, "integrity_token"),
            ("Google's reply", "vendor_unavailable .* too large", "a", "integrity_token"),
            ("a certificate", "evidence_invalid .* 16 KiB", [encoded(bytes(16385))], "key_attestation"),
            ("a chain", "evidence_invalid .* more than 8", ["AA"] * 9, "key_attestation"),
        ]:
            yield Case(limit, expected, partial(self.android, evidence, member))

        point = self.phone.key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        keys = self.stack.write("key.csv", f"public_key,counter\n{point.hex()},0\n")
        run(BINARY, "installs", "import", keys, "--policy", self.gateway.policy)
        renewal = self.phone.token_request(encoded(bytes(32)))
        renewal.body = json.dumps({"install_id": digest(point), "assertion": encoded(bytes(2049))}).encode()
        yield Case("an assertion", "evidence_invalid .* too large", partial(self.send, renewal))

    def crowd_cases(self) -> Iterator[Case]:
        last = partial(self.raw, b"GET /public/a HTTP/1.1\r\nHost: a\r\n\r\n")
        for attempt in self.crowd(100, b"", last, "attestgate_connections 100"):
            yield Case("connections", "overloaded .* connections", attempt)
        unfinished = b"POST /attest/v1/enroll HTTP/1.1\r\nHost: a\r\nContent-Length: 65537\r\n\r\n" + bytes(65536)
        last = partial(self.send, Request("POST", "/attest/v1/challenge", body=b"1"))
        for attempt in self.crowd(64, unfinished, last, f"attestgate_held_body_bytes {4 << 20}"):
            yield Case("held_bodies", "overloaded .* held bodies", attempt)
        grant = partial(self.phone.sign, "POST", "/attest/v1/grant", b'{"method":"PUT","target":"/up"}')
        assert {grant().send(self.port).status for _ in range(1000)} == {200}
        yield Case("grants", "rate_limited .* 1000/d", partial(self.send, grant()))

    def file_cases(self) -> Iterator[Case]:
        aliases = "a: &a [" + "x," * 999 + "x]\nb: [" + "*a," * 399 + "*a]"
        routes = "routes:\n" + "".join(f"- path: /{number}/**\n" for number in range(20001))
        yield Case("a policy's size", "exit 1 .*larger than", self.policy("#" * 4194305))
        yield Case("a policy's aliases", "exit 1 .*400000 values", self.policy(aliases))
        yield Case("a policy's depth", "exit 1 .*deeper than 32", self.policy("[" * 34 + "]" * 34))
        yield Case("routes", "exit 1 .*20000 routes", self.policy(APP + routes))
        rows = self.stack.write("rows.csv", "public_key,counter\n" + "a" * 262145)
        policy = self.stack.policy(9, free_port())
        yield Case("an import's line", "256 KiB", partial(self.command, "installs", "import", rows, "--policy", policy))
