"""What a million installs cost signals and blocks: the time for a finding's page and a block's preview, and memory.

The enrolments are written to the store's feed, in the form of Sources/Abuse/Events.swift, and a gateway files them.
All are Android phones, which cost the most. Only the finding's members have records, since no others are counted.
"""

import base64
import json
import random
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import redis

from harness.phone import Request
from harness.processes import wait_for
from harness.stack import Gateway

from .rig import BESIDE, Figures, Rig, summary, verdict

DAY = 86_400_000
DAYS = 28
# As many as a gateway files at once.
BATCH = 4000
FEED_CAPACITY = 200_000
LEAKED_KEY = bytes(range(1, 33))
CARRIER = bytes([11, 0, 0])
# What an install's own record holds of its network.
RECORD_BYTES = len('"n":["12345678"],')


class Redis:
    def __init__(self, rig: Rig) -> None:
        port = rig.redis(prefix=BESIDE).port
        self.url = f"redis://127.0.0.1:{port}"
        self.client = redis.Redis(port=port or 0)

    def put(self, name: str, value: bytes) -> None:
        self.client.set("attestgate:v:" + name, value, nx=True)

    def get(self, name: str) -> object:
        return self.client.get("attestgate:v:" + name)

    def feed(self, name: str, items: list[bytes]) -> None:
        batch = self.client.pipeline()
        for item in items:
            batch.xadd("attestgate:f:{attestgate:revocations}" + name, {"e": item}, maxlen=FEED_CAPACITY)
        batch.execute()

    def add_installs(self, documents: dict[str, str]) -> None:
        batch = self.client.pipeline()
        for install, document in documents.items():
            batch.hset("attestgate:i:" + install, mapping={"d": document, "c": 0})
        batch.execute()

    def size(self) -> int:
        return int(self.client.info("memory")["used_memory"])


class SQLite:
    def __init__(self, path: Path) -> None:
        self.url = f"sqlite:{path}"
        self.db = sqlite3.connect(path, timeout=60)
        self.expiry = int(time.time() * 1000) + DAY

    def put(self, name: str, value: bytes) -> None:
        with self.db:
            self.db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", ("v:" + name, value, self.expiry))

    def get(self, name: str) -> object:
        rows = self.db.execute("SELECT value FROM entries WHERE name = ?", ("v:" + name,)).fetchall()
        return rows[0][0] if rows else None

    def feed(self, name: str, items: list[bytes]) -> None:
        [(end,)] = self.db.execute("SELECT max(position) FROM feeds WHERE name = ?", (name,))
        first = (end or self.expiry << 8) + 1
        rows = [(name, first + number, self.expiry, item) for number, item in enumerate(items)]
        with self.db:
            self.db.executemany("INSERT INTO feeds VALUES (?, ?, ?, ?)", rows)
            self.db.execute("DELETE FROM feeds WHERE name = ? AND position <= ?", (name, rows[-1][1] - FEED_CAPACITY))

    def add_installs(self, documents: dict[str, str]) -> None:
        rows = [(install, document.encode(), self.expiry) for install, document in documents.items()]
        with self.db:
            self.db.executemany("INSERT INTO installs VALUES (?, ?, 0, '', 0, NULL, ?)", rows)

    def size(self) -> int:
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
        [(size,)] = self.db.execute(query + ", pragma_page_size")
        return int(size)


Enrolment = tuple[bytes, int, bytes, bytes]


def enrolments(count: int, now: int) -> Iterator[Enrolment]:
    """Ids, times, networks and keys. A fifth come in the last day, half of those under one key.

    That key has a tenth of the earlier ones, and one carrier a tenth of all. No other key or network comes twice.
    """
    earlier = count * 4 // 5
    for number in range(count):
        if number < earlier:
            at = now - DAYS * DAY + (DAYS - 1) * DAY * number // earlier
        else:
            at = now - DAY * 9 // 10 * (count - number) // (count - earlier)
        is_leaked = random.random() < (0.1 if number < earlier else 0.5)
        network = b"\0\0\0\1" + CARRIER if random.random() < 0.1 else b"\1" + random.randbytes(6)
        yield random.randbytes(32), at, network, LEAKED_KEY if is_leaked else random.randbytes(8)


def fill(store: Redis | SQLite, count: int, now: int) -> list[Enrolment]:
    """Gives the finding's members."""
    for day in range(now // DAY - DAYS, now // DAY + 1):
        store.put(f"network-key:{day}", random.randbytes(32))

    def progress() -> tuple[str, int]:
        stored = store.get("filing")
        filing = json.loads(stored) if isinstance(stored, bytes) else {}
        return filing.get("position", "0"), filing.get("lease", 0)

    members: list[Enrolment] = []
    source = enrolments(count, now)
    for _ in range(count // BATCH):
        batch, before = [next(source) for _ in range(BATCH)], progress()[0]
        events = [b"\0" + i + at.to_bytes(6) + network + key[:8] + b"\7android" for i, at, network, key in batch]
        store.feed("enrolments", events)
        wait_for("the filing", lambda: progress()[0] != before, seconds=120)  # noqa: B023
        members += [each for each in batch if each[3] == LEAKED_KEY and now - each[1] < DAY * 9 // 10]
    for start in range(0, len(members), BATCH):
        raised = [
            b"\0\0\0" + key + install + at.to_bytes(6) + network + at.to_bytes(6) + b"\0"
            for install, at, network, key in members[start : start + BATCH]
        ]
        store.feed("signals", raised)
    return members


def add_records(store: Redis | SQLite, members: list[Enrolment]) -> None:
    def document(number: int, at: int) -> str:
        facts = {"attestation_key": [LEAKED_KEY.hex()], "provisioning": ["factory"], "model": [f"Model {number % 50}"]}
        times = {"e": at, "t": at, "r": at}
        serials = [random.randbytes(8).hex() for _ in range(4)]
        return json.dumps({"a": "shop", "p": "android", "s": serials, "f": facts, "u": [[f"u{number}", at]]} | times)

    store.add_installs(
        {
            base64.urlsafe_b64encode(install).decode().rstrip("="): document(number, at)
            for number, (install, at, _, _) in enumerate(members)
        }
    )


def timed(gateway: Gateway, request: Request, least_installs: int) -> dict[str, float]:
    """Milliseconds for an answer that counts so many installs."""
    times = []
    for _ in range(5):
        started = time.monotonic()
        reply = request.send(gateway.admin, timeout=120)
        times.append((time.monotonic() - started) * 1000)
        if reply.status != 200 or reply.json["installs"] < least_installs:
            raise RuntimeError(f"{request.target} gave {reply.body[:500]!r}")
    return summary(times)


def preview(kind: str, value: str) -> Request:
    body = json.dumps({"kind": kind, "value": value, "dry_run": True}).encode()
    return Request("POST", "/api/blocks", {"Content-Type": "application/json"}, body)


def measure_store(rig: Rig, store: Redis | SQLite, count: int) -> Figures:
    gateway = rig.measured(store=store.url)
    wait_for("the gateway", lambda: '"listening"' in gateway.process.output)
    empty_store, idle = store.size(), gateway.process.memory_mib()
    members = fill(store, count, int(time.time() * 1000))
    [finding] = Request("GET", "/api/findings").send(gateway.admin, timeout=120).json["findings"]
    figures: Figures = {
        "members": len(members),
        "store_mb": round((store.size() - empty_store + RECORD_BYTES * count) / 1e6, 1),
        "gateway_mb": round((gateway.process.memory_mib() - idle) * 2**20 / 1e6, 1),
    }
    add_records(store, members)
    figures["ms"] = {
        "finding": timed(gateway, Request("GET", "/api/findings/" + finding["id"]), len(members)),
        "key": timed(gateway, preview("attestation_key", LEAKED_KEY.hex()), count // 6),
        "network": timed(gateway, preview("network", "11.0.0.0/24"), count // 11),
    }
    gateway.stop()
    return figures


def measure(rig: Rig, count: int) -> Figures:
    count -= count % BATCH
    figures = {
        "redis": measure_store(rig, Redis(rig), count),
        "sqlite": measure_store(rig, SQLite(rig.simulation / "findings.db"), count),
    }
    most_mb = 50 + 100 * count / 1e6
    conditions = {}
    for name, found in figures.items():
        slowest = max(times["median"] for times in found["ms"].values())
        conditions[f"{name}: a finding's page and a block's preview answer within a second"] = slowest < 1000
        for place in ("store", "gateway"):
            conditions[f"{name}: the {place} holds under 100 bytes an install and 50 MB"] = (
                found[place + "_mb"] < most_mb
            )
    return {"installs": count} | figures | verdict(conditions)
