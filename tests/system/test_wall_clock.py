"""Wall-clock profiles add up to the time that passed, and wake nobody."""

import json
import time
from datetime import datetime

import pytest

from harness import IN_GUEST, PYTHON, agent_env, profctl, record, report, wait_for
from harness import WORKLOADS, run
from harness.runtimes import DEBIAN_JDK
from harness.waits import WALL, IdleThreads, event_count, record_waits


def scheduler_hooks(pid):
    """The tracepoints and iterators that a process has attached."""
    found = run("grep", "-rsE", r"link_type:\s(tracing|iter)", f"/proc/{pid}/fdinfo", check=False)
    return len(found.stdout.splitlines())


@pytest.mark.also_guest
def test_sleeps_lock_waits_and_computing_add_up():
    truth = record_waits("mix")
    profile = report("wall.profd", "--total")

    margin = 0.3 if IN_GUEST else 0.05
    for function in ("long_sleep", "wait_for_lock"):
        assert profile.count("main", function) == pytest.approx(truth[function], rel=margin)
    # Its running time is sampled, and on a busy machine so are its waits for a CPU.
    # An emulated CPU also misses ticks whenever its host is busy.
    least = 0.1 if IN_GUEST else 0.65
    assert least < profile.count("main", "compute") / truth["compute"] < 1.35
    assert any("nanosleep" in name for name in profile.names if name.endswith("_[k]"))


def test_a_long_wait_is_one_record_and_nobatch_keeps_the_totals():
    record_waits("mix")
    sleep = ("wall.profd", "--grep", "long_sleep")

    assert event_count(*sleep) <= 4
    assert event_count(*sleep, "--nobatch") == report(*sleep).total >= 69


def test_a_wait_names_the_thread_and_stack_that_ended_it():
    record_waits("mix")

    def woken_by(function):
        return profctl("report", "wall.profd", "--grep", function).stdout.partition("woken by")[2]

    assert "release_lock" in woken_by("wait_for_lock")
    assert woken_by("long_sleep") == "", "a timer is no thread"


@pytest.mark.parametrize("mode, function", [("short", "short_sleeps"), ("storm", "storm")])
def test_waits_shorter_than_the_interval_are_sampled_without_bias(mode, function):
    truth = record_waits(mode, options=["-e", "wall", "-i", "2ms"])[function]

    assert report("wall.profd", "--total").count(function) == pytest.approx(truth, rel=0.3)
    assert event_count("wall.profd", "--grep", function) < 1.5 * truth / 2e6


def test_threads_asleep_throughout_are_there_and_are_not_woken(daemon, spawn):
    sleeper = IdleThreads(spawn, 1000)

    before = sleeper.switches()
    profctl("record", *WALL, "-d", "2s", "-p", sleeper.pid, "-o", "wall.profd")

    assert sleeper.switches() == before
    assert report("wall.profd").count("idle_for_ever", "pause") >= 1000 * 195
    assert event_count("wall.profd") <= 2 * len(sleeper.tasks)
    assert not report("wall.profd", "--hide-idle", check=False)


def test_the_scheduler_is_hooked_only_while_someone_asks(daemon, spawn):
    assert scheduler_hooks(daemon.pid) == 0

    sleeper = spawn("sleep", "infinity", env=agent_env("event=wall,interval=10ms"))
    wait_for(lambda: report("-e", "wall", "-p", sleeper.pid, check=False).total > 20)
    assert scheduler_hooks(daemon.pid) > 0

    sleeper.kill()
    sleeper.wait()
    wait_for(lambda: daemon.status()["agents"] == 0)
    assert scheduler_hooks(daemon.pid) == 0


def test_waits_have_their_runtime_frames_and_see_no_interruption():
    script = """
import ctypes
def nap():
    assert ctypes.CDLL(None).usleep(20000) == 0
for _ in range(75):
    nap()
"""
    profile = record(PYTHON, "-c", script, args=[*WALL, "--agent=signal=50/51"])
    sleeping = profile.where(lambda stack: "usleep" in stack.frames)

    assert sleeping.total >= 140
    assert sleeping.share("nap (<string>)", "usleep") > 0.5


def test_async_profilers_option_string_gives_a_jvm_a_wall_clock_jfr_file(daemon):
    options = "start,jfr,clock=m,event=wall,nobatch,cstack=n,interval=50ms,file=x.jfr"
    start_s = time.monotonic()
    run(DEBIAN_JDK / "bin/java", WORKLOADS / "Naps.java", env=agent_env(options), timeout=120)
    end_s = time.monotonic()

    printed = run(
        DEBIAN_JDK / "bin/jfr", "print", "--json", "--events", "jdk.ExecutionSample", "x.jfr"
    )
    events = [event["values"] for event in json.loads(printed.stdout)["recording"]["events"]]

    def methods(event):
        return [frame["method"]["name"] for frame in (event["stackTrace"] or {}).get("frames", [])]

    naps = [event for event in events if "nap" in methods(event)]
    assert len(naps) >= 10
    assert any("SLEEPING" in event["state"] for event in naps)
    assert not any("nanosleep" in name or "futex" in name for e in naps for name in methods(e))
    for event in naps:
        assert start_s < datetime.fromisoformat(event["startTime"]).timestamp() < end_s
