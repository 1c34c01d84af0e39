"""Makes recordings with exactly known samples, through tests/tools/make_recording."""

from pathlib import Path

from .machine import BUILD
from .processes import run

START = 1_700_000_040  # 2023-11-14 22:14:00 UTC
KINDS = {"kernel": 1, "truncated": 3, "python": 5, "lua": 6, "java": 7}


def samples(second, count, stack, *, comm="app", pid=100, unit="", container="", label=""):
    """count samples of 10 ms, that second after START. stack is "main;python:f;kernel:read"."""

    def encode(frame):
        kind, _, name = frame.partition(":")
        return f"{KINDS[kind]}:{name}" if kind in KINDS else f"0:{frame}"

    frames = ";".join(map(encode, stack.split(";")))
    return (START + second, count, pid, comm, unit, container, label, frames)


def loss(second, count, reason):
    return (START + second, count, "lost", reason)


def write_recording(path, rows):
    """A second without rows is a gap in recording. Lone surrogates in a name become raw bytes."""
    lines = ["\t".join(map(str, row)) + "\n" for row in sorted(rows, key=lambda row: row[0])]
    with Path(path).open("wb") as output:
        tool = BUILD / "tests/tools/make_recording"
        run(tool, input="".join(lines), errors="surrogateescape", stdout=output)
    return Path(path)
