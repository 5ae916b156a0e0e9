"""What requests ask of the stores: round trips, and bytes written."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.processes import free_port, is_listening, wait_for

from .rig import BESIDE, MEASURED_ROUTES, Figures, Rig, behind_fillers, verdict

# Seconds to Redis and back. Far above all else that a request takes.
DISTANCE = 0.05


@contextmanager
def distant(port: int | None) -> Iterator[int]:
    """Gives a port that leads to this one, with each answer delayed."""

    async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
        with suppress(OSError, asyncio.CancelledError):
            while data := await source.read(1 << 16):
                asyncio.get_running_loop().call_later(delay, sink.write, data)
        sink.close()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(carry(reader, far_writer, 0), carry(far_reader, writer, DISTANCE))

    async def listen() -> None:
        async with await asyncio.start_server(serve, "127.0.0.1", near):
            await asyncio.to_thread(is_over.wait)

    near, is_over = free_port(), threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(listen()))
    thread.start()
    try:
        wait_for("the relay", lambda: is_listening(near))
        yield near
    finally:
        is_over.set()
        thread.join()


def round_trips(rig: Rig) -> Figures:
    """One after another, the challenge's included. The API names a user in each reply."""
    upstream = free_port()
    rig.nginx(
        f"server {{ listen 127.0.0.1:{upstream}; add_header X-Attest-User ann; return 200 ok; }}", upstream, BESIDE
    )
    routes = behind_fillers([{"path": "/attested/**", "proof": "attested"}, *MEASURED_ROUTES])
    trips = {}
    with distant(rig.redis().port) as port:
        gateway = rig.realistic(upstream=upstream, store=f"redis://127.0.0.1:{port}", routes=routes)
        for scenario, platform in [("attested", "apple"), ("attested", "android"), ("renew", "both")]:
            report = rig.load(
                gateway.port, scenario, platform=platform, connections=1, installs=1, warm_up="1s", duration="2s"
            )
            latency = report["latency_ms"]["p50"]
            trips[f"{scenario}_{platform}"] = round(latency / 1000 / DISTANCE)
        gateway.process.kill()
    return trips | verdict({"at most 4 round trips": max(trips.values()) <= 4})


def written(rig: Rig) -> Figures:
    """Bytes that the gateway writes to files for each signed request on SQLite. Sockets are sent to, not written."""
    gateway = rig.realistic(store="sqlite:written.db")
    readings: list[int] = []

    def read() -> None:
        readings.append(int(Path(f"/proc/{gateway.process.child.pid}/io").read_text().split("wchar:")[1].split()[0]))

    count = rig.load(gateway.port, "signed", read)["operations"]
    read()
    each = round((readings[1] - readings[0]) / count)
    return {"requests": count, "bytes_each": each} | verdict({"at most 4 KB for each request": each <= 4000})
