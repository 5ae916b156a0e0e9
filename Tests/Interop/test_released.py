"""What each release stored, and what its manual showed, still works with this binary. scripts/pin-release pins both."""

import base64
import hashlib
import hmac
import json
import re
import shutil
import time
from datetime import UTC, datetime

import jwt
import pytest

from harness.phone import Request, SealingPhone, digest
from harness.processes import BINARY, free_port, run, wait_for
from harness.released import commits, manual, scenario
from harness.released.scenario import admin
from harness.released.stores import FAR_EXPIRY, RedisCopy, SQLiteCopy
from harness.released.values import export_losses, losses, lost_values, story_losses
from harness.signing_app import SigningApp


def upgraded(policy):
    """The text of a pinned policy, after the steps that CHANGELOG.md tells its owner to take.

    A change that breaks a documented use on purpose adds its step here, such as `policy = policy.replace(OLD, NEW)`.
    """
    for guessable in (b"password", b"foo", b"test"):
        policy = policy.replace(hashlib.sha256(guessable).hexdigest(), hashlib.sha512(guessable).hexdigest()[:64])
    if "pkcs11:" in policy and "upstream_keys" not in policy:
        policy = re.sub(r"(?m)^( +)keys:", r"\1upstream_keys: [upstream.pem]\n\g<0>", policy, count=1)
    if "    web:" in policy:
        policy = policy.replace("    observe: {android:", "    web: any\n    observe: {android:")
        policy = policy.replace("routes: [{path: /**}]", "routes: [{path: /**, tier: low}]")
    return policy


RELEASES = [commits.FIXTURES / commit for commit in commits.pinned()]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# The first release had no bans, exceptions, marks, figures, audit log, seals, callers or browsers.
each_later_release = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
each_kind = pytest.mark.parametrize("kind", ["sqlite", "redis"])
# As docs/console.md names them.
AUDITED = ["time", "actor", "action", "target", "reason"]
COUNTED = """requests requests_refused clients clients_refused installs installs_refused installs_locked_out others
    others_refused""".split()


def each_pinned(name, pattern):
    files = [file for release in RELEASES for file in sorted(release.glob(pattern))]
    assert files, pattern
    return pytest.mark.parametrize(
        name, files, ids=lambda file: f"{file.relative_to(commits.FIXTURES).parts[0]}-{file.stem}"
    )


class Pinned:
    """A copy of a pinned store, for this binary to serve. A test that needs a date to be recent changes only that."""

    def __init__(self, stack, services, fixture):
        self.stack = stack
        self.expected = json.loads((fixture / "expected.json").read_text())
        self.installs = self.expected["installs"]
        self.exported = (fixture / "export.jsonl").read_text()
        self.store = (SQLiteCopy if fixture.name == "sqlite" else RedisCopy)(stack, fixture)
        self.settings = scenario.settings(stack, services) | {"store": self.store.url}
        # It is down, so the only revocation list is the saved one.
        self.settings["vendors"]["google"]["status_url"] = services.url + "/status"

    def serve(self):
        gateway = self.stack.gateway(self.stack.sample_api(), **self.settings)
        scenario.accept_origin(gateway)
        return gateway

    def phone(self, name):
        phone = scenario.phone(name)
        phone.install_id = self.installs[name]
        return phone


@pytest.fixture
def services():
    with scenario.Services() as started:
        yield started


@pytest.fixture
def pinned(stack, services, release, kind):
    return Pinned(stack, services, release / kind)


@each_release
@each_kind
def test_a_released_store_opens_whole(stack, pinned):
    # Before a gateway tries the pending mark again.
    policy = stack.policy(9, free_port(), **pinned.settings)
    assert export_losses(pinned.exported, scenario.export(BINARY, policy)) == []
    gateway = pinned.serve()
    for install, story in pinned.expected["stories"].items():
        assert story_losses(story, scenario.story(gateway, install)) == []
    # A chain on the saved revocation list proves nothing any more.
    assert "key" not in scenario.story(gateway, pinned.installs["revoked_chain"])["facts"]


@each_release
@each_kind
def test_what_a_release_stored_decides_real_requests(stack, pinned):
    gateway = pinned.serve()
    port = gateway.port
    phone = pinned.phone("debug")
    assert phone.obtain_token(port).outcome == "200"
    assert phone.sign("POST", "/items", b"pay").send(port).json["headers"]["x-attest-install"] == phone.install_id
    assert pinned.phone("revoked").obtain_token(port).outcome == "install_revoked"
    assert pinned.phone("deleted").obtain_token(port).outcome == "install_unknown"

    app = SigningApp("signing")
    outcomes = [app.sign(counter).send(port).outcome for counter in (5, 3, 4, 6)]
    assert outcomes == ["counter_stale", "counter_stale", "200", "200"]

    # No grant lasts over 30 days, or past a restart of Redis.
    name = "v:grant:" + digest(base64.urlsafe_b64decode(pinned.expected["grant"] + "="))
    times = {"issued": int(time.time() * 1000), "expires": int(time.time() * 1000) + 600_000}
    pinned.store.put(name, json.dumps(json.loads(pinned.store.value(name)) | times).encode())
    upload = Request("POST", "/uploads/a", {"X-Attest-Grant": pinned.expected["grant"]}, b"upload")
    assert [upload.send(port).outcome for _ in range(2)] == ["200", "grant_invalid"]

    # Without the saved revocation list, no Android chain could be judged.
    assert scenario.simulated_phone(stack, gateway, "android")


@each_later_release
@each_kind
def test_bans_exceptions_and_step_ups_hold(stack, pinned):
    pinned.store.substitute("i:" + pinned.installs["excepted"], r'(?<="standard",")\d{13}', str(FAR_EXPIRY))
    pinned.store.substitute("i:" + pinned.installs["web"], r'(?<="x":)\d{13}', str(FAR_EXPIRY))
    gateway = pinned.serve()
    port = gateway.port
    phones = {name: pinned.phone(name) for name in ("banned", "unbanned", "unrevoked", "excepted")}
    assert [phone.obtain_token(port).outcome for phone in phones.values()] == ["user_banned", "200", "200", "200"]
    assert phones["excepted"].sign("GET", "/standard/a").send(port).json["headers"]["x-attest-tier"] == "standard"
    assert phones["unbanned"].sign("GET", "/standard/a").send(port).outcome == "tier_insufficient"
    assert lost_values(FAR_EXPIRY, scenario.story(gateway, pinned.installs["excepted"])) == []

    browser = pinned.phone("web")
    assert scenario.obtain_web_token(stack, gateway, browser).outcome == "200"
    assert browser.sign("GET", "/standard/a").send(port).json["headers"]["x-attest-step-up-user"] == "user-web"


@each_later_release
@each_kind
def test_a_pending_mark_is_written_and_a_written_one_can_be_lifted(pinned, services):
    def posted():
        return [(body["device_token"], body["bit0"]) for body in services.posted]

    services.take_marks()
    gateway = pinned.serve()
    wait_for("the mark", lambda: scenario.story(gateway, pinned.installs["marking"])["device_mark"] == "marked")
    admin(gateway, f"/api/installs/{pinned.installs['marked']}/unrevoke", "POST")
    wait_for("its lifting", lambda: scenario.story(gateway, pinned.installs["marked"])["device_mark"] == "lifted")
    assert posted() == [(scenario.device_token("marking"), True), (scenario.device_token("marked"), False)]


@each_later_release
@each_kind
def test_the_audit_log_and_the_figures_show(pinned):
    now = int(time.time())
    for period, minutes in [("hour", 60), ("day", 1440)]:
        [name] = pinned.store.names(f"l:figures:{period}:")
        pinned.store.rename_list(name, f"l:figures:{period}:{now // 60 // minutes * minutes}")
    gateway = pinned.serve()

    entries = [{name: entry[name] for name in AUDITED} for entry in pinned.expected["audit"]]
    assert losses(entries, admin(gateway, "/api/audit")["entries"]) == []

    for hours in (24, 72):
        routes = admin(gateway, f"/api/impact?hours={hours}")["routes"]
        for old, new in zip(pinned.expected["impact"], routes, strict=True):
            assert losses({name: old[name] for name in COUNTED}, new) == []
            for name in ("reasons", "platforms", "versions", "tiers", "callers"):
                assert lost_values([row | {"cure": None} for row in old[name]], new[name]) == []
            assert bool(new["trend"]) == bool(old["trend"])


@each_later_release
@each_kind
def test_refusals_are_found_but_not_those_of_an_erased_user(pinned):
    pinned.store.substitute(
        "l:refusals", r'(?<="time":")\d{4}-\d\d-\d\d', f"{datetime.fromtimestamp(time.time() - 86400, UTC):%F}"
    )
    pinned.store.substitute("l:erasures", r'(?<="until":)\d{13}', str(FAR_EXPIRY))
    gateway = pinned.serve()
    for refusal in pinned.expected["refusals"]:
        found = admin(gateway, "/api/refusals?q=" + refusal["request_id"])
        assert lost_values(refusal | {"time": None}, found) == []

    for user in (scenario.ERASED_USER, "user-kept"):
        assert Request("GET", "/users/" + user).send(gateway.port).outcome == "credentials_missing"
    wait_for("the refusal", lambda: "/users/user-kept" in json.dumps(admin(gateway, "/api/refusals")))
    assert scenario.ERASED_USER not in json.dumps(admin(gateway, "/api/refusals"))


@each_later_release
@each_kind
def test_a_stored_seal_secret_gives_the_same_keys(pinned):
    """A secret is named by its epoch and hour, and opening a copy starts an epoch."""
    secret = pinned.store.value(pinned.store.names("v:seal:")[0])
    sealing = pinned.settings["session"] | {"seal_secret": "a secret from the policy"}
    pinned.settings["session"] = {"keys": sealing["keys"]}
    gateway = pinned.serve()
    phone = SealingPhone(scenario.ORIGIN)
    scenario.expect(phone.obtain_token(gateway.port, scenario.CREDENTIAL))
    epoch, hour = jwt.decode(phone.token, options={"verify_signature": False})["epoch"], int(time.time()) // 3600
    for number in (hour, hour + 1):
        pinned.store.put(f"v:seal:{epoch}:{number}", secret)
    scenario.change_policy(gateway, session=sealing)

    scenario.expect(phone.obtain_token(gateway.port))
    mixed = hmac.digest(secret, sealing["seal_secret"].encode(), "sha256")
    assert phone.seal_key == hmac.digest(mixed, b"key " + digest(phone.token.encode()).encode(), "sha256")
    assert phone.seal("/items").send(gateway.port).outcome == "200"


@each_later_release
@each_kind
def test_a_callers_saved_keys_and_the_spent_budgets_count(pinned, services):
    # The keys are named by their URL, whose port differs, and a budget by its vendor's day.
    [keys] = pinned.store.names("v:jwks:")
    url = hashlib.sha256(f"{services.url}/jwks".encode()).digest()[:16]
    pinned.store.put("v:jwks:" + base64.urlsafe_b64encode(url).decode().rstrip("="), pinned.store.value(keys))
    spent = {}
    for name in pinned.store.names("v:"):
        if found := re.fullmatch(r"v:([\w-]+):shop:\d+:all", name):
            spent[found[1]] = pinned.store.value(name)
            for ahead in range(3):
                pinned.store.put(f"v:{found[1]}:shop:{int(time.time()) // 86400 + ahead}:all", spent[found[1]])
    gateway = pinned.serve()
    wait_for("the saved keys", lambda: scenario.partner_call().send(gateway.port).status == 200)
    metrics = Request("GET", "/metrics").send(gateway.admin).body
    assert b'attestgate_decodes_spent{app="shop"} %b\n' % spent["decodes"] in metrics
    assert b'attestgate_turnstile_checks_spent{app="shop"} %b\n' % spent["turnstile-checks"] in metrics


@each_release
@each_kind
def test_a_released_export_imports(stack, services, release, kind):
    store = f"redis://127.0.0.1:{stack.redis().port}" if kind == "redis" else "sqlite:new.db"
    policy = stack.policy(9, free_port(), store=store, **scenario.settings(stack, services))
    export = release / "sqlite/export.jsonl"
    run(BINARY, "installs", "import", export, "--policy", policy)
    # An import starts a pending mark's attempts afresh.
    released = re.sub(r'"failures":\d+', '"failures":0', export.read_text())
    assert export_losses(released, scenario.export(BINARY, policy)) == []


@each_release
@each_kind
def test_a_fixture_holds_one_of_everything(release, kind):
    rows = [json.loads(line) for line in (release / kind / "export.jsonl").read_text().splitlines()]
    installs = [row for row in rows if "install" in row]
    assert {row["install"]["p"] for row in installs} >= {"apple", "android", "debug"}
    for member in ("counter", "counter_faults", "revoked_at", "receipt"):
        assert any(row.get(member) for row in installs), member
    assert {member for row in installs for member in row["install"]} >= set("apetrjkiscfux")
    assert any(row["history"]["installs"] and row["history"]["unavailable"] for row in rows if "history" in row)
    expected = json.loads((release / kind / "expected.json").read_text())
    assert {story.get("chain_revoked") for story in expected["stories"].values()} == {True, False, None}
    if release == RELEASES[0]:
        return
    assert {row["device"]["mark"] for row in rows if "device" in row} == {"marking", "marked"}
    actions = {entry["action"] for entry in expected["audit"]}
    assert actions == {"revoked", "unrevoked", "allowed", "deleted", "banned", "unbanned", "imported"}
    assert {refusal["code"] for refusal in expected["refusals"]} >= {"tier_insufficient", "credentials_missing"}
    for name in [*COUNTED, "reasons", "platforms", "versions", "tiers", "callers"]:
        assert any(route[name] for route in expected["impact"]), name


@each_pinned("policy", "policies/*.yaml")
def test_a_released_policy_loads(stack, services, policy):
    """`check` reads the files that a policy names, and connects to nothing."""
    directory = stack.simulation
    certificate, key = stack.certificate("any")
    stand_ins = {
        certificate: ["ca.pem", "cert.pem", "client.pem", "a.pem", "b.pem", "c.pem", "partners.pem"],
        key: ["key.pem", "client.key", "current.pem", "upstream.pem"],
        directory / "session.pem": ["previous.pem"],
    }
    for source, names in stand_ins.items():
        for name in names:
            shutil.copy(source, directory / name)
    manual.write_named_files(directory)
    (directory / "admin-token").write_text("a token from a mounted secret\n")
    text = upgraded(policy.read_text()).replace("/run/secrets/attestgate/", "")
    android = scenario.settings(stack, services)["apps"]["shop"]["android"]
    environment = dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), "a value from the environment") | {
        "LISTEN": "127.0.0.1:8080",
        "ADMIN": "127.0.0.1:9901",
        "STORE": "redis://127.0.0.1:6379",
        "API": "http://127.0.0.1:9000",
        "VENDORS": "http://127.0.0.1:9100",
        "KEYS": str(directory),
        "PLAY_DECRYPTION_KEY": android["decryption_key"],
        "PLAY_VERIFICATION_KEY": android["verification_key"],
    }
    run(BINARY, "check", "--policy", stack.write("simulation/released.yaml", text), env=environment)


@each_pinned("cases", "policies/tests/*.yaml")
def test_a_released_policy_decides_its_cases_as_before(workspace, cases):
    policy = workspace.write("policy.yaml", upgraded((cases.parent.parent / cases.name).read_text()))
    run(BINARY, "test", cases, "--policy", policy)


@each_pinned("example", "examples/*.yaml")
def test_an_example_of_a_released_manual_loads(workspace, example):
    manual.write_named_files(workspace.path)
    run(BINARY, "check", "--no-secrets", "--policy", workspace.write("policy.yaml", upgraded(example.read_text())))


@each_pinned("listed", "commands.txt")
def test_the_commands_and_flags_of_a_released_manual_remain(listed):
    for line in listed.read_text().splitlines():
        command, *flags = re.split(" (?=--)", line)
        assert set(flags) <= manual.flags(BINARY, command), command


def test_only_a_new_member_is_no_loss():
    released = {"a": [{"b": 1}], "c": None}
    assert losses(released, {"a": [{"b": 1, "new": 2}], "c": None, "new": 3}) == []
    for changed in [{"a": [{"b": 1}]}, {"a": [], "c": None}, {"a": [{"b": "1"}], "c": None}, {"a": [{}], "c": None}]:
        assert len(losses(released, changed)) == 1


def test_a_value_may_move_but_not_go():
    released = {"a": [7, 7], "b": "1970-01-01T00:00:01.500Z"}
    assert lost_values(released, {"c": {"d": 7, "e": 1500}, "f": 7}) == []
    assert lost_values(released, {"a": [7], "b": 1501}) == ["1500", "7"]
    assert export_losses('{"id": "a", "n": 1}', '{"id": "a", "n": 2}\n{"id": "b", "n": 1}') != []
