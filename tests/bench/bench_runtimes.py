"""The agent's cost in Python beside py-spy's, and how many samples get each runtime's frames."""

import re
import shutil
import subprocess
import time
from collections import Counter

from harness import PROFCTL, PYTHON, Sandbox, agent_env, record, report, run, wait_for_cpu, workload
from harness.bench import SECONDS, Table, interleave
from harness.harm import wait_for_agent
from harness.runtimes import FETCHED, JDKS, LUAS, PROGRAMS, java

FIFTY_FRAMES = [PYTHON, PROGRAMS / "fifty_frames.py"]


def time_handler():
    library = workload("runtimes/time_handler", "-shared", "-fPIC")
    return {"us a call": float(run(*FIFTY_FRAMES, library, 50, env=agent_env("signal=50")).stdout)}


def timed_under(*profiler):
    def measure():
        output = run(*profiler, *FIFTY_FRAMES, check=False, timeout=300).stdout
        return {"seconds": float(re.search(r"^\d+\.\d+$", output, re.MULTILINE)[0])}

    return measure


def slowdown():
    contenders = {
        "unprofiled": timed_under(),
        "profd": timed_under(PROFCTL, "record", "--agent", "-o", "bench.profd", "--"),
    }
    spy = shutil.which("py-spy") or shutil.which(FETCHED / "py-spy/bin/py-spy")
    if spy:
        command = [spy, "record", "-r", "999", "-f", "raw", "-o", "spy.txt"]
        contenders["py-spy"] = timed_under(*command, "--")
        contenders["py-spy --nonblocking"] = timed_under(*command, "--nonblocking", "--")
    else:
        print("py-spy is left out: `make test-runtimes` fetches it.")

    results = interleave(contenders)
    for row in results.values():
        ratio = row["seconds"].median / results["unprofiled"]["seconds"].median
        row["slowdown, %"] = 100 * (ratio - 1)
    return results


# A sample is in a runtime's code if it has that runtime's frames, or the native ones that they
# would have gone with. A JVM's compilers call generated code too, but run no Java.
RUNTIME_FRAME = re.compile(r".* \(.*\)|[\w$]+(\.[\w$<>]+)+")
NATIVE_MARKS = {"_PyEval_EvalFrameDefault", "lua_pcall", "lua_pcallk", "[jit]"}


def has_frames(stack):
    return any(RUNTIME_FRAME.fullmatch(frame) for frame in stack.user_frames if not is_clone(frame))


def is_clone(frame):
    return re.search(r"\.(cold|part|isra|constprop|lto_priv)\b", frame)


def cause_of(stack):
    if stack.has("handler_answer"):
        return "in the agent's handler"
    if stack.has("arch_do_signal_or_restart_[k]") or stack.has("__x64_sys_rt_sigreturn_[k]"):
        return "entering or leaving a signal handler"
    if stack.frames == stack.user_frames:
        return "in user mode"
    if stack.has("asm_exc_page_fault_[k]") and not stack.has("do_syscall_64_[k]"):
        return "in page faults"
    return "in system calls" if stack.has("do_syscall_64_[k]") else "elsewhere in the kernel"


def coverage_row(profile):
    found = profile.where(has_frames).total
    causes = Counter()
    for stack in profile:
        if stack.has("CompileBroker::compiler_thread_loop"):
            continue
        if not has_frames(stack) and NATIVE_MARKS & set(stack.frames):
            causes[cause_of(stack)] += stack.count
    total = found + causes.total()
    rest = ", ".join(f"{100 * n / total:.1f}% {cause}" for cause, n in causes.most_common())
    return total, 100 * found / total, rest


def coverage(box):
    commands = {"python": [PYTHON, PROGRAMS / "churn.py"]}
    commands |= {name: [*lua, PROGRAMS / "churn.lua"] for name, lua in LUAS.items()}
    commands |= {name: java(jdk, "Churn") for name, jdk in JDKS.items()}
    table = Table("Samples in a runtime's code", "", "samples", "% with frames", "the rest")

    for name, command in commands.items():
        process = box.spawn(*command, 600, env=agent_env(), stdout=subprocess.DEVNULL)
        wait_for_cpu(process.pid, 2)

        # One clock at a time, as each one's ticks would land in the other's handler.
        profile = record(args=("-p", process.pid, "-d", f"{3 * SECONDS}s"))
        table.add(f"{name}, record", *coverage_row(profile))

        daemon = box.start_daemon()
        wait_for_agent(process.pid)
        since = f"@{time.time():.3f}"
        time.sleep(3 * SECONDS)
        table.add(f"{name}, history", *coverage_row(report("-p", process.pid, "--since", since)))
        process.kill()
        daemon.stop()
    return table


def main():
    with Sandbox() as sandbox:
        print(Table.of("The handler, for 50 Python frames", interleave({"profd": time_handler})))
        print(Table.of("Python below 50 frames, sampled at 999 Hz", slowdown()))
        print(coverage(sandbox))


if __name__ == "__main__":
    main()
