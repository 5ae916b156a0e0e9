"""The React Native and Flutter packages, each with the Swift and the Kotlin bridge and a simulated phone behind it."""

import http.client
import json
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import pytest
from client_rig import Api
from forms import parts_of

from harness.processes import ROOT, free_port, run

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


def exchange(url, method="GET", headers=None, body=None):
    """Sends the URL as it is written, and gives the status and the body."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request(method, "/" + url.split("/", 3)[3], body, headers or {})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def compile_kotlin_bridge(class_path, classes):
    """Also compiles both packages' Android halves, against declarations."""
    plugins = ["flutter/android/src/main/kotlin/attestgate", "react-native/android/src/main/kotlin/AttestGateModule.kt"]
    sources = [CLIENTS / path for path in ["bridge", *plugins]]
    run(
        ROOT / ".tools/kotlin/libexec/kotlin/bin/kotlinc",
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


@pytest.fixture(scope="session", params=["swift", "kotlin"])
def bridge(request, simulation, drivers, tmp_path_factory):
    """Its URL."""
    if request.param == "swift":
        return f"http://127.0.0.1:{drivers('swift').ask('bridge')['port']}"
    port = free_port()
    class_path = compile_kotlin_bridge(request.getfixturevalue("kotlin_class_path"), tmp_path_factory.mktemp("bridge"))
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", class_path, "attestgate.bridge.BridgeServerKt"]
    simulation.start(*java, port, f"http://127.0.0.1:{simulation.vendors}", port=port)
    return f"http://127.0.0.1:{port}"


class App:
    def __init__(self, command, bridge, gateway, directory):
        self.command = command
        self.bridge = bridge
        self.gateway = gateway
        self.directory = directory
        exchange(f"{bridge}/phone", "POST", body=urlencode({"directory": directory / "phone"}))

    def request(self, target, method="GET", body=None, content=None, **options):
        if body:
            file = self.directory / f"{len(content)}.body"
            file.write_bytes(content)
            options |= {"body": body, "file": str(file)}
        url = target if "://" in target else self.gateway.url + target
        return {"do": "fetch", "url": url, "method": method} | options

    def send(self, *steps):
        """Runs the script anew, as after a reload. The native client lives on."""
        given = {"bridge": self.bridge, "gateway": self.gateway.url, "steps": steps}
        return json.loads(run(*self.command, input=json.dumps(given), timeout=60))

    def crossed(self):
        return unquote(dict(parse_qsl(exchange(f"{self.bridge}/log", "POST")[1]))["calls"])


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
def app(command, bridge, gateway, tmp_path):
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

    assert [(name, content) for _, name, _, content in parts_of(api.arrivals[3])] == [
        (None, "zażółć".encode()),
        ("a.bin", BINARY),
        ("b%22.bin", BINARY),
    ]
    meant = [unquote(target.split("#")[0].removesuffix("?")).lstrip("/") for target in TARGETS]
    assert [unquote(each.path)[1:] for each in api.arrivals[4:]] == meant

    # Every request is finished, and nothing of a body, a query or the user's credential has crossed.
    crossed = app.crossed()
    assert crossed.count("/finish") == crossed.count("/prepare") == 10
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


def test_headers_and_grants_let_something_else_send(app, api, gateway, tmp_path):
    gateway.start(session={"keys": ["session.pem"], "sealed_methods": ["GET"]})
    upload = tmp_path / "ż 100%.bin"
    upload.write_bytes(BINARY * 10)
    url = gateway.url
    uploads = [
        app.request("/up?a=b", "POST", "text", TEXT, do="grant"),
        app.request("/up", "PUT", do="grant", path=str(upload)),
    ]
    image, socket, payment, token, small, large, small_too, large_too, download, *rest = app.send(
        app.request("/a%20b?c=d#e", do="headers"),
        app.request(url.replace("http", "ws") + "/live", do="headers"),
        app.request("/attested/a", "POST", "bytes", BINARY, do="headers", attested=True),
        app.request("/token/a", do="headers", reusable=True),
        *uploads,
        *uploads,
        app.request("/down", do="grant", uses=2),
        app.request(api.url, do="headers"),
        app.request("file:///a.png", do="headers"),
        app.request(api.url, do="grant"),
        app.request("/a", do="grant"),
        app.request("/down", do="grant", lifetime=-1),
        app.request("/up", "PUT", do="grant", path=str(tmp_path / "missing")),
    )
    assert rest == [{}, {}, {}, "Refused grant_not_allowed", "Refused request_malformed", "Unavailable file_unreadable"]

    def send(target, headers, method="GET", body=None):
        status, answer = exchange(url + target, method, headers | {"Authorization": "Bearer user"}, body)
        return json.loads(answer)["x-attest-proof" if status == 200 else "code"]

    assert [send("/a%20b?c=d", image), send("/live", socket)] == ["signed", "signed"]
    assert send("/attested/a", payment, "POST", BINARY) == "attested"
    assert [send("/token/a", token), send("/token/b", token)] == ["token", "token"]
    assert [send("/up?a=b", small, "POST", TEXT), send("/up", large, "PUT", BINARY * 10)] == ["grant"] * 2
    assert {send("/up?a=b", small_too, "POST", b"x"), send("/up", large_too, "PUT", b"x")} == {"request_mismatch"}
    assert [send("/down", download) for _ in range(3)] == ["grant", "grant", "grant_invalid"]


def test_the_app_is_told_the_state_the_events_and_the_install(app, api, gateway):
    install_id, state = {"do": "install_id"}, {"do": "state"}
    status, ready, install, events, _, first, _, states, unenrolled, _, _, again = app.send(
        app.request("/a"),
        state,
        install_id,
        {"do": "events", "until": "request_signed"},
        {"do": "listen"},
        {"do": "states", "until": "ready strong"},
        {"do": "user", "user": "alice"},
        {"do": "states", "until": "idle"},
        install_id,
        {"do": "user"},
        app.request("/a"),
        install_id,
    )
    assert [status, ready, events] == ["200", "ready strong", ["token_obtained strong", "request_signed"]]
    assert [first, states] == [["ready strong"], ["ready strong", "idle"]]
    assert [install, unenrolled, again] == [api.arrivals[0].headers["x-attest-install"], None, install]

    # A reloaded script hears of nothing earlier.
    gateway.reload(app={"rollout": "0%"})
    *_, failed, events = app.send(
        {"do": "user", "user": "bob"},
        app.request("/a"),
        state,
        {"do": "events", "until": "token_failed paused"},
    )
    assert [failed, events[0]] == ["failed paused", "token_failed paused"]


def test_a_reset_forgets_the_install(app, api):
    first, _, forgotten, second = app.send(app.request("/a"), {"do": "reset"}, {"do": "install_id"}, app.request("/a"))
    assert [first, forgotten, second] == ["200", None, "200"]
    assert len({each.headers["x-attest-install"] for each in api.arrivals}) == 2


@pytest.mark.parametrize("command", ["react-native"], indirect=True, scope="session")
def test_react_natives_headers_suit_the_systems_stack(app, gateway, request):
    target = {"swift": "/a?ids%5B%5D=it's", "kotlin": "/a?ids[]=it%27s"}[request.node.callspec.params["bridge"]]
    (headers,) = app.send(app.request("/a?ids[]=it's", do="headers"))
    assert exchange(gateway.url + target, headers=headers | {"Authorization": "Bearer user"})[0] == 200


@pytest.mark.parametrize("command, bridge", [("react-native", "swift")], indirect=True, scope="session")
def test_react_natives_own_request_and_the_config_plugin(app, api):
    bodies = [("form", BINARY), ("text", TEXT), ("bytes", BINARY)]
    requests = [app.request("/a", "POST", *body, do="request") for body in bodies]
    *statuses, entitlements = app.send(*requests, app.request("/a", do="request"), app.request("/a"), {"do": "plugin"})
    assert statuses == ["200"] * 5
    assert [content for *_, content in parts_of(api.arrivals[0])] == ["zażółć".encode(), BINARY, BINARY]
    assert [each.body for each in api.arrivals[1:]] == [TEXT, BINARY, b"", b""]
    assert [each.headers["x-cookies"] for each in api.arrivals] == ["omit"] * 4 + ["include"]
    assert entitlements == {"com.apple.developer.devicecheck.appattest-environment": "production"}
