"""What each release stored on a phone still opens. The names and layouts here are those releases' and must not change.

Keys and tokens cannot be pinned, since each run has its own. So a phone enrols first, and its storage is then replaced
by the release's form, filled with those values."""

import base64
import json
import time

import pytest
from client_rig import ENROLL, digest

# Swift's JSONEncoder counts dates from 2001.
APPLE_EPOCH = 978307200


def slot(phone):
    """Ann's, on this gateway. Kotlin's URL type adds the slash."""
    return digest(f"{phone.gateway.url}{'/' if phone.library == 'kotlin' else ''} false ann".encode())


def replace_storage(phone, items):
    for name in phone.ask("stored") | items:
        value = items.get(name)
        phone.ask("store", name=name, value=json.dumps(value) if isinstance(value, dict | list) else value)


def launch(phone):
    """Gives the install that the API sees, and how many round trips the launch cost."""
    before = phone.round_trips
    return phone.launch(user="ann", version=7).call(seeing="install"), phone.round_trips - before


def stored_json(phone, kind):
    return json.loads(phone.ask("stored")[f"{kind}.{slot(phone)}"])


def only(record, *members):
    return {member: record[member] for member in members}


def test_swift_an_install_of_9114bbf(phone):
    install, _ = launch(phone)
    record = only(stored_json(phone, "install"), "attestKeyID", "sessionKey", "installID")
    replace_storage(phone, {f"install.{slot(phone)}": record, "new-keys": [time.time()] * 5})
    assert [launch(phone), phone.count("key")] == [(install, 2), 1]


def test_swift_a_key_that_9114bbf_had_not_yet_attested(phone):
    phone.fail("attest", "outage")
    assert launch(phone)[0] == "unavailable devicecheck_4"
    phone.heal()
    keys = only(stored_json(phone, "install")["candidate"], "attestKeyID", "sessionKey")
    replace_storage(phone, {f"install.{slot(phone)}": keys})
    assert [phone.launch(user="ann").call(), phone.count("key"), phone.count("session_key")] == ["signed", 1, 1]


def test_swift_an_install_and_token_of_677123a(phone):
    install, _ = launch(phone)
    record = only(stored_json(phone, "install"), "attestKeyID", "sessionKey", "installID", "evidenceAt")
    token = only(stored_json(phone, "token"), "text", "tier", "life", "askedAt", "keyThumbprint", "appVersion")
    token["askedAt"] = only(token["askedAt"], "date", "elapsed")
    replace_storage(phone, {f"install.{slot(phone)}": record, f"token.{slot(phone)}": token, "bucket": [42]})
    assert [launch(phone), phone.count("evidence")] == [(install, 0), 0]
    # Only the stored time says that evidence is due.
    phone.wait(80000)
    assert [launch(phone), phone.count("evidence"), phone.ask("stored")["bucket"]] == [(install, 2), 1, "[42]"]


def test_swift_an_enrolment_that_677123a_had_not_finished(phone):
    phone.fail(ENROLL, "502")
    assert launch(phone)[0] == "network"
    phone.heal()
    candidate = only(stored_json(phone, "install")["candidate"], "attestKeyID", "sessionKey", "hasFailed", "enrolment")
    candidate["enrolment"] = only(candidate["enrolment"], "installID", "challenge", "body")
    replace_storage(phone, {f"install.{slot(phone)}": {"candidate": candidate}})
    assert [phone.launch(user="ann").call(), phone.count("key"), phone.count("attest")] == ["signed", 1, 1]


def test_kotlin_an_install_of_9114bbf(phone):
    install, _ = launch(phone)
    items = {f"key-{slot(phone)}": phone.log("keys")[0], f"play-{slot(phone)}": "1700000000000"}
    replace_storage(phone, items | {"new-keys": "1700000000000"})
    # It had no verdict from Play, so one is asked for.
    assert [launch(phone), phone.count("key"), phone.count("evidence")] == [(install, 2), 1, 2]


def test_kotlin_an_install_and_token_of_677123a(phone):
    app = phone.launch(user="ann", version=7)
    install, text = app.call(seeing="install"), app.result("/token/a", via="token")["X-Attest-Token"]
    (alias,) = phone.log("keys")
    now = int(time.time() * 1000)
    token = f"{text}\nstrong\n600000\n{now},{2**62}\n{alias}\n7\nfalse"
    # The simulated Keystore encrypts by reversing.
    encrypted = base64.urlsafe_b64encode(token.encode()[::-1]).decode().rstrip("=")
    items = {"key": alias, "token": encrypted, "evidence": str(now), "dead": "attestgate-gone"}
    replace_storage(phone, {f"{name}-{slot(phone)}": value for name, value in items.items()} | {"bucket": "42"})
    assert [launch(phone), phone.count("evidence")] == [(install, 0), 1]
    # Only the stored time says that evidence is due.
    phone.wait(80000)
    assert [launch(phone), phone.count("evidence"), phone.ask("stored")["bucket"]] == [(install, 2), 2, "42"]


def test_kotlin_an_enrolment_that_677123a_had_not_finished(phone):
    install, _ = launch(phone)
    play = f"{int(time.time() * 1000)} 20 -15"
    replace_storage(phone, {f"next-{slot(phone)}": phone.log("keys")[0], f"play-{slot(phone)}": play})
    # Play has just failed many times, so it is not asked yet.
    assert phone.launch(user="ann").call("/any/a", seeing="install") == install
    assert [phone.count("key"), phone.count("evidence")] == [1, 1]


@pytest.mark.native
def test_a_pause_of_677123a(phone, gateway):
    # Its start on the device's own clock is out of reach, so the date alone gives its age.
    if phone.library == "swift":
        since = {"date": time.time() - APPLE_EPOCH, "elapsed": 2**40}
        items = {f"pause.{gateway.url}": {"since": since, "seconds": 600}}
    else:
        items = {f"pause-{digest(gateway.url.encode())}": f"{int(time.time() * 1000)},{2**62} 600000"}
    replace_storage(phone, items)
    assert launch(phone) == ("unavailable paused", 0)
    phone.wait(601)
    assert phone.launch().call() == "signed"
