"""HTTP/2 frames written by hand, for what no client library would send."""

DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, CONTINUATION = 0, 1, 3, 4, 6, 7, 9
WINDOW_UPDATE = 8
END_STREAM, END_HEADERS, PADDED, PRIORITY = 1, 4, 8, 32
ACK = 1
FRAME_SIZE = 16384
LARGEST_WINDOW = 2**31 - 1


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0)
# After the preface, this lets the server send without waiting for the client.
OPEN_WINDOWS = frame(SETTINGS, 0, 0, b"\0\4" + LARGEST_WINDOW.to_bytes(4)) + frame(
    WINDOW_UPDATE, 0, 0, (LARGEST_WINDOW - 65535).to_bytes(4)
)
# After the preface, this lets the server send no body at all.
CLOSED_WINDOWS = frame(SETTINGS, 0, 0, b"\0\4" + bytes(4))


def header_frames(stream: int, block: bytes, flags: int = END_STREAM) -> bytes:
    """A HEADERS frame, and as many CONTINUATION frames as the block needs."""
    return b"".join(
        frame(
            CONTINUATION if start else HEADERS,
            (0 if start else flags) | (END_HEADERS if start + FRAME_SIZE >= len(block) else 0),
            stream,
            block[start : start + FRAME_SIZE],
        )
        for start in range(0, len(block), FRAME_SIZE)
    )


def string(value: bytes) -> bytes:
    """An HPACK string without Huffman coding."""
    if len(value) < 127:
        return bytes([len(value)]) + value
    length, rest = bytearray([127]), len(value) - 127
    while rest >= 128:
        length.append(rest % 128 + 128)
        rest //= 128
    return bytes([*length, rest]) + value


def text(value: str) -> bytes:
    return string(value.encode())


def block(fields: dict[str, str]) -> bytes:
    return b"".join(b"\0" + text(name.lower()) + text(value) for name, value in fields.items())


def head(method: str, target: str, host: str = "a", headers: dict[str, str] | None = None) -> bytes:
    return block({":method": method, ":scheme": "http", ":authority": host, ":path": target} | (headers or {}))
