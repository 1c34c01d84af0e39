"""The history under a stepped clock."""

import contextlib
import time

import pytest

from harness import report, wait_for
from harness.faults import sampled


@contextlib.contextmanager
def stepping_clock():
    offset = time.time() - time.monotonic()
    try:
        yield lambda hours: time.clock_settime(time.CLOCK_REALTIME, time.time() + hours * 3600)
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.monotonic() + offset)


@pytest.mark.guest_kernel
def test_a_stepped_clock_loses_and_expires_nothing(start_daemon, spawn):
    start_daemon(frequency=49, config={"retention": {"age": "30m"}})
    wanted = {}
    with stepping_clock() as step:
        for name, hours in (("start", 0), ("ahead", 1), ("behind", -2)):
            step(hours)
            wanted[name] = wait_for(lambda: sampled(spawn, name), "samples")
            recent = report("--since", "20m", "--until", f"@{time.time() + 600:.0f}")
            assert recent.of(name).total >= wanted[name]

        # What was written before a step keeps its time.
        everything = report("--since", "1d", "--until", "2099-01-01")
        for name in ("start", "ahead"):
            assert everything.of(name).total - recent.of(name).total >= wanted[name]
