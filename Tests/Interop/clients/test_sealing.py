"""Sealed proofs: used where the gateway offers them, and never the reason why a request fails."""

import json

import pytest
from client_rig import SESSION

GETS = {"keys": ["session.pem"], "sealed_methods": ["GET"]}
POSTS = GETS | {"sealed_methods": ["GET", "POST"]}


def test_offered_methods_are_sealed_and_cost_no_signature(phone, gateway):
    gateway.start(session=GETS)
    app = phone.launch()
    assert app.call() == "sealed"
    signatures = phone.count("sign")
    assert [app.many(5), app.call("/dpop/a"), phone.count("sign")] == [{"sealed"}, "sealed", signatures]
    assert [app.call(method="POST"), app.call("/attested/a"), app.call(attested=True)] == ["signed"] + ["attested"] * 2
    gateway.restart()
    assert [app.call(), phone.count("key")] == ["sealed", 1]


def test_a_stored_token_has_no_seal(phone, gateway):
    gateway.start(session=GETS)
    assert phone.launch().call() == "sealed"
    trips, app = phone.round_trips, phone.launch()
    assert [app.call(), phone.round_trips] == ["signed", trips]
    phone.wait(700)
    assert app.call() == "sealed"


def test_a_refused_seal_is_given_up_and_the_request_signed(phone, gateway, api):
    gateway.start(session=POSTS)
    app = phone.launch()
    assert app.call(method="POST") == "sealed"
    gateway.reload()
    trips = phone.round_trips
    assert [app.call("/pay", "POST"), app.call("/items"), phone.round_trips] == ["signed", "signed", trips]
    assert [phone.count("/pay"), len(api.at("/pay")), phone.count("/items")] == [2, 1, 1]


@pytest.mark.parametrize("via", ["headers", "grant"])
def test_what_the_library_does_not_send_itself_rests_on_a_signature(phone, gateway, via):
    gateway.start(session=POSTS)
    app = phone.launch()
    assert app.call() == "sealed"
    signatures = phone.count("sign")
    assert "x-attest-unavailable" not in json.dumps(app.result("/up", via=via)).lower()
    assert [phone.count("sign"), app.call()] == [signatures + 1, "sealed"]


def test_the_second_factor_after_a_refusal_is_signed(phone, gateway, api):
    gateway.start(session=POSTS)
    phone.ask("device", kind="weak")
    api.answers["/any/code"] = (200, {"X-Attest-User": "ann", "X-Attest-Step-Up": "60"})
    app = phone.launch()
    assert [app.call("/any/code", "POST"), app.call("/step")] == ["sealed", "step_up"]
    assert [app.call("/any/code", "POST"), app.call("/step", seeing="step-up-user")] == ["signed", "ann"]
    phone.wait(700)
    assert [app.call("/any/code", "POST"), phone.count(SESSION) > 0] == ["signed", True]
