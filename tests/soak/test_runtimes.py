"""Each runtime churns under 5,000 signals a second, and must print what it prints unprofiled."""

import os
import subprocess

import pytest
from harness import agent_env, profctl_json, run, wait_for
from harness.runtimes import JDKS, LUAS, PROGRAMS, PYTHONS, java, lua_host

SECONDS = int(os.environ.get("PROFD_SOAK_SECONDS", 600))

COMMANDS = {
    **{name: lambda p=python: [p, PROGRAMS / "churn.py"] for name, python in PYTHONS.items()},
    **{name: lambda p=lua: [*p, PROGRAMS / "churn.lua"] for name, lua in LUAS.items()},
    "lua5.4-threads": lambda: [lua_host("lua5.4"), 4, PROGRAMS / "churn.lua"],
    "luajit-threads": lambda: [lua_host("luajit"), 4, PROGRAMS / "churn.lua"],
    **{name: lambda p=jdk: java(p, "Churn") for name, jdk in JDKS.items()},
}


@pytest.mark.timeout(SECONDS + 180)
@pytest.mark.parametrize("name", COMMANDS)
def test_output_is_unchanged(name, start_daemon, spawn):
    command = COMMANDS[name]()
    expected = run(*command, "0").stdout

    start_daemon(frequency=5000, config={"agents": {"max_frequency": 5000}})
    process = spawn(*command, SECONDS, env=agent_env(), stdout=subprocess.PIPE, text=True)
    agent = {}

    def has_ended():
        agent.update(*[a for a in profctl_json("agents") if a["pid"] == process.pid][:1])
        return process.poll() is not None

    wait_for(has_ended, "the program's end", timeout=SECONDS + 60, interval=1)
    assert (process.returncode, process.stdout.read()) == (0, expected)

    (runtime,) = agent["runtimes"]
    failures = {reason: count for reason, count in runtime["reasons"].items() if count}
    print(f"\n{runtime['status']}: {runtime['samples']} samples with frames; {failures}")
    assert runtime["samples"] > 100 * SECONDS
