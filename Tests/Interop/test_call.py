"""`attestgate call` and its signing proxy, against a gateway that enforces every route."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import requests
import yaml
from websockets.sync.client import connect
from websockets.sync.server import serve

from harness.processes import BINARY, Workspace, free_port, run, wait_for
from harness.stack import Gateway

SHOP = Path(__file__).parent / "shop"
ROUTES = [
    {"path": "/payments", "proof": "attested"},
    {"path": "/watched", "proof": "attested", "mode": "observe"},
    {"path": "/uploads/**", "proof": "dpop"},
    {"path": "/vault", "tier": "strong"},
    {"path": "/**"},
]


class Staging:
    def __init__(self, workspace, api=None, tls=False, **changes):
        self.workspace, port, admin = workspace, free_port(), free_port()
        if not api:
            api = free_port()
            workspace.start(sys.executable, SHOP / "api.py", api, port=api)
        made = json.loads(run(BINARY, "debug-credential", "ci", "--tier", "standard", "--json"))
        self.credential = made.pop("credential")
        self.policy = {
            "listen": f"127.0.0.1:{port}",
            "admin": f"127.0.0.1:{admin}",
            "upstreams": {"api": f"http://127.0.0.1:{api}"},
            "apps": {"shop": {"debug": [made]}},
            "routes": ROUTES,
        } | changes
        self.trust = []
        if tls:
            certificate, key = workspace.certificate("staging")
            self.policy["tls"] = {"certificate": str(certificate), "key": str(key)}
            self.trust = ["--cacert", certificate]
        self.url = f"http{'s' * tls}://127.0.0.1:{port}"
        self.env = {"ATTESTGATE_DEBUG_CREDENTIAL": self.credential, "XDG_STATE_HOME": str(workspace.path / "a/state")}
        self.file = self.save()
        self.gateway = Gateway(
            workspace.start(BINARY, "serve", "--policy", self.file, port=port), port, admin, self.file
        )

    def save(self):
        return self.workspace.write("staging.yaml", yaml.safe_dump(self.policy))

    def command(self, *words, stdin=b"", **env):
        words = [BINARY, *map(str, words)]
        done = subprocess.run(words, input=stdin, capture_output=True, env=os.environ | self.env | env, timeout=60)
        assert self.credential.encode() not in done.stdout + done.stderr
        return done

    def call(self, path, *options, **more):
        return self.command("call", self.url + path, *self.trust, *options, **more)

    def seen(self, path, *options, **more):
        done = self.call(path, *options, **more)
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout)

    def proxy(self):
        port = free_port()
        listen = ["--listen", f"127.0.0.1:{port}"]
        self.signer = self.workspace.start(BINARY, "call", self.url, *self.trust, *listen, port=port, env=self.env)
        return f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def staging():
    with Workspace() as workspace:
        yield Staging(workspace, tls=True)


@pytest.fixture(scope="module")
def proxy(staging):
    return staging.proxy()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_a_suite_that_knows_nothing_of_the_gateway_passes_through_the_proxy(staging, proxy):
    assert requests.get(staging.url + "/items", verify=staging.trust[1]).status_code == 403
    environment = {"API_URL": proxy, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    pytest_alone = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", os.devnull, "--noconftest"]
    assert "16 passed" in run(*pytest_alone, SHOP / "suite.py", env=environment)
    assert staging.credential not in staging.signer.output


def test_call_reads_what_a_curl_user_types(staging, tmp_path):
    seen = staging.seen(
        "/a b?q=é#top", "-H", "Authorization: Bearer ann", "-HX-One: 1", "-H", "Accept:", "-H", "DPoP: own"
    )
    assert (seen["method"], seen["path"]) == ("GET", "/a%20b?q=%C3%A9")
    wanted = {"authorization": "Bearer ann", "x-one": "1", "dpop": "own", "x-attest-proof": "signed"}
    wanted |= {"x-attest-tier": "standard", "x-attest-platform": "debug", "accept": None}
    assert {name: seen["headers"].get(name) for name in wanted} == wanted

    form = "application/x-www-form-urlencoded"
    for options, method, body, kind in [
        (["-d", "a=1", "-db=2"], "POST", b"a=1&b=2", form),
        (["-sXPUT", "-d", '{"a": 1}'], "PUT", b'{"a": 1}', "application/json"),
        (["--data-raw", "@x", "-H", "content-type: text/plain"], "POST", b"@x", "text/plain"),
        (["-d", ""], "POST", b"", form),
        (["-X", "delete"], "DELETE", b"", None),
    ]:
        seen = staging.seen("/items", *options)
        assert (seen["method"], seen["sha256"], seen["headers"].get("content-type")) == (method, sha256(body), kind)

    data = bytes(range(256)) * 400
    (tmp_path / "data").write_bytes(data)
    assert staging.call("/echo", "-d", f"@{tmp_path}/data").stdout == data
    head, body = staging.call("/echo", "-id", "@-", stdin=data).stdout.split(b"\r\n\r\n", 1)
    assert head.startswith(b"HTTP/1.1 200\r\n") and body == data
    (tmp_path / "headers").write_bytes("Authorization: Bearer ann\r\n\r\n".encode("utf-16"))
    assert staging.seen("/payments", "-H", f"@{tmp_path}/headers")["headers"]["x-attest-proof"] == "attested"
    assert staging.seen("/watched", "--attested")["headers"]["x-attest-status"] == "verified"
    assert staging.seen("/a", "-H", "Host: api.example.com")["headers"]["host"] == "api.example.com"


def test_the_exit_status_says_who_refused(staging):
    assert staging.call("/payments").returncode == 0
    for done, status, words in [
        (staging.call("/vault"), 1, "tier_insufficient: This device or build is not trusted enough.\nThe credential"),
        (staging.call("/a", ATTESTGATE_DEBUG_CREDENTIAL="agd_other"), 1, "is not under `debug`"),
        (staging.call("/a", "-d", "@-", stdin=bytes(2 << 20)), 1, "body_too_large"),
        (staging.call("/a", ATTESTGATE_DEBUG_CREDENTIAL=""), 2, "set ATTESTGATE_DEBUG_CREDENTIAL"),
        (staging.call("/a", "-d", "@absent"), 2, "cannot read absent"),
        (staging.call("/a", "-H", "A: b\r\nC: d"), 2, "on one line"),
        (staging.call("/a", "-k"), 2, "unknown option -k"),
        (staging.call("/a", staging.credential), 2, "unexpected"),
        (staging.command("call", staging.credential), 2, "URL must be"),
        (staging.call("", "--listen", "0.0.0.0:0"), 2, "a loopback address"),
        (staging.call("/v1", "--listen", "0"), 2, "has no path"),
        (staging.command("call", staging.url), 3, "--cacert"),
        (staging.command("call", f"127.0.0.1:{free_port()}"), 3, "cannot connect"),
        (staging.command("call", staging.policy["upstreams"]["api"]), 3, "it is no gateway"),
    ]:
        assert (done.returncode, words in done.stderr.decode()) == (status, True), done


def test_simulate_phone_takes_a_debug_credential_and_signs_a_login(staging, tmp_path):
    (tmp_path / "debug-credential").write_text(staging.credential + "\r\n")
    phone = ["simulate", "phone", tmp_path, "--device", "debug", "--url", staging.url, *staging.trust]
    payment = ["--path", "/payments", "--proof", "attested", "--header", "Authorization: Bearer ann"]
    assert staging.command(*phone, *payment, ATTESTGATE_DEBUG_CREDENTIAL="").stdout.startswith(b"200 ")


def test_the_api_sees_its_own_site_as_the_origin(proxy):
    seen = requests.post(proxy + "/items", headers={"Origin": proxy, "Sec-Fetch-Site": "same-origin"}).json()["headers"]
    assert seen["origin"] == "https://" + seen["host"]


def test_a_body_too_long_to_hold_is_streamed(proxy):
    piece = os.urandom(1 << 20)
    assert requests.put(proxy + "/uploads/a", data=iter([piece] * 66)).json()["sha256"] == sha256(piece * 66)


def test_a_websocket_passes(workspace):
    port = free_port()
    with serve(lambda socket: socket.send(socket.recv() * 2), "127.0.0.1", port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with connect(Staging(workspace, api=port).proxy().replace("http", "ws") + "/chat") as socket:
            socket.send("a")
            assert socket.recv(10) == "aa"


def test_calls_share_one_install_and_one_token(workspace):
    staging = Staging(workspace, limits={"per_address": "3/h", "enrollments": "3/h"})
    assert len({staging.seen("/a")["headers"]["x-attest-install"] for _ in range(6)}) == 1
    (kept,) = workspace.path.glob("a/state/attestgate/*")
    assert kept.stat().st_mode & 0o077 == 0 and staging.credential not in kept.read_text()
    kept.write_text("{")
    assert staging.seen("/a")["path"] == "/a"


def test_the_proxy_outlasts_what_happens_to_a_gateway(workspace):
    staging = Staging(workspace, limits={"max_signed_body": "64KiB"})
    proxy = staging.proxy()

    def header(name):
        return requests.post(proxy + "/a", data=b"x").json().get("headers", {}).get("x-attest-" + name)

    assert requests.put(proxy + "/uploads/a", data=bytes(100_000)).status_code == 200
    assert requests.put(proxy + "/a", data=bytes(100_000)).headers["X-Attest-Error"] == "body_too_large"
    install = header("install")
    run(BINARY, "installs", "revoke", "--policy", staging.file, "--", install)
    wait_for("the revocation", lambda: header("install") is None)
    assert header("install") is None and f"installs unrevoke {install}" in staging.signer.output
    run(BINARY, "installs", "unrevoke", "--policy", staging.file, "--", install)
    wait_for("its end", lambda: header("install") == install)

    staging.gateway.process.kill()
    assert requests.get(proxy + "/a").status_code == 502
    for file in workspace.path.glob("attestgate.db*"):
        file.unlink()
    staging.policy["apps"]["shop"]["debug"][0]["tier"] = "strong"
    staging.save()
    staging.gateway.process.start()
    assert header("tier") == "strong" and header("install") != install
