"""`tests/run --guest`: boots the guest and runs pytest, or a shell script, inside it."""

import argparse
import re
import shlex
import sys

from harness import PYTHON, ROOT, run
from harness.machine import FORBID_SKIPS

from .image import KERNELS
from .machine import DEFAULT_KERNEL, Machine

# Tests marked also_guest expect the namespace that they have on the host.
RUNNERS = {"also_guest and not guest": "tests/run", "guest": f"{PYTHON} -m pytest"}
NOTHING_COLLECTED = 5


def echo(text):
    print(text, end="", flush=True)


def files_to_run(marks, pytest_args):
    """Collecting every file would take the guest a minute, so the host narrows them down."""
    command = (PYTHON, "-m", "pytest", "--for-guest", "--collect-only", "-m", marks, *pytest_args)
    result = run(*command, "--verbosity=-1", cwd=ROOT, check=False, timeout=300)
    if result.returncode not in (0, NOTHING_COLLECTED):
        sys.exit(f"{result.stdout}{result.stderr}0 passed, 1 failed")
    return sorted(set(re.findall(r"^(tests/\S+\.py)::", result.stdout, re.M)))


def is_test_path(argument):
    return argument.startswith(("tests/", str(ROOT)))


def run_pytest(machine, runner, arguments):
    """Returns the numbers of tests that passed and failed."""
    script = f"CI={str(FORBID_SKIPS).lower()} {runner} -v {shlex.join(arguments)} 2>&1"
    result = machine.run(script, check=False, silence=1200, on_line=echo)
    counts = re.search(r"^(\d+) passed, (\d+) failed\n\Z", result.stdout, re.M)
    passed, failed = map(int, counts.groups()) if counts else (0, 0)
    return passed, max(failed, result.returncode != 0)


def run_tests(kernel, pytest_args):
    options = [word for word in pytest_args if not is_test_path(word)]
    single_tests = [word for word in pytest_args if is_test_path(word) and "::" in word]
    plan = {marks: files for marks in RUNNERS if (files := files_to_run(marks, pytest_args))}
    if not plan:
        sys.exit("No selected test is marked guest or also_guest.")
    with Machine(kernel) as machine:
        counts = [
            run_pytest(machine, RUNNERS[marks], [*options, "-m", marks, *(single_tests or files)])
            for marks, files in plan.items()
        ]
        passed, failed = map(sum, zip(*counts))
        if failed:
            print(f"The guest's console:\n{machine.console[-4000:]}")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


def main():
    parser = argparse.ArgumentParser(prog="tests/run --guest", allow_abbrev=False)
    parser.add_argument("--kernel", choices=KERNELS, default=DEFAULT_KERNEL)
    parser.add_argument("--shell", metavar="SCRIPT", help="run this in /src instead of tests")
    options, pytest_args = parser.parse_known_args()
    if not options.shell:
        return run_tests(options.kernel, pytest_args)
    with Machine(options.kernel) as machine:
        return machine.run(f"exec 2>&1\n{options.shell}", check=False, on_line=echo).returncode


if __name__ == "__main__":
    sys.exit(main())
