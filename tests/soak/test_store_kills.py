"""The history survives SIGKILL at 200 random moments."""

import pytest

from harness.faults import kill_at_random


@pytest.mark.timeout(1800)
def test_200_sigkills_lose_nothing_that_was_flushed(daemon, spawn):
    kill_at_random(daemon, spawn, times=200)
