"""Which install a launch finds, and what it is called."""

import pytest
from client_rig import ENROLL, digest

from harness.processes import wait_for


def install_id(app):
    return app.do("install_id").get("install")


def test_the_installs_id_needs_no_network(phone):
    app = phone.launch(user="ann")
    assert [install_id(app), phone.round_trips, phone.count("key")] == [None, 0, 0]
    install = app.call(seeing="install")
    phone.wait(700)
    assert [install_id(app), install_id(phone.launch(user="ann")), phone.round_trips] == [install, install, 2]
    app.do("user", user="bo")
    assert install_id(app) is None
    app.do("user", user="ann")
    assert install_id(app) == install
    app.do("reset")
    assert install_id(app) is None


@pytest.mark.native
@pytest.mark.parametrize("kind", ["usual", "unsupported"])
def test_a_key_has_no_id_until_it_has_enrolled(phone, gateway, kind):
    gateway.start(unattested=True, routes=[{"path": "/**", "tier": "unproven"}])
    phone.ask("device", kind=kind)
    phone.fail(ENROLL, "offline")
    app = phone.launch()
    assert [app.call(), install_id(app)] == ["offline", None]
    phone.heal()
    phone.wait(30)
    assert app.call(seeing="install") == install_id(phone.launch())


@pytest.mark.native
def test_a_launch_goes_on_as_the_last_user(phone):
    app = phone.launch()
    nobody = app.call(seeing="install")
    app.do("user", user="ann")
    ann = app.call(seeing="install")
    assert phone.launch().call(seeing="install") == ann != nobody
    # Signing out is the first thing that this launch does.
    phone.launch().do("user")
    wait_for("the sign-out", lambda: install_id(phone.launch()) == nobody)
    bo = phone.launch(user="bo").call(seeing="install")
    assert [phone.launch().call(seeing="install"), phone.count("key")] == [bo, 3]


@pytest.mark.native
def test_the_last_users_name_is_not_stored(phone):
    install = phone.launch(user="ann@example.com").call(seeing="install")
    assert install_id(phone.launch()) == install
    stored = str(phone.ask("stored"))
    assert "127.0.0.1" in stored or "user-" in stored
    assert "ann@" not in stored


def test_kotlin_a_reset_straight_after_a_launch_is_the_last_users(phone):
    bo, _ = (phone.launch(user=user).call(seeing="install") for user in ("bo", "ann"))
    phone.fail("read", "stall")
    app = phone.launch()
    app.do("reset")
    app.do("user", user="bo")
    phone.heal()
    assert [app.call(seeing="install"), install_id(phone.launch(user="ann"))] == [bo, None]


def test_kotlin_another_process_follows_the_user_at_its_renewal(phone):
    app, service = phone.launch(), phone.launch()
    assert app.call(seeing="install") == service.call(seeing="install")
    app.do("user", user="ann")
    ann = app.call(seeing="install")
    phone.wait(700)
    assert service.call(seeing="install") == ann


@pytest.mark.native
def test_each_spelling_of_the_url_gives_the_same_install(phone, gateway):
    install = phone.launch().call(seeing="install")
    assert {install_id(phone.launch(gateway=url)) for url in (gateway.url + "/", gateway.url.upper())} == {install}


@pytest.mark.parametrize("released", ["/base", "/base/"])
def test_kotlin_an_install_of_677123a_under_a_path_opens_by_each_spelling(phone, gateway, released):
    install = phone.launch().call(seeing="install")
    phone.ask("store", name="key-" + digest(f"{gateway.url}{released} false ".encode()), value=phone.log("keys")[0])
    found = [install_id(phone.launch(gateway=gateway.url + path)) for path in ("/base", "/base/", "/other")]
    assert found == [install, install, None]
