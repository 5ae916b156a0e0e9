"""CPU per request, alternating the gateway with each peer."""

import re
from collections.abc import Callable
from pathlib import Path

from harness.processes import Process, free_port, run

from . import scale
from .rig import ALONE, Figures, Rig, cost, summary
from .rows import CallerRows, GatewayRows, TracingRows, sealed_step

# Each figure, what it is divided by, and the ratios that it must and should stay under.
TARGETS = [
    ("none", "nginx", 1.1, 0.9),
    ("token", "nginx", 1.3, 1),
    ("sealed", "haproxy_jwt", 0.35, 0.25),
    ("signed", "haproxy_jwt", 1.1, 0.95),
    ("last_route", "first_route", 1.1, 1),
    ("signed_many_installs", "signed_few_installs", 1.15, 1.05),
    ("apple_enrolment", "p384_verification", 3, 2),
    ("none_tls_http2", "nginx_tls_http2", 1.2, 1),
    ("refusal", "none", 1, 0.6),
    ("none_traced", "none", 1.03, 1.01),
    ("api_key", "token", 1.15, 1),
    ("jwt", "token", 1.15, 1),
]


def start_nginx(rig: Rig, identity: tuple[Path, Path] | None) -> tuple[Process, int]:
    port = free_port()
    tls = (
        f"ssl http2; ssl_protocols TLSv1.3; ssl_certificate {identity[0]}; ssl_certificate_key {identity[1]}"
        if identity
        else ""
    )
    settings = f"""upstream api {{ server 127.0.0.1:{rig.upstream}; keepalive 128; keepalive_requests 100000000; }}
        server {{ listen 127.0.0.1:{port} {tls};
            location / {{ proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }} }}"""
    return rig.nginx(settings, port, ALONE), port


def start_haproxy(rig: Rig) -> tuple[Process, int]:
    port, key = (
        free_port(),
        rig.write("jwt.pem", run("openssl", "pkey", "-pubout", "-in", rig.simulation / "session.pem")),
    )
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
          http-request deny unless {{ req.hdr(x-attest-token),jwt_verify(ES256,"{key}") -m int 1 }}
          server one 127.0.0.1:{rig.upstream}\n"""
    return rig.start(*ALONE, "haproxy", "-db", "-f", rig.write("haproxy.cfg", settings), port=port), port


def p384_verification() -> float:
    text = run(*ALONE, "openssl", "speed", "-seconds", 1, "ecdsap384")
    return 1e6 / float(re.findall(r"nistp384\).* ([\d.]+)", text)[0])


def measure(rig: Rig, rounds: int, crowd: int, only: list[str] | None) -> Figures:
    """With `only`, just those rows and what they are compared with. Memory is measured with twice the `crowd`."""
    identity = rig.certificate("front")
    gateway = GatewayRows(rig, identity)
    rows = gateway.steps | CallerRows(rig).steps | TracingRows(rig).steps
    (nginx, nginx_port), (nginx_tls, nginx_tls_port) = start_nginx(rig, None), start_nginx(rig, identity)
    haproxy, haproxy_port = start_haproxy(rig)
    steps: dict[str, Callable[[], float]] = {
        "nginx": lambda: cost(nginx, lambda _: rig.wrk(nginx_port, "/public/a")),
        "none": rows["none"],
        "none_traced": rows["none_traced"],
        "token": rows["token"],
        "none_with_log": rows["none_with_log"],
        "refusal": rows["refusal"],
        "api_key": rows["api_key"],
        "jwt": rows["jwt"],
        "sealed": sealed_step(rig),
        "haproxy_jwt": lambda: cost(haproxy, lambda _: rig.wrk(haproxy_port, "/token/a", gateway.tokens)),
        "signed": rows["signed"],
        "signed_on_sqlite": rows["signed_on_sqlite"],
        "p384_verification": p384_verification,
        "apple_enrolment": rows["apple_enrolment"],
        "nginx_tls_http2": lambda: cost(nginx_tls, lambda _: rig.h2load(nginx_tls_port)),
        "none_tls_http2": rows["none_tls_http2"],
        **scale.route_steps(rig),
        **scale.install_steps(rig, crowd),
    }
    if only:
        if unknown := set(only) - set(steps) - {"memory"}:
            raise SystemExit(f"there is no row {unknown.pop()}; use memory, {', '.join(steps)}")
        wanted = set(only) | {peer for name, peer, _, _ in TARGETS if name in only}
        steps = {name: step for name, step in steps.items() if name in wanted}
    turns = [{name: step() for name, step in steps.items()} for _ in range(rounds)]
    ratios = {
        name: summary([turn[name] / turn[peer] for turn in turns]) | {"peer": peer, "must": must, "aim": aim}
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
