"""Records tests/workloads/waits by the wall clock."""

import os
import subprocess

from .commands import profctl
from .processes import proc_status, wait_for
from .workloads import workload

WALL = ["-e", "wall", "-i", "10ms"]


def record_waits(*args, options=WALL):
    """Records the workload into wall.profd, and gives the nanoseconds that it timed."""
    result = profctl("record", *options, "-o", "wall.profd", "--", workload("waits"), *args)
    return {name: int(ns) for name, ns in map(str.split, result.stdout.splitlines())}


def event_count(*args):
    return profctl("report", "--format", "trace", *args).stdout.count("[event]")


class IdleThreads:
    """A process whose threads have all gone to sleep for good."""

    def __init__(self, spawn, count):
        process = spawn(workload("waits"), "idle", count, stdout=subprocess.PIPE)
        process.stdout.readline()
        self.pid = process.pid
        self.tasks = [f"{self.pid}/task/{tid}" for tid in os.listdir(f"/proc/{self.pid}/task")]
        wait_for(lambda: all(proc_status(task)["State"].startswith("S") for task in self.tasks))

    def switches(self):
        return sum(int(proc_status(task)["voluntary_ctxt_switches"]) for task in self.tasks)
