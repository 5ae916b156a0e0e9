"""The HTTP version makes no difference that a client, the API or the operator can see."""

import http.client
import json
import queue
import random
import socket
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from test_differential import make_reply, read_message

from harness import hpack, http2
from harness.processes import ROOT, free_port, run, wait_for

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
UNIQUE = {"time", "request_id", "duration_ms", "upstream_ms", "x-request-id", "x-attest-request-id", "date"}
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
    # Chooses among the ways in which HTTP/2 can frame it.
    framing_seed: int = 0


def make_case(seed, phone):
    chance = random.Random(seed)
    oddity = chance.choice(["method", "path", "path", "host", "header", "header", "header", None, None, None])
    case = Case(
        chance.choice(ODD_METHODS if oddity == "method" else METHODS),
        chance.choice(ODD_PATHS if oddity == "path" else PATHS) + chance.choice(["", "", "?", "?a=1&p=/../%zz"]),
        chance.choice(ODD_HOSTS) if oddity == "host" else "api.test",
        [("seed", str(seed)), *chance.sample(HEADERS, chance.randrange(6))],
    )
    case.framing_seed = seed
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
        # Trailers do not follow a signed body, so without bytes nothing would be left to frame.
        case.trailers *= bool(case.body)
    return case


def over_http1(case, stream):
    """Gives the reply's status, headers, body and trailers."""

    def lines(fields):
        return "".join(f"{name}: {value}\r\n" for name, value in fields).encode("latin-1") + b"\r\n"

    is_chunked = case.is_streamed and bool(case.body or case.trailers or ("expect", "100-continue") in case.headers)
    framing = [("transfer-encoding", "chunked")] if is_chunked else []
    if not is_chunked and case.method in ("POST", "PUT") and "content-length" not in dict(case.headers):
        framing = [("content-length", "0")]
    body = case.body
    if is_chunked:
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


def padded(kind, flags, payload, chance):
    if chance.random() < 0.7:
        return http2.frame(kind, flags, 1, payload)
    return http2.frame(kind, flags | http2.PADDED, 1, b"\3" + payload + bytes(3))


def cut(content, chance):
    """Into pieces that fit a frame, of which some may be empty."""
    size = http2.FRAME_SIZE - 16
    places = [
        *range(0, len(content), size),
        *(chance.randint(0, len(content)) for _ in range(chance.choice([0, 2, 12]))),
    ]
    places = sorted(places) or [0]
    return [content[start:end] for start, end in zip([0, *places[1:]], [*places[1:], len(content)], strict=True)]


def header_frames(fields, ends_stream, chance):
    block = b"".join(
        b"\0" + http2.string(name.encode("latin-1")) + http2.string(value.encode("latin-1")) for name, value in fields
    )
    first, *others = cut(block, chance)
    flags = http2.END_STREAM * ends_stream | http2.END_HEADERS * (not others)
    if chance.random() < 0.3:
        flags, first = flags | http2.PRIORITY, bytes(5) + first
    return padded(http2.HEADERS, flags, first, chance) + b"".join(
        http2.frame(http2.CONTINUATION, http2.END_HEADERS * (number == len(others)), 1, piece)
        for number, piece in enumerate(others, 1)
    )


def over_http2(case, stream):
    chance = random.Random(case.framing_seed)
    pseudo = [(":method", case.method), (":scheme", "http"), (":authority", case.host), (":path", case.target)]
    # Without a body, either the head or an empty DATA frame ends the stream. One that waits to be asked has a body.
    is_asked = ("expect", "100-continue") in case.headers
    has_data = bool(case.body or case.trailers) or (case.is_streamed if is_asked else chance.random() < 0.5)
    sent = http2.PREFACE + http2.OPEN_WINDOWS + header_frames(pseudo + case.headers, not has_data, chance)
    if has_data:
        pieces = cut(case.body, chance)
        for number, piece in enumerate(pieces, 1):
            sent += padded(http2.DATA, http2.END_STREAM * (number == len(pieces) and not case.trailers), piece, chance)
    if case.trailers:
        sent += header_frames(case.trailers, True, chance)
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
            message = read_message(stream, ignored={"x-attest-request-id"})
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


@pytest.mark.parametrize("ending", ["head", "data", "late data"])
def test_an_empty_body_reaches_the_api_as_an_http1_client_sends_it(stack, raw_server, ending):
    received = queue.Queue()

    def api(stream):
        received.put({name.lower(): value for name, value in read_message(stream, ignored={"x-attest-request-id"})[1]})
        stream.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        stream.flush()

    gateway = stack.gateway(raw_server(api), workers=1)
    for method, length in [("POST", "0"), ("PUT", "0"), ("PATCH", "0"), ("GET", None), ("DELETE", None)]:
        head = http2.header_frames(1, http2.head(method, "/public/a"), http2.END_STREAM * (ending == "head"))
        with socket.create_connection(("127.0.0.1", gateway.port), 10) as connection:
            connection.sendall(http2.PREFACE + head)
            time.sleep(0.05 * (ending == "late data"))
            connection.sendall(b"" if ending == "head" else http2.frame(http2.DATA, http2.END_STREAM, 1))
            seen = received.get(timeout=10)
        assert (seen.get("content-length"), seen.get("transfer-encoding")) == (length, None), method


@pytest.mark.slow
def test_okhttp_gets_an_answer_that_came_during_its_upload(stack, need):
    api = free_port()
    stack.nginx(f"server {{ listen 127.0.0.1:{api}; client_max_body_size 0; return 401; }}", api)
    gateway = stack.gateway(api)
    jars = f"{ROOT}/.tools/okhttp/*:{ROOT}/.tools/kotlin/libexec/kotlin/lib/kotlin-stdlib.jar"
    java = [need("java"), "-cp", jars, Path(__file__).with_name("EarlyRefusal.java")]
    for path, answer in [("/dpop/a", "403 credentials_missing"), ("/public/a", "401 null")]:
        printed = run(*java, gateway.url + path, 200_000, 5 << 20, timeout=120)
        assert printed.splitlines() == [f"h2_prior_knowledge {answer}"] * 2
