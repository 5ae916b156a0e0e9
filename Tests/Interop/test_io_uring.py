"""The gateway serves with io_uring, without it, and where a container's filter forbids it."""

import ctypes
import json
import os
import sys
from pathlib import Path

import pytest

from harness.processes import run, wait_for

pytestmark = pytest.mark.slow

IO_URING_SETUP = 425
# Fails `io_uring_setup` with EPERM, as Docker's default filter does, and then becomes the rest of the command.
FORBIDDING = f"""
import ctypes, os, struct, sys
LOAD_NUMBER, IF_EQUAL, RETURN, EPERM, ALLOW = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
steps = [(LOAD_NUMBER, 0, 0, 0), (IF_EQUAL, 0, 1, {IO_URING_SETUP}), (RETURN, 0, 0, EPERM), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def kernel_offers_io_uring():
    single_issuer_with_deferred_work = 3 << 12
    parameters = (ctypes.c_uint32 * 30)(0, 0, single_issuer_with_deferred_work)
    descriptor = ctypes.CDLL(None).syscall(IO_URING_SETUP, 1, parameters)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


@pytest.mark.parametrize(
    "prefix, expected",
    [([], True), (["env", "ATTESTGATE_IO_URING=off"], False), ([sys.executable, "-c", FORBIDDING], False)],
    ids=["allowed", "turned off", "forbidden"],
)
def test_many_connections_are_served(stack, prefix, expected):
    if expected and not kernel_offers_io_uring():
        pytest.skip("this machine has no io_uring")
    gateway = stack.gateway(stack.sample_api(), prefix, workers=1, log={"access": "none"})
    wait_for("the start-up line", lambda: '"listening"' in gateway.process.output)
    (started,) = [json.loads(line) for line in gateway.process.output.splitlines() if '"listening"' in line]
    assert started["io_uring"] is expected
    assert "2000 2xx" in run("h2load", "--h1", "-c50", "-n2000", gateway.url + "/public/a")
    opened = [str(entry.resolve()) for entry in Path(f"/proc/{gateway.process.child.pid}/fd").iterdir()]
    assert any("io_uring" in name for name in opened) is expected
