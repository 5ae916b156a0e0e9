"""CPU per request, alternating the gateway with each peer."""

import re
from collections.abc import Callable
from pathlib import Path

from harness.processes import free_port, run

from . import scale, shapes
from .rig import ALONE, Figures, Rig, Steps, cost, summary
from .rows import CallerRows, GatewayRows, TracingRows, sealed, without_signals

# Each figure, what it is divided by, and the ratios that it must and should stay under.
TARGETS = [
    ("none", "nginx", 1.05, 0.9),
    ("token", "nginx", 1.15, 1),
    ("signed", "haproxy_two_jwts", 0.5, 0.45),
    ("sealed", "haproxy_jwt", 0.28, 0.2),
    ("new_connection", "nginx_new_connection", 1.15, 1),
    ("large_reply", "nginx_large_reply", 1.15, 1),
    ("large_upload", "nginx_large_upload", 1.15, 1),
    ("signed_upload", "nginx_upload_and_sha256", 1.15, 1),
    ("graphql_document", "plain_document", 4, 2),
    ("graphql_variables", "plain_variables", 4, 2),
    ("rates_and_user_on_sqlite", "token", 3, 2),
    ("last_of_5000_hosts", "last_of_500_hosts", 1.5, 1),
    ("check_5000_hosts", "check_500_hosts", 12, 10),
    ("last_route", "first_route", 1.1, 1),
    ("signed_many_installs", "signed_few_installs", 1.15, 1.05),
    ("apple_enrolment", "p384_verification", 3, 2),
    ("none_tls_http2", "nginx_tls_http2", 1.2, 1),
    ("refusal", "none", 1, 0.6),
    ("forward_auth", "token", 1, 0.7),
    ("challenge", "token", 1.15, 1),
    ("key_set", "none", 1, 0.6),
    ("none_traced", "none", 1.03, 1.01),
    ("api_key", "token", 1.15, 1),
    ("jwt", "token", 1.15, 1),
    ("sealed", "sealed_without_signals", 1.03, 1.01),
]


def haproxy(rig: Rig, tokens: Path, verifications: int) -> Callable[[], float]:
    """Two stand for a token and a proof. It knows the key beforehand and keeps no proofs, which is in its favour."""
    port = free_port()
    key = rig.write("jwt.pem", run("openssl", "pkey", "-pubout", "-in", rig.simulation / "session.pem"))
    check = f"""http-request deny unless {{ req.hdr(x-attest-token),jwt_verify(ES256,"{key}") -m int 1 }}\n"""
    settings = f"""global
          nbthread 1
          maxconn 1000
        listen api
          mode http
          bind 127.0.0.1:{port}
          timeout connect 5s
          timeout client 30s
          timeout server 30s
          http-reuse always
          {check * verifications}
          server one 127.0.0.1:{rig.upstream}\n"""
    process = rig.start(*ALONE, "haproxy", "-db", "-f", rig.write(f"{port}.cfg", settings), port=port)
    return lambda: cost(process, lambda _: rig.wrk(port, "/token/a", tokens))


def p384_verification() -> float:
    text = run(*ALONE, "openssl", "speed", "-seconds", 1, "ecdsap384")
    return 1e6 / float(re.findall(r"nistp384\).* ([\d.]+)", text)[0])


def small_requests(rig: Rig) -> Steps:
    identity = rig.certificate("front")
    gateway = GatewayRows(rig, identity)
    tls = f"ssl_protocols TLSv1.3; ssl_certificate {identity[0]}; ssl_certificate_key {identity[1]};"
    nginx, nginx_tls = rig.proxy(rig.upstream), rig.proxy(rig.upstream, "ssl http2", tls)
    return gateway.steps | {
        "nginx": lambda: cost(nginx, lambda _: rig.wrk(nginx.port, "/public/a")),
        "nginx_tls_http2": lambda: cost(nginx_tls, lambda _: rig.h2load(nginx_tls.port)),
        "haproxy_jwt": haproxy(rig, gateway.tokens, 1),
        "haproxy_two_jwts": haproxy(rig, gateway.tokens, 2),
        "p384_verification": p384_verification,
    }


def chosen_steps(rig: Rig, crowd: int, only: list[str] | None) -> Steps:
    """In an order that keeps each row near its peer. Servers are started only until every row has one."""
    groups: list[Callable[[Rig], Steps]] = [small_requests, sealed, without_signals]
    groups += [shapes.transfers, shapes.graphql, shapes.rates_and_users, shapes.answers]
    groups += [scale.host_steps, scale.route_steps]
    groups += [lambda rig: CallerRows(rig).steps | TracingRows(rig).steps | scale.install_steps(rig, crowd)]
    wanted = set(only or []) - {"memory"} | {peer for name, peer, _, _ in TARGETS if name in (only or [])}
    steps: Steps = {}
    for group in groups:
        if not only or wanted - set(steps):
            steps |= group(rig)
    if unknown := wanted - set(steps):
        raise SystemExit(f"there is no row {unknown.pop()}; use memory, {', '.join(steps)}")
    order = [name for target in TARGETS for name in (target[1], target[0])] + list(steps)
    return {name: steps[name] for name in order if name in wanted or not only}


def measure(rig: Rig, rounds: int, crowd: int, only: list[str] | None) -> Figures:
    """With `only`, just those rows and what they are compared with. Memory is measured with twice the `crowd`."""
    steps = chosen_steps(rig, crowd, only)
    turns = [{name: step() for name, step in steps.items()} for _ in range(rounds)]
    ratios = {
        f"{name} / {peer}": summary([turn[name] / turn[peer] for turn in turns]) | {"must": must, "aim": aim}
        for name, peer, must, aim in TARGETS
        if name in steps and peer in steps
    }
    figures = {"cpu_us": {name: summary([turn[name] for turn in turns]) for name in steps}, "ratios": ratios}
    extras: Figures = {}
    if "none" in steps and "none_with_log" in steps:
        extras["access_log_us"] = summary([turn["none_with_log"] - turn["none"] for turn in turns])
    if not only or "memory" in only:
        extras["memory"] = scale.memory(rig, 2 * crowd)
    return figures | extras
