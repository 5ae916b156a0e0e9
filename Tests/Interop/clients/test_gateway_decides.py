"""A request that cannot be signed still goes, and the gateway decides."""

import pytest
from client_rig import CHALLENGE, ENROLL

from harness.processes import wait_for


@pytest.mark.parametrize(
    ("call", "error", "reason", "cause"),
    [
        (CHALLENGE, "404", "network", "network"),
        (CHALLENGE, "200", "network", "network"),
        (CHALLENGE, "offline", "offline", "offline"),
        (ENROLL, "502", "network", "network"),
        ("read", "crash", "storage", "device"),
        ("write", "crash", "storage", "device"),
        ("sign", "crash", "keystore", "device"),
    ],
)
def test_an_observed_route_works_and_an_enforced_one_gives_the_true_cause(phone, gateway, call, error, reason, cause):
    phone.fail(call, error)
    app = phone.launch()
    assert [app.call("/open/a", "POST"), app.call()] == ["unverified", cause]
    wait_for("the reason", lambda: reason in gateway.reasons())
    phone.heal()
    phone.wait(30)
    assert app.call() == "signed"


def test_a_wrong_app_id(phone, gateway):
    gateway.start(
        apple={"app_ids": ["OTHERTEAM1.other"]},
        android={"certificates": ["ab" * 32]},
        web={"origins": ["https://other.example.com"]},
    )
    app = phone.launch()
    assert [app.call("/open/a"), app.call(), phone.count("key")] == ["unverified", "refused app_mismatch", 1]


def test_an_unsupported_device(phone):
    phone.ask("device", kind="unsupported")
    app = phone.launch()
    assert [app.call("/open/a"), app.call()] == ["unverified", "unavailable unsupported"]
    assert app.result("/up", "PUT", via="grant") == {"X-Attest-Unavailable": "unsupported"}


def test_the_store_is_down_and_comes_back(phone, gateway, simulation):
    redis = simulation.redis()
    gateway.start(store=f"redis://127.0.0.1:{redis.port}")
    assert phone.launch(user="first").call() == "signed"
    redis.kill()
    app = phone.launch(user="second")
    for _ in range(12):
        assert [app.call("/open/a"), app.call()] == ["unverified", "refused store_unavailable"]
        phone.wait(25)
    redis.start()
    # However long it has lasted, a try is made every 25 seconds.
    wait_for("the gateway to reconnect", lambda: phone.launch(user="other").call() == "signed")
    assert app.call() == "signed"


def test_a_slow_enrolment_delays_an_observed_route_briefly_and_an_enforced_one_waits(phone, api):
    phone.fail(ENROLL, "stall")
    app = phone.launch(token_wait=1)
    outcome, seconds = app.timed("/open/a")
    assert outcome == "unverified" and seconds > 0.9
    waiting = app.begin("/pay", "POST")
    wait_for("the refusal", lambda: "request_refused:credentials_missing" in phone.log("events"))
    phone.heal()
    assert [waiting.outcome(), len(api.at("/pay")), phone.count("key")] == ["signed", 1, 1]


def test_paths_that_never_wait(phone):
    phone.fail(CHALLENGE, "stall")
    app = phone.launch(never_wait="/open/status", token_wait=600, timeout=600)
    assert app.call("/open/status") == "unverified"
    phone.heal()
    assert [app.call(), app.call("/open/status")] == ["signed", "signed"]


def test_nothing_unsigned_ever(phone, api):
    phone.fail(CHALLENGE, "404")
    assert [phone.launch(requires_token=True).call("/open/a"), api.arrivals] == ["network", []]


def test_a_waiting_request_times_out_or_is_cancelled_on_its_own(phone, api):
    phone.fail(CHALLENGE, "stall")
    app = phone.launch(requires_token=True)
    cancelled = app.begin()
    staying = app.begin()
    assert phone.launch(requires_token=True, timeout=0.05, user="other").call() == "timeout"
    phone.ask("cancel", id=cancelled.id)
    assert [cancelled.outcome(), api.arrivals] == ["cancelled", []]
    phone.heal()
    assert staying.outcome() == "signed"


def test_release_day(phone, gateway):
    gateway.start(limits={"enrollments": "1/h"})
    assert phone.launch(user="first").call() == "signed"
    app = phone.launch(user="second", token_wait=600, timeout=20)
    assert [app.many(20, "/open/a"), app.call(), phone.count("key")] == [{"unverified"}, "refused rate_limited", 1]
    asked = phone.count(CHALLENGE)
    app.do("retry_now")
    assert [app.call("/open/a"), phone.count(CHALLENGE)] == ["unverified", asked]


def test_paced_enrolment_goes_on_in_the_background(phone, gateway):
    gateway.start(limits={"enrollments": "1/s"})
    assert phone.launch(user="first").call() == "signed"
    app = phone.launch(user="second")

    def is_verified():
        phone.wait(25)
        return app.call("/open/a") == "signed"

    wait_for("a turn", is_verified, pause=0.2)
    assert phone.count("key") == 2


def test_the_apps_own_switch(phone, gateway):
    app = phone.launch(enabled=False)
    app.do("start")
    assert [app.call("/open/a"), app.call()] == ["unverified", "unavailable disabled"]
    assert phone.round_trips == phone.count("key", "sign", "read") == 0
    app.do("enable", on=True)
    assert app.call() == "signed"
    app.do("enable", on=False)
    assert app.call("/open/a") == "unverified"
    wait_for("the reason", lambda: gateway.reasons() == ["disabled"] * 3)


def test_try_now_ends_the_back_off(phone):
    phone.fail(CHALLENGE, "404")
    app = phone.launch()
    for _ in range(5):
        phone.wait(25)
        assert app.call() == "network"
    phone.heal()
    assert app.call() == "network"
    app.do("retry_now")
    assert app.call() == "signed"


def test_offline_fails_at_once_with_the_original_error(phone):
    for path in (CHALLENGE, "/a"):
        phone.fail(path, "offline")
    app = phone.launch()
    assert [app.call("/a"), phone.launch(requires_token=True).call("/a"), phone.round_trips] == [
        "offline",
        "offline",
        2,
    ]
    # The refusal of the next request shows that the network is back.
    phone.heal()
    assert app.call("/a") == "signed"


def test_kotlin_a_cached_reply_needs_no_token(phone, api):
    api.answers["/open/cached"] = (200, {"Cache-Control": "max-age=3600"})
    app = phone.launch(cache=True)
    assert app.call("/open/cached") == "signed"
    phone.wait(700)
    phone.fail(CHALLENGE, "offline")
    assert [app.call("/open/cached"), len(api.arrivals)] == ["signed", 1]


def test_swift_an_extension_uses_the_apps_install(phone):
    early = phone.launch(extension=True)
    assert [early.call("/open/a"), early.call(), phone.count("key", "write")] == ["unverified", "needs_app", 0]
    install = phone.launch().call(seeing="install")
    writes = phone.count("write")
    for _ in range(2):
        assert phone.launch(extension=True).call(seeing="install") == install
        phone.wait(700)
    assert phone.count("write") == writes
