"""What a sample costs in time, bytes and memory, beside perf. Arguments choose the tables."""

import os
import resource
import sys
import time

from harness import PROFCTL, PYTHON, Sandbox, proc_status, profctl, report, run, wait_for, workload
from harness.bench import SECONDS, Table, interleave
from harness.stock import STOCK, clang, shell

FREQUENCY = 999
MIB = 2**20

# About 32 native frames deep, as calls through map() pass through C.
DEEP_PYTHON = """
import time
def descend(depth):
    return sum(map(descend, [depth - 1])) if depth else sum(i * i for i in range(20000))
while time.process_time() < {seconds}:
    descend(4)
"""

FIXED_WORK = "print(sum(i * i % 7 for i in range(12_000_000)))"


def deep_python(seconds):
    return [PYTHON, "-c", DEEP_PYTHON.format(seconds=seconds)]


PROGRAMS = {"python3, 32 frames": deep_python, "sqlite3": STOCK["sqlite3"], "clang": clang}


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def growth(daemon, action):
    """A function that gives how much a field of the daemon's status grew during the action."""
    profctl("report")
    before = daemon.status()
    action()
    profctl("report")
    after = daemon.status()

    def grown(*path):
        old, new = before, after
        for key in path:
            old, new = old[key], new[key]
        return new - old

    return grown


def with_profd(program, frequency=FREQUENCY, seconds=SECONDS):
    """In the steady state: a first run has made the indexes and paged in most rules."""
    with Sandbox() as box:
        daemon = box.start_daemon(frequency=frequency)
        run(*program(1))
        grown = growth(daemon, lambda: run(*program(seconds)))
        samples, memory = grown("samples"), daemon.status()["memory"]
        return {
            "whole %": 100 * grown("whole_stacks") / grown("user_stacks"),
            "snapshots %": 100 * grown("snapshots") / samples,
            "BPF µs": grown("cpu", "bpf_ns") / samples / 1000,
            "user-space µs": grown("cpu", "daemon_ns") / samples / 1000,
            "bytes": grown("store", "bytes") / samples,
            "RSS MiB": memory["rss_bytes"] / MIB,
            "maps MiB": memory["bpf_bytes"] / MIB,
        }


def perf_record(mode, frequency):
    sampling = ["-e", "cpu-clock", "-F", frequency, "--call-graph", mode]
    return ["perf", "record", "-q", "-N", "--no-bpf-event", "-z", "-o", "perf.data", *sampling]


def with_perf(program, mode):
    """perf's own CPU is what it and the program used together, less what the program did."""
    with Sandbox():
        start = children_cpu_seconds()
        timed = ["bash", "-c", 'TIMEFORMAT="%U %S"; time "$@" >/dev/null', "-", *program(SECONDS)]
        times = run(*perf_record(mode, FREQUENCY), "--", *timed).stderr.splitlines()[-1]
        script = run("perf", "script", "-F", "ip,sym", "--no-inline", timeout=900).stdout
        own = children_cpu_seconds() - start - sum(map(float, times.split()))
        samples = script.count("\n\n")
        return {
            "user-space µs": own / samples * 1e6,
            "bytes": os.path.getsize("perf.data") / samples,
        }


def per_sample():
    for name, program in PROGRAMS.items():
        contenders = {
            "profd": lambda: with_profd(program),
            "perf, DWARF": lambda: with_perf(program, "dwarf"),
            "perf, frame pointers": lambda: with_perf(program, "fp"),
        }
        print(Table.of(f"For each sample of {name} at {FREQUENCY} Hz", interleave(contenders)))


def default_rate():
    results = interleave({"profd": lambda: with_profd(deep_python, 19, 3 * SECONDS)})
    print(Table.of("For each sample of python3, 32 frames, at 19 Hz", results))


def timed(*command):
    start = time.monotonic()
    run(*command)
    return {"seconds": time.monotonic() - start}


def slowdown():
    def under_profd(frequency):
        with Sandbox() as box:
            if frequency:
                box.start_daemon(frequency=frequency)
                run(*deep_python(0.5))
            return timed(PYTHON, "-c", FIXED_WORK)

    rates = {f"{hz} Hz" if hz else "unprofiled": hz for hz in (0, 19, 99, 999)}
    results = interleave({name: lambda hz=hz: under_profd(hz) for name, hz in rates.items()})
    print(Table.of("A fixed amount of Python work", results))


def start_up():
    with Sandbox():
        profctl("record", "--", "true")
        contenders = {
            "profctl record": lambda: timed(PROFCTL, "record", "--", "true"),
            "perf record": lambda: timed("perf", "record", "-q", "-e", "cpu-clock", "--", "true"),
        }
        print(Table.of("Recording `true`, with no daemon", interleave(contenders)))


def wake_ups_per_second(daemon):
    before = int(proc_status(daemon.pid)["voluntary_ctxt_switches"])
    time.sleep(2 * SECONDS)
    return (int(proc_status(daemon.pid)["voluntary_ctxt_switches"]) - before) / (2 * SECONDS)


def whole_machine():
    """At the default rate, with 500 sleeping processes."""

    def measure():
        with Sandbox() as box:
            for _ in range(500):
                box.spawn("sleep", "infinity")
            daemon = box.start_daemon(frequency=19)
            run(*clang(0))
            run(*STOCK["short processes"](0))
            execs = growth(daemon, lambda: run(*shell("for i in $(seq 3000); do /bin/true; done")))
            exec_ns = sum(execs("cpu", part) for part in ("daemon_ns", "children_ns", "bpf_ns"))
            idle = wake_ups_per_second(daemon)

            spinners = [box.spawn(workload("spin")) for _ in range(os.cpu_count())]
            wait_for(lambda: report("-p", spinners[0].pid, check=False).total > 5)
            busy = growth(daemon, lambda: time.sleep(2 * SECONDS))
            busy_ns = sum(busy("cpu", part) for part in ("daemon_ns", "children_ns", "bpf_ns"))
            memory = daemon.status()["memory"]
            return {
                "busy, % of machine": 100 * busy_ns / busy("uptime_ns") / os.cpu_count(),
                "idle wake-ups/s": idle,
                "1,000 execs/s, % of a core": 100 * (exec_ns / 3) / 1e9,
                "RSS MiB": memory["rss_bytes"] / MIB,
                "maps MiB": memory["bpf_bytes"] / MIB,
            }

    print(Table.of("The daemon at 19 Hz beside 500 processes", interleave({"profd": measure})))


TABLES = {f.__name__: f for f in (per_sample, default_rate, whole_machine, slowdown, start_up)}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
