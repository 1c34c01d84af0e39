"""What the benchmarks of cost share: the programs, the peers' command lines and the meters."""

import resource
import time

from .commands import profctl
from .machine import PYTHON

MIB = 2**20

# About 32 native frames deep, as calls through map() pass through C.
DEEP_PYTHON = """
import time
def descend(depth):
    return sum(map(descend, [depth - 1])) if depth else sum(i * i for i in range(20000))
while time.process_time() < {seconds}:
    descend(4)
"""


def deep_python(seconds):
    return [PYTHON, "-c", DEEP_PYTHON.format(seconds=seconds)]


def perf_record(frequency, call_graph=None):
    sampling = ["-e", "cpu-clock", "-F", frequency]
    sampling += ["--call-graph", call_graph] if call_graph else []
    return ["perf", "record", "-q", "-N", "--no-bpf-event", "-z", "-o", "perf.data", *sampling]


def bpftrace(frequency, comm):
    """Its probe fires on every CPU, so it is held to a name that only our program has."""
    probe = f'profile:hz:{frequency} /comm == "{comm}"/ {{ @[ustack] = count(); }}'
    return ["bpftrace", "-e", probe]


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_of(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


class Growth:
    """How much the fields of a daemon's status grew during an action."""

    def __init__(self, daemon, action):
        profctl("report", "--since", "1s", check=False)  # Makes it flush.
        self.before = daemon.status()
        action()
        profctl("report", "--since", "1s", check=False)
        self.after = daemon.status()

    def __call__(self, *path):
        old, new = self.before, self.after
        for key in path:
            old, new = old[key], new[key]
        return new - old

    @property
    def cpu_ns(self):
        """Of the daemon, its children and its BPF programs."""
        return sum(self("cpu", part) for part in ("daemon_ns", "children_ns", "bpf_ns"))

    @property
    def memory(self):
        memory = self.after["memory"]
        return {"RSS MiB": memory["rss_bytes"] / MIB, "maps MiB": memory["bpf_bytes"] / MIB}
