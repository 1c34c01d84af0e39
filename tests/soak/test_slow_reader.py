"""A reader that stalls for long enough to fill the daemon's backlog loses samples, and is told."""

import shutil
import subprocess

import pytest

from harness import PROFCTL, report, wait_for, wait_for_cpu, workload


@pytest.mark.timeout(700)
def test_what_a_stalled_reader_missed_is_counted(daemon, spawn):
    spinners = [spawn(workload("spin")) for _ in range(2)]
    arguments = ["record", "--all", "-F", "9999", "-o", "-"]
    recorder = spawn(PROFCTL, *arguments, stdout=subprocess.PIPE, text=False)

    wait_for(lambda: daemon.status()["lost"]["slow_reader"], timeout=600, interval=0.5)
    wait_for_cpu(spinners[0].pid, 0.2)
    recorder.terminate()
    with open("late.profd", "wb") as output:
        shutil.copyfileobj(recorder.stdout, output)

    assert recorder.wait() == 0
    profile = report("late.profd")
    assert profile.count("spin_inner") > 10_000
    assert "slow_reader" in profile.result.stderr
    assert "slow_reader" not in report().result.stderr, "the history lost nothing"
