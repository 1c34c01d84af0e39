"""Builds the Go workload."""

from .machine import BUILD, WORKLOADS
from .processes import run


def go_workload(output, ldflags="", cgo=False, mode="exe"):
    """Writes tests/workloads/stacks/go, linked in that way, to output."""
    env = {"GOCACHE": BUILD / "workloads/go-cache", "CGO_ENABLED": int(cgo), "GOFLAGS": None}
    options = ("-buildvcs=false", f"-buildmode={mode}", f"-ldflags={ldflags}", "-o", output)
    run("go", "build", *options, cwd=WORKLOADS / "stacks/go", env=env, timeout=170)
    return output
