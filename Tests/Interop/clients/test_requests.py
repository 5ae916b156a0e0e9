"""Bodies, retries, redirects and other HTTP stacks."""

import urllib.error
import urllib.request

import pytest
from client_rig import CHALLENGE, Api, digest

from harness.processes import wait_for

CONTENT = bytes(range(256)) * 1000


def ready(phone, **settings):
    app = phone.launch(**settings)
    assert app.call() == "signed"
    return app


def send_bare(url, headers, content, method="PUT"):
    request = urllib.request.Request(url, content, headers | {"Authorization": "Bearer user"}, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status
    except urllib.error.HTTPError as refusal:
        return refusal.headers["X-Attest-Error"]


@pytest.mark.parametrize("via", [None, "core"])
def test_a_file_is_signed_and_arrives_whole_after_a_refusal(phone, gateway, api, via):
    app = ready(phone)
    gateway.restart()
    assert app.call("/attested/file", "POST", CONTENT, "file", via=via) == "attested"
    assert [arrival.body for arrival in api.at("/attested/file")] == [CONTENT]


@pytest.mark.native
def test_a_bridge_passes_the_hash_and_keeps_the_body(phone):
    app = phone.launch()
    right, wrong = (digest(b"POST\n/attested/a?b=c\nBearer user\n" + body) for body in (CONTENT, b""))
    assert app.call("/attested/a?b=c", "POST", CONTENT, via="core", rh=right) == "attested"
    assert app.call("/attested/a?b=c", "POST", CONTENT, via="core", rh=wrong) == "refused request_mismatch"


@pytest.mark.parametrize("body", ["bytes", "file", "stream"])
def test_a_large_body_is_streamed_unsigned(phone, api, body):
    app = ready(phone, signed_body=1000)
    assert [app.call(path, "POST", CONTENT, body) for path in ("/dpop/a", "/a")] == ["dpop", "refused proof_missing"]
    assert [arrival.body for arrival in api.at("/dpop/a")] == [CONTENT]


def test_a_refused_stream_is_not_sent_again_but_the_apps_retry_passes(phone, gateway, api):
    app = ready(phone, signed_body=10)
    gateway.restart()
    assert [app.call("/dpop/a", "PUT", CONTENT[:999], "stream") for _ in range(2)] == ["refused token_expired", "dpop"]
    assert [arrival.body for arrival in api.at("/dpop/a")] == [CONTENT[:999]]


@pytest.mark.parametrize("body", ["stream", "sized_stream"])
def test_kotlin_a_small_stream_is_read_once_and_sent_again_whole(phone, gateway, api, body):
    app = ready(phone)
    gateway.restart()
    assert [app.call("/pay", "POST", CONTENT, body), phone.count("body")] == ["signed", 1]
    assert [arrival.body for arrival in api.at("/pay")] == [CONTENT]


@pytest.mark.parametrize("limit", [10, 1 << 20])
def test_kotlin_a_body_that_breaks_never_arrives_as_a_whole_one(phone, api, limit):
    app = ready(phone, signed_body=limit)
    assert [app.call("/dpop/a", "POST", CONTENT, "broken_stream"), api.at("/dpop/a")] == ["network", []]


def test_kotlin_a_duplex_body_is_left_alone(phone, api):
    assert ready(phone, http2=True).call("/dpop/a", "POST", b"small", "duplex") == "dpop"
    assert api.at("/dpop/a")[0].body == b"small"


def test_headers_neither_read_a_stream_nor_sign_it_as_empty(phone, gateway):
    app = phone.launch()
    headers = app.result("/dpop/a", "PUT", CONTENT, "stream", via="headers")
    assert [send_bare(gateway.url + "/dpop/a", headers, CONTENT), phone.count("body")] == [200, 0]
    assert app.result("https://elsewhere.test/", via="headers") == {}


def test_a_grant_covers_its_file(phone, gateway):
    app = phone.launch()
    for content, outcome in ((b"other", "request_mismatch"), (CONTENT, 200)):
        headers = app.result("/up?a=1", "PUT", CONTENT, "file", via="grant")
        assert send_bare(gateway.url + "/up?a=1", headers, content) == outcome
    assert app.call("/a", "PUT", via="grant") == "refused grant_not_allowed"


@pytest.mark.native
def test_a_grant_can_be_for_several_uses(phone, gateway):
    headers = phone.launch().result("/down", via="grant", uses=2, lifetime=3600)
    outcomes = [send_bare(gateway.url + "/down", headers, None, "GET") for _ in range(3)]
    assert outcomes == [200, 200, "grant_invalid"]


def test_payments_bring_evidence_and_are_never_sent_twice(phone, api):
    app = phone.launch()
    assert [app.many(8, "/attested/pay", "POST"), len(api.arrivals)] == [{"attested"}, 8]
    api.answers["/pay"] = None
    assert [app.call("/pay", "POST"), len(api.at("/pay"))] == ["refused upstream_unavailable", 1]
    assert [app.call("/pay", "POST", safe=True), len(api.at("/pay"))] == ["refused upstream_unavailable", 5]


def test_kotlin_okhttps_own_resend_of_a_post_is_a_typed_error(phone, api):
    api.answers["/pay"] = (408, {})
    app = phone.launch()
    assert [app.call("/pay", "POST"), len(api.at("/pay"))] == ["possibly_carried_out", 1]
    assert [app.call("/pay", "POST", safe=True), len(api.at("/pay"))] == ["408", 3]


def test_swift_interceptors_do_not_repeat_a_post_that_the_stack_sent_twice(phone, api):
    app = phone.launch()
    assert app.call("/attested/a", "POST", via="interceptors") == "attested"
    for method, arrivals in (("POST", 1), ("GET", 4)):
        outcome = app.call(f"/{method}", method, via="interceptors", twice=True)
        assert [outcome, len(api.at(f"/{method}"))] == ["refused proof_replayed", arrivals]


def test_kotlin_what_a_later_interceptor_sets_is_signed(phone, api):
    app = phone.launch(late_authorization="Bearer late")
    assert [app.call("/attested/a", "POST", attested=True) for _ in range(2)] == ["attested"] * 2
    assert [each.headers["authorization"] for each in api.arrivals] == ["Bearer late"] * 2
    # The enrolment's verdict, one for each request, and one that was made too early.
    assert phone.count("evidence") == 4


def test_kotlin_a_post_whose_redirect_cannot_be_signed_is_not_sent_again(phone, api):
    api.answers["/pay/slow"] = (303, {"Location": "/paid"})
    payment = ready(phone, requires_token=True).begin("/pay/slow", "POST")
    wait_for("the payment", lambda: api.at("/pay/slow"))
    phone.fail("sign", "crash")
    api.release.set()
    assert [payment.outcome(), len(api.at("/pay/slow")), api.at("/paid")] == ["possibly_carried_out", 1, []]


def test_swift_a_redirect_that_keeps_the_method_keeps_the_body(phone, api):
    api.answers["/first"] = (307, {"Location": "/second"})
    assert phone.launch().call("/first", "POST", CONTENT) == "signed"
    assert [(each.method, each.body) for each in api.at("/second")] == [("POST", CONTENT)]


def test_an_overloaded_api_is_not_flooded(phone, api):
    api.answers["/busy"] = None
    app = ready(phone, retry_budget=3)
    assert {app.call("/busy") for _ in range(6)} == {"refused upstream_unavailable"}
    assert phone.count("/busy") == 6 + 3
    assert [phone.launch(plain_errors=True).call("/busy"), phone.count("/busy")] == ["502", 10]


def test_step_up(phone, api):
    phone.ask("device", kind="weak")
    api.answers["/any/login"] = (200, {"X-Attest-User": "ann", "X-Attest-Step-Up": 60})
    app = phone.launch()
    assert [app.call(path) for path in ("/step", "/any/login", "/step")] == ["step_up", "signed", "signed"]


@pytest.mark.native
def test_redirects_are_signed_afresh_and_bare_elsewhere(phone, gateway, api):
    with Api() as other:
        api.answers["/first"] = (303, {"Location": "/second"})
        api.answers["/second"] = (302, {"Location": other.url + "/out"})
        other.answers["/back"] = (302, {"Location": gateway.url + "/a"})
        app = phone.launch()
        assert [app.call("/first", "POST"), app.call(other.url + "/back")] == ["bare", "403"]
    assert [(each.method, each.headers["x-attest-proof"]) for each in api.arrivals] == [
        ("POST", "signed"),
        ("GET", "signed"),
    ]
    assert not [name for name in other.at("/out")[0].headers if name.startswith("x-attest") or name == "authorization"]


def test_slow_evidence_has_one_deadline_and_holds_no_connection(phone):
    assert phone.launch().call() == "signed"
    app = phone.launch(token_wait=0.3, timeout=1.5)
    phone.fail("evidence", "stall")
    assert app.call("/open-attested/a", "POST", attested=True) == "unverified"
    connections = phone.count("connection")
    assert app.call("/attested/a", "POST") == "timeout"
    # One for the sending that was refused for want of evidence, and none while the vendor was asked.
    assert phone.library != "kotlin" or phone.count("connection") == connections + 1


@pytest.mark.parametrize(("in_order", "outcome"), [(True, "timeout"), (False, "attested")])
def test_swift_a_slow_attested_request_holds_up_others_only_if_order_matters(phone, gateway, api, in_order, outcome):
    gateway.start(apple={"counter_window": 8})
    assert phone.launch().call() == "signed"
    app = phone.launch(in_order=in_order, timeout=2)
    slow = app.begin("/attested/slow", attested=True)
    wait_for("the slow request", lambda: api.at("/attested/slow"))
    assert [app.call("/attested/a"), app.call()] == [outcome, "signed"]
    api.release.set()
    assert slow.outcome() == "attested"


def test_swift_signing_every_request(phone):
    app = phone.launch(sign_every_request=True)
    assert [app.many(10, "/a?b=c", "POST"), app.call("/a", "POST", CONTENT, "file")] == [{"signed"}, "signed"]
    phone.set_clock(-9999)
    assert [app.call(), phone.count("key")] == ["signed", 1]


def test_all_calls_go_through_the_apps_own_client(phone):
    """That is what makes its certificate pinning apply."""
    assert '"x-app-client": "own"' in phone.launch().result()["body"]
    assert phone.count(CHALLENGE) == 1


def test_kotlin_from_java(phone):
    result = phone.launch().result(via="java")
    assert [result["status"], result["detail"]] == ["200", "strong [X-Attest-Token] true false"]
