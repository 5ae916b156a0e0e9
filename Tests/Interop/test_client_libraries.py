"""How the client libraries are built and packaged. Their scenarios are in clients/."""

import os
import re
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest

from harness.processes import ROOT, run


@pytest.fixture(scope="module")
def class_path(need):
    """Also compiles the Android layer, the recipes and the manual's examples."""
    need("kotlinc")
    return run(ROOT / "scripts/build-kotlin").strip()


def test_kotlin_under_random_faults(class_path):
    summary = run("java", "-XX:TieredStopAtLevel=1", "-cp", class_path, "attestgate.faults.RandomFaultsKt", 1, 10_000)
    assert summary.startswith("10000 launches")


def test_gradle_publishes_the_kotlin_core(class_path):
    published = ROOT / ".build/kotlin/repository/attestgate/core"
    (pom,) = published.glob("*/*.pom")
    assert pom.parent.name == (ROOT / "VERSION").read_text().strip()
    versions = {
        dependency.findtext("{*}artifactId"): dependency.findtext("{*}version")
        for dependency in ElementTree.parse(pom).iterfind(".//{*}dependency")
    }
    assert set(versions) == {"okhttp", "kotlin-stdlib", "kotlinx-coroutines-core-jvm"}
    assert [int(part) for part in versions["okhttp"].split(".")] >= [4, 9, 2]
    assert str(pom.with_suffix(".jar")) in class_path
    with zipfile.ZipFile(pom.with_suffix(".jar")) as jar:
        assert b"isOneShot" in jar.read("META-INF/proguard/attestgate.pro")


def test_an_app_with_clashing_names_builds_on_the_client_only_package(tmp_path):
    package = tmp_path / "attestgate"
    run(ROOT / "scripts/client-package", package)
    git = ["git", "-C", package, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Release"]):
        run(*git, *command)
    app = tmp_path / "app"
    run("cp", "-R", ROOT / "clients/name-clashes", app)
    environment = os.environ | {"CLIENT_PACKAGE_URL": package.as_uri(), "PKG_CONFIG_LIBDIR": str(tmp_path)}
    built = subprocess.run(["swift", "build"], cwd=app, env=environment, capture_output=True, text=True, timeout=600)
    assert built.returncode == 0 and "warning" not in built.stdout + built.stderr, built.stdout + built.stderr


def test_the_apple_layer_the_recipes_and_the_manual_type_check(tmp_path):
    def swiftc(*arguments):
        run("swiftc", "-swift-version", 6, "-warnings-as-errors", "-parse-as-library", "-I", tmp_path, *arguments)

    def module(name, *more):
        swiftc("-emit-module", "-module-name", name, "-o", tmp_path / f"{name}.swiftmodule", *more)

    for folder in ("apple-declarations", "recipes/declarations"):
        for declarations in sorted((ROOT / "clients" / folder).glob("*.swift")):
            module(declarations.stem, declarations)
    features = ["-enable-upcoming-feature", "NonisolatedNonsendingByDefault"]
    module("AttestGateKit", "-wmo", *features, *(ROOT / "Sources/AttestGateKit").rglob("*.swift"))

    manual = tmp_path / "Manual.swift"
    manual.write_text("\n".join(re.findall(r"```swift\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)))
    assert "AttestGate.start" in manual.read_text()
    swiftc("-typecheck", "-wmo", manual, *(ROOT / "clients/recipes/swift").glob("*.swift"))

    # Built for release, the client has no way to take a debug credential.
    careless = tmp_path / "Careless.swift"
    careless.write_text(
        'import AttestGateKit\nfunc set(_ c: inout AttestGateConfiguration) { c.debugCredential = "x" }'
    )
    with pytest.raises(RuntimeError, match="has no member 'debugCredential'"):
        module("Careless", careless)
