"""The three parts of a scenario: a phone behind a driver, the real gateway, and an API that records what arrives."""

import base64
import hashlib
import json
import select
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlencode

import yaml

from harness.processes import BINARY, run

CHALLENGE, ENROLL, SESSION = (f"/attest/v1/{name}" for name in ("challenge", "enroll", "session"))
TURNSTILE = {"secret": "simulated-turnstile-secret"}
SITE = {"origins": ["https://shop.example.com", "https://beta.example.com"], "turnstile": TURNSTILE}
# A usual browser is then as good as a usual phone, and one on the other host is weak.
WEB_TIERS = [
    {"name": "strong", "web": {"hostname": "shop.example.com"}},
    {"name": "standard", "apple": "any"},
    {"name": "low", "web": "any", "android": "any"},
]
ROUTES = [
    {"path": "/open/**", "mode": "observe"},
    {"path": "/open-attested/**", "mode": "observe", "proof": "attested"},
    {"path": "/step", "tier": "strong", "step_up": True},
    {"path": "/up", "grants": True},
    {"path": "/down", "grants": {"max_uses": 2}},
    {"path": "/token/**", "proof": "token"},
    {"path": "/dpop/**", "proof": "dpop"},
    {"path": "/attested/**", "proof": "attested"},
    {"path": "/any/**", "tier": "debug"},
    {"path": "/**"},
]


def digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


class Driver:
    def __init__(self, command):
        self.command = command
        self.process = None

    def ask(self, do, **fields):
        if not self.process or self.process.poll() is not None:
            self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        given = {
            name: int(value) if isinstance(value, bool) else value
            for name, value in fields.items()
            if value is not None
        }
        print(urlencode({"do": do} | given, quote_via=quote), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], 60)[0]:
            self.close()
            raise TimeoutError(f"the client hangs at {do} {fields}")
        line = self.process.stdout.readline()
        assert line, "the client has crashed"
        return dict(parse_qsl(line.strip()))

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@dataclass
class Arrival:
    method: str
    path: str
    headers: dict
    body: bytes


class Api(ThreadingHTTPServer):
    """Answers with the headers that it got. `answers` maps a path to a status and headers, or to None to hang up."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ApiHandler)
        self.arrivals = []
        self.answers = {}
        self.release = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def at(self, path):
        return [arrival for arrival in self.arrivals if arrival.path == path]

    def handle_error(self, *_):
        """The gateway hangs up on an API when a client does."""

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


class ApiHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.arrivals.append(Arrival(self.command, self.path, headers, self.read_body()))
        self.close_connection = True
        if self.path.endswith("/slow"):
            self.server.release.wait(30)
        if "sec-websocket-key" in headers and self.path not in self.server.answers:
            return self.open_websocket(headers)
        if answer := self.server.answers.get(self.path, (200, {})):
            body = json.dumps(headers).encode()
            self.reply(answer[0], answer[1] | {"Content-Length": len(body), "Connection": "close"}, body)

    def open_websocket(self, headers):
        key = hashlib.sha1((headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
        text = json.dumps({name: headers.get(name) for name in ("x-attest-proof", "x-attest-status")}).encode()
        upgrade = {
            "Upgrade": "websocket",
            "Connection": "Upgrade",
            "Sec-WebSocket-Accept": base64.b64encode(key).decode(),
        }
        self.reply(101, upgrade, bytes([0x81, len(text)]) + text)
        self.rfile.read(1)

    def reply(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer


class Gateway:
    """Started with the scenario's changes to the policy. `app` changes the settings of every platform."""

    def __init__(self, stack, api):
        self.stack = stack
        self.api = api
        self.real = None
        # The app's `web` settings, if it has any.
        self.site = None

    def changes(self, app=None, apple=None, android=None, web=None, unattested=False, **changes):
        policy = yaml.safe_load((self.stack.simulation / "policy.yaml").read_text())
        apps = policy["apps"]
        apps["shop"]["apple"] |= {"signed_requests": True} | (app or {}) | (apple or {})
        apps["shop"]["android"] |= (app or {}) | (android or {})
        apps["shop"]["unattested"] = unattested
        if self.site:
            apps["shop"]["web"] = self.site | (app or {}) | (web or {})
            turnstile = {"verify_url": f"http://127.0.0.1:{self.stack.vendors}/siteverify"}
            changes = {"tiers": WEB_TIERS, "vendors": policy["vendors"] | {"turnstile": turnstile}} | changes
        return {"routes": ROUTES, "apps": apps} | changes

    def start(self, **changes):
        self.real = self.stack.gateway(self.api.server_port, **self.changes(**changes))

    def reload(self, **changes):
        self.stack.policy(
            self.api.server_port, self.real.port, admin=f"127.0.0.1:{self.real.admin}", **self.changes(**changes)
        )
        self.real.reload()

    def restart(self):
        """A kill changes the epoch, so every token is refused as expired."""
        self.real.process.kill()
        self.real.process.start()

    def installs(self, action, install):
        run(BINARY, "installs", action, "--policy", self.real.policy, install)

    @property
    def url(self):
        if not self.real:
            self.start()
        return self.real.url

    def reasons(self):
        """Each `X-Attest-Unavailable` that it has logged."""
        lines = [json.loads(line) for line in self.real.process.output.splitlines() if line.endswith("}")]
        return [line["unavailable"] for line in lines if line.get("unavailable")]


class Phone:
    def __init__(self, library, driver, gateway, directory):
        self.library = library
        self.ask = driver.ask
        self.gateway = gateway
        self.directory = directory
        self.ask("phone", directory=directory / "storage")

    def launch(self, **settings):
        """The short wait is made long unless it is the subject, so that a busy machine changes nothing."""
        return App(self, self.ask("launch", **{"gateway": self.gateway.url, "token_wait": 20} | settings)["app"])

    def fail(self, call, error, times=1_000_000):
        self.ask("fail", call=call, error=error, times=times)

    def heal(self):
        self.ask("heal")

    def wait(self, seconds):
        self.ask("clock", elapsed=seconds, date=0)

    def set_clock(self, seconds):
        self.ask("clock", elapsed=0, date=seconds)

    def lose(self, keys="all"):
        self.ask("lose", keys=keys)

    def log(self, name="calls"):
        return self.ask("log").get(name, "").split()

    def count(self, *calls):
        return sum(call in calls for call in self.log())

    @property
    def round_trips(self):
        return self.count(CHALLENGE, ENROLL, SESSION)

    def file(self, content):
        path = self.directory / digest(content)
        path.write_bytes(content)
        return path


class App:
    def __init__(self, phone, number):
        self.phone = phone
        self.number = number

    def do(self, action, **fields):
        return self.phone.ask(action, app=self.number, **fields)

    def begin(self, path="/a%20b?c=d", method="GET", content=b"\xff\x00", body="bytes", **options):
        if method != "GET":
            options |= {"file": self.phone.file(content), "body": body}
        url = path if "://" in path else self.phone.gateway.url + path
        return Sending(self.phone, self.do("send", url=url, method=method, **options)["id"])

    def result(self, *arguments, **options):
        return self.begin(*arguments, **options).result()

    def call(self, *arguments, seeing="proof", **options):
        return self.begin(*arguments, **options).outcome(seeing)

    def many(self, count, *arguments, **options):
        return {sending.outcome() for sending in [self.begin(*arguments, **options) for _ in range(count)]}

    def timed(self, *arguments, **options):
        started = time.monotonic()
        return self.call(*arguments, **options), time.monotonic() - started


@dataclass
class Sending:
    phone: Phone
    id: str

    def result(self):
        return self.phone.ask("result", id=self.id)

    def outcome(self, seeing="proof"):
        """The error; or an `X-Attest-` header as the API saw it on a verified request, or else its status there."""
        result = self.result()
        if "error" in result or result["status"] not in ("200", "101"):
            return result.get("error") or result["status"]
        headers = json.loads(result["body"])
        status = headers.get("x-attest-status", "bare")
        return headers.get(f"x-attest-{seeing}", status) if status == "verified" else status
