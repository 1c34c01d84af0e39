"""What a wall-clock recording adds to a context switch and to idle threads, and how exact it is."""

import os
import subprocess

from harness import PROFCTL, Sandbox, proc_status, profctl, report, run, wait_for, workload
from harness.bench import Table, interleave

ROUND_TRIPS = 100_000
WALL = ["-e", "wall", "-i", "10ms", "-o", "wall.profd"]
PING_PONG = ["taskset", "-c", "0", "perf", "bench", "-f", "simple", "sched", "pipe", "-T"]


def measure(selected_comm):
    """Each switch comes with two system calls, which are hooked too."""
    with Sandbox() as box:
        daemon = box.start_daemon(frequency=19)
        if selected_comm:
            options = [*WALL, "--comm", selected_comm]
            box.spawn(PROFCTL, "record", *options, stderr=subprocess.DEVNULL)
            wait_for(lambda: daemon.status()["captures"] == 1)
        seconds = float(run(*PING_PONG, "-l", ROUND_TRIPS).stdout)
        return {"µs for each switch": seconds / ROUND_TRIPS / 2 * 1e6}


def errors():
    """The workload times its own sleeps, lock waits and computing."""
    with Sandbox():
        timed = profctl("record", *WALL, "--", workload("waits"), "mix").stdout
        profile = report("wall.profd", "--total")
        return {
            name: 100 * (profile.count("main", name) / int(ns) - 1)
            for name, ns in map(str.split, timed.splitlines())
        }


def idle_threads():
    with Sandbox() as box:
        sleeper = box.spawn(workload("waits"), "idle", 1000, stdout=subprocess.PIPE)
        sleeper.stdout.readline()
        tasks = [f"{sleeper.pid}/task/{tid}" for tid in os.listdir(f"/proc/{sleeper.pid}/task")]
        wait_for(lambda: all(proc_status(task)["State"].startswith("S") for task in tasks))

        def switches():
            return sum(int(proc_status(task)["voluntary_ctxt_switches"]) for task in tasks)

        before = switches()
        profctl("record", *WALL, "-d", "1m", "-p", sleeper.pid, timeout=180)
        records = profctl("report", "--format", "trace", "wall.profd").stdout.count("[event]")
        table = Table("1,000 idle threads for a minute", "switches added", "records", "samples")
        table.add(switches() - before, records, report("wall.profd").total)
        return table


if __name__ == "__main__":
    contenders = {
        "no wall-clock recording": lambda: measure(None),
        "other threads selected": lambda: measure("nothing"),
        "these threads selected": lambda: measure("sched-pipe"),
    }
    print(Table.of("Two threads passing a word through pipes", interleave(contenders)))
    print(Table.of("Error against the program's own timing, in %", interleave({"10 ms": errors})))
    print(idle_threads())
