"""The React Native and Flutter packages, with the Kotlin bridge and a simulated phone behind them."""

import email.policy
import json
from urllib.parse import unquote

import pytest
from client_rig import Api

from harness.processes import ROOT, free_port, run, wait_for

CLIENTS = ROOT / "clients"
TEXT = "zażółć 🦊\r\n".encode()
BINARY = bytes(range(256)) * 100
TARGETS = [
    "/a b/ż?q=a b&ż=🦊",
    "/a%2fb/%7e%41?x=%2f%zz&y=100%",
    "/a|b/[c]^d?list[]=1&json={\"a\":'b'}|`",
    "/a:b@c;d=e/it's?a=b+c&&=?/#fragment",
    "/a?",
    "?only=query",
]


@pytest.fixture(scope="session")
def bridge_class_path(need, tmp_path_factory):
    """Also compiles both packages' Android halves, against declarations."""
    need("kotlinc")
    classes = tmp_path_factory.mktemp("bridge")
    class_path = run(ROOT / "scripts/build-kotlin").strip()
    sources = [CLIENTS / "bridge", *CLIENTS.glob("*/android/src/main/kotlin/**/AttestGate[MP]*.kt")]
    assert len(sources) == 3
    run(
        ROOT / ".tools/conda/libexec/kotlin/bin/kotlinc",
        "-J-XX:TieredStopAtLevel=1",
        "-Werror",
        "-jvm-target",
        17,
        "-cp",
        class_path,
        "-d",
        classes,
        *sources,
    )
    return f"{class_path}:{classes}"


class App:
    def __init__(self, command, bridge, gateway, directory):
        self.command = command
        self.bridge = bridge
        self.gateway = gateway
        self.directory = directory

    def request(self, target, method="GET", body=None, content=None, **options):
        if body:
            file = self.directory / f"{len(content)}.body"
            file.write_bytes(content)
            options |= {"body": body, "file": str(file)}
        return {"url": target if "://" in target else self.gateway.url + target, "method": method} | options

    def launch(self, *requests):
        given = {"bridge": f"http://127.0.0.1:{self.bridge.port}", "gateway": self.gateway.url, "requests": requests}
        return json.loads(run(*self.command, input=json.dumps(given), timeout=120))

    def send(self, *requests):
        return self.launch(*requests)["outcomes"]


@pytest.fixture(scope="session", params=["react-native", "flutter"])
def command(request, script_tools, tmp_path_factory):
    if request.param == "react-native":
        return [script_tools / "node", CLIENTS / "react-native/tests/app.mjs"]
    snapshot = tmp_path_factory.mktemp("flutter") / "app.dill"
    run(
        script_tools / "dart",
        "--suppress-analytics",
        "compile",
        "kernel",
        "-o",
        snapshot,
        CLIENTS / "flutter/test/app.dart",
    )
    return [script_tools / "dart", snapshot]


@pytest.fixture
def app(command, bridge_class_path, simulation, gateway, tmp_path):
    port = free_port()
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", bridge_class_path, "attestgate.bridge.BridgeServerKt"]
    bridge = simulation.start(*java, port, f"http://127.0.0.1:{simulation.vendors}", tmp_path / "phone", port=port)
    return App(command, bridge, gateway, tmp_path)


def test_the_native_library_seals_for_the_package(app, api, gateway):
    gateway.start(session={"keys": ["session.pem"], "sealed_methods": ["GET"]})
    assert app.send(app.request("/a"), app.request("/a", "POST", "text", TEXT)) == ["200", "200"]
    assert [each.headers["x-attest-proof"] for each in api.arrivals] == ["sealed", "signed"]


def test_what_is_signed_is_what_is_sent(app, api):
    bodies = [("text", TEXT), ("bytes", BINARY), ("stream", BINARY), ("form", BINARY)]
    uploads = [app.request("/attested/a", "POST", *body, attested=body[0] == "text") for body in bodies]
    assert app.send(*uploads, *map(app.request, TARGETS)) == ["200"] * 10
    assert [each.headers["x-attest-proof"] for each in api.arrivals] == ["attested"] * 4 + ["signed"] * 6
    assert [each.body for each in api.arrivals[:3]] == [TEXT, BINARY, BINARY]

    form = api.arrivals[3]
    head = f"Content-Type: {form.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + form.body, policy=email.policy.HTTP).iter_parts()
    assert [(part.get_filename(), part.get_payload(decode=True)) for part in parts] == [
        (None, "zażółć".encode()),
        ("a.bin", BINARY),
        ("b%22.bin", BINARY),
    ]
    meant = [unquote(target.split("#")[0].removesuffix("?")).lstrip("/") for target in TARGETS]
    assert [unquote(each.path)[1:] for each in api.arrivals[4:]] == meant

    # Every request is finished, and nothing of a body, a query or the user's credential has crossed.
    wait_for("the last call", lambda: app.bridge.output.count("/finish") == app.bridge.output.count("/prepare") == 10)
    crossed = unquote(app.bridge.output)
    assert not [secret for secret in ("zażółć", "Bearer", "only=query") if secret in crossed] and len(crossed) < 10_000


def test_refusals_are_obeyed_or_typed(app, api, gateway):
    gateway.start(
        routes=[{"path": "/dpop/**", "proof": "dpop"}, {"path": "/callers", "apps": ["other"]}, {"path": "/**"}],
        apps=gateway.changes()["apps"] | {"other": {"apple": {"app_ids": ["OTHERTEAM1.other"]}}},
    )
    assert app.send(app.request("/a")) == ["200"]
    gateway.restart()
    api.answers["/pay"] = None
    large = BINARY * 10
    assert app.send(
        app.request("/renewed", "POST", "bytes", BINARY),
        app.request("/pay", "POST", "text", TEXT),
        app.request("/callers"),
        app.request("/dpop/large", "PUT", "stream", large),
    ) == ["200", "Refused upstream_unavailable", "Refused app_not_allowed", "200"]
    assert [each.body for each in api.arrivals[1:]] == [BINARY, TEXT, large]

    gateway.reload(app={"min_version": 5000})
    assert app.send(app.request("/a")) == ["UpgradeRequired upgrade_required"]
    gateway.reload(app={"rollout": "0%"})
    assert app.send(app.request("/attested/a", attested=True)) == ["Unavailable paused"]


def test_redirects_are_signed_afresh_and_bare_elsewhere(app, api, gateway):
    with Api() as other:
        api.answers["/first"] = (307, {"Location": "/second"})
        api.answers["/second"] = (303, {"Location": "/third"})
        api.answers["/third"] = (302, {"Location": other.url + "/out"})
        other.answers["/out"] = (302, {"Location": gateway.url + "/a"})
        assert app.send(app.request("/first", "POST", "text", TEXT)) == ["403"]
    hops = [(each.method, each.body, each.headers["x-attest-proof"]) for each in api.arrivals]
    assert hops == [("POST", TEXT, "signed"), ("POST", TEXT, "signed"), ("GET", b"", "signed")]
    assert not [name for name in other.arrivals[0].headers if name.startswith("x-attest") or name == "authorization"]


@pytest.mark.parametrize("command", ["react-native"], indirect=True)
def test_the_config_plugin_adds_the_entitlement(app):
    assert app.launch()["entitlements"] == {"com.apple.developer.devicecheck.appattest-environment": "production"}


def test_the_apple_halves_type_check_as_their_pods_are_built(tmp_path):
    swiftc = ["swiftc", "-swift-version", 6, "-warnings-as-errors", "-parse-as-library", "-I", tmp_path]
    for file in [*CLIENTS.glob("apple-declarations/*.swift"), *CLIENTS.glob("bridge/declarations/*.swift")]:
        run(*swiftc, "-emit-module", "-module-name", file.stem, "-o", tmp_path / f"{file.stem}.swiftmodule", file)
    for package in ("react-native", "flutter"):
        run("cp", "-RL", CLIENTS / package, tmp_path)
        flags = ["-enable-upcoming-feature", "NonisolatedNonsendingByDefault", "-DDEBUG"]
        # Data races are found only after type checking.
        sources = (tmp_path / package).rglob("*.swift")
        run(*swiftc, *flags, "-wmo", "-emit-sil", "-o", tmp_path / "pod.sil", "-module-name", "Pod", *sources)
