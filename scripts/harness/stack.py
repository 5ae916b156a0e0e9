"""Gateways that trust one simulation, with its mock vendors."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from .phone import AdminPort, Phone, Request
from .processes import BINARY, Process, Workspace, free_port, run, wait_for


@dataclass
class Gateway:
    process: Process
    port: int
    admin: int
    policy: Path

    def __post_init__(self) -> None:
        settings = yaml.safe_load(self.policy.read_text())
        self.admin = AdminPort(self.admin)
        if isinstance(settings.get("admin"), str):
            store = str(settings.get("store", "sqlite:attestgate.db"))
            name = store.removeprefix("sqlite:") if store.startswith("sqlite:") else "attestgate"
            self.admin.token_file = self.policy.parent / (name + ".admin-token")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def metric(self, name: str) -> float:
        """The sum of the series whose name and labels begin so."""
        lines = Request("GET", "/metrics").send(self.admin).body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def stop(self) -> int:
        """Lets it drain, and gives its exit status."""
        self.process.signal(signal.SIGTERM)
        return self.process.child.wait(timeout=30)

    def reload(self) -> None:
        """Waits for this reload's own line, since the log keeps those of earlier ones."""
        before = self.process.output.count('"reloaded"')
        self.process.signal(signal.SIGHUP)
        wait_for("the reload", lambda: self.process.output.count('"reloaded"') > before)


class Stack(Workspace):
    def __init__(self, binary: str = BINARY) -> None:
        """`binary` makes the simulation and runs the mocks, and is the gateway unless another is named."""
        super().__init__()
        self.binary = binary
        self.simulation, port = self.path / "simulation", free_port()
        run(binary, "simulate", "init", self.simulation, "--vendors", f"http://127.0.0.1:{port}")
        self.start(binary, "simulate", "vendors", self.simulation, "--listen", f"127.0.0.1:{port}", port=port)
        self.vendors = port
        self.credential = (self.simulation / "debug-credential").read_text().strip()

    def sample_api(self) -> int:
        port = free_port()
        self.start(self.binary, "simulate", "api", "--listen", f"127.0.0.1:{port}", port=port)
        return port

    def policy(self, upstream: object, port: int, **changes: Any) -> Path:
        """The policy of `simulate init`, with top-level keys replaced. `upstream` is a port or a policy value."""
        policy = yaml.safe_load((self.simulation / "policy.yaml").read_text())
        policy["upstreams"]["api"] = f"http://127.0.0.1:{upstream}" if isinstance(upstream, int) else upstream
        # A debug install can then reach every route.
        policy["routes"] = [
            route | ({} if route.get("proof") == "none" else {"tier": "debug"}) for route in policy["routes"]
        ]
        policy |= {"listen": f"127.0.0.1:{port}", "store": f"sqlite:{port}.db"} | changes
        return self.write(f"simulation/{port}.yaml", yaml.safe_dump(policy))

    def gateway(
        self, upstream: object, prefix: Sequence[object] = (), binary: str | None = None, **changes: Any
    ) -> Gateway:
        port, admin = free_port(), free_port()
        policy = self.policy(upstream, port, **{"admin": f"127.0.0.1:{admin}"} | changes)
        process = self.start(*prefix, binary or self.binary, "serve", "--policy", policy, port=admin)
        return Gateway(process, port, admin, policy)

    def phone(self, port: int, origin: str | None = None) -> Phone:
        phone = Phone(origin or f"http://127.0.0.1:{port}")
        reply = phone.obtain_token(port, self.credential)
        assert reply.status == 200, reply
        return phone
