"""The shop's own tests, against API_URL. They know nothing of attestgate."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

API = os.environ["API_URL"]


@pytest.fixture
def ann():
    with requests.Session() as session:
        reply = session.post(API + "/login", json={"password": "open sesame"})
        session.headers["Authorization"] = "Bearer " + reply.json()["token"]
        yield session


def test_a_wrong_password_is_refused():
    assert requests.post(API + "/login", json={"password": "x"}).status_code == 401


def test_a_login_sets_cookies(ann):
    assert sorted(ann.get(API + "/me").json()["headers"]["cookie"].split("; ")) == ["session=1", "theme=dark"]


def test_only_a_user_pays(ann):
    assert ann.post(API + "/payments", json={"cents": 5}).status_code == 200
    assert requests.post(API + "/payments", json={"cents": 5}).status_code == 401


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT", "DELETE"])
def test_no_body(ann, method):
    assert ann.request(method, API + "/items?q=caf%C3%A9+x").status_code == 200


@pytest.mark.parametrize("path, size", [("/avatar", 300_000), ("/uploads/a", 100), ("/uploads/a", 3_000_000)])
def test_an_upload_arrives_whole(ann, path, size):
    data = os.urandom(size)
    for body in [data, iter([data[:50], data[50:]])]:
        assert ann.put(API + path, data=body).json()["sha256"] == hashlib.sha256(data).hexdigest()


def test_a_form_with_a_file(ann):
    photo = os.urandom(5000)
    assert photo in ann.post(API + "/echo", files={"photo": photo}).content


def test_a_redirect_is_followed_with_its_body(ann):
    seen = ann.post(API + "/old", data=b"x").json()
    assert (seen["path"], seen["sha256"]) == ("/new?a=1", hashlib.sha256(b"x").hexdigest())


def test_other_sites_stay_as_they_are(ann):
    reply = ann.get(API + "/away", allow_redirects=False)
    assert (reply.headers["Location"], reply.links["next"]["url"]) == ("https://example.com/", API + "/2")


def test_events_arrive_one_by_one(ann):
    lines = ann.get(API + "/events", stream=True).iter_lines()
    assert next(lines) == b"first"
    requests.get(API + "/read")
    assert list(lines) == [b"second"]


def test_many_at_once():
    def pay(number):
        return requests.post(API + "/payments", json=number, headers={"Authorization": "Bearer ann"}).status_code

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(pay, range(32))) == {200}
