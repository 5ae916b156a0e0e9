"""Memory that clients made the gateway take goes back to the system."""

import socket
import time

import pytest

from harness.crowd import Crowd, crowding, unfinished_body
from harness.processes import wait_for

pytestmark = pytest.mark.slow


def test_memory_returns_after_a_flood(stack):
    gateway = stack.gateway(stack.sample_api(), workers=1, log={"access": "none"})
    memory = gateway.process.memory_mib
    before = memory()
    with crowding(gateway.port, [Crowd("127.0.0.2", unfinished_body(), size=1000, lifetime=60, per_second=1000)]):
        wait_for("the bodies", lambda: memory() > before + 120)
        # What these take lies above the flood's memory, so the heap cannot simply shrink.
        staying = [socket.create_connection(("127.0.0.1", gateway.port)) for _ in range(100)]
        for connection in staying:
            connection.sendall(b"GET /public/a HTTP/1.1\r\nHost: a\r\n\r\n")
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        # The gateway looks once a second.
        time.sleep(1.5)
    wait_for("the memory", lambda: memory() < before + 40, seconds=20)
    for connection in staying:
        connection.close()
