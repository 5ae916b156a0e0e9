"""Clients that open many connections, send the same bytes on each, and never read."""

import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from . import http2

# Linux's option to choose a port at `connect`, which stays quick with thousands in use.
IP_BIND_ADDRESS_NO_PORT = 24
TICK = 0.05
ENDPOINT = "/attest/v1/enroll"
# Just within what an endpoint accepts.
BODY_SIZE = 127 << 10


def unfinished_body() -> bytes:
    return f"POST {ENDPOINT} HTTP/1.1\r\nHost: a\r\nContent-Length: {BODY_SIZE + 1}\r\n\r\n".encode() + b" " * BODY_SIZE


def unfinished_streams(count: int, body: bytes = b"") -> bytes:
    head = http2.head("POST", ENDPOINT, headers={"content-length": str(len(body) + 1)})
    return http2.PREFACE + b"".join(
        http2.frame(http2.HEADERS, http2.END_HEADERS, stream, head)
        + (http2.frame(http2.DATA, 0, stream, body) if body else b"")
        for stream in range(1, 2 * count, 2)
    )


def whole_streams(target: str, count: int, then_reset: bool = False, headers: dict[str, str] | None = None) -> bytes:
    head, cancel = http2.head("GET", target, headers=headers), (8).to_bytes(4)
    return b"".join(
        http2.header_frames(stream, head) + (http2.frame(http2.RESET, 0, stream, cancel) if then_reset else b"")
        for stream in range(1, 2 * count, 2)
    )


def client_hello() -> bytes:
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="a").do_handshake()
    return outgoing.read()


@dataclass
class Crowd:
    """Keeps `size` connections open from one address. Each ends after `lifetime` seconds, and is replaced."""

    source: str
    payload: bytes
    size: int
    lifetime: float
    per_second: int
    resets: bool = True
    tls: ssl.SSLContext | None = None
    opened: int = 0
    ended_by_server: int = 0
    most_open: int = 0
    # By descriptor, oldest first: the socket and when it ends.
    _open: dict[int, tuple[socket.socket, float]] = field(default_factory=dict)
    _unsent: dict[int, memoryview] = field(default_factory=dict)
    _poller: select.epoll = field(default_factory=select.epoll)
    _allowance: float = 0

    def step(self, port: int) -> None:
        now = time.monotonic()
        self._allowance = self._allowance % 1 + self.per_second * TICK
        for _ in range(min(int(self._allowance), self.size - len(self._open))):
            self._connect(port, now)
        self.most_open = max(self.most_open, len(self._open))
        for descriptor, events in self._poller.poll(0):
            if events & ~(select.EPOLLOUT | select.EPOLLIN) or not self._send(descriptor):
                self.ended_by_server += 1
                self._close(descriptor)
        while self._open and self._open[oldest := next(iter(self._open))][1] <= now:
            self._close(oldest)

    def leave(self) -> None:
        for descriptor in list(self._open):
            self._close(descriptor)
        self._poller.close()

    def _connect(self, port: int, now: float) -> None:
        connection = socket.socket()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        # What is not read then waits in the server, and not in this end's buffer.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        if self.resets:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.bind((self.source, 0))
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_hostname="127.0.0.1", do_handshake_on_connect=False)
        connection.connect_ex(("127.0.0.1", port))
        self._open[connection.fileno()] = (connection, now + self.lifetime)
        self._unsent[connection.fileno()] = memoryview(self.payload)
        self._poller.register(connection, select.EPOLLOUT | select.EPOLLRDHUP)
        self.opened += 1

    def _send(self, descriptor: int) -> bool:
        """False if the connection has ended."""
        awaited = 0
        try:
            while unsent := self._unsent[descriptor]:
                self._unsent[descriptor] = unsent[self._open[descriptor][0].send(unsent) :]
        except (BlockingIOError, ssl.SSLWantWriteError):
            awaited = select.EPOLLOUT
        except ssl.SSLWantReadError:
            awaited = select.EPOLLIN
        except (ConnectionError, ssl.SSLError):
            return False
        self._poller.modify(descriptor, awaited | select.EPOLLRDHUP)
        return True

    def _close(self, descriptor: int) -> None:
        del self._unsent[descriptor]
        self._open.pop(descriptor)[0].close()

    @property
    def figures(self) -> dict[str, int]:
        return {"opened": self.opened, "most_open": self.most_open, "ended_by_gateway": self.ended_by_server}


@contextmanager
def crowding(port: int, crowds: Sequence[Crowd]) -> Iterator[None]:
    """Keeps the crowds at a port for the length of the block."""
    is_over = threading.Event()

    def keep() -> None:
        while not is_over.wait(TICK):
            for crowd in crowds:
                crowd.step(port)

    thread = threading.Thread(target=keep)
    thread.start()
    try:
        yield
        if not thread.is_alive():
            raise RuntimeError("the crowds left early")
    finally:
        is_over.set()
        thread.join()
        for crowd in crowds:
            crowd.leave()
