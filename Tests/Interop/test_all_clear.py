"""`impact` and the alert rules, as a pipeline and Prometheus use them."""

import subprocess

import yaml

from harness.phone import Request
from harness.processes import BINARY, ROOT, free_port, run, wait_for


def test_a_pipeline_is_shown_what_a_candidate_could_not_judge_and_stops(stack):
    api, port, admin = stack.sample_api(), free_port(), free_port()
    rest = {"path": "/**", "tier": "debug"}
    common = {"admin": f"127.0.0.1:{admin}", "store": "sqlite:shared.db"}
    live = stack.policy(api, port, routes=[{"path": "/open", "proof": "none"}, rest], **common)
    candidate = stack.policy(api, free_port(), routes=[rest], **common)
    stack.start(BINARY, "serve", "--policy", live, "--candidate", candidate, port=port)
    phone = stack.phone(port)
    assert [phone.sign("GET", path).send(port).status for path in ("/open", "/a")] == [200, 200]
    assert Request("GET", "/open").send(port).status == 200

    def impact(*more):
        words = [BINARY, "impact", "--policy", live, "--max-installs", "1%", *more]
        return subprocess.run(words, capture_output=True, text=True, timeout=60)

    wait_for("the live policy to pass", lambda: impact().returncode == 0)
    wait_for("the comparison", lambda: "could not judge 1 request" in impact("--candidate", candidate).stdout)
    stopped = impact("--candidate", candidate)
    assert stopped.returncode == 1 and "counting 1 that could not be judged" in stopped.stderr


def test_a_certificate_raises_an_alert_before_and_after_it_ends(tmp_path):
    def case(days_left, alert, fires):
        series = 'attestgate_certificate_expiry_timestamp_seconds{use="tls", file="c.pem"}'
        query = f'count(ALERTS{{alertname="{alert}", file="c.pem"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": f"{days_left * 86400}x3"}],
            "promql_expr_test": [{"expr": query, "eval_time": "2m", "exp_samples": [{"labels": "{}", "value": fires}]}],
        }

    cases = [
        case(15, "AttestgateCertificateEnding", 0),
        case(13, "AttestgateCertificateEnding", 1),
        case(13, "AttestgateCertificateEnded", 0),
        case(0, "AttestgateCertificateEnded", 1),
    ]
    rules = str(ROOT / "deploy/prometheus/alerts.yml")
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [rules], "tests": cases}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "cases.yml")
