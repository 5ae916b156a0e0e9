"""How long a request is held while the admin listener answers for 5,000 routes."""

import http.client
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness.phone import Request
from harness.processes import run

from .rig import MEASURED_ROUTES, Figures, Rig, filler_routes, verdict

ROUTES = 5000
ROUNDS = 5
# The first is the machine's own noise.
ASKED = ["/healthz", "/metrics", "/api/overview", "/api/impact", "/api/refusals", "/api/audit"]
MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}
LONGEST_MS = 20


def longest_wait(port: int) -> float:
    text = run("wrk", "-t1", "-c1", "-d1s", "--timeout", "10s", f"http://127.0.0.1:{port}/public/a")
    amount, unit = re.findall(r"Latency\s+\S+\s+\S+\s+([\d.]+)(us|ms|s)", text)[0]
    return float(amount) * MILLISECONDS[unit]


def measure(rig: Rig) -> Figures:
    gateway = rig.measured(prefix=[], routes=filler_routes(ROUTES) + MEASURED_ROUTES)
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
    for number in range(ROUTES):
        connection.request("GET", f"/api/v1/resource{number:04}/a")
        connection.getresponse().read()
    # Until those requests' figures are stored.
    time.sleep(5)

    def during(path: str) -> float:
        with ThreadPoolExecutor(1) as pool:
            probe = pool.submit(longest_wait, gateway.port)
            time.sleep(0.1)
            if (status := Request("GET", path).send(gateway.admin, timeout=60).status) != 200:
                raise RuntimeError(f"{path} gave {status}")
            return probe.result()

    waits = {path: round(statistics.median(during(path) for _ in range(ROUNDS)), 1) for path in ASKED}
    return {"longest_wait_ms": waits} | verdict(
        {f"{path} holds no request for {LONGEST_MS} ms": waits[path] < LONGEST_MS for path in ASKED[1:]}
    )
