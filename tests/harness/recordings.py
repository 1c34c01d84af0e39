"""Describes a recording second by second, for tests that need exactly known samples."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

from .encoder import JAVA, KERNEL, LUA, PYTHON_FRAME, SECOND, TRUNCATED, Frame, Segment, Thread

START = 1_700_000_040  # 2023-11-14 22:14:00 UTC
STACKS_PER_SEGMENT = 500_000  # Half of what a reader takes.
KINDS = {"kernel": KERNEL, "truncated": TRUNCATED, "python": PYTHON_FRAME, "lua": LUA, "java": JAVA}


def _frame(text):
    kind, _, name = text.partition(":")
    return Frame(name, KINDS[kind]) if kind in KINDS else text


def samples(second, count, stack, *, comm="app", pid=100, unit="", container="", label=""):
    """count samples of 10 ms, that second after START. stack is "main;python:f;kernel:read"."""
    frames = tuple(map(_frame, stack.split(";"))) if stack else ()
    thread = Thread(comm, pid, pid, unit=unit, container=container)
    return (second, count, (frames, thread, dict([label.split("=", 1)]) if label else None))


def loss(second, count, reason):
    return (second, count, reason)


def write_recording(path, rows):
    """A second without rows is a gap in recording. Lone surrogates in a name become raw bytes."""
    segments = [Segment(epoch=START)]
    for second, group in groupby(sorted(rows, key=itemgetter(0)), key=itemgetter(0)):
        if segments[-1].stack_count > STACKS_PER_SEGMENT:
            segments.append(Segment(epoch=START))
        segment, begin, lost = segments[-1], second * SECOND, {}
        for _, count, what in group:
            if isinstance(what, str):
                lost[what] = count
            elif count:
                frames, thread, labels = what
                step = SECOND // count
                segment.add(frames, begin + step // 2, count, thread, labels, step=step)
        segment.flush(begin + SECOND, begin, lost)
    Path(path).write_bytes(b"".join(segment.data for segment in segments))
    return Path(path)
