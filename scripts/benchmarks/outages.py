"""What a fleet feels of the store's faults, with the default `store.wait`."""

import base64
import binascii
import contextlib
import hashlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import jwt
from jwcrypto import jwk
from websockets import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import ServerConnection, serve

from harness.fleet import Attempt, Call, Fleet
from harness.phone import Request
from harness.processes import Process, wait_for
from harness.stack import Gateway, Stack
from harness.topologies import Cluster, Sentinel, Single, cli, freeze, info, restart

from .rig import BESIDE, MEASURED_ROUTES, PUBLIC_URL, SESSION, Figures, Rig, verdict

PHONES = 40
POLICY: dict[str, Any] = {"public_url": PUBLIC_URL, "log": {"access": "none"}, "workers": 2, "session": SESSION}
# A request that takes less than this has not waited for a shard.
UNDISTURBED = 0.5


def fleet_of(stack: Stack, gateways: list[Gateway]) -> Fleet:
    ports = [gateway.port for gateway in gateways]
    return Fleet([stack.phone(ports[0], PUBLIC_URL) for _ in range(PHONES)], ports)


def fleet_on(stack: Stack, topology: Single) -> Fleet:
    """Two replicas, with their phones."""
    wait_for("the topology", topology.is_whole)
    upstream = stack.sample_api()
    return fleet_of(stack, [stack.gateway(upstream, (), store=topology.store, **POLICY) for _ in range(2)])


def feel(fleet: Fleet, event: Callable[[], object], afterwards: float = 2) -> Figures:
    """`event` returns when the fault is over."""
    with fleet.calling():
        time.sleep(1.5)
        began = time.monotonic()
        event()
        length = time.monotonic() - began
        time.sleep(afterwards)
    return {
        "fault_s": round(length, 2),
        "requests": len(fleet.calls),
        "failed": sum(call.has_failed for call in fleet.calls),
        "refused": sum(is_refused(call) for call in fleet.calls),
        "longest_wait_s": round(max(call.seconds for call in fleet.calls), 2),
        "answers": dict(Counter(refusal for call in fleet.calls for refusal in call.refusals)),
    }


def is_refused(call: Call) -> bool:
    """Being told to renew is not counted, since the library does so at once."""
    return any(refusal != "token_expired" for refusal in call.refusals)


def within(figures: Figures, seconds: float) -> Figures:
    holds = figures["failed"] == 0 and figures["longest_wait_s"] <= seconds
    return figures | {"allowed_wait_s": round(seconds, 2), "holds": holds}


def stall(stack: Stack) -> Figures:
    redis = Single(stack, random.Random())
    figures = feel(fleet_on(stack, redis), lambda: freeze(redis.nodes[0], 2))
    figures = within(figures, figures["fault_s"] + 0.5)
    return figures | {"holds": figures["holds"] and not figures["answers"]}


def sentinel(stack: Stack) -> Sentinel:
    redis = Sentinel(stack, random.Random())
    question = ["sentinel", "replicas", "main"]
    wait_for("the replica", lambda: all("\nok\n" in cli(node, *question) for node in redis.sentinels), pause=0.1)
    return redis


def planned_failover(stack: Stack) -> Figures:
    redis = sentinel(stack)
    # There is a primary throughout.
    figures = within(feel(fleet_on(stack, redis), redis.fail_over_as_planned, afterwards=5), 1)
    return figures | {"holds": figures["holds"] and "token_expired" in figures["answers"]}


def primary_killed(stack: Stack) -> Figures:
    redis = sentinel(stack)

    def is_replaced() -> bool:
        named = (cli(node, "sentinel", "get-master-addr-by-name", "main").split()[-1] for node in redis.sentinels)
        return str(redis.nodes[1].port) in named

    def kill() -> None:
        redis.nodes[0].kill()
        wait_for("a new primary", is_replaced, pause=0.05)

    figures = feel(fleet_on(stack, redis), kill)
    return within(figures, figures["fault_s"] + 1)


def redis_restart(stack: Stack) -> Figures:
    redis = Single(stack, random.Random())

    def kill() -> None:
        restart(redis.nodes[0], 1)
        wait_for("Redis", redis.is_whole)

    figures = feel(fleet_on(stack, redis), kill)
    return within(figures, figures["fault_s"] + 1)


def slot(key: str) -> int:
    return binascii.crc_hqx(key.encode(), 0) % 16384


def slots_of(node: Process) -> range:
    own = next(line for line in cli(node, "cluster", "nodes").splitlines() if "myself" in line)
    first, last = own.split()[8].split("-")
    return range(int(first), int(last) + 1)


def proof_key(attempt: Attempt) -> str:
    """The only key that such a request needs."""
    thumbprint = jwk.JWK.from_pyca(attempt.phone.key.public_key()).thumbprint()
    name = jwt.decode(attempt.request.headers["DPoP"], options={"verify_signature": False})["jti"]
    digest = hashlib.sha256((thumbprint + name).encode()).digest()[:16]
    return "attestgate:p:" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def frozen_shard(stack: Stack) -> Figures:
    redis = Cluster(stack, random.Random())
    fleet = fleet_on(stack, redis)
    for node in redis.nodes:
        # Redis's own default, under which the shard is not replaced.
        cli(node, "config", "set", "cluster-node-timeout", 15000)
    primaries = [node for node in redis.nodes if info(node)["role"] == "master"]
    frozen = next(node for node in primaries if slot("attestgate:revocations") not in slots_of(node))
    slots = slots_of(frozen)
    # Or every phone would soon be waiting for that shard, and none would try the others.
    fleet.overlaps = True
    figures = feel(fleet, lambda: freeze(frozen, 6))
    others = [attempt for call in fleet.calls for attempt in call.attempts if slot(proof_key(attempt)) not in slots]
    disturbed = sum(attempt.outcome != "200" or attempt.seconds > UNDISTURBED for attempt in others)
    elsewhere = {
        "attempts": len(others),
        "disturbed": disturbed,
        "longest_wait_s": round(max(attempt.seconds for attempt in others), 2),
    }
    return figures | {"on_other_shards": elsewhere, "holds": disturbed == 0 and figures["refused"] > 0}


def sqlite_restart(stack: Stack) -> Figures:
    def listen(peer: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            peer.recv()

    with serve(listen, "127.0.0.1", 0) as sockets:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        ports = {"api": stack.sample_api(), "live": sockets.socket.getsockname()[1]}
        gateway = stack.gateway(
            ports["api"],
            (),
            upstreams={name: f"http://127.0.0.1:{port}" for name, port in ports.items()},
            routes=[
                {"path": path, "tier": "debug", "upstream": name} for path, name in [("/live", "live"), ("/**", "api")]
            ],
            **POLICY,
        )
        fleet = fleet_of(stack, [gateway])

        def replace() -> None:
            gateway.stop()
            gateway.process.start()

        headers = fleet.phones[0].sign("GET", "/live").headers
        with connect(f"ws://127.0.0.1:{gateway.port}/live", additional_headers=headers):
            return within(feel(fleet, replace), 1)


EVENTS: dict[str, Callable[[Stack], Figures]] = {
    "Redis stalls for 2 s": stall,
    "A planned failover": planned_failover,
    "The primary is killed": primary_killed,
    "Redis restarts": redis_restart,
    "One shard of three is frozen for 6 s": frozen_shard,
    "A restart on SQLite, with a WebSocket open": sqlite_restart,
}


def revocations(rig: Rig) -> Figures:
    """How long a `token` request is held beside a million revocations, as the epoch changes."""
    redis = rig.redis(prefix=BESIDE)
    entry = f"'install', ARGV[1] .. '-' .. n, 'at', {int(time.time() * 1000)}, 'deleted', 1"
    for part in range(10):
        fill = f"for n = 1, 100000 do redis.call('XADD', KEYS[1], '*', {entry}) end"
        cli(redis, "eval", fill, 1, "attestgate:revocations", part)
    gateway = rig.measured(store=f"redis://127.0.0.1:{redis.port}", routes=MEASURED_ROUTES)
    wait_for("the gateway", lambda: '"listening"' in gateway.process.output, seconds=120, pause=0.2)
    phone = rig.phone(gateway.port)
    answers: Counter[str] = Counter()

    def longest_hold() -> float:
        waits, end = [], time.monotonic() + 5
        while (began := time.monotonic()) < end:
            outcome = Request("GET", "/token/a", {"X-Attest-Token": phone.token}).send(gateway.port).outcome
            if outcome == "token_expired":
                phone.obtain_token(gateway.port)
            waits.append(time.monotonic() - began)
            answers[outcome] += 1
            time.sleep(0.002)
        return round(max(waits) * 1000, 1)

    steady = longest_hold()
    cli(redis, "del", "attestgate:witness:{0}")
    changing = longest_hold()
    conditions = {
        "the token ended once, and all else was served": answers["token_expired"] == 1 and len(answers) == 2,
        "no request, with its renewal, took over 100 ms": max(steady, changing) <= 100,
    }
    return {"longest_ms": {"steady": steady, "new_epoch": changing}, "answers": dict(answers)} | verdict(conditions)


def measure() -> Figures:
    print(f"{'':44}{'fault s':>8}{'requests':>9}{'failed':>7}{'refused':>8}{'longest wait s':>15}")
    rows = {}
    for name, event in EVENTS.items():
        with Stack() as stack:
            rows[name] = row = event(stack)
        counts = f"{row['requests']:9}{row['failed']:7}{row['refused']:8}"
        print(f"{name:44}{row['fault_s']:8.2f}{counts}{row['longest_wait_s']:15.2f}", flush=True)
    return {"events": rows} | verdict({name: row["holds"] for name, row in rows.items()})
