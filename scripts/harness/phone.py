"""A client of the wire protocol that shares no code with the gateway. It enrols with a debug credential."""

import base64
import hashlib
import http.client
import json
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwcrypto import jwe, jwk
from jwt.algorithms import ECAlgorithm


def derived_key(name: str) -> ec.EllipticCurvePrivateKey:
    """The same key for the same name, so that a fixture's phone needs no key file."""
    return ec.derive_private_key(int.from_bytes(hashlib.sha256(name.encode()).digest()[:31]), ec.SECP256R1())


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def outcome(self) -> str:
        return self.headers.get("X-Attest-Error", str(self.status))

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class AdminPort(int):
    """The port of an admin listener. A request to it carries the token that the gateway made, if it made one."""

    token_file: Path | None = None

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": "Bearer " + self.token} if self.token else {}

    @property
    def token(self) -> str:
        return self.token_file.read_text().strip() if self.token_file and self.token_file.exists() else ""


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    def send(self, port: int, timeout: float = 10, source: str | None = None) -> Reply:
        """`source` is the loopback address to send from."""
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout, (source, 0) if source else None)
        headers = (port.authorization if isinstance(port, AdminPort) else {}) | self.headers
        try:
            connection.request(self.method, self.target, self.body or None, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()


class Phone:
    def __init__(self, origin: str, key: ec.EllipticCurvePrivateKey | None = None, address: str | None = None) -> None:
        self.address = address
        self.origin, self.install_id, self.token = origin, "", ""
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.header = {"typ": "dpop+jwt", "jwk": ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)}
        self.last_challenge = ""
        # More claims for the proofs with which it asks for a token.
        self.stated: dict[str, object] = {}

    def proof(self, method: str, target: str, **claims: object) -> str:
        url = self.origin + target.split("?")[0]
        usual = {"jti": secrets.token_urlsafe(12), "htm": method, "htu": url, "iat": int(time.time())}
        return jwt.encode(usual | claims, self.key, "ES256", self.header)

    def token_request(self, challenge: str, credential: str | None = None) -> Request:
        """An enrolment with a credential, else a renewal."""
        target = "/attest/v1/enroll" if credential else "/attest/v1/session"
        body = {"platform": "debug", "credential": credential} if credential else {"install_id": self.install_id}
        proof = self.proof("POST", target, nonce=challenge, **self.stated)
        return Request("POST", target, {"DPoP": proof}, json.dumps(body).encode())

    def challenge(self, port: int, purpose: str) -> Reply:
        return Request("POST", "/attest/v1/challenge", body=json.dumps({"purpose": purpose}).encode()).send(
            port, source=self.address
        )

    def obtain_token(self, port: int, credential: str | None = None) -> Reply:
        reply = self.challenge(port, "enroll" if credential else "session")
        if reply.status == 200:
            self.last_challenge = reply.json["challenge"]
            reply = self.token_request(self.last_challenge, credential).send(port, source=self.address)
        if reply.status == 200:
            self.install_id, self.token = reply.json["install_id"], reply.json["access_token"]
        return reply

    def sign(self, method: str, target: str, body: bytes = b"", covers_body: bool = True) -> Request:
        claims = {"rh": digest(f"{method}\n{target}\n\n".encode() + body)} if covers_body else {}
        proof = self.proof(method, target, ath=digest(self.token.encode()), **claims)
        return Request(method, target, {"X-Attest-Token": self.token, "DPoP": proof}, body)

    def grant(self, port: int, target: str, uses: int) -> Request:
        """Asks for a grant, and gives the request that it allows."""
        body = json.dumps({"method": "POST", "target": target, "uses": uses}).encode()
        reply = self.sign("POST", "/attest/v1/grant", body).send(port)
        if reply.status != 200:
            raise RuntimeError(f"a grant was refused with {reply.outcome}")
        return Request("POST", target, {"X-Attest-Grant": reply.json["grant"]}, b"upload")

    def step_up(self, user: str, seconds: int) -> Request:
        """A request that the sample API answers by saying that `user` has passed its second factor."""
        request = self.sign("GET", "/login")
        request.headers |= {"X-Sample-User": user, "X-Sample-Step-Up": str(seconds)}
        return request


class SealingPhone(Phone):
    """Asks for a seal key with each token."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self.seal_key = b""
        self.sealed_methods: list[str] = []

    def obtain_token(self, port: int, credential: str | None = None) -> Reply:
        recipient = jwk.JWK.generate(kty="EC", crv="P-256")
        self.stated = {"epk": recipient.export_public(as_dict=True)}
        reply = super().obtain_token(port, credential)
        if reply.status == 200:
            self.seal_key, self.sealed_methods = b"", []
            if offer := reply.json.get("seal"):
                opened = jwe.JWE(algs=["ECDH-ES", "A256GCM"])
                opened.deserialize(offer["key"], recipient)
                self.seal_key, self.sealed_methods = opened.payload, offer["methods"]
        return reply

    def seal(self, target: str, method: str = "GET", body: bytes = b"", **headers: str) -> Request:
        claims = {"jti": secrets.token_urlsafe(12), "htm": method, "htu": self.origin + target.split("?")[0], "iat": 1}
        claims |= {"ath": digest(self.token.encode()), "rh": digest(f"{method}\n{target}\n\n".encode() + body)}
        proof = jwt.encode(claims, self.seal_key, "HS256", {"typ": "sealed+jwt"})
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return Request(method, target, named | {"X-Attest-Token": self.token, "DPoP": proof}, body)
