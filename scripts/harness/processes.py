"""Starting, watching and ending local processes."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("ATTESTGATE_BINARY", str(ROOT / ".build/release/attestgate"))
SEARCH_PATH = os.pathsep.join(
    [
        str(Path(BINARY).parent),
        os.environ["PATH"],
        "/usr/sbin",
        *(str(ROOT / ".tools" / name / "bin") for name in ("conda", "helm")),
    ]
)


def own_share(ports: range) -> range:
    """The part that no other worker of pytest-xdist takes."""
    index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    size = len(ports) // count
    return ports[index % count * size :][:size]


# Below the range of outgoing connections, so that a port is still free when its server restarts. The Swift tests have
# the ten thousand before these.
PORTS = own_share(range(22000, 32000))
_next_ports = itertools.cycle(random.SystemRandom().sample(PORTS, len(PORTS)))


def tool(name: str) -> str | None:
    return shutil.which(name, path=SEARCH_PATH)


def free_port() -> int:
    """None is given again until all the others have been."""
    for port in itertools.islice(_next_ports, len(PORTS)):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


def wait_for(what: str, holds: Callable[[], object], seconds: float = 30, pause: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError):
            if holds():
                return
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run(*command: object, check: bool = True, timeout: float = 600, **options: Any) -> str:
    """Runs a command to its end, and gives its standard output."""
    options.setdefault("env", os.environ | {"PATH": SEARCH_PATH})
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=timeout, **options)
    if check and done.returncode:
        raise RuntimeError(f"{command} gave {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return str(done.stdout)


class Process:
    """A server that can be killed, frozen and started again. Its output goes to one file."""

    def __init__(self, command: Sequence[object], log: Path, port: int | None, env: dict[str, str]) -> None:
        self.command, self.log, self.port = [str(word) for word in command], log, port
        self.env = os.environ | {"PATH": SEARCH_PATH} | env
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self.env, process_group=0
            )
        if port := self.port:
            wait_for(self.command[0], lambda: self.child.poll() is not None or is_listening(port))
            if self.child.poll() is not None:
                raise RuntimeError(f"{self.command} ended:\n{self.output[-2000:]}")

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.child.wait()

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def memory_mib(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split(field + ":")[1].split()[0]) / 1024


class Workspace:
    """A temporary directory, and the processes that end with it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="attestgate-"))
        self.processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
        shutil.rmtree(self.path)

    def start(self, *command: object, port: int | None = None, env: dict[str, str] | None = None) -> Process:
        """With a port, waits until the process listens there."""
        self.processes.append(Process(command, self.path / f"{len(self.processes)}.log", port, env or {}))
        return self.processes[-1]

    def write(self, name: str, text: str) -> Path:
        (self.path / name).write_text(text)
        return self.path / name

    def redis(self, *options: object, prefix: Sequence[object] = ()) -> Process:
        port = free_port()
        (self.path / str(port)).mkdir()
        where = ["--port", port, "--bind", "127.0.0.1", "--dir", self.path / str(port), "--save", ""]
        # A new store needs the file. With it, Redis would ignore the dump in a directory that is given.
        where += [] if "--dir" in options else ["--appendonly", "yes", "--appendfsync", "no"]
        return self.start(*prefix, "redis-server", *where, *options, port=port)

    def nginx(self, http: str, port: int, prefix: Sequence[object] = ()) -> Process:
        """One process, with `http` as its http block."""
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        temporary = "".join(f"{kind}_temp_path {self.path}/{kind};" for kind in kinds)
        settings = f"""daemon off; master_process off; pid {self.path}/{port}.pid; events {{ worker_connections 8192; }}
            http {{ access_log off; keepalive_requests 100000000; {temporary} {http} }}"""
        return self.start(*prefix, "nginx", "-e", "stderr", "-c", self.write(f"{port}.conf", settings), port=port)

    def certificate(self, name: str) -> tuple[Path, Path]:
        """A self-signed certificate for 127.0.0.1, and its key."""
        certificate, key = self.path / f"{name}.pem", self.path / f"{name}.key"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        run(*request, *names, "-out", certificate, "-keyout", key)
        return certificate, key
