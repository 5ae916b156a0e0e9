"""The manual's examples for the web, React Native and Flutter fit the packages."""

import os
import re

import pytest

from harness.processes import ROOT, run

CLIENTS = ROOT / "clients"


def example(page, language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    return code


@pytest.mark.parametrize("package", ["web", "react-native"])
def test_typescript(package, script_tools, tmp_path):
    file = tmp_path / "example.ts"
    page = "web" if package == "web" else "cross-platform"
    file.write_text(re.sub('from ".*"', f'from "{CLIENTS / package}/src/index"', example(page, "ts")))
    options = "--strict --noEmit --target es2022 --module preserve --lib es2022,dom,dom.iterable".split()
    environment = os.environ | {
        "CONDA_PREFIX": str(script_tools.parent),
        "PATH": f"{script_tools}:{os.environ['PATH']}",
    }
    run("tsc", *options, file, CLIENTS / "bridge/declarations/expo.d.ts", env=environment, cwd=tmp_path)


def test_dart(script_tools, tmp_path):
    file = tmp_path / "example.dart"
    file.write_text(example("cross-platform", "dart") + "void main() {}")
    packages = CLIENTS / "flutter/.dart_tool/package_config.json"
    run(script_tools / "dart", "--suppress-analytics", "compile", "kernel", f"--packages={packages}", file)
