"""Runs each scenario once for each library. clients/driver.md says what a library has to provide."""

import functools
import os

import pytest
from client_rig import SITE, Api, Driver, Gateway, Phone

from harness.processes import BINARY, ROOT, free_port, run
from harness.stack import Stack


def swift(_):
    if given := os.environ.get("ATTESTGATE_SWIFT_DRIVER"):
        return [given]
    run("swift", "build", "--product", "ClientDriver", cwd=ROOT)
    return [ROOT / ".build/debug/ClientDriver"]


@functools.cache
def build_kotlin(need):
    """Gives the class path."""
    need(str(ROOT / ".tools/kotlin/libexec/kotlin/bin/kotlinc"))
    return run(ROOT / "scripts/build-kotlin").strip()


def kotlin(need):
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", build_kotlin(need), "attestgate.driver.DriverKt"]


@functools.cache
def build_script_clients(need):
    """Gives the directory that holds Node and Dart."""
    tools = ROOT / ".tools/script-clients/bin"
    need(str(tools / "tsc"))
    run(ROOT / "scripts/script-clients", "build")
    return tools


def web(need):
    return [build_script_clients(need) / "node", ROOT / "clients/web/tests/driver.mjs"]


DRIVERS = {"swift": swift, "kotlin": kotlin, "web": web}


@pytest.fixture(scope="session")
def script_tools(need):
    return build_script_clients(need)


@pytest.fixture(scope="session")
def kotlin_class_path(need):
    return build_kotlin(need)


def pytest_generate_tests(metafunc):
    """A scenario whose name starts with a library's is for that one alone, and one marked `native` is not for the web."""
    if "library" in metafunc.fixturenames:
        only = [name for name in DRIVERS if metafunc.function.__name__.startswith(f"test_{name}_")]
        is_native = metafunc.definition.get_closest_marker("native")
        metafunc.parametrize("library", only or [name for name in DRIVERS if name != "web" or not is_native])


@pytest.fixture(scope="session")
def simulation():
    with Stack() as started:
        yield started


@pytest.fixture(scope="session")
def drivers(simulation, need):
    # Phones have vendors of their own, so that the gateway's can be down.
    port = free_port()
    simulation.start(BINARY, "simulate", "vendors", simulation.simulation, "--listen", f"127.0.0.1:{port}", port=port)
    started = {}

    def driver(library):
        if library not in started:
            started[library] = Driver([*DRIVERS[library](need), simulation.simulation, f"http://127.0.0.1:{port}"])
        return started[library]

    yield driver
    for each in started.values():
        each.close()


@pytest.fixture
def api():
    with Api() as started:
        yield started


@pytest.fixture
def gateway(simulation, drivers, api):
    shared = len(simulation.processes)
    yield Gateway(simulation, api)
    for process in simulation.processes[shared:]:
        if process.child.poll() is None:
            process.kill()


@pytest.fixture
def phone(library, drivers, gateway, tmp_path):
    if library == "web":
        gateway.site = SITE
    yield Phone(library, drivers(library), gateway, tmp_path)
