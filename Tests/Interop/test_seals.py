"""Sealed proofs with other people's JOSE libraries, on real replicas."""

import json
import secrets

import jwt
from jwcrypto import jwe, jwk

from harness.phone import Phone, Request, digest
from harness.processes import BINARY, run, wait_for

SESSION = {"keys": ["session.pem"], "sealed_methods": ["GET", "HEAD"]}


class SealingPhone(Phone):
    def __init__(self, origin, port, credential):
        super().__init__(origin)
        recipient = jwk.JWK.generate(kty="EC", crv="P-256")
        target, challenge = "/attest/v1/enroll", self.challenge(port, "enroll").json["challenge"]
        request = self.token_request(challenge, credential)
        request.headers["DPoP"] = self.proof("POST", target, nonce=challenge, epk=recipient.export_public(as_dict=True))
        reply = request.send(port).json
        self.token, self.offer = reply["access_token"], reply["seal"]
        self.opened = jwe.JWE(algs=["ECDH-ES", "A256GCM"])
        self.opened.deserialize(self.offer["key"], recipient)

    def seal(self, target, method="GET", body=b"", **headers):
        claims = {"jti": secrets.token_urlsafe(12), "htm": method, "htu": self.origin + target.split("?")[0], "iat": 1}
        claims |= {"ath": digest(self.token.encode()), "rh": digest(f"{method}\n{target}\n\n".encode() + body)}
        proof = jwt.encode(claims, self.opened.payload, "HS256", {"typ": "sealed+jwt"})
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return Request(method, target, headers | {"X-Attest-Token": self.token, "DPoP": proof}, body)


def test_jwcrypto_opens_the_key_and_any_replica_takes_its_seal_once(stack):
    redis, origin = stack.redis(), "https://api.example.com"
    settings = {"store": f"redis://127.0.0.1:{redis.port}", "session": SESSION, "public_url": origin}
    api = stack.sample_api()
    first, second = (stack.gateway(api, **settings) for _ in range(2))
    phone = SealingPhone(origin, first.port, stack.credential)
    assert [len(phone.opened.payload), phone.offer["methods"]] == [32, ["GET", "HEAD"]]

    request = phone.seal("/a")
    assert request.send(second.port).json["headers"]["x-attest-proof"] == "sealed"
    assert request.send(first.port).outcome == "proof_replayed"


def test_a_seal_is_refused_wherever_it_is_not_meant(stack):
    api = stack.sample_api()
    gateway = stack.gateway(api, session=SESSION | {"sealed_methods": ["GET", "POST"]})
    phone, thief = (SealingPhone(gateway.url, gateway.port, stack.credential) for _ in range(2))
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
