"""Rate limits that hang on a real connection."""

import socket
import threading

from harness.phone import Request
from harness.processes import wait_for


def test_a_guesser_gains_nothing_by_hanging_up_before_the_reply(stack, raw_server):
    arrived, release = [], threading.Event()

    def slow_api(stream):
        arrived.append(stream.readline())
        release.wait(10)
        stream.write(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    limit = [{"by": "query.name", "rate": "2/h", "count": [401]}]
    gateway = stack.gateway(raw_server(slow_api), routes=[{"path": "/**", "proof": "none", "rate_limit": limit}])
    for number in (1, 2):
        with socket.create_connection(("127.0.0.1", gateway.port)) as client:
            client.sendall(b"POST /login?name=ann HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n")
            wait_for("the guess to arrive", lambda number=number: len(arrived) == number)
    wait_for("the gateway to notice", lambda: gateway.process.output.count('"client_gone"') == 2)
    release.set()
    assert Request("POST", "/login?name=ann").send(gateway.port).status == 429
