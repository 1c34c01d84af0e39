"""Starts, watches and ends the processes of a test."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

from .machine import SLOWDOWN


def popen(argv, env=None, user=None, **options):
    """Popen in a session of its own. env adds to ours; a None in it removes the variable."""
    merged = {**os.environ, **(env or {})}
    if user:
        options.update(user=user.uid, group=user.gid, extra_groups=list(user.groups))
        options.setdefault("cwd", "/tmp")
    options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("start_new_session", True)
    if options.setdefault("text", True):
        options.setdefault("errors", "backslashreplace")
    return subprocess.Popen(
        [word if isinstance(word, bytes) else str(word) for word in argv],
        env={key: str(value) for key, value in merged.items() if value is not None},
        **options,
    )


def kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def run(*argv, check=True, input=None, timeout=60, **options):
    """Runs a command to its end and captures its output as text. Takes popen's options."""
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with popen(argv, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout * SLOWDOWN)
        except BaseException:
            kill_group(process)
            raise
    if check and process.returncode != 0:
        command = shlex.join(map(str, argv))
        raise AssertionError(f"{command} exited with {process.returncode}:\n{stderr}")
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


class Spawner:
    """Starts background processes, and kills them and their children on close."""

    def __init__(self):
        self._processes = []

    def __call__(self, *argv, **options):
        self._processes.append(popen(argv, **options))
        return self._processes[-1]

    def close(self):
        while self._processes:
            process = self._processes.pop()
            kill_group(process)
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def wait_for(condition, what="the condition", timeout=30, interval=0.05):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout * SLOWDOWN
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout * SLOWDOWN} s for {what}")
        time.sleep(interval)
    return value


def cpu_seconds(pid):
    """User and system time of all the threads of a process."""
    # This is what clock_getcpuclockid(3) computes; /proc/PID/stat has only 10 ms steps.
    return time.clock_gettime((~pid << 3) | 2)


def wait_for_cpu(pid, seconds):
    """Waits until a process has used this much more CPU time, however busy the machine is."""
    goal = cpu_seconds(pid) + seconds
    wait_for(lambda: cpu_seconds(pid) >= goal, f"{pid} to run {seconds} s", 30 + 20 * seconds)


def proc_status(pid):
    """The fields of /proc/PID/status, as text."""
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
