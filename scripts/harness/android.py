"""An Android phone for a stack's simulation. The mock vendors stand in for its Keystore and Play services."""

import json

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .phone import Phone, Reply, Request, digest
from .prepared import encode

PACKAGE = "com.example.shop"


class Android(Phone):
    def key_attestation(self, vendors: int, challenge: str) -> list[str]:
        key = encode(self.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).decode()
        request = Request("GET", f"/device/chain?key={key}&hash={digest(f'enroll.{challenge}'.encode())}")
        return request.send(vendors).body.decode().split()

    def integrity_token(self, vendors: int, challenge: str) -> str:
        thumbprint = digest(json.dumps(self.header["jwk"], sort_keys=True, separators=(",", ":")).encode())
        request = Request("GET", f"/device/verdict?hash={digest(f'enroll.{challenge}.{thumbprint}'.encode())}")
        return request.send(vendors).body.decode()

    def enrol(self, port: int, challenge: str, **evidence: object) -> Reply:
        body = json.dumps({"platform": "android", "package": PACKAGE} | evidence).encode()
        headers = {"DPoP": self.proof("POST", "/attest/v1/enroll", nonce=challenge)}
        reply = Request("POST", "/attest/v1/enroll", headers, body).send(port, source=self.address)
        if reply.status == 200:
            self.install_id = reply.json["install_id"]
            self.token = reply.json["access_token"]
        return reply
