"""What the gateway still serves when it is offered more signed requests than it can."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from harness.open_loop import NOT_SENT, SERVED, Client, HTTP1Client, HTTP2Client, Phase
from harness.prepared import ProofSeries
from harness.stack import Gateway

from .rig import Figures, Rig, beside, verdict

STORES = ["sqlite", "redis"]
PROTOCOLS: dict[str, Callable[[int, Sequence[ProofSeries]], Client]] = {"http1": HTTP1Client, "http2": HTTP2Client}
PHONES = 400
# Requests are signed beforehand, for rates up to these. A phase that runs out of them ends early.
MOST_CAPACITY = 20_000
MOST_OFFERED = 120_000
# After the load, requests come at half of capacity. All is normal once each is served this quickly.
RECOVERY_SECONDS = 4
NORMAL_LATENCY = 0.2

Results = list[tuple[float, float, str]]


def goodput(phase: Phase, results: Results) -> float:
    """Requests served each second. An answer that comes after the phase does not count."""
    served = sum(outcome == SERVED and ended <= phase.end for _, ended, outcome in results)
    return served / (phase.end - phase.start)


def find_capacity(client: Client, seconds: float) -> float:
    """The best goodput with a fixed number of requests in flight."""
    client.run(Phase(1, client.prepare(MOST_CAPACITY), in_flight=16))
    phases = [Phase(seconds, client.prepare(MOST_CAPACITY * seconds), in_flight=count) for count in (64, 200)]
    capacity = max(goodput(phase, client.run(phase)) for phase in phases)
    if not capacity:
        raise RuntimeError(f"nothing was served: {Counter(outcome for _, _, outcome in client.results)}")
    return capacity


def overload(gateway: Gateway, client: Client, capacity: float, rate: float | None, seconds: float) -> Figures:
    """With no rate, as many requests as the generator and its connections can carry."""
    load = Phase(seconds, client.prepare((rate or MOST_OFFERED) * seconds), rate)
    calm = Phase(RECOVERY_SECONDS, client.prepare(capacity / 2 * RECOVERY_SECONDS), capacity / 2)
    results = client.run(load, calm)
    during = [result for result in results if result[0] < calm.start]
    outcomes = Counter(outcome for _, _, outcome in during)
    latencies = sorted(ended - due for due, ended, outcome in during if outcome == SERVED)
    abnormal = [
        ended
        for due, ended, outcome in results
        if due >= calm.start and (outcome != SERVED or ended - due > NORMAL_LATENCY)
    ]
    offered = (len(during) - outcomes[NOT_SENT]) / (load.end - load.start)
    return {
        "offered_per_second": round(offered),
        "offered_times_capacity": round(offered / capacity, 2),
        "goodput_percent": round(100 * goodput(load, during) / capacity, 1),
        "served_p99_ms": round(1000 * latencies[len(latencies) * 99 // 100]) if latencies else None,
        "normal_after_seconds": round(max(abnormal, default=load.end) - load.end, 2),
        "outcomes": dict(outcomes),
        "outcomes_afterwards": dict(Counter(outcome for due, _, outcome in results if due >= calm.start)),
        "peak_mib": round(gateway.process.memory_mib("VmHWM")),
    }


def conditions(name: str, seen: Figures, least_goodput: int) -> dict[str, bool]:
    outcomes = {*seen["outcomes"], *seen["outcomes_afterwards"]}
    return {
        f"{name}: goodput is at least {least_goodput}% of capacity": seen["goodput_percent"] >= least_goodput,
        f"{name}: no store_unavailable": "store_unavailable" not in outcomes,
        f"{name}: the excess gets overloaded, and nothing else": outcomes <= {SERVED, NOT_SENT, "overloaded"},
        f"{name}: p99 of what is served is under a second": SERVED in seen["outcomes"] and seen["served_p99_ms"] < 1000,
        f"{name}: normal within two seconds": seen["normal_after_seconds"] <= 2,
    }


def measure_one(rig: Rig, gateway: Gateway, protocol: str) -> Figures:
    fleet = [ProofSeries(rig.phone(gateway.port)) for _ in range(PHONES)]
    with PROTOCOLS[protocol](gateway.port, fleet) as client:
        capacity = find_capacity(client, rig.seconds)
        tripled = overload(gateway, client, capacity, 3 * capacity, 3 * rig.seconds)
    with PROTOCOLS[protocol](gateway.port, fleet) as client:
        most = overload(gateway, client, capacity, None, 2 * rig.seconds)
    print(f"  capacity: {capacity:.0f} a second")
    for name, seen in [("three times", tripled), ("the most", most)]:
        print(
            f"  {name}: offered {seen['offered_per_second']} a second ({seen['offered_times_capacity']} times), "
            f"goodput {seen['goodput_percent']}%, p99 {seen['served_p99_ms']} ms, "
            f"normal after {seen['normal_after_seconds']} s, {seen['outcomes']}"
        )
    return {"capacity_per_second": round(capacity), "three_times": tripled, "most": most} | verdict(
        {"three times: that much was really offered": tripled["offered_times_capacity"] >= 2.85}
        | conditions("three times", tripled, least_goodput=80)
        # Refusing costs something too, so less is left here. Below half is a collapse.
        | conditions("the most", most, least_goodput=50)
    )


def measure(rig: Rig, only_store: str | None, only_protocol: str | None) -> Figures:
    figures: Figures = {}
    for store in [only_store] if only_store else STORES:
        for protocol in [only_protocol] if only_protocol else PROTOCOLS:
            print(f"{store} over {protocol}", flush=True)
            settings: Figures = {"store": f"sqlite:{protocol}.db"} if store == "sqlite" else {}
            gateway = rig.measured(limits={"enrollments": "1000/s"}, **settings)
            figures[f"{store}_{protocol}"] = beside(partial(measure_one, rig, gateway, protocol))
            gateway.process.kill()
    return figures | {"holds": all(each["holds"] for each in figures.values())}
