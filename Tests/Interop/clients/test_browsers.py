"""The web client in Chromium, Firefox and WebKit, on a page of another origin than the gateway's."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from client_rig import TURNSTILE
from forms import parts_of

from harness.browser import GECKODRIVER, chromium, firefox, webkit
from harness.processes import BINARY, ROOT, free_port, run, wait_for

pytestmark = pytest.mark.slow
BROWSERS = {"chromium": chromium, "firefox": firefox, "webkit": webkit}

# Notes what the page sends, and makes `gate`.
START = """
const sent = (window.sent = []), send = fetch;
window.fetch = (request, init) => (request instanceof Request && sent.push(request), send(request, init));
const { AttestGate } = await import("/dist/index.js");
window.gate = new AttestGate({ siteKey: "simulated", tokenWaitMs: 20000, ...given });
window.call = async (path, init) => {
  try {
    const seen = await (await gate.fetch(given.gateway + path, init)).json();
    return `${seen["x-attest-proof"] ?? seen["x-attest-status"]} ${seen["x-attest-install"]}`;
  } catch (error) {
    return `${error.name} ${error.code}`;
  }
};
"""


class Page:
    def __init__(self, browser, origin, gateway, widget):
        self.browser = browser
        self.origin = origin
        self.options = {"gateway": gateway.url, "widgetScript": widget}

    @property
    def engine(self):
        return {"chrome": "chromium", "MiniBrowser": "webkit"}.get(self.browser.name, self.browser.name)

    def run(self, script, given=None):
        return self.browser.execute_script(f"return (async (given) => {{ {script} }})(arguments[0])", given)

    def open(self, before="", **options):
        self.browser.get(self.origin + "/index.html")
        self.run(before + START, self.options | options)
        return self

    def call(self, path="/a", **init):
        return self.run("return call(...given)", [path, init])

    def count(self, path):
        return self.run("return sent.filter((request) => request.url.endsWith(given)).length", path)

    @property
    def has_widget(self):
        return self.run("return Boolean(window.turnstile.render)")


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", params=list(BROWSERS))
def browser(request, need):
    if request.param == "firefox":
        need(str(GECKODRIVER))
    with BROWSERS[request.param]() as started:
        yield started


@pytest.fixture
def page(browser, script_tools, simulation, gateway, tmp_path):
    """Each test has an origin of its own, and so empty storage."""
    shutil.copytree(ROOT / "clients/web/dist", tmp_path / "dist")
    (tmp_path / "index.html").write_text("<!doctype html><title>Shop</title><div id=turnstile></div>")
    with ThreadingHTTPServer(("127.0.0.1", free_port()), functools.partial(Files, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        routes = [
            {"path": "/open", "mode": "observe"},
            {"path": "/limited", "rate_limit": "1/h"},
            {"path": "/dpop", "proof": "dpop"},
            {"path": "/attested", "proof": "attested"},
            {"path": "/**"},
        ]
        gateway.site = {"origins": [origin], "turnstile": TURNSTILE}
        gateway.start(routes=[route | {"tier": "low", "cors": {"origins": [origin]}} for route in routes])
        yield Page(browser, origin, gateway, f"http://127.0.0.1:{simulation.vendors}/turnstile/api.js")
        site.shutdown()


def test_a_page_seals_until_it_is_reloaded(page, gateway):
    routes = [{"path": "/**", "tier": "low", "cors": {"origins": [page.origin]}}]
    gateway.reload(routes=routes, session={"keys": ["session.pem"], "sealed_methods": ["GET"]})
    assert [page.open().call("/a").split()[0], page.call("/a", method="POST").split()[0]] == ["sealed", "signed"]
    assert page.open().call("/a").split()[0] == "signed"


def test_a_page_enrols_calls_uploads_and_reloads(page, api, gateway):
    assert [page.open().has_widget, page.run("return gate.installId()")] == [False, None]
    proof, install = page.call("/dpop").split()
    assert page.run("return [gate.state, gate.tier]") == ["ready", "low"]
    assert [proof, page.call("/attested", method="POST", body="ż")] == ["signed", f"attested {install}"]
    awkward = ["/a b/ż|[x]?q=a b&it's={ż}%zz#fragment", "/a?"]
    assert {page.call(path, headers={"Authorization": "Bearer é"}) for path in awkward} == {f"signed {install}"}

    assert page.count("/enroll") == 1

    assert page.open(maximumSignedBody=2).run("return gate.installId()") == install
    assert page.call("/dpop", method="POST", body="large") == f"dpop {install}"
    assert [page.run("return sent.length"), page.has_widget] == [1, False]
    gateway.restart()
    assert [page.call(), page.count("/session"), page.count("/enroll"), page.has_widget] == [
        f"signed {install}",
        1,
        0,
        False,
    ]


def test_every_body_arrives_whole_or_is_not_sent(page, api, gateway):
    upload = """
        const body = new FormData();
        body.set('no"te', "zażółć\\ngęślą");
        body.set("file", new File([Uint8Array.from({ length: 25600 }, (_, index) => index)], 'ż".bin'));
        body.set("blob", new Blob(["{}"], { type: "application/json" }));
        body.set("unpicked", new File([], ""));
        const init = { method: "POST", body };
        await fetch(given + "/open", init);
        await call("/attested", init);
        await gate.fetch(new Request(given + "/dpop", init));
        await fetch(given + "/dpop", { ...init, headers: await gate.headers(given + "/dpop", init) });"""
    page.open().run(upload, gateway.url)
    # WebKit cannot read such a form out of a `Request`.
    proofs = [None, "attested", "dpop" if page.engine == "webkit" else "signed", "dpop"]
    assert [each.headers.get("x-attest-proof") for each in api.arrivals] == proofs
    own, *others = map(parts_of, api.arrivals)
    assert own[1] == ("file", "ż%22.bin", "application/octet-stream", bytes(range(256)) * 100)
    assert others == [own] * 3

    # Chromium streams, but only over HTTP/2.
    stream = "return call('/dpop', { method: 'POST', body: new Blob(['text']).stream(), duplex: 'half' })"
    expected = "TypeError undefined" if page.engine == "chromium" else "AttestGateError stream_unsupported"
    assert [page.run(stream), len(api.arrivals)] == [expected, 4]


def test_a_copied_request_is_refused_and_the_key_cannot_be_copied(page, gateway, api):
    assert page.open().call().startswith("signed")
    headers = page.run("return [...sent.at(-1).headers].map((header) => header.join(': '))")
    copy = [word for header in [*headers, f"Origin: {page.origin}"] for word in ("-H", header)]
    answer = run("curl", "--silent", "--noproxy", "*", *copy, gateway.url + "/a")
    assert '"proof_replayed"' in answer and len(api.arrivals) == 1
    export = """
        const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
        const values = await done((await done(indexedDB.open("attestgate"))).transaction("values").objectStore("values").getAll());
        return crypto.subtle.exportKey("jwk", values.find((value) => value.keys).keys.privateKey).catch((error) => error.name);"""
    assert page.run(export) == "InvalidAccessError"


def test_tabs_that_start_together_share_one_enrolment(page):
    browser = page.browser
    page.open()
    first = browser.current_window_handle
    page.run("window.outcome = new Promise((go) => (new BroadcastChannel('go').onmessage = go)).then(() => call('/a'))")
    browser.switch_to.new_window("tab")
    outcomes = {page.open().run("new BroadcastChannel('go').postMessage(1); return call('/a')")}
    enrolments = page.count("/enroll")
    browser.close()
    browser.switch_to.window(first)
    outcomes.add(page.run("return outcome"))
    assert [len(outcomes), outcomes.pop().split()[0], enrolments + page.count("/enroll")] == [1, "signed", 1]


def test_evicted_or_forbidden_storage(page, gateway):
    outcomes = [page.open().call()]
    page.run("await new Promise((done) => (indexedDB.deleteDatabase('attestgate').onsuccess = done))")
    gateway.restart()
    outcomes += [page.call(), page.open().call()]
    forbid = "indexedDB.open = navigator.locks.request = () => { throw new DOMException('', 'SecurityError') };"
    outcomes += [page.open(forbid).call(), page.call()]
    assert {outcome.split()[0] for outcome in outcomes} == {"signed"}
    assert [outcomes.index(outcome) for outcome in outcomes] == [0, 1, 1, 3, 3]


def test_a_page_gets_typed_errors(page, api, raw_server):
    page.open(widgetScript=page.origin + "/blocked.js")
    assert [page.call("/open"), page.call()] == ["unverified undefined", "UnavailableError widget_blocked"]
    silent = raw_server(lambda stream: stream.read())
    page.open(widgetScript=f"http://127.0.0.1:{silent}/api.js", tokenWaitMs=200, timeoutMs=1000)
    assert page.call() == "UnavailableError timeout"

    api.answers["/moved"] = (302, {"Location": "/elsewhere"})
    page.open()
    assert [page.call("/limited").split()[0], page.call("/limited")] == ["signed", "RefusedError rate_limited"]
    assert [page.call("/moved"), api.at("/elsewhere")] == ["AttestGateError redirected", []]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="module")
def test_an_operator_sees_the_browser(page, gateway, tmp_path):
    install = page.open().call().split()[1]
    policy = ["--policy", gateway.real.policy]
    exported = tmp_path / "installs.jsonl"
    run(BINARY, "installs", "export", *policy, exported)
    gateway.installs("delete", install)
    run(BINARY, "installs", "import", *policy, exported)
    assert "platform web) has tier low" in run(BINARY, "explain", "GET", "/a", *policy, f"--install={install}")
    page.browser.get(f"http://admin:{gateway.real.admin.token}@127.0.0.1:{gateway.real.admin}/")
    wait_for("the budget", lambda: "shop at Turnstile" in page.run("return document.body.innerText"))
