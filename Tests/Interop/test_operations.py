"""Metrics, and the SQLite store on a bad day."""

import os
import pty
import re
import shutil
import sqlite3
import subprocess
import tempfile

import pytest

from harness.phone import Phone, Request
from harness.processes import BINARY, ROOT, free_port, run


@pytest.mark.slow
def test_promtool_accepts_the_metrics_and_the_rules(stack):
    gateway = stack.gateway(stack.sample_api(), routes=[{"path": '/a"b'}, {"path": "/**"}])
    run(
        BINARY,
        "load",
        "--simulation",
        stack.simulation,
        "--url",
        gateway.url,
        "--scenario",
        "mix",
        "--duration",
        "300ms",
        "--installs",
        4,
        "--connections",
        4,
    )
    Request("GET", '/a"b').send(gateway.port)
    metrics = Request("GET", "/metrics").send(gateway.admin).body.decode()
    assert 'outcome="verified"' in metrics and "_bucket{" in metrics
    run("promtool", "check", "metrics", input=metrics)
    rules = ROOT / "deploy/prometheus/alerts.yml"
    assert "SUCCESS" in run("promtool", "check", "rules", rules)
    assert all(f"# TYPE {name} " in metrics for name in re.findall(r"attestgate_\w+", rules.read_text()))


def test_init_asks_on_a_terminal(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"http://127.0.0.1:3000\nABCDE12345.com.example.shop\n\n")
    run(BINARY, "init", stdin=terminal, cwd=tmp_path, timeout=20)
    assert "observe" in run(BINARY, "explain", "--policy", tmp_path / "policy.yaml", "GET", "/")
    assert "127.0.0.1:3000" in (tmp_path / "policy.yaml").read_text()


def test_a_full_disk_loses_nothing_acknowledged_and_needs_no_restart(stack):
    # A limit on the size of files fails writes as a full disk does, and needs no mount.
    gateway = stack.gateway(stack.sample_api(), ["prlimit", "--fsize=600000:unlimited"], log={"access": "refusals"})
    phones = [Phone(gateway.url) for _ in range(60)]
    outcomes = [phone.obtain_token(gateway.port, stack.credential).outcome for phone in phones]
    assert set(outcomes) == {"200", "store_unavailable"}
    assert Request("GET", "/public/a").send(gateway.port).status == 200
    run("prlimit", "--pid", gateway.process.child.pid, "--fsize=unlimited")
    phones.append(stack.phone(gateway.port))
    gateway.process.kill()
    del gateway.process.command[:2]
    gateway.process.start()
    assert "free space on its disk" in gateway.process.output
    assert all(phone.obtain_token(gateway.port).status == 200 for phone in phones if phone.token)


def test_a_read_only_store_and_a_second_gateway_stop_start_up(stack):
    gateway = stack.gateway(9)
    store = stack.simulation / f"{gateway.port}.db"
    second = subprocess.run(
        [BINARY, "serve", "--policy", stack.policy(9, free_port(), store=f"sqlite:{store}")],
        capture_output=True,
        text=True,
        timeout=20,
    )
    assert second.returncode == 1 and "another attestgate is serving" in second.stderr
    gateway.process.kill()

    with tempfile.TemporaryDirectory() as open_to_all:
        os.chmod(open_to_all, 0o777)
        for source in (BINARY, ROOT / "policies/minimal.yaml"):
            shutil.copy(source, open_to_all)
        with open(f"{open_to_all}/minimal.yaml", "a") as policy:
            policy.write("listen: 127.0.0.1:0\n")
        os.chmod(shutil.copy(store, f"{open_to_all}/attestgate.db"), 0o444)
        # Root may write anything.
        user = {"user": "nobody"} if os.getuid() == 0 else {}
        result = subprocess.run(
            ["./attestgate", "serve", "--policy", "minimal.yaml"],
            cwd=open_to_all,
            capture_output=True,
            text=True,
            timeout=20,
            **user,
        )
        assert result.returncode == 1 and "let this user write the file" in result.stderr


def test_a_backup_taken_while_serving_restores(stack):
    gateway = stack.gateway(stack.sample_api())
    phone, backup = stack.phone(gateway.port), stack.path / "backup.db"
    sqlite3.connect(stack.simulation / f"{gateway.port}.db").execute("VACUUM INTO ?", [str(backup)])
    later = phone.sign("GET", "/a")
    assert later.send(gateway.port).status == 200
    restored = stack.gateway(stack.sample_api(), store=f"sqlite:{backup}", public_url=gateway.url)
    assert later.send(restored.port).outcome == "token_expired"
    assert phone.obtain_token(restored.port).status == 200
