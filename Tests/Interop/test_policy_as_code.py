"""The commands of a pipeline, and `serve --watch`, with the real binary."""

import json
import os
import re
import signal
import ssl
import subprocess
import urllib.error
import urllib.request

import jsonschema
import pytest
import yaml

from harness.processes import BINARY, ROOT, free_port, run, wait_for

SHIPPED = sorted((ROOT / "policies").glob("*.yaml"))
SCHEMA = json.loads((ROOT / "docs/policy.schema.json").read_text())
APP = ["--apple-app-id", "ABCDE12345.com.example.shop"]


def attestgate(*words):
    """With none of the environment's variables."""
    return subprocess.run([BINARY, *map(str, words)], capture_output=True, text=True, env={}, timeout=120)


def schema_errors(text):
    policy = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [f"{error.json_path}: {error.message}" for error in jsonschema.Draft7Validator(SCHEMA).iter_errors(policy)]


def blocks(page):
    return re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("policy", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_policy_passes_check_and_its_cases_with_no_secrets(policy):
    before = set(policy.parent.iterdir())
    assert attestgate("check", "--no-secrets", "--policy", policy).returncode == 0
    done = attestgate("test", policy.parent / "tests" / policy.name, "--policy", policy)
    assert done.returncode == 0 and re.search(r"^\d+ passed, 0 failed$", done.stdout, re.M), done
    assert set(policy.parent.iterdir()) == before


def test_a_full_check_still_needs_the_secrets():
    done = attestgate("check", "--policy", ROOT / "policies/bank.yaml")
    assert done.returncode == 1 and "ADMIN_TOKEN is not set" in done.stderr and "--no-secrets" in done.stdout
    assert attestgate("check", "--no-secrets", "--connect", "--policy", ROOT / "policies/bank.yaml").returncode == 2


def test_a_weakened_policy_fails_its_cases(tmp_path):
    weakened = tmp_path / "bank.yaml"
    weakened.write_text((ROOT / "policies/bank.yaml").read_text().replace("tier: strong", "tier: low"))
    done = attestgate("test", ROOT / "policies/tests/bank.yaml", "--policy", weakened)
    assert done.returncode == 1 and done.stdout.endswith("9 passed, 1 failed\n")
    assert re.search(r"FAIL  a rooted phone.*\n.*bank.yaml:11:3: expected step_up_required, got allowed", done.stdout)


def test_the_manuals_cases_pass():
    cases = next(block for block in blocks(ROOT / "docs/policy-as-code.md") if "expect:" in block)
    run(BINARY, "test", "/dev/stdin", "--policy", ROOT / "policies/bank.yaml", input=cases)


def test_every_policy_in_the_repository_meets_the_schema(stack):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    files = [*SHIPPED, *ROOT.glob("deploy/*/policy.yaml"), *ROOT.glob("Tests/Released/*/policies/*.yaml")]
    texts = {str(path): path.read_text() for path in [*files, stack.simulation / "policy.yaml"]}
    texts["init"] = run(BINARY, "init", *APP, "--policy", "-")
    for page in ROOT.glob("docs/*.md"):
        for number, block in enumerate(blocks(page)):
            if re.search(r"^(routes|apps|callers|upstreams|session):", block, re.M):
                texts[f"{page.name} {number}"] = block
    assert len(texts) > 20
    assert {name: errors for name, text in texts.items() if (errors := schema_errors(text))} == {}


@pytest.mark.parametrize(
    "mistake",
    "duration-without-unit fact-of-another-platform firebase-project-id jwt-without-audience misspelt-key "
    "misspelt-value rollout-without-percent share-without-percent unknown-fact-value zero-rate".split(),
)
def test_the_schema_finds_a_mistake(mistake):
    assert len(schema_errors((ROOT / f"Tests/PolicyMistakes/{mistake}.yaml").read_text())) == 1


def test_an_api_of_2000_paths_imports(tmp_path):
    paths = {
        f"/someThings{number // 2}/{'mine' if number % 2 else '{id}'}": {
            method: {"operationId": f"{method}{number}"} for method in ("get", "put", "delete")
        }
        for number in range(2000)
    }
    api, policy = tmp_path / "api.json", tmp_path / "policy.yaml"
    api.write_text(json.dumps({"openapi": "3.0.3", "servers": [{"url": "https://a.test/v1"}], "paths": paths}))
    run(BINARY, "init", "--openapi", api, *APP, "--policy", policy)
    assert policy.read_text().count("mode: observe") == 6001
    routes = {"GET /v1/someThings999/mine": "get1999", "PUT /v1/someThings999/7": "put1998", "POST /other": "/**"}
    cases = [{"request": request, "route": route, "expect": "unverified"} for request, route in routes.items()]
    run(BINARY, "test", "/dev/stdin", "--policy", policy, input=json.dumps(cases))


def test_watch_follows_a_volume_that_is_swapped_as_kubernetes_does(stack):
    api, port, volume = stack.sample_api(), free_port(), stack.path / "volume"

    def publish(version, proof):
        directory = volume / f"..{version}"
        directory.mkdir(parents=True)
        certificate, key = stack.certificate(version)
        upstream = {"url": f"http://127.0.0.1:{api}", "headers": {"set_always": {"X-Secret": "${file:secret}"}}}
        policy = {
            "listen": f"127.0.0.1:{port}",
            "store": f"sqlite:{stack.path}/watched.db",
            "tls": {"certificate": "tls.crt", "key": "tls.key"},
            "upstreams": {"api": upstream},
            "apps": {"shop": {"apple": {"app_ids": APP[1]}}},
            "routes": [{"path": "/**", "proof": proof}],
        }
        files = {"policy.yaml": yaml.safe_dump(policy), "secret": version + "\n"}
        for name, text in (files | {"tls.crt": certificate.read_text(), "tls.key": key.read_text()}).items():
            (directory / name).write_text(text)
            if not (volume / name).is_symlink():
                (volume / name).symlink_to(f"..data/{name}")
        (volume / "..data_tmp").symlink_to(directory.name)
        os.replace(volume / "..data_tmp", volume / "..data")
        return ssl.create_default_context(cafile=certificate)

    def secret_seen(trust):
        with urllib.request.urlopen(f"https://127.0.0.1:{port}/a", context=trust) as reply:
            return json.load(reply)["headers"]["x-secret"]

    first = publish("first", "signed")
    gateway = stack.start(BINARY, "serve", "--watch", "--policy", volume / "policy.yaml", port=port)
    with pytest.raises(urllib.error.HTTPError, match="403"):
        secret_seen(first)
    second = publish("second", "none")
    wait_for("the new certificate, policy and secret", lambda: secret_seen(second) == "second")
    gateway.signal(signal.SIGHUP)
    wait_for("the reload on SIGHUP", lambda: gateway.output.count('"reloaded"') == 2)
    gateway.signal(signal.SIGTERM)
    assert gateway.child.wait(timeout=30) == 0 and "reload_failed" not in gateway.output
