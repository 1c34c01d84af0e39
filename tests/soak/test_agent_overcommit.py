"""The agent where memory is not overcommitted, and has run out. test_agent_guest.py runs it."""

import os
import signal
from pathlib import Path

import pytest

from harness import proc_status, run, workload
from harness.harm import FREQUENCY, assert_unharmed, harm_program

POLICY = Path("/proc/sys/vm/overcommit_memory")


@pytest.fixture
def strict_overcommit():
    before = POLICY.read_text()
    POLICY.write_text("2")
    yield
    POLICY.write_text(before)


@pytest.mark.guest
def test_a_page_that_the_block_cannot_get_kills_nothing(
    start_daemon, strict_overcommit, other_user
):
    start_daemon(frequency=FREQUENCY)
    env = {"SECCOMP_FILTERS": proc_status(os.getpid())["Seccomp_filters"]}

    # Root has a reserve, on which the daemon and this test live meanwhile.
    assert_unharmed(harm_program("process"), "exhausts_memory", user=other_user)

    control = run(workload("agent/version1"), "exhaust", env=env, user=other_user, check=False)
    assert control.returncode == -signal.SIGBUS
