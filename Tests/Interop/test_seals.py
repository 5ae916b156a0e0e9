"""Sealed proofs with other people's JOSE libraries, on real replicas."""

import json

from harness.phone import SealingPhone
from harness.processes import BINARY, run, wait_for

SESSION = {"keys": ["session.pem"], "sealed_methods": ["GET", "HEAD"]}


def sealing_phone(origin, port, credential):
    phone = SealingPhone(origin)
    assert phone.obtain_token(port, credential).status == 200
    return phone


def test_jwcrypto_opens_the_key_and_any_replica_takes_its_seal_once(stack):
    redis, origin = stack.redis(), "https://api.example.com"
    settings = {"store": f"redis://127.0.0.1:{redis.port}", "session": SESSION, "public_url": origin}
    api = stack.sample_api()
    first, second = (stack.gateway(api, **settings) for _ in range(2))
    phone = sealing_phone(origin, first.port, stack.credential)
    assert [len(phone.seal_key), phone.sealed_methods] == [32, ["GET", "HEAD"]]

    request = phone.seal("/a")
    assert request.send(second.port).json["headers"]["x-attest-proof"] == "sealed"
    assert request.send(first.port).outcome == "proof_replayed"


def test_a_seal_is_refused_wherever_it_is_not_meant(stack):
    api = stack.sample_api()
    gateway = stack.gateway(api, session=SESSION | {"sealed_methods": ["GET", "POST"]})
    phone, thief = (sealing_phone(gateway.url, gateway.port, stack.credential) for _ in range(2))
    thief.token = phone.token
    for request in [
        phone.seal("/a", "DELETE"),
        phone.seal("/a?_method=DELETE"),
        phone.seal("/a", X_HTTP_Method_Override="DELETE"),
        phone.seal("/attested/a", X_Attest_Evidence=stack.credential),
        phone.seal("/attest/v1/grant", "POST", b'{"method": "PUT", "target": "/a"}'),
        phone.seal("/attest/v1/session", "POST", b'{"install_id": "a"}'),
        thief.seal("/a"),
    ]:
        assert request.send(gateway.port).outcome == "proof_invalid", request
    outcomes = [phone.seal(target).send(gateway.port).outcome for target in ("/attested/a", "/a")]
    assert outcomes == ["evidence_required", "200"]
    stack.policy(api, gateway.port, admin=f"127.0.0.1:{gateway.admin}")
    gateway.reload()
    assert phone.seal("/a").send(gateway.port).outcome == "proof_invalid"


def test_the_simulated_phone_and_fleet_seal_or_say_why_they_cannot(stack):
    api = stack.sample_api()
    sealing, plain = stack.gateway(api, session=SESSION), stack.gateway(api)
    load = [BINARY, "load", "--simulation", stack.simulation, "--scenario", "sealed", "--json", "--rate", 100]
    load += ["--duration", "200ms", "--installs", 4, "--connections", 4, "--url"]
    assert json.loads(run(*load, sealing.url))["outcomes"] == {"200": 20}
    wait_for("the log", lambda: sealing.process.output.count('"proof":"sealed"') == 20)
    call = [BINARY, "simulate", "phone", stack.simulation, "--proof", "sealed", "--url"]
    assert '"x-attest-proof":"sealed"' in run(*call, sealing.url)
    for command in (load, call):
        refused = stack.start(*command, plain.url)
        assert refused.child.wait(30) == 1 and "add `sealed_methods: [GET]`" in refused.output
