"""Three replicas under load, with faults drawn from a seed. Everything that was accepted is sent again, and
every change that an operator had acknowledged is looked for."""

import argparse
import contextlib
import hashlib
import http.client
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .operator_actions import Operator
from .phone import Phone, Reply, Request, SealingPhone
from .processes import wait_for
from .stack import Gateway, Stack
from .topologies import TOPOLOGIES, freeze, restart

ORIGIN = "https://api.test"
# What an honest request may meet while things fail. Anything else would be a verdict on the phone.
HARMLESS = {
    "200",
    "no answer",
    "store_unavailable",
    "upstream_unavailable",
    "token_expired",
    "challenge_invalid",
    "overloaded",
}
# How long before a fault a write may have been acknowledged and still not have reached a replica.
REPLICATION_LAG = 0.5
API_KEY = "the partner's key"
POLICY: dict[str, Any] = {
    "public_url": ORIGIN,
    "log": {"access": "none"},
    "workers": 2,
    # The honest phones share one address with the attacker, and enrol in bursts.
    "limits": {"enrollments": "100000/s", "per_address": "100000/s"},
    "session": {"keys": ["session.pem"], "sealed_methods": ["POST"]},
    "callers": {
        "partner": {"api_key": {"sha256": [hashlib.sha256(API_KEY.encode()).hexdigest()]}, "rate_limit": "1000/s"}
    },
    "routes": [
        {"path": "/partner/**", "callers": ["partner"], "apps": []},
        {"path": "/**", "tier": "debug", "user_rate_limit": "1000/s"},
    ],
}


class Traffic:
    """Honest phones and a partner, a banned user, an attacker who repeats what was sent, and the record of them all."""

    def __init__(self, credential: str) -> None:
        self.credential = credential
        self.ports: list[int] = []
        self.arrivals: list[str] = []
        self.installs: list[tuple[float, Phone]] = []
        self.called: list[Request] = []
        self.renewed: list[tuple[Phone, str]] = []
        self.outcomes: list[tuple[str, Phone]] = []
        self.repeats: list[str] = []
        self.partner_outcomes: list[str] = []
        self.unwelcome_outcomes: list[str] = []
        self.seals: list[str] = []
        self.is_running = True

    def outcome(self, send: Callable[..., Reply], *more: object) -> str:
        try:
            return send(random.choice(self.ports), *more).outcome
        except (OSError, http.client.HTTPException):
            return "no answer"

    def act_honestly(self, lane: int) -> None:
        phone = SealingPhone(ORIGIN)
        for number in range(1_000_000):
            if not self.is_running:
                return
            if not phone.token or number % 25 == 0:
                phone = SealingPhone(ORIGIN)
                if (outcome := self.outcome(phone.obtain_token, self.credential)) == "200":
                    self.installs.append((time.monotonic(), phone))
            elif number % 5 == 0:
                if (outcome := self.outcome(phone.obtain_token)) == "200":
                    self.renewed.append((phone, phone.last_challenge))
            else:
                target = f"/call/{lane}/{number}"
                is_sealed = phone.seal_key and number % 2
                request = phone.seal(target, "POST", b"pay") if is_sealed else phone.sign("POST", target, b"pay")
                request.headers["X-User"] = f"user-{lane}"
                # Without an answer it may have been accepted all the same.
                if (outcome := self.outcome(request.send)) in ("200", "no answer"):
                    self.called.append(request)
            self.outcomes.append((outcome, phone))
            time.sleep(0.02)

    def call_as_partner(self) -> None:
        while self.is_running:
            for key, outcomes in ((API_KEY, self.partner_outcomes), ("a guess", self.unwelcome_outcomes)):
                request = Request("POST", f"/partner/{len(outcomes)}", {"X-Api-Key": key}, b"bill")
                outcomes.append(self.outcome(request.send))
            time.sleep(0.2)

    def banned_phone(self, admin: int) -> Phone:
        """A phone that still holds a token, and whose user has been banned on every replica."""
        phone = Phone(ORIGIN)
        phone.obtain_token(self.ports[0], self.credential)
        login = phone.sign("POST", "/login", b"in")
        login.headers["X-User"] = "cheat"
        login.send(self.ports[0])
        wait_for("the user's history", lambda: Request("GET", "/api/users/cheat").send(admin).status == 200)
        Request("POST", "/api/users/cheat/ban").send(admin)
        # The time in which a ban is promised to reach every replica.
        time.sleep(2)
        return phone

    def act_while_banned(self, phone: Phone) -> None:
        while self.is_running:
            self.unwelcome_outcomes.append(self.outcome(phone.sign("POST", "/cheat", b"win").send))
            # A new token is no harm in itself. The next call would show it.
            self.outcome(phone.obtain_token)
            time.sleep(0.2)

    def repeat(self, calls: list[Request], renewals: list[tuple[Phone, str]]) -> None:
        self.repeats += ["call " + self.outcome(request.send) for request in calls]
        # A new proof each time, so that only the challenge stands in the way.
        self.repeats += ["challenge " + self.outcome(phone.token_request(used).send) for phone, used in renewals]

    def attack(self) -> None:
        while self.is_running:
            self.repeat(self.called[-2:], self.renewed[-1:])
            time.sleep(0.03)

    def serve_upstream(self) -> ThreadingHTTPServer:
        arrivals, seals = self.arrivals, self.seals

        class Recorder(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def handle(self) -> None:
                # A gateway that is killed resets its connections.
                with contextlib.suppress(ConnectionError):
                    super().handle()

            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                arrivals.append(self.path)
                if self.headers["X-Attest-Proof"] == "sealed":
                    seals.append(self.path)
                user = f"X-Attest-User: {self.headers['X-User']}\r\n" if self.headers["X-User"] else ""
                self.wfile.write(f"HTTP/1.1 200 OK\r\n{user}Content-Length: 0\r\n\r\n".encode())

        server = ThreadingHTTPServer(("127.0.0.1", 0), Recorder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server


def run_faults(name: str, count: int, seed: int, brief: int = 0) -> list[str]:
    """Gives what the checker found wrong."""
    chance = random.Random(seed)
    with Stack() as stack:
        topology, traffic = TOPOLOGIES[name](stack, chance), Traffic(stack.credential)
        upstream = traffic.serve_upstream()
        wait_for("the topology", topology.is_whole)
        gateways = [stack.gateway(upstream.server_port, (), store=topology.store, **POLICY) for _ in range(3)]
        traffic.ports = [gateway.port for gateway in gateways]
        faults = topology.faults() | {
            "gateway killed": (lambda: restart(chance.choice(gateways).process, chance.uniform(0, 0.3)), False),
            "gateway frozen": (lambda: freeze(chance.choice(gateways).process, chance.uniform(0.2, 2.5)), False),
        }
        threads = [threading.Thread(target=traffic.act_honestly, args=[lane], daemon=True) for lane in range(4)]
        threads += [threading.Thread(target=act, daemon=True) for act in (traffic.attack, traffic.call_as_partner)]
        cheat = traffic.banned_phone(gateways[0].admin)
        threads.append(threading.Thread(target=traffic.act_while_banned, args=[cheat], daemon=True))
        operator = Operator(gateways, ORIGIN, stack.credential)
        threads += [threading.Thread(target=operator.act, daemon=True) for _ in range(3)]
        for thread in threads:
            thread.start()

        def is_serving() -> bool:
            return all(Phone(ORIGIN).obtain_token(port, stack.credential).status == 200 for port in traffic.ports)

        # Every kind comes up once before any comes up again.
        longer = -(-count // (brief + 1))
        order = [kind for _ in range(longer) for kind in chance.sample(sorted(faults), len(faults))][:longer]
        inflicted, started = Counter(order), time.monotonic()
        lossy: list[tuple[float, float]] = []
        settled, primaries = time.monotonic(), topology.primaries()

        def note_late_failover() -> None:
            """Sentinel and Cluster may begin one after the node has come back, or on a busy machine for no reason."""
            if not topology.is_whole() or topology.primaries() != primaries:
                wait_for("a late failover", topology.is_whole, seconds=90, pause=0.1)
                lossy.append((settled - REPLICATION_LAG, time.monotonic()))
                print("  a failover came by itself")

        for kind in order:
            operator.prepare(30)
            calls, renewals = len(traffic.called), len(traffic.renewed)
            time.sleep(REPLICATION_LAG + 0.2)
            note_late_failover()
            (inflict, may_lose), began = faults[kind], time.monotonic()
            inflict()
            wait_for(f"Redis to recover from: {kind}", topology.is_whole, seconds=90, pause=0.1)
            wait_for(f"the gateways to recover from: {kind}", is_serving, pause=0.1)
            if may_lose:
                lossy.append((began - REPLICATION_LAG, time.monotonic()))
            settled, primaries = time.monotonic(), topology.primaries()
            traffic.repeat(traffic.called[calls:], traffic.renewed[renewals:])
            for short, happen in chance.choices(
                list(topology.brief_faults().items()), k=min(brief, count - inflicted.total())
            ):
                time.sleep(0.05)
                happen()
                inflicted[short] += 1
                traffic.repeat(traffic.called[-4:], traffic.renewed[-1:])
        note_late_failover()
        traffic.is_running = operator.is_running = False
        for thread in threads:
            thread.join()
        traffic.repeat(traffic.called, traffic.renewed)
        problems = check(traffic, lossy) + check_others(traffic) + check_figures(traffic, gateways)
        problems += ["a gateway ended by itself" for gateway in gateways if gateway.process.child.poll() is not None]
        for gateway in gateways:
            gateway.process.kill()
        gateways[0].process.start()
        problems += operator.check(gateways[0].port)
        upstream.shutdown()
        print(f"{name}, seed {seed}: {inflicted.total()} faults in {time.monotonic() - started:.0f} s")
        print(dict(inflicted), flush=True)
        return problems


def check(traffic: Traffic, lossy: list[tuple[float, float]]) -> list[str]:
    problems = [f"{path} was accepted {times} times" for path, times in Counter(traffic.arrivals).items() if times > 1]
    problems += ["a challenge was accepted twice" for outcome in traffic.repeats if outcome == "challenge 200"]
    lost: set[Phone] = set()
    exposed = 0
    for at, phone in traffic.installs:
        may_be_lost = any(start <= at <= end for start, end in lossy)
        exposed += may_be_lost
        outcome = next(
            (found for _ in range(20) if (found := traffic.outcome(phone.obtain_token)) in ("200", "install_unknown")),
            "",
        )
        if outcome != "200":
            lost.add(phone)
            if not may_be_lost:
                problems.append(f"install {phone.install_id} was lost outside any fault that may lose writes")
    verdicts = [outcome for outcome, phone in traffic.outcomes if not (outcome == "install_unknown" and phone in lost)]
    problems += [f"an honest request got {outcome}" for outcome in verdicts if outcome not in HARMLESS]
    if len(traffic.arrivals) < 50 or not traffic.renewed or not traffic.seals:
        problems.append("too little traffic passed to show anything")
    print(f"honest requests: {dict(Counter(outcome for outcome, _ in traffic.outcomes))}")
    print(f"sent again: {dict(Counter(traffic.repeats))}")
    print(f"installs: {len(traffic.installs)} acknowledged, {exposed} during a loss of writes, {len(lost)} lost")
    return problems


def check_others(traffic: Traffic) -> list[str]:
    partner, unwelcome = Counter(traffic.partner_outcomes), Counter(traffic.unwelcome_outcomes)
    print(f"sealed requests that arrived: {len(traffic.seals)}\nthe partner: {dict(partner)}")
    print(f"the banned user and a wrong key: {dict(unwelcome)}")
    problems = [f"the partner got {outcome}" for outcome in partner if outcome not in HARMLESS]
    if unwelcome["200"] or "/cheat" in traffic.arrivals:
        problems.append("the banned user or a wrong key got through")
    if not (partner["200"] and unwelcome["user_banned"] and unwelcome["caller_invalid"]):
        problems.append("the partner, the ban or the wrong key was never judged")
    return problems


def check_figures(traffic: Traffic, gateways: list[Gateway]) -> list[str]:
    """A fault may lose counts. It must neither count a request twice nor leave the figures unreadable."""
    time.sleep(5)
    reports = [Request("GET", "/api/impact?route=/partner/**").send(gateway.admin) for gateway in gateways]
    if any(report.status != 200 for report in reports):
        return ["a replica cannot give the fleet's figures"]
    counted, sent = {report.json["routes"][0]["requests"] for report in reports}, 2 * len(traffic.partner_outcomes)
    print(f"figures: {counted} of {sent} requests to the partner's route were counted")
    return [] if len(counted) == 1 and 0 < max(counted) <= sent else ["the fleet's figures are wrong"]


def run_together(names: list[str], options: list[str]) -> int:
    """A process for each topology, with a share of the ports as a worker of pytest has."""
    runs = [
        subprocess.Popen(
            [sys.executable, "-m", "harness.faults", "--topology", name, *options],
            env=os.environ | {"PYTEST_XDIST_WORKER": f"gw{index}", "PYTEST_XDIST_WORKER_COUNT": str(len(names))},
        )
        for index, name in enumerate(names)
    ]
    failed = [name for name, child in zip(names, runs, strict=True) if child.wait()]
    print(f"failed: {', '.join(failed) or 'none'}")
    return 1 if failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    parser.add_argument("--topology", choices=TOPOLOGIES, action="append", help="default: each in turn")
    parser.add_argument("--faults", type=int, default=70, help="for each topology (default 70)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--brief", type=int, default=0, help="how many are brief, for each longer one (default 0)")
    parser.add_argument("--together", action="store_true", help="run the topologies at the same time")
    options = parser.parse_args()
    # So that a run that is ended takes its servers with it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    names = options.topology or list(TOPOLOGIES)
    if options.together:
        return run_together(names, [f"--{name}={getattr(options, name)}" for name in ("faults", "seed", "brief")])
    problems = [text for name in names for text in run_faults(name, options.faults, options.seed, options.brief)]
    print("\n".join([*problems[:20], f"{len(problems)} problems"]))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
