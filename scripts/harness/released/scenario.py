"""A gateway with every feature on, and the traffic that makes it store one of everything."""

import hashlib
import json
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from ..phone import Phone, Reply, Request, derived_key
from ..processes import free_port, run, wait_for
from ..signing_app import SigningApp, import_keys
from ..stack import Gateway, Stack

ORIGIN = "https://api.test"
CREDENTIAL = "a-debug-credential-that-only-these-tests-trust"
USER = "user-1"
# The longest that a policy allows.
RETENTION = "3650d"
ROUTES = [
    {"path": "/public/**", "proof": "none"},
    {"path": "/uploads/**", "tier": "debug", "grants": {"max_uses": 2}},
    {"path": "/strong/**", "tier": "strong"},
    {"path": "/attested/**", "proof": "attested", "tier": "debug"},
    {"path": "/limited/**", "tier": "debug", "rate_limit": "1/h"},
    {"path": "/observed/**", "mode": "observe"},
    {"path": "/**", "tier": "debug"},
]


def expect(reply: Reply, outcome: str = "200") -> Reply:
    if reply.outcome != outcome:
        raise RuntimeError(f"expected {outcome}, saw {reply.outcome}: {reply.body[:300]!r}")
    return reply


def losses(released: Any, current: Any, path: str = "$") -> list[str]:
    """Where `current` lacks or has changed something of `released`. An object may gain members."""
    if isinstance(released, dict) and isinstance(current, dict):
        gone = [f"{path}.{name} is gone" for name in released if name not in current]
        kept = [name for name in released if name in current]
        return gone + [text for name in kept for text in losses(released[name], current[name], f"{path}.{name}")]
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        return [
            text for index, item in enumerate(released) for text in losses(item, current[index], f"{path}[{index}]")
        ]
    return [] if released == current else [f"{path} was {released!r:.200}, and is {current!r:.200}"]


def admin(gateway: Gateway, target: str, method: str = "GET") -> Any:
    return expect(Request(method, target).send(gateway.admin)).json


def export(binary: str, policy: Path) -> list[Any]:
    """The store's export, in an order that does not depend on the store."""
    return parse_export(run(binary, "installs", "export", "--policy", policy))


def parse_export(text: str) -> list[Any]:
    rows = [json.loads(line) for line in text.splitlines()]
    return sorted(rows, key=lambda row: str(row.get("key_id") or row["history"]["user"]))


def stories(gateway: Gateway) -> dict[str, Any]:
    """What the admin API tells of each install, without what changes as time passes."""
    found = {
        row["id"]: admin(gateway, "/api/installs/" + row["id"]) for row in admin(gateway, "/api/installs")["installs"]
    }
    for story in found.values():
        story.pop("step_up_until", None)
        for fact in ("patch_age", "user_installs"):
            story["facts"].pop(fact, None)
    return dict(sorted(found.items()))


def settings(stack: Stack, refreshes_receipts: bool = False) -> dict[str, Any]:
    """Top-level policy keys, for `Stack.gateway`."""
    policy = yaml.safe_load((stack.simulation / "policy.yaml").read_text())
    shop = policy["apps"]["shop"]
    shop["apple"]["counter_window"] = 8
    shop["debug"][0]["sha256"] = hashlib.sha256(CREDENTIAL.encode()).hexdigest()
    if refreshes_receipts:
        shop["apple"]["fraud_metric"] = {"team_id": "SIMULATED1", "key_id": "SIMKEY0001", "key": "AuthKey.p8"}
    return {
        "apps": policy["apps"],
        "vendors": policy["vendors"],
        "routes": ROUTES,
        "retention": {"installs": RETENTION, "history": RETENTION},
        "drain": {"delay": "1ms"},
        "workers": 1,
    }


def phone(name: str) -> Phone:
    return Phone(ORIGIN, derived_key(name))


def simulated_phone(stack: Stack, gateway: Gateway, device: str, simulation: Path | None = None) -> str:
    """Enrols a phone of `attestgate simulate`, renews with evidence and calls. Gives its install."""
    answer = run(
        stack.binary, "simulate", "phone", simulation or stack.simulation, "--url", gateway.url, "--device", device
    )
    return str(re.findall(r'"x-attest-install": ?"([^"]+)"', answer)[0])


def accept_origin(gateway: Gateway) -> None:
    """Lets proofs name ORIGIN, which is the same for every gateway, as well as this one's address."""
    change_policy(gateway, public_url=[ORIGIN, gateway.url])


def change_policy(gateway: Gateway, **changes: Any) -> None:
    gateway.policy.write_text(yaml.safe_dump(yaml.safe_load(gateway.policy.read_text()) | changes))
    gateway.reload()


def populate(stack: Stack, gateway: Gateway) -> dict[str, Any]:
    """Needs the sample API and `refreshes_receipts`. Gives the ids and the secret that later requests need."""
    accept_origin(gateway)
    installs = {device: simulated_phone(stack, gateway, device) for device in ("apple", "android", "classic", "rooted")}
    wait_for(
        "the fraud metric", lambda: "fraud_metric" in admin(gateway, "/api/installs/" + installs["apple"])["facts"]
    )

    # Leaves the highest counter at 5, with 3 used, 4 unused and one fault.
    app = SigningApp("signing")
    import_keys(stack.binary, gateway.policy, [app])
    for counter, outcome in [(5, "200"), (3, "200"), (3, "counter_stale")]:
        expect(app.sign(counter).send(gateway.port), outcome)

    phones = {name: phone(name) for name in ("debug", "revoked", "deleted")}
    for each in phones.values():
        expect(each.obtain_token(gateway.port, CREDENTIAL))
        expect(each.step_up(USER, 3600).send(gateway.port))
    admin(gateway, f"/api/installs/{phones['revoked'].install_id}/revoke", "POST")
    admin(gateway, f"/api/installs/{phones['deleted'].install_id}", "DELETE")
    report = {"X-Attest-Unavailable": "unsupported", "X-Sample-User": USER}
    expect(Request("GET", "/observed/a", report).send(gateway.port))
    expect(phones["debug"].sign("GET", "/limited/a").send(gateway.port))
    # Leaves one of its two uses.
    upload = phones["debug"].grant(gateway.port, "/uploads/a", uses=2)
    expect(upload.send(gateway.port))

    installs |= {name: each.install_id for name, each in phones.items()} | {"signing": app.install_id}
    return {"installs": installs, "grant": upload.headers["X-Attest-Grant"]}


def add_revoked_chain(stack: Stack, gateway: Gateway) -> str:
    """Enrols an Android, and restarts the gateway with a mock of Google's list that names its chain and no other."""
    # Simulated Androids share their batch certificate, so this one is given the simulation's other one.
    other = shutil.copytree(stack.simulation, stack.path / "other-batch", ignore=shutil.ignore_patterns("*.db*"))
    shutil.copy(other / "strongbox.key", other / "tee.key")
    install = simulated_phone(stack, gateway, "android", other)
    chains = {
        row["key_id"]: set(row["install"].get("s", []))
        for row in export(stack.binary, gateway.policy)
        if "key_id" in row
    }
    own = chains.pop(install).difference(*chains.values())
    listed = json.dumps({"entries": {serial: {"status": "REVOKED"} for serial in own}})
    port = free_port()
    stack.nginx(f"server {{ listen 127.0.0.1:{port}; return 200 '{listed}'; }}", port)
    policy = yaml.safe_load(gateway.policy.read_text())
    policy["vendors"]["google"]["status_url"] = f"http://127.0.0.1:{port}/status"
    gateway.stop()
    gateway.policy.write_text(yaml.safe_dump(policy))
    gateway.process.start()
    wait_for("the revoked chain", lambda: admin(gateway, "/api/installs/" + install)["chain_revoked"])
    return install
