"""The HTTP version makes no difference that a client, the API or the operator can see."""

import http.client
import json
import random
import socket
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from test_differential import make_reply, read_message

from harness import hpack, http2
from harness.processes import free_port, run, wait_for

SEEDS = range(1, 501)
METHODS = ["GET", "GET", "HEAD", "POST", "POST", "PUT", "DELETE", "OPTIONS", "PROPFIND"]
ODD_METHODS = ["get", "CONNECT", "G(T", "M" * 100]
PATHS = ["/public/a", "/public/a%2Fb", "/public/A;v=1//b/", "/public/caf\xc3\xa9", "/dpop/a", "/token/a", "/items"]
ODD_PATHS = [
    "/public/../items", "/public/a b", "/public/a#b", "/public/\\", "/public/%00", "//public/a", "*", "public",
    "/public/\x7f", "/public/" + "a" * 9000, "/attest/v1/jwks.json", "/attest/v1/enroll", "/attest/v1/other",
]  # fmt: skip
ODD_HOSTS = ["", "API.test:80", "[::1]:8080", "a b", "user@api.test", "api.test/a", " api.test "]
HEADERS = [
    ("authorization", "Bearer a.b"), ("accept", "a"), ("accept", "b"), ("cookie", "a=1; b=2"), ("empty", ""),
    ("latin", "\xe9\xff"), ("long", "x" * 6000), ("x-request-id", "mine"), ("te", "trailers"), ("x_under.score", "v"),
    ("x-forwarded-for", "192.0.2.1"), ("x-attest-tier", "strong"), ("origin", "https://a.test"),
    ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"), ("proxy-authorization", "Basic YQ=="),
]  # fmt: skip
ODD_HEADERS = [
    [("authorization", "Bearer ")], [("padded", " \ta b\t ")], [("blank", "  ")], [("control", "a\x01b")],
    [("nul", "a\0b")], [("delete", "\x7f")], [("bad name", "a")], [("caf\xe9", "a")], [("host", "other.test")],
    [("content-length", "many")], [("content-length", "-1")], [("content-length", "1" * 30)], [("huge", "x" * 40_000)],
    [(f"h{number}", "a") for number in range(300)], [("x-attest-token", "junk")], [("dpop", "junk")],
    [("x-http-method-override", "DELETE")], [("expect", "100-continue")], [("expect", "other")],
    [("content-type", "application/grpc")], [("x-attest-unavailable", "unsupported")],
]  # fmt: skip
# What differs between any two requests.
UNIQUE = {"time", "request_id", "duration_ms", "upstream_ms", "x-request-id", "date"}
FRAMING = {"connection", "transfer-encoding"}


@dataclass
class Case:
    """A request that both versions can spell. Text is Latin-1, and names are in lower case, as HTTP/2 demands."""

    method: str
    target: str
    host: str
    headers: list
    body: bytes = b""
    is_streamed: bool = False
    trailers: list = field(default_factory=list)


def make_case(seed, phone):
    chance = random.Random(seed)
    oddity = chance.choice(["method", "path", "path", "host", "header", "header", "header", None, None, None])
    case = Case(
        chance.choice(ODD_METHODS if oddity == "method" else METHODS),
        chance.choice(ODD_PATHS if oddity == "path" else PATHS) + chance.choice(["", "", "?", "?a=1&p=/../%zz"]),
        chance.choice(ODD_HOSTS) if oddity == "host" else "api.test",
        [("seed", str(seed)), *chance.sample(HEADERS, chance.randrange(6))],
    )
    if oddity == "header":
        case.headers += chance.choice(ODD_HEADERS)
    framing = chance.choice([None, None, "sized", "streamed"])
    if framing:
        case.body = chance.randbytes(chance.choice([0, 1, 5000, 60_000]))
    if framing == "sized":
        case.headers.append(("content-length", str(len(case.body))))
    if framing == "streamed":
        case.is_streamed = True
        case.trailers = chance.choice([[], [("digest", "x")], [("x-attest-tier", "strong")]])
    if chance.random() < 0.6:
        signed = phone.sign(case.method, case.target, case.body, covers_body=chance.random() < 0.7)
        case.headers += [(name.lower(), value) for name, value in signed.headers.items()]
    return case


def over_http1(case, stream):
    """Gives the reply's status, headers, body and trailers."""

    def lines(fields):
        return "".join(f"{name}: {value}\r\n" for name, value in fields).encode("latin-1") + b"\r\n"

    framing = [("transfer-encoding", "chunked")] if case.is_streamed else []
    body = case.body
    if case.is_streamed:
        body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n" + lines(case.trailers)
    first_line = f"{case.method} {case.target} HTTP/1.1\r\n".encode("latin-1")
    stream.write(first_line + lines([("host", case.host), *case.headers, *framing]) + body)
    stream.flush()
    while stream.peek(12).startswith(b"HTTP/1.1 100"):
        stream.readline()
        http.client.parse_headers(stream)
    line, headers, body, trailers = read_message(stream, case.method == "HEAD", ignored=set())
    if case.method == "HEAD" and ("Connection", "close") in headers:
        body = stream.read()
    return line.split()[1].decode(), headers, body, trailers


def header_frames(fields, ends_stream):
    block = b"".join(
        b"\0" + http2.string(name.encode("latin-1")) + http2.string(value.encode("latin-1")) for name, value in fields
    )
    frames = b""
    for start in range(0, len(block), http2.FRAME_SIZE):
        flags = http2.END_HEADERS * (start + http2.FRAME_SIZE >= len(block))
        kind, flags = (http2.CONTINUATION, flags) if start else (http2.HEADERS, flags | http2.END_STREAM * ends_stream)
        frames += http2.frame(kind, flags, 1, block[start : start + http2.FRAME_SIZE])
    return frames


def over_http2(case, stream):
    pseudo = [(":method", case.method), (":scheme", "http"), (":authority", case.host), (":path", case.target)]
    has_body = case.is_streamed or bool(case.body)
    sent = http2.PREFACE + http2.OPEN_WINDOWS + header_frames(pseudo + case.headers, ends_stream=not has_body)
    for start in range(0, len(case.body), http2.FRAME_SIZE):
        sent += http2.frame(http2.DATA, 0, 1, case.body[start : start + http2.FRAME_SIZE])
    if has_body:
        sent += header_frames(case.trailers, True) or http2.frame(http2.DATA, http2.END_STREAM, 1)
    stream.write(sent)
    stream.flush()
    decoder = hpack.Decoder()
    blocks = []
    body = b""
    while True:
        header = stream.read(9)
        payload = stream.read(int.from_bytes(header[:3]))
        kind, flags = header[3:5]
        assert kind not in (http2.RESET, http2.GO_AWAY), (case, payload)
        if kind == http2.HEADERS and (fields := decoder.decode(payload))[0] != (":status", "100"):
            blocks.append(fields)
        if kind == http2.DATA:
            body += payload
        if kind in (http2.HEADERS, http2.DATA) and flags & http2.END_STREAM:
            return blocks[0][0][1], blocks[0][1:], body, sum(blocks[1:], [])


def comparable(status, headers, body, trailers):
    headers = [(name.lower(), value) for name, value in headers if name.lower() not in FRAMING]
    if request_id := dict(headers).get("x-request-id"):
        body = body.replace(request_id.encode(), b"")
    headers = [(name, "" if name in UNIQUE else value) for name, value in headers]
    return status, headers, body, [(name.lower(), value) for name, value in trailers]


def test_the_reply_the_log_and_what_the_api_receives_are_the_same(stack, raw_server):
    received = []

    def api(stream):
        while stream.peek(1):
            message = read_message(stream, ignored=set())
            received.append(message)
            reply = make_reply(int(dict(message[1])["seed"]), message[0].split()[0].decode())
            stream.write(reply)
            stream.flush()
            if b"Connection: close\r\n" in reply[:400]:
                return

    gateway = stack.gateway(raw_server(api), workers=1, public_url="http://api.test", log={"access": "all"})
    phone = stack.phone(gateway.port, "http://api.test")
    # Each seed has an address of its own, by which its lines are found in the log.
    seeds = {f"127.1.{seed // 250}.{1 + seed % 250}": seed for seed in SEEDS}
    differences = []
    outcomes = set()
    for source, seed in seeds.items():
        seen = []
        for send in (over_http1, over_http2):
            case = make_case(seed, phone)
            with (
                socket.create_connection(("127.0.0.1", gateway.port), 10, (source, 0)) as connection,
                connection.makefile("rwb") as stream,
            ):
                reply = comparable(*send(case, stream))
            # Each version has a proof of its own, which a public route passes on.
            proof = dict(case.headers).get("dpop", "no proof")
            seen.append({"reply": reply, "api": repr(received).replace(proof, "the proof")})
            received.clear()
        differences += [
            (seed, part, seen[0][part], seen[1][part]) for part in seen[0] if seen[0][part] != seen[1][part]
        ]

    wait_for("the log", lambda: gateway.process.output.count('"client":"127.1.') >= 2 * len(seeds))
    lines = defaultdict(list)
    for line in gateway.process.output.split("\n"):
        if '"client":"127.1.' in line:
            record = json.loads(line)
            if record.get("reason") == "http":
                # It speaks of each version's own syntax.
                assert record.pop("detail")
            lines[seeds[record["client"]]].append({name: record[name] for name in record.keys() - UNIQUE})
            outcomes.add(record.get("code", record["outcome"]))
    differences += [(seed, "log", *both) for seed, both in lines.items() if len(both) != 2 or both[0] != both[1]]
    assert not differences
    assert outcomes >= {"public", "verified", "request_malformed", "headers_too_large", "path_ambiguous"}


@pytest.mark.parametrize("send", [over_http1, over_http2])
@pytest.mark.parametrize(
    "header, status, client",
    [(("content-length", "many"), "400", "192.0.2.1"), (("huge", "x" * 40_000), "431", "127.0.0.1")],
    ids=["whole", "cut_short"],
)
def test_a_refused_head_is_named_in_the_log_but_only_a_whole_one_names_its_client(stack, send, header, status, client):
    gateway = stack.gateway(9, trusted_proxies=["127.0.0.1/32"])
    case = Case("HEAD", "/public/a?secret", "api.test", [("x-forwarded-for", "192.0.2.1"), header])
    with socket.create_connection(("127.0.0.1", gateway.port), 10) as connection, connection.makefile("rwb") as stream:
        seen_status, _, body, _ = send(case, stream)
    assert (seen_status, body) == (status, b"")
    wait_for("the log", lambda: '"event":"request"' in gateway.process.output)
    assert f'"method":"HEAD","path":"/public/a","client":"{client}"' in gateway.process.output


@pytest.mark.slow
def test_okhttp_gets_an_answer_that_came_during_its_upload(stack, need):
    api = free_port()
    stack.nginx(f"server {{ listen 127.0.0.1:{api}; client_max_body_size 0; return 401; }}", api)
    gateway = stack.gateway(api)
    jars = "/usr/share/java/okhttp.jar:/usr/share/java/okio.jar"
    java = [need("java"), "-cp", jars, Path(__file__).with_name("EarlyRefusal.java")]
    for path, answer in [("/dpop/a", "403 credentials_missing"), ("/public/a", "401 null")]:
        printed = run(*java, gateway.url + path, 200_000, 5 << 20, timeout=120)
        assert printed.splitlines() == [f"h2_prior_knowledge {answer}"] * 2
