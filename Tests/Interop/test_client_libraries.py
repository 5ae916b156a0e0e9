"""How the client libraries are built and packaged, and apps written against the first release. The scenarios for
today's libraries are in clients/."""

import os
import re
import subprocess
import zipfile
from xml.etree import ElementTree

import pytest

from harness.processes import BINARY, ROOT, free_port, run

RELEASED = ROOT / "clients/released"
SCENARIOS = [
    line.split()[0]
    for line in (RELEASED / "scenarios.txt").read_text().splitlines()
    if not re.search(r"^#|\(Swift\)", line)
]
ROUTES = [
    {"path": "/step", "tier": "strong", "step_up": True},
    {"path": "/up", "grants": True},
    {"path": "/open", "mode": "observe"},
    {"path": "/token/**", "proof": "token"},
    {"path": "/attested/**", "proof": "attested"},
    {"path": "/**", "tier": "debug"},
]


@pytest.fixture(scope="module")
def class_path(need):
    """Also compiles the Android layer, the recipes, both manuals' examples and every released name."""
    need("kotlinc")
    return run(ROOT / "scripts/build-kotlin").strip()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_released_kotlin_app(stack, class_path, name):
    settings = {
        "paced-enrolment": {"limits": {"enrollments": "1/2s"}},
        "expiry": {"session": {"keys": ["session.pem"], "ttl": "3s"}},
    }.get(name, {})
    api, device, google = stack.sample_api(), free_port(), stack.processes[0]
    stack.start(BINARY, "simulate", "vendors", stack.simulation, "--listen", f"127.0.0.1:{device}", port=device)
    gateway = stack.gateway(api, routes=ROUTES, **settings)
    arguments = [name, gateway.url, f"http://127.0.0.1:{device}", f"http://127.0.0.1:{api}", stack.credential]
    command = [
        "timeout",
        "100",
        "java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        class_path,
        "attestgate.tests.ScenariosKt",
        *arguments,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as scenario:
        for line in scenario.stdout:
            match line.split():
                case ["restart"]:
                    gateway.process.kill()
                    gateway.process.start()
                case ["revoke", install]:
                    run(BINARY, "installs", "revoke", install, "--policy", gateway.policy)
                case ["google", state]:
                    google.kill() if state == "down" else google.start()
                case ["upstream", port]:
                    stack.policy(int(port), gateway.port, routes=ROUTES)
                    gateway.reload()
            print(file=scenario.stdin, flush=True)
    assert scenario.returncode == 0


def test_kotlin_under_random_faults(class_path):
    summary = run("java", "-XX:TieredStopAtLevel=1", "-cp", class_path, "attestgate.faults.RandomFaultsKt", 1, 10_000)
    assert summary.startswith("10000 launches")


def test_gradle_publishes_the_kotlin_core(class_path):
    published = ROOT / ".build/kotlin/repository/attestgate/core"
    (pom,) = published.glob("*/*.pom")
    versions = {
        dependency.findtext("{*}artifactId"): dependency.findtext("{*}version")
        for dependency in ElementTree.parse(pom).iterfind(".//{*}dependency")
    }
    assert set(versions) == {"okhttp", "kotlin-stdlib", "kotlinx-coroutines-core-jvm"}
    assert [int(part) for part in versions["okhttp"].split(".")] >= [4, 9, 2]
    assert str(pom.with_suffix(".jar")) in class_path
    with zipfile.ZipFile(pom.with_suffix(".jar")) as jar:
        assert b"isOneShot" in jar.read("META-INF/proguard/attestgate.pro")
        # Java code of the first release calls the extension functions through these classes.
        assert {"attestgate/InterceptorsKt.class", "attestgate/CredentialsKt.class"} <= set(jar.namelist())


def test_apps_with_clashing_names_build_on_the_client_only_package(tmp_path):
    package = tmp_path / "attestgate"
    run(ROOT / "scripts/client-package", package)
    git = ["git", "-C", package, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Release"]):
        run(*git, *command)
    apps = tmp_path / "apps"
    run("cp", "-R", RELEASED / "swift", apps)
    environment = os.environ | {"CLIENT_PACKAGE_URL": package.as_uri(), "PKG_CONFIG_LIBDIR": str(tmp_path)}
    built = subprocess.run(["swift", "build"], cwd=apps, env=environment, capture_output=True, text=True, timeout=600)
    assert built.returncode == 0 and "warning" not in built.stdout + built.stderr, built.stdout + built.stderr


def test_the_apple_layer_the_recipes_and_both_manuals_type_check(tmp_path):
    def swiftc(*arguments):
        run("swiftc", "-swift-version", 6, "-warnings-as-errors", "-parse-as-library", "-I", tmp_path, *arguments)

    def module(name, *more):
        swiftc("-emit-module", "-module-name", name, "-o", tmp_path / f"{name}.swiftmodule", *more)

    for folder in ("apple-declarations", "recipes/declarations"):
        for declarations in sorted((ROOT / "clients" / folder).glob("*.swift")):
            module(declarations.stem, declarations)
    for name in ("AttestGateKit", "AttestGateClient"):
        features = ["-enable-upcoming-feature", "NonisolatedNonsendingByDefault", "-package-name", "attestgate"]
        module(name, "-wmo", *features, *(ROOT / "Sources" / name).rglob("*.swift"))

    manual = tmp_path / "Manual.swift"
    manual.write_text("\n".join(re.findall(r"```swift\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)))
    assert "AttestGate.start" in manual.read_text()
    swiftc("-typecheck", "-wmo", manual, *(ROOT / "clients/recipes/swift").glob("*.swift"))
    swiftc("-typecheck", "-wmo", *RELEASED.glob("*.swift"))

    # Built for release, the client has no way to take a debug credential.
    careless = tmp_path / "Careless.swift"
    careless.write_text('import AttestGateClient\nfunc set(_ c: inout Configuration) { c.debugCredential = "x" }')
    with pytest.raises(RuntimeError, match="has no member 'debugCredential'"):
        module("Careless", careless)
