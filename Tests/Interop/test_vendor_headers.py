"""The headers of a vendor's reply, as they come through libcurl."""

import time

import yaml

from harness.processes import wait_for

LIST = b'{"entries": {"1f": {"status": "REVOKED"}}}'


def start(stack, raw_server, head):
    """A gateway whose revocation list comes with this head. Gives it, and a list that grows with each fetch."""
    fetches = []

    def answer(stream):
        while stream.readline().strip():
            pass
        fetches.append(True)
        stream.write(head + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % len(LIST) + LIST)

    vendors = yaml.safe_load((stack.simulation / "policy.yaml").read_text())["vendors"]
    vendors["google"]["status_url"] = f"http://127.0.0.1:{raw_server(answer)}/status"
    return stack.gateway(9, vendors=vendors), fetches


def test_an_interim_reply_is_passed_over_and_a_stale_list_is_not_fetched_without_pause(stack, raw_server):
    interim = b"HTTP/1.1 103 Early Hints\r\nCache-Control: max-age=86400\r\n\r\n"
    final = b"HTTP/1.1 200 OK\r\nCACHE-control:\tmax-age=3600 \r\nAge: 3599\r\nAge: 0\r\n"
    gateway, fetches = start(stack, raw_server, interim + final)
    wait_for("the fetch", lambda: fetches, seconds=10)
    time.sleep(2.5)
    assert len(fetches) == 1
    assert "cannot fetch" not in gateway.process.output


def test_headers_past_the_limit_fail_the_call(stack, raw_server):
    gateway, _ = start(stack, raw_server, b"HTTP/1.1 200 OK\r\n" + (b"X-Padding: " + b"x" * 1012 + b"\r\n") * 260)
    wait_for("the warning", lambda: "the reply is too large" in gateway.process.output, seconds=10)
