"""The gateway, the chart, the OpenAPI file and every client have the number in VERSION."""

import re
import shutil
import subprocess

import pytest

from harness.processes import ROOT, run

VERSION = (ROOT / "VERSION").read_text().strip()
MANIFESTS = [
    "Sources/Server/Wiring/Version.swift",
    "deploy/helm/attestgate/Chart.yaml",
    "docs/openapi.yaml",
    "clients/web/package.json",
    "clients/flutter/pubspec.yaml",
    "clients/flutter/android/build.gradle",
    "clients/flutter/ios/attestgate.podspec",
    "clients/react-native/package.json",
    "clients/react-native/android/build.gradle",
    "clients/react-native/ios/AttestGateExpo.podspec",
]
FILES = ["VERSION", *MANIFESTS, *(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


@pytest.fixture
def copy(tmp_path):
    for name in [*FILES, "scripts/set-version"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def changed(copy):
    return [name for name in FILES if (copy / name).read_text() != (ROOT / name).read_text()]


def test_no_file_has_another_version(copy):
    run(copy / "scripts/set-version")
    assert changed(copy) == [], "run scripts/set-version"


def test_a_new_version_reaches_every_manifest(copy):
    run(copy / "scripts/set-version", "98.76.54")
    for name in ["VERSION", *MANIFESTS]:
        text = (copy / name).read_text()
        assert "98.76.54" in text and text.replace("98.76.54", VERSION) == (ROOT / name).read_text(), name


@pytest.mark.parametrize("given", ["", "1.2", "v1.2.3", "1.2.3/x"])
def test_anything_but_three_numbers_is_refused(copy, given):
    assert subprocess.run([copy / "scripts/set-version", given], capture_output=True).returncode == 2
    assert changed(copy) == []


def test_no_workflow_uses_an_action_for_node_20():
    least = {"checkout": 5, "upload-artifact": 6, "download-artifact": 7, "attest-build-provenance": 3}
    least |= {"setup-helm": 5, "setup-micromamba": 3}
    text = "".join(path.read_text() for path in (ROOT / ".github/workflows").glob("*.yml"))
    used = re.findall(r"uses: [\w-]+/([\w-]+)@v(\d+)", text)
    assert used and [name for name, version in used if int(version) < least[name]] == []
