"""Runs the programs of tests/workloads/harm plainly, with the agent, and under the control."""

import os
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple, Optional

from .commands import agent_env, profctl_json
from .machine import BUILD, IN_GUEST, ROOT, SLOWDOWN
from .processes import kill_group, popen, wait_for
from .workloads import workload

FREQUENCY = 5000
CONTROL_RUNS = 3
CONTROL_HANGS_AFTER_S = 30 * SLOWDOWN


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    answers: int  # As the program counted them in its own block.
    agent: Optional[dict]  # Its entry in `profctl agents`, just before it ended.
    pid: int

    @property
    def behaviour(self):
        return self.status, self.stdout, self.stderr


def harm_program(name, *flags, **options):
    return workload(f"harm/{name}", "-Wl,-z,now", *flags, **options)


def naive_env(*flags, **variables):
    """The env= that loads a profiler without guards."""
    library = workload("harm/naive", "-shared", "-fPIC", *flags)
    # Under emulation, its handler would leave the program no time at all at 5 kHz.
    return {"LD_PRELOAD": library, "NAIVE_PERIOD_US": 2000 if IN_GUEST else 200, **variables}


def unwrapped_env(options="signal=60"):
    """The env= that loads the real agent behind libc, so that none of its wrappers bind."""
    env = agent_env(options)
    return {**env, "LD_PRELOAD": f"libc.so.6 {env['LD_PRELOAD']}"}


def agent_of(pid):
    """A pid of None takes the latest process."""
    agents = [agent for agent in profctl_json("agents") if pid in (None, agent["pid"])]
    return max(agents, key=lambda agent: agent["pid"], default=None)


def wait_for_agent(pid, condition=lambda agent: agent["answered"] > 0):
    """The process's entry in `profctl agents`, once it meets the condition."""
    seen = []

    def check():
        seen[:] = [agent_of(pid)]
        return seen[0] and condition(seen[0])

    try:
        wait_for(check, f"the agent of {pid}")
    except AssertionError as error:
        raise AssertionError(f"{error}; last seen: {seen}") from None
    return seen[0]


def run_harm(*argv, env=None, when_done=None, kill_after=threading.TIMEOUT_MAX, **options):
    """Runs a program to its end. when_done(pid), called while it lingers, gives Outcome.agent."""
    answers, errors = Path("answers").absolute(), Path("errors")
    answers.write_text("")
    os.chmod(answers, 0o666)
    env = {"HARM_ANSWERS": answers, **(env or {})}
    lines, agent = [], None

    with errors.open("w") as stderr:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        process = popen(argv, env=env, **pipes, **options)
    killer = threading.Timer(kill_after, kill_group, [process])
    killer.start()
    with process:
        try:
            for line in process.stdout:
                lines.append(line)
                if line == "done\n" and not process.stdin.closed:
                    agent = when_done and when_done(process.pid)
                    process.stdin.close()
            status = process.wait(30 * SLOWDOWN)
        except BaseException:
            kill_group(process)
            raise
        finally:
            killer.cancel()
    answered = sum(map(int, answers.read_text().split()))
    return Outcome(status, "".join(lines), errors.read_text(), answered, agent, process.pid)


def assert_unharmed(*argv, agent="1", withheld=None, answers=10, env=None, **options):
    """Requires the same behaviour with the agent as without, and that signals were answered.

    withheld names a rule that must have held some back. Returns both outcomes.
    """

    def ask_daemon(pid):
        return wait_for_agent(pid, lambda entry: entry["withheld"][withheld] > 0)

    plain = run_harm(*argv, env=env, **options)
    assert plain.status == 0, plain.stderr

    env = {**agent_env(agent), **(env or {})}
    profiled = run_harm(*argv, env=env, when_done=withheld and ask_daemon, **options)
    assert profiled.behaviour == plain.behaviour
    assert profiled.answers >= (1 if withheld else answers)
    return plain, profiled


def assert_harmed(plain, *argv, env, **options):
    """The control, which needs luck to do its harm. A corrupted stack may hang instead of crash."""
    env = {"HARM_SCALE": 10, **env}
    for _ in range(CONTROL_RUNS):
        control = run_harm(*argv, env=env, kill_after=CONTROL_HANGS_AFTER_S, **options)
        if control.behaviour != plain.behaviour:
            return control
    raise AssertionError("the control did no harm")


def linked_program(source, *flags, **options):
    """A program from tests/workloads/agent that links libprofd. Run it with linked_env()."""
    flags = (f"-I{ROOT}/agentlib", f"-L{BUILD}", "-lprofd", *flags)
    return workload(f"agent/{source}", *flags, **options)


def linked_env(**variables):
    return {"LD_LIBRARY_PATH": BUILD, **variables}
