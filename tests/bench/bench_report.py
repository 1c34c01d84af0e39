"""How fast profctl report reads, and how many bytes a sample takes, beside perf."""

import os
import time
from pathlib import Path

from harness import PROFCTL, Sandbox, report, run, wait_for
from harness.bench import SECONDS, Table, interleave
from harness.costs import perf_record
from harness.stock import python3

SEGMENT_SECONDS = 900
STORE_SEGMENTS = 14 * 24 * 4

# The samples of 16 busy CPUs in one segment at 19 Hz, taken faster.
SAMPLES = 16 * 19 * SEGMENT_SECONDS
FREQUENCY = 9999


def record_segment(box):
    """Leaves it in the history and in busy.profd. Returns how many samples it has."""
    daemon = box.start_daemon(frequency=FREQUENCY)
    services = [box.spawn(*python3(10**6)) for _ in range(os.cpu_count())]
    wait_for(lambda: daemon.status()["samples"] >= SAMPLES, timeout=900, interval=0.5)
    for service in services:
        service.kill()
    daemon.stop()

    segments = sorted(daemon.state_dir.glob("history/*.profd"))
    Path("busy.profd").write_bytes(b"".join(path.read_bytes() for path in segments))
    return report("busy.profd").total


def record_with_perf():
    run(*perf_record(999, "dwarf"), "--", *python3(2 * SECONDS))
    return len(run("perf", "script", "-G", "-F", "time").stdout.splitlines())


def print_sizes(samples, perf_samples):
    table = Table("Size of a profile of Python", "", "samples", "bytes a sample")
    table.add("profd, a whole segment", samples, os.path.getsize("busy.profd") / samples)
    table.add("perf record -z, DWARF", perf_samples, os.path.getsize("perf.data") / perf_samples)
    print(table)


def fill_store(history):
    """Two weeks of segments, all too old to be read, so holes will do."""
    for number, path in enumerate(sorted(history.glob("*.profd")), STORE_SEGMENTS):
        path.rename(path.with_name(f"{number:08}{path.name[8:]}"))
    for number in range(1, STORE_SEGMENTS):
        start = int(time.time()) - (STORE_SEGMENTS - number + 2) * SEGMENT_SECONDS
        path = history / f"{number:08}-{start}-00000000-0.profd"
        path.touch()
        os.truncate(path, 1 << 20)
        os.utime(path, (start + SEGMENT_SECONDS,) * 2)


def timed(*argv, samples):
    """GNU time reports the memory: a child of ours would start with this interpreter's."""

    def measure():
        start = time.monotonic()
        result = run("/usr/bin/time", "-f", "%M", *argv, timeout=600)
        seconds = time.monotonic() - start
        return {
            "seconds": seconds,
            "million samples a second": samples / seconds / 1e6,
            "peak MiB": int(result.stderr.split()[-1]) / 1024,
        }

    return measure


def print_speeds(samples, perf_samples):
    def ours(segments, *args):
        files = ["busy.profd"] * segments
        return timed(PROFCTL, "report", *files, *args, samples=samples * max(segments, 1))

    contenders = {
        "an hour of 16 busy CPUs": ours(4),
        "ten hours": ours(40),
        "ten hours, --by thread": ours(40, "--by", "thread"),
        "the last 15 minutes of a full store": ours(0),
        "perf report": timed("perf", "report", "--stdio", samples=perf_samples),
    }
    print(Table.of("Reading", interleave(contenders)))


if __name__ == "__main__":
    with Sandbox() as sandbox:
        counts = record_segment(sandbox), record_with_perf()
        print_sizes(*counts)
        fill_store(sandbox.state_dir / "history")
        print_speeds(*counts)
