"""Whether an honest fleet is served while one greedy client of each kind takes all that it can."""

import http.client
import json
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import yaml

from harness.android import Android
from harness.crowd import Crowd, crowding, unfinished_body, unfinished_streams
from harness.open_loop import HTTP2Client, Phase
from harness.phone import Phone, Reply, Request
from harness.prepared import ProofSeries
from harness.processes import BINARY, Process, run

from .resources import redis_figure
from .rig import BESIDE, Figures, Rig, beside, verdict

SECONDS = 40
# The greedy clients have this long to take their fill before the honest fleet starts.
HEAD_START = 6
FLEET = 1000
SIGN_INS = 80
USER = "one-user"
# The one setting that is not the default, so that junk can spend the day's decodes within the run.
DAILY_DECODES = 2000
FREE_REDIS_BYTES = 6 << 20

# The second number of an address, 127.N.y.z, says who uses it.
CLIENTS = ["honest", "requests", "bodies", "connections", "challenges", "junk_tokens", "proofs"]


def address(client: str, number: int = 0) -> str:
    return f"127.{CLIENTS.index(client)}.{1 + number // 250}.{1 + number % 250}"


CARRIER = address("honest", 20_000)


def attempt(action: Callable[[int], Reply], number: int) -> str:
    try:
        return action(number).outcome
    except (OSError, http.client.HTTPException) as error:
        return type(error).__name__


def paced(action: Callable[[int], Reply], count: int, seconds: float, delay: float = 0) -> Counter[str]:
    """Starts `count` actions evenly over `seconds`, and counts their outcomes. None is tried again."""
    start = time.monotonic() + delay
    with ThreadPoolExecutor(SIGN_INS) as pool:
        attempts = []
        for number in range(count):
            time.sleep(max(0, start + seconds * number / count - time.monotonic()))
            attempts.append(pool.submit(attempt, action, number))
        return Counter(each.result() for each in attempts)


class Scene:
    """A gateway on a nearly full Redis, an enrolled fleet, and what each client does once."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        policy = yaml.safe_load((rig.simulation / "policy.yaml").read_text())
        policy["apps"]["shop"]["android"]["daily_decodes"] = DAILY_DECODES
        self.redis = rig.redis(prefix=BESIDE)
        self.gateway = rig.measured(
            upstream=rig.sample_api(),
            store=f"redis://127.0.0.1:{self.redis.port}",
            apps=policy["apps"],
            # A simulation lifts the limits that this run is about.
            limits={},
            log={"access": "refusals"},
        )
        self.port = self.gateway.port
        self.fleet = [self.enrolled(address("honest", number)) for number in range(FLEET)]
        self.spender = self.enrolled(address("proofs"))
        limit = redis_figure(self.redis, "used_memory") + FREE_REDIS_BYTES
        run("redis-cli", "-p", self.redis.port, "config", "set", "maxmemory", limit)

    def enrolled(self, source: str) -> Phone:
        phone = Phone(self.gateway.url, address=source)
        # Within the fleet's default pace of enrolments.
        time.sleep(1 / 80)
        reply = phone.obtain_token(self.port, self.rig.credential)
        if reply.status != 200:
            raise RuntimeError(f"the fleet cannot enrol: {reply.outcome}")
        return phone

    def call(self, number: int) -> Reply:
        phone = self.fleet[number % FLEET]
        request = phone.sign("POST", "/orders", bytes(20_000)) if number % 4 == 0 else phone.sign("GET", "/items")
        return request.send(self.port, source=CARRIER if number % 3 == 0 else phone.address)

    def renew_at_carrier(self, number: int) -> Reply:
        known = self.fleet[number % FLEET]
        phone = Phone(known.origin, known.key, CARRIER)
        phone.install_id = known.install_id
        return phone.obtain_token(self.port)

    def sign_in(self, number: int) -> Reply:
        phone = self.fleet[number]
        return phone.step_up(USER, 600).send(self.port, source=phone.address)

    def enrol_android(self, number: int) -> Reply:
        phone = Android(self.gateway.url, address=address("honest", FLEET + number))
        reply = phone.challenge(self.port, "enroll")
        if reply.status != 200:
            return reply
        challenge = reply.json["challenge"]
        chain = phone.key_attestation(self.rig.vendors, challenge)
        token = phone.integrity_token(self.rig.vendors, challenge)
        return phone.enrol(self.port, challenge, key_attestation=chain, integrity_token=token)

    def enrol_iphones(self) -> Counter[str]:
        time.sleep(HEAD_START)
        where = ["--simulation", self.rig.simulation, "--url", self.gateway.url]
        what = ["--scenario", "enroll", "--platform", "apple", "--connections", 8, "--installs", 8]
        report = run(BINARY, "load", *where, *what, "--rate", 2, "--duration", f"{SECONDS}s", "--json", check=False)
        return Counter(json.loads(report)["outcomes"])

    def send_junk_token(self, number: int) -> Reply:
        phone = Android(self.gateway.url, address=address("junk_tokens", number % 30))
        reply = phone.challenge(self.port, "enroll")
        if reply.status != 200:
            return reply
        return phone.enrol(self.port, reply.json["challenge"], integrity_token=secrets.token_urlsafe(300))

    def waste_challenge(self, number: int) -> Reply:
        request = Request("POST", "/attest/v1/challenge", body=b'{"purpose": "enroll"}')
        return request.send(self.port, source=address("challenges", number % 100))

    def spend_proofs(self, count: int, seconds: float) -> Counter[str]:
        with HTTP2Client(self.port, [ProofSeries(self.spender)], address("proofs"), size=8) as client:
            results = client.run(Phase(seconds, client.prepare(count), count / seconds))
        # The sample API's reply is not the one that the client knows.
        return Counter("200" if outcome == "other_reply" else outcome for _, _, outcome in results)

    def command(self, *words: str, check: bool = True) -> str:
        return run(BINARY, "installs", *words, "--policy", self.gateway.policy, check=check)

    def can_revoke(self) -> bool:
        try:
            self.command("revoke", self.spender.install_id)
        except RuntimeError as error:
            print(error)
            return False
        return True


def logged_refusals(gateway: Process) -> dict[str, Counter[str]]:
    """For each kind of client, the log's refusals by code and reason."""
    refusals: dict[str, Counter[str]] = defaultdict(Counter)
    for line in gateway.output.splitlines():
        if '"event":"request"' in line and line.endswith("}") and "code" in (record := json.loads(line)):
            client = CLIENTS[int(record["client"].split(".")[1])]
            refusals[client][f"{record['code']}/{record.get('reason')}"] += 1
    return refusals


def passed_percent(outcomes: Counter[str]) -> float:
    return 100 * outcomes["200"] / outcomes.total()


def contend(scene: Scene, crowds: list[Crowd]) -> tuple[dict[str, Counter[str]], dict[str, Counter[str]]]:
    """Runs everyone at once. Gives the outcomes of the honest and of the greedy."""
    whole = HEAD_START + SECONDS
    with crowding(scene.port, crowds), ThreadPoolExecutor(8) as pool:
        greedy = {
            "challenges": pool.submit(paced, scene.waste_challenge, 100 * 5 * whole, whole),
            "junk_tokens": pool.submit(paced, scene.send_junk_token, 30 * 3 * whole, whole),
            "proofs": pool.submit(scene.spend_proofs, 70_000, whole - 10),
        }
        honest = {
            "calls": pool.submit(paced, scene.call, 50 * SECONDS, SECONDS, HEAD_START),
            "renewals": pool.submit(paced, scene.renew_at_carrier, 2 * FLEET, SECONDS, HEAD_START),
            "android_enrolments": pool.submit(paced, scene.enrol_android, 2 * SECONDS, SECONDS, HEAD_START),
            "apple_enrolments": pool.submit(scene.enrol_iphones),
            "sign_ins": pool.submit(paced, scene.sign_in, SIGN_INS, 0, whole / 2),
        }
    return (
        {name: work.result() for name, work in honest.items()},
        {name: work.result() for name, work in greedy.items()},
    )


def measure(rig: Rig) -> Figures:
    scene = Scene(rig)
    crowds = {
        "requests": Crowd(address("requests"), unfinished_streams(128), size=160, lifetime=15, per_second=60),
        "bodies": Crowd(address("bodies"), unfinished_body(), size=2200, lifetime=60, per_second=500),
        # More than the gateway admits under a limit of 20,000 open files.
        "connections": Crowd(address("connections"), b"", size=13_500, lifetime=60, per_second=3000),
    }
    honest, greedy = beside(partial(contend, scene, list(crowds.values())))
    # The command fails if no sign-in was recorded, which is a result too.
    history = scene.command("list", "--user", USER, "--json", check=False)
    in_history = sum(phone.install_id in history for phone in scene.fleet[:SIGN_INS])
    refusals = logged_refusals(scene.gateway.process)
    held = {name: crowd.figures for name, crowd in crowds.items()}
    for name, outcomes in honest.items():
        print(f"honest {name}: {passed_percent(outcomes):.1f}% pass, {dict(outcomes)}")
    for name, seen in [*greedy.items(), *held.items()]:
        print(f"greedy {name}: {dict(seen)}")
    for name, reasons in refusals.items():
        print(f"refusals in the log for {name}: {dict(reasons)}")
    passed = passed_percent(sum(honest.values(), Counter()))
    print(f"{passed:.2f}% of honest requests pass; {in_history} of {SIGN_INS} installs are in their user's history")
    # Enrolments are so few that all could fail unseen in the total.
    each_kind = all(passed_percent(outcomes) >= 90 for outcomes in honest.values())
    figures = {"passed_percent": round(passed, 2), "honest": honest, "greedy": greedy | held, "refusals": refusals}
    return figures | verdict(
        {
            "99% of honest requests pass": passed >= 99,
            "90% of each kind of honest request pass": each_kind,
            "every install that signed in is in its user's history": in_history >= honest["sign_ins"]["200"] > 0,
            "the greedy install can be revoked": scene.can_revoke(),
        }
    )
