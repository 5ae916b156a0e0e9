"""Google is far away and speaks HTTPS, and the machine trusts a full bundle of authorities."""

import http.server
import ssl
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness.android import Android
from harness.phone import Request

PHONES = 200
DISTANCE = 0.1
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")


@pytest.fixture
def distant_google(stack):
    """Passes each call on to the mock vendors after a delay. Gives its port and its certificate."""
    certificate, key = stack.certificate("google")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Relay(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def setup(self):
            time.sleep(DISTANCE)
            self.request = context.wrap_socket(self.request, server_side=True)
            super().setup()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            headers = {name: self.headers[name] for name in ["Authorization", "Content-Type"]}
            time.sleep(DISTANCE)
            reply = Request("POST", self.path, headers, body).send(stack.vendors)
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 2 * PHONES

    with Server(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, certificate
        server.shutdown()


@pytest.mark.slow
def test_a_crowd_of_android_phones_enrols_at_once(stack, distant_google):
    port, certificate = distant_google
    bundle = stack.write("bundle.pem", SYSTEM_BUNDLE.read_text() + certificate.read_text())
    vendors = yaml.safe_load((stack.simulation / "policy.yaml").read_text())["vendors"]
    vendors["google"]["decode_url"] = f"https://127.0.0.1:{port}"
    gateway = stack.gateway(stack.sample_api(), ["env", f"SSL_CERT_FILE={bundle}"], vendors=vendors)

    def prepare(number):
        phone = Android(gateway.url, address=f"127.0.1.{number + 1}")
        challenge = phone.challenge(gateway.port, "enroll").json["challenge"]
        chain = phone.key_attestation(stack.vendors, challenge)
        token = phone.integrity_token(stack.vendors, challenge)
        return lambda: phone.enrol(gateway.port, challenge, key_attestation=chain, integrity_token=token)

    enrolments = [prepare(number) for number in range(PHONES)]
    with ThreadPoolExecutor(PHONES) as pool:
        replies = list(pool.map(lambda enrol: enrol(), enrolments))
    assert Counter(reply.outcome for reply in replies) == {"200": PHONES}
    # The chain alone would give the tier low.
    assert {reply.json["tier"] for reply in replies} == {"strong"}
