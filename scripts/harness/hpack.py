"""Reads HTTP/2 header blocks with libnghttp2, which the gateway needs anyway."""

import ctypes
import ctypes.util
from ctypes import byref, c_char_p, c_int, c_size_t, c_ssize_t, c_uint8, c_void_p

FINAL = 1
EMIT = 2

library = ctypes.CDLL(ctypes.util.find_library("nghttp2"))
library.nghttp2_hd_inflate_hd2.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_size_t, c_int]
library.nghttp2_hd_inflate_hd2.restype = c_ssize_t


class Field(ctypes.Structure):
    _fields_ = [
        ("name", c_void_p),
        ("value", c_void_p),
        ("name_length", c_size_t),
        ("value_length", c_size_t),
        ("flags", c_uint8),
    ]


class Decoder:
    """For the blocks of one connection, in order."""

    def __init__(self) -> None:
        self._inflater = c_void_p()
        if library.nghttp2_hd_inflate_new(byref(self._inflater)):
            raise MemoryError

    def __del__(self) -> None:
        library.nghttp2_hd_inflate_del(self._inflater)

    def decode(self, block: bytes) -> list[tuple[str, str]]:
        fields = []
        field = Field()
        flags = c_int()
        while not flags.value & FINAL:
            used = library.nghttp2_hd_inflate_hd2(self._inflater, byref(field), byref(flags), block, len(block), 1)
            if used < 0:
                raise ValueError(f"a header block is damaged: {used}")
            if flags.value & EMIT:
                name = ctypes.string_at(field.name, field.name_length)
                value = ctypes.string_at(field.value, field.value_length)
                fields.append((name.decode("latin-1"), value.decode("latin-1")))
            block = block[used:]
        library.nghttp2_hd_inflate_end_headers(self._inflater)
        return fields
