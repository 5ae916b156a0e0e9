"""The gateway's memory while clients stall, reset and never read, and after they have left."""

import os
import time
from collections import Counter
from functools import partial

from harness import http2
from harness.crowd import Crowd, crowding, unfinished_body, unfinished_streams, whole_streams
from harness.phone import Phone
from harness.processes import Process, free_port
from harness.stack import Gateway

from .fairness import attempt
from .rig import BESIDE, Figures, Rig, beside, verdict

# How many clients leave a large reply unread over HTTP/1.1, and of each of two kinds over HTTP/2.
UNREAD_HTTP1 = 200
UNREAD_HTTP2 = 40
STREAMS = 16
# The defaults of `held_bodies` and `buffered_bytes`, and half as much again, as the manual's sum has them.
STATED_LIMIT_MIB = (128 + 256) * 3 // 2
# Longer than `body_timeout` and `send_timeout`, so that those are what ends a connection.
LIFETIME = 70
SETTLING_SECONDS = 90
SAMPLE_SECONDS = 2
LARGE = "/public/large"


def make_crowds(phone: Phone, port: int) -> dict[str, Crowd]:
    def get(target: str) -> bytes:
        return f"GET {target} HTTP/1.1\r\nHost: a\r\n\r\n".encode()

    long_head = http2.head("GET", "/public/a", headers={"x": "a" * 16_000})
    # Its proof is checked, and then refused as a replay, so that the client leaves while the store is asked.
    credentials = "".join(f"{name}: {value}\r\n" for name, value in phone.sign("GET", "/items").headers.items())
    signed = f"GET /items HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{credentials}\r\n".encode()
    # What each sends, and how many connections it holds.
    staying = {
        "silent": (b"", 500),
        "http1_stalled_head": (b"GET /public/a HTTP/1.1\r\nX: " + b"a" * 30_000, 500),
        "http1_stalled_body": (unfinished_body(), 2200),
        "http1_unread_reply": (get(LARGE), UNREAD_HTTP1),
        "http1_unread_pipeline": (get("/items") * 500, 40),
        "http2_stalled_head": (http2.PREFACE + http2.frame(http2.HEADERS, 0, 1, long_head), 200),
        "http2_stalled_bodies": (unfinished_streams(60, b" " * 1000), 100),
        "http2_closed_window": (http2.PREFACE + whole_streams(LARGE, STREAMS), UNREAD_HTTP2),
        "http2_unread_replies": (http2.PREFACE + http2.OPEN_WINDOWS + whole_streams(LARGE, STREAMS), UNREAD_HTTP2),
    }
    # What each sends, and how many connections it makes in a second.
    leaving = {
        "http1_reset": (signed, 40),
        "http1_close": (signed, 40),
        "http1_reset_during_reply": (get(LARGE), 5),
        "http2_reset_streams": (http2.PREFACE + whole_streams("/public/a", 50, then_reset=True), 4),
        "http2_reset_connection": (http2.PREFACE + whole_streams("/public/a", 50), 4),
    }
    crowds: dict[str, Crowd] = {}
    for name, (payload, size) in staying.items():
        crowds[name] = Crowd(f"127.1.0.{len(crowds) + 1}", payload, size, LIFETIME, per_second=size // 15)
    for name, (payload, rate) in leaving.items():
        lifetime = 0.1 if name.endswith(("reply", "streams")) else 0
        crowds[name] = Crowd(f"127.1.0.{len(crowds) + 1}", payload, rate, lifetime, rate, resets=name != "http1_close")
    return crowds


def descriptors(process: Process) -> int:
    return len(os.listdir(f"/proc/{process.child.pid}/fd"))


def soak(gateway: Gateway, phone: Phone, crowds: list[Crowd], seconds: float) -> tuple[list[float], Counter[str]]:
    """Gives the memory at each sample, and the outcomes of an honest phone's calls."""
    samples: list[float] = []
    outcomes: Counter[str] = Counter()
    end = time.monotonic() + seconds
    with crowding(gateway.port, crowds):
        while time.monotonic() < end or len(samples) < 3:
            time.sleep(SAMPLE_SECONDS)
            samples.append(gateway.process.memory_mib())
            outcomes[attempt(lambda _: phone.sign("GET", "/items").send(gateway.port), 0)] += 1
    return samples, outcomes


def measure(rig: Rig, minutes: float) -> Figures:
    upstream = free_port()
    # More than the kernel's buffers take on a client's behalf.
    large = rig.write("large", "a" * (8 << 20))
    locations = f"location / {{ return 200 ok; }} location = {LARGE} {{ sendfile on; alias {large}; }}"
    rig.nginx(f"server {{ listen 127.0.0.1:{upstream} sndbuf=64k; {locations} }}", upstream, BESIDE)
    gateway = rig.measured(upstream=upstream)
    process = gateway.process
    phone = rig.phone(gateway.port)
    crowds = make_crowds(rig.phone(gateway.port), gateway.port)
    before = process.memory_mib()
    descriptors_before = descriptors(process)

    samples, honest = beside(partial(soak, gateway, phone, list(crowds.values()), minutes * 60))
    peak = process.memory_mib("VmHWM")
    third = len(samples) // 3
    middle = max(samples[third:-third])
    last = max(samples[-third:])

    # An allocator keeps some of what was freed.
    returned = before + max(16, (peak - before) / 10)
    left = time.monotonic()
    while time.monotonic() < left + SETTLING_SECONDS and (
        process.memory_mib() > returned or descriptors(process) > descriptors_before + 8
    ):
        time.sleep(1)
    step = max(1, len(samples) // 20)
    figures: Figures = {
        "before_mib": round(before),
        "mib_over_time": [round(max(samples[start : start + step])) for start in range(0, len(samples), step)],
        "peak_mib": round(peak),
        "after_mib": round(process.memory_mib()),
        "after_seconds": round(time.monotonic() - left),
        "descriptors_left": descriptors(process) - descriptors_before,
        "gateway_cpu_seconds": round(process.cpu_seconds()),
        "honest_calls": dict(honest),
    }
    for name, value in figures.items():
        print(f"{name}: {value}")
    figures["clients"] = {name: crowd.figures for name, crowd in crowds.items()}
    return figures | verdict(
        {
            "memory levels off: the last third's peak is within 5% of the middle third's": last <= middle * 1.05,
            f"it grows by no more than the limits' {STATED_LIMIT_MIB} MiB": peak - before <= STATED_LIMIT_MIB,
            "nine tenths of the growth are given back": figures["after_mib"] <= returned,
            "the descriptors are given back": figures["descriptors_left"] <= 8,
            "an honest phone is served throughout": set(honest) == {"200"},
        }
    )
