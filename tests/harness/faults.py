"""Faults that both the system tests and the soak tests put a daemon through."""

import random
import time

from .commands import report
from .machine import PROFCTL
from .processes import wait_for
from .workloads import workload


def kill_at_random(daemon, spawn, times):
    """Kills and restarts it while reports keep it writing. Nothing once read may go missing."""
    spinner = spawn(workload("spin"))
    selectors = ("-p", spinner.pid, "--since", "1d")
    wait_for(lambda: report(*selectors), "the first samples")
    spawn("sh", "-c", 'while :; do "$0" report --since 1s >/dev/null 2>&1; done', PROFCTL)
    for _ in range(times):
        before = report(*selectors).total
        time.sleep(random.uniform(0, 0.05))
        daemon.kill()
        after = report(*selectors)
        assert after.total >= before and "damaged" not in after.result.stderr
        daemon.start()
