"""Phones that obey refusals and back off as the client libraries do, and what each of their requests felt."""

import http.client
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .phone import Phone, Reply, Request

# As in the libraries.
ATTEMPTS = 4
TIMEOUT = 30
PAUSE = 0.2


@dataclass
class Attempt:
    phone: Phone
    request: Request
    outcome: str
    seconds: float


@dataclass
class Call:
    """One request of an app, from its first attempt to its answer."""

    attempts: list[Attempt] = field(default_factory=list)
    # What the gateway answered instead of serving it or its renewal.
    refusals: list[str] = field(default_factory=list)
    seconds: float = 0

    @property
    def has_failed(self) -> bool:
        return self.attempts[-1].outcome != "200"


def back_off(failures: int, reply: Reply | None) -> None:
    asked = int(reply.headers.get("Retry-After", 0)) if reply else 0
    time.sleep(asked + 2**failures / 2 * random.uniform(0.5, 1))


class Fleet:
    def __init__(self, phones: list[Phone], ports: list[int]) -> None:
        self.phones, self.ports = phones, ports
        # A phone then sends on while an earlier request of its own waits.
        self.overlaps = False
        self.calls: list[Call] = []

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Each phone sends a signed POST, pauses, and sends the next. The block ends once all have their answers."""
        is_over = threading.Event()

        overlapping: list[threading.Thread] = []

        def make_call(phone: Phone) -> None:
            call, began = Call(), time.monotonic()
            self.send(phone, call)
            call.seconds = time.monotonic() - began
            self.calls.append(call)

        def live(phone: Phone) -> None:
            while not is_over.wait(random.uniform(0, 2 * PAUSE)):
                if self.overlaps:
                    overlapping.append(thread := threading.Thread(target=make_call, args=[phone]))
                    thread.start()
                else:
                    make_call(phone)

        threads = [threading.Thread(target=live, args=[phone]) for phone in self.phones]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            is_over.set()
            for thread in threads:
                thread.join()
            for thread in overlapping:
                thread.join()

    def send(self, phone: Phone, call: Call) -> None:
        for number in range(ATTEMPTS):
            request, began, reply = phone.sign("POST", "/orders", b"pay"), time.monotonic(), None
            try:
                reply = request.send(random.choice(self.ports), TIMEOUT)
                outcome, action = reply.outcome, reply.headers.get("X-Attest-Action")
            except ConnectionRefusedError:
                # Nothing was sent, so an app or a load balancer may try again.
                outcome, action = "port shut", "retry"
            except (OSError, http.client.HTTPException):
                outcome, action = "no answer", None
            call.attempts.append(Attempt(phone, request, outcome, time.monotonic() - began))
            if outcome != "200":
                call.refusals.append(outcome)
            if action not in ("retry", "refresh") or number == ATTEMPTS - 1:
                return
            if action == "retry" or (reply and "Retry-After" in reply.headers):
                back_off(number, reply)
            if action == "refresh" and not self.renew(phone, call):
                return

    def renew(self, phone: Phone, call: Call) -> bool:
        for number in range(ATTEMPTS):
            reply = None
            try:
                if (reply := phone.obtain_token(random.choice(self.ports))).status == 200:
                    return True
            except (OSError, http.client.HTTPException):
                pass
            call.refusals.append(reply.outcome if reply else "no answer")
            if reply and reply.headers.get("X-Attest-Action") != "retry":
                return False
            back_off(number, reply)
        return False
