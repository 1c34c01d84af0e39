"""Reads the collapsed format and answers questions about it."""

from typing import NamedTuple


class Stack(NamedTuple):
    comm: str
    frames: tuple  # From the root to the leaf, without comm.
    count: int

    @property
    def user_frames(self):
        return tuple(frame for frame in self.frames if not frame.endswith("_[k]"))

    @property
    def truncated(self):
        return any(frame.startswith("[truncated") for frame in self.frames)

    def has(self, *names):
        """Whether these frames occur in this order, with or without others between them."""
        remaining = iter(self.frames)
        return all(name in remaining for name in names)


class Profile:
    """Stacks with their counts. result is the finished command that printed them, if any."""

    def __init__(self, stacks, result=None):
        self.stacks = list(stacks)
        self.result = result

    @classmethod
    def parse(cls, text, result=None):
        stacks = []
        for line in filter(None, text.split("\n")):
            path, _, count = line.rpartition(" ")
            comm, *frames = path.split(";")
            stacks.append(Stack(comm, tuple(frames), int(count)))
        return cls(stacks, result)

    def __iter__(self):
        return iter(self.stacks)

    def __bool__(self):
        return bool(self.stacks)

    def __repr__(self):
        hottest = sorted(self.stacks, key=lambda stack: -stack.count)[:15]
        lines = [f"{s.count:7} {';'.join((s.comm, *s.frames))[-400:]}" for s in hottest]
        return "\n".join([f"Profile of {self.total} samples:", *lines])

    @property
    def total(self):
        return sum(stack.count for stack in self.stacks)

    @property
    def comms(self):
        return {stack.comm for stack in self.stacks}

    @property
    def names(self):
        return {frame for stack in self.stacks for frame in stack.frames}

    @property
    def whole_share(self):
        return 1 - self.where(lambda stack: stack.truncated).total / self._total_or_fail()

    def where(self, predicate):
        return Profile(filter(predicate, self.stacks), self.result)

    def of(self, comm):
        return self.where(lambda stack: stack.comm == comm)

    def having(self, *names):
        return self.where(lambda stack: stack.has(*names))

    def count(self, *names):
        return self.having(*names).total

    def share(self, *names):
        return self.count(*names) / self._total_or_fail()

    def _total_or_fail(self):
        assert self.total > 0, "the profile has no samples"
        return self.total
