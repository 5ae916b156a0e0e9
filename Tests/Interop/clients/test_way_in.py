"""Every honest phone gets from its first launch to a payment, and does without evidence only while it has none."""

import hashlib
import json

import pytest
from client_rig import ENROLL

from harness.processes import BINARY, run, wait_for

pytestmark = pytest.mark.native

ROUTES = [
    {"path": "/login", "tier": "unproven"},
    {"path": "/pay", "proof": "attested", "step_up": "any"},
    {"path": "/attested", "proof": "attested", "tier": "unproven"},
    {"path": "/**"},
]
GRAPHENE = {"boot": "self_signed", "boot_key": hashlib.sha256(b"GrapheneOS").hexdigest()}
PLAY_STORE_NOT_FOUND = "-2"
DAY = 86400


@pytest.fixture
def offer(gateway, api):
    """Starts the gateway with a login and a payment that are open to installs without evidence."""
    api.answers["/login?code"] = (200, {"X-Attest-User": "ann", "X-Attest-Step-Up": 600})

    def start(**changes):
        gateway.start(**{"unattested": True, "routes": ROUTES} | changes)

    return start


def pay(app, **options):
    """Gives the platform, tier and proof with which the API saw the payment, after one step-up."""
    assert app.call("/pay", "POST", **options) == "step_up"
    assert app.call("/login?code", "POST") == "signed"
    seen = json.loads(app.result("/pay", "POST", **options)["body"])
    assert seen["x-attest-step-up-user"] == "ann"
    return [seen[f"x-attest-{name}"] for name in ("platform", "tier", "proof")]


def platform(app):
    return app.call("/login", seeing="platform")


def settle(app):
    wait_for("the attempt to end", lambda: app.do("state")["state"] in ("ready", "failed"))


def has_unattested_install(phone):
    return any(name.startswith("unattested") for name in phone.ask("stored"))


@pytest.mark.parametrize("kind", ["unsupported", "untrusted", "broken"])
@pytest.mark.parametrize("options", [{}, {"attested": True}], ids=["asked", "marked"])
def test_a_device_without_evidence_pays_after_a_step_up(phone, offer, kind, options):
    offer()
    phone.ask("device", kind=kind)
    app = phone.launch(requires_token=True)
    assert pay(app, **options) == ["unattested", "unproven", "signed"]
    assert [app.call("/attested", **options), app.call()] == ["unavailable unsupported", "refused tier_insufficient"]
    settle(app)
    assert app.do("state") == {"state": "ready", "tier": "unproven"}
    install = app.call("/login", seeing="install")
    assert phone.launch().call("/login", seeing="install") == install
    phone.wait(700)
    assert phone.launch().call("/login", seeing="install") == install


def test_swift_an_old_mac_with_no_secure_enclave(phone, offer):
    offer()
    phone.ask("device", kind="unsupported")
    phone.fail("session_key", "crash")
    app = phone.launch()
    assert pay(app, attested=True) == ["unattested", "unproven", "signed"]
    phone.wait(40 * DAY)
    install = app.call("/login", seeing="install")
    assert phone.launch(extension=True).call("/login", seeing="install") == install
    assert [phone.count("key", "attest", "evidence"), phone.count(ENROLL)] == [0, 1]


def test_swift_app_attest_that_keeps_failing(phone, offer):
    offer()
    phone.fail("attest", "crash")
    assert [pay(phone.launch()), phone.count("key")] == [["unattested", "unproven", "signed"], 3]


@pytest.mark.parametrize("options", [{}, {"attested": True}], ids=["asked", "marked"])
def test_kotlin_no_play_and_a_trusted_chain(phone, offer, options):
    offer()
    phone.fail("evidence", PLAY_STORE_NOT_FOUND)
    app = phone.launch(requires_token=True)
    assert pay(app, **options) == ["android", "low", "signed"]
    assert [app.call("/attested", **options), has_unattested_install(phone)] == ["unavailable play_2", False]


@pytest.mark.parametrize("has_play", [True, False])
def test_kotlin_grapheneos(phone, offer, has_play):
    offer(extend_tiers=[{"tier": "standard", "admit": {"android": GRAPHENE}}])
    phone.ask("device", kind="graphene")
    app = phone.launch()
    if has_play:
        assert [app.call("/pay", "POST"), app.call(seeing="tier")] == ["attested", "standard"]
    else:
        phone.fail("evidence", PLAY_STORE_NOT_FOUND)
        assert pay(app, attested=True) == ["android", "standard", "signed"]


@pytest.mark.parametrize("reaches_play", [True, False])
def test_kotlin_a_first_launch_during_googles_outage(phone, offer, simulation, reaches_play):
    offer()
    # The gateway has been running, so it has Google's revocation list.
    assert platform(phone.launch(user="earlier")) == "android"
    google = simulation.processes[0]
    google.kill()
    try:
        if not reaches_play:
            # Another phone shows the gateway that Google is down.
            assert platform(phone.launch(user="other")) == "android"
            phone.fail("evidence", "outage")
        app = phone.launch(user="new", token_wait=600, timeout=600, retry_budget=0)
        assert [app.call("/login", seeing="tier"), app.call()] == ["low", "refused vendor_unavailable"]
        assert pay(app, attested=True) == ["android", "low", "signed"]
        install = app.call("/login", seeing="install")
    finally:
        google.start()
    phone.heal()

    def has_risen():
        phone.wait(100)
        return app.call("/login", seeing="tier") == "strong"

    wait_for("the gateway to ask Google again", has_risen, pause=0.3)
    assert [app.call("/pay", "POST"), app.call(seeing="install")] == ["attested", install]


def test_a_sealed_payment_is_sent_again_for_its_step_up(phone, offer):
    offer(session={"keys": ["session.pem"], "sealed_methods": ["POST"]})
    phone.ask("device", kind="unsupported")
    app = phone.launch()
    assert [app.call("/login", "POST"), pay(app)] == ["sealed", ["unattested", "unproven", "signed"]]


@pytest.mark.parametrize("kind", ["unsupported", "untrusted", "broken"])
def test_it_moves_up_by_itself(phone, offer, kind):
    offer()
    phone.ask("device", kind=kind)
    assert platform(phone.launch()) == "unattested"
    phone.ask("device", kind="usual")
    phone.wait(3700)
    app = phone.launch()
    app.do("start")
    wait_for("the attested install", lambda: app.do("state").get("tier") == "strong")
    assert [app.call("/pay", "POST"), has_unattested_install(phone)] == ["attested", False]
    assert [phone.launch().call(seeing="tier"), len(phone.log("keys"))] == ["strong", phone.library == "kotlin"]


def test_a_refusal_makes_it_move_up_sooner(phone, offer):
    offer()
    phone.ask("device", kind="broken")
    app = phone.launch()
    for _ in range(4):
        assert app.call() == "refused tier_insufficient"
        settle(app)
        phone.wait(16)
    phone.ask("device", kind="usual")
    assert app.call("/pay", "POST") == "attested"


def test_refused_evidence_is_tried_again_less_and_less_often(phone, offer):
    offer()
    phone.ask("device", kind="untrusted")
    app = phone.launch()
    installs = set()
    for _ in range(24):
        installs.add(app.call("/login", seeing="install"))
        assert app.call() == "refused tier_insufficient"
        settle(app)
        phone.wait(3601)
    # At once, and after 1, 5 and 21 hours. One more enrolment is the one without evidence.
    assert [len(installs), phone.count(ENROLL)] == [1, 5]


@pytest.mark.parametrize("kind", ["unsupported", "untrusted", "broken"])
def test_without_the_offer_there_is_no_such_install(phone, offer, kind):
    offer(unattested=False, routes=[{"path": "/**"}])
    phone.ask("device", kind=kind)
    app = phone.launch()
    causes = {"unsupported": "unavailable unsupported", "broken": "device"}
    causes["untrusted"] = "refused evidence_invalid" if phone.library == "swift" else causes["unsupported"]
    for _ in range(2):
        assert app.call() == causes[kind]
        phone.wait(2 * DAY)
    assert [phone.count(ENROLL), has_unattested_install(phone)] == [2 if kind == "untrusted" else 0, False]


def test_an_offer_that_is_withdrawn(phone, offer, gateway):
    offer()
    phone.ask("device", kind="unsupported")
    app = phone.launch()
    assert platform(app) == "unattested"
    gateway.reload(routes=[{"path": "/**"}])
    phone.wait(700)
    assert [app.call(), has_unattested_install(phone)] == ["unavailable unsupported", False]


def test_an_outage_is_no_cause(phone, offer):
    offer()
    # This Android phone has nothing but Play.
    phone.ask("device", kind="weak" if phone.library == "kotlin" else "usual")
    for call, error in ((ENROLL, "502"), ("attest" if phone.library == "swift" else "evidence", "outage")):
        phone.fail(call, error)
        for _ in range(2):
            assert platform(phone.launch(user=error)) in (
                "network",
                "unavailable unsupported",
                "unavailable devicecheck_4",
            )
            phone.wait(3600)
        phone.heal()
    assert not has_unattested_install(phone)


def test_a_brief_fault_of_the_keystore_is_no_cause(phone, offer):
    offer()
    phone.fail("sign", "crash", times=2)
    assert [phone.launch().call(seeing="tier"), has_unattested_install(phone)] == ["strong", False]


def test_an_attested_install_outlasts_a_broken_keystore(phone, offer):
    offer()
    install = phone.launch().call(seeing="install")
    phone.ask("device", kind="broken")
    phone.wait(700)
    app = phone.launch()
    assert platform(app) == "device"
    settle(app)
    phone.wait(700)
    assert platform(app) == "unattested"
    phone.ask("device", kind="usual")
    phone.wait(16)
    assert app.call(seeing="install") == install


@pytest.mark.parametrize("kind", ["usual", "broken"])
def test_a_revoked_install_finds_no_other_way_in(phone, offer, gateway, kind):
    offer()
    phone.ask("device", kind=kind)
    gateway.installs("revoke", phone.launch().call("/login", seeing="install"))
    phone.ask("device", kind="usual")
    for _ in range(3):
        phone.wait(2 * DAY)
        assert platform(phone.launch()) == "refused install_revoked"
    assert phone.count(ENROLL) == 1


def test_a_ban_that_shows_on_moving_up_ends_the_install_without_evidence(phone, offer, gateway):
    offer()
    install = phone.launch().call(seeing="install")
    phone.ask("device", kind="broken")
    for outcome in ("device", "unattested"):
        phone.wait(700)
        assert platform(phone.launch()) == outcome
    gateway.installs("revoke", install)
    phone.ask("device", kind="usual")
    phone.wait(700)
    app = phone.launch()
    wait_for("the refusal", lambda: platform(app) == "refused install_revoked")
    assert not has_unattested_install(phone)


def test_a_deleted_install_without_evidence_enrols_again(phone, offer, gateway):
    offer()
    phone.ask("device", kind="untrusted")
    phone.fail(ENROLL, "lost", times=2)
    app = phone.launch()
    first = app.call("/login", seeing="install")
    gateway.installs("delete", first)
    phone.wait(700)
    attestations = phone.count("evidence" if phone.library == "kotlin" else "attest")
    assert [platform(app), app.call("/login", seeing="install") == first] == ["unattested", False]
    assert phone.count("evidence" if phone.library == "kotlin" else "attest") == attestations
    app.do("reset")
    wait_for("the key to go", lambda: not has_unattested_install(phone))


@pytest.mark.parametrize("kind", ["usual", "unsupported"])
def test_the_device_is_stated(phone, offer, gateway, kind):
    offer()
    phone.ask("device", kind=kind)
    install = phone.launch().call("/login", seeing="install")
    shown = run(BINARY, "installs", "show", "--policy", gateway.real.policy, install)
    assert "Simulated" in shown and "Phone 1" in shown
