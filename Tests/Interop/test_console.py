"""The console: its figures on a real fleet, its commands, and its page in a real browser."""

import hashlib
import http.client
import json
import random
import subprocess

import pytest
import yaml
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from harness.browser import chromium
from harness.phone import Phone, Request
from harness.processes import BINARY, free_port, run, wait_for

ORIGIN = "http://api.example.com"
MARKUP = "<img/src=x/onerror=document.title=1>"


def command(gateway, *words):
    return subprocess.run(
        [BINARY, *map(str, words), "--policy", gateway.policy],
        capture_output=True,
        text=True,
        timeout=60,
        env={"USER": "sam"},
    )


def impact(gateway, route):
    report = Request("GET", "/api/impact?hours=24").send(gateway.admin).json
    return next(row for row in report["routes"] if row["route"] == route)


def sign_in(phone, gateway, user):
    login = phone.sign("GET", "/low/login")
    login.headers["X-Sample-User"] = user
    assert login.send(gateway.port).status == 200


@pytest.mark.slow
def test_the_predicted_share_is_what_enforcing_refuses_and_outlasts_restarts(stack):
    simulated = yaml.safe_load((stack.simulation / "policy.yaml").read_text())
    lite = {"name": "lite", "sha256": hashlib.sha256(b"lite").hexdigest(), "expires": "2049-01-01"}
    settings = {
        "store": f"redis://127.0.0.1:{stack.redis().port}",
        "apps": simulated["apps"] | {"lite": {"debug": [lite]}},
        "routes": [{"path": "/**", "proof": "token", "tier": "debug", "apps": ["shop"], "mode": "observe"}],
        "public_url": ORIGIN,
        "log": {"access": "none"},
        "drain": {"delay": "0s"},
    }
    api = stack.sample_api()
    gateways = [stack.gateway(api, **settings) for _ in range(3)]
    connections = [http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=20) for gateway in gateways]
    choice = random.Random(1)

    def send(request):
        connection = choice.choice(connections)
        connection.request(request.method, request.target, request.body or None, request.headers)
        response = connection.getresponse()
        return response.status, response.read()

    def enrol(credential):
        _, reply = send(Request("POST", "/attest/v1/challenge", body=b'{"purpose": "enroll"}'))
        _, reply = send(Phone(ORIGIN).token_request(json.loads(reply)["challenge"], credential))
        return Request("GET", "/feed", {"X-Attest-Token": json.loads(reply)["access_token"]})

    # Those who would be refused call more often, so a share of requests would mislead.
    kinds = [("lite", 3) if choice.random() < 0.16 else (stack.credential, 1) for _ in range(20_000)]
    fleet = [(enrol(credential), calls) for credential, calls in kinds]
    assert {send(request)[0] for request, calls in fleet for _ in range(calls)} == {200}
    total = sum(calls for _, calls in fleet)
    wait_for("the figures", lambda: impact(gateways[0], "/**")["requests"] == total, seconds=5, pause=0.2)
    predicted = impact(gateways[2], "/**")
    assert predicted["requests_refused"] / total > 0.3

    for gateway, connection in zip(gateways, connections, strict=True):
        connection.close()
        assert gateway.stop() == 0
        gateway.policy.write_text(gateway.policy.read_text().replace("mode: observe", "mode: enforce"))
    for gateway in gateways:
        gateway.process.start()
    counts = ["requests", "requests_refused", "clients", "clients_refused"]
    for gateway in gateways:
        assert [impact(gateway, "/**")[name] for name in counts] == [predicted[name] for name in counts]

    refused = sum(send(request)[0] == 403 for request, _ in fleet)
    print(f"predicted {predicted['clients_refused']} of {predicted['clients']}; refused {refused} of {len(fleet)}")
    assert predicted["clients_refused"] / predicted["clients"] == pytest.approx(refused / len(fleet), abs=0.01)

    assert command(gateways[0], "impact", "--max-installs", "20%").returncode == 0
    failed = command(gateways[0], "impact", "--max-installs", "10%")
    assert failed.returncode == 1 and "over 10%" in failed.stderr and "app_not_allowed" in failed.stdout


def test_a_pipeline_does_not_pass_on_figures_that_are_not_there(stack):
    gateway = stack.gateway(stack.sample_api())
    assert "no traffic" in command(gateway, "impact").stdout
    result = command(gateway, "impact", "--max-others", "5%")
    assert result.returncode == 1 and "no request was judged" in result.stderr
    assert command(gateway, "impact", "--max-others", "5").returncode == 2


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_support_commands_act_on_a_running_gateway_and_are_audited(stack, kind):
    store = {"store": f"redis://127.0.0.1:{stack.redis().port}"} if kind == "redis" else {}
    gateway = stack.gateway(stack.sample_api(), routes=[{"path": "/low/**", "tier": "debug"}, {"path": "/**"}], **store)
    phones = [stack.phone(gateway.port) for _ in range(3)]
    ids = [phone.install_id for phone in phones]

    def becomes(phone, outcome):
        wait_for(outcome, lambda: phone.sign("GET", "/low/a").send(gateway.port).outcome == outcome, seconds=2)

    sign_in(phones[0], gateway, "ann")
    banned = command(gateway, "users", "ban", "ann", "--reason", "speed hack")
    assert json.loads(banned.stderr)["reason"] == "speed hack"
    becomes(phones[0], "user_banned")
    wait_for("the refusal", lambda: "user_banned" in command(gateway, "search", "ann").stdout, seconds=5)

    # A ban moves to another store with everything else.
    moved = stack.policy(9, free_port())
    run(BINARY, "installs", "import", "-", "--policy", moved, input=command(gateway, "installs", "export").stdout)
    assert "banned_at" in run(BINARY, "search", "ann", "--policy", moved)

    command(gateway, "users", "unban", "ann")
    becomes(phones[0], "200")
    command(gateway, "installs", "allow", ids[0], "--tier", "standard", "--for", "30d")
    assert phones[0].obtain_token(gateway.port).json["tier"] == "standard"

    listed = stack.path / "ids.csv"
    listed.write_text(f"Cheats\r\ninstall;note\r\n{ids[1]};a\r\n\r\n{'A' * 43};b\r\n", encoding="utf-16")
    assert command(gateway, "installs", "revoke", "--from", listed, "--dry-run").stdout == f"Would revoke {ids[1]}.\n"
    revoked = command(gateway, "installs", "revoke", ids[2], "--from", listed)
    assert (
        revoked.returncode == 1 and revoked.stdout.count("Revoked") == 2 and "no install has the id" in revoked.stderr
    )
    for phone in phones[1:]:
        becomes(phone, "install_revoked")
    assert command(gateway, "installs", "unrevoke", "--from", listed).stdout == f"Unrevoked {ids[1]}.\n"
    becomes(phones[1], "200")

    entries = json.loads(command(gateway, "audit", "--json").stdout)["entries"]
    assert entries == Request("GET", "/api/audit").send(gateway.admin).json["entries"]
    assert [entry["action"] for entry in entries] == [
        "unrevoked",
        "revoked",
        "revoked",
        "allowed",
        "unbanned",
        "exported",
        "banned",
    ]
    assert {entry["actor"] for entry in entries} == {"sam (command)"}


class Page:
    def __init__(self, browser, port):
        self.browser, self.port = browser, port

    def open(self, token, view=""):
        self.browser.execute_cdp_cmd("Network.enable", {})
        self.browser.execute_cdp_cmd("Network.setExtraHTTPHeaders", {"headers": {"Authorization": "Bearer " + token}})
        self.browser.get("about:blank")
        self.browser.get(f"http://127.0.0.1:{self.port}/#{view}")

    def text(self, selector):
        return self.browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def shows(self, selector, *texts):
        WebDriverWait(self.browser, 20, 0.1).until(
            lambda _: all(text in self.text(selector) for text in texts), str(texts)
        )

    def click(self, scope, label):
        self.shows(scope, label)
        find = "[...document.querySelectorAll(arguments[0] + ' button')].find((b) => b.textContent.startsWith(arguments[1]))"
        self.browser.execute_script(find + ".click()", scope, label)

    def act(self, label, reason):
        self.click("#story .actions", label)
        self.browser.find_element(By.NAME, "reason").send_keys(reason + "\n")


@pytest.mark.slow
def test_each_role_in_a_real_browser(stack):
    roles = ["viewer", "support", "admin"]
    accounts = [json.loads(run(BINARY, "account", f"{role}-1", "--role", role, "--json")) for role in roles]
    viewer, support, admin = (account.pop("token") for account in accounts)
    port = free_port()
    routes = [
        {"path": "/low/**", "tier": "debug"},
        {"path": "/feed", "mode": "observe"},
        {"path": "/half", "mode": "50%"},
        {"path": "/**", "tier": "strong"},
    ]
    policy_admin = {"listen": f"127.0.0.1:{port}", "accounts": accounts}
    policy = stack.policy(stack.sample_api(), proxy := free_port(), admin=policy_admin, routes=routes)
    gateway = stack.start(BINARY, "serve", "--policy", policy, port=port)
    phone, other = stack.phone(proxy), stack.phone(proxy)
    Request("GET", "/half").send(proxy)
    login = phone.sign("GET", "/low/login")
    login.headers["X-Sample-User"] = MARKUP
    assert login.send(proxy).status == phone.sign("GET", "/feed").send(proxy).status == 200
    request_id = phone.sign("GET", "/" + MARKUP).send(proxy).headers["X-Request-Id"]
    for _ in range(60):
        Request("GET", "/noise").send(proxy)
    run(BINARY, "users", "ban", MARKUP, "--policy", policy)

    with chromium() as browser:
        page = Page(browser, port)
        page.open(viewer, "support")
        page.shows("#routes", "enforcing would refuse", "100%", "of 1 install", "tier_insufficient")
        page.shows("#routes", "enforced for 50%; in full it would refuse")
        assert [element.text for element in browser.find_elements(By.CSS_SELECTOR, "a, button") if element.text] == [
            "Impact"
        ]
        assert browser.get_log("browser") == []
        attempt = "fetch(arguments[0], {method: 'POST'}).then((reply) => arguments[1](reply.status))"
        assert browser.execute_async_script(attempt, f"/api/installs/{phone.install_id}/revoke") == 403
        browser.get_log("browser")

        page.open(support, "support")
        page.shows("#found", "/noise")
        query = browser.find_element(By.ID, "query")
        query.send_keys(request_id)
        page.shows("#found", MARKUP, "tier_insufficient")
        query.clear()
        query.send_keys(MARKUP + "\n")
        page.shows("#story", "Banned since", "expected tier strong, saw debug", "only observed")
        page.act("Lift the ban", "appeal upheld")
        WebDriverWait(browser, 20, 0.1).until(lambda _: page.text("#story .actions").endswith("Ban"))
        page.click("#story", phone.install_id[:10])
        page.shows("#story", "Revoke")
        page.act("Make an exception", "old phone")
        page.shows("#story", "exception until")
        assert phone.obtain_token(proxy).json["tier"] == "strong"
        wait_for("the request", lambda: phone.sign("GET", "/a").send(proxy).status == 200, seconds=2)
        assert "Audit" not in page.text("nav") and "from a file" not in page.text("#find")

        page.open(admin, "support")
        page.click("#find", "Revoke from a file")
        page.shows("#story", "A file of install ids")
        listed = stack.path / "ids.txt"
        listed.write_text(other.install_id, encoding="utf-16")
        browser.find_element(By.NAME, "file").send_keys(str(listed))
        browser.find_element(By.NAME, "reason").send_keys("a farm\n")
        page.shows("#story", "Revoked 1.")
        page.click("#story", "Undo a list")
        browser.find_element(By.NAME, "file").send_keys(str(listed))
        browser.find_element(By.NAME, "preview").click()
        browser.find_element(By.NAME, "reason").send_keys("\n")
        page.shows("#story", "Would unrevoke 1.")
        page.open(admin, "audit")
        page.shows(
            "#entries", "support-1", "unbanned", "appeal upheld", "tier strong for 30d", "old phone", "a farm", MARKUP
        )
        assert browser.title == "attestgate" and not browser.find_elements(By.TAG_NAME, "img")
        assert browser.get_log("browser") == []

        page.open(support, "support")
        page.shows("#found", "/noise")
        browser.execute_script("getSelection().selectAllChildren(document.getElementById('found'))")
        WebDriverWait(browser, 20, 0.1).until(lambda _: browser.find_elements(By.CSS_SELECTOR, "body.paused"))
        browser.execute_script("getSelection().empty()")
        gateway.kill()
        page.shows("#health", "health unknown")
        page.shows("#found", "The refusals cannot be read")


@pytest.mark.slow
def test_a_page_of_another_origin_can_change_nothing(stack):
    gateway = stack.gateway(stack.sample_api())
    phone = stack.phone(gateway.port)
    with chromium() as browser:
        # Another port is another origin.
        browser.get(f"http://127.0.0.1:{stack.sample_api()}")
        attempt = "fetch(arguments[0], {method: 'POST', mode: 'no-cors'}).catch(() => {}).then(() => arguments[1]())"
        browser.execute_async_script(
            attempt, f"http://127.0.0.1:{gateway.admin}/api/installs/{phone.install_id}/revoke"
        )
    assert phone.obtain_token(gateway.port).status == 200
