"""What is measured runs alone on one core. The generator, the upstream and Redis share the others."""

import json
import os
import re
import resource
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from harness.open_loop import API_REPLY
from harness.processes import BINARY, Process, free_port, run, wait_for
from harness.stack import Gateway, Stack

CORES = sorted(os.sched_getaffinity(0))
ALONE = ["taskset", "-c", str(CORES[0])]
BESIDE = ["taskset", "-c", ",".join(map(str, CORES[1:] or CORES))]
CONNECTIONS = 64
INSTALLS = 200
# A token is verified at its first use. A new fleet's first uses all come at once, which is not steady traffic.
WARM_UP = "500ms"
SESSION = {"keys": ["session.pem"], "ttl": "2h"}
SEALING = SESSION | {"sealed_methods": ["GET", "HEAD"]}
PUBLIC_URL = "https://api.example.com"
ROUTE_COUNT = 100
MEASURED_ROUTES: list[dict[str, Any]] = [
    {"path": "/public/**", "proof": "none"},
    {"path": "/token/**", "proof": "token", "tier": "debug"},
    {"path": "/**", "tier": "debug"},
]

Figures = dict[str, Any]
# Each takes one measurement of its row.
Steps = dict[str, Callable[[], float]]
Result = TypeVar("Result")


def summary(values: list[float]) -> dict[str, float]:
    return {"median": round(statistics.median(values), 2), "min": round(min(values), 2), "max": round(max(values), 2)}


def filler_routes(count: int, **demands: str) -> list[dict[str, Any]]:
    """Routes as an API has them: a common prefix, a name and an id. Their paths are equally long."""
    return [{"path": f"/api/v1/resource{number:04}/*"} | demands for number in range(count)]


def behind_fillers(routes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """These routes as the last of a hundred."""
    return filler_routes(ROUTE_COUNT - len(routes)) + routes


def cost(process: Process, work: Callable[[Callable[[], None]], int]) -> float:
    """CPU microseconds of `process` for each operation. `work` gives their number, and may restart the clock."""
    start = [process.cpu_seconds()]
    count = work(lambda: start.append(process.cpu_seconds()))
    return (process.cpu_seconds() - start[-1]) * 1e6 / count


def beside(work: Callable[[], Result]) -> Result:
    """Runs a generator off the gateway's core, where it gives way to Redis and the upstream."""

    def settle() -> None:
        # On Linux both apply to this thread alone, and to those that it starts.
        os.sched_setaffinity(0, CORES[1:] or CORES)
        os.nice(10)

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ThreadPoolExecutor(1, initializer=settle) as thread:
        return thread.submit(work).result()


def verdict(conditions: dict[str, bool]) -> Figures:
    """Prints whether each condition holds, and gives the same as figures."""
    for condition, holds in conditions.items():
        print(f"  {'holds ' if holds else 'MISSED'}  {condition}", flush=True)
    return {"missed": [name for name, holds in conditions.items() if not holds], "holds": all(conditions.values())}


class Rig(Stack):
    def __init__(self, seconds: int, binary: str = BINARY) -> None:
        super().__init__(binary)
        self.seconds, self.upstream = seconds, free_port()
        # What proofs must name, by port, where that is not the gateway's own address.
        self.public_urls: dict[int, str] = {}
        reply = f"default_type application/json; return 200 '{API_REPLY.decode()}';"
        self.nginx(f"server {{ listen 127.0.0.1:{self.upstream}; {reply} }}", self.upstream, BESIDE)

    def redis(self, *options: object, prefix: Sequence[object] = ()) -> Process:
        """Holds an empty store and writes no file. Only a new store needs one, so every release takes this policy."""
        redis = super().redis(*options, prefix=prefix)
        policy = self.policy(self.upstream, free_port(), store=f"redis://127.0.0.1:{redis.port}", session=SESSION)
        run(self.binary, "installs", "list", "--policy", policy)
        run("redis-cli", "-p", redis.port, "config", "set", "appendonly", "no")
        return redis

    def measured(self, prefix: list[str] = ALONE, upstream: int | None = None, **changes: Any) -> Gateway:
        """One worker, a Redis of its own and no access log, unless `changes` say otherwise."""
        if "store" not in changes:
            changes["store"] = f"redis://127.0.0.1:{self.redis(prefix=BESIDE).port}"
        usual: dict[str, Any] = {"workers": 1, "log": {"access": "none"}, "session": SESSION}
        return self.gateway(upstream or self.upstream, prefix, **usual | changes)

    def realistic(self, **changes: Any) -> Gateway:
        """The same with a policy like a real one: `public_url` and a hundred routes, beside the admin listener."""
        usual: dict[str, Any] = {"public_url": PUBLIC_URL, "routes": behind_fillers(MEASURED_ROUTES)}
        gateway = self.measured(**usual | changes)
        self.public_urls[gateway.port] = PUBLIC_URL
        return gateway

    def proxy(self, upstream: int, listen: str = "", settings: str = "") -> Process:
        """nginx as a plain proxy, with upstream keep-alive. `listen` follows its address."""
        port = free_port()
        server = f"""upstream api {{ server 127.0.0.1:{upstream}; keepalive 128; keepalive_requests 100000000; }}
            server {{ listen 127.0.0.1:{port} {listen}; {settings}
                location / {{ proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }} }}"""
        return self.nginx(server, port, ALONE)

    def body_reader(self) -> int:
        """The port of an upstream that answers only once it has a request's whole body."""
        port = free_port()
        server = f"""upstream api {{ server 127.0.0.1:{self.upstream}; keepalive 128; keepalive_requests 100000000; }}
            server {{ listen 127.0.0.1:{port}; client_max_body_size 0; client_body_buffer_size 2m;
                location / {{ proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";
                    proxy_pass_request_body off; proxy_set_header Content-Length ""; }} }}"""
        self.nginx(server, port, BESIDE)
        return port

    def rotating(
        self, name: str, tokens: list[str], header: str = "X-Attest-Token", beside: dict[str, str] | None = None
    ) -> Path:
        """A wrk script that sends each token in turn, with the headers `beside` it."""
        others = "".join(f'["{key}"] = "{value}", ' for key, value in (beside or {}).items())
        listed = self.write(name + ".txt", "\n".join(tokens))
        return self.write(
            name + ".lua",
            f"""local all, n = {{}}, 0
            function init()
              for token in io.lines("{listed}") do
                all[#all + 1] = wrk.format(nil, nil, {{{others}["{header}"] = token}})
              end
            end
            function request() n = n % #all + 1; return all[n] end""",
        )

    def wrk(
        self,
        port: int | None,
        path: str,
        script: Path | None = None,
        refused: bool = False,
        connections: int = CONNECTIONS,
    ) -> int:
        options = ["-t1", f"-c{connections}", f"-d{self.seconds}s", *(["-s", script] if script else [])]
        text = run(*BESIDE, "wrk", *options, f"http://127.0.0.1:{port}{path}")
        total, failed = (
            int((re.findall(pattern, text) or [0])[0]) for pattern in [r"(\d+) requests in", r"3xx responses: (\d+)"]
        )
        if failed != (total if refused else 0) or "Socket errors" in text:
            raise RuntimeError(f"unexpected answers:\n{text}")
        return total

    def h2load(self, port: int | None) -> int:
        text = run(
            *BESIDE, "h2load", f"-c{CONNECTIONS}", "-m1", f"-D{self.seconds}", f"https://127.0.0.1:{port}/public/a"
        )
        if "protocol: h2" not in text or "0 3xx, 0 4xx, 0 5xx" not in text:
            raise RuntimeError(f"unexpected answers:\n{text}")
        return int(re.findall(r"(\d+) 2xx", text)[0])

    def load(
        self,
        port: int,
        scenario: str,
        started: Callable[[], None] = lambda: None,
        debug: bool = False,
        **options: object,
    ) -> Figures:
        """Runs `attestgate load`, calling `started` once its fleet, of phones or `debug` installs, has warmed up."""
        usual = {"rate": 0, "duration": f"{self.seconds}s", "installs": INSTALLS, "connections": CONNECTIONS}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in (usual | options).items()]
        url = f"http://127.0.0.1:{port}"
        flags += [f"--url={url}", f"--public-url={self.public_urls.get(port, url)}"]
        flags += [] if debug else [f"--simulation={self.simulation}"]
        secret = {"ATTESTGATE_DEBUG_CREDENTIAL": self.credential}
        generator = self.start(*BESIDE, BINARY, "load", "--scenario", scenario, "--json", *flags, env=secret)
        wait_for("the fleet", lambda: generator.output or generator.child.poll() is not None, seconds=900, pause=0.001)
        started()
        if generator.child.wait():
            raise RuntimeError(generator.output[-2000:])
        return dict(json.loads(generator.output.splitlines()[-1]))

    def load_cost(self, gateway: Gateway, scenario: str, **options: Any) -> float:
        return cost(
            gateway.process, lambda started: self.load(gateway.port, scenario, started, **options)["operations"]
        )
