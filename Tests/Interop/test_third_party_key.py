"""The shipped policy that adds a third party's key, in front of a mock that streams its reply."""

import http.client
import threading

import yaml

from harness.phone import Request, digest
from harness.processes import BINARY, ROOT, free_port, run

SECRETS = {"MODEL_KEY": "model-secret-5f1c", "MAPS_KEY": "maps-secret-9b7e"}
CHAT = "/model/v1/chat/completions"


def test_the_key_reaches_the_third_party_alone_and_the_reply_streams(stack, raw_server, monkeypatch):
    received, first_event_read = [], threading.Event()

    def model(stream):
        line = stream.readline()
        received.append((line, http.client.parse_headers(stream)))
        stream.read(int(received[-1][1].get("Content-Length", 0)))
        stream.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\ndata: one\n")
        stream.flush()
        if first_event_read.wait(10):
            stream.write(b"data: two\n")

    shipped = yaml.safe_load((ROOT / "policies/third-party-key.yaml").read_text())
    shipped["upstreams"]["model"]["url"] = f"http://127.0.0.1:{raw_server(model)}"
    shipped["upstreams"]["maps"]["url"] = f"http://127.0.0.1:{free_port()}"
    routes = [route | {"tier": "debug"} for route in shipped["routes"]]
    routes += [{"path": "/public", "upstream": "model", "proof": "none"}]
    routes += [{"path": "/observed", "upstream": "model", "mode": "observe"}]
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    gateway = stack.gateway(0, upstreams=shipped["upstreams"], routes=routes)
    phone = stack.phone(gateway.port)

    # A signed proof covers the client's own Authorization, which the gateway then replaces.
    covered = digest(f"POST\n{CHAT}\nmine\nHello".encode())
    proof = phone.proof("POST", CHAT, ath=digest(phone.token.encode()), rh=covered)
    sent = {"X-Attest-Token": phone.token, "DPoP": proof, "authorization": "mine", "Cookie": "a=b"}
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=5)
    connection.request("POST", CHAT, b"Hello", sent)
    reply = connection.getresponse()
    assert reply.readline() == b"data: one\n"
    first_event_read.set()
    assert reply.read() == b"data: two\n"
    connection.close()
    line, headers = received[0]
    assert line.startswith(b"POST /v1/chat/completions ") and headers["Host"] == "api.model.example"
    assert headers.get_all("Authorization") == [f"Bearer {SECRETS['MODEL_KEY']}"]
    assert not {"Cookie", "DPoP", "X-Attest-Token", "X-Attest-Install", "X-Forwarded-For"} & set(headers)

    for path in ["/public", "/observed"]:
        assert Request("GET", path, {"Authorization": "mine"}).send(gateway.port).status == 200
        assert "Authorization" not in received[-1][1]
    replies = [phone.sign("POST", CHAT).send(gateway.port) for _ in range(20)]
    assert [reply.outcome for reply in replies] == ["200"] * 19 + ["rate_limited"]
    replies += [Request("POST", CHAT).send(gateway.port), phone.sign("GET", "/maps/v1/geocode").send(gateway.port)]
    assert [reply.status for reply in replies[-2:]] == [403, 502]

    gateway.reload()
    paths = ["/metrics", "/api/refusals", "/api/installs", f"/api/installs/{phone.install_id}", "/api/overview"]
    pages = [Request("GET", path).send(gateway.admin) for path in paths]
    assert [page.status for page in pages] == [200] * len(paths)
    mistaken = stack.write("simulation/mistaken.yaml", gateway.policy.read_text().replace("X-Api-Key", "X Api Key"))
    monkeypatch.setenv("MODEL_KEY", SECRETS["MODEL_KEY"] + "\nmore")
    mistakes = run("sh", "-c", '"$@" 2>&1', "sh", BINARY, "check", "--policy", mistaken, check=False)
    assert mistakes.count("mistaken.yaml:") == 2
    monkeypatch.setenv("MODEL_KEY", SECRETS["MODEL_KEY"])
    explained = run(BINARY, "explain", "--policy", gateway.policy, "POST", CHAT, "--install", phone.install_id)
    assert "model" in explained
    shown = [gateway.process.output, mistakes, explained, *(f"{r.headers}{r.body}" for r in replies + pages)]
    assert not [text for text in shown for secret in SECRETS.values() if secret in text]
