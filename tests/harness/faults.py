"""Faults that both the system tests and the soak tests put a daemon through."""

import os
import random
import time

from .commands import report
from .machine import PROFCTL
from .processes import wait_for, wait_for_cpu
from .workloads import workload


def sampled(spawn, name):
    """Runs a process of that name, and returns how many of its samples the history has."""
    # Through a link every name is the same file, which is indexed only once.
    if not os.path.lexists(name):
        os.symlink(workload("spin"), name)
    spinner = spawn(f"./{name}")
    wait_for_cpu(spinner.pid, 0.1)
    spinner.kill()
    spinner.wait()
    return report("--comm", name, "--since", "1d", "--until", "2099-01-01").total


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
