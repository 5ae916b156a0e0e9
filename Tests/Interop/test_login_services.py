"""Tokens and key sets in the shapes that login services document, signed by PyJWT."""

import base64
import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness.phone import Request
from harness.processes import BINARY, free_port, run

DER, PEM, SPKI = serialization.Encoding.DER, serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo


def new_keys():
    curves = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}
    keys = dict.fromkeys(["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"], rsa.generate_private_key(65537, 2048))
    return (
        keys
        | {n: ec.generate_private_key(c) for n, c in curves.items()}
        | {"EdDSA": ed25519.Ed25519PrivateKey.generate()}
    )


KEYS, STRANGERS = new_keys(), new_keys()


def encoded(data):
    return base64.urlsafe_b64encode(data).decode()


def certificate(encoding):
    name, now = x509.Name.from_rfc4514_string("CN=issuer"), datetime.now(UTC)
    made = x509.CertificateBuilder(name, name, KEYS["RS256"].public_key(), 1, now, now + timedelta(days=1))
    return made.sign(KEYS["RS256"], hashes.SHA256()).public_bytes(encoding)


X5C = [base64.b64encode(certificate(DER)).decode()]


def without_none(members):
    return {name: value for name, value in members.items() if value is not None}


def jwk(algorithm="RS256", keys=KEYS, **changes):
    bare = jwt.get_algorithm_by_name(algorithm).to_jwk(keys[algorithm].public_key(), as_dict=True)
    return without_none(bare | {"kid": "k", "alg": algorithm, "use": "sig", "key_ops": None} | changes)


@dataclass
class Service:
    claims: dict
    # The policy's lines, beside the key set and the token's own issuer.
    lines: dict
    algorithm: str = "RS256"
    header: dict = field(default_factory=dict)
    keys: dict | None = None

    def token(self, keys=KEYS, **changes):
        now = int(time.time())
        claims = without_none({"sub": "ann", "iat": now, "exp": now + 600} | self.claims | changes)
        return jwt.PyJWS().encode(
            json.dumps(claims).encode(), keys[self.algorithm], self.algorithm, {"kid": "k"} | self.header
        )

    def outcome(self, gateway, name, token):
        if "cookie" in self.lines:
            headers = {"Cookie": f"a=b; {self.lines['cookie']}={token}"}
        else:
            headers = {self.lines["header"]: token} if "header" in self.lines else {"Authorization": f"Bearer {token}"}
        return Request("GET", f"/{name}", headers).send(gateway.port, timeout=20).outcome


NO_TYPE = {"typ": None}
ENTRA_KEYS = {"keys": [jwk(alg=None, x5t="k", x5c=X5C, issuer="https://login.microsoftonline.com/{tenantid}/v2.0")]}
ZITADEL_ROLES = "urn:zitadel:iam:org:project:roles"
SERVICES = {
    "auth0": Service(
        {
            "iss": "https://t.auth0.com/",
            "aud": ["https://api", "https://t.auth0.com/userinfo"],
            "azp": "web",
            "scope": "openid orders",
            "https://example.com/roles": ["staff"],
        },
        {"audience": "https://api", "claims": {"scope": "orders", "https://example.com/roles": "staff"}},
        keys={"keys": [jwk(x5c=X5C, x5t="t")]},
    ),
    "okta": Service(
        {
            "ver": 1,
            "iss": "https://t.okta.com/oauth2/default",
            "aud": "api://default",
            "cid": "0oa1",
            "scp": ["openid"],
        },
        {"audience": "api://default", "claims": {"cid": "0oa1", "scp": "openid"}},
        header=NO_TYPE,
    ),
    "cognito": Service(
        {
            "iss": "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_a",
            "client_id": "web",
            "token_use": "access",
            "cognito:groups": ["staff"],
        },
        {"claims": {"client_id": ["web"], "cognito:groups": "staff"}},
        header={"typ": None, "kid": "a+b/c="},
        keys={"keys": [jwk(keys=STRANGERS), jwk(kid="a+b/c=")]},
    ),
    "entra-1": Service(
        {
            "iss": "https://sts.windows.net/tenant/",
            "aud": "api://app",
            "appid": "web",
            "scp": "Files.Read Orders.Read",
            "ver": "1.0",
        },
        {"audience": "api://app", "claims": {"scp": "Orders.Read"}},
        header={"x5t": "k"},
        keys=ENTRA_KEYS,
    ),
    "entra-2": Service(
        {
            "iss": "https://login.microsoftonline.com/tenant/v2.0",
            "aud": "app",
            "azp": "web",
            "groups": [f"{n:036}" for n in range(200)],
        },
        {"audience": "app", "claims": {"groups": f"{199:036}"}},
        keys=ENTRA_KEYS,
    ),
    "b2c": Service(
        {"iss": "https://t.b2clogin.com/tenant/v2.0/", "aud": "app", "tfp": "B2C_1_in"},
        {"audience": "app"},
        keys={"keys": [jwk(alg=None, nbf=1493763266)]},
    ),
    "google": Service(
        {"iss": "accounts.google.com", "aud": "1.apps.googleusercontent.com", "email_verified": True},
        {
            "issuer": ["https://accounts.google.com", "accounts.google.com"],
            "audience": "1.apps.googleusercontent.com",
            "claims": {"email_verified": True},
        },
    ),
    "firebase": Service(
        {"iss": "https://securetoken.google.com/shop", "aud": "shop", "firebase": {"sign_in_provider": "password"}},
        {"audience": "shop", "claims": {"firebase.sign_in_provider": "password"}},
        keys={"k": certificate(PEM).decode()},
    ),
    "apple": Service(
        {"iss": "https://appleid.apple.com", "aud": "com.example.shop", "email_verified": "true"},
        {"audience": "com.example.shop", "claims": {"email_verified": True}},
        header=NO_TYPE,
    ),
    "keycloak": Service(
        {
            "iss": "https://id/realms/shop",
            "aud": "account",
            "azp": "web",
            "nbf": 0,
            "realm_access": {"roles": ["orders"]},
            "resource_access": {"api.shop": {"roles": ["read"]}},
        },
        {"claims": {"azp": "web", "realm_access.roles": "orders", "resource_access.api.shop.roles": "read"}},
        keys={"keys": [jwk(keys=STRANGERS, kid="e", use="enc", alg="RSA-OAEP"), jwk(x5c=X5C)]},
    ),
    "supabase": Service(
        {"iss": "https://p.supabase.co/auth/v1", "aud": "authenticated", "is_anonymous": False},
        {"audience": "authenticated", "claims": {"is_anonymous": False}},
        "ES256",
        keys={"keys": [jwk("ES256", key_ops=["verify"], ext=True)]},
    ),
    "clerk": Service(
        {"iss": "https://clerk.example.com", "azp": "https://example.com", "fva": [7, -1]},
        {"claims": {"azp": "https://example.com"}, "cookie": "__session"},
    ),
    "logto": Service(
        {"iss": "https://t.logto.app/oidc", "aud": "https://api"},
        {"audience": "https://api"},
        "ES384",
        {"typ": "at+jwt"},
    ),
    "zitadel": Service(
        {"iss": "https://t.zitadel.cloud", "aud": ["1", "2"], ZITADEL_ROLES: {"staff": {"3": "example.com"}}},
        {"audience": 2, "claims": {ZITADEL_ROLES: "staff"}},
    ),
    "kinde": Service(
        {"iss": "https://t.kinde.com", "aud": [], "azp": "web", "roles": [{"id": "1", "key": "staff"}]},
        {"claims": {"azp": "web", "roles.key": "staff"}},
    ),
    "stytch": Service({"iss": "stytch.com/project-live-1", "aud": ["project-live-1"]}, {"audience": "project-live-1"}),
    "github": Service(
        {
            "iss": "https://token.actions.githubusercontent.com",
            "aud": "https://github.com/shop",
            "repository": "shop/app",
        },
        {"audience": "https://github.com/shop", "claims": {"repository": "shop/app"}},
    ),
    "cloudflare": Service(
        {"iss": "https://t.cloudflareaccess.com", "aud": ["32eafc"], "type": "app"},
        {"audience": "32eafc", "header": "Cf-Access-Jwt-Assertion"},
        keys={"keys": [jwk()], "public_cert": {"kid": "k", "cert": certificate(PEM).decode()}},
    ),
    "iap": Service(
        {"iss": "https://cloud.google.com/iap", "aud": "/projects/1/global/backendServices/2"},
        {"audience": "/projects/1/global/backendServices/2", "header": "X-Goog-IAP-JWT-Assertion"},
        "ES256",
    ),
}
PLAIN = {"iss": "login", "aud": "web"}, {"audience": "web"}
SERVICES |= {name: Service(*PLAIN, name) for name in KEYS}
SERVICES["certificate-alone"] = Service(*PLAIN, keys={"keys": [jwk(n=None, e=None, x5c=X5C)]})
SERVICES["no-kid"] = Service(*PLAIN, "EdDSA", keys={"keys": [jwk("EdDSA", kid=None, use=None, alg="Ed25519")]})


def serve(raw_server, bodies):
    """Gives the address of a server of `bodies` by path, and the list of paths that it is asked for."""
    asked = []

    def answer(stream):
        asked.append(path := stream.readline().split()[1].decode()[1:])
        while stream.readline().strip():
            pass
        status, body = (200, bodies[path]) if path in bodies else (404, b"")
        stream.write(f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)

    return f"http://127.0.0.1:{raw_server(answer)}/", asked


def settings(raw_server, services):
    sets = {name: json.dumps(it.keys or {"keys": [jwk(it.algorithm)]}).encode() for name, it in services.items()}
    url, _ = serve(raw_server, sets)
    callers = {
        name: {"jwt": {"jwks_url": url + name, "issuer": it.claims["iss"]} | it.lines} for name, it in services.items()
    }
    return {"callers": callers, "routes": [{"path": f"/{name}", "callers": [name]} for name in services]}


def test_each_services_token_passes_and_none_with_one_thing_wrong(stack, raw_server):
    gateway = stack.gateway(stack.sample_api(), **settings(raw_server, SERVICES))
    for name, service in SERVICES.items():
        assert service.outcome(gateway, name, service.token()) == "200", (name, gateway.process.output[-600:])
        listed = service.lines.get("claims", {})
        needed = ["iss", "exp", *(["aud"] if "audience" in service.lines else [])]
        needed += [claim if claim in service.claims else claim.split(".")[0] for claim in listed]
        broken = {f"{claim}: {value}": service.token(**{claim: value}) for claim in needed for value in [None, "other"]}
        broken |= {
            "another key": service.token(STRANGERS),
            "expired": service.token(exp=int(time.time()) - 1),
            "a slash": service.token(iss=service.claims["iss"] + "/"),
            "a shared secret": jwt.encode(jwt.decode(service.token(), options={"verify_signature": False}), "k" * 32),
        }
        for claim in {"azp", "client_id", "cid"} & set(listed):
            broken["a word of the client"] = service.token(**{claim: "other " + service.claims[claim]})
        outcomes = {what: service.outcome(gateway, name, token) for what, token in broken.items()}
        assert outcomes == dict.fromkeys(broken, "caller_invalid"), name


def test_a_cookie_may_be_quoted_escaped_or_hold_the_headers_value(stack, raw_server):
    site = Service(PLAIN[0], PLAIN[1] | {"cookie": "token"})
    gateway = stack.gateway(stack.sample_api(), **settings(raw_server, {"site": site}))
    for form in ['"{}"', '"Bearer {}"', "Bearer {}", "Bearer%20{}", "bearer+{}", "%22{}%22"]:
        assert site.outcome(gateway, "site", form.format(site.token())) == "200", form
        assert site.outcome(gateway, "site", form.format(site.token(STRANGERS))) == "caller_invalid", form


def test_a_skipped_key_is_named_with_the_reason(stack, raw_server):
    weak = {"RS256": rsa.generate_private_key(65537, 1024)}
    site = Service(*PLAIN, keys={"keys": [jwk(kid="good"), jwk(keys=weak)]})
    discovery = Service(*PLAIN, keys={"issuer": "login", "jwks_uri": "https://login/keys"})
    changes, api = settings(raw_server, {"site": site, "wrong": discovery}), stack.sample_api()
    said = run(BINARY, "check", "--connect", "--policy", stack.policy(api, free_port(), **changes), check=False)
    assert "warning  keys of the caller site: the key k is skipped: it is not a sound key of RSA of 2,048" in said
    assert "failed   keys of the caller wrong: this is a discovery document" in said
    gateway = stack.gateway(api, **changes)
    assert site.outcome(gateway, "site", site.token()) == "caller_invalid"
    gateway.stop()
    assert '"reason":"unusable_key"' in gateway.process.output


ARN = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/app/console/1a"


def from_balancer(keys=KEYS, user=None, **changes):
    """Padded, and with what the balancer vouches for in the header."""
    header = {"typ": "JWT", "kid": "1-a", "alg": "ES256", "iss": "login", "client": "console", "signer": ARN}
    header = without_none(header | {"exp": int(time.time()) + 120} | changes)
    claims = {"sub": "ann", "email": "ann@example.com"} | (user or {})
    signed = ".".join(encoded(json.dumps(part).encode()) for part in [header, claims])
    return signed + "." + encoded(jwt.get_algorithm_by_name("ES256").sign(signed.encode(), keys["ES256"]))


def test_an_aws_load_balancer_signs_staff_in_to_the_console(stack, raw_server):
    url, asked = serve(raw_server, {"1-a": KEYS["ES256"].public_key().public_bytes(PEM, SPKI)})
    admin, port = free_port(), free_port()
    policy = stack.policy(
        stack.sample_api(),
        port,
        admin={
            "listen": f"127.0.0.1:{admin}",
            "sso": {"caller": "staff", "claim": "email", "support": "ann@example.com"},
        },
        callers={"staff": {"aws_alb": {"arn": ARN, "issuer": "login", "client_id": "console", "keys_url": url}}},
    )
    stack.start(BINARY, "serve", "--policy", policy, port=admin)

    def me(token):
        return Request("GET", "/api/me", {"X-Amzn-Oidc-Data": token}).send(admin)

    assert [me(from_balancer(user={"name": "n" * size})).json["role"] for size in range(3)] == ["support"] * 3
    other = ARN.replace("123456789012", "210987654321")
    broken = {
        "another's balancer": from_balancer(signer=other),
        "the signer in the payload": from_balancer(signer=None, user={"signer": ARN}),
        "another client": from_balancer(client="shop", user={"aud": "console"}),
        "another issuer": from_balancer(iss="other", user={"iss": "login"}),
        "expired": from_balancer(exp=1, user={"exp": 1 << 40}),
        "another key": from_balancer(STRANGERS),
        "a path for a kid": from_balancer(kid="../1-a"),
    }
    assert {what: me(token).status for what, token in broken.items()} == dict.fromkeys(broken, 401)
    assert asked == ["1-a"]
    assert {me(from_balancer(kid=str(n))).status for n in range(100)} == {401}
    assert len(asked) <= 64 and me(from_balancer()).status == 200


def test_a_route_that_forwards_in_an_outage_takes_no_jwt_unchecked(stack, raw_server):
    site = Service(*PLAIN, keys={"keys": []})
    changes = settings(raw_server, {"site": site})
    changes["routes"][0]["on_outage"] = "forward"
    assert site.outcome(stack.gateway(stack.sample_api(), **changes), "site", site.token()) == "vendor_unavailable"
