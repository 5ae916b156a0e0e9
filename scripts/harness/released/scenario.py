"""A gateway with every feature on, and the traffic that makes it store one of everything."""

import base64
import hashlib
import json
import re
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import jwt
import yaml
from jwcrypto import jwk
from jwt.algorithms import ECAlgorithm

from ..phone import Phone, Reply, Request, derived_key, digest
from ..processes import run, wait_for
from ..signing_app import SigningApp, import_keys
from ..stack import Gateway, Stack

ORIGIN = "https://api.test"
CREDENTIAL = "a-debug-credential-that-only-these-tests-trust"
SITE = "https://shop.test"
USER = "user-1"
ERASED_USER = "user-erased"
# The longest that a policy allows.
RETENTION = "3650d"
ROUTES = [
    {"path": "/public/**", "proof": "none"},
    {"path": "/uploads/**", "tier": "debug", "grants": {"max_uses": 2}},
    {"path": "/strong/**", "tier": "strong"},
    {"path": "/standard/**", "tier": "standard", "step_up": True},
    {"path": "/partner/**", "apps": [], "callers": ["partner"]},
    {"path": "/attested/**", "proof": "attested", "tier": "debug"},
    {"path": "/limited/**", "tier": "debug", "rate_limit": "1/h"},
    {"path": "/observed/**", "mode": "observe"},
    {"path": "/**", "tier": "debug"},
]


def expect(reply: Reply, outcome: str = "200") -> Reply:
    if reply.outcome != outcome:
        raise RuntimeError(f"expected {outcome}, saw {reply.outcome}: {reply.body[:300]!r}")
    return reply


class Services(ThreadingHTTPServer):
    """Mocks of DeviceCheck, of Google's revocation list and of a caller's key server. Each is down until it is given
    an answer."""

    def __init__(self) -> None:
        self.answers: dict[str, object] = {}
        self.posted: list[Any] = []
        services = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = json.dumps(services.answers.get(self.path)).encode()
                self.send_response(200 if self.path in services.answers else 503)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self) -> None:
                services.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.do_GET()

            def log_message(self, *_: object) -> None:
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def take_marks(self) -> None:
        self.answers["/v1/update_two_bits"] = {}


def admin(gateway: Gateway, target: str, method: str = "GET", body: dict[str, object] | None = None) -> Any:
    request = Request(method, target, {"Content-Type": "application/json"}, json.dumps(body).encode() if body else b"")
    return expect(request.send(gateway.admin)).json


def export(binary: str, policy: Path) -> str:
    return run(binary, "installs", "export", "--policy", policy)


def story(gateway: Gateway, install: str) -> Any:
    return admin(gateway, "/api/installs/" + install)


def settings(stack: Stack, services: Services, refreshes_receipts: bool = False) -> dict[str, Any]:
    """Top-level policy keys, for `Stack.gateway`."""
    policy = yaml.safe_load((stack.simulation / "policy.yaml").read_text())
    shop, vendors = policy["apps"]["shop"], policy["vendors"]
    apple_key = {"team_id": "SIMULATED1", "key_id": "SIMKEY0001", "key": "AuthKey.p8"}
    shop["apple"] |= {"counter_window": 8, "device_check": apple_key | {"bit": 0}}
    if refreshes_receipts:
        shop["apple"]["fraud_metric"] = apple_key
    shop["android"]["device_recall"] = {"bit": "first"}
    shop["web"] = {"origins": [SITE], "turnstile": {"secret": "simulated-turnstile-secret"}}
    shop["debug"][0]["sha256"] = hashlib.sha256(CREDENTIAL.encode()).hexdigest()
    vendors["apple"]["device_check_url"] = services.url
    vendors["turnstile"] = {"verify_url": f"http://127.0.0.1:{stack.vendors}/siteverify"}
    return {
        "apps": policy["apps"],
        "vendors": vendors,
        "callers": {"partner": {"jwt": {"jwks_url": services.url + "/jwks", "issuer": SITE, "audience": "api"}}},
        "session": policy["session"] | {"sealed_methods": ["GET", "POST"]},
        "routes": ROUTES,
        "retention": {"installs": RETENTION, "history": RETENTION},
        "drain": {"delay": "1ms"},
        "workers": 1,
    }


def phone(name: str) -> Phone:
    return Phone(ORIGIN, derived_key(name))


def obtain_web_token(stack: Stack, gateway: Gateway, browser: Phone) -> Reply:
    """Enrols, or renews an install that has an id, with the mock Turnstile's evidence."""
    purpose = "session" if browser.install_id else "enroll"
    challenge = expect(browser.challenge(gateway.port, purpose)).json["challenge"]
    binding = f"{purpose}.{challenge}.{jwk.JWK.from_pyca(browser.key).thumbprint()}"
    widget = f"/turnstile/token?hostname={SITE.removeprefix('https://')}&cdata={digest(binding.encode())}"
    body = {"install_id": browser.install_id} if browser.install_id else {"platform": "web"}
    body["captcha_token"] = Request("GET", widget).send(stack.vendors).body.decode()
    headers = {"DPoP": browser.proof("POST", f"/attest/v1/{purpose}", nonce=challenge), "Origin": SITE}
    reply = Request("POST", f"/attest/v1/{purpose}", headers, json.dumps(body).encode()).send(gateway.port)
    if reply.status == 200:
        browser.install_id, browser.token = reply.json["install_id"], reply.json["access_token"]
    return reply


def partner_call() -> Request:
    claims = {"iss": SITE, "aud": "api", "sub": "partner", "exp": int(time.time()) + 600}
    token = jwt.encode(claims, derived_key("partner"), "ES256")
    return Request("GET", "/partner/a", {"Authorization": "Bearer " + token})


def device_token(name: str) -> str:
    return base64.b64encode(f"the device of {name}".encode()).decode()


def simulated_phone(stack: Stack, gateway: Gateway, device: str, simulation: Path | None = None) -> str:
    """Enrols a phone of `attestgate simulate`, renews with evidence and calls. Gives its install."""
    # Its proofs name the address that it calls.
    change_policy(gateway, public_url=gateway.url)
    answer = run(
        stack.binary, "simulate", "phone", simulation or stack.simulation, "--url", gateway.url, "--device", device
    )
    accept_origin(gateway)
    return str(re.findall(r'"x-attest-install": ?"([^"]+)"', answer)[0])


def accept_origin(gateway: Gateway) -> None:
    """Lets proofs name ORIGIN, which is the same for every gateway."""
    change_policy(gateway, public_url=ORIGIN)


def change_policy(gateway: Gateway, **changes: Any) -> None:
    gateway.policy.write_text(yaml.safe_dump(yaml.safe_load(gateway.policy.read_text()) | changes))
    gateway.reload()


def populate(stack: Stack, gateway: Gateway, services: Services) -> dict[str, Any]:
    """Needs the sample API and `refreshes_receipts`. Gives the ids and the secret that later requests need."""
    accept_origin(gateway)
    installs = {device: simulated_phone(stack, gateway, device) for device in ("apple", "android", "classic", "rooted")}
    wait_for("the fraud metric", lambda: "fraud_metric" in story(gateway, installs["apple"])["facts"])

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
    installs |= add_support_cases(stack, gateway) | add_marks(stack, gateway, services)

    key = ECAlgorithm.to_jwk(derived_key("partner").public_key(), as_dict=True)
    services.answers["/jwks"] = {"keys": [key]}
    wait_for("the partner's keys", lambda: partner_call().send(gateway.port).status == 200, pause=1)
    installs["revoked_chain"] = add_revoked_chain(stack, gateway, services)
    return {"installs": installs, "grant": upload.headers["X-Attest-Grant"]}


def add_support_cases(stack: Stack, gateway: Gateway) -> dict[str, str]:
    """Bans, an exception, a browser with a step-up, an erased user, and refusals."""
    phones = {name: phone(name) for name in ("banned", "unbanned", "unrevoked", "excepted")}
    for name, each in phones.items():
        expect(each.obtain_token(gateway.port, CREDENTIAL))
        expect(each.step_up("user-" + name, 3600).send(gateway.port))
    expect(phones["excepted"].sign("GET", "/strong/a").send(gateway.port), "tier_insufficient")
    expect(Request("GET", "/items").send(gateway.port), "credentials_missing")
    for target in [
        "users/user-banned/ban",
        "users/user-unbanned/ban",
        "users/user-unbanned/unban",
        f"installs/{phones['unrevoked'].install_id}/revoke",
        f"installs/{phones['unrevoked'].install_id}/unrevoke",
    ]:
        admin(gateway, "/api/" + target, "POST", {"reason": "a reason to " + target.split("/")[-1]})
    exception: dict[str, object] = {"tier": "standard", "for": "30d", "reason": "a trusted user"}
    admin(gateway, f"/api/installs/{phones['excepted'].install_id}/allow", "POST", exception)

    browser = phones["web"] = phone("web")
    expect(obtain_web_token(stack, gateway, browser))
    expect(browser.step_up(ERASED_USER, 3600).send(gateway.port))
    admin(gateway, "/api/users/" + ERASED_USER, "DELETE")
    expect(browser.step_up("user-web", 3600).send(gateway.port))
    return {name: each.install_id for name, each in phones.items()}


def add_marks(stack: Stack, gateway: Gateway, services: Services) -> dict[str, str]:
    """One mark that Apple has taken, and one that waits in the queue while Apple is down."""
    installs = {name: simulated_phone(stack, gateway, "apple") for name in ("marked", "marking")}
    # `simulate phone` sends no device token, so the tokens come in by import.
    for name, install in installs.items():
        device = {"app": "shop", "platform": "apple", "token": device_token(name), "seen": int(time.time() * 1000)}
        row = json.dumps({"format": 1, "key_id": install, "device": device})
        run(stack.binary, "installs", "import", "-", "--policy", gateway.policy, input=row + "\n")
    services.take_marks()
    admin(gateway, f"/api/installs/{installs['marked']}/revoke", "POST", {"device": True})
    wait_for("the mark", lambda: story(gateway, installs["marked"])["device_mark"] == "marked")
    services.answers.clear()
    admin(gateway, f"/api/installs/{installs['marking']}/revoke", "POST", {"device": True})
    wait_for("a failed mark", lambda: services.posted[-1]["device_token"] == device_token("marking"))
    return installs


def add_revoked_chain(stack: Stack, gateway: Gateway, services: Services) -> str:
    """Enrols an Android, and restarts the gateway with a mock of Google's list that names its chain and no other."""
    # Simulated Androids share their batch certificate, so this one is given the simulation's other one.
    other = shutil.copytree(stack.simulation, stack.path / "other-batch", ignore=shutil.ignore_patterns("*.db*"))
    shutil.copy(other / "strongbox.key", other / "tee.key")
    install = simulated_phone(stack, gateway, "android", other)
    rows = map(json.loads, export(stack.binary, gateway.policy).splitlines())
    chains = {row["key_id"]: set(row["install"].get("s", [])) for row in rows if "install" in row}
    own = chains.pop(install).difference(*chains.values())
    services.answers["/status"] = {"entries": {serial: {"status": "REVOKED"} for serial in own}}
    policy = yaml.safe_load(gateway.policy.read_text())
    policy["vendors"]["google"]["status_url"] = services.url + "/status"
    gateway.stop()
    gateway.policy.write_text(yaml.safe_dump(policy))
    gateway.process.start()
    wait_for("the revoked chain", lambda: story(gateway, install)["chain_revoked"])
    return install
