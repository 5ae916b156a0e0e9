"""Session keys in SoftHSM, through whichever PKCS #11 support this system's OpenSSL has."""

import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from harness.phone import Request
from harness.processes import BINARY, run, wait_for

pytestmark = pytest.mark.slow

PIN = "48&15;16-hunter2"
MODULE = "/usr/lib/softhsm/libsofthsm2.so"
URI = f"pkcs11:token=gateway;object=session?module-path={MODULE}"
UPSTREAM_KEYS = {"upstream_keys": ["session.pem"]}
KEY = URI + "&pin-source=pin"
ROUTES = [{"path": "/upload", "grants": True, "tier": "debug"}, {"path": "/**", "tier": "debug"}]


class Device:
    def __init__(self, stack):
        self.stack, self.tokens = stack, stack.path / "tokens"
        stack.write("simulation/pin", PIN + "\n")

    def initialise(self, pin=PIN, curve="P-256"):
        """Gives the public half of the new key."""
        shutil.rmtree(self.tokens, ignore_errors=True)
        self.tokens.mkdir()
        pem = run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", f"ec_paramgen_curve:{curve}")
        run("softhsm2-util", "--init-token", "--free", "--label", "gateway", "--pin", pin, "--so-pin", "12345678")
        names = ["--token", "gateway", "--label", "session", "--id", "01", "--pin", pin]
        run("softhsm2-util", "--import", self.stack.write("imported.pem", pem), *names)
        return load_pem_private_key(pem.encode(), None).public_key()


@pytest.fixture
def device(stack, need, monkeypatch):
    need("softhsm2-util")
    made = Device(stack)
    monkeypatch.setenv("SOFTHSM2_CONF", str(stack.write("softhsm.conf", f"directories.tokendir = {made.tokens}\n")))
    made.public_key = made.initialise()
    return made


def start(stack, **session):
    return stack.gateway(
        stack.sample_api(), session=session | UPSTREAM_KEYS, routes=ROUTES, limits={"per_address": "100000/s"}
    )


def change(gateway, **session):
    session |= UPSTREAM_KEYS
    gateway.policy.write_text(yaml.safe_dump(yaml.safe_load(gateway.policy.read_text()) | {"session": session}))
    gateway.reload()


def signer_of(token, gateway):
    """The key of the JWKS with which PyJWT verifies the token."""
    keys = jwt.PyJWKSet.from_dict(Request("GET", "/attest/v1/jwks.json").send(gateway.port).json)
    key = keys[jwt.get_unverified_header(token)["kid"]].key
    jwt.decode(token, key, ["ES256"], audience="shop")
    return key


def helpers(gateway):
    lists = Path(f"/proc/{gateway.process.child.pid}/task").glob("*/children")
    return [int(child) for children in lists for child in children.read_text().split()]


def is_up(gateway):
    return 'attestgate_vendor_up{vendor="signer"} 1' in Request("GET", "/metrics").send(gateway.admin).body.decode()


def wait_for_cause(gateway, phone, cause):
    wait_for(cause, lambda: phone.obtain_token(gateway.port).status == 503 and cause in gateway.process.output)


def test_rotating_from_a_file_to_the_device_and_back_drops_no_request(stack, device):
    gateway = start(stack, keys=["session.pem"])
    phones, outcomes, is_done = [stack.phone(gateway.port) for _ in range(4)], [], threading.Event()

    def traffic(phone):
        while not is_done.is_set():
            outcomes.append(phone.sign("GET", "/a").send(gateway.port).outcome)
            outcomes.append(phone.obtain_token(gateway.port).outcome)

    steps = [["session.pem", KEY], [KEY, "session.pem"], [KEY], [KEY, "session.pem"], ["session.pem", KEY]]
    with ThreadPoolExecutor(len(phones)) as pool:
        running = [pool.submit(traffic, phone) for phone in phones]
        try:
            for keys in [*steps, ["session.pem"]]:
                change(gateway, keys=keys)
                # Each phone renews twice, so that none holds a token from before.
                for _ in range(2):
                    before = [phone.token for phone in phones]
                    wait_for("renewals", lambda before=before: not {phone.token for phone in phones} & set(before))
                assert {signer_of(phone.token, gateway) == device.public_key for phone in phones} == {keys[0] == KEY}
        finally:
            is_done.set()
    assert [task.exception() for task in running] == [None] * len(phones) and set(outcomes) == {"200"}
    wait_for("the unused helper to end", lambda: not helpers(gateway))


def test_a_frozen_device_is_an_outage_that_no_forwarded_request_waits_for(stack, device):
    gateway = start(stack, keys=[KEY])
    phone = stack.phone(gateway.port)
    [helper] = helpers(gateway)
    renewal = phone.token_request(phone.challenge(gateway.port, "session").json["challenge"])
    os.kill(helper, signal.SIGSTOP)
    away = device.tokens.rename(stack.path / "away")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(renewal.send, gateway.port)
        assert phone.sign("GET", "/a").send(gateway.port).status == 200
        made_for_grant = phone.grant(gateway.port, "/upload", 1).send(gateway.port).json["headers"]["x-attest-token"]
        assert not waiting.done() and signer_of(made_for_grant, gateway) != device.public_key
    assert (waiting.result().outcome, waiting.result().headers["X-Attest-Action"]) == ("vendor_unavailable", "retry")
    assert not is_up(gateway)

    # Nothing is spent while it is known to be down, so the very same enrolment passes afterwards.
    enrolment = phone.token_request(phone.challenge(gateway.port, "enroll").json["challenge"], stack.credential)
    assert enrolment.send(gateway.port).outcome == "vendor_unavailable"
    change(gateway, keys=[KEY])
    passed_on = phone.sign("GET", "/a").send(gateway.port).json["headers"]["x-attest-token"]
    assert signer_of(passed_on, gateway) != device.public_key
    away.rename(device.tokens)
    wait_for("the device to be back", lambda: is_up(gateway))
    assert signer_of(enrolment.send(gateway.port).json["access_token"], gateway) == device.public_key
    assert "did not answer within 2s" in gateway.process.output and "hunter2" not in gateway.process.output


def test_a_refused_pin_is_not_repeated_and_another_key_is_not_used_unasked(stack, device):
    gateway = start(stack, keys=[KEY])
    phone = stack.phone(gateway.port)
    other_key = device.initialise(pin="changed-pin")
    if phone.obtain_token(gateway.port).status == 200:
        # The provider signs with a copy of the key, which lasts as long as its session with the device.
        os.kill(helpers(gateway)[0], signal.SIGKILL)
    wait_for_cause(gateway, phone, "PIN")
    wait_for("the helper to end", lambda: not helpers(gateway))
    with pytest.raises(TimeoutError):
        wait_for("another login", lambda: helpers(gateway), seconds=1, pause=0.002)
    stack.write("simulation/pin", "changed-pin")
    wait_for_cause(gateway, phone, "names another key")
    gateway.reload()
    assert phone.obtain_token(gateway.port).status == 200 and signer_of(phone.token, gateway) == other_key


def test_the_helper_ends_with_the_gateway(stack, device):
    gateway = start(stack, keys=[URI + "&pin-value=48%2615%3B16-hunter2"])
    [helper] = helpers(gateway)
    assert "hunter2" not in Path(f"/proc/{helper}/cmdline").read_text()
    gateway.process.child.kill()
    status = Path(f"/proc/{helper}/status")
    wait_for("the helper to end", lambda: not status.exists() or "zombie" in status.read_text())


def test_a_key_that_cannot_be_used_is_explained_without_the_pin(stack, device):
    def expect(uri, told, command=("serve",)):
        policy = stack.policy(stack.vendors, 0, session={"keys": [uri]} | UPSTREAM_KEYS)
        done = subprocess.run([BINARY, *command, "--policy", policy], capture_output=True, text=True, timeout=30)
        said = done.stdout + done.stderr
        assert done.returncode == 1 and f"{policy}:" in said and told in said and "hunter2" not in said, said

    expect(URI + "&pin-value=wrong-hunter2", "incorrect")
    expect(URI + "&pin-source=absent", "absent: No such file")
    for uri in [URI, KEY.replace("session", "absent"), KEY.replace(MODULE, "/absent.so")]:
        expect(uri, "cannot be opened")
    device.initialise(curve="P-384")
    expect(KEY, "no P-256 key", ["check", "--connect"])
