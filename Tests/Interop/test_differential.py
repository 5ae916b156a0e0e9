"""An API behaves through the gateway as it does without it."""

import http.client
import random
import socket

import pytest

from harness.phone import Request

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}
DOCUMENTED = {"x-forwarded-for", "x-forwarded-proto", "x-forwarded-host", "x-attest-status", "x-attest-request-id"}


def read_message(stream, is_bodiless=False, ignored=HOP_BY_HOP | DOCUMENTED):
    """The first line, the end-to-end headers in order, the body and the trailers."""
    line = stream.readline()
    headers = http.client.parse_headers(stream)
    if headers["X-Request-Id"] == headers["X-Attest-Request-Id"]:
        del headers["X-Request-Id"]
    body, trailers = b"", []
    if is_bodiless or line[9:12] in (b"204", b"304"):
        pass
    elif headers["Transfer-Encoding"]:
        while size := int(stream.readline(), 16):
            body += stream.read(size + 2)[:-2]
        trailers = http.client.parse_headers(stream).items()
    elif headers["Content-Length"] or line.startswith(b"HTTP/"):
        body = stream.read(int(headers["Content-Length"] or -1))
    kept = [(name, value) for name, value in headers.items() if name.lower() not in ignored]
    # Where the length stands among the others is framing, which each hop writes anew.
    return line, sorted(kept, key=lambda header: header[0] == "Content-Length"), body, trailers


def frame(chance, style, has_body=True):
    body = chance.randbytes(chance.choice([0, 1, 100, 5000, 70000, 300000]))
    if style == "sized":
        return f"Content-Length: {len(body)}\r\n\r\n".encode() + body * has_body
    if style == "close":
        return b"Connection: close\r\n\r\n" + body * has_body
    step = chance.choice([999, 65536])
    chunks = b"".join(
        b"%x\r\n%s\r\n" % (len(body[i : i + step]), body[i : i + step]) for i in range(0, len(body), step)
    )
    return (
        b"Transfer-Encoding: chunked\r\n\r\n"
        + (chunks + b"0\r\n" + chance.choice([b"", b"Digest: x\r\n"]) + b"\r\n") * has_body
    )


def make_request(seed):
    chance = random.Random(seed)
    method = chance.choice(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"])
    path = chance.choice(["a", "a%2Fb", "A;v=1/b", "a//b/", "caf%C3%A9", "café", "a:b@c", "a.b/..c", "%7e|[x]", ""])
    query = chance.choice(["", "?", "?a=1&a=2", "?p=/../%00\\", "?x=%zz+"])
    headers = [
        "Authorization: Bearer a.b", "Cookie: a=1; b=2", "Accept: a", "Accept: b", "Range: bytes=0-9", "x-MiXed_Case.1: v",
        "Empty: ", "DPoP: the-apis-own", "Latin: \xe9\xff", 'If-None-Match: "x"', "Accept-Encoding: gzip", "Long: " + "x" * 6000,
        "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "X-Request-Id: mine",
    ]  # fmt: skip
    lines = [f"Host: api.test\r\nSeed: {seed}", *chance.sample(headers, chance.randrange(8)), ""]
    head = f"{method} /public/{path}{query} HTTP/1.1\r\n".encode() + "\r\n".join(lines).encode("latin-1")
    return method, head + (frame(chance, chance.choice(["sized", "chunked"])) if chance.random() < 0.6 else b"\r\n")


def make_reply(seed, method):
    chance = random.Random(-seed)
    status = chance.choice(
        [
            "200 OK",
            "200 Fine",
            "201 ",
            "204 No Content",
            "206 Partial",
            "302 Found",
            "304 Not Modified",
            "401 No",
            "503 Down",
        ]
    )
    headers = [
        "Set-Cookie: a=1",
        "Set-Cookie: b=2; Expires=Wed, 21 Oct 2026 07:28:00 GMT",
        "Location: /x",
        "Content-Range: bytes 0-9/99",
        "Server: own",
    ]
    head = "\r\n".join([f"HTTP/1.1 {status}", *chance.sample(headers, chance.randrange(6)), ""]).encode()
    if status[:3] == "204":
        return head + b"\r\n"
    return head + frame(
        chance, chance.choice(["sized", "sized", "chunked", "close"]), method != "HEAD" and status[:3] != "304"
    )


def test_both_sides_see_the_same(stack, raw_server):
    seen = []

    def upstream(stream):
        while stream.peek(1):
            seen.append(read_message(stream))
            reply = make_reply(int(dict(seen[-1][1])["Seed"]), seen[-1][0].split()[0].decode())
            stream.write(reply)
            stream.flush()
            if b"Connection: close\r\n" in reply[:400]:
                return

    direct = raw_server(upstream)
    through = socket.create_connection(("127.0.0.1", stack.gateway(direct).port), timeout=10).makefile("rwb")
    for seed in range(1, 401):
        method, request = make_request(seed)
        replies = []
        with socket.create_connection(("127.0.0.1", direct), timeout=10) as own, own.makefile("rwb") as plain:
            for stream in (plain, through):
                stream.write(request)
                stream.flush()
                replies.append(read_message(stream, method == "HEAD"))
        assert replies[0] == replies[1], seed
        assert len(seen) == 2 * seed and seen[-2] == seen[-1], seed


@pytest.mark.parametrize(
    "reply, is_begun",
    [
        (b"nonsense\r\n\r\n", False),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", False),
        (b"HTTP/1.1 200 OK\r\nBad Name: x\r\n\r\n", False),
        (b"HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n", False),
        (b"HTTP/1.1 200 OK\r\nBig: " + b"x" * 70000 + b"\r\n\r\n", False),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\nzz\r\n", True),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nevil", None),
    ],
    ids=range(7),
)
def test_a_broken_reply_is_never_passed_off_and_its_connection_never_reused(stack, raw_server, reply, is_begun):
    requests_by_connection = []

    def upstream(stream):
        requests_by_connection.append(mine := [])
        while stream.peek(1):
            mine.append(read_message(stream))
            stream.write(reply)
            stream.flush()

    port = stack.gateway(raw_server(upstream), workers=1).port
    for _ in range(2):
        if is_begun:
            with pytest.raises(http.client.IncompleteRead):
                Request("GET", "/public/a").send(port)
        else:
            answer = Request("GET", "/public/a").send(port)
            assert answer.body == b"ok" if is_begun is None else answer.outcome == "upstream_unavailable"
    assert [len(requests) for requests in requests_by_connection] == [1, 1]
