"""How the gateway's cost changes with the number of routes and of active installs."""

import resource
from collections.abc import Callable

from harness.processes import BINARY, run
from harness.stack import Gateway

from .rig import INSTALLS, SEALING, WARM_UP, Figures, Rig, Steps, cost, filler_routes

MOST_ROUTES = 2000
# In MiB.
IDLE_LIMIT = 30
ACTIVE_LIMIT = 150


def route_steps(rig: Rig) -> Steps:
    gateway = rig.realistic(routes=filler_routes(MOST_ROUTES, proof="none"))

    def step(number: int) -> Callable[[], float]:
        return lambda: cost(gateway.process, lambda _: rig.wrk(gateway.port, f"/api/v1/resource{number:04}/a"))

    return {"first_route": step(0), "last_route": step(MOST_ROUTES - 1)}


def host_steps(rig: Rig) -> Steps:
    """The last of many routes that differ by host, and `check` of them all."""

    def steps(count: int) -> Steps:
        hosts = [f"shop{number:04}.example.com" for number in range(count)]
        gateway = rig.measured(routes=[{"path": "/**", "hosts": [host], "proof": "none"} for host in hosts])
        script = rig.write(f"host{count}.lua", f'wrk.headers["Host"] = "{hosts[-1]}"')

        def check() -> float:
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            run(BINARY, "check", "--policy", gateway.policy)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1e6

        return {
            f"last_of_{count}_hosts": lambda: cost(gateway.process, lambda _: rig.wrk(gateway.port, "/a", script)),
            f"check_{count}_hosts": check,
        }

    return steps(500) | steps(5000)


def use_installs(rig: Rig, gateway: Gateway, scenario: str, count: int) -> float:
    """Debug installs, since they enrol quickest. The warm-up uses each once, so no token's first check is counted."""
    return rig.load_cost(gateway, scenario, debug=True, installs=count, warm_up=WARM_UP)


def install_steps(rig: Rig, crowd: int) -> Steps:
    few, many = rig.realistic(), rig.realistic()
    return {
        "signed_few_installs": lambda: use_installs(rig, few, "signed", INSTALLS),
        "signed_many_installs": lambda: use_installs(rig, many, "signed", crowd),
    }


def memory(rig: Rig, installs: int) -> Figures:
    """The gateway's memory when idle, and at its peak once so many installs have each made requests."""
    idle, peaks = [], {}
    for scenario, session in [("signed", {}), ("sealed", {"session": SEALING})]:
        gateway = rig.realistic(**session)
        idle.append(round(gateway.process.memory_mib(), 1))
        use_installs(rig, gateway, scenario, installs)
        peaks[scenario] = round(gateway.process.memory_mib("VmHWM"), 1)
        gateway.process.kill()
    return {
        "installs": installs,
        "idle_mib": max(idle),
        "peak_mib": peaks,
        "holds": max(idle) < IDLE_LIMIT and max(peaks.values()) < ACTIVE_LIMIT,
    }
