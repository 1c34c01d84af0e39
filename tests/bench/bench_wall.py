"""What a wall-clock recording adds to each context switch, of its own threads and of others."""

import subprocess

from harness import PROFCTL, Sandbox, run, wait_for
from harness.bench import Table, interleave

ROUND_TRIPS = 100_000
PING_PONG = ["taskset", "-c", "0", "perf", "bench", "-f", "simple", "sched", "pipe", "-T"]


def measure(selected_comm):
    """Each switch comes with two system calls, which are hooked too."""
    with Sandbox() as box:
        daemon = box.start_daemon(frequency=19)
        if selected_comm:
            options = ["-e", "wall", "-i", "10ms", "--comm", selected_comm, "-o", "wall.profd"]
            box.spawn(PROFCTL, "record", *options, stderr=subprocess.DEVNULL)
            wait_for(lambda: daemon.status()["captures"] == 1)
        seconds = float(run(*PING_PONG, "-l", ROUND_TRIPS).stdout)
        return {"µs for each switch": seconds / ROUND_TRIPS / 2 * 1e6}


if __name__ == "__main__":
    contenders = {
        "no wall-clock recording": lambda: measure(None),
        "other threads selected": lambda: measure("nothing"),
        "these threads selected": lambda: measure("sched-pipe"),
    }
    print(Table.of("Two threads passing a word through pipes", interleave(contenders)))
