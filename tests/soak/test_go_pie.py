"""Position-independent Go is named and whole. Building it recompiles Go's whole library."""

import pytest

from harness import record
from harness.golang import go_workload


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_stripped_pie_reaches_main(linker):
    program = go_workload(f"-s -w -extldflags=-fuse-ld={linker}", cgo=True, mode="pie")
    profile = record(program, "plain")
    assert profile.share("runtime.goexit", "main.main", "main.compute") > 0.8, profile
