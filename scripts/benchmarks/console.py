"""What the fleet's figures cost: CPU for each request, room in Redis, and the time to draw 30 days."""

import json
import random
import time

import yaml

from harness.phone import Request
from harness.processes import BINARY, free_port, run

from .rig import ALONE, BESIDE, INSTALLS, Figures, Rig, cost, summary, verdict

ROUTES = 100
# What an hour or a day may take in the store.
BUCKET_BYTES = 500_000


def request_cost(rig: Rig, rounds: int) -> dict[str, float]:
    """Microseconds that a `token` request costs more with an admin listener, and so with figures."""
    with_figures = rig.measured()
    port = free_port()
    policy = yaml.safe_load(with_figures.policy.read_text()) | {"listen": f"127.0.0.1:{port}"}
    del policy["admin"]
    path = rig.write(f"simulation/{port}.yaml", yaml.safe_dump(policy))
    without = rig.start(*ALONE, BINARY, "serve", "--policy", path, port=port)
    tokens = rig.rotating("tokens", [rig.phone(port).token for _ in range(INSTALLS)])

    def one(has_figures: bool) -> float:
        process, target = (with_figures.process, with_figures.port) if has_figures else (without, port)
        return cost(process, lambda _: rig.wrk(target, "/token/a", tokens))

    pairs = [{side: one(side) for side in (number % 2 == 0, number % 2 == 1)} for number in range(rounds)]
    return summary([pair[True] - pair[False] for pair in pairs])


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def counted(text: str) -> bytes:
    return varint(len(text)) + text.encode()


def full_bucket(start: int, step: int, steps: int) -> bytes:
    """As many labels as fit. A day has fewer steps than an hour, which leaves room for more."""
    candidates = (bucket_with(labels, start, step, steps) for labels in range(6, 0, -1))
    return next(bucket for bucket in candidates if len(bucket) <= BUCKET_BYTES)


def bucket_with(labels: int, start: int, step: int, steps: int) -> bytes:
    """Stored figures, in the form of Sources/Telemetry/Stats/StatsEncoding.swift."""
    totals = [(kind, "", 9) for kind in (0, 1, 2, 3, 5)]
    breakdowns = [(kind, f"label {number}", 5) for kind in (7, *range(8, 16)) for number in range(labels)]
    out = bytes(8) + varint(1)
    for route in range(ROUTES):
        out += counted(f"/r{route}") + varint(len(totals + breakdowns))
        for kind, label, precision in totals + breakdowns:
            registers = bytes(byte % 8 + 6 for byte in random.randbytes(1 << precision))
            out += varint(kind) + counted(label) + counted("") + varint(10**6) + bytes([precision, 0]) + registers
        out += varint(steps) + b"".join(varint(start + n * step) + varint(10**5) + varint(100) for n in range(steps))
    return out


def history(rig: Rig) -> Figures:
    port = rig.redis(prefix=BESIDE).port
    routes = [{"path": f"/r{route}"} for route in range(ROUTES)]
    gateway = rig.measured(store=f"redis://127.0.0.1:{port}", routes=routes)
    now = int(time.time() // 60)
    for name, length, step, count in [("hour", 60, 1, 26), ("day", 1440, 60, 32)]:
        for start in (now - now % length - back * length for back in range(count)):
            bucket = full_bucket(start, step, length // step)
            if len(bucket) < 0.95 * BUCKET_BYTES:
                raise RuntimeError(f"a bucket of {len(bucket)} bytes does not fill its room")
            escaped = "".join(f"\\x{byte:02x}" for byte in bucket)
            run("redis-cli", "-p", port, input=f'rpush attestgate:l:figures:{name}:{start} "{escaped}"\n')

    def milliseconds(hours: int) -> float:
        started = time.monotonic()
        reply = Request("GET", f"/api/impact?hours={hours}").send(gateway.admin)
        elapsed = time.monotonic() - started
        if not all(row["installs"] for row in json.loads(reply.body)["routes"]):
            raise RuntimeError("the report lacks figures")
        return elapsed * 1000

    memory = dict(line.split(":") for line in run("redis-cli", "-p", port, "info", "memory").split() if ":" in line)
    times = {f"report_of_{hours}_hours_ms": summary([milliseconds(hours) for _ in range(5)]) for hours in (24, 720)}
    return times | {"redis_mb": round(int(memory["used_memory"]) / 1e6, 1)}


def measure(rig: Rig, rounds: int) -> Figures:
    figures: Figures = {"added_us": request_cost(rig, rounds)} | history(rig)
    return figures | verdict(
        {
            "the figures add under 1 µs to a request": figures["added_us"]["median"] < 1,
            "30 days of 100 routes take under 50 MB": figures["redis_mb"] < 50,
            "30 days are reported within a second": figures["report_of_720_hours_ms"]["median"] < 1000,
        }
    )
