"""How fast profctl report reads, and how many bytes a sample takes, beside perf."""

import os
import random
import shutil
import time
from pathlib import Path

from harness import PROFCTL, PYTHON, Sandbox, profctl, report, run, wait_for_cpu
from harness.bench import SECONDS, Table, interleave
from harness.encoder import MS, SECOND, Segment, Thread

SERVICE = """
import json, re
while True:
    text = json.dumps([{"id": i, "name": str(i) * 3} for i in range(300)])
    sorted(re.findall(r"[0-9]+", text), key=int)
    json.loads(text)
"""
SEGMENT_SECONDS = 900
STORE_SEGMENTS = 14 * 24 * 4
CPUS = 32


def history_size(daemon):
    samples = report().total
    return sum(path.stat().st_size for path in daemon.state_dir.glob("history/*")), samples


def measure_size(box):
    """The second half of a recording stands for the steady state, which it only approaches."""
    service = box.spawn(PYTHON, "-c", SERVICE)
    daemon = box.start_daemon()
    wait_for_cpu(service.pid, 4 * SECONDS)
    half_bytes, half = history_size(daemon)
    wait_for_cpu(service.pid, 4 * SECONDS)
    all_bytes, samples = history_size(daemon)
    daemon.stop()

    perf = ("perf", "record", "-q", "-z", "-F", 999, "-e", "cpu-clock", "--call-graph", "dwarf")
    run(*perf, "-p", service.pid, "-o", "perf.data", "--", "sleep", SECONDS)
    perf_samples = len(run("perf", "script", "-G", "-F", "time").stdout.splitlines())
    service.kill()

    table = Table("Size of a profile of Python at 999 Hz", "", "samples", "bytes a sample")
    table.add("profd, from the start", samples, all_bytes / samples)
    table.add("profd, second half", samples - half, (all_bytes - half_bytes) / (samples - half))
    table.add("perf record -z, DWARF", perf_samples, os.path.getsize("perf.data") / perf_samples)
    print(table)
    return perf_samples


def busy_host_segment(epoch):
    """15 minutes of busy CPUs at 19 Hz, drawn from the real stacks in the history."""
    stacks = list(report())
    rng = random.Random(1)
    threads = [Thread(f"service{i % 8}", 100 + i % 8, 200 + i) for i in range(CPUS)]
    segment = Segment(period=SECOND // 19, epoch=epoch)
    for second in range(0, SEGMENT_SECONDS, 5):
        drawn = rng.choices(stacks, [stack.count for stack in stacks], k=CPUS * 19 * 5)
        for i, stack in enumerate(drawn):
            at = second * SECOND + i * SECOND // (CPUS * 19) + rng.randrange(MS // 20)
            segment.add(stack.frames, at, thread=threads[i % CPUS])
        segment.flush((second + 5) * SECOND)
    return segment.data


def fill_store(history, last_start):
    shutil.rmtree(history)
    history.mkdir()
    for age in range(STORE_SEGMENTS):
        start = last_start - age * SEGMENT_SECONDS
        path = history / f"{STORE_SEGMENTS - age:08}-{start}-00000000-0.profd"
        if age < 4:
            shutil.copy("busy.profd", path)
        else:
            path.touch()
            os.truncate(path, 1 << 20)  # Too old to be read, so a hole will do.
        os.utime(path, (start + SEGMENT_SECONDS,) * 2)


def timed(*argv, samples):
    def measure():
        start = time.monotonic()
        run(*argv, timeout=600)
        seconds = time.monotonic() - start
        return {"seconds": seconds, "million samples a second": samples / seconds / 1e6}

    return measure


def measure_speed(perf_samples):
    history = Path(os.environ["PROFD_STATE_DIR"], "history")
    real = b"".join(path.read_bytes() for path in sorted(history.glob("*.profd")))
    Path("short.profd").write_bytes(real * 100)
    start = int(time.time()) - SEGMENT_SECONDS
    Path("simulated.profd").write_bytes(busy_host_segment(start))
    profctl("report", "simulated.profd", "-o", "busy.profd")  # As the daemon would encode it.
    fill_store(history, start)

    def ours(*args):
        return timed(PROFCTL, "report", *args, samples=report(*args).total)

    contenders = {
        f"20 simulated segments of {CPUS} busy CPUs": ours(*["busy.profd"] * 20),
        "the same, --by thread": ours(*["busy.profd"] * 20, "--by", "thread"),
        "the real recording above, 100 times": ours("short.profd"),
        "last 15 minutes of a simulated full store": ours(),
        "perf report": timed("perf", "report", "--stdio", samples=perf_samples),
    }
    print(Table.of("Reading", interleave(contenders)))


if __name__ == "__main__":
    with Sandbox() as sandbox:
        measure_speed(measure_size(sandbox))
