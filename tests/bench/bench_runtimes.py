"""The agent's cost in Python beside py-spy's, and how many samples get each runtime's frames."""

import re
import shutil
import subprocess

from harness import PROFCTL, PYTHON, Sandbox, agent_env, profctl_json, run, wait_for, workload
from harness.bench import SECONDS, Table, interleave
from harness.runtimes import FETCHED, JDKS, LUAS, PROGRAMS, java

FIFTY_FRAMES = [PYTHON, PROGRAMS / "fifty_frames.py"]


def time_handler():
    library = workload("runtimes/time_handler", "-shared", "-fPIC")
    return {"us a call": float(run(*FIFTY_FRAMES, library, 50, env=agent_env("signal=50")).stdout)}


def timed_under(*profiler):
    def measure():
        output = run(*profiler, *FIFTY_FRAMES, check=False, timeout=300).stdout
        return {"seconds": float(re.search(r"^\d+\.\d+$", output, re.MULTILINE)[0])}

    return measure


def slowdown():
    contenders = {
        "unprofiled": timed_under(),
        "profd": timed_under(PROFCTL, "record", "--agent", "-o", "bench.profd", "--"),
    }
    spy = shutil.which("py-spy") or shutil.which(FETCHED / "py-spy/bin/py-spy")
    if spy:
        command = [spy, "record", "-r", "999", "-f", "raw", "-o", "spy.txt"]
        contenders["py-spy"] = timed_under(*command, "--")
        contenders["py-spy --nonblocking"] = timed_under(*command, "--nonblocking", "--")
    else:
        print("py-spy is left out: `make test-runtimes` fetches it.")

    results = interleave(contenders)
    for row in results.values():
        ratio = row["seconds"].median / results["unprofiled"]["seconds"].median
        row["slowdown, %"] = 100 * (ratio - 1)
    return results


def coverage(box):
    commands = {"python": [PYTHON, PROGRAMS / "churn.py"]}
    commands |= {name: [*lua, PROGRAMS / "churn.lua"] for name, lua in LUAS.items()}
    commands |= {name: java(jdk, "Churn") for name, jdk in JDKS.items()}
    table = Table("Answers in a runtime's code", "", "with frames", "%", "the rest, by cause")
    box.start_daemon()

    for name, command in commands.items():
        process = box.spawn(*command, 600, env=agent_env(), stdout=subprocess.DEVNULL)

        def counted():
            agents = [agent for agent in profctl_json("agents") if agent["pid"] == process.pid]
            runtimes = [runtime for agent in agents for runtime in agent["runtimes"]]
            return [runtime for runtime in runtimes if runtime["samples"] > 1000 * SECONDS]

        (runtime,) = wait_for(counted, timeout=60 * SECONDS, interval=0.5)
        process.kill()
        causes = {reason: count for reason, count in runtime["reasons"].items() if count}
        share = runtime["samples"] / (runtime["samples"] + sum(causes.values()))
        table.add(
            name, runtime["samples"], 100 * share, ", ".join(f"{r} {n}" for r, n in causes.items())
        )
    return table


with Sandbox() as sandbox:
    print(Table.of("The handler, for 50 Python frames", interleave({"profd": time_handler})))
    print(Table.of("Python below 50 frames, sampled at 999 Hz", slowdown()))
    print(coverage(sandbox))
