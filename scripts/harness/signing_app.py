"""An app that signs every request with its App Attest key, and whose counter the caller chooses."""

import base64
import hashlib
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .phone import Request, derived_key, digest
from .processes import run

APP_ID = b"SIMULATED1.com.example.shop"


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class SigningApp:
    def __init__(self, name: str) -> None:
        self.key = derived_key(name)
        self.point = self.key.public_key().public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        )
        self.install_id = digest(self.point)

    def sign(self, counter: int) -> Request:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        data = sha256(APP_ID) + b"\x40" + counter.to_bytes(4)
        nonce = sha256(data + sha256(f"GET|/items|{now}|".encode()))
        signature = self.key.sign(nonce, ec.ECDSA(hashes.SHA256()))
        # A CBOR map of two byte strings.
        assertion = b"\xa2\x69signature\x58%c%b\x71authenticatorData\x58%c%b" % (
            len(signature),
            signature,
            len(data),
            data,
        )
        headers = {"X-Key-ID": self.install_id, "X-Timestamp": now, "X-Signature": base64.b64encode(assertion).decode()}
        return Request("GET", "/items", headers)


def import_keys(binary: str, policy: Path, apps: list[SigningApp]) -> None:
    rows = "".join(f"{app.install_id},{app.point.hex()},0\n" for app in apps)
    run(binary, "installs", "import", "-", "--policy", policy, input="key_id,public_key,counter\n" + rows)
