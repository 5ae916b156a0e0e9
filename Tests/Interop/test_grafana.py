"""The Grafana dashboard's queries, put to a real Prometheus that scrapes the demo."""

import json
import math
import re
import time
from urllib.parse import urlencode

import pytest
import yaml

from harness.phone import Request
from harness.processes import BINARY, ROOT, Workspace, free_port, wait_for

pytestmark = pytest.mark.slow

DASHBOARD = json.loads((ROOT / "deploy/grafana/attestgate.json").read_text())
VARIABLES = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
TARGETS = {
    f"{panel['title']} {target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}


def prometheus_on_the_demo(workspace):
    demo = workspace.start(BINARY, "demo", "--keep", env={"TMPDIR": str(workspace.path)})
    wait_for("the demo", lambda: "Ctrl-C" in demo.output)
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


def test_every_query_returns_data():
    everything = {variable["name"]: variable["allValue"] for variable in VARIABLES}
    with Workspace() as workspace:
        port = prometheus_on_the_demo(workspace)
        # The demo's traffic is random, so its rarer outcomes take a few seconds to appear.
        deadline = time.monotonic() + 90
        while (empty := without_data(port, everything)) and time.monotonic() < deadline:
            time.sleep(1)
        assert TARGETS and empty == []
        assert without_data(port, everything | {"namespace": "edge", "job": "attestgate"}) == []
        # No query gets its data from a constant, or from a deployment that was not chosen.
        for name in ["namespace", "job"]:
            assert set(TARGETS) <= set(without_data(port, everything | {name: "another"}))
