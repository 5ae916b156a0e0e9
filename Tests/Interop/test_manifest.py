import json

from harness.processes import ROOT, run


def test_each_target_names_every_module_beneath_it():
    """Otherwise a build after a change of one module can keep stale code from another."""
    targets = json.loads(run("swift", "package", "dump-package", cwd=ROOT))["targets"]
    modules = {target["name"] for target in targets if target["type"] != "system"}
    named = {target["name"]: {each["byName"][0] for each in target["dependencies"]} & modules for target in targets}
    assert "Net" in named["attestgate"]
    for name, direct in named.items():
        assert set().union(*(named[each] for each in direct)) <= direct, name
