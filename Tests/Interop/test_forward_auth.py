"""The shipped configurations, each run by the proxy that it is for."""

import re

import pytest

from harness.phone import Request
from harness.processes import ROOT, free_port, wait_for

pytestmark = pytest.mark.slow

# A version that keeps a client's header where the gateway's answer has it empty.
FAULTY_CADDY = str(ROOT / ".tools/caddy/bin/caddy")

ROUTES = [
    {"path": "/public/**", "proof": "none"},
    {"path": "/dpop/**", "proof": "dpop", "tier": "debug"},
    {"path": "/limited", "proof": "dpop", "tier": "debug", "rate_limit": "1/h"},
    {"path": "/signed", "tier": "debug"},
    {"path": "/uploads/**", "proof": "dpop", "tier": "debug"},
]


@pytest.mark.parametrize(
    "dialect, program, file",
    [
        ("nginx", "nginx", "nginx.conf"),
        ("caddy", "caddy", "Caddyfile"),
        ("caddy", FAULTY_CADDY, "Caddyfile"),
        ("traefik", "traefik", "traefik.yaml"),
    ],
)
def test_a_proxy_with_its_shipped_configuration(stack, need, dialect, program, file):
    need(program)
    api, front, decisions = stack.sample_api(), free_port(), free_port()
    listener = {"listen": f"127.0.0.1:{decisions}", "dialect": dialect, "body": dialect == "traefik"}
    bodiless = free_port()
    listeners = [listener, {"listen": f"127.0.0.1:{bodiless}", "dialect": dialect}]
    gateway = stack.gateway(api, forward_auth=listeners, routes=ROUTES, trusted_proxies=["127.0.0.1"])
    ports = {"8000": front, "8080": gateway.port, "8081": decisions, "8082": bodiless, "9000": api}
    text = re.sub(
        r"(?<=:)(8000|808[012]|9000)\b", lambda m: str(ports[m[0]]), (ROOT / "deploy/forward-auth" / file).read_text()
    )
    if dialect == "nginx":
        stack.nginx(text, front)
    elif dialect == "caddy":
        home = {"XDG_DATA_HOME": str(stack.path), "XDG_CONFIG_HOME": str(stack.path)}
        stack.start(program, "run", "--config", stack.write(file, text), port=front, env=home)
    else:
        flags = [f"--entryPoints.web.address=127.0.0.1:{front}", "--global.checkNewVersion=false"]
        stack.start("traefik", *flags, f"--providers.file.filename={stack.write(file, text)}", port=front)
    wait_for("the routes", lambda: Request("GET", "/public/a").send(front).status == 200)
    phone = stack.phone(front)

    spoofed = {
        "X-Attest-Tier": "strong",
        "X-Attest-Step-Up-User": "root",
        "X-Original-URI": "/public/a",
        "X-Forwarded-Uri": "/public/a",
    }
    request = phone.sign("POST", "/dpop/a%20b?c=d", b"\xff\x00")
    request.headers |= spoofed | {"X-Sample-User": "ann", "X-Sample-Cache": "public"}
    reply = request.send(front)
    seen = reply.json["headers"]
    assert (seen["x-attest-tier"], seen["x-attest-install"], reply.json["body_length"]) == (
        "debug",
        phone.install_id,
        2,
    )
    assert not seen.get("x-attest-step-up-user") and "X-Attest-User" not in reply.headers
    assert "private" in ",".join(reply.headers.get_all("Cache-Control"))
    assert seen["x-attest-token"] not in ("", phone.token)
    assert len(seen["x-attest-request-id"]) == 15
    reply = Request("GET", "/public/a", spoofed).send(front)
    assert dialect == "traefik" or "Cache-Control" not in reply.headers
    seen = reply.json["headers"]
    assert seen["x-attest-status"] == "public" and not seen.get("x-attest-tier")

    upload = phone.sign("PUT", "/uploads/a", b"x" * (1 << 20 if dialect == "nginx" else 2 << 20), covers_body=False)
    assert upload.send(front).json["body_length"] == len(upload.body)
    reply = Request("GET", "/public/a", {"X-Original-URL": "/signed"}).send(front)
    assert reply.status == 400 or "x-original-url" not in reply.json["headers"]

    changed = phone.sign("POST", "/signed", b"1")
    changed.body = b"2"
    assert phone.sign("GET", "/limited").send(front).status == 200
    refusals = [
        (request, 403, "proof_replayed"),
        (Request("GET", "/dpop/a.html", spoofed), 403, "credentials_missing"),
        (Request("GET", "/other"), 404, "no_route"),
        (Request("GET", "/DPoP/a"), 400, "path_ambiguous"),
        (changed, 403, "request_mismatch" if dialect == "traefik" else "body_unavailable"),
        (phone.sign("GET", "/limited"), 429, "rate_limited"),
    ]
    for refused, status, code in refusals:
        reply = refused.send(front)
        assert (reply.status, reply.outcome, reply.json["code"]) == (status, code, code)
        assert reply.headers["Content-Type"] == "application/problem+json" and reply.headers["X-Request-Id"]
    assert int(reply.headers["Retry-After"]) > 3000
    assert phone.sign("POST", "/signed", b"1").send(front).outcome == (
        "200" if dialect == "traefik" else "body_unavailable"
    )
    reply = Request("GET", "/public/a", {"Connection": "X-Attest-Status"}).send(front)
    assert reply.status == 400 or reply.json["headers"]["x-attest-status"] == "public"
    gateway.process.kill()
    assert Request("GET", "/public/a").send(front).status >= 500
