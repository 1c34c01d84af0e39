"""Each runtime's own profiler and profd watch the same run, and must agree on its split."""

import re
from pathlib import Path

from harness import PYTHON, Profile, agent_env, record, run
from harness.runtimes import DEBIAN_JDK, FETCHED, PROGRAMS, java, record_with_agent, without_files


def assert_agreement(ours, theirs):
    """Each is a pair of counts: in heavy, and in light."""
    assert sum(ours) > 250 and sum(theirs) > 40, (ours, theirs)
    # Five sigma, and more: py-spy and JFR sample by the wall clock, which a busy machine skews.
    margin = 0.1 + 5 * (0.75 * 0.25 * (1 / sum(ours) + 1 / sum(theirs))) ** 0.5
    shares = [heavy / (heavy + light) for heavy, light in (ours, theirs)]
    print(f"In heavy: profd {shares[0]:.3f} of {sum(ours)}, peer {shares[1]:.3f} of {sum(theirs)}")
    assert abs(shares[0] - shares[1]) < margin, (ours, theirs)


def heavy_and_light(profile):
    profile = without_files(profile)
    return profile.count("main()", "heavy()"), profile.count("main()", "light()")


def test_python_agrees_with_py_spy():
    spy = [FETCHED / "py-spy/bin/py-spy", "record", "--nonblocking", "-f", "raw", "-o", "spy.txt"]
    settings = [f"{name}={value}" for name, value in agent_env().items()]
    # py-spy's exit status depends on who reaps the program first.
    ours = record("env", *settings, *spy, "--", PYTHON, PROGRAMS / "split.py", "3", check=False)
    lines = Path("spy.txt").read_text().splitlines()
    theirs = Profile.parse("\n".join(f"python;{line}" for line in lines))
    assert_agreement(heavy_and_light(ours), heavy_and_light(theirs))


def test_luajit_agrees_with_its_own_profiler():
    ours = record_with_agent("luajit", "-jp=frm0,own.txt", PROGRAMS / "split.lua", "3")
    counts = {name: int(n) for n, name in re.findall(r"(\d+) +(\w+)", Path("own.txt").read_text())}
    assert_agreement(heavy_and_light(ours), (counts["heavy"], counts["light"]))


def test_java_agrees_with_the_flight_recorder():
    recording = "-XX:StartFlightRecording=filename=own.jfr,settings=profile"
    ours = record_with_agent(*java(DEBIAN_JDK, recording, "Split", "3"), timeout=120)
    events = run(
        DEBIAN_JDK / "bin/jfr", "print", "--events", "jdk.ExecutionSample", "own.jfr", timeout=150
    )
    assert_agreement(
        (ours.count("Split.heavy"), ours.count("Split.light")),
        (events.stdout.count("Split.heavy()"), events.stdout.count("Split.light()")),
    )
