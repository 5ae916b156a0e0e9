"""Has a released binary write the fixtures under Tests/Released that every later version is tested against."""

import argparse
import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import yaml

from ..processes import Workspace, run
from ..stack import Stack
from . import commits, manual, scenario
from .stores import FAR_EXPIRY

# Some lifetimes, such as a receipt's 90 days, are not the policy's to choose.
POSTPONE_EXPIRY = """for _, key in ipairs(redis.call('KEYS', '*')) do
    if redis.call('PTTL', key) > 0 then redis.call('PEXPIREAT', key, ARGV[1]) end end"""


def fill(stack: Stack, store: str, directory: Path) -> None:
    """Fills a store, and writes down what the release itself reads from it."""
    # The tests move one list of figures to the present hour, so all must fall within one.
    if (left := -time.time() % 3600) < 60:
        time.sleep(left)
    with scenario.Services() as services:
        settings = scenario.settings(stack, services, refreshes_receipts=True)
        gateway = stack.gateway(stack.sample_api(), store=store, **settings)
        expected = scenario.populate(stack, gateway, services)
        # The gateway has just been restarted, so all this comes from the store.
        stored = [install for name, install in expected["installs"].items() if name != "deleted"]
        expected["stories"] = {install: scenario.story(gateway, install) for install in stored}
        expected["audit"] = scenario.admin(gateway, "/api/audit")["entries"]
        expected["refusals"] = scenario.admin(gateway, "/api/refusals")["refusals"]
        expected["impact"] = scenario.admin(gateway, "/api/impact")["routes"]
        gateway.stop()
    directory.mkdir()
    (directory / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    (directory / "export.jsonl").write_text(scenario.export(stack.binary, gateway.policy))


def pin_sqlite(binary: str, directory: Path) -> None:
    with Stack(binary) as stack:
        fill(stack, f"sqlite:{stack.path}/store.db", directory)
        with closing(sqlite3.connect(stack.path / "store.db", isolation_level=None)) as database:
            for table in ("entries", "installs", "lists"):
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
    manifests = run("helm", "template", sources / "deploy/helm/attestgate", "--show-only", "templates/configmap.yaml")
    (directory / "kubernetes.yaml").write_text(next(yaml.safe_load_all(manifests))["data"]["policy.yaml"])
    (directory / "everything.yaml").write_text(manual.examples(sources / "docs/policy.md")[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/pin-release", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--binary", help="that commit's binary, if it is built already")
    options = parser.parse_args()
    commit = commits.abbreviated(options.commit)
    sources = commits.sources(commit)
    binary = options.binary or commits.build(commit)
    # Or the audit log would name whoever runs this.
    os.environ["ATTESTGATE_ACTOR"] = "an operator"

    # Made aside, so that a failure leaves the earlier fixtures as they were.
    with Workspace() as aside:
        made = aside.path / commit
        pin_policies(sources, made / "policies")
        pin_sqlite(binary, made / "sqlite")
        pin_redis(binary, made / "redis")
        manual.pin_examples(binary, sources, made / "examples")
        (made / "commands.txt").write_text("".join(line + "\n" for line in manual.commands(binary, sources)))
        shutil.rmtree(commits.FIXTURES / commit, ignore_errors=True)
        shutil.copytree(made, commits.FIXTURES / commit)
    if commit not in commits.pinned():
        with (commits.FIXTURES / "commits.txt").open("a") as listed:
            listed.write(commit + "\n")
    print(f"Wrote {commits.FIXTURES / commit}")


if __name__ == "__main__":
    main()
