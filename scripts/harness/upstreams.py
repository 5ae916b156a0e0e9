"""Upstreams for tests of memory: one with a large reply, and one that never reads."""

import socket
import ssl
import struct
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .processes import Workspace, free_port


def file_servers(
    workspace: Workspace, size: int, identity: tuple[Path, Path], prefix: Sequence[object] = ()
) -> dict[str, dict[str, Any]]:
    """A policy's upstreams, by protocol. Each gives `size` bytes at a path that ends in /large, and otherwise "ok"."""
    large = workspace.write("large", "a" * size)
    options = {"http1": "", "http2": "http2", "https1": "ssl", "https2": "ssl http2"}
    ports = {name: free_port() for name in options}
    listens = "".join(f"listen 127.0.0.1:{ports[name]} {options[name]} sndbuf=64k;" for name in options)
    server = f"""server {{ {listens} ssl_certificate {identity[0]}; ssl_certificate_key {identity[1]};
        client_max_body_size 0; large_client_header_buffers 4 64k;
        location / {{ return 200 ok; }} location ~ /large$ {{ root {large.parent}; try_files /large =404; }} }}"""
    workspace.nginx(server, ports["https2"], prefix)
    return {name: upstream(port, "2" in name, identity[0] if "s" in name else None) for name, port in ports.items()}


def upstream(port: int, http2: bool = False, authority: Path | None = None) -> dict[str, Any]:
    settings = {"url": f"{'https' if authority else 'http'}://127.0.0.1:{port}", "http2": http2}
    return settings | ({"tls": {"ca": str(authority)}} if authority else {})


@contextmanager
def deaf_server(lifetime: float, greeting: bytes = b"", identity: tuple[Path, Path] | None = None) -> Iterator[int]:
    """Gives its port. It sends each connection `greeting`, reads nothing, and resets it after `lifetime` seconds."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if identity:
        tls.load_cert_chain(*identity)
    is_over = threading.Event()
    held: deque[tuple[socket.socket, float]] = deque()

    def serve(listener: socket.socket) -> None:
        while not is_over.is_set():
            with suppress(OSError):
                connection = listener.accept()[0]
                connection.settimeout(1)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection = tls.wrap_socket(connection, server_side=True) if identity else connection
                held.append((connection, time.monotonic() + lifetime))
                connection.sendall(greeting)
            while held and held[0][1] <= time.monotonic():
                held.popleft()[0].close()

    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        listener.settimeout(0.05)
        thread = threading.Thread(target=serve, args=[listener])
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            is_over.set()
            thread.join()
            for connection, _ in held:
                connection.close()
