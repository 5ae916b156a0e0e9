"""Real frameworks behind the gateway: however a request is spelled, a guarded handler runs only by the strict route."""

import contextlib
import gzip
import random
import sys

import pytest

from harness.phone import Request
from harness.processes import ROOT, free_port

pytestmark = pytest.mark.slow

APPS = ROOT / "Tests/Interop/frameworks"
ROUTES = [
    {"path": "/transfer", "methods": ["POST"], "tier": "debug"},
    {"path": "/items/*", "methods": ["DELETE"], "tier": "debug"},
    {"path": "/graphql", "tier": "debug", "graphql": {"rules": [{"fields": ["mutation.*"], "proof": "signed"}]}},
    {"path": "/**", "proof": "none"},
]
ENDINGS = ["", "", "", "/", "//", ".json", ".json/", ".a.b", ".", "%2Ejson", "/x", "/.json", ";a", "%20", "%0A", "%2F"]
NAMES = ["_method", "_method", "%5Fmethod", "[_method]", "_method]", "_method[]", "+_method", "_METHOD", "_me%74hod"]
FORM = "application/x-www-form-urlencoded"


def spelled_path(path, chance):
    for _ in range(chance.choice([0, 0, 1, 2])):
        at = chance.choice([index for index, letter in enumerate(path) if letter.isalpha() or letter == "/"])
        old = path[at]
        new = chance.choice(["//", "/./", "/x/../"] if old == "/" else [old.upper(), f"%{ord(old):02x}"])
        path = path[:at] + new + path[at + 1 :]
    return path + chance.choice(ENDINGS)


def part(chance, method):
    head = chance.choice(
        [
            'Content-Disposition: form-data; name="_method"',
            "content-disposition: form-data;\r\n name=_method",
            'Content-Disposition: form-data; name="_me\\thod"',
            'Content-Disposition: form-data; name="[_method]"',
            "Content-ID: _method",
        ]
    )
    return f"--b\r\n{head}\r\n\r\n{method}\r\n"


def spelled_request(method, path, chance):
    """The request itself, or a POST that names the method in one of the ways that some framework obeys."""
    method = chance.choice([method, method.lower(), method.title()])
    padding = chance.choice(["", "", "", "x" * 200_000])
    field = f"{chance.choice(NAMES)}={method}"
    form = chance.choice([field, f"a={padding}&{field}", f"{field}&a={padding}", f"a=1;{field}", f"a=1& {field}"])
    json = f'{{"a": "{padding}", "{chance.choice(["_method", chr(92) + "u005fmethod"])}": "{method}"}}'
    file = f'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n{padding}\r\n'
    multipart = "multipart/" + chance.choice(["form-data", "mixed", "related"]) + "; boundary=b"
    return chance.choice(
        [
            Request(method.upper(), path),
            Request("POST", f"{path}?{field}"),
            Request("POST", path, {chance.choice(["X-HTTP-Method-Override", "X_HTTP_Method_Override"]): method}),
            Request("POST", path, {}, form.encode()),
            Request("POST", path, {"Content-Type": chance.choice([FORM, FORM.upper(), FORM + ",a"])}, form.encode()),
            Request("POST", path, {"Content-Type": "text/plain", "Connection": "Content-Type"}, form.encode()),
            Request("POST", path, {"Content-Type": FORM, "Content-Encoding": "gzip"}, gzip.compress(form.encode())),
            Request("POST", path, {"Content-Type": "application/json"}, json.encode()),
            Request("POST", path, {"Content-Type": "application/json; charset=utf-16le"}, json.encode("utf-16le")),
            Request("POST", path, {"Content-Type": multipart}, f"{file}{part(chance, method)}--b--\r\n".encode()),
            Request("POST", path, {"Content-Type": "multipart/form-data"}, form.encode()),
        ]
    )


def ran_guarded(request, port):
    # A server may hang up on a body that it refuses.
    with contextlib.suppress(ConnectionError):
        return request.send(port).body == b"guarded"
    return False


@pytest.mark.parametrize("framework", ["rails", "express", "django"])
def test_a_guarded_handler_runs_only_by_the_strict_route(stack, need, framework):
    port = free_port()
    command = {
        "rails": lambda: [need("puma"), "-e", "production", "-b", f"tcp://127.0.0.1:{port}", APPS / "rails.ru"],
        "express": lambda: [need("node"), APPS / "express.mjs", port],
        "django": lambda: [sys.executable, APPS / "django_app.py", port],
    }[framework]()
    stack.start(*command, port=port, env={"NODE_PATH": "/usr/share/nodejs"})
    gateway = stack.gateway(port, routes=ROUTES)
    chance = random.Random(1)
    guarded = [("POST", "/transfer"), ("DELETE", "/items/7"), ("POST", "/graphql")]
    phone = stack.phone(gateway.port)
    assert all(ran_guarded(phone.sign(method, path), gateway.port) for method, path in guarded)
    assert Request("POST", "/items/7", {"Content-Type": FORM}, b"a=1").send(gateway.port).outcome in ("200", "404")

    requests = [
        spelled_request(method, spelled_path(path, chance), chance) for method, path in guarded for _ in range(500)
    ]
    effective = [request for request in requests if ran_guarded(request, port)]
    assert len(effective) > 200
    assert [(r.method, r.target, r.headers, r.body[-80:]) for r in effective if ran_guarded(r, gateway.port)] == []
