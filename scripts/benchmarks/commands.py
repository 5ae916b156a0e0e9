"""How long each command and each call of the admin API takes, at some size and at ten times it."""

import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import yaml

from harness.phone import Request
from harness.processes import BINARY, free_port, run

from .resources import write_keys
from .rig import MEASURED_ROUTES, SESSION, Figures, Rig, filler_routes, verdict

# Ten times the work may take eleven times as long, and a tenth is noise.
MOST_GROWTH = 12.1
# Nobody waits for less, and such times are mostly noise.
INSTANT = 0.1
# The most ids in one call of the admin API.
LARGEST_LIST = 10_000

Times = dict[str, float]


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return round(time.monotonic() - began, 3)


def command(policy: Path, *words: object) -> float:
    # Python's own timeout polls, which would show in the quick ones.
    line = ["timeout", "900", BINARY, *map(str, words), "--policy", str(policy)]
    return seconds(partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))


def policy_commands(rig: Rig, count: int) -> Times:
    """For so many routes, cases and operations."""
    routes = filler_routes(count)
    paths = [route["path"].replace("*", "7") for route in routes]
    policy = rig.policy(9, free_port(), routes=routes + MEASURED_ROUTES)
    cases = [{"request": "GET " + path, "expect": "credentials_missing"} for path in paths]
    operations = {
        route["path"].replace("*", "{id}"): {"get": {"operationId": f"get{number}"}}
        for number, route in enumerate(routes)
    }
    description = rig.write("openapi.yaml", yaml.safe_dump({"openapi": "3.0.3", "paths": operations}))
    app = ["--apple-app-id", "ABCDE12345.com.example.shop"]
    return {
        "check": command(policy, "check"),
        "test": command(policy, "test", rig.write("cases.yaml", yaml.safe_dump(cases))),
        "explain": command(policy, "explain", "GET", paths[-1]),
        "init": command(rig.path / f"imported-{count}.yaml", "init", "--openapi", description, *app),
    }


def whole_store(policy: Path, keys: Path) -> Times:
    lines: list[list[object]] = [["import", keys], ["export"], ["list"]]
    return {f"installs {words[0]}": command(policy, "installs", *words) for words in lines}


def support_commands(rig: Rig, policy: Path, ids: list[str]) -> Times:
    """`ids` after the first are a ban list. What follows it finds that many revocations, and a long audit log."""
    one, listed = ids[0], rig.write("bans.txt", "\n".join(ids[1:]))
    lines: dict[str, list[object]] = {
        "installs revoke --dry-run": ["--from", listed],
        "installs revoke --from": [listed],
        "installs show": [one],
        "installs unrevoke": [one],
        "installs revoke": [one],
        "installs allow": [one, "--tier", "strong", "--for", "1d"],
        "explain GET /a --install": [one],
        "search": [one],
        "users allow": ["ann", "--tier", "strong", "--for", "1d"],
        "users ban": ["ann"],
        "users bans": [],
        "users unban": ["ann"],
        "installs delete --user": ["ann"],
        "installs delete": [one],
        "block": ["network", "203.0.113.0/24"],
        "blocks": [],
        "findings": [],
        "impact": [],
        "override": ["tiers", "--for", "1s"],
        "replicas": [],
        "audit": [],
        "installs unrevoke --from": [listed],
    }
    return {name: command(policy, *name.split(), *words) for name, words in lines.items()}


def admin_calls(port: int, ids: list[str]) -> Times:
    def call(name: str, body: object = None) -> float:
        method, target = name.replace("ID", ids[1]).split()
        content = b"" if method == "GET" else json.dumps(body or {}).encode()

        def send() -> None:
            reply = Request(method, target, {"Content-Type": "application/json"}, content).send(port, timeout=120)
            if reply.status != 200:
                raise RuntimeError(f"{name} gave {reply.status}: {reply.body[:500]!r}")

        return seconds(send)

    read = "installs installs/ID search?q=ID refusals bans audit overview impact abuse findings blocks replicas"
    many, terms = {"ids": ids[1 : LARGEST_LIST + 1]}, {"tier": "strong", "for": "1d"}
    calls: dict[str, object] = {"POST /api/installs/revoke": many, "GET /metrics": None}
    calls |= {f"GET /api/{target}": None for target in read.split()}
    calls |= {"POST /api/installs/unrevoke": many, "POST /api/installs/ID/allow": terms}
    calls |= {f"POST /api/{target}": None for target in ("installs/ID/revoke", "users/bob/ban", "users/bob/unban")}
    return {name: call(name, body) for name, body in (calls | {"DELETE /api/installs/ID": None}).items()}


def store_work(rig: Rig, store: str, keys: Path, count: int) -> Times:
    """A hundredth of the installs are banned."""
    policy = rig.policy(9, free_port(), store=store, session=SESSION)
    times = whole_store(policy, keys)
    with keys.open() as rows:
        key_ids = [row.split(",")[0] for row in islice(rows, 1, count // 100 + 1)]
    ids = [key_id.rstrip("=").translate(str.maketrans("+/", "-_")) for key_id in key_ids]
    gateway = rig.measured(store=store)
    rig.load(gateway.port, "mix", rate=1000, duration="3s")
    times |= support_commands(rig, gateway.policy, ids) | admin_calls(gateway.admin, ids)
    gateway.stop()
    return times


def measure(rig: Rig, count: int) -> Figures:
    """Seconds with a tenth of `count` installs and 500 routes, and with all of them and 5,000."""
    keys = write_keys(rig.path / "keys.csv", count)
    with keys.open() as rows:
        fewer = rig.write("fewer.csv", "".join(islice(rows, count // 10 + 1)))
    pairs = {"": [policy_commands(rig, routes) for routes in (500, 5000)]}
    for kind in ("redis", "sqlite"):
        pairs[f", {kind}"] = []
        for file, size in [(fewer, count // 10), (keys, count)]:
            port = rig.redis().port if kind == "redis" else None
            store = f"redis://127.0.0.1:{port}" if port else f"sqlite:{file.stem}.db"
            pairs[f", {kind}"].append(store_work(rig, store, file, size))
            if port:
                run("redis-cli", "-p", port, "shutdown", "nosave")
    figures = {name + place: [small[name], large[name]] for place, (small, large) in pairs.items() for name in small}
    for name, (small, large) in figures.items():
        print(f"{name:44}{small:9.3f}{large:9.3f}")
    steep = [name for name, (small, large) in figures.items() if large > max(small * MOST_GROWTH, INSTANT)]
    return {"seconds": figures, "steep": steep} | verdict({"ten times the size takes at most 11 times": not steep})
