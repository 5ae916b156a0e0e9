"""What docs/deployment.md says of a phone that moves between regions, each with a store of its own."""

import pytest

from harness.processes import BINARY, run

ORIGIN = "https://api.example.com"


@pytest.mark.parametrize("shares_keys, refusal", [(True, "token_expired"), (False, "token_invalid")])
def test_a_phone_that_moves_enrols_again_and_replays_nothing(stack, shares_keys, refusal):
    api, key = stack.sample_api(), stack.path / "west.pem"
    run(BINARY, "keygen", key)
    east, west = (
        stack.gateway(api, store=f"redis://127.0.0.1:{stack.redis().port}", public_url=ORIGIN, session={"keys": [keys]})
        for keys in ["session.pem", "session.pem" if shares_keys else str(key)]
    )
    phone = stack.phone(east.port, ORIGIN)
    request = phone.sign("GET", "/a")
    assert (request.send(east.port).outcome, request.send(west.port).outcome) == ("200", refusal)
    assert phone.obtain_token(west.port).outcome == "install_unknown"
    begun = phone.token_request(phone.challenge(east.port, "enroll").json["challenge"], stack.credential)
    assert begun.send(west.port).outcome == "challenge_invalid"
    assert stack.phone(west.port, ORIGIN).sign("GET", "/a").send(west.port).status == 200
