"""The Kotlin client against the real gateway, and the code that needs Apple's or Android's SDK against declarations."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.processes import BINARY, ROOT, free_port, run

ANDROID = ROOT / "clients/android"
SCENARIOS = [
    line.split()[0]
    for line in (ROOT / "clients/scenarios.txt").read_text().splitlines()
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


def quick_start(language, directory, name):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    assert blocks
    (directory / name).write_text("\n".join(blocks))
    return directory / name


@pytest.fixture(scope="module")
def class_path(tmp_path_factory, need):
    """Compiles both modules, the manual's quick start and the tests, with warnings as errors."""
    out, home = tmp_path_factory.mktemp("kotlin"), Path(need("kotlinc")).resolve().parents[1]
    jars = [next(home.rglob(name + ".jar")) for name in ("kotlin-stdlib", "kotlinx-coroutines-core-jvm")]
    path = ":".join(map(str, [*jars, "/usr/share/java/okhttp.jar", "/usr/share/java/okio.jar", out]))
    sources = [ANDROID / "core/src", ANDROID / "android/src", ANDROID / "tests/declarations"]
    run(
        home / "libexec/kotlin/bin/kotlinc",
        "-Werror",
        "-Xexplicit-api=strict",
        "-cp",
        path,
        "-d",
        out,
        "-module-name",
        "client",
        *sources,
    )
    others = [*ANDROID.glob("tests/*.kt"), quick_start("kotlin", out, "QuickStart.kt"), ANDROID / "tests/declarations"]
    run(home / "libexec/kotlin/bin/kotlinc", "-Werror", "-cp", path, "-d", out, *others)
    return path


@pytest.mark.parametrize("name", SCENARIOS)
def test_kotlin(stack, class_path, name):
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


def test_the_apple_layer_and_the_quick_start_type_check(tmp_path):
    def module(name, *more):
        run(
            "swiftc",
            "-swift-version",
            6,
            "-I",
            tmp_path,
            "-emit-module",
            "-module-name",
            name,
            "-o",
            tmp_path / f"{name}.swiftmodule",
            *more,
        )

    for declarations in (ROOT / "clients/apple-declarations").glob("*.swift"):
        module(declarations.stem, "-parse-as-library", declarations)
    features = ["-enable-upcoming-feature", "NonisolatedNonsendingByDefault"]
    module("AttestGateClient", *features, *(ROOT / "Sources/AttestGateClient").rglob("*.swift"))
    module("QuickStart", "-parse-as-library", quick_start("swift", tmp_path, "QuickStart.swift"))

    # Built for release, the client has no way to take a debug credential.
    careless = tmp_path / "Careless.swift"
    careless.write_text('import AttestGateClient\nfunc set(_ c: inout Configuration) { c.debugCredential = "x" }')
    with pytest.raises(RuntimeError, match="has no member 'debugCredential'"):
        module("Careless", careless)
