"""Whatever the machine does, the daemon's memory stays within its bound and does not creep."""

import os

import pytest

from harness import agent_env, proc_status, report, run, wait_for, workload

SECONDS = int(os.environ.get("PROFD_SOAK_SECONDS", 1800))
MODES = ("forks", "processes", "threads", "stacks")

# docs/architecture.md derives this from the bounds of the tables.
RESIDENT_MAX_MIB = 128


def churn(mode, seconds):
    env = agent_env() if mode == "stacks" else {}
    run(workload("churn"), mode, seconds, env=env, timeout=seconds + 300)


def mebibytes(daemon, field):
    return int(proc_status(daemon.pid)[field].split()[0]) / 1024


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mode", MODES)
def test_memory_stays_within_its_bound(daemon, mode):
    churn(mode, min(SECONDS, 30))

    print(f"{mode}: {mebibytes(daemon, 'VmHWM'):.1f} MiB at most; {daemon.status()['lost']}")
    assert mebibytes(daemon, "VmHWM") < RESIDENT_MAX_MIB
    assert report("--comm", "churn").total > 100
    wait_for(lambda: daemon.status()["processes"] < 100, "the dead to be forgotten")


@pytest.mark.timeout(2 * SECONDS + 600)
def test_nothing_grows_from_one_round_to_the_next(start_daemon):
    daemon = start_daemon(config={"retention": {"size": "64M"}})
    rounds = []

    for _ in range(6):
        for mode in ("forks", "stacks"):
            churn(mode, max(1, SECONDS // 12))
        wait_for(lambda: daemon.status()["processes"] < 100 and daemon.status()["agents"] == 0)
        rounds.append((mebibytes(daemon, "RssAnon"), len(os.listdir(f"/proc/{daemon.pid}/fd"))))

    # A segment's dictionaries fill and start again, and idle children come and go.
    print(rounds)
    (memory, descriptors), (last_memory, last_descriptors) = rounds[1], rounds[-1]
    assert last_memory < memory + 16 and last_descriptors <= descriptors + 8
