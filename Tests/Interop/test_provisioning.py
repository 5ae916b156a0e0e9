"""What Google signed in each real chain, as the gateway reads it and as other parsers do."""

import base64
import hashlib
import json
import os
import ssl
from pathlib import Path

import cbor2
import pytest
from pyasn1.codec.ber import decoder
from pyasn1.codec.der import encoder
from pyasn1_modules import rfc5280

from harness.processes import BINARY, run

RECORD = "1.3.6.1.4.1.11129.2.1.30"


def test_the_attestation_key_and_the_provisioning_record_of_every_sample(tmp_path):
    if not (samples := os.environ.get("ATTESTGATE_SAMPLES")):
        pytest.skip("ATTESTGATE_SAMPLES is not set")
    issued = []
    for path in sorted(Path(samples, "android/vectors/chains").glob("*.json")):
        sample = json.loads(path.read_text())
        if sample["expected"]["failure"] or sample["expected"]["origin"] != 0:
            continue
        chain = [base64.b64decode(text) for text in sample["chain"]]
        (tmp_path / "chain.pem").write_text("".join(map(ssl.DER_cert_to_PEM_cert, chain)))
        command = [BINARY, "inspect", "key-attestation", tmp_path / "chain.pem", "--at", sample["validAt"], "--json"]
        facts = json.loads(run(*command))["facts"]

        from_root = 4 if sample["expected"]["provisioning"] == "remote" else 3
        certificate = decoder.decode(chain[-from_root], rfc5280.Certificate())[0]["tbsCertificate"]
        records = [cbor2.loads(bytes(e["extnValue"])) for e in certificate["extensions"] if str(e["extnID"]) == RECORD]
        key = hashlib.sha256(encoder.encode(certificate["subjectPublicKeyInfo"])).hexdigest()
        assert facts["attestation_key"] == key, path.name
        assert facts.get("certificates_issued") == (records[0][1] if records else None), path.name
        issued += [record[1] for record in records]
    # `many_keys` needs more than 256.
    assert len(issued) >= 8
    assert max(issued) <= 256
