"""The gateway's own rows: CPU microseconds for each kind of request."""

from collections.abc import Callable
from pathlib import Path

from harness.processes import BINARY

from .rig import INSTALLS, WARM_UP, Rig, cost

NAMES = ["none", "none_with_log", "refusal", "token", "signed", "signed_on_sqlite", "apple_enrolment", "none_tls_http2"]


class GatewayRows:
    """Starts the gateways of one binary. Each of `steps` takes one measurement."""

    def __init__(self, rig: Rig, identity: tuple[Path, Path], binary: str = BINARY) -> None:
        plain = rig.measured(binary=binary)
        logging = rig.measured(binary=binary, log={"access": "all"})
        secure = rig.measured(binary=binary, tls={"certificate": str(identity[0]), "key": str(identity[1])})
        sqlite = rig.measured(binary=binary, store=f"sqlite:bench-{plain.port}.db")
        self.tokens = rig.rotating(f"tokens-{plain.port}", [rig.phone(plain.port).token for _ in range(INSTALLS)])

        def logged() -> float:
            logging.process.log.write_text("")
            return cost(logging.process, lambda _: rig.wrk(logging.port, "/public/a"))

        self.steps: dict[str, Callable[[], float]] = {
            "none": lambda: cost(plain.process, lambda _: rig.wrk(plain.port, "/public/a")),
            "none_with_log": logged,
            "refusal": lambda: cost(plain.process, lambda _: rig.wrk(plain.port, "/a", refused=True)),
            "token": lambda: cost(plain.process, lambda _: rig.wrk(plain.port, "/token/a", self.tokens)),
            "signed": lambda: rig.load_cost(plain, "signed", warm_up=WARM_UP),
            "signed_on_sqlite": lambda: rig.load_cost(sqlite, "signed", warm_up=WARM_UP),
            "apple_enrolment": lambda: rig.load_cost(plain, "enroll", platform="apple"),
            "none_tls_http2": lambda: cost(secure.process, lambda _: rig.h2load(secure.port)),
        }
