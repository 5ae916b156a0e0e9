"""A shop's API with logins, cookies, uploads and events. It knows nothing of attestgate. Usage: api.py PORT"""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

event_was_read = threading.Event()


class Shop(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def reply(self, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self):
        body, host = self.read_body(), self.headers["Host"]
        if self.path == "/login":
            if json.loads(body)["password"] != "open sesame":
                return self.reply(401)
            cookies = ["session=1; Path=/; Secure; HttpOnly", f"theme=dark; Domain={host.split(':')[0]}"]
            return self.reply(200, {"token": "ann"}, [("Set-Cookie", cookie) for cookie in cookies])
        if self.path == "/payments" and self.headers["Authorization"] != "Bearer ann":
            return self.reply(401)
        if self.path == "/old":
            return self.reply(307, headers=[("Location", f"https://{host}/new?a=1")])
        if self.path == "/away":
            return self.reply(
                302, headers=[("Location", "https://example.com/"), ("Link", f"<https://{host}/2>; rel=next")]
            )
        if self.path == "/echo":
            return self.reply(200, body)
        if self.path == "/events":
            return self.stream()
        if self.path == "/read":
            event_was_read.set()
        seen = {"method": self.command, "path": self.path, "sha256": hashlib.sha256(body).hexdigest()}
        self.reply(200, seen | {"headers": {name.lower(): value for name, value in self.headers.items()}})

    def stream(self):
        """The second event follows only once the client has said that it has the first."""
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"6\r\nfirst\n\r\n")
        if event_was_read.wait(20):
            self.wfile.write(b"7\r\nsecond\n\r\n")
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Shop).serve_forever()
