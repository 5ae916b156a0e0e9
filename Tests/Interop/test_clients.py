"""Other people's clients and servers, against the real binary."""

import hashlib
import http.client
import json
import os
import resource
import signal
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import jwt
import pytest
import requests
import websockets
from requests_oauth2client import DPoPKey, DPoPToken
from websockets.sync.client import connect
from websockets.sync.server import serve

from harness.android import Android
from harness.phone import Request, digest
from harness.processes import BINARY, free_port, run, wait_for


def test_pyjwt_verifies_a_token_from_the_jwks(stack):
    gateway = stack.gateway(stack.sample_api())
    for device, platform in [("apple", "apple"), ("android", "android")]:
        answer = run(BINARY, "simulate", "phone", stack.simulation, "--url", gateway.url, "--device", device)
        seen = json.loads(answer.removeprefix("200 "))["headers"]
        key = jwt.PyJWKClient(gateway.url + "/attest/v1/jwks.json").get_signing_key_from_jwt(seen["x-attest-token"])
        claims = jwt.decode(seen["x-attest-token"], key, ["ES256"], audience="shop", issuer="attestgate")
        assert (claims["sub"], claims["platform"], claims["tier"]) == (seen["x-attest-install"], platform, "strong")


def test_a_stock_dpop_client_passes_a_dpop_route(stack):
    class AttestToken(DPoPToken):
        AUTHORIZATION_HEADER = "X-Attest-Token"

    gateway, key = stack.gateway(stack.sample_api()), DPoPKey.generate(alg="ES256")
    challenge = requests.post(gateway.url + "/attest/v1/challenge", json={"purpose": "enroll"}).json()["challenge"]
    url, body = gateway.url + "/attest/v1/enroll", {"platform": "debug", "credential": stack.credential}
    token = requests.post(url, json=body, headers={"DPoP": str(key.proof("POST", url, nonce=challenge))}).json()[
        "access_token"
    ]
    auth = AttestToken(access_token=token, _dpop_key=key)
    reply = requests.get(gateway.url + "/dpop/a:b/c@d?e=1", auth=auth, headers={"Authorization": "Bearer mine"})
    seen = reply.json()["headers"]
    assert (seen["x-attest-proof"], seen["authorization"]) == ("dpop", "Bearer mine")
    assert requests.Session().send(reply.request).json()["code"] == "proof_replayed"
    assert requests.get(gateway.url + "/a", auth=auth).json()["code"] == "proof_missing"


@pytest.fixture
def secure(stack):
    certificate, key = stack.certificate("front")
    gateway = stack.gateway(stack.sample_api(), tls={"certificate": str(certificate), "key": str(key)}, workers=2)
    return gateway, f"https://127.0.0.1:{gateway.port}/public/a", certificate


def test_curl_over_each_version(stack, secure):
    _, url, certificate = secure
    plain = stack.gateway(stack.sample_api()).url + "/public/a"
    body = os.urandom(3_000_000)
    (stack.path / "body").write_bytes(body)
    cases = [
        (url, "--http2 --tlsv1.3", "2"), (url, "--http2 --tls-max 1.2", "2"), (url, "--http1.1", "1.1"),
        (url, "--http1.1 -H Transfer-Encoding:chunked", "1.1"), (plain, "--http2-prior-knowledge", "2"), (plain, "--http2", "1.1"),
    ]  # fmt: skip
    for target, flags, version in cases:
        options = [
            "-sS",
            "--cacert",
            certificate,
            "-w",
            "\n%{http_version}",
            "-H",
            "Cookie: a=1",
            "-T",
            stack.path / "body",
        ]
        answer, spoken = run("curl", *options, *flags.split(), target).split("\n")
        assert (json.loads(answer)["body_sha256"], spoken) == (hashlib.sha256(body).hexdigest(), version)


@pytest.mark.slow
def test_nghttp_and_h2load(secure):
    _, url, _ = secure
    assert json.loads(run("nghttp", "-H", "cookie: a=1", "-H", "cookie: b=2", url))["headers"]["cookie"] == "a=1; b=2"
    assert "x-attest-error: credentials_missing" in run("nghttp", "-v", url.replace("public", "private"))
    assert "status codes: 5000 2xx" in run("h2load", "-n", 5000, "-c", 8, "-m", 32, url)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_sessions_resume_on_any_loop_and_after_a_reload(secure, version):
    gateway, _, certificate = secure
    context = ssl.create_default_context(cafile=certificate)
    context.maximum_version = version
    session, resumed = None, []
    for turn in range(4):
        if turn == 3:
            gateway.reload()
        raw = socket.create_connection(("127.0.0.1", gateway.port))
        with context.wrap_socket(raw, server_hostname="127.0.0.1", session=session) as connection:
            connection.sendall(b"GET /public/a HTTP/1.1\r\nHost: a\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 200"
            session = connection.session
            resumed.append(connection.session_reused)
    assert resumed == [False, True, True, True]


@pytest.mark.slow
def test_an_upstream_that_asks_for_a_client_certificate(stack):
    (server, server_key), (client, client_key), port = (
        stack.certificate("api"),
        stack.certificate("gateway"),
        free_port(),
    )
    stack.nginx(
        f"""server {{ listen 127.0.0.1:{port} ssl http2; ssl_certificate {server}; ssl_certificate_key {server_key};
            ssl_verify_client on; ssl_client_certificate {client}; return 200 "$server_protocol $ssl_client_s_dn"; }}""",
        port,
    )
    tls = {"ca": str(server), "certificate": str(client), "key": str(client_key)}
    for http2, expected in [(False, b"HTTP/1.1 CN=gateway"), (True, b"HTTP/2.0 CN=gateway")]:
        gateway = stack.gateway({"url": f"https://127.0.0.1:{port}", "tls": tls, "http2": http2})
        assert Request("GET", "/public/a").send(gateway.port).body == expected


def test_ipv6_on_both_sides(stack):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    api, port = free_port(), free_port()
    server = stack.start(BINARY, "simulate", "api", "--listen", f"[::1]:{api}")
    wait_for("the API", lambda: server.output)
    stack.gateway(f"http://[::1]:{api}", listen=f"[::1]:{port}")
    assert '"x-forwarded-for":"::1"' in run(
        BINARY, "simulate", "phone", stack.simulation, "--url", f"http://[::1]:{port}"
    )


def test_a_websocket_is_judged_at_its_handshake_and_closed_at_a_revocation(stack):
    def echo(peer):
        peer.send(peer.request.headers["X-Attest-Install"])
        for message in peer:
            peer.send(message)

    with serve(echo, "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        gateway = stack.gateway(server.socket.getsockname()[1])
        phone, url = stack.phone(gateway.port), f"ws://127.0.0.1:{gateway.port}/live"
        with pytest.raises(websockets.InvalidStatus) as refused:
            connect(url)
        assert refused.value.response.headers["X-Attest-Error"] == "credentials_missing"
        for is_revoked in (False, True):
            with connect(url, additional_headers=phone.sign("GET", "/live").headers, max_size=None) as peer:
                assert peer.recv(5) == phone.install_id
                for message in ["hello", os.urandom(2_000_000)]:
                    peer.send(message)
                    assert peer.recv(5) == message
                if is_revoked:
                    run(BINARY, "installs", "revoke", phone.install_id, "--policy", gateway.policy)
                    with pytest.raises(websockets.ConnectionClosedError):
                        peer.recv(10)
            assert peer.close_code == (1006 if is_revoked else 1000)


def test_grpc_unary_and_streaming(stack):
    def unary(request, context):
        if request == b"fail":
            context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
        context.set_trailing_metadata([("proof", dict(context.invocation_metadata())["x-attest-proof"])])
        return request[::-1]

    methods = {
        "One": grpc.unary_unary_rpc_method_handler(unary),
        "Many": grpc.stream_stream_rpc_method_handler(lambda each, _: each),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("dpop", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    gateway = stack.gateway({"url": f"http://127.0.0.1:{port}", "http2": True})
    phone = stack.phone(gateway.port)

    def credentials(path, body=None):
        request = phone.sign("POST", path, body or b"", covers_body=body is not None)
        return [(name.lower(), value) for name, value in request.headers.items()]

    with grpc.insecure_channel(f"127.0.0.1:{gateway.port}", [("grpc.enable_http_proxy", 0)]) as channel:
        one, big = channel.unary_unary("/dpop/One"), os.urandom(1_500_000)
        assert one(big, metadata=credentials("/dpop/One"), timeout=10) == big[::-1]
        answer, call = one.with_call(b"abc", metadata=credentials("/dpop/One", b"\0\0\0\0\3abc"), timeout=10)
        assert (answer, dict(call.trailing_metadata())["proof"]) == (b"cba", "signed")
        for metadata, expected in [
            ([], ("PERMISSION_DENIED", "credentials_missing")),
            (credentials("/dpop/One"), ("NOT_FOUND", "no such thing")),
        ]:
            with pytest.raises(grpc.RpcError) as error:
                one(b"fail", metadata=metadata, timeout=10)
            assert (error.value.code().name, error.value.details()) == expected

        # Each message is sent only once the last has come back, so nothing may be held on the way.
        turn = threading.Semaphore(1)
        messages = (b"%d" % number for number in range(20) if turn.acquire(timeout=10))
        replies = []
        for reply in channel.stream_stream("/dpop/Many")(messages, metadata=credentials("/dpop/Many"), timeout=20):
            replies.append(int(reply))
            turn.release()
        assert replies == list(range(20))
    server.stop(0)


@pytest.mark.slow
def test_running_out_of_descriptors_neither_spins_nor_kills(stack):
    gateway = stack.gateway(stack.sample_api(), workers=1)
    # Lowered after the start, since the gateway keeps clients within the limit that it starts with.
    resource.prlimit(gateway.process.child.pid, resource.RLIMIT_NOFILE, (64, 64))
    crowd = [socket.create_connection(("127.0.0.1", gateway.port)) for _ in range(200)]
    wait_for("descriptors to run out", lambda: len(os.listdir(f"/proc/{gateway.process.child.pid}/fd")) >= 63)
    before = gateway.process.cpu_seconds()
    time.sleep(1)
    assert gateway.process.cpu_seconds() - before < 0.25
    for connection in crowd:
        connection.close()
    wait_for("service", lambda: Request("GET", "/public/a").send(gateway.port).status == 200)


@pytest.mark.slow
def test_a_flood_of_connections_is_no_outage_that_lets_junk_evidence_through(stack):
    routes = [
        {"path": "/public/**", "proof": "none"},
        {"path": "/pay", "proof": "attested", "tier": "low", "on_outage": "forward"},
    ]
    # With no revocation list and no Play token at enrolment, the first decode has yet to open a connection.
    google = {"attestation_roots": ["google-root.pem"], "decode_url": f"http://127.0.0.1:{stack.vendors}"}
    limited = ["prlimit", "--nofile=256:256"]
    gateway = stack.gateway(stack.sample_api(), limited, workers=1, routes=routes, vendors={"google": google})
    phone = Android(gateway.url)
    challenge = phone.challenge(gateway.port, "enroll").json["challenge"]
    chain = phone.key_attestation(stack.vendors, challenge)
    assert phone.enrol(gateway.port, challenge, key_attestation=chain).status == 200
    claims = {"ath": digest(phone.token.encode()), "rh": digest(b"GET\n/pay\n\n")}
    challenges = [phone.challenge(gateway.port, "request").json["challenge"] for _ in range(10)]
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=20)

    def outcome(target, headers):
        connection.request("GET", target, headers=headers)
        reply = connection.getresponse()
        reply.read()
        return reply.headers.get("X-Attest-Error", reply.status)

    # The connections to the gateway and on to the API are there before the flood, so that forwarding would work.
    assert outcome("/public/a", {}) == 200
    crowd = [socket.socket() for _ in range(600)]
    for each in crowd:
        each.bind(("127.0.0.2", 0))
        # The gateway may reset it at once.
        each.connect_ex(("127.0.0.1", gateway.port))
    wait_for("the flood", lambda: len(os.listdir(f"/proc/{gateway.process.child.pid}/fd")) >= 128)
    for challenge in challenges:
        proof = phone.proof("GET", "/pay", nonce=challenge, **claims)
        headers = {"X-Attest-Token": phone.token, "DPoP": proof, "X-Attest-Evidence": challenge * 4}
        assert outcome("/pay", headers) == "evidence_invalid"
    for each in [connection, *crowd]:
        each.close()


def test_without_an_admin_listener_sigterm_waits_for_nothing_but_work(stack):
    port = free_port()
    policy = stack.policy(stack.sample_api(), port, drain={"delay": "1h", "timeout": "1h"})
    process = stack.start(BINARY, "serve", "--policy", policy, port=port)
    with requests.Session() as idle, socket.create_connection(("127.0.0.1", port)):
        assert idle.get(f"http://127.0.0.1:{port}/public/a").ok
        process.signal(signal.SIGTERM)
        assert process.child.wait(20) == 0


def test_a_tls_client_that_offers_another_protocol_is_refused(stack):
    certificate, key = stack.certificate("front")
    gateway = stack.gateway(9, tls={"certificate": str(certificate), "key": str(key)})

    def negotiate(*offered):
        context = ssl.create_default_context(cafile=certificate)
        context.set_alpn_protocols(offered)
        with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
            return context.wrap_socket(connection, server_hostname="127.0.0.1").selected_alpn_protocol()

    assert [negotiate("ftp", "h2"), negotiate("http/1.0"), negotiate()] == ["h2", "http/1.0", None]
    with pytest.raises(ssl.SSLError, match="(?i)application.protocol"):
        negotiate("ftp")
