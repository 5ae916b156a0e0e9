"""The gateway's own rows: CPU microseconds for each kind of request."""

import hashlib
import re
import secrets
import time
from pathlib import Path

import jwt

from harness.phone import Request
from harness.processes import BINARY, run

from .rig import ALONE, INSTALLS, PUBLIC_URL, SEALING, WARM_UP, Rig, Steps, behind_fillers, cost

NAMES = ["none", "none_with_log", "refusal", "token", "signed", "signed_on_sqlite", "apple_enrolment", "none_tls_http2"]


class GatewayRows:
    """Starts the gateways of one binary. Each of `steps` takes one measurement."""

    def __init__(self, rig: Rig, identity: tuple[Path, Path], binary: str = BINARY) -> None:
        plain = rig.realistic(binary=binary)
        logging = rig.realistic(binary=binary, log={"access": "all"})
        secure = rig.realistic(binary=binary, tls={"certificate": str(identity[0]), "key": str(identity[1])})
        sqlite = rig.realistic(binary=binary, store=f"sqlite:bench-{plain.port}.db")
        tokens = [rig.phone(plain.port, PUBLIC_URL).token for _ in range(INSTALLS)]
        self.tokens = rig.rotating(f"tokens-{plain.port}", tokens)

        def logged() -> float:
            logging.process.log.write_text("")
            return cost(logging.process, lambda _: rig.wrk(logging.port, "/public/a"))

        self.steps: Steps = {
            "none": lambda: cost(plain.process, lambda _: rig.wrk(plain.port, "/public/a")),
            "none_with_log": logged,
            "refusal": lambda: cost(plain.process, lambda _: rig.wrk(plain.port, "/a", refused=True)),
            "token": lambda: cost(plain.process, lambda _: rig.wrk(plain.port, "/token/a", self.tokens)),
            "signed": lambda: rig.load_cost(plain, "signed", warm_up=WARM_UP),
            "signed_on_sqlite": lambda: rig.load_cost(sqlite, "signed", warm_up=WARM_UP),
            "apple_enrolment": lambda: rig.load_cost(plain, "enroll", platform="apple"),
            "none_tls_http2": lambda: cost(secure.process, lambda _: rig.h2load(secure.port)),
        }


class TracingRows:
    """The `none` row with 1% of requests traced. nginx stands in for the collector."""

    def __init__(self, rig: Rig) -> None:
        # A short delay, so that each measurement pays for sending its own spans.
        prefix = ["env", "OTEL_BSP_SCHEDULE_DELAY=500", *ALONE]
        gateway = rig.realistic(prefix=prefix, telemetry={"otlp": f"http://127.0.0.1:{rig.upstream}", "sample": "1%"})

        def traced() -> float:
            measured = cost(gateway.process, lambda _: rig.wrk(gateway.port, "/public/a"))
            metrics = Request("GET", "/metrics").send(gateway.admin).body.decode()
            if re.findall(r'attestgate_spans_total{result="(\w+)"}', metrics) != ["exported"]:
                raise RuntimeError("not every span was exported")
            return measured

        self.steps: Steps = {"none_traced": traced}


def sealed(rig: Rig) -> Steps:
    """On a gateway of its own, so that the other rows show sealing off, and the first release can run them."""
    gateway = rig.realistic(session=SEALING)
    return {"sealed": lambda: rig.load_cost(gateway, "sealed", warm_up=WARM_UP)}


def without_signals(rig: Rig) -> Steps:
    """Sealed proofs are the cheapest that signals count."""
    gateway = rig.realistic(session=SEALING, signals=False)
    return {"sealed_without_signals": lambda: rig.load_cost(gateway, "sealed", warm_up=WARM_UP)}


class CallerRows:
    """The rows of callers. They have a gateway of their own, so that the other rows show a policy without any."""

    def __init__(self, rig: Rig) -> None:
        api_key = secrets.token_urlsafe(32)
        private_key = run("openssl", "genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048")
        public_key = rig.write("login.pem", run("openssl", "pkey", "-pubout", input=private_key))
        callers = {
            "job": {"api_key": {"header": "X-Api-Key", "sha256": [hashlib.sha256(api_key.encode()).hexdigest()]}},
            "site": {"jwt": {"keys": [str(public_key)], "issuer": "https://login.example.com", "audience": "web"}},
        }
        routes = [{"path": f"/{name}/**", "callers": [name]} for name in callers]
        gateway = rig.realistic(callers=callers, routes=behind_fillers(routes))
        claims = {"iss": "https://login.example.com", "aud": "web", "exp": int(time.time()) + 7200}
        signer = jwt.get_algorithm_by_name("RS256").prepare_key(private_key)
        tokens = ["Bearer " + jwt.encode(claims | {"sub": f"user-{n}"}, signer, "RS256") for n in range(INSTALLS)]
        with_key = rig.rotating("api-keys", [api_key], "X-Api-Key")
        with_jwt = rig.rotating("jwts", tokens, "Authorization")
        self.steps: Steps = {
            "api_key": lambda: cost(gateway.process, lambda _: rig.wrk(gateway.port, "/job/a", with_key)),
            "jwt": lambda: cost(gateway.process, lambda _: rig.wrk(gateway.port, "/site/a", with_jwt)),
        }
        # A JWT is verified at its first use, and the row is of those that are remembered.
        self.steps["jwt"]()
