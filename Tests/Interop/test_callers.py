"""Callers, with credentials from PyJWT, OpenSSL and curl, and with firebase-admin as a second opinion."""

import base64
import hashlib
import hmac
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness.phone import Request
from harness.processes import BINARY, ROOT, run, wait_for

ISSUER = "https://login.example.com"
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "PS256": rsa.generate_private_key(65537, 3072),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
STRANGERS = {
    "RS256": KEYS["PS256"],
    "PS256": KEYS["RS256"],
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def key_set(*algorithms):
    """Each key has its algorithm's name for its kid."""
    jwks = [
        jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True) | {"kid": name, "alg": name}
        for name in algorithms
    ]
    return json.dumps({"keys": jwks}).encode()


def public_pem(algorithm):
    spki = serialization.PublicFormat.SubjectPublicKeyInfo
    return KEYS[algorithm].public_key().public_bytes(serialization.Encoding.PEM, spki)


def segment(value):
    return (
        base64.urlsafe_b64encode(value if isinstance(value, bytes) else json.dumps(value).encode()).decode().rstrip("=")
    )


def token(algorithm="RS256", key=None, header=None, **changes):
    """A good token, but for the changes. None leaves a claim out."""
    now = int(time.time())
    claims = {
        "iss": ISSUER,
        "aud": "web",
        "sub": "ann",
        "iat": now,
        "exp": now + 3600,
        "scope": "news orders",
    } | changes
    payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
    return jwt.PyJWS().encode(payload, key or KEYS[algorithm], algorithm, {"kid": algorithm} | (header or {}))


def relabelled(good, algorithm, sign):
    """The same claims under a header that names another algorithm."""
    signed = segment(jwt.get_unverified_header(good) | {"alg": algorithm}) + "." + good.split(".")[1]
    return signed + "." + segment(sign(signed.encode()))


def forgeries(good, algorithm):
    header, payload, signature = good.split(".")
    claims = jwt.decode(good, options={"verify_signature": False})
    return {
        "other claims": f"{header}.{segment(claims | {'extra': 1})}.{signature}",
        "no signature": f"{header}.{payload}.",
        "a short signature": good[:-4],
        "two parts": f"{header}.{payload}",
        "four parts": good + ".AA",
        "none": relabelled(good, "none", lambda _: b""),
        "HS256 with the public key": relabelled(
            good, "HS256", lambda m: hmac.digest(public_pem(algorithm), m, "sha256")
        ),
        "rubbish": "a.b.c",
    }


class KeyServer:
    def __init__(self, raw_server, body):
        self.body, self.max_age, self.fetches = body, 3600, 0
        self.answering = threading.Event()
        self.answering.set()
        self.url = f"http://127.0.0.1:{raw_server(self.answer)}/jwks"

    def answer(self, stream):
        while stream.readline().strip():
            pass
        self.fetches += 1
        self.answering.wait(30)
        body = self.body
        head = f"HTTP/1.1 200 OK\r\nCache-Control: max-age={self.max_age}\r\nContent-Length: {len(body)}\r\n"
        stream.write(head.encode() + b"Connection: close\r\n\r\n" + body)


def login(**settings):
    return {"jwt": {"issuer": ISSUER, "audience": "web", "claims": {"scope": ["orders"]}} | settings}


def start(stack, callers, **changes):
    """Each caller opens the path of its name."""
    routes = [{"path": f"/{name}", "callers": [name]} for name in callers]
    return stack.gateway(stack.sample_api(), callers=callers, routes=routes, **changes)


def call(gateway, credential, path="/site"):
    return Request("GET", path, {"Authorization": f"Bearer {credential}"}).send(gateway.port, timeout=20)


@pytest.mark.parametrize("algorithm", KEYS)
def test_tokens_of_pyjwt_pass_or_fail(stack, raw_server, algorithm):
    keys = KeyServer(raw_server, key_set(*KEYS))
    pem = stack.write("public.pem", public_pem(algorithm).decode())
    gateway = start(stack, {"site": login(jwks_url=keys.url), "file": login(keys=[str(pem)])})
    now = int(time.time())
    good = token(algorithm)
    stranger = jwt.get_algorithm_by_name(algorithm).to_jwk(STRANGERS[algorithm].public_key(), as_dict=True)
    also_good = [token(algorithm, aud=["other", "web"], scope=["orders"]), token(algorithm, exp=now + 60.5, nbf=now)]
    broken = forgeries(good, algorithm) | {
        "another key": token(algorithm, STRANGERS[algorithm]),
        "its own key": token(algorithm, STRANGERS[algorithm], {"jwk": stranger}),
        "a critical extension": token(algorithm, header={"crit": ["x"], "x": 1}),
        "expired": token(algorithm, exp=now - 600),
        "no expiry": token(algorithm, exp=None),
        "an expiry in words": token(algorithm, exp="never"),
        "early": token(algorithm, nbf=now + 600),
        "another issuer": token(algorithm, iss=ISSUER + ".example.net"),
        "no issuer": token(algorithm, iss=None),
        "another audience": token(algorithm, aud="webs"),
        "no audience": token(algorithm, aud=None),
        "another scope": token(algorithm, scope="reorders"),
        "oversized": token(algorithm, padding="x" * 20000),
    }
    for path in ["/site", "/file"]:
        # The second time, the gateway remembers the token.
        for credential in [good, good, *also_good]:
            seen = call(gateway, credential, path).json["headers"]
            assert [seen[f"x-attest-{name}"] for name in ["status", "caller", "subject"]] == ["caller", path[1:], "ann"]
            assert seen["authorization"] == f"Bearer {credential}"
        outcomes = {name: call(gateway, credential, path).outcome for name, credential in broken.items()}
        assert outcomes == dict.fromkeys(broken, "caller_invalid")
    assert Request("GET", "/site").send(gateway.port).outcome == "credentials_missing"
    seen = call(gateway, token(algorithm, sub="ann\r\nX-Attest-Tier: strong")).json["headers"]
    assert "x-attest-tier" not in seen
    assert good.split(".")[2] not in gateway.process.output


def test_a_key_answers_only_to_its_own_algorithm(stack, raw_server):
    gateway = start(stack, {"site": login(jwks_url=KeyServer(raw_server, key_set(*KEYS)).url)})
    assert call(gateway, token()).outcome == "200"
    for owner, algorithm in [("RS256", "PS256"), ("PS256", "RS256"), ("RS256", "RS512")]:
        assert call(gateway, token(algorithm, KEYS[owner], {"kid": owner})).outcome == "caller_invalid"


def test_a_remembered_token_opens_no_other_caller(stack):
    pem = [str(stack.write(f"{name}.pem", public_pem(name).decode())) for name in ["RS256", "ES256"]]
    callers = {
        "site": login(keys=pem[:1]),
        "staff": login(keys=pem[:1], audience="staff"),
        "other": login(keys=pem[1:]),
    }
    gateway, good = start(stack, callers, workers=1), token()
    outcomes = [call(gateway, good, f"/{name}").outcome for name in callers]
    assert outcomes == ["200", "caller_invalid", "caller_invalid"]


@pytest.mark.slow
def test_app_check_tokens_are_judged_as_firebase_admin_judges_them(stack, raw_server, monkeypatch):
    # Here, because the quick tests run without it.
    import firebase_admin
    from firebase_admin import app_check
    from google.auth.credentials import AnonymousCredentials

    keys = KeyServer(raw_server, key_set("RS256"))
    shipped = yaml.safe_load((ROOT / "policies/firebase-migration.yaml").read_text())
    project = shipped["callers"]["old-app"]["firebase"]
    vendors = yaml.safe_load((stack.simulation / "policy.yaml").read_text())["vendors"]
    vendors["firebase"] = {"jwks_url": keys.url}
    gateway = stack.gateway(stack.sample_api(), callers=shipped["callers"], routes=shipped["routes"], vendors=vendors)
    monkeypatch.setattr(app_check._AppCheckService, "_JWKS_URL", keys.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sdk = firebase_admin.initialize_app(AnonymousCredentials(), {"projectId": "shop"}, name=keys.url)
    number, now, prefix = project["project_number"], int(time.time()), "https://firebaseappcheck.googleapis.com/"

    def made(**changes):
        usual = {
            "iss": f"{prefix}{number}",
            "aud": [f"projects/{number}", "projects/shop"],
            "sub": project["app_ids"][0],
        }
        return token(**usual | {"scope": None} | changes)

    def by_sdk(credential):
        try:
            return bool(app_check.verify_token(credential, sdk))
        # The SDK fails with an AttributeError on a token with no issuer.
        except (ValueError, AttributeError, jwt.PyJWKClientError):
            return False

    def by_gateway(credential, path="/orders"):
        return Request("GET", path, {"X-Firebase-AppCheck": credential}).send(gateway.port).outcome

    good = {
        "usual": made(),
        "the other app": made(sub=project["app_ids"][1]),
        "limited use": made(jti="a" * 22, exp=now + 300),
        "good for a week": made(exp=now + 7 * 86400, provider="play_integrity"),
    }
    broken = forgeries(made(), "RS256") | {
        "another key": made(key=STRANGERS["RS256"]),
        "an unknown kid": made(header={"kid": "other"}),
        "PS256": made(algorithm="PS256", key=KEYS["RS256"], header={"kid": "RS256"}),
        "another type": made(header={"typ": "at+jwt"}),
        "no type": made(header={"typ": None}),
        "expired": made(iat=now - 4200, exp=now - 600),
        "from the future": made(iat=now + 600),
        "early": made(nbf=now + 600),
        "another project": made(iss=f"{prefix}9", aud=["projects/9", "projects/other"]),
        "another audience": made(aud=["projects/9", "projects/other"]),
        "an audience that is no list": made(aud=f"projects/{number}"),
        "no audience": made(aud=None),
        "another issuer": made(iss=f"https://securetoken.google.com/{number}"),
        "no issuer": made(iss=None),
        "no subject": made(sub=None),
        "a subject that is a number": made(sub=7),
    }
    # The SDK has no list of apps, reads only the start of the issuer, and does not ask for an expiry.
    stricter = {
        "an unlisted app": made(sub=f"1:{number}:web:1"),
        "another project's issuer": made(iss=f"{prefix}9"),
        "no expiry": made(exp=None),
    }
    for table, verdicts in [
        (good, (True, "200")),
        (broken, (False, "caller_invalid")),
        (stricter, (True, "caller_invalid")),
    ]:
        found = {name: (by_sdk(credential), by_gateway(credential)) for name, credential in table.items()}
        assert found == dict.fromkeys(table, verdicts)
    assert by_gateway(made(), "/wallet/cards") == "credentials_missing"


def test_a_client_certificate_with_curl(stack):
    server, server_key = stack.certificate("front")
    authority, stranger = stack.certificate("partners"), stack.certificate("strangers")

    def issued(name, by, usage="clientAuth"):
        certificate, key = stack.path / "client.pem", stack.path / "client.key"
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=client".split()
        )
        for extension in [f"subjectAltName=DNS:{name}", "basicConstraints=CA:FALSE", f"extendedKeyUsage={usage}"]:
            request += ["-addext", extension]
        run(*request, "-CA", by[0], "-CAkey", by[1], "-out", certificate, "-keyout", key)
        return ["--cert", certificate, "--key", key]

    callers = {"partner": {"client_certificate": {"ca": str(authority[0]), "names": ["partner.example.com"]}}}
    gateway = start(stack, callers, tls={"certificate": str(server), "key": str(server_key)})
    for version in [["--http1.1", "--tls-max", "1.2"], ["--http2"]]:

        def curl(*options, version=version):
            url = f"https://127.0.0.1:{gateway.port}/partner"
            return json.loads(
                run("curl", "-sS", "--noproxy", "*", "-m", 10, "--cacert", server, *version, *options, url)
            )

        seen = curl(*issued("partner.example.com", authority))["headers"]
        assert (seen["x-attest-caller"], seen["x-attest-subject"]) == ("partner", "partner.example.com")
        assert curl()["code"] == "credentials_missing"
        assert curl(*issued("other.example.com", authority))["code"] == "caller_invalid"
        assert curl(*issued("partner.example.com", stranger))["code"] == "caller_invalid"
        assert curl(*issued("partner.example.com", authority, "serverAuth"))["code"] == "caller_invalid"


def test_the_command_makes_an_api_key_and_its_policy_line(stack):
    printed = run(BINARY, "api-key", "billing")
    digest = re.search(r"\b[0-9a-f]{64}\b", printed)[0]
    [key] = [word for word in printed.split() if hashlib.sha256(word.encode()).hexdigest() == digest]
    gateway = start(stack, {"billing": {"api_key": {"header": "X-Api-Key", "sha256": [digest]}}})
    outcomes = [Request("GET", "/billing", {"X-Api-Key": sent}).send(gateway.port).outcome for sent in [key, digest]]
    assert outcomes == ["200", "caller_invalid"]
    assert key not in gateway.process.output


@pytest.mark.slow
def test_a_slow_or_broken_key_server_holds_up_no_other_request(stack, raw_server):
    servers = {
        "site": KeyServer(raw_server, key_set("RS256")),
        "slow": KeyServer(raw_server, key_set("RS256")),
        "rubbish": KeyServer(raw_server, b"<html>\xff"),
        "huge": KeyServer(raw_server, b" " * (8 << 20) + key_set("RS256")),
    }
    servers["slow"].answering.clear()
    gateway = start(stack, {name: login(jwks_url=server.url) for name, server in servers.items()}, workers=1)
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(call, gateway, token(), "/slow") for _ in range(8)]
        wait_for("the fetch", lambda: servers["slow"].fetches)
        outcomes = [call(gateway, token(), path).outcome for path in ["/site", "/rubbish", "/huge"]]
        assert outcomes == ["200", "vendor_unavailable", "vendor_unavailable"]
        assert stack.phone(gateway.port).token
        assert servers["slow"].fetches == 1
        servers["slow"].answering.set()
        assert {reply.result().outcome for reply in waiting} <= {"200", "vendor_unavailable"}
    wait_for("the slow keys", lambda: call(gateway, token(), "/slow").outcome == "200")


def test_keys_rotate_and_unknown_ids_cause_few_fetches(stack, raw_server):
    keys = KeyServer(raw_server, key_set("RS256"))
    gateway, old = start(stack, {"site": login(jwks_url=keys.url)}), token()
    assert call(gateway, old).outcome == "200"
    keys.body = key_set("ES256")
    # A request that comes while the first fetch is still being saved joins that fetch.
    wait_for("the new key", lambda: call(gateway, token("ES256")).outcome == "200", seconds=5)
    assert call(gateway, token(sub="bob")).outcome == "caller_invalid"
    before = keys.fetches
    assert {call(gateway, token("ES256", header={"kid": str(n)})).outcome for n in range(100)} == {"caller_invalid"}
    assert keys.fetches <= before + 1


def test_the_last_good_keys_outlast_an_outage(stack, raw_server):
    keys = KeyServer(raw_server, key_set("RS256"))
    gateway = start(stack, {"site": login(jwks_url=keys.url)})
    assert call(gateway, token()).outcome == "200"
    keys.body = b'{"keys": []}'
    wait_for(
        "a second fetch",
        lambda: call(gateway, token("ES256")).outcome == "caller_invalid" and keys.fetches > 1,
        seconds=5,
    )
    assert call(gateway, token(sub="bob")).outcome == "200"


def test_an_outage_excuses_no_other_condition(stack, raw_server):
    keys = KeyServer(raw_server, b"rubbish")
    vendors = yaml.safe_load((stack.simulation / "policy.yaml").read_text())["vendors"]
    vendors["firebase"] = {"jwks_url": keys.url}
    gateway = start(stack, {"site": login(jwks_url=keys.url) | {"firebase": {"project_number": 7}}}, vendors=vendors)
    assert call(gateway, token()).outcome == "caller_invalid"
