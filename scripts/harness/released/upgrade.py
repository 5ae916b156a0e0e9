"""Runs a released binary beside the current one on one Redis, under load, then upgrades a fleet and rolls it back."""

import argparse
import json
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ..faults import Traffic
from ..phone import Phone, Reply, SealingPhone
from ..processes import BINARY, free_port, run
from ..signing_app import SigningApp, import_keys
from ..stack import Gateway, Stack
from . import commits, scenario, values
from .scenario import CREDENTIAL, ORIGIN

# How soon a revocation is promised to reach every replica.
REVOCATION_DELAY = 2


class Fleet:
    """Replicas on one Redis, and what was found wrong with them."""

    def __init__(self, stack: Stack, services: scenario.Services, binaries: dict[str, str]) -> None:
        self.stack = stack
        self.services = services
        self.binaries = binaries
        self.store = f"redis://127.0.0.1:{stack.redis().port}"
        self.api = stack.sample_api()
        self.problems: list[str] = []

    def start(self, version: str, upstream: int | None = None) -> Gateway:
        settings = scenario.settings(self.stack, self.services, refreshes_receipts=True)
        # The delay lets requests that had already chosen a stopping replica reach it.
        # Without it, each version has seals of its own.
        settings["session"] |= {"seal_secret": "the same on both versions"}
        settings |= {"store": self.store, "public_url": ORIGIN, "drain": {"delay": "2s"}, "log": {"access": "refusals"}}
        return self.stack.gateway(upstream or self.api, (), self.binaries[version], **settings)

    def cross(self, first: str, second: str, gateways: dict[str, Gateway]) -> None:
        """Whatever is begun on the first version is carried on with the second."""
        here = gateways[first].port
        there = gateways[second].port

        def check(what: str, reply: Reply, outcome: str = "200") -> None:
            if reply.outcome != outcome:
                self.problems.append(f"{first}, then {second}: {what} gave {reply.outcome}, not {outcome}")

        phone = Phone(ORIGIN)
        scenario.expect(phone.obtain_token(here, CREDENTIAL))
        check("a call", phone.sign("POST", "/items", b"pay").send(there))
        call = phone.sign("POST", "/items", b"pay")
        check("a first use", call.send(here))
        check("a replay", call.send(there), "proof_replayed")
        check("a renewal", phone.obtain_token(there))
        challenge = phone.challenge(here, "session").json["challenge"]
        check("a challenge", phone.token_request(challenge).send(there))
        check("a used challenge", phone.token_request(challenge).send(here), "challenge_invalid")
        check("a rate's first call", phone.sign("GET", "/limited/a").send(here))
        check("a spent rate", phone.sign("GET", "/limited/a").send(there), "rate_limited")

        upload = phone.grant(here, "/uploads/a", uses=2)
        check("a grant's first use", upload.send(here))
        check("a grant's last use", upload.send(there))
        check("a spent grant", upload.send(there), "grant_invalid")

        app = SigningApp(first)
        import_keys(self.binaries[first], gateways[first].policy, [app])
        check("a counter", app.sign(5).send(here))
        check("a used counter", app.sign(5).send(there), "counter_stale")
        check("a skipped counter", app.sign(4).send(there))
        check("a skipped counter, once used", app.sign(4).send(here), "counter_stale")

        check("a step-up", phone.step_up(first, 3600).send(here))
        told = {version: scenario.story(gateway, phone.install_id) for version, gateway in gateways.items()}
        lost = values.story_losses(told["released"], told["current"])
        lost += values.lost_values(phone.install_id, scenario.admin(gateways[second], f"/api/users/{first}"))
        self.problems += [f"{first}, then {second}: the install or its user: {text}" for text in lost]

        sealing = SealingPhone(ORIGIN)
        scenario.expect(sealing.obtain_token(here, CREDENTIAL))
        sealed = sealing.seal("/items")
        check("a sealed call", sealed.send(there))
        check("a sealed call's replay", sealed.send(here), "proof_replayed")
        check("a sign-in", sealing.step_up(f"banned-{first}", 3600).send(here))
        scenario.admin(gateways[second], f"/api/users/banned-{first}/ban", "POST")

        scenario.admin(gateways[second], f"/api/installs/{phone.install_id}/revoke", "POST")
        time.sleep(REVOCATION_DELAY)
        check("a revoked install's call", phone.sign("GET", "/items").send(here), "install_revoked")
        check("a revoked install's renewal", phone.obtain_token(here), "install_revoked")
        check("a banned user's call", sealing.sign("GET", "/items").send(here), "user_banned")

        scenario.admin(gateways[second], f"/api/installs/{phone.install_id}/unrevoke", "POST")
        scenario.admin(gateways[second], f"/api/users/banned-{first}/unban", "POST")
        time.sleep(REVOCATION_DELAY)
        check("an unrevoked install's renewal", phone.obtain_token(here))
        check("an unrevoked install's call", phone.sign("GET", "/items").send(here))
        check("an unbanned user's call", sealing.sign("GET", "/items").send(here))

    def alternate(self, gateways: dict[str, Gateway]) -> None:
        """Each version's simulated iPhones and Androids, behind a balancer that takes the replicas in turn."""
        port = free_port()
        servers = "".join(f"server 127.0.0.1:{gateway.port};" for gateway in gateways.values())
        proxy = "proxy_pass http://fleet; proxy_next_upstream off;"
        self.stack.nginx(
            f"upstream fleet {{ {servers} }} server {{ listen 127.0.0.1:{port}; location / {{ {proxy} }} }}", port
        )
        where = ["--simulation", self.stack.simulation, "--url", f"http://127.0.0.1:{port}", "--public-url", ORIGIN]
        load = "--rate 100 --duration 1s --installs 10 --connections 3 --json".split()
        for version, binary in self.binaries.items():
            for name in ("mix", "attested", "renew", "signed-requests"):
                try:
                    report = json.loads(run(binary, "load", *where, *load, "--scenario", name, timeout=30))
                    print(f"{version} phones, {name}: {report['outcomes']}")
                except RuntimeError as error:
                    self.problems.append(f"{version} phones, {name}: {error}")

    def replace(self, replicas: list[Gateway], version: str, traffic: Traffic, upstream: int) -> None:
        """Replaces one replica after the other, as a rolling deployment does."""
        for index, old in enumerate(replicas):
            replicas[index] = self.start(version, upstream)
            traffic.ports = [replica.port for replica in replicas]
            if status := old.stop():
                self.problems.append(f"a replica that made way for the {version} version ended with {status}")
        traffic.repeat(traffic.called[-200:], traffic.renewed[-50:])


@contextmanager
def running(traffic: Traffic) -> Iterator[None]:
    threads = [threading.Thread(target=traffic.act_honestly, args=[lane], daemon=True) for lane in range(3)]
    threads.append(threading.Thread(target=traffic.attack, daemon=True))
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        traffic.is_running = False
        for thread in threads:
            thread.join()


def check_traffic(traffic: Traffic) -> list[str]:
    traffic.repeat(traffic.called, traffic.renewed)
    honest = Counter(outcome for outcome, _ in traffic.outcomes)
    honest.update(traffic.outcome(phone.obtain_token) for _, phone in traffic.installs)
    repeats = Counter(traffic.repeats)
    print(f"honest requests: {dict(honest)}\nsent again: {dict(repeats)}")
    problems = [f"{count} honest requests got {outcome}" for outcome, count in honest.items() if outcome != "200"]
    problems += [f"{path} was accepted {times} times" for path, times in Counter(traffic.arrivals).items() if times > 1]
    if repeats["challenge 200"]:
        problems.append("a challenge was accepted twice")
    if len(traffic.arrivals) < 50 or not traffic.renewed:
        problems.append("too little traffic passed to show anything")
    return problems


def run_upgrade(released: str, current: str) -> list[str]:
    """Gives what was found wrong."""
    with Stack(released) as stack, scenario.Services() as services:
        fleet = Fleet(stack, services, {"released": released, "current": current})
        traffic = Traffic(CREDENTIAL)
        upstream = traffic.serve_upstream()
        replicas = [fleet.start("released", upstream.server_port) for _ in range(2)]
        traffic.ports = [replica.port for replica in replicas]
        with running(traffic):
            fleet.replace(replicas, "current", traffic, upstream.server_port)
            fleet.replace(replicas, "released", traffic, upstream.server_port)
            # The load goes on through both versions while the single steps are tried.
            traffic.ports = [replicas[0].port, fleet.start("current", upstream.server_port).port]
            pair = {version: fleet.start(version) for version in fleet.binaries}
            for first, second in [("released", "current"), ("current", "released")]:
                try:
                    fleet.cross(first, second, pair)
                except RuntimeError as error:
                    fleet.problems.append(f"{first}, then {second}: {error}")
            fleet.alternate(pair)
        problems = fleet.problems + check_traffic(traffic)
        upstream.shutdown()
        return problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/upgrade", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--commit", default=commits.pinned()[-1], help="the release to build (default %(default)s)")
    source.add_argument("--released", metavar="BINARY", help="a released binary that is built already")
    options = parser.parse_args()
    if options.released and not shutil.which(options.released):
        parser.error(f"{options.released} is not a program")
    problems = run_upgrade(options.released or commits.build(options.commit), BINARY)
    print("\n".join([*problems[:40], f"{len(problems)} problems"]))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
