"""An operator who revokes, bans, lifts and deletes throughout the faults, and what must be left of that."""

import http.client
import json
import random
import time
from collections import Counter
from dataclasses import dataclass

from .phone import Phone, Request
from .stack import Gateway

# Each story's requests, in order. After each, a renewal must give that outcome, or that tier.
STORIES = [
    [("POST", "/api/installs/{install}/revoke", "install_revoked")],
    [("POST", "/api/users/{user}/ban", "user_banned")],
    [
        ("POST", "/api/installs/{install}/revoke", "install_revoked"),
        ("POST", "/api/installs/{install}/unrevoke", "debug"),
    ],
    [("POST", "/api/users/{user}/ban", "user_banned"), ("POST", "/api/users/{user}/unban", "debug")],
    [("DELETE", "/api/installs/{install}", "install_unknown")],
    [("POST", "/api/installs/{install}/allow", "strong")],
]


@dataclass
class Subject:
    phone: Phone
    user: str
    # What its last request must have brought about. None if that was not acknowledged, and so may have gone either way.
    expected: str | None = None


class Operator:
    def __init__(self, gateways: list[Gateway], origin: str, credential: str) -> None:
        self.gateways, self.origin, self.credential = gateways, origin, credential
        self.waiting: list[Subject] = []
        self.done: list[Subject] = []
        self.answers: Counter[int] = Counter()
        self.is_running = True

    def prepare(self, count: int) -> None:
        """Enrols phones and signs them in, while nothing fails. A fault may lose those that it meets."""
        # Counted once, since on a busy machine they are taken as fast as they are made.
        for _ in range(count - len(self.waiting)):
            subject, port = Subject(Phone(self.origin), f"subject-{random.getrandbits(64)}"), self.gateways[0].port
            if subject.phone.obtain_token(port, self.credential).status != 200:
                return
            login = subject.phone.sign("POST", f"/login/{subject.user}", b"in")
            login.headers["X-User"] = subject.user
            if login.send(port).status != 200:
                return
            self.waiting.append(subject)

    def send(self, method: str, path: str) -> bool:
        body = json.dumps({"tier": "strong", "for": "1d"}).encode() if method == "POST" else b""
        request = Request(method, path, {"Content-Type": "application/json"}, body)
        try:
            status = request.send(random.choice(self.gateways).admin, timeout=20).status
        except (OSError, http.client.HTTPException):
            status = 0
        self.answers[status] += 1
        return status == 200

    def is_stored(self, subject: Subject) -> bool:
        """A failover may lose an enrolment or a sign-in. An acknowledged change to the install settles both."""
        path = f"/api/installs/{subject.phone.install_id}"
        if not self.send("POST", path + "/unrevoke"):
            return False
        try:
            return subject.user.encode() in Request("GET", path).send(self.gateways[0].admin).body
        except (OSError, http.client.HTTPException):
            return False

    def act(self) -> None:
        while self.is_running:
            time.sleep(0.3)
            try:
                subject = self.waiting.pop(0)
            except IndexError:
                continue
            story = random.choice(STORIES)
            # A user is banned whether or not the store has their install.
            if "{user}" in story[0][1] and not self.is_stored(subject):
                continue
            for method, path, outcome in story:
                is_acknowledged = self.send(method, path.format(install=subject.phone.install_id, user=subject.user))
                subject.expected = outcome if is_acknowledged else None
                if not is_acknowledged:
                    break
            self.done.append(subject)

    def check(self, port: int) -> list[str]:
        """For a gateway that has just started, and so remembers nothing."""
        problems = []
        acknowledged = [subject for subject in self.done if subject.expected]
        for subject in acknowledged:
            reply = subject.phone.obtain_token(port)
            if (found := reply.json["tier"] if reply.status == 200 else reply.outcome) != subject.expected:
                problems.append(f"an acknowledged change was lost: expected {subject.expected}, saw {found}")
        print(f"the operator's answers: {dict(self.answers)}; {len(acknowledged)} checked, {len(problems)} lost")
        return problems + ([] if len(acknowledged) >= 5 else ["too few changes were acknowledged to show anything"])
