"""An Apple app, its later launches and its extensions use one install; and what its own URLSession adds is signed."""

import pytest
from client_rig import ENROLL, Api, digest


def install(app, path="/a"):
    return app.call(path, seeing="install")


def test_swift_an_extension_follows_the_apps_user(phone):
    app = phone.launch(user="ann")
    ann = install(app)
    extension = phone.launch(extension=True)
    assert [install(extension), extension.do("install_id")] == [ann, {"install": ann}]
    # It lives on while the app signs out.
    app.do("user")
    assert install(extension) == "needs_app"
    anonymous = install(app)
    phone.wait(30)
    assert [anonymous != ann, install(extension)] == [True, anonymous]
    # Its own choice is for itself alone.
    extension.do("user", user="ann")
    assert [install(extension), install(phone.launch()), phone.count("key")] == [ann, anonymous, 2]


def test_swift_a_relaunch_keeps_the_user_unless_it_names_one(phone):
    app = phone.launch()
    anonymous = install(app)
    app.do("user", user="ann")
    ann = install(app)
    assert [ann != anonymous, install(phone.launch())] == [True, ann]
    # A sign-out counts even as the first act of a launch that is switched off.
    phone.launch(enabled=False).do("user")
    assert [install(phone.launch(user=user)) for user in (None, "ann", None, "")] == [anonymous, ann, ann, anonymous]


def test_swift_a_user_who_could_not_be_stored_is_stored_later(phone):
    ann = install(phone.launch(user="ann"))
    app = phone.launch(user="")
    anonymous = install(app)
    phone.fail("write", "crash", times=1)
    app.do("user", user="ann")
    assert [anonymous != ann, install(app), install(phone.launch())] == [True, ann, ann]


def test_swift_locked_storage_is_not_taken_for_a_sign_out(phone):
    ann = install(phone.launch(user="ann"))
    phone.fail("read", "crash")
    app = phone.launch()
    assert [install(app), app.do("install_id")] == ["device", {}]
    phone.heal()
    phone.wait(30)
    assert install(app) == ann


def test_swift_every_spelling_of_the_url_is_one_install(phone, gateway):
    url = gateway.url
    first = install(phone.launch(gateway=url + "/"))
    for spelling in (url, url.upper(), url.replace("//", "//someone@")):
        for extension in (True, False):
            assert phone.launch(gateway=spelling, extension=extension).do("install_id") == {"install": first}
    assert [install(phone.launch()), phone.launch(gateway=url + "/staging").do("install_id")] == [first, {}]


@pytest.mark.parametrize(("then", "now"), [("", "/"), ("/", ""), ("/", "/")])
def test_swift_installs_of_677123a_open_under_any_spelling(phone, gateway, then, now):
    installs = {user: install(phone.launch(gateway=gateway.url + then, user=user)) for user in ("ann", "bo")}
    slots = tuple(digest(f"{gateway.url}{then} false {user}".encode()) for user in installs)
    for name in phone.ask("stored"):
        if not name.endswith(slots):
            phone.ask("store", name=name)
    assert install(phone.launch(gateway=gateway.url + now, user="ann", extension=True)) == installs["ann"]
    assert {user: install(phone.launch(gateway=gateway.url + now, user=user)) for user in installs} == installs


def test_swift_a_default_port_is_no_other_gateway(phone):
    slot = digest(b"https://api.test false ")
    phone.ask("store", name=f"install.{slot}", value='{"installID": "known"}')
    assert phone.launch(gateway="https://API.test:443/").do("install_id") == {"install": "known"}
    assert phone.launch(gateway="https://api.test:8443").do("install_id") == {}


def test_swift_an_extension_needs_no_debug_credential_of_its_own(phone, simulation):
    debug = install(phone.launch(debug_credential=simulation.credential), "/any/a")
    phone.wait(700)
    extension = phone.launch(extension=True)
    assert [install(extension, "/any/a"), extension.call("/any/a", seeing="tier")] == [debug, "debug"]


def test_swift_an_extension_states_the_apps_version(phone, gateway):
    gateway.start(app={"min_version": 120})
    assert phone.launch(version=130).call() == "signed"
    assert [phone.launch(extension=True, version=9).call(), phone.round_trips] == ["signed", 2]
    phone.wait(700)
    assert phone.launch(extension=True, version=9).call() == "signed"
    # After an update, before the app is opened.
    gateway.reload(app={"min_version": 131})
    assert [phone.launch(extension=True, version=version).call() for version in (9, 131)] == ["upgrade", "signed"]


def test_swift_an_install_without_evidence_has_an_id_once_it_is_enrolled(phone, gateway):
    gateway.start(unattested=True, routes=[{"path": "/**", "tier": "unproven"}])
    phone.ask("device", kind="unsupported")
    phone.fail(ENROLL, "502")
    app = phone.launch()
    assert [install(app), app.do("install_id")] == ["network", {}]
    phone.heal()
    assert {"install": install(phone.launch())} == phone.launch(extension=True).do("install_id")


def test_swift_the_sessions_authorization_follows_no_redirect_elsewhere(phone, api):
    app = phone.launch(session_authorization="Bearer session")
    with Api() as other, Api() as third:
        api.answers["/a"] = (302, {"Location": other.url + "/b"})
        other.answers["/b"] = (302, {"Location": "/c"})
        other.answers["/c"] = (302, {"Location": third.url + "/d"})
        assert app.result("/a", bare=True)["status"] == "200"
    logins = [each.headers.get("authorization", "") for each in api.arrivals + other.arrivals + third.arrivals]
    assert logins == ["Bearer session", "", "", ""]


def test_swift_an_authorization_that_the_session_adds_is_signed(phone, api):
    app = phone.launch(session_authorization="Bearer session")
    ways = [{}, {"body": "file"}, {"via": "core"}, {"via": "interceptors"}]
    assert [app.call("/a", "POST", bare=True, **way) for way in ways] == ["signed"] * 4
    assert [app.call("/attested/a", bare=True), app.call("/own")] == ["attested", "signed"]
    assert [arrival.headers["authorization"] for arrival in api.arrivals] == ["Bearer session"] * 5 + ["Bearer user"]
    assert list(app.result("/up", "PUT", via="grant")) == ["X-Attest-Grant"]
