"""Rollout, versions and remedies."""

import base64
import json

from client_rig import ENROLL, SESSION

from harness.processes import wait_for

PLATFORM_CALLS = ("key", "session_key", "attest", "evidence", "sign", "device_token")


def claims(phone, path):
    proof = [event for event in phone.log("events") if event.startswith(f"proof:{path}:")][-1]
    return json.loads(base64.urlsafe_b64decode(proof.split(".")[1] + "=="))


def test_a_paused_phone_touches_no_platform_api(phone, gateway):
    gateway.start(app={"rollout": "0%"})
    for app in (phone.launch(), phone.launch()):
        app.do("retry_now")
        assert [app.call("/open/a"), app.call()] == ["unverified", "unavailable paused"]
    assert [phone.count(*PLATFORM_CALLS), phone.round_trips] == [0, 1]
    wait_for("the reason", lambda: gateway.reasons() == ["paused"] * 4)
    gateway.reload(app={"rollout": "100%"})
    phone.wait(3600)
    assert app.call() == "signed"


def test_the_kill_switch_stops_an_enrolled_phone_at_its_next_challenge(phone, gateway):
    app = phone.launch()
    install = app.call(seeing="install")
    gateway.reload(app={"rollout": "0%"})
    before = phone.count(*PLATFORM_CALLS)
    assert [app.call("/open-attested/a", attested=True), app.call("/open/a")] == ["unverified", "unverified"]
    assert phone.launch().call("/open/a") == "unverified"
    phone.wait(3600)
    assert [phone.launch().call("/open/a"), phone.count(*PLATFORM_CALLS)] == ["unverified", before]
    gateway.reload()
    phone.wait(3600)
    assert app.call(seeing="install") == install


def test_the_bucket_is_drawn_once_and_decides(phone, gateway):
    assert phone.launch().call() == "signed"
    drawn = phone.ask("stored")["bucket"]
    bucket = int(drawn.strip("[]"))
    for share, outcome in ((bucket, "unverified"), (bucket + 1, "signed")):
        gateway.reload(app={"rollout": f"{share}%"})
        phone.wait(3600)
        assert [phone.launch(user="other").call("/open/a"), phone.ask("stored")["bucket"]] == [outcome, drawn]


def test_an_old_version_is_told_to_upgrade_and_passes_once_it_has(phone, gateway):
    gateway.start(app={"min_version": 5000})
    old = phone.launch(version=7)
    assert [old.call(), old.call("/open/a")] == ["upgrade", "unverified"]
    assert [phone.launch(version=5000).call(), phone.count("key")] == ["signed", 1]


def test_the_proof_states_the_version(phone):
    assert [phone.launch(version=version).call() for version in (7, 8)] == ["signed", "signed"]
    assert [claims(phone, path)["app_version"] for path in (ENROLL, SESSION)] == ["7", "8"]


def test_swift_the_device_token_is_sent_if_it_comes_soon(phone):
    assert phone.launch().call() == "signed"
    assert base64.b64decode(claims(phone, ENROLL)["device_token"]) == b"simulated"
    phone.wait(700)
    phone.fail("device_token", "stall")
    assert phone.launch().call() == "signed" and "device_token" not in claims(phone, SESSION)


def test_kotlin_a_refusal_names_plays_dialog(phone, gateway):
    # The simulated phone is flawless, so the tier objects to one of its device labels.
    demands = {"device": {"not": ["MEETS_STRONG_INTEGRITY"]}}
    tiers = [{"name": "standard", "android": demands}, {"name": "low", "android": "any", "apple": "any"}]
    gateway.start(tiers=tiers, routes=[{"path": "/**"}])
    app = phone.launch()
    result = app.result()
    assert [result["error"], result["remedy"]] == ["refused tier_insufficient", "get_integrity"]
    # What follows a dialog.
    gateway.reload()
    app.do("reattest")
    assert [app.call(), phone.count("evidence")] == ["signed", 2]
