"""Each load script runs briefly. Outcomes are checked, never times."""

import json
import subprocess

import pytest

from harness.phone import Request
from harness.processes import BINARY, ROOT, run, wait_for

# A debug build may shed this load.
pytestmark = pytest.mark.slow

BRIEFLY = ["--rate", "100", "--duration", "400ms", "--installs", "8", "--connections", "4", "--json"]


@pytest.mark.parametrize(
    "scenario", ["none", "token", "dpop", "signed", "attested", "enroll", "renew", "signed-requests", "mix"]
)
def test_a_scenario_meets_only_the_outcomes_that_it_expects(stack, scenario):
    gateway = stack.gateway(stack.sample_api())
    report = json.loads(
        run(BINARY, "load", "--simulation", stack.simulation, "--url", gateway.url, "--scenario", scenario, *BRIEFLY)
    )
    refusals = (
        {"proof_replayed", "proof_invalid", "token_invalid", "credentials_missing"} if scenario == "mix" else set()
    )
    assert set(report["outcomes"]) == {"200"} | refusals and report["unexpected"] == {}


def test_a_warm_up_is_sent_and_not_counted(stack):
    gateway = stack.gateway(stack.sample_api(), log={"access": "all"})
    command = [BINARY, "load", "--url", gateway.url, "--scenario", "none", "--warm-up", "200ms", *BRIEFLY]
    assert json.loads(run(*command))["operations"] == 40
    wait_for("the log", lambda: gateway.process.output.count('"outcome":"public"') == 60)


def test_a_warm_up_with_no_rate_uses_every_install(stack):
    gateway = stack.gateway(stack.sample_api(), log={"access": "all"})
    flags = ["--rate", 0, "--warm-up", "1ms", "--duration", "1ms", "--installs", 40, "--connections", 2]
    run(BINARY, "load", "--url", gateway.url, *flags, env={"ATTESTGATE_DEBUG_CREDENTIAL": stack.credential})

    def installs_that_called():
        lines = [json.loads(line) for line in gateway.process.output.splitlines() if line.endswith("}")]
        return {line["install"] for line in lines if line.get("proof") == "signed"}

    wait_for("the log", lambda: len(installs_that_called()) == 40)


def test_an_unexpected_outcome_fails_the_run(stack):
    gateway = stack.gateway(stack.sample_api(), routes=[{"path": "/staging", "tier": "debug"}, {"path": "/**"}])
    for path, status, outcome in [("/staging", 0, "200"), ("/other", 1, "tier_insufficient")]:
        command = [BINARY, "load", "--url", gateway.url, "--path", path, "--body-size", "100", *BRIEFLY]
        result = subprocess.run(
            command, env={"ATTESTGATE_DEBUG_CREDENTIAL": stack.credential}, capture_output=True, timeout=60
        )
        assert (result.returncode, list(json.loads(result.stdout)["outcomes"])) == (status, [outcome])


def test_a_rate_beyond_the_generator_is_said_to_be(stack):
    gateway = stack.gateway(stack.sample_api())
    flags = [
        "--simulation",
        stack.simulation,
        "--url",
        gateway.url,
        *BRIEFLY,
        "--rate",
        "1000000",
        "--connections",
        "1",
    ]
    assert "generator" in json.loads(run(BINARY, "load", *flags))["generator_limit"]


def test_the_k6_script_enrols_and_signs(stack, need):
    gateway = stack.gateway(stack.sample_api())
    settings = {
        "ATTESTGATE_DEBUG_CREDENTIAL": stack.credential,
        "URL": gateway.url,
        "TARGET": "/items?a=1",
        "DURATION": "2s",
        # Enough keys that one is likely to have a coordinate with a leading zero.
        "INSTALLS": "400",
        "RATE": "200",
    }
    run(
        need("k6"),
        "run",
        "--no-usage-report",
        "--address",
        "127.0.0.1:0",
        ROOT / "scripts/k6.js",
        env=settings | {"HOME": str(stack.path)},
    )
    metrics = Request("GET", "/metrics").send(gateway.admin).body.decode()
    assert 'outcome="verified"' in metrics and 'outcome="refused"' not in metrics
