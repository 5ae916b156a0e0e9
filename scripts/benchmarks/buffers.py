"""Whether `attestgate_buffered_bytes` tells what the process takes, while clients and upstreams misbehave over TLS."""

import http.client
import ssl
import statistics
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial

from harness import http2
from harness.crowd import Crowd, client_hello, crowding, unfinished_body, unfinished_streams, whole_streams
from harness.phone import Reply, Request
from harness.stack import Gateway
from harness.upstreams import deaf_server, file_servers, upstream

from .fairness import attempt
from .rig import BESIDE, Figures, Rig, beside, verdict

CAP = ["prlimit", f"--as={1 << 30}"]
FACTOR = 1.5
LIMIT_MIB = 256
# More than the kernel's buffers take on a peer's behalf.
LARGE = 8 << 20
# Longer than `body_timeout` and `send_timeout`, so that those are what ends a connection.
LIFETIME = 70
# The crowds take this long to arrive.
RAMP_SECONDS = 15
HEALTHY = ["http1", "http2", "https1", "https2"]


def make_crowds(trust: ssl.SSLContext) -> dict[str, Crowd]:
    def get(target: str) -> bytes:
        return f"GET {target} HTTP/1.1\r\nHost: a\r\n\r\n".encode()

    def post(target: str, size: int) -> bytes:
        return f"POST {target} HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n".encode() + bytes(size)

    def posts(target: str) -> bytes:
        return http2.PREFACE + b"".join(
            http2.header_frames(stream, http2.head("POST", target), 0)
            + http2.frame(http2.DATA, 0, stream, bytes(http2.FRAME_SIZE)) * 3
            for stream in range(1, 32, 2)
        )

    closed, long_head = http2.PREFACE + http2.CLOSED_WINDOWS, {"x": "a" * 28_000}
    # What each sends, how many connections it holds, and for how many seconds.
    plans: dict[str, tuple[bytes, int, float]] = {
        "stalled_handshake": (client_hello(), 100, LIFETIME),
        "http1_stalled_head": (b"GET /http1/a HTTP/1.1\r\nX: " + b"a" * 30_000, 100, LIFETIME),
        "http1_stalled_body": (unfinished_body(), 50, LIFETIME),
        "http1_unread_pipeline": (get("/items") * 500, 10, LIFETIME),
        "http1_upload_to_deaf": (post("/deaf/a", LARGE), 10, LIFETIME),
        "http1_upload_to_deaf_tls": (post("/deaf_tls/a", LARGE), 10, LIFETIME),
        "http1_to_stalled_handshake": (get("/mute_tls/a"), 30, 6),
        "http1_to_resetting": (get("/resetting/a"), 30, 2),
        "http1_reset_during_reply": (get("/https1/large"), 5, 0.3),
        "http2_stalled_bodies": (unfinished_streams(20, b" " * 1000), 10, LIFETIME),
        "http2_unread_refusals": (closed + whole_streams("/items", 128, headers=long_head), 30, LIFETIME),
        "http2_uploads_to_deaf": (posts("/deaf_http2/a"), 10, LIFETIME),
        "http2_long_heads_to_deaf": (http2.PREFACE + whole_streams("/deaf_http2/a", 32, headers=long_head), 5, 2),
        "http2_reset_streams": (http2.PREFACE + whole_streams("/http2/large", 50, then_reset=True), 2, 0.5),
    }
    for name in HEALTHY:
        large = f"/{name}/large"
        plans[f"http1_unread_from_{name}"] = (get(large), 15, LIFETIME)
        plans[f"http2_unread_from_{name}"] = (
            http2.PREFACE + http2.OPEN_WINDOWS + whole_streams(large, 16),
            4,
            LIFETIME,
        )
        streams, size = (128, 30) if name.endswith("2") else (16, 10)
        plans[f"http2_closed_window_from_{name}"] = (closed + whole_streams(large, streams), size, LIFETIME)
    return {
        name: Crowd(
            f"127.1.0.{number}",
            payload,
            size,
            lifetime,
            per_second=max(1, round(size / min(lifetime, RAMP_SECONDS))),
            tls=None if name == "stalled_handshake" else trust,
        )
        for number, (name, (payload, size, lifetime)) in enumerate(plans.items(), 1)
    }


def fetch(port: int, trust: ssl.SSLContext, target: str, _: int) -> Reply:
    with closing(http.client.HTTPSConnection("127.0.0.1", port, timeout=10, context=trust)) as connection:
        connection.request("GET", target)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def soak(
    gateway: Gateway, trust: ssl.SSLContext, crowds: list[Crowd], seconds: float
) -> tuple[list[tuple[float, float]], Counter[str]]:
    """Gives the process's memory and the metric at each second, in MiB, and the outcomes of honest calls."""
    samples: list[tuple[float, float]] = []
    outcomes: Counter[str] = Counter()
    end = time.monotonic() + seconds
    with crowding(gateway.port, crowds):
        while time.monotonic() < end:
            time.sleep(1)
            try:
                samples.append((gateway.process.memory_mib(), gateway.metric("attestgate_buffered_bytes") / 2**20))
            except (OSError, IndexError, http.client.HTTPException):
                outcomes["no_metrics"] += 1
                break
            targets = [f"/{name}/a" for name in HEALTHY] + [f"/{HEALTHY[len(samples) % len(HEALTHY)]}/large"]
            outcomes.update(attempt(partial(fetch, gateway.port, trust, target), 0) for target in targets)
    return samples, outcomes


def measure(rig: Rig, minutes: float) -> Figures:
    identity = certificate, key = rig.certificate("buffers")
    trust = ssl.create_default_context(cafile=certificate)
    half_reply = b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n" + bytes(2000)
    with ExitStack() as servers:
        deaf = servers.enter_context(deaf_server(30))
        upstreams = file_servers(rig, LARGE, identity, BESIDE) | {
            "deaf": upstream(deaf),
            "deaf_http2": upstream(deaf, http2=True),
            "mute_tls": upstream(deaf, authority=certificate),
            "deaf_tls": upstream(servers.enter_context(deaf_server(30, identity=identity)), authority=certificate),
            "resetting": upstream(servers.enter_context(deaf_server(0.5, half_reply))),
        }
        routes = [{"path": f"/{name}/**", "proof": "none", "upstream": name} for name in upstreams]
        gateway = rig.measured(
            CAP,
            workers=2,
            tls={"certificate": str(certificate), "key": str(key)},
            upstreams=upstreams,
            routes=[*routes, {"path": "/**", "tier": "debug", "upstream": "http1"}],
        )
        crowds = make_crowds(trust)
        before = gateway.process.memory_mib()
        samples, honest = beside(partial(soak, gateway, trust, list(crowds.values()), minutes * 60))
    if gateway.process.child.poll() is not None or not samples:
        print(gateway.process.output[-1000:])
        return {"seconds": len(samples)} | verdict({"the gateway survives under a cap of 1 GiB": False})

    growth, charged = gateway.process.memory_mib("VmHWM") - before, max(metric for _, metric in samples)
    steady = samples[RAMP_SECONDS:] or samples
    usual = statistics.median((memory - before) / max(metric, 1) for memory, metric in steady)
    step = max(1, len(samples) // 20)
    figures: Figures = {
        "before_mib": round(before),
        "growth_and_buffered_mib": [(round(memory - before), round(metric)) for memory, metric in samples[::step]],
        "peak_growth_mib": round(growth),
        "peak_buffered_mib": round(charged),
        "median_ratio": round(usual, 2),
        "gateway_cpu_seconds": round(gateway.process.cpu_seconds()),
        "honest_calls": dict(honest),
    }
    for name, value in figures.items():
        print(f"{name}: {value}")
    figures["clients"] = {name: crowd.figures for name, crowd in crowds.items()}
    return figures | verdict(
        {
            "the gateway survives under a cap of 1 GiB": Request("GET", "/metrics").send(gateway.admin).status == 200,
            "the crowds fill `buffered_bytes`, and never pass it": LIMIT_MIB * 0.8 <= charged <= LIMIT_MIB,
            f"at its peak, growth is within {FACTOR} times the metric's": charged / FACTOR
            <= growth
            <= charged * FACTOR,
            f"in the median sample, growth is within {FACTOR} times the metric": 1 / FACTOR <= usual <= FACTOR,
            "honest calls are served throughout": set(honest) == {"200"},
        }
    )
