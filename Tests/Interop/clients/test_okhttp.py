"""What OkHttp, the recipes and the sample do around the Kotlin client."""

import signal

import h2.config
import h2.connection
import h2.errors
import h2.events
import pytest

from harness.processes import wait_for


@pytest.mark.parametrize("http2", [None, True])
def test_kotlin_a_payment_straight_after_a_deploy_arrives_once(phone, gateway, api, http2):
    gateway.start(drain={"delay": "0s"})
    app = phone.launch(http2=http2)
    assert app.many(8) == {"signed"}
    process = gateway.real.process
    process.signal(signal.SIGTERM)
    process.child.wait(20)
    process.start()
    assert [app.call("/attested/pay", "POST", attested=True), len(api.at("/attested/pay"))] == ["attested", 1]


@pytest.mark.parametrize(
    ("error", "outcome", "sendings"), [("REFUSED_STREAM", "204", 2), ("INTERNAL_ERROR", "possibly_carried_out", 1)]
)
def test_kotlin_a_reset_post_is_sent_again_only_if_it_was_refused(phone, raw_server, error, outcome, sendings):
    seen = []

    def serve(stream):
        server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        server.initiate_connection()
        while data := stream.read1():
            for event in server.receive_data(data):
                if isinstance(event, h2.events.StreamEnded):
                    seen.append(event)
                    if len(seen) == 2:
                        server.reset_stream(event.stream_id, h2.errors.ErrorCodes[error])
                    else:
                        server.send_headers(event.stream_id, [(":status", "204")], end_stream=True)
            stream.write(server.data_to_send())
            stream.flush()

    url = f"http://127.0.0.1:{raw_server(serve)}"
    app = phone.launch(gateway=url, http2=True, enabled=False)
    assert [app.call(url), app.call(url, "POST"), len(seen) - 1] == ["204", outcome, sendings]


def test_kotlin_a_login_that_is_set_after_signing_costs_one_refusal(phone, api):
    app = phone.launch(network_authorization="Bearer last")
    assert [app.call("/pay", "POST"), app.call(), app.call("/attested/a", attested=True)] == [
        "signed",
        "signed",
        "attested",
    ]
    assert [each.headers["authorization"] for each in api.arrivals] == ["Bearer last"] * 3
    assert phone.count("/pay", "/a%20b", "/attested/a") == 4


def test_kotlin_websocket_recipe(phone, gateway):
    app = phone.launch(late_authorization="Bearer late")
    assert app.call() == "signed"
    gateway.restart()
    assert app.call("/socket", via="websocket") == "signed"


@pytest.mark.parametrize("via", [None, "websocket"])
def test_kotlin_an_authenticators_login_is_signed(phone, api, via):
    api.answers["/socket"] = (401, {})
    phone.launch(authenticator="Bearer fresh").result("/socket", via=via)
    seen = [(each.headers["authorization"], each.headers["x-attest-proof"]) for each in api.arrivals]
    assert seen == [("Bearer user", "signed"), ("Bearer fresh", "signed")]


def test_kotlin_grpc_recipe(phone, gateway, api):
    api.answers["/Say/Hello"] = api.answers["/dpop/Say"] = (200, {"Content-Type": "application/grpc"})
    app = phone.launch()
    assert app.call() == "signed"
    gateway.restart()
    assert app.call("/Say/Hello", via="grpc") == "refused token_expired"
    # The API is no gRPC server, so only what reaches it counts.
    for path, how in (("/Say/Hello", None), ("/Say/Hello", "credentials"), ("/dpop/Say", "gzip")):
        app.result(path, via="grpc", grpc=how)
    seen = [(each.headers["x-attest-proof"], each.headers["authorization"]) for each in api.arrivals[1:]]
    assert seen == [("signed", "Bearer user"), ("signed", "Bearer user"), ("dpop", "Bearer user")]
    assert api.arrivals[1].body[5:] == b"hello"


def test_kotlin_the_samples_checks_pass_and_fail_as_they_should(phone, gateway, api):
    def passes(app, *numbers):
        outcomes = [app.result("/open/a", via="sample", check=number)["outcome"] for number in numbers]
        return [outcome.startswith("Passed") for outcome in outcomes]

    app = phone.launch()
    assert passes(app, 2, 1, 2, 3, 4, 5, 6, 7, 8) == [False, True, True, False, True, True, False, True, False]
    assert passes(phone.launch(), 3, 7) == [True, False]
    gateway.installs("delete", api.arrivals[0].headers["x-attest-install"])
    wait_for("the deletion", lambda: passes(app, 6) == [True])
    phone.fail("evidence", "crash")
    assert passes(app, 4) == [False]
    phone.fail("/open/a", "offline")
    assert passes(app, 1, 8) == [False, True]
