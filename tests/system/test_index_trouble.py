"""Trouble with one file, one process or one child costs only the names that depend on it."""

import contextlib
import os
import signal
import time
from pathlib import Path

from harness import cpu_seconds, proc_status, report, run, wait_for
from harness.naming import (
    PluginHost,
    assert_named,
    assert_no_wrong_name,
    install,
    named,
    wait_until_running,
)

BRIEF_S = 0.2


def children(pid):
    with contextlib.suppress(OSError):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def workers(daemon):
    return [worker for spawner in children(daemon.pid) for worker in children(spawner)]


def stop_indexer_of(daemon, size):
    """Stops the child that is building the index of a file of this size, if there is one now."""
    for pid in (pid for worker in workers(daemon) for pid in children(worker)):
        with contextlib.suppress(OSError):
            sizes = [fd.stat().st_size for fd in Path(f"/proc/{pid}/fd").iterdir()]
            if size in sizes and len(sizes) == 2 and proc_status(pid)["Seccomp"] == "2":
                os.kill(pid, signal.SIGSTOP)
                wait_for(lambda: proc_status(pid)["State"][0] in "TZ", "it to stop")
                return pid if proc_status(pid)["State"][0] == "T" else None
    return None


def start_large_program_and_stop_its_indexer(daemon, spawn):
    source = named("beta", "many_symbols.S")
    for attempt in range(20):
        large = install(source, f"large{attempt}")
        with large.open("ab") as file:
            file.write(b"x" * attempt)
        process = spawn(large)
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:
            if indexer := stop_indexer_of(daemon, large.stat().st_size):
                return process, indexer
        process.kill()
    raise AssertionError("the indexer was never caught at work")


def test_an_indexer_that_hangs_and_then_crashes_costs_only_its_file_for_a_while(daemon, spawn):
    small = named("alpha")
    large, indexer = start_large_program_and_stop_its_indexer(daemon, spawn)
    status = proc_status(indexer)
    assert status["Uid"].split() == ["65534"] * 4 and int(status["CapPrm"], 16) == 0

    large.send_signal(signal.SIGSTOP)
    run(small, BRIEF_S)
    assert_named(report(), "alpha")

    os.kill(indexer, signal.SIGKILL)
    large.send_signal(signal.SIGCONT)
    wait_for(lambda: "its indexer crashed" in daemon.log, "the warning")

    def recovered():
        profile = report("-p", large.pid)
        return profile.count("main", "burn", "beta") > 20 and profile

    profile = wait_for(recovered, "another try", timeout=120, interval=0.5)
    assert any(name.startswith("large") and "+0x" in name for name in profile.names), profile


def test_workers_that_are_killed_are_replaced(daemon, spawn):
    run(named("alpha"), BRIEF_S)
    report()
    for pid in wait_for(lambda: workers(daemon), "a worker"):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: pid not in workers(daemon), "its end")
    process = wait_until_running(spawn(named("beta")), "beta")
    wait_for(lambda: report("-p", process.pid).count("main", "burn", "beta") > 20, "names")


def test_a_damaged_index_in_the_cache_is_built_again(daemon):
    program = named("alpha")
    run(program, BRIEF_S)
    assert_named(report(), "alpha")
    daemon.stop()

    (index,) = (daemon.state_dir / "index").glob(run("sha256sum", program).stdout[:64] + "*")
    intact = index.read_bytes()
    assert b"alpha\0" in intact
    index.write_bytes(intact.replace(b"alpha\0", b"alpho\0"))
    daemon.start()
    run(program, BRIEF_S)
    assert "alpho" not in report().names
    assert index.read_bytes() == intact


def test_names_are_right_or_absent_while_side_band_records_are_lost(daemon, spawn):
    host = PluginHost(spawn)
    first = host.run("alpha", BRIEF_S)
    assert_named(report(), "alpha")

    daemon.process.send_signal(signal.SIGSTOP)
    os.sched_setaffinity(host.process.pid, {min(os.sched_getaffinity(0))})
    host.ask("churn", 40000)
    assert host.run("beta", BRIEF_S) == first
    daemon.process.send_signal(signal.SIGCONT)

    def has_recovered():
        host.run("beta", BRIEF_S, "-")
        profile = report()
        assert_no_wrong_name(profile)
        return profile.count("main", "burn", "beta") > 50

    wait_for(has_recovered, "names to return")
    assert daemon.status()["lost"]["process_events"] > 0


def test_a_process_with_60000_mappings_stays_within_the_budget(daemon, spawn):
    host = PluginHost(spawn)
    host.run("alpha", BRIEF_S)
    report()
    cpu_before = cpu_seconds(daemon.pid)
    rss_before = int(proc_status(daemon.pid)["RssAnon"].split()[0])

    host.ask("hoard", 60000)
    for name in ("beta", "alpha") * 5:
        host.ask("churn", 500)
        host.run(name, 0.1)

    def is_named():
        host.run("beta", BRIEF_S, "-")
        return report().count("main", "burn", "beta") > 100

    host.run("beta", BRIEF_S)
    wait_for(is_named, "names")
    assert_no_wrong_name(report())
    assert cpu_seconds(daemon.pid) - cpu_before < 1
    assert int(proc_status(daemon.pid)["RssAnon"].split()[0]) - rss_before < 10 * 1024
