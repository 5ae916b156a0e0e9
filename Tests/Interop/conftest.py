import contextlib
import os
import socket
import threading

import pytest

from harness.processes import tool
from harness.stack import Stack


@pytest.fixture
def stack():
    with Stack() as started:
        yield started


@pytest.fixture(scope="session")
def need():
    """Skips without a program that Debian lacks. In CI nothing may be skipped."""

    def find(name):
        if not tool(name):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return tool(name)

    return find


@pytest.fixture
def raw_server():
    """Serves each connection in a thread, by a function of the test's own. Gives the port."""
    listeners = []

    def start(handle):
        listener = socket.create_server(("127.0.0.1", 0))
        listeners.append(listener)

        def serve(connection):
            with contextlib.suppress(ConnectionError), connection, connection.makefile("rwb") as stream:
                handle(stream)

        def accept():
            while True:
                try:
                    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
                except OSError:
                    return

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()[1]

    yield start
    for listener in listeners:
        listener.close()
