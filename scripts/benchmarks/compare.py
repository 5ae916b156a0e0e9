"""Measures the gateway's rows in turn with a baseline binary and the current one, under the same load generator."""

import argparse
import shutil
import statistics
import sys

from .rig import Rig
from .rows import NAMES, GatewayRows

# The most that a row may cost, as a multiple of the baseline's.
LIMIT = 1.03

# The baseline's cost and the current one, measured one after the other.
Pair = tuple[float, float]


def measure(rig: Rig, baseline: str, names: list[str], rounds: int) -> dict[str, list[Pair]]:
    identity = rig.certificate("front")
    old = GatewayRows(rig, identity, baseline).steps
    new = GatewayRows(rig, identity).steps
    pairs: dict[str, list[Pair]] = {name: [] for name in names}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for name in names:
            # Whichever runs second finds the machine as the first left it, so they take turns.
            if number % 2 == 0:
                before = old[name]()
                after = new[name]()
            else:
                after = new[name]()
                before = old[name]()
            pairs[name].append((before, after))
    return pairs


def show(pairs: dict[str, list[Pair]]) -> bool:
    """Prints each row, and says whether all are within the limit."""
    print(f"{'CPU µs per request':20}{'baseline':>10}{'current':>10}   current / baseline")
    holds = True
    for name, measured in pairs.items():
        before, after = (statistics.median(side) for side in zip(*measured, strict=True))
        ratios = [new / old for old, new in measured]
        ratio = statistics.median(ratios)
        holds &= ratio <= LIMIT
        spread = f"{ratio:.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        print(f"{name:20}{before:10.1f}{after:10.1f}   {spread}{'' if ratio <= LIMIT else '  WORSE'}")
    return holds


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench compare", description=__doc__)
    parser.add_argument("--baseline", required=True, metavar="BINARY")
    parser.add_argument("--rows", nargs="+", choices=NAMES, default=NAMES, metavar="ROW", help=", ".join(NAMES))
    parser.add_argument("--rounds", type=int, default=10, help="pairs for each row (default 10)")
    parser.add_argument("--seconds", type=int, default=1, help="for each measurement (default 1)")
    options = parser.parse_args(arguments)
    if not shutil.which(options.baseline):
        parser.error(f"{options.baseline} is not a program")
    if options.rounds < 1 or options.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    # The baseline makes the simulation, so that both binaries can read its policy.
    with Rig(options.seconds, options.baseline) as rig:
        return 0 if show(measure(rig, options.baseline, options.rows, options.rounds)) else 1
