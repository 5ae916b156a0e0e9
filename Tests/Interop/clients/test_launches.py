"""What a launch costs, and what it finds in storage."""

import base64
import time

import pytest

from harness.processes import wait_for


def trips_of_a_launch(phone, **settings):
    before = phone.round_trips
    app = phone.launch(**settings)
    app.do("start")
    assert app.many(5) == {"signed"}
    return phone.round_trips - before


def test_a_hundred_requests_share_one_enrolment(phone):
    app = phone.launch()
    assert [app.many(100), phone.count("key"), phone.round_trips] == [{"signed"}, 1, 2]
    assert app.do("state")["state"] == "ready"


def test_extra_round_trips(phone):
    first = trips_of_a_launch(phone)
    phone.wait(60)
    warm = trips_of_a_launch(phone)
    phone.wait(700)
    cold = trips_of_a_launch(phone)
    updated = trips_of_a_launch(phone, version=2)
    assert [first, warm, cold, updated] == [2, 0, 2, 2]
    assert [phone.count("key"), phone.count("evidence")] == [1, int(phone.library != "swift")]


def test_evidence_that_is_due_costs_no_more_round_trips(phone, gateway):
    """The phone lives through the client's default of a day while the gateway lives through its one second."""
    gateway.start(app={"reattest_after": "1s"})
    assert trips_of_a_launch(phone) == 2
    time.sleep(1.1)
    phone.wait(86400)
    assert trips_of_a_launch(phone) == 2
    # A client that does not know it is due is told, and pays two more.
    time.sleep(1.1)
    phone.wait(700)
    assert trips_of_a_launch(phone) == 4


def test_early_evidence_that_fails_costs_nothing(phone):
    install = phone.launch().call(seeing="install")
    phone.wait(80000)
    phone.fail("evidence", "crash")
    assert [trips_of_a_launch(phone), phone.launch().call(seeing="install")] == [2, install]


def test_a_stored_token_belongs_to_its_user_and_ends_with_a_reset(phone):
    app = phone.launch(user="ann")
    ann = app.call(seeing="install")
    assert phone.launch(user="bo").call(seeing="install") != ann
    app.do("reset")
    fresh = app.call(seeing="install")
    assert [fresh != ann, phone.launch(user="ann").call(seeing="install"), phone.count("key")] == [True, fresh, 3]


def test_kotlin_the_token_is_stored_as_the_keystore_protects_it(phone):
    token = phone.launch().result("/token/a", via="token")["X-Attest-Token"]
    (stored,) = [
        base64.urlsafe_b64decode(text + "==") for name, text in phone.ask("stored").items() if name.startswith("token")
    ]
    # The simulated Keystore encrypts by reversing.
    assert token.encode() in stored[::-1] and token.encode() not in stored


@pytest.mark.native
@pytest.mark.parametrize("via", ["headers", "token", "grant", "core"])
def test_nothing_signs_or_touches_storage_on_the_main_thread(phone, via):
    app = phone.launch()
    app.do("start")
    for _ in range(2):
        assert "error" not in app.result("/up", "PUT", body="file", via=via, attested=True)
        app.do("reset")
    assert phone.count("sign") and set(phone.log("main")) - {"/up"} == {"caller"}


def test_a_debug_credential(phone, simulation):
    phone.ask("device", kind="unsupported")
    assert phone.launch(debug_credential=simulation.credential).call("/any/a", seeing="tier") == "debug"


def test_kotlin_an_app_that_is_not_debuggable_ignores_the_debug_credential(phone, simulation):
    assert phone.launch(debug_credential=simulation.credential, debuggable=False).call(seeing="tier") == "strong"


def test_swift_each_state_is_reported(phone):
    app = phone.launch()
    app.do("watch")
    assert app.call() == "signed"
    wait_for("the last state", lambda: "state:ready" in phone.log("events"))
    states = [event for event in phone.log("events") if event.startswith("state:")]
    assert states == ["state:idle", "state:enrolling", "state:ready"]


def test_events(phone, gateway):
    app = phone.launch()
    assert app.call("/attested/a") == "attested"
    events = [event for event in phone.log("events") if not event.startswith("proof")]
    assert sorted(events) == ["request_refused:evidence_required", *["request_signed:"] * 2, "token_obtained:strong"]
