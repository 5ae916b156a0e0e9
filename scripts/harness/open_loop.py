"""Offers prepared requests at a fixed rate, whatever comes back, over HTTP/1.1 or HTTP/2."""

import gc
import re
import select
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from . import http2
from .prepared import TARGET, ProofSeries, prepare

API_REPLY = b'{"id":7,"name":"a small JSON reply"}'
SERVED = "served"
# The generator had no connection or stream free, or was itself too late.
NOT_SENT = "not_sent"
REFUSAL_CODE = re.compile(rb'"code":"(\w+)"')
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)", re.IGNORECASE)
FRAME_HEADER = struct.Struct(">IBI")
# The most requests that leave before answers are read again.
BATCH = 1000
MOST_LATENESS = 0.25
ANSWER_TIMEOUT = 15


def outcome_of(body: bytes) -> str:
    if body == API_REPLY:
        return SERVED
    code = REFUSAL_CODE.search(body)
    return code[1].decode() if code else "other_reply"


@dataclass
class Phase:
    """A stretch of load. With no rate, a request is due whenever fewer than `in_flight` are."""

    seconds: float
    requests: Iterator[bytes]
    rate: float | None = None
    in_flight: int = 1 << 30
    start: float = 0
    end: float = 0


class Client(ABC):
    """Connections to one gateway. `results` has, for each request, when it was due, when it ended, and how."""

    def __init__(self, port: int, fleet: Sequence[ProofSeries], source: str) -> None:
        self.port = port
        self.source = source
        self.fleet = fleet
        self.starts = [self.request_start(series) for series in fleet]
        self.poller = select.epoll()
        self.sockets: dict[int, socket.socket] = {}
        self.results: list[tuple[float, float, str]] = []
        self.in_flight = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self.sockets.values():
            connection.close()
        self.poller.close()

    @abstractmethod
    def request_start(self, series: ProofSeries) -> bytes:
        """A request up to the ending of its proof."""

    @abstractmethod
    def send(self, requests: Iterator[bytes], due: Sequence[float]) -> int:
        """Sends one request for each time while there is room, and gives their number."""

    @abstractmethod
    def received(self, descriptor: int, data: bytes, now: float) -> None:
        """No data means that the connection has ended."""

    @abstractmethod
    def unanswered(self) -> list[float]:
        """When each request in flight was due."""

    def prepare(self, count: float) -> Iterator[bytes]:
        return prepare(self.fleet, self.starts, int(count) + 1)

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), 30, (self.source, 0))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setblocking(False)
        self.sockets[connection.fileno()] = connection
        self.poller.register(connection, select.EPOLLIN)
        return connection

    def finish(self, due: float, now: float, outcome: str) -> None:
        self.results.append((due, now, outcome))
        self.in_flight -= 1

    def read(self, timeout: float) -> None:
        for descriptor, _ in self.poller.poll(timeout, BATCH):
            try:
                data = self.sockets[descriptor].recv(1 << 16)
            except ConnectionError:
                data = b""
            self.received(descriptor, data, time.monotonic())

    def run(self, *phases: Phase) -> list[tuple[float, float, str]]:
        """Runs the phases with no gap between them, waits for the answers, and gives the results."""
        self.results = []
        # A collection would stop the generator for longer than the latencies that it measures.
        gc.disable()
        try:
            for phase in phases:
                phase.start = time.monotonic()
                if phase.rate:
                    self.offer_at_rate(phase, phase.rate)
                else:
                    self.offer_flat_out(phase)
                phase.end = time.monotonic()
            deadline = time.monotonic() + ANSWER_TIMEOUT
            while self.in_flight and time.monotonic() < deadline:
                self.read(0.01)
        finally:
            gc.enable()
        return self.results + [(due, deadline, "no_answer") for due in self.unanswered()]

    def offer_at_rate(self, phase: Phase, rate: float) -> None:
        total = int(phase.seconds * rate)
        done = 0
        while done < total:
            now = time.monotonic()
            reached = min(total, int((now - phase.start) * rate))
            due = [phase.start + number / rate for number in range(done, min(reached, done + BATCH))]
            sent = self.send(phase.requests, due) if due and now - due[0] < MOST_LATENESS else 0
            self.results += [(each, now, NOT_SENT) for each in due[sent:]]
            done += len(due)
            if done == reached:
                # Waking for each answer would cost more than reading it.
                time.sleep(0.0005)
            self.read(0)

    def offer_flat_out(self, phase: Phase) -> None:
        """Ends early if the prepared requests run out."""
        while (now := time.monotonic()) < phase.start + phase.seconds:
            room = min(BATCH, phase.in_flight - self.in_flight)
            sent = self.send(phase.requests, [now] * room)
            if room and not sent and (not self.in_flight or next(phase.requests, None) is None):
                return
            self.read(0 if sent == BATCH else 0.001)


class HTTP1Client(Client):
    """One request at a time on each connection. Enough are opened beforehand that one is free for each request."""

    def __init__(self, port: int, fleet: Sequence[ProofSeries], source: str = "127.0.0.1", size: int = 8000) -> None:
        super().__init__(port, fleet, source)
        self.idle = [self.connect() for _ in range(size)]
        self.due: dict[int, float] = {}
        self.partial: dict[int, bytes] = {}

    def request_start(self, series: ProofSeries) -> bytes:
        head = f"GET {TARGET} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\nX-Attest-Token: {series.token}\r\nDPoP: "
        return head.encode() + series.start

    def send(self, requests: Iterator[bytes], due: Sequence[float]) -> int:
        sent = 0
        for moment, request in zip(due[: len(self.idle)], requests, strict=False):
            connection = self.idle.pop()
            self.due[connection.fileno()] = moment
            sent += 1
            try:
                connection.send(request + b"\r\n\r\n")
            except ConnectionError:
                continue  # The next read reports it.
        self.in_flight += sent
        return sent

    def received(self, descriptor: int, data: bytes, now: float) -> None:
        if not data:
            return self.replace(descriptor, now)
        data = self.partial.pop(descriptor, b"") + data
        head, _, body = data.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH.search(head)
        if not length or not body or len(body) < int(length[1]):
            self.partial[descriptor] = data
            return
        self.finish(self.due.pop(descriptor), now, outcome_of(body))
        self.idle.append(self.sockets[descriptor])
        if b"\r\nConnection: close" in head:
            self.replace(descriptor, now)

    def replace(self, descriptor: int, now: float) -> None:
        connection = self.sockets.pop(descriptor)
        self.partial.pop(descriptor, None)
        if descriptor in self.due:
            self.finish(self.due.pop(descriptor), now, "connection_lost")
        else:
            self.idle.remove(connection)
        connection.close()
        self.idle.append(self.connect())

    def unanswered(self) -> list[float]:
        return list(self.due.values())


@dataclass
class HTTP2Connection:
    socket: socket.socket
    next_stream: int = 1
    due: dict[int, float] = field(default_factory=dict)
    bodies: dict[int, bytes] = field(default_factory=dict)
    input: bytes = b""
    output: bytes = http2.PREFACE + http2.OPEN_WINDOWS

    def flush(self) -> None:
        try:
            self.output = self.output[self.socket.send(self.output) :]
        except (BlockingIOError, ConnectionError):
            return  # The next read tries again, or reports the end.


class HTTP2Client(Client):
    """Requests go to each connection in turn. An answer is known by its body, so no header is decoded."""

    STREAMS = 128

    def __init__(self, port: int, fleet: Sequence[ProofSeries], source: str = "127.0.0.1", size: int = 200) -> None:
        super().__init__(port, fleet, source)
        self.connections: dict[int, HTTP2Connection] = {}
        self.turn = 0
        for _ in range(size):
            self.open()

    def open(self) -> None:
        connection = HTTP2Connection(self.connect())
        self.connections[connection.socket.fileno()] = connection
        connection.flush()

    def request_start(self, series: ProofSeries) -> bytes:
        headers = {"x-attest-token": series.token, "dpop": " " * series.length}
        return http2.head("GET", TARGET, f"127.0.0.1:{self.port}", headers)[: -series.length] + series.start

    def send(self, requests: Iterator[bytes], due: Sequence[float]) -> int:
        connections = list(self.connections.values())
        each = -(-len(due) // len(connections))
        flags = http2.END_STREAM | http2.END_HEADERS
        sent = 0
        for _ in connections:
            if sent == len(due):
                break
            self.turn += 1
            connection = connections[self.turn % len(connections)]
            room = min(each, self.STREAMS - len(connection.due))
            frames = [connection.output]
            for moment, request in zip(due[sent : sent + room], requests, strict=False):
                frames += FRAME_HEADER.pack(len(request) << 8 | http2.HEADERS, flags, connection.next_stream), request
                connection.due[connection.next_stream] = moment
                connection.next_stream += 2
                sent += 1
            connection.output = b"".join(frames)
            if connection.output:
                connection.flush()
        self.in_flight += sent
        return sent

    def received(self, descriptor: int, data: bytes, now: float) -> None:
        connection = self.connections[descriptor]
        if not data:
            for due in self.connections.pop(descriptor).due.values():
                self.finish(due, now, "connection_lost")
            self.sockets.pop(descriptor).close()
            return self.open()
        data = connection.input + data
        offset = 0
        while len(data) - offset >= FRAME_HEADER.size:
            length_and_kind, flags, stream = FRAME_HEADER.unpack_from(data, offset)
            kind = length_and_kind & 255
            end = offset + FRAME_HEADER.size + (length_and_kind >> 8)
            if end > len(data):
                break
            if kind == http2.DATA:
                body = connection.bodies.pop(stream, b"") + data[offset + FRAME_HEADER.size : end]
                if flags & http2.END_STREAM:
                    self.finish(connection.due.pop(stream), now, outcome_of(body))
                else:
                    connection.bodies[stream] = body
            elif kind == http2.RESET and stream in connection.due:
                self.finish(connection.due.pop(stream), now, "stream_reset")
            elif kind == http2.SETTINGS and not flags & http2.ACK:
                connection.output += http2.frame(http2.SETTINGS, http2.ACK, 0)
            offset = end
        connection.input = data[offset:]
        if connection.output:
            connection.flush()

    def unanswered(self) -> list[float]:
        return [due for connection in self.connections.values() for due in connection.due.values()]
