"""Users other than root, who may be unable to read the checkout."""

import functools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from .machine import BUILD, LIBPROFD, PROFCTL, PROFD


class User(NamedTuple):
    """For the user= option of run, spawn, profctl and record. It needs no entry in passwd."""

    uid: int
    gid: int
    groups: tuple = ()


NOBODY = User(65534, 65534)


def public_directory():
    directory = Path(tempfile.mkdtemp(prefix="profd-"))
    directory.chmod(0o755)
    return directory


@functools.cache
def _public_build():
    directory = public_directory()
    for program in filter(Path.exists, (PROFD, PROFCTL, LIBPROFD)):
        shutil.copy(program, directory)
    return directory


@functools.cache
def public_copy(path):
    """A copy that everyone can read. profd, profctl and the agent stay side by side."""
    path = Path(path)
    if path in (PROFD, PROFCTL, LIBPROFD):
        return _public_build() / path.relative_to(BUILD)
    return Path(shutil.copy(path, public_directory()))
