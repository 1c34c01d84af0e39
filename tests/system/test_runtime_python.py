"""Python frames, from each version of CPython."""

import pytest
from harness import run, workload
from harness.runtimes import PROGRAMS, PYTHONS, assert_possible, assert_split, in_user_mode
from harness.runtimes import line_of, lines_calling, record_with_agent, step_through, without_files

pytestmark = pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
LOOP = "_PyEval_EvalFrameDefault"


def test_offsets_match_the_headers(python):
    headers = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
    checker = workload("runtimes/python_offsets", f"-I{headers.strip()}")
    assert run(checker, check=False).stdout == ""
    assert run(checker, "control", check=False).returncode == 1


@pytest.mark.once
def test_no_instruction_yields_a_crash_or_an_impossible_stack(python):
    answers = step_through(python, PROGRAMS / "transitions.py")
    callees = {
        "main": "leaf relay numbers failing key __init__ __del__ passing",
        "relay": "numbers",
        **dict.fromkeys(["numbers", "key", "__init__", "__del__"], "leaf"),
    }
    assert_possible(answers, ["<module>", "main"], callees)
    for caller, callee, text in (("<module>", "main", "main()"), ("main", "leaf", "leaf(1)")):
        assert lines_calling(answers, caller, callee) <= {line_of("transitions.py", text)}
    assert lines_calling(answers, "<module>", "main")


def test_a_known_split_comes_out_right(python):
    script = PROGRAMS / "split.py"
    profile = record_with_agent(python, script, "0.7", args=["--native"])
    assert_split(profile, f"heavy ({script})", f"light ({script})")

    running = in_user_mode(without_files(profile)).having(LOOP)
    missed = running.where(lambda stack: not any(f.endswith("()") for f in stack.frames))
    assert missed.total < 0.1 * running.total, missed
    assert running.whole_share > 0.95


def test_a_recorded_sample_in_a_page_fault_has_python_frames(python):
    code = "import mmap\nfor _ in range(400): mmap.mmap(-1, 1 << 20).write(bytes(1 << 20))"

    faulting = record_with_agent(python, "-c", code).having("handle_mm_fault_[k]")

    assert faulting.count("<module> (<string>)") > max(faulting.total / 3, 10), faulting


def test_frames_are_right_in_hard_places(python):
    profile = without_files(record_with_agent(python, PROGRAMS / "scenes.py"))
    for path in (
        ("without_gil()", "<lambda>()"),
        ("_bootstrap()", "with_gil()", "work()"),
        ("consumer()", "producer()", "work()"),
        ("_run_once()", "task()", "awaited()", "work()"),
        ("through_c()", "ffi_call", "compare()", "work()"),
        ("forked()", "in_child()", "work()"),
        ("<module>()", *["recurse()"] * 101, "work()"),
        ("größe_数()", "work()"),
        ("reusing_addresses()", "first()", "work()"),
        ("reusing_addresses()", "second()", "work()"),
    ):
        assert profile.count(*path) > 20, (path, profile.having(path[-2]))

    assert profile.having("compare()").where(lambda s: "qsort" in "".join(s.frames)).total > 20
    assert profile.count("without_gil()", "work()") == 0
    assert profile.count("recurse()", LOOP) == 0
    assert profile.count(*["recurse()"] * 102) == 0

    in_kernel = profile.having("in_kernel()").where(lambda s: s.frames[-1].endswith("_[k]"))
    assert in_kernel.total > 20, profile.having("read")

    deepest = profile.having("too_deep()", "work()")
    assert deepest.total > 20 and deepest.whole_share == 0
