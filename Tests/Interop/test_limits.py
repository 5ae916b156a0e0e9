import re
import socket

import pytest

from harness.crowd import unfinished_streams
from harness.oversize import Oversize
from harness.phone import Request
from harness.processes import wait_for


@pytest.mark.slow
def test_input_just_past_each_limit_is_refused_in_256_mib(stack):
    oversize = Oversize(stack)
    told = {case.limit: (case.expected, case.attempt()) for case in oversize.cases()}
    assert {limit: seen for limit, (expected, seen) in told.items() if not re.search(expected, seen)} == {}
    assert oversize.phone.sign("GET", "/a").send(oversize.port).outcome == "200"


def test_an_evicted_http2_stream_is_told_to_retry(stack):
    gateway = stack.gateway(stack.sample_api(), limits={"requests": 4})
    with socket.create_connection(("127.0.0.1", gateway.port), 10, ("127.0.0.2", 0)) as greedy:
        greedy.sendall(unfinished_streams(4))
        wait_for("the limit", lambda: b"in_flight 4" in Request("GET", "/metrics").send(gateway.admin).body)
        assert Request("GET", "/public/a").send(gateway.port).outcome == "200"
        received = b""
        while b'"code":"overloaded"' not in received:
            more = greedy.recv(4096)
            assert more
            received += more
