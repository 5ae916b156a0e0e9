"""A fault locks a phone out for no longer than it lasts."""

import fcntl

import pytest
from client_rig import CHALLENGE, ENROLL, SESSION

from harness.processes import wait_for


def test_an_expired_token_is_replaced_once(phone, gateway):
    app = phone.launch()
    assert app.call() == "signed"
    gateway.restart()
    assert [app.many(10, "/a", "POST"), phone.count(SESSION), phone.count("key")] == [{"signed"}, 1, 1]


def test_a_token_is_renewed_early_in_the_background(phone):
    app = phone.launch()
    first = app.result("/token/a", via="token")
    phone.wait(540)
    phone.fail(SESSION, "stall")
    assert app.result("/token/a", via="token") == first
    phone.heal()
    wait_for("the renewal", lambda: app.result("/token/a", via="token") != first)
    assert phone.count(SESSION) == 1


def test_a_wrong_clock(phone):
    for years in (-3, 6, -6):
        phone.set_clock(years * 365 * 86400)
        assert phone.launch().call() == "signed"
    assert phone.count("key") == 1


def test_a_restore_enrols_a_new_key(phone):
    app = phone.launch()
    installs = {app.call(seeing="install")}
    for restored in (app, phone.launch()):
        phone.lose()
        installs.add(restored.call("/a", "POST", seeing="install"))
    assert [len(installs), phone.count("key"), app.call()] == [3, 3, "signed"]


def test_a_lost_answer_costs_no_second_key(phone):
    phone.fail(ENROLL, "lost", times=1)
    assert [phone.launch().call(), phone.count("key"), phone.count(SESSION)] == ["signed", 1, 1]


def test_a_failing_enrolment_endpoint_uses_up_no_allowance(phone):
    phone.fail(ENROLL, "502")
    for _ in range(8):
        assert phone.launch().call() == "network"
    phone.heal()
    assert phone.launch().call() == "signed"
    assert phone.library != "swift" or phone.count("key") == 1


def test_a_deleted_install_uses_up_no_allowance(phone, gateway):
    for _ in range(8):
        install = phone.launch().call(seeing="install")
        gateway.installs("delete", install)
        for name in phone.ask("stored"):
            if name.startswith("token"):
                phone.ask("store", name=name)
    assert [phone.launch().call(), phone.count("key")] == ["signed", 9]


def test_sign_outs_use_up_no_allowance(phone):
    app = phone.launch()
    installs = []
    for user in [*"abcdefg", "a"]:
        app.do("user", user=user)
        installs.append(app.call(seeing="install"))
    assert installs[0] == installs[-1]
    for _ in range(7):
        app.do("reset")
        installs.append(app.call(seeing="install"))
    assert [len(set(installs)), phone.count("key"), app.call()] == [14, 14, "signed"]


def test_a_revoked_install_does_not_enrol_again(phone, gateway):
    app = phone.launch()
    gateway.installs("revoke", app.call(seeing="install"))
    wait_for("the revocation", lambda: app.call() == "refused install_revoked")
    phone.wait(700)
    later = phone.launch()
    assert [later.many(20), later.call("/open/a")] == [{"refused install_revoked"}, "unverified"]
    assert [phone.count("key"), phone.count(SESSION)] == [1, 1]


def test_a_vendor_outage_is_waited_out(phone):
    phone.fail("attest" if phone.library == "swift" else "evidence", "outage", times=2)
    assert [phone.launch().call(seeing="tier"), phone.count("key")] == ["strong", 1]


@pytest.mark.parametrize("call", ["sign", "evidence"])
def test_a_platform_that_throws_while_a_request_is_signed(phone, call):
    app = phone.launch()
    assert app.call() == "signed"
    phone.fail(call, "crash")
    assert app.call("/open-attested/a", "POST", attested=True) == "unverified"
    assert app.call("/attested/a", "POST").split()[0] in ("device", "unavailable")
    phone.heal()
    phone.wait(30)
    assert app.call("/attested/a", "POST") == "attested"


def test_damaged_storage(phone):
    assert phone.launch().call() == "signed"
    for name in phone.ask("stored"):
        phone.ask("store", name=name, value="{damaged")
    assert phone.launch().call() == "signed"


def test_swift_failing_keys_wait_longer_and_longer_but_the_cure_is_noticed(phone):
    phone.fail("attest", "crash")
    outcomes = [phone.launch().call() for _ in range(8)]
    assert [outcomes[0], outcomes[-1], phone.count("key")] == ["unavailable devicecheck_0", "unavailable key_limit", 5]
    for seconds, keys in ((16, 6), (16, 6), (16, 7)):
        phone.wait(seconds)
        assert [phone.launch().call(), phone.count("key")] == ["unavailable key_limit", keys]
    phone.heal()
    assert [phone.launch().call(), phone.count("key")] == ["signed", 7]


def test_swift_failing_assertions_fail_only_attested_requests(phone):
    app = phone.launch()
    assert app.call() == "signed"
    phone.fail("evidence", "crash")
    for _ in range(8):
        assert [app.call("/attested/a").split()[0], app.call()] == ["unavailable", "signed"]
    assert [phone.launch().call(), phone.count("key")] == ["signed", 6]
    phone.heal()
    assert app.call("/attested/a") == "attested"


def test_swift_the_old_install_stays_until_a_new_one_exists(phone):
    app = phone.launch()
    install = app.call(seeing="install")
    phone.lose("attest")
    phone.fail(ENROLL, "502")
    assert app.call("/attested/a") == "network"
    phone.wait(700)
    assert phone.launch().call(seeing="install") == install
    phone.heal()
    assert [app.call("/attested/a"), phone.count("key")] == ["attested", 2]


def test_swift_a_dead_session_key_costs_no_app_attest_key(phone):
    app = phone.launch()
    install = app.call(seeing="install")
    phone.lose("session")
    assert [app.call(seeing="install"), phone.count("key")] == [install, 1]


@pytest.mark.parametrize("is_refused", [True, False])
def test_kotlin_an_unattested_key_is_replaced(phone, is_refused):
    phone.fail("attest", "outage")
    app = phone.launch()
    assert [app.call("/any/a", seeing="tier"), app.call(), phone.count(ENROLL)] == [
        "low",
        "refused tier_insufficient",
        1,
    ]
    phone.heal()
    phone.wait(31 if is_refused else 700)
    assert [app.call("/a" if is_refused else "/any/a", seeing="tier"), len(phone.log("keys"))] == ["strong", 1]


@pytest.mark.parametrize("times", [1, 2, 1_000_000])
def test_kotlin_a_busy_keystore_costs_no_install(phone, times):
    app = phone.launch()
    install = app.call(seeing="install")
    phone.fail("sign", "outage", times)
    assert app.call("/open/a") in ("signed", "unverified")
    wait_for("the attempt to end", lambda: app.do("state")["state"] in ("ready", "failed"))
    phone.heal()
    phone.wait(30)
    assert [app.call(seeing="install"), len(phone.log("keys"))] == [install, 1]


def test_kotlin_play_is_asked_again_when_the_tier_is_refused(phone):
    phone.fail("evidence", "-9", times=1)
    assert [phone.launch().call(seeing="tier"), phone.count("key")] == ["strong", 1]


def test_kotlin_an_invalid_play_provider_is_prepared_again(phone):
    phone.fail("evidence", "-19", times=1)
    assert [phone.launch().call(seeing="tier"), phone.count("invalidate"), phone.count("key")] == ["strong", 1, 1]


def test_kotlin_play_is_asked_again_soon_and_the_app_learns_its_code(phone):
    phone.fail("evidence", "-15")
    app = phone.launch()
    result = app.result()
    assert [result["error"], result["play_error"], result["remedy"]] == [
        "refused tier_insufficient",
        "-15",
        "get_integrity",
    ]
    assert [app.many(10), phone.count("evidence")] == [{"refused tier_insufficient"}, 2]
    assert "play_failed:-15" in phone.log("events")
    phone.heal()
    phone.wait(31)
    wait_for("the verdict", lambda: app.call("/any/a", seeing="tier") == "strong")


def test_kotlin_processes_share_one_install(phone):
    apps = [phone.launch() for _ in range(3)]
    installs = {sending.outcome("install") for sending in [app.begin() for app in apps]}
    assert [len(installs), phone.count("key"), phone.round_trips] == [1, 1, 2]

    phone.wait(700)
    with next((phone.directory / "storage").glob("*.lock")).open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        tries = phone.count("lock")
        waiting = apps[0].begin()
        wait_for("the client to find it locked", lambda: phone.count("lock") > tries + 2)
        assert phone.count(CHALLENGE) == 1
    assert {waiting.outcome("install")} == installs
