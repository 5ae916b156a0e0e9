"""Memory, start-up, latency, and how they change with size and time."""

import base64
import hashlib
import os
import re
import resource
import socket
import ssl
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness import http2
from harness.phone import Request
from harness.processes import BINARY, Process, free_port, run, wait_for

from .rig import BESIDE, CORES, SEALING, WARM_UP, Figures, Rig, summary


def idle(rig: Rig) -> Figures:
    gateway = rig.measured()
    starts = []
    for _ in range(7):
        gateway.process.kill()
        gateway.process.port, began = None, time.monotonic()
        gateway.process.start()
        wait_for("an answer", lambda: Request("GET", "/public/a").send(gateway.port).status == 200, pause=0.001)
        starts.append((time.monotonic() - began) * 1000)
    time.sleep(1)
    before = gateway.process.memory_mib()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    crowd = [socket.create_connection(("127.0.0.1", gateway.port)) for _ in range(10000)]
    for connection in crowd:
        connection.sendall(b"GET /public/a HTTP/1.1\r\nHost: a\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    each = (gateway.process.memory_mib() - before) * 1024 / len(crowd)
    for connection in crowd:
        connection.close()
    figures = {"start_up_ms": summary(starts), "idle_mib": round(before, 1), "idle_connection_kib": round(each, 1)}
    return figures | {f"idle_tls_http{version}_kib": idle_tls(rig, version) for version in (1, 2)}


def idle_tls(rig: Rig, version: int, count: int = 2000) -> float:
    """KiB for each TLS connection that has fetched 100 KB."""
    upstream, body = free_port(), rig.write("reply", "a" * 100_000 + "end.")
    rig.nginx(f"server {{ listen 127.0.0.1:{upstream}; location = /public/a {{ alias {body}; }} }}", upstream, BESIDE)
    certificate, key = rig.certificate("idle")
    gateway = rig.measured(upstream=upstream, tls={"certificate": str(certificate), "key": str(key)})
    trust = ssl.create_default_context(cafile=certificate)
    request = b"GET /public/a HTTP/1.1\r\nHost: a\r\n\r\n"
    if version == 2:
        request = http2.PREFACE + http2.OPEN_WINDOWS + http2.header_frames(1, http2.head("GET", "/public/a"))
    before = gateway.process.memory_mib()
    with ExitStack() as crowd:
        for _ in range(count):
            plain = socket.create_connection(("127.0.0.1", gateway.port), timeout=10)
            connection = crowd.enter_context(trust.wrap_socket(plain, server_hostname="127.0.0.1"))
            connection.sendall(request)
            while b"end." not in (piece := connection.recv(1 << 16)):
                assert piece
        return round((gateway.process.memory_mib() - before) * 1024 / count, 1)


def streaming(rig: Rig) -> Figures:
    """1 GiB each way, to a peer that reads more slowly than the other writes."""
    size, block = 1 << 30, bytes(1 << 20)

    def pour(connection: socket.socket, first_line: bytes) -> None:
        connection.sendall(first_line + b"\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % size)
        for _ in range(size // len(block)):
            connection.sendall(block)

    def sip(connection: socket.socket) -> None:
        with connection.makefile("rb") as stream:
            while stream.readline() != b"\r\n":
                pass
            time.sleep(1)
            for _ in range(size // len(block)):
                assert len(stream.read(len(block))) == len(block)
                time.sleep(0.003)

    def upstream(listener: socket.socket) -> None:
        with listener.accept()[0] as connection:
            sip(connection)
            pour(connection, b"HTTP/1.1 200 OK")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=upstream, args=[listener], daemon=True).start()
        gateway = rig.measured(upstream=listener.getsockname()[1])
        before = gateway.process.memory_mib()
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as client:
            pour(client, b"POST /public/a HTTP/1.1")
            sip(client)
    return {"growth_mib": round(gateway.process.memory_mib("VmHWM") - before, 1)}


def latency(rig: Rig) -> Figures:
    """At half of what each scenario reaches flat out, beside the same requests sent straight to the upstream."""
    # While its table grows, Redis otherwise pauses for a millisecond ten times a second.
    gateway = rig.measured(store=f"redis://127.0.0.1:{rig.redis('--activerehashing', 'no', prefix=BESIDE).port}")
    figures: Figures = {}
    for scenario in ("none", "signed"):
        rate = rig.load(gateway.port, scenario)["per_second"] // 2
        pairs = [
            [
                rig.load(port, scenario, rate=rate, warm_up=WARM_UP)["latency_ms"]
                for port in (gateway.port, rig.upstream)
            ]
            for _ in range(5)
        ]
        added = {
            name: summary([through[name] - direct[name] for through, direct in pairs]) for name in ("p50", "p90", "p99")
        }
        figures[scenario] = {"rate": rate, "added_ms": added}
    with ProcessPoolExecutor(len(CORES)) as pool:
        return figures | {"machine_stalled_percent": max(pool.map(stalled_percent, CORES))}


def stalled_percent(core: int) -> float:
    """How much of its time a bare loop loses in gaps of over a millisecond. From 1% on, those gaps are the p99."""
    os.sched_setaffinity(0, {core})
    start = last = time.monotonic()
    lost = 0.0
    while (now := time.monotonic()) < start + 5:
        lost, last = lost + (now - last if now - last > 0.001 else 0), now
    return round(lost / 5 * 100, 1)


def workers(rig: Rig) -> Figures:
    """Unpinned, so with few cores the second worker competes with the generator."""
    gateways = {count: rig.measured([], workers=count) for count in (1, 2)}
    turns = [
        {count: rig.load(gateway.port, "signed")["per_second"] for count, gateway in gateways.items()} for _ in range(3)
    ]
    return {f"signed_per_second_with_{count}": summary([turn[count] for turn in turns]) for count in gateways}


def write_keys(path: Path, count: int) -> Path:
    with path.open("w") as file:
        file.write("key_id,public_key,counter\n")
        for number in range(count):
            point = (
                ec.generate_private_key(ec.SECP256R1())
                .public_key()
                .public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
            )
            file.write(
                f"{base64.b64encode(hashlib.sha256(point).digest()).decode()},{base64.b64encode(point).decode()},{number}\n"
            )
    return path


def redis_figure(redis: Process, name: str) -> int:
    return int(re.findall(name + r":(\d+)", run("redis-cli", "-p", redis.port, "info"))[0])


def timed_import(rig: Rig, keys: Path, store: str) -> Figures:
    began, peak = time.monotonic(), 0.0
    process = rig.start(BINARY, "installs", "import", keys, "--policy", rig.policy(9, free_port(), store=store))
    while process.child.poll() is None:
        try:
            peak = process.memory_mib("VmHWM")
        except (OSError, IndexError):
            break
        time.sleep(0.05)
    if process.child.wait():
        raise RuntimeError(process.output[-2000:])
    return {"seconds": round(time.monotonic() - began, 1), "peak_mib": round(peak, 1)}


def million(rig: Rig) -> Figures:
    """Importing a million installs, and what a request costs with 100,000 and with all of them stored."""
    count = 1_000_000
    keys = write_keys(rig.path / "keys.csv", count)
    fewer = rig.write("fewer.csv", "".join(keys.open().readlines()[: count // 10 + 1]))
    small, large = rig.redis(), rig.redis()
    stores = [f"redis://127.0.0.1:{redis.port}" for redis in (small, large)]
    timed_import(rig, fewer, stores[0])
    figures = {"redis": timed_import(rig, keys, stores[1]), "sqlite": timed_import(rig, keys, "sqlite:million.db")}
    figures["redis"]["bytes_each"] = redis_figure(large, "used_memory") // count
    figures["sqlite"]["bytes_each"] = sum(file.stat().st_size for file in rig.simulation.glob("million.db*")) // count
    gateways = [rig.measured(store=store) for store in stores]
    for scenario in ("signed", "renew"):
        turns = [[rig.load_cost(gateway, scenario) for gateway in gateways] for _ in range(3)]
        figures[f"{scenario}_cost_ratio"] = summary([large_cost / small_cost for small_cost, large_cost in turns])
    return figures


def footprint(rig: Rig) -> Figures:
    """Redis's commands, CPU and lasting bytes for each operation, and the gateway's CPU."""
    figures = {}
    operations = [("enroll", "apple"), ("enroll", "android"), ("renew", "both"), ("signed", "both"), ("sealed", "both")]
    for scenario, platform in operations:
        redis = rig.redis()
        gateway = rig.measured(store=f"redis://127.0.0.1:{redis.port}", session=SEALING)
        readings: list[list[float]] = []

        def read(redis: Process, gateway: Process, readings: list[list[float]]) -> None:
            counts = [redis_figure(redis, name) for name in ("total_commands_processed", "used_memory")]
            readings.append([*counts, redis.cpu_seconds() * 1e6, gateway.cpu_seconds() * 1e6])

        reader = partial(read, redis, gateway.process, readings)
        count = rig.load(gateway.port, scenario, reader, platform=platform)["operations"]
        reader()
        names = ["redis_commands", "redis_bytes", "redis_cpu_us", "gateway_cpu_us"]
        figures[f"{scenario}_{platform}"] = {
            name: round((after - before) / count, 1) for name, before, after in zip(names, *readings, strict=True)
        }
    return figures


def soak(rig: Rig) -> Figures:
    """Twenty minutes of mixed traffic, with tokens renewed every minute."""
    gateway = rig.measured(session={"keys": ["session.pem"], "ttl": "1m"})
    flags = [
        "--simulation",
        rig.simulation,
        "--url",
        gateway.url,
        "--scenario",
        "mix",
        "--rate",
        500,
        "--duration",
        "20m",
    ]
    generator, readings = rig.start(BINARY, "load", *flags), []
    for _ in range(20):
        time.sleep(60)
        readings.append(round(gateway.process.memory_mib(), 1))
    if generator.child.wait():
        raise RuntimeError(generator.output[-2000:])
    return {"mib_by_minute": readings}
