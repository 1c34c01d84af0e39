"""Whole stacks and named frames on real programs, beside perf's DWARF mode.

Arguments choose programs by name. Samples without a user stack count for neither tool.
"""

import collections
import glob
import os
import re
import shutil
import sys
from pathlib import Path

from harness import NOBODY, Sandbox, record, run
from harness.bench import SECONDS, Table
from harness.golang import go_workload
from harness.machine import WORKLOADS
from harness.stock import STOCK, clang, node, shell

FREQUENCY = 999

# perf does not say whether it reached the root, so its two outermost frames are judged by name.
PERF_ROOTS = re.compile(
    r"_start|_dl_start(_user)?|__libc_start_main\w*|(__GI_)?_*clone3?"
    r"|runtime\.(goexit|mstart|mcall|morestack|rt0_go)(\.abi0)?"
)

NGINX_CONFIG = """
pid nginx.pid;
events {}
http { access_log off; gzip on; server { listen unix:nginx.sock; root .; } }
"""


def openssl(seconds):
    each = max(1, round(seconds / 3))
    return ["openssl", "speed", "-seconds", each, "-bytes", 4096, "sha512", "rsa2048"]


def postgresql(seconds):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    as_user = f"setpriv --reuid {NOBODY.uid} --regid {NOBODY.gid} --clear-groups {programs}"
    run(f"{programs}/initdb", "--no-sync", "data", user=NOBODY, cwd=os.getcwd())
    return shell(
        f"""
        {as_user}/pg_ctl -D data -l data/log -o "-F -h '' -k $PWD" start
        {as_user}/pgbench -h $PWD -i postgres
        {as_user}/pgbench -h $PWD -c 2 -T {max(1, round(seconds))} postgres
        {as_user}/pg_ctl -D data stop
        """
    )


def nginx(seconds):
    Path("nginx.conf").write_text(NGINX_CONFIG)
    Path("index.html").write_text(" ".join(map(str, range(3000))))
    urls = f"'http://localhost/?[1-{int(2000 * seconds)}]'"
    return shell(
        f"""
        nginx -p $PWD -e stderr -c nginx.conf -g 'daemon off;' &
        until test -S nginx.sock; do sleep 0.05; done
        curl -sf --noproxy '*' --compressed --unix-socket nginx.sock {urls} >/dev/null
        kill $!
        wait
        """
    )


def go(_seconds):
    program = go_workload(cgo=True)
    return shell(f"for mode in plain clock allocate cgo callback; do {program} $mode; done")


def rust(seconds):
    run("rustc", "-O", WORKLOADS / "stacks/words.rs")
    return ["./words", seconds]


PROGRAMS = {**STOCK, **{f.__name__: f for f in (openssl, postgresql, nginx, clang, node, go, rust)}}
NEEDS = {"postgresql": "pgbench", "nginx": "nginx", "node": "node", "rust": "rustc"}


class Tally:
    def __init__(self):
        self.samples = self.frames = self.named = 0
        self.causes = collections.Counter()

    def add(self, count, are_named, cause):
        self.samples += count
        self.frames += count * len(are_named)
        self.named += count * sum(are_named)
        if cause:
            self.causes[cause] += count

    def cells(self):
        whole = 1 - self.causes.total() / self.samples
        return self.samples, f"{whole:.2%}", f"{self.named / self.frames:.1%}"


def with_profd(command):
    tally = Tally()
    for stack in record(*command, args=["-F", FREQUENCY], timeout=300):
        cause = stack.frames[0] if stack.truncated else None
        frames = stack.user_frames[bool(cause) :]
        if frames or cause:
            are_named = [not re.search(r"^\[.*\]$|\+0x\w+$", name) for name in frames]
            tally.add(stack.count, are_named, cause)
    return tally


def with_perf(command):
    options = ("-q", "-N", "-e", "cpu-clock", "-F", FREQUENCY, "--call-graph", "dwarf")
    run("perf", "record", "-o", "perf.data", *options, "--", *command, timeout=300)
    options = ("-F", "ip,sym", "--no-inline", "--max-stack=1024")
    script = run("perf", "script", "-i", "perf.data", *options, timeout=900)

    tally = Tally()
    for sample in script.stdout.split("\n\n"):
        frames = (line.strip().partition(" ") for line in sample.strip().splitlines())
        names = [name.split("@")[0] for address, _, name in frames if len(address) < 16]
        if names:
            is_whole = any(map(PERF_ROOTS.fullmatch, names[-2:]))
            tally.add(1, [name != "[unknown]" for name in names], None if is_whole else "cut")
    return tally


def measure(profiler, program):
    with Sandbox():
        return profiler(PROGRAMS[program](SECONDS))


def main():
    columns = [f"{tool} {m}" for tool in ("profd", "perf") for m in ("samples", "whole", "named")]
    table = Table(f"User stacks at {FREQUENCY} Hz", "program", *columns, "profd's cut stacks")
    for program in sys.argv[1:] or PROGRAMS:
        if program in NEEDS and not shutil.which(NEEDS[program]):
            print(f"Skipping {program}: {NEEDS[program]} is not installed.", file=sys.stderr)
            continue
        ours, theirs = measure(with_profd, program), measure(with_perf, program)
        causes = ", ".join(f"{count} {cause}" for cause, count in ours.causes.most_common())
        table.add(program, *ours.cells(), *theirs.cells(), causes or "none")
    print(table)


if __name__ == "__main__":
    main()
