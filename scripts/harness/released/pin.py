"""Has a released binary write the fixtures under Tests/Released that every later version is tested against."""

import argparse
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from ..processes import Workspace, run
from ..stack import Stack
from . import commits, scenario, surface

# 1 January 2100, in milliseconds. Some lifetimes, such as a receipt's 90 days, are not the policy's to choose.
FAR_EXPIRY = 4_102_444_800_000
POSTPONE_EXPIRY = """for _, key in ipairs(redis.call('KEYS', '*')) do
    if redis.call('PTTL', key) > 0 then redis.call('PEXPIREAT', key, ARGV[1]) end end"""


def fill(stack: Stack, store: str, directory: Path) -> None:
    """Fills a store, and writes down what the release itself reads from it."""
    gateway = stack.gateway(stack.sample_api(), store=store, **scenario.settings(stack, refreshes_receipts=True))
    expected: dict[str, Any] = scenario.populate(stack, gateway)
    expected["installs"]["revoked_chain"] = scenario.add_revoked_chain(stack, gateway)
    expected["stories"] = scenario.stories(gateway)
    gateway.stop()
    directory.mkdir()
    (directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    (directory / "export.jsonl").write_text(run(stack.binary, "installs", "export", "--policy", gateway.policy))


def pin_sqlite(binary: str, directory: Path) -> None:
    with Stack(binary) as stack:
        fill(stack, f"sqlite:{stack.path}/store.db", directory)
        with closing(sqlite3.connect(stack.path / "store.db", isolation_level=None)) as database:
            for table in ("entries", "installs"):
                database.execute(f"UPDATE {table} SET expires = ?", [FAR_EXPIRY])
            database.execute("VACUUM INTO ?", [str(directory / "store.sqlite")])


def pin_redis(binary: str, directory: Path) -> None:
    with Stack(binary) as stack:
        port = stack.redis().port
        fill(stack, f"redis://127.0.0.1:{port}", directory)
        run("redis-cli", "-e", "-p", port, "eval", POSTPONE_EXPIRY, 0, FAR_EXPIRY)
        run("redis-cli", "-e", "-p", port, "save")
        shutil.copy(stack.path / str(port) / "dump.rdb", directory)


def pin_policies(sources: Path, directory: Path) -> None:
    shutil.copytree(sources / "policies", directory)
    for policy in sources.glob("deploy/*/policy.yaml"):
        shutil.copy(policy, directory / f"{policy.parent.name}.yaml")
    if (chart := sources / "deploy/helm/attestgate").exists():
        manifests = run("helm", "template", chart, "--show-only", "templates/configmap.yaml")
    else:
        manifests = (sources / "deploy/kubernetes.yaml").read_text()
    (directory / "kubernetes.yaml").write_text(next(yaml.safe_load_all(manifests))["data"]["policy.yaml"])
    example = re.findall(r"```yaml\n(.*?)```", (sources / "docs/policy.md").read_text(), re.DOTALL)[0]
    (directory / "everything.yaml").write_text(example)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/pin-release", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--binary", help="that commit's binary, if it is built already")
    options = parser.parse_args()
    commit = commits.abbreviated(options.commit)
    sources = commits.sources(commit)
    binary = options.binary or commits.build(commit)

    # Made aside, so that a failure leaves the earlier fixtures as they were.
    with Workspace() as aside:
        made = aside.path / commit
        pin_policies(sources, made / "policies")
        pin_sqlite(binary, made / "sqlite")
        pin_redis(binary, made / "redis")
        (made / "surface.txt").write_text("".join(line + "\n" for line in sorted(surface.survey(binary, sources))))
        shutil.rmtree(commits.FIXTURES / commit, ignore_errors=True)
        shutil.copytree(made, commits.FIXTURES / commit)
    if commit not in commits.pinned():
        with (commits.FIXTURES / "commits.txt").open("a") as listed:
            listed.write(commit + "\n")
    print(f"Wrote {commits.FIXTURES / commit}")


if __name__ == "__main__":
    main()
