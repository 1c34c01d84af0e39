"""How fast one ClickHouse takes a fleet's history, how large it is, and how fast it answers.

PROFD_BENCH_HOSTS and PROFD_BENCH_MINUTES set the size."""

import os
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, PYTHON, ROOT, Sandbox, cpu_seconds, profctl, report, run, wait_for
from harness.bench import SECONDS, Table, interleave
from harness.clickhouse import ClickHouse
from harness.pushing import Host

HOSTS = int(os.environ.get("PROFD_BENCH_HOSTS", 1000))
MINUTES = int(os.environ.get("PROFD_BENCH_MINUTES", 60))
SEGMENT_S = 900
STEADY_HOSTS = min(HOSTS, 200)
REPLAY = BUILD / "tests/tools/replay_recording"
PATIENCE_S = 3600

COMPILE = """
import ast, pathlib
while True:
    for path in pathlib.Path(ast.__file__).parent.glob("*.py"):
        compile(ast.unparse(ast.parse(path.read_bytes())), path, "exec")
"""
QUERY = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
SELECT count(DISTINCT printf('%x', i * 2654435761 % 1000003)) FROM n"""
PROGRAMS = {
    "python3.profd": ("--agent", "--", PYTHON, "-c", COMPILE),
    "sqlite3.profd": ("--", "sqlite3", ":memory:", QUERY),
    "xz.profd": ("--", "xz", "-c", "/dev/urandom"),
    "openssl.profd": ("--", "openssl", "speed", "-seconds", 1000, "ecdsap384"),
}


def record_programs():
    """Each runs until the kernel ends it for its CPU time, however busy the machine is."""
    for path, args in PROGRAMS.items():
        split = args.index("--") + 1
        limited = (*args[:split], "prlimit", f"--cpu={round(SECONDS)}", *args[split:])
        options = {"check": False, "stdout": subprocess.DEVNULL, "timeout": PATIENCE_S}
        profctl("record", "-F", 4999, "-o", path, *limited, **options)
    real = report(*PROGRAMS)
    depth = sum(len(stack.frames) * stack.count for stack in real) / real.total
    print(f"Replaying {real.total:,} real samples: {len(real.stacks):,} stacks, {depth:.0f} deep.")


def for_each(function, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def replay(hosts, begin_s, seconds):
    def write(number):
        for at in range(begin_s, begin_s + seconds, SEGMENT_S):
            length = min(SEGMENT_S, begin_s + seconds - at)
            data = run(REPLAY, number, at, length, *PROGRAMS, text=False).stdout
            hosts[number].write(data, at)

    for_each(write, range(len(hosts)))


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def sample_count(server):
    return int(server.sql("SELECT count() FROM profd.sample_rows"))


def wait_for_merges(server):
    def is_idle():
        before = cpu_seconds(server.process.pid)
        time.sleep(2)
        is_merging = server.sql("SELECT count() FROM system.merges") != "0"
        return not is_merging and cpu_seconds(server.process.pid) - before < 0.1

    wait_for(is_idle, "the merges", PATIENCE_S)


def push(server, hosts, table, name):
    before = sample_count(server), cpu_seconds(server.process.pid), children_cpu()
    start = time.monotonic()
    for_each(lambda host: host.push(server.url, "--timeout", "1h", timeout=PATIENCE_S), hosts)
    seconds = time.monotonic() - start
    wait_for_merges(server)
    after = sample_count(server), cpu_seconds(server.process.pid), children_cpu()

    rows, server_s, pushers_s = (b - a for a, b in zip(before, after))
    per_push = (1000 * cpu / len(hosts) for cpu in (server_s, pushers_s))
    table.add(name, rows, seconds, rows / seconds, rows / server_s, *per_push)


def measure_size(server):
    samples = sample_count(server)
    table = Table("On the server's disk", "table", "rows", "MB", "bytes a sample")
    parts = "FROM system.parts WHERE active AND database = 'profd' GROUP BY table ORDER BY table"
    for name, rows, size in server.rows(f"SELECT table, sum(rows), sum(bytes_on_disk) {parts}"):
        table.add(name, rows, size / 1e6, size / samples)
    print(table, flush=True)


def measure_queries(server, hosts, begin_s):
    files = [path for host in hosts for path in host.history.iterdir()]
    fleet = ("--fleet", server.url, "--timeout", "1h")
    span = ("--since", f"@{begin_s}", "--until", f"@{begin_s + 60 * MINUTES + 1}")

    def flame_graph(*args):
        def measure():
            start, cpu = time.monotonic(), cpu_seconds(server.process.pid) + children_cpu()
            profctl("report", *span, *args, "-o", "out.html", timeout=PATIENCE_S)
            cpu = cpu_seconds(server.process.pid) + children_cpu() - cpu
            return {"seconds": time.monotonic() - start, "CPU seconds": cpu}

        return measure

    contenders = {}
    for name, unit in (("one service", "service4"), ("one that is on every host", "service0")):
        local = report(*files, *span, "--unit", unit, timeout=PATIENCE_S)
        remote = report(*fleet, *span, "--unit", unit, timeout=PATIENCE_S)
        assert sorted(remote) == sorted(local), f"the fleet differs from the hosts for {unit}"
        contenders[f"{name}, {local.total:,} samples"] = flame_graph(*fleet, "--unit", unit)
    contenders["everything"] = flame_graph(*fleet)
    contenders["one service, from the hosts' files"] = flame_graph(*files, "--unit", "service4")
    print(Table.of("A flame graph of the whole time", interleave(contenders, 3)), flush=True)


def main(server):
    run("make", "-s", "-C", ROOT, REPLAY.relative_to(ROOT), timeout=PATIENCE_S)
    record_programs()
    hosts = [Host(f"host{number:05}") for number in range(HOSTS)]
    begin_s = int(time.time()) // SEGMENT_S * SEGMENT_S - 60 * MINUTES - 2 * SEGMENT_S
    hosts[0].push(server.url)
    replay(hosts, begin_s, 60 * MINUTES)

    columns = ("samples", "seconds", "rows a second", "rows a second of server CPU")
    columns += ("server's CPU ms a push", "pusher's CPU ms a push")
    table = Table(f"Pushing, {os.cpu_count()} hosts at a time; CPU includes merges", "", *columns)
    push(server, hosts, table, f"{HOSTS} hosts, {MINUTES} minutes each")
    print(table, flush=True)
    measure_size(server)
    measure_queries(server, hosts, begin_s)

    at = begin_s + 60 * MINUTES + 60
    for minutes in (1, 10):
        replay(hosts[:STEADY_HOSTS], at, 60 * minutes)
        push(server, hosts[:STEADY_HOSTS], table, f"{STEADY_HOSTS} hosts, {minutes} more")
        at += 60 * minutes
    print(table)


if __name__ == "__main__":
    with Sandbox(), ClickHouse() as clickhouse:
        main(clickhouse)
