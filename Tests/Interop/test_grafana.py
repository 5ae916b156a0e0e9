"""The demo, left running: Grafana's queries, put to a real Prometheus that scrapes it, and attacks on it."""

import json
import math
import re
import time
from urllib.parse import urlencode

import pytest
import yaml
from test_abuse import reached

from harness.phone import Request
from harness.processes import BINARY, ROOT, Workspace, free_port, run, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("demo")]

DASHBOARD = json.loads((ROOT / "deploy/grafana/attestgate.json").read_text())
VARIABLES = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
TARGETS = {
    f"{panel['title']} {target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}


@pytest.fixture(scope="module")
def demo():
    with Workspace() as workspace:
        kept = workspace.start(BINARY, "demo", "--keep", env={"TMPDIR": str(workspace.path)})
        wait_for("the demo", lambda: "Ctrl-C" in kept.output, seconds=120)
        yield kept


def prometheus_on_the_demo(workspace, demo):
    target = {"targets": re.findall(r"Dashboard: http://\S+@([\d.:]+)", demo.output), "labels": {"namespace": "edge"}}
    settings = {"scrape_configs": [{"job_name": "attestgate", "scrape_interval": "500ms", "static_configs": [target]}]}
    port, file = free_port(), workspace.write("prometheus.yml", yaml.safe_dump(settings))
    flags = [f"--config.file={file}", f"--storage.tsdb.path={workspace.path}/data"]
    workspace.start("prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}", port=port)
    wait_for("Prometheus", lambda: Request("GET", "/-/ready").send(port).status == 200)
    return port


def answers(port, expression, chosen, labels):
    """Whether some series has a number, and each of the labels."""
    for name, value in (chosen | {"__rate_interval": "1m", "__range": "6h"}).items():
        expression = expression.replace("$" + name, value)
    reply = Request("GET", "/api/v1/query?" + urlencode({"query": expression})).send(port)
    assert reply.status == 200, (expression, reply.body)
    return any(
        math.isfinite(float(row["value"][1])) and set(labels) <= row["metric"].keys()
        for row in reply.json["data"]["result"]
    )


def without_data(port, chosen):
    empty = [
        name
        for name, target in TARGETS.items()
        if not answers(port, target["expr"], chosen, re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
    ]
    for variable in VARIABLES:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        empty += [] if answers(port, selector, chosen, [label]) else [variable["name"]]
    return empty


def test_every_query_returns_data(demo):
    everything = {variable["name"]: variable["allValue"] for variable in VARIABLES}
    with Workspace() as workspace:
        port = prometheus_on_the_demo(workspace, demo)
        # The demo's traffic is random, so its rarer outcomes take a few seconds to appear.
        deadline = time.monotonic() + 90
        while (empty := without_data(port, everything)) and time.monotonic() < deadline:
            time.sleep(1)
        assert TARGETS and empty == []
        assert without_data(port, everything | {"namespace": "edge", "job": "attestgate"}) == []
        # No query gets its data from a constant, or from a deployment that was not chosen.
        for name in ["namespace", "job"]:
            assert set(TARGETS) <= set(without_data(port, everything | {name: "another"}))


def test_the_demo_keeps_an_attack_to_look_at_and_a_past_to_see_surges_by(demo):
    simulation, url = re.search(r"simulate phone (\S+) --url (\S+)", demo.output).groups()
    listed = json.loads(run(BINARY, "findings", "--json", "--policy", f"{simulation}/policy.yaml"))["findings"]
    keys = {row["provisioning"]: len(row["blocks"]) for row in listed if row["signal"] == "shared_key"}
    assert keys == {"factory": 0, "remote": 1}
    for name in ["leaked-key", "crowded-network", "guessing"]:
        assert reached(simulation, url, name) > 0
