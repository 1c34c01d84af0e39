"""Keeps stock programs busy, for tests and benchmarks of stacks."""

from pathlib import Path

from .machine import PYTHON

PYTHON_LOAD = """
import json, re, time
while time.process_time() < {seconds}:
    text = json.dumps([{{"key": str(i), "values": list(range(20))}} for i in range(200)])
    sorted(json.loads(text), key=lambda row: re.sub("1", "x", row["key"]))
"""

NODE_LOAD = """
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
for (const end = Date.now() + 1000 * process.argv[1]; Date.now() < end; ) {
  const rows = Array.from({ length: 2000 }, (_, i) => ({ key: `k${i}`, value: fib(i % 12) }));
  JSON.parse(JSON.stringify(rows)).sort((a, b) => a.value - b.value);
}
"""

SQL_LOAD = """
create table t as with recursive c(x) as (select 1 union all select x + 1 from c where x < {rows})
    select x, hex(randomblob(8)) as y from c;
create index i on t(y);
select count(*) from t a join t b on a.y = b.y;
"""


def shell(script):
    return ["sh", "-ec", script]


def python3(seconds):
    return [PYTHON, "-c", PYTHON_LOAD.format(seconds=seconds)]


def sqlite3(seconds):
    return ["sqlite3", ":memory:", SQL_LOAD.format(rows=int(300_000 * seconds))]


def xz(seconds):
    return shell(f"head -c {int(2_000_000 * seconds)} {PYTHON} | xz -T1 >/dev/null")


def redis_server(seconds):
    return shell(
        f"""
        redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
        until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.05; done
        redis-benchmark -s redis.sock -q -P 16 -n {int(100_000 * seconds)} -t set,lpush,zadd
        redis-cli -s redis.sock shutdown nosave
        wait
        """
    )


def clang(_seconds):
    Path("regex.cc").write_text(
        '#include <regex>\nbool f(char *s) { return regex_match(s, std::regex("a+")); }\n'
    )
    return ["clang++", "-O2", "-c", "regex.cc"]


def node(seconds):
    return ["node", "--perf-basic-prof", "-e", NODE_LOAD, seconds]


def short_processes(_seconds):
    return shell("for i in $(seq 1000); do /bin/true; done")


# Each gives a command that runs for roughly that many seconds in the current directory.
STOCK = {
    "python3": python3,
    "sqlite3": sqlite3,
    "xz": xz,
    "redis-server": redis_server,
    "short processes": short_processes,
}
