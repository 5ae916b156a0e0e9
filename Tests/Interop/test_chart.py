"""The Helm chart: what it renders, and its pod as a local process."""

import json
import re
import signal
import time

import pytest
import yaml

from harness.chart import CHART, LocalPod, render
from harness.phone import Request
from harness.processes import BINARY, ROOT, run, wait_for

pytestmark = pytest.mark.slow

EVERYTHING = ROOT / "Tests/Interop/chart-values.yaml"
EXAMPLES = sorted(CHART.parent.glob("*.yaml"))
POLICY = yaml.safe_load((CHART / "values.yaml").read_text())["policy"]
TOKEN = "a token for the admin listener"


@pytest.fixture(autouse=True)
def helm(need):
    need("helm")


@pytest.fixture
def secrets(stack):
    key = (stack.simulation / "session.pem").read_text()
    return {"attestgate": {"session.pem": key, "admin-token": TOKEN + "\n", "redis-password": "a password"}}


def pod_of(objects, kind="Deployment", name="attestgate"):
    return objects[kind, name]["spec"]["template"]


def policy_of(objects):
    return objects["ConfigMap", "attestgate"]["data"]["policy.yaml"]


def check(stack, secrets, objects):
    """Runs the job that precedes an upgrade."""
    job = LocalPod(stack, pod_of(objects, "Job", "attestgate-check")["spec"], secrets)
    job.project(objects)
    return run(*job.command)


def matching(objects, selector, kinds):
    def labels(each):
        return (each["spec"]["template"] if each["kind"] in ("Deployment", "Job") else each)["metadata"]["labels"]

    return [
        name for (kind, name), each in objects.items() if kind in kinds and selector.items() <= labels(each).items()
    ]


@pytest.mark.parametrize("values", [CHART / "values.yaml", EVERYTHING, *EXAMPLES], ids=lambda path: path.stem)
def test_the_chart_lints_and_its_policy_passes_check(stack, secrets, values):
    run("helm", "lint", "--strict", CHART, "--values", values)
    # An example may leave its store's authority for the user to add.
    authority = rf"files.redis-ca\.pem={stack.simulation / 'apple-root.pem'}"
    objects = render("--values", values, "--set-file", authority)
    assert objects["ConfigMap", "attestgate-check"]["data"] == objects["ConfigMap", "attestgate"]["data"]
    assert "is valid" in check(stack, secrets, objects)

    drain = {name: int(span.removesuffix("s")) for name, span in yaml.safe_load(policy_of(objects))["drain"].items()}
    pod = pod_of(objects)["spec"]
    readiness = pod["containers"][0]["readinessProbe"]
    assert readiness["periodSeconds"] * readiness["failureThreshold"] < drain["delay"]
    assert drain["delay"] + drain["timeout"] < pod["terminationGracePeriodSeconds"]


def test_the_manuals_values_and_policy_work(stack, secrets):
    policy, values = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    objects = render(values=yaml.safe_load(values) | {"policy": policy})
    assert objects["ServiceMonitor", "attestgate"]["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    assert "is valid" in check(stack, secrets, objects)


def test_the_check_finds_a_mistake_at_its_line_in_the_users_file(stack, secrets):
    # Parsing and writing the policy again would hide the repeated key.
    file = stack.path / "policy.yaml"
    file.write_bytes(
        ("\ufeff# Saved on Windows\n" + POLICY + "store: redis://other:6379").replace("\n", "\r\n").encode()
    )
    objects = render("--set-file", f"policy={file}")
    with pytest.raises(RuntimeError, match=rf"policy\.yaml:{POLICY.count(chr(10)) + 2}:1: .*store"):
        check(stack, secrets, objects)


@pytest.mark.parametrize("key", ["admin-token", "session.pem"])
def test_the_check_names_a_key_that_the_secret_lacks(stack, secrets, key):
    del secrets["attestgate"][key]
    with pytest.raises(RuntimeError, match=rf"policy\.yaml:\d+:\d+: .*{key}"):
        check(stack, secrets, render())


def test_the_pod_serves_follows_its_volume_and_drains(stack, secrets):
    own = {
        "store": f"redis://127.0.0.1:{stack.redis().port}",
        "upstreams": {"api": f"http://127.0.0.1:{stack.sample_api()}"},
    }

    def release(mode):
        policy = yaml.safe_load(POLICY) | own | {"routes": [{"path": "/**", "mode": mode}]}
        text = yaml.safe_dump(policy)
        return render(values={"policy": text, "candidate": text, "drain": {"delaySeconds": 5}})

    def outcome():
        return Request("GET", "/a").send(pod.ports["http"]).outcome

    def metrics(token):
        return Request("GET", "/metrics", {"Authorization": f"Bearer {token}"}).send(pod.ports["admin"])

    enforcing, observing = release("enforce"), release("observe")
    assert pod_of(enforcing) == pod_of(observing)
    pod = LocalPod(stack, pod_of(enforcing)["spec"], secrets)
    pod.project(enforcing)
    process = pod.start()
    assert all(pod.probe(kind) for kind in ["startup", "readiness", "liveness"])
    assert outcome() == "credentials_missing"
    assert (metrics(TOKEN).status, metrics("another token").status) == (200, 401)
    wait_for("the candidate", lambda: b"attestgate_candidate_requests_total{" in metrics(TOKEN).body)

    secrets["attestgate"]["admin-token"] = "a token that was rotated"
    pod.project(observing)
    wait_for("the new policy", lambda: outcome() == "200")
    assert (metrics(TOKEN).status, metrics("a token that was rotated").status) == (401, 200)

    process.signal(signal.SIGTERM)
    wait_for("readiness to fail", lambda: not pod.probe("readiness"))
    time.sleep(1)
    assert pod.probe("liveness") and outcome() == "200"
    assert process.child.wait(30) == 0


@pytest.mark.parametrize(
    "changed",
    [POLICY.replace("redis:6379", "other:6379"), POLICY + "workers: 2\n"],
    ids=["store", "workers"],
)
def test_pods_are_replaced_for_a_key_that_needs_a_restart(changed):
    assert pod_of(render(values={"policy": changed})) != pod_of(render())


def test_only_the_main_port_is_exposed_and_each_selector_finds_its_target():
    objects = render("--values", EVERYTHING)
    ports = {port["name"]: port["containerPort"] for port in pod_of(objects)["spec"]["containers"][0]["ports"]}
    services = {name: each["spec"] for (kind, name), each in objects.items() if kind == "Service"}
    assert {
        name: (spec["type"], [ports[port["targetPort"]] for port in spec["ports"]]) for name, spec in services.items()
    } == {
        "attestgate": ("LoadBalancer", [8080]),
        "attestgate-admin": ("ClusterIP", [9901]),
        "attestgate-decisions": ("ClusterIP", [8081, 8082]),
    }
    network = objects["NetworkPolicy", "attestgate"]["spec"]
    budget = objects["PodDisruptionBudget", "attestgate"]["spec"]
    selectors = [spec["selector"] for spec in services.values()]
    for selector in [*selectors, budget["selector"]["matchLabels"], network["podSelector"]["matchLabels"]]:
        assert matching(objects, selector, ["Deployment", "Job"]) == ["attestgate"]
    monitor = objects["ServiceMonitor", "attestgate"]["spec"]
    assert matching(objects, monitor["selector"]["matchLabels"], ["Service"]) == ["attestgate-admin"]
    assert monitor["endpoints"][0]["port"] == services["attestgate-admin"]["ports"][0]["name"]
    assert monitor["endpoints"][0]["authorization"]["credentials"] == {"name": "attestgate", "key": "metrics-token"}
    assert objects["ConfigMap", "attestgate"]["data"]["notes.txt"] == "one\r\ntwo\n\n"

    closed = render(values={"networkPolicy": {"enabled": True}})["NetworkPolicy", "attestgate"]["spec"]
    assert closed["ingress"] == [{"ports": [{"port": 8080}]}]


def test_the_autoscaler_alone_sets_the_number_of_replicas():
    scaled, fixed = render(), render("--set", "autoscaling.enabled=false,replicaCount=5")
    assert scaled["HorizontalPodAutoscaler", "attestgate"]["spec"]["scaleTargetRef"]["name"] == "attestgate"
    assert "replicas" not in scaled["Deployment", "attestgate"]["spec"]
    assert ("HorizontalPodAutoscaler", "attestgate") not in fixed
    assert fixed["Deployment", "attestgate"]["spec"]["replicas"] == 5


@pytest.mark.parametrize("owner", [("Deployment", "attestgate"), ("Job", "attestgate-check")])
def test_pods_are_locked_down(owner):
    pod = pod_of(render(), *owner)["spec"]
    context = pod["securityContext"] | pod["containers"][0]["securityContext"]
    assert context["runAsNonRoot"] and context["readOnlyRootFilesystem"]
    assert context["allowPrivilegeEscalation"] is False and pod["automountServiceAccountToken"] is False
    assert context["capabilities"] == {"drop": ["ALL"]} and context["seccompProfile"] == {"type": "RuntimeDefault"}
    assert f"USER {context['runAsUser']}\n" in (ROOT / "Dockerfile").read_text()
    assert pod["volumes"][0]["projected"]["defaultMode"] == 0o440 and context["fsGroup"]


def test_the_packaged_chart_has_the_alerts_the_dashboard_and_the_binarys_version(tmp_path):
    run("helm", "package", CHART, "--destination", tmp_path)
    version = run(BINARY, "--version").split()[1]
    values = {"prometheusRule": {"enabled": True}, "grafanaDashboard": {"enabled": True}}
    objects = render(values=values, chart=tmp_path / f"attestgate-{version}.tgz")
    assert pod_of(objects)["spec"]["containers"][0]["image"] == f"attestgate:{version}"
    dashboard = objects["ConfigMap", "attestgate-dashboard"]["data"]["attestgate.json"]
    assert json.loads(dashboard) == json.loads((ROOT / "deploy/grafana/attestgate.json").read_text())

    rules = objects["PrometheusRule", "attestgate"]["spec"]
    own = 'namespace="edge", service="attestgate-admin"'
    source = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())
    for group, original in zip(rules["groups"], source["groups"], strict=True):
        for rule, written in zip(group["rules"], original["rules"], strict=True):
            assert rule["expr"].count(own) == written["expr"].count("attestgate_")
            assert rule["expr"].replace(f"{{{own}}}", "").replace(own + ", ", "") == written["expr"]

    # Another release's outage raises nothing here.
    labels = {"namespace": "edge", "service": "attestgate-admin", "instance": "a", "severity": "critical"}
    expected = {"exp_labels": labels, "exp_annotations": {"summary": "a cannot use its store"}}
    names = [f'{own}, instance="a"', own.replace("edge", "staging") + ', instance="b"']
    case = {
        "interval": "1m",
        "input_series": [{"series": f"attestgate_store_up{{{name}}}", "values": "0 0 0"} for name in names],
        "alert_rule_test": [{"eval_time": "2m", "alertname": "AttestgateStoreDown", "exp_alerts": [expected]}],
    }
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": [case]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "cases.yml")


def test_an_alert_can_be_left_out():
    values = {"prometheusRule": {"enabled": True, "disabled": ["AttestgateVendorDown"]}}
    rules = str(render(values=values)["PrometheusRule", "attestgate"])
    assert "AttestgateStoreDown" in rules and "AttestgateVendorDown" not in rules


def test_behind_googles_balancer_the_client_is_the_phone(stack):
    policy = yaml.safe_load(policy_of(render("--values", CHART.parent / "gke.yaml")))
    assert int(policy["limits"]["idle_timeout"].removesuffix("s")) > 600
    assert policy["store"]["tls"]["ca"], "Memorystore has an authority of its own"
    # Loopback stands in for Google's proxy.
    gateway = stack.gateway(stack.sample_api(), trusted_proxies=[*policy["trusted_proxies"], "127.0.0.1"])
    Request("GET", "/public/a", {"X-Forwarded-For": "192.0.2.1,198.51.100.7,203.0.113.10"}).send(gateway.port)
    wait_for("the request's line", lambda: '"client"' in gateway.process.output)
    assert '"client":"198.51.100.7"' in gateway.process.output


DECISIONS = "forward_auth: {listen: 0.0.0.0:8081, dialect: nginx}\n"
MISTAKES = [
    ({"policy": POLICY + "listen: 127.0.0.1:8080\n"}, "delete `listen`"),
    ({"policy": POLICY + "drain: {timeout: 5m}\n"}, "delete `drain`"),
    ({"policy": POLICY + "admin: 127.0.0.1:9901\n"}, "the probes need `admin` to listen on 0.0.0.0:9901"),
    ({"policy": POLICY + "session: {ttl: 5m}\n"}, "add `keys"),
    ({"policy": POLICY.replace("store:", "# store:")}, "pods cannot share SQLite"),
    ({"policy": POLICY.replace("redis://redis:6379", "sqlite:a.db")}, "pods cannot share SQLite"),
    ({"policy": POLICY + DECISIONS.replace("0.0.0.0", "127.0.0.1")}, "each `forward_auth` must listen on 0.0.0.0"),
    ({"policy": POLICY + DECISIONS.replace("8081", "9901")}, "a port of its own"),
    ({"policy": "policy.yaml"}, "--set-file policy=FILE"),
    ({"policy": json.dumps(yaml.safe_load(POLICY))}, "keys begin at the left margin"),
    ({"policy": yaml.safe_load(POLICY)}, "want string|Expected: string"),
    ({"candidate": POLICY + "listen: 127.0.0.1:8080\n"}, "candidate: delete `listen`"),
    ({"files": {"policy.yaml": ""}}, "the chart's own"),
    ({"replicas": 5}, "replicas.* not allowed"),
    ({"drain": {"delaySeconds": 1}}, "delaySeconds"),
    ({"autoscaling": {"minReplicas": 30}}, "above maxReplicas"),
    ({"resources": None}, "needs resources.requests.cpu"),
    ({"ingress": {"enabled": True}}, "ingress.hosts"),
    (
        {"networkPolicy": {"enabled": True}, "serviceMonitor": {"enabled": True, "tokenSha256": "a" * 64}},
        "under adminFrom",
    ),
    ({"serviceMonitor": {"enabled": True}}, "Prometheus needs a viewer's token"),
    ({"networkPolicy": {"enabled": True}, "policy": POLICY + DECISIONS}, "under decisionsFrom"),
    ({"prometheusRule": {"enabled": True, "disabled": ["StoreDown"]}}, "no alert StoreDown"),
]


@pytest.mark.parametrize("values, message", MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_in_the_values_is_named(values, message):
    with pytest.raises(RuntimeError, match=message):
        render(values=values)
