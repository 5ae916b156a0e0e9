"""What an operator types and clicks to learn who is refused, and why."""

import json
import os
import subprocess

import pytest
from selenium.webdriver.common.by import By
from test_console import MARKUP, Page, command, sign_in

from harness.browser import chromium
from harness.phone import Request
from harness.processes import BINARY, wait_for

FLEET = [
    ("android", "Google", "Pixel 8", "16"),
    ("android", "Google", "Pixel 8", "15"),
    ("rooted", "Google", "Pixel 8", "16"),
    ("rooted", "OnePlus", "A6003", "11"),
    ("rooted", "OnePlus", "A6003", "11"),
    ("rooted", "Acme", MARKUP + "&#", "9"),
    ("apple", "Apple", "iPhone15,2", "18.2"),
]


def simulate(stack, gateway, *options):
    words = [BINARY, "simulate", "phone", stack.simulation, "--url", gateway.url, *options]
    return subprocess.run(words, capture_output=True, text=True, timeout=60)


def refused_models(stack, gateway):
    """Has each phone of the fleet call once, and counts the refusals by model."""
    counts = {}
    for device, maker, model, version in FLEET:
        options = ["--device", device, "--manufacturer", maker, "--model", model, "--os-version", version]
        status = simulate(stack, gateway, *options, "--path", "/orders").stdout[:3]
        assert status in ("200", "403")
        counts[f"{maker} {model}"] = counts.get(f"{maker} {model}", 0) + (status == "403")
    return counts


@pytest.mark.slow
def test_two_clicks_name_the_models_that_enforcing_then_refuses(stack):
    routes = [{"path": "/orders", "mode": "observe"}, {"path": "/**", "tier": "debug"}]
    gateway = stack.gateway(stack.sample_api(), routes=routes)
    assert set(refused_models(stack, gateway).values()) == {0}
    assert simulate(stack, gateway).returncode == 0
    Request("GET", "/orders", {"User-Agent": "okhttp/4.9.0"}).send(gateway.port)

    with chromium() as browser:
        browser.set_window_size(1200, 950)
        page = Page(browser, gateway.admin)
        page.open(gateway.admin.token)
        page.shows("#routes", "of 7 installs", "refuses nobody")
        browser.find_element(By.XPATH, "//*[@class='route'][.//b='/orders']//summary").click()
        page.shows("details[open]", "android 11", "shop", "android_app")
        rows = [line.split("\t") for line in page.text("details[open] .models tbody").splitlines() if line]
        predicted = {name: int(refused.split()[0]) for name, _, refused in rows}
        assert rows[0] == ["OnePlus A6003", "2", "2 (100%)"]
        if shots := os.environ.get("ATTESTGATE_SCREENSHOTS"):
            browser.save_screenshot(shots + "/impact.png")

        browser.find_element(By.PARTIAL_LINK_TEXT, "Acme").click()
        page.shows("#found", "tier_insufficient", MARKUP, "127.0.0.1", "uncertified")
        page.shows("#listed", MARKUP)
        assert "OnePlus" not in page.text("#support-view")
        if shots:
            browser.save_screenshot(shots + "/support.png")

        # Each of these is an address that a ticket can hold.
        page.click("#listed", "")
        page.shows("#story", "Why not a higher tier")
        page.open(gateway.admin.token, browser.current_url.split("#", 1)[1])
        page.shows("#story", "Why not a higher tier", MARKUP)
        page.open(gateway.admin.token, "/impact?route=/orders&hours=1")
        page.shows("#routes", "OnePlus A6003", "All routes")
        browser.find_element(By.PARTIAL_LINK_TEXT, "credentials_missing").click()
        page.shows("#found", "android_app")
        assert "tier_insufficient" not in page.text("#found")
        browser.find_element(By.ID, "query").send_keys("a b")
        assert browser.current_url.endswith("&q=a%20b")
        assert browser.title == "attestgate" and browser.get_log("browser") == []

    gateway.policy.write_text(gateway.policy.read_text().replace("mode: observe", "mode: enforce"))
    gateway.reload()
    assert refused_models(stack, gateway) == predicted and sum(predicted.values()) == 4


def test_the_commands_name_the_model_the_cause_and_the_cure(stack):
    rules = {"rules": [{"fields": ["mutation.pay"], "tier": "strong"}]}
    routes = [{"path": "/graphql", "tier": "low", "graphql": rules}, {"path": "/**", "tier": "debug"}]
    gateway = stack.gateway(stack.sample_api(), routes=routes)
    post = ["--device", "rooted", "--model", "A6003", "--method", "POST", "--body", '{"id": "not-listed"}']
    seen = json.loads(simulate(stack, gateway, *post, "--header", "Authorization: Bearer a").stdout[4:])["headers"]
    assert (seen["content-type"], seen["authorization"]) == ("application/json", "Bearer a")
    refusal = json.loads(simulate(stack, gateway, *post, "--path", "/graphql").stdout[4:])

    wait_for("the refusal", lambda: command(gateway, "search", refusal["request_id"]).returncode == 0, pause=0.2)
    wait_for("the figures", lambda: "A6003" in command(gateway, "impact").stdout, pause=0.2)
    for words in (["search", refusal["request_id"]], ["impact"]):
        text = command(gateway, *words).stdout
        assert "could not be read" in text and "`persisted` manifest" in text and "A6003" in text
    assert "android 16  1 of 1 refused" in text


def test_commands_about_users_say_all_that_is_known(stack):
    gateway = stack.gateway(stack.sample_api(), routes=[{"path": "/**", "tier": "debug", "mode": "observe"}])
    phone, other = stack.phone(gateway.port), stack.phone(gateway.port)
    sign_in(phone, gateway, "ann")
    Request("GET", "/a", {"X-Sample-User": "ann", "X-Attest-Unavailable": "no_play"}).send(gateway.port)
    assert "no_play" in command(gateway, "search", "ann").stdout

    mistyped = command(gateway, "users", "ban", "anm").stdout
    assert "Banned" not in mistyped and "anm is unknown" in mistyped
    assert "Banned ann" in command(gateway, "users", "ban", "ann").stdout
    assert "banned" in command(gateway, "installs", "list", "--user", "ann").stdout
    bans = json.loads(command(gateway, "users", "bans", "--json").stdout)["bans"]
    assert {ban.get("user") for ban in bans} == {"ann", None}
    assert len(Request("GET", "/api/bans").send(gateway.admin).json["bans"]) == 2

    command(gateway, "installs", "allow", other.install_id, "--tier", "low", "--for", "1d")
    listed = json.loads(command(gateway, "installs", "list", "--where", "state=excepted", "--json").stdout)
    assert (listed["id"], listed["exception_tier"], listed["facts"]["install_users"]) == (other.install_id, "low", 0)
    assert command(gateway, "installs", "list", "--where", "modle=a").returncode == 2
    assert phone.install_id in command(gateway, "installs", "delete", "--user", "ann").stdout


def test_a_command_needs_only_the_variables_that_bear_on_it(stack):
    gateway = stack.gateway(stack.sample_api())
    install = stack.phone(gateway.port).install_id
    unset = {
        "listen": "127.0.0.1:${PORT}",
        "upstreams": {"api": "${API}"},
        "session": {"keys": ["${KEY}"]},
        "admin": {"listen": "127.0.0.1:${ADMIN}", "token": "${file:absent}"},
        "store": f"sqlite:{gateway.port}.db",
    }
    gateway.policy = stack.policy(9, 1, **unset)
    for words in (["search", install], ["installs", "list"], ["audit"], ["impact"], ["replicas"], ["override"]):
        assert command(gateway, *words).returncode == 0, words
    assert "PORT is not set" in command(gateway, "impact", "--max-installs", "1%").stderr

    gateway.policy = stack.policy(9, 1, **unset, routes=[{"path": "/**", "mode": "${MODE}"}])
    assert install in command(gateway, "search", install).stdout
    assert "MODE is not set" in command(gateway, "impact").stderr
    gateway.policy = stack.policy(9, 1, **unset | {"store": "sqlite:${STORE}"})
    failed = command(gateway, "search", install)
    assert failed.returncode == 1 and "STORE is not set" in failed.stderr and "PORT" not in failed.stderr


@pytest.mark.parametrize("words", [["installs", "list"], ["installs", "export"], ["audit"]])
def test_a_reader_that_has_left_is_no_error_to_print(stack, words):
    gateway = stack.gateway(stack.sample_api())
    stack.phone(gateway.port)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        result = subprocess.run([BINARY, *words, "--policy", gateway.policy], stdout=pipe, stderr=subprocess.PIPE)
    assert b"Broken pipe" not in result.stderr and result.returncode in (0, 141)
