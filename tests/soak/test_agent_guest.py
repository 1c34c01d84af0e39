"""The harm tests at 5 kHz on Debian's own kernel, in a guest whose clock counts instructions."""

import shlex

import pytest
from guest.machine import Machine

from harness import PYTHON, ROOT, run

# The guest has no Go, C++, musl, gperftools or debugger.
WITHOUT_TOOLS = "not (go_keeps or gperftools or debugger or musl or objects_import)"
HARM_TESTS = ("tests/system/test_agent_harm.py", "-k", WITHOUT_TOOLS)
LIMIT_S = 7200


@pytest.mark.timeout(LIMIT_S)
def test_no_harm_is_done_in_the_guest():
    run(PYTHON, "-m", "pytest", *HARM_TESTS, cwd=ROOT, timeout=900)  # Compiles the programs.

    with Machine(counts_instructions=True) as machine:
        for arguments in (("--place=host", *HARM_TESTS), ("tests/soak/test_agent_overcommit.py",)):
            command = shlex.join(("tests/run", "-v", *arguments))
            machine.run(
                command, silence=LIMIT_S, on_line=lambda line: print(line, end="", flush=True)
            )
