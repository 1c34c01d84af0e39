"""Whatever the machine does, the daemon's memory stays within its bound and does not creep."""

import os
from pathlib import Path

import pytest

from harness import agent_env, proc_status, report, run, wait_for, wait_for_cpu, workload
from harness.naming import PluginHost
from harness.recorder import Recorder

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


@pytest.mark.guest_kernel
@pytest.mark.timeout(600)
def test_memory_stays_within_its_bound_beside_50000_threads_at_once(start_daemon, spawn):
    Path("/proc/sys/kernel/threads-max").write_text("100000")
    daemon = start_daemon(frequency=29)
    crowd = spawn(workload("churn"), "crowd", 100000)

    def has_gathered():
        assert crowd.poll() is None
        return int(proc_status(crowd.pid)["Threads"]) > 50000

    wait_for(has_gathered, "the threads", timeout=400, interval=2)
    recorder = Recorder(spawn, "-p", crowd.pid, "-F", 29)
    wait_for_cpu(crowd.pid, 2)

    assert recorder.finish().count("main") > 10
    print(f"crowd: {mebibytes(daemon, 'VmHWM'):.1f} MiB at most; {daemon.status()['lost']}")
    assert mebibytes(daemon, "VmHWM") < RESIDENT_MAX_MIB
    assert report("--comm", "churn").count("run_and_stay") > 0


@pytest.mark.timeout(600)
def test_mmap_seldom_waits_in_a_process_with_60000_mappings(start_daemon, spawn):
    """Reading a process's mappings from /proc can hold a lock on which mmap then sleeps."""
    host, calls = PluginHost(spawn), 50000
    host.ask("hoard", 60000)

    def sleeps():
        before = int(proc_status(host.process.pid)["voluntary_ctxt_switches"])
        for name in ("alpha", "beta") * 25:
            host.ask("churn", calls // 50)
            host.run(name, 0.01)
        return int(proc_status(host.process.pid)["voluntary_ctxt_switches"]) - before

    alone = sleeps()
    start_daemon()
    wait_for(lambda: host.run("beta", 0.2) and report().count("main", "burn", "beta"), "names")
    profiled = sleeps()
    # Newer kernels read smaps without that lock, but still hold it for clear_refs.
    spawn("sh", "-c", f"while echo 1 > /proc/{host.process.pid}/clear_refs; do :; done")
    control = sleeps()

    print(f"sleeps in {calls} calls: {alone} alone, {profiled} profiled, {control} in the control")
    assert profiled - alone < calls / 100 < control - alone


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
