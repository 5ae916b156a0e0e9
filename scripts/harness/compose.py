"""Runs the services of docker-compose.yml as local processes: the same commands and policy, on free loopback ports."""

import json
import re
import shutil
from collections import defaultdict
from functools import partial
from typing import Any

import yaml

from .phone import Request
from .processes import ROOT, Workspace, free_port, is_listening, run, wait_for


class LocalCompose(Workspace):
    def __init__(self) -> None:
        super().__init__()
        self.services: dict[str, Any] = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
        self.ports: dict[tuple[str, str], int] = defaultdict(free_port)

    def addresses(self, name: str, text: str) -> str:
        """Gives each service's ports their loopback stand-ins."""
        hosts = "|".join([*self.services, r"0\.0\.0\.0"])
        own = {"0.0.0.0": name}
        return re.sub(rf"({hosts}):(\d+)", lambda m: f"127.0.0.1:{self.ports[own.get(m[1], m[1]), m[2]]}", text)

    def translate(self, name: str, text: str) -> str:
        mounts = dict(volume.split(":")[1::-1] for volume in self.services[name]["volumes"])
        pattern = r"(?<![\w/.])(" + "|".join(mounts) + r")(?![\w.])"
        return re.sub(pattern, lambda m: str(self.path / mounts[m[1]]), self.addresses(name, text)).replace("$$", "$")

    def mount(self, name: str) -> None:
        for source in (volume.split(":")[0] for volume in self.services[name]["volumes"]):
            if (self.path / source).exists():
                continue
            if not source.startswith("./"):
                (self.path / source).mkdir()
                continue
            for file in shutil.copytree(ROOT / source, self.path / source).iterdir():
                file.write_text(self.translate(name, file.read_text()))

    def up(self, name: str, **environment: str) -> None:
        """Starts a service. One that listens on nothing is a job, and runs to its end."""
        self.mount(name)
        service = self.services[name]
        command = [self.translate(name, word) for word in service.get("entrypoint", []) + service["command"]]
        env = {key: self.translate(name, value) for key, value in service.get("environment", {}).items()} | environment
        if name == "redis":
            command += ["--port", str(self.ports[name, "6379"]), "--bind", "127.0.0.1"]
        process = self.start(*command, env=env)
        listening = [port for (owner, _), port in self.ports.items() if owner == name]
        for port in listening:
            wait_for(name, partial(is_listening, port))
        if not listening and process.child.wait(120):
            raise RuntimeError(f"{name} failed:\n{process.output}")
        print(f"{name}: {listening or 'done'}")

    def query(self, expression: str) -> list[float]:
        reply = Request("GET", "/api/v1/query?query=" + expression).send(self.ports["prometheus", "9090"])
        rows = json.loads(reply.body)["data"]["result"] if reply.status == 200 else []
        return [float(row["value"][1]) for row in rows]


def main() -> None:
    with LocalCompose() as compose:
        for name in compose.services:
            compose.up(name, DURATION="2s")
        verified = 'sum%20by(instance)(attestgate_requests_total{outcome="verified"})'
        wait_for(
            "Prometheus to see both gateways verify requests", lambda: len(compose.query(verified)) == 2, seconds=60
        )
        print("verified requests by gateway:", compose.query(verified))
        print(run("redis-cli", "-p", compose.ports["redis", "6379"], "dbsize").strip(), "keys in Redis")


if __name__ == "__main__":
    main()
