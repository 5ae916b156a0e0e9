"""What each release stored and offered, as pinned by scripts/pin-release, still works with this binary."""

import base64
import json
import re
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from harness.phone import Request, digest
from harness.processes import BINARY, ROOT, free_port, run
from harness.released import commits, scenario, surface
from harness.released.scenario import losses
from harness.signing_app import SigningApp

RELEASES = [commits.FIXTURES / commit for commit in commits.pinned()]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
each_kind = pytest.mark.parametrize("kind", ["sqlite", "redis"])


class Opened:
    """This binary, serving a copy of a pinned store."""

    def __init__(self, stack, fixture):
        self.expected = json.loads((fixture / "expected.json").read_text())
        self.exported = scenario.parse_export((fixture / "export.jsonl").read_text())
        self.file = self.redis = None
        if fixture.name == "sqlite":
            self.file = shutil.copy(fixture / "store.sqlite", stack.path)
            store = f"sqlite:{self.file}"
        else:
            shutil.copy(fixture / "dump.rdb", stack.path)
            self.redis = stack.redis("--dir", stack.path).port
            store = f"redis://127.0.0.1:{self.redis}"
        settings = scenario.settings(stack)
        # Nothing listens there, so the only revocation list is the saved one.
        settings["vendors"]["google"]["status_url"] = f"http://127.0.0.1:{free_port()}/status"
        self.gateway = stack.gateway(stack.sample_api(), store=store, **settings)
        scenario.accept_origin(self.gateway)

    def phone(self, name):
        phone = scenario.phone(name)
        phone.install_id = self.expected["installs"][name]
        return phone

    def redate_grant(self):
        """No grant lasts over 30 days, or past a restart of Redis. Only its two times are changed."""
        name = "grant:" + digest(base64.urlsafe_b64decode(self.expected["grant"] + "="))
        now = int(time.time() * 1000)

        def redated(text):
            return json.dumps(json.loads(text) | {"issued": now, "expires": now + 600_000})

        if self.redis:
            cli = ["redis-cli", "-e", "-p", self.redis]
            run(*cli, "set", f"attestgate:v:{name}", redated(run(*cli, "get", f"attestgate:v:{name}")))
            return
        with closing(sqlite3.connect(self.file, isolation_level=None)) as database:
            [(key, value)] = database.execute("SELECT name, value FROM entries WHERE name GLOB ?", ["*" + name])
            database.execute("UPDATE entries SET value = ? WHERE name = ?", [redated(value).encode(), key])


@pytest.fixture
def opened(stack, release, kind):
    return Opened(stack, release / kind)


@each_release
@each_kind
def test_a_released_store_opens_whole(opened):
    assert losses(opened.exported, scenario.export(BINARY, opened.gateway.policy)) == []
    # Why a tier is missed is not stored. It is worded from the default tiers' conditions as they are now.
    for story in opened.expected["stories"].values():
        for missed in story["missed_tiers"]:
            del missed["why"]
    assert losses(opened.expected["stories"], scenario.stories(opened.gateway)) == []


@each_release
@each_kind
def test_what_a_release_stored_decides_real_requests(stack, opened):
    port = opened.gateway.port
    phone = opened.phone("debug")
    assert phone.obtain_token(port).outcome == "200"
    assert phone.sign("POST", "/items", b"pay").send(port).json["headers"]["x-attest-install"] == phone.install_id
    assert opened.phone("revoked").obtain_token(port).outcome == "install_revoked"
    assert opened.phone("deleted").obtain_token(port).outcome == "install_unknown"

    app = SigningApp("signing")
    outcomes = [app.sign(counter).send(port).outcome for counter in (5, 3, 4, 6)]
    assert outcomes == ["counter_stale", "counter_stale", "200", "200"]

    opened.redate_grant()
    upload = Request("POST", "/uploads/a", {"X-Attest-Grant": opened.expected["grant"]}, b"upload")
    assert [upload.send(port).outcome for _ in range(2)] == ["200", "grant_invalid"]

    # Without the saved revocation list, no Android chain could be judged.
    assert scenario.simulated_phone(stack, opened.gateway, "android")


@each_release
@each_kind
def test_a_released_export_imports(stack, release, kind):
    store = f"redis://127.0.0.1:{stack.redis().port}" if kind == "redis" else "sqlite:new.db"
    policy = stack.policy(9, free_port(), store=store, **scenario.settings(stack))
    export = release / "sqlite/export.jsonl"
    run(BINARY, "installs", "import", export, "--policy", policy)
    assert losses(scenario.parse_export(export.read_text()), scenario.export(BINARY, policy)) == []


@each_release
@each_kind
def test_a_fixture_holds_one_of_everything(release, kind):
    rows = scenario.parse_export((release / kind / "export.jsonl").read_text())
    installs = [row for row in rows if "install" in row]
    assert {row["install"]["p"] for row in installs} == {"apple", "android", "debug"}
    for member in ("counter", "counter_faults", "revoked_at", "receipt"):
        assert any(row.get(member) for row in installs), member
    assert {member for row in installs for member in row["install"]} >= set("apetrjkiscfux")
    assert any(row["history"]["installs"] and row["history"]["unavailable"] for row in rows if "history" in row)
    stories = json.loads((release / kind / "expected.json").read_text())["stories"].values()
    assert {story.get("chain_revoked") for story in stories} == {True, False, None}


@pytest.mark.parametrize(
    "policy",
    [policy for release in RELEASES for policy in sorted(release.glob("policies/*.yaml"))],
    ids=lambda path: f"{path.parents[1].name}-{path.stem}",
)
def test_a_released_policy_loads(stack, policy):
    """`check` reads the files that a policy names, and connects to nothing."""
    directory = stack.simulation
    certificate, key = stack.certificate("any")
    stand_ins = {
        certificate: ["ca.pem", "cert.pem", "client.pem", "a.pem", "b.pem", "c.pem"],
        key: ["key.pem", "client.key", "current.pem"],
        directory / "session.pem": ["previous.pem"],
    }
    for source, names in stand_ins.items():
        for name in names:
            shutil.copy(source, directory / name)
    text = policy.read_text().replace("/run/secrets/attestgate/", "")
    android = scenario.settings(stack)["apps"]["shop"]["android"]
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


@each_release
def test_nothing_that_a_release_offered_is_gone(release):
    released = set((release / "surface.txt").read_text().splitlines())
    assert sorted(released - surface.survey(BINARY, ROOT)) == []


def test_only_a_new_member_is_no_loss():
    released = {"a": [{"b": 1}], "c": None}
    assert losses(released, {"a": [{"b": 1, "new": 2}], "c": None, "new": 3}) == []
    for changed in [{"a": [{"b": 1}]}, {"a": [], "c": None}, {"a": [{"b": "1"}], "c": None}, {"a": [{}], "c": None}]:
        assert len(losses(released, changed)) == 1
