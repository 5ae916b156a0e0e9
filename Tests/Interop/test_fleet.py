"""Faults in each Redis topology, and what is shipped for deployment."""

import json
import os
from pathlib import Path

import pytest

from harness import compose
from harness.faults import run_faults
from harness.processes import ROOT, free_port, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("topology, faults", [("single", 5), ("sentinel", 8), ("cluster", 8)])
def test_each_kind_of_fault_once(topology, faults):
    assert run_faults(topology, faults, seed=1) == []


def test_a_sentinel_that_knows_no_primary_is_passed_over(stack):
    primary, ports = stack.redis(), [free_port(), free_port()]
    for port, duty in zip(ports, ["", f"sentinel monitor main 127.0.0.1 {primary.port} 1"], strict=True):
        stack.start("redis-sentinel", stack.write(f"{port}.conf", f"port {port}\nbind 127.0.0.1\n{duty}\n"), port=port)
    gateway = stack.gateway(9, store={"url": [f"redis://127.0.0.1:{port}" for port in ports], "sentinel": "main"})
    assert stack.phone(gateway.port).token


def test_compose_accepts_the_file(need):
    services = run(need("docker-compose"), "--profile", "phones", "config", "--services", cwd=ROOT).split()
    assert {"gateway-1", "gateway-2", "redis", "api", "prometheus", "phones"} < set(services)


def test_the_compose_topology_runs_as_local_processes(capsys):
    compose.main()
    assert "verified requests by gateway" in capsys.readouterr().out


def test_another_package_can_depend_on_a_verifier_by_git_url(tmp_path):
    if not (samples := os.environ.get("ATTESTGATE_SAMPLES")):
        pytest.skip("ATTESTGATE_SAMPLES is not set")
    sample = json.loads(Path(samples, "apple/vectors/ios27.0.1-prod.json").read_text())
    run("git", "clone", "--bare", ROOT, tmp_path / "attestgate.git")
    (tmp_path / "Package.swift").write_text(f"""// swift-tools-version: 6.2
        import PackageDescription
        let package = Package(
            name: "user",
            dependencies: [.package(url: "file://{tmp_path}/attestgate.git", revision: "{run("git", "rev-parse", "HEAD", cwd=ROOT).strip()}")],
            targets: [.executableTarget(name: "user", dependencies: [.product(name: "AppAttest", package: "attestgate")])])""")
    (tmp_path / "Sources").mkdir()
    (tmp_path / "Sources/main.swift").write_text(f"""import AppAttest
        import Foundation
        let given = CommandLine.arguments.dropFirst().map {{ [UInt8](Data(base64Encoded: $0)!) }}
        let key = try AttestationVerifier().verify(
            given[0], clientDataHash: given[1], appIDs: ["{sample["teamId"]}.{sample["bundleId"]}"], at: Timestamp(rfc3339: "{sample["validAt"]}")!)
        print(Data(key.keyID).base64EncodedString())""")
    assert (
        run("swift", "run", "user", sample["attestation"], sample["clientDataHash"], cwd=tmp_path).strip()
        == sample["keyId"]
    )
