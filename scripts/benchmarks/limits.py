"""How quickly input past a limit is refused, and how the cost of input grows with its size."""

import http.client
import json
import re
import resource
import time
from collections.abc import Callable

from harness.oversize import APP, Oversize
from harness.phone import Request
from harness.processes import BINARY, free_port, run

from .resources import write_keys
from .rig import Figures, Rig, cost

# "About ten times", with room for a noisy machine.
MOST_GROWTH = 15


def limits(rig: Rig) -> Figures:
    milliseconds = {}
    for case in Oversize(rig).cases():
        began = time.monotonic()
        seen = case.attempt()
        milliseconds[case.limit] = round((time.monotonic() - began) * 1000)
        if not re.search(case.expected, seen):
            raise RuntimeError(f"{case.limit}: expected {case.expected}, saw {seen}")
    return {"refused_in_ms": milliseconds, "holds": max(milliseconds.values()) < 1000}


def growth(rig: Rig) -> Figures:
    """The processor time for an input at ten times a size, over that for the size. The larger is near its limit."""
    gateway = rig.measured(limits={"per_address": "999999/s"})
    phone = rig.phone(gateway.port)

    def challenge(padding: object) -> Request:
        return Request("POST", "/attest/v1/challenge", body=json.dumps({"purpose": "session", "a": padding}).encode())

    def chunks(count: int) -> Request:
        return Request("POST", "/public/a", {"Transfer-Encoding": "chunked"}, b"1\r\na\r\n" * count + b"0\r\n\r\n")

    def request_cost(request: Callable[[], Request]) -> float:
        def work(_: object) -> int:
            connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
            for _ in range(100):
                sent = request()
                connection.request(sent.method, sent.target, sent.body or None, sent.headers)
                reply = connection.getresponse()
                reply.read()
                if "X-Attest-Error" in reply.headers:
                    raise RuntimeError(reply.headers["X-Attest-Error"])
            connection.close()
            return 100

        return cost(gateway.process, work)

    def command_cost(*words: object) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run(BINARY, *words)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def policy_cost(text: str) -> float:
        return command_cost("check", "--policy", rig.write("grown.yaml", text))

    def lines(template: str, count: int) -> str:
        return "".join(template.replace("N", str(number)) + "\n" for number in range(count))

    def import_cost(count: int) -> float:
        keys = write_keys(rig.path / "keys.csv", count)
        return command_cost("installs", "import", keys, "--policy", rig.policy(9, free_port()))

    requests: dict[str, Callable[[int], Request]] = {
        "headers": lambda n: Request("GET", "/public/a", {f"X-{number}": "a" for number in range(24 * n)}),
        "a header's bytes": lambda n: Request("GET", "/public/a", {"X": "a" * 750 * n}),
        "names in Connection": lambda n: Request(
            "GET", "/public/a", {"Connection": ",".join(map(str, range(500 * n)))}
        ),
        "path segments": lambda n: Request("GET", "/public" + "/a" * 350 * n),
        "a path with many readings": lambda n: Request("GET", "/public" + "/A;%61" * 20 * n),
        "chunks": lambda n: chunks(1000 * n),
        "a signed body": lambda n: phone.sign("POST", "/a", bytes(100_000 * n)),
        "JSON members": lambda n: challenge({str(number): 1 for number in range(1000 * n)}),
        "JSON escapes": lambda n: challenge("\n" * 6000 * n),
    }
    costs: dict[str, Callable[[int], float]] = {
        "policy routes": lambda n: policy_cost(APP + "routes:\n" + lines("- path: /api/v1/N/**", 200 * n)),
        "policy apps": lambda n: policy_cost(
            APP.partition("\n")[2]
            + "routes: [{path: /**}]\napps:\n"
            + lines("  aN: {apple: {app_ids: [ABCDE12345.aN]}}", 1000 * n)
        ),
        "import rows": lambda n: import_cost(2000 * n),
    }

    def over_http(make: Callable[[int], Request]) -> Callable[[int], float]:
        return lambda n: request_cost(lambda: make(n))

    ratios = {}
    for name, measure in ({name: over_http(make) for name, make in requests.items()} | costs).items():
        small, large = (min(measure(n) for _ in range(3)) for n in (1, 10))
        ratios[name] = round(large / small, 1)
    return {"cost_at_ten_times": ratios, "holds": max(ratios.values()) <= MOST_GROWTH}
