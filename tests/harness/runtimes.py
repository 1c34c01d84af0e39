"""The language runtimes under test, and the programs that they run.

By default they are Debian's. `make test-runtimes` names a folder of other versions instead.
"""

import hashlib
import os
import tempfile
from collections import Counter
from pathlib import Path

from .collapsed import Profile
from .commands import record
from .machine import BUILD, PYTHON, ROOT, WORKLOADS
from .processes import run
from .workloads import workload

PROGRAMS = WORKLOADS / "runtimes"
FETCHED = Path(os.environ.get("PROFD_TEST_RUNTIMES") or BUILD / "runtimes")
DEBIAN_JDK = Path("/usr/lib/jvm/java-17-openjdk-amd64")

if os.environ.get("PROFD_TEST_RUNTIMES"):
    PYTHONS = {path.name: path / "bin/python" for path in sorted(FETCHED.glob("python-*"))}
    JDKS = {path.name: path / "lib/jvm" for path in sorted(FETCHED.glob("openjdk-*"))}
else:
    PYTHONS = {"python-3.11": Path(PYTHON)}
    JDKS = {"openjdk-17": DEBIAN_JDK}

LUAS = {
    "lua5.1": ["lua5.1"],
    "lua5.3": ["lua5.3"],
    "lua5.4": ["lua5.4"],
    "luajit": ["luajit"],
    "luajit-interpreted": ["luajit", "-joff"],
}


def without_files(profile):
    """The same profile with "name (file)" as "name()", which no native frame is called."""
    stacks = []
    for stack in profile:
        frames = tuple(f.partition(" (")[0] + "()" if " (" in f else f for f in stack.frames)
        stacks.append(stack._replace(frames=frames))
    return Profile(stacks, profile.result)


def record_with_agent(*command, args=(), **options):
    return record(*command, args=["--agent", *args], **options)


def in_user_mode(profile):
    """Also without the agent's handler, which a crowded machine's late ticks often find."""
    return profile.where(lambda s: s.frames == s.user_frames and not s.has("handler_answer"))


def assert_split(profile, heavy, light):
    """The program has printed heavy's share of the CPU time. The margin is five sigma."""
    samples = profile.count(heavy) + profile.count(light)
    assert samples > 250, profile
    real = float(profile.result.stdout.split()[-1])
    margin = 5 * (real * (1 - real) / samples) ** 0.5
    assert abs(profile.count(heavy) / samples - real) < margin, profile


def java_classes():
    """The folder of the compiled Java programs."""
    sources = sorted(PROGRAMS.glob("*.java"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    classes = BUILD / "workloads" / f"java-{digest.hexdigest()[:20]}"
    if not classes.exists():
        classes.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.mkdtemp(dir=classes.parent)
        run(DEBIAN_JDK / "bin/javac", "-d", staging, *sources, timeout=180)
        os.chmod(staging, 0o755)
        os.rename(staging, classes)
    return classes


def java(jdk, *arguments):
    return [jdk / "bin/java", "-cp", java_classes(), *arguments]


def jni_flags(jdk):
    return [f"-I{jdk}/include", f"-I{jdk}/include/linux"]


def lua_host(lua, static=False):
    flags = run("pkg-config", "--cflags", "--libs", lua).stdout.split()
    if static:
        flags = ["-Wl,-Bstatic", *flags, "-Wl,-Bdynamic", "-lm"]
    return workload("runtimes/lua_host", *flags)


def step_through(*command, steps=40000):
    """What the adapters say after each instruction: counts of ((name, line), ...), root first.

    A failure is the text of its reason.
    """
    adapters = ROOT / "agentlib/runtimes"
    sources = [
        path
        for path in sorted(adapters.glob("*.c"))
        if not path.name.startswith(("jvm", "lua_module"))
    ]
    sources += [ROOT / "agentlib/system.c", ROOT / "base/text.c"]
    stepper = workload("runtimes/stepper", "-shared", "-fPIC", "-Wl,-z,now", *sources)
    run(*command, env={"LD_PRELOAD": str(stepper), "STEPS": str(steps), "STEPPER_OUTPUT": "steps"})

    answers = Counter()
    for line in Path("steps").read_text().splitlines():
        text, _, count = line.rpartition(" ")
        frames = [frame.rpartition(":") for frame in reversed(text.split(";")[:-1])]
        stack = tuple((name, int(number)) for name, _, number in frames)
        answers[text[1:] if text.startswith("!") else stack] += int(count)
    return answers


def assert_possible(answers, root, callees):
    """Every answer starts with root, and has only the calls that callees allows."""
    stacks = [answer for answer in answers if isinstance(answer, tuple) and answer]
    assert sum(answers[stack] for stack in stacks) > 0.95 * answers.total(), answers.most_common(9)
    for stack in stacks:
        names = [name for name, _ in stack]
        assert names[: len(root)] == root, stack
        for caller, callee in zip(names[len(root) - 1 :], names[len(root) :]):
            assert callee in callees.get(caller, "").split(), stack


def lines_calling(answers, caller, callee):
    return {
        outer[1]
        for stack in answers
        if isinstance(stack, tuple)
        for outer, inner in zip(stack, stack[1:])
        if (outer[0], inner[0]) == (caller, callee)
    }


def line_of(program, text):
    lines = (PROGRAMS / program).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.strip() == text]
    return number
