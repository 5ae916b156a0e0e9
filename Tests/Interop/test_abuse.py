"""Attacks with genuine evidence: what `load` reports of them, and the Abuse tab in a real browser."""

import json
import signal
import subprocess

import pytest
from selenium.webdriver.common.by import By
from test_console import MARKUP, Page

from harness.browser import chromium
from harness.phone import Phone, Request
from harness.processes import BINARY, free_port, run, wait_for

pytestmark = pytest.mark.slow


def load(simulation, url, scenario, *flags):
    one_by_one = ["--rate", 20, "--installs", 1, "--connections", 1]
    return run(BINARY, "load", "--simulation", simulation, "--url", url, "--scenario", scenario, *one_by_one, *flags)


def attack(simulation, url, scenario):
    """Makes enough attempts for a signal. A busy machine needs a longer run, which is a new attacker."""
    least = 21 if scenario in ["remote-key", "leaked-key", "crowded-network"] else 9
    for milliseconds in [70 * least, 250 * least, 1000 * least]:
        report = json.loads(load(simulation, url, scenario, "--duration", f"{milliseconds}ms", "--json"))
        if report["operations"] >= least:
            return report
    raise AssertionError(report)


def reached(*arguments):
    report = attack(*arguments)
    assert report["stopped"] > 0 and report["stopped"] + report["reached_api"] == report["operations"]
    return report["reached_api"]


def test_load_says_how_much_of_each_attack_was_stopped(stack):
    guarded = {"path": "/login", "rate_limit": [{"by": "body.username", "rate": "3/h", "count": [401]}]}
    routes = [{"path": "/signup", "on_signal": "deny"}, guarded, {"path": "/**"}]
    gateway = stack.gateway(stack.sample_api(), routes=routes, trusted_proxies=["127.0.0.1"])
    # The sixth user is named in a reply, so that request has passed.
    expected = {"remote-key": 20, "hired-signer": 8, "many-users": 6, "guessing": 3}
    assert {name: reached(stack.simulation, gateway.url, name) for name in expected} == expected
    told = load(stack.simulation, gateway.url, "leaked-key", "--duration", "200ms")
    assert "stopped 0 of" in told and "two days of other enrolments" in told
    refused = subprocess.run([BINARY, "load", "--scenario", "guessing"], capture_output=True, text=True)
    assert refused.returncode == 2 and "--simulation" in refused.stderr


def test_the_tab_is_told_what_keeps_a_signal_from_working(stack):
    routes = [{"path": "/signup", "on_signal": "deny"}, {"path": "/feed", "mode": "observe"}]
    gateway = stack.gateway(stack.sample_api(), routes=routes, trusted_proxies=["127.0.0.1"])

    def ask(method, path, body=None):
        return Request(method, path, body=json.dumps(body).encode() if body else b"").send(gateway.admin)

    phone = Phone(gateway.url)
    enrolment = phone.token_request(phone.challenge(gateway.port, "enroll").json["challenge"], stack.credential)
    # Through a second load balancer, which the policy does not list.
    enrolment.headers["X-Forwarded-For"] = "198.51.100.7, 10.0.0.5"
    install = enrolment.send(gateway.port).json["install_id"]
    assert ask("POST", f"/api/installs/{install}/report", {"label": "chargeback"}).status == 200
    told = ask("GET", "/api/abuse").json
    assert (told["without_network"], told["open"], told["unenforced_routes"]) == (1, {"reported": 1}, ["/feed"])
    assert [ask("GET", f"/api/findings?signal={name}").json["total"] for name in ["reported", "many_users"]] == [1, 0]
    assert ask("GET", "/api/findings?signal=reportd").status == 400
    assert told["routes"][0]["is_enforced"]
    assert ask("POST", "/api/override", {"relax": "all", "for": "1h"}).status == 200
    assert not ask("GET", "/api/abuse").json["routes"][0]["is_enforced"]


def test_an_attack_goes_from_alert_to_block_to_undo_in_a_real_browser(stack):
    accounts = [json.loads(run(BINARY, "account", role, "--role", role, "--json")) for role in ["support", "admin"]]
    support, admin = (account.pop("token") for account in accounts)
    port, proxy = free_port(), free_port()
    settings = {"admin": {"listen": f"127.0.0.1:{port}", "accounts": accounts}, "trusted_proxies": ["127.0.0.1"]}
    policy = stack.policy(stack.sample_api(), proxy, **settings)
    gateway = stack.start(BINARY, "serve", "--policy", policy, port=port)
    url = f"http://127.0.0.1:{proxy}"

    def blocks():
        return Request("GET", "/api/blocks", {"Authorization": "Bearer " + admin}).send(port).json["blocks"]

    with chromium() as browser:
        page, clicks = Page(browser, port), []

        def click(label):
            page.shows("body", label)
            clicks.append(label)
            browser.find_elements(By.XPATH, f"//*[self::a or self::button][. = '{label}']")[-1].click()

        page.open(admin, "abuse")
        page.shows("#abuse-view", "not all is covered", "No enforced route has on_signal", "two days of enrolments")

        attack(stack.simulation, url, "remote-key")
        hostile = ["--device", "android", "--model", MARKUP, "--user", MARKUP, "--header", f"X-Sample-Report: {MARKUP}"]
        run(BINARY, "simulate", "phone", stack.simulation, "--url", url, *hostile)
        wait_for("the alerts", lambda: gateway.output.count('"event":"alert"') == 2)
        alerts = [json.loads(line) for line in gateway.output.splitlines() if '"event":"alert"' in line]
        browser.get(alerts[0]["detail"].split()[-1])
        page.shows("#abuse-view", "Many installs under one key", "no route acts on it", "Pixel 7", "2001:db8:", "fake-")
        click("Preview a block")
        page.shows("#story", "would be refused", "0 with no signal", "step_up")
        assert blocks() == []
        click("Block")
        page.shows("#abuse-view", "blocked", "Lift")
        [block] = blocks()
        assert block["kind"] == "attestation_key" and block["since"]
        click("Undo")
        page.shows("#story", "The block is lifted")
        assert blocks() == [] and len(clicks) < 10

        # The same from a search, and lifted from the list.
        page.open(admin, f"support?q={block['value']}")
        click("Preview a block")
        page.shows("#story", "It spares nobody")
        click("Block")
        page.shows("#story", "Blocked.")
        page.open(admin, f"abuse?block={block['value']}")
        page.shows("#story", "This replaces the block by")
        click("Block")
        page.shows("#story", "Blocked.")
        assert "Undo" not in page.text("#story")
        page.open(admin, "abuse?blocks=all")
        click("Lift")
        page.shows("#story", "pass again")
        click("Lift")
        page.shows("#abuse-view", "0 in force")

        page.open(support, "impact")
        click("2 open findings")
        page.shows("#abuse-view", MARKUP, "too little history")
        click("Reported by your API")
        page.shows("#abuse-view", f"label: {MARKUP}")
        assert page.text(".common").count(MARKUP) == 2
        click("Open the install, to revoke it")
        page.shows("#story", "Reported by your API", "enrolled from", MARKUP)
        assert browser.title == "attestgate" and not browser.find_elements(By.TAG_NAME, "img")
        page.open(support, f"abuse?finding={alerts[0]['finding']}")
        page.shows("#abuse-view", "An admin can block it")
        click("Dismiss as honest")
        click("Dismiss")
        page.shows("#abuse-view", "1 open finding")
        assert browser.get_log("browser") == []

        policy.write_text(policy.read_text() + "signals: false\n")
        gateway.signal(signal.SIGHUP)
        wait_for("the reload", lambda: '"reloaded"' in gateway.output)
        page.open(support, "abuse")
        page.shows("#abuse-view", "Signals are off")
        assert "finding" not in page.text("header")
        gateway.kill()
        browser.execute_script("location.hash = '#/abuse?signal=reported'")
        page.shows("#abuse-view", "Findings cannot be read")
