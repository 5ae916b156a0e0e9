"""The names that other programs rely on, one a line, so that whatever is gone is a difference of two sets."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..phone import Phone, Reply, Request
from ..processes import free_port, run, wait_for
from ..signing_app import SigningApp, import_keys
from ..stack import Gateway, Stack
from . import scenario
from .scenario import admin, expect

JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def members(path: str, value: Any) -> Iterator[str]:
    """Each member's path, and again with its type unless it is null."""
    yield path
    if value is not None:
        yield f"{path}: {JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for name, member in value.items():
            yield from members(f"{path}.{name}", member)
    elif isinstance(value, list):
        for item in value:
            yield from members(path + "[]", item)


def commands(binary: str) -> Iterator[str]:
    for command in re.findall(r"^  (\S+(?: \S+)?)  ", run(binary, "--help"), re.MULTILINE):
        yield f"command {command}"
        for flag, value in re.findall(r"^  (--\S+)( \S+)?", run(binary, *command.split(), "--help"), re.MULTILINE):
            yield f"command {command} {flag}{' VALUE' if value else ''}"


def documented_refusals(sources: Path) -> Iterator[str]:
    """Not every refusal can be provoked here. A Swift test holds this page to the code."""
    page = (sources / "docs/refusals.md").read_text()
    for code, status, action in re.findall(r"^\| *`(\w+)` *\| *(\d+) *\| *`(\w+)`", page, re.MULTILINE):
        yield f"documented refusal {code} {status} {action}"


def refusals(gateway: Gateway, installs: dict[str, str]) -> Iterator[str]:
    port = gateway.port
    phone = scenario.phone("debug")
    expect(phone.obtain_token(port, scenario.CREDENTIAL))
    spent = phone.sign("GET", "/items")
    expect(spent.send(port))
    requests = [
        spent,
        Request("GET", "/items"),
        Request("GET", "/items", {"X-Attest-Token": "junk"}),
        Request("GET", "/items", {"X-Attest-Token": phone.token}),
        Request("GET", "/other", phone.sign("GET", "/items").headers),
        Request("POST", "/items", phone.sign("POST", "/items", b"one").headers, b"two"),
        Request("GET", "/items", {"X-Attest-Grant": "junk"}),
        Request("GET", "/uploads/a", {"X-Attest-Grant": "junk"}),
        Request("GET", "/public/../items"),
        Request("GET", "/attest/v1/enroll"),
        Request("POST", "/attest/v1/challenge", body=b"{"),
        phone.sign("GET", "/strong/a"),
        phone.sign("GET", "/attested/a"),
        phone.sign("GET", "/limited/a"),
        phone.token_request(phone.last_challenge, scenario.CREDENTIAL),
    ]
    replies: list[Reply] = [request.send(port) for request in requests]
    replies.append(Phone(scenario.ORIGIN).obtain_token(port, "unknown"))
    for name in ("revoked", "deleted"):
        gone = scenario.phone(name)
        gone.install_id = installs[name]
        replies.append(gone.obtain_token(port))
    for reply in replies:
        yield f"refusal {reply.outcome} {reply.status} {reply.headers['X-Attest-Action']}"
        yield from members("refusal body $", reply.json)


def metrics(gateway: Gateway) -> Iterator[str]:
    text = Request("GET", "/metrics").send(gateway.admin).body.decode()
    yield from (f"metric {name} {kind}" for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE))
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", text, re.MULTILINE):
        yield f"metric {name}"
        yield from (f"metric {name} label {label}" for label in re.findall(r'(\w+)="', labels))


def admin_routes(gateway: Gateway, installs: dict[str, str]) -> Iterator[str]:
    for path in ("/", "/healthz", "/readyz", "/metrics"):
        yield f"admin GET {path} {Request('GET', path).send(gateway.admin).status}"
    # The timeline gains an entry every few seconds, with a member for each outcome so far.
    outcomes = {"verified", "public", "unverified", "refused", "answered"}
    wait_for(
        "the timeline",
        lambda: any(outcomes <= set(entry) for entry in admin(gateway, "/api/overview")["timeline"]),
        pause=0.2,
    )
    calls = [("GET", path, "") for path in ("/api/overview", "/api/refusals?q=", "/api/installs", "/api/users/ID")]
    calls += [("GET", "/api/installs/ID", install) for name, install in installs.items() if name != "deleted"]
    calls += [("POST", "/api/installs/ID/revoke", installs["debug"]), ("DELETE", "/api/installs/ID", installs["debug"])]
    calls += [("DELETE", "/api/users/ID", "")]
    for method, path, install in calls:
        yield from members(
            f"admin {method} {path} $", admin(gateway, path.replace("ID", install or scenario.USER), method)
        )
    yield from members("admin error $", Request("GET", "/api/installs/unknown").send(gateway.admin).json)


def paging(binary: str, gateway: Gateway) -> Iterator[str]:
    """Only a list that is longer than a page has a cursor."""
    import_keys(binary, gateway.policy, [SigningApp(str(number)) for number in range(1200)])
    first = admin(gateway, "/api/installs")
    yield from members("admin GET /api/installs $", first)
    if "cursor" in first:
        following = admin(gateway, "/api/installs?cursor=" + quote(first["cursor"]))
        if following["installs"] != first["installs"]:
            yield "admin GET /api/installs?cursor="


def survey(binary: str, sources: Path) -> set[str]:
    """Runs `binary` with a candidate policy and a webhook, and lists all that it shows."""
    with Stack(binary) as stack:
        api = stack.sample_api()
        port = free_port()
        admin_port = free_port()
        settings = scenario.settings(stack, refreshes_receipts=True)
        settings["admin"] = f"127.0.0.1:{admin_port}"
        settings["alerts"] = {"webhook": f"http://127.0.0.1:{api}/alerts", "secret": "the secret of a mock webhook"}
        settings["tiers"] = [
            {"name": "strong", "apple": "any", "observe": {"apple": {"environment": ["development"]}}},
            {"name": "standard", "android": "any"},
        ]
        candidate = stack.policy(api, free_port(), **settings | {"routes": [{"path": "/**", "tier": "strong"}]})
        policy = stack.policy(api, port, **settings)
        process = stack.start(binary, "serve", "--policy", policy, "--candidate", candidate, port=admin_port)
        gateway = Gateway(process, port, admin_port, policy)
        installs = scenario.populate(stack, gateway)["installs"]
        expect(Request("GET", "/public/a").send(port))
        # The record of this refusal has the app's version too.
        where = ["--url", gateway.url, "--path", "/strong/a"]
        run(binary, "simulate", "phone", stack.simulation, *where, "--device", "android", check=False)
        found = {*commands(binary), *documented_refusals(sources), *refusals(gateway, installs)}
        wait_for("the webhook", lambda: "metric attestgate_webhooks_total" in metrics(gateway))
        for install in (installs["apple"], installs["android"], installs["debug"]):
            shown = run(binary, "installs", "show", "--json", "--policy", policy, "--", install)
            found.update(members("output of installs show --json $", json.loads(shown)))
        return found | {*admin_routes(gateway, installs), *metrics(gateway), *paging(binary, gateway)}
