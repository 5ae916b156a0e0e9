"""One part's trouble stays its own: a slow upstream, a restart on SQLite, a full disk, and the fleet's one switch."""

import contextlib
import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from test_console import Page, command

from harness.browser import chromium
from harness.phone import Request
from harness.processes import BINARY, is_listening, run, wait_for

UPGRADED = b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"
EVENTS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n"
STALLED = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab"


def metric(gateway, series):
    lines = Request("GET", "/metrics").send(gateway.admin).body.decode().splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"attestgate_{series} "))


def begin(port, path, headers=""):
    connection = socket.create_connection(("127.0.0.1", port), timeout=20)
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: a\r\n{headers}\r\n".encode())
    return connection


@pytest.mark.parametrize("sent", [b"", STALLED], ids=["silent", "stalled"])
def test_a_slow_upstream_shuts_out_neither_a_healthy_one_nor_renewals(stack, raw_server, sent):
    def hang(stream):
        stream.write(sent if stream.readline() else b"")
        stream.flush()
        stream.read()

    upstreams = {"api": f"http://127.0.0.1:{stack.sample_api()}", "slow": f"http://127.0.0.1:{raw_server(hang)}"}
    routes = [
        {"path": "/slow", "proof": "none", "upstream": "slow"},
        {"path": "/**", "tier": "debug", "upstream": "api"},
    ]
    gateway = stack.gateway(
        0, upstreams=upstreams, routes=routes, limits={"requests": 100}, trusted_proxies=["127.0.0.1"]
    )
    phones = [stack.phone(gateway.port) for _ in range(20)]

    # Each client holds one, so none has more than its share.
    waiting = [begin(gateway.port, "/slow", f"X-Forwarded-For: 192.0.2.{number}\r\n") for number in range(100)]
    wait_for("the limit", lambda: metric(gateway, "requests_in_flight") == 100)
    with ThreadPoolExecutor(20) as pool:
        assert Request("GET", "/slow", {"X-Forwarded-For": "198.51.100.1"}).send(gateway.port).status == 503
        assert set(pool.map(lambda phone: phone.sign("GET", "/a").send(gateway.port).status, phones)) == {200}
        assert set(pool.map(lambda phone: phone.obtain_token(gateway.port).status, phones)) == {200}
    wait_for("none to be cut off for them", lambda: metric(gateway, "requests_in_flight") == 100)
    for connection in waiting:
        connection.close()


@pytest.mark.parametrize("head", [UPGRADED, EVENTS], ids=["websocket", "events"])
def test_on_sqlite_the_port_is_open_while_a_request_runs_and_a_stream_holds_nothing_up(stack, raw_server, head):
    release = threading.Event()

    def answer(stream):
        if b"/stream" in stream.readline():
            stream.write(head)
        else:
            release.wait(20)
            stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        stream.flush()
        stream.read()

    routes = [{"path": "/**", "proof": "none"}]
    gateway = stack.gateway(raw_server(answer), routes=routes, drain={"delay": "0s", "timeout": "10m"})
    upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\n" if head == UPGRADED else ""
    with begin(gateway.port, "/stream", upgrade) as stream, begin(gateway.port, "/slow") as slow:
        assert stream.recv(12) == head[:12]
        wait_for("both", lambda: metric(gateway, "requests_in_flight") == 2)
        gateway.process.signal(signal.SIGTERM)
        wait_for("the drain", lambda: '"draining"' in gateway.process.output)
        for _ in range(20):
            assert Request("GET", "/attest/v1/jwks.json").send(gateway.port).status == 200
        release.set()
        assert slow.recv(12) == b"HTTP/1.1 200"
        assert gateway.process.child.wait(timeout=20) == 0
    assert not is_listening(gateway.port)


def test_on_sqlite_steady_slow_requests_are_not_cut(stack, raw_server):
    def answer(stream):
        stream.readline()
        time.sleep(1.5)
        stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        stream.flush()
        stream.read()

    routes = [{"path": "/**", "proof": "none"}]
    gateway = stack.gateway(raw_server(answer), routes=routes, drain={"delay": "0s", "timeout": "10s"})
    begun = []
    with contextlib.suppress(ConnectionError):
        for number in range(100):
            begun.append(begin(gateway.port, "/slow"))
            time.sleep(0.25)
            if number == 4:
                gateway.process.signal(signal.SIGTERM)
    # The last may have met the port as it closed.
    assert {connection.recv(12) for connection in begun[:-1]} == {b"HTTP/1.1 200"}
    for connection in begun:
        connection.close()


def test_log_lines_that_cannot_be_written_are_counted(stack):
    gateway = stack.gateway(stack.sample_api(), prefix=["sh", "-c", 'exec "$@" > /dev/full', "sh"])
    wait_for("the first lines", lambda: metric(gateway, "log_lines_dropped_total") >= 3)
    for _ in range(50):
        Request("GET", "/a").send(gateway.port)
    wait_for("the requests' lines", lambda: metric(gateway, "log_lines_dropped_total") >= 53)


@pytest.fixture
def fleet(stack):
    """Two replicas on one Redis, with an admin's token."""
    store = f"redis://127.0.0.1:{stack.redis().port}"
    run(BINARY, "keygen", stack.simulation / "fleet.pem")
    api, settings = stack.sample_api(), {"store": store, "session": {"keys": ["fleet.pem"]}, "drain": {"delay": "0s"}}
    gateways = [stack.gateway(api, **settings) for _ in range(2)]
    return gateways, gateways[0].admin.token_file.read_text().strip()


def statuses(gateways):
    return [Request("GET", "/a").send(gateway.port).status for gateway in gateways]


def test_the_commands_switch_and_list_the_fleet(fleet):
    gateways, _ = fleet
    assert command(gateways[0], "override", "all").returncode == 2
    assert "at most 1d" in command(gateways[0], "override", "all", "--for", "2d").stderr
    assert "every route is observed" in command(gateways[0], "override", "all", "--for", "1h").stdout
    wait_for("the override", lambda: statuses(gateways) == [200, 200])
    assert "every route is observed" in command(gateways[1], "override").stdout
    assert "as written" in command(gateways[1], "override", "off").stdout
    wait_for("its end", lambda: statuses(gateways) == [403, 403])

    def listed():
        return [row["policy"] for row in json.loads(command(gateways[0], "replicas", "--json").stdout)["replicas"]]

    first, second = listed()
    assert first == second
    gateways[1].stop()
    assert listed() == [first]
    gateways[0].policy.write_text(gateways[0].policy.read_text().replace("debug\n", "low\n"))
    assert "differs from this file" in command(gateways[0], "replicas").stdout


@pytest.mark.slow
def test_an_override_is_started_seen_on_another_replica_and_ended_in_a_real_browser(fleet):
    gateways, token = fleet
    with chromium() as browser:
        first, second = (Page(browser, gateway.admin) for gateway in gateways)
        first.open(token)
        first.click("header", "Override")
        first.shows("#story", "at most 1d")
        Select(browser.find_element(By.NAME, "relax")).select_by_visible_text("all")
        browser.find_element(By.NAME, "reason").send_keys("a bad tier\n")
        first.shows("#story", "Done, on every replica.")
        wait_for("the override", lambda: statuses(gateways) == [200, 200])

        second.open(token)
        second.shows("#notices", "Override: all")
        second.shows("#replicas", "this one")
        assert len(browser.find_elements(By.CSS_SELECTOR, "#replicas tbody tr")) == 2
        second.click("#notices", "End the override")
        second.shows("#story", "Reason")
        browser.find_element(By.NAME, "reason").send_keys("mended\n")
        second.shows("#story", "Done, on every replica.")
        wait_for("its end", lambda: statuses(gateways) == [403, 403])

        first.open(token, "audit")
        first.shows("#entries", "override_started", "a bad tier", "override_ended", "mended")
        assert first.text("#notices") == "" and browser.get_log("browser") == []
