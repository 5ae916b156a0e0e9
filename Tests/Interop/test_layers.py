"""The compiler gives modules one direction. This does the same for the folders of `Gateway`."""

import re

from harness.processes import ROOT

GATEWAY = ROOT / "Sources/Gateway"
DECLARATION = re.compile(r"^(?:package )?(?:final )?(?:class|struct|enum|protocol|func|typealias) (\w+)", re.MULTILINE)


def code(path):
    return re.sub(r'//.*|"[^"\n]*"', "", path.read_text())


def test_a_folder_uses_only_those_that_the_manual_lists_before_it():
    order = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(order) == sorted(folder.name for folder in GATEWAY.iterdir())
    files = [(rank, path) for rank, folder in enumerate(order) for path in (GATEWAY / folder).rglob("*.swift")]
    declared = {name: rank for rank, path in files for name in DECLARATION.findall(code(path))}
    upward = [
        f"{path.relative_to(GATEWAY)} uses {name} of {order[declared[name]]}"
        for rank, path in files
        for name in set(re.findall(r"(?<![.\w])\w+", code(path)))
        if declared.get(name, 0) > rank
    ]
    assert upward == []
