"""Signed requests made ahead of a run, so that sending one costs next to nothing."""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Iterator, Sequence

from cryptography.hazmat.primitives.asymmetric import ec

from .phone import Phone, digest

TARGET = "/load"
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
JTI_LENGTH = 16


def encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class ProofSeries:
    """One phone's proofs for `GET TARGET`. Each is `start` and then an ending of its own, always of one length.

    All are signed with one ECDSA nonce, which makes signing ten times cheaper and verifying no cheaper. It also gives
    the key away, so this is for throwaway keys only.
    """

    def __init__(self, phone: Phone) -> None:
        self.token = phone.token
        claims = {
            "htm": "GET",
            "htu": phone.origin + TARGET,
            "iat": int(time.time()),
            "ath": digest(phone.token.encode()),
            "rh": digest(f"GET\n{TARGET}\n\n".encode()),
        }
        opening = json.dumps(claims)[:-1] + ', "jti":'
        # Base64 can be cut only after a multiple of three bytes.
        opening += " " * (-len(opening) % 3)
        self.start = encode(json.dumps(phone.header | {"alg": "ES256"}).encode()) + b"." + encode(opening.encode())
        self._start_hash = hashlib.sha256(self.start)
        nonce = ec.generate_private_key(ec.SECP256R1()).private_numbers()
        r = nonce.public_numbers.x % P256_ORDER
        self._r_bytes = r.to_bytes(32)
        self._nonce_inverse = pow(nonce.private_value, -1, P256_ORDER)
        self._r_times_key = r * phone.key.private_numbers().private_value % P256_ORDER
        self._serial = secrets.randbits(60)
        self.length = len(self.start + self.next_ending())

    def next_ending(self) -> bytes:
        self._serial += 1
        rest = encode(b'"%0*x"}' % (JTI_LENGTH, self._serial))
        hashed = self._start_hash.copy()
        hashed.update(rest)
        s = self._nonce_inverse * (int.from_bytes(hashed.digest()) + self._r_times_key) % P256_ORDER
        return rest + b"." + encode(self._r_bytes + s.to_bytes(32))


def prepare(fleet: Sequence[ProofSeries], starts: Sequence[bytes], count: int) -> Iterator[bytes]:
    """Signs `count` requests now, by each phone in turn. `starts` has what comes before each phone's endings."""
    size = len(fleet)
    endings = [fleet[number % size].next_ending() for number in range(count)]
    return (starts[number % size] + ending for number, ending in enumerate(endings))
