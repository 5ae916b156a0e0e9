"""Renders the Helm chart, and runs its pod as a local process on a volume laid out as the kubelet lays it out."""

import itertools
import shutil
from pathlib import Path
from typing import Any

import yaml

from .phone import Request
from .processes import BINARY, ROOT, Process, Workspace, free_port, run

CHART = ROOT / "deploy/helm/attestgate"
Objects = dict[tuple[str, str], Any]


def render(*options: object, values: dict[str, Any] | None = None, chart: Path = CHART) -> Objects:
    """The objects of a release named `attestgate` in the namespace `edge`, by kind and name."""
    given = yaml.safe_dump(values or {})
    text = run("helm", "template", "attestgate", chart, "--namespace", "edge", *options, "--values", "-", input=given)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


class LocalPod:
    """`secrets` are the cluster's, by name and key. The container's ports become free ones on loopback."""

    def __init__(self, workspace: Workspace, spec: dict[str, Any], secrets: dict[str, dict[str, str]]) -> None:
        self.workspace, self.spec, self.secrets = workspace, spec, secrets
        self.container = spec["containers"][0]
        self.ports = {port["name"]: free_port() for port in self.container.get("ports", [])}
        self.directory = workspace.path / f"volume-{free_port()}"
        self.directory.mkdir()
        self.versions = itertools.count()

    def project(self, objects: Objects) -> None:
        """Writes the volume anew, and puts it in force by renaming one symbolic link."""
        files: dict[str, str] = {}
        for source in self.spec["volumes"][0]["projected"]["sources"]:
            if "secret" in source:
                files |= self.secrets[source["secret"]["name"]]
            else:
                files |= objects["ConfigMap", source["configMap"]["name"]]["data"]
        for port in self.container.get("ports", []):
            local = f"127.0.0.1:{self.ports[port['name']]}"
            files["policy.yaml"] = files["policy.yaml"].replace(f"0.0.0.0:{port['containerPort']}", local)

        version, current = self.directory / f"..{next(self.versions)}", self.directory / "..data"
        previous = current.resolve() if current.exists() else None
        version.mkdir()
        for name, text in files.items():
            (version / name).write_text(text)
        (self.directory / "..data_tmp").symlink_to(version.name)
        (self.directory / "..data_tmp").replace(current)
        for name in files:
            if not (self.directory / name).is_symlink():
                (self.directory / name).symlink_to(f"..data/{name}")
        if previous:
            shutil.rmtree(previous)

    @property
    def command(self) -> list[str]:
        mount = self.container["volumeMounts"][0]["mountPath"]
        return [BINARY, *(word.replace(mount, str(self.directory)) for word in self.container["args"])]

    def start(self) -> Process:
        return self.workspace.start(*self.command, port=self.ports["admin"])

    def probe(self, kind: str) -> bool:
        """Whether the `startup`, `readiness` or `liveness` probe passes."""
        call = self.container[kind + "Probe"]["httpGet"]
        return Request("GET", call["path"]).send(self.ports[call["port"]]).status == 200
