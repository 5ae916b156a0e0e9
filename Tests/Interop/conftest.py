import contextlib
import os
import socket
import threading

import pytest

from harness.processes import Workspace, tool
from harness.stack import Stack

# These files, and the client scenarios in any other language than Swift, need other toolchains or a browser.
SLOW_CLIENT_FILES = ["test_client_libraries", "test_bridges"]
# These scenarios' timeouts are real.
SLOW_SCENARIOS = ("test_a_slow_enrolment_", "test_slow_evidence_", "test_swift_a_slow_attested_")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        library = item.callspec.params.get("library") if hasattr(item, "callspec") else None
        if (
            item.path.stem in SLOW_CLIENT_FILES
            or library not in (None, "swift")
            or item.name.startswith(SLOW_SCENARIOS)
        ):
            item.add_marker(pytest.mark.slow)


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


@pytest.fixture
def workspace():
    with Workspace() as made:
        yield made
