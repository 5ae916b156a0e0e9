"""Measures the release binary. It needs two cores and an otherwise idle machine."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

from . import (
    abuse,
    buffers,
    chart,
    commands,
    compare,
    console,
    fairness,
    findings,
    limits,
    outages,
    overload,
    pauses,
    peers,
    resources,
    scale,
    stores,
)
from .rig import Figures, Rig


def bounds(ratio: Figures) -> dict[str, float]:
    """A virtual machine's noise is about a tenth."""
    return {"aim met": ratio["aim"], "must met": ratio["must"], "within noise": ratio["must"] * 1.1}


def show_peers(figures: Figures) -> bool:
    """Prints the comparisons, and says whether every "must" holds."""
    print(f"{'CPU µs per request':26}{'median':>9}{'min':>9}{'max':>9}")
    for name, cost in figures["cpu_us"].items():
        print(f"{name:26}{cost['median']:9.1f}{cost['min']:9.1f}{cost['max']:9.1f}")
    for name, ratio in figures["ratios"].items():
        verdict = next((word for word, most in bounds(ratio).items() if ratio["median"] <= most), "MISSED")
        spread = f"{ratio['median']} ({ratio['min']} to {ratio['max']})"
        print(f"{name:46}{spread:24}must {ratio['must']}, aim {ratio['aim']}: {verdict}")
    if "access_log_us" in figures:
        print("the access log adds, in µs:", figures["access_log_us"])
    holds = all(ratio["median"] <= max(bounds(ratio).values()) for ratio in figures["ratios"].values())
    if memory := figures.get("memory"):
        seen = f"{memory['idle_mib']} idle, {memory['peak_mib']} with {memory['installs']:,} installs"
        verdict = "must met" if memory["holds"] else "MISSED"
        print(f"memory in MiB: {seen}; must {scale.IDLE_LIMIT} and {scale.ACTIVE_LIMIT}: {verdict}")
        holds &= memory["holds"]
    return holds


def main() -> int:
    if sys.argv[1:2] == ["compare"]:
        return compare.main(sys.argv[2:])
    parts: dict[str, Callable[[Rig], Figures]] = {
        "peers": lambda rig: peers.measure(rig, options.rounds, options.crowd, options.rows)
    }
    for part in ("idle", "streaming", "latency", "workers", "footprint", "million", "soak"):
        parts[part] = getattr(resources, part)
    parts["active"] = lambda rig: scale.memory(rig, 2 * options.crowd)
    parts |= {"limits": limits.limits, "growth": limits.growth}
    parts |= {
        "overload": lambda rig: overload.measure(rig, options.store, options.protocol),
        "round_trips": stores.round_trips,
        "written": stores.written,
        "commands": lambda rig: commands.measure(rig, options.installs),
        "console": lambda rig: console.measure(rig, options.rounds),
        "fairness": fairness.measure,
        "findings": lambda rig: findings.measure(rig, options.installs),
        "pauses": pauses.measure,
        "outages": lambda _: outages.measure(),
        "revocations": outages.revocations,
        "abuse": lambda rig: abuse.measure(rig, options.minutes),
        "buffers": lambda rig: buffers.measure(rig, options.minutes),
    }
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description=__doc__, epilog="To compare two binaries, see `scripts/bench compare --help`."
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} or all (default peers)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=3, help="for each measurement (default 3)")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="for peers: only these, such as sealed or memory")
    parser.add_argument("--crowd", type=int, default=50_000, help="for peers: many installs (default 50000)")
    parser.add_argument("--installs", type=int, default=1_000_000, help="for findings and commands (default 1000000)")
    parser.add_argument("--store", choices=overload.STORES, help="for overload (default both)")
    parser.add_argument("--protocol", choices=list(overload.PROTOCOLS), help="for overload (default both)")
    parser.add_argument("--minutes", type=float, default=10, help="for abuse and buffers (default 10)")
    parser.add_argument("--json", type=Path, help="merge the figures into this file, and draw an .svg beside it")
    options: argparse.Namespace = parser.parse_args()
    chosen = list(parts) if options.parts == ["all"] else options.parts or ["peers"]
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    if options.rows and options.json:
        parser.error("--json keeps whole runs, so it does not go with --rows")

    holds = True
    for name in chosen:
        with Rig(options.seconds) as rig:
            figures = parts[name](rig)
        if name == "peers":
            holds &= show_peers(figures)
        else:
            print(name, json.dumps(figures), flush=True)
            holds &= figures.get("holds", True)
        if options.json:
            earlier = json.loads(options.json.read_text()) if options.json.exists() else {}
            options.json.write_text(json.dumps(earlier | {name: figures}, indent=1) + "\n")
            if name == "peers":
                options.json.with_suffix(".svg").write_text(chart.draw(figures))
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
