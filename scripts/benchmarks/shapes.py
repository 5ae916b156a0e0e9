"""Requests of other shapes than a small GET: new connections, large bodies, GraphQL, and a policy's heavier features."""

import json
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.processes import Process, free_port, run

from .rig import ALONE, BESIDE, INSTALLS, PUBLIC_URL, WARM_UP, Rig, Steps, behind_fillers, cost

MEGABYTE = 1_000_000
WORDS = "id name title price currency amount createdAt status owner address city quantity image url description".split()


def posting(rig: Rig, name: str, bodies: list[str]) -> Path:
    """A wrk script that posts each body in turn."""
    listed = rig.write(name + ".txt", "\n".join(bodies))
    return rig.write(
        name + ".lua",
        f"""local all, n = {{}}, 0
        function init()
          for body in io.lines("{listed}") do
            all[#all + 1] = wrk.format("POST", nil, {{["Content-Type"] = "application/json"}}, body)
          end
        end
        function request() n = n % #all + 1; return all[n] end""",
    )


def sha256_of_a_megabyte() -> float:
    text = run(*ALONE, "openssl", "speed", "-seconds", 1, "-bytes", MEGABYTE, "sha256")
    return MEGABYTE * 1e3 / float(re.findall(r"sha256 +([\d.]+)k", text)[0])


def transfers(rig: Rig) -> Steps:
    """nginx streams, with buffers of the gateway's size. Its upstream reads each upload before it answers."""
    upstream, large = free_port(), rig.write("megabyte", "a" * MEGABYTE)
    locations = f"""location / {{ return 200 ok; }} location = /public/large {{ alias {large}; sendfile on; }}"""
    rig.nginx(f"server {{ listen 127.0.0.1:{upstream}; {locations} }}", upstream, BESIDE)
    reader = rig.body_reader()
    streaming = """client_max_body_size 0; proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 64k;
        proxy_buffers 4 64k; client_body_buffer_size 64k;"""
    downloads, uploads = rig.realistic(upstream=upstream), rig.realistic(upstream=reader)
    peer_downloads, peer_uploads = rig.proxy(upstream, settings=streaming), rig.proxy(reader, settings=streaming)
    closing = rig.write("closing.lua", 'wrk.headers["Connection"] = "close"')
    upload = posting(rig, "upload", ["a" * MEGABYTE])

    def step(process: Process, port: int | None, path: str, script: Path | None, count: int) -> Callable[[], float]:
        return lambda: cost(process, lambda _: rig.wrk(port, path, script, connections=count))

    steps: Steps = {}
    for name, gateway, peer, path, script, count in [
        ("new_connection", downloads, peer_downloads, "/public/a", closing, 64),
        ("large_reply", downloads, peer_downloads, "/public/large", None, 8),
        ("large_upload", uploads, peer_uploads, "/public/a", upload, 8),
    ]:
        steps["nginx_" + name] = step(peer, peer.port, path, script, count)
        steps[name] = step(gateway.process, gateway.port, path, script, count)
    steps["nginx_upload_and_sha256"] = lambda: steps["nginx_large_upload"]() + sha256_of_a_megabyte()
    steps["signed_upload"] = lambda: rig.load_cost(
        uploads, "signed", body_size=MEGABYTE, connections=8, installs=8, warm_up=WARM_UP
    )
    return steps


def document(chance: random.Random, size: int) -> str:
    """As a client's generator prints one, with arguments, aliases and fragments."""

    def selections(depth: int) -> str:
        lines = []
        for word in chance.sample(WORDS, 5):
            if depth < 4 and chance.random() < 0.25:
                lines.append(f'{word}Of: {word}(first: {chance.randrange(99)}, after: $cursor, sort: "NEW") ')
                lines[-1] += selections(depth + 1)
            else:
                lines.append(word)
        return "{\n" + "".join("  " * depth + line + "\n" for line in [*lines, "__typename"]) + "  " * (depth - 1) + "}"

    fragments: list[str] = []
    while sum(map(len, fragments)) < size:
        fragments.append(f"fragment Part{len(fragments)} on Order {selections(1)}\n")
    spreads = "".join(f"    ...Part{number}\n" for number in range(len(fragments)))
    return f"query Orders($cursor: String) {{\n  orders {{\n{spreads}  }}\n}}\n" + "".join(fragments)


def variables(chance: random.Random, size: int) -> dict[str, object]:
    def item() -> dict[str, object]:
        note = " ".join(chance.choices([*WORDS, "café", '"new"'], k=6))
        place = {"lat": round(chance.uniform(-90, 90), 5), "lon": round(chance.uniform(-90, 90), 5)}
        return {
            "id": chance.randbytes(12).hex(),
            "quantity": chance.randrange(99),
            "gift": False,
            "note": note,
            "at": place,
        }

    return {"input": {"items": [item() for _ in range(size // len(json.dumps(item())))]}}


def graphql(rig: Rig) -> Steps:
    """Each of 50 documents differs, and no rule applies to any."""
    rules = [{"fields": ["mutation.transfer"], "proof": "attested"}]
    routes: list[dict[str, Any]] = [
        {"path": "/graphql", "proof": "none", "graphql": {"rules": rules}},
        {"path": "/plain", "proof": "none"},
    ]
    gateway = rig.realistic(upstream=rig.body_reader(), routes=behind_fillers(routes))
    chance = random.Random(1)
    mutation = "mutation Save($input: Order!) { save(input: $input) { id } }"
    requests: dict[str, list[object]] = {
        "document": [{"query": document(chance, 10_000), "variables": {"cursor": "a"}} for _ in range(50)],
        "variables": [{"query": mutation, "variables": variables(chance, 100_000)} for _ in range(50)],
    }

    def step(path: str, script: Path) -> Callable[[], float]:
        return lambda: cost(gateway.process, lambda _: rig.wrk(gateway.port, path, script))

    steps: Steps = {}
    for name, bodies in requests.items():
        script = posting(rig, name, [json.dumps(body, ensure_ascii=False) for body in bodies])
        steps |= {f"graphql_{name}": step("/graphql", script), f"plain_{name}": step("/plain", script)}
    return steps


def rates_and_users(rig: Rig) -> Steps:
    """Both rate limits on SQLite, with an API that names each install's user in every reply."""
    upstream = free_port()
    reply = "add_header X-Attest-User $http_x_attest_install; return 200 ok;"
    rig.nginx(f"server {{ listen 127.0.0.1:{upstream}; {reply} }}", upstream, BESIDE)
    route = {"path": "/**", "proof": "token", "tier": "debug", "rate_limit": "9999/s", "user_rate_limit": "9999/s"}
    gateway = rig.realistic(upstream=upstream, store="sqlite:rates.db", routes=behind_fillers([route]))
    tokens = rig.rotating("users", [rig.phone(gateway.port, PUBLIC_URL).token for _ in range(INSTALLS)])
    # A user's first reply is recorded, and the row is of the later ones.
    rig.wrk(gateway.port, "/a", tokens)
    return {"rates_and_user_on_sqlite": lambda: cost(gateway.process, lambda _: rig.wrk(gateway.port, "/a", tokens))}


def answers(rig: Rig) -> Steps:
    """What the gateway answers itself: another proxy's question about a token, a challenge and the key set."""
    port = free_port()
    gateway = rig.realistic(forward_auth={"listen": f"127.0.0.1:{port}", "dialect": "nginx"})
    described = {"X-Original-Method": "GET", "X-Original-URI": "/token/a", "X-Forwarded-Host": "api.example.com"}
    tokens = [rig.phone(gateway.port, PUBLIC_URL).token for _ in range(INSTALLS)]
    questions = rig.rotating("questions", tokens, beside=described)
    challenges = posting(rig, "challenges", ['{"purpose":"session"}'])

    def step(port: int, path: str, script: Path | None = None) -> Callable[[], float]:
        return lambda: cost(gateway.process, lambda _: rig.wrk(port, path, script))

    return {
        "forward_auth": step(port, "/", questions),
        "challenge": step(gateway.port, "/attest/v1/challenge", challenges),
        "key_set": step(gateway.port, "/attest/v1/jwks.json"),
    }
