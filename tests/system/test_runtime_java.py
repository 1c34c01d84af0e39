"""Java frames, from each version of HotSpot."""

import pytest
from harness import LIBPROFD, profctl, record, report, run, workload
from harness.runtimes import JDKS, assert_split, in_user_mode, java, java_classes, jni_flags
from harness.runtimes import line_of, record_with_agent

pytestmark = pytest.mark.parametrize("jdk", JDKS.values(), ids=JDKS)


def test_declarations_match_the_headers(jdk):
    result = run(workload("runtimes/jvm_offsets", *jni_flags(jdk)), check=False)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.timeout(400)
def test_a_known_split_comes_out_right_beside_a_flight_recording(jdk):
    flight_recording = [
        "-XX:StartFlightRecording=filename=own.jfr,settings=profile",
        "-Xlog:disable",
    ]
    command = java(jdk, *flight_recording, "Split", "1")
    result = profctl("record", "--agent", "-o", "split.profd", "--", *command, timeout=120)
    profile = report("split.profd")
    profile.result.stdout = next(line for line in result.stdout.split("\n") if line[:2] == "0.")

    assert_split(profile, "Split.heavy", "Split.light")
    compiled = in_user_mode(profile).having("Split.heavy")
    assert compiled.share("Split.main", "Split.heavy", "Split.inlined") > 0.5, compiled
    assert compiled.whole_share > 0.95

    events = run(
        jdk / "bin/jfr", "print", "--events", "jdk.ExecutionSample", "own.jfr", timeout=120
    ).stdout
    assert "Split.heavy()" in events

    line = line_of("Split.java", "heavy();")
    assert any(f"Split.java:{line}" in name for name in report("split.profd", "--lines").names)


def test_frames_are_right_in_hard_places(jdk):
    profile = record_with_agent(*java(jdk, "-XX:+UseG1GC", "Scenes"), timeout=120)
    assert "Picked up" not in profile.result.stderr
    for path in (
        ("Scenes.main", "Scenes.library", "java.util.HashMap.put"),
        ("Scenes.throughJni", "java.util.zip.Deflater.deflate", "deflate"),
        ("java.lang.Thread.run", *["Scenes.recurse"] * 101, "Scenes.library"),
    ):
        assert profile.count(*path) > 5, (path, profile.having(path[0]))

    reading = profile.having("Scenes.inKernel", "java.io.FileInputStream.readBytes", "read")
    assert reading.where(lambda stack: stack.frames[-1].endswith("_[k]")).total > 20

    # A stripped libjvm has no names, but its own threads' stacks are whole.
    own = profile.where(lambda stack: stack.frames[:1] and not stack.truncated)
    assert own.where(lambda s: not any("Scenes" in f or "java." in f for f in s.frames)).total > 20


def test_jni_frames_lie_under_the_native_method_that_runs_them(jdk):
    library = workload("runtimes/jni_callbacks", "-shared", "-fPIC", *jni_flags(jdk))
    profile = record_with_agent(*java(jdk, "Callbacks", library), timeout=120)
    outer = ("Callbacks.main", "Callbacks.outer")
    callback = (*outer, "Callbacks.callback")
    expected = [
        (*outer, "Java_Callbacks_outer", "spin_in_c"),
        callback,
        (*callback, "Callbacks.inner", "Java_Callbacks_inner", "spin_in_c"),
    ]

    counts = [profile.where(lambda stack: stack.user_frames == path).total for path in expected]

    assert min(counts) > 5 and sum(counts) > 0.7 * profile.count(*outer), profile.having(*outer)


def test_agentpath_needs_no_preload(jdk):
    profile = record(*java(jdk, f"-agentpath:{LIBPROFD}=start", "Split", "0.2"))
    assert profile.count("Split.main", "Split.heavy") > 50, profile


def test_a_program_that_embeds_the_jvm_needs_no_flag(jdk):
    server = jdk / "lib/server"
    flags = [*jni_flags(jdk), f"-L{server}", "-ljvm", f"-Wl,-rpath,{server}"]
    host = workload("runtimes/jvm_host", *flags, "-Wl,--allow-shlib-undefined")
    profile = record_with_agent(host, f"-Djava.class.path={java_classes()}", "0.2")
    assert profile.count("Split.main", "Split.heavy") > 50, profile


def test_the_jdks_own_tools_take_the_agent(jdk):
    profile = record_with_agent(jdk / "bin/javap", "java.lang.String")
    assert "public final class java.lang.String" in profile.result.stdout
    assert profile.count("com.sun.tools.javap.Main.main") > 0, profile
